"""The result of scoring a class and an instance for each point."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal

from roadtest.base.arrays import F64, I64
from roadtest.benchmarks.by_scene import of_totals
from roadtest.benchmarks.lidarseg.classes import CLASSES, WITH_IGNORE
from roadtest.benchmarks.lidarseg.tally import Tally
from roadtest.benchmarks.panoptic.by_scene import SEGMENTATION, TRACKING, columns, figures
from roadtest.benchmarks.run import inputs_of
from roadtest.model.finding import Finding

if TYPE_CHECKING:
    import polars as pl

Task = Literal["segmentation", "tracking"]
MIN_INST_POINTS = 15


@dataclass(frozen=True)
class PanopticProtocol:
    name: Task
    min_inst_points: int = MIN_INST_POINTS
    classes: tuple[str, ...] = CLASSES


@dataclass(frozen=True, eq=False, repr=False)
class PanopticRun:
    task: ClassVar[str] = "panoptic"

    protocol: PanopticProtocol
    tally: Tally
    findings: list[Finding]
    workers: int | None

    def __repr__(self) -> str:
        pat = f", PAT {self.metrics['pat']:.4f}" if self.tracks else ""
        return f"<PanopticRun: PQ {self.metrics['pq']:.4f}{pat}>"

    @property
    def tracks(self) -> bool:
        return self.protocol.name == "tracking"

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Flat: the overall figures, then `<class>/<figure>`."""
        return of_totals(*self.tally.totals(), figures).whole()

    @cached_property
    def counts(self) -> dict[str, F64]:
        """(16,) sums of each column of `items`."""
        return dict(zip(columns(self.config()), self.tally.counts.sum(axis=0).T))

    @property
    def inputs(self) -> dict[str, str]:
        return inputs_of(data=self.tally.store)

    @property
    def confusion(self) -> I64:
        """(17, 17) points by true class and predicted class. Row 0 is not scored."""
        return self.tally.confusion

    @property
    def coverage(self) -> dict[str, Any]:
        covered, least = self.tally.coverage, self.protocol.min_inst_points
        official = covered["official"] and least == MIN_INST_POINTS
        tracks = {"tracks": int(self.counts["tracks"].sum())} if self.tracks else {}
        return covered | {"official": official, "min_inst_points": least, **tracks}

    def config(self) -> dict[str, Any]:
        least = self.protocol.min_inst_points
        return {"task": self.protocol.name, "min_inst_points": least, "classes": list(CLASSES)}

    def items(self) -> pl.DataFrame:
        """A row for each frame and class."""
        return self.tally.items(columns(self.config()))

    def official_files(self) -> dict[str, str]:
        return {f"{self.protocol.name}-result.json": json.dumps(self.official_summary(), indent=2)}

    def official_summary(self) -> dict[str, Any]:
        """The content of the devkit's segmentation-result.json or tracking-result.json."""
        blocks = {"segmentation": self._block(SEGMENTATION, ("PQ", "SQ", "RQ", "IoU"))}
        if self.tracks:
            blocks["tracking"] = self._block(TRACKING, ("PTQ", "sPTQ", "IoU"))
        return blocks

    def _block(self, overall: Mapping[str, str], by_class: tuple[str, ...]) -> dict[str, Any]:
        metrics = self.metrics
        return {"all": {title: metrics[key] for key, title in overall.items()}} | {
            name: {title: metrics.get(f"{name}/{title.lower()}", 0.0) for title in by_class}
            for name in WITH_IGNORE
        }
