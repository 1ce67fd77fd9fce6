"""Boxes that a vehicle has logged around itself, as a recording with that vehicle in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.base.errors import InputError
from roadtest.formats.tracks.states import Where, group_rows
from roadtest.geometry.poses import Poses
from roadtest.geometry.rotations import yaw_of
from roadtest.model.recording import Recording


class Ego(NamedTuple):
    id: str
    label: str
    size_lwh_m: tuple[float, float, float]  # 0 where unknown.
    center_m: tuple[float, float, float]  # The middle of its box, in the frame of its poses.


class Seen(NamedTuple):
    """N boxes."""

    track: I64
    ids: Sequence[str]
    label: I64
    labels: Sequence[str]
    frame: I64
    map_from_box: Poses
    size_lwh_m: F64
    where: Where


def logged_recording(
    name: str, frame_us: I64, seen: Seen, ego: Ego, map_from_ego: Poses, poses_file: Path
) -> Recording:
    """`map_from_ego` has a pose for each frame. Velocities come from the positions."""
    frames, rows = len(frame_us), len(seen.track)
    ego_from_box = replace(Poses.identity(frames), translation_m=np.tile(ego.center_m, (frames, 1)))
    own = map_from_ego @ ego_from_box
    center_m = np.concatenate([seen.map_from_box.translation_m, own.translation_m])
    size_m = np.concatenate([seen.size_lwh_m, np.tile(ego.size_lwh_m, (frames, 1))])
    tracks = group_rows(
        np.append(seen.track, np.full(frames, len(seen.ids))),
        [*seen.ids, ego.id],
        np.append(seen.frame, np.arange(frames)),
        lambda row: (
            seen.where(row) if row < rows else f"{poses_file}, frame {row - rows} of {name}"
        ),
    )
    yaw_rad = yaw_of(np.concatenate([seen.map_from_box.rotation_wxyz, own.rotation_wxyz]))
    known = np.isfinite(center_m).all(axis=1) & np.isfinite(yaw_rad) & ~np.isinf(size_m).any(axis=1)
    if not known.all():
        where = tracks.where(int(known.argmin()))
        raise InputError(f"{where}: its pose or its size is not finite. Correct it.")
    first = tracks.first_rows
    recording = tracks.recording(
        name,
        frame_us,
        [seen.labels[seen.label[row]] if row < rows else ego.label for row in first.tolist()],
        size_m[first],
        center_m[:, :2].copy(),
        yaw_rad,
    )
    return replace(
        recording,
        z_m=tracks.sorted(center_m[:, 2].copy()),
        state_size_lwh_m=tracks.state_sizes(size_m),
        ego_track=recording.ids.index(ego.id),
    )
