"""COCO's curves from matches, and its twelve figures from curves."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from roadtest.base.arrays import F64, I64, Array, Mask, known_mean

IOUS, RECALLS = np.linspace(0.5, 0.95, 10), np.linspace(0, 1, 101)
SIZES = {"all": (0, 1e10), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
AT_IOUS = {"ap": slice(None), "ap50": slice(0, 1), "ap75": slice(5, 6)}
MOST_DETECTIONS = (1, 10, 100)
_EPSILON = np.spacing(1)


def curves(found: Mask, ignored: Mask) -> Callable[[I64, I64], tuple[F64, F64]]:
    """For (10, N) detections of one class, best first.

    The function takes (R, N) how often each counts, and (R,) how many truths there are. It gives
    the (R, 10, 101) precision and the (R, 10) recall, which are NaN without any truth.
    """
    hits, skips = ([np.flatnonzero(row) for row in rows] for rows in (found & ~ignored, ignored))
    skips_before = [np.searchsorted(skip, hit) for hit, skip in zip(hits, skips)]

    def weighted(weights: I64, truths: I64) -> tuple[F64, F64]:
        count, total = len(truths), np.maximum(truths, 1)[:, None]
        precision, recall = np.zeros((count, len(IOUS), len(RECALLS))), np.zeros((count, len(IOUS)))
        needed = (RECALLS * total).astype(np.int64)  # The fewest hits that reach each recall.
        needed += needed / total < RECALLS
        seen = weights.cumsum(axis=1)
        row, apart = np.arange(count)[:, None], total.max() + seen.max(initial=0) + 1
        for at, (hit, skip, before) in enumerate(zip(hits, skips, skips_before)):
            if not len(hit):
                continue
            right, counted = weights.take(hit, axis=1).cumsum(axis=1), seen.take(hit, axis=1)
            if len(skip):
                counted -= np.pad(weights[:, skip].cumsum(axis=1), ((0, 0), (1, 0)))[:, before]
            # All rows are searched as one. Each ends with a 0, for recalls that it does not reach.
            first = (right + row * apart).ravel().searchsorted(needed + row * apart) + row
            shares = np.zeros((count, len(hit) + 1))
            np.divide(right, counted + _EPSILON, out=shares[:, :-1])
            best = np.maximum.reduceat(shares.ravel(), first.ravel()).reshape(first.shape)
            precision[:, at] = np.maximum.accumulate(best[:, ::-1], axis=1)[:, ::-1]
            recall[:, at] = right[:, -1] / total[:, 0]
        precision[truths == 0] = recall[truths == 0] = np.nan
        return precision, recall

    return weighted


def mean_of(values: Array) -> float:
    return float(known_mean(values.ravel()))


def average_precisions(precision: F64) -> dict[str, float]:
    """Of (10, 101, ...) curves."""
    return {name: mean_of(precision[ious]) for name, ious in AT_IOUS.items()}


def summary(precision: F64, recall: F64) -> dict[str, float]:
    """In COCO's order. The last two axes are `SIZES` and `MOST_DETECTIONS`."""
    sizes = list(enumerate(SIZES))[1:]
    return {
        **average_precisions(precision[..., 0, -1]),
        **{f"ap_{size}": mean_of(precision[..., at, -1]) for at, size in sizes},
        **{f"ar{most}": mean_of(recall[..., 0, at]) for at, most in enumerate(MOST_DETECTIONS)},
        **{f"ar_{size}": mean_of(recall[..., at, -1]) for at, size in sizes},
    }
