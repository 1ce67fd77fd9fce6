"""Which false positives a hierarchy of classes excuses, and what each truth box is taken for."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np

from roadtest.base.arrays import F64, I32, I64, U8
from roadtest.kernels.jit import kernel
from roadtest.kernels.matching import distance_within
from roadtest.metrics.detection import Curves, curves, precision_curve
from roadtest.model.boxes import Boxes
from roadtest.model.taxonomy import ALL

NEVER = 255  # The level of a prediction that nothing excuses.


def find_kin(
    truth: Boxes,
    predicted: Boxes,
    predicted_sample: I32,
    lca: U8,
    thresholds_m: Sequence[float],
    claim_m: float,
    axes: int = 2,
) -> tuple[U8, I32]:
    """Look around each of N predictions, among M truth boxes with labels into the (C, C) `lca`.

    `predicted_sample` is the truth's sample of each prediction, or -1 to leave it out. With 3
    `axes`, height counts towards distances. Returns:

    - (T, N) the lowest level at which it meets a box of another class that is closer than each
      threshold, or `NEVER`. No box is used up.
    - (M,) the best-scored prediction of those whose nearest box this is, closer than `claim_m`;
      or -1. Ties go to the first box and the last prediction.
    """
    level = np.full((len(thresholds_m), len(predicted)), NEVER, np.uint8)
    claimant = np.full(len(truth), -1, np.int32)
    _find_kin(
        np.ascontiguousarray(predicted.center_m),
        predicted.label,
        np.ascontiguousarray(predicted.score),
        np.ascontiguousarray(predicted_sample, np.int32),
        np.ascontiguousarray(truth.center_m[:, :axes]),
        truth.label,
        truth.sample_start,
        lca,
        np.array(thresholds_m, np.float64),
        float(max(*thresholds_m, claim_m)),
        float(claim_m),
        level,
        claimant,
    )
    return level, claimant


def curves_without(
    excused_ranks: I64, score: F64, hit_ranks: I64, errors: F64, truth_count: int
) -> Curves:
    """The `curves` of a ranking once these false positives have left it."""
    if not len(excused_ranks):
        return curves(score, hit_ranks, errors, truth_count)
    closed_up = hit_ranks - np.searchsorted(excused_ranks, hit_ranks)
    return curves(np.delete(score, excused_ranks), closed_up, errors, truth_count)


def plain_curves(
    hit_ranks: I64, count: int, truth_count: int, without: I64 | None = None
) -> Curves:
    """Enough for AP, of a ranking of `count` predictions less the false ones at `without`."""
    if without is not None and len(without):
        hit_ranks, count = hit_ranks - np.searchsorted(without, hit_ranks), count - len(without)
    return Curves(precision_curve(hit_ranks, count, truth_count), np.empty(0), np.empty(0))


def group_labels(
    classes: Sequence[str], groups: Mapping[str, Sequence[str]]
) -> dict[str, list[int]]:
    """The labels of each group that has one of these classes, and last those of all."""
    label = {name: code for code, name in enumerate(classes)}
    every = {**groups, ALL: classes}
    labels = {group: [label[n] for n in names if n in label] for group, names in every.items()}
    return {group: members for group, members in labels.items() if members}


def level_metrics(
    aps: F64, classes: Sequence[str], groups: Mapping[str, list[int]], levels: Sequence[int]
) -> dict[str, float]:
    """`<group or class>/ap@lca<level>` from (C, L) APs."""
    rows = {group: aps[labels].mean(axis=0) for group, labels in groups.items()}
    rows.update(zip(classes, aps))
    return {
        f"{name}/ap@lca{level}": value
        for name, values in rows.items()
        for level, value in zip(levels, values.tolist())
    }


def confusion_of(label: I32, taken_for: I32, classes: int, known: int) -> I64:
    """(classes, known + 1) counts of the pairs of labels. The last column is for -1."""
    cells = label * (known + 1) + taken_for % (known + 1)
    return np.bincount(cells, minlength=classes * (known + 1)).reshape(classes, known + 1)


@kernel
def _find_kin(
    point_m: F64,
    label: I32,
    score: F64,
    sample: I32,
    target_m: F64,
    target_label: I32,
    target_start: I64,
    lca: U8,
    limits_m: F64,
    widest_m: float,
    claim_m: float,
    level: U8,
    claimant: I32,
) -> None:
    for point in range(len(sample)):
        if sample[point] < 0:
            continue
        nearest, nearest_m = -1, claim_m
        for target in range(target_start[sample[point]], target_start[sample[point] + 1]):
            distance = distance_within(point_m, point, target_m, target, widest_m)
            if distance < math.inf:
                if distance < nearest_m:
                    nearest, nearest_m = target, distance
                height = lca[label[point], target_label[target]]
                for limit in range(len(limits_m)):
                    if distance < limits_m[limit] and 0 < height < level[limit, point]:
                        level[limit, point] = height
        if nearest >= 0 and (claimant[nearest] < 0 or score[point] >= score[claimant[nearest]]):
            claimant[nearest] = point
