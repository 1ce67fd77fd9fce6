"""Tracking from arrays, worked by hand; its findings; and the assignment kernel's twin."""

import itertools
import json
import math

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import checks, command, dump, every_box, in_frame, load

import roadtest
from roadtest import InputError, score_tracking
from roadtest.kernels.assignment import cheapest, near_pairs
from roadtest.synth.nuscenes import write_tracking_example
from roadtest.synth.town import make_town

points = st.lists(st.tuples(st.integers(0, 5), st.integers(0, 2)), max_size=5)


@given(points, points, st.booleans())
def test_assignment_equals_its_twin(rows, columns, padded):
    far = [(100.0 * n, 50.0) for n in range(1, 70)] * padded
    row_m, column_m = (np.array(side, float).reshape(-1, 2) for side in (rows, columns + far))
    pairs = near_pairs(
        row_m, np.array([0, len(row_m)]), column_m, np.array([0, len(column_m)]), 2.5
    )
    chosen = cheapest(pairs._replace(cost=pairs.cost - 2.5))
    chosen = chosen[chosen >= 0]
    best = min(
        sum(min(math.dist(row, column) - 2.5, 0) for row, column in zip(rows, order))
        for order in itertools.permutations(
            columns + [(99, 99)] * max(len(rows) - len(columns), 0), len(rows)
        )
    )
    assert len(set(pairs.column[chosen])) == len(chosen)
    assert (pairs.cost[chosen] - 2.5).sum() == pytest.approx(best)


def boxes(frames, ids, x_m, score=None, label=None):
    count = len(frames)
    return roadtest.Boxes.from_arrays(
        frames,
        center_m=np.column_stack([x_m, np.zeros((count, 2))]),
        size_lwh_m=np.ones((count, 3)),
        yaw_rad=np.zeros(count),
        label=label or ["scooter"] * count,
        score=score,
        track_id=ids,
    )


def test_a_gap_is_filled_backwards_and_the_corrected_score_forwards():
    """At 0, 3, 6, 9 and 12 m, seen at both ends. Backwards, only the middle lands right."""
    truth, times = boxes(range(5), ["a"] * 5, np.arange(5) * 3.0), {n: n / 10 for n in range(5)}
    run = score_tracking(boxes([4, 0], [7, 7], [12.0, 0.0], [0.5, 0.5]), truth, time_s=times)
    assert [run.metrics[key] for key in ("tp", "fp", "fn", "frag")] == [3, 2, 2, 2]
    assert run.metrics["lgd"] == pytest.approx(0.1)
    reached = (np.linspace(0.1, 1, 40) <= 0.6).mean()
    assert run.amota == pytest.approx(reached * (1 - 2 / 3))
    assert run.metrics["amota_corrected"] == 1
    assert run.metrics["deta"] == pytest.approx(3 / 7)
    items = run.items()
    assert items.filter(pl.col("source") == "truth")["event"].to_list() == ["match", "miss"] * 2 + [
        "match"
    ]
    assert items.filter("interpolated")["x_m"].to_list() == pytest.approx([9, 6, 3])
    assert items[items[0, "match"], "track_id"] == "7"


@pytest.mark.parametrize("classes", [None, ["car"]])
def test_choosing_classes_makes_no_gap_where_an_id_changes_its_class(classes):
    truth = boxes([0, 1, 2, 0], [1, 1, 1, 2], [0, 0, 0, 9], label=["car"] * 3 + ["bus"])
    found = boxes(range(3), [7] * 3, [0] * 3, [0.25, 1, 0.25], ["car", "bus", "car"])
    run = score_tracking(found, truth, time_s={n: n for n in range(3)}, classes=classes)
    assert (run.metrics["car/tp"], run.metrics["car/fn"]) == (2, 1)
    assert run.official_details()["car"]["confidence"][-1] == 0.5


def test_plain_truth_needs_times_and_ids():
    truth, found = boxes([0, 1], [1, 1], [0, 0]), boxes([0, 1], [1, 1], [0, 0], [1, 1])
    for arguments, words in [
        ((found, truth, None), "time_s"),
        ((found, truth, {0: 0}), "time_s lacks the samples 1"),
        ((found, truth, {0: 0, 1: 0}), "is that of another"),
        ((found, truth, [0, 1]), "Give a dict"),
        ((found, truth, {0: 0, 1: None}), "Give a dict"),
        ((found, boxes([0, 1, 1], [4] * 3, [0, 0, 9]), {0: 0, 1: 1}), "id 4 .* of sample '1'"),
        ((boxes([0], None, [0], [1]), truth, {0: 0, 1: 1}), "no track_id"),
    ]:
        with pytest.raises(InputError, match=words):
            score_tracking(*arguments[:2], time_s=arguments[2])


