"""CDS and mAP with logs repeated. Matches lie within a sweep, so they stay as they are."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from roadtest.base.arrays import F64, I64
from roadtest.benchmarks.av2_detection.protocol import Av2Protocol
from roadtest.benchmarks.by_scene import ByScene, Figure, Figures
from roadtest.benchmarks.item_columns import codes_of, numbers_of
from roadtest.metrics.av2_detection import (
    ERRORS,
    class_figures,
    envelope_precision,
    rank_earlier_first,
)
from roadtest.metrics.repeated_ranking import Ranking


def headline(config: dict[str, Any]) -> list[Figure]:
    errors = (
        Figure(k, title, False, title == "ASE") for k, title in zip(ERRORS, ["ATE", "ASE", "AOE"])
    )
    return [Figure("cds", "CDS"), Figure("mean_ap", "mAP"), *errors]


def by_scene(items: pl.DataFrame, config: dict[str, Any]) -> ByScene:
    protocol = Av2Protocol.of_config(config)
    log, logs = codes_of(items["log_id"])
    label, names = codes_of(items["category"])
    label[items["removed"].is_not_null().to_numpy()] = -1
    is_truth, score = (items["source"] == "truth").to_numpy(), items["score"].to_numpy()
    errors = numbers_of(items, *ERRORS)

    def scorer(name: str) -> Callable[[I64], F64]:
        """From the counts of one resample to the class's AP, errors and CDS."""
        rows = np.flatnonzero(label == names.index(name)) if name in names else np.empty(0, int)
        truth = np.bincount(log[rows[is_truth[rows]]], minlength=len(logs))
        rows = rows[~is_truth[rows]]
        rows = rows[rank_earlier_first(score[rows])]
        ranking, distance_m = Ranking(score[rows], log[rows]), errors[rows, 0]
        hit_ranks = [np.flatnonzero(distance_m < m) for m in protocol.affinity_thresholds_m]
        true = rows[distance_m < protocol.tp_threshold_m]
        sums = np.array([np.bincount(log[true], e, len(logs)) for e in (*errors[true].T, None)])

        def of_resample(counts: I64) -> F64:
            ranks, count = ranking.all_ranks(counts, hit_ranks)
            ap = np.mean([envelope_precision(each, count, int(truth @ counts)) for each in ranks])
            totals = (sums * counts).sum(axis=1)
            return class_figures(float(ap), totals[:-1], totals[-1], protocol.tp_threshold_m)

        return of_resample

    scorers = [scorer(name) for name in protocol.classes]

    def figures(counts: I64) -> Figures:
        table = np.array([[of_class(row) for row in counts] for of_class in scorers])
        means = dict(zip(["mean_ap", *ERRORS, "cds"], table.mean(axis=0).T))
        return means | {f"{name}/cds": own[:, -1] for name, own in zip(protocol.classes, table)}

    return ByScene(logs, figures, "log")
