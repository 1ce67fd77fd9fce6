"""Tags on constructed examples and near misses, and the choice of scenarios."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support import capped
from traffic_support import User, recording_of, ridden

from roadtest import InputError
from roadtest.base.arrays import ranges, starts_of
from roadtest.benchmarks.interactions import mine as tables
from roadtest.formats.tracks.classes import kinds_of
from roadtest.geometry.shapes import Shapes
from roadtest.mining.scenarios import authors_windows, best_of_windows, cut, mine
from roadtest.model.recording import Recording
from roadtest.model.road_map import Layer, RoadMap
from roadtest.synth.mixed.traffic import make_mixed_traffic

# Eastbound along y = 0 and westbound along y = 3.5.
LANES = [np.array([[-50.0, 0], [200, 0]]), np.array([[200, 3.5], [-50, 3.5]])]
ROAD = RoadMap(
    "road",
    ["east", "west"],
    np.full(2, Layer.LANE, np.uint8),
    Shapes(np.zeros(3, np.int64), np.zeros(1, np.int64), np.empty((0, 2))),
    Shapes.of_chains(LANES),
)
SWING = (40, 0), (4, -45), (3, 0), (4, 135)
SLOW_CAR = User("car", [(0, 20, 0), (12, 80, 0)])
EASTBOUND = User("car", [(0, 0, 0), (10, 100, 0)])


def rider(*moves):
    return [User("motorcycle", ridden(*moves))]


def queue(*sides_m):
    return [User("car", [(0, 30, y), (10, 30, y)]) for y in sides_m]


def crossing(label, late_s):
    return User(label, [(0, 50, -50 - 10 * late_s), (12, 50, 70 - 10 * late_s)])


FILTERING = User("motorcycle", [(0, 0, 0), (10, 50, 0)])
PASSING = [(0, 0, 0), (2, 20, 0), (3, 30, 3), (6, 60, 3), (7, 70, 0), (12, 120, 0)]
EXAMPLES = [
    ("hook_turn", rider(*SWING, 20, (30, 0))),
    ("hook_turn", rider((40, 0), (4, 45), (3, 0), (4, -135), 20, (30, 0))),  # Driving on the left.
    ("hook_turn", rider(*SWING, 5, (1, 0), 5, (30, 0))),
    ("lane_splitting", [FILTERING, *queue(-1.8, 1.8)]),
    ("overtake", [User("car", PASSING), SLOW_CAR]),
    ("u_turn", [User("car", ridden((20, 0), (18, 180), (20, 0)))]),
    ("u_turn", rider((20, 0), (4, -90), 30, (4, -90), (20, 0))),
    ("reverse_flow", [User("motorcycle", [(0, 0, 4), (6, 30, 4)])]),
    ("crossing_conflict", [crossing("motorcycle", 2), EASTBOUND]),
]
NEAR_MISSES = {
    "no wait in the box": rider(*SWING, (30, 0)),
    "a wait at the line before a direct turn": rider((40, 0), 20, (14, 90), (30, 0)),
    "a wait after an ordinary corner": rider((40, 0), (6, 90), 20, (30, 0)),
    "a car that swings out": [User("car", ridden(*SWING, 20, (30, 0)))],
    "cars on one side only": [FILTERING, *queue(1.8)],
    "a whole lane between cars": [FILTERING, *queue(-3.5, 3.5)],
    "riding along with the cars": [
        FILTERING,
        *(User("car", [(0, 0, y), (10, 50, y)]) for y in (-1.8, 1.8)),
    ],
    "passing in its own lane": [User("car", [(0, 0, 3), (12, 120, 3)]), SLOW_CAR],
    "passing a parked car": [User("car", PASSING), User("car", [(0, 45, 0), (12, 45, 0)])],
    "falling back": [User("car", [*PASSING[:3], (4, 40, 3), (12, 60, 3)]), SLOW_CAR],
    "a sharp corner": [User("car", ridden((20, 0), (14, 130), (20, 0)))],
    "a wide loop": [User("car", ridden((20, 0), (60, 180), (20, 0)))],
    "a late crossing": [crossing("motorcycle", 2.7), EASTBOUND],
    "a close follower": [User("car", [(1, 0, 0), (10, 90, 0)]), EASTBOUND],
    "two on foot": [crossing("pedestrian", 1), replace(EASTBOUND, label="pedestrian")],
}


@pytest.mark.parametrize(("tag", "users"), EXAMPLES)
@pytest.mark.parametrize("rate_hz", [10, 25])
def test_an_example_gets_its_tag_and_no_other(tag, users, rate_hz):
    road_map = ROAD if tag == "reverse_flow" else None
    found = tables.maneuvers(recording_of(*users, rate_hz=rate_hz, road_map=road_map))
    assert found.select("tag", "track_id").rows() == [(tag, "a")]


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_a_near_miss_gets_no_tag(name):
    assert tables.maneuvers(recording_of(*NEAR_MISSES[name])).rows() == []


@pytest.mark.parametrize(
    "user",
    [
        User("motorcycle", [(0, 0, 1.6), (6, 30, 1.6)]),  # At the edge of its own lane.
        User("motorcycle", [(0, 0, 4), (2, 8, 4)]),
        User("motorcycle", [(0, 0, 8), (6, 30, 8)]),
        User("pedestrian", [(0, 0, 4), (20, 30, 4)]),
    ],
)
def test_near_misses_of_reverse_flow(user):
    assert tables.maneuvers(recording_of(user, road_map=ROAD)).rows() == []


def test_a_box_drawn_the_other_way_round_is_no_turn():
    recording = recording_of(EASTBOUND)
    recording.yaw_rad[50:] = np.pi
    assert tables.maneuvers(recording).rows() == []
    assert mine(recording)[0].turn_deg == 0


def test_a_tag_that_needs_a_map_is_absent_without_one():
    wrong_way = User("car", [(0, 0, 3.5), (9, 90, 3.5)])
    found = [
        tables.mine(recording_of(user, road_map=road_map))["reverse_flow"].to_list()
        for user, road_map in [(wrong_way, ROAD), (EASTBOUND, ROAD), (wrong_way, None)]
    ]
    assert found == [[True], [False], [None]]


def test_generated_hook_turns_are_the_riders_who_turn_left():
    traffic = make_mixed_traffic(2, 150)
    found = tables.maneuvers(traffic).filter(tag="hook_turn")["track_id"].to_list()
    turned, whole = set(), set()
    for track in np.flatnonzero(np.array(traffic.labels) == "motorcycle"):
        own = slice(*traffic.track_start[track : track + 2])
        if np.diff(np.unwrap(traffic.yaw_rad[own])).sum() > 0.5:
            turned.add(traffic.ids[track])
            if traffic.frame[own][0] > 0 and traffic.frame[own][-1] < len(traffic.frame_us) - 1:
                whole.add(traffic.ids[track])
    assert whole
    assert whole <= set(found) <= turned


def test_the_score_worked_by_hand():
    """50 m, a bend of 45 degrees within 2 s, and a pedestrian in the way."""
    ego = User("car", ridden((20, 0), (10, 45), (20, 0), speed_mps=50 / 9))
    (pick,) = mine(recording_of(ego, User("pedestrian", [(0, 12, 0), (1, 12, 0)])))
    assert (pick.track_id, pick.first_frame, pick.partners) == ("a", 0, 1)
    assert (pick.path_m, pick.turn_deg) == pytest.approx((50, 45), abs=0.01)
    assert pick.score == pytest.approx((1 / 2 + 1 / 2 + 1 / 4) / 3, abs=1e-4)


def test_egos_are_vehicles_that_move_and_stay_for_the_whole_window():
    recording = recording_of(
        User("car", [(0, 0, 0), (9, 4.9, 0)]),
        User("car", [(0, 0, 20), (8.9, 90, 20)]),
        User("motorcycle", [(0, 0, 40), (9, 90, 40)]),
        User("car", [(0, 0, 60), (9, 5.1, 60)]),
    )
    assert [pick.track_id for pick in mine(recording)] == ["d"]
    both = mine(recording, egos=["vehicle", "two-wheeler"])
    assert [pick.track_id for pick in both] == ["c", "d"]
    assert mine(recording.of_states(np.delete(np.arange(len(recording.frame)), -40))) == []


def test_near_duplicates_go():
    """Of a platoon one stays, and one ego's windows share no frame."""
    platoon = [User("car", [(0, x, 0), (9, x + 90 + x / 10, 0)]) for x in (0, 6)]
    elsewhere = User("car", [(0, 0, 50), (9, 81, 50), (30, 123, 50)])
    picks = [(pick.track_id, pick.first_frame) for pick in mine(recording_of(*platoon, elsewhere))]
    assert picks[:2] == [("b", 0), ("c", 0)]
    assert {track for track, _ in picks[2:]} == {"c"}
    assert np.diff(sorted(frame for _, frame in picks[1:])).min() >= 91


