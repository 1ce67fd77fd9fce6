"""Comfort: nuPlan's bounds on filtered signals, and agreement between successive plans."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I32
from roadtest.kernels.angles import wrapped
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.linear import multiply, product, solve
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
_FILTERED = (2, 0, 0, 1, 4, 5, 3, 3)  # The signal that each further one is made from.
_DECIMALS = 8
_NO_HISTORY = np.empty((0, STATE_FIELDS))


class Comfort(NamedTuple):
    """Room to judge K plans, and then the verdict on each."""

    history: F64
    center_m: float
    filters: F64  # (8, N, N), each from a row of `_FILTERED`
    signals: F64  # (12, N, K): the four of `_fill_signals`, two smoothed, and those of `BOUNDS`
    step: I32  # The first at which a signal is out of bounds; 0 if that is before now.
    bound: I32

    @staticmethod
    def empty(
        steps: int, plans: int, history: F64 | None, center_m: float, step_s: float, *, whole: bool
    ) -> Comfort:
        """`history` goes in front of each plan. Acceleration is that `center_m` ahead of the axle.

        With `whole`, as in NAVSIM 1, accelerations and jerks are fitted over the whole horizon.
        """
        history = _NO_HISTORY if history is None else history
        count, verdict = len(history) + steps + 1, np.empty((2, plans), np.int32)
        filters, signals = (
            _filters(count, step_s, whole),
            np.empty((4 + len(_FILTERED), count, plans)),
        )
        return Comfort(history, center_m, filters, signals, verdict[0], verdict[1])


@functools.lru_cache
def _filters(count: int, step_s: float, whole: bool) -> F64:
    smooth, jerk = (count, count) if whole else (_ACCELERATION_WINDOW, _JERK_WINDOW)
    fits = [(_ACCELERATION_WINDOW, 2, 0)] * 2 + [(smooth, 2, 0)] * 2 + [(jerk, 2, 1)] * 2
    fits += [(_YAW_WINDOW, 2, 1), (_YAW_WINDOW, 3, 2)]
    return np.array([_filter(count, min(window, count), *fit, step_s) for window, *fit in fits])


@kernel
def judge_comfort(states: F64, comfort: Comfort) -> None:
    signals = comfort.signals
    _fill_signals(states, comfort.history, comfort.center_m, signals)
    for at in range(len(_FILTERED)):
        multiply(comfort.filters[at], signals[_FILTERED[at]], 10.0**_DECIMALS, signals[4 + at])
    _first_outside(signals[6:], _BOUNDS, len(comfort.history), comfort.step, comfort.bound)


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
        _filter(count, min(window, count), degree, derivative, step_s), signal, decimals=_DECIMALS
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


@inlined
def _first_outside(signals: F64, bounds: F64, past: int, step: I32, which: I32) -> None:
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
