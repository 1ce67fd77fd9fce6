"""Scoring 2D boxes and masks."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.base.collector import uncollected
from roadtest.base.errors import InputError, counted
from roadtest.base.files import PathLike, user_path
from roadtest.benchmarks.boxes_2d.evaluation import Evaluation, Kind, evaluator
from roadtest.benchmarks.boxes_2d.inputs import Placed, open_truth, placed, sort_by_id
from roadtest.benchmarks.boxes_2d.run import Boxes2DRun
from roadtest.formats.coco_scoring import Detection, Truth, detections_of, read_detections
from roadtest.model.finding import Finding, log_findings

if TYPE_CHECKING:
    from roadtest.formats.nuscenes.store import Store

_LEAST_BOXES = 10  # To see a pattern in.


def score_boxes_2d(
    results: PathLike | Iterable[dict[str, Any]],
    data: PathLike | Store,
    *,
    version: str | None = None,
    workers: int | None = None,
) -> Boxes2DRun:
    """COCO's AP and AR of boxes, and of masks if the results have them.

    `results` is COCO's list of results, as a file or as dicts. `data` is nuImages, COCO's
    annotation file, or the folder that `derive_boxes_2d` wrote.
    """
    evaluator()
    with uncollected():
        file = str(user_path(results)) if isinstance(results, (str, os.PathLike)) else None
        detections = read_detections(user_path(file)) if file else detections_of(results)  # type: ignore[arg-type]
        truth, coverage = open_truth(data, version)
        if not truth.annotations:
            raise InputError(f"{coverage['source']} has no objects. Score on a set that has them.")
        if len({each.name for each in truth.categories}) < len(truth.categories):
            raise InputError(f"{coverage['source']}: two categories have one name. Rename one.")
        sort_by_id(truth)
        marked = placed(truth.annotations, truth, f"{coverage['source']}: annotations")
        found = placed(detections, truth, f"{file}: " if file else "results")
        kinds, findings = _kinds(detections, found.source), _patterns(found, marked, truth, file)
        if "mask" in kinds and not any(each.segmentation for each in truth.annotations):
            if kinds == ["mask"]:
                raise InputError(f"{coverage['source']} has no masks. Give results with boxes.")
            message, kinds = "The truth has no masks, so mask AP is absent.", ["box"]
            findings.append(Finding("no-masks", "note", message, "Score masks on nuImages.", file))
        evaluations = [Evaluation(kind, truth, marked, found) for kind in kinds]
    counts = np.bincount(marked.label, minlength=len(truth.categories))
    coverage.update(
        samples=len(truth.images),
        truth=dict(zip((each.name for each in truth.categories), counts.tolist())),
        images_with_results=len(np.unique(found.image)),
        detections=len(detections),
    )
    log_findings(findings)
    return Boxes2DRun(coverage, findings, truth, evaluations, workers)


def _kinds(detections: list[Detection], source: str) -> list[Kind]:
    fields: dict[Kind, str] = {"box": "bbox", "mask": "segmentation"}
    has = {k: [bool(getattr(each, f)) for each in detections] for k, f in fields.items()}
    kinds = [kind for kind in fields if any(has[kind])] or [*fields][:1]
    for kind in kinds:
        if not all(has[kind]):
            raise InputError(
                f"{source}[{has[kind].index(False)}] has no {fields[kind]}. Give every result a "
                "bbox, or every one a segmentation, or both."
            )
    return kinds


def _patterns(found: Placed, marked: Placed, truth: Truth, file: str | None) -> list[Finding]:
    findings = []

    def warn(check: str, message: str, fix: str) -> None:
        findings.append(Finding(check, "warning", message, fix, file))

    having = np.unique(marked.image)
    if (bare := len(np.setdiff1d(having, found.image))) > len(having) / 2:
        message = f"No results for {bare:,} of the {counted(len(having), 'image')} with objects."
        warn("images-without-results", f"{message} They count as missed.", "Check the split.")
    if len(found.records) < _LEAST_BOXES:
        return findings
    if found.label.min() > 0 and np.mean(marked.label == 0) > 0.1:
        first = truth.categories[0]
        message = f"No result is of the class {first.name!r}, whose id is {first.id}."
        warn("category-ids", message, "Check that the ids are not all one too high.")
    if found.records[0].bbox is not None:
        boxes = np.array([each.bbox for each in found.records[:10_000]])
        if boxes.max() <= 1.5:
            warn("unit-boxes", "No box reaches past 1.5 pixels.", "Give pixels, not fractions.")
        elif (boxes[:, 2:] >= boxes[:, :2]).all() and (boxes[:, :2] > 0).any(axis=0).all():
            message = "The boxes seem to be corners: each width is over x, and each height over y."
            warn("corner-boxes", message, "Give [x, y, width, height].")
    return findings
