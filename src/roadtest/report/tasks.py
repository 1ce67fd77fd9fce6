"""The runs that can be presented. Each task's module has `table(run)` and `section(run)`."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Union

if TYPE_CHECKING:
    from roadtest.benchmarks.detection.run import DetectionRun
    from roadtest.benchmarks.drive.comparison import PlannerComparison
    from roadtest.benchmarks.drive.loops import ClosedLoopRun
    from roadtest.benchmarks.driving.run import DrivingRun
    from roadtest.benchmarks.interactions.run import InteractionsRun
    from roadtest.benchmarks.tracking.run import TrackingRun

Run = Union[
    "ClosedLoopRun",
    "DetectionRun",
    "DrivingRun",
    "InteractionsRun",
    "PlannerComparison",
    "TrackingRun",
]


def presenter(run: Run) -> ModuleType:
    return import_module(f"roadtest.report.{run.task}")  # Late, so no run waits for other tasks.
