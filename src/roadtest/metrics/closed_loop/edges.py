"""Which edges the ego drives on, and whether it keeps to one lane.

nuPlan takes it that lanes never overlap. On other maps they do, so there the heading decides.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from roadtest.base.arrays import F64, Mask
from roadtest.maps.lane_graph import LaneGraph, Rows

_KEPT_M = 5.0  # How far the centre may stray from a connector.
_ALIGNED = math.cos(math.radians(60))


def driven_edges(graph: LaneGraph, pose: F64, holders: Sequence[Rows]) -> list[Rows]:
    """For each of (n, 3) poses of the centre. The first edge of a step is the one that counts."""
    held = [tuple(filter(graph.edges.__contains__, areas)) for areas in holders]
    if not graph.like_nuplan:
        held = _aligned(graph, pose, held)
    driven: list[Rows] = []
    for step, edges in enumerate(held):
        before = driven[-1] if driven else ()
        found = _follow(graph, edges, before)
        if not found:
            found = _look(graph, edges)
            inside = not graph.intersections.isdisjoint(holders[step])
            crossing = found[0] not in graph.lanes if found else inside
            if step > 1 and before and before[0] not in graph.lanes and crossing:
                near = [edge for edge in before if graph.distance_m(edge, pose[step]) < _KEPT_M]
                found = tuple(near) or found
        driven.append(found)
    for step in range(len(driven) - 2, -1, -1):
        if len(driven[step]) > 1:
            driven[step] = _narrowed(graph, driven[step], driven[step + 1])
    return driven


def _aligned(graph: LaneGraph, pose: F64, held: list[Rows]) -> list[Rows]:
    """Of several edges those that run the ego's way, the best first, or else only the best."""
    pairs = [(step, edge) for step, edges in enumerate(held) if len(edges) > 1 for edge in edges]
    step, edge = np.array(pairs, np.int64).reshape(-1, 2).T
    agreement = np.cos(graph.nearest_on(edge, pose[step, :2])[1] - pose[step, 2])
    ranked: dict[int, list[int]] = {}
    for pair in np.argsort(-agreement, kind="stable").tolist():
        at, candidate = pairs[pair]
        if at not in ranked or agreement[pair] > _ALIGNED:
            ranked.setdefault(at, []).append(candidate)
    return [tuple(ranked.get(at, edges)) for at, edges in enumerate(held)]


def _look(graph: LaneGraph, held: Rows) -> Rows:
    return tuple(filter(graph.lanes.__contains__, held)) or held


def _follow(graph: LaneGraph, held: Rows, candidates: Rows) -> Rows:
    found = tuple(filter(held.__contains__, candidates))
    if found or (len(candidates) > 1 and graph.like_nuplan):
        return found
    onward = (edge for before in candidates for edge in graph.successors[before])
    return tuple(dict.fromkeys(filter(held.__contains__, onward)))


def _narrowed(graph: LaneGraph, edges: Rows, later: Rows) -> Rows:
    if graph.like_nuplan and not later:
        return later  # nuPlan takes no edge at all for a subset too.
    if later and len(later) < len(edges) and set(later) <= set(edges):
        return later
    if later and (later[0] in graph.lanes or not graph.like_nuplan):
        return tuple(filter(graph.predecessors[later[0]].__contains__, edges)) or edges
    return edges


def corner_edges(graph: LaneGraph, holders: Sequence[Rows]) -> list[tuple[Rows, ...]]:
    """From the areas at the four corners of each step in turn."""
    edges_in = functools.cache(lambda areas: tuple(filter(graph.edges.__contains__, areas)))
    follow = functools.cache(functools.partial(_follow, graph))
    steps: list[tuple[Rows, ...]] = []
    candidates: Rows = ()
    for first in range(0, len(holders), 4):
        corners = []
        for held in map(edges_in, holders[first : first + 4]):
            found = follow(held, candidates) if graph.like_nuplan else held
            if not found:
                found = _look(graph, held)
                if len(steps) == 1:  # nuPlan means the first step, and counts from 0.
                    candidates = tuple(dict.fromkeys(candidates + found))
            corners.append(found)
        steps.append(tuple(corners))
        candidates = tuple(dict.fromkeys(sum(corners, ())))
    return steps


def in_one_lane(graph: LaneGraph, corners: Sequence[tuple[Rows, ...]]) -> Mask:
    """Passing from an edge to the next is fine, but a corner off the lanes is not."""

    def linked(edges: Iterable[int], links: Mapping[int, Rows]) -> set[int]:
        return {other for edge in edges for other in (edge, *links[edge])}

    @functools.cache
    def judge(front_left: Rows, rear_left: Rows, rear_right: Rows, front_right: Rows) -> bool:
        if set(front_left).intersection(rear_left, rear_right, front_right):
            return True
        left, right = linked(rear_left, graph.successors), linked(rear_right, graph.successors)
        front = linked(front_left, graph.predecessors) & linked(front_right, graph.predecessors)
        joined = right.intersection(rear_left) or left.intersection(rear_right)
        return bool(joined and front & left & right)

    return np.array([judge(*step) for step in corners], np.bool_)
