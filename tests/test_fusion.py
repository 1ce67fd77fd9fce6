import itertools
import json
import math
import shutil

import fusion_support as made
import numpy as np
import pytest
from fusion_support import CASE, EXPECTED, SAMPLES, box, result_file
from hypothesis import given
from hypothesis import strategies as st
from support import CASES, checks, command, dump, every_box, load, unpack

import roadtest
from roadtest import Boxes, InputError
from roadtest.benchmarks.fusion.methods import _mixed_up
from roadtest.fusion.filtering import camera_distance_m
from roadtest.fusion.late import rescored
from roadtest.fusion.pairing import Pairing, pair_with_images
from roadtest.model.images import Cameras


def boxes_of(rows):
    """From (sample, class, x, y)."""
    return Boxes.from_arrays(
        [row[0] for row in rows],
        center_m=[(*row[2:], 0) for row in rows],
        size_lwh_m=np.ones((len(rows), 3)),
        label=[row[1] for row in rows],
        yaw_rad=np.zeros(len(rows)),
        score=np.full(len(rows), 0.5),
    )


def assert_filters_as_published(case, out):
    lidar, camera, kept = (
        next(case.glob(f"{name}.json*")) for name in ("results", "rgb", "expected.filter")
    )
    roadtest.fuse(lidar, camera, out=out)
    results = load(lidar)["results"]
    expected = {s: [results[s][row] for row in rows] for s, rows in load(kept).items()}
    assert load(out)["results"] == expected
    assert list(load(out)["results"]) == list(expected)


def test_filtering_keeps_the_published_boxes_in_the_published_order(tmp_path):
    assert_filters_as_published(CASES / "fusion/multimodal-filter", tmp_path / "fused.json")


@pytest.mark.parametrize("name", ["mini-val", "all-classes"])
def test_filtered_files_score_as_in_the_fork(reference, tmp_path, name):
    case, out = reference / "cases/lt3d" / name, tmp_path / "fused.json"
    assert_filters_as_published(case, out)
    run = roadtest.score_detection(out, unpack(case, tmp_path / "data"), protocol="lt3d")
    expected = load(case / "expected.filtered.lca.json")
    rows = {key: row for part in expected.values() for key, row in part.items()}
    found = [[run.metrics[f"{key}/ap@lca{level}"] for level in range(3)] for key in rows]
    np.testing.assert_allclose(found, [list(row.values()) for row in rows.values()], 0, 1e-9)
    assert len(rows) == 22


ROWS = st.lists(
    st.tuples(st.sampled_from("ab"), st.sampled_from("xyz"), st.integers(0, 4), st.integers(0, 4))
)


@given(ROWS, ROWS)
def test_camera_distance_equals_its_twin(lidar, camera):
    order = list(dict.fromkeys(row[0] for row in lidar))
    lidar.sort(key=lambda row: order.index(row[0]))
    expected = [
        min((math.dist(a[2:], b[2:]) for b in camera if a[:2] == b[:2]), default=math.inf)
        for a in lidar
    ]
    np.testing.assert_allclose(camera_distance_m(boxes_of(lidar), boxes_of(camera)), expected)


def test_own_radii_apply_and_the_rest_stay_published():
    lidar = boxes_of([("a", name, 0, 0) for name in ("child", "bus", "car", "truck", "adult")])
    camera = boxes_of([("a", "child", 3, 4), ("a", "truck", 3, 4)])
    settings = roadtest.FilterSettings(radius_m={"child": 5, "bus": None, "car": 1})
    fusion = roadtest.fuse(lidar, camera, settings=settings)
    assert [fusion.boxes.classes[code] for code in fusion.boxes.label] == ["truck", "bus", "adult"]
    assert checks(fusion) == ["class-not-confirmed"]


def test_the_ten_classes_are_recognised_and_the_meta_declares_both(tmp_path):
    boxes = [box("s", "bicycle"), box("s", "pedestrian")]
    lidar = result_file(tmp_path / "lidar.json", {"s": boxes}, use_lidar=True, team="x")
    camera = result_file(tmp_path / "camera.json", {"s": [], "t": []}, use_external=True)
    done = command("fuse", lidar, camera, "--out", tmp_path / "fused.json")
    assert "Camera samples that the lidar lacks, ignored: 1." in done.stdout
    uses = {"camera": True, "lidar": True, "radar": False, "map": False, "external": True}
    meta = {"team": "x", **{f"use_{name}": used for name, used in uses.items()}}
    assert load(tmp_path / "fused.json") == {"meta": meta, "results": {"s": boxes[1:]}}


