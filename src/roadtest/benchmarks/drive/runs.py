"""Running a job over a dataset, and a run for each of its planners and modes."""

from __future__ import annotations

import functools
import math
from collections import Counter
from typing import Any

import numpy as np

from roadtest.base.distribution import distribution
from roadtest.base.errors import InputError, counted, some_of
from roadtest.base.kept_tasks import kept_map
from roadtest.base.parallel import process_count
from roadtest.base.progress import progress
from roadtest.benchmarks.drive.comparison import DriveRun
from roadtest.benchmarks.drive.job import DriveJob, Mode, Results
from roadtest.benchmarks.drive.loops import PAST_MAP, ClosedLoopRun, Outcome, Replay
from roadtest.benchmarks.drive.official import Selection
from roadtest.benchmarks.drive.planners import is_built_in, planner_stamp
from roadtest.benchmarks.drive.sources import (
    LogShare,
    Origin,
    PartShare,
    log_shares,
    part_shares,
    rough_episodes,
)
from roadtest.benchmarks.drive.stages import Explainer, Row, sum_up
from roadtest.benchmarks.driving.run import DrivingRun
from roadtest.formats.tracks.cautions import caution_findings
from roadtest.formats.tracks.recordings import Recordings
from roadtest.formats.tracks.stamps import stamp_of, stamps_of
from roadtest.metrics.closed_loop import Contact
from roadtest.metrics.driving.rules import DAC, EC
from roadtest.model.finding import Finding
from roadtest.model.scenario import Plans

_TICKS = 1000  # Of the progress bar, for each share.
_EPISODE_S, _PARTS_MEASURED = 1 / 30, 256
_EPISODES_OF_WORK = {"open-loop": 0.2, "pseudo": 3, "closed-loop": 1}  # In one scene.


def run_job(
    job: DriveJob, data: Selection | Recordings, most: int | None, workers: int | None
) -> dict[str, dict[str, DriveRun]]:
    """By mode, then by planner."""
    results = _results(job, data, most, workers)
    place = data.logs.root if isinstance(data, Selection) else data.path
    reasons = "; ".join(
        f"{reason} ({count:,}, first {results.examples[reason]})"
        for reason, count in sorted(results.left_out.items())
    )
    if not results.tokens:
        raise InputError(
            f"{place} has no scene to drive. Left out: {reasons or 'nothing, for it is empty'}. "
            "Driving needs a map with lanes, and a vehicle on them for 4 s, or 8 s for pseudo."
        )
    findings = caution_findings(results.cautions, str(place))
    if reasons:
        fix = "The scores cover only the rest."
        findings.append(
            Finding("scenes-left-out", "note", f"Left out: {reasons}.", fix, str(place))
        )
    if traced := sorted(results.traced):
        message = (
            f"In {counted(len(traced), 'scene')} ({some_of(traced)}) the map lacks a lane that the "
            "human drove, so one was drawn along its path, and planners see it."
        )
        fix = "Waymo's Scenario records have whole maps, unlike its tf.Example records."
        findings.append(Finding("lanes-traced", "warning", message, fix, str(place)))
    if repeated := sorted(token for token, count in Counter(results.tokens).items() if count > 1):
        message = f"It holds {counted(len(repeated), 'scene')} twice or more: {some_of(repeated)}."
        fix = "Each copy counts in the scores. Give a folder that holds each once."
        findings.append(Finding("scenes-repeated", "warning", message, fix, str(place)))
    if isinstance(data, Selection) and "pseudo" in job.traffic:
        message = "The second-stage starts are made up, so the pseudo score is not the benchmark's."
        fix = "For that, give a two-stage split such as navhard_two_stage.yaml."
        findings.append(Finding("starts-made-up", "note", message, fix, str(place)))
    coverage = {
        "format": "NAVSIM logs" if isinstance(data, Selection) else data.format,
        "complete": most is None and not reasons,
        "scenes_at_most": most,
        "scenes_left_out": dict(sorted(results.left_out.items())),
    }
    return {
        mode: {
            name: _run(job, mode, name, results, coverage, findings, workers)
            for name in job.planners
        }
        for mode in job.traffic
    }


