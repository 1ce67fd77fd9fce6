"""From the group-free head's maps to boxes."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np

from roadtest.base.arrays import Array, Mask
from roadtest.base.errors import InputError
from roadtest.model.boxes import Boxes
from roadtest.nn.grid import Grid
from roadtest.nn.suppression import unsuppressed

_RIVAL_SHARE = 0.6  # Above the 0.49 that a target of the least radius gives a peak's neighbour.
_MOST_CANDIDATES = 16_384
_LOG_SIZE_LIMIT = 5.0  # An untrained network can answer anything.


def decode_boxes(
    heat: Array,
    box: Array,
    grid: Grid,
    classes: Sequence[str],
    samples: Sequence[str] | None = None,
    *,
    min_score: float = 0.01,
    max_overlap: float = 0.2,
    max_boxes: int = 500,
) -> Boxes:
    """Boxes in the grid's frame, the best of each sample first, from maps shaped like `Targets`.

    Each class is decoded by itself, so one object may come out under several. The heatmaps after
    those of `classes` are not read. Samples are called "0", "1" and so on unless they are named.
    """
    grid.check(heat.shape)
    grid.check(box.shape)
    samples = [str(index) for index in range(len(heat))] if samples is None else samples
    if not len(set(samples)) == len(samples) == len(heat):
        raise InputError(f"Give {len(heat):,} different names of samples, one for each map.")
    if not (np.isfinite(heat).all() and np.isfinite(box).all()):
        raise InputError("The network's output is not finite. Check its weights and its input.")
    parts = []
    for sample, scores, fields in zip(samples, heat[:, : len(classes)], box):
        label, y, x = np.nonzero(_candidates(scores, fields) & (scores > min_score))
        best = np.argsort(-scores[label, y, x], kind="stable")[:_MOST_CANDIDATES]
        label, y, x = label[best], y[best], x[best]
        values = fields[:, y, x].T.astype(float)
        xy_m = (np.column_stack([x, y]) + values[:, :2]) * grid.cell_m + grid.corner_m
        size_m = np.exp(values[:, 3:6].clip(-_LOG_SIZE_LIMIT, _LOG_SIZE_LIMIT))
        yaw_rad = np.arctan2(values[:, 6], values[:, 7])
        found = Boxes.from_arrays(
            sample,
            center_m=np.column_stack([xy_m, values[:, 2]]),
            size_lwh_m=size_m,
            yaw_rad=yaw_rad,
            velocity_mps=values[:, 8:],
            score=scores[label, y, x],
            label=label,
            classes=classes,
        )
        pose = np.column_stack([xy_m, yaw_rad])
        parts.append(found.subset(unsuppressed(pose, size_m[:, :2], label, max_overlap, max_boxes)))
    return Boxes.concatenate(parts).recoded(classes, [""])


def _candidates(scores: Array, fields: Array) -> Mask:
    """Peaks, and rivals beside them that claim a centre of their own, as in a crowd."""
    square = np.ones((3, 3), np.uint8)
    highest = np.array([cv2.dilate(np.ascontiguousarray(each), square) for each in scores])
    own_center = (np.abs(fields[:2] - 0.5) < 0.5).all(axis=0)
    chosen: Mask = scores >= highest * np.where(own_center, _RIVAL_SHARE, 1)
    return chosen