def test_writing_in_parallel_gives_the_same_file(town, tmp_path, monkeypatch):
    roadtest.fuse(town[1], town[1], out=tmp_path / "whole.json")
    monkeypatch.setattr("roadtest.formats.nuscenes.results._PARALLEL_BOXES", 0)
    monkeypatch.setattr("roadtest.formats.nuscenes.results._PART_BOXES", 7)
    roadtest.fuse(town[1], town[1], out=tmp_path / "parts.json", workers=2)
    assert (tmp_path / "parts.json").read_bytes() == (tmp_path / "whole.json").read_bytes()
    assert len(every_box(load(tmp_path / "parts.json"))) == len(every_box(load(town[1])))


@pytest.fixture(scope="module")
def late(tmp_path_factory):
    folder = tmp_path_factory.mktemp("late")
    lidar, camera = made.write_lidar(folder / "lidar.json"), made.write_folder(folder / "2d")
    return lidar, camera, made.write_dataset(folder / "data")


def published(key):
    return np.concatenate([sample[key] for sample in EXPECTED])


@pytest.mark.parametrize("form", ["text", "coco", "coco-results"])
def test_late_fusion_gives_the_published_scores(late, tmp_path, form):
    lidar, camera, data = late
    coco, index = made.as_coco(), None
    if form == "coco":
        camera = dump(coco, tmp_path / "coco.json")
    elif form == "coco-results":
        camera, index = dump(coco.pop("annotations"), tmp_path / "2d.json"), tmp_path / "coco.json"
        dump(coco, index)
    out = tmp_path / "fused.json"
    fusion = roadtest.fuse(lidar, camera, out=out, data=data, coco=index, raw_scores=True)
    fused, results = every_box(load(out)), load(lidar)["results"]
    kept = [results[s][row] for s, own in zip(SAMPLES, EXPECTED) for row in own["kept"]]
    assert [b["translation"] for b in fused] == [b["translation"] for b in kept]
    assert [CASE["classes"].index(b["detection_name"]) for b in fused] == list(published("labels"))
    np.testing.assert_allclose([b["detection_score"] for b in fused], published("scores"), 0, 1e-5)
    assert not fusion.findings


def test_by_default_scores_above_1_are_pressed_below_it_in_the_same_order(late):
    lidar, camera, data = late
    fused, raw = roadtest.fuse(lidar, camera, data=data).boxes, published("scores")
    assert raw.max() > 1 >= fused.score.max()
    np.testing.assert_allclose(fused.score[raw < 0.999], raw[raw < 0.999], 0, 1e-5)
    for label in set(fused.label[raw > 1]):
        own = (fused.label == label) & (raw > 0.9)
        assert list(fused.score[own].argsort()) == list(raw[own].argsort())


FRACTION = st.sampled_from([0, 1e-9, 0.01, 0.1, 0.5, 0.9, 1])


@given(FRACTION, FRACTION, st.sampled_from([0, 0.3, 1, 1.001, 4.1, 1e3]), st.floats(1e-6, 0.999))
def test_a_fused_score_is_always_a_probability(lidar_score, image_score, weight, prior):
    lidar, first = boxes_of([("a", "car", 0, 0)]), np.array([0])
    lidar.score[:] = lidar_score
    rules = {"weight": np.array([weight]), "prior": np.array([prior]), "unpaired_factor": 0.3}
    pairing = Pairing(np.array([True]), first, first)
    fused = rescored(lidar, pairing, lidar.label, np.array([float(image_score)]), **rules)
    assert 0 <= fused.score[0] <= 1


def iou(a, b):
    shared = math.prod(max(0, min(a[k + 2], b[k + 2]) - max(a[k], b[k])) for k in (0, 1))
    return shared / (sum((r[2] - r[0]) * (r[3] - r[1]) for r in (a, b)) - shared)


