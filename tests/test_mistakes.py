"""Ordinary mistakes in a result file: each is scored, named or refused as docs/findings.md says."""

import gzip
import json
import lzma
import math
import pickle
import zipfile

import pytest
from support import checks, dump, every_box, in_frame

import roadtest


@pytest.fixture
def score(town, tmp_path):
    def run(document, **options):
        return roadtest.score_detection(dump(document, tmp_path / "r.json"), town[0], **options)

    return run


@pytest.fixture(scope="module")
def clean(town):
    return roadtest.score_detection(town[1], town[0])


def swap_size(box):
    box["size"][:2] = box["size"][1::-1]


def xyzw(box):
    box["rotation"] = box["rotation"][1:] + box["rotation"][:1]


def old_yaw(box):
    yaw = -2 * math.atan2(box["rotation"][3], box["rotation"][0]) - math.pi / 2
    box["rotation"] = [math.cos(yaw / 2), 0, 0, math.sin(yaw / 2)]


def test_clean_file_draws_nothing(clean):
    assert checks(clean) == []


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ([swap_size], ["size-swapped"]),
        ([xyzw], ["quaternion-order"]),
        ([old_yaw], ["yaw-convention"]),
        ([swap_size, old_yaw], ["size-swapped", "yaw-convention"]),
    ],
)
def test_convention_is_named_with_the_clean_score(score, document, clean, changes, named):
    for change in changes:
        for box in every_box(document):
            change(box)
    run = score(document)
    assert checks(run) == named
    assert run.nd_score < clean.nd_score - 0.02
    assert run.findings[-1].metrics_if_fixed["nd_score"] == pytest.approx(clean.nd_score, abs=1e-9)
    assert f"{clean.nd_score:.4f}" in run.findings[-1].message


@pytest.mark.parametrize("frame", ["ego", "lidar"])
@pytest.mark.parametrize(
    ("fields", "named"),
    [
        (("translation", "rotation", "velocity"), ["nothing-in-range", "wrong-frame"]),
        (("velocity",), ["velocity-frame"]),
        (("rotation",), ["rotation-frame"]),
    ],
)
def test_frame_is_named_with_the_clean_score(town, score, document, clean, frame, fields, named):
    run = score(in_frame(town, document, frame, fields))
    assert checks(run) == named
    assert f"in the {frame} frame" in run.findings[-1].message
    assert run.findings[-1].metrics_if_fixed["nd_score"] == pytest.approx(clean.nd_score, abs=1e-9)


def shifted(town, document, link, retoken):
    store, results = roadtest.open(town[0]), document["results"]
    moved = {key: results[store.get("sample", key)[link] or key] for key in results}
    if retoken:
        moved = {key: [{**box, "sample_token": key} for box in moved[key]] for key in moved}
    return {**document, "results": moved}


@pytest.mark.parametrize(("link", "when"), [("next", "early"), ("prev", "late")])
def test_shift_is_named(town, score, document, clean, link, when):
    run = score(shifted(town, document, link, retoken=True))
    assert checks(run) == ["frame-shift"]
    assert f"one frame {when}" in run.findings[0].message
    # One frame in 20 is lost to the shift.
    assert run.findings[0].metrics_if_fixed["mean_ap"] > 0.9 * clean.mean_ap > run.mean_ap


def test_lists_under_the_neighbouring_key(town, score, document):
    assert checks(score(shifted(town, document, "next", retoken=False))) == ["token-differs"]


def put(field, value):
    return lambda box: box.update({field: value(box[field]) if callable(value) else value})


def foreign_attribute(box):
    walks = box["detection_name"] == "pedestrian"
    box["attribute_name"] = "vehicle.moving" if walks else "pedestrian.moving"


def drop(field):
    return lambda box: box.pop(field)


