"""Which boxes count. The same rules hold for truth and for predictions."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I32, I64, U8, Mask
from roadtest.benchmarks.detection.protocol import DetectionProtocol
from roadtest.geometry.rotations import rotation_matrix
from roadtest.kernels.jit import kernel
from roadtest.model.boxes import Boxes

RACK_CATEGORY = "static_object.bicycle_rack"
_RACKED_CLASSES = ("bicycle", "motorcycle")


class Removed(enum.IntEnum):
    """Why a box does not count: the first of these that applies."""

    NO = 0
    OVER_LIMIT = 1
    CLASS_NOT_SCORED = 2
    OUT_OF_RANGE = 3
    NO_POINTS = 4
    IN_BIKE_RACK = 5


REASONS = tuple(reason.name.lower() for reason in Removed)[1:]


@dataclass(frozen=True, eq=False)
class Surroundings:
    """What the filters need to know about S samples."""

    ego_m: F64  # (S, 2) where ranges are measured from
    racks: Boxes


def removal_reasons(boxes: Boxes, around: Surroundings, protocol: DetectionProtocol) -> U8:
    """(N,) values of `Removed`. The labels of `boxes` must start with the protocol's classes."""
    removed = np.zeros(len(boxes), np.uint8)
    _remove(
        boxes.sample_start,
        np.ascontiguousarray(boxes.center_m),
        boxes.label,
        boxes.num_points,
        np.ascontiguousarray(around.ego_m),
        np.array(list(protocol.class_range.values()), np.float64),
        np.array([name in _RACKED_CLASSES for name in protocol.classes]),
        around.racks.sample_start,
        _corner_and_edges(around.racks),
        removed,
    )
    return removed


def removal_counts(removed: U8, reasons: tuple[str, ...] = REASONS) -> dict[str, int]:
    counts = [int(np.count_nonzero(removed == code)) for code in range(len(reasons) + 1)]
    return {"boxes": len(removed), "kept": counts[0], **dict(zip(reasons, counts[1:]))}


def over_limit(boxes: Boxes, limit: float) -> I64:
    """Rows that are not among the best-scored `limit` of their sample. Of equals, the later go."""
    start = boxes.sample_start
    crowded = np.flatnonzero(np.diff(start) > limit)
    worst = [
        start[s] + np.argsort(-boxes.score[start[s] : start[s + 1]], kind="stable")[int(limit) :]
        for s in crowded
    ]
    return np.concatenate([np.empty(0, np.int64), *worst])


def _corner_and_edges(racks: Boxes) -> F64:
    """(R, 4, 3). Going by corners, as the devkit does, rounds a centre on a face the same way."""
    signs = np.array([[1, 1, 1], [-1, 1, 1], [1, -1, 1], [1, 1, -1]])
    local_m = signs * racks.size_lwh_m[:, None] / 2
    corners: F64 = np.einsum("rij,rcj->rci", rotation_matrix(racks.rotation_wxyz), local_m)
    corners += racks.center_m[:, None]
    corners[:, 1:] -= corners[:, :1]
    return np.ascontiguousarray(corners)


@kernel
def _remove(
    start: I64,
    center_m: F64,
    label: I32,
    num_points: I32,
    ego_m: F64,
    range_m: F64,
    racked: Mask,
    rack_start: I64,
    racks: F64,
    removed: U8,
) -> None:
    for sample in range(len(start) - 1):
        for row in range(start[sample], start[sample + 1]):
            dx = center_m[row, 0] - ego_m[sample, 0]
            dy = center_m[row, 1] - ego_m[sample, 1]
            if label[row] >= len(range_m):
                removed[row] = Removed.CLASS_NOT_SCORED.value
            elif not math.sqrt(dx * dx + dy * dy) < range_m[label[row]]:
                removed[row] = Removed.OUT_OF_RANGE.value
            elif num_points[row] == 0:
                removed[row] = Removed.NO_POINTS.value
            elif racked[label[row]]:
                for rack in range(rack_start[sample], rack_start[sample + 1]):
                    inside = True
                    for edge in range(1, 4):
                        along, full = 0.0, 0.0
                        for axis in range(3):
                            step = racks[rack, edge, axis]
                            along += step * (center_m[row, axis] - racks[rack, 0, axis])
                            full += step * step
                        inside = inside and 0 <= along <= full
                    if inside:
                        removed[row] = Removed.IN_BIKE_RACK.value
