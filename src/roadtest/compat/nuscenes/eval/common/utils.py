"""Distances and errors between two boxes."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pyquaternion import Quaternion

from roadtest.base.arrays import F64
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.eval.common.data_classes import EvalBox
from roadtest.compat.nuscenes.utils.data_classes import Box
from roadtest.metrics.detection import running_mean

__all__ = [
    "Box",
    "EvalBox",
    "Quaternion",
    "angle_diff",
    "attr_acc",
    "boxes_to_sensor",
    "center_distance",
    "cummean",
    "quaternion_yaw",
    "scale_iou",
    "velocity_l2",
    "yaw_diff",
]

# These take one pair at a time, for which plain floats are ten times faster than the array forms
# in `metrics.detection`. They return NumPy's floats, as the devkit does.


def center_distance(gt_box: EvalBox, pred_box: EvalBox) -> float:
    """Metres between the centres, on the ground."""
    return _planar_distance(gt_box.translation, pred_box.translation)


def velocity_l2(gt_box: EvalBox, pred_box: EvalBox) -> float:
    """The length of the difference in velocity; NaN if either is unknown."""
    return _planar_distance(gt_box.velocity, pred_box.velocity)


def _planar_distance(a: Any, b: Any) -> float:
    dx, dy = b[0] - a[0], b[1] - a[1]
    return np.float64(math.sqrt(dx * dx + dy * dy))


def yaw_diff(gt_box: EvalBox, eval_box: EvalBox, period: float = 2 * np.pi) -> float:
    """The smallest turn between the headings, if angles a period apart are the same."""
    return abs(angle_diff(_yaw(*gt_box.rotation), _yaw(*eval_box.rotation), period))


def angle_diff(x: float, y: float, period: float) -> float:
    """The signed turn from `y` to `x`."""
    half = period / 2
    turn = (x - y + half) % period - half
    return turn - 2 * np.pi * (turn > np.pi)


def attr_acc(gt_box: Any, pred_box: Any) -> float:
    """1 for the right attribute and 0 for another; NaN if the true box has none."""
    true = gt_box.attribute_name
    return np.nan if true == "" else float(pred_box.attribute_name == true)


def scale_iou(sample_annotation: EvalBox, sample_result: EvalBox) -> float:
    """Intersection over union of the boxes, once they have the same centre and heading."""
    true, found = sample_annotation.size, sample_result.size
    if not all(side > 0 for side in (*true, *found)):
        raise UsageError(f"The sizes are {true} and {found}. Give sizes above 0.")
    shared = np.float64(math.prod(map(min, true, found)))
    return shared / (math.prod(true) + math.prod(found) - shared)


def quaternion_yaw(q: Quaternion) -> float:
    """The heading of the rotated x axis. It has no meaning in a camera's frame."""
    return _yaw(*q.elements.tolist())


def _yaw(w: float, x: float, y: float, z: float) -> float:
    return np.float64(math.atan2(2 * (x * y + w * z), w * w + x * x - y * y - z * z))


def boxes_to_sensor(
    boxes: Iterable[EvalBox], pose_record: Mapping[str, Any], cs_record: Mapping[str, Any]
) -> list[Box]:
    """New boxes in the frame of the sensor that has this ego pose and calibration."""
    moved = [Box(box.translation, box.size, Quaternion(box.rotation)) for box in boxes]
    for record in (pose_record, cs_record):
        shift, turn = np.negative(record["translation"]), Quaternion(record["rotation"]).inverse
        for box in moved:
            box.translate(shift)
            box.rotate(turn)
    return moved


def cummean(x: ArrayLike) -> F64:
    """The mean so far, without NaN: 0 before the first number, and 1 if there is none."""
    return running_mean(np.asarray(x, np.float64), backfill=False)
