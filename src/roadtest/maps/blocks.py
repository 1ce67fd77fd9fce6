"""Completing any map with what nuPlan's and NAVSIM's rules read."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import shapely

from roadtest.base.arrays import F64, I64, Array
from roadtest.geometry.ribbons import lengths_m, resampled, rings_between
from roadtest.geometry.shapes import Shapes
from roadtest.maps.edges import new_ids, with_oriented_edges
from roadtest.maps.junctions import Relations, distinct, relations_of
from roadtest.maps.outlines import half_widths_m, with_outlines
from roadtest.maps.patch import as_lines, pieces_of, sound_polygons
from roadtest.maps.remembering import once_per_map
from roadtest.maps.sections import lanes_of, road_edges, sections_of
from roadtest.model.road_map import Layer, Links, RoadMap

_RUN_OUT_M, _RIM_M = 100.0, 12.0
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
    road_map = _with_run_outs(road_map, kerbs)
    whole, sections = with_outlines(road_map), sections_of(road_map)
    kerb_m = sections.nearest(sections.across(kerbs)).away_m
    relations = relations_of(road_map, kerb_m)

    lanes = sections.rows[sections.for_cars]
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
    roads = added[0][1].take(np.flatnonzero(is_road))
    added.append((np.full(len(roads), Layer.DRIVABLE), roads))  # nuPlan's rules ignore blocks.

    layer = road_map.layer.copy()
    layer[lanes] = np.where(crosses, Layer.CONNECTOR, Layer.LANE)
    layer[layer == Layer.ROAD] = Layer.DRIVABLE  # The source's roads have no lanes of their own.
    layer = np.concatenate([layer, *(codes for codes, _ in added)]).astype(np.uint8)
    block_of = np.full(len(layer), -1, np.int64)
    block_of[lanes] = len(road_map.layer) + block
    areas = Shapes.joined(whole.areas, *(shapes for _, shapes in added))
    return _linked(_lengthened(whole, len(layer)), relations, layer, areas, block_of)


def _with_run_outs(road_map: RoadMap, kerbs: Shapes) -> RoadMap:
    """Lanes that leave the map go straight on, or planners would brake for its rim."""
    (rows, lines), count = lanes_of(road_map, cars=True), len(road_map.layer)
    onward = (road_map.successors or Links.of_lists([])).pairs()
    loose = np.flatnonzero(~np.isin(rows, onward[0]) & (lengths_m(lines) > 1))
    ends = resampled(lines.take(loose), 3.0)
    last = ends.point_start[1:] - 1
    end_m, way_m = ends.points_m[last], ends.points_m[last] - ends.points_m[last - 1]
    way = way_m / np.maximum(np.hypot(*way_m.T), 1e-9)[:, None]
    runs_m = end_m[:, None] + way[:, None] * [[0.0], [_RUN_OUT_M]]
    hull = shapely.convex_hull(shapely.linestrings(lines.points_m))
    leaves = ~shapely.contains_xy(hull, end_m + _RIM_M * way)
    leaves[shapely.STRtree(as_lines(kerbs)).query(shapely.linestrings(runs_m), "intersects")[0]] = 0
    source = rows[loose[leaves]]
    new = count + np.arange(len(source))
    runs = Shapes.of_chains(list(runs_m[leaves]))
    if ends.z_m is not None:
        runs = replace(runs, z_m=np.repeat(ends.z_m[last[leaves]], 2))
    longer = _lengthened(road_map, count + len(new))
    if longer.speed_limit_mps is not None:
        longer.speed_limit_mps[new] = longer.speed_limit_mps[source]
    return replace(
        longer,
        layer=np.append(road_map.layer, np.full(len(new), Layer.LANE, np.uint8)),
        areas=Shapes.joined(road_map.areas, Shapes.empty(len(new))),
        center_lines=Shapes.joined(road_map.center_lines or lines, runs),
        successors=Links.of_pairs(count + len(new), *np.hstack([onward, [source, new]])),
    )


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
    for index in np.flatnonzero(np.diff(members.start) > 1):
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
    for hole in np.flatnonzero(~kept & (np.abs(rings.ring_area_m2) > 1)):
        left, bottom, right, top = rings.bounds_m[hole]
        near = (x >= left) & (x <= right) & (y >= bottom) & (y <= top)
        outline = shapely.Polygon(rings.chains(hole)[0])
        kept[hole] = (
            near.any() and shapely.dwithin(outline, shapely.points(x[near], y[near]), 0.1).any()
        )
    chain_start = np.append(0, np.cumsum(kept))[shapes.chain_start]
    return replace(rings.take(np.flatnonzero(kept)), chain_start=chain_start)


def _lengthened(road_map: RoadMap, count: int) -> RoadMap:
    """With that many rows in the columns that say nothing of the new areas."""
    more = count - len(road_map.layer)

    def shapes(old: Shapes | None) -> Shapes | None:
        return old and replace(old, chain_start=np.pad(old.chain_start, (0, more), "edge"))

    def links(old: Links | None) -> Links | None:
        return old and Links(np.pad(old.start, (0, more), "edge"), old.rows)

    limit_mps, style = road_map.speed_limit_mps, road_map.style
    return replace(
        road_map,
        ids=[*road_map.ids, *new_ids(road_map, more)],
        center_lines=shapes(road_map.center_lines),
        left_bounds=shapes(road_map.left_bounds),
        right_bounds=shapes(road_map.right_bounds),
        stop_areas=links(road_map.stop_areas),
        speed_limit_mps=None if limit_mps is None else np.append(limit_mps, np.full(more, np.nan)),
        style=None if style is None else np.pad(style, (0, more)),
    )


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
