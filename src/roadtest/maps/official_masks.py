"""Masks as nuscenes-devkit draws them, pixel for pixel: published BEV scores rest on these.

`MapIndex.mask` is the plain alternative. Here outlines count as inside, a hole also erases what
was drawn before it, and lines are two pixels wide at any scale.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from roadtest.base.arrays import F64, I64, U8, Array
from roadtest.geometry.shapes import Shapes
from roadtest.maps.index import MapIndex
from roadtest.maps.patch import Patch, pieces_of
from roadtest.model.road_map import Layer


def official_mask(
    index: MapIndex, patch: Patch, channels: Sequence[Sequence[Layer]], shape: tuple[int, int]
) -> U8:
    """(channels, rows, columns), each channel of one or more layers. Row 0 is the least y."""
    layers = [layer for channel in channels for layer in channel]
    mask = np.zeros((len(channels), *shape), np.uint8)
    for dimension, layer, (rows, cut) in [
        (2, index.road_map.layer, official_areas(index, patch, layers)),
        (1, index.lines.layer, index.cut_lines(patch, layers)),
    ]:
        owner, pieces = pieces_of(cut, dimension)
        pieces = in_pixels(pieces, patch, shape)
        drawings = _drawings(pieces, owner, dimension)
        layer_of = layer[rows].tolist()
        for plane, channel in zip(mask, channels):
            chosen = [rings for whose, rings in drawings.items() if layer_of[whose] in channel]
            _draw(plane, chosen, dimension)
    return mask


def official_areas(index: MapIndex, patch: Patch, layers: Sequence[Layer]) -> tuple[I64, Array]:
    """Rows, and their parts in the patch. Invalid polygons are left out, unless drivable."""
    rows = index.areas_meeting(patch, layers)
    rows = rows[index.is_valid[rows] | (index.road_map.layer[rows] == Layer.DRIVABLE)]
    cut = index.cut_areas(patch, rows, repair=False)
    kept = ~shapely.is_empty(cut)
    return rows[kept], cut[kept]


def in_pixels(pieces: Shapes, patch: Patch, shape: tuple[int, int]) -> Shapes:
    """Columns and rows, with fractions, of shapes that have been cut to the patch."""
    half_m = patch.size_m / 2
    local_m: F64 = np.clip(patch.from_map(pieces.points_m), -half_m, half_m)
    return replace(pieces, points_m=(local_m + half_m) * (shape[::-1] / patch.size_m))


def draw_pieces(plane: U8, owner: I64, pieces: Shapes, dimension: int) -> U8:
    """Draws on `plane` what `pieces_of` gives, in pixels."""
    _draw(plane, list(_drawings(pieces, owner, dimension).values()), dimension)
    return plane


_Drawing = tuple[list[Array], list[Array]]  # Outlines or lines, and holes.


def _drawings(pieces: Shapes, owner: I64, dimension: int) -> dict[int, _Drawing]:
    """By owner. The corners of polygons are rounded, and those of lines truncated."""
    pixels = (np.rint(pieces.points_m) if dimension == 2 else pieces.points_m).astype(np.int32)
    point_start, chain_start = pieces.point_start.tolist(), pieces.chain_start.tolist()
    chains = [pixels[first:end] for first, end in zip(point_start, point_start[1:])]
    drawings: dict[int, _Drawing] = {}
    for whose, first, end in zip(owner.tolist(), chain_start, chain_start[1:]):
        outlines, holes = drawings.setdefault(whose, ([], []))
        outlines.append(chains[first])
        holes += chains[first + 1 : end]
    return drawings


def _draw(plane: U8, drawings: list[_Drawing], dimension: int) -> None:
    import cv2

    for outlines, holes in drawings:
        if dimension == 1:
            cv2.polylines(plane, outlines, False, 1, 2)
        else:
            cv2.fillPoly(plane, outlines, 1)
        if holes:
            cv2.fillPoly(plane, holes, 0)
