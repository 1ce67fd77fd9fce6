"""How lanes relate: which cross an intersection, and which run side by side. Rows are the map's."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64, Mask
from roadtest.maps.outlines import half_widths_m
from roadtest.maps.sections import STEP_M, sections_of
from roadtest.model.road_map import Layer, Links, RoadMap

_CROSSING = math.cos(math.radians(25))
_LONGEST_CONNECTOR_M = 80.0
_NEIGHBOR_M = 2.9  # From a lane's bound to its neighbour's centre line.
_OVERHANG_M, _OVERHANG = 4.0, 0.15  # By which a lane may outrun the others of its block.


class Relations(NamedTuple):
    onward: I64  # (2, P) a lane and one that it leads to
    on_left: I64  # (2, P) a lane and one beside it for some way, in the same direction
    is_connector: Mask  # (N,)
    block: I64  # (N,) the first lane of each one's block
    intersection: I64  # (N,) the first connector of each one's intersection


def relations_of(road_map: RoadMap, kerb_m: F64) -> Relations:
    """`kerb_m` is the distance from each section to a road edge on either side."""
    sections, count = sections_of(road_map), len(road_map.layer)
    length_m, for_cars = np.zeros(count), np.zeros(count, np.bool_)
    length_m[sections.rows], for_cars[sections.rows] = sections.length_m, sections.for_cars
    onward = _onward(road_map, for_cars)
    siblings = np.hstack([_sharing(onward), _sharing(onward[::-1])])

    hits = sections.along()
    crossing = sections.rows[np.array([sections.lane[hits.section], hits.shape])]
    crossing = crossing[:, (np.abs(hits.cosine) < _CROSSING) & for_cars[crossing[0]]]
    related = np.hstack([onward, onward[::-1], siblings, siblings[::-1]])
    unrelated = ~np.isin(_keys(crossing, count), _keys(related, count))
    crossing = crossing[:, unrelated & (crossing[0] != crossing[1])]
    on_left, together = _neighbors(road_map, kerb_m, length_m)

    is_connector = for_cars & (road_map.layer == Layer.CONNECTOR)
    if not is_connector.any():
        # Those that cross another, and those that fork from, merge with or keep beside these.
        short = length_m <= _LONGEST_CONNECTOR_M
        joined = np.hstack([siblings, together])
        group = _groups(count, joined[:, short[joined].all(axis=0)])
        is_connector = short & np.isin(group, group[crossing.ravel()])

    together = together[:, is_connector[together[0]] == is_connector[together[1]]]
    block = _groups(count, together)
    # Connectors from one block to another are one block, as in nuPlan.
    before, after = np.full((2, count), -1)
    before[onward[1]], after[onward[0]] = block[onward[0]], block[onward[1]]
    rows = np.flatnonzero(is_connector & (before >= 0) & (after >= 0))
    alike = _sharing(np.array([before[rows] * count + after[rows], rows]))
    alike = alike[:, np.ptp(length_m[alike], axis=0) < 0.5 * length_m[alike[0]]]
    block = _groups(count, np.hstack([together, alike]))
    near = np.hstack([crossing, siblings, on_left, alike])
    intersection = _groups(count, near[:, is_connector[near].all(axis=0)])
    return Relations(onward, on_left, is_connector, block, intersection)


def _onward(road_map: RoadMap, for_cars: Mask) -> I64:
    """Links between lanes for cars, which pass over lanes that are a single point."""
    pairs = road_map.onward_pairs()
    links = Links.of_pairs(len(for_cars), *pairs)
    dots = pairs[:, ~for_cars[pairs[1]] & (road_map.layer[pairs[1]] != Layer.BIKE_LANE)]
    over = [(lane, after) for lane, dot in dots.T.tolist() for after in links[dot]]
    pairs = np.hstack([pairs, np.array(over, np.int64).reshape(-1, 2).T])
    return distinct(pairs[:, for_cars[pairs].all(axis=0)], len(for_cars))


def _neighbors(road_map: RoadMap, kerb_m: F64, length_m: F64) -> tuple[I64, I64]:
    """Lanes with one on their left, and the pairs that are so from end to end."""
    sections, count = sections_of(road_map), len(length_m)
    beside, lane = sections.beside, sections.lane
    near = beside.away_m < np.minimum(kerb_m, half_widths_m(road_map) + _NEIGHBOR_M)
    section, side = np.nonzero(near & (beside.cosine > 0) & sections.for_cars[lane, None])
    pairs = sections.rows[np.array([lane[section], beside.shape[section, side]])]
    pairs = np.where(side == 0, pairs, pairs[::-1])
    keys, seen = np.unique(_keys(pairs, count), return_counts=True)
    pairs, points = np.array(np.divmod(keys, count)), np.zeros(count)
    points[sections.rows] = np.diff(sections.lines.point_start)
    # Each sees the other from its sections, although those at the ends may just miss.
    missed_m = np.maximum(points[pairs].sum(axis=0) - seen - 2, 0) * STEP_M
    longer_m, shorter_m = length_m[pairs].max(axis=0), length_m[pairs].min(axis=0)
    allowed_m = np.maximum(np.minimum(_OVERHANG_M, shorter_m), _OVERHANG * longer_m)
    return pairs[:, seen > 2], pairs[:, (missed_m <= allowed_m) & (seen > 1)]


def distinct(pairs: I64, count: int) -> I64:
    """In order of first appearance, and without any that joins a row to itself."""
    first = np.sort(np.unique(_keys(pairs, count), return_index=True)[1])
    return pairs[:, first[pairs[0, first] != pairs[1, first]]]


def _keys(pairs: I64, count: int) -> I64:
    keys: I64 = pairs[0] * count + pairs[1]
    return keys


def _sharing(pairs: I64) -> I64:
    """The pairs of targets that have the same source."""
    targets: dict[int, list[int]] = {}
    for source, target in pairs.T.tolist():
        targets.setdefault(source, []).append(target)
    found = [pair for rows in targets.values() for pair in itertools.combinations(rows[:20], 2)]
    return np.array(found, np.int64).reshape(-1, 2).T


def _groups(count: int, pairs: I64) -> I64:
    """For each row, the first that the pairs join it to."""
    group = np.arange(count)
    while (group[pairs[0]] != group[pairs[1]]).any():
        ends = np.sort(group[pairs], axis=0)
        np.minimum.at(group, ends[1], ends[0])
        while (group != group[group]).any():
            group = group[group]
    return group
