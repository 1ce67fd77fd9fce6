"""Reading and writing Waymo's records, ScenarioNet and GPUDrive."""

import gzip
import io
import json
import pickle
import pickletools
import struct
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from scene_support import FORK, arrays_of, field, fork, line, read_all, waymo_scenario
from support import load, refused_quickly

import roadtest
from roadtest.base.errors import InputError
from roadtest.formats.tracks import tfrecord
from roadtest.formats.tracks.export_map import whole_numbers
from roadtest.formats.tracks.export_scene import Scene
from roadtest.formats.tracks.gpudrive_writer import encode_scenario
from roadtest.formats.tracks.scenarionet_writer import write_scenario
from roadtest.formats.tracks.waymo_example import Example
from roadtest.formats.tracks.waymo_writer import encode_example
from roadtest.model.lights import Light
from roadtest.model.road_map import LINE_LAYERS, Layer, Style

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
F = np.float32


def saved(path, content):
    path.write_bytes(content)
    return path


def scenarionet(scene):
    file = io.BytesIO()
    write_scenario(scene, file, "test", {})
    return file.getvalue()


def test_a_scenario_message_worked_by_hand(tmp_path):
    (found,) = read_all(saved(tmp_path / "a.tfrecord", tfrecord.framed(waymo_scenario())))
    assert (found.name, found.ids, found.labels, found.ego_track) == ("abc", ["9"], ["cyclist"], 0)
    assert found.time_us.tolist() == [0, 200_000]
    assert found.position_m.tolist() == [[1, 2], [7, 2]]
    assert found.velocity_mps.tolist() == [[3, -1]] * 2
    assert (found.size_lwh_m.tolist(), found.z_m.tolist()) == ([[4, 2, 1.5]], [3, 3])
    focus, road_map = found.focus, found.road_map
    assert (focus.current_frame, *focus.to_predict, *focus.difficulty) == (2, 0, 2)
    assert (road_map.ids, road_map.successors[0].tolist()) == (["4", "6"], [1])
    assert road_map.speed_limit_mps[0] == pytest.approx(11.176)
    assert (road_map.style[0], road_map.lines.style[0]) == (Style.FREEWAY, Style.SOLID_YELLOW)
    assert found.lights.at(found.frame_us).T.tolist() == [[Light.UNSEEN, Light.GO, Light.UNSEEN]]
    assert (found.lights.lanes[0].tolist(), found.lights.stop_m.tolist()) == ([0], [[1, 2, 0]])


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda raw: raw + raw[:-9], "record 2 is cut off"),
        (lambda raw: raw + raw[:5], "record 2 is cut off"),
        (lambda raw: raw[:40] + b"?" + raw[41:], "record 1 fails its checksum"),
        (lambda raw: b"?" + raw[1:], "record 1 is damaged"),
        (lambda raw: b"", "empty"),
        (lambda raw: POINTER, "Git LFS"),
        (gzip.compress, "gunzip"),
        (lambda raw: tfrecord.framed(b"\xff\xff"), "neither a Scenario nor"),
        (lambda raw: tfrecord.framed(b""), "lacks state/id"),
        (lambda raw: tfrecord.framed(waymo_scenario(field(6, 2))), "its ego"),
        (lambda raw: tfrecord.framed(waymo_scenario(field(10, 3))), "current step"),
        (lambda raw: tfrecord.framed(waymo_scenario(field(1, 0.3))), "in number"),
    ],
)
def test_bad_records_are_named(tmp_path, spoil, words):
    path = saved(tmp_path / "a.tfrecord-00000-of-00001", spoil(tfrecord.framed(waymo_scenario())))
    with pytest.raises(InputError, match=words):
        read_all(path)


@pytest.mark.parametrize("name", ["a.tfrecord", "tfrecord-a.json", "a.osm"])
def test_a_huge_file_is_refused(tmp_path, name):
    length = struct.pack("<Q", 1 << 40)
    with (tmp_path / name).open("wb") as file:
        file.write(length + tfrecord.framed(length)[-4:])
        file.truncate(1 << 30)
    with refused_quickly("over the limit of 256 MiB", megabytes=400):
        (roadtest.open if name == "a.osm" else read_all)(tmp_path / name)


