"""The panoptic figures, from counts that add up over scenes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.base.arrays import F64
from roadtest.benchmarks.by_scene import ByScene, Figure, Figures, of_totals
from roadtest.benchmarks.class_counts import totals_of_items
from roadtest.benchmarks.lidarseg.classes import CLASSES, THINGS
from roadtest.metrics.panoptic import SEGMENT_COUNTS, TRACK_COUNTS
from roadtest.metrics.point_classes import mean_where

if TYPE_CHECKING:
    import polars as pl

# The devkit's names, in its order.
SEGMENTATION = {"pq": "PQ", "sq": "SQ", "rq": "RQ", "miou": "mIoU", "pq_dagger": "PQ_dagger"}
TRACKING = {
    "pat": "PAT",
    "tracking_pq": "PQ",
    "tq": "TQ",
    "ptq": "PTQ",
    "sptq": "sPTQ",
    "lstq": "LSTQ",
    "miou": "mIoU",
    "s_assoc": "S_assoc",
    "motsa": "MOTSA",
    "smotsa": "sMOTSA",
    "motsp": "MOTSP",
    "ptq_dagger": "PTQ_dagger",
}
_THING = np.arange(len(CLASSES)) < len(THINGS)


def headline(config: Mapping[str, Any]) -> list[Figure]:
    keys = ("pat", "pq", "tq", "ptq", "lstq", "miou") if _tracks(config) else SEGMENTATION
    return [Figure(key, (SEGMENTATION | TRACKING)[key]) for key in keys]


def columns(config: Mapping[str, Any]) -> tuple[str, ...]:
    return SEGMENT_COUNTS + TRACK_COUNTS * _tracks(config)


def by_scene(items: pl.DataFrame, config: Mapping[str, Any]) -> ByScene:
    return of_totals(*totals_of_items(items, CLASSES, columns(config)), figures)


def figures(sums: F64) -> Figures:
    """From (R, 16, K) sums. As in the devkit, a class that is absent scores 0."""
    counts = dict(zip(SEGMENT_COUNTS + TRACK_COUNTS, np.moveaxis(sums, -1, 0)))
    tp, points = counts["tp"], counts["points_tp"] + counts["points_fp"] + counts["points_fn"]
    segments, iou = tp + (counts["fp"] + counts["fn"]) / 2, _share(counts["points_tp"], points)
    sq, rq = _share(counts["iou_sum"], tp), _share(tp, segments)
    by_class = {"pq": sq * rq, "sq": sq, "rq": rq}
    overall = {key: values.mean(axis=1) for key, values in by_class.items()} | {
        "miou": iou.mean(axis=1),
        "pq_dagger": np.where(_THING, sq * rq, iou).mean(axis=1),
        "pq_present": mean_where(sq * rq, segments > 0),
    }
    by_class["iou"] = iou
    if "tracks" in counts:
        tracking, tracking_by_class = _tracking(counts, segments, iou)
        overall, by_class = overall | tracking, by_class | tracking_by_class
    return overall | {
        f"{name}/{key}": values[:, at]
        for at, name in enumerate(CLASSES)
        for key, values in by_class.items()
        if at < values.shape[1]
    }


def _tracking(counts: Figures, segments: F64, iou: F64) -> tuple[Figures, Figures]:
    """Overall and by class. Without any track, what depends on tracks is NaN."""
    tp, fp, overlap, switches = (
        counts[key] for key in ("tp", "fp", "iou_sum_float32", "id_switches")
    )
    true, tracks = tp + counts["fn"], counts["tracks"].sum(axis=1)
    pq, ptq = _share(overlap, segments), _share(overlap - switches, segments)
    sptq = _share(overlap - counts["switch_iou_sum"], segments)
    things = (true > 0) & _THING
    overall = {
        "tracking_pq": pq.mean(axis=1),
        "ptq": mean_where(ptq, true > 0),
        "sptq": mean_where(sptq, true > 0),
        "motsa": mean_where((tp - fp - switches) / true, things),
        "smotsa": mean_where((overlap - fp - switches) / true, things),
        "motsp": mean_where(_share(overlap, tp), things),
        "ptq_dagger": np.where(_THING, ptq, iou).mean(axis=1),
    }
    for ending in ("", "_corrected"):
        tq, assoc = (counts[key + ending].sum(axis=1) / tracks for key in ("tq_sum", "assoc_sum"))
        overall |= {
            f"pat{ending}": _harmonic(pq.mean(axis=1), tq),
            f"tq{ending}": tq,
            f"lstq{ending}": np.sqrt(assoc * iou.mean(axis=1)),
            f"s_assoc{ending}": assoc,
        }
    tq = (counts["tq_sum"] / counts["tracks"])[:, _THING]
    return overall, {"ptq": ptq, "sptq": sptq, "tq": tq, "pat": _harmonic(pq[:, _THING], tq)}


def _share(part: F64, whole: F64) -> F64:
    return np.where(whole == 0, 0.0, part / whole)


def _harmonic(one: F64, other: F64) -> F64:
    return _share(2 * one * other, one + other)


def _tracks(config: Mapping[str, Any]) -> bool:
    return bool(config["task"] == "tracking")
