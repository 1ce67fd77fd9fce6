import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytest.importorskip("torch")

from roadtest.geometry import cuboids
from roadtest.geometry.rotations import quaternion_from_yaw
from roadtest.nn import Grid
from roadtest.nn.pasting import RareObjects
from roadtest.nn.patches import Patch, turning
from roadtest.nn.pillars import cut, pillars_of

EVERYWHERE = np.array([-50.0, -50.0]), 100.0


def cloud(random, count=60):
    return random.uniform([-3, -3, -4, 0, 0], [3, 3, 6, 255, 0.5], (count, 5)).astype(np.float32)


def inside(box, points):
    corners = cuboids.corners_of(box[[0, 1, 3]], box[4:7], quaternion_from_yaw(box[2, ...]))
    return cuboids.contains(corners, points[:, :3].T)


@given(st.integers(0, 10_000))
def test_pillars_equal_their_twin(seed):
    points = cloud(np.random.default_rng(seed))
    points[0, 0], points[1, 1] = np.nan, np.inf
    expected = np.zeros((2, 3, 16))
    for row, column in np.ndindex(2, 3):
        center = np.array([-2 + 1.5 * (column + 0.5), -1 + 1.5 * (row + 0.5)])
        own = points[(abs(points[:, :2] - center) < 0.75).all(axis=1) & (abs(points[:, 2] - 1) < 4)]
        if len(own):
            counts = np.histogram(own[:, 2], [-3, 0.2, 0.5, 0.8, 1.1, 1.4, 1.7, 2.2, 3, 5])[0]
            mean = own.mean(axis=0)
            expected[row, column] = [
                *(count and 0.5 + math.log(count) / 4 for count in counts),
                *(own[:, 2].max() / 2, math.log1p(mean[3]) / 5, 4 * mean[4]),
                *(mean[:2] - center) / 0.75,
                *center / 25,
            ]
    assert pillars_of(points, Grid(1.5, 2, 3, (-2, -1))) == pytest.approx(expected, abs=1e-5)


@given(st.integers(0, 10_000))
def test_cutting_equals_its_twin(seed):
    random = np.random.default_rng(seed)
    points, matrix = cloud(random), random.normal(size=(3, 4))
    moved = np.hstack(
        [np.einsum("ij,nj->ni", matrix[:, :3], points[:, :3]) + matrix[:, 3], points[:, 3:]]
    )
    expected = moved[(abs(moved[:, :2] - [1, 0]) < 2).all(axis=1)]
    assert cut(points, matrix, np.array([-1.0, -2.0]), 4) == pytest.approx(expected, abs=1e-4)


@given(st.integers(0, 10_000), st.booleans())
def test_boxes_move_with_their_points(seed, mirror):
    random = np.random.default_rng(seed)
    box = np.array([0.5, 1, 0.6, 1, 4, 2, 6, math.cos(0.6), math.sin(0.6), 7])
    patch = Patch(cloud(random), box[None])
    moved = patch.moved(turning(random.uniform(-4, 4), 1.1, mirror, 0.3), *EVERYWHERE)
    new = moved.boxes[0]
    assert inside(new, moved.points).tolist() == inside(box, patch.points).tolist()
    assert new[7:] == pytest.approx([1.1 * math.cos(new[2]), 1.1 * math.sin(new[2]), 7])


def test_rare_objects_are_pasted_at_their_distance_where_nothing_stands():
    random = np.random.default_rng(0)
    body = (cloud(random, 10) * [0.05, 0.05, 0.05, 1, 1] + [10, 0, 0.5, 0, 0]).astype(np.float32)
    child = np.array([10, 0, 0, 0.5, 1, 1, 1, 0, 0, 9.0])
    car = np.array([0, 0, 0, 0.5, 30, 12, 1, 0, 0, 0.0])
    other = child * [1, 1, 1, 1, 1, 1, 1, 1, 1, 0] + [0, 30, 0, 0, 0, 0, 0, 0, 0, 0]

    clouds = {0: np.vstack([body, body + np.float32([0, 30, 0, 0, 0])])}
    rare = RareObjects.collect(clouds, np.array([child, car, other]), np.zeros(3, int), 1)
    assert {label: len(things[0].points) for label, things in rare.by_class.items()} == {9: 10}

    hedge = np.float32(
        [(x, y, 0.8, 0, 0) for x in np.arange(-11, 11, 0.3) for y in np.arange(-11, 0, 0.3)]
    )
    pasted = rare.pasted(Patch(hedge, car[None]), *EVERYWHERE, random)
    added = pasted.boxes[1:]
    assert len(added) > 3
    assert np.hypot(added[:, 0], added[:, 1]) == pytest.approx(10)
    assert (added[:, 1] > 6.5).all()
    assert [inside(box, pasted.points).sum() for box in added] == [10] * len(added)