@pytest.mark.parametrize("name", ["sd_a.pkl", "tfrecord-a.json"])
def test_pointers_and_cut_files_are_named(tmp_path, name):
    scene = Scene.of(fork())
    whole = scenarionet(scene) if name.endswith("pkl") else encode_scenario(scene, name)
    for content, words in ((POINTER, "Git LFS"), (whole[:-50], "not a whole")):
        with pytest.raises(InputError, match=words):
            read_all(saved(tmp_path / name, content))


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_scenarionet_as_the_nuscenes_converter_writes_it(tmp_path, protocol):
    state = {
        "position": np.array([[9.0, 9.0], [1.0, 2.0]]),
        "heading": np.array([0, 0.5], F),
        "velocity": np.zeros((2, 2)),
        "valid": np.array([0.0, 1.0]),
        "length": np.full((2, 1), 4.0),
        "width": np.full((2, 1), 2.0),
    }
    lane = {"type": "LANE_SURFACE_STREET", "polyline": np.array([[0, 0, 1.5], [0, 9, 1.5]])}
    scenario = {
        "id": "s",
        "tracks": {"ego": {"type": "TRAFFIC_CONE", "state": state}},
        "map_features": {"1": {**lane, "exit_lanes": [np.int64(2), 3]}, "2": lane},
        "metadata": {"ts": [0, 0.1], "sdc_id": "ego", "dataset": "nuscenes", "n": defaultdict(int)},
    }
    (found,) = read_all(saved(tmp_path / "sd_a.pkl", pickle.dumps(scenario, protocol)))
    assert (found.frame.tolist(), found.position_m.tolist(), found.focus) == ([1], [[1, 2]], None)
    np.testing.assert_array_equal(found.size_lwh_m, [[4, 2, np.nan]])
    assert found.road_map.successors[0].tolist() == [1]
    assert not found.road_map.center_lines.z_m.any()

    state["position"][1, 0] = np.nan
    with pytest.raises(InputError, match="x of track ego is nan at step 1"):
        read_all(saved(tmp_path / "sd_a.pkl", pickle.dumps(scenario, protocol)))
    del state["heading"]
    with pytest.raises(InputError, match="lacks 'heading'"):
        read_all(saved(tmp_path / "sd_a.pkl", pickle.dumps(scenario, protocol)))
    with pytest.raises(InputError, match="Nothing in it was run"):
        read_all(saved(tmp_path / "sd_a.pkl", pickle.dumps({"id": Counter()}, protocol)))


@pytest.mark.parametrize(
    "second", [np.array, np.asfortranarray, np.ndarray.tolist, F, lambda own: own.astype(">f8")]
)
def test_scenarionet_tracks_need_not_be_pickled_alike(tmp_path, second):
    first_m, second_m = np.arange(8.0).reshape(2, 2, 2)
    state = {"heading": np.zeros(2), "velocity": np.zeros((2, 2)), "valid": np.ones(2, bool)}
    tracks = {
        name: {"type": "VEHICLE", "state": {**state, "position": position_m}}
        for name, position_m in [("a", first_m), ("b", second(second_m))]
    }
    scenario = {"id": "s", "tracks": tracks, "map_features": {}, "metadata": {"ts": [0, 0.1]}}
    (found,) = read_all(saved(tmp_path / "sd_a.pkl", pickle.dumps(scenario, 4)))
    assert found.position_m.ravel().tolist() == list(range(8))


def test_scenarionet_is_plain_and_zero_where_invalid():
    recording = fork([("scooter", 30, 1)])
    content = scenarionet(Scene.of(recording.of_states(np.delete(np.arange(182), [0, 4]))))
    texts = {value for _, value, _ in pickletools.genops(content) if isinstance(value, str)}
    assert {text for text in texts if "numpy" in text} == {"numpy"}
    found = pickle.loads(content)
    track, metadata = found["tracks"]["o0"], found["metadata"]
    assert (track["type"], track["metadata"]["label"]) == ("CYCLIST", "scooter")
    for values in track["state"].values():
        assert values.flags.writeable  # MetaDrive moves them in place.
        assert not values[[0, 4]].any()
    assert metadata["object_summary"]["ego"]["moving_distance"] == pytest.approx(36)
    summary = metadata["object_summary"]["o0"]
    assert (summary["valid_length"], summary["continuous_valid_length"]) == (89, 3)
    assert metadata["number_summary"]["num_moving_objects_each_type"] == {"VEHICLE": 1}
    assert (metadata["sdc_id"], metadata["tracks_to_predict"]["o0"]["difficulty"]) == ("ego", 2)
    assert found["map_features"]["1"]["exit_lanes"] == ["2", "3"]
    assert found["map_features"]["1"]["speed_limit_kmh"] == 36
    states = found["dynamic_map_states"]["2"]["state"]["object_state"]
    assert Counter(states) == {"LANE_STATE_UNKNOWN": 5, "LANE_STATE_STOP": 15, "LANE_STATE_GO": 71}


