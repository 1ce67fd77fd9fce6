"""AP if each scene's detections and truths were there several times."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.base.arrays import I64
from roadtest.benchmarks.by_scene import ByScene, Figure, Figures
from roadtest.metrics.coco import IOUS, average_precisions, curves, mean_of

if TYPE_CHECKING:
    import polars as pl

BITS = 1 << np.arange(len(IOUS))[:, None]  # Of the items' `found` and `ignored`, from IoU 0.5 up.


def headline(config: Mapping[str, Any]) -> list[Figure]:
    return [
        Figure(f"{kind}_{key}", f"{kind.capitalize()} {key.upper()}")
        for kind in config["kinds"]
        for key in ("ap", "ap50", "ap75")
    ]


def by_scene(items: pl.DataFrame, config: Mapping[str, Any]) -> ByScene:
    from roadtest.benchmarks.item_columns import codes_of

    scene, scenes = codes_of(items["scene"])
    score, found, ignored = (items[name].to_numpy() for name in ("score", "found", "ignored"))
    is_truth = (items["source"] == "truth").to_numpy()
    groups = {}
    for name in config["classes"]:
        own = (items["class"] == name).to_numpy()
        truths = np.bincount(scene[own & is_truth & (ignored == 0)], minlength=len(scenes))
        for kind in config["kinds"]:
            rows = np.flatnonzero(own & (items["source"] == kind).to_numpy())
            rows = rows[np.argsort(-score[rows], kind="stable")]
            weighted = curves((found[rows] & BITS) > 0, (ignored[rows] & BITS) > 0)
            groups[kind, name] = (weighted, scene[rows], truths)

    def of_counts(count: I64) -> dict[str, float]:
        figures = {}
        for kind in config["kinds"]:
            parts = {name: groups[kind, name] for name in config["classes"]}
            precision = {n: f(count[own], (count * t).sum())[0] for n, (f, own, t) in parts.items()}
            whole = average_precisions(np.stack(list(precision.values()), axis=-1))
            figures.update({f"{kind}_{key}": value for key, value in whole.items()})
            figures.update({f"{n}/{kind}_ap": mean_of(each) for n, each in precision.items()})
        return figures

    def figures(counts: I64) -> Figures:
        rows = [of_counts(count) for count in counts]
        return {key: np.array([row[key] for row in rows]) for key in rows[0]}

    return ByScene(scenes, figures)