def test_text_and_numbers_as_ids_are_named_within_a_scene_only():
    truth, found = boxes([0, 1], [1, 1], [0, 0]), boxes([0, 1], ["1", 1], [0, 0], [1, 1])
    run = score_tracking(found, truth, time_s={0: 0, 1: 1})
    assert (run.metrics["ids"], checks(run)) == (1, ["mixed-ids"])
    assert checks(score_tracking(found, truth, time_s={0: 0, 1: 1}, scenes={0: "a", 1: "b"})) == []


def test_an_infinite_score_is_not_called_harmless():
    truth, found = boxes([0], [1], [0]), boxes([0, 0], [1, 2], [0, 9], [0.5, math.inf])
    assert len(found := checks(score_tracking(found, truth, time_s={0: 0}))) == 1
    assert "scores-above-one" not in found


def test_a_bad_setting_in_a_file_gets_one_remedy(tmp_path):
    path = dump({"class_range": {"car": 50}, "dist_th_tp": -1}, tmp_path / "config.json")
    with pytest.raises(InputError, match=r"config\.json: dist_th_tp .* Give metres above 0\.$"):
        roadtest.TrackingProtocol.load(path)


def test_the_number_of_thresholds_is_whole():
    with pytest.raises(InputError, match="a whole number"):
        roadtest.TrackingProtocol(num_thresholds=4.5)


@pytest.fixture(scope="module")
def tracks(town):
    return write_tracking_example(make_town(scenes=2, seconds=10), town[0].parent / "tracks")


@pytest.mark.parametrize("frame", ["global", "lidar"])
def test_batches_score_and_write_like_the_file(town, tracks, frame, tmp_path):
    document = load(tracks) if frame == "global" else in_frame(town, load(tracks), frame)
    ranks = [roadtest.Detections(frame), roadtest.Detections(frame)]
    for at, (sample, listed) in enumerate(document["results"].items()):
        column = {key: [box[key] for box in listed] for key in listed[0]}
        ranks[at % 2].add(
            sample,
            center_m=column["translation"],
            size_lwh_m=np.array(column["size"])[:, [1, 0, 2]],
            rotation_wxyz=column["rotation"],
            label=column["tracking_name"],
            score=column["tracking_score"],
            track_id=column["tracking_id"],
        )
    merged, expected = roadtest.Detections.merge(*ranks), score_tracking(tracks, town[0]).metrics
    assert score_tracking(merged, town[0]).metrics == pytest.approx(expected, abs=1e-9, nan_ok=True)
    merged.write(tmp_path / "tracks.json", town[0], meta={})
    written = score_tracking(tmp_path / "tracks.json", town[0]).metrics
    assert written == pytest.approx(expected, abs=1e-9, nan_ok=True)


def each(**fields):
    def change(document):
        for box in every_box(document):
            box.update(
                {key: value(box) if callable(value) else value for key, value in fields.items()}
            )

    return change


def without(field):
    return lambda document: [box.pop(field) for box in every_box(document)]


def renumber(document):
    for listed in document["results"].values():
        for at, box in enumerate(sorted(listed, key=lambda box: box["tracking_score"])):
            box["tracking_id"] = at


def repeat_an_id(document):
    for listed in document["results"].values():
        cars = [box for box in listed if box["tracking_name"] == "car"]
        listed.append({**cars[0], "translation": [*np.add(cars[0]["translation"], [4, 4, 0])]})


def shift(document):
    keys, lists = zip(*document["results"].items())
    document["results"] = dict(zip(keys, lists[1:] + lists[-1:]))