def test_a_filtered_dataset_points_to_its_scenarios(tmp_path):
    twins = replace(fork([("car", 30, 1)]), ids=["7", "7"])
    saved(tmp_path / "sd_a.pkl", scenarionet(Scene.of(twins)))
    (tmp_path / "some").mkdir()
    saved(tmp_path / "some/dataset_mapping.pkl", pickle.dumps({"sd_a.pkl": ".."}))
    assert [found.ids for found in read_all(tmp_path / "some")] == [["7#0", "7#1"]]


def test_an_example_worked_by_hand():
    found = arrays_of(encode_example(Scene.of(fork([("pedestrian", 30, 1)]))))
    assert found["scenario/id"] == [b"fork"]
    assert found["state/is_sdc"].tolist() == [1] + [0] * 127
    assert found["state/tracks_to_predict"][:3].tolist() == [0, 1, 0]
    assert found["state/type"][:3].tolist() == [1, 2, -1]
    assert found["state/current/x"][:3].tolist() == [9, 30, -1]
    assert found["state/future/x"].reshape(128, 80)[0, -1] == 41
    lights = found["traffic_light_state/past/state"].reshape(10, 16)
    assert lights[:, 0].tolist() == [-1] * 5 + [4] * 5
    assert found["traffic_light_state/current/id"][0] == 2
    edge = found["roadgraph_samples/id"] == 4
    assert np.all(found["roadgraph_samples/dir"].reshape(30_000, 3)[edge] == [1, 0, 0])
    assert np.diff(found["roadgraph_samples/xyz"].reshape(30_000, 3)[edge, 0]).max() <= 1.05
    corner = np.flatnonzero((found["roadgraph_samples/xyz"].reshape(-1, 3) == [18, 2, 0]).all(1))
    direction = found["roadgraph_samples/dir"].reshape(-1, 3)[corner]
    np.testing.assert_allclose(direction, [[-(0.5**0.5), -(0.5**0.5), 0]], atol=1e-6)
    assert (found["roadgraph_samples/type"] == 18).sum() == 4
    # From the sample nearest (5, 0): straight on for 55 m, or 15 m and then 40 m to the left.
    assert found["path_samples/valid"].reshape(10, 300).sum(axis=1).tolist() == [56, 56] + [0] * 8
    ends_m = found["path_samples/xyz"].reshape(10, 300, 3)[:2, 55]
    np.testing.assert_allclose(ends_m, [[60, 0, 0], [20, 40, 0]], atol=1e-5)
    assert found["path_samples/on_route"].tolist() == [1] + [0] * 9
    assert found["path_samples/arc_length"][55] == 55


def test_routes_that_part_after_the_drive_are_both_on_route():
    found = arrays_of(encode_example(Scene.of(fork(steps=20))), "path_samples/on")
    assert found["path_samples/on_route"].sum() == 2


def test_an_example_keeps_the_nearest_and_counts_the_rest():
    far = [line(str(100 + n), 7, (0, 100 + n), (1000, 100 + n)) for n in range(40)]
    far.append(line("99", 7, (0, 90), (1000, 90), (0, 91)))  # It is cut in two.
    others = [("car", 0, 500 - row) for row in range(130)]
    lights = [str(number) for number in range(50, 68)]
    scene = Scene.of(fork(others, steps=110, current=49, features=FORK + far, lights=lights))
    found = arrays_of(encode_example(scene))
    assert found["roadtest/track_ids"][:3] == [b"ego", b"o0", b"o129"]  # o0 is in focus.
    assert found["roadtest/track_ids"][-1] == b"o4"
    assert found["traffic_light_state/future/id"][:16].tolist() == list(range(50, 66))
    assert found["roadgraph_samples/valid"].all()
    assert found["roadgraph_samples/xyz"][::3].max() < 800
    assert len(np.unique(found["roadgraph_samples/id"])) == len(FORK) + 40 + 1 + 1
    assert found["state/future/x"][79] == F(5 + 0.4 * 109)
    assert [scene.losses[name] for name in ("track", "light", "step", "class")] == [3, 2, 19, 127]
    assert scene.losses["map-point"] > 40 * 953 - 30_000


