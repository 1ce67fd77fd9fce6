"""Distances from rectangles to rectangles and to polygons.

A rectangle without width is a segment, and one without length as well is a point.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from roadtest.base.arrays import F64, I64
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.rectangles import Rectangle, meet, seen_from

_STRIDE = 16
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


@kernel
def polygon_gap_m(box: Rectangle, polygons: Polygons, shape: int) -> float:
    """0 if they meet, and infinity for a shape without points."""
    if encloses(polygons, shape, box.x, box.y):
        return 0.0
    points, station_m, found_m = polygons.points_m, polygons.station_m, math.inf
    for chain in range(polygons.chain_start[shape], polygons.chain_start[shape + 1]):
        at, last = polygons.point_start[chain], polygons.point_start[chain + 1] - 1
        for sample in range(at, last, _STRIDE):
            found_m = min(found_m, point_gap_m(box, points[sample, 0], points[sample, 1]))
        while at < last and found_m > 0:
            # The ring cannot come nearer by more than the length that it runs.
            spare_m = point_gap_m(box, points[at, 0], points[at, 1]) - found_m - _SLACK_M
            until_m = station_m[at] + spare_m
            if station_m[at + 1] >= until_m:
                edge = segment_box(
                    points[at, 0], points[at, 1], points[at + 1, 0], points[at + 1, 1]
                )
                found_m = min(found_m, box_gap_m(box, edge))
            at += 1
            while at < last and station_m[at + 1] < until_m:
                at += 1
    return found_m
