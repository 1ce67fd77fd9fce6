"""A planner on NAVSIM's own scenes, scored exactly as its submission would be."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from roadtest.base.errors import counted
from roadtest.base.parallel import parallel_map
from roadtest.base.progress import progress
from roadtest.benchmarks.drive.planners import is_built_in
from roadtest.benchmarks.drive.sources import spread
from roadtest.benchmarks.driving.job import Job
from roadtest.benchmarks.driving.raw import LogScenes
from roadtest.benchmarks.driving.run import DrivingRun
from roadtest.benchmarks.driving.scope import Missing, first_stage_of
from roadtest.benchmarks.driving.score import score_submission
from roadtest.formats.navsim.logs import Logs
from roadtest.formats.navsim.split import Split
from roadtest.model.scenario import Plans
from roadtest.sim.planners.basic import plans_from
from roadtest.sim.planners.protocol import Planner

_SCENES_FOR_PROCESSES = 500


def drive_navsim(
    job: Job,
    name: str,
    planner: Planner,
    split: Split | None,
    both_stages: bool,
    most: int | None,
    batch: int,
    workers: int | None,
) -> DrivingRun:
    logs = cast(LogScenes, job.scenes).logs
    if split is not None and not both_stages:
        split = replace(split, groups=(), second_stage=())
    groups = [group.tokens for group in split.groups] if split and both_stages else None
    wholes = groups or [[token] for token in first_stage_of(job.scenes, split)]
    wholes = [wholes[at] for at in spread(len(wholes), most or len(wholes))]
    tokens = [token for whole in wholes for token in whole if token in logs.places]
    tasks = [(logs.select(tokens[at : at + batch]), planner) for at in range(0, len(tokens), batch)]
    many = is_built_in(planner) and len(tokens) >= _SCENES_FOR_PROCESSES
    plans: dict[str, Plans] = {}
    with progress(f"Planning in {counted(len(tokens), 'scene')}", len(tokens)) as advance:
        for planned in parallel_map(_plan, tasks, workers if many else 1, processes=many):
            plans |= planned
            advance(len(planned))
    missing: Missing = "error" if most is None else "skip"
    run = score_submission(job, plans, split, job.traffic, missing, None, workers)
    return replace(run, coverage={"planner": name, **run.coverage})


def _plan(task: tuple[Logs, Planner]) -> dict[str, Plans]:
    logs, planner = task
    return dict(zip(logs.places, plans_from(planner, list(map(logs.episode, logs.places)))))
