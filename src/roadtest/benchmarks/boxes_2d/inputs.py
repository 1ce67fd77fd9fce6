"""Truth and detections, checked and numbered for the evaluator."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.base.arrays import I64, starts_of
from roadtest.base.errors import InputError, counted, shortened, some_of
from roadtest.base.files import PathLike, read_head, user_path
from roadtest.formats.coco_scoring import (
    COCO_FILE,
    Annotation,
    Detection,
    RunLengths,
    Truth,
    read_truth,
)
from roadtest.formats.run_lengths import areas_of, runs_of

if TYPE_CHECKING:
    from roadtest.formats.nuscenes.store import Store

_MASKS_AT_ONCE = 256  # Their runs stay in the processor's cache.


def open_truth(data: PathLike | Store, version: str | None) -> tuple[Truth, dict[str, Any]]:
    """With what its coverage says of its source."""
    if isinstance(data, (str, os.PathLike)):
        path = user_path(data)
        if path.is_file() and read_head(path).lstrip().startswith(b"["):  # The devkit's export.
            if not path.with_name(COCO_FILE).is_file():
                raise InputError(
                    f"{path} is a list, which does not say what images there are. Give COCO's "
                    "annotation file, or the folder that `roadtest derive boxes-2d` writes."
                )
            path = path.parent
        path = path / COCO_FILE if (path / COCO_FILE).is_file() else path
        if path.is_file():
            return read_truth(path), {"source": str(path), "version": None, "left_out": {}}
    return _truth_of_nuimages(data, version)


def _truth_of_nuimages(data: PathLike | Store, version: str | None) -> tuple[Truth, dict[str, Any]]:
    # Importing these takes longer than scoring a small file.
    from roadtest.benchmarks.boxes_2d.export import coco_of
    from roadtest.formats.nuimages import NuImages, is_nuimages
    from roadtest.formats.nuscenes import store as stores

    data = data if isinstance(data, stores.Store) else stores.open(data, version)
    if not is_nuimages(data):
        raise InputError(
            f"{data.folder} has no 2D boxes. Project its boxes with `roadtest derive boxes-2d "
            f"{data.root} --out DIR`, and give DIR as the data."
        )
    truth, left_out = coco_of(NuImages(data.folder), scenes=True)
    return truth, {"source": str(data.folder), "version": data.version, "left_out": left_out}


@dataclass(frozen=True, eq=False)
class Placed:
    """N records, with the places of their images and classes in the order of the ids."""

    records: Sequence[Annotation] | Sequence[Detection]
    source: str  # For messages: the file and the list in it.
    image: I64
    label: I64


def sort_by_id(truth: Truth) -> None:
    """The order decides between equal scores."""
    truth.images.sort(key=lambda each: (isinstance(each.id, str), each.id))
    truth.categories.sort(key=lambda each: each.id)


def placed(
    records: Sequence[Annotation] | Sequence[Detection], truth: Truth, source: str
) -> Placed:
    """An image may also be named by its token or its file, and a category by its name."""

    def places(field: str, listed: Sequence[Any], names: Sequence[str]) -> I64:
        place = {getattr(each, name): at for name in names for at, each in enumerate(listed)}
        place.pop("", None)
        found = np.array([place.get(getattr(each, field), -1) for each in records], np.int64)
        if (found < 0).any():
            at = int(found.argmin())
            ids = some_of([each.id for each in listed])
            raise InputError(
                f"{source}[{at}].{field} is {shortened(repr(getattr(records[at], field)))}, which "
                f"the truth lacks ({counted(int((found < 0).sum()), 'record')} like this). Its "
                f"ids are {ids}: give one of those, or a {' or a '.join(names[:-1])}."
            )
        return found

    image = places("image_id", truth.images, ("file_name", "token", "id"))
    return Placed(records, source, image, places("category_id", truth.categories, ("name", "id")))


def mask_areas(masks: Placed, truth: Truth) -> I64:
    """In pixels, and 0 for a polygon. The evaluator would score a damaged mask in silence."""
    areas = np.zeros(len(masks.records), np.int64)
    sizes = [(image.height, image.width) for image in truth.images]
    texts: dict[int, bytes] = {}
    lists: dict[int, list[int]] = {}
    for at, image in enumerate(masks.image.tolist()):
        mask = masks.records[at].segmentation
        if isinstance(mask, RunLengths) and mask.size == sizes[image]:
            if isinstance(mask.counts, str):
                texts[at] = mask.counts.encode()
            else:
                lists[at] = mask.counts
        elif not mask or isinstance(mask, RunLengths) or None in sizes[image]:
            size = f"has size {list(mask.size)}" if isinstance(mask, RunLengths) else "is missing"
            raise InputError(
                f"{masks.source}[{at}].segmentation {size}, and its image has height and width "
                f"{list(sizes[image])}. Give every record a mask of its image's size."
            )
    pixels = np.array([(height or 0) * (width or 0) for height, width in sizes])[masks.image]
    rows = list(texts)
    for first in range(0, len(rows), _MASKS_AT_ONCE):
        part = rows[first : first + _MASKS_AT_ONCE]
        areas[part] = areas_of(*runs_of([texts[at] for at in part]), pixels[part])
    runs = np.array([run for each in lists.values() for run in each], np.int64)
    areas[list(lists)] = areas_of(runs, starts_of(list(map(len, lists.values()))), pixels[[*lists]])
    if (areas < 0).any():
        raise InputError(
            f"{masks.source}[{areas.argmin()}].segmentation: the counts do not fill the image. "
            "Give COCO's run lengths as pycocotools encodes them, without nuImages' base64."
        )
    return areas
