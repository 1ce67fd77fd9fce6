"""The compiled scan against Python's unpickler, and what a small pickle may allocate."""

import pickle

import numpy as np
import pytest
from forecast_support import STEPS, plain_scenario
from support import refused_quickly

import roadtest
from roadtest.formats import pickles
from roadtest.formats.pickle_opcodes import check_sizes
from roadtest.formats.pickle_scan import UnusualError, scanned
from roadtest.formats.torch_pickles import saved
from roadtest.formats.tracks import scenarionet


def written(folder, content):
    (path := folder / "sd_a.pkl").write_bytes(content)
    return path


def assert_same_samples(path):
    loaded = roadtest.SampleSet(list(roadtest.open(path)))
    assert len(loaded) and roadtest.SampleSet(path).digest() == loaded.digest()


@pytest.mark.parametrize("protocol", [4, 5])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_usual_scenarios_are_scanned(tmp_path, protocol, dtype):
    path = written(tmp_path, pickle.dumps(plain_scenario(dtype), protocol))
    found = scenarionet._scanned(path)
    assert (found.ids, found.track_start.tolist()) == (["a", "b"], [0, 81, 81 + 69])
    assert found.position_m[[80, 81]].tolist() == [[80, 0], [1, 4]]
    assert (found.velocity_mps == [10, 0]).all()
    np.testing.assert_array_equal(found.size_lwh_m[:, 1], [np.nan, 2])
    assert found.road_map.successors[0].tolist() == [1, 2]
    assert found.road_map.speed_limit_mps[:2].tolist() == [10, 20]
    assert (found.road_map.lines.ids, found.lights.lanes.rows.tolist()) == (["é"], [1])
    assert_same_samples(path)


@pytest.mark.parametrize(
    ("protocol", "dtype", "more"),
    [
        (2, "f4", {}),
        (3, "f8", {}),
        (4, ">f8", {}),
        (4, "f2", {}),
        (4, "f4", {"ts": [step / 10 for step in range(STEPS)]}),
        (5, "f4", {"sdc_id": np.str_("a"), "current_time_index": np.int64(10)}),
        (5, "f4", {"objects_of_interest": [2**40, -1, "a\0"]}),
    ],
)
def test_others_are_loaded(tmp_path, protocol, dtype, more):
    scenario = plain_scenario(np.dtype(dtype))
    scenario["metadata"].update(more)
    assert_same_samples(written(tmp_path, pickle.dumps(scenario, protocol)))


def test_real_and_exported_scenarios_are_scanned(reference, tmp_path):
    roadtest.convert(reference / "data/av2-forecasting", tmp_path, to="scenarionet", workers=1)
    real = sorted(reference.glob("data/scenarionet/*/sd_*.pkl"))
    for path in [*real, next(tmp_path.rglob("sd_*.pkl"))]:
        assert scenarionet._scanned(path) is not None
        assert_same_samples(path)


def test_lanes_on_two_levels_are_not_joined(tmp_path):
    ends = {"a": (0, 0), "above": (9, 5), "on": (9, 0)}
    lanes = {
        name: {"type": "LANE_FREEWAY", "polyline": np.array([(x, 0.0, z), (x + 9, 0, z)])}
        for name, (x, z) in ends.items()
    }
    path = written(tmp_path, pickle.dumps({**plain_scenario(), "map_features": lanes}))
    assert scenarionet._scanned(path).road_map.successors[0].tolist() == [2]


def test_of_equal_keys_the_last_counts(tmp_path):
    scenario = {**plain_scenario(), "ID": "last"}
    content = pickle.dumps(scenario).replace(b"\x02ID", b"\x02id")
    assert scenarionet._scanned(written(tmp_path, content)).name == "last"
    content = content.replace(b"\x04sign", b"\x04walk")
    assert scenarionet._scanned(written(tmp_path, content)) is None


def test_numpy_integers_as_keys(tmp_path):
    scenario = plain_scenario()
    scenario["map_features"] = {np.int64(300): scenario["map_features"]["300"]}
    (found,) = roadtest.open(written(tmp_path, pickle.dumps(scenario)))
    assert found.road_map.ids == ["300"]