def test_gpudrive_simulates_the_nearest_of_a_crowd():
    scene = Scene.of(fork([("car", 0, 500 - 5 * row) for row in range(70)]))
    found = json.loads(encode_scenario(scene, "tfrecord-a.json"))
    assert [one["source_id"] for one in found["objects"][:4]] == ["ego", "o0", "o69", "o68"]
    assert found["metadata"]["sdc_track_index"] == 0


def test_gpudrive_worked_by_hand():
    others = [("car", 50, 0), ("car", 53, 0), ("car", 10, -2), ("pedestrian", 10, 2)]
    recording = fork([*others, ("traffic_cone", 0, 0), ("car", 20, 30)])
    recording.position_m[5 * 91 + 50 :, 0][:41] = 25  # It jumps the edge.
    scene = Scene.of(recording.of_states(np.arange(7 * 91 - 1)))
    found = json.loads(encode_scenario(scene, "tfrecord-a.json"))
    assert [one["mark_as_expert"] for one in found["objects"]] == [1, 1, 1, 0, 1, 0]
    ego = found["objects"][found["metadata"]["sdc_track_index"]]
    assert found["metadata"]["objects_of_interest"] == [ego["id"]]
    assert ego["goalPosition"] == {"x": 5 + 0.4 * 89, "y": 0, "z": 0}
    assert (ego["valid"][90], ego["heading"][90], ego["position"][90]["x"]) == (False, -1e4, -1e4)
    kinds = Counter((road["type"], road["map_element_id"]) for road in found["roads"])
    assert kinds == {
        ("lane", 2): 3,
        ("road_edge", 15): 3,
        ("crosswalk", 18): 1,
        ("stop_sign", 17): 1,
    }
    assert found["tl_states"]["2"]["time_index"] == list(range(5, 91))
    assert scene.losses["other-object"] == 1


def test_a_light_state_that_gpudrive_lacks_gives_a_warning(tmp_path):
    scene = json.loads(encode_scenario(Scene.of(fork()), ""))
    for state, warnings in [("ARROW_STOP", 0), ("red", 1)]:
        scene["tl_states"]["2"]["state"][0] = state
        (tmp_path / "tfrecord-a.json").write_text(json.dumps(scene))
        (found,) = roadtest.open(tmp_path)
        assert sum("light states" in text for text in found.cautions) == warnings


def test_gpudrives_limits():
    long = line("9", 7, *((x, 1) for x in range(2000)))
    many = [line(str(100 + n), 7, (0, 100 + n), (9, 100 + n)) for n in range(950)]
    scene = Scene.of(fork(features=[*FORK, long, *many]))
    roads = json.loads(encode_scenario(scene, ""))["roads"]
    assert [len(road["geometry"]) for road in roads if road["id"] == 9] == [1746, 255]
    assert (len(roads), scene.losses["map-feature"]) == (956, 4)
    assert max(road["id"] for road in roads) == 1045


def test_a_shared_map_is_cut_with_its_links():
    features = [replace(FORK[0], exits=["2", "9"]), *FORK[1:], line("9", 2, (900, 0), (950, 0))]
    scene = Scene.of(replace(fork(features=features), place="city"))
    assert (scene.graph.by_id["1"].exits, scene.losses["far-map"]) == (["2"], 1)


def test_ids_keep_their_numbers_where_they_can():
    assert whole_numbers(["1", "P0", "1", "-3", "0", "99", "²"], 50) == [1, 2, 3, 4, 0, 5, 6]


