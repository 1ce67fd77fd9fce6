"""Scoring tracks: from files or arrays, against a dataset or plain boxes."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from roadtest.base.arrays import F64
from roadtest.base.errors import InputError, shortened
from roadtest.base.files import PathLike
from roadtest.benchmarks.detection.batches import Detections
from roadtest.benchmarks.detection.frames import to_global
from roadtest.benchmarks.detection.preparation import (
    Options,
    Prepared,
    against_boxes,
    against_dataset,
    check_plain_truth,
)
from roadtest.benchmarks.detection.truth import GroundTruth, values_for
from roadtest.benchmarks.samples import Extra, Missing
from roadtest.benchmarks.tracking.diagnosis import find_patterns
from roadtest.benchmarks.tracking.evaluation import RepeatedIds, evaluate
from roadtest.benchmarks.tracking.protocol import (
    NUSCENES_RANGES_TRACKED,
    OFFICIAL_NAME,
    TrackingProtocol,
)
from roadtest.benchmarks.tracking.run import TrackingRun
from roadtest.formats.nuscenes.splits import SplitLike
from roadtest.formats.nuscenes.store import Store
from roadtest.metrics.tracking.tracks import Timeline
from roadtest.model.boxes import Boxes
from roadtest.model.finding import log_findings


def score_tracking(
    results: PathLike | Detections | Boxes,
    data: PathLike | Store | Boxes,
    *,
    split: SplitLike | None = None,
    version: str | None = None,
    protocol: TrackingProtocol | PathLike | None = None,
    classes: Iterable[str] | None = None,
    missing: Missing | None = None,
    extra: Extra | None = None,
    keep_top: bool = False,
    hota_min_score: float | None = None,
    time_s: Mapping[str, float] | None = None,
    scenes: Mapping[str, str] | None = None,
    ego_m: Mapping[str, ArrayLike] | None = None,
    workers: int | None = None,
) -> TrackingRun:
    """Score tracks against a nuScenes-format dataset, or against plain truth boxes with ids.

    Arguments are those of `score_detection`, and:

    Args:
        results: A result file, or `Detections` or `Boxes` that were given a `track_id`.
        hota_min_score: For HOTA alone, leave out the tracks that score less.
        time_s: For plain truth, the time of every frame, even of one without boxes.
        scenes: For plain truth, each sample's scene. By default they are all in one.
    """
    if hota_min_score is not None and math.isnan(hota_min_score):
        raise InputError("hota_min_score is NaN. Give a score.")
    if isinstance(data, Boxes):
        data, frame_times = _framed(data, time_s)
        scenes = dict.fromkeys(data.samples, "scene") if scenes is None else scenes
    elif time_s is not None:
        raise InputError("A dataset has its own times. Leave out time_s.")
    if isinstance(data, Boxes) and protocol is None:
        whole = TrackingProtocol(
            dict.fromkeys(data.classes, math.inf), max_boxes_per_sample=math.inf
        )
    else:
        whole = TrackingProtocol.load(protocol or OFFICIAL_NAME)
    chosen = whole if classes is None else whole.only(classes)
    options = Options(
        "tracking",
        whole.boxes,
        chosen.boxes,
        split,
        version,
        missing,
        extra,
        keep_top,
        scenes,
        ego_m,
        workers,
    )
    if isinstance(data, Boxes):
        prepared = against_boxes(results, data, replace(options, extra=extra or "error"))
        _check_ids(prepared.truth)
        times = np.array(values_for(frame_times, prepared.truth.boxes.samples, "time_s"))
        timeline = _timeline(prepared.truth, times)
        steps_s = np.diff(timeline.time)[np.diff(timeline.scene) == 0]
        if protocol is None and steps_s.size:
            chosen = replace(chosen, frame_s=float(np.median(steps_s)))
    else:
        prepared = against_dataset(results, data, options, NUSCENES_RANGES_TRACKED)
        timeline = _timeline(prepared.truth, prepared.truth.time_us)
    run = _run(prepared, chosen, whole, timeline, hota_min_score, workers)
    log_findings(run.findings)
    return run


def _framed(truth: Boxes, time_s: Mapping[str, float] | None) -> tuple[Boxes, dict[str, float]]:
    check_plain_truth(truth)
    if time_s is None or (truth.track < 0).any():
        raise InputError("Plain truth needs a track_id for each box, and time_s for each sample.")
    try:
        times = {str(sample): float(seconds) for sample, seconds in time_s.items()}
    except (AttributeError, TypeError, ValueError):
        raise InputError(
            f"time_s is {shortened(repr(time_s))}. Give a dict from each sample to its seconds."
        ) from None
    values_for(times, truth.samples, "time_s")
    return truth.select(list(times)), times


def _check_ids(truth: GroundTruth) -> None:
    """Two objects with one id would be scored as one, and their gaps filled between them."""
    boxes, rows = truth.boxes, np.flatnonzero(truth.removed == 0)
    key = boxes.sample[rows].astype(np.int64) * len(boxes.track_ids) + boxes.track[rows]
    again = np.delete(rows, np.unique(key, return_index=True)[1])
    if again.size:
        raise InputError(
            f"In the truth, the id {shortened(repr(boxes.track_ids[boxes.track[again[0]]]))} is on "
            f"several boxes of sample {boxes.locate(int(again[0]))[0]!r}. Give each object of a "
            "scene its own track_id, across classes too."
        )


def _timeline(truth: GroundTruth, times: F64) -> Timeline:
    order = np.lexsort((times, truth.scene))
    timeline = Timeline(order, truth.scene[order], times[order])
    stalled = np.append(False, (np.diff(timeline.scene) == 0) & ~(np.diff(timeline.time) > 0))
    if (bad := order[stalled | ~np.isfinite(timeline.time)]).size:
        raise InputError(
            f"The time of sample {truth.boxes.samples[bad[0]]!r} is not finite, or is that of "
            f"another in scene {truth.scenes[truth.scene[bad[0]]]!r}. Give each its own."
        )
    return timeline


def _run(
    prepared: Prepared,
    protocol: TrackingProtocol,
    whole: TrackingProtocol,
    timeline: Timeline,
    hota_min_score: float | None,
    workers: int | None,
) -> TrackingRun:
    started, submission, truth = time.perf_counter(), prepared.submission, prepared.truth
    predicted = to_global(submission.boxes, submission.frame, truth.frames)
    evaluation = evaluate(truth, predicted, protocol, whole, timeline, workers)
    try:
        evaluation.metrics  # noqa: B018
    except RepeatedIds as error:
        raise InputError(": ".join(filter(None, [submission.file, str(error)]))) from None
    seconds = time.perf_counter() - started
    of_truth = [finding for finding in truth.findings if finding.check == "broken-link"]
    findings = [*prepared.findings, *find_patterns(submission, evaluation), *of_truth]
    scope = {**prepared.scope, "official": prepared.scope["official"] and protocol.official}
    return TrackingRun(evaluation, scope, findings, submission.meta, seconds, hota_min_score)
