"""Who is in each back-to-back window of a recording, and where."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I64, Array, group_of_rows
from roadtest.kernels.jit import inlined, kernel
from roadtest.metrics.interactions.states import Pieces, pieces_of, states_of
from roadtest.model.recording import Recording

GROUPS = ("vehicle", "pedestrian", "two-wheeler")  # The first three of `KINDS`.


@dataclass(frozen=True, eq=False)
class Census:
    """W whole windows."""

    agents: I64  # (W, types) distinct tracks
    pair_frames: I64  # (W,)
    pairs: I64  # (W,) that share a frame
    area_m2: F64  # (W,) of the axis-aligned bounds of all centres


def take_census(recording: Recording, window_frames: int, type_of: Array, types: int) -> Census:
    """`type_of` is (K,). The frames after the last whole window are left out."""
    states, frames = states_of(recording), len(recording.frame_us)
    windows = frames // window_frames
    pieces = pieces_of(recording, np.append(np.arange(0, frames, window_frames), frames))
    cell = group_of_rows(pieces.span_start).astype(np.int64) * types + type_of[pieces.track]
    agents = np.bincount(cell, minlength=windows * types)[: windows * types]
    present = np.bincount(states.frame, minlength=frames)[: windows * window_frames]
    pair_frames = (present * (present - 1) // 2).reshape(windows, window_frames).sum(axis=1)
    pairs, area_m2 = np.zeros(windows, np.int64), np.zeros(windows)
    _survey(pieces, states.frame, states.position_m, pairs, area_m2)
    return Census(agents.reshape(windows, types), pair_frames, pairs, area_m2)


def diversity(counts: Array) -> F64:
    """1 minus the sum of the squared shares of (..., types) counts. NaN where there is nobody."""
    with np.errstate(invalid="ignore"):
        return np.asarray(1 - (counts**2).sum(axis=-1) / counts.sum(axis=-1) ** 2)


@kernel
def _survey(pieces: Pieces, frame: I64, position_m: F64, pairs: I64, area_m2: F64) -> None:
    for window in range(len(pairs)):
        west = south = np.inf
        east = north = -np.inf
        for j in range(pieces.span_start[window], pieces.span_start[window + 1]):
            for row in range(pieces.begin[j], pieces.end[j]):
                x, y = position_m[row, 0], position_m[row, 1]
                west, east, south, north = min(west, x), max(east, x), min(south, y), max(north, y)
            area_m2[window] = (east - west) * (north - south)
            for i in range(pieces.span_start[window], j):
                pairs[window] += _share_a_frame(pieces, frame, i, j)


@inlined
def _share_a_frame(pieces: Pieces, frame: I64, i: int, j: int) -> bool:
    a, b, a_end, b_end = pieces.begin[i], pieces.begin[j], pieces.end[i], pieces.end[j]
    if frame[a_end - 1] < frame[b] or frame[b_end - 1] < frame[a]:
        return False
    while a < a_end and b < b_end:
        if frame[a] == frame[b]:
            return True
        a, b = (a + 1, b) if frame[a] < frame[b] else (a, b + 1)
    return False