@pytest.mark.parametrize(
    ("change", "named", "expected"),
    [
        (put("velocity", [math.nan] * 2), {"nan-velocities": "note"}, {"vel_err": 1}),
        (put("velocity", [None] * 2), {"null-velocity": "warning"}, {"vel_err": 1}),
        (drop("velocity"), {"no-velocity": "warning"}, {"vel_err": 1}),
        (drop("attribute_name"), {"no-attribute": "warning"}, {"attr_err": 1}),
        (put("attribute_name", ""), {"unfit-attributes": "warning"}, {"attr_err": 1}),
        (
            foreign_attribute,
            {"unfit-attributes": "warning"},
            {"attr_err": 1},
        ),
        (drop("sample_token"), {"no-token": "warning"}, None),
        (put("detection_score", 1), {"tied-scores": "warning"}, {}),
        (
            put("detection_score", 0),
            {"zero-scores": "warning", "tied-scores": "warning"},
            {"trans_err": 1, "scale_err": 1},
        ),
        (put("detection_score", lambda s: 100 * s), {"scores-above-one": "note"}, None),
        (put("detection_score", str), {"text-score": "note"}, None),
        (put("rotation", [0] * 4), {"zero-quaternion": "warning"}, {}),
        (put("rotation", lambda q: [2 * x for x in q]), {}, None),
        (put("translation", lambda t: [*t[:2], 0]), {}, None),
        (put("num_pts", 0), {"zero-points": "warning"}, {"nd_score": 0}),
    ],
)
def test_every_box_changed_is_scored(score, document, clean, change, named, expected):
    """`expected` is None where the score must be the clean file's."""
    for box in every_box(document):
        change(box)
    run = score(document)
    assert {finding.check: finding.severity for finding in run.findings} == named
    expected = clean.metrics if expected is None else expected
    assert {key: run.metrics[key] for key in expected} == pytest.approx(
        expected, abs=1e-9, nan_ok=True
    )


@pytest.mark.parametrize(
    ("change", "named"),
    [
        (put("translation", [math.inf, 0, 0]), "infinite"),
        (put("sample_token", "nonsense"), "unknown-token"),
        (lambda box: box.update(size=[-1, 1, 1], translation=[0, 0, 0]), "size-not-positive"),
    ],
)
def test_one_box_changed_is_located(score, document, change, named):
    token = list(document["results"])[3]
    change(document["results"][token][2])
    [finding] = score(document).findings
    assert (finding.check, finding.severity) == (named, "warning")
    assert finding.record == f"results[{token!r}][2]"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (put("translation", [math.nan, 0, 0]), r"translation: \[nan, 0.0, 0.0\] holds NaN"),
        (put("detection_score", math.nan), "detection_score: nan holds NaN"),
        (put("velocity", [1, 2, 3]), r"velocity: It is \[1, 2, 3\].*two numbers"),
        (put("rotation", 0.5), "rotation: It is 0.5.*quaternion"),
        (put("detection_name", "Car"), "detection_name: .*Did you mean 'car'"),
        (put("detection_name", "vehicle.bus.rigid"), "detection_name: .*Did you mean 'bus'"),
        (put("attribute_name", None), 'attribute_name: It is null.*empty string ""'),
        (put("size", ["1", 2, 3]), "size: It is"),
    ],
)
def test_one_box_refused_is_located(score, document, change, words):
    token = list(document["results"])[3]
    change(document["results"][token][2])
    with pytest.raises(roadtest.InputError, match=rf"r.json: results\['{token}'\]\[2\]\.{words}"):
        score(document)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (put("detection_score", lambda s: math.log(s / (1 - s))), "apply a sigmoid"),
        (drop("detection_score"), "There is no score"),
        (put("size", [0, 1, 1]), r"\]\.size: \[0.0, 1.0, 1.0\].*is matched"),
        (lambda box: box.update(tracking_name=box.pop("detection_name")), "the tracking task"),
    ],
)
def test_every_box_changed_is_refused(score, document, change, words):
    for box in every_box(document):
        change(box)
    with pytest.raises(roadtest.InputError, match=words):
        score(document)


def test_all_problems_come_in_one_message(score, document):
    document["results"].popitem()
    boxes = every_box(document)
    boxes[0]["size"] = boxes[1]["size"] = [1]
    boxes[2]["detection_name"] = "lorry"
    with pytest.raises(roadtest.InputError, match=r"(?s)^3 problems.*No results.*2 boxes.*lorry"):
        score(document)


def test_missing_sample(score, document):
    token, _ = document["results"].popitem()
    with pytest.raises(roadtest.InputError, match=f"1 of the 40 samples.*{token}.*--missing empty"):
        score(document, split="town")
    empty, skipped = score(document, missing="empty"), score(document, missing="skip")
    assert (empty.coverage["samples"], skipped.coverage["samples"]) == (40, 39)
    assert empty.coverage["samples_missing"] == skipped.coverage["samples_missing"] == 1
    assert skipped.mean_ap == score(document, split=list(document["results"])).mean_ap
    document["results"][token] = []
    assert empty.mean_ap == score(document).mean_ap


