"""The order in which GEOS's search tree reports shapes, which settles ties in nuPlan's planners.

The tree is packed by sort-tile-recursive: by x into slices, each slice by y into nodes of ten.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.kernels.jit import inlined, kernel

_FANOUT = 10


class Tree(NamedTuple):
    """Room for N shapes, and after them for the nodes that hold them."""

    bounds_m: F64  # (N, 4) the least x and y, then the greatest
    order: I64
    parent: I64
    rank: I64  # Of two shapes that a query finds, the lower comes first.

    @staticmethod
    def empty(shapes: int) -> Tree:
        order, parent, rank = np.empty((3, 2 * shapes + 1), np.int64)
        return Tree(np.empty((len(order), 4)), order, parent, rank)


@inlined
def _sort(tree: Tree, first: int, end: int, axis: int) -> None:
    bounds_m, order = tree.bounds_m, tree.order
    for at in range(first + 1, end):
        node, to = order[at], at
        middle = bounds_m[node, axis] + bounds_m[node, axis + 2]
        while (
            to > first
            and middle < bounds_m[order[to - 1], axis] + bounds_m[order[to - 1], axis + 2]
        ):
            order[to] = order[to - 1]
            to -= 1
        order[to] = node


@kernel
def rank_shapes(tree: Tree, shapes: int) -> None:
    """Fill in the ranks of that many, whose bounds are given."""
    bounds_m, first, end = tree.bounds_m, 0, shapes
    while end - first > 1:
        for node in range(first, end):
            tree.order[node] = node
        _sort(tree, first, end, 0)
        slices = math.ceil(math.sqrt(math.ceil((end - first) / _FANOUT)))
        each, parent = math.ceil((end - first) / slices), end - 1
        for start in range(first, end, each):
            _sort(tree, start, min(start + each, end), 1)
            for at in range(start, min(start + each, end)):
                node, place = tree.order[at], (at - start) % _FANOUT
                parent += place == 0
                tree.parent[node], tree.rank[node] = parent, place
                for side in range(4):
                    own, held = bounds_m[node, side], bounds_m[parent if place else node, side]
                    bounds_m[parent, side] = min(own, held) if side < 2 else max(own, held)
        first, end = end, parent + 1
    tree.rank[first] = 0
    for node in range(first - 1, -1, -1):
        tree.rank[node] += _FANOUT * tree.rank[tree.parent[node]]
