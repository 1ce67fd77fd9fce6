"""The detection evaluator. `python -m` runs it with the devkit's options."""

from __future__ import annotations

import copy
import itertools
import random
import time
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from roadtest.base.collector import uncollected
from roadtest.base.errors import InputError, some_of
from roadtest.base.files import PathLike
from roadtest.benchmarks.detection.protocol import (
    NUSCENES_RANGES,
    OFFICIAL_NAME,
    DetectionProtocol,
)
from roadtest.benchmarks.detection.run import DetectionRun
from roadtest.benchmarks.detection.score import score_detection
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.eval.common import _evaluator
from roadtest.compat.nuscenes.eval.common._bases import is_center_distance
from roadtest.compat.nuscenes.eval.common._dataset import samples_of_split, truth_store_of
from roadtest.compat.nuscenes.eval.common._objects import kept_objects
from roadtest.compat.nuscenes.eval.common.config import config_factory
from roadtest.compat.nuscenes.eval.common.data_classes import EvalBoxes
from roadtest.compat.nuscenes.eval.common.loaders import (
    add_center_dist,
    filter_eval_boxes,
    load_gt,
    load_prediction,
    load_prediction_of_sample_tokens,
)
from roadtest.compat.nuscenes.eval.detection.algo import accumulate, calc_ap, calc_tp, metric_data
from roadtest.compat.nuscenes.eval.detection.constants import ATTRIBUTE_NAMES, TP_METRICS
from roadtest.compat.nuscenes.eval.detection.data_classes import (
    DetectionBox,
    DetectionConfig,
    DetectionMetricData,
    DetectionMetricDataList,
    DetectionMetrics,
)
from roadtest.compat.nuscenes.eval.detection.render import (
    class_pr_curve,
    class_tp_curve,
    dist_pr_curve,
    summary_plot,
    visualize_sample,
)
from roadtest.compat.nuscenes.nuscenes import NuScenes
from roadtest.formats.nuscenes.official_splits import VERSION_OF
from roadtest.metrics.detection import ERRORS
from roadtest.model.taxonomy import NUSCENES_ATTRIBUTES

__all__ = ["DetectionConfig", "DetectionEval", "NuScenesEval", "config_factory", "load_prediction"]

_SHORT_NAMES = dict(zip(ERRORS, ["ATE", "ASE", "AOE", "AVE", "AAE"]))
_UNSCORED_ERRORS = DetectionProtocol().unscored_errors
_TITLES = ("predictions", "ground truth annotations")


