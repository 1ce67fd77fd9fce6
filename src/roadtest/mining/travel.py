"""Tracks measured along their paths, so that waiting does not change their shape."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from roadtest.base.arrays import F64, I64, Mask
from roadtest.model.recording import Recording

MOVING_MPS = 0.3  # Below it, changes of place and heading are the tracker's noise.
_FLIP_RAD = np.pi / 4  # Nothing turns so far in 0.1 s: the box was drawn another way round.


class Travel:
    """Running sums over a recording at 10 Hz. Only differences within a track mean anything."""

    def __init__(self, recording: Recording) -> None:
        self.recording = recording
        vx, vy = recording.velocity_mps.T
        self.speed_mps: F64 = np.sqrt(vx * vx + vy * vy)
        self._counts = self.speed_mps > MOVING_MPS
        self._counts[recording.track_start[:-1]] = False

    @cached_property
    def station_m(self) -> F64:
        dx, dy = (np.diff(axis, prepend=axis[:1]) for axis in self.recording.position_m.T)
        return np.cumsum(np.sqrt(dx * dx + dy * dy) * self._counts)

    @cached_property
    def turned_rad(self) -> F64:
        step_rad = np.diff(self.recording.yaw_rad, prepend=0.0)
        step_rad -= 2 * np.pi * np.rint(step_rad / (2 * np.pi))
        return np.cumsum(step_rad * (self._counts & (np.abs(step_rad) < _FLIP_RAD)))

    def further(self, rows: I64, distance_m: float) -> I64:
        """The states so far along the path from those, or as far as the track goes."""
        start, track = self.recording.track_start, self.recording.track[rows]
        found = np.searchsorted(self.station_m, self.station_m[rows] + distance_m)
        return np.clip(found, start[track], start[track + 1] - 1)

    def marks(self, every_m: float, tracks: Mask) -> I64:
        """States of those tracks, about so far apart along their paths."""
        passed = np.diff(np.floor(self.station_m / every_m), prepend=0.0) > 0
        return np.flatnonzero(passed & tracks[self.recording.track])

    def runs(self, rows: I64, chosen: Mask) -> tuple[I64, I64]:
        """The first and last state of each unbroken run of chosen ones among `rows` of a track."""
        joined = chosen[1:] & chosen[:-1] & (np.diff(self.recording.track[rows]) == 0)
        first, last = chosen.copy(), chosen.copy()
        first[1:] &= ~joined
        last[:-1] &= ~joined
        return rows[first], rows[last]
