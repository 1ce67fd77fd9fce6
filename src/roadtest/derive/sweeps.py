"""A scene's lidar sweeps in the world, with each point's object if it has one."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from roadtest.base.arrays import F64, I32, I64, Array, Mask
from roadtest.base.errors import InputError
from roadtest.formats.nuscenes.annotations import (
    POSE_NEEDS,
    lidar_frames,
    linked,
    read_annotations,
)
from roadtest.formats.nuscenes.sensor_files import read_lidar
from roadtest.formats.nuscenes.sound_poses import sound_lidar_poses, sound_poses
from roadtest.formats.nuscenes.splits import SplitLike, find_splits
from roadtest.formats.nuscenes.store import Store
from roadtest.geometry.poses import Poses
from roadtest.geometry.rigid import Pose, slerp, transformed
from roadtest.geometry.rotations import rotation_matrix
from roadtest.kernels.jit import kernel

STATIC = -1
_DATA = "sample_data"
_NEEDS = {_DATA: ["token", "timestamp", "filename"], "sample": ["timestamp", "scene_token"]}
_REACH_M = 200.0
# Where nuScenes' car sees itself, in the ego frame: behind, ahead, aside, and above what height.
_EGO_M = (-1.2, 4.0, 1.1, 0.3)
# Points just outside a box would leave a trail; those at its very bottom are the ground.
_BOX_MARGIN_M, _BOX_FLOOR_M = 0.15, 0.1


@dataclass(frozen=True, eq=False)
class Sweep:
    """The N usable points of one scan."""

    key_token: str | None  # Of a key frame's sample_data.
    kept: Mask  # Of all the points in the file.
    origin_m: F64  # (3,) the sensor, in the world
    world_m: F64  # (3, N)
    ego_m: F64  # (3, N)
    intensity: Array  # (N,)
    track: I32  # (N,) into the scene's tracks, or STATIC
    local_m: F64  # (N, 3) in its object's frame, where it has one


def scenes_of(
    store: Store, split: SplitLike | None, *, keyframes_only: bool, workers: int | None
) -> tuple[I64, Iterator[SceneSweeps]]:
    """The split's rows of sample.json, and its scenes."""
    store.prepare(POSE_NEEDS, _NEEDS, workers=workers)
    chosen = find_splits([store], "all" if split is None else split)[0].rows
    sound_lidar_poses(store, chosen)  # Each needs a key frame.
    scene, time_us = store.column("sample", "scene_token"), store.column("sample", "timestamp")
    sensors = store.column("calibrated_sensor", "sensor_token")
    calibration = store.column(_DATA, "calibrated_sensor_token")
    lidars = np.isin(sensors, sensors[calibration[lidar_frames(store)[chosen]]])
    sample = store.column(_DATA, "sample_token")
    wanted = np.append(lidars, [False, False])[calibration] & (sample >= 0)
    between = np.flatnonzero(wanted & ~store.column(_DATA, "is_key_frame") & (not keyframes_only))
    scene_of_sweep = scene[sample[between]]

    def each() -> Iterator[SceneSweeps]:
        for place in np.unique(linked(store, "sample", "scene_token", chosen)).tolist():
            rows = np.flatnonzero(scene == place)
            rows = rows[np.argsort(time_us[rows], kind="stable")]
            yield SceneSweeps(store, place, rows, chosen, between[scene_of_sweep == place])

    return chosen, each()


