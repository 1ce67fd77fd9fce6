"""Completing any map with what nuPlan's and NAVSIM's rules read."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely

from roadtest.base.arrays import F64, I64, Array
from roadtest.geometry.ribbons import lengths_m, rings_between
from roadtest.geometry.shapes import Shapes
from roadtest.maps.additions import lengthened, with_run_outs
from roadtest.maps.edges import with_oriented_edges
from roadtest.maps.junctions import Relations, distinct, relations_of
from roadtest.maps.outlines import half_widths_m, with_outlines
from roadtest.maps.patch import pieces_of, sound_polygons
from roadtest.maps.remembering import once_per_map
from roadtest.maps.sections import lanes_of, road_edges, sections_of
from roadtest.model.road_map import Layer, Links, RoadMap

_SEAM_M = 0.4  # By which surfaces overlap where they meet.
_NO_KERB_M = 0.3  # From a lane's bound to the end of the surface, where no edge shows it.
_PAINTED_GAP_M = 2.0  # Between lanes, on a map without edges. A wider one may be an island.


@once_per_map
def for_driving(road_map: RoadMap) -> RoadMap:
    """With polygons for lanes, connectors, intersections, linked blocks and a drivable surface.

    The source's areas keep their rows. A map that has blocks, or no lanes, comes back as it is.
    """
    if road_map.block is not None or not lengths_m(lanes_of(road_map, cars=True)[1]).any():
        return road_map
    layers, kerbs = road_map.layers, road_edges(road_map)[1]
    if Layer.DRIVABLE in layers and not len(kerbs):
        kerbs = replace(road_edges(with_oriented_edges(road_map))[1], z_m=None)
    road_map = with_run_outs(road_map, kerbs)
    whole, sections = with_outlines(road_map), sections_of(road_map)
    kerb_m = sections.nearest(sections.across(kerbs)).away_m
    relations = relations_of(road_map, kerb_m)

    lanes = sections.rows[sections.for_cars]
    drawn = lanes[np.diff(road_map.areas.shape_start)[lanes] > 0]
    if road_map.left_bounds is None and whole.left_bounds and whole.right_bounds:
        # nuScenes draws some lanes far past the end of their centre line, where progress is lost.
        rings = rings_between(whole.left_bounds.take(drawn), whole.right_bounds.take(drawn))
        whole = replace(whole, areas=whole.areas.replacing(drawn, rings))
    crosses = relations.is_connector[lanes]
    paved = _paved(road_map, kerb_m, has_kerbs=len(kerbs) > 0)[sections.for_cars]
    surfaces = paved.copy()
    surfaces[crosses] = sound_polygons(whole.areas.take(lanes[crosses]))
    firsts, block = np.unique(relations.block[lanes], return_inverse=True)
    blocks, is_road = _merged(surfaces, block), ~relations.is_connector[firsts]
    added = [(np.where(is_road, Layer.ROAD, Layer.ROAD_CONNECTOR), pieces_of(blocks, 2)[1])]

    group = np.unique(relations.intersection[lanes[crosses]], return_inverse=True)[1]
    middles = _filled(_merged(paved[crosses], group), kerbs)
    added.append((np.full(len(middles), Layer.INTERSECTION), middles))
    roads = Shapes.joined(added[0][1].take(np.flatnonzero(is_road)), road_map.areas.take(drawn))
    added.append((np.full(len(roads), Layer.DRIVABLE), roads))  # nuPlan's rules ignore blocks.

    layer = road_map.layer.copy()
    layer[lanes] = np.where(crosses, Layer.CONNECTOR, Layer.LANE)
    layer[layer == Layer.ROAD] = Layer.DRIVABLE  # The source's roads have no lanes of their own.
    layer = np.concatenate([layer, *(codes for codes, _ in added)]).astype(np.uint8)
    block_of = np.full(len(layer), -1, np.int64)
    block_of[lanes] = len(road_map.layer) + block
    areas = Shapes.joined(whole.areas, *(shapes for _, shapes in added))
    return _linked(lengthened(whole, len(layer)), relations, layer, areas, block_of)


def _paved(road_map: RoadMap, kerb_m: F64, *, has_kerbs: bool) -> Array:
    """Each lane's share of the surface: to the kerb, or to just past halfway to the next lane."""
    sections, own_m = sections_of(road_map), half_widths_m(road_map)
    beside_m = sections.beside.away_m
    if not has_kerbs:
        beside_m = np.where(beside_m < 2 * own_m + _PAINTED_GAP_M, beside_m, np.inf)
    width_m = np.where(kerb_m < beside_m, kerb_m, np.maximum(beside_m / 2, own_m) + _SEAM_M)
    width_m = np.maximum(np.where(np.isinf(width_m), own_m + _NO_KERB_M, width_m), own_m)
    return sound_polygons(rings_between(*sections.bounds(width_m, _SEAM_M)))


def _merged(polygons: Array, group: I64) -> Array:
    """One polygon for each group."""
    members = Links.of_pairs(group.max(initial=-1) + 1, group, np.arange(len(group)))
    merged: Array = polygons[members.rows[members.start[:-1]]]
    for index in np.flatnonzero(np.diff(members.start) > 1).tolist():
        merged[index] = shapely.union_all(polygons[members[index]])
    apart = shapely.get_type_id(merged) != shapely.GeometryType.POLYGON
    merged[apart] = shapely.buffer(merged[apart], _SEAM_M / 4, quad_segs=1)
    apart = shapely.get_type_id(merged) != shapely.GeometryType.POLYGON
    merged[apart] = shapely.convex_hull(merged[apart])
    return merged


def _filled(polygons: Array, kerbs: Shapes) -> Shapes:
    """Without their holes, but for islands, which have a kerb."""
    shapes = pieces_of(polygons, 2)[1]
    rings = replace(shapes, chain_start=np.arange(len(shapes.point_start)))
    kept = np.isin(np.arange(len(rings)), shapes.chain_start)
    x, y = kerbs.points_m.T
    for hole in np.flatnonzero(~kept & (np.abs(rings.ring_area_m2) > 1)).tolist():
        left, bottom, right, top = rings.bounds_m[hole]
        near = (x >= left) & (x <= right) & (y >= bottom) & (y <= top)
        outline = shapely.Polygon(rings.chains(hole)[0])
        kept[hole] = (
            near.any() and shapely.dwithin(outline, shapely.points(x[near], y[near]), 0.1).any()
        )
    chain_start = np.append(0, np.cumsum(kept))[shapes.chain_start]
    return replace(rings.take(np.flatnonzero(kept)), chain_start=chain_start)


def _linked(
    road_map: RoadMap, relations: Relations, layer: Array, areas: Shapes, block: I64
) -> RoadMap:
    """A block leads to those that its lanes lead to, and to those that they can change into."""
    count, onward, on_left = len(layer), relations.onward, relations.on_left
    between = distinct(block[np.hstack([onward, on_left, on_left[::-1]])], count)
    successors = Links.of_pairs(count, *np.hstack([onward, between]))
    left_neighbors = Links.of_pairs(count, *on_left)
    return replace(
        road_map,
        layer=layer,
        areas=areas,
        block=block,
        blocks_derived=True,
        successors=successors,
        predecessors=successors.reversed(),
        left_neighbors=left_neighbors,
        right_neighbors=left_neighbors.reversed(),
    )
