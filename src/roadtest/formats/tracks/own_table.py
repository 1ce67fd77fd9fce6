"""A user's own table of tracks, in CSV or Parquet: a row for each road user at each time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Union

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.base.errors import InputError, did_you_mean, nearest, some_of
from roadtest.base.progress import announce
from roadtest.formats.tracks.classes import OTHER, kinds_of
from roadtest.formats.tracks.lanelet2 import read_lanelet2
from roadtest.formats.tracks.part import Part, distinct_names
from roadtest.formats.tracks.states import even_frames, group_rows
from roadtest.formats.tracks.table import Cell, Header, Table, key_of, read_header, read_rows
from roadtest.model.recording import Recording

# `id=car,time_ms=t` or the same as a mapping.
Columns = Union[str, Mapping[str, Union[str, float]], None]

_MICROSECONDS = {"time_s": 1e6, "time_ms": 1e3, "time_us": 1.0, "time_ns": 1e-3}
_RADIANS = {"heading_rad": 1.0, "heading_deg": np.pi / 180}
_MOST_RAD = 8 * np.pi
# Each field with the names that it is known by, the likeliest first.
_FIELDS = {
    "id": "track_id agent_id object_id vehicle_id track id",
    "x": "x x_m position_x pos_x x_center center_x",
    "y": "y y_m position_y pos_y y_center center_y",
    **{field: f"{field} timestamp{field[4:]} t{field[4:]}" for field in _MICROSECONDS},
    "frame": "frame frame_id",
    "class": "class agent_type object_type type label category",
    "heading_rad": "yaw_rad psi_rad heading_rad",
    "heading_deg": "yaw_deg psi_deg heading_deg",
    "vx": "vx vx_mps velocity_x x_velocity vel_x",
    "vy": "vy vy_mps velocity_y y_velocity vel_y",
    **{size: f"{size} {size}_m" for size in ("length", "width", "height")},
    "recording": "recording recording_id scene scene_id scenario_id case_id",
}
_SETTINGS = ("hz", "ego", "map")  # These take a value, not a column's name.
_WITHOUT_UNIT = {"time": "time timestamp t", "heading": "heading yaw psi theta angle orientation"}
_UNITS = {"time": [*_MICROSECONDS, "frame"], "heading": list(_RADIANS)}
_CELLS = {
    **dict.fromkeys(("id", "class", "recording"), Cell.TEXT),
    **dict.fromkeys(("x", "y", *_MICROSECONDS), Cell.NUMBER),
    "frame": Cell.WHOLE,
}


def find(files: Sequence[Path], columns: Columns = None) -> list[Part]:
    tables = [file for file in files if file.suffix.lower() in (".csv", ".tsv", ".parquet")]
    options = _parsed(columns)
    names = distinct_names([file.with_suffix("") for file in tables])
    return [Part("own_table", "Table", name, (file,), options) for name, file in zip(names, tables)]


def read(part: Part) -> Iterator[Recording]:
    given: Mapping[str, str] = part.options
    known = " ".join([*_FIELDS.values(), *_WITHOUT_UNIT.values()]).split()
    header = read_header(part.files[0], [*known, *given.values()])
    names = _column_names(header, given)
    cells = {name: _CELLS.get(field, Cell.NUMBER_OR_EMPTY) for field, name in names.items()}
    table = read_rows(header, cells)
    if "class" not in names:
        announce(f"Warning: {header.path} has no column of classes. All are taken as vehicles.")
    elif odd := [label for label in table.coded(names["class"])[1] if kinds_of([label]) == OTHER]:
        announce(
            f"Warning: {header.path}: the classes {some_of(odd, 10)} are read as objects, not as "
            "road users. Those are car, truck, bus, motorcycle, bicycle, pedestrian and the like."
        )
    rows = _Rows(table, names, given)
    road_map = read_lanelet2(given["map"]).road_map if "map" in given else None
    place = road_map.name if road_map else None
    codes, groups = table.coded(names["recording"]) if "recording" in names else (0, [""])
    codes = np.broadcast_to(codes, len(table))
    order = np.argsort(codes, kind="stable")
    for group, own in sorted(zip(groups, np.split(order, np.cumsum(np.bincount(codes))))):
        recording = rows.recording(f"{part.name}_{group}" if len(groups) > 1 else part.name, own)
        if "ego" in given and given["ego"] not in recording.ids:
            raise InputError(
                f"{header.path}: {recording.name} has no track {given['ego']!r} to be the ego. "
                f"It has {some_of(recording.ids, 10)}."
            )
        ego = recording.ids.index(given["ego"]) if "ego" in given else None
        yield replace(recording, ego_track=ego, road_map=road_map, place=place)


class _Rows:
    def __init__(self, table: Table, names: Mapping[str, str], given: Mapping[str, str]) -> None:
        self._table, self._names, self._rate_hz = table, names, float(given.get("hz", "nan"))
        self._track, self._ids = table.coded(names["id"])
        texts = ("id", "class", "recording")
        self._numbers = {field: table[name] for field, name in names.items() if field not in texts}

    def recording(self, name: str, rows: I64) -> Recording:
        def where(row: int) -> str:
            return self._table.where(rows[row])

        def stacked(rows: I64, *fields: str) -> F64:
            absent = np.full(len(rows), np.nan)
            numbers = self._numbers
            return np.column_stack([numbers[f][rows] if f in numbers else absent for f in fields])

        unit = next((field for field in _MICROSECONDS if field in self._names), None)
        if unit is None:
            frame, frame_us = even_frames(self._numbers["frame"][rows], self._rate_hz, where)
        else:
            time_us = np.round(self._numbers[unit][rows] * _MICROSECONDS[unit])
            # The limits are the year 2255, and a month.
            if np.abs(time_us).max() > 9e15 or np.ptp(time_us) > 2.7e12:
                row = int(np.abs(time_us).argmax())
                raise InputError(
                    f"{where(row)}: as {unit}, {self._names[unit]} is too late or spans over a "
                    f"month. Name its unit in --columns: {', '.join(_MICROSECONDS)}."
                )
            frame_us, frame = np.unique(time_us.astype(np.int64), return_inverse=True)
        used, track = np.unique(self._track[rows], return_inverse=True)
        tracks = group_rows(track, [self._ids[code] for code in used.tolist()], frame, where)
        first, label = rows[tracks.first_rows], self._names.get("class")
        angle = next((field for field in _RADIANS if field in self._names), "heading_rad")
        yaw_rad = stacked(rows, angle)[:, 0] * _RADIANS[angle]
        # Angles that are not wrapped may grow past any bound, but they do not begin there.
        if (begin_rad := np.fmax.reduce(np.abs(yaw_rad[tracks.first_rows]))) > _MOST_RAD:
            raise InputError(
                f"{self._table.header.path}: {self._names[angle]} reaches "
                f"{begin_rad / _RADIANS[angle]:g}, which is too much for {angle}. Is it in "
                "degrees? Then name it as heading_deg in --columns."
            )
        return tracks.recording(
            name,
            frame_us,
            self._table.texts(label, first) if label else ["vehicle"] * len(first),
            stacked(first, "length", "width", "height"),
            stacked(rows, "x", "y"),
            yaw_rad,
            stacked(rows, "vx", "vy"),
        )


def _parsed(columns: Columns) -> dict[str, str]:
    if isinstance(columns, str):
        items = [item.partition("=") for item in columns.split(",") if item.strip()]
        if bare := [field for field, equals, _ in items if not equals]:
            raise InputError(f"--columns has {bare[0]!r}. Write FIELD=NAME, as in x=east.")
        columns = {field: name for field, _, name in items}
    given = {field.strip().lower(): str(name).strip() for field, name in (columns or {}).items()}
    fields = [*_FIELDS, *_SETTINGS]
    for field in given:
        if field in _UNITS:
            raise InputError(f"--columns: {field} needs a unit. Use {' or '.join(_UNITS[field])}.")
        if field not in fields:
            raise InputError(
                f"--columns has no field {field!r}. {did_you_mean(nearest(field, fields))}"
                f"The fields are {', '.join(fields)}."
            )
    for units in _UNITS.values():
        if len(both := [field for field in units if given.get(field)]) > 1:
            raise InputError(f"--columns has {' and '.join(both)}. Give one of them.")
    if not given.get("hz", "1").replace(".", "", 1).isdecimal():
        raise InputError(f"--columns has hz={given['hz']}. Give frames per second, as in hz=30.")
    return given


def _column_names(header: Header, given: Mapping[str, str]) -> dict[str, str]:
    """By field. `FIELD=` without a name leaves that field out."""
    names = {field: name for field, name in given.items() if field in _FIELDS and name}
    taken = set(map(key_of, names.values()))
    if len(taken) < len(names):
        raise InputError("--columns names one column for two fields. Give each its own.")
    free = {key_of(name): name.strip() for name in header.names if key_of(name) not in taken}

    def first_of(usual: str) -> str | None:
        return next((free[key] for key in map(key_of, usual.split()) if key in free), None)

    settled = set(given)
    for field, usual in _FIELDS.items():
        rivals = next((units for units in _UNITS.values() if field in units), [field])
        if not settled.intersection(rivals) and (name := first_of(usual)):
            names[field] = name
            settled.add(field)
    for quantity, units in _UNITS.items():
        timed = [field for field in units if field != "frame" or given.keys() & {"frame", "hz"}]
        if not settled.intersection(timed) and (name := first_of(_WITHOUT_UNIT[quantity])):
            choices = [f"{field}={name}" for field in units if field != "frame"]
            raise InputError(
                f"{header.path}: the column {name} does not say its unit. "
                f"Give --columns {' or '.join(choices)}."
            )
    missing = [field for field in ("id", "x", "y") if field not in names]
    missing += [] if names.keys() & _UNITS["time"] else ["time_s"]
    missing += [f for f in ("vx", "vy") if f not in names and names.keys() & {"vx", "vy"}]
    if missing:
        raise InputError(
            f"{header.path}: no column is known as {some_of(missing, 6)}. Name them with --columns "
            f"{','.join(f'{field}=NAME' for field in missing)}. It has {some_of(header.names, 20)}."
        )
    if "frame" in names and "hz" not in given:
        raise InputError(f"{header.path} counts frames. Give their rate, as in --columns hz=30.")
    return names
