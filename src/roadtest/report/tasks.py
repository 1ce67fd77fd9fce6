"""The runs that can be presented. Each task's module has `table(run)` and `section(run)`."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Union

if TYPE_CHECKING:
    from roadtest.benchmarks.av2_detection.run import Av2DetectionRun
    from roadtest.benchmarks.detection.run import DetectionRun
    from roadtest.benchmarks.drive.comparison import PlannerComparison
    from roadtest.benchmarks.drive.loops import ClosedLoopRun
    from roadtest.benchmarks.driving.run import DrivingRun
    from roadtest.benchmarks.interactions.run import InteractionsRun
    from roadtest.benchmarks.tracking.run import TrackingRun

Run = Union[
    "Av2DetectionRun",
    "ClosedLoopRun",
    "DetectionRun",
    "DrivingRun",
    "InteractionsRun",
    "PlannerComparison",
    "TrackingRun",
]


def page_name(run: Run) -> str:
    """Of the run's module and template. A task's second benchmark has its own."""
    return getattr(run, "page", run.task)


def presenter(run: Run) -> ModuleType:
    # Late, so no run waits for other tasks.
    return import_module(f"roadtest.report.{page_name(run)}")
