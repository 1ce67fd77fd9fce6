"""Paths made of circular arcs and straight pieces."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I64, group_of_rows, starts_of
from roadtest.base.errors import InputError
from roadtest.geometry.plane import placed, wrapped

_STRAIGHT = 1e-6  # Per metre.


@dataclass(frozen=True, eq=False)
class Arcs:
    """M Dubins paths: three pieces each, of constant curvature, which is positive to the left."""

    start: F64  # (M, 3) x, y and heading
    curvature: F64  # (M, 3)
    length_m: F64  # (M, 3)

    def pose_at(self, path: I64, station_m: F64) -> F64:
        """(K, 3) poses, each that far along its path, or at the path's end."""
        pose, length_m = self.start[path], self.length_m[path]
        left_m = np.minimum(station_m, length_m.sum(axis=1))
        for piece in range(3):
            way_m = np.minimum(left_m, length_m[:, piece])
            moved = advanced(pose, self.curvature[path, piece], way_m)
            pose = np.where(left_m[:, None] > 0, moved, pose)
            left_m = left_m - length_m[:, piece]
        return pose

    def sample(self, step_m: float) -> tuple[F64, I64]:
        """Evenly spaced poses from end to end, at most a step apart, and their (M + 1,) offsets."""
        if not step_m > 0:
            raise InputError(f"The step along a lane is {step_m}. Give metres above zero.")
        ends_m = np.cumsum(self.length_m, axis=1)
        steps = np.maximum(np.ceil(ends_m[:, 2] / step_m), 1).astype(np.int64)
        start = starts_of(steps + 1)
        path, spacing_m = group_of_rows(start), ends_m[:, 2] / steps
        index = np.arange(start[-1]) - start[path]
        station_m = index * spacing_m[path]
        # Each pose is reached from the first one on its piece. nuScenes' devkit rounds that way,
        # and where two lanes meet, the last bit decides which it calls the closer.
        first = np.zeros((len(steps), 3), np.int64)
        for piece in (1, 2):
            before = np.bincount(path[station_m <= ends_m[path, piece - 1]], minlength=len(steps))
            first[:, piece] = np.maximum(before, first[:, piece - 1] + 1)
        first_m = (first * spacing_m[:, None]).ravel()
        anchors = self.pose_at(np.arange(first.size) // 3, first_m)
        on = 3 * path + (index >= first[path, 1]) + (index >= first[path, 2])
        return advanced(anchors[on], self.curvature.ravel()[on], station_m - first_m[on]), start


def advanced(pose: F64, curvature: F64, length_m: F64) -> F64:
    """(K, 3) poses after that length at that curvature, with headings in [-pi, pi)."""
    straight = np.abs(curvature) < _STRAIGHT
    turn, bend = curvature * length_m, np.where(straight, 1, curvature)
    ahead_m = np.where(straight, length_m, np.sin(turn) / bend)
    left_m = np.where(straight, 0, (1 - np.cos(turn)) / bend)
    moved = placed(pose, np.column_stack([ahead_m, left_m, turn]))
    moved[:, 2] = wrapped(moved[:, 2])
    return moved
