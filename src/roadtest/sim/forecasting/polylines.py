"""A map as short polylines of one number of points, with the lanes' links between them."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I32, I64, U8, Mask, group_of_rows
from roadtest.base.errors import InputError
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.jit import kernel
from roadtest.maps.remembering import once_per_map
from roadtest.model.forecasting import F32, MOST_SUCCESSORS, STOP_SIGN
from roadtest.model.road_map import LANE_LAYERS, Layer, RoadMap

PIECE_M = 20.0
_MOST_PIECES = 5_000_000
_IS_LANE = np.isin(np.arange(256), LANE_LAYERS)
_IS_DRAWN = np.arange(256) != Layer.TRAFFIC_LIGHT
_IS_OUTLINED = np.isin(
    np.arange(256), [Layer.CROSSWALK, Layer.SPEED_BUMP, Layer.STOP_LINE, Layer.DRIVABLE]
)


class Polylines(NamedTuple):
    """M pieces of at most `PIECE_M`, of which the lanes' come first."""

    middle_m: F64  # (M, 2)
    points_m: F32  # (M, N, 2) from the middle
    layer: U8  # (M,)
    is_lane: Mask  # (M,)
    speed_limit_mps: F32  # (M,)
    successors: I32  # (L, `MOST_SUCCESSORS`) for the lanes' pieces
    entry: I64  # For each area of the map its first piece, or -1 if it is no lane.


def polylines_of(road_map: RoadMap | None, points: int) -> Polylines:
    road_map = road_map or _NO_MAP
    known = _known(road_map)
    if points not in known:
        known[points] = _cut(road_map, points)
    return known[points]


_NO_MAP = RoadMap("", [], np.empty(0, np.uint8), Shapes.empty(0))


@once_per_map
def _known(road_map: RoadMap) -> dict[int, Polylines]:
    return {}


def _cut(road_map: RoadMap, points: int) -> Polylines:
    layer, lines, signs = road_map.layer, road_map.lines, road_map.stop_signs
    centers = road_map.center_lines or Shapes.empty(len(layer))
    sources = [(centers, layer, _IS_LANE), (road_map.areas, layer, _IS_OUTLINED)]
    if lines is not None:
        sources.append((lines.shapes, lines.layer, _IS_DRAWN))
    if signs is not None:
        start = np.arange(len(signs.ids) + 1)
        marks = Shapes(start, start, signs.position_m[:, :2])
        sources.append((marks, np.full(len(marks), STOP_SIGN, np.uint8), _IS_DRAWN))
    found = [_Chains.of(shapes, wanted[layers]) for shapes, layers, wanted in sources]
    total_m = sum(chains.length_m.sum() for chains in found)
    if not total_m <= _MOST_PIECES * PIECE_M:
        raise InputError(
            f"The map of {road_map.name} has {total_m / 1000:,.0f} km of lines, over the limit of "
            f"{_MOST_PIECES * PIECE_M / 1000:,.0f}. Check that its points are in metres."
        )
    counts = [np.maximum(np.ceil(c.length_m / PIECE_M - 1e-9), 1).astype(np.int64) for c in found]
    owners = [chains.shape.repeat(pieces) for chains, pieces in zip(found, counts)]
    lane, count, done = owners[0], sum(map(len, owners)), 0
    middle_m, points_m = np.empty((count, 2)), np.empty((count, points, 2), np.float32)
    for chains, pieces, owner in zip(found, counts, owners):
        _walk(*chains[1:], pieces, middle_m[done:], points_m[done:])
        done += len(owner)
    start = lane.searchsorted(np.arange(len(layer) + 1))
    entry = np.where(start[1:] > start[:-1], start[:-1], -1)
    limit_mps = np.zeros(count, np.float32)
    if road_map.speed_limit_mps is not None:
        known = np.isfinite(road_map.speed_limit_mps)
        limit_mps[: len(lane)] = np.where(known, road_map.speed_limit_mps, 0)[lane]
    successors = np.full((len(lane), MOST_SUCCESSORS), -1, np.int32)
    _link(road_map.onward_pairs(), start, successors)
    return Polylines(
        middle_m,
        points_m,
        np.concatenate([layers[owner] for (_, layers, _), owner in zip(sources, owners)]),
        np.arange(count) < len(lane),
        limit_mps,
        successors,
        entry,
    )


