"""Shapes made of a box, a strip along a path, or both, and the distances between them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64, Array
from roadtest.kernels.jit import inlined
from roadtest.kernels.polylines import between, bulge_m, foot, locate, project, segment_gap_m
from roadtest.kernels.rectangles import Rectangle, corner, holds, store, stored
from roadtest.sim.paths import COS, LENGTH, MOST_JOIN_POINTS, SIN, Paths, join, measure, put

# Each outline owns this many of the paths' points. The first two are the ends of its spine.
OWN_POINTS = 4 * MOST_JOIN_POINTS + 24
_STRAIGHT_M = 1e-7

_OUTLINE = np.dtype(
    [
        ("parts", np.int64, (9, 2)),  # The first and last point of each piece of the boundary.
        ("part_count", np.int64),
        ("used", np.int64),
        ("radius_m", np.float64),  # All of it lies this close to the spine.
        ("inner", np.float64, (2,)),  # A point well inside.
        ("box", np.float64, (6,)),
        ("path", np.int64),  # Or -1, if there is no strip.
        ("vertices", np.int64, (2,)),
        ("stations_m", np.float64, (2,)),
    ],
    align=True,
)


class Outlines(NamedTuple):
    paths: Paths
    records: Array
    stack: I64

    @staticmethod
    def empty(paths: Paths, count: int) -> Outlines:
        return Outlines(paths, np.zeros(count, _OUTLINE), np.empty((256, 4), np.int64))


@inlined
def _clear(outlines: Outlines, which: int) -> None:
    record = outlines.records[which]
    record["part_count"], record["used"] = 0, which * OWN_POINTS + 2
    record["path"], record["radius_m"], record["box"][0] = -1, 0.0, math.nan


@inlined
def _add_part(outlines: Outlines, which: int, first: int, last: int) -> None:
    record = outlines.records[which]
    part = record["parts"][record["part_count"]]
    part[0], part[1] = first, last
    record["part_count"] += 1


@inlined
def _end_part(outlines: Outlines, which: int, used: int) -> None:
    """Make a part of the outline's own points that were put since the last one."""
    record = outlines.records[which]
    measure(outlines.paths.points, record["used"], used)
    _add_part(outlines, which, record["used"], used - 1)
    record["used"] = used


@inlined
def set_box(outlines: Outlines, which: int, box: Rectangle) -> None:
    _clear(outlines, which)
    for end in range(2):
        ahead_m = box.half_length * (2 * end - 1)
        x, y = box.x + ahead_m * box.cos, box.y + ahead_m * box.sin
        put(outlines.paths.points, which * OWN_POINTS + end, x, y)
    add_box(outlines, which, box)


