"""The result of scoring detections."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from roadtest.base.arrays import F64, I32, U8
from roadtest.benchmarks.detection.evaluation import Evaluation
from roadtest.benchmarks.detection.filters import removal_counts
from roadtest.benchmarks.detection.levels import Levels
from roadtest.benchmarks.detection.lt3d_quirks import LEVELS_REPEATED, MISTYPED_RANGE
from roadtest.benchmarks.detection.protocol import DetectionProtocol
from roadtest.formats.csv_text import csv_text
from roadtest.metrics.detection import ERRORS, RECALL, Curves, error_scores
from roadtest.model.boxes import Boxes
from roadtest.model.finding import Finding

if TYPE_CHECKING:
    import polars as pl

_DETAIL_ORDER = ("trans_err", "vel_err", "scale_err", "orient_err", "attr_err")


@dataclass(frozen=True, eq=False)
class ScoredBoxes:
    """N boxes of one side, at T thresholds."""

    boxes: Boxes  # In the global frame.
    scene: I32  # (N,) into the run's `scenes`
    removed: U8  # (N,) 0 if the box counts, else 1 + its place in `REASONS`
    match: I32  # (T, N) a row of the other side, or -1


@dataclass(frozen=True, eq=False, repr=False)
class DetectionRun:
    """What `score_detection` returns: flat `metrics`, `coverage`, `findings` and `items()`."""

    task: ClassVar[str] = "detection"

    evaluation: Evaluation
    scope: dict[str, Any]  # What was asked for and what was there.
    findings: list[Finding]
    meta: Any
    seconds: float  # Filtering and matching.
    levels: Levels | None = None  # Under a protocol with a taxonomy.

    def __repr__(self) -> str:
        return f"<DetectionRun: NDS {self.nd_score:.4f}, mAP {self.mean_ap:.4f}>"

    @property
    def protocol(self) -> DetectionProtocol:
        return self.evaluation.protocol

    @property
    def nd_score(self) -> float:
        return self.evaluation.metrics["nd_score"]

    @property
    def mean_ap(self) -> float:
        """At level 0, where there are several."""
        return self.evaluation.metrics["mean_ap"]

    @property
    def workers(self) -> int | None:
        return self.evaluation.workers

    @property
    def inputs(self) -> dict[str, str]:
        return self.evaluation.truth.inputs

    @property
    def scenes(self) -> tuple[str, ...]:
        return self.evaluation.truth.scenes

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Flat: the means, then `<class>/ap`, `<class>/ap@<threshold>` and `<class>/<error>`.

        A taxonomy adds `<group>/ap@lca<level>` and `<class>/ap@lca<level>`.
        """
        metrics = dict(self.evaluation.metrics)
        for name, aps, errors in zip(
            self.protocol.classes, self.evaluation.aps, self.evaluation.errors
        ):
            keys = ["ap", *(f"ap@{threshold}" for threshold in self.protocol.dist_ths), *ERRORS]
            values = [aps.mean(), *aps, *errors]
            metrics.update({f"{name}/{key}": float(value) for key, value in zip(keys, values)})
        metrics.update(self.levels.metrics if self.levels else {})
        for finding in self.findings:
            if finding.check in (LEVELS_REPEATED, MISTYPED_RANGE):
                fixed = (finding.metrics_if_fixed or {}).items()
                metrics.update({f"{key}_corrected": ap for key, ap in fixed if "@lca" in key})
        return metrics

    @cached_property
    def truth(self) -> ScoredBoxes:
        truth = self.evaluation.truth
        return self._scored(truth.boxes, truth.removed, self.evaluation.truth_match)

    @cached_property
    def predicted(self) -> ScoredBoxes:
        found = self.evaluation
        return self._scored(found.predicted, found.removed, found.predicted_match)

    @cached_property
    def coverage(self) -> dict[str, Any]:
        truth, results = self.evaluation.truth, self.evaluation.classes
        sides = {"truth": truth.removed, "predicted": self.evaluation.removed}
        boxes = {side: removal_counts(removed) for side, removed in sides.items()}
        empty = [n for n, r in zip(self.protocol.classes, results) if not len(r.matches.truth_rows)]
        return {
            **self.scope,
            "scenes": len(truth.scenes),
            "samples": len(truth.boxes.samples),
            **boxes,
            "classes_without_truth": empty,
            "absent_terms": list(truth.absent_errors),
            "meta": self.meta,
        }

    def config(self) -> dict[str, Any]:
        return self.protocol.config()

    def official_files(self) -> dict[str, str]:
        files = {
            "metrics_summary.json": json.dumps(self.official_summary(), indent=2),
            "metrics_details.json": json.dumps(self.official_details()),  # Indenting is slow.
        }
        if self.levels and self.protocol.parents:
            files["nus_hierarchy.csv"] = _hierarchy_table(self.protocol, self.levels.aps)
        return files

    def items(self) -> pl.DataFrame:
        """A row for each truth box, then for each predicted box."""
        from roadtest.benchmarks.detection.items import Items  # polars is slow to import.

        items = Items(self.evaluation, self.levels)
        return items.select(items.columns)

    def official_summary(self) -> dict[str, Any]:
        """The content of the devkit's metrics_summary.json."""
        found, classes = self.evaluation, self.protocol.classes
        aps, mean_ap, nd_score, config = found.aps, self.mean_ap, self.nd_score, self.config()
        if self.levels:  # The fork's means mix the levels.
            aps = self.levels.aps.reshape(len(classes), -1)
            mean_ap, nd_score = self.metrics["mean_ap_mixed"], self.metrics["nd_score_mixed"]
            config.pop("metric_type", None)
        keys = self._threshold_keys()
        return {
            "label_aps": {name: dict(zip(keys, row)) for name, row in zip(classes, aps.tolist())},
            "mean_dist_aps": dict(zip(classes, aps.mean(axis=1).tolist())),
            "mean_ap": mean_ap,
            "label_tp_errors": {
                name: dict(zip(ERRORS, errors))
                for name, errors in zip(classes, found.errors.tolist())
            },
            "tp_errors": {error: found.metrics[error] for error in ERRORS},
            "tp_scores": {error: float(error_scores(found.metrics[error])) for error in ERRORS},
            "nd_score": nd_score,
            "eval_time": self.seconds,
            "cfg": config,
            "meta": self.meta,
        }

    def official_details(self) -> dict[str, dict[str, list[float]]]:
        """The content of the devkit's metrics_details.json."""
        keys = self._threshold_keys()
        return {
            f"{name}:{threshold}": {
                "recall": RECALL.tolist(),
                "precision": curve.precision.tolist(),
                "confidence": curve.confidence.tolist(),
                **{error: curve.errors[ERRORS.index(error)].tolist() for error in _DETAIL_ORDER},
            }
            for name, curves in zip(self.protocol.classes, self._all_curves())
            for threshold, curve in zip(keys, curves)
        }

    def _threshold_keys(self) -> list[str]:
        protocol = self.protocol
        ends = [f"/{level}" for level in protocol.lca_levels] if protocol.parents else [""]
        return [f"{threshold}{end}" for end in ends for threshold in protocol.dist_ths]

    def _all_curves(self) -> list[list[Curves]]:
        if self.levels is None:
            return self.evaluation.all_curves
        by_class = self.levels.curves()
        return [[curve for level in levels for curve in level] for levels in by_class]

    def _scored(self, boxes: Boxes, removed: U8, match: I32) -> ScoredBoxes:
        return ScoredBoxes(boxes, self.evaluation.truth.scene.take(boxes.sample), removed, match)


def _hierarchy_table(protocol: DetectionProtocol, aps: F64) -> str:
    """The table that LT3D's training code writes beside the fork's files."""
    rows = [[name, *row] for name, row in zip(protocol.classes, aps.mean(axis=2).tolist())]
    return csv_text(["CLASS", *(f"LCA{level}" for level in protocol.lca_levels)], rows)
