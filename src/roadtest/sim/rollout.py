"""Driving many plans, a block at a time, so that their states never leave the processor's cache."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I32
from roadtest.kernels.jit import kernel
from roadtest.metrics.driving.comfort import Comfort, judge_comfort
from roadtest.metrics.driving.footprints import Footprints, place
from roadtest.model.scenario import STATE_FIELDS, Plans, Scenario, Trajectory, Vehicle
from roadtest.sim.plans import target_poses
from roadtest.sim.tracker import Tracker, copy_row, track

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
        tracker = Tracker.empty(steps, width, vehicle, step_s)
        self._room = np.zeros((3, steps + 1, width)), tracker, comfort

    def drive(self, ego: F64, targets: F64) -> Rollout:
        _roll_out(ego, targets, *self._room, self._found)
        return self._found


@kernel
def _roll_out(
    ego: F64, targets: F64, block: F64, tracker: Tracker, comfort: Comfort, found: Rollout
) -> None:
    plans, width = targets.shape[2], min(block.shape[2], targets.shape[2])
    for start in range(0, plans, width):
        first = min(start, plans - width)  # The last block overlaps the one before.
        for field in range(3):
            for step in range(block.shape[1]):
                copy_row(targets[field, step, first:], block[field, step], width)
        track(ego, block, tracker)
        judge_comfort(tracker.states, comfort)
        place(tracker.states, found.ego, first, width)
        for plan in range(width):
            found.comfort_step[first + plan] = comfort.step[plan]
            found.comfort_bound[first + plan] = comfort.bound[plan]
        for field in range(STATE_FIELDS if found.states.shape[2] else 0):
            for step in range(block.shape[1]):
                copy_row(tracker.states[field, step], found.states[field, step, first:], width)
