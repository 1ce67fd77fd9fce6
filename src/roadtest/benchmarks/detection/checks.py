"""Checks of each predicted box. A value is an error exactly where the devkit cannot score it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from roadtest.base.arrays import F64, I32, I64, Mask
from roadtest.base.errors import InputError, counted, did_you_mean, nearest, shortened, some_of
from roadtest.benchmarks.detection.evaluation import Evaluation
from roadtest.benchmarks.detection.protocol import DetectionProtocol
from roadtest.benchmarks.detection.submission import REFUSED, Submission
from roadtest.formats.nuscenes.result_box import UNREADABLE_NAME, Flaw
from roadtest.model.finding import Finding, Severity
from roadtest.model.taxonomy import LT3D

_UNREADABLE = {
    Flaw.OTHER_TASK: "Give it in place of the other task's name.",
    Flaw.BAD_ID: "Give text or a number that stays with the object through its scene.",
    Flaw.BAD_TRANSLATION: "Give [x, y, z] in metres, in the global frame.",
    Flaw.BAD_SIZE: "Give [width, length, height] in metres.",
    Flaw.BAD_ROTATION: "Give a quaternion [w, x, y, z]: [cos(yaw/2), 0, 0, sin(yaw/2)].",
    Flaw.BAD_VELOCITY: "Give two numbers, [vx, vy], in metres per second.",
    Flaw.BAD_NAME: "Give the name of a class.",
    Flaw.BAD_SCORE: "Give a number from 0 to 1.",
    Flaw.BAD_ATTRIBUTE: 'Give the name of an attribute, or the empty string "" for none.',
    Flaw.BAD_POINTS: "Give a whole number, or leave it out.",
}
_REFUSED_BUT_CLEAR = {
    Flaw.NO_TOKEN: ("the key is used", "Give the sample's token."),
    Flaw.NO_VELOCITY: ("it counts as unknown", "Give [vx, vy], or [NaN, NaN]."),
    Flaw.NULL_VELOCITY: ("it is read as NaN", "Write NaN in place of null."),
    Flaw.NO_ATTRIBUTE: ("it counts as none", 'Give an attribute, or "".'),
}
_NEEDS_SCORES = "nuScenes' curves need scores of 0 or more, except in a class with full recall."
_SIGMOID = "If the scores are logits, apply a sigmoid: it keeps their order."
_MOST_NAMES = 10


def check_boxes(
    submission: Submission,
    protocol: DetectionProtocol,
    classes: Sequence[str],
    keep_top: bool | None,
) -> list[Finding]:
    """What can be told before matching. `classes` are the valid names, scored or not.

    `keep_top` is None where there is no such option.
    """
    boxes = submission.boxes
    attributes = [
        "",
        *(protocol.attributes if submission.task == "detection" else boxes.attributes),
    ]
    with np.errstate(all="ignore"):
        return [
            *_flaws(submission),
            *_names(submission, "detection_name", boxes.label, boxes.classes, classes, protocol),
            *_names(
                submission,
                "attribute_name",
                boxes.attribute,
                boxes.attributes,
                attributes,
                protocol,
            ),
            *_not_finite(submission),
            *_crowding(submission, protocol.max_boxes_per_sample, keep_top),
            *_oddities(submission),
        ]


def check_matched(submission: Submission, evaluation: Evaluation) -> Iterator[Finding]:
    """Sizes and scores that stop the devkit only once it has matched them."""
    truth, boxes = evaluation.truth, submission.boxes
    flat = flat_rows(truth.boxes.size_lwh_m)
    if flat.size and (flat := flat[(evaluation.truth_match[:, flat] >= 0).any(axis=0)]).size:
        raise InputError(f"{truth.name_of(flat[0])} has a size of 0 or less. Give its real size.")

    flat = flat_rows(boxes.size_lwh_m)
    if flat.size:
        matched = flat[(evaluation.predicted_match[:, flat] >= 0).any(axis=0)]
        rows = matched if matched.size else flat
        message = (
            f"{_written(submission, 'size', boxes.size_lwh_m, rows)} has a side of 0 or less, "
        )
        message += (
            "and the box is matched." if matched.size else "which fails once a box is matched."
        )
        severity: Severity = "error" if matched.size else "warning"
        yield submission.finding(
            "size-not-positive", severity, message, "Give sizes above 0.", "size", rows
        )

    fails = evaluation.confidence_rises()
    severity = "error" if fails else "warning"
    absent = submission.flawed_rows.get(Flaw.NO_SCORE, np.empty(0, np.int64))
    if absent.size:
        message = f"There is no score, which the official tool reads as -1. {_NEEDS_SCORES}"
        fix = "Give each box a score from 0 to 1."
        yield submission.finding("no-score", severity, message, fix, "detection_score", absent)
    negative = np.setdiff1d(np.flatnonzero(boxes.score < 0), absent, assume_unique=True)
    yield from _negative(submission, negative, severity)
    if fails and not absent.size and not negative.size:
        rows = np.array([boxes.score.argmax()])
        message = f"Scores up to {boxes.score[rows[0]]:g} cannot be interpolated."
        yield submission.finding(
            "huge-score", "error", message, "Give 0 to 1.", "detection_score", rows
        )


def check_unmatched(submission: Submission) -> Iterator[Finding]:
    """What `check_matched` would most likely refuse, for boxes that are written but not scored."""
    boxes = submission.boxes
    rows = flat_rows(boxes.size_lwh_m)
    if rows.size:
        message = "A side is 0 or less. The official tool fails if the box is matched."
        fix = "Give sizes above 0."
        yield submission.finding("size-not-positive", "warning", message, fix, "size", rows)
    yield from _negative(submission, np.flatnonzero(boxes.score < 0), "warning")


def _negative(submission: Submission, rows: I64, severity: Severity) -> Iterator[Finding]:
    if rows.size:
        message = f"The score {submission.boxes.score[rows[0]]:g} is negative. {_NEEDS_SCORES}"
        yield submission.finding(
            "negative-score", severity, message, _SIGMOID, "detection_score", rows
        )


def _flaws(submission: Submission) -> Iterator[Finding]:
    for flaw, rows in submission.flawed_rows.items():
        check = flaw.name.lower().replace("_", "-")
        found = f"It is {submission.examples[flaw, int(rows[0])]}"
        if flaw in _UNREADABLE:
            yield submission.finding(
                check, "error", f"{found}.", _UNREADABLE[flaw], flaw.field, rows
            )
        elif flaw in _REFUSED_BUT_CLEAR:
            reading, fix = _REFUSED_BUT_CLEAR[flaw]
            # Tracking never reads the two numbers, so its tool takes null for them.
            taken = submission.task == "tracking" and found.endswith("]")
            message = f"{found}, so {reading}." + f" {REFUSED}" * (not taken)
            yield submission.finding(check, "warning", message, fix, flaw.field, rows)
        elif flaw is Flaw.TEXT_SCORE:
            message = f"{found}: text, which is read as a number."
            yield submission.finding(check, "note", message, "Write numbers.", flaw.field, rows)


def _names(
    submission: Submission,
    field: str,
    codes: I32,
    names: Sequence[str],
    valid: Sequence[str],
    protocol: DetectionProtocol,
) -> Iterator[Finding]:
    named = {Flaw.BAD_NAME, Flaw.OTHER_TASK} & submission.flawed_rows.keys()
    known = {*valid, UNREADABLE_NAME} if named else set(valid)
    unknown = np.array([name not in known for name in names], bool)
    if not unknown.any():
        return
    used = np.flatnonzero(unknown & (np.bincount(codes, minlength=len(names)) > 0))
    kind = "class" if field == "detection_name" else "attribute"
    for code in used[:_MOST_NAMES]:
        name = names[code]
        meant = protocol.categories.get(name) if kind == "class" else None
        message = f"There is no {kind} {shortened(name)!r}."
        if code == used[0] and len(used) > _MOST_NAMES:
            message += f" {len(used):,} names are unknown in all."
        fix = did_you_mean(meant if meant in valid else nearest(name, valid))
        listed = f"Valid: {some_of([*map(repr, valid)], 20)}."
        fix += listed if fix else f"{listed} For others, give a protocol that lists them."
        if kind == "class" and submission.task == "detection":
            fix = _other_taxonomy(submission, name, protocol) or fix
        yield submission.finding(
            f"unknown-{kind}", "error", message, fix, field, np.flatnonzero(codes == code)
        )


def _other_taxonomy(submission: Submission, name: str, protocol: DetectionProtocol) -> str | None:
    if protocol.parents and name in protocol.taxonomy.heights:
        below = [
            each for each in protocol.taxonomy.classes if name in protocol.taxonomy.ancestors(each)
        ]
        return f"It stands above the classes {some_of(below, 10)}. Give one of those."
    if name in LT3D.class_range and protocol.official:
        return f"It is one of LT3D's: use {submission.given.option('protocol', 'lt3d')}."
    return None


def _not_finite(submission: Submission) -> Iterator[Finding]:
    boxes = submission.boxes
    columns = {
        "translation": (boxes.center_m, "If it is x or y, the box is dropped as out of range."),
        "size": (boxes.size_lwh_m, "Its scale error is 1, or is skipped."),
        "rotation": (boxes.rotation_wxyz, "Its orientation error is skipped."),
        "detection_score": (boxes.score[:, None], "The confidence curve cannot follow it."),
        "velocity": (boxes.velocity_mps, "The velocity error can become infinite."),
    }
    for field, (values, effect) in columns.items():
        if submission.task == "tracking" and field != "translation":
            effect = "Thresholds cannot follow it." if "score" in field else "Tracking ignores it."
        if np.isfinite(values).all():
            continue
        rows = _rows_with(np.isnan(values))
        if len(rows) and field != "velocity":
            message = f"{_written(submission, field, values, rows)} holds NaN."
            fix = "Give numbers, or drop the box; only velocity may be NaN."
            yield submission.finding("nan", "error", message, fix, field, rows)
        rows = _rows_with(np.isinf(values))
        if len(rows):
            message = f"{_written(submission, field, values, rows)} is infinite. {effect}"
            yield submission.finding(
                "infinite", "warning", message, "Give finite numbers.", field, rows
            )


def _crowding(submission: Submission, limit: float, keep_top: bool | None) -> Iterator[Finding]:
    counts = np.diff(submission.boxes.sample_start)
    crowded = np.flatnonzero(counts > limit)
    if not crowded.size:
        return
    message = (
        f"{counted(len(crowded), 'sample')} with over {limit:g} boxes, such as "
        f"{submission.boxes.samples[crowded[0]]!r} with {counts[crowded[0]]:,}."
    )
    if keep_top:
        message += f" Only the best-scored {limit:g} count."
        yield submission.finding("too-many-boxes", "warning", message, "Drop the others to submit.")
    else:
        fix = f"Keep the best-scored {limit:g}"
        fix += "." if keep_top is None else f", or use {submission.given.option('keep_top')}."
        yield submission.finding("too-many-boxes", "error", message, fix)


def _oddities(submission: Submission) -> Iterator[Finding]:
    boxes = submission.boxes
    rows = np.flatnonzero(boxes.rotation_wxyz[:, 0] == 0)
    rows = rows[~boxes.rotation_wxyz[rows].any(axis=1)]
    if rows.size:
        message = "The quaternion is all zero, which counts as yaw 0."
        fix = _UNREADABLE[Flaw.BAD_ROTATION]
        yield submission.finding("zero-quaternion", "warning", message, fix, "rotation", rows)
    rows = np.flatnonzero(boxes.num_points == 0)
    if rows.size:
        message = "A box with 0 points is dropped, even a predicted one."
        yield submission.finding(
            "zero-points", "warning", message, "Leave it out.", "num_pts", rows
        )

    own, samples = submission.foreign_tokens, set(boxes.samples)
    cases = (
        (True, "token-differs", "differs from the key: the box is matched in the token's sample"),
        (False, "unknown-token", "is no sample that is scored: the box is a false positive"),
    )
    for is_sample, check, effect in cases:
        effect = effect if submission.task == "detection" else "differs from the key, which counts"
        listed = sorted(row for row, token in own.items() if (token in samples) == is_sample)
        if listed:
            message = f"The token {shortened(own[listed[0]])!r} {effect}."
            fix = "List each box under its own sample_token."
            yield submission.finding(
                check, "warning", message, fix, "sample_token", np.array(listed)
            )


def _rows_with(mask: Mask) -> I64:
    return np.unique(np.flatnonzero(mask) // mask.shape[1])


def flat_rows(size_m: F64) -> I64:
    return _rows_with(size_m <= 0)


def _written(submission: Submission, field: str, values: F64, rows: I64) -> str:
    """The first row's value as the user wrote it."""
    value = values[rows[0], [1, 0, 2] if field == "size" and submission.file else slice(None)]
    return str(value.tolist() if len(value) > 1 else value.item())
