"""Pseudo-simulation: how much each second-stage start counts."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import F64

_VARIANCE_M2, _LEAST_TOTAL = 0.1, 1e-8


def start_weights(end_m: F64, starts_m: F64) -> F64:
    """Gaussian in the distance from the plan's (2,) end to (N, 2) starts; equal if all are far."""
    weights: F64 = np.exp(-((starts_m - end_m) ** 2).sum(axis=1) / (2 * _VARIANCE_M2))
    total = weights.sum()
    return weights / total if total > _LEAST_TOTAL else np.full(len(weights), 1 / len(weights))
