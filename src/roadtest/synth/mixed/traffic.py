"""Running the crossing, and keeping what happens as a `Recording`."""

from __future__ import annotations

import functools

import numpy as np

from roadtest.base.arrays import starts_of
from roadtest.base.errors import InputError
from roadtest.formats.tracks.classes import kinds_of
from roadtest.geometry.plane import wrapped
from roadtest.model.recording import Recording
from roadtest.synth.mixed import crossing
from roadtest.synth.mixed.driving import advance
from roadtest.synth.mixed.seeing import SEEN_FIELDS
from roadtest.synth.mixed.users import LABELS, RATE_HZ, arrivals
from roadtest.synth.mixed.ways import make_ways

_WARM_UP_S, _CHUNK_FRAMES, _MOST_AT_ONCE = 80, 300, 400
_LONGEST_S, _DENSEST = 7200, 2.0
_ways, _road_map = functools.cache(make_ways), functools.cache(crossing.crossing_map)


def make_mixed_traffic(
    seed: int = 0, seconds: float = 60.0, *, disciplined: bool = False, density: float = 1.0
) -> Recording:
    """Cars, trucks, buses, motorcycles, bicycles and pedestrians at 30 Hz, with map and lights.

    Motorcycles filter, overtake within a lane and make hook turns. With `disciplined` they keep to
    the middle of a lane and wait their turn, as cars do. `density` scales how many arrive.
    """
    if seed < 0 or not (1 <= seconds <= _LONGEST_S and 0 < density <= _DENSEST):
        raise InputError(
            f"The seed is {seed}, seconds {seconds} and density {density}. Give a seed of 0 or "
            f"more, 1 to {_LONGEST_S:,} seconds, and a density above 0 and up to {_DENSEST:g}."
        )
    # Each seed begins at another time in the lights' cycle.
    first = (_WARM_UP_S + seed * 29 % int(crossing.CYCLE_S)) * RATE_HZ
    frames = round(seconds * RATE_HZ)
    users = arrivals(seed, first + frames, density, disciplined)
    present, tally = np.empty(_MOST_AT_ONCE, np.int64), np.zeros(2, np.int64)
    seen, log = np.empty((_MOST_AT_ONCE, SEEN_FIELDS)), np.empty((_CHUNK_FRAMES * _MOST_AT_ONCE, 7))
    logs = []
    for begin in range(0, first + frames, _CHUNK_FRAMES):
        chunk = np.arange(begin, min(begin + _CHUNK_FRAMES, first + frames))
        rows = log[: advance(_ways(), users, present, tally, chunk, seen, log)]
        logs.append(rows[rows[:, 1] >= first])
    rows = np.concatenate(logs)
    user = rows[:, 0].astype(np.int64)
    # The few that could not avoid another were never there.
    kept = np.flatnonzero(users["touched"][user] == 0)
    rows = rows.take(kept[np.argsort(user[kept], kind="stable")], axis=0)
    counts = np.bincount(user[kept], minlength=len(users))
    users = users[counts > 0]
    labels = [LABELS[label] for label in users["label"]]
    frame_us = (np.arange(frames) * 1_000_000 + RATE_HZ // 2) // RATE_HZ
    return Recording(
        name=f"{'disciplined' if disciplined else 'mixed'}-{seed:04d}",
        ids=[str(track) for track in range(len(users))],
        labels=labels,
        kind=kinds_of(labels),
        size_lwh_m=np.column_stack([users["length_m"], users["width_m"], users["height_m"]]),
        track_start=starts_of(counts[counts > 0]),
        frame_us=frame_us,
        frame=rows[:, 1].astype(np.int64) - first,
        position_m=crossing.on_map(rows[:, 2:4]),
        yaw_rad=wrapped(rows[:, 4] + crossing.TURN_RAD),
        velocity_mps=crossing.turned(rows[:, 5:7]),
        place="crossing",
        road_map=_road_map(),
        lights=crossing.crossing_lights(frame_us, first / RATE_HZ),
    )
