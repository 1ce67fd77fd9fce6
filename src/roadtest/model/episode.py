"""A stretch of log to drive through, and what a planner is shown of it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64, U8, Array
from roadtest.model.road_map import RoadMap
from roadtest.model.scenario import Vehicle

PAST_STEPS = 20  # The most that a planner is shown.


class Objects(NamedTuple):
    """A road users and obstacles at one time, in the map frame."""

    track: I64  # (A,) a number that stays with an object through an episode
    kind: U8  # (A,) into `KINDS`
    size_lw_m: F64  # (A, 2)
    pose: F64  # (A, 3) the centre's x and y, and the heading
    velocity_mps: F64  # (A, 2)

    @staticmethod
    def present(
        kind: U8, size_lw_m: F64, pose: F64, velocity_mps: F64, track: I64 | None = None
    ) -> Objects:
        """Copies of those rows, or else of all whose pose is not NaN."""
        track = np.isfinite(pose[:, 0]).nonzero()[0] if track is None else track.copy()
        rows = size_lw_m.take(track, 0), pose.take(track, 0), velocity_mps.take(track, 0)
        return Objects(track, kind[track], *rows)


class Moment(NamedTuple):
    time_us: int
    ego: F64  # (11,) a vehicle's state
    objects: Objects
    lights: U8  # (S,) a `Light` for each of the lit lanes


class Camera(NamedTuple):
    path: Path
    intrinsics: Array  # (3, 3)
    distortion: Array
    lidar_from_camera_rotation: Array  # (3, 3)
    lidar_from_camera_m: Array  # (3,)


class Sensing(NamedTuple):
    command: Array  # (4,) one of left, straight, right and unknown
    cameras: Mapping[str, Camera]
    lidar: Path | None


class KeyFrame(NamedTuple):
    ego: F64  # (7,) the first fields of a vehicle's state
    sensing: Sensing


@dataclass(frozen=True, eq=False)
class Episode:
    """A logged objects and S lit lanes at T steps of about 0.1 s, of which the first are past."""

    token: str
    log: str
    vehicle: Vehicle
    time_us: I64  # (T,)
    now: int  # The step at which driving starts,
    steps: int  # and how many to drive, that one included. The log may go on after them.
    ego: F64  # (T, 11) as logged. After a made-up start it has only now + 1 rows.
    ids: Sequence[str]  # (A,)
    kind: U8  # (A,)
    size_lw_m: F64  # (A, 2)
    pose: F64  # (T, A, 3) NaN where absent
    velocity_mps: F64  # (T, A, 2)
    lit_lanes: I64  # (S,) areas of the map
    lights: U8  # (T, S) `Light`
    road_map: RoadMap  # The whole place, with blocks and links.
    route: I64  # Blocks of the map, in order, as logged.
    seen_now: I64 | None = None  # Where NAVSIM's rules show more than is observed now: what is.
    key_frames: Callable[[], Sequence[KeyFrame]] | None = None  # Reads the four up to now.

    def objects_at(self, step: int) -> Objects:
        columns = self.kind, self.size_lw_m, self.pose[step], self.velocity_mps[step]
        return Objects.present(*columns, self.seen_now if step == self.now else None)

    def moment_at(self, step: int) -> Moment:
        """Copies, through which no later step can be reached."""
        ego, lights = self.ego[step].copy(), self.lights[step].copy()
        return Moment(int(self.time_us[step]), ego, self.objects_at(step), lights)

    def past(self) -> tuple[Moment, ...]:
        return tuple(map(self.moment_at, range(max(self.now - PAST_STEPS, 0), self.now)))


@dataclass(frozen=True, eq=False)
class Observation:
    """All that a planner is told. Nothing in it is later than now."""

    token: str
    vehicle: Vehicle
    road_map: RoadMap
    route: I64  # Blocks of the map, in order.
    lit_lanes: I64  # Areas of the map.
    now: Moment
    past: Sequence[Moment]  # Up to 2 s, oldest first.
    closed_loop: bool  # Whether the planner will be asked again a step later.
    memory: dict[str, Any] = field(default_factory=dict)  # The planner's own, for one episode.
    key_frames: Callable[[], Sequence[KeyFrame]] | None = None  # Of NAVSIM's data, in open loop.
