"""The result of scoring detections on Argoverse 2."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl

from roadtest.base.arrays import F64, U8
from roadtest.benchmarks.av2_detection.evaluation import REASONS, Av2Evaluation
from roadtest.benchmarks.av2_detection.logs import Side
from roadtest.benchmarks.av2_detection.protocol import Av2Protocol
from roadtest.benchmarks.detection.filters import removal_counts
from roadtest.formats.av2_detection import CENTER
from roadtest.formats.csv_text import csv_text
from roadtest.geometry.rotations import yaw_of
from roadtest.metrics.av2_detection import ERRORS
from roadtest.metrics.hierarchy import level_metrics
from roadtest.model.finding import Finding

COLUMNS = dict(zip(["ap", *ERRORS, "cds"], ["AP", "ATE", "ASE", "AOE", "CDS"]))
_DECIMALS = 3


@dataclass(frozen=True, eq=False, repr=False)
class Av2DetectionRun:
    """What `score_av2_detection` returns: flat `metrics`, `coverage`, `findings` and `items()`."""

    task: ClassVar[str] = "detection"
    page: ClassVar[str] = "av2_detection"

    evaluation: Av2Evaluation
    scope: dict[str, Any]  # What was asked for and what was there.
    findings: list[Finding]
    workers: int | None
    inputs: dict[str, str]

    def __repr__(self) -> str:
        return f"<Av2DetectionRun: CDS {self.cds:.4f}, mAP {self.mean_ap:.4f}>"

    @property
    def protocol(self) -> Av2Protocol:
        return self.evaluation.protocol

    @property
    def cds(self) -> float:
        return self.metrics["cds"]

    @property
    def mean_ap(self) -> float:
        return self.metrics["mean_ap"]

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Flat and unrounded: the means, `<class>/<metric>`, and `<class or group>/ap@lca<n>`."""
        found, protocol = self.evaluation, self.protocol
        metrics = dict(zip(["mean_ap", *ERRORS, "cds"], found.table.mean(axis=0).tolist()))
        keys = [*COLUMNS, *(f"ap@{threshold}" for threshold in protocol.affinity_thresholds_m)]
        for name, row in zip(protocol.classes, np.hstack([found.table, found.aps]).tolist()):
            metrics.update({f"{name}/{key}": value for key, value in zip(keys, row)})
        by_level = found.level_aps.mean(axis=2), protocol.classes, found.groups, protocol.lca_levels
        return {**metrics, **level_metrics(*by_level)}

    @cached_property
    def coverage(self) -> dict[str, Any]:
        found = self.evaluation
        counts = zip(self.protocol.classes, found.classes)
        return {
            **self.scope,
            "scenes": len(found.sweeps.logs),
            "samples": len(found.sweeps.log),
            "samples_missing": found.sweeps.undetected,
            "samples_without_truth": found.sweeps.unannotated,
            "truth": removal_counts(found.truth_removed, REASONS),
            "predicted": removal_counts(found.removed, REASONS),
            "classes_without_truth": [name for name, result in counts if not result.truth_count],
        }

    def config(self) -> dict[str, Any]:
        return self.protocol.config()

    def official_files(self) -> dict[str, str]:
        """av2's two tables, rounded as it rounds them."""
        found, classes = self.evaluation, self.protocol.classes
        table = np.vstack([found.table, found.table.mean(axis=0)])
        levels = [f"LCA={level}" for level in self.protocol.lca_levels]
        by_level = found.level_aps.round(_DECIMALS).mean(axis=2)
        return {
            "metrics.csv": _csv([*classes, "AVERAGE_METRICS"], COLUMNS.values(), table),
            "metrics_hierarchy.csv": _csv(classes, levels, by_level),
        }

    def items(self) -> pl.DataFrame:
        """A row for each truth box, then for each predicted box."""
        found = self.evaluation
        truth, predicted = found.sweeps.truth, found.sweeps.predicted
        rows = np.concatenate([result.rows for result in found.classes]) + len(truth.boxes)
        truth_rows = np.concatenate([result.truth_rows for result in found.classes])
        match = np.full(len(truth.boxes) + len(predicted.boxes), np.nan)
        match[rows], match[truth_rows] = truth_rows, rows
        errors = np.full((len(ERRORS), len(match)), np.nan)
        errors[:, rows] = errors[:, truth_rows] = np.hstack([r.errors for r in found.classes])
        pairs = pl.DataFrame({"match": match, **dict(zip(ERRORS, errors))}, nan_to_null=True)
        sides = self._items(0, truth, found.truth_removed), self._items(1, predicted, found.removed)
        return pl.concat(sides).hstack(pairs.cast({"match": pl.Int64}))

    def _items(self, source: int, side: Side, removed: U8) -> pl.DataFrame:
        def named(names: Sequence[str | None], codes: Any) -> pl.Series:
            return pl.Series(names, dtype=pl.Enum([n for n in names if n is not None])).gather(
                codes
            )

        sweeps = self.evaluation.sweeps
        classes = dict.fromkeys([*sweeps.truth.boxes.classes, *sweeps.predicted.boxes.classes])
        boxes = side.boxes.recoded(list(classes), [""])
        columns = {
            "source": named(["truth", "prediction"], np.full(len(boxes), source)),
            "log_id": named(sweeps.logs, sweeps.log[side.boxes.sample]),
            "timestamp_ns": sweeps.time_ns[side.boxes.sample],
            "row": side.file_row,
            "category": named(boxes.classes, boxes.label),
            "score": boxes.score,
            **dict(zip(CENTER, boxes.center_m.T)),
            **dict(zip(["length_m", "width_m", "height_m"], boxes.size_lwh_m.T)),
            "yaw_rad": yaw_of(boxes.rotation_wxyz),
            "in_region": side.in_region,
            "removed": named([None, *REASONS], removed),
        }
        return pl.DataFrame(columns)


def _csv(names: Sequence[str], titles: Iterable[str], values: F64) -> str:
    rows = ([name, *row] for name, row in zip(names, values.round(_DECIMALS).tolist()))
    return csv_text(["category", *titles], rows)
