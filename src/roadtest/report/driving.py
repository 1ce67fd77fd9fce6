"""A driving run as plain text, and as a section of the report."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from roadtest.base.errors import counted
from roadtest.benchmarks.driving.columns import UNFILTERED
from roadtest.benchmarks.driving.evaluation import STAGES
from roadtest.benchmarks.driving.run import DrivingRun
from roadtest.geometry.plane import placed
from roadtest.metrics.driving.rules import COMFORT, DAC, DDC, EC, EP, HC, LK, NC, TLC, TTC
from roadtest.report.player import Event, Scenery, scene_data
from roadtest.report.text import aligned, number

_TERMS = {
    NC: ("NC", "No at-fault collision"),
    DAC: ("DAC", "Drivable area"),
    DDC: ("DDC", "Driving direction"),
    TLC: ("TLC", "Traffic lights"),
    EP: ("EP", "Progress"),
    TTC: ("TTC", "Time to collision"),
    LK: ("LK", "Lane keeping"),
    HC: ("HC", "History comfort"),
    EC: ("EC", "Two-frame comfort"),
    COMFORT: ("C", "Comfort"),
}
_TRAFFIC = {"replay": "replayed", "sound": "reactive", "nuplan": "nuPlan's reactive"}
_SCENES_SHOWN = 20


def table(run: DrivingRun) -> str:
    headline = [f"{name}: {value:.4f}" for name, value in _headline(run).items()]
    return "\n".join([*headline, "", *aligned(_rows(run)), "", *coverage_lines(run)])


def section(run: DrivingRun) -> dict[str, Any]:
    return {
        "title": f"Driving: {run.score_name} {run.score:.4f}",
        "coverage_lines": coverage_lines(run),
        "headline": _headline(run),
        "rows": _rows(run),
        "failing": [int(np.count_nonzero(run.scores[term] < 1)) for term in run.protocol.terms],
        "imperfect": int(np.count_nonzero(run.scores["score"] < 1)),
        "scenes": [_scene(run, row) for row in _worst(run)],
    }


def _headline(run: DrivingRun) -> dict[str, float]:
    names = {
        "score": run.score_name,
        "score" + STAGES[0]: "Stage one",
        "score" + STAGES[1]: "Stage two",
        "corrected_score": "Corrected, with the human filter in the score",
    }
    if run.protocol.human_filter == "score":
        names[UNFILTERED + "score"] = "Without the human filter"
    return {name: run.metrics[key] for key, name in names.items() if key in run.metrics}


def _rows(run: DrivingRun) -> list[list[str]]:
    stages = dict(zip(STAGES, ("Stage one", "Stage two"))) if run.has_two_stages else {"": "Mean"}
    filtered = run.protocol.human_filter != "none"
    rows = [
        [
            "Term",
            *(title for name in stages.values() for title in [name, "unfiltered"][: 1 + filtered]),
        ]
    ]
    for term in run.protocol.terms:
        rows.append(["{1} ({0})".format(*_TERMS[term])])
        for stage in stages:
            rows[-1].append(number(run.metrics[term + stage], 4, "absent"))
            if filtered:
                rows[-1].append(number(run.metrics.get(UNFILTERED + term + stage, math.nan), 4))
    return rows


def coverage_lines(run: DrivingRun) -> list[str]:
    covered = run.coverage
    if "scenes_left_out" in covered:
        return drive_lines(run.protocol.name, covered)
    stages = "two stages" if covered["stages"] == 2 else "one stage"
    traffic = "replayed" if covered["traffic"] == "replay" else "reactive"
    whole = f"split {covered['split']}" if covered["split"] else "the cache and the plans"
    amount = f"{covered['scenes']:,} of the {counted(covered['scenes_wanted'], 'scene')} of {whole}"
    if covered["stages"] == 2:
        amount += f", {covered['second_stage_scenes']:,} of them second-stage"
    lines = [f"Protocol {run.protocol.name}, {stages}, {traffic} traffic.", f"Scored {amount}."]
    if EC in run.protocol.terms and covered["stages"] == 1:
        paired = covered["scenes_with_two_frame_comfort"]
        lines.append(
            f"Two-frame comfort counts in the {paired:,} that follow another scored scene."
        )
    return lines


def drive_lines(protocol: str, covered: Mapping[str, Any]) -> list[str]:
    """For scenes that were cut from a dataset."""
    scenes = counted(covered.get("first_stage_scenes", covered["scenes"]), "scene")
    if "most_steps" in covered:
        lengths = {f"{(covered[name] - 1) / 10:g}" for name in ("least_steps", "most_steps")}
        scenes += f" of {' to '.join(sorted(lengths, key=float))} s"
    scenes += " (a sample)" * (covered["scenes_at_most"] is not None)
    lines = [
        f"Protocol {protocol}, {covered['mode']}, {_TRAFFIC[covered['traffic']]} traffic.",
        f"Drove {scenes} from {covered['format']}, and left out "
        f"{sum(covered['scenes_left_out'].values()):,}.",
    ]
    if covered.get("second_stage_starts"):
        lines.append(
            f"They have {counted(covered['second_stage_starts'], 'made-up start')}, of which those "
            "that carry weight were driven."
        )
    return lines


def planner_rows(runs: Mapping[str, DrivingRun]) -> list[list[str]]:
    """With two stages, the terms are those of the first."""
    example = next(iter(runs.values()))
    stage = STAGES[0] * example.has_two_stages
    titles = {"score": example.score_name}
    titles |= dict(zip(("score" + each for each in STAGES if stage), ("Stage one", "Stage two")))
    titles |= {term + stage: _TERMS[term][0] for term in example.protocol.terms}
    return [
        ["Planner", *titles.values()],
        *(
            [name, *(number(run.metrics[key], 4, "absent") for key in titles)]
            for name, run in runs.items()
        ),
    ]


def _worst(run: DrivingRun) -> list[int]:
    """The lowest scores, among them the lowest that fails each term."""
    score = run.scores["score"]
    ranked = np.argsort(score, kind="stable")[: np.count_nonzero(score < 1)]
    examples = [
        row for term in run.protocol.terms for row in ranked[run.scores[term][ranked] < 1][:1]
    ]
    rows = list(dict.fromkeys([*examples, *ranked[:_SCENES_SHOWN]]))[:_SCENES_SHOWN]
    return sorted(map(int, rows), key=score.__getitem__)


def _scene(run: DrivingRun, row: int) -> dict[str, Any]:
    why = run.explain(run.tokens[row])
    scenario, scores, last = why.scenario, run.scores, len(why.states) - 1
    events = [
        Event(
            failure.step,
            f"{_TERMS[failure.term][0]}: {failure.text}"
            + " The human fails this too, so the filter waives it." * failure.waived,
            failure.track,
            failure.waived,
        )
        for failure in why.failures
    ]
    if scores[EP][row] < 1:
        gained_m, earned = scores["progress_m"][row], scores[EP][row]
        text = f"EP: Its {gained_m:.1f} m along the route earn {earned:.3f}."
        events.append(Event(last, text, None, False))
    if EC in scores and scores[EC][row] == 0:
        text = "EC: Its motion differs too much from the neighbouring frame's plan."
        events.append(Event(last, text, None, False))
    lines = {"route": scenario.center_line.points_m, "planned": why.planned[:, :2]}
    if scenario.human:
        driven = placed(scenario.ego[:3], np.vstack([np.zeros(3), scenario.human.pose[0]]))
        lines["human"] = driven[:, :2]
    scenery = Scenery(scenario.vehicle, scenario.road_map, scenario.on_route, scenario.signals)
    failed = [_TERMS[term][0] for term in run.protocol.terms if scores[term][row] < 1]
    return {
        "title": scenario.token,
        "note": f"{scores['score'][row]:.3f} · {', '.join(failed)}",
        **scene_data(scenery, why.tracks, why.states[:, :3], lines, events),
    }
