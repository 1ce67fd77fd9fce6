"""The tables of SinD and INTERACTION, whose rows each have a frame, a time and a class."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from roadtest.base.arrays import I64
from roadtest.base.errors import InputError
from roadtest.formats.tracks.states import group_rows, stamped_frames
from roadtest.formats.tracks.table import Cell, Table, read_table
from roadtest.formats.tracks.table_files import warn_if_unfinished
from roadtest.model.recording import Recording

_MOTION = ("timestamp_ms", "x", "y", "vx", "vy")


def read_states(path: Path, yaw: str | None, **flags: Cell) -> Table:
    """Without `yaw`, the name of the heading, the file needs neither headings nor sizes."""
    cells = {"track_id": Cell.TEXT, "frame_id": Cell.WHOLE, "agent_type": Cell.TEXT}
    cells.update(dict.fromkeys(_MOTION, Cell.NUMBER), **flags)
    cells.update(dict.fromkeys([yaw, "length", "width"] if yaw else [], Cell.NUMBER_OR_EMPTY))
    table = read_table(path, cells, [name for name in flags if name != "case_id"])
    warn_if_unfinished(table.header)
    return table


class States:
    """The rows of one or more such tables, one after the other."""

    def __init__(self, tables: Sequence[Table], yaw: str) -> None:
        self._places = [(len(table), table.without_columns().where) for table in tables]
        if not any(map(len, tables)):
            raise InputError(f"{tables[0].header.path} has no rows. Copy it again.")
        self._track, self._ids = _coded(tables, "track_id", apart=True)
        self._label, self._labels = _coded(tables, "agent_type", apart=False)
        self._frame = np.concatenate([table["frame_id"] for table in tables])
        self._motion = np.concatenate([table.stacked(*_MOTION) for table in tables])
        self._box = np.concatenate(
            [
                t.stacked(yaw, "length", "width") if yaw in t else np.full((len(t), 3), np.nan)
                for t in tables
            ]
        )

    def recording(self, name: str, rows: I64 | None = None) -> Recording:
        """Of all rows, or of some."""
        rows = np.arange(len(self._frame)) if rows is None else rows

        def where(row: int) -> str:
            row = int(rows[row])
            for count, place in self._places[:-1]:
                if row < count:
                    return place(row)
                row -= count
            return self._places[-1][1](row)

        motion, box = self._motion.take(rows, axis=0), self._box.take(rows, axis=0)
        frame, frame_us = stamped_frames(self._frame[rows], motion[:, 0], where)
        tracks = group_rows(self._track[rows], self._ids, frame, where)
        first = tracks.first_rows
        return tracks.recording(
            name,
            frame_us,
            [self._labels[code] for code in self._label[rows[first]].tolist()],
            np.column_stack([box[first, 1:], np.zeros(len(first))]),
            motion[:, 1:3].copy(),
            box[:, 0].copy(),
            motion[:, 3:].copy(),
        )


def _coded(tables: Sequence[Table], column: str, apart: bool) -> tuple[I64, list[str]]:
    codes, texts = [], list[str]()
    for table in tables:
        own_codes, own = table.coded(column)
        if apart and set(own) & set(texts):  # Pedestrians, numbered as the vehicles are.
            own = [f"P{id}" for id in own]
        codes.append(own_codes + len(texts))
        texts += own
    return np.concatenate(codes), texts
