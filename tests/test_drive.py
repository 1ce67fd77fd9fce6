"""Driving on any dataset: planners of one's own, the second stage, tables and reports."""

import functools
import json
import shutil
import sys
from dataclasses import replace
from importlib.machinery import PathFinder
from types import SimpleNamespace

import drone_layouts as layouts
import numpy as np
import polars as pl
import pytest
from support import assert_same_items, checks, command

import roadtest
from roadtest import InputError
from roadtest.benchmarks.drive.planners import named_planners, variants
from roadtest.formats.tracks.levelx import write_levelx
from roadtest.geometry.shapes import Shapes
from roadtest.model.episode import Episode
from roadtest.model.lights import Light
from roadtest.model.road_map import Layer, Links, RoadMap
from roadtest.model.scenario import PACIFICA, VX
from roadtest.sim.closed_loop import drive_episodes
from roadtest.sim.planners.basic import plans_from
from roadtest.sim.preparation import scenario_of
from roadtest.sim.second_stage import later, sample_starts
from roadtest.synth.mixed import make_mixed_traffic

MODES = ("open-loop", "pseudo", "closed-loop")
GATES = ("no_at_fault_collisions", "drivable_area_compliance", "driving_direction_compliance")


@pytest.fixture(scope="module")
def drone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("drone")
    write_levelx(make_mixed_traffic(1, 25), folder)
    return folder


def straight_episode(speed_mps=10.0, half_width_m=4.0, parked=()):
    """One lane along x, on which the human keeps its speed from x = 0."""
    ring = np.array([[-50, -1], [400, -1], [400, 1], [-50, 1], [-50, -1]]) * [1, half_width_m]
    line = np.outer(np.arange(-50.0, 401), [1, 0])
    road_map = RoadMap(
        "straight",
        ["lane", "road"],
        np.array([Layer.LANE, Layer.ROAD], np.uint8),
        Shapes.of_chains([ring, ring]),
        Shapes.of_chains([line, line[:0]]),
        np.array([speed_mps or 10.0, np.nan]),
        successors=Links.of_lists([[], []]),
        predecessors=Links.of_lists([[], []]),
        block=np.array([1, -1]),
    )
    ego = np.zeros((102, 11))
    ego[:, 0], ego[:, VX] = np.arange(-20, 82) * 0.1 * speed_mps, speed_mps
    pose = np.tile(np.array(parked, float).reshape(-1, 3), (102, 1, 1))
    count = len(parked)
    objects = list(map(str, range(count))), np.zeros(count, np.uint8), np.tile([4.0, 2], (count, 1))
    lights = np.empty(0, np.int64), np.full((102, 0), Light.GO, np.uint8)
    timing = np.arange(102) * 100_000, 20, 82
    moving = pose, np.zeros((102, count, 2))
    return Episode(
        "here", "log", PACIFICA, *timing, ego, *objects, *moving, *lights, road_map, np.array([1])
    )


def starts_of(episode):
    return sample_starts(episode, scenario_of(episode), scenario_of(later(episode)))


def test_starts_cover_what_can_be_reached():
    starts = starts_of(straight_episode())
    expected = list(map(tuple, starts.offset_m.tolist()))
    # The human covers 40 m. From 10 m/s, 20 m more takes 2.5 m/s², which is uncomfortable.
    assert {along for along, _ in expected} - {-25} == set(range(-20, 16, 5))
    assert [aside for along, aside in expected if along == 5] == [at / 2 for at in range(-4, 5)]
    np.testing.assert_allclose(starts.position_m, np.add(expected, [40, 0]), 0, 0.01)
    np.testing.assert_allclose(starts.states[:, 40, 2], 0, 0, 0.01)
    # 10 m further is 1.25 m/s² for 4 s.
    assert starts.states[expected.index((10, 0)), 40, VX] == pytest.approx(15)
    own = starts.episode(expected.index((0, 0)))
    np.testing.assert_allclose(own.ego, straight_episode().ego[:101], 0, 1e-9)


def test_a_made_up_history_is_one_that_a_car_can_drive():
    states = starts_of(straight_episode()).states[:, :41]
    step = np.diff(states[..., :2], axis=1) @ [1, 1j]
    middle = (states[:, 1:] + states[:, :-1]) / 2
    moving = middle[..., VX] > 2
    np.testing.assert_allclose(np.angle(step)[moving], middle[..., 2][moving], 0, 0.02)
    np.testing.assert_allclose(step.real / 0.1, middle[..., VX], 0, 1e-6)
    assert np.abs(np.diff(states[..., VX])).max() <= 0.4 + 1e-9


