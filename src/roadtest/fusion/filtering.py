"""LT3D's multimodal filtering: a lidar box stays only if a camera box of its class is near."""

from __future__ import annotations

from collections.abc import Collection, Mapping

import numpy as np

from roadtest.base.arrays import F64, group_of_rows, positions_in
from roadtest.base.errors import InputError, some_of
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
    if lacking := [name for name in lidar.classes if name not in radius_m]:
        raise InputError(f"radius_m lacks {some_of(lacking)}. Give each class metres, or None.")
    unfiltered = [name for name, limit_m in radius_m.items() if limit_m is None]
    return confirmed(lidar, camera_distance_m(lidar, camera, unfiltered), radius_m)


def confirmed(lidar: Boxes, distance_m: F64, radius_m: Mapping[str, float | None]) -> Boxes:
    """`filter_by_camera`, given each box's `camera_distance_m`."""
    lidar = lidar.recoded(list(radius_m), lidar.attributes)
    limit_m = np.array([radius_m[name] for name in lidar.classes], float)[lidar.label]
    rows = np.flatnonzero(np.isnan(limit_m) | (distance_m < limit_m))
    key = lidar.sample[rows] * np.int64(len(lidar.classes)) + lidar.label[rows]
    start = np.searchsorted(rows, lidar.sample_start)
    return lidar.take(rows[np.argsort(key, kind="stable")], lidar.samples, start)


def camera_distance_m(lidar: Boxes, camera: Boxes, unneeded: Collection[str] = ()) -> F64:
    """(N,) from each lidar box to the nearest camera box of its sample and class.

    Infinity if there is none, or the class is `unneeded`. A kernel would take longer to start.
    """
    rows, start = camera.rows_of(lidar.samples)
    count = len(lidar.classes)
    label = positions_in(lidar.classes, camera.classes)
    label[positions_in(list(unneeded), camera.classes) >= 0] = -1
    label = label[camera.label[rows]]
    key = (group_of_rows(start).astype(np.int64) * count + label)[label >= 0]
    order = np.argsort(key, kind="stable")
    key, (x_m, y_m) = key[order], camera.center_m[rows[label >= 0][order], :2].T.copy()
    own_key = lidar.sample.astype(np.int64) * count + lidar.label
    at, end = np.searchsorted(key, [own_key, own_key + 1])

    # Round n measures to the n-th camera box, for the lidar boxes that have so many.
    asking = np.flatnonzero(at < end)
    asking = asking[np.argsort((at - end)[asking], kind="stable")]
    at, choices = at[asking], (end - at)[asking]
    own_x_m, own_y_m = lidar.center_m[asking, :2].T.copy()
    squared = np.full(len(asking), np.inf)
    with np.errstate(all="ignore"):
        for done, left in enumerate(np.searchsorted(-choices, -np.arange(choices.max(initial=0)))):
            other = at[:left] + done
            gap = (own_x_m[:left] - x_m[other]) ** 2 + (own_y_m[:left] - y_m[other]) ** 2
            np.fmin(squared[:left], gap, out=squared[:left])
    distance_m = np.full(len(lidar), np.inf)
    distance_m[asking] = np.sqrt(squared)
    return distance_m
