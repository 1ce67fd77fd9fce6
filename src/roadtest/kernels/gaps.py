"""Distances from rectangles to rectangles, lines and polygons.

A rectangle without width is a segment, and one without length as well is a point.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.polylines import bulge_m
from roadtest.kernels.rectangles import Rectangle, holds, meet, seen_from

_SLACK_M = 1e-6  # Covers rounding in running lengths.


class Polygons(NamedTuple):
    """`Shapes`, for kernels."""

    chain_start: I64
    point_start: I64
    points_m: F64
    station_m: F64
    bounds_m: F64

    @staticmethod
    def of(shapes: Shapes) -> Polygons:
        points = shapes.points_m, shapes.station_m, shapes.bounds_m
        return Polygons(shapes.chain_start, shapes.point_start, *points)


@inlined
def segment_box(x0: float, y0: float, x1: float, y1: float) -> Rectangle:
    dx, dy = x1 - x0, y1 - y0
    length_m = math.sqrt(dx * dx + dy * dy)
    cos, sin = (dx / length_m, dy / length_m) if length_m > 0 else (1.0, 0.0)
    return Rectangle(x0 + dx / 2, y0 + dy / 2, cos, sin, length_m / 2, 0.0)


@inlined
def bounding_box(polygons: Polygons, shape: int) -> Rectangle:
    bounds_m = polygons.bounds_m[shape]
    half_x, half_y = (bounds_m[2] - bounds_m[0]) / 2, (bounds_m[3] - bounds_m[1]) / 2
    return Rectangle(bounds_m[0] + half_x, bounds_m[1] + half_y, 1.0, 0.0, half_x, half_y)


@inlined
def _outside(box: Rectangle, ahead_m: float, left_m: float) -> float:
    """The squared distance to a point in the rectangle's frame."""
    ahead_m, left_m = abs(ahead_m) - box.half_length, abs(left_m) - box.half_width
    return max(ahead_m, 0.0) ** 2 + max(left_m, 0.0) ** 2


@inlined
def point_gap_m(box: Rectangle, x: float, y: float) -> float:
    ahead_m, left_m = seen_from(box, x, y)
    return math.sqrt(_outside(box, ahead_m, left_m))


@inlined
def _to_corners(box: Rectangle, other: Rectangle) -> float:
    x, y = seen_from(box, other.x, other.y)
    cos, sin = other.cos * box.cos + other.sin * box.sin, other.sin * box.cos - other.cos * box.sin
    ax, ay = other.half_length * cos, other.half_length * sin
    lx, ly = -other.half_width * sin, other.half_width * cos
    front = min(_outside(box, x + ax + lx, y + ay + ly), _outside(box, x + ax - lx, y + ay - ly))
    rear = min(_outside(box, x - ax + lx, y - ay + ly), _outside(box, x - ax - lx, y - ay - ly))
    return min(front, rear)


@inlined
def box_gap_m(a: Rectangle, b: Rectangle) -> float:
    return 0.0 if meet(a, b) else math.sqrt(min(_to_corners(a, b), _to_corners(b, a)))


@inlined
def encloses(polygons: Polygons, shape: int, x: float, y: float) -> bool:
    """A point on the boundary may count either way."""
    points, bounds_m, inside = polygons.points_m, polygons.bounds_m[shape], False
    if not (bounds_m[0] <= x <= bounds_m[2] and bounds_m[1] <= y <= bounds_m[3]):
        return False
    for chain in range(polygons.chain_start[shape], polygons.chain_start[shape + 1]):
        for at in range(polygons.point_start[chain], polygons.point_start[chain + 1] - 1):
            y0, y1 = points[at, 1] - y, points[at + 1, 1] - y
            if (y0 > 0) != (y1 > 0):
                inside ^= ((points[at, 0] - x) * y1 > (points[at + 1, 0] - x) * y0) == (y1 > 0)
    return inside


