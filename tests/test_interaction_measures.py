"""TTC, DRAC, gaps and PET: by hand, against slow twins, and on the reference cases."""

import csv
import itertools
import lzma
import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from support import refused_quickly
from traffic_support import User, recording_of

from roadtest import InputError
from roadtest.base.arrays import starts_of
from roadtest.formats.tracks.recordings import open_recordings
from roadtest.geometry.plane import box_corners
from roadtest.metrics.interactions.collision import measure_pairs
from roadtest.metrics.interactions.encroachment import PET_KINDS, find_encroachments
from roadtest.metrics.interactions.states import road_users
from roadtest.metrics.interactions.sweep import find_approaches
from roadtest.metrics.interactions.windows import take_census
from roadtest.model.recording import Recording

FIELDS = ("x", "y", "vx", "vy", "yaw", "length", "width")
CAR = (0, 0, 10, 0, 0, 4, 2)
seeds = st.integers(0, 2**32 - 1)


def pairs_of(i, j):
    return {f"{name}_{side}": v for side, box in zip("ij", (i, j)) for name, v in zip(FIELDS, box)}


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ((20, 0.3, 5, 0, 0, 4, 2), (3.2, 25 / 32, 16)),
        ((30, 0, -10, 0, math.pi, 4, 2), (1.3, 400 / 52, 26)),
        ((20, -20, 0, 10, math.pi / 2, 4, 2), (1.7, 200**0.5 / 3.4, 17 * 2**0.5)),
        ((20, 2, 0, 0, 0, 4, 2), (1.6, 3.125, 16)),  # Only the edges graze.
        ((20, 2.01, 0, 0, 0, 4, 2), (math.inf, 0, math.hypot(16, 0.01))),
        ((20, 0, 10, 0, 0, 4, 2), (math.inf, 0, 16)),
        ((20, -2, 0, 1, 0, 0, 0), (1.8, 101**0.5 / 3.6, math.hypot(18, 1))),
        ((3, 0.5, 10, 0, 0, 4, 2), (-1, math.nan, 0)),
        ((4, 0, 15, 0, 0, 4, 2), (-1, math.nan, 0)),  # Touching and parting.
        ((0, 0, 0, 0, math.pi / 2, 10, 1), (-1, math.nan, 0)),  # No corner is inside.
        ((20, 0, math.nan, 0, 0, 4, 2), (math.nan,) * 3),
    ],
)
def test_pairs_worked_by_hand(other, expected):
    for pair in pairs_of(CAR, other), pairs_of(other, CAR):
        np.testing.assert_allclose(np.ravel(list(measure_pairs(pair).values())), expected, 1e-12)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x_i": ["east"]}, "'x_i' is not numeric"),
        ({"width_j": [1, -1]}, "'width_j' is negative in row 1"),
        ({"x_i": [1, 2], "y_i": [1, 2, 3]}, "differ in length"),
    ],
)
def test_a_bad_pair_table_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        measure_pairs({**pairs_of(CAR, CAR), **change})


def test_every_row_of_a_long_table_is_measured():
    gap_m, box = np.arange(1.0, 10_000), {"y": 0, "vy": 0, "yaw": 0, "length": 4, "width": 2}
    table = {f"{name}_{side}": value for name, value in box.items() for side in "ij"}
    found = measure_pairs({**table, "x_i": 0, "vx_i": 2, "x_j": gap_m + 4, "vx_j": 0})
    np.testing.assert_array_equal(found["ttc_s"], gap_m / 2)


def test_a_missing_column_is_named():
    with pytest.raises(InputError, match="no column"):
        measure_pairs(None)
    with pytest.raises(InputError, match="no column 'hx_i'"):
        measure_pairs({"x_i": [0]})


@pytest.mark.parametrize("name", ["edge-cases", "real-mixed-traffic", "real-sind-pedestrians"])
def test_reference_pairs(reference, name):
    pairs, expected = (
        pl.read_csv(lzma.decompress(path.read_bytes()), infer_schema_length=None)
        for part in ("pairs", "expected")
        for path in [reference / "cases/interactions" / name / f"{part}.csv.xz"]
    )
    found, ttc_s = measure_pairs(pairs), expected["exact_ttc"].cast(pl.Float64).to_numpy()
    np.testing.assert_allclose(found["ttc_s"], ttc_s, 1e-6)
    np.testing.assert_allclose(found["gap_m"], expected["exact_gap"], 0, 1e-6)
    drac = expected["peer_drac"].cast(pl.Float64).to_numpy()
    np.testing.assert_allclose(found["drac_mps2"], np.where(ttc_s > 0, drac, np.nan), 1e-6)


