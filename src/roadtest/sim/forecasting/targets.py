"""Whom to forecast, and from when."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from roadtest.base.arrays import I64, ranges
from roadtest.base.errors import InputError, check_choice
from roadtest.model.recording import Recording
from roadtest.model.resampling import STEP_US, resample
from roadtest.model.scenario import KINDS

Rule = Literal["dataset", "unitraj", "moving"]

ROAD_USERS = ("vehicle", "pedestrian", "bicycle")
TOO_SHORT = "recordings shorter than history and future"
_LEAST_TRAVEL_M = 2.0
_UNITRAJ_PAST, _UNITRAJ_FUTURE = 20, 60
_WINDOW, _LONGEST_SCENARIO = 91, 300  # Steps.


@dataclass(frozen=True)
class Choice:
    """A rule for targets.

    `dataset` takes those that the dataset names, at its own current step, and else goes as
    `moving`. `moving` takes a window every `stride_s`, and in it each road user that is seen now
    and for half of the window, but no vehicle that travels under 2 m. `unitraj` is UniTraj's rule.
    """

    rule: Rule = "dataset"
    kinds: tuple[str, ...] = ROAD_USERS
    stride_s: float = 1.0

    def __post_init__(self) -> None:
        check_choice("The rule for targets", self.rule, Rule)
        if not self.kinds or not set(self.kinds) <= set(KINDS):
            raise InputError(f"kinds is {self.kinds!r}. Give some of {', '.join(KINDS)}.")
        if not 0.1 <= self.stride_s <= 1e6:
            raise InputError(f"stride_s is {self.stride_s}. Give 0.1 to 1,000,000 seconds.")


@dataclass(frozen=True, eq=False)
class Targets:
    """B tracks of a recording, each at a frame in which it has a state."""

    recording: Recording  # As `on_clock` gives it.
    track: I64  # (B,)
    frame: I64  # (B,)
    future_steps: I64 | None = None  # (B,) where the rule hides the later ones
    left_out: Counter[str] | None = None  # By reason.

    def __len__(self) -> int:
        return len(self.track)


def on_clock(recording: Recording) -> Recording:
    """At 10 Hz, unless it is slower.

    A slower one keeps its frames, since a state between two would give the later one away. For
    the same reason its velocities become those of the step before.
    """
    if recording.nominal_step_us == STEP_US or len(recording.frame_us) < 2:
        return recording
    if np.median(np.diff(recording.frame_us)) < 1.2 * STEP_US:
        return resample(recording)
    velocity_mps = np.zeros_like(recording.position_m)
    later = np.flatnonzero(np.diff(recording.track) == 0) + 1
    step_m, time_us = recording.position_m[later], recording.time_us
    step_m -= recording.position_m[later - 1]
    velocity_mps[later] = step_m / (time_us[later] - time_us[later - 1])[:, None] * 1e6
    return replace(recording, velocity_mps=velocity_mps)


def clock_us(recording: Recording) -> I64:
    """(F,) since the first frame, without the jitter of a clock that is meant to be even."""
    if recording.nominal_step_us == STEP_US:
        return np.arange(len(recording.frame_us)) * STEP_US
    since_us: I64 = recording.frame_us - recording.frame_us[:1]
    return since_us


def choose_targets(
    recording: Recording, choice: Choice, history_steps: int = 21, future_steps: int = 60
) -> Targets:
    """In order of time."""
    recording = on_clock(recording)
    focus, hidden = recording.focus, None
    named = focus.to_predict if focus is not None else np.empty(0, np.int64)
    if not len(recording.frame):
        return Targets(recording, named[:0], named[:0])
    if choice.rule == "unitraj":
        track, frame, hidden = _as_unitraj(recording, named)
    elif choice.rule == "dataset" and focus is not None and len(named):
        track, frame = named, np.full(len(named), focus.current_frame)
    else:
        track, frame = _moving(recording, choice.stride_s, history_steps - 1, future_steps)
        if (
            not len(track)
            and clock_us(recording)[-1] < (history_steps + future_steps - 1) * STEP_US
        ):
            return Targets(recording, track, frame, None, Counter({TOO_SHORT: 1}))
    tests = {
        "of another class": np.array([kind in choice.kinds for kind in KINDS])[
            recording.kind[track]
        ],
        "not seen at the current step": (frame >= 0) & (recording.states_at(track, frame) >= 0),
    }
    if hidden is not None:  # UniTraj stops with an error on these.
        clock = clock_us(recording)
        begin, end = (
            _rows_after(recording, track, clock[frame] + steps * STEP_US) for steps in (1, hidden)
        )
        tests["not seen after the first step of the future"] = end > begin
    kept, left_out = np.ones(len(track), np.bool_), Counter[str]()
    for reason, passed in tests.items():
        left_out[reason] = int((kept & ~passed).sum())
        kept &= passed
    hidden = None if hidden is None else hidden[kept]
    return Targets(recording, track[kept], frame[kept], hidden, +left_out)


def _as_unitraj(recording: Recording, named: I64) -> tuple[I64, I64, I64]:
    """UniTraj takes one window of a scenario. A long recording is first cut into scenarios."""
    clock = clock_us(recording)
    steps = round(clock[-1] / STEP_US) + 1
    cut = steps > _LONGEST_SCENARIO and not len(named)
    length = _WINDOW if cut else steps
    begin = np.arange(steps // length) * length
    # A short scenario is padded in front.
    now = begin + min(_UNITRAJ_PAST, length - 1 - _UNITRAJ_FUTURE)
    frames = np.where(now < 0, -1, _nearest(clock, now * STEP_US))
    if len(named):
        return named, np.full(len(named), frames[0]), np.full(len(named), _UNITRAJ_FUTURE)
    track, frame = _filtered(recording, frames, begin * STEP_US, length)
    return track, frame, np.full(len(track), _UNITRAJ_FUTURE - 1)  # Its filter hides the last step.


def _moving(recording: Recording, stride_s: float, past: int, future: int) -> tuple[I64, I64]:
    clock = clock_us(recording)
    last_us = clock[-1] - future * STEP_US + STEP_US // 2
    now_us = np.arange(past * STEP_US, last_us, round(stride_s * 1e6))
    frames = np.unique(_nearest(clock, now_us))
    return _filtered(recording, frames, clock[frames] - past * STEP_US, past + 1 + future)


def _filtered(recording: Recording, frames: I64, begin_us: I64, steps: int) -> tuple[I64, I64]:
    """The tracks that UniTraj's filter keeps in windows with these current frames and starts."""
    track, window = _present(recording, frames)
    edges_us = begin_us - STEP_US // 2, begin_us + steps * STEP_US - STEP_US // 2
    since, until = np.searchsorted(clock_us(recording), edges_us)[:, window]
    first, end = recording.rows_from(track, since), recording.rows_from(track, until)
    x_m, y_m = np.diff(recording.position_m, axis=0).T
    station_m = np.append(0, np.cumsum(np.sqrt(x_m * x_m + y_m * y_m)))
    travels, kind = station_m[end - 1] - station_m[first] >= _LEAST_TRAVEL_M, recording.kind[track]
    kept = (2 * (end - first) >= until - since) & (kind < len(ROAD_USERS))
    kept &= travels | (kind != KINDS.index("vehicle"))
    return track[kept], frames[window[kept]]


def _nearest(clock: I64, time_us: I64) -> I64:
    return np.searchsorted((clock[1:] + clock[:-1]) // 2, time_us)


def _present(recording: Recording, frames: I64) -> tuple[I64, I64]:
    """Each track and each of the ascending frames in which it has a state, by frame."""
    start, frame = recording.track_start, recording.frame
    track, window = ranges(
        np.searchsorted(frames, frame[start[:-1]]),
        np.searchsorted(frames, frame[start[1:] - 1], "right"),
    )
    seen = np.flatnonzero(recording.states_at(track, frames[window]) >= 0)
    seen = seen[np.argsort(window[seen], kind="stable")]
    return track[seen], window[seen]


def _rows_after(recording: Recording, track: I64, time_us: I64) -> I64:
    """The row of each track's first state after a time, or else the end of its rows."""
    return recording.rows_from(track, np.searchsorted(clock_us(recording), time_us, "right"))
