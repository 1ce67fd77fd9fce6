"""Traffic lights over time."""

from __future__ import annotations

import enum
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I64, U8, starts_of
from roadtest.model.road_map import Links


class Light(enum.IntEnum):
    """The values are Waymo's, but for the last."""

    UNKNOWN = 0
    ARROW_STOP = 1
    ARROW_CAUTION = 2
    ARROW_GO = 3
    STOP = 4
    CAUTION = 5
    GO = 6
    FLASHING_STOP = 7
    FLASHING_CAUTION = 8
    UNSEEN = 9  # The source says nothing of the light at that time.


RED = (Light.ARROW_STOP, Light.STOP)
GREEN = (Light.ARROW_GO, Light.GO)


@dataclass(frozen=True, eq=False)
class Lights:
    """S lights, each with the times at which it changes."""

    ids: Sequence[str]  # (S,) Where a source lists lights by lane, the lane's id.
    lanes: Links  # The areas of the map that each one guards the entry of. There may be none.
    stop_m: F64  # (S, 3) where to stop, or NaN
    change_start: I64  # (S + 1,)
    time_us: I64  # (C,) ascending within each light
    state: U8  # (C,) `Light`

    @staticmethod
    def of_frames(ids: Sequence[str], lanes: Links, stop_m: F64, time_us: I64, state: U8) -> Lights:
        """From (T, S) states at T times."""
        changed = np.ones(state.shape, np.bool_)
        changed[1:] = state[1:] != state[:-1]
        light, frame = np.nonzero(changed.T)
        start = starts_of(changed.sum(axis=0))
        return Lights(ids, lanes, stop_m, start, time_us[frame], state[frame, light])

    def at(self, time_us: I64) -> U8:
        """(T, S) states. Before its first change a light is unseen."""
        found = np.empty((len(time_us), len(self.ids)), np.uint8)
        start, state = self.change_start.tolist(), np.append(self.state, np.uint8(Light.UNSEEN))
        for light, (first, end) in enumerate(zip(start, start[1:])):
            changes = self.time_us[first:end].searchsorted(time_us, "right")
            found[:, light] = state[np.where(changes, changes + (first - 1), -1)]
        return found
