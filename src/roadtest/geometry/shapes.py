"""Polygons and lines in the plane."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from roadtest.base.arrays import F64, I64, group_of_rows, rows_of_groups, starts_of


@dataclass(frozen=True, eq=False)
class Shapes:
    """N shapes, each any number of chains of points.

    A line is one chain. A polygon's chains are its rings, holes included, and each repeats its
    first point at its end.
    """

    chain_start: I64  # (N + 1,)
    point_start: I64  # (C + 1,)
    points_m: F64  # (P, 2)
    z_m: F64 | None = None  # (P,) It tells levels of road apart. All else is in the plane.

    @staticmethod
    def of_chains(chains: Sequence[F64]) -> Shapes:
        """One shape for each (n, 2) chain."""
        return Shapes(
            np.arange(len(chains) + 1),
            starts_of([len(chain) for chain in chains]),
            np.concatenate([np.empty((0, 2)), *chains]),
        )

    @staticmethod
    def empty(count: int) -> Shapes:
        return Shapes(np.zeros(count + 1, np.int64), np.zeros(1, np.int64), np.empty((0, 2)))

    @staticmethod
    def joined(*parts: Shapes) -> Shapes:
        """Those of each in turn. Beside parts with heights, the others are at 0."""
        heights = [np.zeros(len(p.points_m)) if p.z_m is None else p.z_m for p in parts]
        return Shapes(
            starts_of(np.concatenate([np.diff(part.chain_start) for part in parts])),
            starts_of(np.concatenate([np.diff(part.point_start) for part in parts])),
            np.concatenate([part.points_m for part in parts]),
            None if all(part.z_m is None for part in parts) else np.concatenate(heights),
        )

    def replacing(self, shapes: I64, others: Shapes) -> Shapes:
        order = np.arange(len(self))
        order[shapes] = len(self) + np.arange(len(shapes))
        return Shapes.joined(self, others).take(order)

    def __len__(self) -> int:
        return len(self.chain_start) - 1

    def chains(self, shape: int) -> list[F64]:
        start = self.point_start[self.chain_start[shape] : self.chain_start[shape + 1] + 1]
        return [self.points_m[first:end] for first, end in zip(start, start[1:])]

    def take(self, shapes: I64) -> Shapes:
        chains, chain_start = rows_of_groups(self.chain_start, shapes)
        points, point_start = rows_of_groups(self.point_start, chains)
        z_m = None if self.z_m is None else self.z_m[points]
        return Shapes(chain_start, point_start, self.points_m[points], z_m)

    @cached_property
    def shape_start(self) -> I64:
        """(N + 1,) where each shape's points begin."""
        return self.point_start[self.chain_start]

    @cached_property
    def bounds_m(self) -> F64:
        """(N, 4) the least x and y, then the greatest. A shape without points has NaN."""
        bounds_m = np.full((len(self), 4), np.nan)
        filled = np.flatnonzero(np.diff(self.shape_start))
        if len(filled):
            for column, extreme in enumerate([np.minimum, np.minimum, np.maximum, np.maximum]):
                axis = self.points_m[:, column % 2]
                bounds_m[filled, column] = extreme.reduceat(axis, self.shape_start[filled])
        return bounds_m

    @cached_property
    def station_m(self) -> F64:
        """(P,) a running length. Only differences within one chain mean anything."""
        x, y = np.diff(self.points_m, axis=0, prepend=self.points_m[:1]).T
        step_m = np.sqrt(x * x + y * y)
        step_m[self.point_start[self.point_start < len(step_m)]] = 0
        station_m: F64 = np.cumsum(step_m)
        return station_m

    @cached_property
    def ring_area_m2(self) -> F64:
        """(C,) what each closed chain encloses: positive if it runs anticlockwise."""
        chain = group_of_rows(self.point_start)
        x, y = (self.points_m - self.points_m[self.point_start[chain]]).T
        # Each ring's first point is now the origin, so the step to the next ring adds nothing.
        doubled = x * np.roll(y, -1) - y * np.roll(x, -1)
        return np.bincount(chain, doubled, len(self.point_start) - 1) / 2