def test_tags_tell_the_ego_from_its_neighbours():
    far = User("car", [(0, 0, 90), (12, 60, 90)])
    recording = recording_of(User("motorcycle", PASSING), SLOW_CAR, far)
    picks = mine(recording, egos=["vehicle", "two-wheeler"])
    tags = {pick.track_id: (pick.tags, pick.ego_tags) for pick in picks}
    assert tags == {"a": (("overtake",),) * 2, "b": (("overtake",), ()), "c": ((), ())}
    assert [pick.track_id for pick in mine(recording, tag="overtake")] == ["b"]


def test_the_best_of_a_dataset():
    recordings = [
        recording_of(User("car", [(0, 0, 0), (9, length_m, 0)]), name=f"{length_m} m")
        for length_m in (20, 90, 50)
    ]
    assert tables.mine(recordings, 2)["recording"].to_list() == ["90 m", "50 m"]


def test_each_window_gets_its_best_ego():
    users = [User("car", [(0, 0, y), (end_s, x, y)]) for y, end_s, x in [(0, 28, 0), (9, 10, 50)]]
    picks = best_of_windows(recording_of(*users, rate_hz=30))
    assert [(pick.track_id, pick.first_frame) for pick in picks] == [
        ("b", 0),
        ("a", 273),
        ("a", 546),
    ]


