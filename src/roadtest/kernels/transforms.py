"""Moving boxes from one frame to another."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.geometry.poses import Poses
from roadtest.geometry.rotations import left_product_matrix, normalised, rotation_matrix
from roadtest.kernels.jit import kernel


def transform_boxes(
    poses: Poses, start: I64, center_m: F64, rotation_wxyz: F64, velocity_mps: F64
) -> tuple[F64, F64, F64]:
    """Apply pose s to rows start[s]:start[s + 1]. Velocity is taken to have no vertical part."""
    rotation = rotation_matrix(poses.rotation_wxyz)
    still = np.zeros((len(rotation), 4))
    return (
        _affine(rotation, poses.translation_m, start, center_m),
        _affine(left_product_matrix(normalised(poses.rotation_wxyz)), still, start, rotation_wxyz),
        _affine(rotation[:, :2, :2], still[:, :2], start, velocity_mps),
    )


def _affine(matrix: F64, shift: F64, start: I64, vectors: F64) -> F64:
    moved = np.empty(vectors.shape)
    _apply_affine(matrix.copy(), shift.copy(), start, np.ascontiguousarray(vectors), moved)
    return moved


@kernel
def _apply_affine(matrix: F64, shift: F64, start: I64, vectors: F64, moved: F64) -> None:
    width = vectors.shape[1]
    for group in range(len(start) - 1):
        for row in range(start[group], start[group + 1]):
            for i in range(width):
                total = 0.0
                for j in range(width):
                    total += matrix[group, i, j] * vectors[row, j]
                moved[row, i] = total + shift[group, i]
