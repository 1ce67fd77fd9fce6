"""Distances to and along polylines. Points are rows that begin with x and y."""

from __future__ import annotations

import math

from roadtest.base.arrays import F64
from roadtest.kernels.jit import inlined

_STRIDE = 16


@inlined
def foot(points: F64, first: int, last: int, x: float, y: float) -> tuple[float, float]:
    """The squared distance to the segment between two of the points, and the share along it."""
    dx, dy = points[last, 0] - points[first, 0], points[last, 1] - points[first, 1]
    x, y = x - points[first, 0], y - points[first, 1]
    share = min(max((x * dx + y * dy) / max(dx * dx + dy * dy, 1e-300), 0.0), 1.0)
    x, y = x - share * dx, y - share * dy
    return x * x + y * y, share


@inlined
def bulge_m(points: F64, first: int, last: int, length_m: float) -> float:
    """How far a line of that length between two points can stray from their chord."""
    dx, dy = points[last, 0] - points[first, 0], points[last, 1] - points[first, 1]
    return math.sqrt(max(length_m * length_m - dx * dx - dy * dy, 0.0)) / 2


@inlined
def segment_gap_m(points: F64, a0: int, a1: int, b0: int, b1: int) -> float:
    """The distance between two segments, each between two of the points."""
    ax, ay = points[a1, 0] - points[a0, 0], points[a1, 1] - points[a0, 1]
    bx, by = points[b1, 0] - points[b0, 0], points[b1, 1] - points[b0, 1]
    x, y = points[b0, 0] - points[a0, 0], points[b0, 1] - points[a0, 1]
    turn, of_a, of_b = ax * by - ay * bx, x * by - y * bx, x * ay - y * ax
    if (of_a * (of_a - turn) < 0) & (of_b * (of_b - turn) < 0):
        return 0.0
    to_a = min(
        foot(points, a0, a1, points[b0, 0], points[b0, 1])[0],
        foot(points, a0, a1, points[b1, 0], points[b1, 1])[0],
    )
    to_b = min(
        foot(points, b0, b1, points[a0, 0], points[a0, 1])[0],
        foot(points, b0, b1, points[a1, 0], points[a1, 1])[0],
    )
    return math.sqrt(min(to_a, to_b))


@inlined
def project(
    points: F64, station_m: F64, first: int, last: int, x: float, y: float
) -> tuple[float, float]:
    """The station of the nearest place on points[first..last], the first on a tie, and how far."""
    square = math.inf
    for at in range(first, last + 1, _STRIDE):
        square = min(square, (x - points[at, 0]) ** 2 + (y - points[at, 1]) ** 2)
    bound_m = math.sqrt(square) + 1e-6
    square, found_m = math.inf, station_m[first]
    for start in range(first, last, _STRIDE):
        end = min(start + _STRIDE, last)
        length_m = station_m[end] - station_m[start]
        if (x - points[start, 0]) ** 2 + (y - points[start, 1]) ** 2 > (bound_m + length_m) ** 2:
            continue
        slack_m = bulge_m(points, start, end, length_m + 1e-6)
        if foot(points, start, end, x, y)[0] > (bound_m + slack_m) ** 2:
            continue
        for at in range(start, end):
            candidate, share = foot(points, at, at + 1, x, y)
            if candidate < square:
                square = candidate
                found_m = station_m[at] + share * (station_m[at + 1] - station_m[at])
        bound_m = min(bound_m, math.sqrt(square))
    return found_m, math.sqrt(square)


@inlined
def locate(station_m: F64, first: int, last: int, wanted_m: float) -> tuple[int, float]:
    """The segment of points[first..last] at a station, clamped to them, and the share along it."""
    while last - first > 1:
        middle = (first + last) // 2
        if station_m[middle] <= wanted_m:
            first = middle
        else:
            last = middle
    share = (wanted_m - station_m[first]) / max(station_m[last] - station_m[first], 1e-300)
    return first, min(max(share, 0.0), 1.0)


@inlined
def between(rows: F64, first: int, share: float, column: int) -> float:
    value: float = rows[first, column] + share * (rows[first + 1, column] - rows[first, column])
    return value
