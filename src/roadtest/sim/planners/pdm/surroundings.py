"""The part of the map that PDM-Closed sees, indexed again only when that changes."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import I64
from roadtest.kernels.grid import Grid, Window, index_shapes
from roadtest.metrics.driving.road import ON_ROUTE
from roadtest.model.road_map import Layer
from roadtest.sim.network import Network
from roadtest.sim.planners.pdm.settings import Variant
from roadtest.sim.routes import BLOCKS

SEEN_LAYERS = (*BLOCKS, Layer.INTERSECTION, Layer.CAR_PARK)
_SPARE_M, _CELL_M = 15.0, 0.7


class Surroundings:
    def __init__(self, network: Network, route_lanes: I64, variant: Variant) -> None:
        self._network, self._radius_m = network, variant.radius_m
        self._marks = variant.marks[network.road_map.layer]
        self._marks[route_lanes] |= ON_ROUTE
        self._window: Window = (0.0, 0.0, 0.0, 0.0)
        self._near = np.empty(0, np.int64)
        self._indexed: tuple[bytes, Grid] | None = None

    def road(self, x: float, y: float, window: Window) -> Grid:
        """What an ego there sees, for queries within the window."""
        network, (left, bottom, right, top), held = self._network, window, self._window
        if left < held[0] or bottom < held[1] or right > held[2] or top > held[3]:
            self._window = left - _SPARE_M, bottom - _SPARE_M, right + _SPARE_M, top + _SPARE_M
            self._near, self._indexed = network.near(self._window, SEEN_LAYERS), None
        seen = network.in_square(self._near, x, y, self._radius_m)
        if self._indexed is None or self._indexed[0] != seen.tobytes():
            rows = np.append(self._near[seen], network.lanes_of(self._near[seen]))
            marks = np.zeros_like(self._marks)
            marks[rows] = self._marks[rows]
            grid = index_shapes(network.road_map.areas, marks, self._window, _CELL_M)
            self._indexed = seen.tobytes(), grid
        return self._indexed[1]
