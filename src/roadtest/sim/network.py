"""A map's lanes and blocks, indexed once for all that is asked of them while driving."""

from __future__ import annotations

import functools
import math

import numpy as np

from roadtest.base.arrays import F64, I64, Mask, rows_of_groups
from roadtest.base.errors import InputError
from roadtest.kernels.gaps import Polygons, polygon_gaps_m
from roadtest.kernels.grid import Window
from roadtest.kernels.rectangles import Rectangle
from roadtest.model.road_map import Layer, Links, RoadMap


class Network:
    def __init__(self, road_map: RoadMap) -> None:
        lines, block = road_map.center_lines, road_map.block
        if lines is None or block is None or road_map.successors is None:
            raise InputError(
                f"Map {road_map.name} lacks the centre lines, blocks or links that a route needs. "
                "Complete it with roadtest.maps.blocks.for_driving."
            )
        self.road_map, self.block, self.lines = road_map, block, lines
        self.successors = road_map.successors
        self.predecessors = road_map.predecessors or road_map.successors.reversed()
        self.areas = Polygons.of(road_map.areas)
        lanes = np.flatnonzero((block >= 0) & (np.diff(lines.shape_start) > 1))
        self.members = Links.of_pairs(len(block), block[lanes], lanes)
        limits_mps = road_map.speed_limit_mps
        self.speed_limit_mps = np.full(len(block), np.nan) if limits_mps is None else limits_mps
        self._rows = {layer: np.flatnonzero(road_map.layer == layer) for layer in Layer}
        self._extent_m = extent_m = road_map.areas.bounds_m.T.copy()  # A block's has its lanes.
        for side, extreme in enumerate([np.fmin, np.fmin, np.fmax, np.fmax]):
            extreme.at(extent_m[side], block[lanes], extent_m[side, lanes])

    def lanes_of(self, blocks: I64) -> I64:
        """Block by block. Other areas have none."""
        return self.members.rows[rows_of_groups(self.members.start, blocks)[0]]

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

    def length_m(self, lanes: I64) -> F64:
        start, station_m = self.lines.shape_start, self.lines.station_m
        return station_m[start[lanes + 1] - 1] - station_m[start[lanes]]

    def poses_along(self, lanes: I64) -> F64:
        """(P, 3) the vertices of their centre lines, each heading for the next in its lane."""
        rows, start = rows_of_groups(self.lines.shape_start, lanes)
        pose = np.empty((len(rows), 3))
        pose[:, :2] = self.lines.points_m[rows]
        pose[:-1, 2] = np.arctan2(np.diff(pose[:, 1]), np.diff(pose[:, 0]))
        pose[start[1:] - 1, 2] = pose[start[1:] - 2, 2]
        return pose


@functools.lru_cache(maxsize=8)
def network_of(road_map: RoadMap) -> Network:
    return Network(road_map)
