"""2D boxes by projection, as the devkit's export_2d_annotations_as_json makes them."""

# Without `from __future__`, since msgspec evaluates annotations.
import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple, Optional, Union

import msgspec
import numpy as np

from roadtest.base.arrays import F64, I64, group_of_rows, rows_of_groups
from roadtest.base.errors import InputError, counted, some_of
from roadtest.base.files import PathLike, refuse_overwriting, replacing_all, user_path, writing
from roadtest.base.progress import progress
from roadtest.benchmarks.boxes_2d.export import CATEGORIES, class_ids
from roadtest.formats.coco_scoring import COCO_FILE, Annotation, Image
from roadtest.formats.nuscenes import store as stores
from roadtest.formats.nuscenes.annotations import ANNOTATION_NEEDS, annotation_rows, linked
from roadtest.formats.nuscenes.cameras import camera_frames, read_cameras
from roadtest.formats.nuscenes.splits import SplitLike, find_splits
from roadtest.formats.nuscenes.tables import SPAN
from roadtest.geometry.cuboids import corners_of
from roadtest.geometry.image_bounds import image_bounds
from roadtest.geometry.rotations import normalised

_TABLE, _DEVKIT_FILE, _FORMAT = "sample_annotation", "image_annotations.json", 1
_IMAGES_AT_ONCE = 1024


class _Source(msgspec.Struct, gc=False):
    token: str
    instance_token: str
    attribute_tokens: Any = []
    next: Any = ""
    prev: Any = ""
    num_lidar_pts: Any = None
    num_radar_pts: Any = None
    visibility_token: Any = ""


class _Projected(msgspec.Struct, gc=False):
    attribute_tokens: Any
    bbox_corners: list[float]
    category_name: str
    filename: str
    instance_token: str
    next: Any
    num_lidar_pts: Any
    num_radar_pts: Any
    prev: Any
    sample_annotation_token: str
    sample_data_token: str
    visibility_token: Any


@dataclass
class DerivedBoxes:
    folder: Path
    images: int
    boxes: int = 0
    of_ten_classes: int = 0
    slivers: int = 0  # Left out: they show only as a line or a point, at which the devkit fails.

    def __str__(self) -> str:
        slivers = f" Left out: {self.slivers:,} that show only as a line." if self.slivers else ""
        return (
            f"{self.folder / _DEVKIT_FILE}: {counted(self.boxes, 'box')} in "
            f"{counted(self.images, 'image')}.{slivers}\n{self.folder / COCO_FILE}: the "
            f"{self.of_ten_classes:,} of the ten detection classes."
        )


class _Views(NamedTuple):
    """V key frames of cameras, in the order of sample_data.json."""

    images: list[Image]
    sample: I64  # (V,) rows of sample.json
    projection: F64  # (V, 3, 4) from the map
    size_px: F64  # (V, 2)


def derive_boxes_2d(
    data: Union[PathLike, stores.Store],
    out: PathLike,
    *,
    split: Optional[SplitLike] = None,
    version: Optional[str] = None,
    visibilities: Optional[Collection[str]] = None,
    workers: Optional[int] = None,
) -> DerivedBoxes:
    """Write `image_annotations.json`, and `coco.json`, which `score_boxes_2d` takes as truth."""
    if isinstance(data, stores.Store):
        among = [data]
    else:
        among = stores.versions(data, version) if split else [stores.open(data, version)]
    chosen = find_splits(among, split or "all")[0]
    store, folder = chosen.store, user_path(out)
    for name in (_DEVKIT_FILE, COCO_FILE):
        refuse_overwriting(folder / name, store.root, store.folder)
    store.prepare(ANNOTATION_NEEDS, {_TABLE: [SPAN]}, workers=workers)
    views = _views(store, chosen.rows, workers)
    if visibilities is not None:
        known = [each.decode() for each in np.unique(store.column(_TABLE, "visibility_token"))]
        if set(known).isdisjoint(visibilities):
            raise InputError(f"No box has such a visibility. Give some of {some_of(known, 8)}.")
    done = DerivedBoxes(folder, len(views.images))
    with writing(folder), contextlib.ExitStack() as stack:
        paths = stack.enter_context(replacing_all([folder / _DEVKIT_FILE, folder / COCO_FILE]))
        devkit, coco = (stack.enter_context(path.open("wb")) for path in paths)
        head = {"info": {"format": _FORMAT}, "categories": CATEGORIES, "images": views.images}
        devkit.write(b"[")
        coco.write(msgspec.json.encode(head)[:-1] + b',"annotations":[')
        advance = stack.enter_context(progress("Projecting boxes", done.images))
        for first in range(0, done.images, _IMAGES_AT_ONCE):
            part = _Views._make(each[first : first + _IMAGES_AT_ONCE] for each in views)
            records, annotations = _records(store, part, visibilities, done)
            done.boxes += _append(devkit, records, done.boxes)
            done.of_ten_classes += _append(coco, annotations, done.of_ten_classes)
            advance(len(part.images))
        devkit.write(b"]")
        coco.write(b"]}")
    return done


