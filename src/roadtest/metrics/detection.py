"""Centre-distance matching, precision-recall and error curves, as nuScenes defines them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from roadtest.base.arrays import F64, I32, I64
from roadtest.geometry.rotations import angle_between, yaw_of
from roadtest.kernels.matching import match_nearest, rank_by_score
from roadtest.model.boxes import Boxes

ERRORS = ("trans_err", "scale_err", "orient_err", "vel_err", "attr_err")
_COLUMN_OF = dict(
    zip(ERRORS, ["center_m", "size_lwh_m", "rotation_wxyz", "velocity_mps", "attribute"])
)
RECALL = np.linspace(0, 1, 101)


@dataclass(frozen=True, eq=False)
class ClassMatches:
    """One class's n predictions, matched at T thresholds."""

    truth_rows: I64  # (m,) the truth that counts
    ranked: I64  # (n,) rows of the predictions that count, best first
    score: F64  # (n,)
    match: I32  # (T, n) into `truth_rows`, -1 for a false positive

    def pairs(self, threshold: int) -> tuple[I64, I64, I64]:
        """Ranks, predicted rows and truth rows of the true positives, best first."""
        ranks = np.flatnonzero(self.match[threshold] >= 0)
        return ranks, self.ranked[ranks], self.truth_rows[self.match[threshold, ranks]]


@dataclass(frozen=True, eq=False)
class Curves:
    """One class at one threshold, sampled at `RECALL`."""

    precision: F64  # (101,)
    confidence: F64  # (101,)
    errors: F64  # (5, 101) in the order of `ERRORS`


def match_class(
    truth: Boxes,
    truth_rows: I64,
    predicted: Boxes,
    predicted_rows: I64,
    predicted_sample: I32,
    thresholds_m: Sequence[float],
) -> ClassMatches:
    """Match the given rows, both ascending.

    `predicted_sample` says for each box of `predicted` which sample of `truth` it is matched in,
    or -1 for none.
    """
    score = predicted.score.take(predicted_rows)
    order = rank_by_score(score)
    # Gathered in file order first: the second, random gather then stays in the processor's cache.
    center_m = np.ascontiguousarray(predicted.center_m.take(predicted_rows, axis=0)[:, :2])
    match = match_nearest(
        center_m.take(order, axis=0),
        predicted_sample.take(predicted_rows).take(order),
        truth.center_m.take(truth_rows, axis=0)[:, :2],
        np.searchsorted(truth_rows, truth.sample_start),
        np.asarray(thresholds_m, np.float64),
    )
    return ClassMatches(truth_rows, predicted_rows.take(order), score.take(order), match)


def pair_errors(
    truth: Boxes, truth_rows: I64, predicted: Boxes, predicted_rows: I64, yaw_period: float
) -> F64:
    """(5, P) in the order of `ERRORS`."""
    pairs = truth, truth_rows, predicted, predicted_rows
    return np.array([pair_error(name, *pairs, yaw_period) for name in ERRORS])


def pair_error(
    name: str,
    truth: Boxes,
    truth_rows: I64,
    predicted: Boxes,
    predicted_rows: I64,
    yaw_period: float | F64,
) -> F64:
    """(P,) one error of matched pairs; NaN where a velocity or the true attribute is unknown.

    Both sides must code attributes alike, with 0 for none.
    """
    true = getattr(truth, _COLUMN_OF[name]).take(truth_rows, axis=0)
    found = getattr(predicted, _COLUMN_OF[name]).take(predicted_rows, axis=0)
    with np.errstate(all="ignore"):
        if name == "attr_err":
            return np.where(true == 0, np.nan, true != found)
        if name == "orient_err":
            return angle_between(yaw_of(true), yaw_of(found), yaw_period)
        if name == "scale_err":
            shared = _volume(np.minimum(true, found))
            return 1 - shared / (_volume(true) + _volume(found) - shared)
        distance: F64 = np.sqrt((found[:, 0] - true[:, 0]) ** 2 + (found[:, 1] - true[:, 1]) ** 2)
    return distance


def _volume(size_lwh_m: F64) -> F64:
    length, width, height = size_lwh_m.T
    volume: F64 = width * length * height
    return volume


