"""`NuScenesMap`, over a `RoadMap` and its index."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, Union

import numpy as np
from shapely import LineString, Polygon

from roadtest.base.arrays import F64
from roadtest.base.errors import InputError
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.map_expansion._explorer import NuScenesMapExplorer
from roadtest.compat.nuscenes.map_expansion._queries import Names, layers_of
from roadtest.compat.nuscenes.map_expansion._tables import MapTables, locations
from roadtest.compat.nuscenes.map_expansion.arcline_path_utils import (
    ArcLinePath,
    Pose,
    discretize_lane,
)
from roadtest.compat.nuscenes.map_expansion.bitmap import BitMap
from roadtest.formats.nuscenes.map_tables import LANE_TABLES, arcs_of
from roadtest.geometry.shapes import Shapes
from roadtest.model.road_map import Layer

__all__ = [
    "ArcLinePath",
    "BitMap",
    "Geometry",
    "NuScenesMap",
    "NuScenesMapExplorer",
    "discretize_lane",
    "locations",
]

Geometry = Union[Polygon, LineString]

_ROADS = ("road_segment", "road_block", "lane")


def _of_explorer(method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def call(self: NuScenesMap, *arguments: Any, **options: Any) -> Any:
        return getattr(self.explorer, method.__name__)(*arguments, **options)

    return call


class NuScenesMap(MapTables):
    """One location's map. Queries of places read the file, so edits to records do not move them."""

    extract_line = _of_explorer(NuScenesMapExplorer.extract_line)
    extract_polygon = _of_explorer(NuScenesMapExplorer.extract_polygon)
    get_bounds = _of_explorer(NuScenesMapExplorer.get_bounds)
    get_map_geom = _of_explorer(NuScenesMapExplorer.get_map_geom)
    get_map_mask = _of_explorer(NuScenesMapExplorer.get_map_mask)
    get_records_in_patch = _of_explorer(NuScenesMapExplorer.get_records_in_patch)
    is_record_in_patch = _of_explorer(NuScenesMapExplorer.is_record_in_patch)
    layers_on_point = _of_explorer(NuScenesMapExplorer.layers_on_point)
    record_on_point = _of_explorer(NuScenesMapExplorer.record_on_point)
    render_centerlines = _of_explorer(NuScenesMapExplorer.render_centerlines)
    render_egoposes_on_fancy_map = _of_explorer(NuScenesMapExplorer.render_egoposes_on_fancy_map)
    render_layers = _of_explorer(NuScenesMapExplorer.render_layers)
    render_map_in_image = _of_explorer(NuScenesMapExplorer.render_map_in_image)
    render_map_mask = _of_explorer(NuScenesMapExplorer.render_map_mask)
    render_map_patch = _of_explorer(NuScenesMapExplorer.render_map_patch)
    render_next_roads = _of_explorer(NuScenesMapExplorer.render_next_roads)
    render_record = _of_explorer(NuScenesMapExplorer.render_record)

    @cached_property
    def explorer(self) -> NuScenesMapExplorer:
        return NuScenesMapExplorer(self)

    def get_records_in_radius(
        self, x: float, y: float, radius: float, layer_names: Names | None, mode: str = "intersect"
    ) -> dict[str, list[str]]:
        """In the square of that half side."""
        square = x - radius, y - radius, x + radius, y + radius
        return self.explorer.get_records_in_patch(square, layer_names, mode)

    def get_incoming_lane_ids(self, lane_token: str) -> list[str]:
        return self._get_connected_lanes(lane_token, "incoming")

    def get_outgoing_lane_ids(self, lane_token: str) -> list[str]:
        return self._get_connected_lanes(lane_token, "outgoing")

    def _get_connected_lanes(self, lane_token: str, incoming_outgoing: str) -> list[str]:
        if (links := self.connectivity.get(lane_token)) is None:
            raise InputError(f"{self.map_name} has no lane or connector {lane_token!r}.")
        lanes: list[str] = links[incoming_outgoing]
        return lanes

    def get_arcline_path(self, lane_token: str) -> list[ArcLinePath]:
        paths: list[ArcLinePath] = self.arcline_path_3.get(lane_token, [])
        if not paths:
            raise InputError(f"{self.map_name} has no centre line for {lane_token!r}.")
        return paths

    def discretize_lanes(
        self, tokens: Iterable[str], resolution_meters: float
    ) -> dict[str, list[Pose]]:
        tokens = list(tokens)
        lanes = self._sampled(tokens, resolution_meters)
        return {token: list(zip(*poses.T.tolist())) for token, poses in zip(tokens, lanes)}

    def discretize_centerlines(self, resolution_meters: float) -> list[F64]:
        """x, y and heading along every lane, then along every connector."""
        tokens = [lane["token"] for table in LANE_TABLES for lane in getattr(self, table)]
        lanes = self._sampled(tokens, resolution_meters)
        return [poses if len(poses) else np.empty(0) for poses in lanes]

    def _sampled(self, tokens: list[str], step_m: float) -> list[F64]:
        lanes = [self.arcline_path_3.get(token, []) for token in tokens]
        poses, start = arcs_of([path for lane in lanes for path in lane]).sample(step_m)
        return np.split(poses, start[np.cumsum([len(lane) for lane in lanes], dtype=int)])[:-1]

    def get_closest_lane(self, x: float, y: float, radius: float = 5) -> str:
        """Of the lanes and connectors that meet the square, the last with the nearest sample."""
        square = x - abs(radius), y - abs(radius), x + abs(radius), y + abs(radius)
        areas = self._index.areas_in(square, (Layer.LANE, Layer.CONNECTOR))[::-1]
        samples = self._samples
        first, end = samples.point_start[areas], samples.point_start[areas + 1]
        near_m = [samples.points_m[a:b] for a, b in zip(first.tolist(), end.tolist()) if b > a]
        if not near_m:
            return ""
        xs, ys = np.concatenate(near_m).T
        nearest = np.sqrt((xs - x) ** 2 + (ys - y) ** 2).argmin()
        area = areas[(end - first).cumsum().searchsorted(nearest, "right")]
        return str(self._index.road_map.ids[area])

    @cached_property
    def _samples(self) -> Shapes:
        return self._file.shapes("samples")

    def get_next_roads(self, x: float, y: float) -> dict[str, list[str]]:
        """What shares the far end of the lane or block at a point, or any node of its segment."""
        index, file, layers = self._index, self._file, layers_of(_ROADS)
        road_map, here = index.road_map, index.areas_at(x, y, layers)
        if not len(here):
            raise UsageError(f"No lane, road block or road segment lies at ({x}, {y}).")
        layer = road_map.layer[here].tolist()
        finest = next((kind for kind in (Layer.LANE, Layer.ROAD) if kind in layer), None)
        area = here[0 if finest is None else layer.index(finest)]
        nodes = file.outline_nodes(area) if finest is None else file.end_nodes(area)
        if nodes is None:
            raise InputError(f"{file.path}: {road_map.ids[area]!r} has no line at its end.")
        wanted = set(nodes.tolist())
        near = index.areas_in(tuple(road_map.areas.bounds_m[area].tolist()), layers)
        least = 1 if finest is None else len(wanted)
        shared = [len(wanted.intersection(file.outline_nodes(row).tolist())) for row in near]
        own = self.explorer._tokens(here, _ROADS)
        return {
            name: [token for token in tokens if token not in own[name][:1]]
            for name, tokens in self.explorer._tokens(
                near[np.array(shared) >= least], _ROADS
            ).items()
        }
