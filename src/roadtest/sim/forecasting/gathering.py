"""The kernels that copy what is near a target into its own frame."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roadtest.base.arrays import F64, I32, I64, U8, Mask
from roadtest.kernels.jit import inlined, kernel
from roadtest.model.forecasting import F32
from roadtest.model.resampling import STEP_US
from roadtest.sim.forecasting.polylines import Polylines

RANGE_M = 100.0
_LEAST_WAY_M, _WAY_S = 20.0, 4.0
_RANKS_PER_M = 4
RANKS = int((2 * RANGE_M + 4) * _RANKS_PER_M) + 1


class Tracks(NamedTuple):
    """N states of K tracks at F frames, and S lights."""

    start: I64  # (K + 1,)
    life: I32  # (K, 2) the first frame and the last
    kind: U8  # (K,)
    size_m: F32  # (K, 2)
    clock_us: I64  # (F,)
    frame: I32  # (N,)
    position_m: F64  # (N, 2)
    motion: F32  # (N, 4) the cosine and sine of the heading, and the velocity
    lights: U8  # (F, S)
    guards: I64  # (G, 2) a light, and a polyline that it guards


class Agents(NamedTuple):
    """What `gather_agents` fills, as in `Observed` and `Future`. It comes as zeros."""

    origin_m: F64
    yaw_rad: F64
    speed_mps: F64
    history: F32
    history_valid: Mask
    kind: U8
    size_m: F32
    future: F64  # (B, T, 6)
    future_valid: Mask


class Roads(NamedTuple):
    """What `gather_roads` fills, as in `Observed`. It comes with the values for no polyline."""

    points_m: F32
    valid: Mask
    layer: U8
    light: U8
    speed_limit_mps: F32
    successors: NDArray[np.int16]


@kernel
def gather_agents(
    tracks: Tracks, wanted: I64, out: Agents, near: I64, square: F64, when: F64, states: F64
) -> None:
    """A row of `wanted` is a row of `out`, a track, a frame and how many future steps to show.

    The rest is scratch: (A, 2) tracks and their rows, (A,), (H + T, 2) and (H + T, 7).
    """
    most, past = out.history.shape[1], out.history.shape[2]
    start, life, frame, position_m = tracks.start, tracks.life, tracks.frame, tracks.position_m
    history, history_valid = out.history, out.history_valid
    for one in range(len(wanted)):
        sample, target, now = wanted[one, 0], wanted[one, 1], wanted[one, 2]
        own = _row_at(frame, start[target], start[target + 1], now)
        x, y = position_m[own, 0], position_m[own, 1]
        yaw_rad = math.atan2(float(tracks.motion[own, 1]), float(tracks.motion[own, 0]))
        cos, sin = math.cos(yaw_rad), math.sin(yaw_rad)
        out.origin_m[sample, 0], out.origin_m[sample, 1], out.yaw_rad[sample] = x, y, yaw_rad
        out.speed_mps[sample] = math.sqrt(tracks.motion[own, 2] ** 2 + tracks.motion[own, 3] ** 2)

        count, near[0, 0], near[0, 1], square[0] = 1, target, own, -1.0
        for track in range(len(life)):
            if life[track, 0] > now or life[track, 1] < now or track == target:
                continue
            row = _row_at(frame, start[track], start[track + 1], now)
            distance = (position_m[row, 0] - x) ** 2 + (position_m[row, 1] - y) ** 2
            if frame[row] != now or (count == most and distance >= square[count - 1]):
                continue
            count = min(count + 1, most)
            at = count - 1
            while square[at - 1] > distance:
                square[at], near[at, 0], near[at, 1] = (
                    square[at - 1],
                    near[at - 1, 0],
                    near[at - 1, 1],
                )
                at -= 1
            square[at], near[at, 0], near[at, 1] = distance, track, row

        _place_steps(tracks.clock_us, now, past, when)
        for agent in range(count):
            track = near[agent, 0]
            steps = past + (wanted[one, 3] if agent == 0 else 0)
            first = max(start[track], near[agent, 1] - now + int(max(when[0, 0], 0.0)))
            _follow(frame, position_m, tracks.motion, first, start[track + 1], when, steps, states)
            out.kind[sample, agent] = tracks.kind[track]
            out.size_m[sample, agent, 0] = tracks.size_m[track, 0]
            out.size_m[sample, agent, 1] = tracks.size_m[track, 1]
            for step in range(steps):
                if not states[step, 6]:
                    continue
                states[step, 0] -= x
                states[step, 1] -= y
                for at in range(0, 6, 2):
                    ahead = cos * states[step, at] + sin * states[step, at + 1]
                    left = cos * states[step, at + 1] - sin * states[step, at]
                    if step < past:
                        history[sample, agent, step, at] = ahead
                        history[sample, agent, step, at + 1] = left
                    else:
                        out.future[sample, step - past, at] = ahead
                        out.future[sample, step - past, at + 1] = left
                if step < past:
                    history_valid[sample, agent, step] = True
                else:
                    out.future_valid[sample, step - past] = True


@inlined
def _row_at(frame: I32, first: int, end: int, now: int) -> int:
    """The last of the rows that is not after a frame in their span."""
    row = min(first + now - int(frame[first]), end - 1)
    if frame[row] == now:  # As in any track without gaps.
        return row
    while end - first > 1:
        middle = (first + end) // 2
        first, end = (middle, end) if frame[middle] <= now else (first, middle)
    return first


@inlined
def _place_steps(clock_us: I64, now: int, past: int, when: F64) -> None:
    """For each step the frame at or before it, or -1, and the share of the way to the next."""
    at = now
    while at > 0 and clock_us[at] > clock_us[now] - (past - 1) * STEP_US:
        at -= 1
    for step in range(len(when)):
        time_us = clock_us[now] + (step + 1 - past) * STEP_US
        while at + 1 < len(clock_us) and clock_us[at + 1] <= time_us:
            at += 1
        when[step, 0], when[step, 1] = at if time_us == clock_us[at] else -1, 0.0
        if time_us > clock_us[at] and at + 1 < len(clock_us):
            when[step, 0] = at
            when[step, 1] = (time_us - clock_us[at]) / (clock_us[at + 1] - clock_us[at])


@inlined
def _follow(
    frame: I32, position_m: F64, motion: F32, row: int, end: int, when: F64, steps: int, states: F64
) -> None:
    """A track's states at the steps, and whether each is valid. No gap is bridged."""
    for step in range(steps):
        at, share = int(when[step, 0]), when[step, 1]
        while row + 1 < end and frame[row] < at:
            row += 1
        after = min(row + 1, end - 1) if share else row
        states[step, 6] = frame[row] == at and frame[after] == at + (share > 0)
        for axis in range(2):
            before_m = position_m[row, axis]
            states[step, axis] = before_m + share * (position_m[after, axis] - before_m)
        for field in range(4):
            before = motion[row, field]
            states[step, 2 + field] = before + share * (motion[after, field] - before)
        if share:
            length = max(math.sqrt(states[step, 2] ** 2 + states[step, 3] ** 2), 1e-9)
            states[step, 2] /= length
            states[step, 3] /= length


