"""PDM-Closed against tuPlan Garage's drives, and on a straight road, worked by hand."""

import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from closed_loop_support import read_episodes
from support import TOLERANCE

from roadtest.base.errors import InputError
from roadtest.geometry.shapes import Shapes
from roadtest.model.episode import Moment, Objects, Observation
from roadtest.model.lights import Light
from roadtest.model.road_map import Layer, Links, RoadMap
from roadtest.model.scenario import PACIFICA, TWO_WHEELER, VEHICLE, Vehicle
from roadtest.sim.closed_loop import drive_episodes
from roadtest.sim.planners.pdm import PDM_VRU, PdmPlanner

LIMIT_MPS, HALF_LANE_M = 10.0, 2.5


class Watched:
    def __init__(self):
        self.choices = []

    def plan(self, observations):
        [seen] = observations
        self.driver = PdmPlanner().driver_for(seen)
        self.choices.append(self.driver.choose(seen.now))
        return [self.choices[-1].plan]


@pytest.mark.parametrize(("traffic", "name"), [("replay", "replay"), ("nuplan", "reactive")])
def test_drives_equal_the_official_ones(reference, tmp_path, traffic, name):
    folder = reference / "cases" / "closed-loop" / "town"
    episodes = read_episodes(folder, tmp_path)
    routes = json.loads((folder / "expected.json").read_text())["pdm_repaired_routes"]
    tables = [
        pl.read_parquet(folder / f"expected_{table}.parquet").filter(
            traffic=name, planner="pdm_closed"
        )
        for table in ("steps", "pdm", "plans")
    ]
    assert len(tables[0])
    for scenario in tables[0]["scenario"].unique():
        steps, choices, plans = (table.filter(scenario=scenario) for table in tables)
        planner, episode = Watched(), episodes[scenario]
        [drive] = drive_episodes([episode], planner, traffic)
        assert [episode.road_map.ids[block] for block in planner.driver.route] == routes[scenario]
        assert [one.emergency for one in planner.choices] == choices["emergency_brake"].to_list()
        pairs = [
            (drive.states[:, :4], steps["x", "y", "heading", "vx"]),
            ([one.scores for one in planner.choices], choices.select(pl.col("^score_.*$"))),
        ]
        for step in plans["step"].unique():
            pairs.append((drive.plans[step].pose, plans.filter(step=step)["x", "y", "heading"]))
        for found, expected in pairs:
            np.testing.assert_allclose(found, expected, 0, TOLERANCE["states"], err_msg=scenario)


def straight_road(spacing_m=0.25, **changes):
    """Along x: a lane up to 100 m, a connector up to 120 m and a lane up to 400 m, then blocks."""
    ends = [(-50, 100), (100, 120), (120, 400)]
    side = HALF_LANE_M * np.array([-1, -1, 1, 1, -1])
    rings = [np.column_stack([[a, b, b, a, a], side]) for a, b in ends]
    lines = [np.outer(np.append(np.arange(a, b, spacing_m), b), [1.0, 0.0]) for a, b in ends]
    layers = Layer.LANE, Layer.CONNECTOR, Layer.LANE, Layer.ROAD, Layer.ROAD_CONNECTOR, Layer.ROAD
    road_map = RoadMap(
        name="straight",
        ids=list("abcdefg"),
        layer=np.array([*layers, Layer.INTERSECTION], np.uint8),
        areas=Shapes.of_chains([*rings, *rings, rings[1]]),
        center_lines=Shapes.of_chains([*lines, *[np.empty((0, 2))] * 4]),
        speed_limit_mps=np.full(7, LIMIT_MPS),
        successors=Links.of_lists([[1], [2], [], [4], [5], [], []]),
        block=np.array([3, 4, 5, -1, -1, -1, -1]),
    )
    return replace(road_map, **changes)


def seen(x=0.0, speed_mps=LIMIT_MPS, others=(), light=Light.GO, **changes):
    """Each other is a kind, x, y and a velocity. It heads along x."""
    rows = np.array(others, np.float64).reshape(-1, 5)
    kind = rows[:, 0].astype(np.uint8)
    size_m = np.where((kind == VEHICLE)[:, None], [4.0, 2.0], [1.8, 0.7])
    pose = np.column_stack([rows[:, 1:3], np.zeros(len(rows))])
    objects = Objects(np.arange(len(rows)), kind, size_m, pose, rows[:, 3:].copy())
    now = Moment(
        0, np.array([x, 0, 0, speed_mps, *[0.0] * 7]), objects, np.array([light], np.uint8)
    )
    place = straight_road(), np.array([3, 4, 5]), np.array([1])
    return replace(Observation("here", PACIFICA, *place, now, (), closed_loop=True), **changes)


def choice(observation, planner=None):
    return (planner or PdmPlanner()).driver_for(observation).choose(observation.now)


