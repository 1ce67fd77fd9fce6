"""Findings about tracks. They never change the score."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from roadtest.base.errors import shortened
from roadtest.benchmarks.detection import evaluation as detection
from roadtest.benchmarks.detection.checks import flat_rows
from roadtest.benchmarks.detection.diagnosis import diagnose
from roadtest.benchmarks.detection.patterns import (
    classes_not_predicted,
    no_boxes,
    nothing_in_range,
    scores_above_one,
)
from roadtest.benchmarks.detection.submission import Submission
from roadtest.benchmarks.tracking.evaluation import Evaluation, RepeatedIds, evaluate
from roadtest.formats.nuscenes.result_box import Flaw
from roadtest.metrics.tracking.clear import COUNTS
from roadtest.model.boxes import Boxes
from roadtest.model.finding import Finding

_UNUSED = "Tracking scores do not depend on it."
_LEAP_M, _ENOUGH = 25.0, 10


def find_patterns(submission: Submission, found: Evaluation) -> Iterator[Finding]:
    if not len(submission.boxes):
        yield no_boxes(submission)
        return
    yield from nothing_in_range(submission, found.removed, found.truth)
    for find in (_scores, _ids, _id_types, _unused_fields, _classes, _conventions):
        yield from find(submission, found)


def _scores(submission: Submission, found: Evaluation) -> Iterator[Finding]:
    score, field = submission.boxes.score, "detection_score"
    if (absent := submission.flawed_rows.get(Flaw.NO_SCORE)) is not None:
        message = "There is no score, which the official tool reads as -1."
        fix = "Give each box a score: AMOTA ranks tracks by it."
        yield submission.finding("no-score", "warning", message, fix, field, absent)
        return
    given = found.given[1]
    counts = np.unique(
        given.score[np.unique(given.track, return_index=True)[1]], return_counts=True
    )[1]
    # Ties do no harm where there is no false track to rank below the true ones.
    if counts.sum() >= _ENOUGH and counts.max() > counts.sum() / 2 and found.metrics["fp"] > 0:
        check = "tied-scores" if score.any() else "zero-scores"
        message = (
            f"{counts.max() / counts.sum():.0%} of the tracks have the same score, so no threshold "
            "can part the true ones from the false."
        )
        yield submission.finding(check, "warning", message, "Give each its own confidence.", field)
    yield from scores_above_one(submission)


def _ids(submission: Submission, found: Evaluation) -> Iterator[Finding]:
    boxes, given = submission.boxes, found.given[1]
    rows = np.sort(given.row[given.earlier_twin() >= 0])
    if rows.size:
        message = (
            f"The id {shortened(repr(boxes.track_ids[boxes.track[rows[0]]]))} is on an earlier box "
            "of this sample too. Their scores are averaged, and HOTA is not defined in a class "
            "that has both."
        )
        fix = "Give each object of a scene its own id, across classes too."
        yield submission.finding("repeated-id", "warning", message, fix, "tracking_id", rows)
    totals = dict(
        zip(COUNTS, np.sum([result.unlimited.counts for result in found.classes], axis=(0, 1)))
    )
    followed = totals["tp"] + totals["ids"] - totals["found"]  # A first match is no switch.
    order = np.argsort(given.track, kind="stable")
    steps = (np.diff(given.track[order]) == 0) & (np.diff(given.frame[order]) == 1)
    leaps = np.hypot(*np.diff(given.position_m[order], axis=0)[steps].T) > _LEAP_M
    # A weak tracker switches in a quarter of its steps, but only between neighbours.
    if totals["ids"] >= max(followed / 2, _ENOUGH) or leaps.sum() >= max(len(leaps) / 10, _ENOUGH):
        message = (
            f"Ids look renumbered in each frame: there are {totals['ids']:,.0f} switches in "
            f"{followed:,.0f} steps, and {leaps.sum():,} leaps of over {_LEAP_M:g} m."
        )
        fix = "Keep an object's id for the whole scene."
        yield submission.finding("ids-renumbered", "warning", message, fix, "tracking_id")


def _id_types(submission: Submission, found: Evaluation) -> Iterator[Finding]:
    boxes = submission.boxes
    text = np.array([isinstance(one, str) for one in boxes.track_ids])[boxes.track]
    scene = found.truth.scene[boxes.sample]
    rows = np.flatnonzero(~text & np.isin(scene, scene[text]))
    if rows.size:
        message = (
            'The id is a number, and others of its scene are text. 1 and "1" are two ids here. The '
            "official tool turns numbers into text in some frames only, so its score can differ."
        )
        fix = "Give all ids as text."
        yield submission.finding("mixed-ids", "warning", message, fix, "tracking_id", rows)


def _unused_fields(submission: Submission, found: Evaluation) -> Iterator[Finding]:
    boxes = submission.boxes
    rows = flat_rows(boxes.size_lwh_m)
    if rows.size:
        message = f"A side is 0 or less. {_UNUSED}"
        yield submission.finding(
            "size-not-positive", "warning", message, "Give sizes above 0.", "size", rows
        )
    explained = {Flaw.NO_VELOCITY, Flaw.NULL_VELOCITY} & set(submission.flawed_rows)
    if submission.file and not explained and np.isnan(boxes.velocity_mps).all():
        message, fix = f"Every velocity is NaN. {_UNUSED}", "Give them if the tracker has them."
        yield submission.finding("nan-velocities", "note", message, fix, "velocity")


def _classes(submission: Submission, found: Evaluation) -> Iterator[Finding]:
    names, truth = found.protocol.classes, [len(result.matcher.truth) for result in found.classes]
    predicted = np.bincount(submission.boxes.label, minlength=len(names))
    yield from classes_not_predicted(submission, names, truth, predicted, "AMOTA 0")


def _conventions(submission: Submission, found: Evaluation) -> Iterator[Finding]:
    """Those that show when the boxes are taken as detections."""
    truth, before = found.truth, found.metrics
    earlier = False

    def effect(fixed: Boxes, field: str) -> tuple[str, dict[str, float]]:
        nonlocal before, earlier
        if field in ("size", "rotation", "velocity"):
            return _UNUSED, before
        try:
            before = evaluate(
                truth, fixed, found.protocol, found.whole, found.timeline, found.workers
            ).metrics
        except RepeatedIds:
            return "Fix the ids as well.", before
        also, earlier = " as well" * earlier, True
        amotas = before["amota"], found.metrics["amota"]
        return "With this fixed{}, AMOTA would be {:.4f} instead of {:.4f}.".format(
            also, *amotas
        ), before

    boxes = found.predicted
    as_detections = detection.evaluate(
        truth, boxes, boxes.sample, found.protocol.boxes, found.workers
    )
    yield from diagnose(replace(submission, foreign_tokens={}), as_detections, effect)
