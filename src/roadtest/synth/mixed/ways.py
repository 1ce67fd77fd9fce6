"""The ways through the crossing: a line to follow, the room beside it, and where to wait."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64
from roadtest.synth.mixed.crossing import (
    BORDERS_M,
    CROSSWALK_M,
    KERB_M,
    LEFT,
    MOVES,
    RIGHT,
    STOP_M,
    STRAIGHT,
    Pieces,
    across,
    bend,
    green_s,
    middle_m,
    traced,
)

STEP_M = 0.25
APPROACH_M = 110.0  # From the edge of the picture to the stop line.
_POINTS = 1200
_SIDEWAYS_MPS2, _SLOWING_MPS2 = 2.0, 1.2
_BOX_PLACES_M = (4.4, 5.8, 7.2, 8.6, 10.0)  # Where hook turns wait, side by side.

# Each arm has these ways, in this order.
TURN_LEFT, MIDDLE_LANE, OUTER_LANE, TURN_RIGHT, FIRST_HOOK = range(5)
FIRST_WALK = FIRST_HOOK + len(_BOX_PLACES_M)
WAYS_PER_ARM = FIRST_WALK + 2

X, Y, HEADING, CURVATURE, FASTEST, RIGHTMOST, LEFTMOST = range(7)


class Ways(NamedTuple):
    points: F64  # (W, P, 7) every `STEP_M`
    length_m: F64  # (W,)
    gates: F64  # (W, 2, 3) a station to wait at, and the start and length of its time to go


def make_ways() -> Ways:
    ways = [way for arm in range(4) for way in (*_lanes(arm), *_hook_turns(arm), *_walks(arm))]
    return Ways(*(np.array(column) for column in zip(*ways)))


_Way = tuple[F64, float, F64]
_STATION_M = np.arange(_POINTS, dtype=np.float64) * STEP_M


def _way(
    arm: int, start: tuple[float, ...], pieces: Pieces, room_m: F64, *gates: tuple[float, ...]
) -> _Way:
    line = traced(start, [*pieces, (math.inf, 0.0)], _STATION_M, arm)
    # The speed from which every bend ahead is reached by gentle braking.
    spare = 2 * _SLOWING_MPS2 * _STATION_M
    square = _SIDEWAYS_MPS2 / np.maximum(np.abs(line[:, CURVATURE]), 1e-3) + spare
    fastest_mps = np.sqrt(np.minimum.accumulate(square[::-1])[::-1] - spare)
    points = np.column_stack([line, fastest_mps, np.broadcast_to(room_m, (_POINTS, 2))])
    return points, math.fsum(piece[0] for piece in pieces), np.array([gates[0], gates[-1]])


def _room_m(offset_m: float, narrow_m: tuple[float, float] | None, until_m: float) -> F64:
    """Two-wheelers use the two outer lanes, but those that turn keep right beforehand."""
    room_m = np.tile([offset_m - KERB_M + 0.6, offset_m - BORDERS_M[1] - 0.1], (_POINTS, 1))
    if narrow_m is not None:
        room_m[: int(until_m / STEP_M), 1] = offset_m - BORDERS_M[2]
        room_m[int((APPROACH_M - 25) / STEP_M) : int(until_m / STEP_M)] = narrow_m
    return room_m


def _lanes(arm: int) -> list[_Way]:
    found, straight = [], (APPROACH_M, 0.0)
    for lane, turn in MOVES:
        offset_m = middle_m(lane)
        middle = across(offset_m, turn)
        room_m = _room_m(offset_m, (-1.4, 0.5) if turn == RIGHT else None, APPROACH_M + middle[0])
        start, gate = (-STOP_M - APPROACH_M, -offset_m, 0.0), (APPROACH_M, *green_s(arm, turn))
        found.append(_way(arm, start, [straight, middle, straight], room_m, gate))
    return found


def _hook_turns(arm: int) -> list[_Way]:
    """Straight on along the kerb, right and round into the box, and on with the other street."""
    offset_m, swing_rad, swing_m, round_m, bottom_m = KERB_M - 0.7, math.pi / 4, 9.0, 2.2, 15.57
    swing = [bend(swing_m, RIGHT, swing_rad), bend(swing_m, LEFT, swing_rad)]
    found = []
    for place_m in _BOX_PLACES_M:
        before_m = STOP_M + place_m - round_m - swing_m * math.sqrt(2)
        pieces = [(APPROACH_M + before_m, 0.0), *swing, bend(round_m, LEFT)]
        box_m = math.fsum(piece[0] for piece in pieces) + 2.4
        pieces.append((bottom_m - round_m + STOP_M + APPROACH_M, 0.0))
        room_m = _room_m(offset_m, (0.0, 0.0), box_m + 4)
        room_m[int((box_m + 4) / STEP_M) :] = _room_m(place_m, None, 0)[0]
        begin_s, length_s = green_s(arm + 1, STRAIGHT)
        gates = (APPROACH_M, *green_s(arm, STRAIGHT)), (box_m, begin_s, length_s)
        found.append(_way(arm, (-STOP_M - APPROACH_M, -offset_m, 0.0), pieces, room_m, *gates))
    return found


def _walks(arm: int) -> list[_Way]:
    """Along the pavement, over the arm early in the other street's green, and back."""
    pavement_m, corner_m, side_m = 12.0, 4.5, KERB_M + 6.5
    found = []
    for turn in (LEFT, RIGHT):
        ends = [(pavement_m, 0.0), bend(corner_m, turn)]
        pieces = [*ends, (2 * (side_m - corner_m), 0.0), *ends[::-1]]
        start = (-CROSSWALK_M - corner_m - pavement_m, -turn * side_m, 0.0)
        gate = (pavement_m + ends[1][0] + 0.8, green_s(arm + 1, STRAIGHT)[0], 6.0)
        found.append(_way(arm, start, pieces, np.array([-1.5, -0.5]), gate))
    return found
