"""Episodes from recordings: worked by hand, and the logged driver as a check of the whole."""

from dataclasses import replace

import numpy as np
import pytest
from road_support import junction, logged, path, road

from roadtest import InputError
from roadtest.formats.tracks.levelx import write_levelx
from roadtest.formats.tracks.recordings import open_recordings
from roadtest.metrics.closed_loop.score import score_drive
from roadtest.metrics.driving.rules import DAC, DDC, NC, V2
from roadtest.model.lights import Light, Lights
from roadtest.model.recording import Focus
from roadtest.model.road_map import Links
from roadtest.model.scenario import AX, AY, STEERING, VX, YAW_RATE
from roadtest.sim.closed_loop import drive_episodes
from roadtest.sim.episodes import choose_starts, episode_of
from roadtest.sim.planners.basic import Human
from roadtest.sim.preparation import scenario_of
from roadtest.sim.scorer import judge
from roadtest.sim.traffic import Replay
from roadtest.synth.mixed import make_mixed_traffic

EAST = road([[(-50, 0), (400, 0)]])


def scenario(recording, frame=10):
    return replace(recording, ego_track=0, focus=Focus(frame, *np.empty((3, 0), np.int64)))


@pytest.mark.parametrize("rate_hz", [10, 25, 30])
def test_states_are_the_rear_axles_at_ten_hertz(rate_hz):
    time_s = np.arange(15 * rate_hz) / rate_hz
    pose = np.outer(2 * time_s + time_s**2 / 2, [1, 0, 0])
    episode = episode_of(logged(EAST, [pose, pose + np.array([20, 0, 0])], rate_hz), 0, 3 * rate_hz)
    assert (episode.now, episode.steps, episode.ids) == (20, 82, ["t1"])
    assert episode.time_us.tolist() == list(range(1_000_000, 13_200_000, 100_000))
    assert episode.vehicle == pytest.approx((4, 2, 3.089 * 4 / 5.176, 1.461 * 4 / 5.176))
    now = episode.ego[20]
    assert now[[0, VX, AX]] == pytest.approx([10.5 - episode.vehicle.center_m, 5, 1])
    assert episode.pose[20, 0] == pytest.approx([30.5, 0, 0])


def test_a_bend_gives_yaw_rate_and_steering_across_the_half_turn():
    angle = 3 + np.arange(100) * 0.02  # 4 m/s round 20 m.
    pose = np.column_stack([20 * np.sin(angle), -20 * np.cos(angle), np.angle(np.exp(1j * angle))])
    episode = episode_of(logged(road([pose[:, :2]]), [pose]), 0, 9)
    steering = np.arctan(episode.vehicle.wheel_base_m / 20)
    assert episode.ego[9, [YAW_RATE, AY, STEERING]] == pytest.approx([0.2, 0.8, steering], 1e-3)


def test_the_state_now_knows_nothing_of_what_follows():
    steady = logged(EAST, [path((0, 0), (100, 0))])
    later = steady.frame[:, None] > 30
    braking = replace(steady, velocity_mps=np.where(later, 0, steady.velocity_mps))
    first, second = (episode_of(recording, 0, 30).ego for recording in (steady, braking))
    assert first[:21].tolist() == second[:21].tolist()


def test_the_route_is_the_drivers_and_goes_on_straight():
    turning = path((5, 3), (51, 3), (57, 6), (60, 12), (60, 20))
    recording = logged(junction(), [turning, path((5, 0), (30, 0))])
    for track, lanes in enumerate([[1, 9, 8], [0, 2, 4]]):
        episode = episode_of(recording, track, 20)
        run_out = episode.road_map.successors[lanes[-1]][0]
        assert episode.route.tolist() == episode.road_map.block[[*lanes, run_out]].tolist()


def test_a_route_stops_short_of_a_second_lap():
    corners = [(0, 0), (40, 0), (40, 40), (0, 40), (0, 0)]
    ring = road(list(zip(corners, corners[1:])), [(0, 1), (1, 2), (2, 3), (3, 0)])
    episode = episode_of(logged(ring, [path((5, 0), (30, 0))]), 0, 20)
    assert episode.route.tolist() == episode.road_map.block[:3].tolist()
    assert scenario_of(episode).center_line.station_m[-1] <= 120


def test_a_scenario_gets_the_lane_that_its_map_lacks():
    pose = path((20, 0), (100, 0), count=91)
    episode = episode_of(scenario(logged(junction(without=[2, 3, 9]), [pose])), 0, 10)
    [bridge] = episode.road_map.successors[0]
    assert episode.road_map.successors[bridge].tolist() == [4]
    assert score_drive(drive_episodes([episode], Human())[0]).score > 0.99


