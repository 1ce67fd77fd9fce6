"""The map's region of interest: within 5 m of a drivable area, on a grid of 10 cm."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from roadtest.base.arrays import F64, I64, U8, Mask
from roadtest.base.errors import InputError
from roadtest.geometry.poses import Poses
from roadtest.geometry.rotations import rotation_matrix
from roadtest.kernels.jit import kernel
from roadtest.model.boxes import Boxes

_CELLS_PER_M = 10.0
_MARGIN_CELLS = 50
_MOST_SIDE_M = 2000


@dataclass(frozen=True, eq=False)
class Region:
    """As in av2, the grid ends with the drivable areas, and cuts the margin off there."""

    origin_m: F64  # (2,)
    cells: U8  # (rows along y, columns along x)

    @staticmethod
    def around(path: Path, rings_m: Sequence[F64]) -> Region:
        corners_m = np.concatenate(rings_m)[:, :2]
        origin_m = np.floor(corners_m.min(axis=0))
        sides_m = np.ceil(corners_m.max(axis=0)) - origin_m + 1
        if sides_m.max() > _MOST_SIDE_M:
            raise InputError(
                f"{path}: its drivable areas span {sides_m.max():,.0f} m, and the limit is "
                f"{_MOST_SIDE_M:,} m. Give each log the map of its own surroundings."
            )
        width, height = (int(side_m * _CELLS_PER_M) for side_m in sides_m)
        image = Image.new("L", (width, height))
        for ring_m in rings_m:  # Edge cells follow this library's rule.
            cells = np.round((np.vstack([ring_m, ring_m[:1]])[:, :2] - origin_m) * _CELLS_PER_M)
            ImageDraw.Draw(image).polygon(cells.astype(int).ravel().tolist(), fill=1, outline=1)
        return Region(origin_m, dilated(np.asarray(image), _MARGIN_CELLS))

    def touches(self, boxes: Boxes, city_from_ego: Poses) -> Mask:
        """(N,) whether one of a box's eight corners lies in the region. Poses are per sample."""
        touching = np.zeros(len(boxes), bool)
        _touch(
            boxes.sample_start,
            np.ascontiguousarray(boxes.center_m),
            np.ascontiguousarray(boxes.size_lwh_m),
            np.ascontiguousarray(boxes.rotation_wxyz),
            np.ascontiguousarray(rotation_matrix(city_from_ego.rotation_wxyz)),
            np.ascontiguousarray(city_from_ego.translation_m),
            self.origin_m,
            self.cells,
            touching,
        )
        return touching


def dilated(cells: U8, radius: int) -> U8:
    """1 within `radius` of a cell that is not 0.

    Widening the runs of each row gives what a distance transform gives, in a fraction of its time.
    """
    height, width = cells.shape
    edged = np.zeros((height, width + 2), bool)
    edged[:, 1:-1] = cells
    rows, ends = np.divmod(np.flatnonzero(edged[:, 1:] != edged[:, :-1]), width + 1)
    reach = np.sqrt(radius**2 - np.arange(radius + 1) ** 2).astype(np.int64)
    wide = np.zeros((height, width), np.uint8)
    _widen(np.searchsorted(rows[::2], np.arange(height + 1)), ends.reshape(-1, 2), reach, wide)
    return wide


@kernel
def _widen(start: I64, runs: I64, reach: I64, wide: U8) -> None:
    height, width = wide.shape
    for row in range(height):
        for other in range(max(row - len(reach) + 1, 0), min(row + len(reach), height)):
            extra = reach[abs(other - row)]
            for run in range(start[other], start[other + 1]):
                span = wide[row, max(runs[run, 0] - extra, 0) : min(runs[run, 1] + extra, width)]
                for at in range(len(span)):
                    span[at] = 1


@kernel
def _touch(
    start: I64,
    center_m: F64,
    size_m: F64,
    rotation: F64,
    turn: F64,
    shift_m: F64,
    origin_m: F64,
    cells: U8,
    touching: Mask,
) -> None:
    for sample in range(len(start) - 1):
        to_x, to_y = turn[sample, 0], turn[sample, 1]
        for row in range(start[sample], start[sample + 1]):
            w, i, j, k = rotation[row, 0], rotation[row, 1], rotation[row, 2], rotation[row, 3]
            twice = 2 / (w * w + i * i + j * j + k * k)
            for corner in range(8):
                a = size_m[row, 0] * (0.5 if corner & 1 else -0.5)
                b = size_m[row, 1] * (0.5 if corner & 2 else -0.5)
                c = size_m[row, 2] * (0.5 if corner & 4 else -0.5)
                p, q, r = twice * (j * c - k * b), twice * (k * a - i * c), twice * (i * b - j * a)
                x = center_m[row, 0] + a + w * p + j * r - k * q
                y = center_m[row, 1] + b + w * q + k * p - i * r
                z = center_m[row, 2] + c + w * r + i * q - j * p
                east_m = to_x[0] * x + to_x[1] * y + to_x[2] * z + shift_m[sample, 0]
                north_m = to_y[0] * x + to_y[1] * y + to_y[2] * z + shift_m[sample, 1]
                column = (east_m - origin_m[0]) * _CELLS_PER_M
                line = (north_m - origin_m[1]) * _CELLS_PER_M
                # av2 rounds towards zero, so the first row and column are twice as wide.
                on_grid = -1 < line < cells.shape[0] and -1 < column < cells.shape[1]
                if on_grid and cells[int(line), int(column)]:
                    touching[row] = True
                    break
