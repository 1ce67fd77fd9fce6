"""The tracking evaluator. `python -m` runs it with the devkit's options."""

from __future__ import annotations

import copy
import time
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from roadtest.base.collector import uncollected
from roadtest.base.files import PathLike
from roadtest.benchmarks.tracking.evaluation import ClassResult
from roadtest.benchmarks.tracking.protocol import OFFICIAL_NAME, TrackingProtocol
from roadtest.benchmarks.tracking.run import TrackingRun
from roadtest.benchmarks.tracking.score import score_tracking
from roadtest.compat.nuscenes.eval.common import _evaluator
from roadtest.compat.nuscenes.eval.common._dataset import samples_of_split, truth_store_of
from roadtest.compat.nuscenes.eval.common._objects import kept_objects
from roadtest.compat.nuscenes.eval.common.config import config_factory
from roadtest.compat.nuscenes.eval.tracking.algo import (
    TrackingEvaluation,
    metric_data,
    note_undrawn,
)
from roadtest.compat.nuscenes.eval.tracking.constants import LEGACY_METRICS
from roadtest.compat.nuscenes.eval.tracking.data_classes import (
    TRACKING_NAMES,
    TrackingBox,
    TrackingConfig,
    TrackingMetricDataList,
    TrackingMetrics,
)
from roadtest.compat.nuscenes.eval.tracking.loaders import Tracks, create_tracks
from roadtest.compat.nuscenes.eval.tracking.render import recall_metric_curve, summary_plot
from roadtest.compat.nuscenes.eval.tracking.utils import print_final_metrics
from roadtest.compat.nuscenes.nuscenes import NuScenes

__all__ = ["TrackingConfig", "TrackingEval", "config_factory"]


class TrackingEval:
    """Score a result file. The constructor reads and filters, and `main` does the rest.

    The tracks stay native columns until `tracks_gt` or `tracks_pred` is read or assigned. From
    then on `evaluate` scores those objects, as they are at the time.
    """

    _run: TrackingRun | None = None  # Here, since subclasses replace `__init__`.
    render_classes: Sequence[str] | None = None

    def __init__(
        self,
        config: TrackingConfig,
        result_path: PathLike,
        eval_set: str,
        output_dir: PathLike,
        nusc_version: str,
        nusc_dataroot: PathLike,
        verbose: bool = True,
        render_classes: Sequence[str] | None = None,
    ) -> None:
        self.cfg, self.eval_set, self.verbose = config, eval_set, verbose
        self.result_path, self.output_dir = result_path, output_dir
        self.render_classes = render_classes
        _evaluator.refuse_patches("tracking")
        self.plot_dir = _evaluator.make_folder(output_dir, "plots")
        self._nusc = nusc = NuScenes(nusc_version, nusc_dataroot, verbose)
        if verbose:
            print("Initializing nuScenes tracking evaluation")
        self.sample_tokens = samples_of_split(nusc, eval_set)
        split = _evaluator.native_split(nusc, eval_set, self.sample_tokens)
        with _evaluator.as_usage_errors("score_tracking"):
            store, protocol = truth_store_of(nusc), _protocol(config)
            self._run = score_tracking(result_path, store, split=split, protocol=protocol)
        self.meta = self._run.meta
        if verbose:
            titles = ("tracks", "ground truth tracks")
            _evaluator.print_loading(self, nusc_version, self._run.coverage, titles)

    @cached_property
    def tracks_gt(self) -> Tracks:
        """The true boxes by scene token and timestamp, filtered and without gaps."""
        return self._tracks(true=True)

    @cached_property
    def tracks_pred(self) -> Tracks:
        """Likewise the predicted boxes, each with its track's mean score."""
        return self._tracks(true=False)

    def evaluate(self) -> tuple[TrackingMetrics, TrackingMetricDataList]:
        started = time.perf_counter()
        note_undrawn(self.render_classes)
        if self.verbose:
            print("Accumulating metric data...")
        results = {name: self._result(name) for name in self.cfg.class_names}
        if self.verbose:
            print("Calculating metrics...")
        metrics, md_list = TrackingMetrics(self.cfg), TrackingMetricDataList()
        for name, result in results.items():
            md_list.set(name, metric_data(result))
            for metric, value in result.metrics.items():
                metrics.add_label_metric(metric, name, value)
        metrics.add_runtime(time.perf_counter() - started + (self._run.seconds if self._run else 0))
        return metrics, md_list

    @uncollected()
    def render(self, md_list: TrackingMetricDataList) -> None:
        """Draw the curves into `plot_dir`."""
        if self.verbose:
            print("Rendering curves")
        summary_plot(self.cfg, md_list, savepath=Path(self.plot_dir, "summary.pdf"))
        for metric in LEGACY_METRICS:
            recall_metric_curve(self.cfg, md_list, metric, Path(self.plot_dir, f"{metric}.pdf"))

    def main(self, render_curves: bool = True) -> dict[str, Any]:
        """Evaluate, write the official files, print the table, draw and return the summary."""
        metrics, md_list = self.evaluate()
        summary = _evaluator.write_metrics(self, metrics, md_list)
        if self.verbose:
            print_final_metrics(metrics)
        if render_curves:
            self.render(md_list)
        return summary

    def _tracks(self, *, true: bool) -> Tracks:
        samples = self._run.evaluation.predicted.samples if self._run else ()
        TRACKING_NAMES[:] = self.cfg.tracking_names  # Another configuration may be newer.
        boxes = kept_objects(self._run, TrackingBox, samples, true=true)
        return create_tracks(boxes, self._nusc, self.eval_set, gt=true)

    def _result(self, name: str) -> ClassResult:
        cfg, run = self.cfg, self._run
        touched = _evaluator.touched(self, TrackingEval, "tracks_gt", "tracks_pred")
        if run and not touched and run.protocol == _protocol(cfg) and name in run.protocol.classes:
            return run.evaluation.classes[run.protocol.classes.index(name)]
        return TrackingEvaluation(
            self.tracks_gt,
            self.tracks_pred,
            name,
            cfg.dist_fcn_callable,
            cfg.dist_th_tp,
            cfg.min_recall,
            cfg.num_thresholds,
            cfg.metric_worst,
        ).result()


def _protocol(config: TrackingConfig) -> TrackingProtocol:
    keys = (key for key in TrackingConfig._keys if "tracking_" not in key)  # Those only draw.
    return TrackingProtocol(**{key: copy.copy(getattr(config, key)) for key in keys})


def _command() -> None:
    parser = _evaluator.argument_parser("tracking")
    parser.add_argument("--render_classes", nargs="+", help="accepted, but nothing is drawn")
    given = parser.parse_args()
    with _evaluator.exiting_on_bad_input():
        protocol = TrackingProtocol.load(given.config_path or OFFICIAL_NAME)
        TrackingEval(
            TrackingConfig.deserialize(protocol.config()),
            *(given.result_path, given.eval_set, given.output_dir, given.version, given.dataroot),
            verbose=bool(given.verbose),
            render_classes=given.render_classes,
        ).main(bool(given.render_curves))


if __name__ == "__main__":
    _command()
