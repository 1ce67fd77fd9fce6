"""Rigid transforms, named `target_from_source`."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.geometry.rotations import left_product_matrix, normalised, rotation_matrix


@dataclass(frozen=True, eq=False)
class Poses:
    """S transforms, each a rotation followed by a translation."""

    translation_m: F64  # (S, 3)
    rotation_wxyz: F64  # (S, 4)

    def __matmul__(self, inner: Poses) -> Poses:
        """`a_from_b @ b_from_c` is `a_from_c`."""
        turned = np.einsum("sij,sj->si", rotation_matrix(self.rotation_wxyz), inner.translation_m)
        product = left_product_matrix(normalised(self.rotation_wxyz))
        rotation = np.einsum("sij,sj->si", product, normalised(inner.rotation_wxyz))
        return Poses(turned + self.translation_m, rotation)

    @staticmethod
    def identity(count: int) -> Poses:
        return Poses(np.zeros((count, 3)), np.tile([1.0, 0, 0, 0], (count, 1)))

    @property
    def matrices(self) -> F64:
        """(S, 3, 4)"""
        return np.dstack([rotation_matrix(self.rotation_wxyz), self.translation_m])

    def inverse(self) -> Poses:
        back = np.einsum("sji,sj->si", rotation_matrix(self.rotation_wxyz), -self.translation_m)
        return Poses(back, self.rotation_wxyz * [1, -1, -1, -1])

    def take(self, rows: I64) -> Poses:
        return Poses(self.translation_m[rows], self.rotation_wxyz[rows])
