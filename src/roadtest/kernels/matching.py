"""Ranking by score, and greedy matching by distance."""

from __future__ import annotations

import math

import numpy as np

from roadtest.base.arrays import F64, I32, I64, Mask
from roadtest.kernels.jit import inlined, kernel


def rank_by_score(score: F64) -> I64:
    """Indices by falling score. Among equal scores the later goes first, as in nuScenes.

    Sorting integers is several times faster than a stable argsort, so each score's leading bits
    are sorted with its index in the place of the rest. That leaves the stable sort little to do.
    """
    index_bits = len(score).bit_length()
    bits = (score + 0.0).view(np.int64)  # Adding zero turns -0.0 into 0.0.
    keys = bits ^ ((bits >> 63) & np.int64(2**63 - 1))  # Ordered as the floats are.
    keys &= -1 << index_bits
    keys |= np.arange(len(score))
    keys.sort()
    order = keys & ((1 << index_bits) - 1)
    return np.ascontiguousarray(order.take(np.argsort(score.take(order), kind="stable"))[::-1])


def match_nearest(point_m: F64, group: I32, target_m: F64, target_start: I64, limits_m: F64) -> I32:
    """Give each point in turn the nearest free target of its group that is closer than the limit.

    Points are (N, 2), in groups 0 to G - 1, or -1 for none. Targets are (M, 2) with (G + 1,)
    offsets. Each of the T limits is a matching of its own: the result is (T, N), -1 for no match.
    Of equally near targets, the first wins. Where both have a third column, height counts too.
    """
    match = np.full((len(limits_m), len(point_m)), -1, np.int32)
    _match_nearest(
        np.ascontiguousarray(point_m, np.float64),
        np.ascontiguousarray(group, np.int32),
        np.ascontiguousarray(target_m, np.float64),
        np.ascontiguousarray(target_start, np.int64),
        np.array(limits_m, np.float64),
        float(np.max(limits_m)),
        np.zeros((len(target_m), len(limits_m)), np.bool_),
        np.empty(len(limits_m)),
        match,
    )
    return match


@inlined
def distance_within(point_m: F64, point: int, target_m: F64, target: int, reach_m: float) -> float:
    """With height if the targets have it. Well beyond `reach_m` it is infinite: that is quicker."""
    dx, dy = point_m[point, 0] - target_m[target, 0], point_m[point, 1] - target_m[target, 1]
    squared = dx * dx + dy * dy
    if not squared <= 1.001 * reach_m * reach_m:
        return math.inf
    if target_m.shape[1] > 2:
        squared += (point_m[point, 2] - target_m[target, 2]) ** 2
    return math.sqrt(squared)


@kernel
def _match_nearest(
    point_m: F64,
    group: I32,
    target_m: F64,
    target_start: I64,
    limits_m: F64,
    widest_m: float,
    taken: Mask,
    best_m: F64,
    match: I32,
) -> None:
    for point in range(len(group)):
        if group[point] < 0:
            continue
        for limit in range(len(limits_m)):
            best_m[limit] = limits_m[limit]
        found = False
        for target in range(target_start[group[point]], target_start[group[point] + 1]):
            distance = distance_within(point_m, point, target_m, target, widest_m)
            if distance < math.inf:
                for limit in range(len(limits_m)):
                    if distance < best_m[limit] and not taken[target, limit]:
                        best_m[limit] = distance
                        match[limit, point] = target
                        found = True
        if found:
            for limit in range(len(limits_m)):
                if match[limit, point] >= 0:
                    taken[match[limit, point], limit] = True
