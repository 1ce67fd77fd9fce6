"""Poses for tasks that cut, cast or draw at them, where one bad number spoils a frame unseen."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import I64, Mask
from roadtest.base.errors import InputError
from roadtest.formats.nuscenes.annotations import lidar_frames, lidar_poses, linked
from roadtest.formats.nuscenes.store import Store
from roadtest.geometry.poses import Poses

_TABLES = ("ego_pose", "calibrated_sensor")
_LARGEST = 1e8


def sound_lidar_poses(store: Store, samples: I64) -> tuple[Poses, Poses]:
    """`global_from_ego` and `ego_from_lidar` at each sample's lidar key frame."""
    found = lidar_poses(store, samples)
    for table, poses in zip(_TABLES, found):
        if not _sound(poses).all():
            sound_poses(store, table, lidar_frames(store)[samples])
    return found


def sound_poses(store: Store, table: str, readings: I64) -> Poses:
    """What these rows of sample_data link to in `ego_pose` or `calibrated_sensor`."""
    rows = linked(store, "sample_data", f"{table}_token", readings)
    poses = Poses(*(store.column(table, field)[rows] for field in ("translation", "rotation")))
    if not (sound := _sound(poses)).all():
        raise InputError(
            f"{store.path(table)}: record {store.texts(table, 'token', rows[~sound][:1])[0]!r} has "
            "no usable pose. Give a translation in metres and a quaternion."
        )
    return poses


def _sound(poses: Poses) -> Mask:
    size = np.abs(poses.rotation_wxyz).max(axis=1)
    near = (np.abs(poses.translation_m) < _LARGEST).all(axis=1)
    return np.asarray(near & (size > 1 / _LARGEST) & (size < _LARGEST))
