"""highD, whose boxes are given by their top left corner in a picture where y points down."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from roadtest.base.arrays import F64
from roadtest.base.errors import InputError
from roadtest.formats.tracks.levelx import read_about, read_tracks_meta
from roadtest.formats.tracks.map_builder import Drawn, Strip, build_map
from roadtest.formats.tracks.part import Part
from roadtest.formats.tracks.states import STILL_MPS, even_frames, group_rows
from roadtest.formats.tracks.table import Cell, Table, read_rows
from roadtest.model.recording import Recording
from roadtest.model.road_map import Layer, RoadMap, Style

_STATE = ("x", "y", "width", "height", "xVelocity", "yVelocity")
_MARKINGS = {"upperLaneMarkings": -1, "lowerLaneMarkings": 1}  # The direction of travel along x.
_MARGIN_M = 20.0  # The lanes reach this far past the outermost positions.


def read(part: Part) -> Iterator[Recording]:
    optional = {"speedLimit": Cell.NUMBER_OR_EMPTY, **dict.fromkeys(_MARKINGS, Cell.TEXT_OR_EMPTY)}
    about = read_about(part, optional)
    cells = dict.fromkeys(_STATE, Cell.NUMBER)
    table = read_rows(part.files[0], {"id": Cell.WHOLE, "frame": Cell.WHOLE, **cells})
    frame, frame_us = even_frames(table["frame"] - 1, about["frameRate"][0], table.where)
    tracks = group_rows(table["id"], None, frame, table.where)
    meta, rows = read_tracks_meta(part, tracks, "id", {"drivingDirection": Cell.WHOLE})
    size_m = table.stacked("width", "height")
    velocity_mps = table.stacked("xVelocity", "yVelocity") * [1, -1]
    recording = tracks.recording(
        part.name,
        frame_us,
        meta.texts("class", rows),
        np.column_stack([size_m[tracks.first_rows], np.zeros(len(rows))]),
        (table.stacked("x", "y") + size_m / 2) * [1, -1],
        np.arctan2(velocity_mps[:, 1], velocity_mps[:, 0]),
        velocity_mps,
    )
    still = np.flatnonzero(np.hypot(*recording.velocity_mps.T) < STILL_MPS)
    leftwards = meta["drivingDirection"][rows] == 1
    recording.yaw_rad[still] = np.pi * leftwards[recording.track[still]]
    # The picture, and so the frame, differs from one recording of a location to the next.
    yield replace(recording, road_map=_road_map(part.name, about, recording.position_m[:, 0]))


def _road_map(name: str, about: Table, x_m: F64) -> RoadMap | None:
    ends_m = np.array([x_m.min() - _MARGIN_M, x_m.max() + _MARGIN_M])
    limit_mps = about["speedLimit"][0] if "speedLimit" in about else np.nan
    strips: list[Strip] = []
    lines: list[Drawn] = []
    for column, direction in _MARKINGS.items():
        # From left to right as the drivers see them.
        bounds_m = [
            np.column_stack([ends_m[::direction], [-y_m, -y_m]])
            for y_m in sorted(_markings_m(about, column))[::direction]
        ]
        ids = [str(len(strips) + lane + 1) for lane in range(len(bounds_m) - 1)]
        for lane, id in enumerate(ids):
            strips.append(
                Strip(
                    id,
                    Layer.LANE,
                    bounds_m[lane],
                    bounds_m[lane + 1],
                    style=Style.FREEWAY,
                    speed_limit_mps=limit_mps if limit_mps > 0 else np.nan,
                    left_neighbors=ids[:lane][-1:],
                    right_neighbors=ids[lane + 1 :][:1],
                )
            )
        for place, line_m in enumerate(bounds_m):
            style = Style.BROKEN_WHITE if 0 < place < len(ids) else Style.SOLID_WHITE
            lines.append(Drawn(str(1001 + len(lines)), Layer.LANE_DIVIDER, line_m, style))
    return build_map(name, strips, [], lines) if strips else None


def _markings_m(about: Table, column: str) -> set[float]:
    text = about.texts(column)[0] if column in about else ""
    try:
        found = {float(item) for item in text.replace(",", ".").split(";") if item}
    except ValueError:
        found = {np.nan}
    if not all(abs(y_m) < 1e4 for y_m in found):
        raise InputError(f"{about.where(0)}: {column} needs metres with `;` between them.")
    return found
