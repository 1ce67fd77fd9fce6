"""Choosing scenarios of 91 frames at 10 Hz from a recording, each around one road user."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from roadtest.base.arrays import I64, Mask
from roadtest.base.errors import InputError, whole_number
from roadtest.metrics.interactions.states import road_users
from roadtest.metrics.interactions.windows import GROUPS
from roadtest.mining.ranking import FRAMES, Candidates, distinct, find_candidates, tags_of
from roadtest.mining.tags import TAGS, find_events, untestable
from roadtest.mining.travel import Travel
from roadtest.model.recording import Focus, Recording
from roadtest.model.resampling import SLOWEST_US, STEP_US, at_times, resample

CURRENT_FRAME = 10
_STRIDE = 10
_LEAST_REACH_M = 5.0


@dataclass(frozen=True, eq=False)
class Pick:
    """A window and its ego. What was not measured is NaN or None."""

    name: str  # Of the scenario.
    recording: str
    track_id: str
    label: str
    first_frame: int  # The recording's own, at the window's start or just before it.
    time_us: I64 = field(repr=False)  # (91,)
    score: float = math.nan  # From 0 to 1.
    path_m: float = math.nan
    turn_deg: float = math.nan
    partners: int | None = None
    tags: tuple[str, ...] = ()  # What the ego does, or another does near it.
    ego_tags: tuple[str, ...] = ()
    untested: tuple[str, ...] = TAGS  # Tags that are neither true nor false.


def mine(
    recording: Recording,
    most: int | None = None,
    *,
    egos: Sequence[str] = ("vehicle",),
    tag: str | None = None,
) -> list[Pick]:
    """The best scenarios first, without near-duplicates. Scores compare across recordings."""
    most = checked_most(most, tag)
    travel, found = _candidates(recording, egos, _STRIDE)
    ranked = np.argsort(-found.score, kind="stable")
    ranked = ranked[found.reach_m[ranked] >= _LEAST_REACH_M]
    if not len(ranked):
        return []
    users, events = travel.recording, find_events(travel)
    if tag is not None:
        ranked = ranked[tags_of(users, events, found.row[ranked])[0][:, TAGS.index(tag)]]
    ranked = ranked[distinct(users, found.row[ranked], most)]
    tagged, own = tags_of(users, events, found.row[ranked])
    untested = untestable(users)
    return [
        replace(pick, tags=_names(tagged[at]), ego_tags=_names(own[at]), untested=untested)
        for at, pick in enumerate(_picks(recording, users, found, ranked))
    ]


def checked_most(most: int | None, tag: str | None) -> int | None:
    if tag is not None and tag not in TAGS:
        raise InputError(f"tag is {tag!r}. Give one of {', '.join(TAGS)}.")
    return None if most is None else whole_number("The number of scenarios", most, 1)


def checked_egos(egos: Sequence[str]) -> tuple[str, ...]:
    given = [*egos] if isinstance(egos, Iterable) and not isinstance(egos, str) else [egos]
    if not given or not all(isinstance(name, str) and name in GROUPS for name in given):
        raise InputError(f"egos is {egos!r}. Give a list of some of {', '.join(GROUPS)}.")
    return tuple(sorted(set(map(str, given))))


def best_of_windows(recording: Recording, *, egos: Sequence[str] = ("vehicle",)) -> list[Pick]:
    """The best ego of each back-to-back window, untagged. One that moves 5 m comes first.

    A window in which no such road user is present throughout has no pick.
    """
    travel, found = _candidates(recording, egos, FRAMES)
    first = travel.recording.frame[found.row]
    ranked = np.lexsort((-found.score, found.reach_m < _LEAST_REACH_M, first))
    best = ranked[np.unique(first[ranked], return_index=True)[1]]
    return _picks(recording, travel.recording, found, best)


def authors_windows(recording: Recording) -> list[Pick]:
    """As HetroD's authors cut: nearest frames, and as ego whoever stays longest, of any class."""
    frame_us = recording.frame_us
    if len(frame_us) < 2:
        return []
    step_us = recording.nominal_step_us or (frame_us[-1] - frame_us[0]) / (len(frame_us) - 1)
    offsets = np.rint(np.arange(FRAMES) * 0.1 * round(1e6 / step_us, 3)).astype(np.int64)
    length, picks = int(offsets[-1]) + 1, []
    firsts, steps = np.arange(len(frame_us) // length) * length, np.arange(FRAMES)[:, None]
    place = f"_loc{recording.place}" if recording.place else ""
    for first in firsts[np.isin(firsts + offsets[CURRENT_FRAME], recording.frame)].tolist():
        part = recording.window(first, length)
        present = part.dense(np.ones(len(part.frame), np.bool_), False)[offsets]
        run = steps - np.maximum.accumulate(np.where(present, -1, steps))
        ego = int(np.argmax(run.max(axis=0) * present[CURRENT_FRAME]))
        name = f"{recording.name}{place}_seg{first // length + 1}_ego_1"
        time_us = frame_us[first + offsets]
        picks.append(Pick(name, recording.name, part.ids[ego], part.labels[ego], first, time_us))
    return picks


def cut(recording: Recording, pick: Pick) -> Recording:
    """The scenario, with everything that is in it. Its ego is the one track to predict."""
    margin_us = 2 * max(recording.usual_step_us, SLOWEST_US)  # Over any step that is bridged.
    around_us = pick.time_us[[0, -1]] + [-margin_us, margin_us]
    first, end = np.searchsorted(recording.frame_us, around_us).tolist()
    scenario = at_times(recording.window(first, end - first), pick.time_us)
    if pick.track_id not in scenario.ids:
        raise InputError(f"{pick.name} is not in {recording.name}. Cut it from {pick.recording}.")
    ego, none = list(scenario.ids).index(pick.track_id), np.empty(0, np.int64)
    focus = Focus(CURRENT_FRAME, np.array([ego]), np.zeros(1, np.int64), none)
    return replace(scenario, name=pick.name, ego_track=ego, focus=focus, nominal_step_us=STEP_US)


def _candidates(
    recording: Recording, egos: Sequence[str], stride: int
) -> tuple[Travel, Candidates]:
    travel = Travel(road_users(resample(recording)))
    allowed = np.isin(travel.recording.kind, [GROUPS.index(name) for name in checked_egos(egos)])
    return travel, find_candidates(travel, allowed, stride)


def _picks(source: Recording, users: Recording, found: Candidates, chosen: I64) -> list[Pick]:
    track, first = users.track[found.row[chosen]].tolist(), users.frame[found.row[chosen]]
    own_frame = (np.searchsorted(source.frame_us, users.frame_us[first], "right") - 1).tolist()
    terms = found.score, found.path_m, found.turn_deg, found.partners
    return [
        Pick(
            f"{source.name}_frame{frame}_ego{users.ids[ego]}",
            source.name,
            users.ids[ego],
            users.labels[ego],
            frame,
            users.frame_us[start : start + FRAMES].copy(),
            *values,
        )
        for ego, start, frame, *values in zip(
            track, first.tolist(), own_frame, *(term[chosen].tolist() for term in terms)
        )
    ]


def _names(found: Mask) -> tuple[str, ...]:
    return tuple(compress(TAGS, found))