def test_lights_go_to_their_lanes_and_far_tracks_are_left_out():
    states = np.array([[Light.GO], [Light.STOP]], np.uint8)
    lanes, time_us = Links.of_lists([[2, 3]]), np.array([0, 2_500_000])
    lights = Lights.of_frames(["a"], lanes, np.zeros((1, 3)), time_us, states)
    pose = path((5, 0), (45, 0))
    poses = [pose, pose + np.array([0, 60, 0]), pose + np.array([0, 600, 0])]
    episode = episode_of(logged(junction(), poses, lights=lights), 0, 20)
    assert episode.lit_lanes.tolist() == [2, 3]
    assert episode.lights[24:26].tolist() == [[Light.GO] * 2, [Light.STOP] * 2]
    assert episode.ids == ["t1"]


@pytest.mark.parametrize(
    ("frames", "current", "steps"), [(91, 10, 81), (110, 49, 61), (199, 9, 82)]
)
def test_a_scenario_is_its_egos_for_as_long_as_it_lasts(frames, current, steps):
    poses = [np.zeros((frames, 3)), path((20, 0), (99, 0), count=frames)]
    recording = scenario(logged(EAST, poses), current)
    assert choose_starts(recording) == ([(0, current, steps)], [])
    episode = episode_of(recording, 0, current)
    assert (episode.token, episode.steps, episode.now) == ("log", steps, min(current, 20))
    assert choose_starts(recording, drivers="cars").chosen[1] == (1, current, steps)


def test_a_log_gives_spaced_starts_for_cars_and_a_reason_for_each_other():
    driving = path((0, 0), (100, 0), count=260)
    poses = [
        driving,
        driving + np.array([20, 0, 0]),
        driving[:90] + np.array([40, 0, 0]),
        driving * 0 + np.array([300, 0, 0]),
    ]
    poses += [driving + np.array([0, 30, 0]), driving + np.array([22, 0, 0])]
    starts = choose_starts(logged(EAST, poses, labels=["car", "bus", *["car"] * 4]))
    assert starts.chosen == [(0, 15, 82), (0, 95, 82), (0, 175, 82)]
    assert [refusal[1:] for refusal in starts.refused] == [
        ("t2", "logged too briefly"),
        ("t3", "hardly moves"),
        ("t4", "off all lanes"),
        ("t5", "starts in contact"),
    ]


def test_an_episode_ends_at_a_gap_in_the_track():
    whole = logged(EAST, [path((0, 0), (100, 0))])
    broken = whole.of_states(np.delete(np.arange(200), [25, 70]))
    episode = episode_of(broken, 0, 30)
    assert (episode.now, episode.steps) == (4, 40)
    assert [start.frame for start in choose_starts(broken).chosen] == [86]


def test_what_cannot_be_driven_is_said():
    recording = logged(EAST, [path((0, 0), (100, 0))])
    for road_map, drivers, reason in [
        (None, "auto", "no map"),
        (road([]), "auto", "no lanes"),
        (EAST, "ego", "no ego"),
    ]:
        starts = choose_starts(replace(recording, road_map=road_map), drivers=drivers)
        assert starts == ([], [("log", None, reason)])
    for road_map, track, frame, words in [
        (EAST, 1, 0, "no track 1"),
        (EAST, 0, -1, "at frame -1"),
        (EAST, 0, 199, "less than 2 steps"),
        (None, 0, 9, "no map"),
        (road([]), 0, 9, "off all lanes"),
    ]:
        with pytest.raises(InputError, match=words):
            episode_of(replace(recording, road_map=road_map), track, frame)


def check_humans(recording, starts, least):
    episodes = [episode_of(recording, *start) for start in starts]
    for episode, drive in zip(episodes, drive_episodes(episodes, Human())):
        assert score_drive(drive).score > least, episode.token
        scene = scenario_of(episode)
        terms = judge(scene, scene.human, V2, Replay(scene, drop_touching=True)).terms
        assert [terms[name][0] for name in (NC, DAC, DDC)] == [1, 1, 1], episode.token


def test_drivers_of_generated_traffic_score_well_after_a_trip_through_hetrods_files(tmp_path):
    write_levelx(make_mixed_traffic(0, 20), tmp_path)
    [recording] = open_recordings(tmp_path)
    starts = choose_starts(recording).chosen
    assert len(starts) > 10
    check_humans(recording, starts, 0.85)


@pytest.mark.parametrize(
    "name", ["waymo-motion", "scenarionet", "gpudrive", "av2-forecasting", "av2-sensor"]
)
def test_real_egos_score_near_the_top(reference, name):
    for recording in open_recordings(reference / "data" / name):
        starts = choose_starts(recording, drivers="ego").chosen
        assert starts, recording
        check_humans(recording, starts, 0.95)


def test_a_recording_car_with_swapped_sides_is_put_right(reference):
    file = next((reference / "data" / "scenarionet").rglob("*scene-0757.pkl"))
    [recording] = open_recordings(file)
    width_m, length_m, _ = recording.size_lwh_m[recording.ego_track]
    assert length_m > width_m
    episodes = [episode_of(recording, *start) for start in choose_starts(recording).chosen]
    sizes_m = [
        episode.size_lw_m[episode.ids.index("ego")] if "ego" in episode.ids else episode.vehicle[:2]
        for episode in episodes
    ]
    assert [list(size_m) for size_m in sizes_m] == [[length_m, width_m]] * 2
