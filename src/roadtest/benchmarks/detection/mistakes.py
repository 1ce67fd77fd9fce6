"""The convention mistakes that we can recognise, each as the change that would undo it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from roadtest.benchmarks.detection.frames import Frame, Frames, moved
from roadtest.geometry.rotations import quaternion_from_yaw, yaw_of
from roadtest.model.boxes import Boxes

Edit = Callable[[Boxes, Frames], Boxes]


@dataclass(frozen=True)
class Mistake:
    """Of one field. `undo` works on boxes in the frame that they were given in."""

    check: str
    message: str
    fix: str
    undo: Edit


def size_mistakes(in_file: bool) -> list[Mistake]:
    def swap(boxes: Boxes, _: Frames) -> Boxes:
        return replace(boxes, size_lwh_m=boxes.size_lwh_m.take([1, 0, 2], axis=1))

    order = "width, length, height" if in_file else "length, width, height"
    return [Mistake("size-swapped", "Length and width look swapped.", f"Give {order}.", swap)]


def rotation_mistakes(frame: Frame, frames: Frames) -> list[Mistake]:
    """The likelier first, since several can fit where all boxes face the same few ways."""

    def reorder(order: list[int], boxes: Boxes, _: Frames) -> Boxes:
        return replace(boxes, rotation_wxyz=boxes.rotation_wxyz.take(order, axis=1))

    def turn(sign: int, quarters: int, boxes: Boxes, _: Frames) -> Boxes:
        yaw_rad = sign * yaw_of(boxes.rotation_wxyz) + quarters * np.pi / 2
        return replace(boxes, rotation_wxyz=quaternion_from_yaw(yaw_rad))

    orders = {"x, y, z, w": [3, 0, 1, 2], "z, w, x, y": [1, 2, 3, 0]}
    conventions = [  # What the boxes hold, what undoes it, and that as sign and quarter turns.
        ("-yaw - pi/2, as in mmdetection3d before 1.0", "-yaw - pi/2", -1, -1),
        ("-yaw: clockwise", "-yaw", -1, 0),
        ("pi/2 - yaw: a compass bearing", "pi/2 - yaw", -1, 1),
        ("yaw + pi/2", "yaw - pi/2", 1, -1),
        ("yaw - pi/2", "yaw + pi/2", 1, 1),
        ("yaw + pi: backwards", "yaw - pi", 1, 2),
    ]
    reordered = [
        Mistake(
            "quaternion-order",
            f"Quaternions look ordered {given} ({given.replace(', ', '')}).",
            "Give w, x, y, z.",
            functools.partial(reorder, order),
        )
        for given, order in orders.items()
    ]
    turned = [
        Mistake(
            "yaw-convention",
            f"Headings look like another yaw convention ({given}).",
            f"Replace yaw with {undoing}, so that it runs counter-clockwise from x.",
            functools.partial(turn, sign, quarters),
        )
        for given, undoing, sign, quarters in conventions
    ]
    left_behind = _left_in_frame("rotation-frame", "Rotations", "rotation_wxyz", frame, frames)
    return [reordered[0], turned[0], *left_behind, reordered[1], *turned[1:]]


def velocity_mistakes(frame: Frame, frames: Frames) -> list[Mistake]:
    return _left_in_frame("velocity-frame", "Velocities", "velocity_mps", frame, frames)


def _left_in_frame(
    check: str, what: str, column: str, frame: Frame, frames: Frames
) -> list[Mistake]:
    def rotate(actual: Frame, boxes: Boxes, poses: Frames) -> Boxes:
        rotated = moved(boxes, poses[frame].inverse() @ poses[actual])
        return replace(boxes, **{column: getattr(rotated, column)})

    return [
        Mistake(
            check,
            f"{what} look left in the {actual} frame.",
            f"Rotate them into the {frame} frame, like the positions.",
            functools.partial(rotate, actual),
        )
        for actual in frames
        if actual != frame
    ]
