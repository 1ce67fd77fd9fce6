"""The map of one place."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from roadtest.base.arrays import F64, I64, U8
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
    STREET = 8  # The roads of both directions between two intersections.
    CROSSWALK = 9
    STOP_LINE = 10  # The area in which to stop.
    # The rest are lines.
    ROAD_DIVIDER = 11  # Between opposite directions.
    LANE_DIVIDER = 12
    TRAFFIC_LIGHT = 13  # From the light, in the direction that it faces.


LINE_LAYERS = (Layer.ROAD_DIVIDER, Layer.LANE_DIVIDER, Layer.TRAFFIC_LIGHT)


@dataclass(frozen=True, eq=False)
class Lines:
    """L lines in the map frame, each one chain, which may be empty."""

    ids: Sequence[str]  # (L,)
    layer: U8  # (L,)
    shapes: Shapes


@dataclass(frozen=True, eq=False)
class Links:
    """For each of N areas, the rows of some others."""

    start: I64  # (N + 1,)
    rows: I64

    def __getitem__(self, area: int) -> I64:
        return self.rows[self.start[area] : self.start[area + 1]]


@dataclass(frozen=True, eq=False)
class RoadMap:
    """N areas in the map frame. What the source does not tell is None."""

    name: str
    ids: Sequence[str]  # (N,) The polygons of one record share its id.
    layer: U8  # (N,)
    areas: Shapes
    center_lines: Shapes | None = None  # In the direction of travel; empty where there is none.
    speed_limit_mps: F64 | None = None  # (N,) NaN where there is none
    lines: Lines | None = None
    successors: Links | None = None  # The lanes and connectors that each one leads to,
    predecessors: Links | None = None  # and those that lead to it.
    projection: str | None = None  # For PROJ: from WGS 84 to the map frame.

    @property
    def layers(self) -> list[Layer]:
        """Those of which it has anything."""
        codes = {*self.layer.tolist(), *(self.lines.layer.tolist() if self.lines else ())}
        return [Layer(code) for code in sorted(codes)]
