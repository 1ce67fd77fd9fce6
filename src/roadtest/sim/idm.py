"""The intelligent driver model."""

from __future__ import annotations

import math
from typing import NamedTuple

from roadtest.kernels.jit import inlined


class Driver(NamedTuple):
    least_gap_m: float
    headway_s: float
    acceleration_mps2: float
    braking_mps2: float
    exponent: int


@inlined
def idm_acceleration(
    driver: Driver, speed_mps: float, wanted_mps: float, gap_m: float, lead_mps: float
) -> float:
    closing_m = speed_mps * (speed_mps - lead_mps)
    closing_m /= 2 * math.sqrt(driver.acceleration_mps2 * driver.braking_mps2)
    safe_m = driver.least_gap_m + speed_mps * driver.headway_s + closing_m
    crowding = (safe_m / max(gap_m, driver.least_gap_m)) ** 2
    acceleration = driver.acceleration_mps2 * (
        1 - (speed_mps / wanted_mps) ** driver.exponent - crowding
    )
    return min(max(acceleration, -driver.braking_mps2), driver.acceleration_mps2)