def curves(
    score: F64, hit_ranks: I64, errors: F64, truth_count: int, *, backfill: bool = False
) -> Curves:
    """Curves of a ranking with (n,) falling scores, hits at `hit_ranks` and their (5, P) errors.

    The devkit counts an error as 0 until the first one that is not NaN. With `backfill`, that
    stretch takes the first known error instead. With no rows of errors, there are no error curves.
    """
    if not len(hit_ranks):
        return Curves(np.zeros(101), np.zeros(101), np.ones((len(ERRORS), 101)))

    ranks, recall, precision = _steps(hit_ranks, len(score), truth_count)
    confidence = np.interp(RECALL, recall, score[ranks], right=0)

    rising_score = score[hit_ranks[::-1]]
    by_score = [
        np.interp(confidence[::-1], rising_score, running_mean(error, backfill)[::-1])[::-1]
        for error in errors
    ]
    return Curves(precision, confidence, np.array(by_score))


def precision_curve(hit_ranks: I64, count: int, truth_count: int) -> F64:
    """(101,) that of `curves` alone, for a ranking of `count` predictions."""
    return _steps(hit_ranks, count, truth_count)[2] if len(hit_ranks) else np.zeros(len(RECALL))


def _steps(hit_ranks: I64, count: int, truth_count: int) -> tuple[I64, F64, F64]:
    # Interpolation reads only the ranks on either side of a step in recall, and the two ends.
    near = np.searchsorted(np.arange(1, len(hit_ranks) + 1) / truth_count, RECALL, side="right")
    steps = hit_ranks[np.minimum(near, len(hit_ranks) - 1)]
    ranks = np.sort(np.concatenate([[0, count - 1], steps, np.maximum(steps - 1, 0)]))
    hits = np.searchsorted(hit_ranks, ranks, side="right")
    recall = hits / truth_count
    return ranks, recall, np.interp(RECALL, recall, hits / (ranks + 1), right=0)


def running_mean(error: F64, backfill: bool) -> F64:
    known = ~np.isnan(error)
    if known.all():
        return np.cumsum(error) / np.arange(1, len(error) + 1)
    if not known.any():
        return np.ones(len(error))
    mean: F64 = np.cumsum(np.where(known, error, 0)) / np.maximum(np.cumsum(known), 1)
    if backfill:
        first = known.argmax()
        mean[:first] = mean[first]
    return mean


def first_scored_point(min_recall: float) -> int:
    return round(100 * min_recall) + 1


def average_precision(curve: Curves, min_recall: float, min_precision: float) -> float:
    return float(area_above_floors(curve.precision, min_recall, min_precision))


def area_above_floors(precision: F64, min_recall: float, min_precision: float) -> F64:
    """AP from (..., 101) precisions."""
    above_floor = np.maximum(precision[..., first_scored_point(min_recall) :] - min_precision, 0)
    area: F64 = above_floor.mean(axis=-1) / (1.0 - min_precision)
    return area


def last_reached_point(confidence: F64) -> I64:
    """Of (..., 101) confidences."""
    return np.asarray(np.where(confidence != 0, np.arange(len(RECALL)), 0).max(axis=-1))


def class_errors(errors: F64, confidence: F64, min_recall: float) -> F64:
    """(..., 5) means of (..., 5, 101) curves from the recall floor to the recall reached, or 1."""
    point, last = np.arange(len(RECALL)), last_reached_point(confidence)[..., None, None]
    counts = (point >= first_scored_point(min_recall)) & (point <= last)
    points = counts.sum(axis=-1)
    return np.where(points > 0, np.where(counts, errors, 0).sum(axis=-1) / np.maximum(points, 1), 1)


def error_scores(errors: ArrayLike) -> F64:
    """0 for NaN: what is absent earns nothing."""
    return np.asarray(np.fmax(1 - np.asarray(errors), 0))


def nd_score(mean_ap: ArrayLike, errors: ArrayLike, mean_ap_weight: float) -> F64:
    """From (...) mAP and (5, ...) mean errors."""
    earned = mean_ap_weight * np.asarray(mean_ap) + error_scores(errors).sum(axis=0)
    return np.asarray(earned / (mean_ap_weight + len(ERRORS)))
