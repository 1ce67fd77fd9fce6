"""A recording at other times."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from roadtest.base.arrays import F64, I64, Mask, ranges
from roadtest.base.errors import InputError
from roadtest.geometry.plane import wrapped
from roadtest.model.recording import Recording

STEP_US, STEP_S = 100_000, 0.1
GAP = 1.75  # Of the usual step: one missed frame is a gap, and jitter is not.
SLOWEST_US = 1_000_000
_MOST_FRAMES, _MOST_NEW_STATES = 10_000_000, 50_000_000


def resample(recording: Recording, step_us: int = STEP_US) -> Recording:
    """Even frames from the first on, by true time. One that has that rate is left as it is."""
    frame_us = recording.frame_us
    if recording.nominal_step_us == step_us or not len(frame_us):
        return recording
    if frame_us[-1] - frame_us[0] >= _MOST_FRAMES * step_us:
        raise InputError(
            f"{recording.name} spans {(frame_us[-1] - frame_us[0]) / 3.6e9:,.0f} hours, over the "
            f"limit of {_MOST_FRAMES:,} even frames. Check its times, or split it."
        )
    even_us = np.arange(frame_us[0], frame_us[-1] + 1, step_us)
    if not np.array_equal(even_us, frame_us):
        recording = at_times(recording, even_us)
    return replace(recording, nominal_step_us=step_us)


def at_times(recording: Recording, time_us: I64) -> Recording:
    """Linear between a track's states, never across a gap in it or past its ends."""
    frame, frame_us = recording.frame, recording.frame_us
    first = np.searchsorted(time_us, frame_us)[frame]
    counts = np.searchsorted(time_us, frame_us, "right")[frame] - first
    state_us = frame_us[frame]
    joined = _joined(recording, state_us)
    counts[:-1] = np.where(joined, np.diff(first), counts[:-1])
    if counts.sum() - len(frame) > _MOST_NEW_STATES:
        raise InputError(
            f"{recording.name}: resampling would add over the limit of {_MOST_NEW_STATES:,} "
            "states. Check its times and its frame rate, or split it."
        )
    rows, new_frame = ranges(first, first + counts)
    found = recording.of_states(rows)

    between = np.flatnonzero(time_us[new_frame] != state_us[rows])
    before = rows[between]
    share = (time_us[new_frame[between]] - state_us[before]) / np.diff(state_us)[before]

    def blend(new: F64, old: F64) -> None:
        new[between] += ((old[before + 1] - old[before]).T * share).T

    blend(found.position_m, recording.position_m)
    blend(found.velocity_mps, recording.velocity_mps)
    if found.z_m is not None and recording.z_m is not None:
        blend(found.z_m, recording.z_m)
    turn_rad = recording.yaw_rad[before + 1] - recording.yaw_rad[before]
    found.yaw_rad[between] += share * wrapped(turn_rad)
    focus = found.focus
    if focus is not None and len(time_us):
        nearest = np.abs(time_us - frame_us[focus.current_frame]).argmin()
        focus = replace(focus, current_frame=int(nearest))
    return replace(found, frame_us=time_us, frame=new_frame, focus=focus, nominal_step_us=None)


def _joined(recording: Recording, state_us: I64) -> Mask:
    """(N - 1,) whether the next state continues each one."""
    step_us, same = np.diff(state_us), np.diff(recording.track) == 0
    if not same.any():
        return np.zeros(len(same), np.bool_)
    joined: Mask = same & (step_us <= GAP * recording.usual_step_us)
    if (joined != same).any():  # Some tracks may be logged more slowly than most.
        own_us = np.append(np.where(same, step_us, SLOWEST_US), SLOWEST_US)
        own_us = np.minimum.reduceat(own_us, recording.track_start[:-1])
        joined[same & (step_us <= GAP * np.minimum(own_us, SLOWEST_US)[recording.track[1:]])] = 1
    return joined
