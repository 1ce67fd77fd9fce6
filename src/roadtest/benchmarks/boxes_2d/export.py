"""nuImages as COCO's annotation file, numbered as MMDetection3D's converter numbers it."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from roadtest.base.arrays import group_of_rows, positions_in
from roadtest.base.errors import InputError, counted
from roadtest.base.files import PathLike, refuse_overwriting, replacing, user_path, writing
from roadtest.base.parallel import parallel_map
from roadtest.base.progress import progress
from roadtest.benchmarks.detection.protocol import NUSCENES_CATEGORIES
from roadtest.formats.coco_scoring import (
    Annotation,
    Category,
    Image,
    RunLengths,
    Truth,
    write_truth,
)
from roadtest.formats.nuimages import MarkedObject, NuImages, is_nuimages
from roadtest.formats.nuscenes.annotations import linked
from roadtest.formats.nuscenes.store import Store, versions

CLASSES = (
    *("car", "truck", "trailer", "bus", "construction_vehicle", "bicycle", "motorcycle"),
    *("pedestrian", "traffic_cone", "barrier"),
)
CATEGORIES = [Category(at, name) for at, name in enumerate(CLASSES)]


@dataclass(frozen=True)
class CocoExport:
    path: Path
    images: int
    annotations: int
    left_out: dict[str, int]  # Objects, by the reason.

    def __str__(self) -> str:
        gaps = [f"{count:,} {reason}" for reason, count in self.left_out.items() if count]
        held = f"{counted(self.annotations, 'object')} in {counted(self.images, 'image')}."
        return f"{self.path}: {held}" + (f" Left out: {', '.join(gaps)}." if gaps else "")


def class_ids(store: Store) -> list[int]:
    """For each row of category.json. -1 for one outside the ten classes."""
    names = [NUSCENES_CATEGORIES.get(name, "") for name in store.texts("category", "name")]
    return list(positions_in(CLASSES, names).tolist())


def coco_of(source: NuImages, *, scenes: bool = False) -> tuple[Truth, dict[str, int]]:
    """The truth, and how many objects it leaves out. With `scenes`, images name their log."""
    keys = source.key_rows
    tokens, files = (source.texts("sample_data", field, keys) for field in ("token", "filename"))
    images = [
        Image(at, token, file, *size)
        for at, (token, file, size) in enumerate(zip(tokens, files, source.sizes_px(keys).tolist()))
    ]
    if scenes:
        samples = linked(source, "sample_data", "sample_token", keys)
        logs = source.texts("log", "token", linked(source, "sample", "log_token", samples))
        for image, log in zip(images, logs):
            image.scene = log
    rows, start = source.annotation_rows("object_ann", keys)
    label = np.array(class_ids(source), int)[linked(source, "object_ann", "category_token", rows)]
    known, annotations = label >= 0, list[Annotation]()
    records = source.records("object_ann", rows[known], MarkedObject)
    for record, at, kind in zip(
        records, group_of_rows(start)[known].tolist(), label[known].tolist()
    ):
        if record.mask is not None:
            left, top, right, bottom = record.bbox
            box = (left, top, right - left, bottom - top)
            mask = RunLengths(record.mask.size, record.mask.counts.decode("latin1"))
            annotations.append(
                Annotation(len(annotations), at, kind, box, box[2] * box[3], 0, mask)
            )
    left_out = {
        "of other categories": int((~known).sum()),
        "without a mask": len(records) - len(annotations),
    }
    return Truth(images, annotations, CATEGORIES), left_out


def export_coco(
    data: PathLike | Store,
    out: PathLike,
    *,
    version: str | None = None,
    label_images: bool = True,
    workers: int | None = None,
) -> list[CocoExport]:
    """Write `nuimages_<version>.json` for each version, and a PNG of classes for each image."""
    stores = [data] if isinstance(data, Store) else versions(data, version)
    sources = [NuImages(store.folder) for store in stores if is_nuimages(store)]
    if not sources:
        raise InputError(
            f"{stores[0].root} is not nuImages. For nuScenes' boxes in its cameras, use "
            "`roadtest derive boxes-2d`."
        )
    written = []
    for source in sources:
        path = user_path(out) / f"nuimages_{source.version}.json"
        refuse_overwriting(path, source.root)
        truth, left_out = coco_of(source)
        if label_images and source.count("object_ann") + source.count("surface_ann"):
            _write_label_images(source, path.parent / "semantic_masks", workers)
        write_truth(truth, path)
        written.append(CocoExport(path, len(truth.images), len(truth.annotations), left_out))
    return written


def _write_label_images(source: NuImages, folder: Path, workers: int | None) -> None:
    import cv2

    def write(row: int) -> None:
        name = PurePosixPath(source.texts("sample_data", "filename", np.array([row]))[0])
        if name.is_absolute() or ".." in name.parts or not name.name:
            raise InputError(
                f"{source.path('sample_data')}: the filename {str(name)!r} is not inside the "
                "dataset. Give it from the dataset's root."
            )
        classes = cv2.transpose(source.label_images(row)[0].T)
        with writing(folder), replacing(folder / name.with_suffix(".png")) as partial:
            partial.write_bytes(cv2.imencode(".png", classes)[1].tobytes())

    rows = source.key_rows.tolist()
    with progress(f"Painting the label images of {source.version}", len(rows)) as advance:
        for _ in parallel_map(write, rows, workers):
            advance(1)
