"""From boxes to mAP, the five errors and NDS, keeping every match."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from roadtest.base.arrays import F64, I32, U8, Mask, known_mean
from roadtest.base.parallel import parallel_map
from roadtest.benchmarks.detection.filters import Removed, over_limit, removal_reasons
from roadtest.benchmarks.detection.protocol import DetectionProtocol
from roadtest.benchmarks.detection.truth import GroundTruth
from roadtest.metrics.detection import (
    ERRORS,
    ClassMatches,
    Curves,
    area_above_floors,
    class_errors,
    curves,
    match_class,
    nd_score,
    pair_errors,
)
from roadtest.model.boxes import Boxes

_PARALLEL_BOXES = 50_000


@dataclass(frozen=True, eq=False)
class ClassResult:
    matches: ClassMatches
    curves: list[Curves]  # One per threshold. Only that at `dist_th_tp` has its errors.
    pair_errors: F64  # (5, P) at `dist_th_tp`, best pair first
    corrected: Curves  # At `dist_th_tp`, with no error taken as 0 for being unknown.


@dataclass(frozen=True, eq=False)
class Evaluation:
    """N predictions against M truth boxes, in C classes and at T thresholds."""

    protocol: DetectionProtocol
    truth: GroundTruth
    predicted: Boxes  # In the global frame, with the truth's samples.
    removed: U8  # (N,)
    classes: list[ClassResult]
    workers: int | None
    matching_sample: I32  # (N,) where each prediction is matched, or -1

    @property
    def tp_threshold(self) -> int:
        return self.protocol.dist_ths.index(self.protocol.dist_th_tp)

    @cached_property
    def aps(self) -> F64:
        """(C, T)"""
        floors = self.protocol.min_recall, self.protocol.min_precision
        precision = np.array([[curve.precision for curve in own.curves] for own in self.classes])
        return area_above_floors(precision, *floors)

    @cached_property
    def errors(self) -> F64:
        """(C, 5), NaN where the protocol or the truth leaves one out."""
        return self._errors([result.curves[self.tp_threshold] for result in self.classes])

    @cached_property
    def metrics(self) -> dict[str, float]:
        mean_ap = float(self.aps.mean(axis=1).mean())
        errors = known_mean(self.errors).tolist()
        by_class = self._errors([result.corrected for result in self.classes])
        if self.protocol.long_tailed:  # LT3D forgot its new classes that never have an attribute.
            for row, result in zip(by_class, self.classes):
                attribute = self.truth.boxes.attribute[result.matches.truth_rows]
                if attribute.size and not attribute.any():
                    row[ERRORS.index("attr_err")] = np.nan
        corrected = known_mean(by_class).tolist()
        return {
            "nd_score": self.nd_score(mean_ap, errors),
            "nd_score_corrected": self.nd_score(mean_ap, corrected),
            "mean_ap": mean_ap,
            **dict(zip(ERRORS, errors)),
        }

    @cached_property
    def all_curves(self) -> list[list[Curves]]:
        """[class][threshold], with the errors at every threshold."""

        def of_class(label: int) -> list[Curves]:
            result, period = self.classes[label], yaw_periods(self.protocol)[label]
            return [
                result.curves[at]
                if at == self.tp_threshold
                else _curves_at(result.matches, at, self.truth.boxes, self.predicted, period)[0]
                for at in range(len(result.curves))
            ]

        return list(parallel_map(of_class, range(len(self.classes)), self.workers))

    @cached_property
    def predicted_match(self) -> I32:
        """(T, N) the truth row that each prediction took, or -1."""
        match = np.full((len(self.protocol.dist_ths), len(self.predicted)), -1, np.int32)
        for result in self.classes:
            for threshold in range(len(match)):
                _, predicted_rows, truth_rows = result.matches.pairs(threshold)
                match[threshold, predicted_rows] = truth_rows
        return match

    @cached_property
    def truth_match(self) -> I32:
        """(T, M) the prediction that took each truth box, or -1."""
        match = np.full((len(self.protocol.dist_ths), len(self.truth.boxes)), -1, np.int32)
        for taken, taker in zip(self.predicted_match, match):
            rows = np.flatnonzero(taken >= 0)
            taker[taken[rows]] = rows
        return match

    def confidence_rises(self) -> bool:
        """Whether some confidence curve fails to fall, which the devkit asserts that it does."""
        confidence = np.array([c.confidence for result in self.classes for c in result.curves])
        return not (confidence[:, 1:] <= confidence[:, :-1]).all()

    def _errors(self, by_class: list[Curves]) -> F64:
        confidence = np.array([each.confidence for each in by_class])
        by_recall = np.array([each.errors for each in by_class])
        errors = class_errors(by_recall, confidence, self.protocol.min_recall)
        return np.where(scored_errors(self.protocol, self.truth.absent_errors), errors, np.nan)

    def nd_score(self, mean_ap: float, errors: list[float]) -> float:
        return float(nd_score(mean_ap, errors, self.protocol.mean_ap_weight))


def evaluate(
    truth: GroundTruth,
    predicted: Boxes,
    matching_sample: I32,
    protocol: DetectionProtocol,
    workers: int | None,
) -> Evaluation:
    """`predicted` has the truth's samples, and codes the protocol's names as the truth does."""
    removed = removal_reasons(predicted, truth.around, protocol)
    removed[over_limit(predicted, protocol.max_boxes_per_sample)] = Removed.OVER_LIMIT
    return evaluate_kept(truth, predicted, removed, matching_sample, protocol, workers)


def evaluate_kept(
    truth: GroundTruth,
    predicted: Boxes,
    removed: U8,
    matching_sample: I32,
    protocol: DetectionProtocol,
    workers: int | None,
) -> Evaluation:
    """The same, once the filters have given their reasons."""
    label, truth_label = _counted(predicted, removed), _counted(truth.boxes, truth.removed)
    tp_threshold = protocol.dist_ths.index(protocol.dist_th_tp)

    def of_class(code: int) -> ClassResult:
        truth_rows, rows = (
            np.flatnonzero(truth_label == code + 1),
            np.flatnonzero(label == code + 1),
        )
        matches = match_class(
            truth.boxes, truth_rows, predicted, rows, matching_sample, protocol.dist_ths
        )
        period = yaw_periods(protocol)[code]
        at_tp, errors = _curves_at(matches, tp_threshold, truth.boxes, predicted, period)
        hits = [np.flatnonzero(match >= 0) for match in matches.match]
        by_threshold = [
            at_tp
            if at == tp_threshold
            else curves(matches.score, ranks, errors[:0], len(truth_rows))
            for at, ranks in enumerate(hits)
        ]
        corrected = at_tp
        if np.isnan(errors[:, :1]).any():
            ranks = hits[tp_threshold]
            corrected = curves(matches.score, ranks, errors, len(truth_rows), backfill=True)
        return ClassResult(matches, by_threshold, errors, corrected)

    workers = workers if len(predicted) > _PARALLEL_BOXES else 1
    classes = list(parallel_map(of_class, range(len(protocol.classes)), workers))
    return Evaluation(protocol, truth, predicted, removed, classes, workers, matching_sample)


def scored_errors(protocol: DetectionProtocol, absent: tuple[str, ...] = ()) -> Mask:
    """(C, 5)"""
    unscored = ((*protocol.unscored_errors.get(name, ()), *absent) for name in protocol.classes)
    return np.array([[error not in own for error in ERRORS] for own in unscored])


def yaw_periods(protocol: DetectionProtocol) -> F64:
    return np.where([name in protocol.half_turn_classes for name in protocol.classes], 1, 2) * np.pi


def _counted(boxes: Boxes, removed: U8) -> I32:
    """Labels plus 1, and 0 for a removed box, in the fewest bytes: each class scans them."""
    codes: I32 = (boxes.label.astype(np.min_scalar_type(len(boxes.classes))) + 1) * (removed == 0)
    return codes


def _curves_at(
    matches: ClassMatches, threshold: int, truth: Boxes, predicted: Boxes, yaw_period: float
) -> tuple[Curves, F64]:
    ranks, rows, truth_rows = matches.pairs(threshold)
    errors = pair_errors(truth, truth_rows, predicted, rows, yaw_period)
    return curves(matches.score, ranks, errors, len(matches.truth_rows)), errors