def test_invalid_starts_are_rejected():
    # The car is 2.3 m wide, so on 4 m of road it may be 0.85 m aside.
    assert set(starts_of(straight_episode(half_width_m=2)).offset_m[:, 1]) == {-0.5, 0, 0.5}
    # A parked car begins at 54 m. The box ends 4 m ahead of the axle, so from 35 m at 7.5 m/s it
    # stops at 46 m, and from 40 m at 10 m/s it has passed 54 m within 2 s.
    starts = starts_of(straight_episode(half_width_m=2, parked=[(56, 0, 0)]))
    assert starts.offset_m[:, 0].max() == -5
    # Nothing moves sideways without moving forward.
    standing = starts_of(straight_episode(speed_mps=0)).offset_m
    assert standing[standing[:, 0] == 0].tolist() == [[0, 0]]


def test_doomed_starts_stay_if_too_few_others_would():
    # On 3 m of road none is aside. The human's own start brakes to 56 m within 2 s, and the one
    # 5 m on to 66 m. Five stay clear of a car that begins at 60 m, but not of cars at 48 and 68 m.
    starts = starts_of(straight_episode(half_width_m=1.5, parked=[(62, 0, 0)]))
    assert starts.offset_m[:, 0].max() == 0
    starts = starts_of(straight_episode(half_width_m=1.5, parked=[(50, 0, 0), (70, 0, 0)]))
    assert {-20, -15, -10, -5, 0, 15} <= set(starts.offset_m[:, 0])


def test_a_start_past_a_red_light_is_rejected():
    episode = straight_episode()
    red = replace(episode, lit_lanes=np.array([0]), lights=np.full((102, 1), Light.STOP, np.uint8))
    assert not len(starts_of(red).offset_m)


def test_the_two_stages_combine_by_gaussian_weights(drone):
    run = roadtest.drive(drone, "human", "pseudo", scenes=3)
    products = []
    for scene in run.items().partition_by("first_stage_token"):
        first, second = scene.filter(stage=1), scene.filter(stage=2)
        offsets = [token.split("@")[1].split(",") for token in second["token"]]
        weights = np.exp(-(np.array(offsets, float) ** 2).sum(axis=1) / 0.2)
        np.testing.assert_allclose(second["weight"], weights / weights.sum(), 0, 1e-6)
        products.append(first["score"].item() * (second["score"] * second["weight"]).sum())
    assert run.score == pytest.approx(np.mean(products))


def test_lights_that_a_dataset_lacks_are_absent_and_not_passed(drone):
    run = roadtest.drive(drone, "pdm", "open-loop", scenes=2)
    assert np.isnan(run.metrics["traffic_light_compliance"])
    assert run.items()["traffic_light_compliance"].null_count() == 2
    assert run.coverage["complete"] is False


class Spy:
    def __init__(self):
        self.batches = []

    def plan(self, observations):
        self.batches.append(observations)
        return np.zeros((len(observations), 8, 3))


@pytest.mark.parametrize("mode", MODES)
def test_a_planner_gets_batches_and_nothing_of_the_future(drone, mode):
    spy = Spy()
    roadtest.drive(drone, spy, mode, scenes=4, batch=3)
    assert max(map(len, spy.batches)) == 3
    for seen in (seen for batch in spy.batches[:4] for seen in batch):
        assert seen.memory == {}
        assert all(moment.time_us < seen.now.time_us for moment in seen.past)
        for moment in [*seen.past, seen.now]:
            for array in [moment.ego, moment.lights, *moment.objects]:
                assert array.base is None or array.base.size == array.size


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda count: None, "returned None"),
        (lambda count: np.zeros((8, 3)), r"an array of shape \(8, 3\)"),
        (lambda count: np.zeros((count, 8, 2)), r"has shape \(8, 2\)"),
        (lambda count: np.full((count, 8, 3), np.nan), "NaN"),
        (lambda count: np.zeros((count, 12, 3)), "has 12 poses. Set the planner's step_s"),
        (lambda count: np.full((count, 8, 3), [5e5, 5e5, 0]), "in the ego's frame"),
        (lambda count: np.full((count, 8, 3), [0, 0, 45]), "heading of 45. Give radians"),
        (lambda count: ["left"] * count, "is 'left'"),
    ],
)
def test_nonsense_is_reported_with_its_scene(drone, answer, words):
    with pytest.raises(InputError, match=rf"Scene \S+-\d+-\d+.*{words}"):
        roadtest.drive(drone, lambda seen: answer(len(seen)), "open-loop", scenes=2)


