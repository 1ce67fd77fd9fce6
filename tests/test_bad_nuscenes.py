"""The limits of nuScenes' readers, and what fuzzing them found."""

import json
import math
import struct
import zlib

import pytest
from map_questions import odd_map, write_map
from sensor_rig import VERSION, write_rig
from support import dump, load, refused_quickly

import roadtest
from roadtest import InputError
from roadtest.compat.nuscenes import NuScenes
from roadtest.compat.nuscenes.can_bus.can_bus_api import NuScenesCanBus
from roadtest.compat.nuscenes.eval.common.loaders import load_prediction
from roadtest.compat.nuscenes.eval.detection.data_classes import DetectionBox
from roadtest.compat.nuscenes.map_expansion.map_api import NuScenesMap
from roadtest.compat.nuscenes.utils.map_mask import MapMask
from roadtest.formats.nuscenes.splits import find_splits

PLACE = "boston-seaport"


def spoiled_rig(root, table, spoil):
    records = load(path := write_rig(root) / VERSION / f"{table}.json")
    for record in records:
        spoil(record)
    dump(records, path)
    return root


@pytest.mark.parametrize(
    ("table", "spoil", "message"),
    [
        ("sample_data", lambda r: r.update(ego_pose_token="x"), "ego_pose.json has no record 'x'"),
        ("sample_data", lambda r: r.pop("width"), "'CAM_FRONT-0' has no width"),
        ("sample", lambda r: r.update(scene_token="x"), "scene.json has no record 'x'"),
        ("ego_pose", lambda r: r.pop("translation"), "translation as 3 numbers"),
        ("calibrated_sensor", lambda r: r["rotation"].append(0), "rotation as 4 numbers"),
        ("calibrated_sensor", lambda r: r.update(camera_intrinsic=[1]), "camera_intrinsic"),
    ],
)
def test_sensors_name_a_damaged_record(table, spoil, message, tmp_path):
    with pytest.raises(InputError, match=message):
        camera = roadtest.Sensors(spoiled_rig(tmp_path, table, spoil))[0]["CAM_FRONT"]
        camera.sees(camera.boxes())


@pytest.mark.parametrize(
    ("table", "fields", "message"),
    [
        ("map", {"filename": {}}, "map.json: record 'map'"),
        ("map", {"filename": "\ud800"}, "this is no map"),
        ("sample_annotation", {"token": "\0"}, r"U\+0000"),
    ],
)
def test_the_drop_in_names_a_damaged_table(table, fields, message, tmp_path):
    root = spoiled_rig(tmp_path, table, lambda record: record.update(fields))
    with pytest.raises(InputError, match=message):
        NuScenes(VERSION, root, verbose=False).map[0]["mask"].mask()


@pytest.mark.parametrize(
    ("message", "content"),
    [("route", [[10**400, 0]]), ("pose", [{"utime": 1}]), ("pose", [{"pos": 1}])],
)
def test_damaged_can_messages(message, content, tmp_path):
    dump(content, write_rig(tmp_path) / "can_bus" / f"scene-0103_{message}.json")
    with pytest.raises(InputError, match=rf"{message}\.json: this is no list"):
        NuScenesCanBus(tmp_path, max_misalignment=1)


def test_a_field_that_only_the_drop_in_s_map_needs(tmp_path):
    content = odd_map()
    del content["stop_line"][0]["stop_line_type"]
    write_map(content, tmp_path)
    with pytest.raises(InputError, match="stop_line lacks 'stop_line_type'"):
        len(NuScenesMap(tmp_path, PLACE).stop_line)


def test_results_that_are_nested_too_deep(tmp_path):
    (tmp_path / "a.json").write_text('{"meta": ' + "[" * 100_000)
    with refused_quickly(r"a\.json: values are nested"):
        load_prediction(tmp_path / "a.json", 500, DetectionBox)


def test_nan_is_a_number_and_also_text(tmp_path):
    box = DetectionBox("NaN", velocity=(math.nan, 1.0))
    path = dump({"meta": {"NaN": "NaN"}, "results": {"NaN": [box.serialize()]}}, tmp_path / "a")
    boxes, meta = load_prediction(path, 500, DetectionBox)
    assert (boxes.boxes, meta) == ({"NaN": [box]}, {"NaN": "NaN"})


def test_the_limit_on_a_map_s_lanes(tmp_path):
    content = odd_map()
    arcs = content["arcline_path_3"]["east"]
    arcs[:] = [{**arcs[0], "segment_length": [0, 99_000, 0]}] * 10_000
    write_map(content, tmp_path)
    with refused_quickly("lanes are longer than the limit", megabytes=200):
        roadtest.open_map(tmp_path, PLACE)


def test_the_limit_on_a_map_s_file(tmp_path):
    with write_map({}, tmp_path).open("wb") as file:
        file.truncate(600 << 20)
    with refused_quickly("over the limit of 512 MiB", megabytes=100):
        roadtest.open_map(tmp_path, PLACE)


def test_the_limit_on_a_map_s_picture(tmp_path):
    picture = (path := write_rig(tmp_path) / "maps/road.png").read_bytes()
    head = b"IHDR" + struct.pack(">II", 50_000, 50_000) + picture[24:29]
    path.write_bytes(picture[:12] + head + struct.pack(">I", zlib.crc32(head)) + picture[33:])
    with refused_quickly("over the limit of 2,000,000,000 pixels", megabytes=100):
        MapMask(str(path)).mask()


def test_the_limit_on_a_list_of_scenes(tmp_path):
    store = roadtest.open(write_rig(tmp_path))
    with (tmp_path / "list.txt").open("wb") as file:
        file.truncate(4 << 30)
    with refused_quickly("over the limit of 64 MiB", megabytes=400):
        find_splits([store], tmp_path / "list.txt")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shares": {f"part{n}": 1 for n in range(21)}}, "2 to 20 parts"),
        ({"shares": {"../up": 1, "val": 1}}, "name of small letters"),
        ({"candidates": 10**9}, "10,000 candidates"),
    ],
)
def test_the_limits_on_a_split_s_options(options, message, tmp_path):
    with refused_quickly(message):
        roadtest.split(tmp_path, **options)


def test_the_limit_on_a_split_s_scenes(tmp_path):
    folder, names = write_rig(tmp_path) / VERSION, list(map(str, range(20_001)))
    scan = {"is_key_frame": True, "ego_pose_token": "LIDAR_TOP-0"}
    scan |= {"calibrated_sensor_token": "LIDAR_TOP"}
    for table, records in {
        "scene": [{"token": n, "name": n, "log_token": "log"} for n in names],
        "sample": [{"token": n, "scene_token": n} for n in names],
        "sample_data": [{"token": n, "sample_token": n, **scan} for n in names],
    }.items():
        (folder / f"{table}.json").write_text(json.dumps(records))
    with refused_quickly("over 20,000 scenes"):
        roadtest.split(tmp_path)
