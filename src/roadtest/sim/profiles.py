"""The speed and curvature along a plan, fitted as nuPlan's tracker fits them."""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64
from roadtest.kernels.angles import cos_sin, wrapped
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.linear import multiply, solve

_ACCELERATION_PENALTY, _CURVATURE_RATE_PENALTY, _FIRST_CURVATURE_PENALTY = 1e-4, 1e-2, 1e-10


class Profiles(NamedTuple):
    """(T, K) speeds and curvatures, and room to fit them."""

    speed_mps: F64
    curvature: F64
    advance_m: F64
    speed_matrix: F64
    step_s: float

    @staticmethod
    def empty(steps: int, plans: int, step_s: float, *, true_jerk: bool = False) -> Profiles:
        speed_mps, curvature, advance_m = np.empty((3, steps, plans))
        matrix = _speed_matrix(steps, step_s, true_jerk)
        return Profiles(speed_mps, curvature, advance_m, matrix, step_s)


@kernel
def fit_profiles(targets: F64, found: Profiles) -> None:
    """For the steps between (3, T + 1, K) poses."""
    _differences(targets, found.advance_m, found.curvature)
    multiply(found.speed_matrix, found.advance_m, 0.0, found.speed_mps)
    _fit_curvature(found.speed_mps, found.step_s, found.advance_m, found.curvature)


@functools.lru_cache
def _speed_matrix(steps: int, step_s: float, true_jerk: bool) -> F64:
    """The least-squares speeds are this matrix times the advances, whatever the plan."""
    acceleration = np.diff(np.eye(steps), axis=0) / step_s
    jerk = np.diff(acceleration, axis=0)
    # The tracker for batches means to penalise jerk too, but its difference matrix keeps one row.
    penalised = jerk if true_jerk else np.vstack([acceleration[:-2], jerk[-1]])
    penalty = np.einsum("ri,rj->ij", penalised, penalised)
    normal = step_s**2 * np.eye(steps) + _ACCELERATION_PENALTY * penalty
    return solve(normal, step_s * np.eye(steps))


@inlined
def _differences(targets: F64, advance_m: F64, turn_rad: F64) -> None:
    x, y, heading = targets[0], targets[1], targets[2]
    for step in range(advance_m.shape[0]):
        for plan in range(advance_m.shape[1]):
            cos, sin = cos_sin(heading[step, plan])
            dx, dy = x[step + 1, plan] - x[step, plan], y[step + 1, plan] - y[step, plan]
            advance_m[step, plan] = dx * cos + dy * sin
        for plan in range(advance_m.shape[1]):
            turn_rad[step, plan] = wrapped(heading[step + 1, plan] - heading[step, plan])


@inlined
def _fit_curvature(speed_mps: F64, step_s: float, firmness: F64, turn: F64) -> None:
    """Replace `turn` by the curvature that explains it: a tridiagonal system.

    `firmness` is each pivot less its coupling to the next step. Carrying that in place of the pivot
    avoids a subtraction that would lose all precision for a plan that stands still.
    """
    coupling = _CURVATURE_RATE_PENALTY / step_s**2
    steps, plans = turn.shape
    for plan in range(plans):
        advance_m = step_s * speed_mps[0, plan]
        firmness[0, plan] = advance_m * advance_m + _FIRST_CURVATURE_PENALTY
        turn[0, plan] *= advance_m
    for step in range(1, steps):
        for plan in range(plans):
            advance_m = step_s * speed_mps[step, plan]
            passed = coupling / (firmness[step - 1, plan] + coupling)
            firmness[step, plan] = advance_m * advance_m + passed * firmness[step - 1, plan]
            turn[step, plan] = advance_m * turn[step, plan] + passed * turn[step - 1, plan]
    for plan in range(plans):
        turn[steps - 1, plan] /= firmness[steps - 1, plan]
    for step in range(steps - 2, -1, -1):
        for plan in range(plans):
            pulled = turn[step, plan] + coupling * turn[step + 1, plan]
            turn[step, plan] = pulled / (firmness[step, plan] + coupling)
