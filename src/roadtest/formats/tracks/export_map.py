"""A map made ready for the formats of scenarios: whole-numbered features and linked lanes."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from roadtest.base.arrays import F64, I64, Mask, starts_of
from roadtest.formats.tracks.road_graph import MEANINGS, NO_POINTS, Feature
from roadtest.geometry.plane import seen_from
from roadtest.geometry.shapes import Shapes
from roadtest.model.road_map import LANE_LAYERS, Layer, Links, RoadMap, Style

# Consumers pass over what has no style, so each layer has one to fall back on.
_USUAL_STYLE = {
    Layer.LANE: Style.STREET,
    Layer.LANE_DIVIDER: Style.BROKEN_WHITE,
    Layer.ROAD_DIVIDER: Style.SOLID_YELLOW,
    Layer.ROAD_EDGE: Style.BOUNDARY,
}
_AREA_LAYERS = (Layer.CROSSWALK, Layer.SPEED_BUMP, Layer.DRIVEWAY, Layer.WALKWAY)
_CODE_OF_LAYER = {
    Layer.CONNECTOR: 2,
    **{layer: code for code, (layer, style) in MEANINGS.items() if style is Style.UNKNOWN},
}
_FIRST_NEW_NUMBER = 100_000  # Clear of the lanes that a light may name and a cut map lack.


@dataclass(frozen=True, eq=False)
class Graph:
    features: Sequence[Feature]  # Each has points.
    source_ids: dict[str, str]  # Of those that were given a number.
    lane_of_row: dict[int, str]  # For the areas of the source.
    free_number: int
    losses: Counter[str]

    @cached_property
    def by_id(self) -> dict[str, Feature]:
        return {feature.id: feature for feature in self.features}

    @cached_property
    def start(self) -> I64:
        return starts_of([len(feature.points_m) for feature in self.features])

    @cached_property
    def points_m(self) -> F64:
        """(P, 3)"""
        return np.concatenate([NO_POINTS, *(feature.points_m for feature in self.features)])

    @cached_property
    def _bounds_m(self) -> F64:
        return Shapes(np.arange(len(self.start)), self.start, self.points_m[:, :2]).bounds_m

    @cached_property
    def detailed_lanes(self) -> int:
        """How many have more to them than a shape."""
        lanes = (one for one in self.features if one.layer in LANE_LAYERS)
        return sum(any([one.exits, one.left, one.right, one.speed_limit_mps > 0]) for one in lanes)

    def distance_m(self, places_m: F64) -> F64:
        """(features,) from the bounds of each to those of (n, 2) places."""
        low_m, high_m = self._bounds_m[:, :2], self._bounds_m[:, 2:]
        gap_m = np.maximum(low_m - places_m.max(axis=0), places_m.min(axis=0) - high_m)
        distance_m: F64 = np.linalg.norm(np.maximum(gap_m, 0), axis=1)
        return distance_m

    def only(self, kept: Mask) -> Graph:
        if kept.all():
            return self
        features = [self.features[row] for row in np.flatnonzero(kept).tolist()]
        ids = {feature.id for feature in features}

        def pruned(feature: Feature) -> Feature:
            entries, exits, left, right = (
                [lane for lane in lanes if lane in ids]
                for lanes in (feature.entries, feature.exits, feature.left, feature.right)
            )
            return replace(feature, entries=entries, exits=exits, left=left, right=right)

        return replace(self, features=[pruned(feature) for feature in features])

    def seen_from(self, origin: F64) -> Graph:
        """In the frame of a pose."""
        chains = [part for one in self.features for part in (one.points_m, one.outline_m)]
        chains_m = [NO_POINTS if chain is None else chain for chain in chains]
        points_m = np.concatenate([NO_POINTS, *chains_m])
        points_m[:, :2] = seen_from(origin, points_m[:, :2])
        start = starts_of([len(chain) for chain in chains_m]).tolist()
        moved = [points_m[a:b] if b > a else None for a, b in zip(start, start[1:])]
        features = [
            replace(feature, points_m=NO_POINTS if points is None else points, outline_m=outline)
            for feature, points, outline in zip(self.features, moved[::2], moved[1::2])
        ]
        return replace(self, features=features)


def code_of(feature: Feature) -> int | None:
    """In Waymo's road graph, which has no walkways."""
    if feature.style and feature.layer is not Layer.BIKE_LANE:
        return int(feature.style)
    return _CODE_OF_LAYER.get(feature.layer)


