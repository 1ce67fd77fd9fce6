"""A map's lane graph, and which of its areas lie around a place. It is indexed once."""

from __future__ import annotations

import functools
import math

import numpy as np

from roadtest.base.arrays import I64, Mask
from roadtest.base.errors import InputError
from roadtest.kernels.gaps import Polygons, polygon_gaps_m
from roadtest.kernels.grid import Window
from roadtest.kernels.rectangles import Rectangle
from roadtest.maps.lane_graph import graph_of
from roadtest.model.road_map import Layer, RoadMap


class Network:
    def __init__(self, road_map: RoadMap) -> None:
        if road_map.center_lines is None or road_map.block is None:
            raise InputError(
                f"Map {road_map.name} lacks the centre lines or blocks that a route needs. "
                "Complete it with roadtest.maps.blocks.for_driving."
            )
        self.road_map, self.graph = road_map, graph_of(road_map)
        self.areas, block = Polygons.of(road_map.areas), road_map.block
        lanes = np.flatnonzero(block >= 0)
        self._rows = {layer: np.flatnonzero(road_map.layer == layer) for layer in Layer}
        self._extent_m = extent_m = road_map.areas.bounds_m.T.copy()  # A block's has its lanes.
        for side, extreme in enumerate([np.fmin, np.fmin, np.fmax, np.fmax]):
            extreme.at(extent_m[side], block[lanes], extent_m[side, lanes])

    def rows_of(self, layer: Layer) -> I64:
        return self._rows[layer]

    def near(self, window: Window, layers: tuple[Layer, ...]) -> I64:
        """Layer by layer, the areas whose bounds, with those of their lanes, meet the window."""
        left, bottom, right, top = self._extent_m
        rows = np.flatnonzero((left <= window[2]) & (right >= window[0]))
        rows = rows[(bottom[rows] <= window[3]) & (top[rows] >= window[1])]
        layer = self.road_map.layer[rows]
        return np.concatenate([rows[layer == wanted] for wanted in layers])

    def in_square(self, rows: I64, x: float, y: float, radius_m: float) -> Mask:
        """Which are within a radius as nuPlan means it: they meet the square of that half side."""
        square = Rectangle(x, y, 1.0, 0.0, radius_m, radius_m)
        met: Mask = polygon_gaps_m(square, self.areas, rows, 0.0) == 0
        return met

    def around(self, x: float, y: float, radius_m: float, layers: tuple[Layer, ...]) -> I64:
        rows = self.near((x - radius_m, y - radius_m, x + radius_m, y + radius_m), layers)
        return rows[self.in_square(rows, x, y, radius_m)]

    def nearest(self, rows: I64, box: Rectangle) -> int:
        """The first of those areas that no other is nearer to the box than."""
        return int(rows[polygon_gaps_m(box, self.areas, rows, math.inf).argmin()])


@functools.lru_cache(maxsize=8)
def network_of(road_map: RoadMap) -> Network:
    return Network(road_map)
