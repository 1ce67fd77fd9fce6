"""From rows in any order to tracks, and what follows from their motion."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I64, Array, group_of_rows
from roadtest.base.errors import InputError
from roadtest.formats.tracks.classes import kinds_of
from roadtest.model.recording import Recording
from roadtest.model.resampling import SLOWEST_US

STILL_MPS = 0.2  # Below this, the direction of a velocity is noise.
_MOST_FRAMES = 10_000_000
_MOST_METRES = 1e8
_NUMBERED = re.compile(r"(.*?)(\d{0,18})", re.ASCII | re.DOTALL)

Where = Callable[[int], str]  # The file and the line of a row, for messages.


@dataclass(frozen=True, eq=False)
class Tracks:
    """How rows make tracks, which are in order of their ids whatever the order of the rows."""

    ids: list[str]
    start: I64  # (K + 1,)
    frame: I64  # (N,) in the tracks' order
    order: I64 | None  # (N,) the row of each state, or None if the rows are in order
    where: Where

    @property
    def first_rows(self) -> I64:
        return self.start[:-1] if self.order is None else self.order[self.start[:-1]]

    def sorted(self, values: Array) -> Array:
        return values if self.order is None else values.take(self.order, axis=0)

    def recording(
        self,
        name: str,
        frame_us: I64,
        labels: Sequence[str],
        size_lwh_m: F64,
        position_m: F64,
        yaw_rad: F64 | None = None,
        velocity_mps: F64 | None = None,
    ) -> Recording:
        """Labels and sizes are by track, and the rest by row.

        A size of 0 is unknown. Velocities and headings that are None or NaN come from the motion.
        """
        if max(position_m.max(), -position_m.min()) > _MOST_METRES:
            row = int(np.abs(position_m).max(axis=1).argmax())
            raise InputError(f"{self.where(row)}: {position_m[row].tolist()} is not in metres.")
        if (size_lwh_m < 0).any():
            track = self.ids[np.argwhere(size_lwh_m < 0)[0, 0]]
            row = self.first_rows[self.ids.index(track)]
            raise InputError(f"{self.where(row)}: track {track} has a size below 0. Correct it.")
        position_m = self.sorted(position_m)
        velocity_mps = self._completed(
            velocity_mps, lambda: velocities_of(self.start, frame_us[self.frame], position_m)
        )
        return Recording(
            name,
            self.ids,
            labels,
            kinds_of(labels),
            np.where(size_lwh_m > 0, size_lwh_m, np.nan),
            self.start,
            frame_us,
            self.frame,
            position_m,
            self._completed(yaw_rad, lambda: headings_of(self.start, velocity_mps)),
            velocity_mps,
        )

    def state_sizes(self, size_lwh_m: F64) -> F64 | None:
        """Sizes by row as a `Recording` holds them: None if each track keeps its own."""
        size_m = self.sorted(size_lwh_m)
        known = size_m > 0
        steady = ((size_m[1:] == size_m[:-1]) | ~(known[1:] | known[:-1])).all(axis=1)
        steady[self.start[1:-1] - 1] = True
        return None if steady.all() else np.where(known, size_m, np.nan)

    def _completed(self, given: F64 | None, derive: Callable[[], F64]) -> F64:
        if given is None:
            return derive()
        given = self.sorted(given)
        return np.where(np.isnan(given), derive(), given) if np.isnan(given.min()) else given


def group_rows(track: I64, ids: Sequence[str] | None, frame: I64, where: Where) -> Tracks:
    """`track` holds codes into `ids`, or without them the ids themselves. There must be rows."""
    if ids is not None:
        used, track = places_among_distinct(track)
        ids = [ids[code] for code in used.tolist()]
        ranked = sorted(range(len(ids)), key=lambda code: _natural(ids[code]))
        track, names = np.argsort(ranked)[track], [ids[code] for code in ranked]
    order, same = None, track[1:] == track[:-1]
    if ((track[1:] < track[:-1]) | (same & (frame[1:] <= frame[:-1]))).any():
        order = np.lexsort((frame, track))
        track, frame = track[order], frame[order]
        same = track[1:] == track[:-1]
        if len(twice := np.flatnonzero(same & (frame[1:] == frame[:-1]))):
            first, second = order[twice[0] : twice[0] + 2]
            name = track[twice[0]] if ids is None else names[track[twice[0]]]
            raise InputError(
                f"{where(second)}: track {name} is there twice at one time, as in "
                f"{where(first).rpartition(', ')[2]}. Remove the duplicates ({len(twice):,})."
            )
    start = np.concatenate([[0], np.flatnonzero(~same) + 1, [len(track)]])
    codes = track[start[:-1]].tolist()
    found = [str(code) if ids is None else names[code] for code in codes]
    return Tracks(found, start, frame, order, where)


def places_among_distinct(values: I64) -> tuple[I64, I64]:
    """`np.unique` with the inverse, in a fraction of its memory."""
    distinct = np.unique(values)
    return distinct, np.searchsorted(distinct, values)


def even_frames(number: I64, rate_hz: float, where: Where) -> tuple[I64, I64]:
    """Each row's frame, and the times of all from the first to the last. Number 0 is at time 0."""
    frame, first, count = _frames(number, where)
    if not 1e-3 <= rate_hz <= 1e4:
        raise InputError(f"{where(0)}: the frame rate is {rate_hz:g}. Give frames per second.")
    return frame, np.round(np.arange(first, first + count) * (1e6 / rate_hz)).astype(np.int64)


