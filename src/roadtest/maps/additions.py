"""Lanes that a map lacks: beyond its rim, and across a gap that a driver crossed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely

from roadtest.base.arrays import F64, I64
from roadtest.geometry.ribbons import lengths_m, resampled
from roadtest.geometry.shapes import Shapes
from roadtest.maps.patch import as_lines
from roadtest.maps.routing import lanes_along, on_lanes
from roadtest.maps.sections import lanes_of
from roadtest.model.road_map import Layer, Links, RoadMap

_RUN_OUT_M, _RIM_M = 100.0, 12.0
_PASSED_M, _LEAST_GAP_M = 2.0, 3.0


def with_run_outs(road_map: RoadMap, kerbs: Shapes) -> RoadMap:
    """Lanes that leave the map go straight on, or planners would brake for its rim."""
    rows, lines = lanes_of(road_map, cars=True)
    loose = np.flatnonzero(~np.isin(rows, road_map.onward_pairs()[0]) & (lengths_m(lines) > 1))
    ends = resampled(lines.take(loose), 3.0)
    last = ends.point_start[1:] - 1
    end_m, way_m = ends.points_m[last], ends.points_m[last] - ends.points_m[last - 1]
    way = way_m / np.maximum(np.hypot(*way_m.T), 1e-9)[:, None]
    runs_m = end_m[:, None] + way[:, None] * [[0.0], [_RUN_OUT_M]]
    hull = shapely.convex_hull(shapely.linestrings(lines.points_m))
    leaves = ~shapely.contains_xy(hull, end_m + _RIM_M * way)
    leaves[shapely.STRtree(as_lines(kerbs)).query(shapely.linestrings(runs_m), "intersects")[0]] = 0
    before = rows[loose[leaves]]
    return _with_lanes(road_map, list(runs_m[leaves]), before, np.full(len(before), -1))


def with_bridges(road_map: RoadMap, pose: F64) -> RoadMap:
    """A lane along (T, 3) poses wherever they come to the start of a lane from off the lanes.

    Waymo's `tf.Example`s run out of room for lanes, and then lack some in an intersection.
    """
    step_m = np.diff(Shapes.of_chains([pose[:, :2]]).station_m, prepend=0)
    off_m = np.cumsum(step_m * ~on_lanes(road_map, pose))
    if off_m[-1] < _LEAST_GAP_M or (centers := road_map.center_lines) is None:
        return road_map
    bridges, ends = [], []
    before, first, first_m = -1, 0, pose[0, :2]  # Where the poses were last at the end of a lane.
    for lane in lanes_along(road_map, pose).tolist():
        start_m, end_m = centers.chains(lane)[0][[0, -1]]
        to_start_m, to_end_m = (np.hypot(*(pose[:, :2] - at_m).T) for at_m in (start_m, end_m))
        last = int(to_start_m.argmin())
        if to_start_m[last] < _PASSED_M and off_m[last] - off_m[first] >= _LEAST_GAP_M:
            path_m = resampled(Shapes.of_chains([pose[first : last + 1, :2]]), 1.0).points_m
            shift_m = np.linspace(first_m - path_m[0], start_m - path_m[-1], len(path_m))
            bridges.append(path_m + shift_m)
            ends.append((before, lane))
        if min(to_start_m[last], to_end_m.min()) < _PASSED_M:
            before, first, first_m = lane, int(to_end_m.argmin()), end_m
    if not bridges:
        return road_map
    return replace(_with_lanes(road_map, bridges, *np.array(ends).T), traced_lanes=len(bridges))


def _with_lanes(road_map: RoadMap, chains: list[F64], before: I64, after: I64) -> RoadMap:
    """Each takes the speed limit and height of a lane that it joins. -1 stands for none."""
    if not chains or (centers := road_map.center_lines) is None:
        return road_map
    lines, new = Shapes.of_chains(chains), len(road_map.layer) + np.arange(len(chains))
    joined = np.where(before < 0, after, before)
    if centers.z_m is not None:
        z_m = centers.z_m[
            centers.shape_start[np.where(before < 0, after, before + 1)] - (before >= 0)
        ]
        lines = replace(lines, z_m=np.repeat(z_m, np.diff(lines.point_start)))
    longer = lengthened(road_map, new[-1] + 1)
    if longer.speed_limit_mps is not None:
        longer.speed_limit_mps[new] = longer.speed_limit_mps[joined]
    pairs = np.hstack([road_map.onward_pairs(), [before, new], [new, after]])
    successors = Links.of_pairs(new[-1] + 1, *pairs[:, pairs.min(axis=0) >= 0])
    return replace(
        longer,
        layer=np.append(road_map.layer, np.full(len(new), Layer.LANE, np.uint8)),
        areas=Shapes.joined(road_map.areas, Shapes.empty(len(new))),
        center_lines=Shapes.joined(centers, lines),
        successors=successors,
        predecessors=successors.reversed(),
    )


def lengthened(road_map: RoadMap, count: int) -> RoadMap:
    """With that many rows in the columns that say nothing of the new areas."""
    more = count - len(road_map.layer)

    def shapes(old: Shapes | None) -> Shapes | None:
        return old and replace(old, chain_start=np.pad(old.chain_start, (0, more), "edge"))

    def links(old: Links | None) -> Links | None:
        return old and Links(np.pad(old.start, (0, more), "edge"), old.rows)

    limit_mps, style = road_map.speed_limit_mps, road_map.style
    return replace(
        road_map,
        ids=[*road_map.ids, *new_ids(road_map, more)],
        center_lines=shapes(road_map.center_lines),
        left_bounds=shapes(road_map.left_bounds),
        right_bounds=shapes(road_map.right_bounds),
        left_neighbors=links(road_map.left_neighbors),
        right_neighbors=links(road_map.right_neighbors),
        stop_areas=links(road_map.stop_areas),
        speed_limit_mps=None if limit_mps is None else np.append(limit_mps, np.full(more, np.nan)),
        style=None if style is None else np.pad(style, (0, more)),
    )


def new_ids(road_map: RoadMap, count: int) -> list[str]:
    """Whole numbers above all that the map has, since some formats take no other ids."""
    signs = road_map.stop_signs.ids if road_map.stop_signs else ()
    used = [*road_map.ids, *(road_map.lines.ids if road_map.lines else ()), *signs]
    first = max((int(id) for id in used if id.isdecimal() and len(id) < 19), default=0) + 1
    return [str(number) for number in range(first, first + count)]
