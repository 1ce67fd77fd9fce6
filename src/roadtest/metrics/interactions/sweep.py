"""TTC between all road users of a recording at every frame, without a table of pair-frames.

Time is cut into blocks of a few frames. Bounds on where a track is in a block and on how it moves
rule out most pairs for the whole block. The others get the exact form, several frames at once.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I64, Mask
from roadtest.kernels.angles import cos_sin
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.rectangles import Rectangle
from roadtest.metrics.interactions.collision import deceleration_to_avoid, time_to_collision
from roadtest.metrics.interactions.states import (
    Pieces,
    States,
    collected,
    half_size,
    pieces_of,
    states_of,
)
from roadtest.model.recording import Recording

_BLOCK = 16
_X, _Y, _COS, _SIN, _HALF_LENGTH, _HALF_WIDTH, _VX, _VY = range(8)
_SLACK_M = 1e-6  # So that rounding never rules out a pair that only grazes.


@dataclass(frozen=True, eq=False)
class Approaches:
    """A row for each pair and stretch of time in which it overlaps or has a TTC in the horizon."""

    track_i: I64
    track_j: I64  # The greater.
    frame: I64  # The first with the least TTC, or without one the first with an overlap.
    ttc_s: F64  # The least above 0, else infinite.
    drac_mps2: F64  # The greatest at a TTC in the horizon, else 0.
    overlapping_frames: I64
    close_frames: I64  # Those with a TTC above 0 and below the threshold,
    first_close: I64  # of which this is the first
    last_close: I64  # and this the last, or -1.

    def merged(self, window_frames: int | None = None) -> Approaches:
        """One row for each pair, or for each window and pair, in that order."""
        tracks = int(self.track_j.max(initial=0)) + 1
        window = self.frame // window_frames if window_frames else 0
        key = (window * tracks + self.track_i) * tracks + self.track_j
        order = np.argsort(key, kind="stable")
        start = np.flatnonzero(np.diff(key[order], prepend=-1))
        ttc_s, never = self.ttc_s[order], np.iinfo(np.int64).max
        least_s = np.minimum.reduceat(ttc_s, start)
        is_least = ttc_s == np.repeat(least_s, np.diff(start, append=len(order)))
        first_close = np.where(self.first_close < 0, never, self.first_close)
        first_close = np.minimum.reduceat(first_close[order], start)
        return Approaches(
            self.track_i[order[start]],
            self.track_j[order[start]],
            np.minimum.reduceat(np.where(is_least, self.frame[order], never), start),
            least_s,
            np.maximum.reduceat(self.drac_mps2[order], start),
            np.add.reduceat(self.overlapping_frames[order], start),
            np.add.reduceat(self.close_frames[order], start),
            np.where(first_close == never, -1, first_close),
            np.maximum.reduceat(self.last_close[order], start),
        )


def find_approaches(
    recording: Recording, horizon_s: float, threshold_s: float, window_frames: int | None = None
) -> Approaches:
    """Each row covers at most 16 frames, which lie in one of the back-to-back windows."""
    frames = len(recording.frame_us)
    in_window = np.arange(frames) % (window_frames or frames or 1)
    edges = np.append(np.flatnonzero(in_window % _BLOCK == 0), frames)
    states, pieces = states_of(recording), pieces_of(recording, edges)
    most = int(np.diff(pieces.span_start).max(initial=0))
    scratch = np.zeros((most, 8, _BLOCK)), np.empty((8, most)), np.empty(most, np.bool_)
    limits = float(horizon_s), float(threshold_s)

    def fill(rows: F64) -> int:
        return _sweep(states, pieces, edges, limits, scratch, np.empty((2, _BLOCK)), rows)

    i, j, frame, ttc_s, drac, *counts = collected(recording.name, fill, 9, 8 * len(pieces.track))
    i, j, frame, *counts = (values.astype(np.int64) for values in (i, j, frame, *counts))
    return Approaches(i, j, frame, ttc_s.copy(), drac.copy(), *counts)


@kernel
def _sweep(
    states: States,
    pieces: Pieces,
    edges: I64,
    limits_s: tuple[float, float],
    scratch: tuple[F64, F64, Mask],
    measures: F64,
    rows: F64,
) -> int:
    blocks, bounds, possible = scratch
    found = 0
    for span in range(len(edges) - 1):
        first = pieces.span_start[span]
        for j in range(pieces.span_start[span + 1] - first):
            _load(states, pieces, first + j, edges[span], blocks[j])
            _bound(blocks[j], bounds, j)
            for i in range(j):
                possible[i] = _may_collide(bounds, i, j, limits_s[0])
            for i in range(j):
                if possible[i] and _measure(blocks[i], blocks[j], limits_s[0], measures):
                    if found < len(rows):
                        rows[found, 0] = pieces.track[first + i]
                        rows[found, 1] = pieces.track[first + j]
                        _sum_up(measures, edges[span], limits_s[1], rows[found])
                    found += 1
    return found


@inlined
def _load(states: States, pieces: Pieces, piece: int, first_frame: int, block: F64) -> None:
    """A column for each frame. Where the track is absent, x is NaN."""
    for step in range(block.shape[1]):
        block[_X, step] = math.nan
    track = pieces.track[piece]
    for row in range(pieces.begin[piece], pieces.end[piece]):
        step = states.frame[row] - first_frame
        block[_X, step], block[_Y, step] = states.position_m[row, 0], states.position_m[row, 1]
        block[_VX, step] = states.velocity_mps[row, 0]
        block[_VY, step] = states.velocity_mps[row, 1]
        block[_HALF_LENGTH, step], block[_HALF_WIDTH, step] = half_size(states, track, row)
        block[_COS, step] = states.yaw_rad[row]
    for step in range(block.shape[1]):
        block[_COS, step], block[_SIN, step] = cos_sin(block[_COS, step])


@inlined
def _bound(block: F64, bounds: F64, slot: int) -> None:
    """For x and then y: the least and greatest that the box covers, and those of its velocity."""
    for axis in range(2):
        low = slowest = math.inf
        high = fastest = -math.inf
        for step in range(block.shape[1]):
            if not math.isnan(block[_X, step]):
                reach = block[_HALF_LENGTH, step] * abs(block[_COS + axis, step])
                reach += block[_HALF_WIDTH, step] * abs(block[_SIN - axis, step])
                middle, speed = block[_X + axis, step], block[_VX + axis, step]
                low, high = min(low, middle - reach), max(high, middle + reach)
                slowest, fastest = min(slowest, speed), max(fastest, speed)
        bounds[4 * axis, slot], bounds[4 * axis + 1, slot] = low - _SLACK_M, high + _SLACK_M
        bounds[4 * axis + 2, slot], bounds[4 * axis + 3, slot] = slowest, fastest


@inlined
def _may_collide(bounds: F64, i: int, j: int, horizon_s: float) -> bool:
    span = 0.0, horizon_s
    span = _while_closed(span, bounds[0, i] - bounds[1, j], bounds[2, i] - bounds[3, j])
    span = _while_closed(span, bounds[0, j] - bounds[1, i], bounds[2, j] - bounds[3, i])
    span = _while_closed(span, bounds[4, i] - bounds[5, j], bounds[6, i] - bounds[7, j])
    span = _while_closed(span, bounds[4, j] - bounds[5, i], bounds[6, j] - bounds[7, i])
    return span[0] <= span[1]


@inlined
def _while_closed(span: tuple[float, float], gap: float, rate: float) -> tuple[float, float]:
    """The part of a span of time in which gap + rate * t <= 0."""
    at = gap / abs(rate)
    return (
        at if (rate < 0) & (at > span[0]) else span[0],
        -at if (rate >= 0) & (-at < span[1]) else span[1],
    )


@inlined
def _measure(a: F64, b: F64, horizon_s: float, measures: F64) -> bool:
    """TTC and DRAC at each frame, and whether any frame counts."""
    counting = 0
    for step in range(measures.shape[1]):
        vx, vy = b[_VX, step] - a[_VX, step], b[_VY, step] - a[_VY, step]
        ttc_s = time_to_collision(_rectangle(a, step), _rectangle(b, step), vx, vy)
        counts = (ttc_s <= horizon_s) & (ttc_s < math.inf)
        measures[0, step] = ttc_s if counts else math.inf
        measures[1, step] = deceleration_to_avoid(measures[0, step], vx, vy)
        counting += counts
    return counting > 0


@inlined
def _rectangle(block: F64, step: int) -> Rectangle:
    x, y, cos, sin = block[_X, step], block[_Y, step], block[_COS, step], block[_SIN, step]
    return Rectangle(x, y, cos, sin, block[_HALF_LENGTH, step], block[_HALF_WIDTH, step])


@inlined
def _sum_up(measures: F64, first_frame: int, threshold_s: float, row: F64) -> None:
    least_s, drac, overlapping, close = math.inf, 0.0, 0, 0
    worst = first_close = last_close = -1
    for step in range(measures.shape[1]):
        ttc_s, frame = measures[0, step], first_frame + step
        if ttc_s < 0:
            overlapping += 1
            worst = frame if worst < 0 else worst
        elif ttc_s < math.inf:
            drac = max(drac, measures[1, step])
            if ttc_s < least_s:
                least_s, worst = ttc_s, frame
            if ttc_s < threshold_s:
                first_close, last_close = first_close if close else frame, frame
                close += 1
    row[2], row[3], row[4], row[5] = worst, least_s, drac, overlapping
    row[6], row[7], row[8] = close, first_close, last_close
