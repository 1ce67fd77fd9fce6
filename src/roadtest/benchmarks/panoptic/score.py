"""Scoring panoptic labels: from files or arrays, against a dataset or plain labels."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Sequence
from typing import Any, get_args

import numpy as np

from roadtest.base.arrays import F64, I32, I64, Array
from roadtest.base.errors import InputError, check_choice, shortened
from roadtest.base.files import PathLike
from roadtest.benchmarks.lidarseg.classes import CLASSES, THINGS
from roadtest.benchmarks.lidarseg.frames import Frame, as_labels, fault_of
from roadtest.benchmarks.lidarseg.tally import Counting, Results, Scope, open_given, tally
from roadtest.benchmarks.panoptic.diagnosis import diagnose
from roadtest.benchmarks.panoptic.run import MIN_INST_POINTS, PanopticProtocol, PanopticRun, Task
from roadtest.benchmarks.samples import Extra, Missing
from roadtest.formats.nuscenes.point_labels import PER_CLASS, File, ResultFolder, read_panoptic
from roadtest.formats.nuscenes.splits import SplitLike
from roadtest.formats.nuscenes.store import Store
from roadtest.metrics.panoptic import Rules, count_scene, overlaps
from roadtest.model.finding import Finding, log_findings


def score_panoptic(
    results: Results,
    data: PathLike | Store | None = None,
    *,
    truth: PathLike | None = None,
    split: SplitLike | None = None,
    version: str | None = None,
    protocol: Task | None = None,
    min_inst_points: int = MIN_INST_POINTS,
    missing: Missing = "error",
    extra: Extra | None = None,
    workers: int | None = None,
) -> PanopticRun:
    """Score class x 1000 + instance for each lidar point: PQ, and PAT, LSTQ and their like.

    Arguments are those of `score_lidarseg`, and:

    Args:
        results: Without `data`, each scene's frames come together and in time order.
        truth: Such as the folder that `derive_panoptic` wrote.
        protocol: "segmentation", or "tracking", which adds its figures to those. By default the
            `task` of the results' submission.json, and without one "tracking".
        min_inst_points: An unmatched segment with fewer points is no error.
    """
    if not isinstance(min_inst_points, numbers.Integral) or min_inst_points < 0:
        raise InputError(
            f"min_inst_points is {min_inst_points!r}. Give a whole number, such as 15."
        )
    given = open_given(results, "panoptic", split)
    name, findings = _task(given, protocol)
    chosen = PanopticProtocol(name, int(min_inst_points))
    counting = Counting(
        "panoptic", _measure, functools.partial(_reduce, chosen), name == "tracking"
    )
    counts = tally(given, counting, Scope(data, truth, split, version, missing, extra, workers))
    run = PanopticRun(chosen, counts, [*counts.findings, *findings], workers)
    run.findings.extend(diagnose(run))
    log_findings(run.findings)
    return run


def _task(given: object, asked: Task | None) -> tuple[Task, list[Finding]]:
    stated: Any = (given.meta or {}).get("task") if isinstance(given, ResultFolder) else None
    if asked is None:
        if isinstance(given, ResultFolder) and stated not in (None, *get_args(Task)):
            raise InputError(
                f"{given.folder}: meta.task in its submission.json is {shortened(repr(stated))}. "
                "Write 'segmentation' or 'tracking', or name one as the protocol."
            )
        return stated or "tracking", []
    check_choice("protocol", asked, Task)
    if stated in (None, asked):
        return asked, []
    message = (
        f"Scored as {asked}, but the devkit would follow meta.task, {shortened(repr(stated))}."
    )
    return asked, [Finding("other-task", "note", message, "Change submission.json to agree.")]


def _measure(frames: Sequence[Frame], classes: I64) -> list[I32]:
    known = np.zeros(1 + np.iinfo(np.uint16).max // PER_CLASS, bool)
    known[: len(classes)] = classes >= 0
    measured = []
    for frame in frames:
        truth, predicted = (
            as_labels(frame, side, read_panoptic(given) if isinstance(given, File) else given)
            for side, given in (("truth", frame.truth), ("predicted", frame.predicted))
        )
        sound = len(truth) == len(predicted) and _fits(truth) and _fits(predicted)
        if sound:
            pairs = overlaps(truth, predicted)
            sound = pairs[:, 1].max() // PER_CLASS <= len(CLASSES)
        if not (sound and known[pairs[:, 0] // PER_CLASS].all()):
            raise InputError(fault_of(frame, truth, predicted, classes, PER_CLASS))
        measured.append(pairs)
    return measured


def _fits(labels: Array) -> bool:
    return labels.dtype == np.uint16 or 0 <= int(labels.min()) <= int(labels.max()) < 1 << 16


def _reduce(protocol: PanopticProtocol, frames: Sequence[I32], classes: I64) -> tuple[F64, I64]:
    rules = Rules(classes, len(CLASSES), len(THINGS), PER_CLASS, protocol.min_inst_points)
    return count_scene(frames, rules, tracks=protocol.name == "tracking")
