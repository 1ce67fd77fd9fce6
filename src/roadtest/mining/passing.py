"""Manoeuvres in which one road user passes others that head the same way."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64, U8, Mask
from roadtest.kernels.jit import inlined, kernel
from roadtest.metrics.interactions.states import (
    collected,
    contemporaries,
    rectangle_in,
    rectangles_of,
    states_of,
)
from roadtest.mining.travel import Travel
from roadtest.model.scenario import PEDESTRIAN, TWO_WHEELER, VEHICLE

_SAME_WAY = math.cos(math.radians(30))
_BEHIND_M, _ASIDE_M, _SQUEEZE_M = 30.0, 4.0, 1.5
_MOST_FRAMES = 150
_FASTER_MPS, _UNDER_WAY_MPS = 0.5, 1.0
_LEFT, _RIGHT = 1, 2


class Passes(NamedTuple):
    overtakes: tuple[I64, I64]  # The first and last state of whoever overtakes,
    overtaken: I64  # and the other's track.
    lane_splits: tuple[I64, I64]


def find_passes(travel: Travel) -> Passes:
    recording = travel.recording
    states = states_of(recording)
    drives = np.maximum.reduceat(travel.speed_mps, states.track_start[:-1]) >= _UNDER_WAY_MPS
    kind = np.array(recording.kind, np.uint8)
    tracks = states.track_start, kind, drives, *contemporaries(recording)
    motion = states.frame, rectangles_of(states), travel.speed_mps
    squeezed = np.zeros(len(states.frame), np.uint8)

    def fill(rows: F64) -> int:
        return _passes(tracks, motion, squeezed, rows)

    first, last, other = collected(recording.name, fill, 3, 4 * len(recording.ids)).astype(np.int64)
    splits = travel.runs(np.arange(len(squeezed)), squeezed == _LEFT + _RIGHT)
    return Passes((first, last), other, splits)


@kernel
def _passes(
    tracks: tuple[I64, U8, Mask, I64, I64], motion: tuple[I64, F64, F64], squeezed: U8, rows: F64
) -> int:
    start, kind, drives, order, stop = tracks
    found = 0
    for place in range(len(order)):
        for other in range(place + 1, stop[place]):
            for way in range(2):
                i, j = (order[place], order[other]) if way else (order[other], order[place])
                if drives[i] and kind[i] != PEDESTRIAN and kind[j] != PEDESTRIAN:
                    filters = kind[i] == TWO_WHEELER and kind[j] == VEHICLE
                    found = _follow(start, motion, i, j, filters, squeezed, rows, found)
    return found


@inlined
def _follow(
    start: I64,
    motion: tuple[I64, F64, F64],
    i: int,
    j: int,
    filters: bool,
    squeezed: U8,
    rows: F64,
    found: int,
) -> int:
    """Watch track i from track j while both are there."""
    frame, boxes, speed_mps = motion
    b, in_line = start[j], -1
    for a in range(start[i], start[i + 1]):
        while b < start[j + 1] and frame[b] < frame[a]:
            b += 1
        if b == start[j + 1]:
            break
        if frame[b] != frame[a]:
            continue
        own, other = rectangle_in(boxes, a), rectangle_in(boxes, b)
        if own.cos * other.cos + own.sin * other.sin < _SAME_WAY:
            in_line = -1
            continue
        # Along the mean heading, two that follow one curve are in line.
        cos, sin, x, y = own.cos + other.cos, own.sin + other.sin, own.x - other.x, own.y - other.y
        norm = math.sqrt(cos * cos + sin * sin)
        ahead_m, left_m = (x * cos + y * sin) / norm, (y * cos - x * sin) / norm
        along_m = abs(ahead_m) - own.half_length - other.half_length
        aside_m = abs(left_m) - own.half_width - other.half_width
        if along_m <= 0:
            faster = speed_mps[a] >= max(speed_mps[b] + _FASTER_MPS, _UNDER_WAY_MPS)
            if filters and faster and 0 < aside_m <= _SQUEEZE_M:
                squeezed[a] |= _RIGHT if left_m > 0 else _LEFT
            if speed_mps[b] < _UNDER_WAY_MPS or not 0 < aside_m <= _ASIDE_M:
                in_line = -1
        elif ahead_m < 0:
            if aside_m <= 0 and along_m <= _BEHIND_M:
                in_line = a
        elif in_line >= 0:
            if frame[a] - frame[in_line] <= _MOST_FRAMES:
                if found < len(rows):
                    rows[found, 0], rows[found, 1], rows[found, 2] = in_line, a, j
                found += 1
            in_line = -1
    return found
