"""The explorer's questions about places, in the devkit's terms."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import shapely

from roadtest.base.arrays import F64, I64, Mask
from roadtest.base.errors import InputError
from roadtest.compat.nuscenes.map_expansion._tables import POLYGON_LAYERS
from roadtest.formats.nuscenes.map_tables import AREA_TABLES, LINE_TABLES
from roadtest.kernels.grid import Window
from roadtest.model.road_map import Layer

if TYPE_CHECKING:
    from roadtest.compat.nuscenes.map_expansion.map_api import NuScenesMap

Names = Sequence[str]

LAYERS: dict[str, tuple[Layer, ...]] = {**AREA_TABLES, **LINE_TABLES}
DRAWN_LAYERS = (*POLYGON_LAYERS, *LINE_TABLES)
TABLE_OF = {layer: table for table, layers in LAYERS.items() for layer in layers}


def layers_of(names: Names, allowed: Collection[str] = LAYERS) -> list[Layer]:
    for name in names:
        if name not in allowed:
            raise InputError(f"{name!r} is no layer for this. Give any of {', '.join(allowed)}.")
    return [layer for name in names for layer in LAYERS[name]]


class Queries:
    map_api: NuScenesMap

    def get_records_in_patch(
        self, box_coords: Window, layer_names: Names | None = None, mode: str = "intersect"
    ) -> dict[str, list[str]]:
        """Tokens by layer. Of a line only the nodes count, and only strictly inside."""
        within, index = _is_within(mode), self.map_api._index
        names = self.map_api.non_geometric_layers if layer_names is None else layer_names
        rows = index.areas_in(_ordered(box_coords), layers_of(names), within=within)
        found = self._tokens(rows, names)
        if len(parts := found.get("drivable_area", ())):
            found["drivable_area"] = [
                token
                for token, count in Counter(parts).items()
                if not within or count == self._drivable_parts[token]
            ]
        if not LINE_TABLES.keys().isdisjoint(names):
            lines, (node_m, line_of_node) = index.lines, self._line_nodes
            first, end = np.searchsorted(node_m[0], box_coords[::2])
            inside = line_of_node[first:end][_strictly_inside(node_m[:, first:end], box_coords)]
            start = lines.shapes.shape_start
            for line, count in sorted(Counter(inside.tolist()).items()):
                table = TABLE_OF[lines.layer[line]]
                if table in found and (not within or count == start[line + 1] - start[line]):
                    found[table].append(lines.ids[line])
        return found

    def is_record_in_patch(
        self, layer_name: str, token: str, box_coords: Window, mode: str = "intersect"
    ) -> bool:
        within, parts = _is_within(mode), self._parts(layer_name, token, LAYERS)
        if layer_name in LINE_TABLES:
            inside = _strictly_inside(shapely.get_coordinates(parts).T, box_coords)
        else:
            test = shapely.within if within else shapely.intersects
            inside = test([part for part in parts if not part.is_empty], shapely.box(*box_coords))
        return bool(inside.any() and (not within or inside.all()))

    def _is_polygon_record_in_patch(
        self, token: str, layer_name: str, box_coords: Window, mode: str = "intersect"
    ) -> bool:
        return self.is_record_in_patch(layer_name, token, box_coords, mode)

    _is_line_record_in_patch = _is_polygon_record_in_patch

    def layers_on_point(
        self, x: float, y: float, layer_names: Names | None = None
    ) -> dict[str, str]:
        """For each layer the first record that holds the point, or an empty string."""
        names = self.map_api.non_geometric_polygon_layers if layer_names is None else layer_names
        rows = self.map_api._index.areas_at(x, y, layers_of(names, POLYGON_LAYERS))
        return {name: held[0] if held else "" for name, held in self._tokens(rows, names).items()}

    def record_on_point(self, x: float, y: float, layer_name: str) -> str:
        return self.layers_on_point(x, y, [layer_name])[layer_name]

    def extract_polygon(self, polygon_token: str) -> shapely.Polygon:
        return self.map_api._geometries["polygon"][polygon_token]

    def extract_line(self, line_token: str) -> shapely.LineString:
        return self.map_api._geometries["line"][line_token]

    def get_bounds(self, layer_name: str, token: str) -> Window:
        points_m = shapely.get_coordinates(self._parts(layer_name, token, DRAWN_LAYERS))
        if not len(points_m):
            raise InputError(f"{layer_name} {token!r} has no nodes, so it has no bounds.")
        (x0, y0), (x1, y1) = points_m.min(axis=0), points_m.max(axis=0)
        return x0, y0, x1, y1

    _get_polygon_bounds = _get_line_bounds = get_bounds

    def _parts(self, layer_name: str, token: str, allowed: Collection[str]) -> list[Any]:
        layers_of([layer_name], allowed)
        record = self.map_api.get(layer_name, token)
        if layer_name in LINE_TABLES:
            return [self.extract_line(record["line_token"])]
        several = layer_name == "drivable_area"
        tokens = record["polygon_tokens"] if several else [record["polygon_token"]]
        return list(map(self.extract_polygon, tokens))

    def _tokens(self, areas: I64, names: Names) -> dict[str, list[str]]:
        road_map = self.map_api._index.road_map
        found: dict[str, list[str]] = {name: [] for name in names}
        for area, layer in zip(areas.tolist(), road_map.layer[areas].tolist()):
            found[TABLE_OF[layer]].append(road_map.ids[area])
        return found

    @cached_property
    def _drivable_parts(self) -> Counter[str]:
        road_map = self.map_api._index.road_map
        filled = (road_map.layer == Layer.DRIVABLE) & (np.diff(road_map.areas.shape_start) > 0)
        return Counter(road_map.ids[area] for area in np.flatnonzero(filled).tolist())

    @cached_property
    def _line_nodes(self) -> tuple[F64, I64]:
        """(2, P) by rising x, and the line of each."""
        shapes = self.map_api._index.lines.shapes
        order = np.argsort(shapes.points_m[:, 0])
        line = np.searchsorted(shapes.shape_start, order, "right") - 1
        return np.ascontiguousarray(shapes.points_m[order].T), line


def _is_within(mode: str) -> bool:
    if mode not in ("intersect", "within"):
        raise InputError(f"mode is {mode!r}. Give intersect or within.")
    return mode == "within"


def _ordered(box: Window) -> Window:
    x0, y0, x1, y1 = map(float, box)
    return min(x0, x1), min(y0, y1), max(x1, x0), max(y1, y0)


def _strictly_inside(xy_m: F64, box: Window) -> Mask:
    x, y = xy_m
    inside: Mask = (x > box[0]) & (y > box[1]) & (x < box[2]) & (y < box[3])
    return inside