def crowd(seed):
    """Tracks with gaps, waits and changing sizes. Odd seeds keep to a grid, which makes ties."""
    random, frames = np.random.default_rng(seed), 45
    spans = np.sort(random.integers(0, frames, (7, 2)))
    frame = [np.arange(first, last + 1) for first, last in spans]
    frame = [own[(random.random(len(own)) < 0.9) | (own == own[0])] for own in frame]
    start = starts_of([len(own) for own in frame])
    track, count = np.repeat(np.arange(7), np.diff(start)), start[-1]
    velocity_mps = random.normal(0, 3, (7, 2))[track] + random.normal(0, 1, (count, 2))
    velocity_mps *= (random.random(7) < 0.7)[track, None]
    frame = np.concatenate(frame)
    position_m = random.uniform(-8, 8, (7, 2))[track] + velocity_mps * (frame[:, None] - 20) / 10
    yaw_rad = random.uniform(-4, 4, 7)[track] + frame * 0.03
    size_m = random.uniform(0.3, 5, (7, 3))
    own_m = size_m[track] * random.uniform(0.8, 1.2, (count, 3))
    if seed % 2:
        position_m, velocity_mps, size_m = position_m.round(), velocity_mps.round(), np.ceil(size_m)
        yaw_rad, own_m = 0 * yaw_rad, None
    names, kind = list("abcdefg"), np.zeros(7, np.uint8)
    motion = frame, position_m, yaw_rad, velocity_mps
    return Recording(
        "crowd",
        names,
        names,
        kind,
        size_m,
        start,
        np.arange(frames) * 100_000,
        *motion,
        None,
        own_m,
    )


def state_pairs(recording):
    return np.nonzero(recording.track[:, None] < recording.track)


def outlines(recording):
    pose = np.column_stack([recording.position_m, recording.yaw_rad])
    return box_corners(pose, recording.state_box_lwh_m()[:, :2])


def measured_one_by_one(recording):
    a, b = state_pairs(recording)
    a, b = (rows[recording.frame[a] == recording.frame[b]] for rows in (a, b))
    motion = recording.position_m, recording.velocity_mps, recording.yaw_rad
    boxes = np.column_stack([*motion, recording.state_box_lwh_m()[:, :2]])
    return a, b, measure_pairs(pairs_of(boxes[a].T, boxes[b].T))


@given(seeds)
@settings(max_examples=20)
def test_ttc_is_when_the_swept_box_first_touches(seed):
    recording = crowd(2 * seed)
    a, b, found = measured_one_by_one(recording)
    corners, ttc_s = outlines(recording), found["ttc_s"]
    moving = recording.velocity_mps[b] - recording.velocity_mps[a]

    def gap_by(time_s):
        swept = np.hstack([corners[b], corners[b] + (moving * time_s[:, None])[:, None]])
        hull = shapely.convex_hull(shapely.multipoints(swept))
        return shapely.distance(shapely.polygons(corners[a]), hull)

    np.testing.assert_allclose(found["gap_m"], gap_by(np.zeros(len(a))), 0, 1e-9)
    assert (gap_by(np.clip(ttc_s - 1e-6, 0, 1e4)) > 0).tolist() == (ttc_s > 0).tolist()
    assert not gap_by(np.clip(ttc_s + 1e-6, 0, 1e4))[ttc_s < 1e4].any()


@given(seeds, st.sampled_from([2.0, 5.0, math.inf]), st.sampled_from([None, 7, 21]))
def test_the_sweep_equals_a_table_of_all_pair_frames(seed, horizon_s, window_frames):
    recording, met = crowd(seed), {}
    a, b, found = measured_one_by_one(recording)
    for i, j, ttc_s, drac in zip(a, b, found["ttc_s"], found["drac_mps2"]):
        frame = recording.frame[i]
        key = frame // (window_frames or 99), recording.track[i], recording.track[j]
        if ttc_s <= horizon_s and ttc_s < math.inf:
            met.setdefault(key, []).append((ttc_s if ttc_s > 0 else math.inf, frame, drac))
    expected = []
    for (_, i, j), rows in sorted(met.items()):
        (ttc_s, frame, _), close = min(rows), [row[1] for row in rows if row[0] < 2]
        drac = max([0, *(row[2] for row in rows if row[0] < math.inf)])
        overlaps = sum(row[0] == math.inf for row in rows)
        ends = (close[0], close[-1]) if close else (-1, -1)
        expected.append([i, j, frame, ttc_s, drac, overlaps, len(close), *ends])
    swept = find_approaches(recording, horizon_s, 2.0, window_frames).merged(window_frames)
    found = np.transpose(list(vars(swept).values()))
    np.testing.assert_allclose(found, np.reshape(expected, (-1, 9)), 1e-9)


