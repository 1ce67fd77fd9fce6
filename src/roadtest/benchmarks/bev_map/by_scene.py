"""IoU for each layer if each scene had been there some number of times."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.base.arrays import F64
from roadtest.benchmarks.by_scene import ByScene, Figure, Figures, of_totals
from roadtest.benchmarks.class_counts import totals_of_items

if TYPE_CHECKING:
    import polars as pl

THRESHOLDS = (0.35, 0.4, 0.45, 0.5, 0.55, 0.6, 0.65)
COUNTS = [f"{name}@{limit:.2f}" for name in ("intersection", "union") for limit in THRESHOLDS]


def headline(config: Mapping[str, Any]) -> list[Figure]:
    return [Figure("mean_iou", "mIoU"), Figure("mean_iou@0.50", "mIoU at 0.5")]


def by_scene(items: pl.DataFrame, config: Mapping[str, Any]) -> ByScene:
    layers = config["classes"]
    return of_counts(*totals_of_items(items, layers, COUNTS), layers)


def of_counts(scenes: Sequence[str], totals: F64, layers: Sequence[str]) -> ByScene:
    """`totals` is (scenes, layers, `COUNTS`)."""

    def figures(sums: F64) -> Figures:
        intersection, union = np.split(sums.T, 2)
        iou = intersection / (union + 1e-7)  # As BEVFusion: a layer without any pixel counts as 0.
        iou = np.concatenate([iou.max(axis=0, keepdims=True), iou])
        ends = ["", *(f"@{limit:.2f}" for limit in THRESHOLDS)]
        found = {f"mean_iou{end}": values.mean(axis=0) for end, values in zip(ends, iou)}
        for at, name in enumerate(layers):
            found |= {f"{name}/iou{end}": values[at] for end, values in zip(ends, iou)}
        return found

    return of_totals(scenes, totals, figures)
