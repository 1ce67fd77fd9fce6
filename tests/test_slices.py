"""A slice equals scoring what is left, from a live run and from its folder."""

import json
import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.spatial.transform import Rotation
from sensor_rig import write_rig
from support import CASES, command, dump, load, unpack

import roadtest
from roadtest import Boxes, DetectionProtocol, InputError, score_detection, slices_of
from roadtest.synth.nuscenes import write_detection_example, write_tracking_example
from roadtest.synth.town import make_town

SAMPLES = [f"s{n}" for n in range(30)]
SCENES = {sample: f"scene-{at // 6}" for at, sample in enumerate(SAMPLES)}
PROTOCOLS = {
    "nuscenes": (DetectionProtocol(), None),
    "lt3d": (DetectionProtocol.load("lt3d"), None),
    "some of lt3d": (DetectionProtocol.load("lt3d"), ["car", "bus"]),
}


def crowd(seed):
    """Truth and predictions so dense that boxes compete, with many equal scores."""
    random, count = np.random.default_rng(seed), 1500
    names = np.array(["car", "truck", "bus", "barrier"])

    def boxes(sample, center_m, label, **more):
        return Boxes.from_arrays(
            np.array(SAMPLES)[sample],
            center_m=center_m,
            size_lwh_m=random.uniform(1, 3, (len(label), 3)),
            yaw_rad=random.uniform(-3, 3, len(label)),
            velocity_mps=random.normal(0, 3, (len(label), 2)),
            label=names[label],
            attribute=random.choice(["vehicle.moving", "vehicle.parked"], len(label)),
            **more,
        ).select(SAMPLES)

    sample, label = random.integers(0, 30, count), random.integers(0, 4, count)
    center_m = random.normal(0, 14, (count, 3))
    seen = random.integers(0, count, 3 * count)
    guess = np.where(random.random(len(seen)) < 0.8, label[seen], random.integers(0, 4, len(seen)))
    off_m = random.normal(0, 1, (len(seen), 3))
    return (
        boxes(sample[seen], center_m[seen] + off_m, guess, score=random.random(len(seen)).round(2)),
        boxes(sample, center_m, label, num_points=random.integers(0, 9, count)),
    )


def between(values, low, high):
    length = np.sqrt((values[:, :2] ** 2).sum(axis=1))
    return (length >= low) & (length < high)


def assert_figures(found, run, at_least):
    shared = found.keys() & run.metrics.keys()
    assert len(shared) >= at_least
    expected = {key: run.metrics[key] for key in shared}
    assert {key: found[key] for key in shared} == pytest.approx(expected, abs=1e-9, nan_ok=True)
    assert found["count"] == run.coverage["truth"]["kept"]