def stamped_frames(number: I64, time_ms: F64, where: Where) -> tuple[I64, I64]:
    """The same where each row has a time too. Frames without rows get times between the others."""
    frame, _, count = _frames(number, where)
    own_ms = np.full(count, np.nan)
    own_ms[frame] = time_ms
    known = np.flatnonzero(~np.isnan(own_ms))
    late = np.append(False, np.diff(np.interp(np.arange(count), known, own_ms[known])) < 0.01)
    wrong = (np.abs(own_ms[frame] - time_ms) > 1) | late[frame] | (np.abs(time_ms) > 1e15)
    if wrong.any():
        row = int(wrong.argmax())
        raise InputError(
            f"{where(row)}: frame {number[row]} is at {time_ms[row]:g} ms, which does not fit "
            "the other rows. Each frame needs one time, later than that of the frame before."
        )
    return frame, np.round(1e3 * np.interp(np.arange(count), known, own_ms[known])).astype(np.int64)


def velocities_of(start: I64, time_us: I64, position_m: F64) -> F64:
    """From the states before and after in the track, but not from one that is across a gap.

    A track of one state stands still.
    """
    rows, track = np.arange(len(time_us)), group_of_rows(start)
    before = np.maximum(rows - 1, start[track])
    after = np.minimum(rows + 1, start[track + 1] - 1)
    back_us, on_us = time_us - time_us[before], time_us[after] - time_us
    before = np.where((back_us > 5 * on_us + SLOWEST_US) & (on_us > 0), rows, before)
    after = np.where((on_us > 5 * back_us + SLOWEST_US) & (back_us > 0), rows, after)
    elapsed_s = np.maximum(time_us[after] - time_us[before], 1) / 1e6
    moved_m = position_m.take(after, axis=0) - position_m.take(before, axis=0)
    velocity_mps: F64 = moved_m / elapsed_s[:, None]
    return velocity_mps


def headings_of(start: I64, velocity_mps: F64) -> F64:
    """The direction of travel, held while nearly still; until a track first moves, that one."""
    x, y = velocity_mps.T
    moving = np.flatnonzero(x * x + y * y >= STILL_MPS**2)
    if not len(moving):
        return np.zeros(len(x))
    track = group_of_rows(start)
    first, end = np.searchsorted(moving, [start[:-1], start[1:]])
    latest = np.maximum(np.searchsorted(moving, np.arange(len(x)), "right") - 1, first[track])
    rows = moving.take(latest, mode="clip")
    return np.where((first < end)[track], np.arctan2(y[rows], x[rows]), 0.0)


def whole_ids(ids: Sequence[str]) -> I64:
    """For formats that number their tracks: the ids if all are numbers, else 1, 2, 3 and so on."""
    own = all(re.fullmatch(r"0|[1-9][0-9]{0,14}", id) for id in ids)
    return np.array([int(id) for id in ids], np.int64) if own else np.arange(1, len(ids) + 1)


def _frames(number: I64, where: Where) -> tuple[I64, int, int]:
    first, last = int(number.min()), int(number.max())
    if last - first >= _MOST_FRAMES or max(last, -first) > 1e9:
        raise InputError(
            f"{where(int(np.abs(number).argmax()))}: frames run from {first:,} to {last:,}, over "
            f"the limit of {_MOST_FRAMES:,} in a recording. Correct the frame's number."
        )
    return (number - first if first else number), first, last - first + 1


def _natural(name: str) -> tuple[str, int, str]:
    """P2 before P10."""
    match = _NUMBERED.fullmatch(name)
    stem, digits = match.groups() if match else (name, "")
    return stem, int(digits or -1), name
