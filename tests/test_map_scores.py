"""`score vector-map` and `score bev-map`."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from support import CASES, checks, dump, invoked, load, unpack

import roadtest
from roadtest import InputError, score_bev_map, score_vector_map
from roadtest.benchmarks.bev_map import by_scene as bev_scenes
from roadtest.benchmarks.vector_map import by_scene as vector_scenes
from roadtest.report import bev_map
from roadtest.synth.map_results import write_bev_map_example, write_vector_map_example

EDGE, BEV = (CASES / "vector-map" / name for name in ("edge-cases", "bev"))
LAYOUTS = {"maptr": "maptr", "streammapnet": "streammapnet", "challenge": "streammapnet"}
LINE = [[0.0, 0.0], [0.0, 10.0]]
ONE = {"vectors": [LINE], "scores": [0.5], "labels": ["divider"]}


def assert_official(run, path):
    """MapTR and BEVFusion sum in float32."""
    found, expected = json.loads(run.official_files()["metrics_summary.json"]), load(path)
    assert list(found) == list(expected)
    for key, value in expected.items():
        assert found[key] == pytest.approx(value, abs=1e-6), key


@pytest.fixture(scope="module")
def lines(town, tmp_path_factory):
    return write_vector_map_example(town[0], tmp_path_factory.mktemp("lines"))


@pytest.fixture(scope="module")
def frames(lines):
    return {
        frame["sample_token"]: {
            "vectors": np.array([line["pts"] for line in frame["vectors"]]),
            "scores": np.array([line["confidence_level"] for line in frame["vectors"]]),
            "labels": np.array([line["type"] for line in frame["vectors"]]),
        }
        for frame in load(lines)["results"]
    }


@pytest.fixture(scope="module")
def run(town, lines):
    return score_vector_map(lines, town[0])


@pytest.fixture(scope="module")
def grids():
    return dict(np.load(BEV / "bev_results.npz")), dict(np.load(BEV / "bev_gt.npz"))


@pytest.mark.parametrize("pieces", ["whole", "small", "halved"])
@pytest.mark.parametrize("protocol", LAYOUTS)
def test_edge_cases(protocol, pieces, request, monkeypatch):
    if pieces == "small":
        request.getfixturevalue("small_pieces")
    if pieces == "halved":
        monkeypatch.setattr("roadtest.metrics.chamfer._MOST_AT_ONCE", 0)
    results = EDGE / f"results_{LAYOUTS[protocol]}.json"
    found = score_vector_map(results, truth=EDGE / f"gt_{protocol}.json")
    assert found.protocol.name == protocol
    assert_official(found, EDGE / f"expected_{protocol}.json")
    assert "class-without-truth" in checks(found)
    if protocol == "maptr":  # StreamMapNet has no test of buffers.
        corrected = load(EDGE / "expected_streammapnet.json")["mAP"]
        assert found.metrics["mean_ap_corrected"] == pytest.approx(corrected)


def test_reference_town_from_given_and_from_cut_truth(reference, tmp_path):
    case = reference / "cases" / "vector-map" / "town"
    root = unpack(reference / "cases" / "nuscenes-map" / "town", tmp_path)
    for protocol, layout in LAYOUTS.items():
        for truth in (case / f"gt_{protocol}.json.gz", None):
            results = case / f"results_{layout}.json.gz"
            found = score_vector_map(results, root, truth=truth, protocol=protocol)
            assert_official(found, case / f"expected_{protocol}.json")
            assert (checks(found), found.coverage["scenes"] > 0) == ([], True)
    found = score_bev_map(case / "bev_results.npz", root, missing="skip")
    assert_official(found, case / "expected_bevfusion.json")


def test_order_layout_and_arrays_change_nothing(town, lines, frames, run, tmp_path):
    listed = load(lines)
    listed["results"].reverse()
    swapped = {
        token: {**frame, "labels": np.array([1, 0, 2])[frame["labels"]]}
        for token, frame in frames.items()
    }
    (tmp_path / "keyed.pkl").write_bytes(pickle.dumps({"results": swapped}))
    vad = {"map_results": {frame["sample_token"]: frame for frame in listed["results"]}}
    (tmp_path / "vad.pkl").write_bytes(pickle.dumps(vad))

    def loop():
        reused = np.empty((20, 20, 2))
        for token, frame in frames.items():
            reused[:] = frame["vectors"]
            yield token, {**frame, "vectors": reused}

    files = dump(listed, tmp_path / "a.json"), tmp_path / "keyed.pkl", tmp_path / "vad.pkl"
    for results in (*files, loop()):
        assert score_vector_map(results, town[0], protocol="maptr").metrics == run.metrics
    assert checks(run) == []


def test_truth_as_streammapnet_caches_it(tmp_path):
    path = tmp_path / "tmp_gts.pkl"
    path.write_bytes(pickle.dumps({"a": {0: [], 1: [np.array(LINE)], 2: []}}))
    found = score_vector_map({"a": ONE}, truth=path, protocol="maptr")
    assert found.metrics["divider/ap"] == 1


def test_a_resample_is_a_run_with_scenes_repeated(town, frames, run):
    from roadtest.benchmarks.map_frames import Dataset
    from roadtest.maps.elements import cut_elements

    results, truth, times = {}, {}, dict(zip(dict.fromkeys(run.frames.scenes), (3, 1)))
    places = Dataset(town[0], None, None).places(run.frames.samples, "lidar", (30, 60))
    for token, scene, place in zip(run.frames.samples, run.frames.scenes, places):
        cut = cut_elements([place])
        chains = [cut.lines.chains(row)[0] for row in range(len(cut.label))]
        for copy in range(times[scene]):
            results[f"{token}-{copy}"] = frames[token]
            truth[f"{token}-{copy}"] = {"vectors": chains, "labels": cut.label}
    repeated = score_vector_map(results, truth=truth, protocol="maptr").metrics
    model = vector_scenes.by_scene(run.items(), run.config())
    for key, values in model.figures(np.array([[3, 1], [1, 1]])).items():
        assert values.tolist() == pytest.approx([repeated[key], run.metrics[key]], abs=1e-12)


def test_a_missing_frame_counts_as_empty_only_where_upstream_does_that():
    truth = {"a": ONE, "b": ONE}
    with pytest.raises(InputError, match="No results for 1 of the 2 samples"):
        score_vector_map({"a": ONE}, truth=truth, protocol="maptr")
    found = score_vector_map({"a": ONE, "c": ONE}, truth=truth, protocol="streammapnet")
    assert found.metrics["divider/ap"] == 0.5
    assert {"missing-samples", "extra-samples"} <= set(checks(found))
    skipped = score_vector_map({"a": ONE}, truth=truth, protocol="maptr", missing="skip")
    assert skipped.metrics["divider/ap"] == 1


def test_a_missing_frame_is_named_before_truth_is_made(town, lines, tmp_path, monkeypatch):
    content = load(lines)
    token = content["results"].pop()["sample_token"]
    np.savez(tmp_path / "grids.npz", **{each["sample_token"]: 0 for each in content["results"]})
    monkeypatch.delattr("roadtest.benchmarks.map_frames.Dataset.places")
    with pytest.raises(InputError, match=token):
        score_vector_map(dump(content, tmp_path / "lines.json"), town[0])
    with pytest.raises(InputError, match=token):
        score_bev_map(tmp_path / "grids.npz", town[0])


def test_only_runs_on_the_same_frames_and_truth_compare():
    none = {"vectors": [], "scores": [], "labels": []}
    two = {"vectors": [LINE, LINE], "labels": ["divider"] * 2}

    def run(results, truth):
        return score_vector_map(results, truth=truth, protocol="maptr")

    first = run({"a": ONE, "b": ONE}, {"a": ONE, "b": none})
    roadtest.compare([first, run({"a": ONE, "b": none}, {"a": ONE, "b": none})])
    for truth in ({"a": ONE, "c": none}, {"a": two, "b": none}):
        with pytest.raises(InputError, match="cover different data"):
            roadtest.compare([first, run(dict.fromkeys(truth, ONE), truth)])
    grid = {"a": np.ones((6, 4, 4))}
    runs = [score_bev_map(grid, truth={"a": np.full((6, 4, 4), value)}) for value in (0, 1)]
    with pytest.raises(InputError, match="cover different data"):
        roadtest.compare(runs)


def test_the_wide_range_has_wider_thresholds():
    moved = {"a": {**ONE, "vectors": np.array([LINE]) + (1.75, 0)}}  # noqa: RUF005
    found = score_vector_map(moved, truth={"a": ONE}, protocol="streammapnet-100x50").metrics
    assert [found[f"divider/ap@{limit}"] for limit in (1.0, 1.5, 2.0)] == [0, 0, 1]


@pytest.mark.parametrize(
    ("change", "check"),
    [
        (lambda f: {"labels": np.array([1, 0, 2])[f["labels"]]}, "labels-swapped"),
        (lambda f: {"vectors": f["vectors"][..., ::-1]}, "axes-swapped"),
        (lambda f: {"vectors": f["vectors"] / 60}, "not-metres"),
        (lambda f: {"vectors": f["vectors"] + 600}, "outside-range"),
        (lambda f: {"vectors": f["vectors"][..., [0, 1, 1]]}, "heights"),
        (lambda f: {"vectors": [f["vectors"][0, :1], *f["vectors"][1:]]}, "short-lines"),
    ],
)
def test_other_conventions_are_noticed(town, frames, change, check):
    changed = {token: frame | change(frame) for token, frame in frames.items()}
    assert checks(score_vector_map(changed, town[0], protocol="maptr")) == [check]


def test_a_file_of_the_other_family_is_noticed(town, lines):
    found = score_vector_map(lines, town[0], protocol="streammapnet")
    assert checks(found) == ["axes-swapped"]
    assert checks(score_vector_map(lines, town[0], protocol="streammapnet", frame="lidar")) == []


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"labels": [3]}, "frame 'a' has the label 3. Give 0 for ped_crossing"),
        ({"labels": [0, 1]}, "frame 'a' has 1 lines, 1 scores and 2 labels"),
        ({"scores": [float("nan")]}, "line 0 of frame 'a' has a score that is not finite"),
        ({"vectors": [[[0, 0], [float("nan"), 1]]]}, "line 0 of frame 'a' is not finite"),
        ({"vectors": [[[0, 0], [1e300, 1]]]}, "runs over 5,000 m"),
        ({"vectors": [[[0, 0]]]}, "line 0 of frame 'a' has fewer than two points"),
        ({"vectors": [[]]}, "fewer than two points"),
        ({"vectors": [np.ones((2, 20)).tolist()]}, r"has the shape \(2, 20\)"),
        ({"vectors": None}, "frame 'a' is malformed"),
        ({"labels": [[]]}, "frame 'a'"),
    ],
)
def test_bad_lines_are_named_with_their_file(change, message, tmp_path):
    path = dump({"results": {"a": ONE | {"labels": [1]} | change}}, tmp_path / "bad.json")
    with pytest.raises(InputError, match=f"bad.json: .*{message}"):
        score_vector_map(path, truth={"a": ONE})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("[1]", "lacks 'results'"),
        ('{"results": []}', "no frames"),
        ('{"results": [{"sample_token": "a", "vectors": [', "ends early"),
        ('{"results": [{"sample_token": "a", "vectors": [{"type": 0}]}]}', "confidence_level"),
        ('{"results": [{"sample_token": "b", "vectors": []}]}', "paired by token"),
        ('{"results": {"a": X, "a": X}}', "more than once"),
    ],
)
def test_bad_files_are_refused(text, message, tmp_path):
    path = tmp_path / "bad.json"
    path.write_text(text.replace("X", json.dumps(ONE | {"labels": [1]})))
    with pytest.raises(InputError, match=message):
        score_vector_map(path, truth={"a": ONE})


def test_bev_from_a_file_a_folder_and_arrays(grids, tmp_path):
    results, truth = grids
    for at, (token, grid) in enumerate(results.items()):
        (np.save, np.savez)[at % 2](tmp_path / token, grid)
    for source in (BEV / "bev_results.npz", tmp_path, reversed(results.items())):
        found = score_bev_map(source, truth=BEV / "bev_gt.npz")
        assert_official(found, BEV / "expected_bevfusion.json")
        assert checks(found) == []
    assert score_bev_map(truth, truth=truth).mean_iou == pytest.approx(1)


def test_bev_thresholds_are_float32_and_a_resample_adds_counts():
    truth = dict.fromkeys("ab", np.array([[[1, 1], [0, 0]]]))
    results = {"a": np.float32([[[0.35, 0.6], [0, 0]]]), "b": np.float32([[[1, 0], [1, 0]]])}
    found = score_bev_map(results, truth=truth, layers=["road"])
    assert [found.metrics[f"road/iou{end}"] for end in ("", "@0.35", "@0.40", "@0.65")] == (
        pytest.approx([3 / 5, 3 / 5, 2 / 5, 1 / 5])
    )
    model = bev_scenes.by_scene(found.items().with_columns(scene=pl.col("sample")), found.config())
    assert model.figures(np.array([[2, 1]]))["mean_iou"] == pytest.approx(5 / 7)


def test_bev_mistakes_are_named(grids):
    def score(change):
        return score_bev_map({token: change(g) for token, g in grids[0].items()}, truth=grids[1])

    (finding,) = score(lambda grid: grid.swapaxes(1, 2)).findings
    assert (finding.check, finding.message[-12:]) == ("grid-transposed", " transposed.")
    assert checks(score(lambda grid: grid * 8 - 4)) == ["not-probabilities"]
    for change, message in [
        (lambda grid: grid.transpose(1, 2, 0), r"\(200, 200, 6\), which is transposed"),
        (lambda grid: grid[:3], "--layers"),
        (lambda grid: grid * np.nan, "holds NaN"),
    ]:
        with pytest.raises(InputError, match=message):
            score(change)
    with pytest.raises(InputError, match="is no mask"):
        score_bev_map(grids[0], truth=grids[0])
    with pytest.raises(InputError, match="No results for 1 of the 8"):
        score_bev_map(list(grids[0].items())[1:], truth=grids[1])


def test_the_worst_frames_are_kept():
    far = {**ONE, "vectors": [[[9.0, 0.0], [9.0, 10.0]]]}
    found = score_vector_map({"a": ONE, "b": far}, truth={"a": ONE, "b": ONE}, protocol="maptr")
    assert [(each.token, each.missed, each.false) for each in found.worst] == [("b", 1, 1)]


def test_the_bev_report_draws_the_worst_frames(grids):
    section = bev_map.section(score_bev_map(grids[0], truth=grids[1]))
    assert len(section["pictures"][0]["images"]) == 6


def test_commands_write_run_folders(town, lines, run, tmp_path):
    grids = write_bev_map_example(town[0], tmp_path)
    expected = {"vector-map": run, "bev-map": roadtest.score_bev_map(grids, town[0])}
    for task, results in [("vector-map", lines), ("bev-map", grids)]:
        invoked("score", task, results, "--data", town[0], "--out", tmp_path / task)
        summary = load(tmp_path / task / "summary.json")
        assert summary["metrics"].items() >= expected[task].metrics.items()
        drawing = {"vector-map": 'class="reel"', "bev-map": "data:image/png"}[task]
        assert drawing in (tmp_path / task / "report.html").read_text(encoding="utf-8")
