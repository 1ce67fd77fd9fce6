"""Where the ego's box is at each step of each plan."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64
from roadtest.kernels.angles import cos_sin
from roadtest.kernels.grid import Window
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.rectangles import Rectangle
from roadtest.model.scenario import HEADING, VX, VY, Vehicle, X, Y


class Footprints(NamedTuple):
    """(T, K) arrays. Positions are the box's centre."""

    x: F64
    y: F64
    cos: F64
    sin: F64
    speed_mps: F64
    half_length: float
    half_width: float
    center_m: float

    @staticmethod
    def empty(steps: int, plans: int, vehicle: Vehicle) -> Footprints:
        x, y, cos, sin, speed_mps = np.empty((5, steps + 1, plans))
        sizes_m = vehicle.length_m / 2, vehicle.width_m / 2, vehicle.center_m
        return Footprints(x, y, cos, sin, speed_mps, *sizes_m)

    @staticmethod
    def of(states: F64, vehicle: Vehicle) -> Footprints:
        """From (11, T, K) states."""
        _, steps, plans = states.shape
        found = Footprints.empty(steps - 1, plans, vehicle)
        place(np.ascontiguousarray(states), found, 0, plans)
        return found

    @property
    def radius_m(self) -> float:
        return math.hypot(self.half_length, self.half_width)

    def window(self) -> Window:
        """Bounds of every box."""
        margin_m = self.radius_m + 1e-3
        left, bottom = float(self.x.min()) - margin_m, float(self.y.min()) - margin_m
        return left, bottom, float(self.x.max()) + margin_m, float(self.y.max()) + margin_m

    def of_plans(self, plans: list[int]) -> Footprints:
        x, y, cos, sin, speed_mps = (rows.take(plans, axis=1) for rows in self[:5])
        return self._replace(x=x, y=y, cos=cos, sin=sin, speed_mps=speed_mps)


def box_around(ego: F64, vehicle: Vehicle) -> Rectangle:
    """Of a vehicle in that state."""
    x, y, heading = ego[:3].tolist()
    cos, sin = math.cos(heading), math.sin(heading)
    x, y = x + vehicle.center_m * cos, y + vehicle.center_m * sin
    return Rectangle(x, y, cos, sin, vehicle.length_m / 2, vehicle.width_m / 2)


@inlined
def ego_box(ego: Footprints, step: int, plan: int) -> Rectangle:
    x, y, cos, sin = ego.x[step, plan], ego.y[step, plan], ego.cos[step, plan], ego.sin[step, plan]
    return Rectangle(x, y, cos, sin, ego.half_length, ego.half_width)


@kernel
def place(states: F64, ego: Footprints, first: int, plans: int) -> None:
    """Fill in that many columns from `first` on."""
    for step in range(states.shape[1]):  # Loops that write to few arrays are the ones to vectorise.
        x, y, speed_mps = ego.x[step, first:], ego.y[step, first:], ego.speed_mps[step, first:]
        cos, sin = ego.cos[step, first:], ego.sin[step, first:]
        for plan in range(plans):
            cos[plan], sin[plan] = cos_sin(states[HEADING, step, plan])
        for plan in range(plans):
            x[plan] = states[X, step, plan] + ego.center_m * cos[plan]
        for plan in range(plans):
            y[plan] = states[Y, step, plan] + ego.center_m * sin[plan]
        for plan in range(plans):
            speed_mps[plan] = math.sqrt(states[VX, step, plan] ** 2 + states[VY, step, plan] ** 2)
