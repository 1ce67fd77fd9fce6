"""Small recordings whose motion is known by construction."""

from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import starts_of
from roadtest.formats.tracks.classes import kinds_of
from roadtest.model.recording import Recording

SIZES_M = {"car": (4, 2), "truck": (4, 2), "motorcycle": (2, 0.6), "pedestrian": (0.5, 0.5)}


@dataclass
class User:
    """`way` is (time, x, y) points, joined by straight lines at constant speed."""

    label: str
    way: list


def recording_of(*users, rate_hz=10, name="made", **fields):
    """Ids are a, b, c... A user heads where it goes, and while it stands where it last went."""
    frames, positions, yaws, velocities = [], [], [], []
    for user in users:
        time_s, x, y = np.array(user.way, float).T
        frame = np.arange(round(time_s[0] * rate_hz), round(time_s[-1] * rate_hz) + 1)
        leg = np.clip(np.searchsorted(time_s, frame / rate_hz, "right") - 1, 0, len(x) - 2)
        vx, vy = np.diff([x, y]) / np.diff(time_s)
        moved = np.maximum.accumulate(np.where(np.hypot(vx, vy) > 0, np.arange(len(vx)), 0))
        frames.append(frame)
        positions.append(np.transpose([np.interp(frame / rate_hz, time_s, v) for v in (x, y)]))
        yaws.append(np.arctan2(vy, vx)[moved][leg])
        velocities.append(np.column_stack([vx, vy])[leg])
    labels, frame = [user.label for user in users], np.concatenate(frames)
    return Recording(
        name,
        [chr(ord("a") + at) for at in range(len(users))],
        labels,
        kinds_of(labels),
        np.array([(*SIZES_M.get(label, (1, 1)), 1.5) for label in labels], float),
        starts_of([len(each) for each in frames]),
        np.round(np.arange(frame.max() + 1) * 1e6 / rate_hz).astype(np.int64),
        frame,
        np.vstack(positions),
        np.concatenate(yaws),
        np.vstack(velocities),
        **fields,
    )


def ridden(*moves, speed_mps=5.0):
    """A way from the origin along +x. A move is (metres, degrees to the left), or seconds' wait."""
    way, heading_rad = [(0.0, 0.0, 0.0)], 0.0
    for move in moves:
        if not isinstance(move, tuple):
            way.append((way[-1][0] + move, *way[-1][1:]))
            continue
        steps = int(np.ceil(move[0] * 4))
        step_m, turn_rad = move[0] / steps, np.radians(move[1]) / steps
        for _ in range(steps):
            (time_s, x, y), course = way[-1], heading_rad + turn_rad / 2
            dx, dy = step_m * np.cos(course), step_m * np.sin(course)
            way.append((time_s + step_m / speed_mps, x + dx, y + dy))
            heading_rad += turn_rad
    return way
