"""The loop, the IDM planner and the score, on maps that are not nuPlan's."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from road_scenes import (
    APPROACH,
    ONCOMING,
    RIGHT,
    SIDE_ROAD,
    STRAIGHT,
    TIME_S,
    going,
    junction,
    scene,
    states_of,
    turning_right,
)

from roadtest.base.errors import InputError
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.rectangles import Rectangle
from roadtest.maps.lane_graph import graph_of
from roadtest.metrics.closed_loop import HETROD, score_drive
from roadtest.metrics.closed_loop.protocols import (
    AT_FAULT,
    COLLISIONS,
    MAKING_PROGRESS,
    MULTIPLE_LANES,
    PROGRESS,
    SPEED_LIMIT,
    TERMS,
    VRU_SIDES,
)
from roadtest.metrics.driving.rules import DAC, DDC, TTC
from roadtest.model.drive import Drive
from roadtest.model.road_map import Layer, Links, RoadMap
from roadtest.model.scenario import PEDESTRIAN, TWO_WHEELER, VX, Trajectory
from roadtest.sim.closed_loop import drive_episodes
from roadtest.sim.onward import nuplan_lanes
from roadtest.sim.planners.basic import ConstantVelocity
from roadtest.sim.planners.idm import IdmPlanner

CRUISE = going(0, 0, 10)


def scored(episode, driven=None, *protocol):
    states = episode.ego if driven is None else states_of(driven)
    return score_drive(Drive.replayed(episode, states[: episode.steps - 1]), *protocol)


def drive(episode, planner):
    return drive_episodes([episode], planner)[0]


class Spy:
    def __init__(self):
        self.batches = []

    def plan(self, observations):
        self.batches.append(observations)
        return ConstantVelocity().plan(observations)


def test_a_planner_gets_the_running_episodes_and_only_their_past():
    spy, other = Spy(), going(50, 3, -5, during=(0.3, 9))
    drives = drive_episodes([scene(CRUISE, other, steps=4), scene(CRUISE, steps=31, now=5)], spy)
    assert [len(batch) for batch in spy.batches] == [2] * 3 + [1] * 27
    assert [len(one.states) for one in drives] == [3, 30]
    assert not any(len(batch[0].now.objects.track) for batch in spy.batches[:3])
    for step, (*_, seen) in enumerate(spy.batches):
        times = [moment.time_us // 100_000 for moment in (*seen.past, seen.now)]
        assert times == list(range(max(step - 15, 0), step + 6))
        assert seen.memory == {}
    np.testing.assert_allclose(drives[1].states[:, 0], 5 + np.arange(30), atol=1e-6)


def test_a_planner_cannot_change_the_episode_or_the_drive():
    class Vandal:
        def plan(self, observations):
            [seen] = observations
            for values in seen.now.ego, seen.now.lights, seen.route, *seen.now.objects:
                values[...] = 0
            return np.outer(np.arange(1, 9), [5.0, 0, 0])[None]

    episode = scene(CRUISE, going(50, 3, -5), red_s={STRAIGHT: (0, 99)})
    found = drive(episode, Vandal())
    np.testing.assert_allclose(found.states[:, 0], CRUISE[:101, 0], atol=1e-6)
    assert found.pose[0, 0, 0] == 50 and episode.lights.all() and episode.route.any()


def test_a_plan_may_begin_long_before_now():
    class Same:
        def plan(self, observations):
            time_s = np.arange(-100.03, 20)
            return [Trajectory(np.rint(time_s * 1e6), np.outer(time_s, [10, 0, 0]))]

    found = drive(scene(CRUISE, steps=6), Same())
    np.testing.assert_allclose(found.states[:, 0], np.arange(5), atol=1e-6)


def test_refusals():
    with pytest.raises(InputError, match="traffic is 'idm'"):
        drive_episodes([], IdmPlanner(), "idm")
    with pytest.raises(InputError, match="Scene scene is to be driven for 500 steps"):
        drive(scene(CRUISE, steps=500), IdmPlanner())
    with pytest.raises(InputError, match="driven for 2 steps"):
        scored(scene(CRUISE, steps=3))
    with pytest.raises(InputError, match="no logged drive"):
        scored(scene(CRUISE[:1]), CRUISE)
    with pytest.raises(InputError, match="NaN"):
        scored(scene(CRUISE), CRUISE * np.nan)
    with pytest.raises(InputError, match="braking_mps2 is 0"):
        IdmPlanner(braking_mps2=0)


@pytest.mark.parametrize("route", [[APPROACH], [STRAIGHT], []])
def test_idm_goes_on_past_a_short_route(route):
    episode = scene(going(20, 0, 10), route=np.array(route, np.int64))
    if route == [STRAIGHT]:
        episode = replace(episode, ego=states_of(going(101, 0, 10)), steps=20)
    states = drive(episode, IdmPlanner()).states
    assert states[:, VX].min() > 8.5 and np.abs(states[:, 1]).max() < 1e-9


def test_idm_follows_its_route_from_wherever_it_starts():
    route = np.array([ONCOMING, ONCOMING, APPROACH, RIGHT, SIDE_ROAD])
    episode = scene(going(80, 1.4, 5), route=route, road_map=junction(5.0))
    x, y, heading = drive(episode, IdmPlanner()).states[-1, :3]
    assert x == pytest.approx(110, abs=1) and y < -20 and heading == pytest.approx(-1.57, abs=0.1)


@pytest.mark.parametrize(
    "blocked", [{"red_s": {STRAIGHT: (0, 99)}}, {"kinds": [PEDESTRIAN]}], ids=["light", "walker"]
)
def test_idm_stops_short(blocked):
    others = [going(100.25, 1.2)] * ("kinds" in blocked)
    states = drive(scene(going(75, 0, 5), *others, **blocked), IdmPlanner()).states
    assert 97 < states[-1, 0] + 3 < 100 and abs(states[-1, VX]) < 0.3


def layered_map(successors, block):
    count = len(block)
    square = np.array([(0.0, 0), (1, 0), (1, 1), (0, 0)])
    return RoadMap(
        "graph",
        [str(row) for row in range(count)],
        np.full(count, Layer.LANE, np.uint8),
        Shapes.of_chains([square + 5 * row for row in range(count)]),
        Shapes.of_chains([square[:2] + 5 * row for row in range(count)]),
        successors=Links.of_lists(successors),
        block=np.array(block),
    )


def naive_lanes(successors, block, route):
    """Every way is queued."""
    level, parent, end = [0], {}, (0, 1)
    for depth in range(1, len(route) + 1):
        goals = [lane for lane in level if block[lane] == route[-1] and depth == len(route)]
        queued = [(lane, at) for at in level for lane in successors[at] if block[lane] in route]
        parent |= {(lane, depth + 1): at for lane, at in queued}
        level = [lane for lane, _ in queued]
        end = (goals[0], depth) if goals else (level[-1], depth + 1) if level else end
    way = [end[0]]
    for depth in range(end[1], 1, -1):
        way.append(parent[way[-1], depth])
    return way[::-1]


ON_LANE_0 = Rectangle(0.7, 0.2, 1.0, 0.0, 0.1, 0.1)


@given(
    st.lists(st.lists(st.integers(0, 7), max_size=3, unique=True), min_size=8, max_size=8),
    st.lists(st.sampled_from([2, 4, 6]), min_size=1, max_size=5),
)
def test_the_search_for_lanes_equals_its_twin(successors, rest):
    block, route = [0, 0, 2, 2, 4, 4, 6, 6], [0, *rest]
    found = nuplan_lanes(graph_of(layered_map(successors, block)), np.array(route), ON_LANE_0)
    assert found == naive_lanes(successors, block, route)


def test_the_search_for_lanes_does_not_try_every_way():
    block = np.arange(200) // 2 * 2
    road_map = layered_map([[at + 2, at + 3] * int(at < 198) for at in block], block)
    assert nuplan_lanes(graph_of(road_map), block[::2], ON_LANE_0) == [0, *range(3, 198, 2), 198]


@pytest.mark.parametrize("log", [CRUISE, going(50.5, 1.6, 10), turning_right(80, 5)])
def test_the_log_keeps_to_the_rules_where_lanes_overlap(log):
    found = scored(scene(log))
    assert [found.values[name] for name in (COLLISIONS, DAC, DDC, TTC)] == [1] * 4
    assert found.values[PROGRESS] == pytest.approx(100 / 101, abs=0.005)
    assert not any(ONCOMING in edges for edges in found.edges)


def test_driving_in_the_oncoming_lane():
    found = scored(scene(CRUISE), going(0, 3, 3))  # 0.3 m a step.
    assert (found.values[DDC], found.steps[DDC]) == (0.5, 7)
    assert scored(scene(CRUISE), going(0, 3, 6)).values[DDC] == 0


def test_progress_counts_in_any_lane_near_the_drivers():
    episode = scene(CRUISE)
    assert scored(episode, going(0, -4, 5)).values[PROGRESS] == pytest.approx(50 / 101)
    assert scored(episode, going(0, 0)).values[PROGRESS] == pytest.approx(2 / 101)
    backwards = going(0, 0, -1) * [1, 1, 0, 1, 1]
    assert [scored(episode, backwards).values[n] for n in (PROGRESS, MAKING_PROGRESS)] == [0, 0]
    jitter = going(0, 0) + np.outer((-1) ** np.arange(len(TIME_S)), [0.03, 0, 0, 0, 0])
    assert scored(scene(jitter), going(0, 0)).values[PROGRESS] == 1


def test_leaving_the_road_and_straddling():
    episode = scene(going(-20, 0, 10))
    assert scored(episode, going(-20, -5.29, 10)).values[DAC] == 1
    outside = scored(episode, going(-20, -5.31, 10))
    assert (outside.score, outside.steps[DAC]) == (0, 0)
    assert scored(episode, going(-20, -5.31, 10), HETROD).score > 0.99
    for steps, expected in (34, 1), (35, 0.5), (57, 0.5), (58, 0):
        driven = going(-20, 0, 10)
        driven[:steps, 1] = -2
        assert scored(episode, driven).values[MULTIPLE_LANES] == expected


def test_terms_that_the_map_cannot_support_are_absent():
    fast = going(0, 0, 11.115)
    assert scored(scene(fast)).values[SPEED_LIMIT] == pytest.approx(1 - 0.5 * 101 / 100)
    found = scored(scene(fast, road_map=junction(np.nan)))
    assert [name for name in TERMS if math.isnan(found.values[name])] == [SPEED_LIMIT]
    assert found.score == pytest.approx((5 * 100 / 101 + 11) / 16)
    empty = RoadMap("empty", [], np.zeros(0, np.uint8), Shapes.of_chains([]))
    bare = scored(scene(fast, road_map=empty))
    absent = {name for name, value in bare.values.items() if math.isnan(value)}
    assert absent == {DAC, DDC, SPEED_LIMIT, MULTIPLE_LANES} and bare.score == found.score


@pytest.mark.parametrize(
    ("scooter", "step", "side", "at_fault"),
    [
        (going(14.25, 0, 5), 21, "front", True),
        (going(-10.25, 0, 15), 17, "rear", False),
        (going(1, -3, 10, 1) * [1, 1, 0, 1, 1] + [0, 0.05, 0, 0, 0], 17, "lateral", False),
    ],
)
def test_contacts_with_a_scooter(scooter, step, side, at_fault):
    found = scored(scene(CRUISE, scooter, kinds=[TWO_WHEELER]))
    assert found.contacts == [(step, 0, f"active_{side}_collision", at_fault, side)]
    assert [name for name in VRU_SIDES if found.values[name]] == [f"vru_{side}"]
    assert (found.values[AT_FAULT], found.values[COLLISIONS]) == (at_fault, not at_fault)
    assert (found.steps[COLLISIONS], found.steps[TTC]) == ((21, 12) if at_fault else (-1, -1))
    assert found.causes == ({COLLISIONS: "object 0", TTC: "object 0"} if at_fault else {})


@pytest.mark.parametrize("traffic", ["replay", "nuplan", "sound"])
def test_scenes_with_little_in_them(traffic):
    unknown = going(30, 0, 10) * [1, 1, 1, np.nan, np.nan]
    episodes = [scene(CRUISE), scene(CRUISE, steps=2), scene(CRUISE, unknown, steps=len(TIME_S))]
    empty, short, followed = drive_episodes(episodes, IdmPlanner(), traffic)
    assert empty.pose.shape == (101, 0, 3) and score_drive(empty).values[PROGRESS] > 0.9
    np.testing.assert_array_equal(short.states, empty.states[:1])
    assert np.isfinite(followed.pose).all() and not score_drive(followed).contacts