@given(seeds, st.sampled_from([0.0, 0.3, 2.0, math.inf]))
@settings(max_examples=40)
def test_pet_equals_trying_every_two_states(seed, horizon_s):
    recording, expected = crowd(seed), {}
    boxes, frame, track = shapely.polygons(outlines(recording)), recording.frame, recording.track
    for a, b in shapely.STRtree(boxes).query(boxes, "intersects").T:
        key, now = (track[a], track[b]), (abs(frame[a] - frame[b]) / 10, min(frame[a], frame[b]))
        if key[0] < key[1] and now[0] <= horizon_s:
            expected[key] = min(expected.get(key, now), now)
    found = find_encroachments(recording, horizon_s)
    rows = zip(found.first_state, found.second_state, found.pet_s)
    assert {tuple(sorted(track[[a, b]])): (pet, frame[a]) for a, b, pet in rows} == expected


@given(seeds)
@settings(max_examples=20)
def test_the_census_equals_counting_each_window(seed):
    recording = crowd(seed)
    census = take_census(recording, 11, np.arange(7) % 2, 2)
    assert len(census.pairs) == 4
    for window in range(4):
        rows = np.flatnonzero(recording.frame // 11 == window)
        track, frame = recording.track, recording.frame
        together = [
            (track[a], track[b]) for a, b in itertools.combinations(rows, 2) if frame[a] == frame[b]
        ]
        area_m2 = np.ptp(recording.position_m[rows], axis=0).prod() if len(rows) else 0
        assert census.agents[window].tolist() == [
            sum(each % 2 == parity for each in set(track[rows])) for parity in (0, 1)
        ]
        assert (census.pair_frames[window], census.pairs[window], census.area_m2[window]) == (
            len(together),
            len(set(together)),
            area_m2,
        )


@pytest.mark.parametrize(
    ("way", "pet_s", "angle_deg", "kind"),
    [
        # The first car's tail is at x = 50.5 at 5.2 s, and this one's nose at y = -1 at 6.7 s.
        ([(0, 49.7, -69.8), (10, 49.7, 30.2)], 1.5, 90, "crossing"),
        ([(2, 0.5, 0), (10, 80.5, 0)], 1.6, 0, "following"),
        ([(11, 101, 0), (15, 61, 0)], 1.0, 180, "opposing"),
    ],
)
def test_pet_worked_by_hand(way, pet_s, angle_deg, kind):
    recording = recording_of(User("car", way), User("car", [(0, 0, 0), (10, 100, 0)]))
    found = find_encroachments(recording, 5.0)
    assert (found.pet_s.tolist(), found.angle_deg.tolist()) == ([pet_s], [angle_deg])
    assert (PET_KINDS[found.kind[0]], recording.track[found.first_state[0]]) == (kind, 1)


def test_reference_pet(reference):
    folder = reference / "data/scenarionet/waymo"
    (scene,) = open_recordings(next(folder.glob("*2a1e44d405a6833f.pkl")))
    scene = road_users(scene.window(0, 81))
    found = find_encroachments(scene, 5.0)
    tracks = scene.track[[found.first_state, found.second_state]].T
    path = reference / "cases/interactions/scenario-statistics/expected_pet_2a1e44d405a6833f.csv"
    rows = list(csv.reader(path.read_text().splitlines()))[1:]
    assert {
        frozenset(scene.ids[track] for track in pair): pet for pair, pet in zip(tracks, found.pet_s)
    } == {frozenset(row[:2]): float(row[2]) for row in rows}


def test_too_many_at_once_are_refused():
    one = recording_of(User("car", [(0, 0, 0), (0.1, 0, 0)]))
    rows, tracks = np.zeros(5001, np.int64), np.arange(5002)
    many = replace(
        one,
        kind=one.kind[rows],
        size_lwh_m=one.size_lwh_m[rows],
        track_start=tracks,
        **{name: getattr(one, name)[rows] for name in ("frame", "position_m", "velocity_mps")},
        yaw_rad=one.yaw_rad[rows],
    )
    with refused_quickly("5,001 road users at once"):
        find_approaches(many, 5.0, 2.0)
