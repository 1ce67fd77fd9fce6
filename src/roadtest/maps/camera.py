"""A map as a camera sees it. Maps have no heights, so the ground is the plane z = 0."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from roadtest.base.arrays import F64, I64, starts_of
from roadtest.geometry.camera import pixels_of
from roadtest.geometry.rigid import Pose
from roadtest.geometry.shapes import Shapes

_NEAREST_M = 1e-3


def on_ground(points_m: F64) -> F64:
    return np.column_stack([points_m, np.zeros(len(points_m))])


def in_image(
    polygons: Shapes,
    camera_from_map: Pose,
    intrinsic: F64,
    size_px: Sequence[int],
    farthest_m: float = 1e9,
) -> Shapes:
    """The same polygons in pixels, cut to an image of that width and height. Some become empty."""
    points_m, start = camera_from_map.apply(on_ground(polygons.points_m)), polygons.point_start
    column, row, depth = np.asarray(intrinsic, np.float64)[:3, :3]
    points_m, start = _cut(points_m, start, points_m[:, 2] - _NEAREST_M)
    points_m, start = _cut(points_m, start, farthest_m - points_m[:, 2])
    for inward in (column, row, size_px[0] * depth - column, size_px[1] * depth - row):
        points_m, start = _cut(points_m, start, (points_m * inward).sum(axis=1))
    return Shapes(polygons.chain_start, start, pixels_of(points_m, np.asarray(intrinsic)))


def _cut(points_m: F64, start: I64, height: F64) -> tuple[F64, I64]:
    """Sutherland and Hodgman's step: what remains of closed rings where the height is positive."""
    kept, is_last = height >= 0, np.zeros(len(height), np.bool_)
    is_last[start[1:][np.diff(start) > 0] - 1] = True
    crosses = (kept != np.roll(kept, -1)) & ~is_last
    edge, pairs_m = np.flatnonzero(crosses), np.stack([points_m, points_m], axis=1)
    share = height[edge] / (height[edge] - height[edge + 1])
    pairs_m[edge, 1] += share[:, None] * (points_m[edge + 1] - points_m[edge])
    taken = np.column_stack([kept & ~is_last, crosses])
    open_m, start = pairs_m[taken], starts_of(taken.sum(axis=1))[start]
    filled = np.diff(start) > 0
    closed_m = np.insert(open_m, start[1:][filled], open_m[start[:-1][filled]], axis=0)
    return closed_m, start + starts_of(filled)
