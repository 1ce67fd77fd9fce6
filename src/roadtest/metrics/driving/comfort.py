"""Comfort: nuPlan's bounds on filtered signals, and agreement between successive plans."""

from __future__ import annotations

import functools
import math

import numpy as np

from roadtest.base.arrays import F64, I32
from roadtest.kernels.angles import wrapped
from roadtest.kernels.jit import kernel
from roadtest.kernels.linear import product, solve
from roadtest.model.scenario import AX, AY, HEADING, STATE_FIELDS, YAW_ACCELERATION, YAW_RATE

BOUNDS = {
    "longitudinal acceleration": (-4.05, 2.40),
    "lateral acceleration": (-4.89, 4.89),
    "jerk": (-8.37, 8.37),
    "longitudinal jerk": (-4.13, 4.13),
    "yaw rate": (-0.95, 0.95),
    "yaw acceleration": (-1.93, 1.93),
}
_BOUNDS = np.array(list(BOUNDS.values()))  # Strict.
_TWO_FRAME_LIMITS = (0.7, 0.5, 0.1, 0.1)  # Acceleration, jerk, yaw rate, yaw acceleration.
_ACCELERATION_WINDOW, _JERK_WINDOW, _YAW_WINDOW = 8, 15, 5
_NO_HISTORY = np.empty((0, STATE_FIELDS))


def discomfort(
    states: F64, history: F64 | None, center_m: float, step_s: float, *, whole: bool
) -> tuple[I32, I32]:
    """The first step at which a signal is out of bounds (0 if before now), and which of `BOUNDS`.

    `history` goes in front of every plan. Acceleration is taken `center_m` ahead of the rear axle.
    With `whole`, as in NAVSIM 1, accelerations and jerks are fitted over the whole horizon at once.
    """
    history = _NO_HISTORY if history is None else history
    forward, lateral, magnitude, heading = _signals(states, history, center_m)
    jerk_window = len(forward) if whole else _JERK_WINDOW
    smooth_forward = filtered(forward, _ACCELERATION_WINDOW)
    signals = (
        filtered(forward, len(forward)) if whole else smooth_forward,
        filtered(lateral, len(lateral) if whole else _ACCELERATION_WINDOW),
        filtered(filtered(magnitude, _ACCELERATION_WINDOW), jerk_window, 1, step_s),
        filtered(smooth_forward, jerk_window, 1, step_s),
        filtered(heading, _YAW_WINDOW, 1, step_s),
        filtered(heading, _YAW_WINDOW, 2, step_s, degree=3),
    )
    step, which = np.empty((2, states.shape[2]), np.int32)
    _first_outside(signals, _BOUNDS, len(history), step, which)
    return step, which


def motion_of(states: F64) -> F64:
    """(2, T, K): all that two-frame comfort needs to know of (11, T, K) states."""
    return _signals(np.ascontiguousarray(states), _NO_HISTORY, 0.0)[2:]


def two_frame_comfort(motion: F64, previous: F64, lag: int, step_s: float) -> F64:
    """1 where a plan's motion agrees with that planned `lag` steps earlier, else 0."""

    def features(overlap: F64) -> tuple[F64, ...]:
        magnitude = filtered(overlap[0], _ACCELERATION_WINDOW)
        turning = (filtered(overlap[1], _YAW_WINDOW, order, step_s) for order in (1, 2))
        return magnitude, filtered(magnitude, _JERK_WINDOW, 1, step_s), *turning

    now, before = features(motion[:, : motion.shape[1] - lag]), features(previous[:, lag:])
    mean = np.full((1, len(now[0])), 1 / len(now[0]))
    agree = [
        np.sqrt(product(mean, (a - b) ** 2)[0]) <= limit
        for a, b, limit in zip(now, before, _TWO_FRAME_LIMITS)
    ]
    comfortable: F64 = np.all(agree, axis=0).astype(np.float64)
    return comfortable


def filtered(
    signal: F64, window: int, derivative: int = 0, step_s: float = 1.0, degree: int = 2
) -> F64:
    """Savitzky-Golay down the columns, as SciPy does it, then rounded to 8 decimals."""
    count = len(signal)
    return product(
        _filter(count, min(window, count), degree, derivative, step_s), signal, decimals=8
    )


@functools.lru_cache
def _filter(count: int, window: int, degree: int, derivative: int, step_s: float) -> F64:
    half, middle = window // 2, (window - 1) / 2
    powers = (np.arange(window, dtype=np.float64)[:, None] - middle) ** np.arange(degree + 1)
    coefficients = solve(np.einsum("wi,wj->ij", powers, powers), powers.T)
    matrix = np.zeros((count, count))
    for row in range(count):
        first = min(max(row - (window - 1) // 2, 0), count - window)
        # Inside, the fit is read at its middle, which for an even window is half a step late.
        at = 0.0 if half <= row < count - half else row - first - middle
        for power in range(derivative, degree + 1):
            factor = math.perm(power, derivative) * at ** (power - derivative) / step_s**derivative
            matrix[row, first : first + window] += factor * coefficients[power]
    return matrix


def _signals(states: F64, history: F64, center_m: float) -> F64:
    """(4, H + T, K): acceleration ahead, to the left and in all, and the continuous heading."""
    signals = np.empty((4, len(history) + states.shape[1], states.shape[2]))
    _fill_signals(states, history, center_m, signals)
    return signals


@kernel
def _fill_signals(states: F64, history: F64, center_m: float, signals: F64) -> None:
    forward, lateral, magnitude, heading = signals[0], signals[1], signals[2], signals[3]
    plans = states.shape[2]
    for row in range(signals.shape[1]):
        step = row - len(history)
        for signal, field in enumerate((AX, AY, AX, HEADING)):
            if step < 0:
                for plan in range(plans):
                    signals[signal, row, plan] = history[row, field]
            else:
                for plan in range(plans):
                    signals[signal, row, plan] = states[field, step, plan]
        for plan in range(plans):
            magnitude[row, plan] = math.sqrt(forward[row, plan] ** 2 + lateral[row, plan] ** 2)
        for plan in range(plans if step >= 0 else 0):
            # nuPlan adds both terms along the heading, which is not how a rigid body moves.
            turning = states[YAW_RATE, step, plan] ** 2 + states[YAW_ACCELERATION, step, plan]
            forward[row, plan] += center_m * turning
        for plan in range(plans if row else 0):
            before = heading[row - 1, plan]
            heading[row, plan] = before + wrapped(heading[row, plan] - before)


@kernel
def _first_outside(signals: tuple[F64, ...], bounds: F64, past: int, step: I32, which: I32) -> None:
    """The earliest row, and in it the first signal, is the least of one code for both."""
    count, never = len(signals), len(signals) * len(signals[0])
    for plan in range(len(step)):
        step[plan] = never
    for signal in range(count):
        low, high = bounds[signal, 0], bounds[signal, 1]
        for row in range(len(signals[0])):
            values, code = signals[signal][row], row * count + signal
            for plan in range(len(step)):
                inside = (values[plan] > low) & (values[plan] < high)
                step[plan] = min(step[plan], never if inside else code)
    for plan in range(len(step)):
        row, signal = divmod(step[plan], count)
        which[plan] = -1 if step[plan] == never else signal
        step[plan] = -1 if step[plan] == never else max(row - past, 0)
