"""nuPlan's two-stage controller: the tracker, fitted anew to each plan and run for one step."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.kernels.jit import inlined, kernel
from roadtest.model.resampling import STEP_S, STEP_US
from roadtest.model.scenario import STATE_FIELDS, VX, Plans, Trajectory, Vehicle
from roadtest.sim.plans import resample
from roadtest.sim.profiles import Profiles, fit_profiles
from roadtest.sim.tracker import LOOKAHEAD, advance, commands

# Of a plan, before and after now. The rest has no effect on the next second, and is slow to fit.
_MOST_PAST_STEPS, _MOST_AHEAD_US = 50, 15_000_000
_MAP_ORIGIN = np.zeros(3)


class Controller:
    """It keeps room for plans of the lengths that it has seen, so it is for one thread."""

    def __init__(self, vehicle: Vehicle) -> None:
        self._wheel_base_m = float(vehicle.wheel_base_m)
        self._rooms: dict[int, tuple[Profiles, F64, I64]] = {}
        self._window, self._now = np.empty((LOOKAHEAD, 1)), np.empty((VX + 1, 1))

    def follow(self, plan: Plans | Trajectory, state: F64, now_us: int, next_us: int) -> F64:
        """The state at the next time. The plan is one that `ask` has checked."""
        if isinstance(plan, Plans):
            pose, origin = plan.pose, state[:3]
            after_us = np.arange(pose.shape[1] + 1) * (plan.step_s * 1e6)
            knot_us = now_us + np.rint(after_us).astype(np.int64)
        else:
            pose, origin, knot_us = plan.pose[None], _MAP_ORIGIN, plan.time_us
        start_us = int(knot_us[0])
        start_us += max((now_us - start_us) // STEP_US - _MOST_PAST_STEPS, 0) * STEP_US
        steps = (min(int(knot_us[-1]), now_us + _MOST_AHEAD_US) - start_us) // STEP_US
        if steps not in self._rooms:
            self._rooms[steps] = (
                Profiles.empty(steps, 1, STEP_S, true_jerk=True),
                np.empty((3, steps + 1, 1)),
                np.empty(steps + 1, np.int64),
            )
        profiles, targets, sample_us = self._rooms[steps]
        moved = state.reshape(STATE_FIELDS, 1).copy()
        _follow(
            (pose, origin, knot_us, np.zeros((len(knot_us), 3))),
            (start_us, now_us, next_us),
            (sample_us, targets, self._now, self._window),
            *profiles,
            self._wheel_base_m,
            moved,
        )
        return moved[:, 0]


@inlined
def _at(profile: F64, steps: float) -> float:
    """Linear between steps, and the last value after them."""
    last = len(profile) - 1
    before = min(int(steps), last)
    value: float = profile[before, 0]
    return value + (steps - before) * (float(profile[min(before + 1, last), 0]) - value)


@kernel
def _follow(
    plan: tuple[F64, F64, I64, F64],
    times_us: tuple[int, int, int],
    room: tuple[I64, F64, F64, F64],
    speed_mps: F64,
    curvature: F64,
    advance_m: F64,
    speed_matrix: F64,
    step_s: float,
    wheel_base_m: float,
    state: F64,
) -> None:
    pose, origin, knot_us, knots = plan
    start_us, now_us, next_us = times_us
    sample_us, targets, target, window = room
    sample_us[0] = now_us
    resample(pose, origin, knot_us, sample_us[:1], knots, targets, 0)
    for field in range(VX):
        target[field, 0] = targets[field, 0, 0]
    for step in range(len(sample_us)):
        sample_us[step] = start_us + step * STEP_US
    resample(pose, origin, knot_us, sample_us, knots, targets, 0)
    fit_profiles(targets, Profiles(speed_mps, curvature, advance_m, speed_matrix, step_s))
    past = (now_us - start_us) / STEP_US
    target[VX, 0] = _at(speed_mps, past + LOOKAHEAD)
    for ahead in range(LOOKAHEAD):
        window[ahead, 0] = _at(curvature, past + ahead)
    acceleration, steering_rate = commands(state, target, window, 0, wheel_base_m, step_s)
    advance(state, 0, acceleration, steering_rate, wheel_base_m, (next_us - now_us) / 1e6)
