"""The stated limits on boxes and protocols, and what fuzzing found in their readers."""

import gzip
import shutil

import numpy as np
import pytest
from fusion_support import SAMPLES, box, result_file, write_dataset, write_lidar
from support import CASES, dump, load, refused_quickly

import roadtest
from roadtest import Av2Protocol, DetectionProtocol, InputError, Taxonomy, TrackingProtocol
from roadtest.formats.coco import read_coco
from roadtest.formats.coco_scoring import read_detections, read_truth
from roadtest.formats.nuscenes.results import read_results
from roadtest.synth.nuscenes import write_tracking_example
from roadtest.synth.town import make_town

CAR = {"class_range": {"car": 50}}
CHAIN = {"car": "0", **{str(n): str(n + 1) for n in range(32)}}


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size + 1)
    return path


@pytest.mark.parametrize(
    ("read", "size", "message"),
    [
        (read_results, 16 << 30, "The limit is 16 GiB"),
        (read_results, 300 << 20, "no sample or record ends within 256 MiB"),
        *((read, 2 << 30, "limit of 2 GiB") for read in (read_coco, read_detections, read_truth)),
        *(
            (kind.load, 1 << 30, "limit of 1 MiB")
            for kind in (Av2Protocol, DetectionProtocol, Taxonomy, TrackingProtocol)
        ),
    ],
)
def test_a_huge_file(read, size, message, tmp_path):
    with refused_quickly(f"huge.json: .*{message}", megabytes=400):
        read(sparse(tmp_path / "huge.json", size))


def test_a_huge_split_file(town, tmp_path):
    with refused_quickly(r"split\.txt: over the limit of 64 MiB", megabytes=400):
        roadtest.score_detection(town[1], town[0], split=sparse(tmp_path / "split.txt", 1 << 30))


def test_a_file_that_unpacks_to_far_more(tmp_path, monkeypatch):
    monkeypatch.setattr("roadtest.formats.json_pieces.MOST_RECORD_BYTES", 1 << 20)
    sample = b'"s1":[{"a":"%b"}],' % (b"a" * 10_000)
    (tmp_path / "r").write_bytes(gzip.compress(b'{"results":{' + sample * 1000))
    with refused_quickly("200 times its size", megabytes=100):
        read_results(tmp_path / "r")


@pytest.mark.parametrize(
    ("kind", "config", "message"),
    [
        (Taxonomy, {"class_range": dict.fromkeys(map(str, range(50_000)), 1)}, "1 to 2,000"),
        (DetectionProtocol, {"class_range": dict.fromkeys(map(str, range(2001)), 1)}, "1 to 2,000"),
        (DetectionProtocol, {**CAR, "parents": CHAIN}, "past 32 levels"),
        (DetectionProtocol, {**CAR, "dist_ths": list(range(1, 102))}, "up to 100"),
        (DetectionProtocol, {"class_range": {"\ud800": 50}}, "surrogates"),
        (Av2Protocol, {"affinity_thresholds_m": list(range(1, 102))}, "up to 100"),
        (TrackingProtocol, {**CAR, "num_thresholds": 10**9}, "1 to 10,000"),
    ],
)
def test_a_protocol_that_asks_too_much(kind, config, message, tmp_path):
    with refused_quickly(f"own.json: .*{message}", megabytes=100):
        kind.load(dump(config, tmp_path / "own.json"))


def test_a_map_of_over_two_kilometres(tmp_path):
    root = shutil.copytree(CASES / "av2-detection", tmp_path / "av2")
    path = min(root.rglob("log_map_archive_*.json"))
    content = load(path)
    next(iter(content["drivable_areas"].values()))["area_boundary"][0].update(x=1e6, y=1e6)
    dump(content, path)
    with refused_quickly("log_map_archive_.*the limit is 2,000 m"):
        roadtest.score_av2_detection(root / "detections.feather", root, workers=1)


def test_too_many_boxes_to_fuse(tmp_path):
    crowded = result_file(tmp_path / "crowded.json", {"s1": [box("s1", "child")] * 5001})
    with refused_quickly(r"crowded\.json: .*over 5000 boxes"):
        roadtest.fuse(crowded, crowded, workers=1)
    root, lidar = write_dataset(tmp_path / "data"), write_lidar(tmp_path / "lidar.json")
    (tmp_path / "2d").mkdir()
    image = tmp_path / "2d" / f"{SAMPLES[0]}@CAM_FRONT.txt"
    image.write_text("0 0 0 9 9 0.5\n" * 5001)
    with refused_quickly("2d: an image has over 5,000 boxes"):
        roadtest.fuse(lidar, image.parent, data=root, workers=1)
    with refused_quickly(r"FRONT\.txt: over the limit of 1 MiB"):
        roadtest.fuse(lidar, sparse(image, 1 << 30).parent, data=root, workers=1)


def test_a_class_called_like_the_mark_of_an_unreadable_one(tmp_path):
    path = result_file(tmp_path / "lidar.json", {"s1": [box("s1", "\0")]})
    with pytest.raises(InputError, match="There is no class"):
        roadtest.fuse(path, path)


def test_a_list_for_a_camera_is_named(tmp_path):
    with pytest.raises(InputError, match=r"camera\.json: 2D boxes need"):
        roadtest.fuse(write_lidar(tmp_path / "lidar.json"), dump([], tmp_path / "camera.json"))


def test_a_focal_length_beyond_any_float(tmp_path):
    root, lidar = write_dataset(tmp_path / "data"), write_lidar(tmp_path / "lidar.json")
    mounts = load(path := root / "v1.0-own" / "calibrated_sensor.json")
    mounts[0]["camera_intrinsic"][0][0] = 10**400
    dump(mounts, path)
    camera = dump({"categories": [], "annotations": []}, tmp_path / "camera.json")
    with pytest.raises(InputError, match=r"calibrated_sensor\.json"):
        roadtest.fuse(lidar, camera, data=root)


def test_attributes_that_a_protocol_repeats(town):
    attributes = DetectionProtocol().attributes
    plain, repeating = (
        roadtest.score_detection(town[1], town[0], protocol=DetectionProtocol(attributes=names))
        for names in (attributes, ("", *attributes, attributes[0]))
    )
    np.testing.assert_equal(repeating.metrics, plain.metrics)


def test_a_weight_beyond_64_bits(town, tmp_path):
    config = dump({**CAR, "mean_ap_weight": 2**64}, tmp_path / "own.json")
    found = roadtest.intervals(roadtest.score_detection(town[1], town[0], protocol=config))
    assert found["nd_score"].high == pytest.approx(found["mean_ap"].high)


def test_half_a_character_in_an_id(town, tmp_path):
    content = load(path := write_tracking_example(make_town(scenes=2, seconds=10), tmp_path))
    for each in next(iter(content["results"].values())):
        each["tracking_id"] += "\ud800"
    items = roadtest.score_tracking(dump(content, path), town[0]).items()
    assert items["track_id"].str.ends_with("\\ud800").any()