@pytest.mark.parametrize("name", PROTOCOLS)
def test_a_slice_equals_scoring_the_filtered_boxes(name, tmp_path):
    protocol, classes = PROTOCOLS[name]
    options = {"protocol": protocol, "classes": classes, "scenes": SCENES}
    predicted, truth = crowd(1)
    filters = {
        "range:10-20": lambda boxes: between(boxes.center_m, 10, 20),
        "range:30+": lambda boxes: between(boxes.center_m, 30, math.inf),
        "speed:0.5-5": lambda boxes: between(boxes.velocity_mps, 0.5, 5),
        "scene IN ('scene-1', 'scene-3')": lambda boxes: np.isin(boxes.sample // 6, [1, 3]),
        "x_m > 0 OR length_m < 2": lambda b: (b.center_m[:, 0] > 0) | (b.size_lwh_m[:, 0] < 2),
        "score > 0.4": lambda boxes: ~(boxes.score <= 0.4),
    }
    run = score_detection(predicted, truth, **options)
    roadtest.save(run, tmp_path)
    live, stored = slices_of(run, filters), slices_of(tmp_path, filters)
    for text, keeps in filters.items():
        left = (side.subset(np.flatnonzero(keeps(side))) for side in (predicted, truth))
        expected = score_detection(*left, **options)
        assert_figures(live[text], expected, 15)
        assert_figures(stored[text], expected, 15)


def along_x(x_m, **more):
    center_m = [[x, 0, 0] for x in x_m]
    sizes, zeros = np.ones((len(x_m), 3)), np.zeros(len(x_m))
    return Boxes.from_arrays(
        "s", center_m=center_m, size_lwh_m=sizes, yaw_rad=zeros, label=["car"] * len(x_m), **more
    )


def test_a_prediction_on_excluded_truth_is_ignored_but_its_duplicate_is_not():
    truth = along_x([0, 10, 20], num_points=[50, 2, 50])
    once, twice = [10, 0, 20], [10, 10.1, 0, 20]
    run = score_detection(along_x(once, score=[0.9, 0.6, 0.5]), truth)
    assert slices_of(run, "points:5+")["points:5+"]["mean_ap"] == pytest.approx(1)
    run = score_detection(along_x(twice, score=[0.9, 0.8, 0.6, 0.5]), truth)
    expected = score_detection(along_x(twice[1:], score=[0.8, 0.6, 0.5]), along_x([0, 20]))
    assert expected.mean_ap < 0.5
    assert_figures(slices_of(run, "points:5+")["points:5+"], expected, 8)


def test_truth_beyond_a_range_excuses_nothing_even_beside_a_condition_on_truth():
    truth = along_x([5, 20.1], num_points=[50, 50])
    run = score_detection(along_x([19.9, 5], score=[0.9, 0.5]), truth)
    (found,) = slices_of(run, "distance_m < 20 AND num_points > 1").values()
    assert_figures(found, score_detection(run.predicted.boxes, along_x([5])), 8)


@pytest.mark.parametrize(
    "case", ["detection/foreign-sample-token", "detection/score-ties", "detection/velocity-nan"]
)
def test_a_stored_slice_of_everything_has_the_devkits_numbers(case, tmp_path):
    data = unpack(CASES / case, tmp_path / "data")
    roadtest.save(score_detection(CASES / case / "results.json", data, split="mini_val"), tmp_path)
    found, expected = (
        slices_of(tmp_path, "range:0+"),
        load(CASES / case / "expected.metrics_summary.json"),
    )
    for key in ("nd_score", "mean_ap"):
        assert found["range:0+"][key] == pytest.approx(expected[key], abs=1e-9)


@pytest.fixture(scope="module")
def weather(tmp_path_factory):
    """A town whose first scene is at night, and whose second is in the rain."""
    town, folder = make_town(scenes=3, seconds=8), tmp_path_factory.mktemp("weather")
    root, boxes = write_detection_example(town, folder)
    path = roadtest.open(root).path("scene")
    scenes = load(path)
    for scene, words in zip(scenes, ["Night, <b>bus</b>", "Heavy rain", "Train, flat terrain"]):
        scene["description"] = words
    dump(scenes, path)
    files = {"detection": boxes, "tracking": write_tracking_example(town, folder)}
    return root, files, [scene["name"] for scene in scenes]


@pytest.mark.parametrize("task", ["detection", "tracking"])
def test_night_and_rain_equal_scoring_those_scenes(weather, task, tmp_path):
    (root, files, names), score = weather, getattr(roadtest, f"score_{task}")
    roadtest.save(score(files[task], root), tmp_path)
    found = slices_of(tmp_path, ["night", "rain", "dry", "description LIKE '%bus%'"])
    for figures, scenes in zip(found.values(), [[0], [1], [0, 2], [0]]):
        assert_figures(figures, score(files[task], root, split=[names[at] for at in scenes]), 8)


@pytest.mark.parametrize("classes", [None, ["car"]])
def test_a_range_of_tracks_equals_scoring_the_filtered_boxes(classes, tmp_path):
    random, frames, tracks = np.random.default_rng(0), len(SAMPLES), 40
    paths_m = random.normal(0, 12, (tracks, 3)) + random.normal(0, 1, (frames, tracks, 3)).cumsum(0)

    def boxes(share, noise_m, switch, **more):
        frame, track = np.nonzero(random.random((frames, tracks)) < share)
        return Boxes.from_arrays(
            np.array(SAMPLES)[frame],
            center_m=paths_m[frame, track] + random.normal(0, noise_m, (len(frame), 3)),
            size_lwh_m=np.ones((len(frame), 3)),
            yaw_rad=np.zeros(len(frame)),
            label=np.array(["car", "bus"])[
                (track + switch * (random.random(len(track)) < 0.2)) % 2
            ],
            track_id=track + 100 * (switch & (track % 3 == 0) & (frame % 6 > 2)),
            score=random.random(len(frame)) if switch else None,
        ).select(SAMPLES)

    predicted, truth = boxes(0.7, 0.6, True), boxes(0.9, 0, False)
    options = {"scenes": SCENES, "time_s": {s: at**1.1 for at, s in enumerate(SAMPLES)}}
    options["classes"] = classes
    roadtest.save(roadtest.score_tracking(predicted, truth, **options), tmp_path)
    found = slices_of(tmp_path, "range:10-20")
    left = (b.subset(np.flatnonzero(between(b.center_m, 10, 20))) for b in (predicted, truth))
    assert_figures(found["range:10-20"], roadtest.score_tracking(*left, **options), 5)


def test_a_range_of_argoverse_equals_scoring_with_that_limit():
    case = CASES / "av2-detection"
    protocol = roadtest.Av2Protocol(max_num_dts_per_category=2)
    run, expected = (
        roadtest.score_av2_detection(case / "detections.feather", case, protocol=own)
        for own in (protocol, replace(protocol, max_range_m=30))
    )
    assert expected.cds != run.cds
    assert_figures(slices_of(run, "range:0-30")["range:0-30"], expected, 20)


def test_a_condition_on_driving_scenes_is_their_mean(small):
    run = roadtest.score_driving(small.first_stage(1), small.scenes)
    far = run.scores["progress_m"] > (limit := float(np.median(run.scores["progress_m"])))
    (found,) = slices_of(run, f"progress_m > {limit}").values()
    assert (found["count"], found["score"]) == (
        far.sum(),
        pytest.approx(run.scores["score"][far].mean()),
    )


def test_a_camera_sees_the_boxes_whose_centres_fall_between_its_images_sides(tmp_path):
    write_rig(tmp_path)
    store, random = roadtest.open(tmp_path), np.random.default_rng(0)
    ego_m = load(store.path("ego_pose"))[0]["translation"]
    center_m = ego_m + random.normal(0, 15, (300, 3))
    boxes = replace(
        along_x([0] * 300, score=np.ones(300)), samples=("sample-0",), center_m=center_m
    )
    items = score_detection(boxes, store, missing="skip").items().filter(source="prediction")
    for record in load(store.path("sample_data")):
        mount = store.get("calibrated_sensor", record["calibrated_sensor_token"])
        if (
            record["sample_token"] == "sample-0"
            and record["is_key_frame"]
            and "CAM" in mount["token"]
        ):
            points = center_m
            for pose in (store.get("ego_pose", record["ego_pose_token"]), mount):
                turn = Rotation.from_quat(np.roll(pose["rotation"], -1))
                points = turn.inv().apply(points - pose["translation"])
            column = points @ mount["camera_intrinsic"][0] / points[:, 2]
            seen = (points[:, 2] > 0) & (column > 0) & (column < record["width"])
            assert 0 < seen.sum() < 150
            assert items[f"in_{mount['token'].lower()}"].to_list() == seen.tolist()


def test_real_slices_share_out_the_truth(reference):
    results = reference / "cases/nuscenes-real/det-lidar-trelpy/submission.json.gz"
    run = score_detection(results, reference / "data/nuscenes-mini-val")
    found, kept = slices_of(run), run.coverage["truth"]["kept"]
    for family in ("range", "location", "points"):
        assert sum(own["count"] for name, own in found.items() if name.startswith(family)) == kept
    in_view = [own["count"] for name, own in found.items() if name.startswith("camera")]
    assert len(in_view) == 6
    assert kept < sum(in_view) < 1.2 * kept  # Neighbours overlap a little.


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("nigth", "no slice 'nigth'"),
        ("night", "no slice 'night'"),
        ("distanc_m < 3", "Did you mean 'distance_m'"),
        ('class = "car"', "single quotes"),
        ("distance_m <", "no condition in SQL"),
        ("distance_m + 1", "not true or false"),
        ("class > 3", "fails"),
        ("1 = 1", "names no column"),
        ("10 < distance_m < 20", "AND or OR"),
        ("x_m > 1 & y_m > 1", "AND or OR"),
        ("x_m IN (SELECT x FROM read_csv('own.csv'))", "SELECT or FROM"),
        ("x_m > 0" + " " * 5000, "Shorten"),
        ("", "no slice"),
    ],
)
def test_a_bad_slice_is_named(text, words):
    run = score_detection(along_x([0], score=[1]), along_x([0]))
    with pytest.raises(InputError, match=words):
        slices_of(run, text)


