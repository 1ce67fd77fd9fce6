"""NDS and mAP with scenes repeated. Matches lie within a sample, so they stay as they are."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from roadtest.base.arrays import F64, I32, I64, known_mean
from roadtest.benchmarks.by_scene import ByScene, Figure, Figures
from roadtest.benchmarks.detection.evaluation import scored_errors, yaw_periods
from roadtest.benchmarks.detection.protocol import DetectionProtocol
from roadtest.benchmarks.item_columns import boxes_of, codes_of
from roadtest.kernels.matching import rank_by_score
from roadtest.metrics.detection import (
    ERRORS,
    area_above_floors,
    class_errors,
    nd_score,
    pair_errors,
)
from roadtest.metrics.hierarchy import NEVER, group_labels
from roadtest.metrics.repeated_ranking import Ranking, count_of, error_curves, steps_of
from roadtest.model.taxonomy import ALL

_ERROR_TITLES = dict(zip(ERRORS, ["mATE", "mASE", "mAOE", "mAVE", "mAAE"]))
_FRACTIONS = ("scale_err", "attr_err")


@dataclass(frozen=True, eq=False)
class _Class:
    truth_scene: I32
    ranking: Ranking
    hit_ranks: list[I64]  # At each threshold.
    hits: Ranking  # At the threshold of the errors.
    errors: F64  # (5, hits)
    # For each level above 0 and each threshold: the ranking without what is excused, and its hits.
    levels: list[list[tuple[Ranking, I64]]]


def headline(config: dict[str, Any]) -> list[Figure]:
    protocol = DetectionProtocol.of_config(config)
    if not protocol.long_tailed:
        errors = (
            Figure(key, title, False, key in _FRACTIONS) for key, title in _ERROR_TITLES.items()
        )
        return [Figure("nd_score", "NDS"), Figure("mean_ap", "mAP"), *errors]
    groups = [name for name in group_labels(protocol.classes, protocol.groups) if name != ALL]
    return [
        Figure("mean_ap", "mAP"),
        *(Figure(f"{name}/ap@lca0", f"{name} AP") for name in groups),
        *(Figure(f"{ALL}/ap@lca{n}", f"mAP at LCA {n}") for n in protocol.lca_levels[1:]),
        Figure("nd_score", "NDS"),
    ]


def by_scene(items: pl.DataFrame, config: dict[str, Any]) -> ByScene:
    protocol = DetectionProtocol.of_config(config)
    scene, scenes = codes_of(items["scene"])
    label, names = codes_of(items["class"])
    label[items["removed"].is_not_null().to_numpy()] = -1
    is_truth, score = (items["source"] == "truth").to_numpy(), items["score"].to_numpy()
    matches = [items[f"match@{limit}"].fill_null(-1).to_numpy() for limit in protocol.dist_ths]
    excusing = protocol.lca_levels[1:] if protocol.metric_type == "hierarchy" else ()
    excused = [
        items[f"excused@{limit}"].fill_null(NEVER).to_numpy()
        for limit in (protocol.dist_ths if excusing else ())
    ]
    at_tp = protocol.dist_ths.index(protocol.dist_th_tp)

    def of_class(name: str, yaw_period: float) -> _Class:
        rows = np.flatnonzero(label == names.index(name))
        truth_rows, rows = rows[is_truth[rows]], rows[~is_truth[rows]]
        rows = rows[rank_by_score(score[rows])]
        is_hit = [match[rows] >= 0 for match in matches]
        hits = rows[is_hit[at_tp]]
        each = np.arange(len(hits))
        pairs = boxes_of(items[matches[at_tp][hits]]), each, boxes_of(items[hits]), each

        def without_excused(level: int, at: int) -> tuple[Ranking, I64]:
            stays = excused[at][rows] > level
            return Ranking(score[rows[stays]], scene[rows[stays]]), is_hit[at][stays].nonzero()[0]

        return _Class(
            scene[truth_rows],
            Ranking(score[rows], scene[rows]),
            [np.flatnonzero(hit) for hit in is_hit],
            Ranking(score[hits], scene[hits]),
            pair_errors(*pairs, yaw_period),
            [[without_excused(level, at) for at in range(len(matches))] for level in excusing],
        )

    classes = list(map(of_class, protocol.classes, yaw_periods(protocol)))
    return ByScene(scenes, lambda counts: _figures(classes, protocol, counts))


def _figures(classes: list[_Class], protocol: DetectionProtocol, counts: I64) -> Figures:
    weights = np.ascontiguousarray(counts.T, np.float64)
    scored = [_score(each, protocol, weights) for each in classes]
    aps, errors = (np.array(part) for part in zip(*scored))  # (C, L, R) and (C, 5, R)
    mean_errors = known_mean(np.where(scored_errors(protocol)[..., None], errors, np.nan))
    mean_ap = aps[:, 0].mean(axis=0)
    figures = {
        "nd_score": nd_score(mean_ap, mean_errors, protocol.mean_ap_weight),
        "mean_ap": mean_ap,
        **dict(zip(ERRORS, mean_errors)),
        **{f"{name}/ap": ap[0] for name, ap in zip(protocol.classes, aps)},
    }
    if protocol.long_tailed:
        for group, labels in group_labels(protocol.classes, protocol.groups).items():
            by_level = aps[labels].mean(axis=0)
            for at, level in enumerate(protocol.lca_levels):
                figures[f"{group}/ap@lca{level}"] = by_level[min(at, len(by_level) - 1)]
    return figures


def _score(own: _Class, protocol: DetectionProtocol, weights: F64) -> tuple[F64, F64]:
    """(L, R) AP and (5, R) errors."""
    truth = count_of(own.truth_scene, weights)
    steps = steps_of(own.ranking, weights, own.hit_ranks, truth)
    by_level = [
        steps,
        *(
            [steps_of(ranking, weights, [hits], truth)[0] for ranking, hits in level]
            for level in own.levels
        ),
    ]
    precision = np.array([[each.precision() for each in level] for level in by_level])
    aps = area_above_floors(precision, protocol.min_recall, protocol.min_precision).mean(axis=1)

    at_tp = steps[protocol.dist_ths.index(protocol.dist_th_tp)]
    confidence = at_tp.confidence(own.ranking, weights)
    curves = error_curves(own.hits, own.errors, weights, confidence)
    return aps, class_errors(curves, confidence, protocol.min_recall).T
