import naive
import numpy as np
from hypothesis import assume, given
from hypothesis import strategies as st

from roadtest import Boxes, DetectionProtocol
from roadtest.benchmarks.detection.filters import Removed, Surroundings, removal_reasons
from roadtest.geometry.poses import Poses
from roadtest.kernels.matching import match_nearest, rank_by_score
from roadtest.kernels.transforms import transform_boxes
from roadtest.metrics.detection import curves

small = st.integers(-3, 3)
triple = st.tuples(small, small, small)
quaternion = st.tuples(small, small, small, small).filter(any)
close_scores = st.sampled_from([0.0, -0.0, 0.5, float(np.nextafter(0.5, 1)), -1.0, np.inf])


@given(st.lists(close_scores | st.floats(allow_nan=False), max_size=40))
def test_ranking_equals_its_twin(scores):
    assert rank_by_score(np.array(scores, float)).tolist() == naive.rank_by_score(scores)


@given(
    st.lists(st.tuples(st.integers(-1, 2), small, small), max_size=25),
    st.lists(st.tuples(st.integers(0, 2), small, small), max_size=15),
)
def test_matching_equals_its_twin(points, targets):
    points = np.array(points).reshape(-1, 3)
    targets = np.array(sorted(targets, key=lambda target: target[0])).reshape(-1, 3)
    start, limits = np.searchsorted(targets[:, 0], range(4)), np.array([2.0, 1.0, 5.0])
    found = match_nearest(points[:, 1:], points[:, 0], targets[:, 1:], start, limits)
    sides = points[:, 1:], points[:, 0], targets[:, 1:], targets[:, 0]
    assert found.tolist() == [naive.match_nearest(*sides, limit) for limit in limits]


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=200), st.integers(0, 120))
def test_curves_equal_their_twin(ranking, missed):
    assume(any(hit for _, hit in ranking))
    scores, hits = np.array(sorted(ranking, key=lambda box: -box[0]), float).T
    count = int(hits.sum()) + missed
    found = curves(scores, np.flatnonzero(hits), np.zeros((0, int(hits.sum()))), count)
    expected = naive.precision_and_confidence(scores, hits, count)
    np.testing.assert_array_equal([found.precision, found.confidence], expected)


@given(triple, quaternion, triple, quaternion)
def test_transform_equals_its_twin_and_inverts(shift, turn, center, rotation):
    pose = Poses(np.array([shift], float), np.array([turn], float))
    box = np.array([center], float), np.array([rotation], float), np.array([center[:2]], float)
    found = transform_boxes(pose, np.array([0, 1]), *box)
    expected = (
        naive.rotate(turn, center) + shift,
        naive.product(turn, rotation) / np.linalg.norm(turn),
        naive.rotate(turn, [*center[:2], 0])[:2],
    )
    for column, twin in zip(found, expected):
        np.testing.assert_allclose(column[0], twin, atol=1e-12)
    back = transform_boxes(pose.inverse() @ pose, np.array([0, 1]), *box)
    np.testing.assert_allclose(np.hstack(back), np.hstack(box), atol=1e-12)


@given(
    st.lists(st.tuples(triple, st.sampled_from(["car", "bicycle", "tram"]), small), min_size=1),
    st.lists(st.tuples(triple, st.tuples(*[st.sampled_from([1, 2, 4])] * 3)), max_size=3),
    st.tuples(small, small),
)
def test_filters_equal_their_twin(listed, racks, ego):
    def boxes(centers, sizes, names, points=None):
        yaw = np.zeros(len(names))
        return Boxes.from_arrays(
            "s", center_m=centers, size_lwh_m=sizes, label=names, yaw_rad=yaw, num_points=points
        )

    protocol = DetectionProtocol({"car": 3, "bicycle": 5})
    centers, names, points = zip(*listed)
    given_boxes = boxes(centers, np.ones((len(names), 3)), names, points)
    rack_boxes = boxes([at for at, _ in racks], [size for _, size in racks], ["rack"] * len(racks))
    around = Surroundings(np.array([ego], float), rack_boxes)
    found = removal_reasons(given_boxes.recoded(protocol.classes, []), around, protocol)
    expected = [naive.removal_reason(*box, ego, racks, protocol.class_range) for box in listed]
    assert [Removed(code).name for code in found] == expected
