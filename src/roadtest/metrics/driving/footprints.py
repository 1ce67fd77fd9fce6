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
    def of(states: F64, vehicle: Vehicle) -> Footprints:
        x, y, cos, sin, speed_mps = np.empty((5, *states.shape[1:]))
        sizes_m = vehicle.length_m / 2, vehicle.width_m / 2, vehicle.center_m
        footprints = Footprints(x, y, cos, sin, speed_mps, *sizes_m)
        _place(states, footprints)
        return footprints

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


@inlined
def ego_box(ego: Footprints, step: int, plan: int) -> Rectangle:
    x, y, cos, sin = ego.x[step, plan], ego.y[step, plan], ego.cos[step, plan], ego.sin[step, plan]
    return Rectangle(x, y, cos, sin, ego.half_length, ego.half_width)


@kernel
def _place(states: F64, ego: Footprints) -> None:
    plans = states.shape[2]
    for step in range(states.shape[1]):  # Loops that write to few arrays are the ones to vectorise.
        for plan in range(plans):
            ego.cos[step, plan], ego.sin[step, plan] = cos_sin(states[HEADING, step, plan])
        for plan in range(plans):
            ego.x[step, plan] = states[X, step, plan] + ego.center_m * ego.cos[step, plan]
        for plan in range(plans):
            ego.y[step, plan] = states[Y, step, plan] + ego.center_m * ego.sin[step, plan]
        for plan in range(plans):
            vx, vy = states[VX, step, plan], states[VY, step, plan]
            ego.speed_mps[step, plan] = math.sqrt(vx * vx + vy * vy)
