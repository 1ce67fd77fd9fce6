"""The terms that the map decides: drivable area, direction, lane keeping, lights and progress."""

from __future__ import annotations

import math

import numpy as np

from roadtest.base.arrays import F64, I32, Mask
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.grid import (
    Grid,
    Window,
    holder,
    index_shapes,
    is_inside,
    is_near,
    polygon_met,
)
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.polylines import project
from roadtest.kernels.rectangles import Rectangle, corner
from roadtest.metrics.driving.footprints import Footprints, ego_box
from roadtest.metrics.driving.rules import Rules
from roadtest.model.road_map import Layer, RoadMap
from roadtest.model.scenario import Signals

DRIVABLE, LANE, ON_ROUTE, INTERSECTION = 1, 2, 4, 8
MARKS = np.zeros(len(Layer), np.uint8)
MARKS[[Layer.ROAD, Layer.CAR_PARK, Layer.DRIVABLE]] = DRIVABLE  # A lane by itself does not count.
MARKS[[Layer.LANE, Layer.CONNECTOR]] = LANE
MARKS[Layer.INTERSECTION] = DRIVABLE | INTERSECTION

_DIRECTION_S, _DIRECTION_HALF_M, _DIRECTION_ZERO_M = 1.0, 2.0, 6.0
_LANE_KEEPING_S, _LANE_KEEPING_M = 2.0, 0.5
_ONE_MARK = np.ones(1, np.uint8)


def index_road(road_map: RoadMap, on_route: Mask, window: Window, cell_m: float) -> Grid:
    marks = MARKS[road_map.layer]
    marks[on_route & (marks == LANE)] = LANE | ON_ROUTE
    return index_shapes(road_map.areas, marks, window, cell_m)


@inlined
def is_off_road(road: Grid, box: Rectangle) -> bool:
    for which in range(4):
        x, y = corner(box, which)
        if not is_inside(road, x, y, DRIVABLE):
            return True
    return False


@inlined
def is_in_several_lanes(road: Grid, box: Rectangle) -> bool:
    """Several lanes hold a corner and none holds all four, as is the case at every joint."""
    seen, several = -1, False
    for which in range(4):
        x, y = corner(box, which)
        lane = len(road.marks)
        while True:
            lane = holder(road, x, y, LANE, lane)
            if lane < 0:
                break
            several |= seen >= 0 and lane != seen
            seen, held = lane, 1
            while which == 0 and held < 4:
                other_x, other_y = corner(box, held)
                if holder(road, other_x, other_y, LANE, lane + 1) != lane:
                    break
                held += 1
            if held == 4:
                return False
    return several


def step_flags(road: Grid, ego: Footprints) -> Mask:
    """(3, T, K): in several lanes, off the road, and off the route."""
    flags = np.empty((3, *ego.x.shape), np.bool_)
    _step_flags(road, ego, flags)
    return flags


@kernel
def _step_flags(road: Grid, ego: Footprints, flags: Mask) -> None:
    for plan in range(flags.shape[2]):
        for step in range(flags.shape[1]):
            box = ego_box(ego, step, plan)
            flags[0, step, plan] = is_in_several_lanes(road, box)
            flags[1, step, plan] = is_off_road(road, box)
            flags[2, step, plan] = not is_inside(road, box.x, box.y, ON_ROUTE)


def leaves_road(road: Grid, ego: Footprints) -> I32:
    failed = no_failures(ego)
    _leaves_road(road, ego, failed)
    return failed


@kernel
def _leaves_road(road: Grid, ego: Footprints, failed: I32) -> None:
    for plan in range(len(failed)):
        for step in range(ego.x.shape[0]):
            if is_off_road(road, ego_box(ego, step, plan)):
                failed[plan] = step
                break


def driving_direction(road: Grid, ego: Footprints, step_s: float, rules: Rules) -> tuple[F64, I32]:
    """1, 0.5 or 0 by the most distance covered off the route in a second and one step more.

    Despite the term's name, the direction plays no part.
    """
    worst_m, failed = np.zeros(ego.x.shape[1]), no_failures(ego)
    allowed = ON_ROUTE | INTERSECTION if rules.free_in_intersections else ON_ROUTE
    window = 0 if rules.unbroken_direction else int(_DIRECTION_S / step_s) + 1
    _off_route(road, ego, allowed, window, np.zeros(len(ego.x)), worst_m, failed)
    return 0.5 * (worst_m < _DIRECTION_HALF_M) + 0.5 * (worst_m < _DIRECTION_ZERO_M), failed


