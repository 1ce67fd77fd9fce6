"""Road edges as Waymo's formats want them: each with the road on its left.

Only shapely is used, so that converting a map does not wait for numba.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely

from roadtest.base.arrays import F64, I64, Array, Mask, group_of_rows
from roadtest.geometry.ribbons import lengths_m, resampled
from roadtest.geometry.shapes import Shapes
from roadtest.maps.additions import new_ids
from roadtest.maps.outlines import with_outlines
from roadtest.maps.patch import as_lines, pieces_of, sound_polygons
from roadtest.maps.remembering import once_per_map
from roadtest.maps.sections import lanes_of, road_edges
from roadtest.model.road_map import LANE_LAYERS, Layer, Lines, RoadMap, Style

_SURFACES = [
    *LANE_LAYERS,
    Layer.ROAD,
    Layer.STREET,
    Layer.INTERSECTION,
    Layer.DRIVABLE,
    Layer.CAR_PARK,
]
_STEP_M, _MOST_FIRST_VOTES = 2.0, 1500
_TOLERATED = 0.004  # The share of lane centres that may be on the wrong side.
_TWO_SIDED = 0.2  # The share of an edge's votes that its lesser side needs to count.
_LEAST_ISLAND_M2 = 60.0
_SWAY_M, _STOREY_M = 0.02, 3.0
_HALF_WALL_M, _SEAM_M, _SAME_EDGE_M, _CLEAR_M = 0.03, 0.4, 1.0, 15.0


@once_per_map
def with_oriented_edges(road_map: RoadMap) -> RoadMap:
    """Edges that are right stay as they are, and the others are turned round.

    One with lanes on both sides becomes two. If that is not enough, those that lanes drive through
    are opened. Where there are none, or lanes run on past them, the outline of the drivable surface
    is added, open where lanes leave the map.
    """
    if not len(road_edges(road_map)[0]):
        return _with_added(road_map, _outline(road_map))
    points_m = resampled(lanes_of(road_map)[1], _STEP_M).points_m
    # Midway between two kerbs, every point would vote on the same one.
    points_m = points_m + _SWAY_M * np.sin(np.arange(points_m.size)).reshape(-1, 2)
    if _is_right(road_map, points_m[:: 1 + len(points_m) // _MOST_FIRST_VOTES]):
        return road_map
    turned = _turned(road_map, points_m)
    if not _is_right(turned, points_m):
        turned = _turned(_opened(road_map), points_m)
    kerbs = road_edges(turned)[1]
    stray = ~_sides(kerbs, points_m)[1]
    if not stray.any() or stray.mean() <= _TOLERATED:
        return turned
    wanted = shapely.buffer(shapely.multipoints(points_m[stray]), _CLEAR_M, quad_segs=2)
    drawn = shapely.buffer(shapely.multilinestrings(as_lines(kerbs)), _SAME_EDGE_M, quad_segs=2)
    return _with_added(turned, shapely.intersection(_outline(road_map), wanted - drawn))


def _is_right(road_map: RoadMap, points_m: F64) -> bool:
    """A lane that passes under a bridge is on neither side of the bridge's edges."""
    edges, centers = road_edges(road_map)[1], lanes_of(road_map)[1]
    stray_m, most = points_m[~_sides(edges, points_m)[1]], _TOLERATED * len(points_m)
    return len(stray_m) <= most or bool(_is_level(edges, centers, stray_m).sum() <= most)


def _is_level(edges: Shapes, centers: Shapes, places_m: F64) -> Mask:
    """At each place, whether the nearest of each are on one level, for all that is known."""
    if not (_has_heights(edges) and _has_heights(centers)):
        return np.ones(len(places_m), np.bool_)
    level: Mask = ~(np.abs(_heights_m(edges, places_m) - _heights_m(centers, places_m)) > _STOREY_M)
    return level


def _has_heights(lines: Shapes) -> bool:
    return lines.z_m is not None and bool(lines.z_m.any())


def _heights_m(lines: Shapes, places_m: F64) -> F64:
    """Those of the nearest points."""
    tree = shapely.STRtree(shapely.points(lines.points_m))
    heights_m: F64 = np.asarray(lines.z_m)[tree.nearest(shapely.points(places_m))]
    return heights_m


