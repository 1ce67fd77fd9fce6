"""The terms of the closed-loop score under nuPlan's names, and how they are combined."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

from roadtest.metrics.driving.rules import DAC, DDC, TTC

COLLISIONS = "no_ego_at_fault_collisions"
MAKING_PROGRESS = "ego_is_making_progress"
PROGRESS = "ego_progress_along_expert_route"
SPEED_LIMIT = "speed_limit_compliance"
COMFORTABLE = "ego_is_comfortable"
TERMS = (COLLISIONS, DAC, DDC, MAKING_PROGRESS, PROGRESS, TTC, SPEED_LIMIT, COMFORTABLE)

SCORE = "score"
MULTIPLE_LANES = "multiple_lane_score"
AT_FAULT = "at_fault_collision"
VRU_FRONT, VRU_LATERAL, VRU_REAR = VRU_SIDES = "vru_front", "vru_lateral", "vru_rear"


@dataclass(frozen=True)
class DriveProtocol:
    """The score is the product of the gates, times a weighted mean."""

    name: str
    gates: tuple[str, ...]
    weights: Mapping[str, float]
    columns: tuple[str, ...]  # Of its table, each a mean over episodes.
    steps: int  # Of an episode that is cut from a longer log. One fewer are scored.

    def total(self, terms: Mapping[str, float]) -> float:
        """An absent term counts as 1, as it does in nuPlan."""
        known = {name: 1.0 if math.isnan(value) else value for name, value in terms.items()}
        earned = sum(weight * known[name] for name, weight in self.weights.items())
        return math.prod(known[name] for name in self.gates) * earned / sum(self.weights.values())


NUPLAN = DriveProtocol(
    "nuplan",
    gates=(COLLISIONS, DAC, DDC, MAKING_PROGRESS),
    weights={PROGRESS: 5, TTC: 5, SPEED_LIMIT: 4, COMFORTABLE: 2},
    columns=(SCORE, *TERMS),
    steps=150,
)
HETROD = replace(
    NUPLAN,
    name="hetrod",
    gates=(COLLISIONS, DDC, MAKING_PROGRESS),
    columns=(SCORE, TTC, PROGRESS, MULTIPLE_LANES, COMFORTABLE, AT_FAULT, *VRU_SIDES),
    steps=82,
)
PROTOCOLS = {protocol.name: protocol for protocol in (NUPLAN, HETROD)}
