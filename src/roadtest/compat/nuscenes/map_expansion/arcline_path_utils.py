"""Poses along lanes. A lane is a list of records of `arcline_path_3`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, cast

import numpy as np

from roadtest.base.arrays import F64
from roadtest.formats.nuscenes.map_tables import TURNS, arcs_of
from roadtest.geometry.arcs import advanced
from roadtest.geometry.plane import placed

Pose = tuple[float, float, float]
ArcLinePath = dict[str, Any]

_FIELDS = ("start_pose", "segment_length", "shape", "radius")


def principal_value(angle_in_radians: float) -> float:
    return (angle_in_radians + math.pi) % math.tau - math.pi


def compute_segment_sign(arcline_path: ArcLinePath) -> tuple[int, ...]:
    """For each piece: 1 left, 0 straight, -1 right."""
    return tuple(TURNS[letter] for letter in arcline_path["shape"])


def get_transformation_at_step(pose: Pose, step: float) -> Pose:
    """Where `step` units of time lead at the body velocity `pose`: ahead, left and turning."""
    ahead, left, _ = advanced(np.zeros((1, 3)), np.array([pose[2]]), np.array([step]))[0].tolist()
    return pose[0] * ahead - pose[1] * left, pose[0] * left + pose[1] * ahead, pose[2] * step


def apply_affine_transformation(pose: Pose, transformation: Pose) -> Pose:
    x, y, yaw = placed(np.array(pose, np.float64), np.array(transformation, np.float64)).tolist()
    return x, y, principal_value(yaw)


def pose_at_length(arcline_path: ArcLinePath, pos: float) -> Pose:
    return _poses(arcs_of([arcline_path]).pose_at(np.array([0]), np.array([pos])))[0]


def discretize(arcline_path: ArcLinePath, resolution_meters: float) -> list[Pose]:
    return discretize_lane([arcline_path], resolution_meters)


def discretize_lane(lane: Sequence[ArcLinePath], resolution_meters: float) -> list[Pose]:
    """Poses at most that far apart. Where two paths join, the pose comes twice."""
    return _poses(_samples(_frozen(lane), resolution_meters))


def length_of_lane(lane: Sequence[ArcLinePath]) -> float:
    return float(sum(_lengths_m(lane)))


def project_pose_to_lane(
    pose: Pose, lane: Sequence[ArcLinePath], resolution_meters: float = 0.5
) -> tuple[Pose, float]:
    """The nearest sample, and its index times the resolution: more than the true distance."""
    samples = _samples(_frozen(lane), resolution_meters)
    nearest = int(np.linalg.norm(samples[:, :2] - pose[:2], axis=1).argmin())
    return _poses(samples[nearest, None])[0], nearest * resolution_meters


def get_curvature_at_distance_along_lane(
    distance_along_lane: float, lane: Sequence[ArcLinePath]
) -> float:
    """Without its sign. A joint belongs to the piece that ends there."""
    starts_m = [0.0, *accumulate(_lengths_m(lane))]
    for path, start_m, end_m in zip(lane, starts_m, starts_m[1:]):
        for letter, reach_m in zip(path["shape"], accumulate(path["segment_length"])):
            if distance_along_lane <= end_m and distance_along_lane - start_m <= reach_m:
                return 0 if letter == "S" else 1 / float(path["radius"])
    raise ValueError(f"The lane is {starts_m[-1]} m long, so {distance_along_lane} m is not on it.")


def _lengths_m(lane: Sequence[ArcLinePath]) -> list[float]:
    return [sum(path["segment_length"]) for path in lane]


def _frozen(lane: Sequence[ArcLinePath]) -> tuple[Any, ...]:
    return tuple(
        (tuple(path["start_pose"]), tuple(path["segment_length"]), path["shape"], path["radius"])
        for path in lane
    )


@functools.lru_cache(maxsize=4096)  # Callers sample the same lanes again for every frame.
def _samples(lane: tuple[Any, ...], step_m: float) -> F64:
    return arcs_of([dict(zip(_FIELDS, path)) for path in lane]).sample(step_m)[0]


def _poses(rows: F64) -> list[Pose]:
    return cast("list[Pose]", list(zip(*rows.T.tolist())))
