"""AP at each level of a taxonomy and in each group of classes, from an evaluation's matches."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from roadtest.base.arrays import F64, I32, I64, U8, Mask
from roadtest.base.parallel import parallel_map
from roadtest.benchmarks.detection.evaluation import Evaluation, yaw_periods
from roadtest.benchmarks.detection.filters import Removed, removal_reasons
from roadtest.metrics.detection import ERRORS, Curves, area_above_floors, pair_errors
from roadtest.metrics.hierarchy import (
    NEVER,
    confusion_of,
    curves_without,
    find_kin,
    group_labels,
    level_metrics,
    plain_curves,
)
from roadtest.model.boxes import Boxes

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Levels:
    """N predictions and M truth boxes; C classes scored of the taxonomy's K; L levels."""

    evaluation: Evaluation
    kin: U8  # (T, N) the lowest level at which a box of another class is near, or `NEVER`
    taken_for: I32  # (M,) into the taxonomy's classes, or -1
    excusing: Mask  # (M,) whether it would count if every class were scored

    @cached_property
    def aps(self) -> F64:
        """(C, L, T)"""
        protocol = self.evaluation.protocol

        def precision(label: int, threshold: int) -> list[F64]:
            matches = self.evaluation.classes[label].matches
            hits, sizes = matches.pairs(threshold)[0], (len(matches.score), len(matches.truth_rows))
            excused = self._excused_ranks(label, threshold, hits)
            return [plain_curves(hits, *sizes, ranks).precision for ranks in excused]

        found = np.array(self._by_level(precision))
        return area_above_floors(found, protocol.min_recall, protocol.min_precision)

    @cached_property
    def groups(self) -> dict[str, list[int]]:
        return group_labels(self.evaluation.protocol.classes, self.evaluation.protocol.groups)

    @cached_property
    def metrics(self) -> dict[str, float]:
        """`<group or class>/ap@lca<level>`, and the fork's means over all levels."""
        protocol, by_level = self.evaluation.protocol, self.aps.mean(axis=2)
        mixed = float(by_level.mean())
        errors = [self.evaluation.metrics[error] for error in ERRORS]
        return {
            "mean_ap_mixed": mixed,
            "nd_score_mixed": self.evaluation.nd_score(mixed, errors),
            **level_metrics(by_level, protocol.classes, self.groups, protocol.lca_levels),
        }

    @cached_property
    def confusion(self) -> I64:
        """(C, K + 1) how many truth boxes of a class are taken for each class; last, for none."""
        truth, protocol = self.evaluation.truth, self.evaluation.protocol
        counts, sizes = truth.removed == 0, (len(protocol.classes), len(protocol.taxonomy.classes))
        return confusion_of(truth.boxes.label[counts], self.taken_for[counts], *sizes)

    @cached_property
    def excused(self) -> U8:
        """(T, N) the level from which a false positive leaves the ranking, or `NEVER`."""
        false = (self.evaluation.predicted_match < 0) & (self.evaluation.removed == 0)
        return np.where(false, self.kin, np.uint8(NEVER))

    def curves(self) -> list[list[list[Curves]]]:
        """[class][level][threshold]"""
        found, periods = self.evaluation, yaw_periods(self.evaluation.protocol)

        def at_levels(label: int, threshold: int) -> list[Curves]:
            matches = found.classes[label].matches
            hits, rows, truth_rows = matches.pairs(threshold)
            errors = pair_errors(
                found.truth.boxes, truth_rows, found.predicted, rows, periods[label]
            )
            ranking = matches.score, hits, errors, len(matches.truth_rows)
            return [
                curves_without(r, *ranking) for r in self._excused_ranks(label, threshold, hits)
            ]

        return self._by_level(at_levels)

    def _excused_ranks(self, label: int, threshold: int, hits: I64) -> list[I64]:
        """At each level."""
        protocol, ranked = self.evaluation.protocol, self.evaluation.classes[label].matches.ranked
        kin, excusing = self.kin[threshold].take(ranked), protocol.metric_type == "hierarchy"
        kin[hits] = NEVER
        return [np.flatnonzero(kin <= level * excusing) for level in protocol.lca_levels]

    def _by_level(self, at_levels: Callable[[int, int], list[T]]) -> list[list[list[T]]]:
        found = self.evaluation

        def of_class(label: int) -> list[list[T]]:
            by_threshold = [at_levels(label, at) for at in range(len(found.protocol.dist_ths))]
            return [list(level) for level in zip(*by_threshold)]

        return list(parallel_map(of_class, range(len(found.classes)), found.workers))


def find_levels(evaluation: Evaluation, matching_sample: I32) -> Levels:
    protocol = evaluation.protocol
    truth, truth_removed = _in_taxonomy(
        evaluation.truth.boxes, evaluation.truth.removed, evaluation
    )
    predicted, removed = _in_taxonomy(evaluation.predicted, evaluation.removed, evaluation)
    rows = np.flatnonzero(truth_removed == 0)
    kin, claimant = find_kin(
        truth.subset(rows),
        predicted,
        np.where(removed == 0, matching_sample, -1),
        protocol.taxonomy.lca,
        protocol.dist_ths,
        protocol.dist_th_tp,
    )
    taken_for = np.full(len(truth), -1, np.int32)
    taken_for[rows[claimant >= 0]] = predicted.label[claimant[claimant >= 0]]
    return Levels(evaluation, kin, taken_for, truth_removed == 0)


def _in_taxonomy(boxes: Boxes, removed: U8, evaluation: Evaluation) -> tuple[Boxes, U8]:
    """Filtered as if all classes were scored, so that choosing some does not change their AP."""
    protocol = evaluation.protocol
    if not protocol.unscored_range:
        return boxes, removed
    whole = replace(protocol, class_range=protocol.taxonomy.class_range, unscored_range={})
    boxes = boxes.recoded(whole.classes, boxes.attributes)
    reasons = removal_reasons(boxes, evaluation.truth.around, whole)
    return boxes, np.where(removed == Removed.CLASS_NOT_SCORED, reasons, removed)
