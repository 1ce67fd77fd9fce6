"""What sound traffic promises, each on a scene that is made for it."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from road_scenes import RIGHT, STRAIGHT, TIME_S, going, scene, states_of, turning_right
from shapely.ops import substring

from roadtest.geometry.plane import box_corners
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.rectangles import rectangle_at
from roadtest.metrics.closed_loop import score_drive
from roadtest.model.scenario import PEDESTRIAN, TWO_WHEELER, VEHICLE, Tracks
from roadtest.sim.closed_loop import drive_episodes
from roadtest.sim.corridors import NO_POLYGON, NO_POLYGONS, Course, first_near
from roadtest.sim.planners.basic import Human
from roadtest.sim.sound_traffic import SoundTraffic

ASIDE = going(-90, -4)


def moved(*others, ego=ASIDE, traffic="sound", **changes):
    """The drive, in which nothing may touch or jump."""
    episode = scene(ego, *others, **changes)
    [drive] = drive_episodes([episode], Human(), traffic)
    assert not score_drive(drive).contacts
    fastest_mps = np.nanmax(np.hypot(*episode.velocity_mps.T))
    assert not (np.hypot(*np.diff(drive.pose[..., :2], axis=0).T) > 0.12 * fastest_mps).any()
    assert not (np.diff(np.hypot(*drive.velocity_mps.T)) < -0.61).any()
    for pose in drive.pose:
        there = ~np.isnan(pose[:, 0])
        boxes = shapely.polygons(box_corners(pose[there], episode.size_lw_m[there]))
        assert shapely.intersects(boxes[:, None].copy(), boxes).sum() == len(boxes)
    return drive


def test_left_alone_it_drives_as_logged():
    others = turning_right(60, 6), going(20, 1, 8), going(0, -4, 5), going(30, -9), going(0, 9, 1)
    drive = moved(*others, kinds=[VEHICLE, TWO_WHEELER, VEHICLE, VEHICLE, PEDESTRIAN])
    np.testing.assert_allclose(drive.pose, drive.episode.pose[:101], atol=1e-12)
    np.testing.assert_array_equal(drive.velocity_mps, drive.episode.velocity_mps[:101])


def test_nuplans_traffic_keeps_only_the_vehicles_on_lanes():
    others = going(0, 0.5, 8), going(30, -9), going(20, 1, 8), going(-30, 0, 8, during=(1, 12))
    drive = moved(
        *others,
        kinds=[VEHICLE, VEHICLE, TWO_WHEELER, VEHICLE],
        traffic="nuplan",
        ego=going(60, -30),
    )
    assert np.isnan(drive.pose[:, 1:]).all() and (drive.pose[:, 0, 1] == 0).all()


def test_past_its_log_it_follows_the_lanes_and_leaves_at_the_maps_end():
    pose = moved(going(80, 0.5, 15, during=(0, 0))).pose[:, 0]
    np.testing.assert_allclose(pose[:81, 0], 80 + 15 * TIME_S[:81], atol=1e-9)
    assert (np.diff(pose[:81, 1]) <= 0).all() and pose[80, 1] == 0
    assert np.isnan(pose[81:]).all()


def test_it_finishes_the_turn_that_its_log_began():
    logged = turning_right(80, 5)
    pose = moved(np.where(TIME_S[:, None] < 5, logged, np.nan)).pose[:, 0]
    np.testing.assert_allclose(pose, logged[:101, :3], atol=0.05)


def test_gaps_are_filled_and_parked_vehicles_stay():
    flickering = going(0, 0, 8)
    flickering[20:40] = np.nan
    pose = moved(flickering, going(30, -9, during=(2, 3))).pose
    np.testing.assert_allclose(pose[:, 0], going(0, 0, 8)[:101, :3], atol=1e-9)
    assert np.isnan(pose[:20, 1]).all() and (pose[20:, 1] == [30, -9, 0]).all()


def test_a_lost_track_makes_way_for_what_the_log_shows_in_its_place():
    pose = moved(going(0, 0, 8, during=(0, 2)), going(0, 0, 8, during=(3, 12))).pose[..., 0]
    np.testing.assert_allclose(np.nansum(pose, axis=1), 8 * TIME_S[:101], atol=1e-9)
    pose = moved(going(40, 0, during=(0, 1)), going(0, 0, 8)).pose[..., 0]
    assert np.isnan(pose[11:, 0]).all() and pose[100, 1] == 80


@pytest.mark.parametrize("speed_mps", [3, 10, 25])
def test_it_waits_at_a_red_light_that_its_log_ran(speed_mps):
    front_m = (
        moved(going(100 - 4 * speed_mps, 0, speed_mps), red_s={STRAIGHT: (3, 8)}).pose[:, 0, 0] + 2
    )
    assert 98.5 < front_m[80] < 100 < front_m[100]


def test_it_heeds_only_its_own_light_and_only_while_it_can_stop():
    for log, red_s in [
        (going(60, 0, 10), {RIGHT: (0, 99), STRAIGHT: (0, 0)}),
        (going(60, 0, 10), {RIGHT: (0, 99)}),
        (turning_right(80, 5), {STRAIGHT: (0, 99)}),
        (turning_right(80, 5), {RIGHT: (0, 99)}),  # The log turned right on red.
        (going(96, 0, 10), {STRAIGHT: (0, 99)}),
    ]:
        np.testing.assert_allclose(moved(log, red_s=red_s).pose[:, 0], log[:101, :3], atol=1e-9)


@pytest.mark.parametrize(("kind", "speed_mps"), [(PEDESTRIAN, 1.4), (TWO_WHEELER, 6), (VEHICLE, 9)])
def test_it_yields_to_those_who_cross(kind, speed_mps):
    crossing = going(40, -3.9 * speed_mps, 0, speed_mps)
    pose = moved(going(0, 0, 10), crossing, kinds=[VEHICLE, kind]).pose
    np.testing.assert_allclose(pose[:, 1], crossing[:101, :3], atol=1e-9)
    assert pose[40, 0, 0] < 38 and pose[100, 0, 0] > 50


def test_a_queue_forms_behind_the_ego():
    others = going(10, 0.5, 10), going(-5, 0, 10), going(-20, 0, 10, during=(2, 12))
    drive = moved(*others, kinds=[TWO_WHEELER, VEHICLE, VEHICLE], ego=going(50, 0))
    assert (np.diff(drive.pose[100, :, 0]) < 0).all() and drive.pose[100, 2, 0] > 38
    assert np.abs(drive.velocity_mps[100]).max() < 0.1


def test_a_late_arrival_waits_until_the_ego_has_left_its_place():
    pose = moved(going(0, 0, 3, during=(2, 12)), ego=going(1.1, 0, 2)).pose[:, 0]
    # The ego's rear, at 0.1 + 2 t, passes the newcomer's front at 8 m after 3.95 s.
    assert np.isnan(pose[:41]).all() and pose[41, 0] == pytest.approx(6) and pose[100, 0] > 12


def test_each_plan_has_traffic_of_its_own_from_a_made_up_start():
    episode = scene(going(30, 0, 10), going(0, -9, during=(0, 0.2)), going(0, 0, 10), now=10)
    episode = replace(episode, ego=episode.ego[:11])
    tracks = Tracks(
        episode.ids[1:],
        episode.kind[1:],
        episode.size_lw_m[1:],
        np.array([10.0]),
        episode.pose[10:51, 1:],
    )
    traffic = SoundTraffic(SimpleNamespace(tracks=tracks), episode)
    standing, going_on = (states_of(going(40, 0, speed))[:41].T for speed in (0, 10))
    assert 33 < traffic.around(standing).pose[40, 0, 0] < 37
    np.testing.assert_array_equal(traffic.around(going_on).pose, tracks.pose)


@settings(max_examples=60)
@given(st.integers(0, 2**32 - 1).map(np.random.default_rng))
def test_the_first_place_near_a_box_equals_shapelys(random):
    heading = np.cumsum(random.normal(0, 0.4, 40))
    points_m = np.cumsum(
        random.exponential(1, (40, 1)) * np.c_[np.cos(heading), np.sin(heading)], 0
    )
    station_m = Shapes.of_chains([points_m]).station_m
    pose, size_m = (
        np.append(points_m[20] + random.normal(0, 3, 2), random.normal()),
        random.uniform(0.3, 4, 2),
    )
    from_m, to_m = np.sort(random.uniform(0, station_m[-1], 2))
    box, line = shapely.Polygon(box_corners(pose, size_m)), shapely.LineString(points_m)
    course, other = Course(points_m, station_m, 0, 39, 1.1), rectangle_at(pose, *size_m)
    met, clear_m = first_near(course, from_m, to_m, other, NO_POLYGONS, NO_POLYGON)
    assert met == (substring(line, from_m, to_m).distance(box) <= 1.1)
    assert clear_m == from_m or substring(line, from_m, clear_m).distance(box) > 1.1 - 1e-9
