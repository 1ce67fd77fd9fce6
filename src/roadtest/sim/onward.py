"""Which lanes to follow: along a route, and on from the end of one."""

from __future__ import annotations

import itertools
import math

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.kernels.angles import wrapped
from roadtest.kernels.gaps import Polygons, polygon_gap_m
from roadtest.kernels.rectangles import Rectangle
from roadtest.maps.lane_graph import LaneGraph
from roadtest.sim.searching import levels, way_to

_METRES_PER_RAD = 4.0  # What a wrong heading costs in choosing a lane.
_MOST_LANES = 1000


def nuplan_lanes(graph: LaneGraph, route: I64, box: Rectangle) -> list[int]:
    """As nuPlan's IDM planner searches: without a change of lane, and a level for each block."""
    lanes = graph.edges_of(route)
    near = [lane for block in route[:2] for lane in lanes[graph.block[lanes] == block].tolist()]
    if not near:
        return []
    [holders], areas = graph.holders(np.array([box[:2]])), Polygons.of(graph.areas)
    start = next(filter(holders.__contains__, near), None)
    if start is None:
        start = min(near, key=lambda lane: polygon_gap_m(box, areas, lane))
    depth = len(route) - int(len(route) > 1 and graph.block[start] == route[1])
    allowed = set(lanes.tolist())
    search = levels(start, lambda at: filter(allowed.__contains__, graph.successors[at]))
    found = list(itertools.islice(search, depth + 1))
    way = [found[-1].last]
    if len(found) >= depth and (
        goals := [lane for lane in found[depth - 1].rows if graph.block[lane] == route[-1]]
    ):
        way, found = goals[:1], found[:depth]
    for level in found[:0:-1]:  # A lane may be in several.
        way.append(level.parent[way[-1]])
    return way[::-1]


def route_lanes(graph: LaneGraph, route: I64, pose: F64, beyond_m: float) -> list[int]:
    """From the route's lane that suits a pose best, as far along the route as lanes are linked.

    From the route's end they go straight on, as they do on maps where a link may be missing.
    """
    lanes = graph.edges_of(route)
    if not len(lanes):
        return []
    start = int(lanes[misfit_m(graph, lanes, pose).argmin()])
    place = {block: at for at, block in enumerate(route.tolist())}
    reached = {lane: place[block] for lane, block in zip(lanes.tolist(), graph.block[lanes])}
    parent, queue = {start: start}, [start]
    for at in queue:
        for lane in graph.successors[at]:
            if lane in reached and lane not in parent:
                parent[lane] = at
                queue.append(lane)
    way = way_to(max(queue, key=reached.__getitem__), parent)
    dead_end = graph.like_nuplan and graph.block[way[-1]] != route[-1]
    way += [] if dead_end else straight_on(graph, way[-1], beyond_m)
    return way if graph.like_nuplan else before_loop(graph, way)


def before_loop(graph: LaneGraph, way: list[int]) -> list[int]:
    """Up to the lane that leads back into them: a place on a line of two laps has two stations."""
    for at, lane in enumerate(way[1:], 1):
        if not set(graph.successors[lane]).isdisjoint(way[: at + 1]):
            return way[:at]
    return way


def misfit_m(graph: LaneGraph, lanes: I64, pose: F64) -> F64:
    """How badly each lane suits a (3,) pose, or its own one: by distance and by heading."""
    pose = np.broadcast_to(pose, (len(lanes), 3))
    away_m, heading = graph.nearest_on(lanes, pose[:, :2])
    misfit: F64 = away_m + _METRES_PER_RAD * np.arccos(np.cos(heading - pose[:, 2]))
    return misfit


def straight_on(graph: LaneGraph, lane: int, length_m: float) -> list[int]:
    """The lanes after one that turn least, for that length or to the end of the map."""
    way: list[int] = []
    while length_m > 0 and len(way) < _MOST_LANES:
        onward = [edge for edge in graph.successors[lane] if edge in graph.edges]
        if not onward:
            break
        heading = _last_heading(graph, lane)
        lane = min(onward, key=lambda edge: abs(wrapped(_last_heading(graph, edge) - heading)))
        way.append(lane)
        length_m -= graph.length_m[lane]
    return way


def _last_heading(graph: LaneGraph, lane: int) -> float:
    end = graph.lines.shape_start[lane + 1]
    (x0, y0), (x1, y1) = graph.lines.points_m[end - 2 : end].tolist()
    return math.atan2(y1 - y0, x1 - x0)
