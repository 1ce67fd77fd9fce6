"""The terms that the map decides: drivable area, direction, progress and speed limit."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import shapely

from roadtest.base.arrays import F64, I64, Mask
from roadtest.geometry.plane import placed
from roadtest.geometry.shapes import Shapes
from roadtest.maps.batches import on_shapes
from roadtest.maps.lane_graph import LaneGraph, Rows, projected_m, stations_m

_TOLERANCE_M = 0.3
_BESIDE_M, _JITTER_M = 12.0, 0.2


def off_road(
    graph: LaneGraph, corners_m: F64, holders: Sequence[Rows], driven: Sequence[Rows]
) -> Mask:
    """The steps at which one of (n, 4, 2) corners is too far from all that may be driven on."""
    points_m, off = corners_m.reshape(-1, 2), np.zeros(len(corners_m), np.bool_)
    out = np.flatnonzero(
        [graph.surfaces.isdisjoint(areas) and graph.edges.isdisjoint(areas) for areas in holders]
    )
    if len(out):
        near = on_shapes(graph.areas, graph.drivable, points_m[out], _TOLERANCE_M)
        for corner in out[~near].tolist():
            step, point_m = corner // 4, points_m[corner]
            off[step] = off[step] or all(
                graph.distance_m(edge, point_m) >= _TOLERANCE_M for edge in driven[step]
            )
    return off


def moved_along_m(graph: LaneGraph, center_m: F64, driven: Sequence[Rows], window: int) -> F64:
    """At each step, the way made along the driven edges in it and in `window` steps before."""
    step = np.flatnonzero([len(edges) for edges in driven])
    edge = np.array([edges[0] for edges in driven if edges], np.int64)
    at_m, moved_m = stations_m(graph.lines, edge, center_m[step]), np.zeros(len(driven))
    # nuPlan measures from the second step on an edge, or from the start on the first one.
    measured = edge == np.append(edge[:1] if driven[0] else -1, edge[:-1])
    counts = measured[1:] & measured[:-1] & (at_m[1:] != 0)
    moved_m[step[1:]] = np.diff(at_m) * counts
    total_m = np.cumsum(moved_m)
    total_m[window + 1 :] = total_m[window + 1 :] - total_m[: -window - 1]
    return total_m


def route_of(graph: LaneGraph, driven: Sequence[Rows]) -> I64:
    """An edge for each block that the driver went through."""
    route: list[int] = []
    kept: Rows = ()
    for edges in driven:
        if edges and edges is not kept and set(kept).isdisjoint(edges):
            kept = edges
            if not route or graph.block[edges[0]] != graph.block[route[-1]]:
                route.append(edges[0])
    return np.array(route, np.int64)


def progress_m(graph: LaneGraph, route: I64, center_m: F64, holders: Sequence[Rows]) -> float:
    """Off the route's blocks nothing counts, and a return to them is credited in full."""
    lines, blocks, link, last = graph.lines, graph.block[route].tolist(), 0, 0
    first, end = lines.shape_start[route], lines.shape_start[route + 1] - 1
    # The lines of successive blocks may overlap or leave a gap.
    entered_m = np.append(0.0, stations_m(lines, route[1:], lines.points_m[end[:-1]]))
    passed_m = stations_m(lines, route[:-1], lines.points_m[first[1:]])
    length_m = lines.station_m[end] - lines.station_m[first]
    total_m = 0.0
    for step in range(1, len(holders)):
        for later in range(link, len(blocks)):
            if blocks[later] in holders[step]:
                if later > link:
                    skipped = slice(link + 1, later)
                    total_m += length_m[link] - entered_m[later]
                    total_m += (passed_m[skipped] - entered_m[skipped]).sum()
                link, last = later, step
                break
    from_m, to_m = stations_m(lines, route[[0, link]], center_m[[0, last]])
    return float(total_m + to_m - from_m)


def progress_beside_m(expert: F64, center_m: F64) -> tuple[float, float]:
    """The ego's and the driver's along the driver's (N, 3) poses, for as long as it is near them.

    Where blocks are staggered, as on converted maps, nuPlan's sum over them counts road twice.
    """
    behind_m = placed(expert[0], np.array([-_BESIDE_M, 0, 0]))[:2]  # So that reversing counts.
    path = shapely.simplify(shapely.linestrings(expert[:, :2]), _JITTER_M)
    line = Shapes.of_chains([np.vstack([behind_m, shapely.get_coordinates(path)])])
    at_m, away_m = projected_m(line, np.zeros(len(center_m), np.int64), center_m)
    reached_m = np.append(at_m[0], at_m[away_m <= _BESIDE_M])[-1]
    return float(reached_m - at_m[0]), float(path.length)


def speed_limits_mps(graph: LaneGraph, driven: Sequence[Rows]) -> F64:
    """Infinity where there is none. A connector has the highest of the lanes before and after."""

    @functools.cache
    def limit_mps(edges: Rows) -> float:
        own = graph.limit_mps[list(edges)]
        if edges and edges[0] not in graph.lanes and (graph.like_nuplan or not own.all()):
            links = graph.successors, graph.predecessors
            own = graph.limit_mps[[lane for at in edges for way in links for lane in way[at]]]
        return float(own.max()) if len(own) and own.all() else np.inf

    return np.array([limit_mps(edges) for edges in driven])
