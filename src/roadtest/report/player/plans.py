"""Scored plans as clips, with each failure as an event."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from roadtest.analysis.stored import StoredRun
from roadtest.benchmarks.driving.explanation import Explanation, explain
from roadtest.benchmarks.driving.job import Job
from roadtest.benchmarks.driving.run import DrivingRun
from roadtest.benchmarks.driving.tables import PLANS_FILE, plan_in
from roadtest.metrics.driving.rules import EC, EP
from roadtest.report.driving_terms import SHORT
from roadtest.report.player.clip import Clip, Event
from roadtest.report.player.driving import scenario_clip, with_sensors
from roadtest.report.player.reel import Cut, Library
from roadtest.report.player.stages import Stages, table_of

_SCENES_SHOWN = 20


def library(run: DrivingRun | StoredRun, items: pl.DataFrame, stages: Stages) -> Library:
    """The lowest scores, and among the first of them the lowest that fails each term."""
    terms, ranked = [t for t in SHORT if t in items], items.sort("score", maintain_order=True)
    examples = [token for t in terms for token in ranked.filter(pl.col(t) < 1)["token"].head(1)]
    first = list(dict.fromkeys([*examples, *ranked["token"].head(_SCENES_SHOWN)]))[:_SCENES_SHOWN]
    ranked = ranked.sort(~pl.col("token").is_in(first), maintain_order=True)
    job = None if isinstance(run, DrivingRun) else _job(run, stages.inputs)

    def clips(token: str) -> list[Clip]:
        scores = ranked.filter(token=token).row(0, named=True)
        if isinstance(run, DrivingRun):
            return [_clip(run.explain(token), scores, terms)]
        assert job is not None
        job.check_tokens([token])
        plan = plan_in(table_of(run, PLANS_FILE), token)
        clip = _clip(explain(*job.load(token), job.rules, plan), scores, terms)
        return [with_sensors(clip, job.scenes, token)]

    failing = min(max(len(items.filter(pl.col("score") < 1)), 1), _SCENES_SHOWN)
    order = "the lowest scores, with an example for each term that fails"
    return Library(ranked["token"].to_list(), clips, order, in_report=Cut(failing))


def _job(run: StoredRun, inputs: Mapping[str, str]) -> Job:
    return Job.of(inputs["data"], run.protocol.name, run.coverage["traffic"], inputs.get("maps"))


def _clip(why: Explanation, scores: Mapping[str, Any], terms: Sequence[str]) -> Clip:
    last = len(why.states) - 1
    events = [
        Event(
            failure.step,
            f"{SHORT[failure.term]}: {failure.text}"
            + " The human fails this too, so the filter waives it." * failure.waived,
            None if failure.track is None else why.tracks.ids[failure.track],
            failure.waived,
        )
        for failure in why.failures
    ]
    failed = [term for term in terms if scores[term] is not None and scores[term] < 1]
    if EP in failed:
        text = f"EP: Its {scores['progress_m']:.1f} m along the route earn {scores[EP]:.3f}."
        events.append(Event(last, text))
    if EC in failed:
        text = "EC: Its motion differs too much from the neighbouring frame's plan."
        events.append(Event(last, text))
    lines = {"plan": why.planned[:, :2], "driven": why.states[:, :2]}
    clip = scenario_clip(why.scenario, why.tracks, why.states[:, :3], lines, events)
    note = " · ".join([f"{scores['score']:.3f}", *(SHORT[term] for term in failed)])
    return replace(clip, note=note)
