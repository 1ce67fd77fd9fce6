"""The terms of a driving score, and how they are combined."""

from __future__ import annotations

import functools
import operator
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from roadtest.base.arrays import F64

NC = "no_at_fault_collisions"
DAC = "drivable_area_compliance"
DDC = "driving_direction_compliance"
TLC = "traffic_light_compliance"
EP = "ego_progress"
TTC = "time_to_collision_within_bound"
LK = "lane_keeping"
HC = "history_comfort"
EC = "two_frame_extended_comfort"
COMFORT = "comfort"  # NAVSIM 1's: without history.

WAIVABLE = (NC, DAC, DDC, TLC, TTC, LK)  # The human is judged without history, so never on comfort.

Terms = Mapping[str, F64]


@dataclass(frozen=True)
class Rules:
    """A named variant of the score: the product of the gates, times a weighted mean."""

    name: str
    terms: tuple[str, ...]  # In the order of the official table.
    gates: tuple[str, ...]
    weights: Mapping[str, float]
    # What becomes 1 where the human has 0: nothing, the terms as reported, or the score as well.
    human_filter: Literal["none", "terms", "score"]
    gated_progress: bool  # Whether a plan's own progress is multiplied by its gates.
    free_in_intersections: bool  # For driving direction.
    drop_touching: bool  # Whether replay leaves out the tracks that touch the ego now.
    tracks_past_horizon: bool  # Whether time to collision may look past the plan's last step.
    steps: int = 40
    least_progress_m: float = 5.0  # If no plan earns more, progress is not compared.
    # Whether driving direction is judged by the longest unbroken stretch, not the worst second.
    unbroken_direction: bool = False


V1 = Rules(
    name="navsim-v1.1",
    terms=(NC, DAC, EP, TTC, COMFORT, DDC),
    gates=(NC, DAC),
    weights={EP: 5.0, TTC: 5.0, COMFORT: 2.0, DDC: 0.0},
    human_filter="none",
    gated_progress=True,
    free_in_intersections=False,
    drop_touching=False,
    tracks_past_horizon=True,
)
V2 = Rules(
    name="navsim-v2.2",
    terms=(NC, DAC, DDC, TLC, EP, TTC, LK, HC, EC),
    gates=(NC, DAC, DDC, TLC),
    weights={EP: 5.0, TTC: 5.0, LK: 2.0, HC: 2.0, EC: 2.0},
    human_filter="score",
    gated_progress=False,
    free_in_intersections=True,
    drop_touching=True,
    tracks_past_horizon=False,
)


def gate(rules: Rules, terms: Terms) -> F64:
    return functools.reduce(operator.mul, (terms[name] for name in rules.gates))


def relative_progress(
    rules: Rules, progress_m: F64, gates: F64, reference_m: F64, *, batch_wide: bool
) -> F64:
    """(..., K) progress against the best gated one: the reference's and its own, or everyone's."""
    earned_m = progress_m * gates
    best_m = np.maximum(earned_m, reference_m)
    if batch_wide:
        best_m = best_m.max(axis=-1, keepdims=True, initial=0)
    share = (earned_m if rules.gated_progress else progress_m) / np.maximum(
        best_m, rules.least_progress_m
    )
    standing = gates > 0 if rules.gated_progress else 1.0
    return np.where(best_m > rules.least_progress_m, np.minimum(share, 1), standing)


def total(rules: Rules, terms: Terms) -> F64:
    """Two-frame comfort is left out of the mean where it is missing or NaN."""
    weights = {
        name: weight for name, weight in rules.weights.items() if name in terms and name != EC
    }
    earned = sum(weight * terms[name] for name, weight in weights.items())
    mean = earned / sum(weights.values())
    if EC in terms:
        with_comfort = (earned + rules.weights[EC] * terms[EC]) / sum(rules.weights.values())
        mean = np.where(np.isnan(terms[EC]), mean, with_comfort)
    return gate(rules, terms) * mean
