"""Late fusion: 2D detections confirm, rename or cast doubt on lidar boxes, and never add one."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from roadtest.base.arrays import F64, I32
from roadtest.fusion.pairing import Pairing
from roadtest.model.boxes import Boxes

_KNEE = 0.999


def rescored(
    lidar: Boxes,
    pairing: Pairing,
    image_label: I32,
    image_score: F64,
    *,
    weight: F64,
    prior: F64,
    unpaired_factor: float,
    raw_scores: bool = False,
) -> Boxes:
    """The same boxes with new scores and classes. `weight` and `prior` have an entry per class.

    The 2D boxes have (M,) labels into `lidar.classes`, and all scores lie from 0 to 1. With a
    weight above 1, a raw score can be as large as the weight.
    """
    rows = pairing.lidar_row
    new_label, new_score = image_label[pairing.image_row], image_score[pairing.image_row]
    same = np.flatnonzero(new_label == lidar.label[rows])
    agreed = new_label[same]
    new_score[same] = _posterior(
        weight[agreed] * new_score[same], lidar.score[rows[same]], prior[agreed]
    )
    # The best image decides, and of equal ones the first.
    best = np.full(len(lidar), -np.inf)
    np.maximum.at(best, rows, new_score)
    winners = np.flatnonzero(new_score == best[rows])
    paired, first = np.unique(rows[winners], return_index=True)
    score = np.where(pairing.seen, unpaired_factor * lidar.score, lidar.score)
    label = lidar.label.copy()
    score[paired], label[paired] = best[paired], new_label[winners[first]]
    if not raw_scores:
        # Clipping would tie the best boxes. This keeps each class's order, and so its AP.
        high = np.flatnonzero((score > _KNEE) & (weight > 1)[label])
        share = (score[high] - _KNEE) / (weight[label[high]] - _KNEE)
        score[high] = np.minimum(_KNEE + (1 - _KNEE) * share, 1)
    return replace(lidar, score=score, label=label)


def _posterior(camera: F64, lidar: F64, prior: F64) -> F64:
    """Bayes' rule for two independent witnesses."""
    # With `camera` above 1 the rule has a pole below the prior, and is negative beyond it.
    lidar = np.where(camera > 1, np.maximum(lidar, prior), lidar)
    present = camera * lidar / prior
    total = present + (1 - camera) * (1 - lidar) / (1 - prior)
    fused: F64 = np.divide(present, total, out=lidar, where=total > 0)
    return fused
