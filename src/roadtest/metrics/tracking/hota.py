"""HOTA (Luiten et al., 2021) of one class, with a similarity that falls to 0 at 2 m."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import F64, group_of_rows
from roadtest.kernels.assignment import cheapest, near_pairs
from roadtest.metrics.tracking.tracks import Timeline, TrackBoxes

ALPHAS = np.arange(0.05, 0.99, 0.05)
FIGURES = ("hota", "deta", "assa", "loca", "detre", "detpr", "assre", "asspr")
_ZERO_M = 2.0
_EPSILON = np.finfo(np.float64).eps


def hota_counts(truth: TrackBoxes, predicted: TrackBoxes, timeline: Timeline) -> F64:
    """(scenes, alphas, 7) sums: TP, FN, FP, similarity, and the three kinds of association.

    No id may be in a frame twice.
    """
    frames, scenes = len(timeline.scene), int(timeline.scene.max(initial=-1)) + 1
    starts = truth.frame_start(frames), predicted.frame_start(frames)
    pairs = near_pairs(truth.position_m, starts[0], predicted.position_m, starts[1], _ZERO_M)
    row, column, similarity = group_of_rows(pairs.start), pairs.column, 1 - pairs.cost / _ZERO_M
    shared = (
        np.bincount(row, similarity)[row] + np.bincount(column, similarity)[column] - similarity
    )
    share = np.divide(similarity, shared, out=np.zeros(len(row)), where=shared > _EPSILON)
    key = truth.track[row] * (predicted.track.max(initial=0) + 1) + predicted.track[column]
    _, first, couple = np.unique(key, True, True)
    truth_length = np.bincount(truth.track)[truth.track[row[first]]]
    length = np.bincount(predicted.track)[predicted.track[column[first]]]
    potential = np.bincount(couple, share)
    alignment = potential / (truth_length + length - potential)
    chosen = cheapest(pairs._replace(cost=-alignment[couple] * similarity))
    chosen = chosen[chosen >= 0]

    scene = timeline.scene[truth.frame[row[first]]]
    boxes = [
        np.bincount(timeline.scene[side.frame], minlength=scenes) for side in (truth, predicted)
    ]
    counts = np.empty((scenes, len(ALPHAS), 7))
    for at, alpha in enumerate(ALPHAS):
        hits = chosen[similarity[chosen] >= alpha - _EPSILON]
        met = np.bincount(couple[hits], minlength=len(first))
        close = np.bincount(couple[hits], similarity[hits], len(first))
        sums = (
            met,
            close,
            *(met * met / n for n in (truth_length + length - met, truth_length, length)),
        )
        tp, *others = (np.bincount(scene, values, scenes) for values in sums)
        counts[:, at] = np.column_stack([tp, boxes[0] - tp, boxes[1] - tp, *others])
    return counts


def hota_figures(counts: F64) -> dict[str, F64]:
    """`FIGURES` from (..., 7) totals."""
    tp, fn, fp, similarity, *associations = np.moveaxis(counts, -1, 0)
    deta, detre, detpr = (tp / np.maximum(n, 1) for n in (tp + fn + fp, tp + fn, tp + fp))
    assa, assre, asspr = (total / np.maximum(tp, 1) for total in associations)
    loca = np.where(tp > 0, similarity / np.maximum(tp, 1), 1)
    return dict(zip(FIGURES, (np.sqrt(deta * assa), deta, assa, loca, detre, detpr, assre, asspr)))
