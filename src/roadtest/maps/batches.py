"""Kernels that ask one question of many points."""

from __future__ import annotations

import math

import numpy as np

from roadtest.base.arrays import F64, I64, Mask
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.grid import Grid, index_shapes, is_inside, is_near
from roadtest.kernels.jit import kernel
from roadtest.kernels.polylines import project

_POINTS_PER_CELL = 8


def on_shapes(shapes: Shapes, chosen: Mask, points_m: F64, reach_m: float | None = None) -> Mask:
    """Which of (K, 2) points lie inside a chosen polygon or, with a reach, near a chosen line."""
    found = np.zeros(len(points_m), np.bool_)
    x, y = (axis[np.isfinite(axis)] for axis in points_m.T)
    if len(x) and len(y) and chosen.any():
        # Within the shapes' bounds, so that one wild point does not coarsen the grid.
        known_m = np.nan_to_num(shapes.bounds_m[chosen])
        window = float(x.min()), float(y.min()), float(x.max()), float(y.max())
        sides_m = np.minimum(np.subtract(window[2:], window[:2]), np.ptp(known_m))
        cell_m = max(math.sqrt(sides_m.prod() * _POINTS_PER_CELL / len(x)), 1.0)
        marks, polygons, reach_m = chosen.astype(np.uint8), reach_m is None, float(reach_m or 0)
        grid = index_shapes(shapes, marks, window, cell_m, reach_m=reach_m, polygons=polygons)
        _on_shapes(grid, points_m, polygons, reach_m, found)
    return found


@kernel
def _on_shapes(grid: Grid, points_m: F64, polygons: bool, reach_m: float, found: Mask) -> None:
    for row in range(len(found)):
        x, y = points_m[row, 0], points_m[row, 1]
        found[row] = is_inside(grid, x, y, 1) if polygons else is_near(grid, x, y, reach_m)


def nearest_lines(lines: Shapes, points_m: F64, pairs: I64, reach_m: float) -> tuple[I64, F64, F64]:
    """For each point the nearest line in reach, the station along it and the distance.

    `pairs` is (2, P): a point, and a line of one chain to try for it. The first line wins a tie.
    """
    line = np.full(len(points_m), -1, np.int64)
    station_m, distance_m = np.full((2, len(points_m)), np.nan)
    pairs = np.ascontiguousarray(pairs, np.int64)
    known = lines.points_m, lines.station_m, lines.shape_start
    _nearest_lines(known, points_m, pairs, float(reach_m), line, station_m, distance_m)
    return line, station_m, distance_m


@kernel
def _nearest_lines(
    lines: tuple[F64, F64, I64],
    points_m: F64,
    pairs: I64,
    reach_m: float,
    nearest: I64,
    station_m: F64,
    distance_m: F64,
) -> None:
    line_m, running_m, start = lines
    for pair in range(pairs.shape[1]):
        row, line = pairs[0, pair], pairs[1, pair]
        first, last = start[line], start[line + 1] - 1
        along_m, away_m = project(
            line_m, running_m, first, last, points_m[row, 0], points_m[row, 1]
        )
        best_m = distance_m[row]
        better = nearest[row] < 0 or away_m < best_m or (away_m == best_m and line < nearest[row])
        if better and away_m <= reach_m:
            nearest[row], distance_m[row] = line, away_m
            station_m[row] = along_m - running_m[first]
