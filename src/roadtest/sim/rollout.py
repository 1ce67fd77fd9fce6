"""Driving many plans, a block at a time, so that their states never leave the processor's cache."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I32
from roadtest.metrics.driving.comfort import Comfort, judge_comfort
from roadtest.metrics.driving.footprints import Footprints, place
from roadtest.model.scenario import STATE_FIELDS, Plans, Scenario, Trajectory, Vehicle
from roadtest.sim.plans import target_poses
from roadtest.sim.tracker import Tracker, track

_BLOCK, _VECTOR = 128, 8


class Rollout(NamedTuple):
    ego: Footprints
    comfort_step: I32
    comfort_bound: I32
    states: F64  # (11, T, K), or with no columns if they were not asked for


def roll_out(
    scenario: Scenario,
    sources: list[Plans | Trajectory],
    steps: int,
    *,
    with_history: bool = True,
    keep_states: bool = True,
) -> Rollout:
    """Without history, comfort is NAVSIM 1's."""
    targets = target_poses(scenario, sources, steps)
    room = RolloutRoom(
        scenario.vehicle,
        scenario.step_s,
        steps,
        targets.shape[2],
        scenario.history,
        with_history=with_history,
        keep_states=keep_states,
    )
    return room.drive(scenario.ego, targets)


class RolloutRoom:
    """Room to drive that many plans, again and again. Each drive overwrites the last."""

    def __init__(
        self,
        vehicle: Vehicle,
        step_s: float,
        steps: int,
        plans: int,
        history: F64 | None = None,
        *,
        with_history: bool = False,
        keep_states: bool = False,
    ) -> None:
        width = -(-plans // -(-plans // _BLOCK))
        if width % _VECTOR > _VECTOR // 2:  # Spare columns cost less than stepping these singly.
            width += -width % _VECTOR
        history, center_m = (history, vehicle.center_m) if with_history else (None, 0.0)
        comfort = Comfort.empty(steps, width, history, center_m, step_s, whole=not with_history)
        step, bound = np.empty((2, plans), np.int32)
        states = np.empty((STATE_FIELDS, steps + 1, plans * keep_states))
        self._found = Rollout(Footprints.empty(steps, plans, vehicle), step, bound, states)
        self._tracker, self._comfort = Tracker.empty(steps, width, vehicle, step_s), comfort
        self._block = np.zeros((3, steps + 1, width))

    def drive(self, ego: F64, targets: F64) -> Rollout:
        found, block, comfort, states = (
            self._found,
            self._block,
            self._comfort,
            self._tracker.states,
        )
        plans, width = targets.shape[2], min(block.shape[2], targets.shape[2])
        for start in range(0, plans, width):
            first = min(start, plans - width)  # The last block overlaps the one before.
            own = slice(first, first + width)
            block[..., :width] = targets[:, : block.shape[1], own]
            track(ego, block, self._tracker)
            judge_comfort(states, comfort)
            place(states, found.ego, first, width)
            found.comfort_step[own] = comfort.step[:width]
            found.comfort_bound[own] = comfort.bound[:width]
            if found.states.size:
                found.states[..., own] = states[..., :width]
        return found
