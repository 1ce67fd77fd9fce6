"""HetroD and the levelX family: inD, rounD, exiD and uniD."""

from __future__ import annotations

import contextlib
import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Optional

import numpy as np

from roadtest.base.arrays import I64, positions_in
from roadtest.base.cache import file_stamp
from roadtest.base.errors import InputError, counted, some_of
from roadtest.base.files import PathLike, user_path
from roadtest.base.progress import announce
from roadtest.formats.tracks.cautions import caution
from roadtest.formats.tracks.lanelet2 import read_lanelet2
from roadtest.formats.tracks.lanelet2_writer import write_lanelet2
from roadtest.formats.tracks.osm import degrees_of, utm_projection
from roadtest.formats.tracks.part import Part, distinct_names, mentions
from roadtest.formats.tracks.states import Tracks, even_frames, group_rows, velocities_of, whole_ids
from roadtest.formats.tracks.table import Cell, Table, read_rows, read_table
from roadtest.formats.tracks.table_files import write_table
from roadtest.model.recording import Recording
from roadtest.model.resampling import resample
from roadtest.model.scenario import VEHICLE

DEFAULT_FOLDER, FINAL_FOLDER = "01_automated_processing", "02_final"  # Of HetroD v1.0.
TABLES = ("tracks", "tracksMeta", "recordingMeta")
_FILE = re.compile(rf"(\d+)_(?:{'|'.join(TABLES)})\.csv")
_STATE = ("xCenter", "yCenter", "heading", "xVelocity", "yVelocity")
_ORIGIN = ("xUtmOrigin", "yUtmOrigin")
_ORIGIN_M, _ZONE = (298000.0, 2744000.0), 51  # What we write must lie somewhere: in Taiwan.

Origin = Optional[tuple[float, float]]


def find(files: Sequence[Path]) -> list[Part]:
    """Also highD's recordings, whose files have the same names."""
    stems = sorted({file.with_name(m[1]) for file in files if (m := _FILE.fullmatch(file.name))})
    folders = {stem.parent for stem in stems}
    for folder in sorted(folders):
        if folder.name == FINAL_FOLDER and folder.with_name(DEFAULT_FOLDER) in folders:
            announce(f"Using {DEFAULT_FOLDER}, which has all recordings. Or give {folder}.")
            stems = [stem for stem in stems if stem.parent != folder]
    parts = []
    for stem, name in zip(stems, distinct_names(stems)):
        own = tuple(stem.with_name(f"{stem.name}_{table}.csv") for table in TABLES)
        folder = stem.absolute().parent
        hetrod = folder.name in (DEFAULT_FOLDER, FINAL_FOLDER) or any(
            "hetrod" in step.lower() for step in folder.parts[-2:]
        )
        if mentions(own[1], "drivingdirection"):
            parts.append(Part("highd", "highD", name, own))
        else:
            parts.append(Part("levelx", "HetroD" if hetrod else "levelX", name, own))
    return parts


def read(part: Part) -> Iterator[Recording]:
    yield _recording(part)  # Apart, or the generator would hold the table while this is used.


def _recording(part: Part) -> Recording:
    about = read_about(part, {})
    cells = dict.fromkeys(_STATE, Cell.NUMBER)
    table = read_rows(part.files[0], {"trackId": Cell.WHOLE, "frame": Cell.WHOLE, **cells})
    frame, frame_us = even_frames(table["frame"], about["frameRate"][0], table.where)
    tracks = group_rows(table["trackId"], None, frame, table.where)
    cells = dict.fromkeys(("length", "width"), Cell.NUMBER_OR_EMPTY)
    meta, rows = read_tracks_meta(part, tracks, "trackId", cells)
    yaw_rad = table["heading"]
    yaw_rad -= 360.0 * (yaw_rad >= 180)
    recording = tracks.recording(
        part.name,
        frame_us,
        meta.texts("class", rows),
        np.column_stack([meta.stacked("length", "width")[rows], np.zeros(len(rows))]),
        table.stacked("xCenter", "yCenter"),
        np.radians(yaw_rad, out=yaw_rad),
        table.stacked("xVelocity", "yVelocity"),
    )
    location, origin_m = _site(part.files[2], file_stamp(part.files[2]))
    path = _find_map(part.files[0].absolute().parent, location)
    if path is not None and origin_m is None:
        raise InputError(
            f"{part.files[2]} lacks {' and '.join(_ORIGIN)}, which place the map {path}. "
            "Restore them, or move the map away."
        )
    road_map = read_lanelet2(path, origin_m).road_map if path else None
    return replace(recording, place=_place(part.files[2], location, origin_m), road_map=road_map)


