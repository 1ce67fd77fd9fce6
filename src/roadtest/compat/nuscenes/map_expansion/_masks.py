"""The explorer's patches. A patch box is the centre's x and y, then the height and the width."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import shapely

from roadtest.base.arrays import U8, Array
from roadtest.compat.nuscenes.map_expansion._queries import DRAWN_LAYERS, Names, Queries, layers_of
from roadtest.compat.nuscenes.map_expansion._tables import POLYGON_LAYERS
from roadtest.formats.nuscenes.map_expansion import PLACES
from roadtest.formats.nuscenes.map_tables import LINE_TABLES
from roadtest.maps.official_masks import draw_pieces, in_pixels, official_areas, official_mask
from roadtest.maps.patch import Patch, pieces_of

PatchBox = Sequence[float]
Size = Sequence[int]
MapGeometry = list[tuple[str, list[Any]]]

_LEFT_OUT = "traffic_light"
_PIXELS_PER_M = 10


class Masks(Queries):
    def get_map_mask(
        self,
        patch_box: PatchBox | None,
        patch_angle: float,
        layer_names: Names | None = None,
        canvas_size: Size | None = (100, 100),
    ) -> U8:
        """(layers, rows, columns), without a channel for traffic lights. The angle is in degrees.

        No box means the whole map, and no size means ten pixels to the metre.
        """
        if patch_box is None:
            width_m, height_m = PLACES[self.map_api.map_name][2:]
            patch_box = width_m / 2, height_m / 2, height_m, width_m
        patch = _patch(patch_box, patch_angle)
        if canvas_size is None:
            canvas_size = [round(side_m * _PIXELS_PER_M) for side_m in patch.size_m[::-1].tolist()]
        channels = [layers_of([name], DRAWN_LAYERS) for name in self._channels(layer_names)]
        return official_mask(self.map_api._index, patch, channels, (canvas_size[0], canvas_size[1]))

    def get_map_geom(
        self, patch_box: PatchBox, patch_angle: float, layer_names: Names | None
    ) -> MapGeometry:
        """Each layer's shapely objects, cut to the patch and in its frame."""
        return [
            (name, self._get_layer_geom(patch_box, patch_angle, name) or [])
            for name in self._channels(layer_names)
        ]

    def map_geom_to_mask(self, map_geom: MapGeometry, local_box: PatchBox, canvas_size: Size) -> U8:
        planes = [self._layer_geom_to_mask(*layer, local_box, canvas_size) for layer in map_geom]
        return np.array([plane for plane in planes if plane is not None])

    @staticmethod
    def get_patch_coord(patch_box: PatchBox, patch_angle: float = 0.0) -> shapely.Polygon:
        return shapely.polygons(_patch(patch_box, patch_angle).ring_m)

    @staticmethod
    def mask_for_polygons(polygons: shapely.MultiPolygon, mask: U8) -> U8:
        """Draws on `mask`, at coordinates that are pixels."""
        return draw_pieces(mask, *pieces_of(_array([polygons or None]), 2), 2)

    @staticmethod
    def mask_for_lines(lines: shapely.LineString, mask: U8) -> U8:
        return draw_pieces(mask, *pieces_of(_array([lines]), 1), 1)

    def _channels(self, layer_names: Names | None) -> list[str]:
        names = self.map_api.non_geometric_layers if layer_names is None else layer_names
        return [name for name in names if name != _LEFT_OUT]

    def _get_layer_geom(
        self, patch_box: PatchBox, patch_angle: float, layer_name: str
    ) -> list[Any] | None:
        get = self._get_layer_line if layer_name in LINE_TABLES else self._get_layer_polygon
        return get(patch_box, patch_angle, layer_name)

    def _get_layer_polygon(
        self, patch_box: PatchBox, patch_angle: float, layer_name: str
    ) -> list[shapely.MultiPolygon]:
        patch, layers = _patch(patch_box, patch_angle), layers_of([layer_name], POLYGON_LAYERS)
        cut = official_areas(self.map_api._index, patch, layers)[1]
        single = shapely.get_type_id(cut) == shapely.GeometryType.POLYGON
        cut[single] = shapely.multipolygons(cut[single, None])
        return list(shapely.transform(cut, patch.from_map))

    def _get_layer_line(
        self, patch_box: PatchBox, patch_angle: float, layer_name: str
    ) -> list[shapely.LineString] | None:
        patch, layers = _patch(patch_box, patch_angle), layers_of([layer_name], LINE_TABLES)
        if layer_name == _LEFT_OUT:
            return None
        cut = self.map_api._index.cut_lines(patch, layers)[1]
        return list(shapely.transform(cut, patch.from_map))

    def _layer_geom_to_mask(
        self, layer_name: str, layer_geom: Sequence[Any], local_box: PatchBox, canvas_size: Size
    ) -> U8 | None:
        layers_of([layer_name], DRAWN_LAYERS)
        if layer_name == _LEFT_OUT:
            return None
        patch, shape = _patch(local_box, 0), (canvas_size[0], canvas_size[1])
        cut = shapely.intersection(_array(layer_geom), self.get_patch_coord(local_box))
        dimension = 1 if layer_name in LINE_TABLES else 2
        owner, pieces = pieces_of(cut, dimension)
        pieces = in_pixels(pieces, patch, shape)
        return draw_pieces(np.zeros(shape, np.uint8), owner, pieces, dimension)

    def _polygon_geom_to_mask(
        self, layer_geom: Sequence[Any], local_box: PatchBox, layer_name: str, canvas_size: Size
    ) -> U8 | None:
        return self._layer_geom_to_mask(layer_name, layer_geom, local_box, canvas_size)

    _line_geom_to_mask = _polygon_geom_to_mask


def _patch(patch_box: PatchBox, angle_deg: float) -> Patch:
    x, y, height_m, width_m = map(float, patch_box)
    # Not `math.radians`, whose last bit differs.
    return Patch(x, y, float(angle_deg) * math.pi / 180, width_m, height_m)


def _array(geometries: Sequence[Any]) -> Array:
    return np.fromiter(geometries, object)
