"""Naming a convention mistake, with the score that undoing it would give.

Each suspect is tried on a few thousand truth boxes. It is named only if undoing it helps clearly
more boxes than it harms, and then the whole submission is scored again with it undone. Mistakes
are undone one after another, since sizes cannot be judged until the positions match.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from roadtest.base.arrays import F64, I64, evenly_spaced, rows_of_groups
from roadtest.benchmarks.detection.evaluation import Evaluation, evaluate, yaw_periods
from roadtest.benchmarks.detection.frames import Frame, Frames, to_global
from roadtest.benchmarks.detection.mistakes import (
    Edit,
    Mistake,
    rotation_mistakes,
    size_mistakes,
    velocity_mistakes,
)
from roadtest.benchmarks.detection.submission import Submission
from roadtest.kernels.matching import match_nearest, rank_by_score
from roadtest.metrics.detection import ERRORS, pair_error
from roadtest.model.boxes import Boxes
from roadtest.model.finding import Finding

# From the boxes with a mistake in that field undone, what that does to another task's score.
Effect = Callable[[Boxes, str], tuple[str, dict[str, float]]]

_PROBE_BOXES = 2500
_REACH_M = 2.0
_MOVING_MPS = 0.7
# By how much an error must change to count as better or worse.
_MARGIN = {"trans_err": 0.2, "scale_err": 0.05, "orient_err": 0.2, "vel_err": 0.2}


@dataclass(frozen=True, eq=False)
class _Reading:
    """One way to understand the submission."""

    frame: Frame
    source: I64 | None = None  # (S,) the sample whose boxes each sample really has.
    edits: tuple[Edit, ...] = ()

    def boxes_of(self, boxes: Boxes, samples: I64) -> Boxes:
        source = samples if self.source is None else self.source[samples]
        rows, start = rows_of_groups(boxes.sample_start, source)
        return boxes.take(rows, [boxes.samples[sample] for sample in samples.tolist()], start)

    def placed(self, boxes: Boxes, frames: Frames) -> Boxes:
        for edit in self.edits:
            boxes = edit(boxes, frames)
        return to_global(boxes, self.frame, frames)


class _Probe:
    """The truth that counts in some evenly spaced samples, ordered by sample and class."""

    def __init__(self, submission: Submission, evaluation: Evaluation) -> None:
        truth = evaluation.truth
        counted = max(int(np.count_nonzero(truth.removed == 0)), 1)
        self.samples = evenly_spaced(len(truth.boxes.samples), _PROBE_BOXES / counted)
        self.frames = {frame: poses.take(self.samples) for frame, poses in truth.frames.items()}
        self.predicted, self.truth = submission.boxes, truth.boxes
        self._class_count = len(evaluation.protocol.classes)
        rows, _ = rows_of_groups(truth.boxes.sample_start, self.samples)
        rows = rows[truth.removed[rows] == 0]
        place = np.searchsorted(self.samples, truth.boxes.sample[rows])
        group = place * self._class_count + truth.boxes.label[rows]
        self.rows = rows[np.argsort(group, kind="stable")]
        groups = np.arange(len(self.samples) * self._class_count + 1)
        self._group_start = np.searchsorted(np.sort(group), groups)
        with np.errstate(invalid="ignore"):
            self.moving = np.hypot(*truth.boxes.velocity_mps[self.rows].T) > _MOVING_MPS

    def match(self, reading: _Reading) -> tuple[F64, Boxes, I64]:
        """Each truth box's distance to its match; the matched boxes; their places in `rows`."""
        given = reading.boxes_of(self.predicted, self.samples)
        boxes = reading.placed(given, self.frames)
        order = rank_by_score(boxes.score)
        group = boxes.sample * self._class_count + boxes.label
        group[boxes.label >= self._class_count] = -1
        target_m = self.truth.center_m[self.rows, :2]
        match = np.empty(len(boxes), np.int64)
        match[order] = match_nearest(
            boxes.center_m[order, :2],
            group[order],
            target_m,
            self._group_start,
            np.array([_REACH_M]),
        )[0]
        hits = np.flatnonzero(match >= 0)
        distance_m = np.full(len(self.rows), _REACH_M)
        distance_m[match[hits]] = np.hypot(*(boxes.center_m[hits, :2] - target_m[match[hits]]).T)
        return distance_m, given.subset(hits), match[hits]


def diagnose(
    submission: Submission, evaluation: Evaluation, effect: Effect | None = None
) -> list[Finding]:
    if 2 * len(submission.foreign_tokens) >= len(submission.boxes):
        return []  # Nothing to judge, or boxes are matched in samples other than their own.
    with np.errstate(all="ignore"):
        inquiry = _Inquiry(submission, evaluation, effect)
        inquiry.try_frames()
        inquiry.try_shifts()
        frame, frames = inquiry.reading.frame, evaluation.truth.frames
        inquiry.try_on_pairs(size_mistakes(submission.file is not None), "scale_err", "size")
        inquiry.try_on_pairs(rotation_mistakes(frame, frames), "orient_err", "rotation")
        inquiry.try_on_pairs(velocity_mistakes(frame, frames), "vel_err", "velocity")
    return inquiry.findings


