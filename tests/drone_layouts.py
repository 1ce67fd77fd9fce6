"""One motion, written in four layouts by the formats' definitions and without our writers."""

import csv
import math
from collections import namedtuple

import numpy as np

from roadtest.formats.tracks.recordings import open_recordings

State = namedtuple("State", "id frame label x y yaw vx vy length width")
RATE = 30


def small_motion():
    """A car on a circle, a truck that backs up, and a pedestrian who comes late."""
    states = []
    for frame in range(13):
        t = frame / RATE
        cos, sin = math.cos(2 + t), math.sin(2 + t)
        yaw = 2 + t + math.pi / 2 - 2 * math.pi
        states.append(State(2, frame, "car", 9 * cos, 9 * sin, yaw, -9 * sin, 9 * cos, 4.5, 1.75))
        states.append(State(10, frame, "truck", 20.5 - t, -3.25, 0.0, -1.0, 0.0, 8.0, 2.5))
        if frame >= 3:
            states.append(State(7, frame, "pedestrian", 1.5, t, math.pi / 2, 0.0, 1.0, 0.0, 0.0))
    return sorted(states)


def save(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([header.split(), *rows])
    return path


def by_track(states):
    tracks = {}
    for state in states:
        tracks.setdefault(state.id, []).append(state)
    return [(own[0], len(own)) for own in tracks.values()]


def levelx(states, root, data="data", number="00", origin=(298000.0, 2744000.0)):
    save(
        root / data / f"{number}_recordingMeta.csv",
        "recordingId locationId frameRate xUtmOrigin yUtmOrigin",
        [(0, 3, "30.00000", *origin)],
    )
    save(
        root / data / f"{number}_tracksMeta.csv",
        "trackId numFrames width length class",
        [(s.id, count, s.width, s.length, s.label) for s, count in by_track(states)],
    )
    return save(
        root / data / f"{number}_tracks.csv",
        "trackId frame xCenter yCenter heading laneletId xVelocity yVelocity lonVelocity",
        [(*s[:2], s.x, s.y, math.degrees(s.yaw) % 360, "4;5", s.vx, s.vy, 0) for s in states],
    )


def highd(states, root, markings=("", "")):
    states = [s for s in states if s.label in ("car", "truck")]
    save(
        root / "data/01_recordingMeta.csv",
        "id frameRate speedLimit upperLaneMarkings lowerLaneMarkings",
        [(1, RATE, 33.33, *markings)],
    )
    save(
        root / "data/01_tracksMeta.csv",
        "id numFrames class drivingDirection",
        [(s.id, n, s.label.title(), 2 if math.cos(s.yaw) > 0 else 1) for s, n in by_track(states)],
    )
    return save(
        root / "data/01_tracks.csv",
        "frame id x y width height xVelocity yVelocity",
        [
            (s.frame + 1, s.id, s.x - s.length / 2, -s.y - s.width / 2, *s[-2:], s.vx, -s.vy)
            for s in states
        ],
    )


def _stamped(states, first_frame, step_ms, vehicles, walkers, yaw):
    columns = "track_id frame_id timestamp_ms agent_type x y vx vy"
    rows = {True: [], False: []}
    for s in (s for s in states if s.frame % 3 == 0):
        frame, walks = s.frame // 3 + first_frame, s.label == "pedestrian"
        row = (f"P{s.id}" if walks else s.id, frame, frame * step_ms, s.label, s.x, s.y, s.vx, s.vy)
        rows[walks].append(row if walks else (*row, s.yaw, s.length, s.width, 9))
    save(walkers, columns, rows[True])
    return save(vehicles, f"{columns} {yaw} length width heading_rad", rows[False])


def sind(states, root):
    files = (root / f"City/8_2_1/{who}_smoothed_tracks.csv" for who in ("Veh", "Ped"))
    return _stamped(states, 0, 3000 / 29.97, *files, "yaw_rad")


def interaction(states, root):
    folder = root / "recorded_trackfiles/Site"
    files = (folder / f"{who}_tracks_000.csv" for who in ("vehicle", "pedestrian"))
    return _stamped(states, 1, 100, *files, "psi_rad")


def only(path, **options):
    [recording] = open_recordings(path, **options)
    return recording


def assert_equal_recordings(found, expected, tolerance=0.0):
    assert (list(found.ids), list(found.labels)) == (list(expected.ids), list(expected.labels))
    for field in ("track_start", "frame", "frame_us"):
        np.testing.assert_array_equal(getattr(found, field), getattr(expected, field), field)
    for field in ("position_m", "velocity_mps", "yaw_rad", "size_lwh_m"):
        np.testing.assert_allclose(getattr(found, field), getattr(expected, field), 0, tolerance)
