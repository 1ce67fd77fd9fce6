"""Rotations as (..., 4) quaternions in w, x, y, z order."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import F64


def quaternion_from_yaw(yaw_rad: F64) -> F64:
    half = yaw_rad / 2
    quaternion = np.zeros((*half.shape, 4))
    with np.errstate(invalid="ignore"):
        quaternion[..., 0], quaternion[..., 3] = np.cos(half), np.sin(half)
    return quaternion


def yaw_of(quaternion: F64) -> F64:
    """The heading of the rotated x axis. Length does not matter, and all zero gives 0."""
    w, x, y, z = np.moveaxis(normalised(quaternion), -1, 0)
    yaw: F64 = np.arctan2(2 * (x * y + w * z), w * w + x * x - y * y - z * z)
    return yaw


def normalised(quaternion: F64) -> F64:
    with np.errstate(invalid="ignore", over="ignore"):
        length = np.sqrt(np.einsum("...i,...i->...", quaternion, quaternion))[..., None]
        unit: F64 = quaternion / np.where(length > 0, length, 1)
    return unit


def left_product_matrix(quaternion: F64) -> F64:
    """(..., 4, 4) matrices M such that M @ q is the Hamilton product `quaternion` * q."""
    w, x, y, z = np.moveaxis(quaternion, -1, 0)
    rows = [[w, -x, -y, -z], [x, w, -z, y], [y, z, w, -x], [z, -y, x, w]]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def rotation_matrix(quaternion: F64) -> F64:
    w, x, y, z = np.moveaxis(normalised(quaternion), -1, 0)
    rows = [
        [w * w + x * x - y * y - z * z, 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), w * w - x * x + y * y - z * z, 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), w * w - x * x - y * y + z * z],
    ]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def angle_between(a_rad: F64, b_rad: F64, period_rad: float | F64 = 2 * np.pi) -> F64:
    """The smallest turn from one angle to the other, if angles a period apart are the same."""
    with np.errstate(invalid="ignore"):
        return np.abs((a_rad - b_rad + period_rad / 2) % period_rad - period_rad / 2)
