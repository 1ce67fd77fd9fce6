"""Occupancy grids in Occ3D's layout, from lidar sweeps, boxes and point classes."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from roadtest.base.arrays import F64, I64, U8, Mask
from roadtest.base.errors import InputError, counted, some_of
from roadtest.base.files import PathLike, refuse_overwriting, replacing, user_path, writing
from roadtest.base.parallel import parallel_map, worker_count
from roadtest.base.progress import progress
from roadtest.benchmarks.lidarseg.classes import CLASS_OF_CATEGORY
from roadtest.derive import voxel_kernels as kernels
from roadtest.derive.clouds import Cloud, gather
from roadtest.derive.names import file_names
from roadtest.derive.sweeps import SceneSweeps, scenes_of
from roadtest.formats.nuscenes import store as stores
from roadtest.formats.nuscenes.annotations import linked
from roadtest.formats.nuscenes.cameras import read_cameras
from roadtest.formats.nuscenes.point_labels import open_labels
from roadtest.formats.nuscenes.splits import SplitLike
from roadtest.formats.nuscenes.store import Store
from roadtest.formats.occupancy import RECEIPT, TRUTH_FILE, write_grids
from roadtest.geometry.camera import project
from roadtest.geometry.poses import Poses
from roadtest.geometry.rigid import Pose, transformed
from roadtest.model.finding import Finding, log_findings
from roadtest.model.images import Cameras
from roadtest.model.voxels import CORNER_M, OCC3D_CLASSES, SHAPE, VOXEL_M

FORMAT = 1
_GRID_FROM_EGO = np.column_stack([np.eye(3), np.negative(CORNER_M)]) / VOXEL_M


@dataclass(frozen=True)
class DerivedOccupancy:
    folder: Path
    frames: int
    sweeps: int
    findings: list[Finding]

    def __str__(self) -> str:
        return f"{counted(self.frames, 'grid')} from {counted(self.sweeps, 'sweep')}: {self.folder}"


def derive_occupancy(
    data: PathLike | Store,
    out: PathLike,
    *,
    split: SplitLike | None = None,
    version: str | None = None,
    window_s: float = 10.0,
    keyframes_only: bool = False,
    workers: int | None = None,
) -> DerivedOccupancy:
    """Write `out/gts/<scene>/<sample token>/labels.npz` and `out/occupancy.json`.

    A grid gathers the sweeps of the key frames within `window_s` before and after its own.
    `score_occupancy(..., truth=out)` reads the result.
    """
    if not window_s >= 0:
        raise InputError(f"The window is {window_s} s. Give 0 or more.")
    store = data if isinstance(data, Store) else stores.open(data, version)
    folder = user_path(out)
    receipt = folder / RECEIPT
    refuse_overwriting(receipt, store.root, store.folder)
    if not receipt.exists() and any(folder.glob(f"gts/*/*/{TRUTH_FILE}")):
        raise InputError(
            f"{folder / 'gts'} holds grids that were not derived here. Choose another folder."
        )
    samples, scenes = scenes_of(store, split, keyframes_only=keyframes_only, workers=workers)
    total, rows = len(samples), np.unique(linked(store, "sample", "scene_token", samples))
    file_names(store, "sample", "token", samples)
    scene_names = dict(zip(rows.tolist(), file_names(store, "scene", "name", rows)))
    point_labels = open_labels(store, "lidarseg") if "lidarseg" in store.tables else None
    has_cameras = "camera" in store.texts("sensor", "modality")
    sweeps, at_once, unnamed = 0, 2 * worker_count(workers), set[str]()
    _write_receipt(receipt, finished=False)
    with progress(f"Deriving {counted(total, 'grid')}", total) as advance:
        for scene in scenes:
            cameras = read_cameras(store, scene.samples)[0] if has_cameras else None
            names = [scene.boxes.classes[label] for label in np.unique(scene.boxes.label)]
            unnamed |= set(names).difference(CLASS_OF_CATEGORY, OCC3D_CLASSES)
            place = folder / "gts" / scene_names[scene.row]
            clouds: dict[int, Cloud] = {}
            for start in range(0, len(scene.chosen), at_once):
                frames = scene.chosen[start : start + at_once]
                needed = sorted(
                    {near for each in frames for near in _window(scene, each, window_s)}
                )
                clouds = {frame: clouds[frame] for frame in needed if frame in clouds}
                new = [frame for frame in needed if frame not in clouds]
                read = functools.partial(gather, scene, point_labels)
                clouds.update(zip(new, parallel_map(read, new, workers)))
                sweeps += sum(clouds[frame].sweeps for frame in new)
                write = functools.partial(_write, place, scene, cameras, clouds, window_s)
                advance(len(list(parallel_map(write, frames, workers))))
    about = {
        "finished": True,
        "version": store.version,
        "frames": total,
        "sweeps": sweeps,
        "window_s": min(window_s, 1e9),
        "keyframes_only": keyframes_only,
        "point_classes": point_labels is not None,
        "mask_camera": has_cameras,
        "classes": OCC3D_CLASSES,
    }
    _write_receipt(receipt, **about)
    findings = _findings(point_labels is not None, has_cameras, sorted(unnamed))
    log_findings(findings)
    return DerivedOccupancy(folder / "gts", total, sweeps, findings)


def _write_receipt(path: Path, **about: object) -> None:
    with writing(path.parent), replacing(path) as partial:
        partial.write_text(json.dumps({"format": FORMAT, **about}, indent=2) + "\n")


def _findings(has_classes: bool, has_cameras: bool, unnamed: list[str]) -> list[Finding]:
    findings = []
    if not has_classes:
        message = "The dataset has no lidarseg labels, so all that has no box is of class others."
        fix = "Add them to tell road, pavement, buildings and plants apart."
        findings.append(Finding("no-point-classes", "warning", message, fix))
    if not has_cameras:
        message = "The dataset has no camera, so the grids have no mask_camera."
        findings.append(Finding("no-cameras", "note", message, "Scores will use mask_lidar."))
    if unnamed:
        message = f"These categories became the class others: {some_of(unnamed, 8)}."
        fix = "To keep them apart, name them as nuScenes or Occ3D does."
        findings.append(Finding("unknown-categories", "note", message, fix))
    return findings


def _window(scene: SceneSweeps, frame: int, window_s: float) -> list[int]:
    gap_s = np.abs(scene.key_time_s - scene.key_time_s[frame])
    frames: list[int] = np.flatnonzero(gap_s <= window_s).tolist()
    return frames


def _write(
    folder: Path,
    scene: SceneSweeps,
    cameras: Cameras | None,
    clouds: dict[int, Cloud],
    window_s: float,
    frame: int,
) -> None:
    path = folder / scene.boxes.samples[frame] / TRUTH_FILE
    refuse_overwriting(path, scene.store.root)
    poses = scene.global_from_ego
    ego = Pose.of(poses.translation_m[frame], poses.rotation_wxyz[frame])
    near = [clouds[each] for each in _window(scene, frame, window_s)]
    grid, observed = _grid(scene, frame, _GRID_FROM_EGO @ ego.inverse().matrix, clouds[frame], near)
    masks = {"mask_lidar": observed}
    if cameras is not None:
        masks["mask_camera"] = observed & _in_sight(grid, ego, cameras, frame)
    write_grids(path, semantics=grid, **{name: mask.view(np.uint8) for name, mask in masks.items()})


def _grid(
    scene: SceneSweeps, frame: int, from_world: F64, own: Cloud, clouds: list[Cloud]
) -> tuple[U8, Mask]:
    """The labels, and which voxels the lidar observed."""
    boxes, rows = scene.boxes, scene.boxes_of(frame)
    # One for each track, of NaN if it is not here now; the last is for static points.
    matrices = np.full((len(boxes.track_ids) + 1, 3, 4), np.nan)
    placed = Poses(boxes.center_m[rows], boxes.rotation_wxyz[rows]).matrices
    matrices[boxes.track[rows]] = np.einsum("ij,njk->nik", from_world[:, :3], placed)
    matrices[:, :, 3] += from_world[:, 3]
    grid = np.full(SHAPE, kernels.FREE, np.uint8)
    votes, passed = np.zeros((*SHAPE, kernels.FREE), np.uint16), np.zeros(SHAPE, bool)
    for cloud in clouds:
        matrices[-1] = from_world @ Pose.of(cloud.anchor_m).matrix
        kernels.vote(cloud.points_m, cloud.track, cloud.labels, matrices, votes, grid)
    for cloud in clouds:
        from_anchor = from_world @ Pose.of(cloud.anchor_m).matrix
        kernels.carve(cloud.starts_m, cloud.ends_m, from_anchor, grid, passed)
    # That a place was empty at another time says nothing where an object is now.
    for matrix, size_m in zip(matrices[boxes.track[rows]], boxes.size_lwh_m[rows]):
        _clear_box(passed, matrix, size_m)
    now = slice(own.key_rays)
    from_anchor = from_world @ Pose.of(own.anchor_m).matrix
    kernels.carve(own.starts_m[now], own.ends_m[now], from_anchor, grid, passed)
    named = grid.copy()
    kernels.name_unknown(_places(grid == kernels.UNKNOWN), grid, named)
    closed = named.copy()
    kernels.close_holes(_places(named != kernels.FREE), named, passed, closed)
    return closed, passed | (closed != kernels.FREE)


def _places(chosen: Mask) -> I64:
    return np.column_stack(np.unravel_index(np.flatnonzero(chosen), SHAPE))


def _clear_box(passed: Mask, grid_from_box: F64, size_lwh_m: F64) -> None:
    """Every voxel that the box may touch."""
    turn, center = grid_from_box[:, :3] * VOXEL_M, grid_from_box[:, 3]
    half = size_lwh_m / VOXEL_M / 2 + 0.5
    reach = np.abs(turn).dot(half)
    if not (np.isfinite(center + reach) & (center + reach > 0) & (center - reach < SHAPE)).all():
        return
    low, high = (
        np.clip(edge, 0, SHAPE).astype(int) for edge in (center - reach, center + reach + 1)
    )
    offsets = np.moveaxis(np.indices(np.maximum(high - low, 0)), 0, -1) + (low + 0.5 - center)
    within = (np.abs(np.einsum("...i,ij->...j", offsets, turn)) <= half).all(axis=-1)
    passed[tuple(map(slice, low, high))] &= ~within


def _in_sight(grid: U8, global_from_ego: Pose, cameras: Cameras, frame: int) -> Mask:
    """As in Occ3D: the voxels on the way from a camera to a solid voxel in its image."""
    seen, solid = np.zeros(SHAPE, bool), _places(grid != kernels.FREE)
    centers_m = ((solid + 0.5) * VOXEL_M + CORNER_M).T
    for image in range(*cameras.sample_start[frame : frame + 2]):
        from_ego = cameras.camera_from_world[image] @ global_from_ego.matrix
        points_m, size_px = transformed(from_ego, centers_m).T, cameras.size_px[image].tolist()
        shown = project(points_m, cameras.intrinsic[image], size_px, nearest_m=0.1, margin_px=0)[1]
        eye = _GRID_FROM_EGO.dot([*-from_ego[:, 3].dot(from_ego[:, :3]), 1])
        if ((eye >= 0) & (eye < SHAPE)).all():
            kernels.look(eye, solid[shown], grid, seen)
    return seen
