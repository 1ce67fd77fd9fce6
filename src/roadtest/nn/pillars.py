"""Lidar points as an image of pillars.

A pillar's features are fixed, not learnt from its points: on a CPU a network over the points would
cost more than all the rest.
"""

from __future__ import annotations

import math

import numpy as np

from roadtest.base.arrays import F64, Array
from roadtest.kernels.jit import kernel
from roadtest.nn.grid import Grid

_LOWEST_M, _HIGHEST_M = -3.0, 5.0
_SLICE_TOPS_M = (0.2, 0.5, 0.8, 1.1, 1.4, 1.7, 2.2, 3.0)
_SLICES = len(_SLICE_TOPS_M) + 1
# After the points per slice of height: the top, means over the points, and where the pillar is.
_TOP, _INTENSITY, _AGE, _DX, _DY, _X, _Y = range(_SLICES, _SLICES + 7)
FEATURES = _Y + 1
_FAR_M = 25.0


def pillars_of(points: Array, grid: Grid) -> Array:
    """(rows, columns, `FEATURES`) float32 from (N, 5) x, y, z, intensity and age in seconds."""
    image = np.zeros((grid.rows, grid.columns, FEATURES), np.float32)
    count = np.zeros(image.shape[:2], np.float32)
    points = np.ascontiguousarray(points, np.float32).reshape(len(points), 5)
    x0_m, y0_m = map(float, grid.corner_m)
    _gather(points, x0_m, y0_m, float(grid.cell_m), image, count)
    return image


@kernel
def _gather(
    points: Array, x0_m: float, y0_m: float, cell_m: float, image: Array, count: Array
) -> None:
    rows, columns = count.shape
    for point in range(len(points)):
        u, v = (points[point, 0] - x0_m) / cell_m, (points[point, 1] - y0_m) / cell_m
        z_m = points[point, 2]
        if not (0 <= u < columns and 0 <= v < rows and _LOWEST_M <= z_m < _HIGHEST_M):
            continue
        y, x, level = int(v), int(u), 0
        for top_m in _SLICE_TOPS_M:
            level += z_m >= top_m
        image[y, x, level] += 1
        image[y, x, _TOP] = max(z_m, image[y, x, _TOP]) if count[y, x] else z_m
        image[y, x, _INTENSITY] += points[point, 3]
        image[y, x, _AGE] += points[point, 4]
        image[y, x, _DX] += u - x - 0.5
        image[y, x, _DY] += v - y - 0.5
        count[y, x] += 1
    for y in range(rows):  # Bring everything to about 1.
        for x in range(columns):
            if count[y, x]:
                for level in range(_SLICES):
                    if image[y, x, level]:
                        image[y, x, level] = 0.5 + 0.25 * math.log(image[y, x, level])
                image[y, x, _TOP] /= 2
                image[y, x, _INTENSITY] = math.log1p(abs(image[y, x, _INTENSITY]) / count[y, x]) / 5
                image[y, x, _AGE] *= 4 / count[y, x]
                image[y, x, _DX] *= 2 / count[y, x]
                image[y, x, _DY] *= 2 / count[y, x]
                image[y, x, _X] = (x0_m + (x + 0.5) * cell_m) / _FAR_M
                image[y, x, _Y] = (y0_m + (y + 0.5) * cell_m) / _FAR_M


def cut(points: Array, matrix: F64, corner_m: F64, side_m: float) -> Array:
    """The (N, 5) float32 points that a (3, 4) matrix moves into a square, as moved."""
    moved = np.empty_like(points)
    return moved[: _cut(points, matrix, corner_m[0], corner_m[1], float(side_m), moved)]


@kernel
def _cut(points: Array, matrix: F64, x0_m: float, y0_m: float, side_m: float, moved: Array) -> int:
    count = 0
    for point in range(len(points)):
        x, y, z = points[point, 0], points[point, 1], points[point, 2]
        for axis in range(3):
            row = matrix[axis]
            moved[count, axis] = row[0] * x + row[1] * y + row[2] * z + row[3]
        moved[count, 3], moved[count, 4] = points[point, 3], points[point, 4]
        count += 0 <= moved[count, 0] - x0_m < side_m and 0 <= moved[count, 1] - y0_m < side_m
    return count