class DetectionEval:
    """Score a result file. The constructor reads and filters, and `main` does the rest.

    The boxes stay native columns until `gt_boxes` or `pred_boxes` is read or assigned. From then
    on `evaluate` scores those objects, as they are at the time.
    """

    _run: DetectionRun | None = None  # Here, since subclasses replace `__init__`.
    _truth_order: tuple[str, ...] = ()

    def __init__(
        self,
        nusc: Any,
        config: DetectionConfig,
        result_path: PathLike,
        eval_set: str,
        output_dir: PathLike | None = None,
        verbose: bool = True,
    ) -> None:
        self.nusc, self.cfg, self.eval_set, self.verbose = nusc, config, eval_set, verbose
        self.result_path, self.output_dir = result_path, output_dir
        _evaluator.refuse_patches("detection")
        self.plot_dir = _evaluator.make_folder(output_dir, "plots")
        if verbose:
            print("Initializing nuScenes detection evaluation")
        self.sample_tokens = samples_of_split(nusc, eval_set)
        run = self._score_columns()
        if run is None:
            self._load_objects()
            return
        self._run, self.meta, self._truth_order = run, run.meta, tuple(self.sample_tokens)
        if verbose:
            _evaluator.print_loading(self, nusc.version, run.coverage, _TITLES)

    @cached_property
    def gt_boxes(self) -> EvalBoxes:
        """The true boxes that the filters keep."""
        return kept_objects(self._run, DetectionBox, self._truth_order, true=True)

    @cached_property
    def pred_boxes(self) -> EvalBoxes:
        """The predicted boxes that the filters keep."""
        samples = self._run.evaluation.predicted.samples if self._run else ()
        return kept_objects(self._run, DetectionBox, samples, true=False)

    def evaluate(self) -> tuple[DetectionMetrics, DetectionMetricDataList]:
        started, cfg = time.perf_counter(), self.cfg
        if self.verbose:
            print("Accumulating metric data...")
        md_list = DetectionMetricDataList()
        for name, limit in itertools.product(cfg.class_names, cfg.dist_ths):
            md_list.set(name, limit, self._curves(name, limit))
        if self.verbose:
            print("Calculating metrics...")
        metrics = DetectionMetrics(cfg)
        for (name, limit), data in md_list.md.items():
            metrics.add_label_ap(name, limit, calc_ap(data, cfg.min_recall, cfg.min_precision))
        for name, error in itertools.product(cfg.class_names, TP_METRICS):
            scored = error not in _UNSCORED_ERRORS.get(name, ())
            value = calc_tp(md_list[name, cfg.dist_th_tp], cfg.min_recall, error)
            metrics.add_label_tp(name, error, value if scored else np.nan)
        metrics.add_runtime(time.perf_counter() - started + (self._run.seconds if self._run else 0))
        return metrics, md_list

    @uncollected()
    def render(self, metrics: DetectionMetrics, md_list: DetectionMetricDataList) -> None:
        """Draw the curves into `plot_dir`."""
        if self.verbose:
            print("Rendering PR and TP curves")

        def pdf(name: str) -> Path:
            return Path(self.plot_dir, f"{name}.pdf")

        cfg = self.cfg
        floors = cfg.min_precision, cfg.min_recall
        summary_plot(md_list, metrics, *floors, cfg.dist_th_tp, pdf("summary"))
        for name in cfg.class_names:
            class_pr_curve(md_list, metrics, name, *floors, pdf(f"{name}_pr"))
            class_tp_curve(md_list, metrics, name, floors[1], cfg.dist_th_tp, pdf(f"{name}_tp"))
        for limit in cfg.dist_ths:
            dist_pr_curve(md_list, metrics, limit, *floors, pdf(f"dist_pr_{limit}"))

    def main(self, plot_examples: int = 0, render_curves: bool = True) -> dict[str, Any]:
        """Evaluate, draw, write the official files, print the table and return the summary."""
        if plot_examples > 0:
            self._draw_examples(plot_examples)
        metrics, md_list = self.evaluate()
        if render_curves:
            self.render(metrics, md_list)
        summary = _evaluator.write_metrics(self, metrics, md_list)
        print(_table(summary))
        return summary

    def _score_columns(self) -> DetectionRun | None:
        """None where only objects can follow what the user has set up."""
        split = _evaluator.native_split(self.nusc, self.eval_set, self.sample_tokens)
        try:
            settings = {key: copy.copy(getattr(self.cfg, key)) for key in DetectionConfig._keys}
            protocol = DetectionProtocol(**settings)
        except (InputError, TypeError):
            return None
        if (
            set(protocol.classes) != set(NUSCENES_RANGES)
            or set(ATTRIBUTE_NAMES) != set(NUSCENES_ATTRIBUTES)
            or (self.eval_set in VERSION_OF and split != self.eval_set)
        ):
            return None
        with _evaluator.as_usage_errors("score_detection"):
            store = truth_store_of(self.nusc)
            run = score_detection(self.result_path, store, split=split, protocol=protocol)
        # A run does not keep the token of a box that is listed under another sample.
        foreign = any(each.check in ("token-differs", "unknown-token") for each in run.findings)
        return None if foreign else run

    def _load_objects(self) -> None:
        nusc, tokens, verbose = self.nusc, self.sample_tokens, self.verbose
        chosen = None if self.eval_set in VERSION_OF else tokens
        self.pred_boxes, self.meta = load_prediction_of_sample_tokens(
            self.result_path, self.cfg.max_boxes_per_sample, DetectionBox, chosen, verbose
        )
        if unshared := sorted(set(tokens) ^ set(self.pred_boxes.sample_tokens)):
            raise UsageError(
                f"{self.result_path} and the split {self.eval_set} do not share the samples "
                f"{some_of(unshared)}. List each sample of the split, and no other."
            )
        self.gt_boxes = load_gt(nusc, self.eval_set, DetectionBox, verbose)
        for title, boxes in zip(_TITLES, (self.pred_boxes, self.gt_boxes)):
            if verbose:
                print(f"Filtering {title}")
            filter_eval_boxes(nusc, add_center_dist(nusc, boxes), self.cfg.class_range, verbose)

    def _run_if_untouched(self) -> DetectionRun | None:
        touched = _evaluator.touched(self, DetectionEval, "gt_boxes", "pred_boxes")
        return None if touched else self._run

    def _curves(self, name: str, limit: float) -> DetectionMetricData:
        run, distance = self._run_if_untouched(), self.cfg.dist_fcn_callable
        if run and is_center_distance(distance):
            classes, limits = run.protocol.classes, run.protocol.dist_ths
            if name in classes and limit in limits:
                return metric_data(
                    run.evaluation.all_curves[classes.index(name)][limits.index(limit)]
                )
        return accumulate(self.gt_boxes, self.pred_boxes, name, distance, limit)

    def _draw_examples(self, count: int) -> None:
        tokens = list(self.sample_tokens)
        random.Random(42).shuffle(tokens)  # The devkit's choice of samples.
        del tokens[count:]
        if run := self._run_if_untouched():
            truth, predicted = (
                kept_objects(run, DetectionBox, tokens, true=true) for true in (True, False)
            )
        else:
            truth, predicted = self.gt_boxes, self.pred_boxes
        folder = _evaluator.make_folder(self.output_dir, "examples")
        for token in tokens:
            visualize_sample(
                self.nusc,
                token,
                EvalBoxes() if self.eval_set == "test" else truth,  # Test labels are secret.
                predicted,
                eval_range=max(self.cfg.class_range.values()),
                savepath=str(Path(folder, f"{token}.png")),
            )


