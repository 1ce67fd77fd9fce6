"""Points with their boxes, as augmentation moves them about."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, Array
from roadtest.geometry.rotations import yaw_of
from roadtest.model.boxes import Boxes
from roadtest.nn.pillars import cut

# The columns of a table of boxes. `Boxes` would cost more than the arithmetic on so few.
POSE, YAW, Z, SIZE, VELOCITY, LABEL = slice(0, 3), 2, 3, slice(4, 7), slice(7, 9), 9


@dataclass(frozen=True, eq=False)
class Patch:
    points: Array  # (N, 5) float32
    boxes: F64  # (M, 10)

    def moved(self, matrix: F64, corner_m: F64, side_m: float) -> Patch:
        """Through a matrix of `turning`. Of the points, only those in the square are kept."""
        old, new, flat = self.boxes, self.boxes.copy(), matrix[:2, :2]
        ahead = np.column_stack([np.cos(old[:, YAW]), np.sin(old[:, YAW])])
        vectors = np.einsum("ij,knj->kni", flat, [old[:, :2], ahead, old[:, VELOCITY]])
        new[:, :2], ahead, new[:, VELOCITY] = vectors
        new[:, YAW] = np.arctan2(ahead[:, 1], ahead[:, 0])
        new[:, Z] = old[:, Z] * matrix[2, 2] + matrix[2, 3]
        new[:, SIZE] *= matrix[2, 2]
        return Patch(cut(self.points, matrix, corner_m, side_m), new)


def turning(angle_rad: float, scale: float = 1.0, mirror: bool = False, up_m: float = 0.0) -> F64:
    """(3, 4): mirror y, turn about z, scale, and lift."""
    cos, sin, side = scale * math.cos(angle_rad), scale * math.sin(angle_rad), -1 if mirror else 1
    return np.array([[cos, -sin * side, 0, 0], [sin, cos * side, 0, 0], [0, 0, scale, up_m]])


def table_of(boxes: Boxes) -> F64:
    center_m, yaw_rad = boxes.center_m, yaw_of(boxes.rotation_wxyz)
    return np.column_stack(
        [
            center_m[:, :2],
            yaw_rad,
            center_m[:, 2],
            boxes.size_lwh_m,
            boxes.velocity_mps,
            boxes.label,
        ]
    )


def boxes_of(tables: Sequence[F64], classes: Sequence[str]) -> Boxes:
    """One sample for each table."""
    table = np.vstack(tables)
    return Boxes.from_arrays(
        np.repeat(np.arange(len(tables)), [len(each) for each in tables]),
        center_m=table[:, [0, 1, Z]],
        size_lwh_m=table[:, SIZE],
        yaw_rad=table[:, YAW],
        velocity_mps=table[:, VELOCITY],
        label=table[:, LABEL],
        classes=classes,
    ).select([str(index) for index in range(len(tables))])