@kernel
def _off_route(
    road: Grid, ego: Footprints, allowed: int, window: int, total_m: F64, worst_m: F64, failed: I32
) -> None:
    for plan in range(len(failed)):
        last_on_route = 0
        for step in range(1, len(total_m)):
            x, y = ego.x[step, plan], ego.y[step, plan]
            total_m[step] = total_m[step - 1]
            if is_inside(road, x, y, allowed):
                last_on_route = step
                continue
            dx, dy = x - ego.x[step - 1, plan], y - ego.y[step - 1, plan]
            total_m[step] += math.sqrt(dx * dx + dy * dy)
            since = max(step - window, 0) if window else last_on_route
            worst_m[plan] = max(worst_m[plan], total_m[step] - total_m[since])
            if failed[plan] < 0 and worst_m[plan] >= _DIRECTION_HALF_M:
                failed[plan] = step
            if worst_m[plan] >= _DIRECTION_ZERO_M:
                break


def leaves_lane(
    road: Grid, center_line: Shapes, ego: Footprints, window: Window, step_s: float
) -> I32:
    """Two seconds on end away from the centre line. Intersections neither count nor reset."""
    line = index_shapes(
        center_line, _ONE_MARK, window, road.cell_m, reach_m=_LANE_KEEPING_M, polygons=False
    )
    failed = no_failures(ego)
    _leaves_lane(road, line, ego, math.ceil(_LANE_KEEPING_S / step_s), failed)
    return failed


@kernel
def _leaves_lane(road: Grid, line: Grid, ego: Footprints, limit: int, failed: I32) -> None:
    steps = ego.x.shape[0]
    for plan in range(len(failed)):
        # Look backwards from the first step that could fail, since one good step clears the rest.
        known, away = 0, 0  # `away` of the steps before `known` count.
        while away < limit and known + limit - away <= steps:
            end, added = known + limit - away, 0
            for step in range(end - 1, known - 1, -1):
                x, y = ego.x[step, plan], ego.y[step, plan]
                if not is_inside(road, x, y, INTERSECTION):
                    if is_near(line, x, y, _LANE_KEEPING_M):
                        away = 0
                        break
                    added += 1
            known, away = end, away + added
        if away >= limit:
            failed[plan] = known - 1


def runs_red_light(signals: Signals, ego: Footprints, window: Window) -> tuple[I32, I32]:
    """The step at which the box meets an area whose light is red, moving or not, and the signal."""
    failed, signal = no_failures(ego), no_failures(ego)
    if len(signals.ids):
        marks = np.ones(len(signals.ids), np.uint8)
        areas = index_shapes(signals.areas, marks, window, 2.0, reach_m=ego.radius_m)
        _runs_red_light(areas, signals.red, ego, failed, signal)
    return failed, signal


@kernel
def _runs_red_light(areas: Grid, red: Mask, ego: Footprints, failed: I32, signal: I32) -> None:
    for plan in range(len(failed)):
        for step in range(min(ego.x.shape[0], len(red))):
            signal[plan] = polygon_met(areas, ego_box(ego, step, plan), red[step])
            if signal[plan] >= 0:
                failed[plan] = step
                break


def progress_m(center_line: Shapes, ego: Footprints) -> F64:
    """How far the box's centre gets along the line, and at least 0. All plans start alike."""
    gained_m = np.empty(ego.x.shape[1])
    _progress(center_line.points_m, center_line.station_m, ego, gained_m)
    return gained_m


@kernel
def _progress(points: F64, station_m: F64, ego: Footprints, gained_m: F64) -> None:
    last, start_m = len(points) - 1, 0.0
    for plan in range(-1, len(gained_m)):
        at = (0, 0) if plan < 0 else (len(ego.x) - 1, plan)
        reached_m = project(points, station_m, 0, last, ego.x[at], ego.y[at])[0]
        if plan < 0:
            start_m = reached_m
        else:
            gained_m[plan] = max(reached_m - start_m, 0.0)


def no_failures(ego: Footprints) -> I32:
    return np.full(ego.x.shape[1], -1, np.int32)
