"""The site: four like arms, each with three lanes in and three out, and its lights.

Everything is drawn for arm 0, on which traffic comes in along +x and keeps right. Arm k is that,
turned by k quarters. So a right turn leaves by arm k + 1 and a left turn by arm k + 3.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.angles import cos_sin
from roadtest.kernels.jit import kernel
from roadtest.model.lights import Light, Lights
from roadtest.model.road_map import Layer, Lines, Links, RoadMap, Style

Pieces = Sequence[tuple[float, float]]  # Each a length and a curvature.

BORDERS_M = (0.0, 3.3, 6.8, 11.0)  # Of the lanes, from the middle of the street to the kerb.
KERB_M, STOP_M, CROSSWALK_M = BORDERS_M[-1], 21.5, 18.7  # From the middle of the crossing.
LEFT, STRAIGHT, RIGHT = 1, 0, -1
MOVES = ((0, LEFT), (1, STRAIGHT), (2, STRAIGHT), (2, RIGHT))  # A lane, and the way from it.
CYCLE_S, YELLOW_S = 86.0, 5.0
GREEN_S = {STRAIGHT: (0.0, 22.0), RIGHT: (0.0, 22.0), LEFT: (27.5, 37.5)}  # On even arms.
_CUTS_M = (STOP_M, 70.0, 130.0, 200.0)
_LIMIT_MPS = 50 / 3.6
# Off the axes, or a wrong frame would not show.
_ORIGIN_M, _COS, _SIN, TURN_RAD = (220.0, -220.0), 0.96, 0.28, 0.28379410920832787


def middle_m(lane: int) -> float:
    return (BORDERS_M[lane] + BORDERS_M[lane + 1]) / 2


def bend(radius_m: float, turn: int, angle_rad: float = math.pi / 2) -> tuple[float, float]:
    return radius_m * angle_rad, turn / radius_m


def across(offset_m: float, turn: int) -> tuple[float, float]:
    """The piece from stop line to stop line, that far right of the street's middle."""
    return bend(STOP_M + turn * offset_m, turn) if turn else (2 * STOP_M, 0.0)


def traced(start: Sequence[float], pieces: Pieces, station_m: F64, arm: int) -> F64:
    """(N, 4) x, y, heading and curvature along pieces that begin at a pose on arm 0."""
    x, y, heading = start
    for _ in range(arm % 4):
        x, y, heading = -y, x, heading + math.pi / 2
    found = np.empty((len(station_m), 4))
    _trace(float(x), float(y), float(heading), np.array(pieces, np.float64), station_m, found)
    return found


@kernel
def _trace(x0: float, y0: float, heading0: float, pieces: F64, station_m: F64, found: F64) -> None:
    for row in range(len(station_m)):
        x, y, heading, rest_m = x0, y0, heading0, station_m[row]
        for piece in range(len(pieces)):
            length_m, curvature = min(pieces[piece, 0], rest_m), pieces[piece, 1]
            half_rad = length_m * curvature / 2
            chord_m = 2 * cos_sin(half_rad)[1] / curvature if curvature else length_m
            cos, sin = cos_sin(heading + half_rad)
            x, y, heading = x + chord_m * cos, y + chord_m * sin, heading + 2 * half_rad
            found[row, 0], found[row, 1], found[row, 2], found[row, 3] = x, y, heading, curvature
            rest_m -= length_m
            if rest_m <= 0:
                break


def turned(vectors: F64) -> F64:
    x, y = vectors[:, 0], vectors[:, 1]
    return np.column_stack([x * _COS - y * _SIN, x * _SIN + y * _COS])


def on_map(points_m: F64) -> F64:
    return turned(points_m) + _ORIGIN_M


def _line(start: Sequence[float], piece: tuple[float, float], arm: int) -> F64:
    count = int(piece[0] / (1.0 if piece[1] else 5.0)) + 2
    return on_map(
        traced(start, [piece], np.arange(count, dtype=np.float64) * (piece[0] / (count - 1)), arm)
    )


def _along_arm(arm: int, cut: int, offset_m: float, inbound: bool) -> F64:
    near_m, far_m = _CUTS_M[cut : cut + 2]
    start = (-far_m, -offset_m, 0.0) if inbound else (-near_m, offset_m, math.pi)
    return _line(start, (far_m - near_m, 0.0), arm)


def _through(arm: int, turn: int, offset_m: float) -> F64:
    return _line((-STOP_M, -offset_m, 0.0), across(offset_m, turn), arm)


_STRETCHES = list(itertools.product(range(4), (True, False), range(3)))  # Arm, inbound, cut.
_LANES = [(*stretch, lane) for stretch in _STRETCHES for lane in range(3)]
_CONNECTORS = [(arm, lane, turn) for arm in range(4) for lane, turn in MOVES]


