"""From a vehicle's path to the lanes that it took."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from roadtest.base.arrays import F64, I64, Mask
from roadtest.base.errors import InputError
from roadtest.kernels.angles import cos_sin
from roadtest.kernels.jit import kernel
from roadtest.kernels.polylines import locate, project
from roadtest.maps.lane_graph import LaneGraph, graph_of
from roadtest.model.road_map import RoadMap

# A pose is on a lane if it is this near to the centre line, and this well aligned with it.
_REACH_M, _ALIGNED = 5.0, math.cos(math.radians(65))
_STEP_M = 1.0
# Costs, in square metres away from a centre line.
_OFF_LANES, _PER_TURN, _ONWARD, _LANE_CHANGE, _JUMP = 40.0, 20.0, 0.01, 8.0, 40.0


def on_lanes(road_map: RoadMap, pose: F64) -> Mask:
    """Whether each of (N, 3) poses is near a lane for cars that runs its way."""
    graph, found = graph_of(road_map), np.zeros(len(pose), np.bool_)
    for first in range(0, len(pose), 256):
        found[first : first + 256] = np.isfinite(_fits(graph, pose[first : first + 256])[1]).any(1)
    return found


def lanes_along(road_map: RoadMap, pose: ArrayLike) -> I64:
    """The rows of the lanes that (T, 3) poses drive through, in order.

    They are the likeliest sequence as a whole, which follows links and changes lane seldom.
    Poses that are NaN or off the lanes add nothing.
    """
    path = np.asarray(pose, np.float64)
    if path.ndim != 2 or path.shape[1] != 3:
        raise InputError(f"The poses have the shape {path.shape}. Give (T, 3): x, y and heading.")
    graph, path = graph_of(road_map), path[np.isfinite(path).all(axis=1)]
    # A pose for each metre, so that a wait counts for no more than a drive past.
    metres = np.cumsum(np.hypot(*np.diff(path[:, :2], axis=0, prepend=path[:1, :2]).T)) // _STEP_M
    near, cost = _fits(graph, path[np.diff(metres, prepend=-1) > 0])
    met = np.isfinite(cost).any(axis=0)
    lanes = near[met].tolist()
    if not lanes:
        return np.empty(0, np.int64)
    column, change = (
        {lane: at for at, lane in enumerate(lanes)},
        np.full((len(lanes) + 1,) * 2, _JUMP),
    )
    sides = [links for links in (road_map.left_neighbors, road_map.right_neighbors) if links]

    def beside(lanes: Iterable[int]) -> list[int]:
        return _real(
            graph, [row for lane in lanes for side in sides for row in side[lane].tolist()]
        )

    for at, lane in enumerate(lanes):
        ahead = _just_ahead(graph, lane)
        aside = beside([lane, *ahead])
        aside += [other for one in beside([lane]) for other in graph.successors[one]]
        for others, price in (aside, _LANE_CHANGE), (ahead, _ONWARD), ([lane], 0.0):
            change[[column[other] for other in others if other in column], at] = price
    change[-1, -1] = 0
    cost = np.column_stack([cost[:, met], np.full(len(cost), _OFF_LANES)])
    chosen = np.empty(len(cost), np.int64)
    _cheapest_way(np.ascontiguousarray(cost), change, np.empty(cost.shape, np.int64), chosen)
    driven: list[int] = []
    for lane in [lanes[at] for at in chosen.tolist() if at < len(lanes)]:
        if not driven or lane != driven[-1]:
            driven += _just_ahead(graph, driven[-1]).get(lane, [lane]) if driven else [lane]
    return np.array(driven, np.int64)


def _real(graph: LaneGraph, rows: Iterable[int]) -> list[int]:
    return [row for row in rows if graph.length_m[row] > 0]


def _just_ahead(graph: LaneGraph, lane: int) -> dict[int, list[int]]:
    """The way to each lane that the next pose may be on, since a short one can be passed over."""
    ways = {after: [after] for after in _real(graph, graph.successors[lane])}
    for after in list(ways):
        if graph.length_m[after] < 4 * _STEP_M:
            ways = {later: [after, later] for later in _real(graph, graph.successors[after])} | ways
    return ways


def _fits(graph: LaneGraph, pose: F64) -> tuple[I64, F64]:
    """The C lanes near (T, 3) poses, and (T, C) costs: infinity where a pose is not on one."""
    low_m = pose[:, :2].min(axis=0, initial=np.inf) - _REACH_M
    high_m = pose[:, :2].max(axis=0, initial=-np.inf) + _REACH_M
    lines, bounds_m = graph.lines, graph.lines.bounds_m
    within = ((bounds_m[:, :2] < high_m) & (bounds_m[:, 2:] > low_m)).all(1)
    near = np.flatnonzero(within & (graph.length_m > 0))
    cost = np.full((len(pose), len(near)), np.inf)
    arrays = lines.points_m, lines.station_m, lines.shape_start, bounds_m
    _fit(*arrays, near, np.ascontiguousarray(pose), cost)
    return near, cost


@kernel
def _fit(
    points_m: F64, station_m: F64, start: I64, bounds_m: F64, near: I64, pose: F64, cost: F64
) -> None:
    for step in range(len(pose)):
        x, y = pose[step, 0], pose[step, 1]
        cos, sin = cos_sin(pose[step, 2])
        for at in range(len(near)):
            box_m = bounds_m[near[at]]
            if max(box_m[0] - x, box_m[1] - y, x - box_m[2], y - box_m[3]) > _REACH_M:
                continue
            first, last = start[near[at]], start[near[at] + 1] - 1
            along_m, away_m = project(points_m, station_m, first, last, x, y)
            back = locate(station_m, first, last, along_m - 0.5)[0]
            front = locate(station_m, first, last, along_m + 0.5)[0] + 1
            dx, dy = points_m[front, 0] - points_m[back, 0], points_m[front, 1] - points_m[back, 1]
            agreement = (dx * cos + dy * sin) / math.sqrt(dx * dx + dy * dy)
            if away_m <= _REACH_M and agreement > _ALIGNED:
                cost[step, at] = away_m * away_m + _PER_TURN * (1 - agreement)


@kernel
def _cheapest_way(cost: F64, change: F64, before: I64, chosen: I64) -> None:
    """Viterbi's algorithm. `change[to, from]` is a price, and `cost` becomes the running total."""
    steps, states = cost.shape
    for step in range(1, steps):
        for state in range(states):
            least, before[step, state] = math.inf, state
            for earlier in range(states if cost[step, state] < math.inf else 0):
                if cost[step - 1, earlier] + change[state, earlier] < least:
                    least = cost[step - 1, earlier] + change[state, earlier]
                    before[step, state] = earlier
            cost[step, state] += least
    chosen[-1] = 0
    for state in range(states):
        if cost[-1, state] < cost[-1, chosen[-1]]:
            chosen[-1] = state
    for step in range(steps - 1, 0, -1):
        chosen[step - 1] = before[step, chosen[step]]
