"""Argoverse 2: forecasting scenarios and annotated sensor logs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from roadtest.base.errors import InputError
from roadtest.formats.tracks.av2_map import read_av2_map
from roadtest.formats.tracks.classes import OTHER
from roadtest.formats.tracks.logged import Ego, Seen, logged_recording
from roadtest.formats.tracks.part import Part, distinct_names
from roadtest.formats.tracks.states import even_frames, group_rows
from roadtest.formats.tracks.table import Cell, Table, read_rows
from roadtest.geometry.poses import Poses
from roadtest.model.recording import Focus, Recording
from roadtest.model.resampling import STEP_US

POSES = "city_SE3_egovehicle.feather"
_BOXES = "annotations.feather"
_SCENARIO = re.compile(r"scenario_([0-9a-f-]{36})\.parquet")
_OBSERVED_FRAMES = 50
_SCORED, _FOCAL = 2, 3
# A Ford Fusion without its mirrors, posed by its rear axle.
_EGO = Ego("AV", "EGO_VEHICLE", (4.869, 1.852, 1.476), (1.339, 0, 0.438))
_TRANSLATION, _ROTATION = ("tx_m", "ty_m", "tz_m"), ("qw", "qx", "qy", "qz")
_POSE_CELLS = {"timestamp_ns": Cell.WHOLE, **dict.fromkeys(_TRANSLATION + _ROTATION, Cell.NUMBER)}
# In sensor logs these are the machines alone. A rider has a box too, and is the road user.
_RIDERLESS = ("BICYCLE", "MOTORCYCLE")


def find(files: Sequence[Path]) -> list[Part]:
    own = [file for file in files if file.name == _BOXES or _SCENARIO.fullmatch(file.name)]
    stems = [
        file.absolute().parent if file.name == _BOXES else file.with_name(file.stem[9:])
        for file in own
    ]
    return [
        Part("av2", f"Argoverse 2 {'sensor' if f.name == _BOXES else 'forecasting'}", name, (f,))
        for name, f in zip(distinct_names(stems), own)
    ]


def read(part: Part) -> Iterator[Recording]:
    path = part.files[0]
    if path.name == _BOXES:
        recording = _log(part.name, path)
        maps = sorted(path.parent.glob("map/log_map_archive_*.json"))
        city = re.search(r"____([A-Z]+)_city", maps[0].name) if maps else None
        recording = replace(recording, place=city[1] if city else None)
    else:
        recording = read_scenario(part.name, path)
        maps = list(path.parent.glob(f"log_map_archive_{path.stem[9:]}.json"))
    yield replace(recording, road_map=read_av2_map(maps[0]) if maps else None)


def scenario_id(part: Part) -> str:
    return part.files[0].stem.removeprefix("scenario_")


def read_scenario(name: str, path: Path) -> Recording:
    """Without its map."""
    numbers = ("position_x", "position_y", "heading", "velocity_x", "velocity_y")
    cells = dict.fromkeys(("track_id", "object_type", "city"), Cell.TEXT)
    cells.update(dict.fromkeys(numbers, Cell.NUMBER), timestep=Cell.WHOLE)
    table = read_rows(path, {**cells, "object_category": Cell.WHOLE})
    frame, frame_us = even_frames(table["timestep"], 1e6 / STEP_US, table.where)
    tracks = group_rows(*table.coded("track_id"), frame, table.where)
    first = tracks.first_rows
    recording = tracks.recording(
        name,
        frame_us,
        table.texts("object_type", first),
        np.zeros((len(first), 3)),
        table.stacked(*numbers[:2]),
        table["heading"],
        table.stacked(*numbers[3:]),
    )
    category = table["object_category"][first]
    focal = np.flatnonzero(category == _FOCAL)
    scored = np.append(focal, np.flatnonzero(category == _SCORED))
    current = np.flatnonzero(frame_us == (_OBSERVED_FRAMES - 1) * STEP_US)
    return replace(
        recording,
        ego_track=tracks.ids.index(_EGO.id) if _EGO.id in tracks.ids else None,
        place=table.texts("city", first[:1])[0],
        focus=Focus(int(current[0]), scored, 0 * scored, focal) if len(current) else None,
    )


def _log(name: str, path: Path) -> Recording:
    sizes = ("length_m", "width_m", "height_m")
    cells = {"track_uuid": Cell.TEXT, "category": Cell.TEXT, **dict.fromkeys(sizes, Cell.NUMBER)}
    boxes = read_rows(path, {**cells, **_POSE_CELLS})
    poses = read_rows(path.with_name(POSES), _POSE_CELLS)
    frame_ns, frame = np.unique(boxes["timestamp_ns"], return_inverse=True)
    _, known, rows = np.intersect1d(frame_ns, poses["timestamp_ns"], return_indices=True)
    if len(known) < len(frame_ns):
        raise InputError(
            f"{poses.header.path} has no pose at {np.delete(frame_ns, known)[0]} ns, where "
            f"{_BOXES} has boxes. Download the log again."
        )
    city_from_ego = _poses(poses).take(rows)
    seen = Seen(
        *boxes.coded("track_uuid"),
        *boxes.coded("category"),
        frame,
        city_from_ego.take(frame) @ _poses(boxes),
        boxes.stacked(*sizes),
        boxes.where,
    )
    recording = logged_recording(
        name, frame_ns // 1000, seen, _EGO, city_from_ego, poses.header.path
    )
    recording.kind[[label in _RIDERLESS for label in recording.labels]] = OTHER
    even = (np.abs(np.diff(recording.frame_us) - STEP_US) < STEP_US / 10).all()
    return replace(recording, nominal_step_us=STEP_US if even else None)


def _poses(table: Table) -> Poses:
    return Poses(table.stacked(*_TRANSLATION), table.stacked(*_ROTATION))