def test_items_that_were_sorted_afterwards_are_refused(tmp_path):
    roadtest.save(score_detection(*crowd(0)), tmp_path)
    path = tmp_path / "items.parquet"
    pl.read_parquet(path.read_bytes()).sort("x_m").write_parquet(path)
    with pytest.raises(InputError, match="Score it again"):
        slices_of(tmp_path)


def test_an_empty_slice_is_shown_only_if_it_is_asked_for():
    run = score_detection(along_x([0], score=[1]), along_x([0]))
    assert list(slices_of(run)) == ["range:0-10"]
    found = slices_of(run, "range:30+")["range:30+"]
    assert found["count"] == 0
    assert math.isnan(found["nd_score"])


def test_the_command_prints_and_stores_it_all(weather, tmp_path):
    root, files, _ = weather
    line = ["score", "detection", files["detection"], "--data", root, "--out", tmp_path]
    marked = "description LIKE '%<b>%'"
    done = command(*line, "--explain", "--slice", marked)
    summary, page = load(tmp_path / "summary.json"), (tmp_path / "report.html").read_text()
    assert summary["slices"][marked] == summary["slices"]["night"]
    assert summary["intervals"]["nd_score"]["value"] == summary["metrics"]["nd_score"]
    for words in ("95% intervals", "range:0-10", "AP gained by each fix", "Confusion"):
        assert words in done.stdout
        assert words in page
    assert "%&lt;b&gt;%" in page
    assert pl.read_parquet(tmp_path / "scenes.parquet")["description"][1] == "Heavy rain"

    done = command(*line, "--slice", "no such")
    assert (done.returncode, "Traceback" in done.stderr, "NDS: " in done.stdout) == (2, False, True)
    assert "slices" not in json.loads((tmp_path / "summary.json").read_text())


