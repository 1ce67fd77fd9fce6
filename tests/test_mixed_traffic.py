"""The generated crossing: what the docs promise of its traffic."""

import numpy as np
import pytest
import shapely

from roadtest import InputError
from roadtest.geometry.plane import box_corners
from roadtest.maps.blocks import for_driving
from roadtest.maps.index import MapIndex
from roadtest.mining.scenarios import mine
from roadtest.model.lights import Light
from roadtest.model.road_map import Layer
from roadtest.synth.mixed import make_mixed_traffic
from roadtest.synth.mixed.crossing import LEFT, bend, traced


@pytest.fixture(scope="module")
def traffic():
    return make_mixed_traffic(2, 90)


def states_of(recording, *labels):
    return np.flatnonzero(np.isin(recording.labels, labels)[recording.track])


def corners_m(recording, rows):
    pose = np.column_stack([recording.position_m[rows], recording.yaw_rad[rows]])
    return box_corners(pose, recording.size_lwh_m[recording.track[rows], :2])


def test_a_way_is_traced_on_its_arm():
    found = traced((0, 0, 0), [(5, 0.0), bend(2, LEFT)], np.array([3, 5 + np.pi]), arm=1)
    assert found.ravel() == pytest.approx([0, 3, np.pi / 2, 0, -2, 7, np.pi, 0.5])


def test_it_is_as_dense_and_mixed_as_hetrod(traffic):
    assert traffic.frame_us[:4].tolist() == [0, 33_333, 66_667, 100_000]
    assert set(traffic.labels) == {"car", "truck", "bus", "motorcycle", "bicycle", "pedestrian"}
    assert 0.4 < traffic.labels.count("motorcycle") / len(traffic.ids) < 0.6
    assert np.bincount(traffic.frame).min() > 50


def test_a_seed_decides_everything():
    first, again, other = (make_mixed_traffic(seed, 2).position_m.tobytes() for seed in (1, 1, 2))
    assert first == again != other


def test_nobody_overlaps(traffic):
    for frame in range(0, len(traffic.frame_us), 10):
        boxes = shapely.polygons(corners_m(traffic, np.flatnonzero(traffic.frame == frame)))
        assert shapely.STRtree(boxes).query(boxes, "intersects").shape == (2, len(boxes))


def test_cars_move_smoothly_on_the_road_and_off_its_centre_lines(traffic):
    rows = states_of(traffic, "car")
    rows = rows[:-1][np.diff(traffic.track[rows]) == 0]
    moved_mps = (traffic.position_m[rows + 1] - traffic.position_m[rows]) * 30
    assert np.abs(moved_mps - traffic.velocity_mps[rows + 1]).max() < 0.2
    change_mps2 = np.diff(np.hypot(*traffic.velocity_mps.T))[rows] * 30
    assert -4.05 < change_mps2.min() < change_mps2.max() < 2.4  # nuPlan's bounds of comfort.
    index = MapIndex(for_driving(traffic.road_map))
    assert index.covers(corners_m(traffic, rows[::10]), [Layer.ROAD, Layer.INTERSECTION]).all()
    assert 0.05 < np.median(index.nearest_lanes(traffic.position_m[rows[::30]]).distance_m) < 0.4


def test_nobody_passes_a_stop_bar_on_red(traffic):
    rows, lights = states_of(traffic, "car", "truck", "bus", "motorcycle"), traffic.lights
    rows = rows[:-1][np.diff(traffic.track[rows]) == 0]
    shown, passed = lights.at(traffic.frame_us), 0
    for light, lane in lights.lanes.pairs().T:
        start, onward = traffic.road_map.center_lines.chains(lane)[0][:2] @ [1, 1j]
        seen = (traffic.position_m @ [1, 1j] - start) * abs(onward - start) / (onward - start)
        passes = (seen.real[rows] < 0) & (seen.real[rows + 1] >= 0) & (abs(seen.imag[rows]) < 1.2)
        assert Light.STOP not in shown[traffic.frame[rows[passes]], light]
        passed += passes.sum()
    assert passed > 50


def test_motorcycles_filter_and_turn_in_two_stages_unless_disciplined(traffic):
    tags = {tag for pick in mine(traffic) for tag in pick.tags}
    assert tags >= {"hook_turn", "lane_splitting", "overtake"}
    orderly = make_mixed_traffic(3, 30, disciplined=True)
    points_m = orderly.position_m[states_of(orderly, "motorcycle")[::10]]
    assert MapIndex(orderly.road_map).nearest_lanes(points_m).distance_m.max() < 0.4


@pytest.mark.parametrize("options", [{"seed": -1}, {"seconds": 1e9}, {"density": np.nan}])
def test_senseless_settings_are_refused(options):
    with pytest.raises(InputError, match="Give a seed"):
        make_mixed_traffic(**options)
