"""Which vehicles nuPlan's and NAVSIM's reactive traffic drive, and on which lanes."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64, Mask
from roadtest.base.errors import InputError
from roadtest.kernels.grid import Grid, holder, index_shapes, is_inside
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.polylines import between, locate, project
from roadtest.kernels.rectangles import Rectangle, meet, rectangle_at
from roadtest.metrics.driving.footprints import box_around
from roadtest.model.road_map import Layer, RoadMap
from roadtest.model.scenario import VEHICLE, VX, VY, Tracks, Vehicle

_LANE, _CONNECTOR, _INTERSECTION = 1, 2, 4
_MARKS = np.zeros(len(Layer), np.uint8)
_MARKS[[Layer.LANE, Layer.CONNECTOR, Layer.INTERSECTION]] = _LANE, _CONNECTOR, _INTERSECTION
_SNAP_M, _HEADING_M, _PARKED_MPS, _FIRST_WANTED_MPS = 3.0, 0.5, 0.1, 10.0
_NO_TRACKS = np.zeros(0, np.int64)


class Fleet(NamedTuple):
    """V driven vehicles, in the order in which they move."""

    track: I64
    lane: I64  # An area of the map.
    pose: F64  # (V, 3) moved onto the lane's centre line
    station_m: F64
    speed_mps: F64
    wanted_mps: F64
    parked: I64  # The tracks that NAVSIM leaves where they are. All other vehicles vanish.


class _Snapped(NamedTuple):
    lane: I64
    pose: F64
    station_m: F64
    away_m: F64  # NaN without a lane.
    on_road: Mask
    driven: Mask


def choose_fleet(
    tracks: Tracks,
    seen_now: I64,
    road_map: RoadMap,
    state: F64,
    vehicle: Vehicle,
    *,
    reach_m: float = _SNAP_M,
    obstacles: I64 = _NO_TRACKS,
) -> Fleet:
    """Those in reach of a lane's centre line that, moved there, meet no ego, obstacle or other."""
    lines, limits_mps, ego = (
        road_map.center_lines,
        road_map.speed_limit_mps,
        box_around(state, vehicle),
    )
    if limits_mps is None:
        limits_mps = np.full(len(road_map.layer), np.nan)
    if lines is None:
        raise InputError(f"Map {road_map.name} has no centre lines, which reactive traffic needs.")
    track = seen_now[tracks.kind[seen_now] == VEHICLE]
    pose, count = tracks.pose[0, track], len(track)
    x, y = np.append(pose[:, 0], ego.x), np.append(pose[:, 1], ego.y)
    window = float(x.min()), float(y.min()), float(x.max()), float(y.max())
    grid = index_shapes(road_map.areas, _MARKS[road_map.layer], window, 8.0)
    found = _Snapped(
        np.full(count, -1),
        np.zeros((count, 3)),
        np.zeros(count),
        np.full(count, np.nan),
        np.zeros(count, np.bool_),
        np.zeros(count, np.bool_),
    )
    sizes_m = tracks.size_lw_m[track]
    _snap(grid, lines.points_m, lines.station_m, lines.shape_start, pose, found)
    blocking = tracks.pose[0, obstacles], tracks.size_lw_m[obstacles]
    _keep_apart(found, sizes_m, ego, *blocking, reach_m)

    speed_mps, driven = tracks.first_speed_mps[track], found.driven
    parked = ((speed_mps < _PARKED_MPS) & ~found.on_road) | (found.away_m > _SNAP_M)
    # A lane without a limit takes that of the vehicle before.
    wanted_mps = np.append(_FIRST_WANTED_MPS, limits_mps[found.lane[driven]])
    latest = np.maximum.accumulate(np.arange(len(wanted_mps)) * (wanted_mps > 0))
    return Fleet(
        track[driven],
        found.lane[driven],
        found.pose[driven],
        found.station_m[driven],
        np.nan_to_num(speed_mps[driven], nan=math.hypot(state[VX], state[VY])),
        wanted_mps[latest[1:]],
        track[parked],
    )


@inlined
def _point_at(line: F64, station_m: F64, first: int, last: int, at_m: float) -> tuple[float, float]:
    segment, share = locate(station_m, first, last, at_m)
    return between(line, segment, share, 0), between(line, segment, share, 1)


@inlined
def _heading_at(line: F64, station_m: F64, first: int, last: int, at_m: float) -> float:
    """Towards the point half a metre on, or at the end from the one half a metre back."""
    x0, y0 = _point_at(line, station_m, first, last, at_m)
    x1, y1 = _point_at(line, station_m, first, last, at_m + _HEADING_M)
    if x0 == x1 and y0 == y1:
        back_m = at_m - _HEADING_M
        if back_m < station_m[first]:  # Shapely counts a negative distance from the end.
            back_m += station_m[last] - station_m[first]
        x0, y0 = _point_at(line, station_m, first, last, back_m)
    return math.atan2(y1 - y0, x1 - x0)


@kernel
def _snap(
    grid: Grid, line: F64, station_m: F64, line_start: I64, pose: F64, found: _Snapped
) -> None:
    for vehicle in range(len(pose)):
        x, y = pose[vehicle, 0], pose[vehicle, 1]
        mark = _LANE if is_inside(grid, x, y, _LANE) else _CONNECTOR
        found.on_road[vehicle] = mark == _LANE or is_inside(grid, x, y, _INTERSECTION)
        lane, least_rad, moved = len(grid.marks), math.inf, found.pose[vehicle]
        while found.on_road[vehicle]:
            lane = holder(grid, x, y, mark, lane)
            if lane < 0:
                break
            first, last = line_start[lane], line_start[lane + 1] - 1
            if last <= first:
                continue
            at_m, away_m = project(line, station_m, first, last, x, y)
            heading = _heading_at(line, station_m, first, last, at_m)
            if abs(heading - pose[vehicle, 2]) <= least_rad:  # nuPlan does not wrap this.
                least_rad, moved[2] = abs(heading - pose[vehicle, 2]), heading
                moved[0], moved[1] = _point_at(line, station_m, first, last, at_m)
                found.lane[vehicle], found.away_m[vehicle] = lane, away_m
                found.station_m[vehicle] = at_m - station_m[first]


@kernel
def _keep_apart(
    found: _Snapped, size_lw_m: F64, ego: Rectangle, fixed: F64, fixed_lw_m: F64, reach_m: float
) -> None:
    for vehicle in range(len(size_lw_m)):
        box = rectangle_at(found.pose[vehicle], size_lw_m[vehicle, 0], size_lw_m[vehicle, 1])
        driven = found.away_m[vehicle] <= reach_m and not meet(ego, box)
        for other in range(len(fixed)):
            taken = rectangle_at(fixed[other], fixed_lw_m[other, 0], fixed_lw_m[other, 1])
            driven = driven and not meet(taken, box)
        for other in range(vehicle):
            if driven and found.driven[other]:
                taken = rectangle_at(found.pose[other], size_lw_m[other, 0], size_lw_m[other, 1])
                driven = not meet(taken, box)
        found.driven[vehicle] = driven
