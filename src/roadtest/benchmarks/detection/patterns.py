"""Findings about the predictions as a whole: what is legal, but seldom meant."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from roadtest.base.arrays import U8, Array, evenly_spaced, row_hashes, rows_of_groups
from roadtest.base.errors import some_of
from roadtest.benchmarks.detection.evaluation import Evaluation
from roadtest.benchmarks.detection.filters import Removed
from roadtest.benchmarks.detection.protocol import ATTRIBUTE_FAMILY
from roadtest.benchmarks.detection.submission import REFUSED, Submission
from roadtest.benchmarks.detection.truth import GroundTruth
from roadtest.formats.nuscenes.result_box import Flaw
from roadtest.metrics.detection import ERRORS
from roadtest.model.finding import Finding

_FAMILY = {
    **ATTRIBUTE_FAMILY,
    **dict.fromkeys(["adult", "child", "police_officer", "construction_worker"], "pedestrian"),
    "emergency_vehicle": "vehicle",
}


def find_patterns(submission: Submission, evaluation: Evaluation) -> Iterator[Finding]:
    if not len(submission.boxes):
        yield no_boxes(submission)
        return
    yield from nothing_in_range(submission, evaluation.removed, evaluation.truth)
    for find in (_scores, _ties, _duplicates, _velocities, _attributes, _classes):
        yield from find(submission, evaluation)


def no_boxes(submission: Submission) -> Finding:
    refused = f" {REFUSED}" if submission.file else ""
    message = f"There is no box at all, so the score is the worst possible.{refused}"
    fix = "Check the checkpoint and the score threshold."
    return submission.finding("no-boxes", "warning", message, fix)


def nothing_in_range(submission: Submission, removed: U8, truth: GroundTruth) -> Iterator[Finding]:
    if (
        removed.all()
        and (removed == Removed.OUT_OF_RANGE).any()
        and Removed.NO_POINTS not in removed
    ):
        message = "No box is in range of the ego vehicle."
        fix = "Check the frame of the positions, and that they are in metres."
        if truth.file is None:
            fix = "Ranges are measured from the origin, unless you give ego_m."
        yield submission.finding("nothing-in-range", "warning", message, fix, "translation")


def _scores(submission: Submission, evaluation: Evaluation) -> Iterator[Finding]:
    score = submission.boxes.score
    zero = np.count_nonzero(score == 0) / len(score)
    hits = [result.matches.score[result.matches.match[-1] >= 0] for result in evaluation.classes]
    if zero == 1 or (
        zero and np.count_nonzero(np.concatenate(hits) == 0) > 0.05 * sum(map(len, hits))
    ):
        message = (
            f"{zero:.0%} of the scores are 0. Such boxes count for AP, but end the error curves: "
            "a class that has no other gets 1 for every error."
        )
        yield submission.finding(
            "zero-scores", "warning", message, "Give scores above 0.", "detection_score"
        )
    yield from scores_above_one(submission)


def scores_above_one(submission: Submission) -> Iterator[Finding]:
    score = submission.boxes.score
    if score.max() > 1 and (highest := score[np.isfinite(score)].max(initial=0)) > 1:
        message, fix = f"Scores go up to {highest:g}. That does no harm here.", "0 to 1 is usual."
        yield submission.finding("scores-above-one", "note", message, fix, "detection_score")


def _ties(submission: Submission, evaluation: Evaluation) -> Iterator[Finding]:
    tied, pairs, flawless = 0.0, 0.0, True
    for result in evaluation.classes:
        score = result.matches.score
        runs = np.diff(np.flatnonzero(np.concatenate([[True], score[1:] != score[:-1], [True]])))
        tied += float((runs * (runs - 1)).sum())
        pairs += len(score) * (len(score) - 1)
        errors = result.pair_errors
        flawless &= errors.shape[1] == len(score) and not (errors[:3] > 1e-6).any()
    # Half-precision scores tie far more rarely than this, and move the score by next to nothing.
    if tied > 0.05 * pairs and not flawless:
        message = (
            f"Two boxes of a class have the same score {tied / pairs:.0%} of the time. Of tied "
            "boxes the later is ranked first, so the order of the file changes the result."
        )
        fix = "Give the detector's own confidence, unrounded."
        yield submission.finding("tied-scores", "warning", message, fix, "detection_score")


def _duplicates(submission: Submission, evaluation: Evaluation) -> Iterator[Finding]:
    boxes = submission.boxes
    samples = evenly_spaced(len(boxes.samples), 20_000 / len(boxes))
    rows, _ = rows_of_groups(boxes.sample_start, samples)
    columns: list[Array] = [boxes.center_m, boxes.size_lwh_m, boxes.label, boxes.sample]
    words = np.column_stack([column.take(rows, axis=0) for column in columns]).view(np.uint64)
    hashes = row_hashes(words)
    repeats = len(rows) - 1 - np.count_nonzero(np.diff(np.sort(hashes)))
    if repeats > 0 and repeats >= 0.01 * len(rows):
        first = np.unique(hashes, return_index=True)[1]
        message = (
            f"This box repeats an earlier one of its class, as {repeats / len(rows):.0%} of the "
            "boxes do. Only one of them can match."
        )
        fix = "Look for results that were gathered twice."
        yield submission.finding(
            "duplicate-boxes", "warning", message, fix, rows=np.delete(rows, first)[:1]
        )


def _velocities(submission: Submission, evaluation: Evaluation) -> Iterator[Finding]:
    boxes, explained = submission.boxes, {Flaw.NO_VELOCITY, Flaw.NULL_VELOCITY}
    if np.isnan(evaluation.metrics["vel_err"]) or explained & set(submission.flawed_rows):
        return
    scored = [
        name for name in evaluation.protocol.classes if _scores_error(evaluation, name, "vel_err")
    ]
    rows = evenly_spaced(len(boxes), 20_000 / len(boxes))
    rows = rows[np.array([name in scored for name in boxes.classes])[boxes.label[rows]]]
    unknown = np.isnan(boxes.velocity_mps[rows]).any(axis=1).sum() / max(len(rows), 1)
    if unknown >= 0.1:
        message = (
            f"{unknown:.0%} of the velocities are NaN. They are left out of the velocity error, "
            f"and a class without any gets 1. {_cost(evaluation)}"
        )
        fix = "Give velocities if the model has them."
        yield submission.finding("nan-velocities", "note", message, fix, "velocity")


def _attributes(submission: Submission, evaluation: Evaluation) -> Iterator[Finding]:
    """Judged on the matches whose attribute counts."""
    boxes, shares = evaluation.predicted, {}
    for name, result in zip(evaluation.protocol.classes, evaluation.classes):
        if _scores_error(evaluation, name, "attr_err"):
            rows = result.matches.pairs(evaluation.tp_threshold)[1]
            rows = rows[~np.isnan(result.pair_errors[ERRORS.index("attr_err")])]
            others = set(_FAMILY.values()) - {_FAMILY.get(name)}
            foreign = others if name in _FAMILY else set()
            unfit = np.array([not a or a.partition(".")[0] in foreign for a in boxes.attributes])
            shares[name] = int(unfit[boxes.attribute[rows]].sum()), len(rows)
    everywhere = all(unfit == count for unfit, count in shares.values())
    enough = 1 if everywhere else 10
    classes = [name for name, (unfit, count) in shares.items() if unfit >= max(0.8 * count, enough)]
    if classes and Flaw.NO_ATTRIBUTE not in submission.flawed_rows:
        message = (
            f"The attributes of {some_of(classes, 10)} are mostly empty or those of another class, "
            f"and count as wrong. {_cost(evaluation)}"
        )
        fix = "Give each box a likely attribute of its class, by its speed if need be."
        yield submission.finding("unfit-attributes", "warning", message, fix, "attribute_name")


def _classes(submission: Submission, evaluation: Evaluation) -> Iterator[Finding]:
    names = evaluation.protocol.classes
    truth = [len(result.matches.truth_rows) for result in evaluation.classes]
    predicted = np.bincount(evaluation.predicted.label, minlength=len(names))
    cost = f"AP 0 in the mean of {len(names)} classes"
    yield from classes_not_predicted(submission, names, truth, predicted, cost)


def classes_not_predicted(
    submission: Submission, names: Sequence[str], truth: Sequence[int], predicted: Array, cost: str
) -> Iterator[Finding]:
    """From each class's numbers of truth boxes that count, and of predicted boxes."""
    lacking = [code for code, count in enumerate(truth) if count and not predicted[code]]
    # A model may well miss the few boxes of a rare class.
    if 2 * len(lacking) >= max(sum(map(bool, truth)), 1) or any(truth[c] >= 30 for c in lacking):
        listed = some_of([names[code] for code in lacking], 10)
        message = f"There is no box of {listed}. Each counts with {cost}."
        fix = submission.choosing([name for name, count in zip(names, predicted) if count])
        yield submission.finding("classes-not-predicted", "note", message, fix, "detection_name")


def _scores_error(evaluation: Evaluation, name: str, error: str) -> bool:
    row = evaluation.protocol.classes.index(name)
    return not np.isnan(evaluation.errors[row, ERRORS.index(error)])


def _cost(evaluation: Evaluation) -> str:
    return (
        f"That can cost up to {1 / (evaluation.protocol.mean_ap_weight + len(ERRORS)):.2g} of NDS."
    )