@given(
    st.lists(st.tuples(*[st.integers(-3, 3)] * 2, st.integers(-2, 6)), max_size=4),
    st.lists(st.tuples(*[st.integers(0, 12)] * 2, *[st.integers(2, 12)] * 2), max_size=4),
)
def test_pairing_equals_its_twin(centers_m, found):
    rectangles = {}
    for row, center_m in enumerate(centers_m):
        corners = [np.add(center_m, signs) for signs in itertools.product((-1, 1), repeat=3)]
        pixels = [(8 * c[:2] / c[2] + 10.3).astype(int) for c in corners if c[2] > 0.5]
        clipped = np.clip([*np.min(pixels, 0), *np.max(pixels, 0)] if pixels else [0] * 4, 0, 20)
        if (clipped[2:] > clipped[:2]).all():
            rectangles[row] = clipped
    found = np.array([(x, y, x + w, y + h) for x, y, w, h in found], float).reshape(-1, 4)

    def gain(pairs):
        return sum(max(iou(rectangles[r], found[at]) - 0.2, 0) for r, at in pairs if at >= 0)

    choices = itertools.permutations([*range(len(found)), *[-1] * len(rectangles)], len(rectangles))
    count = len(centers_m)
    lidar = Boxes.from_arrays(
        "a",
        center_m=centers_m,
        size_lwh_m=[[2] * 3] * count,
        label=["car"] * count,
        yaw_rad=[0] * count,
    )
    intrinsic = np.array([[[8, 0, 10.3], [0, 8, 10.3], [0, 0, 1]]])
    cameras = Cameras(np.array([0, 1]), np.eye(4)[None, :3], intrinsic, np.array([[20.0, 20]]))
    pairing = pair_with_images(lidar, cameras, np.zeros(len(found), int), found, 0.2)
    assert list(np.flatnonzero(pairing.seen)) == list(rectangles)
    best = max(gain(zip(rectangles, choice)) for choice in set(choices))
    assert gain(zip(pairing.lidar_row, pairing.image_row)) == pytest.approx(best)
    assert len(set(pairing.image_row)) == len(set(pairing.lidar_row)) == len(pairing.image_row)


@pytest.fixture
def ghosts(town, tmp_path):
    """The lidar has each true car and a better-scored ghost beside it; the camera, the car."""
    truth = roadtest.score_detection(town[1], town[0]).truth
    cars = np.flatnonzero((truth.removed == 0) & (truth.boxes.label == 0))
    lidar, camera = ({sample: [] for sample in truth.boxes.samples} for _ in range(2))
    for row in cars:
        sample, (x, y, z) = truth.boxes.locate(row)[0], truth.boxes.center_m[row]
        lidar[sample] += [box(sample, "car", x, y, z), box(sample, "car", x, y + 1.2, z, 0.9)]
        camera[sample].append(box(sample, "car", x, y - 0.1, z))
    return result_file(tmp_path / "l.json", lidar), result_file(tmp_path / "c.json", camera)


def test_tuning_finds_the_radius_reports_on_other_scenes_and_can_be_applied(town, ghosts, tmp_path):
    out, options = tmp_path / "fused.json", ["--protocol", "detection_cvpr_2019"]
    done = command("fuse", *ghosts, "--out", out, "--data", town[0], "--tune", "--json", *options)
    tuning = json.loads(done.stdout)["tuning"]
    saved = load(tmp_path / "fused.settings.json")
    # Ghosts are 1.3 m from the camera's box, and 1 m is the widest candidate below that.
    assert (saved["format"], saved["method"], saved["radius_m"]["car"]) == (1, "filter", 1)
    assert (saved["radius_m"]["bus"], saved["radius_m"]["barrier"]) == (8, None)
    assert tuning["ap"]["tuned"]["car"] == pytest.approx(1)
    assert tuning["ap"]["untuned"]["car"] == tuning["ap"]["lidar"]["car"] < 0.7
    scenes = roadtest.open(town[0]).texts("scene", "name")
    held_out = roadtest.score_detection(out, town[0], split=scenes[1:], extra="error")
    assert held_out.metrics["car/ap"] == pytest.approx(1)

    settings = out.with_suffix(".settings.json")
    retune = {"data": town[0], "tune": True, "settings": settings, "protocol": options[1]}
    assert "tuned-before" in checks(roadtest.fuse(*ghosts, **retune, fit_split=scenes[1:]))
    with pytest.raises(InputError, match="would change the input"):
        roadtest.fuse(*ghosts, **retune, out=out)

    again = command("fuse", *ghosts, "--out", out, "--settings", settings, *options)
    assert "Fitted on every second scene" in again.stdout
    assert {each["detection_score"] for each in every_box(load(out))} == {0.5}
    assert len(every_box(load(out))) == len(every_box(load(ghosts[1])))


