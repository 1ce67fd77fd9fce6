"""Scoring lidar segmentation: from files or arrays, against a dataset or plain labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from roadtest.base.arrays import I64, U8, Array
from roadtest.base.errors import InputError
from roadtest.base.files import PathLike
from roadtest.benchmarks.lidarseg.classes import WITH_IGNORE
from roadtest.benchmarks.lidarseg.diagnosis import misnumbered
from roadtest.benchmarks.lidarseg.frames import Frame, as_labels, fault_of
from roadtest.benchmarks.lidarseg.run import LidarsegRun
from roadtest.benchmarks.lidarseg.tally import Counting, Results, Scope, open_given, tally
from roadtest.benchmarks.samples import Extra, Missing
from roadtest.formats.nuscenes.point_labels import File, read_lidarseg
from roadtest.formats.nuscenes.splits import SplitLike
from roadtest.formats.nuscenes.store import Store
from roadtest.kernels.label_pairs import PairCounter
from roadtest.metrics.point_classes import point_counts
from roadtest.model.finding import log_findings

_ROOM = 60_000  # For one file after another, which then stay in the processor's cache.
_SIDES = ("truth", "predicted")


def score_lidarseg(
    results: Results,
    data: PathLike | Store | None = None,
    *,
    truth: PathLike | None = None,
    split: SplitLike | None = None,
    version: str | None = None,
    missing: Missing = "error",
    extra: Extra | None = None,
    workers: int | None = None,
) -> LidarsegRun:
    """Score a class from 1 to 16 for each lidar point: IoU by class, mIoU and fwIoU.

    Args:
        results: A folder or zip file in the challenge's layout; or a mapping or any iterable of
            `(token, labels)` in any order, by the token of the sample or of its lidar key frame.
            Without `data`, an iterable of `(scene, true labels, predicted labels)`, where the
            truth has the challenge's classes too, and 0 for what is ignored.
        data: The dataset's root.
        truth: A folder with the label files and their table, if they are not in the dataset.
        split: A split's name, or scenes and samples. By default the one that fits.
        missing: "error" or "skip", for frames of the split that have no result.
        extra: "error" or "ignore", for results outside the split.
    """
    scope = Scope(data, truth, split, version, missing, extra, workers)
    counting = Counting("lidarseg", _confusions, _reduce)
    counts = tally(open_given(results, "lidarseg", split), counting, scope)
    run = LidarsegRun(counts, [*counts.findings, *misnumbered(counts.confusion)], workers)
    log_findings(run.findings)
    return run


def _confusions(frames: Sequence[Frame], classes: I64) -> Any:
    """(F, 17, 17)"""
    confusions = np.zeros((len(frames), len(WITH_IGNORE), len(WITH_IGNORE)), np.int64)
    counter = PairCounter(classes, len(WITH_IGNORE))
    first, second = np.empty((2, _ROOM), np.uint8)
    for frame, confusion in zip(frames, confusions):
        truth = _bytes(frame, "truth", frame.truth, first)
        predicted = _bytes(frame, "predicted", frame.predicted, second)
        if not (len(truth) and counter.add(truth, predicted, confusion)):
            raise _refusal(frame, classes)
    if confusions[:, :, 0].any():
        raise _refusal(frames[int(confusions[:, :, 0].any(axis=1).argmax())], classes)
    return confusions


def _bytes(frame: Frame, side: str, given: Any, room: U8) -> U8:
    """Empty for labels that do not fit a byte."""
    if isinstance(given, File):
        return read_lidarseg(given, room)
    labels = as_labels(frame, side, given)
    fits = labels.dtype == np.uint8 or 0 <= int(labels.min()) <= int(labels.max()) < 256
    return np.require(labels, np.uint8, ["C", "W"]) if fits else room[:0]


def _refusal(frame: Frame, classes: I64) -> InputError:
    truth, predicted = (
        as_labels(frame, side, read_lidarseg(given) if isinstance(given, File) else given)
        for side, given in zip(_SIDES, frame[1:])
    )
    return InputError(fault_of(frame, truth, predicted, classes, 1))


def _reduce(confusions: Sequence[Array], classes: I64) -> tuple[Array, I64]:
    stacked = np.asarray(confusions)
    return point_counts(stacked).astype(np.int32), stacked.sum(axis=0)