def test_a_planner_that_raises_is_reported_with_its_scene(drone):
    bad = roadtest.drive(drone, "human", "open-loop", scenes=3).tokens[1]

    def plan(observations):
        return [np.zeros((8, 3)) if seen.token != bad else {}["lane"] for seen in observations]

    with pytest.raises(InputError, match=rf"Scene {bad} at \d+ us: .*KeyError.*test_drive\.py"):
        roadtest.drive(drone, plan, "closed-loop", scenes=3)


def test_a_planner_of_ones_own_on_the_command_line(drone, tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Steady:\n"
        "    step_s = 1.0\n"
        "    def plan(self, observations):\n"
        "        print('thinking')\n"
        "        return [[[o.now.ego[3] * t, 0, 0] for t in (1, 2, 3, 4)] for o in observations]\n"
    )
    line = ["--planner", "mine:Steady,constant-velocity", "--mode", "open-loop", "--scenes", 5]
    done = command("drive", drone, *line, "--json", cwd=tmp_path)
    metrics = json.loads(done.stdout)["metrics"]
    own, built_in = (metrics[f"open-loop/{name}/score"] for name in line[1].split(","))
    assert own == pytest.approx(built_in, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"planner": "pmd"}, "Did you mean 'pdm'"),
        ({"planner": "nowhere:Planner"}, "No module named 'nowhere'"),
        ({"planner": "json:__name__"}, "no method plan"),
        ({"mode": "closed"}, "Give one of open-loop"),
        ({"protocol": "navsim-v2.2"}, "Choose from nuplan, hetrod"),
        ({"mode": "pseudo", "protocol": "navsim-v1.1"}, "no second stage"),
        ({"mode": "pseudo", "traffic": "nuplan"}, "is for closed loop"),
        ({"drivers": "ego"}, "no scene to drive. Left out: no ego"),
        ({"seconds": 1}, "Give 4 to 100"),
        ({"seconds": 1e9}, "Give 4 to 100"),
    ],
)
def test_wrong_options(drone, options, words):
    with pytest.raises(InputError, match=words):
        roadtest.drive(drone, **{"planner": "human", "mode": "closed-loop", **options})


def test_hetrods_table_and_the_replays(drone, tmp_path):
    line = ["--planner", "human,idm", "--protocol", "hetrod", "--scenes", 6, "--out", tmp_path]
    done = command("drive", drone, *line)
    header, human, _ = (row.split("  ") for row in done.stdout.splitlines()[1:4])
    assert [title.strip() for title in header if title] == [
        *("Planner", "Score", "TTC", "Progress", "Multiple lanes", "Comfort", "At fault"),
        *("VRU front", "VRU lateral", "VRU rear"),
    ]
    items = pl.read_parquet(tmp_path / "items.parquet").filter(planner="human")
    assert len(items) == 6
    assert f"{items['score'].mean():.4f}" in map(str.strip, human)
    assert f"human {items['token'][0]}" in (tmp_path / "report.html").read_text()


def test_processes_change_nothing(drone, monkeypatch):
    monkeypatch.setattr("roadtest.base.parallel._START_S", 1e-9)
    one, two = (roadtest.compare_planners(drone, "idm", scenes=3, workers=n) for n in (1, 2))
    assert_same_items(one.items(), two.items())
    assert one.coverage == two.coverage


def test_a_study_of_variants(drone, tmp_path):
    assert len(set(variants().values())) >= 30
    study = roadtest.compare_planners(drone, dict(list(variants().items())[::9]), scenes=2)
    truth = study.scores("closed-loop")
    for mode in MODES[:2]:
        scores = study.scores(mode)
        left = truth - np.polyval(np.polyfit(scores, truth, 1), scores)
        assert study.metrics[f"{mode}/r2"] == pytest.approx(1 - left.var() / truth.var())
    assert "Pseudo-simulation: R" in roadtest.save(study, tmp_path).read_text()


def test_the_human_drives_well_in_mixed_traffic(drone):
    found = roadtest.compare_planners(drone, "human", scenes=10, protocol="hetrod")
    assert min(found.scores(mode).item() for mode in MODES) > 0.8


@pytest.mark.parametrize("data", ["waymo-motion", "scenarionet", "av2-forecasting", "gpudrive"])
def test_real_scenes_in_every_mode(reference, tmp_path, data):
    found = roadtest.compare_planners(reference / "data" / data, "human,idm,pdm")
    assert found.runs["closed-loop"]["human"].score > 0.85
    for mode, stage in zip(MODES, ("", "_stage_one")):
        run = found.runs[mode]["human"]
        # The other terms set a human against PDM-Closed's pace, or against a line.
        assert [run.metrics[gate + stage] for gate in GATES] == [1] * len(GATES), mode
        assert roadtest.save(run, tmp_path).exists()
    assert ("lanes-traced" in checks(found)) == (data == "waymo-motion")


