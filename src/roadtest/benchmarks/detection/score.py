"""Scoring detections: from files or arrays, against a dataset or plain boxes."""

from __future__ import annotations

import contextlib
import logging
import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roadtest.base.arrays import positions_in
from roadtest.base.errors import InputError, check_choice
from roadtest.base.files import PathLike, user_path
from roadtest.base.parallel import worker_count
from roadtest.benchmarks.detection.batches import Detections
from roadtest.benchmarks.detection.checks import check_boxes, check_matched
from roadtest.benchmarks.detection.diagnosis import diagnose
from roadtest.benchmarks.detection.evaluation import evaluate
from roadtest.benchmarks.detection.frames import to_global
from roadtest.benchmarks.detection.patterns import find_patterns
from roadtest.benchmarks.detection.protocol import NUSCENES_RANGES, OFFICIAL_NAME, DetectionProtocol
from roadtest.benchmarks.detection.run import DetectionRun
from roadtest.benchmarks.detection.samples import (
    Extra,
    Missing,
    SampleChoice,
    check_dataset,
    choose_samples,
    whereabouts,
)
from roadtest.benchmarks.detection.submission import Submission, read_submission
from roadtest.benchmarks.detection.truth import GroundTruth, truth_from_boxes, truth_from_store
from roadtest.formats.nuscenes.annotations import ANNOTATION_NEEDS, POSE_NEEDS
from roadtest.formats.nuscenes.splits import SplitLike, best_fit, check_versions, find_splits
from roadtest.formats.nuscenes.store import Store, versions
from roadtest.kernels.jit import start_numba
from roadtest.model.boxes import Boxes
from roadtest.model.finding import Finding, raise_errors

logger = logging.getLogger("roadtest")


def score_detection(
    results: PathLike | Detections | Boxes,
    data: PathLike | Store | Boxes,
    *,
    split: SplitLike | None = None,
    version: str | None = None,
    protocol: DetectionProtocol | PathLike | None = None,
    classes: Iterable[str] | None = None,
    missing: Missing | None = None,
    extra: Extra | None = None,
    keep_top: bool = False,
    scenes: Mapping[str, str] | None = None,
    ego_m: Mapping[str, ArrayLike] | None = None,
    workers: int | None = None,
) -> DetectionRun:
    """Score predictions against a nuScenes-format dataset, or against plain truth boxes.

    Args:
        results: A result file, `Detections`, or `Boxes` in the frame of the truth.
        data: A data root, an open store, or the truth as `Boxes`.
        split: A name, a file of names, or scene names and sample tokens. By default, what fits.
        version: Which of the root's versions, if the split does not tell.
        protocol: A name, a configuration file or a `DetectionProtocol`. For plain truth the
            default has the truth's classes, with no limit on range or boxes.
        classes: Score only these of the protocol's classes.
        missing: For samples without results: "error", score them as "empty", or "skip" them.
        extra: For results outside the split: "error" or "ignore".
        keep_top: Keep the best-scored boxes of a sample that has too many.
        scenes: For plain truth, each sample's scene.
        ego_m: For plain truth, each sample's x and y from which ranges are measured.
        workers: The most threads or processes to use. By default, one per core.
    """
    worker_count(workers)
    for name, value, choices in (("missing", missing, Missing), ("extra", extra, Extra)):
        check_choice(name, value or "error", choices)
    options = _Options(protocol, classes, missing, extra, keep_top, workers)
    if isinstance(data, Boxes):
        if split is not None or version is not None:
            raise InputError("Plain truth has no split or version. Choose with Boxes.select.")
        run = _against_boxes(results, data, scenes, ego_m, options)
    elif scenes is not None or ego_m is not None:
        raise InputError("A dataset has its own scenes and poses. Leave out scenes and ego_m.")
    else:
        stores = (
            versions(data.folder, version) if isinstance(data, Store) else versions(data, version)
        )
        run = _against_dataset(
            results, [data] if isinstance(data, Store) else stores, split, options
        )
    for finding in run.findings:
        logger.warning("%s: %s", finding.severity, finding)
    return run


@dataclass(frozen=True)
class _Options:
    protocol: DetectionProtocol | PathLike | None
    classes: Iterable[str] | None
    missing: Missing | None
    extra: Extra | None
    keep_top: bool
    workers: int | None

    def narrowed(self, protocol: DetectionProtocol) -> DetectionProtocol:
        return protocol if self.classes is None else protocol.only(self.classes)


def _against_dataset(
    results: PathLike | Detections | Boxes,
    stores: list[Store],
    wanted: SplitLike | None,
    options: _Options,
) -> DetectionRun:
    whole = DetectionProtocol.load(options.protocol or OFFICIAL_NAME)
    protocol = options.narrowed(whole)
    splits = find_splits(stores, wanted)
    with _numba_starting(options.workers):
        submission = _submission(results, options.workers)
        split = best_fit(splits, submission.samples)
        if wanted is None and not set(split.samples).issuperset(submission.samples):
            check_versions(stores)
        check_dataset(submission, split.store)
        # The devkit drops what lies outside a custom split, but a guessed split is no such wish.
        chosen = wanted is not None and not split.built_in
        choice = choose_samples(
            submission,
            split.samples,
            f"the split {split.name}" + (" (the closest fit)" if wanted is None else ""),
            own_order=split.built_in and submission.ordered,
            missing=options.missing or "error",
            extra=options.extra or ("ignore" if chosen else "error"),
            explain=lambda extra: whereabouts(split, submission.samples, extra),
        )
        valid = dict.fromkeys([*whole.classes, *NUSCENES_RANGES])
        selected, findings = _checked(submission, choice, protocol, list(valid), options.keep_top)
        split.store.prepare(ANNOTATION_NEEDS, POSE_NEEDS, workers=options.workers)
    rows = split.rows[positions_in(split.samples, choice.samples)]
    truth = truth_from_store(split.store, rows, protocol)
    complete = split.built_in and not split.absent_scenes and not choice.missing
    scope = {
        "version": split.store.version,
        "split": split.name,
        "official": complete and protocol.official,
        "scenes_absent": len(split.absent_scenes),
    }
    return _run(selected, truth, protocol, choice, scope, findings, options.workers)


