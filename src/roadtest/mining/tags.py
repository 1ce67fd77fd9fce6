"""The manoeuvres of mixed traffic. docs/interactions.md defines each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import I64
from roadtest.metrics.interactions.encroachment import CROSSING, find_encroachments
from roadtest.mining.passing import find_passes
from roadtest.mining.paths import directed_lanes, hook_turns, reverse_flows, u_turns
from roadtest.mining.travel import Travel
from roadtest.model.recording import Recording
from roadtest.model.scenario import PEDESTRIAN

TAGS = ("hook_turn", "lane_splitting", "overtake", "u_turn", "reverse_flow", "crossing_conflict")
CROSSING_CONFLICT = TAGS.index("crossing_conflict")
_CROSSING_PET_S = 2.0


@dataclass(frozen=True, eq=False)
class Events:
    """Manoeuvres, by their first frame."""

    tag: I64  # Into `TAGS`.
    track: I64  # Who makes it. In a crossing conflict, who comes second.
    other: I64  # Who is overtaken or crosses first, else -1.
    first_frame: I64
    last_frame: I64


def untestable(recording: Recording) -> tuple[str, ...]:
    """The tags that need a map which the recording lacks."""
    return () if len(directed_lanes(recording.road_map)) else ("reverse_flow",)


def find_events(travel: Travel) -> Events:
    recording, passes = travel.recording, find_passes(travel)
    track, frame = recording.track.astype(np.int64), recording.frame
    crossed, crossing = _crossing_conflicts(recording)
    found: list[tuple[I64, I64, I64 | int]] = [
        (*hook_turns(travel), -1),
        (*passes.lane_splits, -1),
        (*passes.overtakes, passes.overtaken),
        (*u_turns(travel), -1),
        (*reverse_flows(travel), -1),
        (crossed, crossing, track[crossed]),
    ]
    columns = np.hstack(
        [
            np.broadcast_arrays(tag, track[last], other, frame[first], frame[last])
            for tag, (first, last, other) in enumerate(found)
        ]
    )
    return Events(*columns[:, np.argsort(columns[3], kind="stable")])


def _crossing_conflicts(recording: Recording) -> tuple[I64, I64]:
    found = find_encroachments(recording, _CROSSING_PET_S)
    first, second = found.first_state, found.second_state
    walks = recording.kind == PEDESTRIAN
    kept = (found.kind == CROSSING) & (found.pet_s > 0) & (found.pet_s < _CROSSING_PET_S)
    kept &= ~(walks[recording.track[first]] & walks[recording.track[second]])
    return first[kept], second[kept]
