"""What lies where on a `RoadMap`. Answers are rows of its areas or lines, in their order."""

from __future__ import annotations

import contextlib
import functools
import math
import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Union

import numpy as np
import shapely
from numpy.typing import ArrayLike

from roadtest.base.arrays import F64, I64, Array, Mask
from roadtest.base.errors import InputError
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.grid import Window
from roadtest.maps.batches import nearest_lines, on_shapes
from roadtest.maps.outlines import with_polygons
from roadtest.maps.patch import Patch, as_lines, as_polygons, pieces_of
from roadtest.model.road_map import LINE_LAYERS, Layer, Lines, RoadMap

Layers = Union[Layer, Iterable[Layer]]

# A prepared polygon builds its index during a query, without the GIL.
_prepared = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_prepared.acquire,
        after_in_parent=_prepared.release,
        after_in_child=_prepared.release,
    )


class LanePlaces(NamedTuple):
    """For each point. Where no lane is in reach, the row is -1 and the rest NaN."""

    area: I64
    station_m: F64  # From the start of the centre line.
    distance_m: F64


@dataclass(frozen=True, eq=False)
class Crop:
    """Pieces in a patch's frame. An area or a line that the patch cuts apart gives several."""

    area: I64  # (A,) the row that each polygon is a piece of
    polygons: Shapes  # Each an outline, then its holes.
    line: I64  # (L,)
    lines: Shapes


class MapIndex:
    """Queries on one map. Each index is built when a query first needs it.

    Polygons may overlap or cross themselves: each is taken alone, by the even-odd rule. A lane
    that has none gets the one of `with_outlines`.
    """

    def __init__(self, road_map: RoadMap) -> None:
        self.road_map = with_polygons(road_map)
        self.lines = road_map.lines or Lines([], np.empty(0, np.uint8), Shapes.of_chains([]))

    def __reduce__(self) -> tuple[type, tuple[RoadMap]]:
        return MapIndex, (self.road_map,)

    def areas_in(self, window: Window, layers: Layers = Layer, *, within: bool = False) -> I64:
        """Those that meet (least x, least y, greatest x, greatest y), or lie wholly in it."""
        rows = self._meeting(_box(window), layers)
        return rows[_within(self.road_map.areas.bounds_m[rows], window)] if within else rows

    def lines_in(self, window: Window, layers: Layers = Layer, *, within: bool = False) -> I64:
        rows = self._line_tree.query(_box(window), "intersects")
        rows = _of_layers(rows, self.lines.layer, layers)
        return rows[_within(self.lines.shapes.bounds_m[rows], window)] if within else rows

    def areas_at(self, x: float, y: float, layers: Layers = Layer) -> I64:
        """Those that hold the point. The boundary is outside."""
        point = shapely.points((x, y))
        rows = _of_layers(self._area_tree.query(point), self.road_map.layer, layers)
        with _prepared:
            held: Mask = shapely.contains(self._polygons[rows], point)
        return rows[held]

    def covers(self, points_m: ArrayLike, layers: Layers, *, line_width_m: float = 0.5) -> Mask:
        """Whether each of (..., 2) points is on any of the layers."""
        flat_m, shape = flat_points(points_m)
        wanted = _flags(_listed(layers))
        found = on_shapes(self.road_map.areas, wanted[self.road_map.layer], flat_m)
        if wanted[list(LINE_LAYERS)].any():
            chosen = wanted[self.lines.layer]
            found |= on_shapes(self.lines.shapes, chosen, flat_m, line_width_m / 2)
        return found.reshape(shape)

    def mask(
        self, patch: Patch, layers: Layers, shape: tuple[int, int], *, line_width_m: float = 0.5
    ) -> Mask:
        """(layers, rows, columns): whether each pixel's centre is on the layer.

        Columns run along the patch's x, and rows along its y.
        """
        y, x = ((np.arange(count) + 0.5) / count - 0.5 for count in shape)
        points_m = patch.to_map(np.stack(np.meshgrid(x, y), -1) * patch.size_m)
        planes = [self.covers(points_m, one, line_width_m=line_width_m) for one in _listed(layers)]
        return np.array(planes, np.bool_).reshape(len(planes), *shape)

    def nearest_lanes(self, points_m: ArrayLike, reach_m: float = 5.0) -> LanePlaces:
        """By distance to the centre lines of lanes and connectors, for (..., 2) points."""
        lines = self.road_map.center_lines
        if lines is None:
            raise InputError(f"The map {self.road_map.name} has no centre lines.")
        flat_m, shape = flat_points(points_m)
        boxes = shapely.box(*(flat_m - reach_m).T, *(flat_m + reach_m).T)
        area, along_m, away_m = nearest_lines(lines, flat_m, self._lane_tree.query(boxes), reach_m)
        return LanePlaces(area.reshape(shape), along_m.reshape(shape), away_m.reshape(shape))

    def crop(self, patch: Patch, layers: Layers = Layer) -> Crop:
        """The layers, cut to a patch. Polygons that cross themselves are repaired first."""
        layers = _listed(layers)
        areas = self.areas_meeting(patch, layers)
        lines, cut_lines = self.cut_lines(patch, layers)
        of_area, outlines = pieces_of(self.cut_areas(patch, areas, repair=True), 2)
        of_line, chains = pieces_of(cut_lines, 1)
        outlines, chains = (
            replace(shapes, points_m=patch.from_map(shapes.points_m))
            for shapes in (outlines, chains)
        )
        return Crop(areas[of_area], outlines, lines[of_line], chains)

    def areas_meeting(self, patch: Patch, layers: Layers = Layer) -> I64:
        return self._meeting(shapely.polygons(patch.ring_m), layers)

    def cut_areas(self, patch: Patch, rows: I64, *, repair: bool) -> Array:
        """The parts in a patch of those areas, as shapely objects in the map frame.

        Without `repair`, polygons are repaired only if shapely cannot cut them as they are.
        """
        outline = shapely.polygons(patch.ring_m)
        if not repair:
            with contextlib.suppress(shapely.errors.GEOSException):
                return np.asarray(shapely.intersection(self._polygons[rows], outline))
        return np.asarray(shapely.intersection(self._repaired[rows], outline))

    def cut_lines(self, patch: Patch, layers: Layers) -> tuple[I64, Array]:
        outline = shapely.polygons(patch.ring_m)
        rows = _of_layers(self._line_tree.query(outline, "intersects"), self.lines.layer, layers)
        return rows, shapely.intersection(self._line_tree.geometries[rows], outline)

    @cached_property
    def is_valid(self) -> Mask:
        """For each area, whether shapely calls its polygon valid."""
        valid: Mask = shapely.is_valid(self._polygons)
        return valid

    def _meeting(self, outline: shapely.Polygon, layers: Layers) -> I64:
        rows = _of_layers(self._area_tree.query(outline), self.road_map.layer, layers)
        with _prepared:
            met: Mask = shapely.intersects(self._polygons[rows], outline)
        return rows[met]

    @cached_property
    def _repaired(self) -> Array:
        polygons = self._polygons.copy()
        polygons[~self.is_valid] = shapely.make_valid(polygons[~self.is_valid])
        return polygons

    @cached_property
    def _polygons(self) -> Array:
        polygons = as_polygons(self.road_map.areas)
        shapely.prepare(polygons)
        return polygons

    @cached_property
    def _area_tree(self) -> shapely.STRtree:
        return shapely.STRtree(self._polygons)

    @cached_property
    def _line_tree(self) -> shapely.STRtree:
        return shapely.STRtree(as_lines(self.lines.shapes))

    @cached_property
    def _lane_tree(self) -> shapely.STRtree:
        lines = self.road_map.center_lines or Shapes.of_chains([])
        return shapely.STRtree(shapely.box(*lines.bounds_m.T))