@pytest.mark.parametrize(("closed_loop", "poses"), [(True, 81), (False, 51)])
def test_on_a_free_road_it_brakes_once_and_then_nears_the_limit(closed_loop, poses):
    found = choice(seen(closed_loop=closed_loop), PdmPlanner(offsets_m=(0,)))
    assert found.plan.time_us.tolist() == [100_000 * step for step in range(poses)]
    np.testing.assert_allclose(found.plan.pose[:3], [[0, 0, 0], [1, 0, 0], [1.97, 0, 0]], atol=1e-9)
    assert 0.99 < np.diff(found.plan.pose[-2:, 0]) < 1


@pytest.mark.parametrize("vehicle", [PACIFICA, Vehicle(11.0, 2.5, 6.0, 3.0)])
def test_it_stops_before_a_red_light(vehicle):
    front_m = vehicle.center_m + vehicle.length_m / 2
    ends_m = [
        choice(seen(70, 5.0, light=light, vehicle=vehicle)).plan.pose[-1, 0] + front_m
        for light in (Light.STOP, Light.GO)
    ]
    assert 90 < ends_m[0] < 100 < 120 < ends_m[1]


def test_a_red_light_that_holds_the_whole_ego_is_ignored():
    plans = [choice(seen(103, light=light)).plan.pose for light in (Light.STOP, Light.GO)]
    assert plans[0].tolist() == plans[1].tolist()


def test_what_has_touched_the_ego_is_ignored_to_the_end_of_the_episode():
    planner, memory = PdmPlanner(), {}
    planner.plan([seen(others=[(VEHICLE, 0, 2, 0, 0)], memory=memory)])
    ahead = [(VEHICLE, 40, 0, 0, 0)]
    fresh, later = planner.plan([seen(others=ahead), seen(others=ahead, memory=memory)])
    assert fresh.pose[-1, 0] < 40 < later.pose[-1, 0]


def test_the_emergency_brake_is_for_the_closed_loop():
    blocked = {"speed_mps": 4.5, "others": [(VEHICLE, 7, 0, 0, 0)]}
    found = choice(seen(**blocked))
    assert found.emergency
    np.testing.assert_allclose(found.plan.pose[10], [1.1 * (4.5 - 4.05), 0, 0])
    assert not choice(seen(**blocked, closed_loop=False)).emergency


@pytest.mark.parametrize("route", [[5], [3, 5], [3, 3, 4, 5]])
def test_a_damaged_route_is_repaired(route):
    assert PdmPlanner().driver_for(seen(route=np.array(route))).route.tolist() == [3, 4, 5]


def test_on_a_derived_map_it_sees_between_sparse_vertices_and_goes_on_past_the_route():
    place = {"road_map": straight_road(500, blocks_derived=True), "route": np.array([3])}
    assert choice(seen(others=[(VEHICLE, 40, 0, 0, 0)], **place)).plan.pose[-1, 0] < 34
    assert choice(seen(80, **place)).plan.pose[-1, 0] > 150


@pytest.mark.parametrize("side", [-1, 1])
def test_pdm_vru_moves_away_from_a_scooter_that_drifts_into_its_side(side):
    scooter = [(TWO_WHEELER, 0.5, 2.0 * side, LIMIT_MPS, -0.15 * side)]
    assert choice(seen(others=scooter), PDM_VRU).plan.pose[0, 1] * side < 0
    assert choice(seen(others=scooter)).plan.pose[0, 1] == 0


@pytest.mark.parametrize(("left_m", "kept_m"), [(0.4, 0.4), (-0.9, -0.6)])
def test_pdm_vru_keeps_its_place_in_the_lane(left_m, kept_m):
    observation = seen()
    observation.now.ego[1] = left_m
    planner = replace(PDM_VRU, offsets_m=(0,))
    np.testing.assert_allclose(choice(observation, planner).plan.pose[:, 1], kept_m)


def test_closeness_is_the_worst_moment_and_half_of_all_moments():
    """A scooter rides beside, at half the margin. Both are placed every 0.2 s for 4 s."""
    beside_m = PACIFICA.width_m / 2 + 0.35 + 0.5
    plain = PdmPlanner(offsets_m=(0,), speed_shares=(1,))
    scores = [
        choice(seen(others=[(TWO_WHEELER, 1.0, beside_m, LIMIT_MPS, 0)]), planner).scores
        for planner in (plain, replace(plain, vru_weight=2))
    ]
    moments = 0.5**2 * np.exp(-0.2 * np.arange(1, 21) / 2)
    np.testing.assert_allclose(
        scores[1] / scores[0], np.exp(-2 * (moments[0] + moments.sum() / 10))
    )


@pytest.mark.parametrize(
    "settings",
    [
        *({"speed_shares": shares} for shares in [(), (0, 1), (1,) * 334]),
        {"headway_s": -1},
        {"offsets_m": (np.nan,)},
    ],
)
def test_settings_that_make_no_sense_are_refused(settings):
    with pytest.raises(InputError, match="PDM"):
        PdmPlanner(**settings)


def test_a_map_without_lanes_to_follow_is_refused():
    with pytest.raises(InputError, match="Map straight lacks"):
        choice(seen(road_map=straight_road(block=None)))
    with pytest.raises(InputError, match="Scene here: there is no lane"):
        choice(seen(road_map=straight_road(center_lines=Shapes.of_chains([np.empty((0, 2))] * 7))))
