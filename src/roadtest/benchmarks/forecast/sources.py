"""The targets and truth of datasets that are read as recordings."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import I64, Array, positions_in
from roadtest.base.errors import InputError
from roadtest.base.parallel import parallel_map
from roadtest.base.progress import progress
from roadtest.benchmarks.forecast.protocol import AV2
from roadtest.benchmarks.forecast.run import MapOf
from roadtest.benchmarks.forecast.truth import Truth, manoeuvres, texts, truth_of_samples, untagged
from roadtest.formats.forecasts import Submission
from roadtest.formats.tracks import av2
from roadtest.formats.tracks.part import Part
from roadtest.formats.tracks.recordings import Recordings, read_part
from roadtest.model.forecasting import Samples
from roadtest.model.recording import Recording
from roadtest.model.road_map import RoadMap
from roadtest.sim.forecasting.samples import Content, batches_of
from roadtest.sim.forecasting.targets import Choice, Targets, choose_targets

AV2_FORMAT = "Argoverse 2 forecasting"
FOCAL, SCORED, UNSCORED = range(3)
_TRUTH_ALONE = Content(agents=1, polylines=0)
_PARALLEL_PARTS = 200


class Read(NamedTuple):
    truths: list[Truth]
    roles: list[I64]  # In Argoverse 2.
    left_out: Counter[str]
    cautions: set[str]


def maps_of(dataset: Recordings) -> MapOf:
    @functools.lru_cache(8)
    def map_of(part: int, scenario: str) -> RoadMap | None:
        found = (one for one in read_part(dataset.parts[part]) if one.name.endswith(scenario))
        return next((recording.road_map for recording in found), None)

    return map_of


def source_names(dataset: Recordings, part: I64) -> dict[str, Array]:
    """A column of the folders that a mix of ScenarioNet datasets has."""
    names = [one.name.partition("/")[0] if "/" in one.name else "" for one in dataset.parts]
    mixed = dataset.parts[0].reader == "scenarionet" and len(set(names)) > 1
    return {"source": texts(names)[part]} if mixed else {}


def batches(
    targets: Targets, part: int, content: Content, tags: bool
) -> Iterator[tuple[Samples, Truth]]:
    recording, done = targets.recording, 0
    found = untagged(len(targets))
    if tags and len(targets):
        ids = [recording.ids[track] for track in targets.track.tolist()]
        found = manoeuvres(recording, ids, recording.frame_us[targets.frame])
    for samples in batches_of(targets, content):
        if not samples.future.valid.any(axis=1).all():
            raise InputError(
                f"{recording.name} has targets without a future. Give a split that has one, or "
                "another rule for targets."
            )
        own = found[done : (done := done + len(samples))]
        yield samples, truth_of_samples(samples, recording, part, own)


def read_unitraj(dataset: Recordings, choice: Choice, tags: bool, workers: int | None) -> Read:
    return _read(functools.partial(_unitraj, choice, tags), list(enumerate(dataset.parts)), workers)


def read_av2(
    parts: Mapping[int, Part], asked: Mapping[str, Sequence[str]], tags: bool, workers: int | None
) -> Read:
    """The tracks that Argoverse 2 scores, focal first, and those asked for in each scenario."""
    tasks = [(at, part, asked[av2.scenario_id(part)]) for at, part in parts.items()]
    return _read(functools.partial(_av2, tags), tasks, workers)


def _read(function: functools.partial[Read], tasks: Sequence[object], workers: int | None) -> Read:
    whole, many = Read([], [], Counter(), set()), len(tasks) > _PARALLEL_PARTS
    with progress(f"Reading {len(tasks):,} scenarios", len(tasks), quiet=not many) as advance:
        for read in parallel_map(function, tasks, workers if many else 1, processes=True):
            whole.truths.extend(read.truths)
            whole.roles.extend(read.roles)
            whole.left_out.update(read.left_out)
            whole.cautions.update(read.cautions)
            advance(1)
    return whole


def _unitraj(choice: Choice, tags: bool, task: tuple[int, Part]) -> Read:
    read = Read([], [], Counter(), set())
    for recording in read_part(replace(task[1], for_samples=not tags)):
        targets = choose_targets(recording, choice)
        read.left_out.update(targets.left_out)
        read.cautions.update(recording.cautions)
        read.truths.extend(truth for _, truth in batches(targets, task[0], _TRUTH_ALONE, tags))
    return read


def _av2(tags: bool, task: tuple[int, Part, Sequence[str]]) -> Read:
    at, part, asked = task
    name = av2.scenario_id(part)
    recording = next(read_part(part)) if tags else av2.read_scenario(name, part.files[0])
    focus = recording.focus
    if focus is None or len(recording.frame_us) <= focus.current_frame + AV2.steps:
        raise InputError(
            f"{part.files[0]} has no future. Only the leaderboard can score the test split."
        )
    others = np.setdiff1d(positions_in(recording.ids, asked), [-1, *focus.to_predict])
    track = np.append(focus.to_predict, others)
    role = np.repeat([SCORED, UNSCORED], [len(focus.to_predict), len(others)])
    role[np.isin(track, focus.of_interest)] = FOCAL
    truth = _exact_truth(replace(recording, name=name), at, track, focus.current_frame, tags)
    whole = truth.valid.all(axis=1) & truth.seen[:, -1]
    left_out = Counter({"not seen for the whole future": int((~whole).sum())})
    return Read([truth.take(whole)], [role[whole]], +left_out, set(recording.cautions))


def _exact_truth(recording: Recording, part: int, track: I64, now: int, tags: bool) -> Truth:
    """With the file's own numbers, which a turn into the target's frame and back would round."""
    past = _TRUTH_ALONE.history_steps
    rows = recording.states_at(track[:, None], now + np.arange(1 - past, AV2.steps + 1))
    ids, time_us = texts(recording.ids)[track], np.full(len(track), recording.frame_us[now])
    names = texts([recording.name] * len(track))
    speeds_mps = np.linalg.norm(recording.velocity_mps[rows[:, [past - 1, -1]]], axis=-1)
    return Truth(
        scenario=names,
        track=ids,
        time_us=time_us,
        scene=names,
        label=texts(recording.labels)[track],
        part=np.full(len(track), part),
        yaw_rad=recording.yaw_rad[rows[:, past - 1]],
        history_m=recording.position_m[rows[:, :past]],
        seen=rows[:, :past] >= 0,
        future_m=recording.position_m[rows[:, past:]],
        valid=rows[:, past:] >= 0,
        speed_mps=speeds_mps.max(axis=1),
        tags=manoeuvres(recording, ids, time_us) if tags else untagged(len(track)),
    )


def av2_split(dataset: Recordings, submission: Submission | None = None) -> Recordings:
    """Above several splits, the one that has the submission's first scenario."""
    if dataset.format != AV2_FORMAT:
        raise InputError(
            f"{dataset.path} is {dataset.format}, and the protocol av2 needs {AV2_FORMAT}. Give "
            "a folder of its scenarios, or choose the protocol unitraj."
        )
    if submission is None:
        return dataset
    asked = set(submission.scenario)

    def split_of(part: Part) -> Path:
        folder = part.files[0].parent
        return folder.parent if folder.name == av2.scenario_id(part) else folder

    folders = Counter(split_of(part) for part in dataset.parts if av2.scenario_id(part) in asked)
    if not folders:
        raise InputError(
            f"{submission.where(0)}: {dataset.path} has neither this nor any other scenario of "
            "the forecasts. Give the split that they were made for."
        )
    folder = folders.most_common(1)[0][0]
    return Recordings(folder, [part for part in dataset.parts if split_of(part) == folder])


def no_targets(dataset: object, left_out: Counter[str]) -> InputError:
    reasons = "".join(f" {count:,} are {reason}." for reason, count in left_out.items())
    return InputError(
        f"{dataset} has no target.{reasons} Give recordings of at least 8.1 s, or choose "
        "another rule for targets."
    )
