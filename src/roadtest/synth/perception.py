"""What the ego vehicle sees of the town, and a made-up detector and tracker."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I64, group_of_rows
from roadtest.geometry.poses import Poses
from roadtest.geometry.rotations import quaternion_from_yaw, yaw_of
from roadtest.model.boxes import Boxes
from roadtest.model.recording import Recording

_SIGHT_M = 60.0
_KEY_FRAME_US = 500_000


@dataclass(frozen=True, eq=False)
class Sightings:
    """The N boxes in sight at the S key frames of one recording."""

    time_us: I64  # (S * K,) K scans to a sample, of which the last is the key frame
    ego: Poses  # (S * K,)
    boxes: Boxes
    track: I64  # (N,)
    distance_m: F64  # (N,)


def observe(recording: Recording) -> Sightings:
    track = group_of_rows(recording.track_start).astype(np.int64)
    keyed = np.flatnonzero(recording.time_us % _KEY_FRAME_US == 0)
    keyed = keyed[np.argsort(recording.time_us[keyed], kind="stable")]
    own = keyed[track[keyed] == recording.ego_track]
    frame = np.searchsorted(recording.time_us[own], recording.time_us[keyed])
    distance_m = np.hypot(*(recording.position_m[keyed] - recording.position_m[own][frame]).T)
    seen = (distance_m < _SIGHT_M) & (track[keyed] != recording.ego_track)
    rows, distance_m = keyed[seen], distance_m[seen]
    size_m = recording.size_lwh_m[track[rows]]
    labels = [recording.labels[each] for each in track[rows]]
    moving = recording.velocity_mps[rows].any(axis=1)
    boxes = Boxes.from_arrays(
        [f"{recording.name}/{index}" for index in frame[seen]],
        center_m=np.column_stack([recording.position_m[rows], size_m[:, 2] / 2]),
        size_lwh_m=size_m,
        yaw_rad=recording.yaw_rad[rows],
        velocity_mps=recording.velocity_mps[rows],
        label=labels,
        attribute=list(map(_attribute, labels, moving)),
        num_points=2500 * size_m[:, :2].max(axis=1) * size_m[:, 2] // distance_m**2,
    ).select([f"{recording.name}/{index}" for index in range(len(own))])
    on_ground_m = np.column_stack([recording.position_m[own], np.zeros(len(own))])
    ego = Poses(on_ground_m, quaternion_from_yaw(recording.yaw_rad[own]))
    return Sightings(recording.time_us[own], ego, boxes, track[rows], distance_m)


def detect(seen: Sightings, random: np.random.Generator, *, tracks: bool = False) -> Boxes:
    """Misses and noise grow with distance, and some boxes have a ghost nearby.

    With `tracks` they have ids. A ghost lasts one frame, and some objects change their id once.
    """
    truth = seen.boxes
    found = np.flatnonzero(
        random.random(len(truth)) < 0.97 - 0.3 * (seen.distance_m / _SIGHT_M) ** 2
    )
    ghosts = np.flatnonzero(random.random(len(truth)) < 0.5)
    rows = np.concatenate([found, ghosts])
    count, is_ghost = len(rows), np.arange(len(rows)) >= len(found)
    spread_m = 0.05 + 0.008 * seen.distance_m[rows] + 0.03 * truth.size_lwh_m[rows, 0]
    noise_m = (
        random.normal(size=(count, 3)) * [1, 1, 0.1] * np.where(is_ghost, 6, spread_m)[:, None]
    )
    backwards = np.pi * (random.random(count) < 0.03)
    logit = np.where(is_ghost, -1.5, 2.5 - seen.distance_m[rows] / 20) + random.normal(size=count)
    attribute = truth.attribute[rows] + 1
    ids = None
    if tracks:
        track, frames = seen.track[rows], len(truth.samples)
        changed = truth.sample[rows] > random.integers(6 * frames, size=track.max() + 1)[track]
        ids = np.where(is_ghost, -1 - rows, 2 * track + changed).astype(str)
    return Boxes.from_arrays(
        np.array(truth.samples)[truth.sample[rows]],
        center_m=truth.center_m[rows] + noise_m,
        size_lwh_m=truth.size_lwh_m[rows] * random.lognormal(0, 0.08, (count, 3)),
        yaw_rad=yaw_of(truth.rotation_wxyz[rows]) + random.normal(0, 0.08, count) + backwards,
        velocity_mps=truth.velocity_mps[rows] + random.normal(0, 0.25, (count, 2)),
        score=1 / (1 + np.exp(-logit)),
        label=truth.label[rows],
        classes=truth.classes,
        attribute=np.where(random.random(count) < 0.08, 0, attribute),
        attributes=("", *truth.attributes),
        track_id=ids,
    ).select(truth.samples)


def _attribute(label: str, moving: bool) -> str:
    if label in ("traffic_cone", "barrier"):
        return ""
    if label in ("bicycle", "motorcycle"):
        return "cycle.with_rider" if moving else "cycle.without_rider"
    if label == "pedestrian":
        return "pedestrian.moving" if moving else "pedestrian.standing"
    return "vehicle.moving" if moving else "vehicle.parked"
