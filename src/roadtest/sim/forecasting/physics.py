"""Forecasts from speed, acceleration and rate of turn alone, as nuScenes' baselines make them."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import F64, Mask
from roadtest.model.forecasting import HEADING, VELOCITY, Forecasts, Observed
from roadtest.model.resampling import STEP_S

_BACK_STEPS = 5  # nuScenes measures over half a second.


def constant_velocity(observed: Observed) -> Forecasts:
    time_s = STEP_S * np.arange(1, observed.future_steps + 1)
    velocity_mps = observed.history[:, 0, -1, VELOCITY].astype(np.float64)
    return Forecasts(time_s[:, None] * velocity_mps[:, None, None], np.ones((len(observed), 1)))


def kinematics(observed: Observed) -> F64:
    """(3, B) speed, acceleration and rate of turn. The last two are 0 without a history."""
    back = min(_BACK_STEPS, observed.history.shape[2] - 1)
    now, before = (observed.history[:, 0, step].astype(np.float64) for step in (-1, -1 - back))
    rate = observed.history_valid[:, 0, -1 - back] / (max(back, 1) * STEP_S)
    speed_mps, old_mps = (np.hypot(*state[:, VELOCITY].T) for state in (now, before))
    turned_rad = -np.arctan2(*before[:, HEADING].T[::-1])
    return np.array([speed_mps, (speed_mps - old_mps) * rate, turned_rad * rate])


def physics_paths(state: F64, steps: int, step_s: float) -> F64:
    """(B, 4, T, 2) in each target's frame, from its `kinematics`. All start along its heading.

    In order: constant acceleration, the same while turning, turning, and constant velocity.
    """
    speed_mps, acceleration_mps2, turning_rps = state[:, :, None]
    before_s, time_s = step_s * np.arange(steps), step_s * np.arange(1, steps + 1)
    heading = np.exp(1j * turning_rps * before_s)  # Each step moves first, and then turns.
    paths = [
        speed_mps * time_s + acceleration_mps2 * time_s**2 / 2,
        np.cumsum(step_s * (speed_mps + acceleration_mps2 * before_s) * heading, axis=1),
        np.cumsum(step_s * speed_mps * heading, axis=1),
        speed_mps * time_s,
    ]
    place = np.stack(paths, axis=1)
    return np.stack([place.real, place.imag], axis=-1)


def closest_paths(paths_m: F64, truth_m: F64, valid: Mask) -> F64:
    """(B, 1, T, 2) the oracle's choice: the first with the least sum of squared errors."""
    squared_m2 = ((paths_m - truth_m[:, None]) ** 2).sum(axis=-1) * valid[:, None]
    chosen_m: F64 = paths_m[np.arange(len(paths_m)), squared_m2.sum(axis=-1).argmin(axis=1), None]
    return chosen_m