def test_a_cut_is_interpolated_by_true_time():
    recording = recording_of(User("bollard", [(0, 0, 9), (20, 0, 9)]), EASTBOUND, rate_hz=25)
    scenario = cut(recording, best_of_windows(recording)[0])
    assert (scenario.ego_track, scenario.focus.to_predict.tolist()) == (1, [1])
    assert (scenario.focus.current_frame, list(scenario.ids)) == (10, ["a", "b"])
    assert scenario.frame_us.tolist() == list(range(0, 9_000_001, 100_000))
    np.testing.assert_allclose(scenario.position_m[91:, 0], np.arange(91), 0, 1e-9)


def test_a_cut_of_states_that_are_far_apart_is_whole():
    recording = recording_of(User("car", [(0, 0, 0), (30, 30, 0)]), rate_hz=0.2)
    scenario = cut(recording, best_of_windows(recording)[1])
    np.testing.assert_allclose(scenario.position_m[:, 0], np.arange(91, 182) / 10, 0, 1e-9)


def test_the_authors_windows_pass_over_empty_days():
    users = (User("car", [(start_s, 0, 0), (start_s + 9, 9, 0)]) for start_s in (0, 455_000))
    with capped(seconds=3, megabytes=500):
        picks = authors_windows(recording_of(*users))
    assert [pick.name for pick in picks] == ["made_seg1_ego_1", "made_seg50001_ego_1"]


def test_the_authors_take_nearest_frames_and_whoever_stays_longest():
    late, walker = User("car", [(2, 0, 5), (20, 9, 5)]), User("pedestrian", [(0, 0, 9), (20, 9, 9)])
    recording = recording_of(late, walker, EASTBOUND, rate_hz=30, name="07", place="2")
    picks = authors_windows(recording)
    assert [(pick.name, pick.track_id, pick.first_frame) for pick in picks] == [
        ("07_loc2_seg1_ego_1", "b", 0),
        ("07_loc2_seg2_ego_1", "a", 271),
    ]
    assert cut(recording, picks[1]).frame_us.tolist() == recording.frame_us[271:542:3].tolist()


def test_the_authors_windows_of_real_lifetimes(reference):
    lives = pl.read_csv(reference / "data/hetrod/00_track_lifetimes.csv")
    first, end = lives["initialFrame"].to_numpy(), lives["finalFrame"].to_numpy() + 1
    labels, frame = lives["class"].to_list(), ranges(first, end)[1]
    still = np.zeros((len(frame), 2))
    tracks = list(map(str, lives["trackId"])), labels, kinds_of(labels), np.ones((len(labels), 3))
    times = starts_of(end - first), np.arange(end.max()) * 100_000 // 3, frame
    picks = authors_windows(Recording("00", *tracks, *times, still, still[:, 0], still))
    others = sum(pick.label not in ("car", "truck") for pick in picks)
    assert (len(picks), len({pick.track_id for pick in picks}), others) == (156, 28, 60)


@pytest.mark.parametrize(
    "options", [{"most": 0}, {"most": 2.5}, {"egos": "car"}, {"egos": 5}, {"tag": "uturn"}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match="Give"):
        tables.mine(recording_of(EASTBOUND), **options)
