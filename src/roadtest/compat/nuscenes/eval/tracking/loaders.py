"""Boxes as tracks: by scene, then by timestamp."""

from __future__ import annotations

import bisect
import functools
from collections import defaultdict
from typing import Any

import numpy as np
from pyquaternion import Quaternion

from roadtest.compat.nuscenes.eval.common._dataset import samples_of_split
from roadtest.compat.nuscenes.eval.common.data_classes import EvalBoxes
from roadtest.compat.nuscenes.eval.tracking.data_classes import TrackingBox

Frames = dict[int, list[TrackingBox]]
Tracks = dict[str, Frames]


def interpolate_tracking_boxes(
    left_box: TrackingBox, right_box: TrackingBox, right_ratio: float
) -> TrackingBox:
    """A box between two, with the token, id and class of the right one."""

    def between(name: str) -> Any:
        left, right = (np.array(getattr(box, name), float) for box in (left_box, right_box))
        return (1 - right_ratio) * left + right_ratio * right

    ends = Quaternion(left_box.rotation), Quaternion(right_box.rotation)
    vectors: dict[str, Any] = {
        name: tuple(between(name))
        for name in ("translation", "size", "velocity", "ego_translation")
    }
    return TrackingBox(
        right_box.sample_token,
        rotation=Quaternion.slerp(*ends, right_ratio).elements,
        tracking_id=right_box.tracking_id,
        tracking_name=right_box.tracking_name,
        tracking_score=float(between("tracking_score")),
        **vectors,
    )


def interpolate_tracks(tracks_by_timestamp: Frames) -> Frames:
    """Fill each track's gaps, in place. As in the devkit, the nearer end weighs less."""
    times = sorted(tracks_by_timestamp)
    for track in _by_id(tracks_by_timestamp):
        for (start, left), (end, right) in zip(track, track[1:]):
            for now in times[bisect.bisect_right(times, start) : bisect.bisect_left(times, end)]:
                made = interpolate_tracking_boxes(left, right, (end - now) / (end - start))
                tracks_by_timestamp[now].append(made)
    return tracks_by_timestamp


def create_tracks(all_boxes: EvalBoxes, nusc: Any, eval_split: str, gt: bool) -> Tracks:
    """Every frame of the split's scenes, without gaps. Predictions get their track's mean score."""
    tokens = dict.fromkeys([*all_boxes.sample_tokens, *samples_of_split(nusc, eval_split)])
    samples = sorted((nusc.get("sample", token) for token in tokens), key=lambda s: s["timestamp"])
    scenes = {sample["scene_token"] for sample in samples if sample["token"] in all_boxes.boxes}
    tracks: Tracks = defaultdict(functools.partial(defaultdict, list))
    for sample in samples:
        if sample["scene_token"] in scenes:
            boxes = all_boxes.boxes.get(sample["token"], [])
            tracks[sample["scene_token"]][sample["timestamp"]] = boxes
    for frames in tracks.values():
        for track in [] if gt else _by_id(frames):
            mean = np.mean([box.tracking_score for _, box in track])
            for _, box in track:
                box.tracking_score = float(mean)
        interpolate_tracks(frames)
    return tracks


def _by_id(frames: Frames) -> list[list[tuple[int, TrackingBox]]]:
    tracks = defaultdict(list)
    for time in sorted(frames):
        for box in frames[time]:
            tracks[box.tracking_id].append((time, box))
    return list(tracks.values())
