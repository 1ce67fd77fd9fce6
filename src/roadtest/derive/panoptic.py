"""Panoptic labels from boxes and point classes, as nuScenes made its own."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from roadtest.base.arrays import I32, I64, Array, Mask, group_of_rows, positions_in, rows_of_groups
from roadtest.base.errors import InputError, counted, some_of
from roadtest.base.files import (
    PathLike,
    read_small_text,
    refuse_overwriting,
    replacing,
    user_path,
    writing,
)
from roadtest.base.parallel import parallel_map
from roadtest.base.progress import progress
from roadtest.derive.instances import Claims, label_points
from roadtest.derive.names import file_names
from roadtest.formats.arrays import npz_bytes
from roadtest.formats.nuscenes import store as stores
from roadtest.formats.nuscenes.annotations import POSE_NEEDS, lidar_frames, linked
from roadtest.formats.nuscenes.point_labels import (
    ENDINGS,
    PER_CLASS,
    PointLabels,
    open_labels,
    read_lidarseg,
)
from roadtest.formats.nuscenes.sensor_files import read_lidar
from roadtest.formats.nuscenes.sound_poses import sound_lidar_poses
from roadtest.formats.nuscenes.splits import SPLIT_NEEDS, SplitLike, find_splits
from roadtest.formats.nuscenes.store import Store
from roadtest.geometry.cuboids import corners_of
from roadtest.geometry.poses import Poses
from roadtest.geometry.rotations import normalised
from roadtest.model.finding import Finding, log_findings

_TABLE = "sample_annotation"
_NEEDS = {
    "sample_data": ["token", "filename"],
    "category": ["name"],
    "instance": ["category_token"],
    _TABLE: ["sample_token", "instance_token", "translation", "size", "rotation"],
}
# How the names of nuScenes' categories begin.
_STUFF = ("noise", "flat.", "static.", "vehicle.ego")
_THINGS = ("animal", "human.", "movable_object.", "static_object.", "vehicle.")
_FRAMES_AT_ONCE = 32


@dataclass(frozen=True)
class DerivedPanoptic:
    table: Path  # panoptic.json
    frames: int
    points_in_instances: int
    points_in_several_boxes: int  # These became noise,
    points_in_no_box: int  # and so did these points of things.
    findings: list[Finding]

    def __str__(self) -> str:
        return (
            f"Labelled {counted(self.frames, 'frame')}: {self.table}\n"
            f"Points of things: {self.points_in_instances:,} in an instance; as noise, "
            f"{self.points_in_several_boxes:,} in several boxes and "
            f"{self.points_in_no_box:,} in none."
        )


def derive_panoptic(
    data: PathLike | Store,
    out: PathLike,
    *,
    split: SplitLike | None = None,
    version: str | None = None,
    workers: int | None = None,
) -> DerivedPanoptic:
    """Write `out/panoptic/<version>/*.npz` and `out/<version>/panoptic.json`, as the devkit does.

    A point of a thing gets the number of the one box of its category that holds it. In none or in
    several, it becomes noise. `score_panoptic(..., truth=out)` reads the result.
    """
    store = data if isinstance(data, Store) else stores.open(data, version)
    folder, within = user_path(out), f"panoptic/{store.version}"
    for place in (store.version, within):
        refuse_overwriting(folder / place / "panoptic.json", store.root, store.folder)
    labels = open_labels(store, "lidarseg")
    store.prepare(_NEEDS, POSE_NEEDS, SPLIT_NEEDS, workers=workers)
    rows = find_splits([store], "all" if split is None else split)[0].rows
    job = _Job(store, labels, rows)
    names = [f"{within}/{scan}{ENDINGS['panoptic']}" for scan in job.scans]

    def write(frames: range) -> I64:
        counts = np.zeros(3, np.int64)
        for frame, claims in zip(frames, job.claims(frames)):
            packed = npz_bytes(data=job.labels_of(frame, claims, counts))
            with writing(folder), replacing(folder / names[frame]) as partial:
                partial.write_bytes(packed)
        return counts

    table, totals = folder / store.version / "panoptic.json", np.zeros(3, np.int64)
    with writing(folder):
        table.unlink(missing_ok=True)  # So that a run that stops leaves no mix of old and new.
    batches = [
        range(len(rows))[at:][:_FRAMES_AT_ONCE] for at in range(0, len(rows), _FRAMES_AT_ONCE)
    ]
    with progress(f"Labelling {counted(len(rows), 'frame')}", len(rows)) as advance:
        for frames, counts in zip(batches, parallel_map(write, batches, workers)):
            totals += counts
            advance(len(frames))
    records = [
        {"token": scan, "sample_data_token": scan, "filename": name}
        for scan, name in zip(job.scans, names)
    ]
    texts = {
        table.with_name("category.json"): read_small_text(store.path("category")),
        table: json.dumps(records, indent=2),
    }
    for path, text in texts.items():
        with writing(folder), replacing(path) as partial:
            partial.write_text(text, encoding="utf-8")
    log_findings(job.findings)
    alone, several, none = totals.tolist()
    return DerivedPanoptic(table, len(rows), alone, several, none, job.findings)


class _Job:
    """What the tables say of F samples. It is all checked before anything is written."""

    def __init__(self, store: Store, labels: PointLabels, rows: I64) -> None:
        self.root, self.rows, self.findings = store.root, rows, list[Finding]()
        self.global_from_ego, self.ego_from_lidar = sound_lidar_poses(store, rows)
        frames = lidar_frames(store)[rows]
        self.scans = file_names(store, "sample_data", "token", frames)
        self.label_files = [labels.file(scan) for scan in self.scans]
        self.scan_files = store.texts("sample_data", "filename", frames)
        # The boxes of whole scenes, so that a sample's labels do not depend on the split.
        sample, scene = store.column(_TABLE, "sample_token"), store.column("sample", "scene_token")
        boxes = np.flatnonzero(np.append(np.isin(scene, scene[rows]), [False, False])[sample])
        self.boxes = boxes[np.argsort(sample[boxes], kind="stable")]
        self.start = np.searchsorted(sample[self.boxes], np.arange(len(scene) + 1))
        instance = linked(store, _TABLE, "instance_token", self.boxes)
        categories = store.texts("category", "name")
        index = np.array(list(labels.categories))[
            positions_in(list(labels.categories.values()), categories)
        ]
        self.category = index[linked(store, "instance", "category_token", instance)]
        box_scene = linked(store, "sample", "scene_token", sample[self.boxes])
        self.number = self._numbers(store, box_scene, instance)
        used = store.column("instance", "category_token")
        self.known, self.thing = _kinds(labels, index[np.unique(used[used >= 0])])
        self.columns = [store.column(_TABLE, name) for name in ("translation", "size", "rotation")]

    def _numbers(self, store: Store, scene: I32, instance: I32) -> I64:
        """1, 2, ... in each scene. Where those would run out, in each category of the scene."""
        number = _in_order_of_sight(scene, instance)
        crowded = np.unique(scene[number >= PER_CLASS])
        if not len(crowded):
            return number
        anew = np.isin(scene, crowded)
        group = scene[anew].astype(np.int64) * PER_CLASS + self.category[anew]
        number[anew] = _in_order_of_sight(group, instance[anew])
        if number.max() >= PER_CLASS:
            name = store.texts("scene", "name", scene[[number.argmax()]])[0]
            raise InputError(
                f"{store.path('instance')}: the scene {name!r} has {number.max():,} instances of "
                "one category, and a panoptic label has room for 999. Cut it into shorter scenes."
            )
        names = some_of(store.texts("scene", "name", crowded))
        message = (
            f"Over 999 instances in {counted(len(crowded), 'scene')}: {names}. There each category "
            "counts from 1, where the devkit's numbers would run into the next category."
        )
        fix = "Tell instances apart by the whole label, not by its last three digits."
        self.findings.append(Finding("many-instances", "warning", message, fix))
        return number

    def claims(self, frames: range) -> list[Claims]:
        """The boxes of each frame, in its lidar's coordinates."""
        places, start = rows_of_groups(self.start, self.rows[frames])
        frame = group_of_rows(start).astype(np.int64) + frames.start
        center_m, size_wlh_m, rotation = (column[self.boxes[places]] for column in self.columns)
        with np.errstate(all="ignore"):
            placed = Poses(center_m, rotation)
            for pose in (self.global_from_ego.take(frame), self.ego_from_lidar.take(frame)):
                back = Poses(np.zeros_like(center_m), pose.inverse().rotation_wxyz)
                placed = back @ Poses(
                    placed.translation_m - pose.translation_m, placed.rotation_wxyz
                )
            size_lwh_m, turn = size_wlh_m[:, [1, 0, 2]], normalised(placed.rotation_wxyz)
            whole = Claims.of(
                corners_of(placed.translation_m, size_lwh_m, turn),
                self.category[places],
                self.number[places],
            )
        return [whole.take(slice(a, b)) for a, b in zip(start, start[1:])]

    def labels_of(self, frame: int, claims: Claims, counts: I64) -> Array:
        path, scan = self.label_files[frame], self.root / self.scan_files[frame]
        points, categories = read_lidar(scan).T, read_lidarseg(path)
        if len(points) != len(categories):
            raise InputError(
                f"{path}: {counted(len(categories), 'label')}, but {scan} has "
                f"{counted(len(points), 'point')}. Unpack both again, or label every point."
            )
        if not (known := self.known.take(categories)).all():
            point = int(known.argmin())
            raise InputError(
                f"{path}: point {point:,} has the label {categories[point]}, which is the index of "
                "no category. Use the category.json that belongs to these labels."
            )
        return label_points(points, categories, self.thing, claims, counts)


def _in_order_of_sight(group: I32 | I64, instance: I32) -> I64:
    """For each box, 1 + how many instances of its group were seen before its own."""
    keys = group.astype(np.int64) << 32 | instance
    keys, first, which = np.unique(keys, return_index=True, return_inverse=True)
    groups, number = keys >> 32, np.empty(len(keys), np.int64)
    number[np.lexsort((first, groups))] = 1 + np.arange(len(keys)) - np.searchsorted(groups, groups)
    return number[which]


def _kinds(labels: PointLabels, with_boxes: I64) -> tuple[Mask, Mask]:
    """Which of 256 labels exist, and which are things. A user's own category is one if boxed."""
    known, thing = np.zeros((2, 256), bool)
    for index, name in labels.categories.items():
        known[index] = True
        thing[index] = not name.startswith(_STUFF) and (
            name.startswith(_THINGS) or index in with_boxes
        )
    return known, thing
