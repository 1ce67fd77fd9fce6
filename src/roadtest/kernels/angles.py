"""Angles in plain arithmetic, which vectorises and gives the same bits on every machine."""

from __future__ import annotations

import math

import numpy as np

from roadtest.kernels.jit import inlined

# A quarter turn in two parts. The first has 33 bits, so its multiples are exact.
_QUARTER_HIGH, _QUARTER_LOW = 1.5707963267341256, 6.077100506506192e-11
# Taylor's series, highest power first. Within an eighth of a turn the rest is under 1e-16.
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(7, 0, -1))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(8, 0, -1))


@inlined
def cos_sin(angle_rad: float) -> tuple[float, float]:
    quarters = np.rint(angle_rad * (2 / math.pi))
    rest = angle_rad - quarters * _QUARTER_HIGH - quarters * _QUARTER_LOW
    square = rest * rest
    sine = cosine = 0.0
    for term in range(len(_SINE)):
        sine = (sine + _SINE[term]) * square
    for term in range(len(_COSINE)):
        cosine = (cosine + _COSINE[term]) * square
    sine, cosine = rest + rest * sine, 1 + cosine
    quadrant = quarters - 4 * np.floor(quarters / 4)
    if (quadrant == 1) | (quadrant == 3):
        cosine, sine = -sine, cosine
    return (-cosine, -sine) if quadrant >= 2 else (cosine, sine)


@inlined
def wrapped(angle_rad: float) -> float:
    """The same direction in [-pi, pi)."""
    turns: float = np.floor(angle_rad * (0.5 / math.pi) + 0.5)
    return angle_rad - 2 * math.pi * turns
