"""PDM-Closed's proposals: an IDM drive at each of several speeds along each of several paths."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.kernels.angles import wrapped
from roadtest.kernels.gaps import (
    Polygons,
    bounding_box,
)
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.polylines import between, locate, project
from roadtest.kernels.rectangles import Rectangle, rectangle_at, seen_from, slid
from roadtest.kernels.tree_order import Tree
from roadtest.model.resampling import STEP_S
from roadtest.model.scenario import HEADING, VX, Vehicle, X, Y
from roadtest.sim.corridors import NO_POLYGON, gap_within_m
from roadtest.sim.idm import Driver, idm_acceleration
from roadtest.sim.planners.pdm.corridor import (
    Corridor,
    corridor_along,
    meets_box,
    meets_light,
    vertices_beside,
)
from roadtest.sim.planners.pdm.forecast import (
    HELD_STEPS,
    Forecast,
    RouteLights,
    box_at,
    rank_obstacles,
)
from roadtest.sim.planners.pdm.settings import Settings

_LEAST_STATION_M = 1e-5
_START, _STATION, _SPEED, _LEAD_STATION, _LEAD_SPEED, _LEAD_REAR = range(6)


class Proposals(NamedTuple):
    """K proposals, path by path, and room to find their leaders."""

    vertices: F64  # (P, V, 3) with continuous headings
    station_m: F64  # (P, V)
    speed_shares: F64
    pose: F64  # (3, T, K)
    state: F64  # (K, 6)
    segment: I64  # (K,) of its path
    obstacle: I64  # Those that may be in the corridor: objects, then lights, which count from -1.
    beside: I64  # (N, 2) the first and last vertex between which each can project
    obstacle_m: F64  # The station of each, or NaN while it is outside the corridor.
    clear_m: F64  # (P, S, 2) a stretch of each path that is known to keep clear of each light
    tree: Tree

    @staticmethod
    def along(center: F64, settings: Settings, steps: int, objects: int, lights: int) -> Proposals:
        left = np.column_stack([-np.sin(center[:, 2]), np.cos(center[:, 2]), np.zeros(len(center))])
        vertices = center + np.array(settings.offsets_m, np.float64)[:, None, None] * left
        vertices[..., HEADING] = np.unwrap(center[:, HEADING])
        dx, dy = (np.diff(vertices[..., axis], prepend=vertices[:, :1, axis]) for axis in (X, Y))
        count, most = len(vertices) * len(settings.speed_shares), objects + lights
        return Proposals(
            vertices,
            np.cumsum(np.sqrt(dx * dx + dy * dy), axis=1),
            np.array(settings.speed_shares, np.float64),
            np.empty((3, steps + 1, count)),
            np.empty((count, 6)),
            np.empty(count, np.int64),
            np.empty(most, np.int64),
            np.empty((most, 2), np.int64),
            np.empty(most),
            np.zeros((len(vertices), lights, 2)),
            Tree.empty(most),
        )


class Situation(NamedTuple):
    """All that proposals are made for, and stays the same through an episode."""

    forecast: Forecast
    lights: RouteLights
    areas: Polygons
    vehicle: Vehicle
    driver: Driver


@inlined
def _swept(forecast: Forecast, other: int, first_step: int, last_step: int) -> Rectangle:
    box, end = box_at(forecast, other, first_step), box_at(forecast, other, last_step)
    ahead_m, left_m = seen_from(box, end.x, end.y)
    length_m, width_m = box.half_length + abs(ahead_m) / 2, box.half_width + abs(left_m) / 2
    x, y = (box.x + end.x) / 2, (box.y + end.y) / 2
    return Rectangle(x, y, box.cos, box.sin, length_m + 1e-6, width_m + 1e-6)


@inlined
def _place(found: Proposals, path: int, plan: int, step: int) -> None:
    vertices, station_m, segment = found.vertices[path], found.station_m[path], found.segment[plan]
    # At a joint, where the heading jumps, the earlier lane has it.
    at_m = max(found.state[plan, _STATION], _LEAST_STATION_M)
    while segment < len(station_m) - 2 and station_m[segment + 1] < at_m:
        segment += 1
    while station_m[segment] >= at_m:
        segment -= 1
    found.segment[plan], share = locate(station_m, segment, segment + 1, at_m)
    found.pose[X, step, plan] = between(vertices, segment, share, X)
    found.pose[Y, step, plan] = between(vertices, segment, share, Y)
    found.pose[HEADING, step, plan] = wrapped(between(vertices, segment, share, HEADING))


@inlined
def _leader(
    situation: Situation, found: Proposals, count: int, step: int, plan: int, ranked: bool
) -> tuple[float, float, bool]:
    """The gap to the nearest obstacle ahead, or infinity, and its speed, or NaN for a light.

    Also whether the step's obstacles are ranked by now. Ties are common, at 0.
    """
    forecast, lights, areas, vehicle, _ = situation
    nearest_m, lead_mps, leader, rank = math.inf, math.nan, 0, found.tree.rank
    for at in range(count):
        if not found.obstacle_m[at] > found.state[plan, _STATION]:
            continue
        if math.isinf(nearest_m):
            ego = rectangle_at(found.pose[:, step - 1, plan], vehicle.length_m, vehicle.width_m)
            ego = slid(ego, vehicle.center_m, ego.half_length)
        other = found.obstacle[at]
        area = lights.area[-1 - other] if other < 0 else NO_POLYGON
        box = bounding_box(areas, area) if other < 0 else box_at(forecast, other, step)
        ahead_m, left_m = seen_from(box, ego.x, ego.y)
        reach_m = nearest_m + ego.half_length + ego.half_width
        if abs(ahead_m) > reach_m + box.half_length or abs(left_m) > reach_m + box.half_width:
            continue
        gap_m = gap_within_m(ego, box, areas, area, nearest_m)
        wins = gap_m < nearest_m
        if gap_m == nearest_m:
            if not ranked:
                rank_obstacles(forecast, lights, areas, step, found.tree)
            ranked, wins = True, rank[_leaf(lights, other)] < rank[_leaf(lights, leader)]
        if wins:
            nearest_m, lead_mps, leader = gap_m, math.nan, other
            if other >= 0:
                lead_mps = forecast.speed_mps[other] * (box.cos * ego.cos + box.sin * ego.sin)
    return nearest_m, lead_mps, ranked


@inlined
def _leaf(lights: RouteLights, other: int) -> int:
    return lights.leaf[-1 - other] if other < 0 else other


@inlined
def _find_obstacles(
    situation: Situation, found: Proposals, corridor: Corridor, path: int, steps: tuple[int, int]
) -> int:
    count, lights = 0, situation.lights
    for other in range(situation.forecast.counts[0]):
        swept = _swept(situation.forecast, other, steps[0], steps[1])
        if meets_box(corridor, swept, situation.areas):
            size_m = situation.forecast.size_lw_m[other]
            reach_m = (size_m[0] + size_m[1]) / 2 + 2 * corridor.course.half_width_m
            found.obstacle[count] = other
            found.beside[count, 0], found.beside[count, 1] = vertices_beside(
                corridor, swept, reach_m
            )
            count += 1
    for light in range(len(lights.area)):
        holds = lights.red[light] and not lights.entered[light]
        if holds and meets_light(
            corridor, situation.areas, lights.area[light], found.clear_m[path, light]
        ):
            found.obstacle[count] = -1 - light
            found.beside[count, 0], found.beside[count, 1] = 0, len(corridor.course.points) - 1
            count += 1
    return count


@inlined
def _locate_obstacles(
    situation: Situation, found: Proposals, corridor: Corridor, count: int, step: int, again: bool
) -> None:
    points, station_m = corridor.course.points, corridor.course.station_m
    for at in range(count):
        other, first, last = found.obstacle[at], found.beside[at, 0], found.beside[at, 1]
        if again and (other < 0 or situation.forecast.speed_mps[other] == 0):
            continue
        if other < 0:
            x, y = (
                situation.lights.center_m[-1 - other, 0],
                situation.lights.center_m[-1 - other, 1],
            )
        else:
            box = box_at(situation.forecast, other, step)
            x, y, found.obstacle_m[at] = box.x, box.y, math.nan
            if not meets_box(corridor, box, situation.areas):
                continue
        found.obstacle_m[at] = project(points, station_m, first, last, x, y)[0]


@kernel
def propose(
    situation: Situation,
    found: Proposals,
    ego: F64,
    limit_mps: float,
    plans: tuple[int, int],
    steps: tuple[int, int],
) -> None:
    """Drive a range of the proposals from one step, which is 0 or where they are, to another."""
    speeds, vehicle, fastest_mps = len(found.speed_shares), situation.vehicle, 0.0
    for share in found.speed_shares:
        fastest_mps = max(fastest_mps, share * limit_mps)
    for path in range(plans[0] // speeds, (plans[1] - 1) // speeds + 1):
        first, end = max(plans[0], path * speeds), min(plans[1], (path + 1) * speeds)
        vertices, station_m = found.vertices[path], found.station_m[path]
        last = len(station_m) - 1
        if steps[0] == 0:
            start_m = project(vertices, station_m, 0, last, ego[X], ego[Y])[0]
            for plan in range(first, end):
                state = found.state[plan]
                state[_START], state[_STATION], state[_SPEED] = start_m, start_m, ego[VX]
                # Until the first look, the leader stands at the start: each proposal brakes once.
                state[_LEAD_STATION] = state[_LEAD_SPEED] = state[_LEAD_REAR] = 0.0
                found.segment[plan] = locate(station_m, 0, last, start_m)[0]
                _place(found, path, plan, 0)
        long_m = fastest_mps * (found.pose.shape[1] - 1) * STEP_S
        corridor = corridor_along(
            vertices, station_m, found.state[first, _START], long_m, vehicle.width_m / 2
        )
        count, again = _find_obstacles(situation, found, corridor, path, steps), False
        for step in range(steps[0] + 1, steps[1] + 1):
            if step % HELD_STEPS == 0:
                _locate_obstacles(situation, found, corridor, count, step, again)
                again, ranked = True, False
                # PDM does not clear these two between the speeds of a path.
                lead_mps, rear_m = 0.0, 0.0
                for plan in range(first, end):
                    state = found.state[plan]
                    gap_m, speed_mps, ranked = _leader(situation, found, count, step, plan, ranked)
                    state[_LEAD_STATION] = state[_STATION] + gap_m
                    if math.isinf(gap_m):
                        state[_LEAD_STATION], rear_m = station_m[last], vehicle.length_m / 2
                    lead_mps = lead_mps if math.isnan(speed_mps) else speed_mps
                    state[_LEAD_SPEED], state[_LEAD_REAR] = lead_mps, rear_m
            for plan in range(first, end):
                state = found.state[plan]
                wanted_mps = found.speed_shares[plan - path * speeds] * limit_mps
                gap_m = state[_LEAD_STATION] - state[_STATION] - state[_LEAD_REAR]
                change = idm_acceleration(
                    situation.driver, state[_SPEED], wanted_mps, gap_m, state[_LEAD_SPEED]
                )
                state[_STATION] += STEP_S * state[_SPEED]
                state[_SPEED] += STEP_S * change
                _place(found, path, plan, step)
