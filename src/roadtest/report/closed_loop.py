"""A closed-loop run as plain text, and as a section of the report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from roadtest.benchmarks.drive.loops import PLAN_STRIDE, ClosedLoopRun, Replay
from roadtest.metrics.closed_loop import protocols as names
from roadtest.metrics.closed_loop.protocols import COLLISIONS
from roadtest.metrics.driving.rules import DAC, DDC, TTC
from roadtest.model.lights import RED
from roadtest.model.scenario import KINDS, Signals, Tracks
from roadtest.report.driving import drive_lines
from roadtest.report.player import Event, Scenery, scene_data
from roadtest.report.text import aligned, number

TITLES = {
    names.SCORE: "Score",
    COLLISIONS: "No at-fault collision",
    DAC: "Drivable area",
    DDC: "Driving direction",
    names.MAKING_PROGRESS: "Making progress",
    names.PROGRESS: "Progress",
    TTC: "TTC",
    names.SPEED_LIMIT: "Speed limit",
    names.COMFORTABLE: "Comfort",
    names.MULTIPLE_LANES: "Multiple lanes",
    names.AT_FAULT: "At fault",
    names.VRU_FRONT: "VRU front",
    names.VRU_LATERAL: "VRU lateral",
    names.VRU_REAR: "VRU rear",
}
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
        "coverage_lines": drive_lines(run.protocol.name, run.coverage),
        "headline": {TITLES[name]: run.metrics[name] for name in run.protocol.columns},
        "rows": _term_rows(run),
        "scenes": [replay_data(replay) for replay in run.replays],
    }


def planner_rows(runs: Mapping[str, ClosedLoopRun]) -> list[list[str]]:
    """The protocol's own table."""
    columns = next(iter(runs.values())).protocol.columns
    return [
        ["Planner", *(TITLES[column] for column in columns)],
        *(
            [name, *(number(run.metrics[column], 4, "absent") for column in columns)]
            for name, run in runs.items()
        ),
    ]


def _term_rows(run: ClosedLoopRun) -> list[list[str]]:
    rows, protocol = [["Term", "Mean", "Part in the score", "Scenes that fail"]], run.protocol
    for name, title in list(TITLES.items())[1:]:
        part = f"weight {protocol.weights[name]:g}" if name in protocol.weights else "none"
        failing = np.count_nonzero(run.scores[name] > 0 if name in _RATES else run.scores[name] < 1)
        mean = number(run.metrics[name], 4, "absent")
        rows.append([title, mean, "multiplies" if name in protocol.gates else part, f"{failing:,}"])
    return rows


def replay_data(replay: Replay, planner: str = "") -> dict[str, Any]:
    episode, values, last = replay.origin(), replay.outcome.values, len(replay.states) - 1
    road_map, steps = episode.road_map, slice(episode.now, episode.now + last + 1)
    events = [
        Event(
            contact.step,
            f"It meets {KINDS[episode.kind[contact.track]].replace('_', ' ')} "
            f"{episode.ids[contact.track]} ({contact.side}), and is "
            f"{'at fault' if contact.at_fault else 'excused'}.",
            contact.track,
            not contact.at_fault,
        )
        for contact in replay.contacts
    ]
    events += [
        Event(values[f"{term}_step"], f"{TITLES[term]}: {words.format(**values)}", None, False)
        for term, words in _WORDS.items()
        if values[f"{term}_step"] >= 0
    ]
    if values[names.PROGRESS] < 1:
        text = "Progress: It gains {ego_progress_m:.1f} m, and the human {expert_progress_m:.1f}."
        events.append(Event(last, text.format(**values), None, False))
    lit = road_map.areas.take(episode.lit_lanes)
    scenery = Scenery(
        episode.vehicle,
        road_map,
        np.isin(road_map.block if road_map.block is not None else -1, episode.route),
        Signals([], lit, np.isin(episode.lights[steps], RED)),
    )
    tracks = Tracks(episode.ids, episode.kind, episode.size_lw_m, np.empty(0), replay.pose)
    lines, events = {"human": episode.ego[steps, :2]}, sorted(events, key=lambda it: it.step)
    return {
        "title": f"{planner} {episode.token}".strip(),
        "note": f"{values[names.SCORE]:.3f}",
        "planStride": PLAN_STRIDE,
        **scene_data(scenery, tracks, replay.states[:, :3], lines, events, replay.plans_m),
    }
