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
from roadtest.metrics.driving.rules import EC
from roadtest.report.driving_terms import SHORT, TITLES
from roadtest.report.text import aligned, number

_TRAFFIC = {"replay": "replayed", "sound": "reactive", "nuplan": "nuPlan's reactive"}


def table(run: DrivingRun) -> str:
    headline = [f"{name}: {value:.4f}" for name, value in _headline(run).items()]
    return "\n".join([*headline, "", *aligned(_rows(run)), "", *coverage_lines(run)])


def section(run: DrivingRun) -> dict[str, Any]:
    rules, (head, *rows) = run.protocol, _rows(run)
    for row, term in zip(rows, rules.terms):
        row.append("multiplies" if term in rules.gates else f"weight {rules.weights[term]:g}")
        row.append(f"{np.count_nonzero(run.scores[term] < 1):,}")
    note = "The human filter turns a term to 1 in a scene where the logged driver has 0 for it too."
    terms = {
        "title": "Terms",
        "rows": [[*head, "Part in the score", "Scenes below 1"], *rows],
        "note": note * (rules.human_filter != "none"),
    }
    return {
        "title": f"Driving: {run.score_name} {run.score:.4f}",
        "heading": ": ".join(filter(None, ["Driving", run.coverage.get("planner")])),
        "coverage_lines": coverage_lines(run),
        "headline": _headline(run),
        "tables": [terms],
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
        rows.append([f"{TITLES[term]} ({SHORT[term]})"])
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
    titles |= {term + stage: SHORT[term] for term in example.protocol.terms}
    return [
        ["Planner", *titles.values()],
        *(
            [name, *(number(run.metrics[key], 4, "absent") for key in titles)]
            for name, run in runs.items()
        ),
    ]