def _results(
    job: DriveJob, data: Selection | Recordings, most: int | None, workers: int | None
) -> Results:
    """The user's own planner stays in this process, where it may hold a model on a GPU."""
    work = min(_roughly(data), most or math.inf) * len(job.planners)
    work *= sum(_EPISODES_OF_WORK[mode] for mode in job.traffic)
    built_in = all(map(is_built_in, job.planners.values()))
    count, told = process_count(work * _EPISODE_S, workers) if built_in else 1, 0
    cut_for = count if distribution().alone else None
    shares: list[LogShare | PartShare] = []
    results = Results()
    if isinstance(data, Selection):
        shares += log_shares(data.logs, data.first_stage, cut_for)
        for token in set(data.first_stage) - data.logs.places.keys():
            results.leave_out(token, "in the split but not in the logs")
    else:
        shares += part_shares(data, most, job.drivers, cut_for)
    title = f"Driving {counted(len(job.planners), 'planner')}: {', '.join(job.traffic)}"
    with progress(title, len(shares) * _TICKS) as advance:

        def tell(done: float) -> None:
            nonlocal told
            advance(int(done * _TICKS) - told)
            told = int(done * _TICKS)

        work_on = functools.partial(job, tell=tell) if cut_for == 1 else job
        for part in kept_map(
            work_on,
            shares,
            count,
            processes=True,
            settings=lambda: _settings(job, data, most),
            name=lambda share: share.name,
            classes=[Results, Row, Outcome, Replay, Origin, Plans, Contact],
        ):
            results.add(part, job.replays)
            tell(1)
            told = 0
    return results


def _settings(job: DriveJob, data: Selection | Recordings, most: int | None) -> dict[str, object]:
    if isinstance(data, Selection):
        files = dict.fromkeys(place.file for place in data.logs.places.values())
        stamps: object = stamp_of(files), data.first_stage, data.logs.maps.resolve()
    else:
        stamps = stamps_of(data.parts)
    return {
        "planner": {name: planner_stamp(planner) for name, planner in job.planners.items()},
        "mode or traffic": job.traffic,
        "protocol or seconds": (job.rules, job.protocol),
        "drivers": job.drivers,
        "batch": job.batch,
        "scenes": most,
        "data": stamps,
    }


def _roughly(data: Selection | Recordings) -> float:
    """How many episodes it has."""
    if isinstance(data, Selection):
        return len(data.first_stage)
    files = {file for part in data.parts[:_PARTS_MEASURED] for file in part.files}
    return max(rough_episodes(files), len(data.parts))


def _run(
    job: DriveJob,
    mode: Mode,
    planner: str,
    results: Results,
    shared: dict[str, Any],
    findings: list[Finding],
    workers: int | None,
) -> DriveRun:
    coverage = {"planner": planner, "mode": mode, "traffic": job.traffic[mode], **shared}
    if mode == "closed-loop":
        # Shares deal scenes out in turn, and the result must not depend on how many there are.
        outcomes = sorted(results.outcomes[planner], key=lambda it: (it.log, it.token))
        steps = [outcome.values["steps"] for outcome in outcomes]
        coverage |= {"scenes": len(outcomes), "least_steps": min(steps), "most_steps": max(steps)}
        replays, past = results.replays[planner], [it for it in outcomes if it.values[PAST_MAP]]
        if past and DAC in job.protocol.gates:
            message = (
                f"In {counted(len(past), 'scene')} ({some_of([it.token for it in past])}) "
                f"{planner} drives past the end of the map, which scores 0 as leaving the road."
            )
            fix = "Drive fewer seconds, or use the protocol hetrod, which has no such factor."
            findings = [*findings, Finding("past-end-of-map", "warning", message, fix)]
        return ClosedLoopRun(job.protocol, outcomes, replays, coverage, findings, workers)
    rows = sorted(results.rows[mode, planner], key=lambda row: (row.log, row.first_stage))
    found = sum_up(rows, job.rules, mode == "pseudo")
    first = sum(row.start < 0 for row in rows)
    coverage |= {
        "stages": 1 + (mode == "pseudo"),
        "scenes": len(rows),
        "first_stage_scenes": first,
        "second_stage_scenes": len(rows) - first,
        "second_stage_starts": results.starts if mode == "pseudo" else 0,
        "scenes_with_two_frame_comfort": int((found.scores.get(EC, np.empty(0)) >= 0).sum()),
    }
    plans = {row.token: (row.origin, row.start, row.plan) for row in rows}
    why = Explainer(plans, job.rules, job.traffic[mode] != "replay")
    return DrivingRun(job.rules, found, [row.log for row in rows], coverage, findings, why, workers)
