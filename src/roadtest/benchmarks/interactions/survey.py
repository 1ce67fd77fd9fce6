"""All that is measured in one batch of recordings."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from roadtest.base.arrays import I64, Array, positions_in
from roadtest.base.errors import InputError
from roadtest.benchmarks.interactions.protocol import BANDS, Choices
from roadtest.benchmarks.interactions.scenes import Conflict, Site, conflict_of, site_of
from roadtest.metrics.interactions.encroachment import CROSSING, find_encroachments
from roadtest.metrics.interactions.pairs import pair_columns
from roadtest.metrics.interactions.states import road_users
from roadtest.metrics.interactions.sweep import find_approaches
from roadtest.metrics.interactions.windows import GROUPS, diversity, take_census
from roadtest.model.recording import Recording
from roadtest.model.resampling import resample
from roadtest.model.scenario import FIRST_STATIC_KIND

CONFLICTS_SHOWN, SITES_SHOWN = 9, 2
MOST_TYPES = 40
_LASTING_US = 300_000  # A briefer conflict is most often one badly placed box.


@dataclass(eq=False)
class Survey:
    counts: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)  # Tracks that are no road users.
    cautions: set[str] = field(default_factory=set)
    tracks_of_type: Counter[str] = field(default_factory=Counter)  # Its order numbers the types.
    windows: dict[str, Array] = field(default_factory=dict)
    chord: Array = field(default_factory=lambda: np.empty(0))  # Window, two types, band, pairs.
    pairs: dict[str, Array] = field(default_factory=dict)
    tracks: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    conflicts: list[Conflict] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)


def survey(choices: Choices, recordings: Iterable[Recording]) -> Survey | None:
    """None if there are no recordings."""
    found = Survey()
    windows, chords, tables = [], [], []
    worst: list[tuple[float, Recording, dict[str, Any]]] = []
    busiest: list[tuple[int, Recording]] = []
    for source in recordings:
        recording = _prepared(source, choices, found)
        by_window, chord, pairs = _measure(recording, choices, found)
        chord[0] += found.counts["windows"]
        found.counts["windows"] += len(by_window["agents"])
        interacts = pairs["frames_below_threshold"] > 0
        lasts = pairs["frames_below_threshold"] * choices.step_us >= _LASTING_US
        apart = np.flatnonzero(lasts & (pairs["overlapping_frames"] == 0))
        for row in apart[np.argsort(-pairs["drac_mps2"][apart], kind="stable")[:CONFLICTS_SHOWN]]:
            if len(worst) < CONFLICTS_SHOWN or pairs["drac_mps2"][row] > worst[-1][0]:
                pair = {name: values[row].item() for name, values in pairs.items()}
                worst = sorted([*worst, (pair["drac_mps2"], recording, pair)], key=_by_merit)
                del worst[CONFLICTS_SHOWN:]
        if interacts.any():
            busiest = sorted([*busiest, (int(interacts.sum()), recording)], key=_by_merit)
            busiest = [busiest[at] for at in shown_sites([each for _, each in busiest])]
        _list_tracks(recording, pairs, found)
        windows.append(by_window)
        chords.append(chord)
        tables.append(pairs)
    if not tables:
        return None
    found.windows, found.pairs = joined(windows), joined(tables)
    found.chord = np.hstack(chords).astype(np.int32)
    found.conflicts = [conflict_of(recording, pair) for _, recording, pair in worst]
    found.sites = [site_of(recording, merit) for merit, recording in busiest]
    return found


def joined(tables: list[dict[str, Array]]) -> dict[str, Array]:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}


def shown_sites(ranked: Iterable[Recording | Site]) -> list[int]:
    """The first of each place. Without a place, a recording is a site of its own."""
    first: dict[object, int] = {}
    for at, each in enumerate(ranked):
        first.setdefault(each.place or at, at)
    return list(first.values())[:SITES_SHOWN]


def _by_merit(entry: tuple[Any, ...]) -> float:
    return -float(entry[0])


def _prepared(source: Recording, choices: Choices, found: Survey) -> Recording:
    """At the chosen rate, and only its road users. What that leaves out is counted."""
    even = resample(source, choices.step_us)
    recording, frames = road_users(even), len(even.frame_us)
    is_user = even.kind < FIRST_STATIC_KIND
    found.left_out.update(even.labels[track] for track in np.flatnonzero(~is_user).tolist())
    found.cautions.update(source.cautions)
    found.counts.update(
        recordings=1,
        recordings_shorter_than_a_window=int(frames < choices.window_frames),
        recordings_interpolated_from_a_lower_rate=int(frames > 1.1 * len(source.frame_us)),
        frames=frames,
        frames_after_the_last_window=frames % choices.window_frames,
        road_users=len(recording.ids),
        road_users_between_frames=len(source.ids) - len(even.ids),
        road_users_given_a_size=int(np.isnan(recording.size_lwh_m[:, :2]).any(axis=1).sum()),
        states=len(recording.frame),
        states_incomplete=int(np.diff(even.track_start)[is_user].sum()) - len(recording.frame),
    )
    return recording


def _measure(
    recording: Recording, choices: Choices, found: Survey
) -> tuple[dict[str, Array], I64, dict[str, Array]]:
    type_of, frames = _types(recording, choices, found), choices.window_frames
    census = take_census(recording, frames, type_of, len(found.tracks_of_type))
    near = find_approaches(recording, choices.horizon_s, choices.threshold_s, frames).merged(frames)
    window, whole = near.frame // frames, len(census.pairs)
    types = np.sort([type_of[near.track_i], type_of[near.track_j]], axis=0)
    interacts = (near.ttc_s < choices.threshold_s) & (window < whole)

    def summed(values: Array) -> I64:
        return np.bincount(window, values, whole)[:whole].astype(np.int64)

    by_window = {
        "recording": np.full(whole, recording.name, object),
        "start_s": np.arange(whole) * frames * choices.step_us / 1e6,
        "agents": census.agents.sum(axis=1),
        "area_m2": census.area_m2,
        "type_diversity": diversity(census.agents),
        "pairs": census.pairs,
        "pair_frames": census.pair_frames,
        "interactions": summed(interacts),
        "heterogeneous_interactions": summed(interacts & (types[0] != types[1])),
        "pair_frames_below_threshold": summed(near.close_frames),
        "overlapping_pairs": summed(near.overlapping_frames > 0),
        "overlapping_pair_frames": summed(near.overlapping_frames),
    }
    banded = (near.ttc_s < choices.horizon_s) & (window < whole)
    band = np.minimum(near.ttc_s[banded] / choices.band_s, BANDS - 1).astype(np.int64)
    shape = whole + 1, MOST_TYPES, MOST_TYPES, BANDS
    cells = np.ravel_multi_index((window[banded], *types[:, banded], band), shape)
    cells, counts = np.unique(cells, return_counts=True)
    pets = find_encroachments(recording, choices.horizon_s)
    crossed = (pets.kind == CROSSING) & (pets.pet_s > 0) & (pets.pet_s < choices.threshold_s)
    found.counts["crossings"] += int(crossed.sum())
    interactions = np.array([near.track_i[interacts], near.track_j[interacts]])
    pairs = pair_columns(recording, near.merged(), interactions, pets)
    return by_window, np.array([*np.unravel_index(cells, shape), counts]), pairs


def _types(recording: Recording, choices: Choices, found: Survey) -> I64:
    groups = [GROUPS[kind] for kind in recording.kind.tolist()]
    names = recording.labels if choices.raw_classes else groups
    found.tracks_of_type.update(names)
    if len(found.tracks_of_type) > MOST_TYPES:
        raise InputError(
            f"{recording.name}: over the limit of {MOST_TYPES} raw classes. Use the three groups."
        )
    return positions_in(list(found.tracks_of_type), names)


def _list_tracks(recording: Recording, pairs: dict[str, Array], found: Survey) -> None:
    """From here on the pairs name their tracks by their rows in `found.tracks`."""
    tracks, count = found.tracks, len(recording.ids)
    for name in ("track_i", "track_j", "pet_first"):
        pairs[name] = np.where(pairs[name] < 0, -1, pairs[name] + len(tracks["id"]))
    tracks["recording"] += [recording.name] * count
    tracks["place"] += [recording.place] * count
    tracks["id"] += recording.ids
    tracks["class"] += recording.labels
    tracks["group"] += [GROUPS[kind] for kind in recording.kind.tolist()]
