"""nuPlan's maps: `<root>/<location>/<version>/map.gpkg`."""

from __future__ import annotations

import contextlib
import functools
import json
import sqlite3
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from roadtest.base.bundle import load_bundle, save_bundle
from roadtest.base.cache import cache_folder, digest, file_stamp
from roadtest.base.errors import InputError, shortened, some_of
from roadtest.base.files import read_small_text, reading
from roadtest.formats.packing import pack_map, unpack_map
from roadtest.formats.wkb import read_shapes
from roadtest.geometry.shapes import Shapes
from roadtest.model.road_map import Layer, Links, RoadMap

INDEX = "nuplan-maps-v1.0.json"
CONNECTOR_AREAS = "gen_lane_connectors_scaled_width_polygons"
TABLES = {
    Layer.LANE: "lanes_polygons",
    Layer.CONNECTOR: CONNECTOR_AREAS,
    Layer.INTERSECTION: "intersections",
    Layer.ROAD: "lane_groups_polygons",
    Layer.CAR_PARK: "carpark_areas",
    Layer.DRIVABLE: "generic_drivable_areas",
    Layer.WALKWAY: "walkways",
    Layer.ROAD_CONNECTOR: "lane_group_connectors",
    Layer.STREET: "road_segments",
    Layer.STOP_LINE: "stop_polygons",
    Layer.CROSSWALK: "crosswalks",
}
# What joins two areas of a layer: its own layer and table, and the fields of the two.
_JOINTS = {
    Layer.LANE: (Layer.CONNECTOR, "lane_connectors", "exit_lane_fid, entry_lane_fid"),
    Layer.ROAD: (
        Layer.ROAD_CONNECTOR,
        "lane_group_connectors",
        "from_lane_group_fid, to_lane_group_fid",
    ),
}
_NEEDED = (Layer.LANE, Layer.CONNECTOR, Layer.INTERSECTION, Layer.ROAD, Layer.ROAD_CONNECTOR)
_ALIASES = {"las_vegas": "us-nv-las-vegas-strip"}
_ENVELOPE_BYTES = (0, 32, 48, 48, 64)
_CACHE_FORMAT = 2


def find_map(root: Path, location: str) -> Path:
    """The version that the index names, or else the only one."""
    location = _ALIASES.get(location, location)
    folder = root / Path(location).name
    with reading(root):
        found = sorted(folder.glob("*/map.gpkg"))
    if len(found) > 1 and (root / INDEX).is_file():
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
            version = json.loads(read_small_text(root / INDEX))[location]["version"]
            found = [path for path in found if path.parent.name == version] or found
    if len(found) > 1:
        versions = some_of([path.parent.name for path in found])
        raise InputError(f"{folder} has several versions ({versions}). Name one in {root / INDEX}.")
    if not found:
        raise InputError(
            f"This needs nuPlan's map {folder / '<version>' / 'map.gpkg'}, which is "
            f"not there. Give the folder that holds {INDEX} as the maps (--maps)."
        )
    return found[0]


def open_map(path: Path) -> RoadMap:
    with reading(path):
        return _open_map(path.resolve(), repr(file_stamp(path)))


@functools.lru_cache(maxsize=8)
def _open_map(path: Path, stamp: str) -> RoadMap:
    entry = cache_folder() / "maps" / digest(_CACHE_FORMAT, str(path))
    if bundle := load_bundle(entry, stamp):
        return unpack_map(*bundle)
    road_map = read_map(path)
    save_bundle(entry, stamp, *pack_map(road_map))
    return road_map


def read_map(path: Path) -> RoadMap:
    """In the projection that the file names, with each layer in the order of its table."""
    try:
        # Immutable, so that SQLite leaves no journal beside it.
        address = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
        with contextlib.closing(sqlite3.connect(address, uri=True)) as database:
            return _road_map(database, path.parents[1].name)
    except (
        sqlite3.Error,
        LookupError,
        OverflowError,
        TypeError,
        ValueError,
        RuntimeError,
    ) as error:
        raise InputError(
            f"{path}: this is not a whole nuPlan map ({shortened(str(error))}). Download it again."
        ) from None


