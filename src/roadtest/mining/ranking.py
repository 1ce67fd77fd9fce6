"""Every road user in every window as a possible ego, with a score that needs no other recording."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I64, Mask, ranges
from roadtest.metrics.interactions.sweep import find_approaches
from roadtest.mining.tags import CROSSING_CONFLICT, TAGS, Events
from roadtest.mining.travel import Travel
from roadtest.model.recording import Recording

FRAMES = 91
_LAST = FRAMES - 1
_THRESHOLD_S = 2.0
_ABRUPT_FRAMES = 30
# Each term is a half at this value, and tends to 1.
_HALF_PATH_M, _HALF_TURN_DEG, _HALF_PARTNERS = 50.0, 45.0, 3.0
_SAME_PLACE_M = 10.0
_NEAR_M = 20.0
_SEEN_FRAMES = 30


@dataclass(frozen=True, eq=False)
class Candidates:
    """By first frame, and then by track."""

    row: I64  # The ego's first state. It has one at each of the window's frames.
    reach_m: F64  # How far it gets from where it began.
    path_m: F64
    turn_deg: F64  # The most in any 3 s.
    partners: I64  # Road users with whom it has a TTC below 2 s.

    @property
    def score(self) -> F64:
        path = self.path_m / (self.path_m + _HALF_PATH_M)
        turn = self.turn_deg / (self.turn_deg + _HALF_TURN_DEG)
        return (path + turn + self.partners / (self.partners + _HALF_PARTNERS)) / 3


def find_candidates(travel: Travel, egos: Mask, stride: int) -> Candidates:
    """Windows begin every `stride` frames, and `egos` says which tracks may lead one."""
    recording = travel.recording
    track, frame = recording.track, recording.frame
    row = np.flatnonzero(frame[:-_LAST] % stride == 0)
    whole = (track[row + _LAST] == track[row]) & (frame[row + _LAST] == frame[row] + _LAST)
    row = row[whole & egos[track[row]]]
    row = row[np.argsort(frame[row], kind="stable")]
    moved_m = _places_m(recording, row) - recording.position_m[row, None]
    turned = travel.turned_rad
    swing_rad = np.abs(turned[_ABRUPT_FRAMES:] - turned[:-_ABRUPT_FRAMES])
    return Candidates(
        row,
        np.linalg.norm(moved_m, axis=-1).max(axis=1),
        travel.station_m[row + _LAST] - travel.station_m[row],
        np.degrees(swing_rad[row[:, None] + np.arange(FRAMES - _ABRUPT_FRAMES)].max(axis=1)),
        _partners(recording, row, stride),
    )


def _places_m(recording: Recording, row: I64) -> F64:
    """(C, 10, 2) where each ego is, second by second."""
    return np.asarray(recording.position_m[row[:, None] + np.arange(0, FRAMES, 10)])


def _partners(recording: Recording, row: I64, stride: int) -> I64:
    found, tracks = find_approaches(recording, _THRESHOLD_S, _THRESHOLD_S), len(recording.ids)
    earliest = -(-np.maximum(found.first_close - _LAST, 0) // stride)
    of, window = ranges(earliest, found.last_close // stride + 1)
    met = np.unique((window * tracks + found.track_i[of]) * tracks + found.track_j[of])
    sides = np.sort(np.append(met // tracks, met // tracks**2 * tracks + met % tracks))
    own = recording.frame[row] // stride * tracks + recording.track[row]
    return np.searchsorted(sides, own, "right") - np.searchsorted(sides, own)


def distinct(recording: Recording, row: I64, most: int | None) -> I64:
    """Of candidates in order of merit, the places of those that repeat no better one.

    One repeats another if their windows share a frame and their ego, or if they share over half
    their frames and their egos drive the same path.
    """
    places = _places_m(recording, row) @ np.array([1, 1j])
    kept: list[int] = []
    by_time: dict[int, list[int]] = defaultdict(list)
    track, frame = recording.track[row].tolist(), recording.frame[row].tolist()
    for new, first in enumerate(frame):
        if len(kept) == most:
            break
        near = [old for slot in (-1, 0, 1) for old in by_time[first // FRAMES + slot]]
        if any(track[old] == track[new] and abs(frame[old] - first) < FRAMES for old in near):
            continue
        rivals = [old for old in near if abs(frame[old] - first) <= FRAMES // 2]
        if rivals and np.abs(places[rivals] - places[new]).mean(axis=1).min() < _SAME_PLACE_M:
            continue
        kept.append(new)
        by_time[first // FRAMES].append(new)
    return np.array(kept, np.int64)


def tags_of(recording: Recording, events: Events, row: I64) -> tuple[Mask, Mask]:
    """(C, tags) twice: what each ego does or has near it, and what it does itself."""
    order = np.argsort(recording.frame[row], kind="stable")
    first = recording.frame[row[order]]
    needed = np.minimum((events.last_frame - events.first_frame + 1) // 2, _SEEN_FRAMES)
    event, at = ranges(
        np.searchsorted(first, events.first_frame + needed - _LAST),
        np.searchsorted(first, events.last_frame - needed, "right"),
    )
    begin = np.maximum(events.first_frame[event], first[at])
    end = np.minimum(events.last_frame[event], first[at] + _LAST)
    ego_row, tag, actor = row[order[at]], events.tag[event], events.track[event]
    ego = recording.track[ego_row]
    takes_part = events.other[event] == ego
    acts = (actor == ego) | (takes_part & (tag == CROSSING_CONFLICT))
    near = acts | takes_part
    for frame in (begin, (begin + end) // 2, end):
        state = recording.states_at(actor, frame)
        x, y = (recording.position_m[state] - recording.position_m[ego_row + frame - first[at]]).T
        near |= (state >= 0) & (x * x + y * y <= _NEAR_M**2)
    tagged, own = np.zeros((2, len(row), len(TAGS)), np.bool_)
    tagged[order[at[near]], tag[near]] = own[order[at[acts]], tag[acts]] = True
    return tagged, own