def whole_numbers(ids: Sequence[str], limit: int, first_new: int = 0) -> list[int]:
    """A distinct number below `limit` for each id: its own, where it spells one."""
    own: dict[int, int] = {}
    for row, name in enumerate(ids):
        if name.isascii() and name.isdigit() and len(name) < 20 and int(name) < limit:
            own.setdefault(int(name), row)
    numbers = {row: number for number, row in own.items()}
    unused = (number for number in range(first_new, limit) if number not in own)
    return [numbers[row] if row in numbers else next(unused) for row in range(len(ids))]


@functools.lru_cache(maxsize=4)
def graph_of(road_map: RoadMap | None) -> Graph:
    """Its edges should have the road on their left: see `maps.edges`."""
    if road_map is None:
        return Graph([], {}, {}, _FIRST_NEW_NUMBER, Counter({"no-map": 1}))
    losses = Counter[str]()
    lines, signs = road_map.lines, road_map.stop_signs
    ids = [*road_map.ids, *(lines.ids if lines else ()), *(signs.ids if signs else ())]
    numbers = whole_numbers(ids, 2**31, _FIRST_NEW_NUMBER)
    names = [str(number) for number in numbers]
    centers = _first_chains(road_map.center_lines, len(road_map.ids))
    lane_of_row = {
        row: names[row]
        for row, layer in enumerate(road_map.layer.tolist())
        if layer in LANE_LAYERS and len(centers[row])
    }

    def lanes(links: Links | None, row: int) -> list[str]:
        rows = [] if links is None else links[row].tolist()
        return [lane_of_row[other] for other in rows if other in lane_of_row]

    def styled(layer: Layer, styles: Sequence[int] | None, row: int) -> Style:
        style = Style(0 if styles is None else styles[row])
        if style is Style.UNKNOWN and layer in _USUAL_STYLE:
            losses["line-style"] += layer in (Layer.LANE_DIVIDER, Layer.ROAD_DIVIDER)
            return _USUAL_STYLE[layer]
        return style

    features, limits_mps = [], road_map.speed_limit_mps
    before = road_map.predecessors or (road_map.successors and road_map.successors.reversed())
    styles = None if road_map.style is None else road_map.style.tolist()
    for row, ring_m in enumerate(_first_chains(road_map.areas, len(road_map.ids))):
        layer, outline_m = Layer(road_map.layer[row]), ring_m[:-1]
        if row in lane_of_row:
            lane = Feature(
                names[row],
                layer,
                styled(layer, styles, row),
                centers[row],
                outline_m if len(outline_m) else None,
                np.nan if limits_mps is None else float(limits_mps[row]),
                lanes(before, row),
                lanes(road_map.successors, row),
                lanes(road_map.left_neighbors, row),
                lanes(road_map.right_neighbors, row),
            )
            features.append(lane)
        elif layer in _AREA_LAYERS and len(outline_m):
            features.append(Feature(names[row], layer, Style.UNKNOWN, outline_m))
        else:
            losses["map-layer"] += 1
    if lines is not None:
        styles = None if lines.style is None else lines.style.tolist()
        for row, line_m in enumerate(_first_chains(lines.shapes, len(lines.ids))):
            layer, name = Layer(lines.layer[row]), names[len(road_map.ids) + row]
            if layer in _USUAL_STYLE and len(line_m):
                features.append(Feature(name, layer, styled(layer, styles, row), line_m))
            else:
                losses["map-layer"] += 1
    if signs is not None:
        for row, name in enumerate(names[len(names) - len(signs.ids) :]):
            place_m = np.nan_to_num(signs.position_m[row : row + 1])
            features.append(
                Feature(name, None, Style.UNKNOWN, place_m, exits=lanes(signs.lanes, row))
            )
    source_ids = {name: own for name, own in zip(names, ids) if name != own}
    losses["map-id"] += sum(feature.id in source_ids for feature in features)
    free_number = max([_FIRST_NEW_NUMBER, *(number for number in numbers if number < 2**30)]) + 1
    return Graph(features, source_ids, lane_of_row, free_number, losses)


def _first_chains(shapes: Shapes | None, count: int) -> list[F64]:
    """(n, 3) for each shape: a line, or the outer ring of a polygon."""
    if shapes is None:
        return [NO_POINTS] * count
    z_m = np.zeros(len(shapes.points_m)) if shapes.z_m is None else np.nan_to_num(shapes.z_m)
    points_m, start = np.column_stack([shapes.points_m, z_m]), shapes.point_start.tolist()
    chains = shapes.chain_start.tolist()
    return [
        points_m[start[first] : start[first + 1]] if end > first else NO_POINTS
        for first, end in zip(chains, chains[1:])
    ]
