"""The records of a map as dicts, each table decoded when it is first asked for."""

from __future__ import annotations

from functools import cached_property
from typing import Any

from roadtest.base.arrays import Array
from roadtest.base.files import PathLike
from roadtest.compat.errors import UsageError
from roadtest.formats.nuscenes.map_expansion import PLACES, Expansion, find_map
from roadtest.formats.nuscenes.map_tables import AREA_TABLES, LINE_TABLES, Record, checking
from roadtest.maps.index import MapIndex
from roadtest.maps.patch import as_lines, as_polygons

locations = list(PLACES)

POLYGON_LAYERS = tuple(table for table in AREA_TABLES if table != "lane_connector")
_TABLES = ("polygon", "line", "node", *AREA_TABLES, *LINE_TABLES)
_OTHER_PARTS = ("version", "canvas_edge", "connectivity", "arcline_path_3")
_CUES = {
    "PED_CROSSING": "ped_crossing",
    "TURN_STOP": "ped_crossing",
    "TRAFFIC_LIGHT": "traffic_light",
}


class _Positions(dict[str, dict[str, int]]):
    def __init__(self, tables: MapTables) -> None:
        self._tables = tables

    def __missing__(self, layer: str) -> dict[str, int]:
        if layer not in _TABLES:
            raise KeyError(layer)
        self[layer] = {row["token"]: at for at, row in enumerate(getattr(self._tables, layer))}
        return self[layer]


class MapTables:
    def __init__(
        self, dataroot: PathLike = "/data/sets/nuscenes", map_name: str = "singapore-onenorth"
    ) -> None:
        if map_name not in locations:
            raise UsageError(f"map_name is {map_name!r}. Give one of {', '.join(locations)}.")
        self.dataroot, self.map_name = dataroot, map_name
        self.geometric_layers = list(_TABLES[:3])
        self.non_geometric_polygon_layers = list(POLYGON_LAYERS)
        self.non_geometric_line_layers = list(LINE_TABLES)
        self.non_geometric_layers = [*POLYGON_LAYERS, *LINE_TABLES]
        self.lookup_polygon_layers = list(AREA_TABLES)
        self.layer_names = list(_TABLES)
        self._file = Expansion(find_map(dataroot, map_name))
        self.json_fname = str(self._file.path)
        self._make_token2ind()

    def __getattr__(self, name: str) -> Any:
        if name not in _TABLES and name not in _OTHER_PARTS:
            raise AttributeError(f"roadtest's {type(self).__name__} has no attribute {name!r}.")
        with checking(self._file.path, name):
            part = self._file.part(name)
            if name in self.non_geometric_layers and name != "drivable_area":
                for record in part:
                    record.update(self._shortcuts(name, record))
        return vars(self).setdefault(name, part)

    def __getstate__(self) -> dict[str, Any]:
        rebuilt = ("_index", "_geometries", "_samples")
        return {name: value for name, value in vars(self).items() if name not in rebuilt}

    @cached_property
    def json_obj(self) -> dict[str, Any]:
        return {
            name: getattr(self, name) if name in _TABLES + _OTHER_PARTS else self._file.part(name)
            for name in self._file.parts
        }

    def get(self, layer_name: str, token: str) -> Record:
        if layer_name not in self.layer_names:
            raise UsageError(f"There is no layer {layer_name!r}. See `layer_names`.")
        record: Record = getattr(self, layer_name)[self._token2ind[layer_name][token]]
        return record

    def getind(self, layer_name: str, token: str) -> int:
        return self._token2ind[layer_name][token]

    def _make_token2ind(self) -> None:
        self._token2ind = _Positions(self)

    def _shortcuts(self, layer: str, record: Record) -> Record:
        if layer in LINE_TABLES:
            return {"node_tokens": self.get("line", record["line_token"])["node_tokens"]}
        polygon = self.get("polygon", record["polygon_token"])
        added = {field: polygon[field] for field in ("exterior_node_tokens", "holes")}
        if layer == "stop_line":
            added["cue"] = self._get_stop_line_cue(record)
        for side in ("left", "right") if layer == "lane" else ():
            marks = record[f"{side}_lane_divider_segments"]
            nodes = [self.get("node", mark["node_token"]) for mark in marks]
            added[f"{side}_lane_divider_segment_nodes"] = nodes
        return added

    def _get_stop_line_cue(self, stop_line_record: Record) -> list[Record] | None:
        kind = stop_line_record["stop_line_type"]
        if table := _CUES.get(kind):
            return [self.get(table, token) for token in stop_line_record[f"{table}_tokens"]]
        return [] if kind in ("STOP_SIGN", "YIELD") else None

    @cached_property
    def _index(self) -> MapIndex:
        return MapIndex(self._file.road_map)

    @cached_property
    def _geometries(self) -> dict[str, dict[str, Any]]:
        """shapely's objects cannot be changed, so every caller may have the same one."""
        built: dict[str, Array] = {
            "polygon": as_polygons(self._file.shapes("polygon")),
            "line": as_lines(self._file.shapes("line")),
        }
        return {kind: dict(zip(self._file.tokens(kind), built[kind])) for kind in built}
