"""Post-encroachment time: the least time between two road users' boxes covering the same spot.

A rectangle around each few states of a track rules out most pairs of states. It is turned as the
track is, so it stays tight around a vehicle that waits beside another.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I64, starts_of
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.rectangles import Rectangle, meet, seen_from
from roadtest.metrics.interactions.states import (
    collected,
    contemporaries,
    even_us,
    rectangle_in,
    rectangles_of,
    states_of,
)
from roadtest.model.recording import Recording

PET_KINDS = ("following", "crossing", "opposing")
CROSSING = PET_KINDS.index("crossing")
_RUN = 8
_SLACK_M = 1e-6


@dataclass(frozen=True, eq=False)
class Encroachments:
    """A row for each pair that has a PET. Of equal ones it gives the earliest."""

    first_state: I64  # Of whoever was there first. With a PET of 0, of the lesser track.
    second_state: I64
    pet_s: F64
    angle_deg: F64  # Between their headings there, from 0 to 180.

    @property
    def kind(self) -> I64:
        """Into `PET_KINDS`."""
        return (self.angle_deg >= 30).astype(np.int64) + (self.angle_deg > 150)


def find_encroachments(recording: Recording, horizon_s: float) -> Encroachments:
    """Every PET of at most `horizon_s`, which may be infinite."""
    states, frame_us = states_of(recording), even_us(recording)
    most_us = round(min(horizon_s * 1e6, int(frame_us.max(initial=0))))
    time_us, boxes, start = frame_us[states.frame], rectangles_of(states), states.track_start
    track_runs = starts_of(-(-np.diff(start) // _RUN))
    run_start = np.repeat(start[:-1] - _RUN * track_runs[:-1], np.diff(track_runs))
    run_start = np.append(run_start + _RUN * np.arange(track_runs[-1]), len(boxes))
    runs = track_runs, run_start, _hulls(boxes, run_start)
    tracks = *contemporaries(recording, most_us), _hulls(boxes, start)

    def fill(rows: F64) -> int:
        return _search(boxes, time_us, runs, tracks, most_us, rows)

    first, second = collected(recording.name, fill, 2, 64 * len(start)).astype(np.int64)
    turn_rad = states.yaw_rad[second] - states.yaw_rad[first]
    angle_deg = np.abs((np.degrees(turn_rad) + 180) % 360 - 180)
    return Encroachments(first, second, (time_us[second] - time_us[first]) / 1e6, angle_deg)


def _hulls(boxes: F64, start: I64) -> F64:
    hulls = np.empty((len(start) - 1, 6))
    _enclose(boxes, start, hulls)
    return hulls


@kernel
def _enclose(boxes: F64, start: I64, hulls: F64) -> None:
    for group in range(len(hulls)):
        base = rectangle_in(boxes, start[group])
        back = right = math.inf
        front = left = -math.inf
        for row in range(start[group], start[group + 1]):
            box = rectangle_in(boxes, row)
            if math.isnan(base.x + base.y + base.cos):
                base = box
            along = abs(base.cos * box.cos + base.sin * box.sin)
            across = abs(base.cos * box.sin - base.sin * box.cos)
            ahead, aside = seen_from(base, box.x, box.y)
            if not math.isnan(ahead + along):
                reach = along * box.half_length + across * box.half_width
                back, front = min(back, ahead - reach), max(front, ahead + reach)
                reach = across * box.half_length + along * box.half_width
                right, left = min(right, aside - reach), max(left, aside + reach)
        ahead, aside = (back + front) / 2, (right + left) / 2
        hulls[group, 0] = base.x + ahead * base.cos - aside * base.sin
        hulls[group, 1] = base.y + ahead * base.sin + aside * base.cos
        hulls[group, 2], hulls[group, 3] = base.cos, base.sin
        hulls[group, 4], hulls[group, 5] = front - ahead + _SLACK_M, left - aside + _SLACK_M


@kernel
def _search(
    boxes: F64,
    time_us: I64,
    runs: tuple[I64, I64, F64],
    tracks: tuple[I64, I64, F64],
    most_us: int,
    rows: F64,
) -> int:
    order, stop, hulls = tracks
    found = 0
    for place in range(len(order)):
        for other in range(place + 1, stop[place]):
            i, j = min(order[place], order[other]), max(order[place], order[other])
            if meet(rectangle_in(hulls, i), rectangle_in(hulls, j)):
                a, b = _closest(boxes, time_us, runs, i, j, rectangle_in(hulls, j), most_us)
                if a >= 0:
                    if found < len(rows):
                        in_order = time_us[a] <= time_us[b]
                        rows[found, 0], rows[found, 1] = (a, b) if in_order else (b, a)
                    found += 1
    return found


@inlined
def _closest(
    boxes: F64,
    time_us: I64,
    runs: tuple[I64, I64, F64],
    i: int,
    j: int,
    all_of_j: Rectangle,
    best_us: int,
) -> tuple[int, int]:
    """The states of tracks i and j that meet with the least time between them, or -1."""
    track_runs, start, hulls = runs
    best_a = best_b = best_when_us = -1
    oldest, end = track_runs[j], track_runs[j + 1]
    for run in range(track_runs[i], track_runs[i + 1]):
        while oldest < end and time_us[start[oldest + 1] - 1] < time_us[start[run]] - best_us:
            oldest += 1
        if oldest == end or (best_a >= 0 and best_us == 0):
            break
        hull, until_us = rectangle_in(hulls, run), time_us[start[run + 1] - 1]
        if time_us[start[oldest]] > until_us + best_us or not meet(hull, all_of_j):
            continue
        for other in range(oldest, end):
            if time_us[start[other]] > until_us + best_us:
                break
            other_hull = rectangle_in(hulls, other)
            if not meet(hull, other_hull):
                continue
            for a in range(start[run], start[run + 1]):
                box = rectangle_in(boxes, a)
                if not meet(box, other_hull):
                    continue
                for b in range(start[other], start[other + 1]):
                    apart_us, when_us = abs(time_us[b] - time_us[a]), min(time_us[a], time_us[b])
                    tie_won = apart_us == best_us and (best_a < 0 or when_us < best_when_us)
                    if (apart_us < best_us or tie_won) and meet(box, rectangle_in(boxes, b)):
                        best_us, best_when_us, best_a, best_b = apart_us, when_us, a, b
    return best_a, best_b
