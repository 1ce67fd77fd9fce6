"""A made-up camera detector: good at telling classes apart, and poor at depth."""

from __future__ import annotations

import numpy as np

from roadtest.geometry.rotations import yaw_of
from roadtest.model.boxes import Boxes
from roadtest.model.taxonomy import LT3D
from roadtest.synth.perception import Sightings

_RIGHT_SHARE = {"many": 0.9, "medium": 0.75, "few": 0.6}  # The rest are taken for a sibling.
_GHOST_SHARE, _GHOST_SPREAD_M = 0.15, 10.0
_DEPTH_ERROR, _BEARING_ERROR_RAD = 0.07, 0.01


def camera_boxes(seen: Sightings, random: np.random.Generator) -> Boxes:
    """It reads the truth, not an image. What the lidar cannot see, it cannot either."""
    truth = seen.boxes
    chance = (0.9 - 0.4 * (seen.distance_m / 50) ** 2) * (truth.num_points > 0)
    found = np.flatnonzero(random.random(len(truth)) < chance)
    rows = np.append(found, np.flatnonzero(random.random(len(truth)) < _GHOST_SHARE))
    count, is_ghost = len(rows), np.arange(len(rows)) >= len(found)
    key_frames = seen.ego.translation_m.reshape(len(truth.samples), -1, 3)[:, -1]
    ego = key_frames[truth.sample[rows]].dot([1, 1j, 0])
    error = random.normal(0, _DEPTH_ERROR, count) + 1j * random.normal(0, _BEARING_ERROR_RAD, count)
    place = ego + (truth.center_m[rows].dot([1, 1j, 0]) - ego) * np.exp(error)
    place += is_ghost * random.normal(0, _GHOST_SPREAD_M, (count, 2)).dot([1, 1j])
    right_share = {
        name: _RIGHT_SHARE[group] for group in LT3D.groups for name in LT3D.groups[group]
    }
    labels = [
        label
        if random.random() < right_share[LT3D.classes[label]]
        else random.choice(np.flatnonzero(LT3D.lca[label] == 1))
        for label in truth.label[rows]
    ]
    return Boxes.from_arrays(
        np.array(truth.samples)[truth.sample[rows]],
        center_m=np.column_stack([place.real, place.imag, truth.center_m[rows, 2]]),
        size_lwh_m=truth.size_lwh_m[rows] * random.lognormal(0, 0.15, (count, 3)),
        yaw_rad=yaw_of(truth.rotation_wxyz[rows]) + random.normal(0, 0.3, count),
        velocity_mps=np.zeros((count, 2)),
        score=1 / (1 + np.exp(np.where(is_ghost, 1.5, -0.5) + random.normal(size=count))),
        label=labels,
        classes=truth.classes,
    ).select(truth.samples)
