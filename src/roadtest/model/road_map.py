"""The map of one place."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from roadtest.base.arrays import F64, U8
from roadtest.geometry.shapes import Shapes


class Layer(enum.IntEnum):
    LANE = 0
    CONNECTOR = 1  # A lane through an intersection.
    ROAD = 2  # Lanes side by side between two intersections: nuPlan's roadblock.
    INTERSECTION = 3
    CAR_PARK = 4
    DRIVABLE = 5  # Any other surface to drive on.
    BIKE_LANE = 6
    WALKWAY = 7


@dataclass(frozen=True, eq=False)
class RoadMap:
    """N areas in the map frame. What the source does not tell is None."""

    name: str
    ids: Sequence[str]  # (N,)
    layer: U8  # (N,)
    areas: Shapes
    center_lines: Shapes | None = None  # In the direction of travel; empty where there is none.
    speed_limit_mps: F64 | None = None  # (N,) NaN where there is none
