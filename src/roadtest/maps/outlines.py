"""Polygons and bounds for lanes of which a source gives only the centre line."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from roadtest.base.arrays import F64
from roadtest.geometry.ribbons import rings_between
from roadtest.geometry.shapes import Shapes
from roadtest.maps.remembering import once_per_map
from roadtest.maps.sections import lanes_of, road_edges, sections_of
from roadtest.model.road_map import RoadMap

# From a centre line to a bound.
_USUAL_M, _LEAST_M, _MOST_M, _BIKE_M = 1.85, 1.3, 2.7, 0.8
_OVERLAP_M = 0.03  # So that no sliver is left between lanes.


def with_polygons(road_map: RoadMap) -> RoadMap:
    """`with_outlines`, but only if some lane has no polygon."""
    if road_map.center_lines is None:
        return road_map
    bare = np.diff(road_map.areas.shape_start) == 0
    has_line = np.diff(road_map.center_lines.shape_start) > 0
    return with_outlines(road_map) if (bare & has_line).any() else road_map


@once_per_map
def with_outlines(road_map: RoadMap) -> RoadMap:
    """Every lane with a centre line gets a polygon and both bounds. The source's own are kept."""
    rows, count = lanes_of(road_map)[0], len(road_map.layer)
    given = road_map.areas, road_map.left_bounds, road_map.right_bounds
    known = [shapes or Shapes.empty(count) for shapes in given]
    lacking = [np.flatnonzero(np.diff(shapes.shape_start)[rows] == 0) for shapes in known]
    if not any(map(len, lacking)):
        return road_map
    left, right = sections_of(road_map).bounds(half_widths_m(road_map) + _OVERLAP_M, _OVERLAP_M)
    areas, left, right = (
        old.replacing(rows[lanes], new.take(lanes))
        for old, new, lanes in zip(known, (rings_between(left, right), left, right), lacking)
    )
    return replace(road_map, areas=areas, left_bounds=left, right_bounds=right)


@once_per_map
def half_widths_m(road_map: RoadMap) -> F64:
    """(S, 2) at each section: to its lane's polygon, else halfway to the next lane or to a kerb."""
    sections = sections_of(road_map)
    halfway_m = sections.beside.away_m / 2
    kerb_m = sections.nearest(sections.across(road_edges(road_map)[1])).away_m
    width_m = np.minimum(halfway_m, kerb_m)
    width_m = np.where(width_m <= _MOST_M, np.maximum(width_m, _LEAST_M), _USUAL_M)
    width_m[~sections.for_cars[sections.lane]] = _BIKE_M

    hits = sections.across(road_map.areas.take(sections.rows))
    own = (hits.shape == sections.lane[hits.section]) & (np.abs(hits.cosine) > 0.7)
    own_m = sections.nearest(hits, own).away_m
    # A section at the very end of a polygon can pass it by.
    first, last = sections.lines.point_start[:-1], sections.lines.point_start[1:] - 1
    for end, inner in (first, first + 1), (last, last - 1):
        own_m[end] = np.where(np.isinf(own_m[end]), own_m[inner], own_m[end])
    return np.where(np.isinf(own_m), width_m, own_m)
