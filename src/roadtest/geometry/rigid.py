"""One rigid transform at a time, in few NumPy calls: their overhead is most of the cost."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from roadtest.base.arrays import F64, Array
from roadtest.geometry.rotations import left_product_matrix, normalised

_IDENTITY = np.eye(4)
_CONJUGATE = np.array([1.0, -1, -1, -1])
# (p * q)[i] is the sum of p[a] * _PRODUCT[a, i, b] * q[b], and q turns v into q * v * conjugate(q).
_PRODUCT = left_product_matrix(_IDENTITY)
_TURN = np.einsum("akj,kib,b->abij", _PRODUCT, _PRODUCT, _CONJUGATE)[:, :, 1:, 1:].copy()
_FLAT_PRODUCT, _FLAT_TURN = _PRODUCT.reshape(4, -1), _TURN.reshape(4, -1)
_NEARLY_PARALLEL = 0.9995  # From this cosine on, pyquaternion interpolates along the chord.


def unit(quaternion: ArrayLike) -> F64:
    """`normalised` for a single quaternion."""
    values = np.asarray(quaternion, float)
    length: float = math.hypot(*values.tolist())
    scaled: F64 = values / (length or 1)
    return scaled


def turning(unit_wxyz: F64) -> F64:
    """(..., 3, 3) matrices of quaternions that have length 1."""
    if unit_wxyz.ndim == 1:  # Three times faster.
        return np.asarray(unit_wxyz.dot(unit_wxyz.dot(_FLAT_TURN).reshape(4, 9)).reshape(3, 3))
    pairs = unit_wxyz[..., :, None] * unit_wxyz[..., None, :]
    matrices: F64 = np.einsum("...ab,abij->...ij", pairs, _TURN)
    return matrices


def product(outer_wxyz: F64, inner_wxyz: F64) -> F64:
    """One quaternion times (..., 4) others."""
    return _times(outer_wxyz.dot(_FLAT_PRODUCT).reshape(4, 4), inner_wxyz)


def _times(matrix: F64, vectors: Array) -> F64:
    # No product of two large matrices: NumPy 1.23.4's BLAS gets those wrong on some processors.
    single = vectors.ndim == 1
    result: F64 = matrix.dot(vectors) if single else np.einsum("ij,...j->...i", matrix, vectors)
    return result


def slerp(start_wxyz: F64, end_wxyz: F64, share: float) -> F64:
    """(N, 4) rotations that share of the shorter way from start to end."""
    start, end = normalised(start_wxyz), normalised(end_wxyz)
    cosine = (start * end).sum(axis=-1, keepdims=True)
    start, cosine = np.where(cosine < 0, -start, start), np.abs(cosine)
    angle = np.arccos(np.minimum(cosine, _NEARLY_PARALLEL))
    arc = np.sin((1 - share) * angle) * start + np.sin(share * angle) * end
    return normalised(np.where(cosine > _NEARLY_PARALLEL, start + share * (end - start), arc))


def transformed(matrix: Array, points: Array) -> F64:
    """(3, N) points through the first three rows of a (3 or 4, 4) matrix."""
    columns = np.ascontiguousarray(points, float)
    moved: F64 = np.einsum("ij,jn->in", matrix[:3, :3], columns)
    moved += matrix[:3, 3:]
    return moved


@dataclass(frozen=True, eq=False)
class Pose:
    """A rotation followed by a translation, named `target_from_source`."""

    translation_m: F64  # (3,)
    rotation_wxyz: F64  # (4,) of length 1
    rotation: F64  # (3, 3) the same

    @staticmethod
    def of(translation_m: ArrayLike = (0, 0, 0), rotation_wxyz: ArrayLike = (1, 0, 0, 0)) -> Pose:
        quaternion = unit(rotation_wxyz)
        return Pose(np.array(translation_m, float), quaternion, turning(quaternion))

    def __matmul__(self, inner: Pose) -> Pose:
        """`a_from_b @ b_from_c` is `a_from_c`."""
        return Pose(
            self.rotation.dot(inner.translation_m) + self.translation_m,
            product(self.rotation_wxyz, inner.rotation_wxyz),
            self.rotation.dot(inner.rotation),
        )

    def inverse(self) -> Pose:
        back = self.rotation.T
        return Pose(-back.dot(self.translation_m), self.rotation_wxyz * _CONJUGATE, back)

    def level(self) -> Pose:
        """Without pitch and roll. The yaw is that of pyquaternion's `yaw_pitch_roll`."""
        yaw_rad = math.atan2(-self.rotation[0, 1], self.rotation[0, 0])
        return Pose.of(self.translation_m, (math.cos(yaw_rad / 2), 0, 0, math.sin(yaw_rad / 2)))

    @property
    def matrix(self) -> F64:
        """(4, 4)"""
        matrix = _IDENTITY.copy()
        matrix[:3, :3], matrix[:3, 3] = self.rotation, self.translation_m
        return matrix

    def turn(self, vectors: Array) -> F64:
        """(..., 3) directions, such as velocities."""
        return _times(self.rotation, vectors)

    def apply(self, points_m: Array) -> F64:
        """(..., 3) positions."""
        return self.turn(points_m) + self.translation_m