class NuScenesEval(DetectionEval):
    """The older name, which most frameworks use."""


def _table(summary: dict[str, Any]) -> str:
    means = {
        "mAP": summary["mean_ap"],
        **{f"m{_SHORT_NAMES[error]}": mean for error, mean in summary["tp_errors"].items()},
        "NDS": summary["nd_score"],
    }
    rows = {"Object Class": ["AP", *_SHORT_NAMES.values()]}
    for name, ap in summary["mean_dist_aps"].items():
        errors = summary["label_tp_errors"][name]
        rows[name] = [f"{value:.3f}" for value in (ap, *map(errors.get, _SHORT_NAMES))]
    return "\n".join(
        [
            *(f"{name}: {mean:.4f}" for name, mean in means.items()),
            f"Eval time: {summary['eval_time']:.1f}s\n\nPer-class results:",
            *("\t".join([n.ljust(20), *(c.ljust(6) for c in row)]) for n, row in rows.items()),
        ]
    )


def _command() -> None:
    parser = _evaluator.argument_parser("detection")
    parser.add_argument("--plot_examples", type=int, default=10, help="how many samples to draw")
    given = parser.parse_args()
    with _evaluator.exiting_on_bad_input():
        protocol = DetectionProtocol.load(given.config_path or OFFICIAL_NAME)
        config = DetectionConfig.deserialize(protocol.config())
        nusc = NuScenes(given.version, given.dataroot, bool(given.verbose))
        DetectionEval(
            nusc, config, given.result_path, given.eval_set, given.output_dir, bool(given.verbose)
        ).main(given.plot_examples, bool(given.render_curves))


if __name__ == "__main__":
    _command()
