"""The scenarios of one recording."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from roadtest.benchmarks.convert.job import Job
from roadtest.formats.tracks.dense import CURRENT_STEP, STEPS
from roadtest.metrics.interactions.windows import GROUPS
from roadtest.mining.scenarios import Pick, authors_windows, best_of_windows, cut
from roadtest.model.recording import Focus, Recording
from roadtest.model.resampling import STEP_US, resample
from roadtest.model.scenario import VEHICLE

_LONGEST_SCENARIO_US = 30_000_000


def scenarios_of(
    recording: Recording, job: Job, mined: Sequence[Pick], losses: Counter[str]
) -> Iterator[tuple[Recording, Pick | None]]:
    """Each with its pick, unless it is the whole recording."""
    span_us = int(np.ptp(recording.frame_us)) if len(recording.frame_us) else 0
    steps = span_us // STEP_US + 1
    is_scenario = recording.ego_track is not None or recording.focus is not None
    egos = job.egos or _usual_egos(recording)
    if job.mine is not None:
        picks = mined
    elif job.windows == "authors":
        step_us = np.diff(recording.frame_us)
        if span_us and step_us.max() > 1.5 * min(np.median(step_us), STEP_US):
            recording = resample(recording)  # Their nearest frames would not be 0.1 s apart.
        picks = authors_windows(recording)
        frames = len(recording.frame_us)
        length = round((STEPS - 1) * STEP_US * (frames - 1) / max(span_us, 1)) + 1
        losses["no-ego"] += frames // length - len(picks)
        losses["remainder"] += frames % length * steps // max(frames, 1)
    elif job.to == "interaction":  # It needs no ego, and has windows of its own.
        yield recording, None
        return
    elif steps < STEPS or (is_scenario and span_us <= _LONGEST_SCENARIO_US):
        whole = _with_ego(resample(recording), egos)
        losses["no-ego"] += whole is None
        if whole is not None:
            yield whole, None
        return
    else:
        picks = best_of_windows(recording, egos=egos)
        losses["no-ego"] += steps // STEPS - len(picks)
        losses["remainder"] += steps % STEPS
    for pick in picks:
        yield cut(recording, pick), pick


def _usual_egos(recording: Recording) -> Sequence[str]:
    """Vehicles, unless there is none at all."""
    return ["vehicle"] if VEHICLE in recording.kind else GROUPS


def _with_ego(scenario: Recording, egos: Sequence[str]) -> Recording | None:
    """Lacking its own, it gets whoever is there now and stays longest, then moves farthest."""
    if scenario.ego_track is not None:
        return scenario
    focus, none = scenario.focus, np.zeros(0, np.int64)
    current = focus.current_frame if focus else min(CURRENT_STEP, len(scenario.frame_us) - 1)
    tracks = scenario.track[scenario.frame == current].astype(np.int64)
    tracks = tracks[np.isin(scenario.kind[tracks], [GROUPS.index(name) for name in egos])]
    if not len(tracks):
        return None
    first, end = scenario.track_start[tracks], scenario.track_start[tracks + 1]
    moved_m = np.linalg.norm(scenario.position_m[end - 1] - scenario.position_m[first], axis=1)
    ego = int(tracks[np.lexsort((-moved_m, first - end))[0]])
    if focus is None or not len(focus.to_predict):
        focus = Focus(current, np.array([ego]), np.array([0]), focus.of_interest if focus else none)
    return replace(scenario, ego_track=ego, focus=focus)