def test_tuning_refuses_to_report_on_a_scene_that_it_fits_on(town, ghosts):
    scene = roadtest.open(town[0]).texts("scene", "name")[0]
    with pytest.raises(InputError, match=f"share {scene}"):
        roadtest.fuse(*ghosts, data=town[0], tune=True, fit_split="all", report_split=scene)
    with pytest.raises(InputError, match="0 samples"):
        roadtest.fuse(*ghosts, data=town[0], tune=True, fit_split="all")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "filter", "format": 2, "new": 1}, "its format is 2"),
        ({"method": "filter", "radius_m": {"cars": 1}}, "Did you mean 'car'"),
        ({"method": "filter", "radius_m": {"car": -1}}, ">= 0"),
        ({"method": "filter", "radius": {}}, "unknown field `radius`"),
        ({"method": "late"}, "these are for late fusion"),
    ],
)
def test_faulty_settings_are_named(tmp_path, settings, message):
    boxes = boxes_of([("a", "car", 0, 0)])
    with pytest.raises(InputError, match=message):
        roadtest.fuse(boxes, boxes, settings=dump(settings, tmp_path / "settings.json"))


def test_faulty_calls_are_named(late):
    lidar, camera, data = late
    with pytest.raises(InputError, match="No camera results for 6 of"):
        roadtest.fuse(lidar, boxes_of([("a", "car", 0, 0)]))
    for out in (lidar, camera / "sample0@CAM_FRONT.txt", data / "v1.0-own/sample.json"):
        with pytest.raises(InputError, match="would change the input"):
            roadtest.fuse(lidar, camera, data=data, out=out)
    with pytest.raises(InputError, match="calibration"):
        roadtest.fuse(lidar, camera)
    logits = boxes_of([(SAMPLES[0], "car", 0, 0)])
    logits.score[:] = 2
    with pytest.raises(InputError, match="sigmoid"):
        roadtest.fuse(logits, camera, data=data)


@pytest.mark.parametrize(
    "line", ["18 0 0 9 9 0.5", "0 5 5 2 9 0.5", "0 0 0 9 9", "0 0 0 9 9 nan", "car 0 0 9 9 1"]
)
def test_a_faulty_line_is_named(late, tmp_path, line):
    (tmp_path / "sample0@CAM_FRONT.txt").write_text(f"0 0 0 9 9 0.5\n\n{line}\n")
    with pytest.raises(InputError, match=r"CAM_FRONT\.txt, line 3"):
        roadtest.fuse(late[0], tmp_path, data=late[2])


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("annotations", {"score": 80}, r"annotations\[0\]\.score"),
        ("annotations", {"category_id": 0}, "categories has no id 0"),
        ("images", {"width": 800}, "is 800 by 900 pixels"),
        ("images", {"file_name": "other.jpg"}, "none of its"),
        ("categories", {"name": "person"}, "its classes are person"),
    ],
)
def test_faulty_coco_is_named(late, tmp_path, key, change, message):
    coco = made.as_coco()
    coco[key] = [{**record, **change} for record in coco[key]]
    with pytest.raises(InputError, match=message):
        roadtest.fuse(late[0], dump(coco, tmp_path / "coco.json"), data=late[2])


