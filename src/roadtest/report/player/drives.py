"""Closed-loop drives as clips, with each contact and failure as an event."""

from __future__ import annotations

import numpy as np
import polars as pl

from roadtest.benchmarks.drive.comparison import CLOSED_LOOP, PlannerComparison
from roadtest.benchmarks.drive.loops import PLAN_STRIDE, ClosedLoopRun, Replay
from roadtest.metrics.closed_loop import protocols as names
from roadtest.metrics.driving.rules import DAC, DDC, TTC
from roadtest.model.lights import RED
from roadtest.model.scenario import KINDS, Signals, Tracks
from roadtest.report.driving_terms import TITLES
from roadtest.report.player.clip import Clip, Event, Line
from roadtest.report.player.driving import drive_clip
from roadtest.report.player.reel import Cut, Library
from roadtest.report.player.scenery import lane_shapes
from roadtest.report.player.stages import Stages

_WORDS = {
    DAC: "A corner is 0.3 m or more off the drivable area.",
    DDC: "It has gone 2 m against its lane within a second.",
    names.MAKING_PROGRESS: "It has made under a fifth of the human's progress.",
    TTC: "At these speeds and headings it would meet {ttc_object} within 0.95 s.",
    names.SPEED_LIMIT: "It is over the speed limit.",
    names.COMFORTABLE: "Its {comfort_bound} is out of bounds.",
    names.MULTIPLE_LANES: "It has straddled lanes for over 3.4 s.",
}


def library(run: ClosedLoopRun | PlannerComparison, items: pl.DataFrame, stages: Stages) -> Library:
    runs = {"": run} if isinstance(run, ClosedLoopRun) else run.runs.get(CLOSED_LOOP, {})
    replays = {
        f"{planner} {replay.outcome.token}".strip(): replay
        for planner, own in runs.items()
        if isinstance(own, ClosedLoopRun)
        for replay in own.replays
    }
    return Library(
        sorted(replays, key=lambda name: replays[name].outcome.values[names.SCORE]),
        lambda name: [_clip(name, replays[name])],
        "those with the lowest scores in closed loop",
        noun="replay",
        in_report=Cut(len(replays), size=20_000_000),
    )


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