class _Chains(NamedTuple):
    shape: I32
    points_m: F64
    first: I64
    last: I64
    step_m: F64  # From each point to the next.
    length_m: F64

    @staticmethod
    def of(shapes: Shapes, chosen: Mask) -> _Chains:
        shape, start = group_of_rows(shapes.chain_start), shapes.point_start
        (chains,) = (chosen[shape] & (start[1:] > start[:-1])).nonzero()
        points_m = np.require(shapes.points_m, np.float64, ["C", "W"])
        ends = start[chains], start[chains + 1] - 1
        lengths = np.empty(len(points_m)), np.empty(len(chains))
        _measure(points_m, *ends, *lengths)
        return _Chains(shape[chains], points_m, *ends, *lengths)


@kernel
def _link(pairs: I64, start: I64, table: I32) -> None:
    """A lane's last piece leads to the first pieces of its first few successors in the map."""
    areas = len(start) - 1
    for area in range(areas):
        for piece in range(start[area], start[area + 1] - 1):
            table[piece, 0] = piece + 1
    for pair in range(pairs.shape[1]):
        source, target = pairs[0, pair], pairs[1, pair]
        if not (0 <= source < areas and 0 <= target < areas):
            continue
        if start[source] < start[source + 1] and start[target] < start[target + 1]:
            row, piece = start[source + 1] - 1, start[target]
            for link in range(table.shape[1]):
                held = table[row, link]
                if held == piece or piece < 0:
                    break
                if held < 0 or held > piece:
                    table[row, link], piece = piece, held


@kernel
def _measure(source_m: F64, first: I64, last: I64, step_m: F64, length_m: F64) -> None:
    for chain in range(len(first)):
        own_m, steps_m = source_m[first[chain] : last[chain] + 1], step_m[first[chain] :]
        for at in range(len(own_m) - 1):
            dx, dy = own_m[at + 1, 0] - own_m[at, 0], own_m[at + 1, 1] - own_m[at, 1]
            steps_m[at] = math.sqrt(dx * dx + dy * dy)
        total_m = step_m[last[chain]] = 0.0
        for at in range(len(own_m) - 1):
            total_m += steps_m[at]
        length_m[chain] = total_m


@kernel
def _walk(
    source_m: F64,
    first: I64,
    last: I64,
    step_m: F64,
    length_m: F64,
    counts: I64,
    middle_m: F64,
    points_m: F32,
) -> None:
    piece, gaps, one = 0, points_m.shape[1] - 1, np.uint64(1)
    for chain in range(len(first)):
        # An unsigned index is not tested for its sign.
        at, end, behind_m = np.uint64(first[chain]), np.uint64(last[chain]), 0.0
        spacing_m = length_m[chain] / (counts[chain] * gaps)
        for part in range(counts[chain]):
            x0, y0, own_m = 0.0, 0.0, points_m[piece]
            for point in range(gaps + 1):
                wanted_m = (part * gaps + point) * spacing_m
                while at + one < end and behind_m + step_m[at] < wanted_m:
                    behind_m += step_m[at]
                    at += one
                after = min(at + one, end)
                share = (wanted_m - behind_m) / step_m[at] if step_m[at] else 0.0
                x = source_m[at, 0] + share * (source_m[after, 0] - source_m[at, 0])
                y = source_m[at, 1] + share * (source_m[after, 1] - source_m[at, 1])
                if point == 0:
                    x0, y0 = x, y
                own_m[point, 0], own_m[point, 1] = x - x0, y - y0
            x32, y32 = own_m[gaps // 2, 0], own_m[gaps // 2, 1]
            middle_m[piece, 0], middle_m[piece, 1] = x0 + x32, y0 + y32
            for point in range(gaps + 1):
                own_m[point, 0] -= x32
                own_m[point, 1] -= y32
            piece += 1
