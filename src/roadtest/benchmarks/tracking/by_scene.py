"""AMOTA and HOTA with scenes repeated. Each resample has its own thresholds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from roadtest.base.arrays import F64, I64, coded, known_mean
from roadtest.benchmarks.by_scene import ByScene, Figure, Figures
from roadtest.benchmarks.item_columns import codes_of, numbers_of
from roadtest.benchmarks.tracking.evaluation import hota_of_class, recalls_of
from roadtest.benchmarks.tracking.protocol import TrackingProtocol
from roadtest.metrics.repeated_ranking import count_of
from roadtest.metrics.tracking import clear, hota
from roadtest.metrics.tracking.repeated import RepeatedScenes
from roadtest.metrics.tracking.tracks import Timeline, TrackBoxes

_FIGURES = [
    *(Figure("amota", "AMOTA"), Figure("amotp", "AMOTP", False)),
    *(Figure("mota", "MOTA"), Figure("hota", "HOTA")),
]


def headline(config: dict[str, Any]) -> list[Figure]:
    return _FIGURES


def by_scene(items: pl.DataFrame, config: dict[str, Any]) -> ByScene:
    protocol = TrackingProtocol.of_config(config)
    (scene, scenes), (label, names) = codes_of(items["scene"]), codes_of(items["class"])
    is_truth = (items["source"] == "truth").to_numpy()
    # Frames and scenes without a box count nothing, and are left out.
    _, first, frame = np.unique(items["frame"].to_numpy(), True, True)
    frame_scene, scene_order = coded(scene[first].tolist() or [0])
    frames = np.arange(len(frame_scene))
    timeline = Timeline(frames, frame_scene, frames.astype(np.float64))
    ids, id_names = codes_of(items["track_id"])
    track = np.unique(scene.astype(np.int64) * len(id_names) + ids, return_inverse=True)[1]
    columns = numbers_of(items, "x_m", "y_m"), items["score"].to_numpy(), np.arange(len(items))
    boxes = TrackBoxes(frame, track, label, *columns, items["interpolated"].to_numpy())

    def scorer(name: str) -> Callable[[F64], F64]:
        own = label == names.index(name)
        truth, predicted = (boxes.take(np.flatnonzero(own & of)) for of in (is_truth, ~is_truth))
        return _scorer(truth, predicted, timeline, protocol, config.get("hota_min_score"))

    scorers = [scorer(name) for name in protocol.classes]

    def figures(counts: I64) -> Figures:
        weights = np.ascontiguousarray(counts.T[list(scene_order)], np.float64)
        table = np.array([of_class(weights) for of_class in scorers])  # (C, figures, R)
        by_class = {f"{name}/amota": own[0] for name, own in zip(protocol.classes, table)}
        return dict(zip((figure.key for figure in _FIGURES), known_mean(table))) | by_class

    return ByScene(scenes, figures)


def _scorer(
    truth: TrackBoxes,
    predicted: TrackBoxes,
    timeline: Timeline,
    protocol: TrackingProtocol,
    hota_min_score: float | None,
) -> Callable[[F64], F64]:
    """From (scenes, R) weights to the class's (figures, R), NaN where it has no truth."""
    repeated = RepeatedScenes(truth, predicted, timeline, protocol.dist_th_tp)
    hota_counts = hota_of_class(truth, predicted, timeline, hota_min_score, repeated.has_twins)
    worst = protocol.metric_worst

    def of_class(weights: F64) -> F64:
        thresholds = repeated.thresholds(weights, recalls_of(protocol))
        curves = clear.figures(repeated.counts(weights, thresholds), protocol.frame_s)
        for name in ("motar", "motp", "mota"):
            curves[name][np.isnan(thresholds).all(axis=1)] = worst[name]
        mota = np.fmax.reduce(curves["mota"], axis=1)
        higher_order = np.full(len(mota), np.nan)
        if hota_counts is not None:
            totals = np.einsum("sr,s...->r...", weights, hota_counts)
            higher_order = hota.hota_figures(totals)["hota"].mean(axis=1)
        table = [*clear.over_recalls(curves, worst).values(), mota, higher_order]
        return np.where(count_of(repeated.truth_scene, weights).T > 0, table, np.nan)

    return of_class
