"""What lies in the way of a vehicle that follows a path.

A path is points[first..last] with their stations. An obstacle is a box, or else one of some
polygons together with its bounding box.
"""

from __future__ import annotations

from typing import NamedTuple

from roadtest.base.arrays import F64
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.gaps import Polygons, box_gap_m, polygon_gap_m, segment_box
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.polylines import between, locate
from roadtest.kernels.rectangles import Rectangle

NO_POLYGON, NO_POLYGONS = -1, Polygons.of(Shapes.of_chains([]))
_FAR_M = 2.0  # Beyond this, a polygon's bounding box is as good as the polygon.


class Course(NamedTuple):
    points: F64  # Rows that begin with x and y. No two in a row are the same.
    station_m: F64
    first: int
    last: int
    half_width_m: float


@inlined
def gap_within_m(
    box: Rectangle, other: Rectangle, polygons: Polygons, polygon: int, limit_m: float
) -> float:
    """The distance to an obstacle. One that is over the limit may come out too small."""
    gap_m = box_gap_m(box, other)
    if polygon == NO_POLYGON or gap_m > limit_m:
        return gap_m
    return polygon_gap_m(box, polygons, polygon)


@inlined
def _piece(course: Course, segment: int, from_m: float, to_m: float) -> Rectangle:
    """The part of one segment, or of its line, between two stations."""
    points, start_m = course.points, course.station_m[segment]
    whole = segment_box(
        points[segment, 0], points[segment, 1], points[segment + 1, 0], points[segment + 1, 1]
    )
    share = ((from_m + to_m) / 2 - start_m) / max(course.station_m[segment + 1] - start_m, 1e-300)
    x, y = between(points, segment, share, 0), between(points, segment, share, 1)
    return Rectangle(x, y, whole.cos, whole.sin, (to_m - from_m) / 2, 0.0)


@inlined
def square_cap(course: Course, at_m: float, way: float) -> Rectangle:
    """What a square end adds to a corridor: ahead of a station if `way` is 1, behind it if -1."""
    segment, share = locate(course.station_m, course.first, course.last, at_m)
    if way > 0 and share == 0 and segment > course.first:
        segment -= 1
    half_m = course.half_width_m
    middle = _piece(course, segment, at_m + way * half_m / 2, at_m + way * half_m / 2)
    return Rectangle(middle.x, middle.y, middle.cos, middle.sin, half_m / 2, half_m)


@kernel
def first_near(
    course: Course, from_m: float, to_m: float, other: Rectangle, polygons: Polygons, polygon: int
) -> tuple[bool, float]:
    """Whether the path between two of its stations comes within its half width of an obstacle.

    Also a station before which it does not: on the segment where it first does, or else at least
    `to_m`.
    """
    station_m, half_m, segment = course.station_m, course.half_width_m, course.first
    while from_m < to_m:
        segment = locate(station_m, segment, course.last, from_m)[0]
        end_m = to_m if segment == course.last - 1 else min(station_m[segment + 1], to_m)
        piece = _piece(course, segment, from_m, end_m)
        spare_m = gap_within_m(piece, other, polygons, polygon, half_m + _FAR_M) - half_m
        if spare_m <= 0:
            return True, from_m
        from_m = end_m + spare_m  # The path cannot come nearer by more than the length it runs.
    return False, from_m