def _sides(edges: Shapes, points_m: F64) -> tuple[I64, Mask, Mask]:
    """For each point its nearest edge, whether it is on the left, and whether it is abreast."""
    owner, lines = pieces_of(shapely.simplify(as_lines(edges), 0.01, preserve_topology=False), 1)
    chain, corner_m = group_of_rows(lines.point_start), lines.points_m
    first = np.flatnonzero((np.diff(chain) == 0) & np.diff(corner_m, axis=0).any(axis=1))
    if not len(first):
        never = np.zeros(len(points_m), np.bool_)
        return never.astype(np.int64), never, never
    ends_m = np.stack([corner_m[first], corner_m[first + 1]], axis=1)
    tree = shapely.STRtree(shapely.linestrings(ends_m), node_capacity=4)
    nearest = tree.nearest(shapely.points(points_m))
    way_m, to_m = np.diff(ends_m, axis=1)[:, 0], points_m - ends_m[nearest, 0]
    length_m = np.hypot(*way_m.T)
    way = way_m / length_m[:, None]
    along_m = (to_m * way[nearest]).sum(axis=1)
    # At a corner the two segments decide together.
    beyond = (along_m > length_m[nearest]).astype(np.int64) - (along_m < 0)
    other = np.clip(nearest + beyond, 0, len(first) - 1)
    abreast = first[other] - first[nearest] == beyond
    way = way[nearest] + way[other] * abreast[:, None]
    to_m -= way_m[nearest] * (beyond > 0)[:, None]
    on_left = way[:, 0] * to_m[:, 1] > way[:, 1] * to_m[:, 0]
    return owner[chain[first[nearest]]], on_left, abreast


def _turned(road_map: RoadMap, points_m: F64) -> RoadMap:
    (rows, edges), lines = road_edges(road_map), _lines_of(road_map)
    edge, on_left, abreast = _sides(edges, points_m)
    weight = np.where(abreast, 1.0, 0.01)
    left, right = (np.bincount(edge, weight * side, len(rows)) for side in (on_left, ~on_left))
    # A short edge can be the nearest to no point at all.
    unvoted = np.flatnonzero((left + right < 1) & (lengths_m(edges) > 0) & (len(points_m) > 0))
    right[unvoted] = ~(faces := _faces_nearest(edges.take(unvoted), points_m))
    left[unvoted] = faces
    two_sided = np.minimum(left, right) > np.maximum(_TWO_SIDED * (left + right), 1.5)
    wrong, both = np.flatnonzero((right > left) & ~two_sided), np.flatnonzero(two_sided)
    shapes = lines.shapes.replacing(rows[wrong], _backwards(edges.take(wrong)))
    shapes = shapes.replacing(rows[both], _moved_left(edges.take(both)))
    turned = replace(road_map, lines=replace(lines, shapes=shapes))
    return _with_edges(turned, _moved_left(_backwards(edges.take(both))))


def _faces_nearest(edges: Shapes, points_m: F64) -> Mask:
    """Whether the point that is nearest to the middle of each edge is on its left."""
    around = shapely.line_interpolate_point(as_lines(edges)[:, None], [0.45, 0.55], normalized=True)
    before_m, after_m = shapely.get_coordinates(around).reshape(-1, 2, 2).transpose(1, 0, 2)
    nearest = shapely.STRtree(shapely.points(points_m)).nearest(shapely.points(before_m))
    way_m, to_m = after_m - before_m, points_m[nearest] - before_m
    return np.asarray(way_m[:, 0] * to_m[:, 1] >= way_m[:, 1] * to_m[:, 0])


def _opened(road_map: RoadMap) -> RoadMap:
    """Without the stretches of edges that lie in a lane whose centre line meets them."""
    (rows, edges), (lane_rows, centers) = road_edges(road_map), lanes_of(road_map)
    long = np.flatnonzero(np.diff(centers.shape_start) > 1)  # Waymo has lanes of one point.
    lane_rows, centers = lane_rows[long], centers.take(long)
    kerbs, lanes, lines = as_lines(edges), as_lines(centers), _lines_of(road_map)
    lane, edge = shapely.STRtree(kerbs).query(lanes, "intersects")
    met = shapely.point_on_surface(shapely.intersection(lanes[lane], kerbs[edge]))
    level = _is_level(edges.take(edge), centers.take(lane), shapely.get_coordinates(met))
    lane, edge = np.unique(lane[level]), np.unique(edge[level])
    if not len(edge):
        return road_map
    driven = shapely.union_all(sound_polygons(with_outlines(road_map).areas.take(lane_rows[lane])))
    kept = np.delete(np.arange(len(lines.ids)), rows[edge])
    style = None if lines.style is None else lines.style[kept]
    lines = Lines(
        [lines.ids[row] for row in kept.tolist()], lines.layer[kept], lines.shapes.take(kept), style
    )
    pieces = shapely.get_parts(shapely.union_all(kerbs[edge]) - shapely.buffer(driven, -_SEAM_M))
    return _with_added(replace(road_map, lines=lines), pieces[shapely.length(pieces) > 2 * _SEAM_M])