@inlined
def _chord_gap_m(box: Rectangle, points: F64, first: int, last: int) -> float:
    x0, y0 = seen_from(box, points[first, 0], points[first, 1])
    x1, y1 = seen_from(box, points[last, 0], points[last, 1])
    dx, dy, length, width = x1 - x0, y1 - y0, box.half_length, box.half_width
    square = min(_outside(box, x0, y0), _outside(box, x1, y1))
    side = x0 * y1 - x1 * y0
    clear = abs(side) - length * abs(dy) - width * abs(dx)
    if clear <= 0:  # The chord's line crosses the box, so an end is nearest unless they meet.
        met = (abs(x0 + x1) <= 2 * length + abs(dx)) & (abs(y0 + y1) <= 2 * width + abs(dy))
        return 0.0 if met else math.sqrt(square)
    x, y = math.copysign(length, side * dy), math.copysign(width, -side * dx)  # The nearest corner.
    along, whole = (x - x0) * dx + (y - y0) * dy, dx * dx + dy * dy
    return math.sqrt(min(square, clear * clear / whole) if 0 <= along <= whole else square)


@inlined
def line_gap_m(
    box: Rectangle,
    points: F64,
    station_m: F64,
    first: int,
    last: int,
    limit_m: float,
    enough_m: float,
) -> float:
    """To points[first..last], or infinity if it is over the limit.

    The search ends as soon as the distance is known to be at most `enough_m`, and returns a bound.
    """
    found_m, done, span = math.inf, 0, 1
    while span < last - first:
        span *= 2
    # Halve each piece that may matter: a piece lies within its bulge of its chord.
    while first + done < last and found_m > enough_m:
        start, end = first + done, min(first + done + span, last)
        apart_m, bulge = _chord_gap_m(box, points, start, end), 0.0
        if end - start > 1:
            bulge = bulge_m(points, start, end, station_m[end] - station_m[start] + _SLACK_M)
        if apart_m + bulge <= limit_m:
            found_m = limit_m = apart_m + bulge
        if end - start > 1 and apart_m - bulge <= limit_m:
            span //= 2
        else:
            done += span
            span = done & -done
    return found_m


@inlined
def boundary_gap_m(box: Rectangle, polygons: Polygons, shape: int, limit_m: float) -> float:
    """To a polygon's rings, or infinity if it is over the limit."""
    points, station_m, found_m = polygons.points_m, polygons.station_m, math.inf
    for chain in range(polygons.chain_start[shape], polygons.chain_start[shape + 1]):
        first, last = polygons.point_start[chain], polygons.point_start[chain + 1] - 1
        start_m = point_gap_m(box, points[first, 0], points[first, 1]) if last > first else math.inf
        limit_m = min(limit_m, found_m, start_m + _SLACK_M)
        found_m = min(found_m, line_gap_m(box, points, station_m, first, last, limit_m, 0.0))
    return found_m


@kernel
def polygon_gap_m(box: Rectangle, polygons: Polygons, shape: int) -> float:
    """0 if they meet, and infinity for a shape without points."""
    if encloses(polygons, shape, box.x, box.y):
        return 0.0
    return boundary_gap_m(box, polygons, shape, math.inf)


def polygon_gaps_m(box: Rectangle, polygons: Polygons, rows: I64, limit_m: float) -> F64:
    """To each of those polygons. It is infinity past the limit, or past an earlier gap."""
    gaps_m = np.empty(len(rows))
    _polygon_gaps(Rectangle(*map(float, box)), polygons, rows, float(limit_m), gaps_m)
    return gaps_m


@kernel
def _polygon_gaps(
    box: Rectangle, polygons: Polygons, rows: I64, limit_m: float, gaps_m: F64
) -> None:
    for at, shape in enumerate(rows):
        gaps_m[at] = math.inf
        if box_gap_m(box, bounding_box(polygons, shape)) <= limit_m + _SLACK_M:
            first = polygons.points_m[polygons.point_start[polygons.chain_start[shape]]]
            met = holds(box, first[0], first[1]) or encloses(polygons, shape, box.x, box.y)
            gaps_m[at] = 0.0 if met else boundary_gap_m(box, polygons, shape, limit_m)
            limit_m = min(limit_m, gaps_m[at])