@inlined
def set_ring(outlines: Outlines, which: int, ring: F64) -> None:
    """A small polygon, within which no other outline lies. A very long ring is thinned."""
    _clear(outlines, which)
    record, points, spine = outlines.records[which], outlines.paths.points, which * OWN_POINTS
    x, y, used, count = ring[0, 0], ring[0, 1], record["used"], min(len(ring), OWN_POINTS - 2)
    put(points, put(points, spine, x, y), x, y)
    for at in range(count):
        point = ring[at * (len(ring) - 1) // (count - 1)]
        used = put(points, used, point[0], point[1])
        away_m = math.sqrt((point[0] - x) ** 2 + (point[1] - y) ** 2)
        record["radius_m"] = max(record["radius_m"], away_m)
    _end_part(outlines, which, used)
    record["inner"][0], record["inner"][1] = x, y


@inlined
def add_box(outlines: Outlines, which: int, box: Rectangle) -> None:
    record, points, spine = outlines.records[which], outlines.paths.points, which * OWN_POINTS
    used = record["used"]
    for at in range(5):
        x, y = corner(box, at)
        used = put(points, used, x, y)
        away_m = math.sqrt(foot(points, spine, spine + 1, x, y)[0])
        record["radius_m"] = max(record["radius_m"], away_m)
    _end_part(outlines, which, used)
    store(box, record["box"])
    record["inner"][0], record["inner"][1] = box.x, box.y


@inlined
def set_strip(outlines: Outlines, which: int, path: int, from_m: float, to_m: float) -> None:
    """Clamped to the path. If that leaves nothing, it is the segment at that end."""
    _clear(outlines, which)
    record, paths, spine = outlines.records[which], outlines.paths, which * OWN_POINTS
    points, vertices, station_m = paths.points, paths.vertices, paths.station_m
    first, last, half_m = paths.start[path], paths.start[path + 1] - 1, paths.half_width_m[path]
    from_m, to_m = max(from_m, station_m[first]), min(to_m, station_m[last])
    if from_m >= station_m[last]:
        from_m = station_m[last - 1]
    elif to_m <= station_m[first]:
        to_m = station_m[first + 1]
    rear, share = locate(station_m, first, last, from_m)
    put(points, spine, between(vertices, rear, share, 0), between(vertices, rear, share, 1))
    front, share = locate(station_m, rear, last, to_m)
    if share == 0 and front > rear:
        front, share = front - 1, 1.0
    put(points, spine + 1, between(vertices, front, share, 0), between(vertices, front, share, 1))
    middle, share = locate(station_m, rear, front + 1, (from_m + to_m) / 2)
    for axis in range(2):
        record["inner"][axis] = between(vertices, middle, share, axis)
    record["path"], record["vertices"][0], record["vertices"][1] = path, rear, front + 1
    record["stations_m"][0], record["stations_m"][1] = from_m, to_m
    record["radius_m"] = bulge_m(points, spine, spine + 1, to_m - from_m + 1e-9) + half_m * 1.001

    caps = record["used"]  # The rear one from left to right, then the front one.
    for end in range(2):
        along, used = vertices[front if end else rear], record["used"]
        for side in range(2):
            left_m = half_m * (1 - 2 * side)
            x, y = points[spine + end, 0], points[spine + end, 1]
            used = put(points, used, x - along[SIN] * left_m, y + along[COS] * left_m)
        _end_part(outlines, which, used)
    for side in range(2):
        used = put(points, record["used"], points[caps + side, 0], points[caps + side, 1])
        at = rear + 1
        while at <= front:
            if rear + 1 < at < front:  # Joins between whole segments are ready-made.
                begin, stop = paths.join_start[side, at], paths.join_start[side, front] - 1
                _end_part(outlines, which, put(points, used, points[begin, 0], points[begin, 1]))
                _add_part(outlines, which, begin, stop)
                used, at = put(points, record["used"], points[stop, 0], points[stop, 1]), front
            else:
                used, at = join(paths, at, from_m, to_m, half_m * (1 - 2 * side), used), at + 1
        cap = points[caps + 2 + side]
        _end_part(outlines, which, put(points, used, cap[0], cap[1]))


@inlined
def redraw(outlines: Outlines, which: int) -> None:
    """A box and any strip again, after the paths have been made longer."""
    record = outlines.records[which]
    box, stations_m = stored(record["box"]), record["stations_m"]
    if record["path"] < 0:
        set_box(outlines, which, box)
    else:
        set_strip(outlines, which, record["path"], stations_m[0], stations_m[1])
        add_box(outlines, which, box)


@inlined
def surely_apart(outlines: Outlines, a: int, b: int) -> bool:
    """A quicker test still: b lies beyond a side or an end of the rectangle around a."""
    points, rear = outlines.paths.points, a * OWN_POINTS
    x, y = points[rear, 0], points[rear, 1]
    dx, dy = points[rear + 1, 0] - x, points[rear + 1, 1] - y
    length_m = math.sqrt(dx * dx + dy * dy)
    reach = (outlines.records[a]["radius_m"] + outlines.records[b]["radius_m"] + 1e-6) * length_m
    x0, y0 = points[b * OWN_POINTS, 0] - x, points[b * OWN_POINTS, 1] - y
    x1, y1 = points[b * OWN_POINTS + 1, 0] - x, points[b * OWN_POINTS + 1, 1] - y
    left0, left1, ahead0, ahead1 = (
        dx * y0 - dy * x0,
        dx * y1 - dy * x1,
        dx * x0 + dy * y0,
        dx * x1 + dy * y1,
    )
    beside = (min(left0, left1) > reach) | (max(left0, left1) < -reach)
    return bool(
        beside | (max(ahead0, ahead1) < -reach) | (min(ahead0, ahead1) > reach + length_m**2)
    )


@inlined
def least_gap_m(outlines: Outlines, a: int, b: int) -> float:
    """A quick lower bound on the distance."""
    spine_a, spine_b = a * OWN_POINTS, b * OWN_POINTS
    apart_m = segment_gap_m(outlines.paths.points, spine_a, spine_a + 1, spine_b, spine_b + 1)
    least_m: float = apart_m - outlines.records[a]["radius_m"] - outlines.records[b]["radius_m"]
    return least_m - 1e-6


@inlined
def _holds_inner_point(outlines: Outlines, which: int, other: int) -> bool:
    record, paths, spine = outlines.records[which], outlines.paths, which * OWN_POINTS
    x, y = outlines.records[other]["inner"][0], outlines.records[other]["inner"][1]
    if foot(paths.points, spine, spine + 1, x, y)[0] > record["radius_m"] ** 2:
        return False
    if holds(stored(record["box"]), x, y):
        return True
    if record["path"] < 0:
        return False
    first, last = record["vertices"][0], record["vertices"][1]
    at_m, away_m = project(paths.vertices, paths.station_m, first, last, x, y)
    beside = record["stations_m"][0] + 1e-9 < at_m < record["stations_m"][1] - 1e-9
    return bool(beside and away_m < 0.99 * paths.half_width_m[record["path"]])


@inlined
def _push(
    outlines: Outlines, depth: int, a0: int, a1: int, b0: int, b1: int, limit_m: float
) -> int:
    """Stack two pieces, unless the circles around them are too far apart."""
    points, pair = outlines.paths.points, outlines.stack[depth]
    dx = (points[a0, 0] - points[b0, 0]) + (points[a1, 0] - points[b1, 0])
    dy = (points[a0, 1] - points[b0, 1]) + (points[a1, 1] - points[b1, 1])
    long_m = points[a1, LENGTH] - points[a0, LENGTH] + points[b1, LENGTH] - points[b0, LENGTH]
    pair[0], pair[1], pair[2], pair[3] = a0, a1, b0, b1
    return depth + int(dx * dx + dy * dy <= (2 * limit_m + long_m + 1e-6) ** 2)


@inlined
def gap_m(outlines: Outlines, a: int, b: int, limit_m: float) -> float:
    """The distance between two outlines, 0 if they meet, or infinity if it is over the limit."""
    for turn in range(2):
        if _holds_inner_point(outlines, b if turn else a, a if turn else b):
            return 0.0
    points, stack, found_m = outlines.paths.points, outlines.stack, math.inf
    of_a, of_b, depth = outlines.records[a], outlines.records[b], 0
    front, rear = points[a * OWN_POINTS + 1], points[b * OWN_POINTS]
    limit_m = min(limit_m, math.sqrt((front[0] - rear[0]) ** 2 + (front[1] - rear[1]) ** 2) + 1e-6)
    for part_a in range(of_a["part_count"] - 1, -1, -1):
        a0, a1 = of_a["parts"][part_a, 0], of_a["parts"][part_a, 1]
        for part_b in range(of_b["part_count"] - 1, -1, -1):
            b0, b1 = of_b["parts"][part_b, 0], of_b["parts"][part_b, 1]
            depth = _push(outlines, depth, a0, a1, b0, b1, limit_m)
    # Branch and bound on pairs of pieces: each lies within its bulge of its chord.
    while depth and found_m > 0:
        depth -= 1
        a0, a1, b0, b1 = stack[depth, 0], stack[depth, 1], stack[depth, 2], stack[depth, 3]
        long_a = points[a1, LENGTH] - points[a0, LENGTH]
        long_b = points[b1, LENGTH] - points[b0, LENGTH]
        bulge_a = bulge_m(points, a0, a1, long_a) if a1 - a0 > 1 else 0.0
        bulge_b = bulge_m(points, b0, b1, long_b) if b1 - b0 > 1 else 0.0
        bulge = bulge_a + bulge_b if bulge_a + bulge_b > _STRAIGHT_M else 0.0
        apart_m = segment_gap_m(points, a0, a1, b0, b1)
        if apart_m + bulge <= limit_m:
            found_m = limit_m = apart_m + bulge
        if bulge == 0 or apart_m - bulge > limit_m:
            continue
        if bulge_a > bulge_b:
            depth = _push(outlines, depth, a0, (a0 + a1) // 2, b0, b1, limit_m)
            depth = _push(outlines, depth, (a0 + a1) // 2, a1, b0, b1, limit_m)
        else:
            depth = _push(outlines, depth, a0, a1, (b0 + b1) // 2, b1, limit_m)
            depth = _push(outlines, depth, a0, a1, b0, (b0 + b1) // 2, limit_m)
    return found_m


@inlined
def middle_y(outlines: Outlines, which: int) -> float:
    """The centre of the outline's bounds."""
    record, low, high = outlines.records[which], math.inf, -math.inf
    for part in range(record["part_count"]):
        for at in range(record["parts"][part, 0], record["parts"][part, 1] + 1):
            y = outlines.paths.points[at, 1]
            low, high = min(low, y), max(high, y)
    return (low + high) / 2