def _append(file: IO[bytes], records: Sequence[Any], written: int) -> int:
    file.write(b"," * bool(written and records) + msgspec.json.encode(records)[1:-1])
    return len(records)


def _views(store: stores.Store, samples: I64, workers: Optional[int]) -> _Views:
    cameras = read_cameras(store, samples, workers)[0]
    rows, *_, sample = camera_frames(store, samples)
    order = np.argsort(rows)
    rows, sample, size_px = rows[order], samples[sample[order]], cameras.size_px[order]
    columns = zip(
        *(store.texts("sample_data", field, rows) for field in ("token", "filename")),
        *size_px.astype(int).T.tolist(),
        store.texts("scene", "name", linked(store, "sample", "scene_token", sample)),
    )
    projection = np.einsum("vij,vjk->vik", cameras.intrinsic, cameras.camera_from_world)[order]
    images = [Image(at, *fields) for at, fields in enumerate(columns)]
    return _Views(images, sample, projection, size_px.astype(float))


def _in_view(store: stores.Store, views: _Views) -> tuple[I64, I64, F64]:
    """The pairs of a view and an annotation that may show in it, and their (3, 8, N) corners."""
    samples, place = np.unique(views.sample, return_inverse=True)
    rows, start = annotation_rows(store, samples)
    center_m, size_m, rotation = (
        store.column(_TABLE, field)[rows] for field in ("translation", "size", "rotation")
    )
    if not (sound := np.isfinite(np.hstack([center_m, size_m, rotation])).all(axis=1)).all():
        token = store.texts(_TABLE, "token", rows[~sound][:1])[0]
        raise InputError(f"{store.path(_TABLE)}: record {token!r} has NaN. Correct its box.")
    box, start = rows_of_groups(start, place)
    view = group_of_rows(start).astype(np.int64)
    x, y, z = views.projection.swapaxes(0, 1)
    width, height = views.size_px.T[:, :, None]
    for plane in (x, width * z - x, z, y, height * z - y):  # The sides of what a camera sees.
        normal = (plane / np.linalg.norm(plane[:, :3], axis=1, keepdims=True))[view]
        inside_m = np.einsum("ni,ni->n", normal[:, :3], center_m[box]) + normal[:, 3]
        near = inside_m >= -np.linalg.norm(size_m, axis=1)[box] / 2
        view, box = view[near], box[near]
    corners_m = corners_of(center_m, size_m[:, [1, 0, 2]], normalised(rotation))[box]
    own = views.projection[view]
    scaled = np.einsum("nij,ncj->icn", own[:, :, :3], corners_m) + own[:, :, 3].T[:, None]
    return view, rows[box], scaled


def _records(
    store: stores.Store, views: _Views, visibilities: Optional[Collection[str]], done: DerivedBoxes
) -> tuple[list[_Projected], list[Annotation]]:
    view, rows, scaled = _in_view(store, views)
    bounds, flat = image_bounds(scaled, views.size_px[view])
    wanted = np.ones(len(rows), bool)
    if visibilities is not None:
        tokens = [each.encode() for each in visibilities]
        wanted = np.isin(store.column(_TABLE, "visibility_token")[rows], tokens)
    done.slivers += int((flat & wanted).sum())
    kept = wanted & ~np.isnan(bounds[:, 0])
    rows = rows[kept]
    instance = linked(store, _TABLE, "instance_token", rows)
    category = linked(store, "instance", "category_token", instance).tolist()
    names, ids = store.texts("category", "name"), class_ids(store)
    records: list[_Projected] = []
    annotations: list[Annotation] = []
    for own, at, kind, corners in zip(
        store.records(_TABLE, rows, _Source), view[kept].tolist(), category, bounds[kept].tolist()
    ):
        image = views.images[at]
        records.append(
            _Projected(
                *(own.attribute_tokens, corners, names[kind], image.file_name, own.instance_token),
                *(own.next, own.num_lidar_pts, own.num_radar_pts, own.prev, own.token),
                *(image.token, own.visibility_token),
            )
        )
        if ids[kind] >= 0:
            left, top, right, bottom = corners
            box = (left, top, right - left, bottom - top)
            id = done.of_ten_classes + len(annotations) + 1  # pycocotools never matches id 0.
            annotations.append(Annotation(id, image.id, ids[kind], box, box[2] * box[3], 0))
    return records, annotations