def _against_boxes(
    results: PathLike | Detections | Boxes,
    boxes: Boxes,
    scenes: Mapping[str, str] | None,
    ego_m: Mapping[str, ArrayLike] | None,
    options: _Options,
) -> DetectionRun:
    if not len(boxes):
        raise InputError("The truth has no box. Give the predictions first and the truth second.")
    if (
        not np.isnan(boxes.score).any()
        and isinstance(results, Boxes)
        and np.isnan(results.score).all()
    ):
        raise InputError("Only the truth has scores. Give the predictions first, the truth second.")
    submission = _submission(results, options.workers)
    if options.protocol is None:
        ranges = dict.fromkeys(boxes.classes, math.inf)
        whole = DetectionProtocol(ranges, max_boxes_per_sample=math.inf)
    else:
        whole = DetectionProtocol.load(options.protocol)
        mapped = (
            n if n in whole.class_range else whole.categories.get(n, n) for n in boxes.classes
        )
        boxes = replace(boxes, classes=tuple(mapped))
    names = (*whole.attributes, *boxes.attributes, *submission.boxes.attributes)
    protocol = replace(
        options.narrowed(whole), attributes=tuple(filter(None, dict.fromkeys(names)))
    )
    # Arrays with a sample id per box cannot show a sample without boxes, on either side.
    known = set(boxes.samples)
    if submission.samples and known.isdisjoint(submission.samples):
        raise InputError(
            f"Predictions and truth share no sample: their ids look like {submission.samples[0]!r} "
            f"and {boxes.samples[0]!r}. Give both the same ids."
        )
    unlabelled = [s for s in submission.samples if s not in known] if options.extra is None else []
    choice = choose_samples(
        submission,
        [*boxes.samples, *unlabelled],
        "the truth",
        own_order=submission.ordered,
        missing=options.missing or "empty",
        extra=options.extra or "error",
        explain=lambda extra: "",
    )
    if options.missing is None:
        choice = replace(choice, findings=[f for f in choice.findings if f.severity == "error"])
    valid = list(dict.fromkeys([*whole.classes, *boxes.classes]))
    # Both sides are in one frame, whichever it is.
    submission = replace(submission, frame="global")
    selected, findings = _checked(submission, choice, protocol, valid, options.keep_top)
    truth = truth_from_boxes(boxes.select(choice.samples), protocol, scenes, ego_m)
    if truth.removed.all():
        raise InputError(
            "No truth box counts: each is of a class that is not scored, or out of range. Ranges "
            "are measured from the origin, unless you give ego_m."
        )
    scope = {
        "version": None,
        "split": None,
        "official": False,
        "samples_without_truth": len(unlabelled),
    }
    return _run(selected, truth, protocol, choice, scope, findings, options.workers)


@contextlib.contextmanager
def _numba_starting(workers: int | None) -> Iterator[None]:
    """numba takes most of a second to start, which this process would spend waiting for others."""
    with ThreadPoolExecutor(1) as pool:
        if worker_count(workers) > 1:
            pool.submit(start_numba)
        yield


def _submission(results: PathLike | Detections | Boxes, workers: int | None) -> Submission:
    if isinstance(results, Detections):
        return results.submission()
    if isinstance(results, Boxes):
        return Submission(results, tuple(dict.fromkeys(results.samples)))
    if not isinstance(results, (str, os.PathLike)):
        raise InputError(
            f"The results are a {type(results).__name__}. Give the path of a result file, or one "
            "roadtest.Detections; Detections.merge(*parts) joins several."
        )
    return read_submission(user_path(results), workers)


def _checked(
    submission: Submission,
    choice: SampleChoice,
    protocol: DetectionProtocol,
    valid: Sequence[str],
    keep_top: bool,
) -> tuple[Submission, list[Finding]]:
    selected = submission.select(choice.samples)
    findings = [
        *choice.findings,
        *selected.findings,
        *check_boxes(selected, protocol, valid, keep_top),
    ]
    raise_errors(findings)
    boxes = selected.boxes.recoded(protocol.classes, ["", *protocol.attributes])
    return replace(selected, boxes=boxes), findings


def _run(
    submission: Submission,
    truth: GroundTruth,
    protocol: DetectionProtocol,
    choice: SampleChoice,
    scope: dict[str, Any],
    findings: list[Finding],
    workers: int | None,
) -> DetectionRun:
    started = time.perf_counter()
    predicted = to_global(submission.boxes, submission.frame, truth.frames)
    evaluation = evaluate(truth, predicted, submission.matching_samples(), protocol, workers)
    seconds = time.perf_counter() - started
    findings = [*findings, *check_matched(submission, evaluation)]
    raise_errors(findings)
    findings += [
        *find_patterns(submission, evaluation),
        *diagnose(submission, evaluation),
        *truth.findings,
    ]
    trimmed = any(finding.check == "too-many-boxes" for finding in findings)
    scope = {
        **scope,
        "official": scope["official"] and not trimmed,
        "samples_missing": len(choice.missing),
        "samples_extra": len(choice.extra),
    }
    return DetectionRun(evaluation, scope, findings, submission.meta, seconds)
