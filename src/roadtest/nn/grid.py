"""Where the cells of a bird's-eye map lie."""

from __future__ import annotations

import math
from dataclasses import dataclass

from roadtest.base.errors import InputError


@dataclass(frozen=True)
class Grid:
    """Square cells, indexed [y, x]."""

    cell_m: float
    rows: int
    columns: int
    corner_m: tuple[float, float]  # The least x and y.

    def __post_init__(self) -> None:
        if not (0 < self.cell_m < math.inf and self.rows > 0 and self.columns > 0):
            raise InputError(f"{self} has no area. Give a cell size, rows and columns above 0.")

    @staticmethod
    def centered(cell_m: float, cells: int) -> Grid:
        """A square around the origin. LT3D's is `Grid.centered(0.6, 180)`."""
        return Grid(cell_m, cells, cells, (-cell_m * cells / 2,) * 2)

    def check(self, shape: tuple[int, ...]) -> None:
        if len(shape) != 4 or shape[2:] != (self.rows, self.columns):
            raise InputError(
                f"The map has shape {shape}. For this grid give (samples, channels, {self.rows}, "
                f"{self.columns}), with y before x."
            )
