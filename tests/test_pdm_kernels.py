"""What PDM-Closed is built from, against shapely and against searches that are written out."""

import math
from collections import deque

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from roadtest.formats.wkb import read_shapes
from roadtest.geometry.plane import box_corners
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.gaps import Polygons, line_gap_m, polygon_gaps_m
from roadtest.kernels.rectangles import rectangle_at
from roadtest.kernels.tree_order import Tree, rank_shapes
from roadtest.sim.routes import _shortest_way

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
few = settings(max_examples=25)
FAR_M = np.array([331_000.0, 4_690_000.0])


def walk(random, bend):
    """90 points, far from the origin."""
    turned = np.exp(1j * (random.uniform(-3, 3) + np.cumsum(random.normal(0, bend, 90))))
    return np.cumsum(turned / 2).view(np.float64).reshape(-1, 2) + FAR_M


def some_box(random, middle_m):
    pose = np.array([*(middle_m + random.uniform(-8, 8, 2)), random.uniform(-4, 4)])
    size_m = random.uniform(0.1, 5, 2) * (random.random() < 0.8)
    return rectangle_at(pose, *size_m), shapely.MultiPoint(box_corners(pose, size_m)).convex_hull


@few
@given(seeds)
def test_gaps_to_a_line(random):
    points_m = walk(random, random.choice([0, 0.05, 0.5]))
    line = Shapes.of_chains([np.repeat(points_m, random.integers(1, 3, 90), axis=0)])
    for _ in range(10):
        first, last = sorted(random.choice(len(line.points_m), 2, replace=False).tolist())
        box, outline = some_box(random, line.points_m[first])
        distinct = list(dict.fromkeys(map(tuple, line.points_m[first : last + 1])))
        apart_m = outline.distance(
            (shapely.LineString if distinct[1:] else shapely.Point)(distinct)
        )
        piece = box, line.points_m, line.station_m, first, last
        assert line_gap_m(*piece, math.inf, 0.0) == pytest.approx(apart_m, abs=1e-7)
        assert (line_gap_m(*piece, 2.0, 2.0) <= 2) == (apart_m <= 2)


@few
@given(seeds)
def test_gaps_to_polygons(random):
    outlines = shapely.buffer(shapely.linestrings([walk(random, 0.6) for _ in range(4)]), 0.7)
    polygons, rows = (
        Polygons.of(read_shapes(list(shapely.to_wkb(outlines)))),
        np.arange(len(outlines)),
    )
    for _ in range(10):
        box, outline = some_box(random, FAR_M)
        apart_m = shapely.distance(outline, outlines)
        assert polygon_gaps_m(box, polygons, rows, math.inf).min() == pytest.approx(apart_m.min())
        assert (polygon_gaps_m(box, polygons, rows, 0.0) == 0).tolist() == (apart_m == 0).tolist()


@few
@given(seeds, st.integers(1, 250))
def test_shapes_are_ranked_as_geos_finds_them(random, count):
    least_m = random.uniform(-50, 50, (count, 2))
    bounds_m = np.hstack([least_m, least_m + random.uniform(0, 9, (count, 2))])
    tree = Tree.empty(count)
    tree.bounds_m[:count] = bounds_m
    rank_shapes(tree, count)
    found = shapely.STRtree(shapely.box(*bounds_m.T), 10).query(shapely.box(-99, -99, 99, 99))
    assert np.argsort(tree.rank[:count]).tolist() == found.tolist()


def way_by_every_path(links, start, goals, levels):
    queue, parent = deque([(start, 1)]), {}
    while queue and queue[0][1] <= levels:
        at, level = queue.popleft()
        if at in goals:
            way = [at]
            for back in range(level, 1, -1):
                way.append(parent[way[-1], back])
            return way[::-1]
        for row in links[at]:
            queue.append((row, level + 1))
            parent[row, level + 1] = at
    return []


@given(seeds)
def test_the_search_equals_one_that_queues_every_path(random):
    links = {at: random.permutation(14)[: random.integers(4)].tolist() for at in range(14)}
    for goal in range(13):
        asked = links, 0, [goal, 13], int(random.integers(1, 8))
        assert _shortest_way(*asked) == way_by_every_path(*asked)


def test_a_search_that_fails_in_a_grid_ends():
    links = {at: [(at + step) % 400 for step in (1, -1, 20, -20)] for at in range(400)}
    assert _shortest_way(links, 0, [-1], 30) == []
