"""Projection and transforms, on points that are columns."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pyquaternion import Quaternion

from roadtest.base.arrays import F64, Array, Mask
from roadtest.compat.errors import UsageError
from roadtest.geometry.camera import boxes_in_view
from roadtest.geometry.cuboids import contains
from roadtest.geometry.rigid import Pose, transformed


class BoxVisibility(IntEnum):
    """How many of a box's corners have to be in an image."""

    ALL = 0
    ANY = 1
    NONE = 2


def view_points(points: Array, view: Array, normalize: bool) -> F64:
    """(3, N) points through a matrix of up to 4 by 4, and with `normalize` divided by depth."""
    if len(points) != 3 or max(view.shape) > 4:
        raise UsageError(
            f"Give (3, N) points and a view of up to (4, 4), not {points.shape} and {view.shape}."
        )
    viewed = transformed(_padded(view), points)
    return viewed / viewed[2] if normalize else viewed


def box_in_image(
    box: Any, intrinsic: Array, imsize: Sequence[int], vis_level: int = BoxVisibility.ANY
) -> bool:
    return bool(visible(box.corners().T, _padded(intrinsic), imsize, vis_level))


def visible(corners_m: F64, intrinsic: Array, imsize: Sequence[int], vis_level: int) -> Mask:
    """`box_in_image` for (..., 8, 3) corners."""
    level = BoxVisibility(vis_level)
    if level is BoxVisibility.NONE:
        return np.ones(corners_m.shape[:-2], bool)
    return boxes_in_view(corners_m, intrinsic, imsize[:2], whole=level is BoxVisibility.ALL)


def transform_matrix(
    translation: ArrayLike = (0, 0, 0), rotation: Quaternion | None = None, inverse: bool = False
) -> F64:
    pose = Pose.of(np.ravel(translation), (1, 0, 0, 0) if rotation is None else rotation.q)
    return (pose.inverse() if inverse else pose).matrix


def points_in_box(box: Any, points: Array, wlh_factor: float = 1.0) -> Mask:
    return contains(box.corners(wlh_factor=wlh_factor).T, points)


def _padded(view: Array) -> F64:
    matrix = np.eye(4)
    matrix[: view.shape[0], : view.shape[1]] = view
    return matrix
