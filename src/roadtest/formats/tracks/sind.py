"""SinD: `<city>/<recording>/`, with signals, and one Lanelet2 map in the city's folder."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from roadtest.base.arrays import F64, U8
from roadtest.base.errors import InputError, some_of
from roadtest.formats.tracks.cautions import caution
from roadtest.formats.tracks.lanelet2 import Lanelet2, read_lanelet2
from roadtest.formats.tracks.part import Part, distinct_names
from roadtest.formats.tracks.stamped import States, read_states
from roadtest.formats.tracks.table import Cell, Table, read_table
from roadtest.formats.tracks.table_files import key_of, read_header
from roadtest.model.lights import Light, Lights
from roadtest.model.recording import Recording
from roadtest.model.road_map import Links, RoadMap

_GROUPS = {"Veh": "vehicles", "Ped": "pedestrians"}
_NAMES = {f"{group}_{end}.csv" for group in _GROUPS for end in ("smoothed_tracks", "tracks_meta")}
_YAW = "yaw_rad"  # The box's direction. `heading_rad` is that of travel.
_TIME = "timestamp(ms)"
_LIGHTS = {0: Light.STOP, 1: Light.GO, 3: Light.CAUTION}
_ON_LINE_M = 0.5


def find(files: Sequence[Path]) -> list[Part]:
    folders = sorted({file.absolute().parent for file in files if file.name in _NAMES})
    return [
        Part("sind", "SinD", name, tuple(folder / f"{g}_smoothed_tracks.csv" for g in _GROUPS))
        for folder, name in zip(folders, distinct_names(folders))
    ]


def read(part: Part) -> Iterator[Recording]:
    folder, tables = part.files[0].parent, []
    for path, group in zip(part.files, _GROUPS):
        meta = folder / f"{group}_tracks_meta.csv"
        if path.exists():
            tables.append(read_states(path, _YAW if group == "Veh" else None))
            if meta.exists():
                _check_whole(tables[-1], meta)
        elif meta.exists():
            raise InputError(f"{folder} lacks {path.name}, which has the tracks. Download it.")
    recording = States(tables, _YAW).recording(part.name)
    for path, users in zip(part.files, _GROUPS.values()):
        if not path.exists():
            caution(f"{folder} lacks {path.name}, so it has no {users}.")
    osm = _only(folder, "*.osm") or _only(folder.parent, "*.osm")
    lanelets = read_lanelet2(osm) if osm else None
    signals = _only(folder, "Traffic*Light*.csv")
    yield replace(
        recording,
        place=folder.parent.name,
        road_map=lanelets.road_map if lanelets else None,
        lights=read_lights(signals, lanelets) if signals else None,
    )


def read_lights(path: Path, lanelets: Lanelet2 | None) -> Lights:
    """A light guards the lanes that begin on its stop line, where the map names the light."""
    header = read_header(path, ["RawFrameID", _TIME])
    names = [name.strip() for name in header.names if "light" in name.lower()]
    table = read_table(header, {_TIME: Cell.NUMBER_OR_EMPTY, **dict.fromkeys(names, Cell.WHOLE)})
    codes = table.stacked(*names)
    if len(unknown := np.argwhere(~np.isin(codes, list(_LIGHTS)))):
        row, light = unknown[0]
        raise InputError(
            f"{table.where(row)}: {names[light]} is {codes[row, light]:g}. "
            "Give 0 for red, 1 for green or 3 for yellow."
        )
    time_ms = table[_TIME].clip(-1e15, 1e15)
    # A row without a time is the state at the start.
    time_ms[np.isnan(time_ms)] = np.nanmin(time_ms, initial=1.0) - 1
    changes, rows = np.unique(np.column_stack([time_ms, codes]), axis=0, return_index=True)
    if len(clash := np.flatnonzero(np.diff(changes[:, 0]) == 0)):
        raise InputError(
            f"{table.where(rows[clash[0]])}: another row has other states for that time. Keep one."
        )
    state: U8 = np.zeros(changes[:, 1:].shape, np.uint8)
    for code, meaning in _LIGHTS.items():
        state[changes[:, 1:] == code] = meaning
    lanes: list[list[int]] = [[] for _ in names]
    stop_m = np.full((len(names), 3), np.nan)
    keys = [key_of(name) for name in names]
    for name, line_m in lanelets.stop_lines_m.items() if lanelets else ():
        if lanelets and key_of(name) in keys and len(line_m) > 1:
            light = keys.index(key_of(name))
            lanes[light] = _beginning_on(lanelets.road_map, line_m)
            stop_m[light] = *(line_m[0] + line_m[-1]) / 2, 0
    time_us = np.round(changes[:, 0] * 1e3).astype(np.int64)
    return Lights.of_frames(names, Links.of_lists(lanes), stop_m, time_us, state)


def _beginning_on(road_map: RoadMap, line_m: F64) -> list[int]:
    import shapely

    centers = road_map.center_lines
    if centers is None:
        return []
    lanes = np.flatnonzero(np.diff(centers.shape_start))
    starts = shapely.points(centers.points_m[centers.shape_start[lanes]])
    return list(lanes[shapely.distance(shapely.linestrings(line_m), starts) < _ON_LINE_M].tolist())


def _check_whole(table: Table, meta_path: Path) -> None:
    """A file that is cut off lacks rows of the last track that its meta file lists."""
    meta = read_table(meta_path, {"trackId": Cell.TEXT, "Frame_nums": Cell.WHOLE})
    listed = meta["Frame_nums"]
    if len(table) >= listed.sum():
        return
    codes, ids = table.coded("track_id")
    held = dict(zip(ids, np.bincount(codes).tolist()))
    text = f"{table.header.path} has {len(table):,} rows of {listed.sum():,} in {meta_path.name}."
    if held.get(meta.texts("trackId")[-1], 0) < listed[-1]:
        raise InputError(
            f"{text} It is cut off: copy it again. If you shortened it, remove {meta_path.name}."
        )
    caution(text)


def _only(folder: Path, pattern: str) -> Path | None:
    found = sorted(path for path in folder.glob(pattern) if not path.name.startswith("."))
    if len(found) > 1:
        raise InputError(f"{folder} holds {some_of([path.name for path in found])}. Keep one.")
    return found[0] if found else None
