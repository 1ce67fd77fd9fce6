"""The strip ahead on a path in which PDM-Closed looks for a leader. Its ends are square."""

from __future__ import annotations

from typing import NamedTuple

from roadtest.base.arrays import F64
from roadtest.kernels.gaps import (
    Polygons,
    bounding_box,
    line_gap_m,
)
from roadtest.kernels.jit import inlined
from roadtest.kernels.polylines import locate
from roadtest.kernels.rectangles import Rectangle, meet, seen_from
from roadtest.sim.corridors import NO_POLYGON, Course, first_near, gap_within_m, square_cap

_STRIDE = 16


class Corridor(NamedTuple):
    course: Course
    from_m: float
    to_m: float
    on_vertices: bool
    caps: tuple[Rectangle, Rectangle]


@inlined
def corridor_along(
    vertices: F64, station_m: F64, from_m: float, long_m: float, half_m: float
) -> Corridor:
    """Over the vertices in that stretch, or over all of it if it has fewer than two."""
    end = len(station_m) - 1
    to_m = min(from_m + long_m, station_m[end])
    first, last = locate(station_m, 0, end, from_m)[0], locate(station_m, 0, end, to_m)[0]
    first += station_m[first] < from_m
    last += station_m[last + 1] <= to_m
    while last > first and station_m[last - 1] == station_m[last]:  # Joints have double vertices.
        last -= 1
    if last > first:
        course = Course(vertices, station_m, first, last, half_m)
        from_m, to_m = station_m[first], station_m[last]
    else:
        course = Course(vertices, station_m, 0, end, half_m)
    caps = square_cap(course, from_m, -1.0), square_cap(course, to_m, 1.0)
    return Corridor(course, from_m, to_m, last > first, caps)


@inlined
def meets_box(corridor: Corridor, box: Rectangle, areas: Polygons) -> bool:
    points, station_m, first, last, half_m = corridor.course
    if meet(corridor.caps[0], box) | meet(corridor.caps[1], box):
        return True
    if corridor.on_vertices:
        return line_gap_m(box, points, station_m, first, last, half_m, half_m) <= half_m
    return first_near(corridor.course, corridor.from_m, corridor.to_m, box, areas, NO_POLYGON)[0]


@inlined
def meets_light(corridor: Corridor, areas: Polygons, area: int, clear_m: F64) -> bool:
    """`clear_m` is a stretch of the path that is known not to meet it, and is updated."""
    box = bounding_box(areas, area)
    if not clear_m[0] <= corridor.from_m <= clear_m[1]:
        clear_m[0] = clear_m[1] = corridor.from_m
    met, until_m = first_near(corridor.course, clear_m[1], corridor.to_m, box, areas, area)
    clear_m[1] = until_m
    for cap in corridor.caps:
        met = met or gap_within_m(cap, box, areas, area, 0.0) == 0
    return met


@inlined
def vertices_beside(corridor: Corridor, box: Rectangle, reach_m: float) -> tuple[int, int]:
    """Two vertices, outside which none of the whole path is within reach of the box."""
    points, station_m = corridor.course.points, corridor.course.station_m
    first, last = len(points), 0
    for at in range(0, len(points) - 1, _STRIDE):
        end = min(at + _STRIDE, len(points) - 1)
        ahead_m, left_m = seen_from(box, points[at, 0], points[at, 1])
        outside_m = max(abs(ahead_m) - box.half_length, abs(left_m) - box.half_width)
        if outside_m <= reach_m + station_m[end] - station_m[at]:
            first, last = min(first, at), end
    return min(first, last), last
