"""What can be varied in PDM-Closed, and the variants in which it was published."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from roadtest.base.arrays import U8
from roadtest.base.errors import InputError
from roadtest.metrics.driving.road import DRIVABLE, INTERSECTION, LANE, MARKS
from roadtest.metrics.driving.rules import DAC, DDC, NC, V1, V2, Rules
from roadtest.model.road_map import Layer
from roadtest.sim.idm import Driver

_MOST_PROPOSALS, _SMALLEST, _LARGEST = 1000, 0.001, 200
_MAY_BE_ZERO = ("headway_s", "most_two_wheelers", "vru_weight", "keeps_place_m", "offset_weight")


@dataclass(frozen=True, eq=False)
class Variant:
    rules: Rules  # By which proposals are scored.
    marks: U8  # What each layer of the map is to those rules.
    radius_m: float  # Of the objects and the map that are seen.
    plan_steps: int
    emergency_brake: bool


_LANE_MARKS = np.zeros(len(Layer), np.uint8)
_LANE_MARKS[[Layer.LANE, Layer.CONNECTOR, Layer.CAR_PARK]] = DRIVABLE | LANE
_LANE_MARKS[Layer.INTERSECTION] = INTERSECTION

NAVSIM_2 = Variant(V2, MARKS, radius_m=100.0, plan_steps=50, emergency_brake=False)
NAVSIM_1 = replace(NAVSIM_2, rules=V1)
NUPLAN = Variant(
    replace(V1, name="pdm", gates=(NC, DAC, DDC), least_progress_m=0.1, unbroken_direction=True),
    _LANE_MARKS,
    radius_m=50.0,
    plan_steps=80,
    emergency_brake=True,
)


@dataclass(frozen=True)
class Settings:
    offsets_m: tuple[float, ...] = (0.0, -1.0, 1.0)  # To the left of the centre line.
    speed_shares: tuple[float, ...] = (0.2, 0.4, 0.6, 0.8, 1.0)  # Of the limit.
    fallback_limit_mps: float = 15.0
    least_gap_m: float = 1.0
    headway_s: float = 1.5
    acceleration_mps2: float = 1.5
    braking_mps2: float = 3.0
    most_two_wheelers: int = 10  # The nearest are forecast.
    # A VRU is a pedestrian or a two-wheeler.
    vru_true_velocity: bool = False  # Otherwise it is expected to move along its heading.
    vru_weight: float = 0.0  # Of passing one closely, whoever would be at fault.
    vru_margin_m: float = 1.0  # The gap at which that ceases to count.
    vru_foresight_s: float = 2.0  # In which it fades by a factor e.
    keeps_place_m: float = 0.0  # How far the paths move over to where in its lane the ego starts.
    offset_weight: float = 0.0  # Of a path's squared offset.
    variant: Variant | None = None  # By default nuPlan's in closed loop, and otherwise NAVSIM 2's.

    def __post_init__(self) -> None:
        if not 0 < len(self.offsets_m) * len(self.speed_shares) <= _MOST_PROPOSALS:
            raise InputError(
                f"PDM has {len(self.offsets_m)} offsets and {len(self.speed_shares)} speeds. "
                f"Give at least one of each, and at most {_MOST_PROPOSALS:,} pairs."
            )
        for name, value in vars(self).items():
            if name in ("variant", "vru_true_velocity"):
                continue
            least = -_LARGEST if name == "offsets_m" else 0 if name in _MAY_BE_ZERO else _SMALLEST
            if not all(least <= number <= _LARGEST for number in np.ravel(value)):
                raise InputError(f"PDM's {name} is {value}. Give {least:g} to {_LARGEST:g}.")

    @property
    def driver(self) -> Driver:
        numbers = self.least_gap_m, self.headway_s, self.acceleration_mps2, self.braking_mps2
        gap_m, headway_s, acceleration_mps2, braking_mps2 = map(float, numbers)
        return Driver(gap_m, headway_s, acceleration_mps2, braking_mps2, exponent=10)
