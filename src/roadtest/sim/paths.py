"""The paths that simulated vehicles follow, and the two sides of a strip along each.

Gaps between vehicles are measured between strips, so the official numbers depend on how GEOS
outlines a widened line with flat ends and round joins. `join` gives the same points.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64, rows_of_groups, starts_of
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.angles import cos_sin, wrapped
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.polylines import between, locate

# Columns of a vertex, after x and y: a vehicle's heading there, and the way to the next vertex.
HEADING, BEARING, COS, SIN = range(2, 6)
LENGTH = 2  # The column of an outline's point, after x and y: a running length.
MOST_JOIN_POINTS = 34
_ARC_RAD = math.pi / 32
_SNAP = 1e-3  # Of the half width: points of a join that are closer than this are one.
_INSET = 1 / 81
_REPEATED_M = 1e-8


class Paths(NamedTuple):
    start: I64  # (V + 1,) where each path's vertices begin
    vertices: F64  # (P, 6)
    station_m: F64  # (P,)
    half_width_m: F64  # (V,)
    join_start: I64  # (2, P) where each inner vertex's points begin, left and right
    points: F64  # (N, 3) of the sides; the caller's spare ones come first


class Traces(NamedTuple):
    """Paths without their sides."""

    start: I64
    vertices: F64
    station_m: F64


def poses_along(lines: Shapes, lanes: I64) -> F64:
    """(P, 3) the vertices of their centre lines, each heading for the next in its lane."""
    rows, start = rows_of_groups(lines.shape_start, lanes)
    pose = np.empty((len(rows), 3))
    pose[:, :2] = lines.points_m.take(rows, axis=0)
    pose[:-1, 2] = np.arctan2(np.diff(pose[:, 1]), np.diff(pose[:, 0]))
    pose[start[1:] - 1, 2] = pose[start[1:] - 2, 2]
    return pose


def trace(line: F64, first: I64, end: I64) -> Traces:
    """Each line[first:end] without its last vertex, which nuPlan drops, and without repeated ones.

    Rows are points, or poses whose headings are to be kept.
    """
    count = int(np.maximum(end - first, 2).sum())
    found = Traces(np.zeros(len(first) + 1, np.int64), np.zeros((count, 6)), np.zeros(count))
    _trace(line, first, end, *found)
    return found


def trace_poses(poses: Sequence[F64]) -> Traces:
    start = starts_of([len(pose) for pose in poses])
    return trace(np.concatenate([np.empty((0, 3)), *poses]), start[:-1], start[1:])


def with_sides(traces: Traces, half_width_m: F64, spare_points: int) -> Paths:
    count = len(traces.station_m)
    turned_rad = np.minimum(np.abs(np.diff(traces.vertices[:, BEARING])), math.pi).sum()
    points = np.empty((spare_points + 7 * count + int(turned_rad / _ARC_RAD), 3))
    paths = Paths(*traces, half_width_m, np.zeros((2, count), np.int64), points)
    _outline_sides(paths, spare_points)
    return paths


@kernel
def _trace(line: F64, first: I64, end: I64, start: I64, vertices: F64, station_m: F64) -> None:
    used, posed = 0, line.shape[1] > HEADING
    for path in range(len(first)):
        travelled_m = 0.0
        for at in range(first[path], end[path] - 1):
            dx, dy = line[at + 1, 0] - line[at, 0], line[at + 1, 1] - line[at, 1]
            length_m = math.sqrt(dx * dx + dy * dy)
            if length_m > _REPEATED_M:
                vertex = vertices[used]
                vertex[0], vertex[1], vertex[BEARING] = line[at, 0], line[at, 1], math.atan2(dy, dx)
                vertex[HEADING] = line[at, HEADING] if posed else vertex[BEARING]
                vertex[COS], vertex[SIN] = dx / length_m, dy / length_m
                for angle in range(HEADING, BEARING + 1 if used > start[path] else HEADING):
                    before = vertices[used - 1, angle]
                    vertex[angle] = before + wrapped(vertex[angle] - before)
                station_m[used] = travelled_m
                used += 1
            travelled_m += length_m
        while used < start[path] + 2:  # Too short to lose its last vertex.
            vertex = vertices[used]
            for column in range(HEADING, SIN + 1 if used > start[path] else HEADING):
                vertex[column] = vertices[used - 1, column]
            vertex[0], vertex[1] = line[end[path] - 1, 0], line[end[path] - 1, 1]
            station_m[used] = travelled_m
            used += 1
        start[path + 1] = used


@inlined
def pose_at(vertices: F64, station_m: F64, first: int, last: int, at_m: float, pose: F64) -> None:
    """Fill in the pose at a station of vertices[first..last], clamped to them."""
    segment, share = locate(station_m, first, last, at_m)
    for column in range(3):
        pose[column] = between(vertices, segment, share, column)


@kernel
def _outline_sides(paths: Paths, used: int) -> None:
    for path in range(len(paths.half_width_m)):
        first, last = paths.start[path], paths.start[path + 1] - 1
        for side in range(2):
            begin, left_m = used, paths.half_width_m[path] * (1 - 2 * side)
            for at in range(first + 1, last):
                paths.join_start[side, at] = used
                used = join(paths, at, paths.station_m[first], paths.station_m[last], left_m, used)
            paths.join_start[side, last] = used
            measure(paths.points, begin, used)


@inlined
def put(points: F64, used: int, x: float, y: float) -> int:
    points[used, 0], points[used, 1] = x, y
    return used + 1


@inlined
def measure(points: F64, first: int, end: int) -> None:
    for at in range(first, end):
        before = max(at - 1, first)
        dx, dy = points[at, 0] - points[before, 0], points[at, 1] - points[before, 1]
        points[at, LENGTH] = (
            points[before, LENGTH] + math.sqrt(dx * dx + dy * dy) if at > first else 0
        )


@inlined
def join(paths: Paths, at: int, from_m: float, to_m: float, left_m: float, used: int) -> int:
    """Put the points that one side of the strip between two stations has at a vertex."""
    points, before, vertex = paths.points, paths.vertices[at - 1], paths.vertices[at]
    x, y = vertex[0], vertex[1]
    ax, ay = -before[SIN] * left_m, before[COS] * left_m
    bx, by = -vertex[SIN] * left_m, vertex[COS] * left_m
    cross = before[COS] * vertex[SIN] - before[SIN] * vertex[COS]
    dot = before[COS] * vertex[COS] + before[SIN] * vertex[SIN]
    inner = cross * left_m > 0
    if inner:
        cut_m = cross * left_m / (1 + dot)
        before_m = paths.station_m[at] - max(paths.station_m[at - 1], from_m)
        after_m = min(paths.station_m[at + 1], to_m) - paths.station_m[at]
        if 0 <= cut_m <= min(before_m, after_m):
            return put(points, used, x + ax - cut_m * before[COS], y + ay - cut_m * before[SIN])
    used = put(points, used, x + ax, y + ay)
    if (ax - bx) ** 2 + (ay - by) ** 2 < (_SNAP * left_m) ** 2:
        return used
    if inner:  # A segment too short to meet its neighbour's side.
        used = put(points, used, x + ax * (1 - _INSET), y + ay * (1 - _INSET))
        used = put(points, used, x + bx * (1 - _INSET), y + by * (1 - _INSET))
    else:
        turn_rad = vertex[BEARING] - before[BEARING]
        pieces = int(abs(turn_rad) / _ARC_RAD + 0.5)
        for piece in range(1, pieces):
            cos, sin = cos_sin(turn_rad * piece / pieces)
            used = put(points, used, x + (ax * cos - ay * sin), y + (ax * sin + ay * cos))
    return put(points, used, x + bx, y + by)
