"""What a forecaster is shown, what happened next, and what it answers.

Each target has a frame of its own: its centre now is the origin, and it heads along x. Steps are
0.1 s apart. Whatever is not valid is zero.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from roadtest.base.arrays import F64, I64, U8, Array, Mask
from roadtest.model.road_map import Layer, RoadMap

F32 = NDArray[np.float32]

STATE_FIELDS = ("x_m", "y_m", "cos_yaw", "sin_yaw", "velocity_x_mps", "velocity_y_mps")
POSITION, HEADING, VELOCITY = slice(0, 2), slice(2, 4), slice(4, 6)
MOST_SUCCESSORS = 6
STOP_SIGN = len(Layer)  # As a polyline's layer. All its points are one.


@dataclass(frozen=True, eq=False)
class Observed:
    """B targets up to now, each with A agents at H steps and P polylines of N points.

    Agent 0 is the target, and the others follow by distance. The last step is now. A polyline is a
    piece of a lane's centre line, of a marking, of an edge or of a crossing's outline, with evenly
    spaced points. Those nearest to the target's way come first.
    """

    scene: Sequence[str]  # (B,) the recording's name
    track: Sequence[str]  # (B,) as the source spells it
    time_us: I64  # (B,) now, on the recording's clock
    origin_m: F64  # (B, 2) the target in the map frame
    yaw_rad: F64  # (B,)
    future_steps: int  # How many to forecast.
    history: F32  # (B, A, H, 6) `STATE_FIELDS`
    history_valid: Mask  # (B, A, H)
    agent_kind: U8  # (B, A) into `KINDS`
    agent_size_m: F32  # (B, A, 2) length and width
    polylines_m: F32  # (B, P, N, 2) lanes run in the direction of travel
    polyline_valid: Mask  # (B, P)
    polyline_layer: U8  # (B, P) `Layer`, or `STOP_SIGN`
    polyline_light: U8  # (B, P) the `Light` that guards its entry now, else `Light.UNSEEN`
    speed_limit_mps: F32  # (B, P) 0 where there is none
    successors: NDArray[np.int16]  # (B, P, `MOST_SUCCESSORS`) into P, and then -1
    road_maps: Sequence[RoadMap | None]  # (B,) whole and in the map frame, shared by reference

    def __len__(self) -> int:
        return len(self.yaw_rad)

    @property
    def kind(self) -> U8:
        """(B,) of the targets."""
        return self.agent_kind[:, 0]

    def to_map(self, points_m: Array) -> F64:
        """(B, ..., 2) from each target's frame."""
        flat_m = _turned(points_m.reshape(len(self), -1, 2), self.yaw_rad) + self.origin_m[:, None]
        return flat_m.reshape(points_m.shape)

    def from_map(self, points_m: Array) -> F64:
        """(B, ..., 2) into each target's frame."""
        flat_m = points_m.reshape(len(self), -1, 2) - self.origin_m[:, None]
        return _turned(flat_m, -self.yaw_rad).reshape(points_m.shape)


@dataclass(frozen=True, eq=False)
class Future:
    """The B targets at the T steps after now."""

    position_m: F64  # (B, T, 2)
    velocity_mps: F64  # (B, T, 2)
    valid: Mask  # (B, T)


@dataclass(frozen=True, eq=False)
class Samples:
    """The two are apart so that a forecaster can be given the first alone."""

    observed: Observed
    future: Future

    def __len__(self) -> int:
        return len(self.observed)


@dataclass(frozen=True, eq=False)
class Forecasts:
    """K modes for each of B targets, in its own frame."""

    position_m: F64  # (B, K, T, 2) from 0.1 s after now
    probability: F64  # (B, K) each row sums to 1


Forecaster = Callable[[Observed], Forecasts]


def _turned(points_m: Array, yaw_rad: F64) -> F64:
    cos, sin = np.cos(yaw_rad)[:, None], np.sin(yaw_rad)[:, None]
    x_m, y_m = points_m[..., 0], points_m[..., 1]
    return np.stack([cos * x_m - sin * y_m, sin * x_m + cos * y_m], axis=-1)
