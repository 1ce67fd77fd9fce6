"""Where and when each road user means to drive, and which lights it will pass."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64, U8, Mask
from roadtest.geometry.plane import placed
from roadtest.kernels.angles import wrapped
from roadtest.kernels.jit import kernel
from roadtest.kernels.polylines import project
from roadtest.maps.lane_graph import graph_of
from roadtest.model.episode import Episode
from roadtest.model.lights import RED
from roadtest.model.resampling import STEP_S
from roadtest.model.scenario import HEADING, TWO_WHEELER, VEHICLE
from roadtest.sim.continuation import continued_log
from roadtest.sim.paths import Traces, pose_at, trace

_SPARE_STEPS = 50  # Past the last that is driven, for looking ahead.
_SMOOTHING = 3  # Steps to either side.
_PARKED_M = 1.5  # What moves less than this in all is replayed.
_IN_LANE_M, _SAME_LINE_M = 2.5, 3.0
_TURN_RAD = math.pi / 4


class Itineraries(NamedTuple):
    """A objects at T steps, V of which are driven."""

    log: F64  # (T, A, 5) poses and velocities, NaN where absent
    kind: U8
    size_lw_m: F64
    rider: I64  # (A,) which of the driven each one is, or -1
    first: I64  # (V,) the step at which it appears,
    last: I64  # and the last at which it is there if nothing holds it up.
    logged: I64  # The last that is the log's own.
    paths: Traces
    schedule_m: F64  # (V, T) its station at each step, in that case
    speed_mps: F64  # (V, T) and its speed, without the log's jitter
    stop_m: F64  # (V, S) where its path enters each lit lane, or NaN
    red: Mask  # (T, S)


def itineraries_of(episode: Episode, steps: int) -> Itineraries:
    log = continued_log(episode, steps, _SPARE_STEPS)
    seen = ~np.isnan(log[..., 0])
    extent_m = np.fmax.reduce(log[..., :2], axis=0) - np.fmin.reduce(log[..., :2], axis=0)
    rides = np.isin(episode.kind, (VEHICLE, TWO_WHEELER)) & seen[:steps].any(axis=0)
    track = np.flatnonzero(rides & (np.hypot(*extent_m.T) > _PARKED_M))
    rider, seen = np.full(len(rides), -1), seen[:, track]
    rider[track] = np.arange(len(track))
    first, last = seen.argmax(axis=0), len(log) - 1 - seen[::-1].argmax(axis=0)

    step = np.clip(np.arange(len(log)), first[:, None], last[:, None])
    pose = log[step, track[:, None], :3]
    shown = np.minimum(episode.now + np.arange(len(log)), len(episode.lights) - 1)
    red, graph = np.isin(episode.lights[shown], RED), graph_of(episode.road_map)
    lit = np.flatnonzero([lane in graph.edges for lane in episode.lit_lanes.tolist()])
    found = Itineraries(
        log,
        episode.kind,
        episode.size_lw_m,
        rider,
        first,
        last,
        len(episode.pose) - 1 - episode.now - np.isnan(episode.pose[::-1, track, 0]).argmin(axis=0),
        _paths_through(pose, episode.size_lw_m[track, 0]),
        *_timing(pose, first, last),
        np.full((len(track), len(lit)), np.nan),
        red.take(lit, axis=1),
    )
    lines = graph.lines.points_m, graph.lines.station_m, graph.lines.shape_start
    _find_stops(found, lines, episode.lit_lanes[lit], np.empty((2, len(lit))), np.empty(3))
    return found


def _paths_through(pose: F64, length_m: F64) -> Traces:
    """Through (V, T, 3) poses, and on past the front of the last box."""
    beyond = placed(pose[:, -1:], (length_m[:, None, None] + 1) * [[1, 0, 0], [2, 0, 0]])
    start = np.arange(len(pose) + 1) * (pose.shape[1] + 2)
    return trace(np.hstack([pose, beyond]).reshape(-1, 3), start[:-1], start[1:])


def _timing(pose: F64, first: I64, last: I64) -> tuple[F64, F64]:
    """Stations and speeds. After its last step a vehicle is taken to keep its speed."""
    x, y = np.moveaxis(np.diff(pose[..., :2], axis=1, prepend=pose[:, :1, :2]), 2, 0)
    station_m, step = np.cumsum(np.sqrt(x * x + y * y), axis=1), np.arange(pose.shape[1])
    own, first, last = np.arange(len(pose))[:, None], first[:, None], last[:, None]
    middle = np.clip(step, first, last)
    before, after = np.maximum(middle - _SMOOTHING, first), np.minimum(middle + _SMOOTHING, last)
    speed_mps = (station_m[own, after] - station_m[own, before]) / ((after - before) * STEP_S)
    return station_m + speed_mps * np.maximum(step - last, 0) * STEP_S, speed_mps


@kernel
def _find_stops(
    found: Itineraries, lines: tuple[F64, F64, I64], lanes: I64, fits: F64, pose: F64
) -> None:
    """Of the lit lanes that leave one stop line, only the one that the path keeps to counts."""
    (start, vertices, station_m), (line_m, along_m, line_start) = found.paths, lines
    entry_m, stray_m = fits[0], fits[1]
    for own in range(len(found.first)):
        first, last = start[own], start[own + 1] - 1
        for light in range(len(lanes)):
            head, tail = line_start[lanes[light]], line_start[lanes[light] + 1] - 1
            x, y, stray_m[light] = line_m[head, 0], line_m[head, 1], math.inf
            entry_m[light], away_m = project(vertices, station_m, first, last, x, y)
            if away_m > _IN_LANE_M or not 0 < entry_m[light] < station_m[last]:
                continue
            pose_at(vertices, station_m, first, last, entry_m[light], pose)
            heading = math.atan2(line_m[head + 1, 1] - y, line_m[head + 1, 0] - x)
            if abs(wrapped(heading - pose[HEADING])) < _TURN_RAD:
                exit_m = entry_m[light] + along_m[tail] - along_m[head]
                pose_at(vertices, station_m, first, last, exit_m, pose)
                stray_m[light] = away_m + project(line_m, along_m, head, tail, pose[0], pose[1])[1]
        for light in range(len(lanes)):
            kept = stray_m[light] < 2 * _IN_LANE_M
            for other in range(len(lanes) if kept else 0):
                beside = abs(entry_m[other] - entry_m[light]) < _SAME_LINE_M
                kept &= not (beside and stray_m[other] < stray_m[light])
            if kept and not _turns_right_on_red(found, own, light, entry_m[light], lines, lanes):
                found.stop_m[own, light] = entry_m[light]


@kernel
def _turns_right_on_red(
    found: Itineraries,
    own: int,
    light: int,
    entry_m: float,
    lines: tuple[F64, F64, I64],
    lanes: I64,
) -> bool:
    """Many places allow that, and no map says so. The log shows it."""
    line_m, head, tail = lines[0], lines[2][lanes[light]], lines[2][lanes[light] + 1] - 1
    before = math.atan2(
        line_m[head + 1, 1] - line_m[head, 1], line_m[head + 1, 0] - line_m[head, 0]
    )
    after = math.atan2(line_m[tail, 1] - line_m[tail - 1, 1], line_m[tail, 0] - line_m[tail - 1, 0])
    for step in range(min(found.logged[own] + 1, len(found.red))):
        if found.schedule_m[own, step] >= entry_m:
            return bool(found.red[step, light] and wrapped(after - before) < -_TURN_RAD)
    return False
