"""A closed-loop run as plain text, and as a section of the report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from roadtest.benchmarks.drive.loops import ClosedLoopRun
from roadtest.metrics.closed_loop import protocols as names
from roadtest.metrics.driving.rules import TTC
from roadtest.report.driving import drive_lines
from roadtest.report.driving_terms import SHORT, TITLES
from roadtest.report.text import aligned, number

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
