"""Which module draws each kind of run."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

from roadtest.benchmarks.run import Run, kind_of

if TYPE_CHECKING:
    import polars as pl

    from roadtest.report.player.reel import Library
    from roadtest.report.player.stages import Stages

# Of `roadtest.report`. Each has `library(run, items, stages)`.
IN_REPORTS = {
    **dict.fromkeys(["detection", "av2_detection", "tracking"], "player.boxes"),
    "driving": "player.plans",
    **dict.fromkeys(["closed_loop", "planners"], "player.drives"),
    **{kind: f"player.{kind}" for kind in ("open_loop", "vector_map")},
}
# These have pictures of their worst cases in the report, and are played only by `view`.
MODULES = {
    **IN_REPORTS,
    **dict.fromkeys(["bev_map", "lidarseg", "occupancy", "panoptic"], "player.frames"),
    **dict.fromkeys(["forecast", "forecast_table"], "player.forecast"),
    "boxes_2d": "player.images",
}


def library_of_run(run: Run, items: pl.DataFrame, stages: Stages) -> Library:
    module = import_module(f"roadtest.report.{MODULES[kind_of(run)]}")
    found: Library = module.library(run, items, stages)
    return found
