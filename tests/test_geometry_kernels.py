"""The kernels of the plane against shapely, mostly on a lattice, where everything touches."""

import itertools
import math

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from shapely.ops import substring

from roadtest.formats.wkb import read_shapes
from roadtest.geometry.plane import box_corners, placed, relative
from roadtest.geometry.shapes import Shapes
from roadtest.kernels import grid, polylines
from roadtest.kernels.angles import cos_sin, wrapped
from roadtest.kernels.linear import product, solve
from roadtest.kernels.rectangles import Rectangle, meeting, rectangle_at
from roadtest.metrics.driving.comfort import filtered
from roadtest.sim import outlines
from roadtest.sim.paths import trace, with_sides
from roadtest.sim.profiles import Profiles, fit_profiles

seeds = st.integers(0, 2**32 - 1).map(np.random.default_rng)
few = settings(max_examples=25)
FAR_M = np.array([664_000.0, 3_997_000.0])


def wandering(random, points, step_m=0.5, turn_rad=0.1):
    heading = random.uniform(-3, 3) + np.cumsum(random.normal(0, turn_rad, points))
    steps_m = step_m * np.column_stack([np.cos(heading), np.sin(heading)])
    return random.uniform(-4, 4, 2) + np.cumsum(steps_m, axis=0)


def lattice_polygons(random):
    """Unions of boxes and triangles: concave, with holes, and sharing edges with each other."""
    polygons = []
    for _ in range(4):
        boxes = [shapely.box(x, y, x + w, y + h) for x, y, w, h in random.integers(1, 7, (5, 4))]
        hole = shapely.box(*(corner := random.integers(3, 7, 2)), *(corner + 1))
        polygons.append(shapely.union_all(boxes) - hole)
    polygons.append(shapely.Polygon([(0, 0), (12, 4), (3, 9)]))
    polygons = [shapely.transform(polygon, lambda points: points + FAR_M) for polygon in polygons]
    return polygons, read_shapes([polygon.wkb for polygon in polygons])


@given(st.floats(-1e4, 1e4))
def test_angles(angle):
    assert cos_sin(angle) == pytest.approx((math.cos(angle), math.sin(angle)), abs=4e-16)
    assert abs(wrapped(angle)) <= math.pi + 1e-11
    assert math.cos(wrapped(angle) - angle) == pytest.approx(1)


@few
@given(seeds, st.sampled_from([0.3, 1.0, 8.0]))
def test_points_in_polygons(random, cell_m):
    polygons, shapes = lattice_polygons(random)
    window = (*map(float, FAR_M + 2), *map(float, FAR_M + 10))
    index = grid.index_shapes(shapes, np.array([1, 1, 0, 2, 3], np.uint8), window, cell_m)
    for x, y in (
        np.vstack([random.integers(4, 21, (40, 2)) / 2, random.uniform(2, 10, (20, 2))]) + FAR_M
    ):
        holders = [at for at in (0, 1, 4) if shapely.contains_xy(polygons[at], x, y)]
        assert grid.holder(index, x, y, 1, 5) == max(holders, default=-1)
        assert grid.is_inside(index, x, y, 1) == bool(holders)
        assert grid.is_inside(index, x, y, 2) == shapely.contains_xy(polygons[3:], x, y).any()


@few
@given(seeds)
def test_boxes_against_polygons(random):
    polygons, shapes = lattice_polygons(random)
    window = (*map(float, FAR_M - 3), *map(float, FAR_M + 16))
    index = grid.index_shapes(shapes, np.ones(5, np.uint8), window, 2.0, reach_m=math.hypot(1, 0.5))
    for _ in range(30):
        upright = random.random() < 0.5
        pose = [*random.integers(-4, 30, 2) / 2 + FAR_M, 0 if upright else random.uniform(-3, 3)]
        chosen, outline = (
            random.random(5) < 0.4,
            shapely.Polygon(box_corners(np.array(pose), np.array([2, 1]))),
        )
        met = [at for at in np.flatnonzero(chosen) if outline.intersects(polygons[at])]
        assert grid.polygon_met(index, rectangle_at(pose, 2, 1), chosen) == max(met, default=-1)


@given(seeds)
def test_rectangles(random):
    pose = np.column_stack([random.integers(-6, 7, (50, 2)) / 2, random.uniform(-3, 3, 50)])
    pose[:25, 2], size_m = 0, random.integers(1, 4, (50, 2)).astype(float)
    expected = shapely.intersects(
        shapely.box(-2, -1, 2, 1), shapely.polygons(box_corners(pose, size_m))
    )
    assert meeting(Rectangle(0, 0, 1, 0, 2, 1), pose, size_m).tolist() == expected.tolist()


