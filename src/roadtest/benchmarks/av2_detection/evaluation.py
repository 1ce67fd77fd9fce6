"""From boxes to AP, the three errors and CDS, and to AP at each level of the hierarchy."""

from __future__ import annotations

import enum
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from roadtest.base.arrays import F64, I32, I64, U8
from roadtest.base.parallel import parallel_map
from roadtest.benchmarks.av2_detection.logs import Side, Sweeps
from roadtest.benchmarks.av2_detection.protocol import Av2Protocol
from roadtest.kernels.matching import match_nearest
from roadtest.metrics.av2_detection import (
    beyond_limit,
    claim_nearest,
    class_figures,
    envelope_precision,
    pair_errors,
    rank_earlier_first,
)
from roadtest.metrics.hierarchy import NEVER, confusion_of, find_kin, group_labels, plain_curves


class Removed(enum.IntEnum):
    """Why a box does not count: the first of these that applies."""

    NO = 0
    CLASS_NOT_SCORED = 1
    OUT_OF_RANGE = 2
    OVER_LIMIT = 3
    NO_POINTS = 4
    OUTSIDE_REGION = 5


REASONS = tuple(reason.name.lower() for reason in Removed)[1:]


@dataclass(frozen=True, eq=False)
class ClassResult:
    """At T thresholds and L levels."""

    predicted_count: int
    truth_count: int
    precision: F64  # (T, 101)
    level_aps: F64  # (L, T)
    rows: I64  # (P,) the predictions that are true at some threshold, best first
    truth_rows: I64  # (P,)
    errors: F64  # (3, P) of which the first is the distance


@dataclass(frozen=True, eq=False)
class Av2Evaluation:
    """N predictions against M truth boxes, in C classes."""

    protocol: Av2Protocol
    sweeps: Sweeps
    truth_removed: U8  # (M,)
    removed: U8  # (N,)
    taken_for: I32  # (M,) into the taxonomy's classes, or -1
    classes: list[ClassResult]

    @cached_property
    def aps(self) -> F64:
        """(C, T)"""
        return np.array([result.precision.mean(axis=1) for result in self.classes])

    @cached_property
    def level_aps(self) -> F64:
        """(C, L, T)"""
        return np.array([result.level_aps for result in self.classes])

    @cached_property
    def table(self) -> F64:
        """(C, 5) AP, the errors and CDS."""
        limit_m = self.protocol.tp_threshold_m
        true = (result.errors[:, result.errors[0] < limit_m] for result in self.classes)
        rows = zip(self.aps.mean(axis=1), true)
        return np.array([class_figures(ap, e.sum(axis=1), e.shape[1], limit_m) for ap, e in rows])

    @property
    def groups(self) -> dict[str, list[int]]:
        return group_labels(self.protocol.classes, self.protocol.groups)

    @cached_property
    def confusion(self) -> I64:
        counts, label = self.truth_removed == 0, self.sweeps.truth.boxes.label
        sizes = len(self.protocol.classes), len(self.protocol.taxonomy.classes)
        return confusion_of(label[counts], self.taken_for[counts], *sizes)


def evaluate(sweeps: Sweeps, protocol: Av2Protocol, workers: int | None) -> Av2Evaluation:
    truth, predicted = sweeps.truth.boxes, sweeps.predicted.boxes
    thresholds_m, labels = np.array(protocol.affinity_thresholds_m), range(len(protocol.classes))
    truth_removed, removed = (_removed(side, protocol) for side in (sweeps.truth, sweeps.predicted))
    # Boxes outside the region use up places too.
    contenders = np.where(np.isin(removed, [0, Removed.OUTSIDE_REGION]), predicted.label, -1)
    contenders, sample = contenders.astype(np.int16), predicted.sample

    def ranking(label: int) -> I64:
        rows = np.flatnonzero(contenders == label)
        rows = rows[rank_earlier_first(predicted.score[rows])]
        late = beyond_limit(sample[rows], len(predicted.samples), protocol.max_num_dts_per_category)
        removed[rows[late]] = Removed.OVER_LIMIT
        return rows.compress(removed[rows] == 0)

    rankings = list(parallel_map(ranking, labels, workers))
    counting = np.flatnonzero(truth_removed == 0)
    kin, claimant = find_kin(
        *(truth.subset(counting), predicted, np.where(removed == 0, sample, -1)),
        *(protocol.taxonomy.lca, protocol.affinity_thresholds_m, protocol.tp_threshold_m),
        axes=3,
    )
    taken_for = np.full(len(truth), -1, np.int32)
    taken_for[counting[claimant >= 0]] = predicted.label[claimant[claimant >= 0]]
    counting_label = truth.label[counting]

    def of_class(label: int) -> ClassResult:
        rows, truth_rows = rankings[label], counting[counting_label == label]
        targets = truth.center_m[truth_rows], np.searchsorted(truth_rows, truth.sample_start)
        places = predicted.center_m.take(rows, axis=0), sample[rows], *targets
        claimed, distance_m = claim_nearest(*places)
        precision = [
            envelope_precision(np.flatnonzero(distance_m < limit_m), len(rows), len(truth_rows))
            for limit_m in thresholds_m
        ]
        near = np.flatnonzero(distance_m < thresholds_m.max())
        pairs = rows[near], truth_rows[claimed[near]]
        errors = pair_errors(truth, pairs[1], predicted, pairs[0])
        errors[0] = distance_m[near]  # To the last bit, since it decides what is true.

        # av2's hierarchical AP matches as nuScenes does, and takes precision as it is.
        counts, level_aps = (len(rows), len(truth_rows)), []
        for match, own_kin in zip(match_nearest(*places, thresholds_m), kin):
            hits, level = np.flatnonzero(match >= 0), own_kin[rows]
            level[hits] = NEVER
            excused = (np.flatnonzero(level <= n) for n in protocol.lca_levels)
            level_aps.append([plain_curves(hits, *counts, e).precision.mean() for e in excused])
        return ClassResult(*counts, np.array(precision), np.array(level_aps).T, *pairs, errors)

    # The largest first, so that no thread is left with one at the end.
    order = sorted(labels, key=lambda label: -len(rankings[label]))
    results = dict(zip(order, parallel_map(of_class, order, workers)))
    for reasons, boxes in ((truth_removed, truth), (removed, predicted)):
        reasons[boxes.label >= len(labels)] = Removed.CLASS_NOT_SCORED
    classes = [results[label] for label in labels]
    return Av2Evaluation(protocol, sweeps, truth_removed, removed, taken_for, classes)


def _removed(side: Side, protocol: Av2Protocol) -> U8:
    """All reasons but the limit, as if every class of the taxonomy were scored."""
    boxes = side.boxes
    x_m, y_m, z_m = boxes.center_m.T
    removed = np.where(side.in_region, np.uint8(0), np.uint8(Removed.OUTSIDE_REGION))
    removed[boxes.num_points == 0] = Removed.NO_POINTS
    removed[np.sqrt(x_m**2 + y_m**2 + z_m**2) >= protocol.max_range_m] = Removed.OUT_OF_RANGE
    removed[boxes.label >= len(protocol.taxonomy.classes)] = Removed.CLASS_NOT_SCORED
    return removed