def test_map_lines_keep_their_truth_or_the_slice_is_refused():
    def line(y_m):
        return [[-10, y_m], [10, y_m]]

    def frame(*places_m, **more):
        return {
            "s": {"vectors": [line(y) for y in places_m], "labels": [1] * len(places_m), **more}
        }

    results = frame(0, 9, 5, scores=[0.9, 0.6, 0.3])
    run = roadtest.score_vector_map(results, truth=frame(0, 5), protocol="streammapnet")
    (found,) = slices_of(run, "score > 0.5").values()
    assert (found["count"], found["divider/ap"]) == (2, pytest.approx(0.5))
    with pytest.raises(InputError, match="would change what matches"):
        slices_of(run, "score < 0.5")


def test_a_class_of_2d_boxes_has_its_own_ap(tmp_path):
    case = CASES / "nuimages"
    run = roadtest.score_boxes_2d(case / "results.json", unpack(case, tmp_path))
    (found,) = slices_of(run, "class = 'car' AND score >= 0").values()
    assert found["box_ap"] == pytest.approx(run.metrics["car/box_ap"])
    assert found["box_ap"] != pytest.approx(run.metrics["box_ap"])


def test_tracks_on_excluded_truth_are_ignored():
    def tracks(x_m, **more):
        frames = SAMPLES[:2]
        return Boxes.from_arrays(
            np.repeat(frames, len(x_m)),
            center_m=[[x, 0, 0] for x in x_m * 2],
            size_lwh_m=np.ones((2 * len(x_m), 3)),
            yaw_rad=np.zeros(2 * len(x_m)),
            label=["car"] * 2 * len(x_m),
            track_id=x_m * 2,
            **{name: values * 2 for name, values in more.items()},
        )

    # Two cars with many points are found. So is one with few, and one track is false.
    truth = tracks([0, 10, 20], num_points=[99, 99, 2])
    predicted = tracks([0, 10, 20, 30], score=[1.0] * 4)
    run = roadtest.score_tracking(predicted, truth, time_s=dict(zip(SAMPLES, [0, 0.5])))
    found = slices_of(run, ["points:50+", "box_score > 0.5"])
    assert (found["points:50+"]["count"], found["points:50+"]["mota"]) == (4, 1 - 2 / 4)
    assert found["box_score > 0.5"]["mota"] == pytest.approx(1 - 2 / 6)
