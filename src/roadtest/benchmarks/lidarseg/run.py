"""The result of scoring a class for each point."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from roadtest.base.arrays import I64
from roadtest.benchmarks.by_scene import of_totals
from roadtest.benchmarks.lidarseg.by_scene import figures
from roadtest.benchmarks.lidarseg.classes import CLASSES, WITH_IGNORE
from roadtest.benchmarks.lidarseg.tally import Tally
from roadtest.benchmarks.run import inputs_of
from roadtest.metrics.point_classes import POINT_COUNTS
from roadtest.model.finding import Finding

if TYPE_CHECKING:
    import polars as pl


@dataclass(frozen=True)
class LidarsegProtocol:
    name: str = "nuscenes"
    classes: tuple[str, ...] = CLASSES


@dataclass(frozen=True, eq=False, repr=False)
class LidarsegRun:
    task: ClassVar[str] = "lidarseg"
    protocol: ClassVar[LidarsegProtocol] = LidarsegProtocol()

    tally: Tally
    findings: list[Finding]
    workers: int | None

    def __repr__(self) -> str:
        return f"<LidarsegRun: mIoU {self.metrics['miou']:.4f}>"

    @cached_property
    def metrics(self) -> dict[str, float]:
        """`miou`, `freq_weighted_iou` and `<class>/iou`."""
        return of_totals(*self.tally.totals(), figures).whole()

    @property
    def coverage(self) -> dict[str, Any]:
        return self.tally.coverage

    @property
    def inputs(self) -> dict[str, str]:
        return inputs_of(data=self.tally.store)

    @property
    def confusion(self) -> I64:
        """(17, 17) points by true class and predicted class. Row 0 is not scored."""
        return self.tally.confusion

    def config(self) -> dict[str, Any]:
        return {"classes": list(CLASSES)}

    def items(self) -> pl.DataFrame:
        """A row for each frame and class."""
        return self.tally.items(POINT_COUNTS)

    def official_files(self) -> dict[str, str]:
        return {"lidarseg-result.json": json.dumps(self.official_summary(), indent=4)}

    def official_summary(self) -> dict[str, Any]:
        """What the devkit's `LidarSegEval.evaluate` returns and prints."""
        metrics = self.metrics
        return {
            "iou_per_class": {name: metrics.get(f"{name}/iou", math.nan) for name in WITH_IGNORE},
            "miou": metrics["miou"],
            "freq_weighted_iou": metrics["freq_weighted_iou"],
        }
