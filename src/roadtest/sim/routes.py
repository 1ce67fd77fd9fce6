"""A logged route, repaired as PDM-Closed repairs it, and the lanes to follow along it."""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Container, Mapping
from typing import NamedTuple

import numpy as np
import shapely

from roadtest.base.arrays import F64, I64
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.angles import wrapped
from roadtest.kernels.gaps import Polygons, boundary_gap_m, encloses
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.rectangles import Rectangle
from roadtest.maps.lane_graph import Rows
from roadtest.maps.patch import as_polygons
from roadtest.model.road_map import BLOCK_LAYERS, Layer
from roadtest.sim.network import Network
from roadtest.sim.onward import route_lanes
from roadtest.sim.paths import poses_along
from roadtest.sim.searching import levels, way_to

_TOUCHING_M, _BESIDE_M, _ALIGNED_RAD = 1.0, 3.0, math.pi / 4
_LEVELS_BACK, _LEVELS_AHEAD, _JOINABLE_BLOCKS, _FOLLOWED_BLOCKS = 15, 30, 3, 30
_LOOP_M2 = 1.0
_BEYOND_M, _SPACING_M, _SMOOTHED_VERTICES = 150.0, 0.25, 6


class RouteLanes(NamedTuple):
    """The lanes of a route, as a kernel takes them."""

    rows: I64
    areas: Polygons
    line_start: I64
    line_m: F64

    @staticmethod
    def of(network: Network, blocks: I64) -> RouteLanes:
        lines = network.graph.lines
        return RouteLanes(
            network.graph.edges_of(blocks), network.areas, lines.shape_start, lines.points_m
        )


def way_from(network: Network, logged: I64, ego: F64, box: Rectangle) -> tuple[I64, F64]:
    """The route's blocks, and (P, 3) poses of the centre line: none if there is no lane."""
    graph, derived = network.graph, network.road_map.blocks_derived
    route = logged if derived and len(logged) else _repaired(network, logged, ego)
    lanes = RouteLanes.of(network, route)
    if not len(lanes.rows):
        return route, np.empty((0, 3))
    if not derived:
        way = _lanes_to_follow(network, route, current_lane(lanes, ego, box))
        return route, poses_along(graph.lines, way)
    # PDM's own rules count on nuPlan's maps: dense vertices, and roads between all connectors.
    way = np.array(route_lanes(graph, route, np.array([box.x, box.y, ego[2]]), _BEYOND_M))
    route = np.array(list(dict.fromkeys([*route.tolist(), *graph.block[way].tolist()])))
    return route, _evenly(Shapes.of_chains([graph.lines.take(way).points_m]))


def _evenly(line: Shapes) -> F64:
    """Poses as close as nuPlan's, with headings that turn gradually at the line's corners."""
    length_m = line.station_m[-1]
    at_m = np.linspace(0, length_m, int(length_m / _SPACING_M) + 2)
    x, y = (np.interp(at_m, line.station_m, axis) for axis in line.points_m.T)
    at = np.arange(len(at_m))
    back, on = np.maximum(at - _SMOOTHED_VERTICES, 0), np.minimum(at + _SMOOTHED_VERTICES, at[-1])
    return np.column_stack([x, y, np.arctan2(y[on] - y[back], x[on] - x[back])])


def _repaired(network: Network, logged: I64, pose: F64) -> I64:
    """Blocks that reach back to the rear axle, with gaps filled, up to where they cross."""
    route = list(dict.fromkeys(logged.tolist()))
    start, here = _blocks_at(network, pose, route)
    if not route:
        route = here and [start]
    elif here and start not in route:
        if way := _shortest_way(network.graph.predecessors, route[0], here, _LEVELS_BACK):
            route = way[:0:-1] + route
        elif way := _shortest_way(
            network.graph.successors, start, route[:_JOINABLE_BLOCKS], _LEVELS_AHEAD
        ):
            route = way + route[route.index(way[-1]) + 1 :]
    filled = route[:1]
    for before, block in zip(route, route[1:]):
        filled += _shortest_way(network.graph.successors, before, [block], _LEVELS_AHEAD)[1:-1]
        filled.append(block)
    return np.array(list(dict.fromkeys(filled[: _loop_start(network, filled)])), np.int64)


