"""Windows and resampling, worked by hand, and what must hold for every reader on real files."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from support import dump, load

import roadtest
from roadtest.audit.conformance import conformance
from roadtest.base.arrays import starts_of
from roadtest.formats.tracks.recordings import open_recordings
from roadtest.geometry.rotations import angle_between
from roadtest.model.recording import Focus, Recording
from roadtest.model.resampling import resample

REAL = [
    "av2-forecasting",
    "av2-sensor",
    "gpudrive",
    "interaction",
    "lyft-level5",
    "nuscenes-keyframe",
    "nuscenes-mini-train",
    "nuscenes-mini-val",
    "scenarionet",
    "sind/Chongqing",
    "sind/Xi'an",
    "t4-sample",
    "waymo-motion",
]


def made(frame_ms, *tracks):
    """Each track is its frames. x is the time in milliseconds, and y is the track."""
    frame, counts = np.concatenate(tracks), [len(track) for track in tracks]
    frame_us = np.round(1000 * np.array(frame_ms)).astype(np.int64)
    position_m = np.column_stack([frame_us[frame] / 1000, np.repeat(range(len(tracks)), counts)])
    names, sizes_m = list("abcdef"[: len(tracks)]), np.ones((len(tracks), 3))
    kind, yaw_rad = np.zeros(len(tracks), np.uint8), np.zeros(len(frame))
    start, velocity_mps = starts_of(counts), 2 * position_m
    return Recording(
        "made",
        names,
        names,
        kind,
        sizes_m,
        start,
        frame_us,
        frame,
        position_m,
        yaw_rad,
        velocity_mps,
    )


def frames_of(recording):
    frames = np.split(recording.frame, recording.track_start[1:-1])
    return {id: own.tolist() for id, own in zip(recording.ids, frames)}


def test_a_window_renumbers_frames_tracks_the_ego_and_the_focus():
    focus = Focus(3, np.array([0, 2]), np.array([1, 2]), np.array([1]))
    whole = replace(made(range(0, 600, 100), [0, 1], [1, 2, 4, 5], [3]), ego_track=2, focus=focus)
    found = whole.window(2, 3)
    assert frames_of(found) == {"b": [0, 2], "c": [1]}
    assert (found.frame_us.tolist(), found.ego_track) == ([200_000, 300_000, 400_000], 1)
    assert found.position_m.tolist() == [[200, 1], [400, 1], [300, 2]]
    assert (found.focus.current_frame, found.focus.to_predict.tolist()) == (1, [1])
    assert (found.focus.difficulty.tolist(), found.focus.of_interest.tolist()) == ([2], [0])
    np.testing.assert_array_equal(
        found.dense(found.yaw_rad), [[0, np.nan], [np.nan, 0], [0, np.nan]]
    )
    last = whole.window(5, 10)
    assert (frames_of(last), last.ego_track, last.focus) == ({"b": [0]}, None, None)
    assert len(whole.window(9, 2).frame) == 0


def test_resampling_is_by_true_time_and_stays_within_each_track():
    # 25 Hz. b lies between two new frames, and c misses the frames from 160 to 240 ms.
    found = resample(made(range(0, 440, 40), range(1, 9), [3, 4], [0, 1, 2, 3, 7, 8, 9, 10]))
    assert found.frame_us.tolist() == [0, 100_000, 200_000, 300_000, 400_000]
    assert frames_of(found) == {"a": [1, 2, 3], "c": [0, 1, 3, 4]}
    np.testing.assert_allclose(found.position_m[:, 0], [100, 200, 300, 0, 100, 300, 400])
    np.testing.assert_allclose(found.velocity_mps, 2 * found.position_m)


def test_resampling_turns_the_short_way_and_keeps_its_input():
    slow = replace(made([0, 400], [0, 1]), yaw_rad=np.radians([170.0, -170.0]))
    turn_rad = angle_between(resample(slow).yaw_rad, np.radians([170, 175, 180, -175, -170]))
    assert turn_rad.max() < 1e-12
    assert slow.yaw_rad.tolist() == np.radians([170.0, -170.0]).tolist()


def test_a_rate_near_ten_hertz_is_resampled_unless_it_is_only_jitter():
    sind = made(np.arange(2001) * 100.1, range(2001))
    assert resample(sind).position_m[[1000, -1], 0] == pytest.approx([100_000, 200_200])
    jittery = replace(made([0, 101, 199], range(3)), nominal_step_us=100_000)
    assert resample(jittery) is jittery


def test_a_track_that_is_logged_more_slowly_than_the_others_has_no_gaps():
    found = resample(made(range(0, 650, 50), range(13), [0, 6, 12]))
    assert frames_of(found)["b"] == list(range(7))


def test_scenes_of_tables_are_recordings_with_their_ego(town):
    store, recordings = roadtest.open(town[0]), list(open_recordings(town[0]))
    assert [each.name for each in recordings] == store.texts("scene", "name")
    boxes = store.count("sample_annotation") + store.count("sample")
    assert sum(len(each.frame) for each in recordings) == boxes
    for recording in recordings:
        assert recording.ids[recording.ego_track] == "ego"
        assert_conforms(recording)


def test_an_ego_pose_that_is_not_finite_is_refused(own_town):
    (path,) = own_town[0].glob("*/ego_pose.json")
    dump([{**pose, "rotation": [np.nan] * 4} for pose in load(path)], path)
    with pytest.raises(roadtest.InputError, match=r"ego_pose\.json, frame 0"):
        list(open_recordings(own_town[0]))


@pytest.mark.parametrize("folder", REAL)
def test_real_recordings_conform(folder, reference):
    recordings = pickle.loads(pickle.dumps(open_recordings(reference / "data" / folder)))
    for recording in recordings:
        numbers = (recording.position_m, recording.velocity_mps, recording.yaw_rad)
        assert {values.dtype for values in numbers} == {np.dtype(np.float64)}
        if folder == "t4-sample":  # Its makers' fixture, whose boxes and map are arbitrary.
            assert next(conformance(recording))[:2] == ("malformed", True)
        else:
            assert_conforms(recording)


def assert_conforms(recording):
    """Speeds agree with positions, headings with motion, and moving vehicles lie on the road."""
    holds = {check: held for check, held, _ in conformance(recording)}
    assert all(holds.values()), (recording, holds)
    if len(recording.frame_us) > 1:
        assert "heading-disagrees" in holds
        assert ("off-the-map" in holds) == (recording.road_map is not None)