@pytest.mark.filterwarnings("ignore:invalid value encountered in (line_locate_point|distance)")
@few
@given(seeds)
def test_projection_and_nearness(random):
    points_m = wandering(random, 90, turn_rad=0.4).repeat(random.integers(1, 3, 90), axis=0)
    shapes, line = Shapes.of_chains([points_m]), shapely.LineString(points_m)
    index = grid.index_shapes(
        shapes, np.ones(1, np.uint8), (-60.0, -60.0, 60.0, 60.0), 1.0, reach_m=0.5, polygons=False
    )
    for x, y in points_m[::9] + random.normal(0, 0.8, points_m[::9].shape):
        point = shapely.Point(x, y)
        found = polylines.project(points_m, shapes.station_m, 0, len(points_m) - 1, x, y)
        assert found == pytest.approx((line.project(point), line.distance(point)), abs=1e-9)
        assert grid.is_near(index, x, y, 0.5) == (line.distance(point) <= 0.5)


def test_projection_takes_the_first_of_a_tie():
    u_turn = Shapes.of_chains([np.array([[0.0, 1], [9, 1], [9, -1], [0, -1]])])
    assert polylines.project(u_turn.points_m, u_turn.station_m, 0, 3, 2, 0) == (2, 1)


@few
@given(seeds)
def test_gaps_between_strips(random):
    """Turns are too wide for GEOS to smooth, and strips end midway between vertices."""
    lines = []
    for _ in range(2):
        heading = random.uniform(-3, 3) + np.cumsum(
            random.choice([-1, 1], 14) * random.uniform(0.05, 0.3, 14)
        )
        lines.append(
            random.uniform(-6, 6, 2) + np.cumsum(2 * np.c_[np.cos(heading), np.sin(heading)], 0)
        )
    half_m = random.uniform(0.4, 1.2, 2)
    traces = trace(np.vstack(lines), np.array([0, 14]), np.array([14, 28]))
    paths = with_sides(traces, half_m, 2 * outlines.OWN_POINTS)
    found, expected = outlines.Outlines.empty(paths, 2), []
    for which, line_m in enumerate(lines):
        from_m, to_m = 2 * np.sort(random.choice(12, 2, replace=False)) + 1.0
        outlines.set_strip(found, which, which, from_m, to_m)
        part = substring(shapely.LineString(line_m), from_m, to_m)
        expected.append(part.buffer(half_m[which], cap_style="flat"))
    apart_m = expected[0].distance(expected[1])
    assert outlines.gap_m(found, 0, 1, math.inf) == pytest.approx(apart_m, abs=1e-6)
    assert outlines.least_gap_m(found, 0, 1) <= apart_m
    assert apart_m > 0 or not outlines.surely_apart(found, 0, 1)
    assert outlines.middle_y(found, 0) == pytest.approx(np.mean(expected[0].bounds[1::2]), abs=1e-6)


@given(seeds)
def test_frames(random):
    origin, pose = random.uniform(-3, 3, 3), random.uniform(-3, 3, (5, 3))
    np.testing.assert_allclose(relative(origin, placed(origin, pose)), pose, atol=1e-12)
    assert placed(np.array([1, 2, np.pi / 2]), np.array([3, 1, 0])) == pytest.approx(
        [0, 5, np.pi / 2]
    )


@given(seeds)
def test_linear_algebra(random):
    matrix, columns = np.triu(random.normal(size=(9, 11)), -2), random.normal(size=(11, 6))
    np.testing.assert_allclose(
        product(matrix, columns), np.einsum("ij,jk", matrix, columns), atol=1e-12
    )
    normal = np.einsum("ki,kj", columns, columns) + np.eye(6)
    np.testing.assert_allclose(
        np.einsum("ij,jk", normal, solve(normal, columns.T)), columns.T, atol=1e-9
    )


def test_filters_by_hand():
    impulse, time_s = np.eye(21)[:, 10:11].copy(), np.arange(21.0)[:, None] / 10
    assert filtered(impulse, 5)[8:13, 0] == pytest.approx(
        np.array([-3, 12, 17, 12, -3]) / 35, abs=1e-8
    )
    assert filtered(time_s**2, 5, 1, 0.1) == pytest.approx(2 * time_s)
    assert filtered(time_s**3, 5, 2, 0.1, degree=3) == pytest.approx(6 * time_s, abs=1e-8)
    late_s = np.where((time_s > 0.35) & (time_s < 1.65), 0.05, 0)
    assert filtered(time_s, 8) == pytest.approx(time_s + late_s)


@pytest.mark.parametrize(("speed_mps", "curvature"), list(itertools.product([0, 7], [0, -0.05])))
def test_profiles_of_a_circle(speed_mps, curvature):
    heading = 3 + np.arange(41) * 0.1 * speed_mps * curvature
    steps_m = 0.1 * speed_mps * np.array([np.cos(heading), np.sin(heading)])
    targets = np.vstack([np.cumsum(steps_m, axis=1) - steps_m, heading])[..., None].copy()
    speeds_mps, curvatures, *_ = found = Profiles.empty(40, 1, 0.1)
    fit_profiles(targets, found)
    assert speeds_mps == pytest.approx(np.full((40, 1), speed_mps))
    assert curvatures == pytest.approx(np.full((40, 1), curvature * bool(speed_mps)), abs=1e-9)
