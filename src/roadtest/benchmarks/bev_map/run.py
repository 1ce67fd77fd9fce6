"""The result of scoring map segmentation."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from roadtest.base.arrays import I64
from roadtest.benchmarks.bev_map.by_scene import COUNTS, THRESHOLDS, of_counts
from roadtest.benchmarks.bev_map.evaluation import Frame
from roadtest.benchmarks.bev_map.protocol import BevMapProtocol
from roadtest.benchmarks.class_counts import items_table, totals_of_frames
from roadtest.benchmarks.map_frames import Frames
from roadtest.model.finding import Finding

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True, eq=False, repr=False)
class BevMapRun:
    task: ClassVar[str] = "bev-map"

    protocol: BevMapProtocol
    frames: Frames
    counts: I64  # (frames, layers, `COUNTS`)
    worst: list[Frame]
    coverage: dict[str, Any]
    findings: list[Finding]
    workers: int | None
    inputs: dict[str, str]

    def __repr__(self) -> str:
        return f"<BevMapRun: mIoU {self.mean_iou:.4f}>"

    @property
    def mean_iou(self) -> float:
        return self.metrics["mean_iou"]

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Flat: `mean_iou` and `<layer>/iou` at each layer's best threshold, and with `@0.35`..."""
        totals = totals_of_frames(self.frames.scenes, self.counts)
        return of_counts(*totals, self.protocol.classes).whole()

    def config(self) -> dict[str, Any]:
        return {**asdict(self.protocol), "thresholds": THRESHOLDS}

    def items(self) -> pl.DataFrame:
        """A row for each layer of each frame, with counts of cells."""
        frames, layers = self.frames, self.protocol.classes
        return items_table(frames.scenes, frames.samples, layers, COUNTS, self.counts)

    def official_files(self) -> dict[str, str]:
        """The dictionary that BEVFusion's evaluator builds."""
        ends = {"@max": "", **{f"@{limit:.2f}": f"@{limit:.2f}" for limit in THRESHOLDS}}
        summary = {
            f"map/{name}/iou{theirs}": self.metrics[f"{name}/iou{ours}"]
            for name in self.protocol.classes
            for theirs, ours in ends.items()
        }
        summary["map/mean/iou@max"] = self.mean_iou
        return {"metrics_summary.json": json.dumps(summary, indent=2)}
