"""AP if each scene's detections and truths were there several times."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.base.arrays import F64, I64, known_mean
from roadtest.benchmarks.by_scene import ByScene, Figure, Figures
from roadtest.metrics.coco import AT_IOUS, IOUS, curves

if TYPE_CHECKING:
    import polars as pl

BITS = 1 << np.arange(len(IOUS))[:, None]  # Of the items' `found` and `ignored`, from IoU 0.5 up.
_CELLS = 1 << 17  # Resamples times detections at once: they fit the processor's cache.


def headline(config: Mapping[str, Any]) -> list[Figure]:
    return [
        Figure(f"{kind}_{key}", f"{kind.capitalize()} {key.upper()}")
        for kind in config["kinds"]
        for key in AT_IOUS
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

    def class_aps(kind: str, name: str, counts: I64) -> F64:
        """(R, 10)"""
        weighted, scene, truths = groups[kind, name]
        step = max(_CELLS // (len(scene) + 1), 1)
        parts = (counts[first : first + step] for first in range(0, len(counts), step))
        return np.vstack([weighted(c.take(scene, axis=1), c @ truths)[0].mean(-1) for c in parts])

    def figures(counts: I64) -> Figures:
        found: Figures = {}
        for kind in config["kinds"]:
            aps = np.array([class_aps(kind, name, counts) for name in config["classes"]])
            means = known_mean(aps)
            found |= {f"{kind}_{key}": means[:, at].mean(axis=1) for key, at in AT_IOUS.items()}
            found |= {f"{n}/{kind}_ap": ap.mean(axis=1) for n, ap in zip(config["classes"], aps)}
        return found

    return ByScene(scenes, figures)
