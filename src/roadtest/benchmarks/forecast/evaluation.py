"""Forecasts and their truth become a column for each figure and each way to group targets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roadtest.base.arrays import F64, I64, Array, Mask, as_array, group_of_rows
from roadtest.base.errors import InputError
from roadtest.benchmarks.forecast.protocol import AV2, ForecastProtocol, protocol_named
from roadtest.benchmarks.forecast.truth import Truth, texts
from roadtest.metrics.forecast import (
    MISS_M,
    best_of,
    collisions,
    mode_errors,
    ranking,
    world_errors,
)
from roadtest.metrics.forecast_groups import (
    DIFFICULTIES,
    TRAJECTORY_TYPES,
    difficulties,
    kalman_errors,
    trajectory_types,
)
from roadtest.mining.tags import TAGS

Columns = dict[str, Array]


def forecast_errors(
    forecast_m: ArrayLike,
    probability: ArrayLike,
    truth_m: ArrayLike,
    valid: ArrayLike | None = None,
    *,
    protocol: str = "unitraj",
) -> dict[str, F64]:
    """Each figure for each of N targets, from (N, K, T, 2) modes and (N, T, 2) truth in one frame.

    `probability` is (N, K) and is used as given. `valid` is (N, T). No dataset is needed.
    """
    chosen = protocol_named(protocol)
    modes_m, shares, real_m = (
        np.asarray(as_array(x), float) for x in (forecast_m, probability, truth_m)
    )
    known = np.ones(real_m.shape[:-1], bool) if valid is None else as_array(valid).astype(bool)
    count, modes, steps = (*modes_m.shape, 0, 0, 0)[:3]
    shapes = [each.shape for each in (modes_m, shares, real_m, known)]
    wanted = [(count, modes, steps, 2), (count, modes), (count, steps, 2), (count, steps)]
    if shapes != wanted or not 1 <= modes <= chosen.most_modes or not steps:
        raise InputError(
            f"The shapes are {', '.join(map(str, shapes))}. Give (N, K, T, 2) forecasts with K of "
            f"1 to {chosen.most_modes}, (N, K) probabilities, (N, T, 2) truth and (N, T) validity."
        )
    sound = np.isfinite(modes_m).all(axis=(1, 2, 3)) & np.isfinite(shares).all(axis=1)
    sound &= known.any(axis=1) & (np.isfinite(real_m).all(axis=2) | ~known).all(axis=1)
    if not sound.all():
        raise InputError(
            f"Target {sound.argmin()} has a number that is not finite, or no valid step. Drop it."
        )
    return figures_of(chosen, modes_m, shares, real_m, known)


def figures_of(
    protocol: ForecastProtocol, position_m: F64, probability: F64, truth_m: F64, valid: Mask
) -> Columns:
    modes = mode_errors(position_m, probability, truth_m, valid)
    ranked = modes.take(ranking(probability, protocol.rule))
    found = {
        f"{name}_{count}": values
        for count in protocol.counts
        for name, values in best_of(ranked, count, protocol.rule).items()
    }
    return {name: found[name] for name in protocol.figures if name in found}


def world_figures(position_m: F64, probability: F64, truth: Truth, start: I64) -> Columns:
    """Argoverse 2's joint figures for scenarios whose actors are in a row.

    The kth likeliest modes of the actors make a world. A figure of worlds stands at each
    scenario's first actor, and one of actors at each, for the world that ends best.
    """
    order = ranking(probability, AV2.rule)
    actors = mode_errors(position_m, probability, truth.future_m, truth.valid).take(order)
    worlds, columns = world_errors(actors, start), {}
    for count in AV2.counts[::-1]:
        found = best_of(worlds, count, AV2.rule)
        for name in ("brier_fde", "min_ade", "min_fde")[count == 1 :]:
            columns[f"world_{name}_{count}"] = np.full(len(truth), np.nan)
            columns[f"world_{name}_{count}"][start[:-1]] = found[name]
    best = np.arange(len(truth)), np.nanargmin(worlds.fde_m, axis=1)[group_of_rows(start)]
    best_m = position_m[best[0], order[best]]
    collided = [collisions(best_m[first:end]) for first, end in zip(start, start[1:])]
    columns["actor_miss_rate_6"] = (actors.fde_m[best] > MISS_M).astype(np.float64)
    columns["actor_collision_rate_6"] = np.concatenate(collided).astype(np.float64)
    return columns


def descriptions(truth: Truth) -> Columns:
    """The columns that do not depend on the forecast."""
    history_m = truth.from_map(truth.history_m) * truth.seen[..., None]
    future_m = truth.from_map(truth.future_m) * truth.valid[..., None]
    steps = truth.valid.shape[1]
    kalman_m = {
        f"kalman_{2 * third}s_m": kalman_errors(
            history_m, truth.seen, future_m, truth.valid, steps * third // 3
        )
        for third in (1, 2, 3)
    }
    types = trajectory_types(future_m, truth.valid, truth.speed_mps)
    return {
        "scene": truth.scene,
        "scenario_id": truth.scenario,
        "track_id": truth.track,
        "time_us": truth.time_us,
        "class": truth.label,
        "trajectory_type": texts(TRAJECTORY_TYPES)[types],
        "kalman_difficulty": texts([*DIFFICULTIES, ""])[difficulties(kalman_m["kalman_6s_m"])],
        **kalman_m,
        "valid_steps": truth.valid.sum(axis=1),
        **dict(zip(TAGS, truth.tags.T)),
    }


def joined(parts: Sequence[dict[str, Any]]) -> Columns:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
