"""A comparison of planners as plain text, and as a section of the report."""

from __future__ import annotations

from typing import Any

import numpy as np

from roadtest.benchmarks.drive.comparison import CLOSED_LOOP, PlannerComparison
from roadtest.benchmarks.drive.loops import ClosedLoopRun
from roadtest.benchmarks.driving.run import DrivingRun
from roadtest.report import closed_loop, driving
from roadtest.report.text import aligned, number

_MODES = {"open-loop": "Open loop", "pseudo": "Pseudo-simulation", CLOSED_LOOP: "Closed loop"}


def table(run: PlannerComparison) -> str:
    blocks = [
        "\n".join([block["title"], *aligned(block["rows"]), *block["lines"]])
        for block in _blocks(run)
    ]
    fits = [
        f"{name}: {number(value, 3, 'none, as the scores do not vary')}"
        for name, value in _fits(run).items()
    ]
    return "\n\n".join([*blocks, "\n".join(fits)]).strip()


def section(run: PlannerComparison) -> dict[str, Any]:
    content = {
        "title": f"Planners: {len(run.planners)}",
        "heading": "Planners",
        "headline": _fits(run),
        "tables": [{**block, "note": " ".join(block["lines"])} for block in _blocks(run)],
    }
    return content | ({"charts": [_chart(run, m) for m in run.correlations]} if _fits(run) else {})


def _of_type(run: PlannerComparison, mode: str, kind: type) -> dict[str, Any]:
    return {name: each for name, each in run.runs.get(mode, {}).items() if isinstance(each, kind)}


def _blocks(run: PlannerComparison) -> list[dict[str, Any]]:
    blocks = []
    for mode in run.runs:
        example = run.example(mode)
        if isinstance(example, DrivingRun):
            rows = driving.planner_rows(_of_type(run, mode, DrivingRun))
            lines = driving.coverage_lines(example)
        else:
            rows = closed_loop.planner_rows(_of_type(run, mode, ClosedLoopRun))
            lines = driving.drive_lines(example.protocol.name, example.coverage)
        blocks.append({"title": _MODES[mode], "rows": rows, "lines": lines})
    return blocks


def _fits(run: PlannerComparison) -> dict[str, float]:
    return {
        f"R² of {_MODES[mode].lower()} against closed loop" + " (inverse)" * (r < 0): r * r
        for mode, r in run.correlations.items()
    }


def _chart(run: PlannerComparison, mode: str) -> dict[str, Any]:
    x, y = run.scores(mode), run.scores(CLOSED_LOOP)
    r, ends = np.nan_to_num(run.correlations[mode]), np.array([x.min(), x.max()])
    slope = r * y.std() / x.std() if r else 0.0
    return {
        "title": f"{_MODES[mode]}: R² {number(run.correlations[mode] ** 2, 2)}",
        "names": run.planners,
        "points": {"x": x.tolist(), "y": y.tolist()},
        "fit": {"x": ends.tolist(), "y": (y.mean() + slope * (ends - x.mean())).tolist()},
    }
