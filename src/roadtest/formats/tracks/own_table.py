"""A user's own table of tracks, in CSV or Parquet: a row for each road user at each time."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.base.errors import InputError, some_of
from roadtest.formats.tracks.cautions import caution
from roadtest.formats.tracks.classes import OTHER, kinds_of
from roadtest.formats.tracks.doubts import doubts_about
from roadtest.formats.tracks.lanelet2 import read_lanelet2
from roadtest.formats.tracks.own_columns import (
    MICROSECONDS,
    RADIANS,
    USUAL_NAMES,
    Columns,
    column_names,
    parse_columns,
)
from roadtest.formats.tracks.part import Part, distinct_names
from roadtest.formats.tracks.states import Tracks, even_frames, group_rows, places_among_distinct
from roadtest.formats.tracks.table import Cell, read_rows
from roadtest.formats.tracks.table_files import Header, read_header, warn_if_unfinished
from roadtest.model.recording import Recording
from roadtest.model.resampling import STEP_US

_MOST_RAD = 8 * np.pi
_USUAL_STEP_US = 1e3, 1e7  # A unit that is off by 1,000 falls outside these.
_CELLS = {
    **dict.fromkeys(("id", "class", "recording"), Cell.TEXT),
    **dict.fromkeys(("x", "y", *MICROSECONDS), Cell.NUMBER),
    "frame": Cell.WHOLE,
}


def find(files: Sequence[Path], columns: Columns = None) -> list[Part]:
    tables = [file for file in files if file.suffix.lower() in (".csv", ".tsv", ".parquet")]
    options = parse_columns(columns)
    names = distinct_names([file.with_suffix("") for file in tables])
    return [Part("own_table", "Table", name, (file,), options) for name, file in zip(names, tables)]


def read(part: Part) -> Iterator[Recording]:
    given: Mapping[str, str] = part.options
    header = read_header(part.files[0], [*USUAL_NAMES, *given.values()])
    rows = _Rows(header, given)
    warn_if_unfinished(header)
    if rows.classes is None:
        caution(f"{header.path} has no column of classes. All are taken as vehicles.")
    elif odd := [label for label in rows.classes[1] if kinds_of([label]) == OTHER]:
        caution(
            f"{header.path}: the classes {some_of(odd, 10)} are read as objects, not as "
            "road users. Those are car, truck, bus, motorcycle, bicycle, pedestrian and the like."
        )
    road_map = read_lanelet2(given["map"]).road_map if "map" in given else None
    place = road_map.name if road_map else None
    groups = rows.groups
    doubted = False  # The recordings of one table share their faults.
    for group, own in groups:
        recording = rows.recording(f"{part.name}_{group}" if len(groups) > 1 else part.name, own)
        if group == groups[-1][0]:
            del rows  # The caller may need the memory.
        for doubt in () if doubted else doubts_about(recording):
            caution(f"{header.path}, {recording.name}: {doubt}")
            doubted = True
        if "ego" in given and given["ego"] not in recording.ids:
            raise InputError(
                f"{header.path}: {recording.name} has no track {given['ego']!r} to be the ego. "
                f"It has {some_of(recording.ids, 10)}."
            )
        ego = recording.ids.index(given["ego"]) if "ego" in given else None
        yield replace(recording, ego_track=ego, road_map=road_map, place=place)


class _Rows:
    def __init__(self, header: Header, given: Mapping[str, str]) -> None:
        self._names = names = column_names(header, given)
        cells = {name: _CELLS.get(field, Cell.NUMBER_OR_EMPTY) for field, name in names.items()}
        table = read_rows(header, cells)
        self._table, self._rate_hz = table.without_columns(), float(given.get("hz", "nan"))
        self.groups: list[tuple[str, I64 | slice]] = [("", slice(None))]
        if "recording" in names:
            codes, groups = table.coded(names["recording"])
            rows = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))
            self.groups = sorted(zip(groups, rows))
        self._track, self._ids = table.coded(names["id"])
        self.classes = table.coded(names["class"]) if "class" in names else None
        self._changes_told = False
        texts = ("id", "class", "recording")
        self._numbers = {field: table[name] for field, name in names.items() if field not in texts}

    def recording(self, name: str, rows: I64 | slice) -> Recording:
        def where(row: int) -> str:
            return self._table.where(row if isinstance(rows, slice) else rows[row])

        def stacked(*fields: str) -> F64:
            absent = np.broadcast_to(np.nan, len(frame))
            numbers = self._numbers
            return np.column_stack([numbers[f][rows] if f in numbers else absent for f in fields])

        unit = next((field for field in MICROSECONDS if field in self._names), None)
        if unit is None:
            frame, frame_us = even_frames(self._numbers["frame"][rows], self._rate_hz, where)
        else:
            time_us = np.round(self._numbers[unit][rows] * MICROSECONDS[unit])
            # The limits are the year 2255, and a month.
            if np.abs(time_us).max() > 9e15 or np.ptp(time_us) > 2.7e12:
                row = int(np.abs(time_us).argmax())
                raise InputError(
                    f"{where(row)}: as {unit}, {self._names[unit]} is too late or spans over a "
                    f"month. Name its unit in --columns: {', '.join(MICROSECONDS)}."
                )
            frame_us, frame = places_among_distinct(time_us.astype(np.int64))
        tracks = group_rows(self._track[rows], self._ids, frame, where)
        if unit is not None:
            self._check_step(unit, tracks, frame_us)
        angle = next((field for field in RADIANS if field in self._names), "heading_rad")
        yaw_rad = stacked(angle)[:, 0] * RADIANS[angle]
        # Angles that are not wrapped may grow past any bound, but they do not begin there.
        if (begin_rad := np.fmax.reduce(np.abs(yaw_rad[tracks.first_rows]))) > _MOST_RAD:
            raise InputError(
                f"{self._table.header.path}: {self._names[angle]} reaches "
                f"{begin_rad / RADIANS[angle]:g}, which is too much for {angle}. Is it in "
                "degrees? Then name it as heading_deg in --columns."
            )
        size_m = stacked("length", "width", "height")
        if (size_m < 0).any():
            raise InputError(f"{where(np.argwhere(size_m < 0)[0, 0])}: a size is below 0.")
        state_size_m = tracks.state_sizes(size_m)
        size_m = size_m[tracks.first_rows] if state_size_m is None else _means(tracks, state_size_m)
        recording = tracks.recording(
            name,
            frame_us,
            self._labels(tracks, rows),
            size_m,
            stacked("x", "y"),
            yaw_rad,
            stacked("vx", "vy"),
        )
        # Times that were rounded must not cost a track its last state when it is resampled.
        even = np.ptp(frame_us - STEP_US * np.arange(len(frame_us))) < STEP_US / 100
        step_us = STEP_US if even and len(frame_us) > 1 else None
        return replace(recording, state_size_lwh_m=state_size_m, nominal_step_us=step_us)

    def _check_step(self, unit: str, tracks: Tracks, frame_us: I64) -> None:
        steps_us = np.delete(np.diff(frame_us[tracks.frame]), tracks.start[1:-1] - 1)
        if len(steps_us) and not _USUAL_STEP_US[0] <= np.median(steps_us) < _USUAL_STEP_US[1]:
            raise InputError(
                f"{self._table.header.path}: with {self._names[unit]} as {unit}, a track's states "
                f"are {np.median(steps_us) / 1e6:g} s apart. Name its unit in --columns "
                f"({', '.join(MICROSECONDS)}), and write it without thousands marks."
            )

    def _labels(self, tracks: Tracks, rows: I64 | slice) -> list[str]:
        """The commonest class of each track."""
        if self.classes is None:
            return ["vehicle"] * len(tracks.ids)
        codes, classes = tracks.sorted(self.classes[0][rows]), self.classes[1]
        own = np.minimum.reduceat(codes, tracks.start[:-1])
        changing = np.flatnonzero(own != np.maximum.reduceat(codes, tracks.start[:-1]))
        for track in changing:
            own[track] = np.bincount(codes[slice(*tracks.start[track : track + 2])]).argmax()
        if len(changing) and not self._changes_told:
            self._changes_told = True
            caution(
                f"{self._table.header.path}: the class changes in track "
                f"{some_of([tracks.ids[track] for track in changing])}. The commonest is used. "
                "Check that an id names one road user."
            )
        return [classes[code] for code in own.tolist()]


def _means(tracks: Tracks, values: F64) -> F64:
    """Of each track's (N, 3) values that are known, or 0."""
    known = np.add.reduceat(np.isfinite(values), tracks.start[:-1], dtype=np.int64)
    means: F64 = np.add.reduceat(np.nan_to_num(values), tracks.start[:-1]) / np.maximum(known, 1)
    return means
