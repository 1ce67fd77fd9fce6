"""A log of road users, grouped by track."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from roadtest.base.arrays import F64, I32, I64, U8, Array, group_of_rows, ranges, starts_of
from roadtest.model.lights import Lights
from roadtest.model.road_map import RoadMap

# Length, width and height for each of `KINDS`, where a dataset gives none.
USUAL_SIZES_M = np.array(
    [
        (4.5, 1.8, 1.5),
        (0.5, 0.5, 1.7),
        (1.8, 0.6, 1.5),
        (0.4, 0.4, 0.8),
        (0.5, 2.0, 1.0),
        (0.5, 0.5, 1.5),
        (1.0, 1.0, 1.0),
    ]
)


@dataclass(frozen=True, eq=False)
class Focus:
    """What a dataset of short scenarios asks of a forecaster."""

    current_frame: int
    to_predict: I64  # Tracks,
    difficulty: I64  # and for each Waymo's level, or 0.
    of_interest: I64  # Tracks.

    def renumbered(self, new_track: I64) -> Focus:
        """Those that become -1 go."""
        predicted, interesting = new_track[self.to_predict], new_track[self.of_interest]
        kept = predicted >= 0
        return Focus(
            self.current_frame,
            predicted[kept],
            self.difficulty[kept],
            interesting[interesting >= 0],
        )


@dataclass(frozen=True, eq=False)
class Recording:
    """N states of K tracks at F frames, in the map frame. What the source does not tell is None.

    Each track has at least one state. Its states are in order of time, and it may skip frames.
    """

    name: str
    ids: Sequence[str]  # (K,) as the source spells them
    labels: Sequence[str]  # (K,) the source's own classes
    kind: U8  # (K,) into `KINDS`
    size_lwh_m: F64  # (K, 3) NaN where the source has none
    track_start: I64  # (K + 1,)
    frame_us: I64  # (F,) ascending
    frame: I64  # (N,) into `frame_us`
    position_m: F64  # (N, 2) the middle of the box
    yaw_rad: F64  # (N,)
    velocity_mps: F64  # (N, 2)
    z_m: F64 | None = None  # (N,)
    state_size_lwh_m: F64 | None = None  # (N, 3) only where sizes change from state to state
    ego_track: int | None = None
    place: str | None = None  # Recordings of one place share its frame.
    road_map: RoadMap | None = None
    lights: Lights | None = None
    focus: Focus | None = None
    nominal_step_us: int | None = None  # Where frames are meant to be even, but a clock jitters.
    cautions: tuple[str, ...] = ()  # What its reader warned of.

    def __repr__(self) -> str:
        return f"<Recording {self.name}: {len(self.ids):,} tracks, {len(self.frame_us):,} frames>"

    @property
    def time_us(self) -> I64:
        """(N,)"""
        return self.frame_us[self.frame]

    @cached_property
    def track(self) -> I32:
        """(N,) the track of each state."""
        return group_of_rows(self.track_start)

    @cached_property
    def box_lwh_m(self) -> F64:
        """(K, 3) sizes, with the usual one of the kind where the source has none."""
        return np.where(np.isnan(self.size_lwh_m), USUAL_SIZES_M[self.kind], self.size_lwh_m)

    def state_box_lwh_m(self, rows: I64 | slice = slice(None)) -> F64:
        """(N, 3) the same for each state, or for some."""
        of_track, own = self.box_lwh_m[self.track[rows]], self.state_size_lwh_m
        return of_track if own is None else np.where(np.isnan(own[rows]), of_track, own[rows])

    @cached_property
    def usual_step_us(self) -> float:
        """From one state of a track to its next, or 0 if none has two."""
        rows = np.flatnonzero(self.track[1:] == self.track[:-1])[:: 1 + len(self.track) // 10_000]
        before_us, after_us = self.frame_us[self.frame[np.array([rows, rows + 1])]]
        return float(np.median(after_us - before_us)) if len(rows) else 0.0

    def is_consistent(self) -> bool:
        """Whether the arrays fit one another, as kernels rely on. Those of a reader always do."""
        tracks, states, start = len(self.ids), len(self.frame), self.track_start
        whole = self.kind, start, self.frame, self.frame_us
        shapes = [
            *zip(whole, [(tracks,), (tracks + 1,), (states,), (len(self.frame_us),)]),
            *zip((self.position_m, self.velocity_mps), [(states, 2)] * 2),
            *zip((self.yaw_rad, self.size_lwh_m), [(states,), (tracks, 3)]),
            *([(self.state_size_lwh_m, (states, 3))] if self.state_size_lwh_m is not None else []),
        ]
        return bool(
            all(getattr(values, "shape", None) == shape for values, shape in shapes)
            and all(values.dtype.kind in "iu" for values in whole)
            and (len(self.labels), start[0], start[-1]) == (tracks, 0, states)
            and ((self.kind >= 0) & (self.kind < len(USUAL_SIZES_M))).all()
            and ((self.frame >= 0) & (self.frame < len(self.frame_us))).all()
            and all((each[1:] > each[:-1]).all() for each in (start, self.frame_us))
            and (self._order[1:] > self._order[:-1]).all()
        )

    def dense(self, values: Array, absent: float = np.nan) -> Array:
        """(N, ...) values as (F, K, ...). It is meant for windows: a whole log is too sparse."""
        shape = len(self.frame_us), len(self.ids), *values.shape[1:]
        table = np.full(shape, absent, values.dtype)
        table[self.frame, self.track] = values
        return table

    def states_at(self, track: Array, frame: Array) -> I64:
        """The row of each track at each frame, or -1 where it has none."""
        wanted = track.astype(np.int64) * len(self.frame_us) + frame
        rows = np.minimum(np.searchsorted(self._order, wanted), len(self.frame) - 1)
        return np.where(self._order[rows] == wanted, rows, -1)

    def rows_from(self, track: Array, frame: Array) -> I64:
        """Each track's first row at or after a frame of 0 to F, or else the end of its rows."""
        return np.searchsorted(self._order, track.astype(np.int64) * len(self.frame_us) + frame)

    def window(self, first: int, count: int) -> Recording:
        """Those frames, and the tracks that are in them, in time that follows their size."""
        last = min(max(first + count, 0), len(self.frame_us))
        first = min(max(first, 0), last)
        appears, leaves = self._lifetimes
        base = np.flatnonzero((appears < last) & (leaves >= first)) * len(self.frame_us)
        begin, end = np.searchsorted(self._order, [base + first, base + last])
        _, rows = ranges(begin, end)
        part = self.of_states(rows)
        focus = part.focus
        if focus is not None:
            inside = first <= focus.current_frame < last
            focus = replace(focus, current_frame=focus.current_frame - first) if inside else None
        frame_us = self.frame_us[first:last]
        return replace(part, frame_us=frame_us, frame=part.frame - first, focus=focus)

    def of_states(self, rows: I64) -> Recording:
        """Only these states, given in ascending order. Tracks that are left empty go."""
        sizes_m = self.state_size_lwh_m
        return replace(
            self,
            track_start=starts_of(np.bincount(self.track[rows], minlength=len(self.ids))),
            frame=self.frame[rows],
            position_m=self.position_m.take(rows, axis=0),
            yaw_rad=self.yaw_rad[rows],
            velocity_mps=self.velocity_mps.take(rows, axis=0),
            z_m=None if self.z_m is None else self.z_m[rows],
            state_size_lwh_m=None if sizes_m is None else sizes_m.take(rows, axis=0),
        ).without_empty_tracks()

    def without_empty_tracks(self) -> Recording:
        counts = np.diff(self.track_start)
        if counts.all():
            return self
        kept = np.flatnonzero(counts)
        renumbered = np.where(counts > 0, np.cumsum(counts > 0) - 1, -1)
        ego = self.ego_track
        return replace(
            self,
            ids=[self.ids[track] for track in kept.tolist()],
            labels=[self.labels[track] for track in kept.tolist()],
            kind=self.kind[kept],
            size_lwh_m=self.size_lwh_m[kept],
            track_start=starts_of(counts[kept]),
            ego_track=int(renumbered[ego]) if ego is not None and counts[ego] else None,
            focus=self.focus and self.focus.renumbered(renumbered),
        )

    @cached_property
    def _lifetimes(self) -> tuple[I64, I64]:
        return self.frame[self.track_start[:-1]], self.frame[self.track_start[1:] - 1]

    @cached_property
    def _order(self) -> I64:
        return self.track.astype(np.int64) * len(self.frame_us) + self.frame
