"""A closed-loop run as plain text, and as a section of the report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from roadtest.benchmarks.drive.loops import PLAN_STRIDE, ClosedLoopRun, Replay
from roadtest.metrics.closed_loop import protocols as names
from roadtest.metrics.driving.rules import DAC, DDC, TTC
from roadtest.model.lights import RED
from roadtest.model.scenario import KINDS, Signals, Tracks
from roadtest.report.driving import drive_lines
from roadtest.report.driving_terms import SHORT, TITLES
from roadtest.report.player.clip import Clip, Event, Line
from roadtest.report.player.driving import drive_clip
from roadtest.report.player.reel import Cut, Library
from roadtest.report.player.scenery import lane_shapes
from roadtest.report.player.stages import Stages
from roadtest.report.text import aligned, number

_WORDS = {
    DAC: "A corner is 0.3 m or more off the drivable area.",
    DDC: "It has gone 2 m against its lane within a second.",
    names.MAKING_PROGRESS: "It has made under a fifth of the human's progress.",
    TTC: "At these speeds and headings it would meet {ttc_object} within 0.95 s.",
    names.SPEED_LIMIT: "It is over the speed limit.",
    names.COMFORTABLE: "Its {comfort_bound} is out of bounds.",
    names.MULTIPLE_LANES: "It has straddled lanes for over 3.4 s.",
}
_RATES = (names.AT_FAULT, *names.VRU_SIDES)  # Lower is better.


def table(run: ClosedLoopRun) -> str:
    rows = planner_rows({run.coverage["planner"]: run})
    terms = aligned([row[:2] for row in _term_rows(run)])
    lines = drive_lines(run.protocol.name, run.coverage)
    return "\n".join([*aligned(rows), "", *terms, "", *lines])


def section(run: ClosedLoopRun) -> dict[str, Any]:
    return {
        "title": f"Closed loop: {run.score:.4f}",
        "heading": f"Closed loop: {run.coverage['planner']}",
        "coverage_lines": drive_lines(run.protocol.name, run.coverage),
        "headline": {TITLES[name]: run.metrics[name] for name in run.protocol.columns},
        "tables": [{"title": "Terms", "rows": _term_rows(run)}],
    }


def library(run: ClosedLoopRun, items: pl.DataFrame, stages: Stages) -> Library:
    return replay_library({"": run})


def replay_library(runs: Mapping[str, ClosedLoopRun]) -> Library:
    replays = {
        f"{planner} {replay.outcome.token}".strip(): replay
        for planner, run in runs.items()
        for replay in run.replays
    }
    return Library(
        sorted(replays, key=lambda name: replays[name].outcome.values[names.SCORE]),
        lambda name: [_clip(name, replays[name])],
        "those with the lowest scores in closed loop",
        noun="replay",
        in_report=Cut(len(replays), size=20_000_000),
    )


def planner_rows(runs: Mapping[str, ClosedLoopRun]) -> list[list[str]]:
    """The protocol's own table."""
    columns = next(iter(runs.values())).protocol.columns
    return [
        ["Planner", *(SHORT[TTC] if column == TTC else TITLES[column] for column in columns)],
        *(
            [name, *(number(run.metrics[column], 4, "absent") for column in columns)]
            for name, run in runs.items()
        ),
    ]


def _term_rows(run: ClosedLoopRun) -> list[list[str]]:
    rows, protocol = [["Term", "Mean", "Part in the score", "Scenes that fail"]], run.protocol
    for name in (*names.TERMS, names.MULTIPLE_LANES, *_RATES):
        part = f"weight {protocol.weights[name]:g}" if name in protocol.weights else "none"
        failing = np.count_nonzero(run.scores[name] > 0 if name in _RATES else run.scores[name] < 1)
        mean = number(run.metrics[name], 4, "absent")
        part = "multiplies" if name in protocol.gates else part
        rows.append([TITLES[name], mean, part, f"{failing:,}"])
    return rows


def _clip(title: str, replay: Replay) -> Clip:
    episode, values, last = replay.origin(), replay.outcome.values, len(replay.states) - 1
    road_map, steps = episode.road_map, slice(episode.now, episode.now + last + 1)
    events = [
        Event(
            contact.step,
            f"It meets {KINDS[episode.kind[contact.track]].replace('_', ' ')} "
            f"{episode.ids[contact.track]} ({contact.side}), and is "
            f"{'at fault' if contact.at_fault else 'excused'}.",
            episode.ids[contact.track],
            not contact.at_fault,
        )
        for contact in replay.contacts
    ]
    events += [
        Event(values[f"{term}_step"], f"{TITLES[term]}: {words.format(**values)}")
        for term, words in _WORDS.items()
        if values[f"{term}_step"] >= 0
    ]
    if values[names.PROGRESS] < 1:
        text = "Progress: It gains {ego_progress_m:.1f} m, and the human {expert_progress_m:.1f}."
        events.append(Event(last, text.format(**values)))
    lines = [Line("human", episode.ego[steps, :2]), Line("driven", replay.states[:, :2])]
    lines += [
        Line("plan", plan_m, at * PLAN_STRIDE, (at + 1) * PLAN_STRIDE - 1)
        for at, plan_m in enumerate(replay.plans_m)
    ]
    lit = lane_shapes(road_map, episode.lit_lanes)
    return drive_clip(
        title,
        episode.vehicle,
        Tracks(episode.ids, episode.kind, episode.size_lw_m, np.empty(0), replay.pose),
        replay.states[:, :3],
        sorted(events, key=lambda event: event.step),
        note=f"{values[names.SCORE]:.3f}",
        lines=lines,
        road_map=road_map,
        on_route=None if road_map.block is None else np.isin(road_map.block, episode.route),
        signals=Signals([], lit, np.isin(episode.lights[steps], RED)),
    )
