"""The figures of lidar segmentation, from points that are right and wrong in each scene."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.base.arrays import F64
from roadtest.benchmarks.by_scene import ByScene, Figure, Figures, of_totals
from roadtest.benchmarks.class_counts import totals_of_items
from roadtest.benchmarks.lidarseg.classes import CLASSES
from roadtest.metrics.point_classes import POINT_COUNTS, mean_where

if TYPE_CHECKING:
    import polars as pl


def headline(config: Mapping[str, Any]) -> list[Figure]:
    return [Figure("miou", "mIoU"), Figure("freq_weighted_iou", "fwIoU")]


def by_scene(items: pl.DataFrame, config: Mapping[str, Any]) -> ByScene:
    return of_totals(*totals_of_items(items, CLASSES, POINT_COUNTS), figures)


def figures(sums: F64) -> Figures:
    """From (R, 16, 3) sums. A class that is neither true nor predicted is left out."""
    right, true_points = sums[..., 0], sums[..., 0] + sums[..., 2]
    iou = right / sums.sum(axis=-1).astype(np.float32)  # The devkit rounds the union so.
    return {
        "miou": mean_where(iou, ~np.isnan(iou)),
        "freq_weighted_iou": np.nansum(true_points * iou, axis=1) / true_points.sum(axis=1),
        **{f"{name}/iou": values for name, values in zip(CLASSES, iou.T)},
    }
