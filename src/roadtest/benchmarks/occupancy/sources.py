"""Where each frame's truth and ray origins come from."""

from __future__ import annotations

import functools
from pathlib import Path

import numpy as np

from roadtest.base.arrays import F64, I64, Array
from roadtest.base.errors import InputError, shortened
from roadtest.benchmarks.occupancy.frames import Arrays, Job, OccupancyFrame
from roadtest.benchmarks.occupancy.protocol import OCC3D, OPENOCC, OccupancyProtocol
from roadtest.formats.nuscenes.annotations import linked
from roadtest.formats.nuscenes.sound_poses import sound_lidar_poses
from roadtest.formats.nuscenes.store import Store
from roadtest.formats.occupancy import RECEIPT, TRUTH_FILE, UNLABELLED, masks_in
from roadtest.formats.ray_submission import RayFile
from roadtest.metrics.occupancy.origins import ray_origins

_NO_ORIGINS = np.zeros((0, 3))
_MOST_ORIGINS, _FURTHEST_M = 1000, 40.0


def truth_folder(parent: Path, protocol: OccupancyProtocol) -> Path | None:
    """`parent` may be that folder, or hold it."""
    for folder in (*(parent / name for name in protocol.folders), parent):
        if next(folder.glob(f"*/*/{TRUTH_FILE}"), None):
            return folder
    return None


def recognise(labels: Array, has_flow: bool, parent: Path | None) -> OccupancyProtocol:
    """By one frame's labels, since only Occ3D has a 17; then by its flow; then by the folders."""
    if labels.dtype.kind in "iu" and (labels[labels != UNLABELLED] >= OCC3D.free).any():
        return OCC3D
    if has_flow or parent is None or any((parent / name).is_dir() for name in OPENOCC.folders):
        return OPENOCC
    return OCC3D


class Dataset:
    """Makes jobs, with whatever a frame does not bring itself."""

    def __init__(self, store: Store | None, truth: Path | RayFile | None, *, rays: bool) -> None:
        self._store, self._truth, self._rays = store, truth, rays
        self.is_derived = isinstance(truth, Path) and (truth.parent / RECEIPT).exists()
        self._scene_origins = functools.lru_cache(1024)(self._origins_of_scene)

    def has_only_lidar_mask(self) -> bool:
        """Like grids that were derived without cameras."""
        folder = self._truth
        return isinstance(folder, Path) and masks_in(next(folder.glob(f"*/*/{TRUTH_FILE}"))) == [
            "lidar"
        ]

    def job(self, sample: str, scene: str, row: int, result: Path | RayFile) -> Job:
        return Job(sample, scene, result, self._truth_of(sample, scene), self._origins(sample, row))

    def job_of_arrays(self, frame: OccupancyFrame) -> Job:
        sample, scene, row = frame.sample, frame.scene or frame.sample, -1
        if self._store is not None:
            row = self._store.row("sample", sample)
            if row < 0:
                raise InputError(
                    f"{self._store.path('sample')} has no sample {shortened(sample)!r}. Give each "
                    "frame the token of its sample."
                )
            link = linked(self._store, "sample", "scene_token", np.array([row]))
            scene = self._store.texts("scene", "name", link)[0]
        truth = (
            self._truth_of(sample, scene)
            if frame.truth is None
            else Arrays(frame.truth, frame.truth_flow_mps, frame.mask)
        )
        origins_m = self._origins(sample, row) if frame.origins_m is None else _checked(frame)
        return Job(sample, scene, Arrays(frame.labels, frame.flow_mps), truth, origins_m)

    def _truth_of(self, sample: str, scene: str) -> Path | RayFile:
        if self._truth is None:
            raise InputError(
                f"frame {sample!r} has no truth. Give it in the frame, or give data that has the "
                "truth's folder, or name that folder as truth."
            )
        if isinstance(self._truth, RayFile):
            return self._truth
        return self._truth.joinpath(scene, sample, TRUTH_FILE)

    def _origins(self, sample: str, row: int) -> F64:
        if not self._rays:
            return _NO_ORIGINS
        if self._store is None:
            raise InputError(f"frame {sample!r} has no origins_m. Give them, data or rays=False.")
        return self._scene_origins(int(self._store.column("sample", "scene_token")[row]))[row]

    def _origins_of_scene(self, scene: int) -> dict[int, F64]:
        """All of its key frames count, also those that are not scored."""
        assert self._store is not None
        rows: I64 = np.flatnonzero(self._store.column("sample", "scene_token") == scene)
        rows = rows[np.argsort(self._store.column("sample", "timestamp")[rows], kind="stable")]
        origins_m = ray_origins(*sound_lidar_poses(self._store, rows))
        if not all(map(len, origins_m)):
            name = self._store.texts("scene", "name", np.array([scene]))[0]
            raise InputError(
                f"{self._store.path('calibrated_sensor')}: the lidar of {name} lies outside the "
                "grid. Give its place in metres in the ego frame, or use --no-rays."
            )
        return dict(zip(rows.tolist(), origins_m))


def _checked(frame: OccupancyFrame) -> F64:
    origins_m = np.asarray(frame.origins_m)
    if origins_m.ndim == 3 and len(origins_m) == 1:  # As a DataLoader hands them over.
        origins_m = origins_m[0]
    fits = origins_m.shape[1:] == (3,) and 0 < len(origins_m) <= _MOST_ORIGINS
    if not fits or origins_m.dtype.kind not in "iuf" or not (np.abs(origins_m) < _FURTHEST_M).all():
        raise InputError(
            f"frame {frame.sample!r}: origins_m must be 1 to {_MOST_ORIGINS:,} rows of x, y, z in "
            f"the ego frame, each within {_FURTHEST_M:g} m. Its shape is {origins_m.shape}."
        )
    return origins_m.astype(np.float64)
