"""Where a sensor and the annotated objects were at the time of one sample_data record."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from roadtest.base.arrays import F64, Array, Mask
from roadtest.formats.nuscenes.records import Record
from roadtest.geometry.rigid import Pose, slerp

Get = Callable[[str, str], Record]  # From a table's name and a token.


def pose_in(record: Record) -> Pose:
    return Pose.of(record["translation"], record["rotation"])


def global_from_ego(get: Get, data: Record) -> Pose:
    return pose_in(get("ego_pose", data["ego_pose_token"]))


def ego_from_sensor(get: Get, data: Record) -> Pose:
    return pose_in(get("calibrated_sensor", data["calibrated_sensor_token"]))


def global_from_sensor(get: Get, data: Record) -> Pose:
    return global_from_ego(get, data) @ ego_from_sensor(get, data)


def sweeps_back(get: Get, data: Record, count: int) -> Iterator[Record]:
    """This record and those before it: `count` in all, or fewer at the start of a scene."""
    for done in range(count):
        if done:
            if not data["prev"]:
                return
            data = get("sample_data", data["prev"])
        yield data


def clear_of_sensor(points_m: Array, distance_m: float) -> Mask:
    """Which of (2 or more, N) points lie outside a square, where the car sees its own roof."""
    near: Mask = (np.abs(points_m[0]) < distance_m) & (np.abs(points_m[1]) < distance_m)
    return ~near


def between_samples(get: Get, data: Record) -> tuple[list[int], F64, F64]:
    """For a sweep: places in its sample's `anns`, with those boxes' centres and rotations then.

    Objects that the sample before lacks are not listed, and stay where they are annotated.
    """
    sample = get("sample", data["sample_token"])
    pairs = {}
    if sample["prev"] and not data["is_key_frame"]:
        before = get("sample", sample["prev"])
        earlier = {old["instance_token"]: old for old in _annotations(get, before)}
        for place, new in enumerate(_annotations(get, sample)):
            if new["instance_token"] in earlier:
                pairs[place] = earlier[new["instance_token"]], new
    if not pairs:
        return [], np.empty((0, 3)), np.empty((0, 4))
    step_us = sample["timestamp"] - before["timestamp"]
    share = min(max((data["timestamp"] - before["timestamp"]) / step_us, 0), 1) if step_us else 1

    def ends(field: str) -> Sequence[F64]:
        return [np.array([pair[end][field] for pair in pairs.values()], float) for end in (0, 1)]

    (start_m, end_m), (start_wxyz, end_wxyz) = ends("translation"), ends("rotation")
    return list(pairs), start_m + share * (end_m - start_m), slerp(start_wxyz, end_wxyz, share)


def _annotations(get: Get, sample: Record) -> list[Record]:
    return [get("sample_annotation", token) for token in sample["anns"]]
