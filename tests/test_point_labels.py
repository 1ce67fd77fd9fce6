"""Lidar segmentation, the panoptic tasks, and panoptic labels from boxes."""

import json
import math
import shutil
import tracemalloc
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import CASES, assert_same, checks, dump, invoked, load, unpack

import roadtest
from roadtest import InputError, derive_panoptic, score_lidarseg, score_panoptic
from roadtest.benchmarks.lidarseg import by_scene as lidarseg_by_scene
from roadtest.benchmarks.panoptic import by_scene as panoptic_by_scene
from roadtest.derive.instances import Claims, label_points
from roadtest.geometry.cuboids import contains, corners_of
from roadtest.metrics.panoptic import overlaps
from roadtest.synth.point_labels import write_point_example
from roadtest.synth.town import make_town

EXPECTED = load(CASES / "points" / "expected.json")


def plain_frames(name):
    with np.load(CASES / "points" / "frames.npz") as arrays:
        scene, frame, truth, predicted = arrays[name]
    return [
        (scene[frame == f][0], truth[frame == f], predicted[frame == f]) for f in np.unique(frame)
    ]


def classes_only(frames):
    return [(scene, t // 1000, np.maximum(p // 1000, 1)) for scene, t, p in frames]


def frame_of(*runs):
    """Each run is (points, true label, predicted label)."""
    rows = np.array(runs)
    return ("scene", *np.repeat(rows[:, 1:], rows[:, 0], axis=0).T)


def labels_in(path):
    with np.load(path) as arrays:
        return arrays["data"]


@pytest.mark.parametrize("name", EXPECTED)
def test_small_scenes_equal_the_devkit(name):
    expected, frames = EXPECTED[name], plain_frames(name)
    runs = {
        "panoptic": score_panoptic(iter(frames), min_inst_points=expected["min_inst_points"]),
        "lidarseg": score_lidarseg(iter(classes_only(frames))),
    }
    for task, run in runs.items():
        assert_same({key: run.metrics[key] for key in expected[task]}, expected[task], task)


@pytest.fixture(scope="module")
def official(reference, tmp_path_factory):
    case, folder = reference / "cases/lidarseg-panoptic/town", tmp_path_factory.mktemp("case")
    root = unpack(reference / "cases/nuscenes-map/town", folder / "data")
    unpack(case, root, "expected_panoptic_labels")
    unpack(case, folder, "results")
    return case, root, folder / "results"


def test_the_lidarseg_case(official):
    case, root, results = official
    expected, run = (
        load(case / "expected_lidarseg.json"),
        score_lidarseg(results / "lidarseg", root),
    )
    expected["iou_per_class"]["ignore"] = math.nan
    assert_same(run.official_summary(), expected)
    assert run.coverage["official"]
    assert not run.findings


@pytest.mark.parametrize("least", [15, 1])
def test_the_panoptic_case(official, least):
    case, root, results = official
    run = score_panoptic(results / "panoptic", root, min_inst_points=least)
    found = json.loads(run.official_files()["tracking-result.json"])
    assert_same(found, load(case / f"expected_panoptic_min{least}.json"))
    assert run.coverage["official"] == (least == 15)
    if least == 15:
        counts = load(case / "expected_panoptic_min15_counts.json")
        for key in ("tp", "fp", "fn", "id_switches"):
            assert run.counts[key].tolist() == counts[key][1:]


def test_derived_labels_equal_the_case(official, tmp_path):
    root = official[1]
    records = load(derive_panoptic(root, tmp_path).table)
    assert records == load(root / "v1.0-mini/panoptic.json")
    for record in records:
        found, expected = (labels_in(place / record["filename"]) for place in (tmp_path, root))
        assert found.dtype == expected.dtype
        assert (found == expected).all()


def test_small_frames_of_an_id_lift_the_devkit_above_one():
    """The id has 16 points in one frame, and 12 of the object's 16 in three more."""
    frames = [frame_of((16, 4001, 4001))] + 3 * [frame_of((12, 4001, 4001), (4, 4001, 0))]
    metrics = score_panoptic(frames).metrics
    assert metrics["tq"] == pytest.approx(math.sqrt(16 / (4 + 1 - 4) / 4))
    assert metrics["tq_corrected"] == 1
    assert metrics["s_assoc"] == pytest.approx(52**2 / (64 + 16 - 52) / 64)
    assert metrics["s_assoc_corrected"] == pytest.approx(52**2 / 64 / 64)


def test_without_a_track_its_figures_are_absent():
    run = score_panoptic([frame_of((20, 11000, 11000))])
    assert (run.metrics["pq"], run.metrics["pq_present"]) == (1 / 16, 1)
    assert all(math.isnan(run.metrics[key]) for key in ("pat", "tq", "lstq", "motsa"))
    assert checks(run) == ["absent-classes", "no-tracks"]


@pytest.mark.parametrize(
    ("check", "spoil"),
    [
        ("class-order", lambda labels, frame: labels - 1000),
        ("point-order", lambda labels, frame: np.random.default_rng(frame).permutation(labels)),
        ("no-classes", lambda labels, frame: labels // 1000),
        ("no-instances", lambda labels, frame: labels // 1000 * 1000),
        ("ids-not-kept", lambda labels, frame: labels + 10 * frame),
        (
            "stuff-split",
            lambda labels, frame: labels + (labels > 11000) * np.arange(len(labels)) % 2,
        ),
    ],
)
def test_mistakes_are_named(check, spoil):
    truth = np.repeat([1001, 4002, 4003, 7004, 7005, 11000, 13000], 30)
    assert checks(score_panoptic(20 * [("a", truth, truth)])) == ["absent-classes"]
    assert check in checks(score_panoptic(("a", truth, spoil(truth, n)) for n in range(20)))


@pytest.mark.parametrize(
    ("score", "module", "prepare"),
    [(score_panoptic, panoptic_by_scene, list), (score_lidarseg, lidarseg_by_scene, classes_only)],
)
def test_a_resample_equals_scoring_with_scenes_repeated(score, module, prepare):
    frames = prepare(plain_frames("0"))
    run = score(frames)
    figures = module.by_scene(run.items(), run.config())
    assert figures.scenes == ("0", "1", "2")
    again = [(f"{s}-{n}", t, p) for n in range(3) for s, t, p in frames if n < [3, 0, 1][s]]
    found = {key: values[0] for key, values in figures.figures(np.array([[3, 0, 1]])).items()}
    assert_same(found, score(again).metrics)


@given(st.lists(st.tuples(*2 * [st.sampled_from([0, 1, 2, 1000, 4001, 65535])])), st.booleans())
def test_overlaps_equal_their_twin(pairs, many):
    pairs = pairs + many * [(n % 77, n) for n in range(2100)]
    found = overlaps(*np.array(pairs, np.uint16).reshape(-1, 2).T).tolist()
    assert sorted(found) == sorted([*pair, count] for pair, count in Counter(pairs).items())


@settings(max_examples=30)
@given(st.integers(0, 1000), st.integers(0, 6))
def test_labelling_points_equals_its_twin(seed, boxes):
    random = np.random.default_rng(seed)
    points, categories = random.integers(-3, 4, (200, 3)), random.integers(0, 4, 200).astype("u1")
    turns = np.array([[1, 0, 0, 0], [0.5, 0.5, 0.5, 0.5]])[random.integers(0, 2, boxes)]
    corners = corners_of(
        random.integers(-2, 3, (boxes, 3)), random.integers(1, 7, (boxes, 3)), turns
    )
    category, thing = random.integers(1, 3, boxes), np.isin(np.arange(256), [1, 2])
    expected = []
    for point, own in zip(points, categories.tolist()):
        inside = [n for n in range(boxes) if contains(corners[n], point[:, None])[0]]
        mine = [n + 1 for n in inside if category[n] == own]
        expected.append(own * 1000 + sum(mine) if len(mine) == thing[own] else 0)
    claims = Claims.of(corners, category, 1 + np.arange(boxes))
    assert label_points(points, categories, thing, claims, np.zeros(3, int)).tolist() == expected


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    folder = tmp_path_factory.mktemp("points")
    root, results = write_point_example(make_town(scenes=2, seconds=2), folder, every=8)
    derive_panoptic(root, folder / "truth")
    return root, results, folder / "truth"


@pytest.fixture
def own(example, tmp_path):
    """The same, to change at will."""
    return [shutil.copytree(folder, tmp_path / folder.name) for folder in example]


def arrays_of(results, kind):
    read = labels_in if kind == "panoptic" else lambda path: np.fromfile(path, np.uint8)
    return {path.name[:32]: read(path) for path in sorted((results / kind / "town").iterdir())}


@pytest.mark.parametrize("kind", ["lidarseg", "panoptic"])
def test_arrays_in_any_order_equal_files(example, kind):
    root, results, truth = example
    score, store = getattr(roadtest, f"score_{kind}"), roadtest.open(root)
    options = {"truth": truth} if kind == "panoptic" else {}
    files, arrays = score(results, root, **options), arrays_of(results, kind)
    assert not [finding for finding in files.findings if finding.severity != "note"]
    by_sample = (
        (store.get("sample_data", scan)["sample_token"], labels.astype(np.int64)[:, None])
        for scan, labels in arrays.items()
    )
    for stream in (arrays, by_sample):
        assert score(stream, store, **options).items().equals(files.items())
    some = files.tally.samples[1:6:2]
    one, other = (score(each, root, split=iter(some), **options) for each in (results, arrays))
    assert one.tally.samples == some
    assert one.items().equals(other.items())


@pytest.mark.parametrize(("kind", "inside"), [("lidarseg", False), ("panoptic", True)])
def test_a_zip_equals_its_folder(example, tmp_path, kind, inside):
    root, results, truth = example
    score = {"lidarseg": score_lidarseg, "panoptic": score_panoptic}[kind]
    options = {"truth": truth} if kind == "panoptic" else {}
    places = (results.parent, results.name) if inside else (results,)
    packed = Path(shutil.make_archive(str(tmp_path / "results"), "zip", *places))
    run, expected = (score(given, root, **options) for given in (packed, results))
    np.testing.assert_equal(run.metrics, expected.metrics)
    assert run.coverage["meta"] == expected.coverage["meta"]
    assert run.coverage["meta"]["use_lidar"]
    packed.write_bytes(packed.read_bytes()[:-100])
    with pytest.raises(InputError, match=r"results\.zip.* whole \.?zip file"):
        score(packed, root, **options)


def test_the_commands_write_their_files(example, tmp_path):
    root, results, _ = example
    assert "Labelled 8 frames" in invoked("derive", "panoptic", root, "--out", tmp_path / "truth")
    for task, name, options in (
        ("lidarseg", "lidarseg", []),
        ("panoptic", "tracking", ["--truth", tmp_path / "truth"]),
    ):
        printed = invoked(
            "score", task, results, "--data", root, "--out", tmp_path / task, *options
        )
        assert "driveable_surface" in printed
        assert load(tmp_path / task / f"{name}-result.json")
        assert load(tmp_path / task / "summary.json")["coverage"]["meta"]["use_lidar"]
        assert "Worst frames" in (tmp_path / task / "report.html").read_text()


def test_the_submission_chooses_the_task(own):
    root, results, truth = own
    dump({"meta": {"task": "segmentation"}}, results / "town/submission.json")
    run = score_panoptic(results / "panoptic/town", root, truth=truth)
    assert list(run.official_files()) == ["segmentation-result.json"]
    assert list(run.official_summary()) == ["segmentation"]
    assert "other-task" in checks(score_panoptic(results, root, truth=truth, protocol="tracking"))


@pytest.mark.parametrize(
    ("kind", "spoil", "message"),
    [
        ("lidarseg", lambda labels: labels[1:], "4,351 labels, but .* has 4,352"),
        ("lidarseg", lambda labels: labels.astype(int), "astype"),
        ("lidarseg", lambda labels: np.tile(labels, 20), "87,040 labels"),
        ("lidarseg", lambda labels: labels[:0], "at least one point"),
        ("lidarseg", lambda labels: labels * 0, "point 0 has the label 0.* add 1"),
        ("lidarseg", lambda labels: labels * 0 + 24, "label 24.* 32 categories"),
        ("panoptic", lambda labels: labels[1:], "4,351 labels"),
        ("panoptic", lambda labels: labels * 0 + 17000, "label 17000"),
        ("panoptic", lambda labels: labels.astype(int) + 65536, "out of range"),
        ("panoptic", lambda labels: labels.astype(int) * 0 - 1, "label -1"),
        ("panoptic", lambda labels: labels.astype(float), "float64"),
        ("panoptic", lambda labels: labels.reshape(2, -1), r"shape \(2, 2176\)"),
    ],
)
def test_a_bad_file_is_named(own, kind, spoil, message):
    root, results, truth = own
    scan, labels = arrays_of(results, kind).popitem()
    (path,) = (results / kind / "town").glob(f"{scan}*")
    np.savez(path, data=spoil(labels)) if kind == "panoptic" else spoil(labels).tofile(path)
    with pytest.raises(InputError, match=f"{path.name}.*{message}"):
        getattr(roadtest, f"score_{kind}")(
            results, root, truth=truth if kind == "panoptic" else None
        )


def test_missing_frames_and_bad_truth_are_named(own):
    root, results, _ = own
    arrays = arrays_of(results, "lidarseg")
    with pytest.raises(InputError, match="comes twice"):
        score_lidarseg([*arrays.items(), *arrays.items()], root)
    with pytest.raises(InputError, match="outside the split"):
        score_lidarseg({**arrays, "other": [1]}, root)
    next((results / "lidarseg/town").iterdir()).unlink()
    with pytest.raises(InputError, match=r"lidarseg.town: No results for 1 of"):
        score_lidarseg(results, root)
    assert score_lidarseg(results, root, missing="skip").coverage["samples"] == len(arrays) - 1
    with pytest.raises(InputError, match="derive panoptic"):
        score_panoptic(results, root)
    path = next((root / "lidarseg/v1.0-town").iterdir())
    path.write_bytes(b"\x63" + path.read_bytes()[1:])
    for run in (lambda: score_lidarseg(arrays, root), lambda: derive_panoptic(root, results)):
        with pytest.raises(InputError, match=f"{path.name}: point 0 has the label 99"):
            run()


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ([], "no frame"),
        ([([1], [1])], "scene, true labels"),
        ([("a", [0], [1])], "nothing to score"),
        ([(scene, [4001], [4001]) for scene in "aba"], "comes again"),
    ],
)
def test_bad_streams_are_refused(frames, message):
    with pytest.raises(InputError, match=message):
        score_panoptic(frames)


def test_a_stream_keeps_no_points():
    def frames(count):
        for number in range(count):
            yield number // 10, np.full(30_000, 4001, np.uint16), np.full(30_000, 4001, np.uint16)

    score_panoptic(frames(1))
    tracemalloc.start()
    try:
        score_panoptic(frames(200))
        assert tracemalloc.get_traced_memory()[1] < 200 * 30_000 / 2
    finally:
        tracemalloc.stop()


def test_deriving_never_writes_in_the_dataset(example):
    with pytest.raises(InputError, match="would change the input"):
        derive_panoptic(example[0], example[0] / "new")


@pytest.mark.parametrize("categories", [2, 1])
def test_over_999_instances_do_not_overflow(own, categories):
    root, _, before = own
    paths = [root / f"v1.0-town/{name}.json" for name in ("instance", "sample_annotation")]
    instances, boxes = map(load, paths)
    kinds = list(dict.fromkeys(each["category_token"] for each in instances))[:categories]
    first = load(root / "v1.0-town/sample.json")[0]["token"]
    far = {**boxes[0], "sample_token": first, "translation": [0, 0, 0], "prev": "", "next": ""}
    more = range(1200)
    dump(
        instances + [{"token": f"i{n}", "category_token": kinds[n % categories]} for n in more],
        paths[0],
    )
    dump([far | {"token": f"a{n}", "instance_token": f"i{n}"} for n in more] + boxes, paths[1])
    out = before.with_name("after")
    if categories == 1:
        with pytest.raises(InputError, match="room for 999"):
            derive_panoptic(root, out)
        assert not out.exists()
        return
    derived = derive_panoptic(root, out)
    assert checks(derived) == ["many-instances"]
    for record in load(derived.table):
        old, new = (labels_in(place / record["filename"]) for place in (before, out))
        assert (old // 1000 == new // 1000).all()
        assert len(set(zip(old, new))) == len(set(old)) == len(set(new))