def test_waymos_scenario_has_the_official_sums(reference):
    expected = load(reference / "cases/trajectory-formats/waymo/expected_scenario.json")
    path = reference / "data/waymo-motion/motion_data_one_scenario.tfrecord"
    (found,) = read_all(path)
    assert tfrecord.framed(next(tfrecord.records(path))[1]) == path.read_bytes()
    assert (found.name, len(found.frame_us)) == (expected["scenario_id"], expected["steps"])
    assert found.ego_track == expected["sdc_track_index"]
    assert found.focus.current_frame == expected["current_time_index"]
    assert found.focus.to_predict.tolist() == expected["tracks_to_predict"]
    assert Counter(str(kind + 1) for kind in found.kind) == expected["tracks_by_type"]
    columns = found.position_m, found.z_m, found.state_size_lwh_m, found.yaw_rad, found.velocity_mps
    sums = list(expected["sum_over_valid_states"].values())
    np.testing.assert_allclose(np.column_stack(columns).sum(axis=0), sums, rtol=1e-12)
    states = Counter(map(str, found.lights.at(found.frame_us).ravel().tolist()))
    assert states == expected["light_states"]
    road_map = found.road_map
    assert len(road_map.successors.rows) == expected["exit_links"]
    signs_m = road_map.stop_signs.position_m
    counts, points, sum_x = Counter(stop_sign=len(signs_m)), Counter(), signs_m[:, 0].sum()
    names = {Layer.BIKE_LANE: "lane", **dict.fromkeys(LINE_LAYERS[:2], "road_line")}
    for layers, shapes, end in (
        (road_map.layer, road_map.center_lines, None),
        (road_map.layer, road_map.areas, -1),
        (road_map.lines.layer, road_map.lines.shapes, None),
    ):
        for row, layer in enumerate(map(Layer, layers)):
            for chain_m in filter(len, shapes.chains(row)):
                name = names.get(layer, layer.name.lower())
                counts[name] += 1
                points[name] += len(chain_m[:end])
                sum_x += chain_m[:end, 0].sum()
    assert counts == expected["map_features"]
    assert {**points, "stop_sign": len(signs_m)} == expected["map_points"]
    assert sum_x == pytest.approx(expected["sum_map_x"], rel=1e-12)


def test_waymos_example_has_the_official_sums(reference):
    expected = load(reference / "cases/trajectory-formats/waymo/expected_example.json")
    path = reference / "data/waymo-motion/motion_data_one_example.tfrecord"
    example, (found,) = Example(*next(tfrecord.records(path))), read_all(path)
    assert found.name == expected.pop("scenario/id")["value"]
    for name, entry in expected.items():
        values = example.array(name).astype(float)
        assert (len(values), values.sum()) == pytest.approx((entry["count"], entry["sum"]), 1e-12)
    periods = ("past", "current", "future")
    assert len(found.frame) == sum(expected[f"state/{period}/valid"]["sum"] for period in periods)
    now = found.frame == 10
    sum_x = found.position_m[now, 0].sum() - (128 - now.sum())  # The others hold -1.
    assert sum_x == pytest.approx(expected["state/current/x"]["sum"], rel=1e-12)
    written = arrays_of(encode_example(Scene.of(found)))
    for name, entry in expected.items():
        count = entry["count"] * (1.5 if name.startswith("roadgraph") else 1)
        assert (len(written[name]), written[name].dtype.kind) == (count, entry["kind"][0])
        if name.startswith("traffic_light") and not name.endswith("micros"):
            assert written[name].astype(float).sum() == pytest.approx(entry["sum"], rel=1e-12)


def test_gpudrives_own_file_is_written_again(reference):
    (path,) = (reference / "data/gpudrive").glob("*.xz")
    expected, (recording,) = load(path), read_all(path)
    found = json.loads(encode_scenario(Scene.of(recording), expected["name"]))
    for one in found["objects"]:
        assert one.pop("source_id") == str(one["id"])
        one["mark_as_expert"] = False  # The file is older than the rule for boxes on an edge.
    for document in (found, expected):
        document["roads"].sort(key=lambda road: road["id"])
    assert found == expected


def test_real_scenarionet_files_read_as_pickle_reads_them(reference):
    paths = sorted((reference / "data/scenarionet").glob("*/sd_*.pkl"))
    assert len(paths) == 6
    for path in paths:
        expected, (found,) = pickle.loads(path.read_bytes()), read_all(path)
        states = [track["state"] for track in expected["tracks"].values()]
        for key, values in (("position", found.position_m), ("velocity", found.velocity_mps)):
            own = np.concatenate([state[key][state["valid"] > 0, :2] for state in states])
            np.testing.assert_array_equal(values, own)
        assert found.ids[found.ego_track] == expected["metadata"]["sdc_id"]
        road_map, signs = found.road_map, found.road_map.stop_signs
        ids = [*road_map.ids, *road_map.lines.ids, *(signs.ids if signs else ())]
        assert sorted(ids) == sorted(expected["map_features"])
