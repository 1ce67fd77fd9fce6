"""A recording's states in the forms that this package's kernels take."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64, Array
from roadtest.base.errors import InputError
from roadtest.kernels.angles import cos_sin
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.rectangles import Rectangle
from roadtest.model.recording import Recording
from roadtest.model.scenario import FIRST_STATIC_KIND

MOST_AT_ONCE = 5_000
_MOST_ROWS = 10_000_000


class States(NamedTuple):
    track_start: I64
    frame: I64
    position_m: F64
    yaw_rad: F64
    velocity_mps: F64
    size_lwh_m: F64  # Of each state, or else of each track.


def road_users(recording: Recording) -> Recording:
    """Only vehicles, two-wheelers and pedestrians, and only where their state is wholly known."""
    kept = np.repeat(recording.kind < FIRST_STATIC_KIND, np.diff(recording.track_start))
    (x, y), (vx, vy) = recording.position_m.T, recording.velocity_mps.T
    kept &= np.isfinite(x + y + vx + vy + recording.yaw_rad)
    return recording if kept.all() else recording.of_states(np.flatnonzero(kept))


def states_of(recording: Recording) -> States:
    steady = recording.state_size_lwh_m is None
    size_m = recording.box_lwh_m if steady else recording.state_box_lwh_m()
    whole = recording.track_start, recording.frame
    real = recording.position_m, recording.yaw_rad, recording.velocity_mps, size_m
    return States(*(_plain(v, np.int64) for v in whole), *(_plain(v, np.float64) for v in real))


def _plain(values: Array, dtype: type) -> Array:
    """Each other type, layout or read-only flag would compile another copy of a kernel."""
    return np.require(values, dtype, ["C", "W"])


@inlined
def half_size(states: States, track: int, row: int) -> tuple[float, float]:
    at = row if len(states.size_lwh_m) == len(states.frame) else track
    return states.size_lwh_m[at, 0] / 2, states.size_lwh_m[at, 1] / 2


def rectangles_of(states: States) -> F64:
    """(N, 6) for `rectangle_in`."""
    rectangles = np.empty((len(states.frame), 6))
    _rectangles(states, rectangles)
    return rectangles


@kernel
def _rectangles(states: States, out: F64) -> None:
    for track in range(len(states.track_start) - 1):
        for row in range(states.track_start[track], states.track_start[track + 1]):
            out[row, 0], out[row, 1] = states.position_m[row, 0], states.position_m[row, 1]
            out[row, 2], out[row, 3] = cos_sin(states.yaw_rad[row])
            out[row, 4], out[row, 5] = half_size(states, track, row)


@inlined
def rectangle_in(table: F64, row: int) -> Rectangle:
    return Rectangle(
        table[row, 0], table[row, 1], table[row, 2], table[row, 3], table[row, 4], table[row, 5]
    )


def even_us(recording: Recording) -> I64:
    """(F,) the frames' times from the first, without the jitter of a clock meant to be even."""
    frame_us, step_us = recording.frame_us, recording.nominal_step_us
    return np.arange(len(frame_us)) * step_us if step_us else frame_us - frame_us[:1]


def contemporaries(recording: Recording, apart_us: int = 0) -> tuple[I64, I64]:
    """Tracks by first time. `order[n]` comes that near in time to `order[n + 1 : stop[n]]`."""
    frame_us, frame, start = even_us(recording), recording.frame, recording.track_start
    first_us, last_us = frame_us[frame[start[:-1]]], frame_us[frame[start[1:] - 1]]
    order = np.argsort(first_us, kind="stable")
    return order, np.searchsorted(first_us[order], last_us[order] + apart_us, "right")


class Pieces(NamedTuple):
    """The runs of states that one track has in one span of frames, by span and then by track."""

    span_start: I64  # (S + 1,) into the others
    track: I64
    begin: I64  # Rows of the recording.
    end: I64


def pieces_of(recording: Recording, edges: I64) -> Pieces:
    """Span s has the frames from `edges[s]` to before `edges[s + 1]`. They cover all frames."""
    start, frame = _plain(recording.track_start, np.int64), _plain(recording.frame, np.int64)
    span_of = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
    place = np.zeros(len(edges), np.int64)
    arguments = start, frame, span_of, edges
    _cut(*arguments, place[1:], np.empty((3, 0), np.int64))
    if place.max() > MOST_AT_ONCE:
        raise InputError(
            f"{recording.name}: {place.max():,} road users at once, and the limit is "
            f"{MOST_AT_ONCE:,}. Check that an id names one road user and that times are right."
        )
    span_start = np.cumsum(place)
    pieces = np.empty((3, span_start[-1]), np.int64)
    _cut(*arguments, span_start[:-1].copy(), pieces)
    return Pieces(span_start, *pieces)


@kernel
def _cut(start: I64, frame: I64, span_of: I64, edges: I64, place: I64, pieces: I64) -> None:
    """Without room for pieces it only counts them."""
    for track in range(len(start) - 1):
        begin = start[track]
        while begin < start[track + 1]:
            span = span_of[frame[begin]]
            end = min(begin + edges[span + 1] - frame[begin], start[track + 1])
            while frame[end - 1] >= edges[span + 1]:  # The track skips frames.
                end -= 1
            if pieces.shape[1]:
                at = place[span]
                pieces[0, at], pieces[1, at], pieces[2, at] = track, begin, end
            place[span] += 1
            begin = end


def collected(name: str, fill: Callable[[Array], int], width: int, guess: int) -> F64:
    """The (width, R) values that a kernel finds. It counts the rows for which it has no room."""
    rows = np.empty((min(guess, _MOST_ROWS), width))
    count = fill(rows)
    if count > _MOST_ROWS:
        raise InputError(
            f"{name}: over the limit of {_MOST_ROWS:,} close encounters. Check that positions "
            "and sizes are in metres, shorten the horizon, or split the recording."
        )
    if count > len(rows):
        rows = np.empty((count, width))
        fill(rows)
    return rows[:count].T
