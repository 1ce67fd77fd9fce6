"""`score_driving`: a submission against a metric cache, as the benchmark scores it."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from roadtest.base.distribution import distribution, unsharded
from roadtest.base.errors import InputError, check_choice
from roadtest.base.files import PathLike, user_path
from roadtest.benchmarks.driving.diagnosis import diagnose
from roadtest.benchmarks.driving.evaluation import evaluate
from roadtest.benchmarks.driving.explanation import Explanation, explain
from roadtest.benchmarks.driving.job import Job, TrafficName
from roadtest.benchmarks.driving.raw import LogScenes
from roadtest.benchmarks.driving.run import DrivingRun
from roadtest.benchmarks.driving.scope import Missing, choose_scope
from roadtest.benchmarks.run import inputs_of
from roadtest.formats.navsim.scenes import Scenes
from roadtest.formats.navsim.split import Split, read_split
from roadtest.formats.navsim.submission import Submission, read_submission, submission_of
from roadtest.metrics.driving.rules import EC
from roadtest.model.finding import Finding, log_findings


def score_driving(
    results: PathLike | Mapping[str, Any],
    data: PathLike | Scenes,
    *,
    split: PathLike | None = None,
    protocol: str | None = None,
    traffic: TrafficName | None = None,
    maps: PathLike | None = None,
    missing: Missing = "error",
    step_s: float | None = None,
    workers: int | None = None,
) -> DrivingRun:
    """Score one plan in each scene: PDMS, or EPDMS in one stage or two.

    Args:
        results: NAVSIM's submission pickle, an .npz of `tokens` and `poses`, or a mapping from
            token to (T, 3) poses.
        data: A metric cache, or NAVSIM's raw data: the folder that holds `navsim_logs`.
        split: NAVSIM's split YAML. Two stages need it. Without it, the scenes that have a plan.
        protocol: By default "navsim-v2.2", or "navsim-v1.1" for a cache of that version.
        traffic: By default "replay" for one stage and "reactive" for two.
        maps: nuPlan's maps, for raw logs and for reactive traffic. By default, beside the logs, or
            where the cache says they were.
        missing: For scenes of the split without a plan: "error", or "skip" them.
        step_s: For a mapping, the seconds between poses, unless there are 8 or 40.
        workers: The most threads or processes to use. By default, one per core.
    """
    check_choice("missing", missing, Missing)
    if isinstance(results, Mapping):
        plans, file = submission_of(results, step_s), None
    elif step_s is not None:
        raise InputError(f"{results}: a file has its own step. Leave out step_s.")
    else:
        plans, file = read_submission(user_path(results)), str(results)
    chosen = None if split is None else read_split(user_path(split))
    job = Job.of(data, protocol, traffic or "replay", maps, split=chosen, workers=workers)
    return score_submission(job, plans, chosen, traffic, missing, file, workers)


def score_submission(
    job: Job,
    plans: Submission,
    chosen: Split | None,
    traffic: TrafficName | None,
    missing: Missing,
    file: str | None,
    workers: int | None,
) -> DrivingRun:
    scope = choose_scope(plans, job.scenes, chosen, missing, file)
    findings = list(scope.findings)
    if scope.groups and EC not in job.rules.terms:
        raise InputError(
            f"{job.rules.name} has no second stage. Use a NAVSIM 2 cache and protocol."
        )
    if scope.groups and traffic == "replay":
        message = "Both stages of the benchmark have reactive traffic, and this run replays it."
        findings.append(Finding("traffic-replayed", "warning", message, "Leave the traffic unset."))
    elif scope.groups:
        job = replace(job, traffic="reactive")
    job.load(scope.tokens[0])  # A wrong version or a missing map shows before the long part.
    if distribution().alone:  # Otherwise each machine converts the scenes that it scores.
        job.scenes.prepare(scope.tokens, workers)
    found = evaluate(job, plans, scope, workers)
    with unsharded():
        findings += diagnose(
            job.rules,
            plans,
            found,
            file,
            lambda fixed: evaluate(job, fixed, scope, workers, quiet=True).metrics,
        )
    log_findings(findings)
    second = sum(2 * len(group.pairs) for group in scope.groups)
    coverage = {
        "split": chosen.path.stem if chosen else None,
        "complete": len(scope.tokens) == scope.wanted,
        "stages": 2 if scope.groups else 1,
        "traffic": job.traffic,
        "scenes": len(scope.tokens),
        "scenes_wanted": scope.wanted,
        "first_stage_scenes": len(scope.tokens) - second,
        "second_stage_scenes": second,
        "scenes_without_plan": len(scope.without_plan),
        "scenes_without_cache": len(scope.without_cache),
        "plans_unused": scope.unused_plans,
        "scenes_with_two_frame_comfort": int((found.scores.get(EC, np.empty(0)) >= 0).sum()),
    }
    logs = [job.scenes.log_of(token) for token in scope.tokens]
    why = functools.partial(_explain, job, plans)
    maps = job.scenes.logs.maps if isinstance(job.scenes, LogScenes) else job.maps
    inputs = inputs_of(data=job.scenes.folder, maps=maps)
    return DrivingRun(job.rules, found, logs, coverage, findings, why, workers, inputs, plans)


def _explain(job: Job, plans: Submission, token: str) -> Explanation:
    return explain(*job.load(token), job.rules, plans[token])
