"""How a map's lanes lead to one another, and what nuPlan's rules ask of them.

An edge is a lane or a connector.
"""

from __future__ import annotations

import math

import numpy as np

from roadtest.base.arrays import F64, I64, Mask, group_of_rows, rows_of_groups
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.gaps import Polygons, polygon_gap_m
from roadtest.kernels.grid import Grid, holder, index_shapes
from roadtest.kernels.jit import kernel
from roadtest.kernels.rectangles import Rectangle
from roadtest.maps.batches import nearest_lines
from roadtest.maps.remembering import once_per_map
from roadtest.model.road_map import BLOCK_LAYERS, Layer, Links, RoadMap

Rows = tuple[int, ...]

_EDGES = (Layer.LANE, Layer.CONNECTOR)
_SURFACES = (Layer.STREET, Layer.INTERSECTION, Layer.DRIVABLE, Layer.CAR_PARK)


@once_per_map
def graph_of(road_map: RoadMap) -> LaneGraph:
    return LaneGraph(road_map)


class LaneGraph:
    def __init__(self, road_map: RoadMap) -> None:
        layer, count = road_map.layer, len(road_map.layer)
        self.areas, self.lines = road_map.areas, road_map.center_lines or Shapes.empty(count)
        edge = np.isin(layer, _EDGES) & (np.diff(self.lines.shape_start) > 1)
        self.edges, self.lanes = _set_of(edge), _set_of(edge & (layer == Layer.LANE))
        self.intersections = _set_of(layer == Layer.INTERSECTION)
        links = road_map.successors or Links(np.zeros(count + 1, np.int64), np.zeros(0, np.int64))
        self.successors, self.predecessors = _Linked(links), _Linked(links.reversed())
        source = group_of_rows(links.start)
        alike = edge[source] & (layer[source] == layer[links.rows])
        block = np.full(count, -1) if road_map.block is None else road_map.block
        # Only a map that is built like nuPlan's is read with all of nuPlan's quirks.
        self.like_nuplan = not road_map.blocks_derived and bool(
            (layer == Layer.STREET).any() and not alike.any() and (block[edge] >= 0).all()
        )
        self.block: I64 = np.where(block < 0, np.arange(count), block)
        rows = np.flatnonzero(edge)
        self._members = Links.of_pairs(count, self.block[rows], rows)
        self.length_m, start = np.zeros(count), self.lines.shape_start
        self.length_m[rows] = (
            self.lines.station_m[start[rows + 1] - 1] - self.lines.station_m[start[rows]]
        )
        others = () if self.like_nuplan else (*_EDGES, *BLOCK_LAYERS, Layer.DRIVEWAY)
        self.drivable: Mask = np.isin(layer, (*_SURFACES, *others))
        self.surfaces = _set_of(self.drivable)
        limit_mps = (
            np.zeros(count) if road_map.speed_limit_mps is None else road_map.speed_limit_mps
        )
        self.limit_mps: F64 = np.where(edge & (limit_mps > 0), limit_mps, 0.0)  # 0 for none.
        self.has_limits = bool(self.limit_mps.any())
        self._marks = (self.drivable | edge | np.isin(layer, BLOCK_LAYERS)).astype(np.uint8)

    def holders(self, points_m: F64) -> list[Rows]:
        """The areas that strictly hold each of (P, 2) points, in table order."""
        (left, bottom), (right, top) = points_m.min(axis=0).tolist(), points_m.max(axis=0).tolist()
        grid = index_shapes(self.areas, self._marks, (left, bottom, right, top), 4.0)
        end, found = np.zeros(len(points_m) + 1, np.int64), np.empty(0, np.int64)
        for _ in range(2):  # Count, then fill.
            found = np.empty(end[-1], np.int64)
            _holders(grid, points_m, end, found)
        rows, ends = found.tolist(), end.tolist()
        return [tuple(rows[first:last][::-1]) for first, last in zip(ends, ends[1:])]

    def distance_m(self, area: int, point_m: F64) -> float:
        point = Rectangle(float(point_m[0]), float(point_m[1]), 1.0, 0.0, 0.0, 0.0)
        return polygon_gap_m(point, Polygons.of(self.areas), area)

    def edges_of(self, blocks: I64) -> I64:
        """Block by block. An edge may stand for its block."""
        return self._members.rows[rows_of_groups(self._members.start, self.block[blocks])[0]]

    def nearest_on(self, edge: I64, points_m: F64) -> tuple[F64, F64]:
        """How far each point is from the line of its edge, and the direction of the line there."""
        lines = self.lines
        first, last = lines.shape_start[edge], lines.shape_start[edge + 1] - 1
        at_m, away_m = projected_m(lines, edge, points_m)
        end = np.searchsorted(lines.station_m, lines.station_m[first] + at_m + 1e-6)
        end = np.clip(end, first + 1, last)
        dx, dy = (lines.points_m[end] - lines.points_m[end - 1]).T
        return away_m, np.arctan2(dy, dx)


def projected_m(lines: Shapes, line: I64, points_m: F64) -> tuple[F64, F64]:
    """How far along its own line each point projects, and how far from it the point is."""
    pairs = np.array([np.arange(len(line)), line])
    return nearest_lines(lines, np.array(points_m, order="C"), pairs, math.inf)[1:]


def stations_m(lines: Shapes, line: I64, points_m: F64) -> F64:
    return projected_m(lines, line, points_m)[0]


class _Linked(dict[int, Rows]):
    def __init__(self, links: Links) -> None:
        self._links = links

    def __missing__(self, area: int) -> Rows:
        self[area] = tuple(self._links[area].tolist())
        return self[area]


def _set_of(chosen: Mask) -> frozenset[int]:
    return frozenset(np.flatnonzero(chosen).tolist())


@kernel
def _holders(grid: Grid, points_m: F64, end: I64, found: I64) -> None:
    used = 0
    for point in range(len(points_m)):
        area = len(grid.marks)
        while True:
            area = holder(grid, points_m[point, 0], points_m[point, 1], 1, area)
            if area < 0:
                break
            if used < len(found):
                found[used] = area
            used += 1
        end[point + 1] = used
