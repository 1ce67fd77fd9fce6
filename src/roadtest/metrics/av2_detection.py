"""Matching, AP and errors as Argoverse 2 defines them, where they differ from nuScenes'."""

from __future__ import annotations

import math

import numpy as np

from roadtest.base.arrays import F64, I32, I64, Mask
from roadtest.kernels.jit import kernel
from roadtest.kernels.matching import rank_by_score
from roadtest.metrics.detection import ERRORS as ALL_ERRORS
from roadtest.metrics.detection import RECALL, pair_error
from roadtest.model.boxes import Boxes

ERRORS = ALL_ERRORS[:3]


def rank_earlier_first(score: F64) -> I64:
    """Indices by falling score, and among equal scores in their own order."""
    return len(score) - 1 - rank_by_score(score[::-1])


def beyond_limit(group: I32, groups: int, limit: int) -> Mask:
    """Which items come after the first `limit` of their group."""
    beyond = np.zeros(len(group), bool)
    _beyond(np.ascontiguousarray(group, np.int32), np.full(groups, limit, np.int64), beyond)
    return beyond


@kernel
def _beyond(group: I32, room: I64, beyond: Mask) -> None:
    for item in range(len(group)):
        room[group[item]] -= 1
        beyond[item] = room[group[item]] < 0


def claim_nearest(point_m: F64, group: I32, target_m: F64, target_start: I64) -> tuple[I32, F64]:
    """Each (N, 3) point in turn claims the nearest target of its group, however far that is.

    Returns (N,) targets and distances: -1 and infinity where an earlier point has that target,
    since nobody gets a second choice. Of equally near targets, the first counts.
    """
    claimed, distance_m = np.full(len(group), -1, np.int32), np.full(len(group), math.inf)
    _claim(
        np.ascontiguousarray(point_m, np.float64),
        np.ascontiguousarray(group, np.int32),
        np.ascontiguousarray(target_m, np.float64),
        np.ascontiguousarray(target_start, np.int64),
        np.zeros(len(target_m), bool),
        claimed,
        distance_m,
    )
    return claimed, distance_m


@kernel
def _claim(
    point_m: F64,
    group: I32,
    target_m: F64,
    target_start: I64,
    taken: Mask,
    claimed: I32,
    distance_m: F64,
) -> None:
    for point in range(len(group)):
        nearest, least = -1, math.inf
        for target in range(target_start[group[point]], target_start[group[point] + 1]):
            dx = point_m[point, 0] - target_m[target, 0]
            dy = point_m[point, 1] - target_m[target, 1]
            dz = point_m[point, 2] - target_m[target, 2]
            squared = dx * dx + dy * dy + dz * dz
            # Two squares can differ where their roots do not.
            if squared < least and math.sqrt(squared) < math.sqrt(least):
                nearest, least = target, squared
        if nearest >= 0 and not taken[nearest]:
            taken[nearest], claimed[point], distance_m[point] = True, nearest, math.sqrt(least)


def envelope_precision(hit_ranks: I64, count: int, truth_count: int) -> F64:
    """(101,) at `RECALL`, for `count` predictions. A rank has the best precision from there on."""
    if not len(hit_ranks):
        return np.zeros(len(RECALL))
    # Interpolation reads only each hit, the rank before it, and the last rank.
    ranks = np.append(np.column_stack([hit_ranks - 1, hit_ranks]), count - 1)
    hits = (np.arange(len(ranks)) + 1) // 2
    ranks, hits = ranks[ranks >= 0], hits[ranks >= 0]
    best = np.maximum.accumulate((hits / (ranks + 1))[::-1])[::-1]
    precision: F64 = np.interp(RECALL, hits / truth_count, best, right=0)
    return precision


def class_figures(ap: float, error_sums: F64, pairs: int, tp_threshold_m: float) -> F64:
    """AP, the means of the (3,) errors, and CDS. Without a true positive, the worst errors."""
    worst = np.array([tp_threshold_m, 1, math.pi])
    errors = error_sums / pairs if pairs else worst
    return np.array([ap, *errors, ap * (1 - errors / worst).mean()])


def pair_errors(truth: Boxes, truth_rows: I64, predicted: Boxes, rows: I64) -> F64:
    """(3, P) in the order of `ERRORS`. Scale compares the least sides with the greatest."""
    offset_m = predicted.center_m.take(rows, axis=0) - truth.center_m.take(truth_rows, axis=0)
    sizes_m = truth.size_lwh_m.take(truth_rows, axis=0), predicted.size_lwh_m.take(rows, axis=0)
    with np.errstate(all="ignore"):
        shared = np.minimum(*sizes_m).prod(axis=1) / np.maximum(*sizes_m).prod(axis=1)
    turn_rad = pair_error("orient_err", truth, truth_rows, predicted, rows, 2 * np.pi)
    return np.array([np.linalg.norm(offset_m, axis=1), 1 - shared, turn_rad])