@kernel
def gather_roads(
    lines: Polylines,
    tracks: Tracks,
    wanted: I64,
    agents: Agents,
    out: Roads,
    work: I32,
    tally: I32,
    flat_m: F32,
    out_m: F32,
) -> None:
    """The polylines nearest to the target's way: straight ahead for 4 s, and at least 20 m.

    Others rank as twice as far as lanes, and 4 m more. `work` (3, M) comes as -1. The last two
    are the points of `lines` and `out` with x and y in one axis, which lets the compiler vectorise.
    """
    most, points = out.points_m.shape[1], out.points_m.shape[2]
    middle_m, source_m = lines.middle_m, lines.points_m
    found, ranks, slot = work[0], work[1], work[2]
    for one in range(len(wanted)):
        sample = wanted[one, 0]
        x, y = agents.origin_m[sample, 0], agents.origin_m[sample, 1]
        cos, sin = math.cos(agents.yaw_rad[sample]), math.sin(agents.yaw_rad[sample])
        way_m = max(_LEAST_WAY_M, _WAY_S * agents.speed_mps[sample])
        for rank in range(RANKS + 1):
            tally[rank] = 0
        count = 0
        for piece in range(len(middle_m)):
            dx, dy = middle_m[piece, 0] - x, middle_m[piece, 1] - y
            square = _square_to_way(dx, dy, cos, sin, way_m)
            if not square < RANGE_M**2:
                continue
            for point in (0, points - 1):
                to_x, to_y = dx + source_m[piece, point, 0], dy + source_m[piece, point, 1]
                square = min(square, _square_to_way(to_x, to_y, cos, sin, way_m))
            far_m = math.sqrt(square) if lines.is_lane[piece] else 2 * math.sqrt(square) + 4
            found[count], ranks[count] = piece, int(far_m * _RANKS_PER_M)
            tally[ranks[count] + 1] += 1
            count += 1
        for rank in range(RANKS):  # A counting sort, so the map's order decides ties.
            tally[rank + 1] += tally[rank]
        kept = 0
        for index in range(count):
            place = tally[ranks[index]]
            tally[ranks[index]] += 1
            if place < most:
                slot[found[index]], found[kept] = place, found[index]
                kept += 1
        cos32, sin32 = np.float32(cos), np.float32(sin)
        for piece in found[:kept]:
            place = slot[piece]
            dx, dy = middle_m[piece, 0] - x, middle_m[piece, 1] - y
            ahead, left = np.float32(cos * dx + sin * dy), np.float32(cos * dy - sin * dx)
            given_m, turned_m = flat_m[piece], out_m[sample, place]
            for point in range(points):
                px, py = given_m[2 * point], given_m[2 * point + 1]
                turned_m[2 * point] = ahead + cos32 * px + sin32 * py
                turned_m[2 * point + 1] = left + cos32 * py - sin32 * px
            out.valid[sample, place], out.layer[sample, place] = True, lines.layer[piece]
            out.speed_limit_mps[sample, place] = lines.speed_limit_mps[piece]
            linked = 0
            for link in range(lines.successors.shape[1] if lines.is_lane[piece] else 0):
                onward = lines.successors[piece, link]
                if onward >= 0 and slot[onward] >= 0:
                    out.successors[sample, place, linked] = slot[onward]
                    linked += 1
        for guard in range(len(tracks.guards)):
            place = slot[tracks.guards[guard, 1]]
            if place >= 0:
                out.light[sample, place] = tracks.lights[wanted[one, 2], tracks.guards[guard, 0]]
        for piece in found[:kept]:
            slot[piece] = -1


@inlined
def _square_to_way(dx: float, dy: float, cos: float, sin: float, way_m: float) -> float:
    ahead, left = cos * dx + sin * dy, cos * dy - sin * dx
    beyond = ahead - min(max(ahead, 0.0), way_m)
    return beyond * beyond + left * left
