"""Pinhole cameras: x right, y down, z forward. Limits are the nuScenes devkit's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from roadtest.base.arrays import F64, Array, Mask

_NEAREST_SEEN_M, _NEAREST_CORNER_M = 1.0, 0.1


def pixels_of(points_m: Array, intrinsic: Array) -> F64:
    """(..., 2) for (..., 3) points and a 3 by 3 matrix, or one with a fourth column of offsets."""
    scaled = np.einsum("ij,...j->...i", intrinsic[:3, :3], points_m)
    if intrinsic.shape[1] > 3:
        scaled = scaled + intrinsic[:3, 3]
    with np.errstate(divide="ignore", invalid="ignore"):
        pixels: F64 = scaled[..., :2] / scaled[..., 2:]
    return pixels


def project(
    points_m: Array,
    intrinsic: Array,
    size_px: Sequence[int],
    *,
    nearest_m: float = _NEAREST_SEEN_M,
    margin_px: float = 1,
) -> tuple[F64, Mask]:
    """Pixels, and which points are beyond `nearest_m` and inside the image's margin."""
    pixels = pixels_of(points_m, intrinsic)
    inside = (pixels > margin_px) & (pixels < np.subtract(size_px, margin_px))
    return pixels, inside[..., 0] & inside[..., 1] & (points_m[..., 2] > nearest_m)


def boxes_in_view(
    corners_m: F64, intrinsic: Array, size_px: Sequence[int], *, whole: bool = False
) -> Mask:
    """For (..., 8, 3) corners: all are in front of the camera, and one or all are in the image."""
    seen = project(corners_m, intrinsic, size_px, margin_px=0)[1]
    in_front = (corners_m[..., 2] > _NEAREST_CORNER_M).all(axis=-1)
    return np.asarray(in_front & (seen.all(axis=-1) if whole else seen.any(axis=-1)))
