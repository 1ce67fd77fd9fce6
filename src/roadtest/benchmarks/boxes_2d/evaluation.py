"""Matching by hotcoco, and the figures that follow from it."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import chain
from operator import attrgetter, itemgetter
from typing import Any, Literal

import msgspec
import numpy as np

from roadtest.base.arrays import F64, I32, I64, Array, Mask, group_of_rows, starts_of
from roadtest.base.collector import uncollected
from roadtest.base.errors import InputError
from roadtest.benchmarks.boxes_2d.inputs import Placed, mask_areas
from roadtest.formats.coco_scoring import Truth
from roadtest.formats.json_columns import float_column
from roadtest.metrics.coco import IOUS, MOST_DETECTIONS, SIZES, curves

Kind = Literal["box", "mask"]


@dataclass(frozen=True, eq=False)
class Matches:
    """N detections by class, then by image, best first: the best 100 of a class in an image."""

    row: I64
    rank: I64  # Within its image and class.
    found: Mask  # (10, N) at each IoU.
    ignored: Mask  # (10, N)
    truths: int  # That count.
    truth_row: I32  # What each matches at IoU 0.5, or -1.


def evaluator() -> Any:
    try:
        import hotcoco
    except ImportError:
        raise InputError(
            'Scoring 2D boxes needs hotcoco. Install it with: pip install ".[coco]"'
        ) from None
    return hotcoco


class Evaluation:
    """`precision` is (IoU, recall, class, size, most detections); `recall` lacks the second axis.

    pycocotools marks a match with the truth's id, so a match with id 0 counts as a false positive.
    They follow it, and `corrected` does not.
    """

    def __init__(self, kind: Kind, truth: Truth, marked: Placed, found: Placed) -> None:
        self.kind, self.marked, self.found = kind, marked, found
        self.scores: F64 = np.fromiter(map(attrgetter("score"), found.records), np.float64)
        field = "bbox" if kind == "box" else "segmentation"
        self._crowd = np.array([bool(each.iscrowd) for each in truth.annotations])
        self._truth_area = np.array([each.area for each in truth.annotations])
        self._area: Array
        if kind == "mask":
            mask_areas(marked, truth)
            self._area = mask_areas(found, truth)
        else:
            self._area = float_column([each.bbox for each in found.records], (4,))[:, 2:].prod(1)
        annotations = _plain(marked, ("bbox", field, "area"))
        for plain, crowd in zip(annotations, self._crowd.tolist()):
            plain["iscrowd"] = int(crowd)
        detections = _plain(found, (field, "score"))
        for plain, area in zip(detections, self._area.tolist() if kind == "mask" else ()):
            plain["area"] = area
        images = [
            {"id": at, "width": each.width or 0, "height": each.height or 0}
            for at, each in enumerate(truth.images)
        ]
        categories = [{"id": at, "name": str(at)} for at in range(len(truth.categories))]
        self._truth = evaluator().COCO(
            {"images": images, "annotations": annotations, "categories": categories}
        )
        self._detections = self._truth.loadRes(detections)
        self._zero = next((at for at, each in enumerate(truth.annotations) if each.id == 0), None)
        whole = self._evaluated()
        whole.accumulate()
        tables = whole.eval
        self.corrected = (_known(tables["precision"]), _known(tables["recall"]))
        self.precision, self.recall = (values.copy() for values in self.corrected)
        if self._zero is not None:
            self._lose_id_zero(self._zero)

    @property
    def has_id_zero(self) -> bool:
        return self._zero is not None

    def matches(self, size: str = "all", label: int | None = None) -> Matches:
        """A class at a time, since the evaluator gives them as lists of Python numbers."""
        labels = np.unique(self.found.label).tolist() if label is None else [label]
        with uncollected():
            parts = [self._matched(size, each) for each in labels or [0]]
        row, rank, match = (np.concatenate(each, axis=-1) for each in zip(*parts))
        least, most = SIZES[size]
        counts = ~self._crowd & (self._truth_area >= least) & (self._truth_area <= most)
        ignored = np.append(False, ~counts)[match]
        found = (match > 0) & (match != (0 if self._zero is None else self._zero + 1))
        ignored |= ~found & ((self._area[row] < least) | (self._area[row] > most))
        own = counts if label is None else counts[self.marked.label == label]
        return Matches(row, rank, found, ignored, int(own.sum()), match[0] - 1)

    def _matched(self, size: str, label: int) -> tuple[I64, I64, I32]:
        """Rows, ranks, and the (10, N) ids of the truths that they match, or 0."""
        own = self._evaluated(areaRng=[list(SIZES[size])], areaRngLbl=[size], catIds=[label])
        groups = [each for each in own.evalImgs if each and each["dtIds"]]
        groups.sort(key=itemgetter("image_id"))
        ids = [each["dtIds"] for each in groups]
        row = np.fromiter(chain.from_iterable(ids), np.int64) - 1
        start = starts_of(list(map(len, ids)))
        match = np.zeros((len(IOUS), len(row)), np.int32)
        for first, end, each in zip(start.tolist(), start[1:].tolist(), groups):
            if each["gtIds"]:
                match[:, first:end] = each["dtMatches"]
        return row, np.arange(len(row)) - start[group_of_rows(start)], match

    def _evaluated(self, **params: Any) -> Any:
        own = evaluator().COCOeval(
            self._truth, self._detections, "bbox" if self.kind == "box" else "segm"
        )
        for name, value in params.items():
            setattr(own.params, name, value)
        own.evaluate()
        return own

    def _lose_id_zero(self, zero: int) -> None:
        label = int(self.marked.label[zero])
        for size_at, (size, (least, greatest)) in enumerate(SIZES.items()):
            if not least <= self._truth_area[zero] <= greatest:
                continue  # A match with it is ignored anyway.
            own = self.matches(size, label)
            order = np.argsort(-self.scores[own.row], kind="stable")
            for most_at, most in enumerate(MOST_DETECTIONS):
                kept = order[own.rank[order] < most]
                weighted = curves(own.found[:, kept], own.ignored[:, kept])
                precision, recall = weighted(np.ones((1, len(kept)), int), np.array([own.truths]))
                self.precision[:, :, label, size_at, most_at] = precision[0]
                self.recall[:, label, size_at, most_at] = recall[0]


def _plain(placed: Placed, fields: tuple[str, ...]) -> list[dict[str, Any]]:
    """With ids from 1."""
    plain = [
        {"id": id, "image_id": image, "category_id": label}
        for id, (image, label) in enumerate(zip(placed.image.tolist(), placed.label.tolist()), 1)
    ]
    for field in set(fields):
        values = msgspec.to_builtins([getattr(each, field) for each in placed.records])
        for record, value in zip(plain, values):
            record[field] = value
    return plain


def _known(values: Any) -> F64:
    return np.where(np.asarray(values) < 0, np.nan, values)
