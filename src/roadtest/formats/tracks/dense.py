"""Short scenarios as their formats hold them: a row for every track at every step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I64, U8, Array, Mask, positions_in, starts_of
from roadtest.base.errors import InputError, shortened
from roadtest.formats.tracks.classes import kinds_of
from roadtest.model.lights import Light, Lights
from roadtest.model.recording import Focus, Recording
from roadtest.model.resampling import STEP_US
from roadtest.model.road_map import Links, RoadMap

FIELDS = ("x", "y", "z", "length", "width", "height", "heading", "velocity_x", "velocity_y")
XY, XYZ, Z, SIZE, YAW, VELOCITY = slice(0, 2), slice(0, 3), 2, slice(3, 6), 6, slice(7, 9)
STEPS, CURRENT_STEP = 91, 10
FARTHEST = 1e9  # Of any value in metres, radians or seconds.
_JITTER = 0.02


@dataclass(frozen=True, eq=False)
class Dense:
    """K tracks at T steps."""

    ids: Sequence[str]
    labels: Sequence[str]
    time_us: I64  # (T,)
    valid: Mask  # (K, T)
    states: F64  # (K, T, 9) `FIELDS`, or (N, 9) only the valid ones
    ego: int | None
    focus: Focus | None
    types: Sequence[str] | None = None  # The format's own classes, where the labels are not.

    def recording(
        self, where: str, name: str, road_map: RoadMap | None, lights: Lights | None
    ) -> Recording:
        """Checked, and without the tracks that are never valid. Errors begin with `where`."""
        rows, counts = np.flatnonzero(self.valid), self.valid.sum(axis=1)
        frame = rows - np.repeat(np.arange(len(counts)) * len(self.time_us), counts)
        fields = (self.states if self.states.ndim == 2 else self.states[self.valid]).T
        self._check(where, rows, fields)
        own_m = np.where(fields[SIZE] > 0, fields[SIZE], np.nan)
        size_m, varies = _median_sizes(own_m, rows, counts, len(self.time_us))
        late_us = self.time_us[1:] - self.time_us[:-1] - STEP_US
        even = np.abs(late_us).max(initial=0) < STEP_US / 2
        even = even and abs(late_us.sum()) <= _JITTER * STEP_US * len(self.time_us)
        whole = Recording(
            name=name,
            ids=self.ids,
            labels=self.labels,
            kind=kinds_of(self.types or self.labels),
            size_lwh_m=size_m,
            track_start=starts_of(counts),
            frame_us=self.time_us,
            frame=frame,
            position_m=np.column_stack(tuple(fields[XY])),
            yaw_rad=fields[YAW].copy(),
            velocity_mps=np.column_stack(tuple(fields[VELOCITY])),
            z_m=fields[Z].copy(),
            state_size_lwh_m=np.column_stack(tuple(own_m)) if varies else None,
            ego_track=self.ego,
            road_map=road_map,
            lights=lights,
            focus=self.focus,
            nominal_step_us=STEP_US if even else None,
        )
        return whole.without_empty_tracks()

    def _check(self, where: str, rows: I64, fields: F64) -> None:
        if not len(self.time_us) or (self.time_us[1:] <= self.time_us[:-1]).any():
            raise InputError(f"{where}: its timestamps are missing or do not ascend. Correct them.")
        if not (fields.min(initial=0) > -FARTHEST and fields.max(initial=0) < FARTHEST):
            bad = ~(np.abs(fields) < FARTHEST)
            bad[SIZE] &= ~np.isnan(fields[SIZE])
            for row, field in np.argwhere(bad.T)[:1]:
                track, step = divmod(int(rows[row]), len(self.time_us))
                raise InputError(
                    f"{where}: {FIELDS[field]} of track {shortened(self.ids[track])} is "
                    f"{fields[field, row]} at step {step}. Correct it, or mark the step invalid."
                )
        named = [] if self.ego is None else [self.ego]
        if self.focus is not None:
            named += self.focus.to_predict.tolist()
            if not 0 <= self.focus.current_frame < len(self.time_us):
                raise InputError(f"{where}: its current step is not one of its steps. Correct it.")
        if not all(0 <= index < len(self.ids) for index in named):
            raise InputError(
                f"{where}: its ego or a track to predict is not one of its tracks. Correct that."
            )


def _median_sizes(own_m: F64, rows: I64, counts: I64, steps: int) -> tuple[F64, bool]:
    """(K, 3) from (3, N) sizes with NaN, and whether any track's differ."""
    sizes_m, varies = np.full((len(counts), 3), np.nan), False
    track, first = np.arange(len(counts)), np.minimum(starts_of(counts)[:-1], len(rows) - 1)
    for axis, seen_m in enumerate(own_m if len(rows) else ()):
        sizes_m[:, axis] = seen_m[first]
        if not np.array_equal(seen_m.view(np.int64), seen_m[first].repeat(counts).view(np.int64)):
            all_m, varies = np.full((len(counts), steps), np.nan), True
            all_m.ravel()[rows] = seen_m
            all_m.sort()
            sizes_m[:, axis] = all_m[track, np.maximum((all_m > 0).sum(axis=1) - 1, 0) // 2]
    return sizes_m, varies


def microseconds(where: str, time_s: Array) -> I64:
    if not np.all(np.abs(time_s) < 10 * FARTHEST):
        raise InputError(f"{where}: its timestamps are not seconds. Correct them.")
    return np.rint(time_s.astype(np.float64) * 1e6).astype(np.int64)


def focus_of(
    ids: Sequence[str], current: int, to_predict: Sequence[tuple[int, int]], named: Sequence[str]
) -> Focus:
    """From pairs of track and difficulty, and the ids of the tracks of interest."""
    tracks, difficulty = np.array(to_predict, np.int64).reshape(-1, 2).T.copy()
    of_interest = positions_in(ids, named)
    return Focus(current, tracks, difficulty, of_interest[of_interest >= 0])


def lights_of(
    ids: Sequence[str],
    lanes: Sequence[Sequence[str]],
    stop_m: F64,
    time_us: I64,
    state: U8,
    road_map: RoadMap | None,
) -> Lights | None:
    """S lights with (T, S) states, each guarding the lanes of those ids."""
    if not ids:
        return None
    row = {name: index for index, name in enumerate(road_map.ids)} if road_map else {}
    guarded = Links.of_lists([[row[lane] for lane in some if lane in row] for some in lanes])
    stop_m = np.where(np.abs(stop_m) < FARTHEST, stop_m, np.nan)
    return Lights.of_frames(ids, guarded, stop_m, time_us, state)


def lights_by_lane(
    step: I64, lane: I64, code: I64, stop_m: F64, time_us: I64, road_map: RoadMap | None
) -> Lights | None:
    """From sightings, each with its step, the number of its lane and Waymo's code."""
    numbers, first, light = np.unique(lane, return_index=True, return_inverse=True)
    state = np.full((len(time_us), len(numbers)), Light.UNSEEN, np.uint8)
    state[step, light] = np.where((code >= 0) & (code < Light.UNSEEN), code, Light.UNKNOWN)
    ids = [str(number) for number in numbers.tolist()]
    return lights_of(ids, [[name] for name in ids], stop_m[first], time_us, state, road_map)
