"""Rotated rectangles. Touching counts as meeting."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, Mask
from roadtest.kernels.angles import cos_sin
from roadtest.kernels.jit import inlined, kernel


class Rectangle(NamedTuple):
    x: float
    y: float
    cos: float
    sin: float
    half_length: float
    half_width: float


@inlined
def rectangle_at(pose: F64, length_m: float, width_m: float) -> Rectangle:
    cos, sin = cos_sin(pose[2])
    return Rectangle(pose[0], pose[1], cos, sin, length_m / 2, width_m / 2)


@inlined
def store(box: Rectangle, row: F64) -> None:
    for field in range(6):
        row[field] = box[field]


@inlined
def stored(row: F64) -> Rectangle:
    return Rectangle(row[0], row[1], row[2], row[3], row[4], row[5])


@inlined
def slid(box: Rectangle, forward_m: float, half_length: float) -> Rectangle:
    x, y = box.x + forward_m * box.cos, box.y + forward_m * box.sin
    return Rectangle(x, y, box.cos, box.sin, half_length, box.half_width)


@inlined
def seen_from(box: Rectangle, x: float, y: float) -> tuple[float, float]:
    """A point's distances ahead of the rectangle's centre and to the left of it."""
    x, y = x - box.x, y - box.y
    return x * box.cos + y * box.sin, y * box.cos - x * box.sin


@inlined
def corner(box: Rectangle, which: int) -> tuple[float, float]:
    """Front left, rear left, rear right, front right, and with 4 the first again."""
    ahead = -box.half_length if 1 <= which <= 2 else box.half_length
    left = -box.half_width if 2 <= which <= 3 else box.half_width
    return box.x + (ahead * box.cos - left * box.sin), box.y + (ahead * box.sin + left * box.cos)


@inlined
def holds(box: Rectangle, x: float, y: float) -> bool:
    ahead, left = seen_from(box, x, y)
    return (abs(ahead) <= box.half_length) & (abs(left) <= box.half_width)


@inlined
def meet(a: Rectangle, b: Rectangle) -> bool:
    """By separating axes, without branches. NaN meets nothing."""
    along, across = abs(a.cos * b.cos + a.sin * b.sin), abs(a.cos * b.sin - a.sin * b.cos)
    b_ahead, b_left = seen_from(a, b.x, b.y)
    a_ahead, a_left = seen_from(b, a.x, a.y)
    return (
        (abs(b_ahead) <= a.half_length + along * b.half_length + across * b.half_width)
        & (abs(b_left) <= a.half_width + across * b.half_length + along * b.half_width)
        & (abs(a_ahead) <= b.half_length + along * a.half_length + across * a.half_width)
        & (abs(a_left) <= b.half_width + across * a.half_length + along * a.half_width)
    )


@inlined
def meets_segment(box: Rectangle, points: F64, first: int) -> bool:
    """Whether it meets the segment from that point to the next."""
    x0, y0 = seen_from(box, points[first, 0], points[first, 1])
    x1, y1 = seen_from(box, points[first + 1, 0], points[first + 1, 1])
    dx, dy = abs(x1 - x0), abs(y1 - y0)
    return (
        (abs(x0 + x1) <= 2 * box.half_length + dx)
        & (abs(y0 + y1) <= 2 * box.half_width + dy)
        & (abs(x0 * y1 - x1 * y0) <= box.half_length * dy + box.half_width * dx)
    )


def meeting(box: Rectangle, pose: F64, size_lw_m: F64) -> Mask:
    """Which of N rectangles, given as (N, 3) poses and (N, 2) sizes, meet `box`."""
    met = np.empty(len(pose), np.bool_)
    _meeting(Rectangle(*map(float, box)), np.ascontiguousarray(pose), size_lw_m, met)
    return met


@kernel
def _meeting(box: Rectangle, pose: F64, size_lw_m: F64, met: Mask) -> None:
    for row in range(len(met)):
        met[row] = meet(box, rectangle_at(pose[row], size_lw_m[row, 0], size_lw_m[row, 1]))


def corners_from(origin: F64, pose: F64, size_lw_m: F64) -> F64:
    """(N, 4, 2) corners in the frame of a pose. NumPy's sines can vary with an array's length."""
    corners = np.empty((len(pose), 4, 2))
    _corners_from(origin, np.ascontiguousarray(pose), size_lw_m, corners)
    return corners


@kernel
def _corners_from(origin: F64, pose: F64, size_lw_m: F64, corners: F64) -> None:
    frame = rectangle_at(origin, 0.0, 0.0)
    for row in range(len(pose)):
        box = rectangle_at(pose[row], size_lw_m[row, 0], size_lw_m[row, 1])
        for which in range(4):
            x, y = corner(box, which)
            corners[row, which, 0], corners[row, which, 1] = seen_from(frame, x, y)