class SceneSweeps:
    """Each key frame owns the sweeps since the one before. The last also owns the rest."""

    def __init__(self, store: Store, row: int, samples: I64, chosen: I64, between: I64) -> None:
        self.store, self.row, self.samples = store, row, samples
        self.chosen: list[int] = np.flatnonzero(np.isin(samples, chosen)).tolist()
        self.global_from_ego = sound_lidar_poses(store, samples)[0]
        self.boxes = read_annotations(store, samples, tracks=True).boxes
        self._rows = np.concatenate([lidar_frames(store)[samples], between])
        time_us = store.column(_DATA, "timestamp")[self._rows]
        self._time_s = (time_us - time_us[0]) / 1e6
        self.key_time_s = self._time_s[: len(samples)]
        self._owner = np.searchsorted(self.key_time_s, self._time_s).clip(max=len(samples) - 1)
        self._owner[: len(samples)] = range(len(samples))

    def sweeps(self, frame: int) -> Iterator[Sweep]:
        """The key frame comes first."""
        for place in np.flatnonzero(self._owner == frame).tolist():
            row = self._rows[place : place + 1]
            ego, mount = self._pose("ego_pose", row), self._pose("calibrated_sensor", row)
            is_key = place == frame
            scan = read_lidar(self._file(row, is_key))
            with np.errstate(invalid="ignore", over="ignore"):
                x, y, z = ego_m = transformed(mount.matrix, scan[:3])
                behind, ahead, aside, above = _EGO_M
                kept = (np.abs(ego_m) < _REACH_M).all(axis=0) & np.isfinite(scan[3])
                kept &= ~((behind < x) & (x < ahead) & (np.abs(y) < aside) & (z > above))
            ego_m = ego_m.compress(kept, axis=1)
            world_m = np.ascontiguousarray(transformed(ego.matrix, ego_m))
            yield Sweep(
                self.store.texts(_DATA, "token", row)[0] if is_key else None,
                kept,
                ego.apply(mount.translation_m),
                world_m,
                ego_m,
                scan[3, kept],
                *self._objects(world_m, frame, self._time_s[place]),
            )

    def boxes_of(self, frame: int) -> I64:
        return np.arange(*self.boxes.sample_start[frame : frame + 2])

    def _pose(self, table: str, row: I64) -> Pose:
        poses = sound_poses(self.store, table, row)
        return Pose.of(poses.translation_m[0], poses.rotation_wxyz[0])

    def _file(self, row: I64, is_key: bool) -> Path:
        path = self.store.root / self.store.texts(_DATA, "filename", row)[0]
        if not is_key and not path.exists():
            raise InputError(f"{path} does not exist. Unpack the sweeps, or use --keyframes-only.")
        return path

    def _objects(self, world_m: F64, frame: int, time_s: float) -> tuple[I32, F64]:
        rows, poses = self._boxes_at(frame, time_s)
        track = np.full(world_m.shape[1], STATIC, np.int32)
        local_m = np.zeros((len(track), 3))
        _claim(
            world_m,
            poses.translation_m,
            np.ascontiguousarray(rotation_matrix(poses.rotation_wxyz)),
            self.boxes.size_lwh_m[rows] / 2,
            self.boxes.track[rows],
            track,
            local_m,
        )
        return track, local_m

    def _boxes_at(self, frame: int, time_s: float) -> tuple[I64, Poses]:
        """Between two key frames; or along its velocity, if only one of them has the object."""
        boxes, rows, times_s = self.boxes, self.boxes_of(frame), self.key_time_s
        earlier = rows[:0]
        if frame and times_s[frame - 1] < time_s < times_s[frame]:
            earlier = self.boxes_of(frame - 1)
        _, new, old = np.intersect1d(boxes.track[rows], boxes.track[earlier], return_indices=True)
        rows = np.concatenate([rows, np.delete(earlier, old)])
        center_m, rotation_wxyz = boxes.center_m[rows], boxes.rotation_wxyz[rows]
        elapsed_s = time_s - times_s[boxes.sample[rows]]
        center_m[:, :2] += np.nan_to_num(boxes.velocity_mps[rows]) * elapsed_s[:, None]
        if len(new):
            share = (time_s - times_s[frame - 1]) / (times_s[frame] - times_s[frame - 1])
            start, end = earlier[old], rows[new]
            center_m[new] = (1 - share) * boxes.center_m[start] + share * boxes.center_m[end]
            rotation_wxyz[new] = slerp(boxes.rotation_wxyz[start], boxes.rotation_wxyz[end], share)
        return rows, Poses(center_m, rotation_wxyz)


@kernel
def _claim(
    world_m: F64, center_m: F64, turn: F64, half_m: F64, tracks: I32, track: I32, local_m: F64
) -> None:
    """Of boxes that overlap, the last gets the point."""
    east, north, up = world_m[0], world_m[1], world_m[2]
    for box in range(len(tracks)):
        at_x, at_y, at_z = center_m[box, 0], center_m[box, 1], center_m[box, 2]
        a, b, c = half_m[box, 0] + _BOX_MARGIN_M, half_m[box, 1] + _BOX_MARGIN_M, half_m[box, 2]
        reach_m2, axes = a * a + b * b + (c + _BOX_MARGIN_M) ** 2, turn[box]
        for point in range(len(track)):
            x, y = east[point] - at_x, north[point] - at_y
            if x * x + y * y > reach_m2:
                continue
            z = up[point] - at_z
            u = axes[0, 0] * x + axes[1, 0] * y + axes[2, 0] * z
            v = axes[0, 1] * x + axes[1, 1] * y + axes[2, 1] * z
            w = axes[0, 2] * x + axes[1, 2] * y + axes[2, 2] * z
            if abs(u) <= a and abs(v) <= b and _BOX_FLOOR_M - c <= w <= c + _BOX_MARGIN_M:
                track[point] = tracks[box]
                local_m[point, 0], local_m[point, 1], local_m[point, 2] = u, v, w
