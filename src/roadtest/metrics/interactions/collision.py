"""Time to collision of two boxes that keep their velocity and their heading."""

from __future__ import annotations

import math
from collections.abc import Container
from typing import Any

import numpy as np

from roadtest.base.arrays import F64, as_array
from roadtest.base.errors import InputError
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.rectangles import Rectangle, corner, seen_from

OVERLAPPING = -1.0  # In place of a TTC.
_MEASURES = ("ttc_s", "drac_mps2", "gap_m")
_BLOCK_ROWS = 4000  # So that their copies stay in the processor's cache.


@inlined
def time_to_collision(a: Rectangle, b: Rectangle, vx: float, vy: float) -> float:
    """With b's velocity relative to a. Infinite if they never touch, or if anything is NaN."""
    along, across = abs(a.cos * b.cos + a.sin * b.sin), abs(a.cos * b.sin - a.sin * b.cos)
    x, y = b.x - a.x, b.y - a.y
    span = 0.0, math.inf
    reach = a.half_length + along * b.half_length + across * b.half_width
    span = _while_within(span, x * a.cos + y * a.sin, vx * a.cos + vy * a.sin, reach)
    reach = a.half_width + across * b.half_length + along * b.half_width
    span = _while_within(span, y * a.cos - x * a.sin, vy * a.cos - vx * a.sin, reach)
    reach = b.half_length + along * a.half_length + across * a.half_width
    span = _while_within(span, x * b.cos + y * b.sin, vx * b.cos + vy * b.sin, reach)
    reach = b.half_width + across * a.half_length + along * a.half_width
    first, last = _while_within(span, y * b.cos - x * b.sin, vy * b.cos - vx * b.sin, reach)
    if (first > last) | math.isnan(x + y + vx + vy + reach):
        return math.inf
    return first if first > 0 else OVERLAPPING


@inlined
def _while_within(
    span: tuple[float, float], offset: float, rate: float, reach: float
) -> tuple[float, float]:
    """The part of a span of time in which |offset + rate * t| <= reach."""
    ahead, per_rate = (offset if rate < 0 else -offset), 1 / abs(rate)
    # Without motion these are infinite, or NaN on the very edge, which leaves the span as it is.
    enters, leaves = (ahead - reach) * per_rate, (ahead + reach) * per_rate
    return enters if enters > span[0] else span[0], leaves if leaves < span[1] else span[1]


@inlined
def deceleration_to_avoid(ttc_s: float, vx: float, vy: float) -> float:
    return math.sqrt(vx * vx + vy * vy) / (2 * ttc_s)


@inlined
def _nearest_corner_m(a: Rectangle, b: Rectangle) -> float:
    least = math.inf
    for which in range(4):
        x, y = corner(a, which)
        ahead, left = seen_from(b, x, y)
        ahead, left = max(abs(ahead) - b.half_length, 0.0), max(abs(left) - b.half_width, 0.0)
        least = min(least, ahead * ahead + left * left)
    return math.sqrt(least)


def measure_boxes(first: F64, second: F64) -> dict[str, F64]:
    """Each is (8, N): x, y, vx, vy, cosine and sine of the heading, length, width."""
    measures = np.empty((3, first.shape[1]))
    _measure(np.ascontiguousarray(first), np.ascontiguousarray(second), measures)
    measures[:, ~(np.isfinite(first).all(axis=0) & np.isfinite(second).all(axis=0))] = np.nan
    return dict(zip(_MEASURES, measures))


@kernel
def _measure(i: F64, j: F64, measures: F64) -> None:
    for row in range(measures.shape[1]):
        x, y = j[0, row] - i[0, row], j[1, row] - i[1, row]
        vx, vy = j[2, row] - i[2, row], j[3, row] - i[3, row]
        a = Rectangle(0.0, 0.0, i[4, row], i[5, row], i[6, row] / 2, i[7, row] / 2)
        b = Rectangle(x, y, j[4, row], j[5, row], j[6, row] / 2, j[7, row] / 2)
        ttc_s = measures[0, row] = time_to_collision(a, b, vx, vy)
        gap_m = min(_nearest_corner_m(a, b), _nearest_corner_m(b, a))
        measures[1, row] = deceleration_to_avoid(ttc_s, vx, vy) if ttc_s > 0 else math.nan
        measures[2, row] = gap_m if ttc_s > 0 else 0.0


def measure_pairs(table: Any) -> dict[str, F64]:
    """`ttc_s`, `drac_mps2` and `gap_m` for each row of a data frame or a dict of columns.

    The columns are x, y, vx, vy, length, width and the heading, each ending in `_i` and in `_j`.
    The heading is `yaw` in radians, or a vector `hx`, `hy`. Boxes that touch or overlap have TTC
    -1, DRAC NaN and gap 0. A row with a missing value is NaN throughout.
    """
    first, second = _columns(table, "_i"), _columns(table, "_j")
    try:
        columns = np.broadcast_arrays(*first, *second)
    except ValueError:
        raise InputError(
            "The columns of the pairs differ in length. Give one row a pair."
        ) from None
    found = {name: np.empty(len(columns[0])) for name in _MEASURES}
    for begin in range(0, len(columns[0]), _BLOCK_ROWS):
        rows = slice(begin, begin + _BLOCK_ROWS)
        block = [column[rows] for column in columns]
        measured = measure_boxes(_boxes(*block[: len(first)]), _boxes(*block[len(first) :]))
        for name, values in measured.items():
            found[name][rows] = values
    return found


def _boxes(x: F64, y: F64, vx: F64, vy: F64, length: F64, width: F64, *heading: F64) -> F64:
    with np.errstate(invalid="ignore"):
        if len(heading) == 1:
            unit = np.array([np.cos(*heading), np.sin(*heading)])
        else:
            unit = np.array(heading) / np.hypot(*heading)
    return np.array([x, y, vx, vy, *unit, length, width])


def _columns(table: Any, suffix: str) -> list[F64]:
    names = table if isinstance(table, Container) else ()

    def column(name: str) -> F64:
        if name + suffix not in names:
            raise InputError(
                f"The pairs have no column {name + suffix!r}. Give x, y, vx, vy, length, width, "
                "and yaw or else hx and hy, each ending in _i and in _j."
            )
        try:
            return np.asarray(as_array(table[name + suffix]), np.float64).reshape(-1)
        except (TypeError, ValueError):
            raise InputError(f"Column {name + suffix!r} is not numeric. Give numbers.") from None

    heading = [column("yaw")] if "yaw" + suffix in names else [column("hx"), column("hy")]
    sizes = [column("length"), column("width")]
    for name, size_m in zip(("length", "width"), sizes):
        if (size_m < 0).any():
            raise InputError(
                f"Column {name + suffix!r} is negative in row {np.argmax(size_m < 0)}. "
                "Give sizes in metres."
            )
    return [*map(column, ("x", "y", "vx", "vy")), *sizes, *heading]
