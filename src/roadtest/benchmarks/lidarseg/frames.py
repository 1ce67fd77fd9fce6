"""One frame's true and predicted labels, from files or arrays, and what can be wrong with them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from roadtest.base.arrays import I64, Array, as_array
from roadtest.base.errors import InputError, counted, shortened
from roadtest.benchmarks.lidarseg.classes import CLASSES
from roadtest.formats.nuscenes.point_labels import MOST_POINTS, PER_CLASS, File


class Frame(NamedTuple):
    sample: str
    truth: Any  # A `File`, or what NumPy can make an array of.
    predicted: Any

    def source(self, side: str) -> str:
        given = getattr(self, side)
        return given if isinstance(given, File) else f"The {side} labels of frame {self.sample!r}"


def as_labels(frame: Frame, side: str, given: Any) -> Array:
    """(N,) integers."""
    try:
        labels = as_array(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{frame.source(side)}: this is no array ({shortened(str(error))}). Give a NumPy array "
            "or a tensor."
        ) from None
    if labels.dtype.kind not in "iu" or labels.size not in labels.shape or not labels.size:
        raise InputError(
            f"{frame.source(side)}: this is {labels.dtype} of shape {labels.shape}. Give one "
            "integer for each point, and at least one point."
        )
    if labels.size > MOST_POINTS:
        raise InputError(f"{frame.source(side)}: over the limit of {MOST_POINTS:,} points.")
    return labels.reshape(-1)


def fault_of(frame: Frame, truth: Array, predicted: Array, classes: I64, per_class: int) -> str:
    """Why these labels cannot be scored. `per_class` is 1, or 1000 for panoptic labels."""
    if len(truth) != len(predicted):
        width, rest = divmod(len(predicted), len(truth))
        wide = per_class == 1 and isinstance(frame.predicted, File) and width in (2, 4, 8)
        fix = (
            "Save the labels with .astype(numpy.uint8).tofile(path)."
            if wide and not rest
            else "Give a label to every point of the lidar key frame, in the order of its file."
        )
        has = f"{frame.truth} has" if isinstance(frame.truth, File) else "the truth has"
        return (
            f"{frame.source('predicted')}: {counted(len(predicted), 'label')}, but {has} "
            f"{len(truth):,}. {fix}"
        )
    unknown = ~np.isin(truth.astype(np.int64) // per_class, np.flatnonzero(classes >= 0))
    if unknown.any():
        fix = (
            "No category has that index: use the category.json that belongs to these labels."
            if isinstance(frame.truth, File)
            else f"Give classes from 0 (ignored) to {len(CLASSES)}."
        )
        return f"{frame.source('truth')}: {_first(truth, unknown)} {fix}"
    label = predicted.astype(np.int64) // per_class
    if per_class == PER_CLASS:
        fix = f"Give class x 1000 + instance, with the challenge's classes 0 to {len(CLASSES)}."
    else:
        fix = f"Give the challenge's classes, 1 to {len(CLASSES)}, also where the truth is ignored."
        fix += " If yours count from 0, add 1." * bool(label.max() < len(CLASSES))
    fix += " Map the dataset's 32 categories to those." * bool(len(CLASSES) < label.max() < 32)
    outside = (label < (per_class == 1)) | (label > len(CLASSES))
    return f"{frame.source('predicted')}: {_first(predicted, outside)} {fix}"


def _first(labels: Array, outside: Array) -> str:
    index = int(np.argmax(outside))
    return (
        f"point {index:,} has the label {labels[index]}, which is out of range "
        f"({counted(int(outside.sum()), 'point')} like this)."
    )
