"""The part of the map that PDM-Closed sees, indexed again only when that changes."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import I64
from roadtest.kernels.grid import Grid, Window, index_shapes
from roadtest.metrics.driving.road import DRIVABLE, MARKS, ON_ROUTE
from roadtest.model.road_map import BLOCK_LAYERS, Layer, RoadMap
from roadtest.sim.network import Network
from roadtest.sim.planners.pdm.settings import Variant

_SPARE_M, _CELL_M, _UNLIMITED_M = 15.0, 0.7, 1e6


def seen_layers(road_map: RoadMap) -> tuple[Layer, ...]:
    """Blocks come with their lanes. On nuPlan's maps no other surface counts as drivable."""
    others = (Layer.DRIVABLE,) if road_map.blocks_derived else ()
    return (*BLOCK_LAYERS, Layer.INTERSECTION, Layer.CAR_PARK, *others)


class Surroundings:
    def __init__(self, network: Network, route_lanes: I64, variant: Variant) -> None:
        self._network, self._radius_m = network, variant.radius_m
        self._marks = variant.marks[network.road_map.layer]
        self._marks[route_lanes] |= ON_ROUTE
        self._layers = seen_layers(network.road_map)
        if network.road_map.blocks_derived:
            # Its lanes may have seams, and its blocks be too short to reach past the radius.
            self._marks |= MARKS[network.road_map.layer] & DRIVABLE
            self._radius_m = _UNLIMITED_M
        self._window: Window = (0.0, 0.0, 0.0, 0.0)
        self._near = np.empty(0, np.int64)
        self._indexed: tuple[bytes, Grid] | None = None

    def road(self, x: float, y: float, window: Window) -> Grid:
        """What an ego there sees, for queries within the window."""
        network, (left, bottom, right, top), held = self._network, window, self._window
        if left < held[0] or bottom < held[1] or right > held[2] or top > held[3]:
            self._window = left - _SPARE_M, bottom - _SPARE_M, right + _SPARE_M, top + _SPARE_M
            self._near, self._indexed = network.near(self._window, self._layers), None
        seen = network.in_square(self._near, x, y, self._radius_m)
        if self._indexed is None or self._indexed[0] != seen.tobytes():
            rows = np.append(self._near[seen], network.graph.edges_of(self._near[seen]))
            marks = np.zeros_like(self._marks)
            marks[rows] = self._marks[rows]
            grid = index_shapes(network.road_map.areas, marks, self._window, _CELL_M)
            self._indexed = seen.tobytes(), grid
        return self._indexed[1]