def test_a_light_without_a_stop_point_takes_no_other(tmp_path):
    scenario = plain_scenario()
    lights = scenario["dynamic_map_states"]
    lights["1"] = {**lights["300"], "stop_point": np.array([])}
    (found,) = roadtest.open(written(tmp_path, pickle.dumps(scenario)))
    np.testing.assert_array_equal(found.lights.stop_m[:, 0], [30, np.nan])


def test_points_of_three_axes_are_refused(tmp_path):
    scenario = plain_scenario()
    scenario["map_features"]["1"]["polyline"] = np.zeros((1, 5, 3))
    with pytest.raises(roadtest.InputError, match=r"points of shape \(1, 5, 3\)"):
        roadtest.SampleSet(written(tmp_path, pickle.dumps(scenario)))


@pytest.mark.parametrize("folder", ["a\0", "\ud800", 3])
def test_a_mapping_with_no_path(tmp_path, folder):
    (tmp_path / scenarionet.MAPPING).write_bytes(pickle.dumps({"sd_a.pkl": folder}))
    with pytest.raises(roadtest.InputError, match="not ScenarioNet's mapping"):
        roadtest.open(tmp_path)


def test_long_lists_and_numbers():
    numbers = [0, 255, 256, 65536, -1, -(2**31), 2**31 - 1, -0.1, 1e300, True] * 210
    items, counts = scanned(pickle.dumps(numbers, 4), ()).items()
    assert (items.numbers().tolist(), counts.tolist()) == (numbers, [2100])


def test_no_cut_pickle_is_scanned():
    content = pickle.dumps({"a": [np.arange(3.0), "b", 70000]}, 4)
    for size in range(len(content)):
        with pytest.raises(UnusualError):
            scanned(content[:size], ())


def test_a_scan_refuses_the_names_that_loading_does(tmp_path):
    path = written(tmp_path, pickle.dumps({**plain_scenario(), "unread": print}))
    with pytest.raises(roadtest.InputError, match=r"names 'builtins\.print'"):
        roadtest.SampleSet(path)


@pytest.mark.parametrize("name", ["\ud800", np.array([0x110000], "u4").view("U1")])
def test_an_id_that_is_no_text(tmp_path, name):
    scenario = plain_scenario()
    scenario["metadata"]["objects_of_interest"] = [name] if isinstance(name, str) else name
    with pytest.raises(roadtest.InputError, match="not a ScenarioNet scenario"):
        roadtest.SampleSet(written(tmp_path, pickle.dumps(scenario)))


@pytest.mark.parametrize("protocol", range(6))
def test_sound_sizes_pass(protocol):
    content = pickle.dumps([plain_scenario(), "r" * 70_000, 2**3000, b"r" * 200], protocol)
    check_sizes(content)
    with pytest.raises(pickle.UnpicklingError, match="cut short"):
        check_sizes(content[:-1])


@pytest.mark.parametrize(
    "content",
    [
        b"\x80\x02Nr\xff\xff\xff\x0f.",
        b"\x80\x02Np268435455\n.",
        b"\x80\x04\x95\x04\0\0\0\0\0\0\0NC\x06.r\xff\xff\xff\x0f..",  # Hidden behind a frame's end.
        b"\x80\x05\x96\0\0\0\0\x01\0\0\0.",
    ],
)
def test_a_huge_memo_number_or_length(tmp_path, content):
    path, why = written(tmp_path, content), "not a whole pickle.* at byte"
    with refused_quickly(why):
        pickles.load(path, (), list)
    with refused_quickly(why), saved(path):
        pass


@pytest.mark.parametrize("read", [roadtest.SampleSet, lambda path: list(roadtest.open(path))])
@pytest.mark.parametrize(
    "feature",
    [
        {"polyline": np.zeros((50_000, 3), np.float32)},
        {"polyline": [[[0.0] * 1000] * 1000] * 1000},
        {"polyline": np.zeros((1, 3)), "exit_lanes": [1] * 9000},
    ],
)
def test_one_value_repeated_beyond_the_limit(tmp_path, read, feature):
    features = {key: {"type": "LANE_FREEWAY", **feature} for key in range(3000)}
    path = written(tmp_path, pickle.dumps({**plain_scenario(), "map_features": features}))
    with refused_quickly("over the limit of 20,000,000 values"):
        read(path)
