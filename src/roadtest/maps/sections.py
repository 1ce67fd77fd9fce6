"""Cross-sections of lanes: what a line across a lane meets on either side."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64, Mask, group_of_rows
from roadtest.geometry.ribbons import lengths_m, resampled
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.grid import Grid, crossings, index_shapes
from roadtest.maps.remembering import once_per_map
from roadtest.model.road_map import LANE_LAYERS, Layer, RoadMap

STEP_M = 1.5
REACH_M = 8.0
_STOREY_M = 2.5  # What is farther above or below is another level of road.
_PARALLEL, _APART_M = math.cos(math.radians(18)), 2.0
_LEFT_AND_RIGHT = np.array([1.0, -1.0])


class Hits(NamedTuple):
    section: I64
    shape: I64
    along_m: F64  # From the section's middle, in the direction that was asked for.
    cosine: F64  # Of the angle between the lane and what is met.


class Nearest(NamedTuple):
    """(S, 2) to the left and to the right."""

    away_m: F64  # Infinity where there is nothing.
    shape: I64
    cosine: F64


@dataclass(frozen=True, eq=False)
class Sections:
    """S even steps along the L lanes of a map that have a centre line."""

    rows: I64  # (L,) areas of the map
    for_cars: Mask  # (L,)
    lines: Shapes  # (L,) with a point for each section
    length_m: F64  # (L,)
    ahead: F64  # (S, 2) a unit vector

    @cached_property
    def lane(self) -> I64:
        """(S,) into `rows`."""
        return group_of_rows(self.lines.point_start).astype(np.int64)

    @cached_property
    def left(self) -> F64:
        return np.column_stack([-self.ahead[:, 1], self.ahead[:, 0]])

    @cached_property
    def beside(self) -> Nearest:
        """The next lane for cars that runs the same way or the opposite one."""
        hits = self.across(self.lines, self.for_cars)
        other = hits.shape != self.lane[hits.section]
        parallel = (np.abs(hits.cosine) > _PARALLEL) & (np.abs(hits.along_m) > _APART_M)
        return self.nearest(hits, other & parallel)

    def across(self, shapes: Shapes, chosen: Mask | None = None) -> Hits:
        return self._hits(shapes, chosen, self.left, REACH_M)

    def along(self) -> Hits:
        """Where lanes for cars meet the lanes' own centre lines."""
        return self._hits(self.lines, self.for_cars, self.ahead, STEP_M * 0.55)

    def nearest(self, hits: Hits, counts: Mask | bool = True) -> Nearest:
        order = np.flatnonzero(counts & np.isfinite(hits.along_m))
        order = order[np.argsort(-np.abs(hits.along_m[order]), kind="stable")]
        side = 2 * hits.section[order] + (hits.along_m[order] < 0)
        last = np.full((len(self.ahead), 2), -1)
        last.flat[side] = order  # Of several, the last one written stays.
        away_m = np.abs(np.append(hits.along_m, np.inf)[last])
        return Nearest(away_m, np.append(hits.shape, -1)[last], np.append(hits.cosine, 0.0)[last])

    def bounds(self, width_m: F64, longer_m: float) -> tuple[Shapes, Shapes]:
        """The lines that are (S, 2) widths to the left and right, and longer at each end."""
        start, middle_m = self.lines.point_start, self.lines.points_m.copy()
        middle_m[start[:-1]] -= longer_m * self.ahead[start[:-1]]
        middle_m[start[1:] - 1] += longer_m * self.ahead[start[1:] - 1]
        # On the inside of a bend, a line that is too far out would run backwards.
        turn = np.einsum("si,si->s", np.diff(self.ahead, axis=0), self.left[1:])
        turn[start[1:-1] - 1] = 0
        step_m = np.maximum(np.diff(self.lines.station_m), 1e-3)
        inward = np.pad(turn / step_m, 1)[:, None] * _LEFT_AND_RIGHT
        radius_m = 1 / np.maximum(np.maximum(inward[1:], inward[:-1]), 1e-3)
        offset_m = np.minimum(width_m, np.maximum(0.9 * radius_m, 1.0)) * _LEFT_AND_RIGHT
        left, right = (
            Shapes(self.lines.chain_start, start, middle_m + side_m * self.left, self.lines.z_m)
            for side_m in offset_m.T[..., None]
        )
        return left, right

    def _hits(self, shapes: Shapes, chosen: Mask | None, direction: F64, reach_m: float) -> Hits:
        points_m = self.lines.points_m
        marks = np.ones(len(shapes), np.uint8) if chosen is None else chosen.astype(np.uint8)
        left, bottom = points_m.min(axis=0, initial=1e9).tolist()
        right, top = points_m.max(axis=0, initial=-1e9).tolist()
        window = left, bottom, right, top
        grid: Grid = index_shapes(shapes, marks, window, 5.0, reach_m=reach_m, polygons=False)
        section, shape, edge, along_m = crossings(grid, points_m, direction, reach_m)
        way_m = shapes.points_m.take(edge + 1, axis=0) - shapes.points_m.take(edge, axis=0)
        cosine = np.einsum("si,si->s", way_m, self.ahead.take(section, axis=0)) / np.hypot(*way_m.T)
        hits = Hits(section, shape, along_m, cosine)
        if shapes.z_m is None or self.lines.z_m is None:
            return hits
        level = ~(np.abs(shapes.z_m[edge] - self.lines.z_m[section]) > _STOREY_M)
        return Hits._make(column[level] for column in hits)


def lanes_of(road_map: RoadMap, *, cars: bool = False) -> tuple[I64, Shapes]:
    """The rows of the lanes that have a centre line, and those lines."""
    lines = road_map.center_lines or Shapes.empty(len(road_map.layer))
    layers = (Layer.LANE, Layer.CONNECTOR) if cars else LANE_LAYERS
    rows = np.flatnonzero(np.isin(road_map.layer, layers) & (np.diff(lines.shape_start) > 0))
    return rows, lines.take(rows)


@once_per_map
def sections_of(road_map: RoadMap) -> Sections:
    rows, given = lanes_of(road_map)
    lines, length_m = resampled(given, STEP_M), lengths_m(given)
    first, last = lines.point_start[:-1], lines.point_start[1:] - 1
    step_m = np.diff(lines.points_m, axis=0, prepend=lines.points_m[:1])
    step_m[first] = 0
    way_m = step_m + np.roll(step_m, -1, axis=0)
    # At an end, the turn goes on for half a step more, so that lanes meet squarely.
    bends = last - first > 1
    way_m[first[bends]] = 3 * step_m[first[bends] + 1] - step_m[first[bends] + 2]
    way_m[last[bends]] = 3 * step_m[last[bends]] - step_m[last[bends] - 1]
    way_m[~way_m.any(axis=1), 0] = 1
    for_cars = (road_map.layer[rows] != Layer.BIKE_LANE) & (length_m > 0)
    return Sections(rows, for_cars, lines, length_m, way_m / np.hypot(*way_m.T)[:, None])


def road_edges(road_map: RoadMap) -> tuple[I64, Shapes]:
    """Their rows among the lines, and their shapes. Single points are no edges."""
    if road_map.lines is None:
        return np.empty(0, np.int64), Shapes.empty(0)
    shapes = road_map.lines.shapes
    extent_m = (shapes.bounds_m[:, 2:] - shapes.bounds_m[:, :2]).sum(axis=1)
    rows = np.flatnonzero((road_map.lines.layer == Layer.ROAD_EDGE) & (extent_m > 0))
    return rows, shapes.take(rows)
