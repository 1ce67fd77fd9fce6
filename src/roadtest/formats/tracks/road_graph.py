"""Maps as Waymo's formats and their descendants hold them: a list of features, each some points."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from roadtest.base.arrays import F64, I64, U8, ranges, starts_of
from roadtest.base.errors import InputError, shortened
from roadtest.formats.tracks.dense import FARTHEST
from roadtest.geometry.shapes import Shapes
from roadtest.model.road_map import (
    LANE_LAYERS,
    LINE_LAYERS,
    Layer,
    Lines,
    Links,
    RoadMap,
    StopSigns,
    Style,
)

MPH = 0.44704
# What each code of Waymo's road graph stands for. Stop signs have no layer.
MEANINGS: dict[int, tuple[Layer | None, Style]] = {
    0: (Layer.LANE, Style.UNKNOWN),
    1: (Layer.LANE, Style.FREEWAY),
    2: (Layer.LANE, Style.STREET),
    3: (Layer.BIKE_LANE, Style.UNKNOWN),
    5: (Layer.LANE_DIVIDER, Style.UNKNOWN),
    **{code: (Layer.LANE_DIVIDER, Style(code)) for code in range(6, 9)},
    **{code: (Layer.ROAD_DIVIDER, Style(code)) for code in range(9, 14)},
    14: (Layer.ROAD_EDGE, Style.UNKNOWN),
    15: (Layer.ROAD_EDGE, Style.BOUNDARY),
    16: (Layer.ROAD_EDGE, Style.MEDIAN),
    17: (None, Style.UNKNOWN),
    18: (Layer.CROSSWALK, Style.UNKNOWN),
    19: (Layer.SPEED_BUMP, Style.UNKNOWN),
    20: (Layer.DRIVEWAY, Style.UNKNOWN),
}
NO_POINTS = np.empty((0, 3))
SIGN = len(Layer)
_JOINED_M = 0.05
_LANE, _AREA, _LINE, _SIGN = range(4)
_SORTS = np.full(SIGN + 1, _AREA)
_SORTS[[*LANE_LAYERS]], _SORTS[[*LINE_LAYERS]], _SORTS[SIGN] = _LANE, _LINE, _SIGN


@dataclass(eq=False)  # A frozen one takes several times as long to make.
class Feature:
    id: str
    layer: Layer | None
    style: Style
    points_m: F64  # (n, 3) a centre line, a line, a stop sign, or an outline that is not closed
    outline_m: F64 | None = None  # (n, 3) of a lane
    speed_limit_mps: float = np.nan
    entries: Sequence[str] = ()
    exits: Sequence[str] = ()  # Of a stop sign, its lanes.
    left: Sequence[str] = ()
    right: Sequence[str] = ()


class Columns(Protocol):
    """Features, of which some are asked for at once: all lanes, other areas, lines or signs."""

    ids: list[str]
    layer: U8  # Or `SIGN`.
    style: U8
    lean: bool  # Whether the outlines and neighbours of lanes are left out.

    def points(self, rows: I64) -> Shapes:
        """One chain each."""

    def outlines(self, lanes: I64) -> Shapes:
        """The same. A chain may be empty."""

    def speed_limit_mps(self, lanes: I64) -> F64: ...

    def links(self, rows: I64, field: str) -> tuple[list[str], I64]:
        """The ids in that field of `Feature`, and how many each has."""


class _Listed:
    lean = False

    def __init__(self, features: Sequence[Feature]) -> None:
        self._features, self.ids = features, [one.id for one in features]
        self.layer, self.style = codes_of([(one.layer, one.style) for one in features])

    def _each(self, rows: I64, field: str) -> list[Any]:
        return [getattr(self._features[row], field) for row in rows.tolist()]

    def points(self, rows: I64) -> Shapes:
        return _chains(self._each(rows, "points_m"))

    def outlines(self, lanes: I64) -> Shapes:
        return _chains([NO_POINTS if m is None else m for m in self._each(lanes, "outline_m")])

    def speed_limit_mps(self, lanes: I64) -> F64:
        return np.array(self._each(lanes, "speed_limit_mps"), np.float64)

    def links(self, rows: I64, field: str) -> tuple[list[str], I64]:
        lists = self._each(rows, field)
        return [key for keys in lists for key in keys], np.array([*map(len, lists)], np.int64)


def codes_of(meanings: Sequence[tuple[Layer | None, Style]]) -> U8:
    """(2, N) layers and styles."""
    layers = [SIGN if layer is None else layer for layer, _ in meanings]
    return np.array([layers, [style for _, style in meanings]], np.uint8)


def first_points(shapes: Shapes) -> F64:
    """(N, 3) of the chains that have any."""
    first = shapes.point_start[:-1][shapes.point_start[:-1] < shapes.point_start[1:]]
    return _points_at(shapes, first)


def map_of(where: str, name: str, features: Sequence[Feature]) -> RoadMap | None:
    return map_of_columns(where, name, _Listed(features))


def map_of_columns(where: str, name: str, features: Columns) -> RoadMap | None:
    """Where the file links no lanes, a lane leads to those that begin where it ends.

    Links to features that are not in the file are left out.
    """
    if not features.ids:
        return None
    sort, names = _SORTS[features.layer], np.array(features.ids, object)
    lanes, others, lines, signs = ((sort == one).nonzero()[0] for one in range(4))
    areas = np.flatnonzero(sort < _LINE)
    is_lane = sort[areas] == _LANE
    lane_rows = np.flatnonzero(is_lane)

    def checked(shapes_of: Callable[[I64], Shapes], rows: I64) -> Shapes:
        shapes = shapes_of(rows)
        if (bad := _first_unsound(shapes)) is not None:
            raise InputError(
                f"{where}: a point of map feature {shortened(features.ids[rows[bad]])} is not a "
                "place in metres. Correct it, or remove the feature."
            )
        return shapes

    ids = names[areas].tolist()
    row_of = dict(zip(ids, range(len(ids))))

    def links(named: tuple[list[str], I64], owners: I64, count: int) -> Links:
        keys, counts = named
        target = np.fromiter(map(row_of.get, keys, itertools.repeat(-1)), np.int64, len(keys))
        pairs = (owners.repeat(counts) * len(ids) + target)[target >= 0]
        once = np.array(list(dict.fromkeys(pairs.tolist())), np.int64)
        source, target = np.divmod(once, max(len(ids), 1))
        return Links(source.searchsorted(np.arange(count + 1)), target)

    centers, stop_signs = checked(features.points, lanes), None
    if len(signs):
        places = checked(features.points, signs)
        if len(signs := signs[np.diff(places.point_start) > 0]):
            guarded = links(features.links(signs, "exits"), np.arange(len(signs)), len(signs))
            stop_signs = StopSigns(names[signs].tolist(), first_points(places), guarded)
    outlines, place = (
        checked(features.points, others),
        np.where(is_lane, -1, (~is_lane).cumsum() - 1),
    )
    if not features.lean:
        outlines = Shapes.joined(outlines, checked(features.outlines, lanes))
        place[lane_rows] = len(others) + np.arange(len(lanes))
    limit_mps = np.full(len(areas), np.nan)
    limit_mps[lane_rows] = features.speed_limit_mps(lanes)
    exits, entries = features.links(lanes, "exits"), features.links(lanes, "entries")
    if any(exits[0]) or any(entries[0]):
        sides = () if features.lean else ("left", "right")
        named = exits, entries, *(features.links(lanes, side) for side in sides)
        successors, predecessors, *beside = (links(one, lane_rows, len(ids)) for one in named)
    else:
        successors, beside = _joined(centers, lane_rows, len(ids)), []
        predecessors = successors.reversed()
    shapes = checked(features.points, lines)
    return RoadMap(
        name=name,
        ids=ids,
        layer=features.layer[areas],
        areas=_rings(outlines, place),
        center_lines=Shapes(
            np.arange(len(ids) + 1),
            centers.point_start[starts_of(is_lane)],
            centers.points_m,
            centers.z_m,
        ),
        speed_limit_mps=limit_mps,
        lines=Lines(names[lines].tolist(), features.layer[lines], shapes, features.style[lines]),
        successors=successors,
        predecessors=predecessors,
        style=features.style[areas],
        left_neighbors=beside[0] if beside else None,
        right_neighbors=beside[1] if beside else None,
        stop_signs=stop_signs,
    )


def _first_unsound(shapes: Shapes) -> int | None:
    parts = [values for values in (shapes.points_m, shapes.z_m) if values is not None]
    if all(part.min(initial=0) > -FARTHEST and part.max(initial=0) < FARTHEST for part in parts):
        return None
    point = np.argmin((np.abs(np.column_stack(parts)) < FARTHEST).all(axis=1))
    return int(np.searchsorted(shapes.point_start, point, "right")) - 1


def _points_at(shapes: Shapes, rows: I64) -> F64:
    points_m = np.zeros((len(rows), 3))
    points_m[:, :2] = shapes.points_m.take(rows, axis=0)
    if shapes.z_m is not None:
        points_m[:, 2] = shapes.z_m[rows]
    return points_m


def _chains(chains: Sequence[F64]) -> Shapes:
    points_m = np.concatenate([NO_POINTS, *chains])
    return Shapes(
        np.arange(len(chains) + 1),
        starts_of([len(chain) for chain in chains]),
        points_m[:, :2].copy(),
        points_m[:, 2].copy(),
    )


def _rings(outlines: Shapes, order: I64) -> Shapes:
    """In that order and closed. Outline -1, and one of under three points, has no chain."""
    first, end = outlines.point_start[order], outlines.point_start[order + 1]
    filled = end - first > 2
    first, end = first[filled], end[filled]
    is_open = (_points_at(outlines, first) != _points_at(outlines, end - 1)).any(axis=1)
    start, (_, rows) = starts_of(end - first + is_open), ranges(first, end + is_open)
    rows[start[1:][is_open] - 1] = first[is_open]
    z_m = None if outlines.z_m is None else outlines.z_m[rows]
    return Shapes(starts_of(filled), start, outlines.points_m.take(rows, axis=0), z_m)


def _joined(centers: Shapes, rows: I64, count: int) -> Links:
    """`rows` are the lanes' among `count` areas."""
    drawn = np.diff(centers.point_start) > 0
    first, last = first_points(centers), _points_at(centers, centers.point_start[1:][drawn] - 1)
    order = np.argsort(first[:, 0], kind="stable")
    begin, end = np.searchsorted(first[order, 0], [last[:, 0] - _JOINED_M, last[:, 0] + _JOINED_M])
    source, place = ranges(begin, end)
    target, lanes = order[place], rows[drawn]
    near = (np.linalg.norm(first[target] - last[source], axis=1) < _JOINED_M) & (source != target)
    return Links.of_pairs(count, lanes[source[near]], lanes[target[near]])
