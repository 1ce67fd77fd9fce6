"""Strips between a left and a right line, such as lanes. Each line is one chain with points."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import F64, I64, group_of_rows, starts_of
from roadtest.geometry.shapes import Shapes

_STEP_M = 1.0
_MOST_POINTS = 2000


def middle_lines(left: Shapes, right: Shapes) -> Shapes:
    """The mean of the two lines, each resampled evenly, with points at most a metre apart."""
    longer_m = np.maximum(lengths_m(left), lengths_m(right))
    start, share = _even_shares(longer_m, _STEP_M)
    return _lines_of(start, (_along(left, start, share) + _along(right, start, share)) / 2)


def resampled(lines: Shapes, step_m: float) -> Shapes:
    """Each from end to end in even steps of at most that length."""
    start, share = _even_shares(lengths_m(lines), step_m)
    return _lines_of(start, _along(lines, start, share))


def rings_between(left: Shapes, right: Shapes) -> Shapes:
    """Along the right line and back along the left, which is anticlockwise."""
    right_count, left_count = np.diff(right.point_start), np.diff(left.point_start)
    start = starts_of(right_count + left_count + 1)
    strip = group_of_rows(start)
    step = (np.arange(start[-1]) - start[strip]) % (right_count + left_count)[strip]
    back = step - right_count[strip]
    on_left = len(right.points_m) + left.point_start[strip + 1] - 1 - back
    rows = np.where(back < 0, right.point_start[strip] + step, on_left)
    points_m = np.concatenate([right.points_m, left.points_m])[rows]
    z_m = None if left.z_m is None or right.z_m is None else np.append(right.z_m, left.z_m)[rows]
    return Shapes(np.arange(len(left) + 1), start, points_m, z_m)


def _even_shares(length_m: F64, step_m: float) -> tuple[I64, F64]:
    counts = np.clip(np.ceil(length_m / step_m) + 1, 2, _MOST_POINTS).astype(np.int64)
    start = starts_of(counts)
    strip = group_of_rows(start)
    return start, (np.arange(start[-1]) - start[strip]) / (counts[strip] - 1)


def _lines_of(start: I64, points_m: F64) -> Shapes:
    z_m = points_m[:, 2].copy() if points_m.shape[1] == 3 else None
    return Shapes(np.arange(len(start)), start, np.ascontiguousarray(points_m[:, :2]), z_m)


def lengths_m(lines: Shapes) -> F64:
    return lines.station_m[lines.point_start[1:] - 1] - lines.station_m[lines.point_start[:-1]]


def _along(lines: Shapes, start: I64, share: F64) -> F64:
    """(P, 2 or 3) points at those shares of each line's length."""
    axes = [*lines.points_m.T, *(() if lines.z_m is None else [lines.z_m])]
    if not len(lines):
        return np.empty((0, len(axes)))
    station_m = lines.station_m + group_of_rows(lines.point_start)  # A gap between the lines.
    line = group_of_rows(start)
    first_m, last_m = station_m[lines.point_start[:-1]], station_m[lines.point_start[1:] - 1]
    wanted_m = first_m[line] * (1 - share) + last_m[line] * share
    return np.column_stack([np.interp(wanted_m, station_m, axis) for axis in axes])
