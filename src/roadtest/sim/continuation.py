"""A log from which nobody vanishes: its gaps are filled, and tracks that end early go on."""

from __future__ import annotations

import math

import numpy as np

from roadtest.base.arrays import F64, I64, Mask
from roadtest.geometry.plane import placed
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.jit import kernel
from roadtest.kernels.rectangles import holds, rectangle_at
from roadtest.maps.lane_graph import LaneGraph, graph_of, stations_m
from roadtest.model.episode import Episode
from roadtest.model.resampling import STEP_S
from roadtest.model.scenario import HEADING, TWO_WHEELER, VEHICLE
from roadtest.sim.onward import misfit_m, straight_on
from roadtest.sim.paths import poses_along

_FORESEEN_STEPS = 15  # A track that lasts this long past the last step needs nothing more.
_MOVING_MPS = 1.0
_WORST_FIT_M = 5.0
_MERGING_M = 20.0  # Over which a vehicle comes to the middle of its lane.


def continued_log(episode: Episode, steps: int, spare_steps: int) -> F64:
    """(steps + spare_steps, A, 5) poses and velocities from `now` on, NaN where absent.

    A vehicle or two-wheeler that is moving when its track ends keeps its speed along the lanes
    until they end, and one that is standing stays. It leaves if the log shows another in its place.
    """
    now, end = episode.now, min(episode.now + steps + spare_steps, len(episode.time_us))
    log = np.full((now + steps + spare_steps, len(episode.kind), 5), np.nan)
    log[:end, :, :3], log[:end, :, 3:] = episode.pose[:end], episode.velocity_mps[:end]
    seen = ~np.isnan(log[..., 0])
    first, last = seen.argmax(axis=0), len(log) - 1 - seen[::-1].argmax(axis=0)
    current = seen[now:].any(axis=0)
    log[..., 3:][np.isnan(log[..., 3:]) & seen[..., None]] = 0
    for track in np.flatnonzero(current & (seen.sum(axis=0) <= last - first)).tolist():
        known = np.flatnonzero(seen[:, track])
        gaps, states = np.setdiff1d(np.arange(known[0], known[-1]), known), log[known, track]
        states[:, HEADING] = np.unwrap(states[:, HEADING])
        log[gaps, track] = np.transpose([np.interp(gaps, known, column) for column in states.T])

    rides = np.isin(episode.kind, (VEHICLE, TWO_WHEELER))
    lost = np.flatnonzero(
        current & (last < now + steps + _FORESEEN_STEPS) & (rides | (last == end - 1))
    )
    final = log[last[lost], lost]
    moving = rides[lost] & (np.hypot(*final[:, 3:].T) >= _MOVING_MPS)
    for track, state in zip(lost[~moving].tolist(), final[~moving]):
        log[last[track] + 1 :, track] = *state[:3], 0, 0
    _go_on(graph_of(episode.road_map), log, lost[moving], last)
    ego = placed(episode.ego[:end, :3], np.array([episode.vehicle.center_m, 0, 0]))
    _make_way(log, episode.size_lw_m, first, last, lost, moving, ego)
    return log[now:]


def _go_on(graph: LaneGraph, log: F64, tracks: I64, last: I64) -> None:
    final = log[last[tracks], tracks]
    held = graph.holders(final[:, :2].copy()) if len(tracks) else []
    pairs = [(at, edge) for at, areas in enumerate(held) for edge in areas if edge in graph.edges]
    which, edge = np.array(pairs, np.int64).reshape(-1, 2).T
    fit_m = misfit_m(graph, edge, final[which, :3])
    ranked = np.argsort(fit_m, kind="stable")[: np.count_nonzero(fit_m <= _WORST_FIT_M)]
    best = ranked[np.unique(which[ranked], return_index=True)[1]]
    which, edge = which[best], edge[best]
    start_m = stations_m(graph.lines, edge, final[which, :2])
    for track, state, lane, from_m in zip(tracks[which], final[which], edge.tolist(), start_m):
        speed_mps, rest = math.hypot(*state[3:]), log[last[track] + 1 :, track]
        gone_m = np.arange(len(rest) + 1) * (speed_mps * STEP_S)
        onward = straight_on(graph, lane, from_m + gone_m[-1] - graph.length_m[lane])
        line = poses_along(graph.lines, np.array([lane, *onward]))
        line[:, HEADING] = np.unwrap(line[:, HEADING])
        station_m = Shapes.of_chains([line[:, :2]]).station_m
        gone_m = gone_m[: max(np.count_nonzero(from_m + gone_m <= station_m[-1]), 1)]
        pose = np.transpose([np.interp(from_m + gone_m, station_m, column) for column in line.T])
        offset = state[:3] - pose[0]
        offset[HEADING] = math.remainder(offset[HEADING], math.tau)
        pose = (pose + np.outer(np.maximum(1 - gone_m / _MERGING_M, 0), offset))[1:]
        ahead = np.column_stack([np.cos(pose[:, HEADING]), np.sin(pose[:, HEADING])])
        rest[: len(pose)] = np.hstack([pose, speed_mps * ahead])


@kernel
def _make_way(
    log: F64, size_lw_m: F64, first: I64, last: I64, lost: I64, moving: Mask, ego: F64
) -> None:
    """A track that begins within a lost one is the same road user, and takes over from it.

    One that was left standing had in fact gone if the ego or a logged track passes through it.
    """
    for at in range(len(lost)):
        track, gone = lost[at], len(log)
        for step in range(last[track] + 1, len(log)):
            box = rectangle_at(log[step, track], size_lw_m[track, 0], size_lw_m[track, 1])
            passed = step < len(ego) and holds(box, ego[step, 0], ego[step, 1])
            for other in range(len(first)):
                if step <= last[other] and holds(box, log[step, other, 0], log[step, other, 1]):
                    gone = step if first[other] == step else gone
                    passed = True
            if passed and not moving[at] and gone == len(log):
                gone = last[track] + 1
            if gone < len(log):
                break
        for step in range(gone, len(log)):
            for field in range(5):
                log[step, track, field] = math.nan