def flat_points(points: ArrayLike) -> tuple[F64, tuple[int, ...]]:
    """(K, 2) from (..., 2) points, or from poses, and the shape of an answer for each."""
    array = np.asarray(points, np.float64)
    if array.shape[-1:] not in [(2,), (3,)]:
        raise InputError(f"The points have the shape {array.shape}. Give (..., 2) or (..., 3).")
    return np.array(array[..., :2], order="C").reshape(-1, 2), array.shape[:-1]


def _listed(layers: Layers) -> tuple[Layer, ...]:
    return (layers,) if isinstance(layers, (Layer, str)) else tuple(layers)


@functools.lru_cache(maxsize=256)
def _flags(layers: tuple[Layer, ...]) -> Mask:
    for layer in layers:
        if not isinstance(layer, (int, np.integer)) or not 0 <= layer < len(Layer):
            raise InputError(f"{layer!r} is not a layer. Give members of Layer: [Layer.LANE].")
    return np.isin(np.arange(len(Layer)), layers)


def _of_layers(rows: I64, layer: Array, layers: Layers) -> I64:
    rows.sort()
    return rows if layers is Layer else rows[_flags(_listed(layers))[layer[rows]]]


def _box(window: Window) -> shapely.Polygon:
    x0, y0, x1, y1 = window
    if not (x0 <= x1 and y0 <= y1):
        raise InputError(f"The window is {window}. Give the least x and y, then the greatest.")
    if math.isinf(x1 - x0 + y1 - y0):  # GEOS cannot compare with a side that is infinitely far.
        x0, y0, x1, y1 = np.clip(window, -1e12, 1e12)
    return shapely.polygons([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])


def _within(bounds_m: F64, window: Window) -> Mask:
    sides = (bounds_m[:, :2] >= window[:2]) & (bounds_m[:, 2:] <= window[2:])
    return sides[:, 0] & sides[:, 1]
