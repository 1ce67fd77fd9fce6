"""Reading and checking what is to be fused."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from roadtest.base.errors import InputError
from roadtest.base.files import PathLike, user_path
from roadtest.benchmarks.detection.checks import check_boxes
from roadtest.benchmarks.detection.protocol import NUSCENES_RANGES, OFFICIAL_NAME, DetectionProtocol
from roadtest.benchmarks.detection.submission import Submission, read_submission
from roadtest.formats.coco import is_coco, read_coco
from roadtest.formats.image_box_folder import read_image_box_folder
from roadtest.model.boxes import Boxes
from roadtest.model.finding import Finding, raise_errors
from roadtest.model.images import ImageBoxes
from roadtest.model.taxonomy import LT3D

MOST_BOXES = 5000  # In a sample or an image. The work grows with its square.


def read_3d(source: PathLike | Boxes, workers: int | None) -> Submission:
    if isinstance(source, Boxes):
        return Submission(source, tuple(dict.fromkeys(source.samples)))
    if not isinstance(source, (str, os.PathLike)):
        raise InputError(f"A {type(source).__name__} cannot be fused. Give a path, or Boxes.")
    return read_submission(user_path(source), workers)


def is_2d(source: PathLike | Boxes | ImageBoxes) -> bool:
    if not isinstance(source, (str, os.PathLike)):
        return isinstance(source, ImageBoxes)
    path = user_path(source)
    return os.path.isdir(path) or (os.path.isfile(path) and is_coco(path))  # noqa: PTH112, PTH113


def read_2d(
    source: PathLike | ImageBoxes, coco: PathLike | None, protocol: DetectionProtocol
) -> ImageBoxes:
    """A dataset's categories become the protocol's classes."""
    if isinstance(source, ImageBoxes):
        found = source
    elif user_path(source).is_dir():
        found = read_image_box_folder(user_path(source), classes_of(protocol))
    else:
        found = read_coco(user_path(source), None if coco is None else user_path(coco))
    names = (n if n in protocol.classes else protocol.categories.get(n, n) for n in found.classes)
    return replace(found, classes=tuple(names))


def protocol_for(lidar: Boxes, given: DetectionProtocol | PathLike | None) -> DetectionProtocol:
    """By default LT3D, unless the boxes have nuScenes' own classes."""
    ten = "pedestrian" in lidar.classes and set(lidar.classes) <= set(NUSCENES_RANGES)
    return DetectionProtocol.load(given or (OFFICIAL_NAME if ten else "lt3d"))


def classes_of(protocol: DetectionProtocol) -> tuple[str, ...]:
    """In the order of their numbers, which for LT3D is not the order of its tables."""
    return LT3D.classes if set(protocol.classes) == set(LT3D.classes) else protocol.classes


def check_3d(
    submission: Submission, protocol: DetectionProtocol, classes: Sequence[str]
) -> list[Finding]:
    """Raise what scoring would refuse, except crowding, which fusion may cure."""
    roomy = replace(protocol, max_boxes_per_sample=MOST_BOXES)
    findings = [*submission.findings, *check_boxes(submission, roomy, classes, None)]
    raise_errors(findings)
    return findings


def check_probabilities(lidar: Submission) -> None:
    score = lidar.boxes.score
    rows = np.flatnonzero((score < 0) | (score > 1))
    if rows.size:
        message = f"The score is absent or {score[rows[0]]:g}, and late fusion needs probabilities."
        fix = "Give 0 to 1. For logits, apply a sigmoid."
        raise_errors([lidar.finding("score-range", "error", message, fix, "detection_score", rows)])
