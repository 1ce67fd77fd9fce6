"""From boxes with ids to AMOTA, the CLEAR figures and HOTA, keeping counts for each scene."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from roadtest.base.arrays import F64, U8, known_mean
from roadtest.base.errors import InputError, shortened
from roadtest.base.parallel import parallel_map
from roadtest.benchmarks.detection.filters import Removed, over_limit, removal_reasons
from roadtest.benchmarks.detection.truth import GroundTruth
from roadtest.benchmarks.tracking.protocol import TrackingProtocol
from roadtest.metrics.tracking import hota
from roadtest.metrics.tracking.clear import (
    COUNTS,
    FIGURES,
    Matcher,
    Pass,
    figures,
    over_recalls,
    thresholds,
)
from roadtest.metrics.tracking.tracks import Timeline, TrackBoxes, given_tracks, without_gaps
from roadtest.model.boxes import Boxes

OFFICIAL = ("amota", "amotp", *FIGURES)
_SUMMED = ("mt", "ml", "tp", "fp", "fn", "ids", "frag")  # Over classes. The others are averaged.
_PARALLEL_BOXES = 20_000


class RepeatedIds(InputError):
    """So many boxes share an id with a matched one that recall would exceed 1."""


@dataclass(frozen=True, eq=False)
class ClassResult:
    """At T recalls, from 1 downwards. `matcher.run` gives a pass at any other threshold."""

    protocol: TrackingProtocol
    matcher: Matcher
    unlimited: Pass
    recalls: F64  # (T,)
    confidence: F64  # (T,) NaN where the recall is not reached
    counts: F64  # (T, scenes, COUNTS) likewise

    @cached_property
    def curves(self) -> dict[str, F64]:
        found = figures(self.counts.sum(axis=1), self.protocol.frame_s)
        boxes = len(self.matcher.truth)
        if not boxes or not np.isnan(self.confidence).all():
            return found
        implied, worst = (
            {"ml": self.matcher.objects, "gt": boxes, "fn": boxes},
            self.protocol.metric_worst,
        )
        values = {
            name: implied.get(name, math.nan) if worst[name] == -1 else worst[name]
            for name in FIGURES
        }
        return {name: np.full(len(self.recalls), float(value)) for name, value in values.items()}

    @property
    def best(self) -> int:
        """The entry with the highest MOTA, and of equals the highest recall."""
        return int(np.argmax(np.nan_to_num(self.curves["mota"], nan=-math.inf)))

    @cached_property
    def metrics(self) -> dict[str, float]:
        means = over_recalls(self.curves, self.protocol.metric_worst)
        best = {name: values[self.best] for name, values in self.curves.items()}
        return {name: float(value) for name, value in (means | best).items()}


def recalls_of(protocol: TrackingProtocol) -> F64:
    return np.linspace(protocol.min_recall, 1, protocol.num_thresholds).round(12)[::-1]


def hota_of_class(
    truth: TrackBoxes,
    predicted: TrackBoxes,
    timeline: Timeline,
    min_score: float | None,
    has_twins: bool,
) -> F64 | None:
    """None without truth, or if an id that counts is in a frame twice."""
    if min_score is not None:
        predicted = predicted.take(np.flatnonzero(predicted.score >= min_score))
    repeats = has_twins and predicted.earlier_twin().max(initial=-1) >= 0
    return None if repeats or not len(truth) else hota.hota_counts(truth, predicted, timeline)


def score_class(
    matcher: Matcher, protocol: TrackingProtocol, counts_at: Callable[[float], F64]
) -> ClassResult | None:
    """None if so many boxes share an id with a matched one that recall would exceed 1."""
    recalls, unlimited = recalls_of(protocol), matcher.run()
    scores = matcher.predicted.score[matcher.matched_boxes(unlimited)]
    if len(scores) > len(matcher.truth):
        return None
    confidence = thresholds(scores, len(matcher.truth), recalls)
    counts = np.full((len(recalls), len(unlimited.counts), len(COUNTS)), np.nan)
    for threshold in np.unique(confidence[~np.isnan(confidence)]).tolist():
        counts[confidence == threshold] = counts_at(threshold)
    recalls = recalls if len(scores) else np.full(len(recalls), np.nan)
    return ClassResult(protocol, matcher, unlimited, recalls, confidence, counts)


@dataclass(frozen=True, eq=False)
class Evaluation:
    protocol: TrackingProtocol
    whole: TrackingProtocol  # The same, before classes were chosen.
    truth: GroundTruth
    timeline: Timeline
    predicted: Boxes  # In the global frame, with the truth's samples.
    removed: U8
    given: tuple[TrackBoxes, TrackBoxes]  # Truth and predictions, with their gaps.
    workers: int | None

    @cached_property
    def classes(self) -> list[ClassResult]:
        return self._classes(backwards=True)

    @cached_property
    def metrics(self) -> dict[str, float]:
        return over_classes([result.metrics for result in self.classes])

    def unscored_parts(self) -> list[TrackBoxes]:
        """For each side, the boxes of other classes whose id is also on one that is scored."""
        parts = []
        for given in self.given:
            scored = given.label < len(self.protocol.classes)
            mixed = np.isin(given.track, np.intersect1d(given.track[scored], given.track[~scored]))
            whole = without_gaps(given.take(np.flatnonzero(mixed)), self.timeline, backwards=True)
            parts.append(whole.take(np.flatnonzero(whole.label >= len(self.protocol.classes))))
        return parts

    def corrected(self) -> list[ClassResult]:
        """With each box that fills a gap where it belongs."""
        return self._classes(backwards=False)

    def hota_counts(self, min_score: float | None) -> list[F64 | None]:
        def of_class(result: ClassResult) -> F64 | None:
            matcher = result.matcher
            has_twins = bool(matcher.twin.max(initial=-1) >= 0)
            return hota_of_class(
                matcher.truth, matcher.predicted, self.timeline, min_score, has_twins
            )

        return list(parallel_map(of_class, self.classes, self.workers))

    def _classes(self, *, backwards: bool) -> list[ClassResult]:
        protocol, timeline = self.protocol, self.timeline
        sides = [without_gaps(given, timeline, backwards=backwards) for given in self.given]

        def of_class(label: int) -> ClassResult:
            truth, predicted = (side.take(np.flatnonzero(side.label == label)) for side in sides)
            matcher = Matcher(truth, predicted, timeline, protocol.dist_th_tp)
            result = score_class(matcher, protocol, lambda at: matcher.run(at).counts)
            if result is None:
                raise self._repeated(predicted.take(np.flatnonzero(matcher.twin >= 0)))
            return result

        return list(parallel_map(of_class, range(len(protocol.classes)), self.workers))

    def _repeated(self, twins: TrackBoxes) -> RepeatedIds:
        row = twins.row[np.argmax(twins.track == np.bincount(twins.track).argmax())]
        name = self.predicted.track_ids[self.predicted.track[row]]
        return RepeatedIds(
            f"The id {shortened(repr(name))} is on several boxes of one sample, such as "
            f"{self.predicted.locate(int(row))[0]!r}, and so many ids are that recall would exceed "
            "1. Give each object an id of its own."
        )


def evaluate(
    truth: GroundTruth,
    predicted: Boxes,
    protocol: TrackingProtocol,
    whole: TrackingProtocol,
    timeline: Timeline,
    workers: int | None,
) -> Evaluation:
    """`predicted` has the truth's samples, and codes the protocol's names as the truth does."""
    removed = removal_reasons(predicted, truth.around, protocol.boxes)
    removed[over_limit(predicted, protocol.max_boxes_per_sample)] = Removed.OVER_LIMIT

    def tracks(boxes: Boxes, reasons: U8) -> TrackBoxes:
        kept = reasons == 0
        if protocol.classes != whole.classes:
            # An id may change its class, so the other classes shape its score and its gaps.
            recoded = boxes.recoded(whole.classes, boxes.attributes)
            passed = removal_reasons(recoded, truth.around, whole.boxes) == 0
            kept |= passed & (reasons == Removed.CLASS_NOT_SCORED)
        return given_tracks(boxes, kept, timeline)

    given = tracks(truth.boxes, truth.removed), tracks(predicted, removed)
    workers = workers if len(predicted) > _PARALLEL_BOXES else 1
    return Evaluation(protocol, whole, truth, timeline, predicted, removed, given, workers)


def over_classes(by_class: list[dict[str, float]]) -> dict[str, float]:
    """Sums or means, without the classes that have no value."""
    columns = {name: np.array([each[name] for each in by_class]) for name in by_class[0]}
    # Counted as zeros, they would change NumPy's order of summing, and so the last bit.
    known = {name: values[~np.isnan(values)] for name, values in columns.items()}
    return {
        name: float(values.sum() if name in _SUMMED else known_mean(values))
        for name, values in known.items()
    }
