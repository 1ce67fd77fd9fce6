"""Scoring detections: from files or arrays, against a dataset or plain boxes."""

from __future__ import annotations

import math
import time
from collections.abc import Iterable, Mapping

from numpy.typing import ArrayLike

from roadtest.base.errors import InputError
from roadtest.base.files import PathLike
from roadtest.benchmarks.av2_detection.protocol import is_av2
from roadtest.benchmarks.detection.batches import Detections
from roadtest.benchmarks.detection.checks import check_matched
from roadtest.benchmarks.detection.diagnosis import diagnose
from roadtest.benchmarks.detection.evaluation import evaluate
from roadtest.benchmarks.detection.frames import to_global
from roadtest.benchmarks.detection.levels import find_levels
from roadtest.benchmarks.detection.lt3d_quirks import find_quirks
from roadtest.benchmarks.detection.patterns import find_patterns
from roadtest.benchmarks.detection.preparation import (
    Options,
    Prepared,
    against_boxes,
    against_dataset,
    check_plain_truth,
)
from roadtest.benchmarks.detection.protocol import OFFICIAL_NAME, DetectionProtocol
from roadtest.benchmarks.detection.run import DetectionRun
from roadtest.benchmarks.samples import (
    Extra,
    Missing,
)
from roadtest.formats.nuscenes.splits import SplitLike
from roadtest.formats.nuscenes.store import Store
from roadtest.model.boxes import Boxes
from roadtest.model.finding import log_findings, raise_errors
from roadtest.model.taxonomy import Taxonomy


def score_detection(
    results: PathLike | Detections | Boxes,
    data: PathLike | Store | Boxes,
    *,
    split: SplitLike | None = None,
    version: str | None = None,
    protocol: DetectionProtocol | Taxonomy | PathLike | None = None,
    classes: Iterable[str] | None = None,
    missing: Missing | None = None,
    extra: Extra | None = None,
    keep_top: bool = False,
    scenes: Mapping[str, str] | None = None,
    ego_m: Mapping[str, ArrayLike] | None = None,
    workers: int | None = None,
) -> DetectionRun:
    """Score predictions against a nuScenes-format dataset, or against plain truth boxes.

    For Argoverse 2 there is `score_av2_detection`.

    Args:
        results: A result file, `Detections`, or `Boxes` in the frame of the truth.
        data: A data root, an open store, or the truth as `Boxes`.
        split: A name, a file of names, or scene names and sample tokens. By default, what fits.
        version: Which of the root's versions, if the split does not tell.
        protocol: A name such as "lt3d", a file, a `Taxonomy` or a `DetectionProtocol`. For plain
            truth the default has the truth's classes, with no limit on range or boxes.
        classes: Score only these of the protocol's classes.
        missing: For samples without results: "error", score them as "empty", or "skip" them.
        extra: For results outside the split: "error" or "ignore".
        keep_top: Keep the best-scored boxes of a sample that has too many.
        scenes: For plain truth, each sample's scene.
        ego_m: For plain truth, each sample's x and y from which ranges are measured.
        workers: The most threads or processes to use. By default, one per core.
    """
    if is_av2(results, protocol):
        raise InputError("This is for Argoverse 2. Call roadtest.score_av2_detection.")
    if isinstance(data, Boxes):
        check_plain_truth(data)
    if isinstance(data, Boxes) and protocol is None:
        whole = DetectionProtocol(
            dict.fromkeys(data.classes, math.inf), max_boxes_per_sample=math.inf
        )
    else:
        whole = DetectionProtocol.load(protocol or OFFICIAL_NAME)
    chosen = whole if classes is None else whole.only(classes)
    options = Options(
        "detection", whole, chosen, split, version, missing, extra, keep_top, scenes, ego_m, workers
    )
    if isinstance(data, Boxes):
        run = _run(against_boxes(results, data, options), workers)
    else:
        run = _run(against_dataset(results, data, options, whole.ignored_classes()), workers)
    log_findings(run.findings)
    return run


def _run(prepared: Prepared, workers: int | None) -> DetectionRun:
    submission, truth, protocol = prepared.submission, prepared.truth, prepared.protocol
    started = time.perf_counter()
    predicted = to_global(submission.boxes, submission.frame, truth.frames)
    sample = submission.matching_samples()
    evaluation = evaluate(truth, predicted, sample, protocol, workers)
    levels = find_levels(evaluation, sample) if protocol.long_tailed else None
    seconds = time.perf_counter() - started
    findings = [*prepared.findings, *check_matched(submission, evaluation)]
    raise_errors(findings)
    findings += [
        *find_patterns(submission, evaluation),
        *diagnose(submission, evaluation),
        *truth.findings,
        *(find_quirks(levels, sample) if levels else ()),
    ]
    scope = {**prepared.scope, "official": prepared.scope["official"] and protocol.official}
    return DetectionRun(evaluation, scope, findings, submission.meta, seconds, levels)
