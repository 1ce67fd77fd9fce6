"""Dividers, crossings and road boundaries in a patch, cut as MapTR and StreamMapNet cut them.

Where a closed line starts moves its resampled points, and GEOS chooses that. So closed lines come
from the same operations as theirs, in the same order.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import shapely

from roadtest.base.arrays import F64, Array, Mask, starts_of
from roadtest.maps.index import MapIndex
from roadtest.maps.patch import Patch, pieces_of
from roadtest.model.map_elements import BOUNDARY, CROSSING, DIVIDER, MapElements
from roadtest.model.road_map import Layer

_MARGIN_M = 0.2
_SIMPLIFY_M = 0.2
_PARALLEL = 0.01  # Of 1 - |cos|.
ROAD = (Layer.STREET, Layer.INTERSECTION, Layer.LANE)


def cut_elements(
    places: Sequence[tuple[MapIndex, Patch]], *, streammapnet: bool = False
) -> MapElements:
    """A frame for each patch of a map."""
    dividers = [Layer.ROAD_DIVIDER, Layer.LANE_DIVIDER][:: -1 if streammapnet else 1]
    crossings = _parallel_crossings if streammapnet else _united_crossings
    groups = [
        group
        for index, patch in places
        for group in (
            _dividers(index, patch, dividers),
            crossings(_cut_areas(index, patch, [Layer.CROSSWALK])[0], patch),
            road_boundaries(index, patch),
        )
    ]
    counts = np.array([len(group) for group in groups], np.int64)
    lines = np.concatenate([np.empty(0, object), *groups])
    if streammapnet:
        lines = shapely.simplify(lines, _SIMPLIFY_M, preserve_topology=True)
    label = np.repeat(np.tile([DIVIDER, CROSSING, BOUNDARY], len(places)), counts)
    return MapElements(starts_of(counts)[::3], label, pieces_of(lines, 1)[1], np.ones(len(lines)))


def road_boundaries(index: MapIndex, patch: Patch) -> Array:
    """Shapely lines in the patch's frame, with the road on their right.

    They outline the union of road segments and lanes, up to 0.2 m from the patch's edge.
    """
    cut, layer = _cut_areas(index, patch, ROAD)
    is_lane = layer == Layer.LANE
    road = shapely.union_all([shapely.union_all(cut[~is_lane]), shapely.union_all(cut[is_lane])])
    return _in_box(_rings(road), patch, -_MARGIN_M)


def _dividers(index: MapIndex, patch: Patch, layers: Sequence[Layer]) -> Array:
    rows, cut = index.cut_lines(patch, layers)
    cut = cut[np.argsort(index.lines.layer[rows] != layers[0], kind="stable")]
    return np.asarray(shapely.transform(_parts(cut, 1), patch.from_map))


def _cut_areas(index: MapIndex, patch: Patch, layers: Sequence[Layer]) -> tuple[Array, Array]:
    """The valid polygons' parts in the patch's frame, and their layers."""
    rows = index.areas_meeting(patch, layers)
    rows = rows[index.is_valid[rows]]
    cut = shapely.transform(index.cut_areas(patch, rows, repair=False), patch.from_map)
    return cut, index.road_map.layer[rows]


def _united_crossings(cut: Array, patch: Patch) -> Array:
    return _in_box(_rings(shapely.union_all(cut)), patch, _MARGIN_M) if len(cut) else cut


def _parallel_crossings(cut: Array, patch: Patch) -> Array:
    """Each unused piece takes in the parallel ones whose bounds meet its own."""
    if not len(cut):
        return cut
    pieces = _parts(cut, 2)
    pieces = pieces[shapely.is_valid(pieces)]
    tree, unused, merged = shapely.STRtree(pieces, 10), set(range(len(pieces))), []
    for row, piece in enumerate(pieces):
        if row in unused:
            unused.remove(row)
            whole = piece
            for other in tree.query(piece).tolist():
                if other not in unused:
                    continue
                if 1 - abs((_direction(piece) * _direction(pieces[other])).sum()) < _PARALLEL:
                    whole = whole.union(pieces[other])
                    unused.remove(other)
            merged.append(whole)
    rings = shapely.get_exterior_ring(_parts(np.array(merged, object), 2))
    rings = np.where(shapely.is_ccw(rings), rings, shapely.reverse(rings))
    lines = shapely.intersection(rings, _box(patch, 0))
    for row in np.flatnonzero(
        shapely.get_type_id(lines) != shapely.GeometryType.LINESTRING
    ).tolist():
        # Rounding leaves parts of an edge that runs along the patch's edge outside it.
        points_m = shapely.get_coordinates(shapely.line_merge(lines[row]))
        is_open = not np.allclose(points_m[:1], points_m[-1:], atol=1e-3)
        lines[row] = shapely.LineString([*points_m, *points_m[: int(is_open)]])
    return _parts(lines, 1)


def _direction(polygon: shapely.Polygon) -> F64:
    """Of the long side of the smallest rectangle around it."""
    corners_m = shapely.get_coordinates(polygon.minimum_rotated_rectangle)
    sides_m = np.diff(corners_m[:3], axis=0)
    length_m = np.hypot(*sides_m.T)
    direction: F64 = sides_m[length_m.argmax()] / length_m.max()
    return direction


def _rings(area: shapely.Geometry) -> Array:
    """Outer rings, clockwise, and then holes, anticlockwise."""
    rings, owner = shapely.get_rings(_parts(area, 2), return_index=True)
    is_hole = np.diff(owner, prepend=-1) == 0
    wrong = shapely.is_ccw(rings) != is_hole
    rings[wrong] = shapely.reverse(rings[wrong])
    return np.concatenate([rings[~is_hole], rings[is_hole]])


def _in_box(rings: Array, patch: Patch, margin_m: float) -> Array:
    return _joined(shapely.intersection(rings, _box(patch, margin_m)))


def _joined(cut: Array) -> Array:
    """Single lines, of which those from one ring that share an end are one."""
    several = shapely.get_type_id(cut) > shapely.GeometryType.LINESTRING
    cut[several] = shapely.line_merge(cut[several])
    return _parts(cut, 1)


def _box(patch: Patch, margin_m: float) -> shapely.Polygon:
    x, y = patch.length_m / 2 + margin_m, patch.width_m / 2 + margin_m
    return shapely.box(-x, -y, x, y)


def _parts(geometries: Array | shapely.Geometry, dimension: int) -> Array:
    parts: Array = shapely.get_parts(geometries)
    kept: Mask = (shapely.get_dimensions(parts) == dimension) & ~shapely.is_empty(parts)
    return parts[kept]