def read_about(part: Part, optional: dict[str, Cell]) -> Table:
    if missing := [file.name for file in part.files if not file.exists()]:
        raise InputError(f"{part.files[0].parent} lacks {some_of(missing)}. Unpack it there.")
    about = read_table(part.files[2], {"frameRate": Cell.NUMBER, **optional}, optional)
    if len(about) != 1:
        raise InputError(f"{part.files[2]} has {counted(len(about), 'row')}. It needs one.")
    if not 1e-3 <= about["frameRate"][0] <= 1e4:
        raise InputError(f"{about.where(0)}: frameRate is not frames per second. Correct it.")
    return about


def read_tracks_meta(
    part: Part, tracks: Tracks, id_column: str, cells: dict[str, Cell]
) -> tuple[Table, I64]:
    """The table, and each track's row in it. Its counts show whether the tracks are whole."""
    cells = {id_column: Cell.WHOLE, "numFrames": Cell.WHOLE, "class": Cell.TEXT, **cells}
    meta, (path, meta_path, _) = read_rows(part.files[1], cells), part.files
    numbers = meta[id_column]
    ids = [str(number) for number in numbers.tolist()]
    if len(twice := np.flatnonzero(positions_in(ids, ids) != np.arange(len(ids)))):
        raise InputError(f"{meta.where(twice[0])}: track {ids[twice[0]]} is there twice. Keep one.")
    rows = positions_in(ids, tracks.ids)
    if unlisted := [id for id, row in zip(tracks.ids, rows) if row < 0]:
        raise InputError(
            f"{meta_path} lacks track {some_of(unlisted)} of {path.name}. "
            "If it was cut off, copy it again."
        )
    lacking = meta["numFrames"] - np.bincount(rows, np.diff(tracks.start), len(ids))
    if short := [ids[row] for row in np.flatnonzero(lacking > 0)]:
        text = (
            f"{path} lacks {counted(int(lacking[lacking > 0].sum()), 'row')} that "
            f"{meta_path.name} lists, of track {some_of(short)}."
        )
        # Rows come in any order. Whole tracks that are gone, or gaps, may be the user's choice.
        spans = tracks.frame[tracks.start[1:] - 1] - tracks.frame[tracks.start[:-1]] + 1
        if numbers.argmax() not in rows or (spans < meta["numFrames"][rows]).any():
            raise InputError(
                f"{text} It is cut off: copy it again. If you shortened it yourself, "
                f"make numFrames in {meta_path.name} agree."
            )
        caution(text)
    return meta, rows


@functools.lru_cache(1024)
def _site(path: Path, stamp: object) -> tuple[int, Origin]:
    cells = {"locationId": Cell.WHOLE, **dict.fromkeys(_ORIGIN, Cell.NUMBER)}
    about = read_rows(path, cells, _ORIGIN)
    placed = all(name in about for name in _ORIGIN)
    origin_m = (float(about[_ORIGIN[0]][0]), float(about[_ORIGIN[1]][0])) if placed else None
    return int(about["locationId"][0]), origin_m


def _place(path: Path, location: int, origin_m: Origin) -> str:
    """A recording whose origin is not that of its location's first does not share its frame."""
    for other in sorted(path.parent.glob("[0-9]*_recordingMeta.csv")):
        with contextlib.suppress(InputError, OSError):  # That recording's own trouble.
            other_location, other_origin_m = _site(other, file_stamp(other))
            if other_location == location:
                own = path.name.partition("_")[0]
                return str(location) if other_origin_m == origin_m else f"{location}-{own}"
    return str(location)