def test_extra_samples(score, document, clean):
    with pytest.raises(roadtest.InputError, match=r"20 in town\. The results fit the split town"):
        score(document, split="town-0000", extra="error")
    document["results"]["stray"] = [{"size": "dropped unchecked"}]
    with pytest.raises(roadtest.InputError, match=r"stray.*1 not in v1\.0-town.*--extra ignore"):
        score(document)
    run = score(document, extra="ignore")
    assert (run.nd_score, run.coverage["samples_extra"]) == (clean.nd_score, 1)


@pytest.mark.parametrize("options", [{}, {"missing": "empty", "extra": "ignore"}])
def test_results_for_another_dataset(score, document, options):
    document["results"] = {str(n): boxes for n, boxes in enumerate(document["results"].values())}
    with pytest.raises(roadtest.InputError, match=r"r\.json: .*town has none of the 40 samples"):
        score(document, **options)


def test_too_many_boxes(score, document, clean):
    token, boxes = next(iter(document["results"].items()))
    far = {**boxes[0], "translation": [0, 0, 0], "detection_score": 1.0}
    boxes[:0] = [{**boxes[0], "detection_score": 1e-9}]
    boxes += [{**far, "size": [1, 1, 1 + n]} for n in range(501 - len(boxes))]
    with pytest.raises(roadtest.InputError, match=f"{token}' with 501.*--keep-top"):
        score(document)
    run = score(document, keep_top=True)
    assert (run.nd_score, run.coverage["predicted"]["over_limit"]) == (clean.nd_score, 1)


def test_no_box_anywhere(score, document):
    run = score({**document, "results": {token: [] for token in document["results"]}})
    assert (run.nd_score, checks(run)) == (0, ["no-boxes"])


def test_only_cars(score, document, clean):
    for boxes in document["results"].values():
        boxes[:] = [box for box in boxes if box["detection_name"] == "car"]
    run = score(document)
    assert run.mean_ap == pytest.approx(clean.metrics["car/ap"] / 10)
    assert [finding.fix for finding in run.findings] == [
        "To score only the others, use --classes car."
    ]
    alone = score(document, classes=["car"])
    assert (alone.mean_ap, alone.protocol.name, checks(alone)) == (
        clean.metrics["car/ap"],
        "custom",
        [],
    )


def test_misspelt_class_in_a_protocol(score, document):
    run = score(document, protocol=roadtest.DetectionProtocol({"car": 50, "pedestrain": 40}))
    assert (checks(run), run.metrics["pedestrain/ap"]) == (["class-without-category"], 0)
    assert "'pedestrain'" in run.findings[0].message
    assert "human.pedestrian.adult" in run.findings[0].fix


def test_every_box_twice(score, document):
    for boxes in document["results"].values():
        boxes *= 2
    assert checks(score(document)) == ["duplicate-boxes"]


def test_results_of_another_kind(town, document, tmp_path):
    (tmp_path / "results.pkl").write_bytes(pickle.dumps(document))
    with pytest.raises(roadtest.InputError, match=r"results\.pkl: .*Give the result JSON"):
        roadtest.score_detection(tmp_path / "results.pkl", town[0])
    with pytest.raises(roadtest.InputError, match=r"are a dict\. Give the path"):
        roadtest.score_detection(document, town[0])


def test_file_level_mistakes(town, score, document, clean, tmp_path):
    token, text = next(iter(document["results"])), town[1].read_text()
    path = tmp_path / "odd.json"
    for odd, named in [
        ("\ufeff" + text, "byte-order-mark"),
        (json.dumps({"results": document["results"]}), "no-meta"),
        (text.replace('"results":{', f'"results":{{"{token}":[{{}}],'), "repeated-sample"),
    ]:
        path.write_text(odd, encoding="utf-8")
        run = roadtest.score_detection(path, town[0])
        assert (run.nd_score, checks(run)) == (clean.nd_score, [named])
    with pytest.raises(roadtest.InputError, match='no "results" key'):
        score(document["results"])
    with pytest.raises(roadtest.InputError, match="forecast task"):
        score([{"instance": "a", "sample": "b", "prediction": []}])


@pytest.mark.parametrize("kind", ["gz", "xz", "zip"])
def test_packed_file(town, clean, tmp_path, kind):
    path, text = tmp_path / "upload", town[1].read_bytes()
    if kind == "zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("__MACOSX/._r.json", "junk")
            archive.writestr("folder/r.json", text)
    else:
        path.write_bytes({"gz": gzip, "xz": lzma}[kind].compress(text))
    run = roadtest.score_detection(path, town[0])
    assert (run.nd_score, checks(run)) == (clean.nd_score, [])
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(roadtest.InputError, match="ends early or is damaged"):
        roadtest.score_detection(path, town[0])
