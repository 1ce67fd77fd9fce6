"""Putting a `RoadMap` together from strips, polygons and lines."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, starts_of
from roadtest.geometry.ribbons import middle_lines, rings_between
from roadtest.geometry.shapes import Shapes
from roadtest.model.road_map import LANE_LAYERS, Layer, Lines, Links, RoadMap, Style


@dataclass
class Strip:
    """A lane, a crosswalk or a pavement. Points are (n, 2), or (n, 3) throughout the map."""

    id: str
    layer: Layer
    left_m: F64
    right_m: F64
    center_m: F64 | None = None
    style: Style = Style.STREET
    speed_limit_mps: float = np.nan
    successors: Sequence[str] = ()  # Ids that the map lacks are passed over.
    left_neighbors: Sequence[str] = ()
    right_neighbors: Sequence[str] = ()


class Drawn(NamedTuple):
    """A line, or a closed ring."""

    id: str
    layer: Layer
    points_m: F64
    style: Style = Style.UNKNOWN
    holes_m: Sequence[F64] = ()


def build_map(
    name: str, strips: Sequence[Strip], rings: Sequence[Drawn], lines: Sequence[Drawn]
) -> RoadMap:
    """Strips come first. Only lanes among them keep bounds, and have centre lines and links."""
    left = _shapes([strip.left_m for strip in strips])
    right = _shapes([strip.right_m for strip in strips])
    outlines, middles = _chains(rings_between(left, right)), _chains(middle_lines(left, right))
    lanes = {row: strip for row, strip in enumerate(strips) if strip.layer in LANE_LAYERS}
    row_of, count = {strip.id: row for row, strip in lanes.items()}, len(strips) + len(rings)

    def of_lanes(chains: Mapping[int, F64]) -> Shapes:
        counts = np.bincount(np.array(list(chains), np.int64) + 1, minlength=count + 1)
        return replace(_shapes(list(chains.values())), chain_start=np.cumsum(counts))

    def links(field: str) -> Links:
        named = (getattr(lanes[row], field) if row in lanes else () for row in range(count))
        return Links.of_lists([[row_of[id] for id in ids if id in row_of] for ids in named])

    areas: list[Strip | Drawn] = [*strips, *rings]
    limits_mps = [lanes[row].speed_limit_mps if row in lanes else np.nan for row in range(count)]
    successors = links("successors")
    return RoadMap(
        name,
        [area.id for area in areas],
        np.array([area.layer for area in areas], np.uint8),
        replace(
            _shapes([*outlines, *(c for ring in rings for c in (ring.points_m, *ring.holes_m))]),
            chain_start=starts_of([1] * len(strips) + [1 + len(ring.holes_m) for ring in rings]),
        ),
        center_lines=of_lanes(
            {row: middles[row] if s.center_m is None else s.center_m for row, s in lanes.items()}
        ),
        speed_limit_mps=np.array(limits_mps, np.float64),
        lines=Lines(
            [line.id for line in lines],
            np.array([line.layer for line in lines], np.uint8),
            _shapes([line.points_m for line in lines]),
            np.array([line.style for line in lines], np.uint8),
        ),
        successors=successors,
        predecessors=successors.reversed(),
        style=np.array([lanes[row].style if row in lanes else 0 for row in range(count)], np.uint8),
        left_bounds=of_lanes({row: strip.left_m for row, strip in lanes.items()}),
        right_bounds=of_lanes({row: strip.right_m for row, strip in lanes.items()}),
        left_neighbors=links("left_neighbors"),
        right_neighbors=links("right_neighbors"),
    )


def _shapes(chains: Sequence[F64]) -> Shapes:
    flat = Shapes.of_chains([chain[:, :2] for chain in chains])
    if not chains or any(chain.shape[1] < 3 for chain in chains):
        return flat
    return replace(flat, z_m=np.concatenate([chain[:, 2] for chain in chains]))


def _chains(shapes: Shapes) -> list[F64]:
    points_m, start = shapes.points_m, shapes.point_start.tolist()
    if shapes.z_m is not None:
        points_m = np.column_stack([points_m, shapes.z_m])
    return [points_m[first:end] for first, end in zip(start, start[1:])]
