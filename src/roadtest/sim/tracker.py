"""nuPlan's LQR tracker on its kinematic bicycle."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, Array
from roadtest.kernels.angles import cos_sin, wrapped
from roadtest.kernels.jit import inlined, kernel
from roadtest.model.scenario import (
    AX,
    AY,
    HEADING,
    STATE_FIELDS,
    STEERING,
    STEERING_RATE,
    VX,
    VY,
    YAW_ACCELERATION,
    YAW_RATE,
    Vehicle,
    X,
    Y,
)
from roadtest.sim.profiles import Profiles, fit_profiles

LOOKAHEAD = 10  # Steps.
_SPEED_COST, _HEADING_COST = 10.0, 10.0  # The lateral error and both commands cost 1.
_STOPPING_MPS, _STOPPING_GAIN = 0.2, 0.5
_ACCELERATION_LAG_S, _STEERING_LAG_S, _MOST_STEERING_RAD = 0.2, 0.05, math.pi / 3

# One step's numbers for many plans. In a record of fixed size the compiler can see that no two rows
# overlap, and only then does it step several plans at once.
_LANES = 64
_BLOCK = np.dtype(
    [
        ("state", np.float64, (STATE_FIELDS, _LANES)),
        ("target", np.float64, (VX + 1, _LANES)),
        ("curvature", np.float64, (LOOKAHEAD, _LANES)),
    ],
    align=True,
)


class Tracker(NamedTuple):
    """Room to follow K plans."""

    states: F64  # (11, T, K)
    profiles: Profiles
    blocks: Array
    wheel_base_m: float

    @staticmethod
    def empty(steps: int, plans: int, vehicle: Vehicle, step_s: float) -> Tracker:
        states, profiles = (
            np.empty((STATE_FIELDS, steps + 1, plans)),
            Profiles.empty(steps, plans, step_s),
        )
        return Tracker(states, profiles, np.empty(1, _BLOCK), vehicle.wheel_base_m)


@inlined
def commands(
    state: F64, target: F64, curvature: F64, plan: int, wheel_base_m: float, step_s: float
) -> tuple[float, float]:
    """The acceleration and steering rate to ask for. Arrays have a column for each plan."""
    speed_mps, excess_mps = state[VX, plan], state[VX, plan] - target[VX, plan]
    ahead_s = LOOKAHEAD * step_s
    acceleration = -excess_mps * (ahead_s * _SPEED_COST / (ahead_s * ahead_s * _SPEED_COST + 1))
    cos, sin = cos_sin(target[HEADING, plan])
    # The errors at the end of the look-ahead without steering, and what a unit command adds.
    lateral_m = (state[Y, plan] - target[Y, plan]) * cos - (state[X, plan] - target[X, plan]) * sin
    heading_rad = wrapped(state[HEADING, plan] - target[HEADING, plan])
    lateral_gain = heading_gain = 0.0
    steered = state[STEERING, plan] * (1 / wheel_base_m)
    for ahead in range(LOOKAHEAD):
        advance_m = (speed_mps + ahead * step_s * acceleration) * step_s
        lateral_m += advance_m * heading_rad
        heading_rad += advance_m * (steered - curvature[ahead, plan])
        lateral_gain += advance_m * heading_gain
        heading_gain += advance_m * (ahead * step_s / wheel_base_m)
    pull = lateral_gain * lateral_m + _HEADING_COST * heading_gain * wrapped(heading_rad)
    steering_rate = -pull / (lateral_gain**2 + _HEADING_COST * heading_gain**2 + 1)
    # Speeds are signed, so this holds for all reversing.
    if (speed_mps <= _STOPPING_MPS) & (target[VX, plan] <= _STOPPING_MPS):
        return -_STOPPING_GAIN * excess_mps, 0.0
    return acceleration, steering_rate


@inlined
def _yaw_rate(speed_mps: float, steering_rad: float, wheel_base_m: float) -> float:
    cos, sin = cos_sin(steering_rad)
    return speed_mps * sin / (cos * wheel_base_m)


@inlined
def advance(
    state: F64,
    plan: int,
    acceleration: float,
    steering_rate: float,
    wheel_base_m: float,
    step_s: float,
) -> None:
    """Move one column of `state` a step on. Both commands act with a lag."""
    speed_mps, steering_rad = state[VX, plan], state[STEERING, plan]
    cos, sin = cos_sin(state[HEADING, plan])
    state[X, plan] += speed_mps * cos * step_s
    state[Y, plan] += speed_mps * sin * step_s
    turn_rad = _yaw_rate(speed_mps, steering_rad, wheel_base_m) * step_s
    state[HEADING, plan] = wrapped(state[HEADING, plan] + turn_rad)
    state[AX, plan] += (acceleration - state[AX, plan]) * (step_s / (step_s + _ACCELERATION_LAG_S))
    state[STEERING_RATE, plan] = steering_rate * (step_s / (step_s + _STEERING_LAG_S))
    steering_rad += state[STEERING_RATE, plan] * step_s
    state[STEERING, plan] = min(max(steering_rad, -_MOST_STEERING_RAD), _MOST_STEERING_RAD)
    state[VX, plan] = speed_mps + state[AX, plan] * step_s
    state[VY, plan] = state[AY, plan] = 0.0
    yaw_rate = _yaw_rate(state[VX, plan], state[STEERING, plan], wheel_base_m)
    state[YAW_ACCELERATION, plan] = (yaw_rate - state[YAW_RATE, plan]) * (1 / step_s)
    state[YAW_RATE, plan] = yaw_rate


@inlined
def _copy_row(source: F64, destination: F64, count: int) -> None:
    for plan in range(count):
        destination[plan] = source[plan]


@kernel
def track(ego: F64, targets: F64, tracker: Tracker) -> None:
    """Fill in the states of a vehicle that starts as `ego` and follows (3, T, K) poses."""
    states, profiles, blocks, wheel_base_m = tracker
    fit_profiles(targets, profiles)
    speed_mps, curvature, step_s = profiles.speed_mps, profiles.curvature, profiles.step_s
    state, target, window = blocks[0]["state"], blocks[0]["target"], blocks[0]["curvature"]
    steps, plans = speed_mps.shape
    for first in range(0, plans, _LANES):
        count = min(_LANES, plans - first)
        for field in range(STATE_FIELDS):
            for plan in range(count):
                state[field, plan] = states[field, 0, first + plan] = ego[field]
        for step in range(steps):
            for field in range(VX):
                _copy_row(targets[field, step, first:], target[field], count)
            _copy_row(speed_mps[min(step + LOOKAHEAD, steps - 1), first:], target[VX], count)
            for ahead in range(LOOKAHEAD):
                _copy_row(curvature[min(step + ahead, steps - 1), first:], window[ahead], count)
            for plan in range(count):
                asked = commands(state, target, window, plan, wheel_base_m, step_s)
                advance(state, plan, asked[0], asked[1], wheel_base_m, step_s)
            for field in range(STATE_FIELDS):
                _copy_row(state[field], states[field, step + 1, first:], count)