@pytest.mark.parametrize(
    ("change", "check", "same_score"),
    [
        (each(), None, True),
        (each(tracking_id=lambda box: int(box["tracking_id"])), None, True),
        (each(tracking_score=lambda box: math.log(box["tracking_score"])), None, False),
        (each(tracking_score=lambda box: 128 * box["tracking_score"]), "scores-above-one", True),
        (each(tracking_score=lambda box: str(box["tracking_score"])), "text-score", True),
        (each(tracking_score=1), "tied-scores", False),
        (each(tracking_score=0), "zero-scores", False),
        (without("tracking_score"), "no-score", False),
        (without("velocity"), "no-velocity", True),
        (each(velocity=[None, None]), "null-velocity", True),
        (each(velocity=[math.nan] * 2), "nan-velocities", True),
        (each(size=[0, 0, 0]), "size-not-positive", True),
        (each(size=lambda box: [box["size"][at] for at in (1, 0, 2)]), "size-swapped", True),
        (
            each(rotation=lambda box: [*box["rotation"][1:], box["rotation"][0]]),
            "quaternion-order",
            True,
        ),
        (each(sample_token="other"), "unknown-token", True),
        (each(num_pts=0), "zero-points", False),
        (each(tracking_name="car"), "classes-not-predicted", False),
        (renumber, "ids-renumbered", False),
        (repeat_an_id, "repeated-id", False),
        (shift, "frame-shift", False),
    ],
)
def test_mistakes_that_are_scored(town, tracks, change, check, same_score, tmp_path):
    document = load(tracks)
    change(document)
    run = score_tracking(dump(document, tmp_path / "tracks.json"), town[0])
    assert check in checks(run) if check else checks(run) == []
    if same_score:
        assert (run.amota, len(run.findings)) == (
            score_tracking(tracks, town[0]).amota,
            bool(check),
        )


def test_the_wrong_frame_is_named_with_the_score_of_the_fix(town, tracks, tmp_path):
    run = score_tracking(
        dump(in_frame(town, load(tracks), "ego"), tmp_path / "tracks.json"), town[0]
    )
    assert (run.amota, checks(run)) == (0, ["nothing-in-range", "wrong-frame"])
    assert f"AMOTA would be {score_tracking(tracks, town[0]).amota:.4f}" in run.findings[1].message


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (each(tracking_id="same"), "The id 'same' is on several boxes"),
        (each(tracking_id=None), r"\[0\]\.tracking_id: It is null"),
        (each(tracking_id=math.nan), r"\[0\]\.tracking_id: It is NaN"),
        (each(tracking_name="barrier"), r"tracking_name: There is no class 'barrier'"),
        (each(tracking_name="vehicle.car"), "Did you mean 'car'"),
        (each(tracking_score=math.nan), "tracking_score: nan holds NaN"),
    ],
)
def test_mistakes_that_are_refused(town, tracks, change, words, tmp_path):
    document = load(tracks)
    change(document)
    with pytest.raises(InputError, match=words):
        score_tracking(dump(document, tmp_path / "tracks.json"), town[0])


def test_the_command(town, tracks, tmp_path):
    line = [
        "score",
        "tracking",
        tracks,
        "--data",
        town[0],
        "--classes",
        "car",
        "--hota-min-score",
        0.3,
    ]
    summary = json.loads(command(*line, "--json", "--out", tmp_path).stdout)
    assert (summary["task"], summary["coverage"]["hota_min_score"]) == ("tracking", 0.3)
    assert summary["metrics"]["amota"] == summary["metrics"]["car/amota"]
    events = dict(
        pl.read_parquet(tmp_path / "items.parquet")
        .filter(pl.col("source") == "truth")["event"]
        .value_counts()
        .rows()
    )
    assert [events[name] for name in ("match", "switch", "miss")] == [
        summary["metrics"][key] for key in ("tp", "ids", "fn")
    ]
    done = command("score", "tracking", town[1], "--data", town[0])
    assert (done.returncode, "results for the detection task" in done.stderr) == (2, True)


def test_an_added_class_has_no_truth_until_it_has_a_category(town, tracks):
    ranges = {**roadtest.TrackingProtocol().class_range, "barrier": 30}
    run = score_tracking(tracks, town[0], protocol=roadtest.TrackingProtocol(ranges))
    assert run.coverage["classes_without_truth"] == ["barrier"]
    assert run.amota == score_tracking(tracks, town[0]).amota
    mapped = roadtest.TrackingProtocol(ranges, categories={"movable_object.barrier": "barrier"})
    assert score_tracking(tracks, town[0], protocol=mapped).metrics["barrier/gt"] > 0
