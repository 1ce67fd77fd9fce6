"""Occupancy's figures, if each scene had been there any number of times."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.base.arrays import F64, Array
from roadtest.benchmarks.by_scene import ByScene, Figure, Figures, of_totals
from roadtest.benchmarks.class_counts import totals_of_items
from roadtest.benchmarks.occupancy.protocol import PROTOCOLS, STANDALONE, Measures
from roadtest.metrics.occupancy.counts import RAY_COLUMNS
from roadtest.metrics.occupancy.figures import flow_figures, ray_figures, voxel_figures

if TYPE_CHECKING:
    import polars as pl


def headline(config: Mapping[str, Any]) -> list[Figure]:
    shown = {
        "OccScore": config["flow"],
        "mIoU": config["mask"],
        "RayIoU": config["rays"],
        "mAVE": config["flow"],
    }
    return [Figure(key, key, higher_is_better=key != "mAVE") for key in shown if shown[key]]


def by_scene(items: pl.DataFrame, config: Mapping[str, Any]) -> ByScene:
    protocol = PROTOCOLS[config["protocol"]]
    measures = Measures(protocol, config["mask"], config["rays"], config["flow"])
    return of_counts(*totals_of_items(items, protocol.classes, measures.columns), measures)


def of_counts(scenes: Sequence[str], totals: Array, measures: Measures) -> ByScene:
    """`totals` is (scenes, classes, columns)."""
    return of_totals(scenes, totals, lambda sums: _figures(sums, measures))


def _figures(totals: F64, measures: Measures) -> Figures:
    sums = dict(zip(measures.columns, np.moveaxis(totals, -1, 0)))
    classes = measures.protocol.classes
    figures = voxel_figures(sums, classes) if measures.mask else {}
    if measures.rays:
        figures.update(ray_figures(sums, classes))
    if measures.flow:
        moving = classes[: measures.protocol.moving]
        error_mps, matched = sums["flow_error_mps"], sums["rays_matched_2m"]
        figures.update(flow_figures(figures["RayIoU"], error_mps, matched, moving))
        sums = {name: sums[STANDALONE + name] for name in RAY_COLUMNS}
        other = ray_figures(sums, classes)
        error_mps, rays = sums["all_flow_error_mps"], sums["all_rays"]
        other.update(flow_figures(other["RayIoU"], error_mps, rays, moving))
        figures.update((STANDALONE + key, other[key]) for key in other if "/" not in key)
    return dict(sorted(figures.items(), key=lambda figure: "/" in figure[0]))