class _Inquiry:
    """The best reading so far, and the findings that led to it."""

    def __init__(
        self, submission: Submission, evaluation: Evaluation, effect: Effect | None
    ) -> None:
        self._effect = effect
        self.findings: list[Finding] = []
        self.reading = _Reading(submission.frame)
        self._submission, self._evaluation = submission, evaluation
        self._nd_score = evaluation.metrics["nd_score"]
        self._probe = _Probe(submission, evaluation)
        self._distance_m, self._paired, self._pairs = self._probe.match(self.reading)

    def try_frames(self) -> None:
        if len(self._pairs) > len(self._distance_m) / 2:
            return
        given = self.reading.frame
        readings = [_Reading(frame) for frame in self._probe.frames if frame != given]
        distances_m = [self._probe.match(reading)[0] for reading in readings]
        best = _clear_best(self._distance_m, distances_m, "trans_err")
        if best is not None:
            frame = readings[best].frame
            message = f"The boxes look to be in the {frame} frame, not the {given} frame."
            fix = f"Add them to roadtest.Detections(frame={frame!r})"
            fix += ", which can write the file." if self._submission.file else "."
            self._adopt(readings[best], "wrong-frame", message, fix, "translation")

    def try_shifts(self) -> None:
        neighbours, moving = self._evaluation.truth.neighbours, self._probe.moving
        if not moving.any() or neighbours.max() < 0:
            return
        # At the end of a scene nothing can take the place of a sample's own boxes.
        sources = np.where(neighbours >= 0, neighbours, np.arange(neighbours.shape[1]))
        readings = [replace(self.reading, source=source) for source in sources]
        distances_m = [self._probe.match(reading)[0][moving] for reading in readings]
        best = _clear_best(self._distance_m[moving], distances_m, "trans_err")
        if best is not None:
            when, other = (("early", "next"), ("late", "previous"))[best]
            message = (
                f"The boxes look shifted, one frame {when}: each list fits the {other} sample."
            )
            fix = "Check how outputs are paired with sample tokens."
            self._adopt(readings[best], "frame-shift", message, fix, "sample_token")

    def try_on_pairs(self, mistakes: Sequence[Mistake], error: str, field: str) -> None:
        probe, index = self._probe, ERRORS.index(error)
        labels = self._paired.label
        telling = ~np.isnan(self._evaluation.errors[labels, index])
        if error == "vel_err":
            telling &= probe.moving[self._pairs]
        rows = np.flatnonzero(telling)
        boxes, truth_rows = self._paired.subset(rows), probe.rows[self._pairs[rows]]
        periods = yaw_periods(self._evaluation.protocol)[boxes.label]

        def errors(reading: _Reading) -> F64:
            placed, every = reading.placed(boxes, probe.frames), np.arange(len(boxes))
            return pair_error(error, probe.truth, truth_rows, placed, every, periods)

        edits = self.reading.edits
        readings = [replace(self.reading, edits=(*edits, mistake.undo)) for mistake in mistakes]
        best = _clear_best(errors(self.reading), [errors(each) for each in readings], error)
        if best is not None:
            mistake = mistakes[best]
            self._adopt(readings[best], mistake.check, mistake.message, mistake.fix, field)

    def _adopt(self, reading: _Reading, check: str, message: str, fix: str, field: str) -> None:
        (fixed, placed), official = self._rescored(reading), self._evaluation.metrics
        if fixed["nd_score"] < self._nd_score:
            return
        changes = [
            f"{name} would be {fixed[key]:.4f} instead of {official[key]:.4f}"
            for name, key in (("NDS", "nd_score"), ("mAP", "mean_ap"))
            if key == "nd_score" or fixed[key] != official[key]
        ]
        own = f"With this fixed{' as well' * bool(self.findings)}, {' and '.join(changes)}."
        effect, metrics = self._effect(placed, field) if self._effect else (own, fixed)
        finding = self._submission.finding(check, "warning", f"{message} {effect}", fix, field)
        self.findings.append(replace(finding, metrics_if_fixed=metrics))
        self.reading, self._nd_score = reading, fixed["nd_score"]
        self._distance_m, self._paired, self._pairs = self._probe.match(reading)

    def _rescored(self, reading: _Reading) -> tuple[dict[str, float], Boxes]:
        evaluation, boxes = self._evaluation, self._submission.boxes
        sample = self._submission.matching_samples()
        if reading.source is not None:
            boxes = reading.boxes_of(boxes, np.arange(len(boxes.samples)))
            sample = boxes.sample
        placed = reading.placed(boxes, evaluation.truth.frames)
        again = evaluate(evaluation.truth, placed, sample, evaluation.protocol, evaluation.workers)
        return again.metrics, placed


def _clear_best(now: F64, candidates: Sequence[F64], error: str) -> int | None:
    """The candidate with the least error among those that pass a sign test against `now`."""
    best, least = None, math.inf
    for index, errors in enumerate(candidates):
        gain = now - errors
        better = np.count_nonzero(gain > _MARGIN[error])
        worse = np.count_nonzero(gain < -_MARGIN[error])
        clear = better - worse > 3 * math.sqrt(better + worse) and better >= 2 * worse
        # One long track that a detector gets backwards is no convention.
        unmatched = (now == _REACH_M) & (errors == _REACH_M)
        if clear and better - worse >= 0.1 * np.count_nonzero(np.isfinite(gain) & ~unmatched):
            mean = float(errors[np.isfinite(errors)].mean())
            if mean < 0.95 * least:
                best, least = index, mean
    return best