def _backwards(lines: Shapes) -> Shapes:
    start, chain = lines.point_start, group_of_rows(lines.point_start)
    order = start[chain] + start[chain + 1] - 1 - np.arange(len(chain))
    z_m = None if lines.z_m is None else lines.z_m[order]
    return replace(lines, points_m=lines.points_m[order], z_m=z_m)


def _moved_left(lines: Shapes) -> Shapes:
    step_m = np.diff(lines.points_m, axis=0, prepend=lines.points_m[:1])
    step_m[lines.point_start[:-1]] = 0
    x, y = (step_m + np.roll(step_m, -1, axis=0)).T
    left = np.column_stack([-y, x]) / np.maximum(np.hypot(x, y), 1e-9)[:, None]
    return replace(lines, points_m=lines.points_m + _HALF_WALL_M * left)


def _outline(road_map: RoadMap) -> Array:
    """shapely lines round all that is driven on, with that on their left."""
    whole = with_outlines(road_map)
    areas = sound_polygons(whole.areas.take(np.flatnonzero(np.isin(whole.layer, _SURFACES))))
    surface = shapely.union_all(areas)
    for distance_m in (_SEAM_M, -_SEAM_M):
        surface = shapely.buffer(surface, distance_m, join_style="mitre", mitre_limit=2)
    rings = pieces_of(np.array([shapely.simplify(surface, 0.02)]), 2)[1]
    is_hole = ~np.isin(np.arange(len(rings.point_start) - 1), rings.chain_start)
    lines = as_lines(replace(rings, chain_start=np.arange(len(rings.point_start))))
    lines = np.where((rings.ring_area_m2 > 0) == is_hole, shapely.reverse(lines), lines)
    if Layer.DRIVABLE not in road_map.layers:  # A small gap between lanes is paved too.
        lines = lines[~is_hole | (np.abs(rings.ring_area_m2) > _LEAST_ISLAND_M2)]
    opened: Array = shapely.difference(lines, _mouths(whole))
    return opened


def _mouths(road_map: RoadMap) -> shapely.Geometry:
    """The ends of lanes that come from nowhere or lead nowhere."""
    rows, left, right = lanes_of(road_map)[0], road_map.left_bounds, road_map.right_bounds
    if left is None or right is None:
        return shapely.Polygon()
    ends_m = []
    for end, linked in enumerate(road_map.onward_pairs()[::-1]):
        loose = np.setdiff1d(rows, linked)
        sides_m = [side.points_m[side.shape_start[loose + end] - end] for side in (left, right)]
        ends_m.append(np.stack(sides_m, axis=1))
    mouths = shapely.multilinestrings(shapely.linestrings(np.concatenate(ends_m)))
    return shapely.buffer(mouths, _SEAM_M, cap_style="square", join_style="mitre")


def _with_added(road_map: RoadMap, lines: Array) -> RoadMap:
    pieces = as_lines(pieces_of(lines, 1)[1])
    merged = shapely.line_merge(shapely.multilinestrings(pieces), directed=True)
    edges = pieces_of(np.array([merged]), 1)[1]
    centers = lanes_of(road_map)[1]
    if _has_heights(centers):
        edges = replace(edges, z_m=_heights_m(centers, edges.points_m))
    return _with_edges(road_map, edges)


def _with_edges(road_map: RoadMap, edges: Shapes) -> RoadMap:
    count, lines = len(edges), _lines_of(road_map)
    if not count:
        return road_map
    style = np.zeros(len(lines.ids), np.uint8) if lines.style is None else lines.style
    lines = Lines(
        [*lines.ids, *new_ids(road_map, count)],
        np.append(lines.layer, np.full(count, Layer.ROAD_EDGE, np.uint8)),
        Shapes.joined(lines.shapes, edges),
        np.append(style, np.full(count, Style.BOUNDARY, np.uint8)),
    )
    return replace(road_map, lines=lines)


def _lines_of(road_map: RoadMap) -> Lines:
    return road_map.lines or Lines([], np.empty(0, np.uint8), Shapes.empty(0))