def _blocks_at(network: Network, pose: F64, route: list[int]) -> tuple[int, list[int]]:
    """The likeliest block for a vehicle to be in, and all that are likely."""
    x, y, heading = pose[:3].tolist()
    blocks = network.around(x, y, _TOUCHING_M, BLOCK_LAYERS)
    if not len(blocks):
        point, layers = Rectangle(x, y, 1.0, 0.0, 0.0, 0.0), map(network.rows_of, BLOCK_LAYERS)
        blocks = np.array([network.nearest(rows, point) for rows in layers if len(rows)], np.int64)
    lanes = RouteLanes.of(network, blocks)
    away_m, error_rad = np.empty((2, len(lanes.rows)))
    _fit(lanes, x, y, heading, away_m, error_rad)
    block = network.graph.block[lanes.rows]
    likely = (away_m < _BESIDE_M) & (error_rad < _ALIGNED_RAD)
    for kept in (likely & np.isin(block, route), likely, away_m >= 0):
        if kept.any():
            return int(block[kept][away_m[kept].argmin()]), block[kept].tolist()
    return -1, []


def _shortest_way(
    links: Mapping[int, Rows], start: int, goals: Container[int], most: int
) -> list[int]:
    """At most that many blocks from the start to a goal, or none."""
    parent: dict[int, int] = {}
    search = levels(start, lambda at: (row for row in links[at] if row not in parent))
    for level in itertools.islice(search, most):
        parent.update(level.parent)
        for goal in level.rows:
            if goal in goals:
                return way_to(goal, parent)
    return []


def _loop_start(network: Network, route: list[int]) -> int:
    """Where a road connector first overlaps an earlier one, or else the route's length."""
    road_map, blocks = network.road_map, np.array(route, np.int64)
    places = np.flatnonzero(road_map.layer[blocks] == Layer.ROAD_CONNECTOR)
    bounds_m = road_map.areas.bounds_m[blocks[places]]
    reach = (bounds_m[:, None, :2] < bounds_m[:, 2:]).all(axis=-1)
    later, earlier = np.nonzero(np.tril(reach & reach.T, -1))
    if not len(later):
        return len(route)
    polygons = shapely.make_valid(as_polygons(road_map.areas.take(blocks[places])))
    loops = shapely.area(shapely.intersection(polygons[later], polygons[earlier])) > _LOOP_M2
    return int(places[later[loops]].min(initial=len(route)))


def _lanes_to_follow(network: Network, route: I64, start: int) -> I64:
    """The shortest way along the route without a change of lane, or else the one of most lanes."""
    goal = route[route.tolist().index(network.graph.block[start]) :][:_FOLLOWED_BLOCKS][-1]
    lanes = network.graph.edges_of(route)
    length_m = dict(zip(lanes.tolist(), network.graph.length_m[lanes].tolist()))
    # A lane costs the same from anywhere, so the first way found to it is the shortest.
    parent, queue, end, most = {start: start}, [(1.0, 0, 1, start)], start, 0
    while queue:
        cost_m, _, count, lane = heapq.heappop(queue)
        if count > most or network.graph.block[lane] == goal:
            end, most = lane, count
        if network.graph.block[lane] == goal:
            break
        for row in network.graph.successors[lane]:
            if row in length_m and row not in parent:
                parent[row] = lane
                heapq.heappush(queue, (cost_m + length_m[row], len(parent), count + 1, row))
    return np.array(way_to(end, parent), np.int64)


@inlined
def _nearest_vertex(
    lanes: RouteLanes, lane: int, x: float, y: float, heading: float
) -> tuple[float, float]:
    """How far away it is, and how far the lane's heading there is from the one given."""
    line, last = lanes.line_m, lanes.line_start[lane + 1] - 1
    least, nearest = math.inf, last
    for at in range(lanes.line_start[lane], last + 1):
        square = (line[at, 0] - x) ** 2 + (line[at, 1] - y) ** 2
        if square < least:
            least, nearest = square, at
    at = min(nearest, last - 1)
    along = math.atan2(line[at + 1, 1] - line[at, 1], line[at + 1, 0] - line[at, 0])
    return math.sqrt(least), abs(wrapped(along - heading))


@kernel
def _fit(
    lanes: RouteLanes, x: float, y: float, heading: float, away_m: F64, error_rad: F64
) -> None:
    for at in range(len(away_m)):
        away_m[at], error_rad[at] = _nearest_vertex(lanes, lanes.rows[at], x, y, heading)


@kernel
def current_lane(lanes: RouteLanes, ego: F64, box: Rectangle) -> int:
    """The best aligned that holds the axle, else one that holds the centre, else the nearest."""
    found, least = lanes.rows[0], math.inf
    for lane in lanes.rows:
        if encloses(lanes.areas, lane, ego[0], ego[1]):
            error_rad = _nearest_vertex(lanes, lane, ego[0], ego[1], ego[2])[1]
            if error_rad < least:
                found, least = lane, error_rad
    for lane in lanes.rows[: len(lanes.rows) if math.isinf(least) else 0]:
        if encloses(lanes.areas, lane, box.x, box.y):
            return int(lane)
        away_m = boundary_gap_m(box, lanes.areas, lane, least)
        if away_m < least:
            found, least = lane, away_m
    return int(found)
