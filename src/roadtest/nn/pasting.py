"""Pasting objects of rare classes into other clouds."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, Array
from roadtest.base.parallel import parallel_map
from roadtest.base.progress import progress
from roadtest.geometry.plane import seen_from
from roadtest.kernels.rectangles import meeting, rectangle_at
from roadtest.nn.clouds import Clouds
from roadtest.nn.patches import LABEL, POSE, SIZE, VELOCITY, Patch, Z, turning
from roadtest.nn.pillars import cut

_MOST_PER_CLASS, _LEAST_POINTS = 300, 5
_TRIES_PER_M2 = 0.006
_GROUND_M = 0.3  # Points up to this height above a box's bottom do not block its place.


@dataclass(frozen=True, eq=False)
class RareObjects:
    """For each rare class, some boxes and the points in each."""

    by_class: dict[int, list[Patch]]

    @staticmethod
    def collect(clouds: Clouds, table: F64, sample: Array, workers: int | None) -> RareObjects:
        """A class is rare if it has fewer boxes than the mean of the classes that have any."""
        label, random = table[:, LABEL].astype(int), np.random.default_rng(0)
        counts = np.bincount(label)
        chosen: dict[int, list[int]] = {}
        for rare in np.flatnonzero(counts < counts[counts > 0].mean()):
            for row in random.permutation(np.flatnonzero(label == rare))[:_MOST_PER_CLASS]:
                chosen.setdefault(int(sample[row]), []).append(row)

        def lift(index: int) -> list[Patch]:
            points = clouds[index]
            return [Patch(_points_of(box, points), box[None]) for box in table[chosen[index]]]

        by_class: dict[int, list[Patch]] = {}
        with progress(
            f"Collecting rare objects in {len(chosen):,} samples", len(chosen)
        ) as advance:
            for things in parallel_map(lift, sorted(chosen), workers):
                for thing in things:
                    if len(thing.points) >= _LEAST_POINTS:
                        by_class.setdefault(int(thing.boxes[0, LABEL]), []).append(thing)
                advance(1)
        return RareObjects(by_class)

    def pasted(
        self, patch: Patch, corner_m: F64, side_m: float, random: np.random.Generator
    ) -> Patch:
        """With some objects more in this square, each rare class being as likely.

        An object is only turned about the ego vehicle, so its points stay true to its distance and
        to the side that was seen. It takes a place where nothing stands, and casts no shadow.
        """
        kinds = list(self.by_class.values())
        for _ in range(math.ceil(_TRIES_PER_M2 * side_m**2) if kinds else 0):
            things = kinds[random.integers(len(kinds))]
            thing = things[random.integers(len(things))]
            toward = complex(*(corner_m + side_m * random.random(2)))
            origin = complex(*thing.boxes[0, :2])
            matrix = turning(float(np.angle(toward * origin.conjugate())))
            place_m = matrix[:2, :2].dot(thing.boxes[0, :2]) - corner_m
            if not (place_m.min() >= 0 and place_m.max() < side_m):
                continue
            thing = thing.moved(matrix, corner_m, side_m)
            box, boxes = thing.boxes[0], patch.boxes
            outline = rectangle_at(box[POSE], *box[SIZE][:2])
            if meeting(outline, boxes[:, POSE], boxes[:, SIZE].copy()).any():
                continue
            there = _points_of(box, patch.points, moving=False)
            if not (there[:, 2] > box[Z] - box[SIZE][2] / 2 + _GROUND_M).any():
                patch = Patch(np.vstack([patch.points, thing.points]), np.vstack([boxes, box]))
        return patch


def _points_of(box: F64, points: Array, moving: bool = True) -> Array:
    """Those in the box, which was elsewhere in older sweeps if it moves."""
    velocity_mps = np.nan_to_num(box[VELOCITY]) * moving
    reach_m = math.hypot(*box[SIZE][:2]) / 2 + math.hypot(*velocity_mps)
    near = cut(points, turning(0.0), box[:2] - reach_m, 2 * reach_m)
    local_m = seen_from(box[POSE], near[:, :2] + near[:, 4:] * velocity_mps)
    inside = (np.abs(np.column_stack([local_m, near[:, 2] - box[Z]])) <= box[SIZE] / 2).all(1)
    return near.compress(inside, axis=0)