def test_a_planner_with_memory_is_blamed_for_its_first_fault(drone):
    bad = roadtest.drive(drone, "human", "open-loop", scenes=3).tokens[2]

    def plan(observations):
        for seen in observations:
            if seen.memory.get("time_us") == seen.now.time_us:
                raise RuntimeError("asked twice")
            if seen.token == bad:
                np.stack([np.zeros(1), np.zeros(2)])
            seen.memory["time_us"] = seen.now.time_us
        return np.zeros((len(observations), 8, 3))

    with pytest.raises(InputError, match=rf"Scene {bad} at \d+ us: .*ValueError.*test_drive\.py"):
        roadtest.drive(drone, plan, "closed-loop", scenes=3)


def test_a_planner_that_exits_does_not_end_the_run_as_if_it_had_passed(drone):
    with pytest.raises(InputError, match=r"Scene .*SystemExit"):
        roadtest.drive(drone, lambda seen: sys.exit(0), "open-loop", scenes=1)


def test_map_coordinates_are_noticed_on_a_map_around_the_origin():
    episode = replace(straight_episode(), now=60)  # At x = 40 m.
    planner = SimpleNamespace(plan=lambda seen: [episode.ego[65:101:5, :3]])
    with pytest.raises(InputError, match="in the ego's frame"):
        plans_from(planner, [episode])


@pytest.mark.parametrize(("count", "step_s"), [(16, 0.5), (80, 0.1), (20, 0.3)])
def test_a_longer_plan_ends_where_it_is_after_four_seconds(count, step_s):
    pose = np.outer(np.arange(1, count + 1) * step_s, [10, 0, 0])
    [plan] = plans_from(SimpleNamespace(plan=lambda _: [pose], step_s=step_s), [straight_episode()])
    np.testing.assert_allclose(plan.pose[0, -1], [40, 0, 0], 0, 1e-9)
    assert plan.pose.shape[1] * plan.step_s == pytest.approx(4)


def test_files_of_one_name_are_different_planners(tmp_path):
    for version in "12":
        (tmp_path / version).mkdir()
        (tmp_path / version / "json.py").write_text(f"def plan(seen): return {version}")
    found = named_planners([f"{tmp_path / version / 'json.py'}:plan" for version in "12"])
    assert [planner.plan([]) for planner in found.values()] == [1, 2]
    assert PathFinder.find_spec("json").origin == json.__file__


def test_any_callable_is_a_planner():
    [planner] = named_planners(functools.partial(lambda seen, fill: fill, fill=7)).values()
    assert planner.plan([]) == 7


def test_a_variant_that_keeps_speeding_up_does_not_stop_a_study():
    [drive] = drive_episodes([straight_episode(speed_mps=40)], variants()["constant-velocity-1.25"])
    assert 40 < drive.states[-1, VX] < 75


def test_seconds_hold_beside_the_other_modes(drone):
    found = roadtest.compare_planners(drone, "human", scenes=1, seconds=5)
    assert found.coverage["closed-loop"]["most_steps"] == 51


def test_the_driven_states_are_saved(drone, tmp_path):
    run = roadtest.drive(drone, "idm", "closed-loop", scenes=2)
    roadtest.save(run, tmp_path)
    saved = pl.read_parquet(tmp_path / "states.parquet").filter(token=run.tokens[1])
    assert saved["step"].to_list() == list(range(81))
    assert saved["vx_mps"].to_list() == run.states[run.tokens[1]][:, VX].tolist()


def test_driving_past_the_end_of_a_motorways_map_is_told_from_leaving_the_road(tmp_path):
    times_s = np.arange(11 * layouts.RATE) / layouts.RATE
    car = [
        layouts.State(1, frame, "car", 30 * time_s, -22.5, 0.0, 30.0, 0.0, 4.5, 1.9)
        for frame, time_s in enumerate(times_s)
    ]
    layouts.highd(car, tmp_path, ("8;12", "20.5;24.5"))
    planners = {
        "human": "human",
        "fast": "constant-velocity-1.25",
        "aside": lambda seen: [np.outer(np.arange(1, 9), [15, 1, 0]) + np.array([0, 0, 0.1])],
    }
    found = roadtest.compare_planners(tmp_path, planners, "closed-loop")
    rows = found.items().select("drivable_area_compliance", "past_end_of_map").rows()
    assert rows == [(1, False), (0, True), (0, False)]
    assert checks(found) == ["past-end-of-map"]


def test_a_scene_that_a_folder_holds_twice_is_named(drone, tmp_path):
    roadtest.convert(drone, tmp_path / "a", to="waymo", mine=1)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    assert checks(roadtest.drive(tmp_path, "human", "open-loop")) == ["scenes-repeated"]