def test_2d_boxes_as_arrays_are_checked_and_tuned_for(town, tmp_path):
    """A camera above the map sees each car. It is sure of the ghosts, and the lidar of the cars."""
    root = shutil.copytree(town[0], tmp_path / "data")
    store = roadtest.open(root)
    truth = roadtest.score_detection(town[1], root).truth
    cars = truth.boxes.subset(np.flatnonzero((truth.removed == 0) & (truth.boxes.label == 0)))
    x, y = cars.center_m[:, :2].min(axis=0) - 20
    mount = {"token": "c", "translation": [0, 0, 0], "rotation": [1, 0, 0, 0]}
    image = {"ego_pose_token": "c", "calibrated_sensor_token": "c", "is_key_frame": True}
    image.update(filename="", width=9999, height=9999)
    added = {
        "sensor": [{"token": "c", "channel": "CAM", "modality": "camera"}],
        "ego_pose": [{**mount, "translation": [x, y, -1e5]}],
        "calibrated_sensor": [
            {**mount, "sensor_token": "c", "camera_intrinsic": np.diag([1e6, 1e6, 1]).tolist()}
        ],
        "sample_data": [{**image, "token": f"c{s}", "sample_token": s} for s in cars.samples],
    }
    for table, records in added.items():
        dump(load(store.path(table)) + records, store.path(table))
    count, sample = len(cars), np.tile(cars.sample, 2)
    center_m = np.vstack([cars.center_m, cars.center_m + np.array([0, 1.5, 0])])
    lidar = Boxes.from_arrays(
        np.array(cars.samples)[sample],
        center_m=center_m,
        size_lwh_m=np.ones_like(center_m),
        label=["car"] * len(sample),
        yaw_rad=0 * sample,
        score=np.repeat([0.6, 0.2], count),
    )
    corners_px = 10 * (np.tile(center_m[:, :2] - [x, y], 2) + np.array([-0.5, -0.5, 0.5, 0.5]))
    names, scores = tuple(f"c{s}" for s in cars.samples), np.repeat([0.5, 0.9], count)
    with pytest.raises(InputError, match="corners_px does not fit"):
        roadtest.ImageBoxes(names, sample, corners_px[:, :3], scores, 0 * sample, ("car",))
    found = roadtest.ImageBoxes(names, sample, corners_px, scores, 0 * sample, ("car",))
    settings = roadtest.LateSettings(weight={"car": 1})
    fusion = roadtest.fuse(lidar, found, data=root, tune=True, settings=settings)
    # A car's odds are 1.5 * 0.5 w / (1 - 0.5 w), and a ghost's 0.25 * 0.9 w / (1 - 0.9 w).
    assert fusion.settings.weight["car"] < 0.525 / 0.5625
    assert fusion.tuning.ap["untuned"]["car"] < 0.7 < 0.99 < fusion.tuning.ap["tuned"]["car"]


def test_slips_in_2d_boxes_are_pointed_out(late, tmp_path):
    shifted, halved = made.as_coco(), made.as_coco()
    for record in shifted["categories"]:
        record["id"] = record["id"] % 18 + 1
    for record in halved["annotations"]:
        record["bbox"] = [value / 1600 for value in record["bbox"]]
    for coco, check in ((shifted, "classes-disagree"), (halved, "few-pairs")):
        assert checks(roadtest.fuse(late[0], dump(coco, tmp_path / "c.json"), data=late[2])) == [
            check
        ]


@pytest.mark.parametrize("scale", [0.9, 1.2])
def test_boxes_of_resized_images_are_pointed_out(late, tmp_path, scale):
    coco = made.as_coco()
    for record in coco["annotations"]:
        record["bbox"] = [value * scale for value in record["bbox"]]
    fusion = roadtest.fuse(late[0], dump(coco, tmp_path / "c.json"), data=late[2])
    assert checks(fusion) == ["other-image-size"]


def test_exchanged_classes_are_told_from_confused_siblings():
    classes = ("bus", "trailer", "adult", "child")
    pairs = [(0, 1)] * 30 + [(1, 0)] * 20 + [(2, 2)] * 200 + [(2, 3)] * 40 + [(3, 2)] * 40
    found = _mixed_up(*np.array(pairs).T, classes)
    assert found == ["trailer for the lidar's bus", "bus for the lidar's trailer"]


def test_a_camera_that_was_left_out_is_named(late, tmp_path):
    camera = shutil.copytree(late[1], tmp_path / "2d", ignore=shutil.ignore_patterns("*_BACK.txt"))
    (finding,) = roadtest.fuse(late[0], camera, data=late[2]).findings
    assert "any image of CAM_BACK." in finding.message
