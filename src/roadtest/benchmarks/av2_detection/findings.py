"""What looks amiss in a table of detections. Nothing here changes a number."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from roadtest.base.errors import counted, did_you_mean, nearest, some_of
from roadtest.benchmarks.av2_detection.evaluation import Av2Evaluation, Removed
from roadtest.benchmarks.av2_detection.protocol import UNSCORED, Av2Protocol
from roadtest.model.finding import Finding, Severity

_FEWEST_PAIRS = 30
_MOST_PAIRS = 5000  # Of each class. A convention shows in the best of them.
_Note = tuple[str, Severity, str, str]


def find_all(evaluation: Av2Evaluation, file: str) -> list[Finding]:
    checks = (_sweeps, _names, _boxes, _conventions)
    return [Finding(*note, file) for check in checks for note in check(evaluation)]


def _sweeps(evaluation: Av2Evaluation) -> Iterator[_Note]:
    sweeps = evaluation.sweeps
    detected = int(np.count_nonzero(np.diff(sweeps.predicted.boxes.sample_start)))
    if sweeps.undetected:
        skipped = detected == len(sweeps.log)
        message = f"No detection in {counted(sweeps.undetected, 'annotated sweep')}. "
        message += "They are left out." if skipped else "Their boxes count as missed, as in av2."
        fix = "Run the detector on every sweep for a score that can be compared with others."
        fix += "" if skipped else " To leave them out, use --missing skip."
        yield "missing-samples", "warning", message, fix
    if sweeps.unannotated:
        message = (
            f"No annotation in {sweeps.unannotated:,} of the {counted(detected, 'sweep')} with "
            "detections. Those are false positives, as in av2."
        )
        fix = "Check that timestamp_ns is the lidar sweep's, and was never a float."
        severity: Severity = "error" if sweeps.unannotated == detected else "warning"
        yield "unannotated-sweeps", severity, message, fix


def _names(evaluation: Av2Evaluation) -> Iterator[_Note]:
    boxes, classes = evaluation.sweeps.predicted.boxes, evaluation.protocol.taxonomy.classes
    counts = dict(zip(boxes.classes, np.bincount(boxes.label).tolist()))
    known = {*classes, *Av2Protocol().classes, *UNSCORED, *evaluation.sweeps.truth.boxes.classes}
    if unknown := [name for name, count in counts.items() if count and name not in known]:
        total = sum(counts[name] for name in unknown)
        message = f"There is no category {some_of([*map(repr, unknown)])}"
        message += f" ({counted(total, 'box')}). av2 ignores such boxes."
        fix = f"{did_you_mean(nearest(unknown[0], classes))}Valid: {some_of(classes, 30)}."
        yield "unknown-class", "error" if total == len(boxes) else "warning", message, fix


def _boxes(evaluation: Av2Evaluation) -> Iterator[_Note]:
    side, protocol = evaluation.sweeps.predicted, evaluation.protocol
    counts = np.bincount(evaluation.removed, minlength=len(Removed))
    if counts[Removed.OUT_OF_RANGE] > 0.9 * len(side.boxes):
        message = f"{counts[Removed.OUT_OF_RANGE] / len(side.boxes):.0%} of the boxes are "
        message += f"{protocol.max_range_m:g} m or more from the origin."
        yield "other-frame", "warning", message, "Give them in the vehicle's frame, not the city's."
    if counts[Removed.OVER_LIMIT]:
        message = (
            f"Only the best {protocol.max_num_dts_per_category} of a category count in a sweep, "
            f"which leaves out {counted(counts[Removed.OVER_LIMIT], 'box')}."
        )
        yield "too-many-boxes", "note", message, "You may drop them."
    if side.boxes.size_lwh_m.min(initial=1) <= 0:
        rows = side.file_row[(side.boxes.size_lwh_m <= 0).any(axis=1)]
        message = f"A side is 0 or less in {counted(len(rows), 'row')}, such as {rows.min() + 1}."
        yield "size-not-positive", "warning", message, "Give sizes above 0, in metres."


def _conventions(evaluation: Av2Evaluation) -> Iterator[_Note]:
    truth, predicted = evaluation.sweeps.truth.boxes, evaluation.sweeps.predicted.boxes
    rows = np.concatenate([result.rows[:_MOST_PAIRS] for result in evaluation.classes])
    true = np.concatenate([result.truth_rows[:_MOST_PAIRS] for result in evaluation.classes])
    if len(rows) < _FEWEST_PAIRS:
        return
    size_m, true_size_m = predicted.size_lwh_m[rows], truth.size_lwh_m[true]
    rise_m = predicted.center_m[rows, 2] - truth.center_m[true, 2]
    if np.median(np.abs(rise_m + size_m[:, 2] / 2)) < np.median(np.abs(rise_m)) / 2:
        message = "Boxes lie half their height too low, and distances here include height."
        yield "bottom-center", "warning", message, "Give tz_m of the centre: add height_m / 2."
    misfit_m = [np.abs(size_m[:, order] - true_size_m[:, :2]).sum() for order in ([1, 0], [0, 1])]
    if misfit_m[0] < misfit_m[1] / 2:
        message = "Sizes fit the truth far better with length and width exchanged."
        yield "size-swapped", "warning", message, "Give length_m along the heading."
