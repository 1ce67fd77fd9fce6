"""INTERACTION: whole recordings, and the cases of 40 frames of its prediction challenge."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from roadtest.base.arrays import I64
from roadtest.formats.tracks.lanelet2 import read_lanelet2
from roadtest.formats.tracks.part import Part, distinct_names, mentions
from roadtest.formats.tracks.stamped import States, read_states
from roadtest.formats.tracks.table import Cell, Table
from roadtest.model.recording import Focus, Recording
from roadtest.model.road_map import RoadMap

OBSERVED_FRAMES = 10
_YAW = "psi_rad"
_RECORDED = re.compile(r"(?:vehicle|pedestrian)_tracks_(\d+)\.csv")
_CASES = re.compile(r"(.+)_(?:train|val|obs)\.csv")
_FLAGS = ("track_to_predict", "interesting_agent")  # Only test files have them.


def find(files: Sequence[Path]) -> list[Part]:
    found: dict[Path, tuple[str, tuple[Path, ...]]] = {}
    for file in files:
        if match := _RECORDED.fullmatch(file.name):
            folder, number = file.absolute().parent, match[1]
            pair = tuple(folder / f"{who}_tracks_{number}.csv" for who in ("vehicle", "pedestrian"))
            found[folder / f"{folder.name}_{number}"] = folder.name, pair
        elif (match := _CASES.fullmatch(file.name)) and (
            file.name.startswith("DR_") or mentions(file, "case_id")
        ):
            found[file.with_suffix("")] = match[1], (file,)
    return [
        Part("interaction", "INTERACTION", name, own, {"site": site})
        for name, (site, own) in zip(distinct_names(list(found)), found.values())
    ]


def read(part: Part) -> Iterator[Recording]:
    site, road_map = _site(part.files[0].absolute().parent, part.options["site"])
    if len(part.files) == 1:
        recordings = _cases(part)
    else:
        tables = [read_states(part.files[0], _YAW)]
        tables += [read_states(path, None) for path in part.files[1:] if path.exists()]
        recordings = iter([States(tables, _YAW).recording(part.name)])
    for recording in recordings:
        yield replace(recording, place=site, road_map=road_map)


def _cases(part: Part) -> Iterator[Recording]:
    flags = dict.fromkeys(_FLAGS, Cell.NUMBER_OR_EMPTY)
    table = read_states(part.files[0], _YAW, case_id=Cell.NUMBER, **flags)
    states, case = States([table], _YAW), table["case_id"]
    order = np.argsort(case, kind="stable")
    marked = [_marked(table, flag) for flag in _FLAGS]
    for rows in np.split(order, np.flatnonzero(np.diff(case[order])) + 1):
        number = float(case[rows[0]])
        recording = states.recording(f"{part.name}_{number:.15g}", rows)
        to_predict, of_interest = (
            np.flatnonzero([(number, id) in marks for id in recording.ids]) for marks in marked
        )
        current = int(np.searchsorted(recording.frame_us, OBSERVED_FRAMES * 100_000))
        focus = Focus(current, to_predict, np.zeros_like(to_predict), of_interest)
        yield replace(recording, focus=focus if current < len(recording.frame_us) else None)


def _marked(table: Table, flag: str) -> set[tuple[float, str]]:
    rows: I64 = np.flatnonzero(table[flag] == 1 if flag in table else [])
    return set(zip(table["case_id"][rows].tolist(), table.texts("track_id", rows)))


def _site(folder: Path, name: str) -> tuple[str, RoadMap | None]:
    """The map is named as the site. In our exports, the recording's name follows the site's."""
    words = name.split("_")
    for count in range(len(words), min(len(words), 3) - 1, -1):
        for root in (folder.parent, folder.parent.parent):
            path = root / "maps" / f"{'_'.join(words[:count])}.osm"
            if path.exists():
                return path.stem, read_lanelet2(path).road_map
    return name, None