def _find_map(folder: Path, location: int) -> Path | None:
    """Every release has its own folders and names. Variants of a map have the longer ones."""
    root = folder.parents[1] if folder.parent.name == "data" != folder.name else folder.parent
    name = re.compile(rf"(location)?0*{location}(_.*)?")
    found = [
        path
        for base in (folder, root)
        for pattern in ("maps/**/*.osm", "lanelet*/**/*.osm")
        for path in sorted(base.glob(pattern))
        if name.fullmatch(path.stem)
    ]
    chosen = min(found, key=lambda path: len(str(path)), default=None)
    if others := [path.name for path in found if path != chosen]:
        announce(f"Using the map {chosen}, not {some_of(others)}. To use another, move it away.")
    return chosen


def write_levelx(
    recording: Recording, folder: PathLike, *, number: int = 0, location: int = 1
) -> Counter[str]:
    """Three tables and the map. Uneven frames become 10 Hz. Returns counts of what was left out."""
    folder, step_us = user_path(folder), np.diff(recording.frame_us)
    if len(step_us) and np.ptp(step_us) <= 1:
        rate_hz = round(1e6 / step_us.mean(), 4)
    else:
        recording, rate_hz = resample(recording), 10.0
    ids, start, track = whole_ids(recording.ids), recording.track_start, recording.track
    length_m, width_m, _ = np.nan_to_num(recording.size_lwh_m).T
    velocity = recording.velocity_mps @ np.array([1, 1j])
    change = velocities_of(start, recording.time_us, recording.velocity_mps) @ np.array([1, 1j])
    to_own_axes = np.exp(-1j * recording.yaw_rad)
    tracks = {
        "recordingId": number,
        "trackId": ids[track],
        "frame": recording.frame,
        "trackLifetime": recording.frame - recording.frame[start[track]],
        "xCenter": recording.position_m[:, 0],
        "yCenter": recording.position_m[:, 1],
        "heading": np.degrees(recording.yaw_rad) % 360,
        "width": width_m[track],
        "length": length_m[track],
    }
    for axes, turn in ((("x", "y"), 1), (("lon", "lat"), to_own_axes)):
        for name, values in (("Velocity", velocity * turn), ("Acceleration", change * turn)):
            tracks.update({axes[0] + name: values.real, axes[1] + name: values.imag})
    meta = {
        "recordingId": number,
        "trackId": ids,
        "initialFrame": recording.frame[start[:-1]],
        "finalFrame": recording.frame[start[1:] - 1],
        "numFrames": np.diff(start),
        "width": width_m,
        "length": length_m,
        "class": list(recording.labels),
    }
    projection = utm_projection(_ZONE, False, _ORIGIN_M)
    latitude, longitude = degrees_of(np.zeros((1, 2)), projection).T
    vehicles = int((recording.kind == VEHICLE).sum())
    about = {
        "recordingId": number,
        "locationId": location,
        "frameRate": rate_hz,
        "speedLimit": -1.0,
        "weekday": "unknown",
        "startTime": 0,
        "duration": len(recording.frame_us) / rate_hz,
        "numTracks": len(ids),
        "numVehicles": vehicles,
        "numVRUs": len(ids) - vehicles,
        "latLocation": latitude,
        "lonLocation": longitude,
        "xUtmOrigin": _ORIGIN_M[0],
        "yUtmOrigin": _ORIGIN_M[1],
        "orthoPxToMeter": 0.05,
    }
    for name, columns in zip(TABLES, (tracks, meta, about)):
        write_table(folder / "data" / DEFAULT_FOLDER / f"{number:02}_{name}.csv", columns)
    lost = Counter({"traffic lights": len(recording.lights.ids) if recording.lights else 0})
    if recording.road_map is not None:
        path = folder / "maps" / "lanelet2" / str(location) / f"{location}.osm"
        lost += write_lanelet2(recording.road_map, path, projection=projection)
    return +lost
