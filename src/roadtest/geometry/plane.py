"""Poses in the plane, as (..., 3) arrays of x, y and heading."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import F64


def placed(origin: F64, pose: F64) -> F64:
    """A pose that is given relative to `origin`, in the frame that `origin` is given in."""
    cos, sin, x, y = np.cos(origin[..., 2]), np.sin(origin[..., 2]), pose[..., 0], pose[..., 1]
    moved: F64 = origin + np.stack(
        np.broadcast_arrays(x * cos - y * sin, x * sin + y * cos, pose[..., 2]), -1
    )
    return moved


def wrapped(angle_rad: F64) -> F64:
    """The same directions in [-pi, pi)."""
    turned: F64 = (angle_rad + np.pi) % (2 * np.pi) - np.pi
    return turned


def relative(origin: F64, pose: F64) -> F64:
    """The inverse of `placed`, with the heading in [-pi, pi)."""
    local = placed(origin * [0, 0, -1], pose - origin * [1, 1, 0])
    local[..., 2] = wrapped(local[..., 2])
    return local


def seen_from(origin: F64, points_m: F64) -> F64:
    """(..., 2) points in the frame of one pose."""
    cos, sin = np.cos(origin[2]), np.sin(origin[2])
    x, y = points_m[..., 0] - origin[0], points_m[..., 1] - origin[1]
    return np.stack([x * cos + y * sin, y * cos - x * sin], axis=-1)


def box_corners(pose: F64, size_lw_m: F64) -> F64:
    """(..., 4, 2): front left, rear left, rear right, front right."""
    signs = np.array([[1, 1, 0], [-1, 1, 0], [-1, -1, 0], [1, -1, 0]]) / 2
    return placed(pose[..., None, :], signs * size_lw_m[..., None, [0, 1, 1]])[..., :2]