def _road_map(database: sqlite3.Connection, name: str) -> RoadMap:
    meta = dict(database.execute("select key, value from meta"))
    listed = database.execute("select table_name, column_name, srs_id from gpkg_geometry_columns")
    columns = {table: (column, system) for table, column, system in listed}

    # An srs_id is only a key. GDAL numbers the systems that it does not recognise from 100,000.
    known = "select srs_id, organization, organization_coordsys_id, definition"
    crs = {
        system: f"EPSG:{code}" if str(body).upper() == "EPSG" else text
        for system, body, code, text in database.execute(f"{known} from gpkg_spatial_ref_sys")
    }

    def rows(table: str, fields: str) -> list[Any]:
        if table not in columns:
            raise ValueError(f"no layer {table}")
        geometry = columns[table][0].replace('"', '""')
        return database.execute(
            f'select {fields}, "{geometry}" from {table} order by rowid'
        ).fetchall()

    def shapes(blobs: list[bytes | None], tables: list[str]) -> Shapes:
        found = read_shapes(
            [blob and blob[8 + _ENVELOPE_BYTES[blob[3] >> 1 & 7] :] for blob in blobs]
        )
        systems = np.repeat([columns[table][1] for table in tables], np.diff(found.shape_start))
        return _projected(found, systems, crs, meta["projectedCoordSystem"])

    limits = {
        (layer, int(fid)): limit
        for layer, table in [(Layer.LANE, TABLES[Layer.LANE]), (Layer.CONNECTOR, "lane_connectors")]
        for fid, limit, _ in rows(table, "rowid, speed_limit_mps")
    }
    lines: dict[tuple[Layer, int], bytes] = {}
    for lane, connector, blob in rows("baseline_paths", "lane_fid, lane_connector_fid"):
        for layer, fid in [(Layer.LANE, lane), (Layer.CONNECTOR, connector)]:
            if fid is not None:
                lines.setdefault((layer, int(float(fid))), blob)
    keys, blobs = [], []
    for layer, table in TABLES.items():
        if table in columns or layer in _NEEDED:
            for fid, blob in rows(
                table, "lane_connector_fid" if table == CONNECTOR_AREAS else "rowid"
            ):
                if fid is not None:  # As in nuPlan, the area of no connector is never found.
                    keys.append((layer, int(float(fid))))
                    blobs.append(blob)
    road_map = RoadMap(
        name=name,
        ids=[str(fid) for _, fid in keys],
        layer=np.array([layer for layer, _ in keys], np.uint8),
        areas=shapes(blobs, [TABLES[layer] for layer, _ in keys]),
        center_lines=shapes([lines.get(key) for key in keys], ["baseline_paths"] * len(keys)),
        speed_limit_mps=np.array([limits.get(key) for key in keys], np.float64),
    )
    return _linked(road_map, {key: row for row, key in reversed(list(enumerate(keys)))}, rows)


def _linked(
    road_map: RoadMap, row_of: dict[tuple[Layer, int], int], rows: Callable[[str, str], list[Any]]
) -> RoadMap:
    def area(layer: Layer, fid: Any) -> int:
        return -1 if fid is None else row_of.get((layer, int(float(fid))), -1)

    def links(pairs: list[tuple[int, int]]) -> Links:
        known = np.array([pair for pair in pairs if min(pair) >= 0], np.int64).reshape(-1, 2)
        return Links.of_pairs(len(road_map.ids), known[:, 0], known[:, 1])

    steps = []
    for layer, (joint, table, ends) in _JOINTS.items():
        for fid, before, after, _ in rows(table, f"rowid, {ends}"):
            steps += [
                (area(layer, before), area(joint, fid)),
                (area(joint, fid), area(layer, after)),
            ]
    block = np.full(len(road_map.ids) + 1, -1)  # The last takes what has no area.
    for fid, group, _ in rows(TABLES[Layer.LANE], "rowid, lane_group_fid"):
        block[area(Layer.LANE, fid)] = area(Layer.ROAD, group)
    stops = []
    fields = "rowid, lane_group_connector_fid, traffic_light_stop_line_fids"
    for fid, group, listed, _ in rows("lane_connectors", fields):
        connector = area(Layer.CONNECTOR, fid)
        block[connector] = area(Layer.ROAD_CONNECTOR, group)
        names = str(listed or "").replace(",", " ").split()
        stops += [(connector, area(Layer.STOP_LINE, name)) for name in names]
    return replace(
        road_map,
        successors=links(steps),
        predecessors=links([step[::-1] for step in steps]),
        block=block[:-1],
        stop_areas=links(stops),
    )


def _projected(shapes: Shapes, systems: Any, crs: dict[int, str], target: str) -> Shapes:
    import pyproj

    points_m = shapes.points_m.copy()
    for system in np.unique(systems):
        source = crs.get(int(system), int(system))
        project = pyproj.Transformer.from_crs(source, target, always_xy=True).transform
        points_m[systems == system] = np.column_stack(
            project(*shapes.points_m[systems == system].T)
        )
    if not np.isfinite(points_m).all():
        raise ValueError(f"some of its points have no place in {target}")
    return replace(shapes, points_m=points_m)
