"""LT3D's multimodal filtering: a lidar box stays only if a camera box of its class is near."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from roadtest.base.arrays import F64, I32, I64
from roadtest.kernels.jit import kernel
from roadtest.model.boxes import Boxes

RADIUS_M = 8.0
# Lidar finds these well by itself. Among nuScenes' ten classes, "pedestrian" stands for "adult".
_UNFILTERED = ("car", "adult", "pedestrian", "traffic_cone", "barrier")


def published_radius_m(name: str) -> float | None:
    return None if name in _UNFILTERED else RADIUS_M


def filter_by_camera(
    lidar: Boxes, camera: Boxes, radius_m: Mapping[str, float | None] | None = None
) -> Boxes:
    """The lidar boxes that have a camera box of their class at less than its radius in x and y.

    Both are in one frame, and no score matters or changes. `radius_m` has every class of `lidar`,
    with None for one that passes unfiltered; by default it has LT3D's radii. Each sample's boxes
    come out class by class, in the order of `radius_m` or else of `lidar.classes`.
    """
    if radius_m is None:
        radius_m = {name: published_radius_m(name) for name in lidar.classes}
    return confirmed(lidar, camera_distance_m(lidar, camera), radius_m)


def confirmed(lidar: Boxes, distance_m: F64, radius_m: Mapping[str, float | None]) -> Boxes:
    """`filter_by_camera`, given each box's `camera_distance_m`."""
    lidar = lidar.recoded(list(radius_m), lidar.attributes)
    limit_m = np.array([radius_m[name] for name in lidar.classes], float)[lidar.label]
    rows = np.flatnonzero(np.isnan(limit_m) | (distance_m < limit_m))
    key = lidar.sample[rows] * np.int64(len(lidar.classes)) + lidar.label[rows]
    start = np.searchsorted(rows, lidar.sample_start)
    return lidar.take(rows[np.argsort(key, kind="stable")], lidar.samples, start)


def camera_distance_m(lidar: Boxes, camera: Boxes) -> F64:
    """(N,) from each lidar box to the nearest camera box of its sample and class, or infinity."""
    rows, start = camera.rows_of(lidar.samples)
    camera = camera.recoded(lidar.classes, camera.attributes)
    squared = np.full(len(lidar), math.inf)
    _nearest(
        np.ascontiguousarray(lidar.sample_start),
        np.ascontiguousarray(lidar.center_m),
        np.ascontiguousarray(lidar.label),
        start,
        camera.center_m.take(rows, axis=0),
        camera.label.take(rows),
        np.full(len(camera.classes), -1),
        np.empty(len(rows), np.int64),
        squared,
    )
    return np.sqrt(squared)


@kernel
def _nearest(
    start: I64,
    center_m: F64,
    label: I32,
    camera_start: I64,
    camera_m: F64,
    camera_label: I32,
    last: I64,
    before: I64,
    squared: F64,
) -> None:
    for sample in range(len(start) - 1):
        first = camera_start[sample]
        for other in range(first, camera_start[sample + 1]):  # Chain the boxes of each class.
            before[other], last[camera_label[other]] = last[camera_label[other]], other
        for row in range(start[sample], start[sample + 1]):
            other = last[label[row]]
            while other >= first:
                dx = center_m[row, 0] - camera_m[other, 0]
                dy = center_m[row, 1] - camera_m[other, 1]
                if dx * dx + dy * dy < squared[row]:
                    squared[row] = dx * dx + dy * dy
                other = before[other]
