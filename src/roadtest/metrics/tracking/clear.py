"""The CLEAR figures of one class at a score threshold, and the thresholds that AMOTA averages."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I32, I64, U8, Mask
from roadtest.kernels.assignment import FREE, OUT, TAKEN, Pairs, Workspace, assign, near_pairs
from roadtest.kernels.jit import inlined, kernel
from roadtest.metrics.tracking.tracks import Timeline, TrackBoxes

# What adds up over scenes. Durations are in frames, and `found` objects are tracked at least once.
COUNTS = (
    "tp",
    "ids",
    "fn",
    "fp",
    "frames",
    "distance_m",
    "mt",
    "ml",
    "frag",
    "tid",
    "lgd",
    "found",
)
_TP, _IDS, _FN, _FP, _FRAMES, _DISTANCE, _MT, _ML, _FRAG, _TID, _LGD, _FOUND = range(len(COUNTS))
FIGURES = (
    "recall",
    "motar",
    "gt",
    "mota",
    "motp",
    "mt",
    "ml",
    "faf",
    "tp",
    "fp",
    "fn",
    "ids",
    "frag",
    "tid",
    "lgd",
)
_MOSTLY_TRACKED, _MOSTLY_LOST = 0.8, 0.2
_PARTNER, _SEEN, _TRACKED, _MISSING, _LONGEST, _SCENE = range(6)  # What is kept for each object.


@dataclass(frozen=True, eq=False)
class Pass:
    counts: F64  # (scenes, COUNTS)
    match: I64  # (M,) each truth box's predicted box, or -1
    switched: Mask  # (M,)


class _Boxes(NamedTuple):
    scene: I32
    object: I64
    track: I64
    twin: I64
    score: F64


class Matcher:
    """M truth boxes and N predicted ones of one class. Making it is most of the cost of a pass."""

    def __init__(
        self, truth: TrackBoxes, predicted: TrackBoxes, timeline: Timeline, limit_m: float
    ) -> None:
        self.truth, self.predicted, frames = truth, predicted, len(timeline.scene)
        starts = truth.frame_start(frames), predicted.frame_start(frames)
        self.pairs = near_pairs(
            truth.position_m, starts[0], predicted.position_m, starts[1], limit_m
        )
        objects, code = np.unique(truth.track, return_inverse=True)
        self.objects, self.twin = len(objects), predicted.earlier_twin()
        self._boxes = _Boxes(timeline.scene, code, predicted.track, self.twin, predicted.score)
        self._scenes = int(timeline.scene.max(initial=-1)) + 1

    def run(self, threshold: float | F64 = -math.inf) -> Pass:
        """With the predicted boxes that score at least `threshold`.

        Each scene may have its own, and is left out where that is NaN.
        """
        lowest = np.full(self._scenes, threshold, np.float64)
        chosen, switched = np.full(len(self.truth), -1), np.zeros(len(self.truth), np.bool_)
        counts, objects = (
            np.zeros((self._scenes, len(COUNTS))),
            np.zeros((self.objects, 6), np.int64),
        )
        objects[:, _PARTNER] = -1
        state, work = np.empty(len(self.predicted), np.uint8), Workspace.of(self.pairs)
        _run(self.pairs, self._boxes, lowest, chosen, switched, state, work, objects, counts)
        return Pass(counts, np.append(self.pairs.column, -1)[chosen].astype(np.int64), switched)

    def matched_boxes(self, found: Pass) -> I64:
        """Those whose scores set thresholds: all with an id that matches in their frame."""
        boxes = found.match[(found.match >= 0) & ~found.switched]
        if self.twin.max(initial=-1) < 0:
            return boxes
        key = self.predicted.frame * (self.predicted.track.max() + 1) + self.predicted.track
        return np.flatnonzero(np.isin(key, key[boxes]))


def thresholds(matched_scores: F64, truth_count: int, recalls: F64) -> F64:
    """The score at which each recall is reached, or NaN."""
    if not len(matched_scores):
        return np.full(len(recalls), np.nan)
    reached = np.arange(1, len(matched_scores) + 1) / truth_count
    found = np.interp(recalls, reached, np.sort(matched_scores)[::-1])
    return np.where(recalls > reached[-1], np.nan, found)


def figures(counts: F64, frame_s: float) -> dict[str, F64]:
    """`FIGURES` from (..., COUNTS) totals."""
    tp, ids, fn, fp, frames, distance_m, mt, ml, frag, tid, lgd, found = np.moveaxis(counts, -1, 0)
    gt, errors = tp + ids + fn, fn + ids + fp
    with np.errstate(divide="ignore", invalid="ignore"):
        values = (
            (tp + ids) / gt,
            np.where(
                tp > 0, np.maximum(1 - (errors - (1 - tp / gt) * gt) / (tp / gt * gt), 0), np.nan
            ),
            gt,
            np.maximum(1 - errors / gt, 0),
            distance_m / (tp + ids),
            *(mt, ml, fp / frames * 100, tp, fp, fn, ids, frag),
            *(frame_s * tid / found, frame_s * lgd / found),
        )
    return dict(zip(FIGURES, values))


def over_recalls(curves: Mapping[str, F64], worst: Mapping[str, float]) -> dict[str, F64]:
    """AMOTA and AMOTP from (..., T) `figures`. A recall that is not reached counts as the worst."""
    means = {}
    for name, of in (("amota", "motar"), ("amotp", "motp")):
        unknown = np.isnan(curves[of])
        mean = np.where(unknown, worst[name], curves[of]).mean(axis=-1)
        means[name] = np.where(unknown.all(axis=-1), np.nan, mean)
    return means


@inlined
def _keep_partner(
    pairs: Pairs, boxes: _Boxes, row: int, partner: int, chosen: I64, state: U8
) -> None:
    """An object keeps the id that it had if it can, even when another box is nearer."""
    for pair in range(pairs.start[row], pairs.start[row + 1]):
        column = pairs.column[pair]
        if boxes.track[column] == partner and state[column] == FREE:
            twin = boxes.twin[column]  # Only the first free box with that id is tried.
            while twin >= 0 and state[twin] != FREE:
                twin = boxes.twin[twin]
            if twin < 0:
                chosen[row], state[column] = pair, TAKEN
            return


@kernel
def _run(
    pairs: Pairs,
    boxes: _Boxes,
    thresholds: F64,
    chosen: I64,
    switched: Mask,
    state: U8,
    work: Workspace,
    objects: I64,
    counts: F64,
) -> None:
    for frame in range(len(boxes.scene)):
        threshold = thresholds[boxes.scene[frame]]
        if math.isnan(threshold):
            continue
        first, end, total = (
            pairs.row_start[frame],
            pairs.row_start[frame + 1],
            counts[boxes.scene[frame]],
        )
        kept = unpaired = 0
        for column in range(pairs.column_start[frame], pairs.column_start[frame + 1]):
            state[column] = FREE if boxes.score[column] >= threshold else OUT
            kept += state[column] == FREE
        total[_FRAMES] += kept > 0 or end > first
        total[_FP] += kept
        for row in range(first, end):
            _keep_partner(pairs, boxes, row, objects[boxes.object[row], _PARTNER], chosen, state)
            unpaired += chosen[row] < 0 and pairs.start[row + 1] > pairs.start[row]
        if unpaired:
            assign(pairs, frame, True, chosen, state, work)
        for row in range(first, end):
            own = objects[boxes.object[row]]
            own[_SEEN], own[_SCENE] = own[_SEEN] + 1, boxes.scene[frame]
            if chosen[row] < 0:
                total[_FN] += 1
                own[_MISSING] += 1
                own[_LONGEST] = max(own[_LONGEST], own[_MISSING])
                continue
            track = boxes.track[pairs.column[chosen[row]]]
            switched[row] = own[_PARTNER] >= 0 and own[_PARTNER] != track
            total[_IDS if switched[row] else _TP] += 1
            total[_FP] -= 1
            total[_DISTANCE] += pairs.cost[chosen[row]]
            if own[_TRACKED]:
                total[_FRAG] += own[_MISSING] > 0
            else:
                total[_TID] += own[_MISSING]
            own[_PARTNER], own[_TRACKED], own[_MISSING] = track, own[_TRACKED] + 1, 0
    for at in range(len(objects)):
        own, total = objects[at], counts[objects[at, _SCENE]]
        total[_MT] += own[_TRACKED] / own[_SEEN] >= _MOSTLY_TRACKED
        total[_ML] += own[_TRACKED] / own[_SEEN] < _MOSTLY_LOST
        if own[_TRACKED]:
            total[_FOUND] += 1
            total[_LGD] += own[_LONGEST]