def crossing_map() -> RoadMap:
    """Lanes, then connectors, then crosswalks."""

    def offsets_m(lane: int) -> tuple[float, ...]:
        return BORDERS_M[lane], middle_m(lane), BORDERS_M[lane + 1]

    lines = [
        [_along_arm(arm, cut, offset_m, inbound) for offset_m in offsets_m(lane)]
        for arm, inbound, cut, lane in _LANES
    ] + [[_through(arm, turn, at_m) for at_m in offsets_m(lane)] for arm, lane, turn in _CONNECTORS]
    rings = [np.vstack([left, right[::-1], left[:1]]) for left, _, right in lines]
    for arm in range(4):
        near, far = (
            _line((side_m - CROSSWALK_M, -KERB_M, math.pi / 2), (2 * KERB_M, 0.0), arm)[[0, -1]]
            for side_m in (-1.8, 1.8)
        )
        rings.append(np.vstack([near, far[::-1], near[:1]]))
    left, center, right = (
        Shapes.of_chains([*chains, *[np.empty((0, 2))] * 4]) for chains in zip(*lines)
    )
    layer = np.repeat(
        np.array([Layer.LANE, Layer.CONNECTOR, Layer.CROSSWALK], np.uint8),
        [len(_LANES), len(_CONNECTORS), 4],
    )
    row = {key: row for row, key in enumerate(_LANES)}
    onward, beside = [], []
    for (arm, inbound, cut, lane), here in row.items():
        onward.append((here, row.get((arm, inbound, cut - 1 if inbound else cut + 1, lane), -1)))
        beside.append((here, row.get((arm, inbound, cut, lane - 1), -1)))
    for here, (arm, lane, turn) in enumerate(_CONNECTORS, len(_LANES)):
        onward.append((row[arm, True, 0, lane], here))
        onward.append((here, row[(arm + 2 + turn) % 4, False, 0, lane]))
        beside.append((here, here - 1 if (lane, turn) == (2, STRAIGHT) else -1))
    successors, on_left = (
        Links.of_pairs(len(layer), *np.array([pair for pair in pairs if pair[1] >= 0]).T)
        for pairs in (onward, beside)
    )
    is_lane = layer != Layer.CROSSWALK
    return RoadMap(
        name="crossing",
        ids=[str(number + 1) for number in range(len(layer))],
        layer=layer,
        areas=Shapes.of_chains(rings),
        center_lines=center,
        speed_limit_mps=np.where(is_lane, _LIMIT_MPS, np.nan),
        lines=_markings(len(layer) + 1),
        successors=successors,
        predecessors=successors.reversed(),
        style=np.where(is_lane, Style.STREET, Style.UNKNOWN).astype(np.uint8),
        left_bounds=left,
        right_bounds=right,
        left_neighbors=on_left,
        right_neighbors=on_left.reversed(),
    )


def _markings(first_id: int) -> Lines:
    kerb, broken = (Layer.ROAD_EDGE, Style.BOUNDARY), (Layer.LANE_DIVIDER, Style.BROKEN_WHITE)
    sorts = [(Layer.ROAD_DIVIDER, Style.DOUBLE_YELLOW), broken, broken, kerb]
    found = [
        (*sort, _along_arm(arm, cut, offset_m, inbound))
        for arm, inbound, cut in _STRETCHES
        for sort, offset_m in zip(sorts, BORDERS_M)
        if offset_m or inbound
    ]
    for arm in range(4):
        found.append((*kerb, _through(arm, RIGHT, KERB_M)))
        bar = _line((-STOP_M, -KERB_M, math.pi / 2), (KERB_M, 0.0), arm)[[0, -1]]
        found.append((Layer.STOP_BAR, Style.UNKNOWN, bar))
    layer, style, chains = zip(*found)
    ids = [str(first_id + number) for number in range(len(found))]
    return Lines(
        ids, np.array(layer, np.uint8), Shapes.of_chains(chains), np.array(style, np.uint8)
    )


def green_s(arm: int, turn: int) -> tuple[float, float]:
    """When in the cycle it begins, and how long it lasts."""
    begin_s, end_s = GREEN_S[turn]
    return begin_s + arm % 2 * CYCLE_S / 2, end_s - begin_s


def crossing_lights(frame_us: I64, first_s: float) -> Lights:
    """One for each connector. `first_s` is the cycles' time at the first frame."""
    begin_s, length_s = np.array([green_s(arm, turn) for arm, _, turn in _CONNECTORS]).T
    since_s = (first_s + frame_us[:, None] / 1e6 - begin_s) % CYCLE_S
    colors = np.array([Light.GO, Light.CAUTION, Light.STOP], np.uint8)
    state = colors[(since_s >= length_s) * 1 + (since_s >= length_s + YELLOW_S)]
    rows = range(len(_LANES), len(_LANES) + len(_CONNECTORS))
    stop_m = [[*_through(arm, turn, middle_m(lane))[0], 0.0] for arm, lane, turn in _CONNECTORS]
    ids, lanes = [str(row + 1) for row in rows], Links.of_lists([[row] for row in rows])
    return Lights.of_frames(ids, lanes, np.array(stop_m), frame_us, state)
