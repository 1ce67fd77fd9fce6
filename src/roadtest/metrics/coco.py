"""COCO's curves from matches, and its twelve figures from curves."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from roadtest.base.arrays import F64, Array, Mask, known_mean

IOUS, RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
SIZES = {"all": (0, 1e10), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
MOST_DETECTIONS = (1, 10, 100)
_EPSILON = np.spacing(1)


def curves(found: Mask, ignored: Mask) -> Callable[[Array, float], tuple[F64, F64]]:
    """For (10, N) detections of one class, best first.

    The function takes how often each counts, and how many truths there are. It gives the
    (10, 101) precision and the (10,) recall, which are NaN without any truth.
    """
    hits, skips = ([np.flatnonzero(row) for row in rows] for rows in (found & ~ignored, ignored))
    skips_before = [np.searchsorted(skip, hit) for hit, skip in zip(hits, skips)]

    def weighted(weights: Array, truths: float) -> tuple[F64, F64]:
        precision, recall = np.zeros((len(IOUS), len(RECALLS))), np.zeros(len(IOUS))
        if not truths:
            return precision + np.nan, recall + np.nan
        seen = weights.cumsum()
        for at, (hit, skip, before) in enumerate(zip(hits, skips, skips_before)):
            if not len(hit):
                continue
            right, counted = weights.take(hit).cumsum(), seen.take(hit)
            if len(skip):
                counted -= np.append(0, weights[skip].cumsum())[before]
            first = (right / truths).searchsorted(RECALLS)
            first = first[first < len(hit)]
            best = np.maximum.reduceat(right / (counted + _EPSILON), first)
            precision[at, : len(first)] = np.maximum.accumulate(best[::-1])[::-1]
            recall[at] = right[-1] / truths
        return precision, recall

    return weighted


def mean_of(values: Array) -> float:
    return float(known_mean(values.ravel()))


def average_precisions(precision: F64) -> dict[str, float]:
    """Of (10, 101, ...) curves."""
    parts = {"ap": precision, "ap50": precision[0], "ap75": precision[5]}
    return {name: mean_of(part) for name, part in parts.items()}


def summary(precision: F64, recall: F64) -> dict[str, float]:
    """In COCO's order. The last two axes are `SIZES` and `MOST_DETECTIONS`."""
    sizes = list(enumerate(SIZES))[1:]
    return {
        **average_precisions(precision[..., 0, -1]),
        **{f"ap_{size}": mean_of(precision[..., at, -1]) for at, size in sizes},
        **{f"ar{most}": mean_of(recall[..., 0, at]) for at, most in enumerate(MOST_DETECTIONS)},
        **{f"ar_{size}": mean_of(recall[..., at, -1]) for at, size in sizes},
    }
