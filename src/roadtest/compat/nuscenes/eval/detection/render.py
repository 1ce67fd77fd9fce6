"""Figures of the detection task. Each goes to `savepath`, or else stays open in pyplot."""

from __future__ import annotations

import logging
import math
from pathlib import Path
from typing import Any

import numpy as np

from roadtest.base.files import PathLike
from roadtest.compat.nuscenes.eval.common.data_classes import EvalBoxes
from roadtest.compat.nuscenes.eval.common.render import GUIDE, Axis, new_axes, save, setup_axis
from roadtest.compat.nuscenes.eval.common.utils import boxes_to_sensor
from roadtest.compat.nuscenes.eval.detection.constants import (
    DETECTION_COLORS,
    PRETTY_DETECTION_NAMES,
    PRETTY_TP_METRICS,
    TP_METRICS,
    TP_METRICS_UNITS,
)
from roadtest.compat.nuscenes.eval.detection.data_classes import (
    DetectionMetricDataList,
    DetectionMetrics,
)
from roadtest.compat.nuscenes.utils.data_classes import LidarPointCloud

logger = logging.getLogger("roadtest")


def visualize_sample(
    nusc: Any,
    sample_token: str,
    gt_boxes: EvalBoxes,
    pred_boxes: EvalBoxes,
    nsweeps: int = 1,
    conf_th: float = 0.15,
    eval_range: float = 50,
    verbose: bool = True,
    display_legend: bool = False,
    savepath: PathLike | None = None,
) -> None:
    """From above, in the lidar's frame: truth in green, predictions from `conf_th` up in blue."""
    from matplotlib.collections import LineCollection

    if verbose:
        print(f"Rendering sample token {sample_token}")
    sample = nusc.get("sample", sample_token)
    lidar = nusc.get("sample_data", sample["data"]["LIDAR_TOP"])
    poses = [
        nusc.get(table, lidar[f"{table}_token"]) for table in ("ego_pose", "calibrated_sensor")
    ]
    (ax,) = new_axes(savepath, size_in=(9, 9))

    file = Path(nusc.dataroot, lidar["filename"])
    if file.is_file():
        cloud, _ = LidarPointCloud.from_file_multisweep(
            nusc, sample, "LIDAR_TOP", "LIDAR_TOP", nsweeps=nsweeps
        )
        x, y = cloud.points[:2]
        ax.scatter(x, y, c=np.hypot(x, y), vmin=0, vmax=eval_range, s=0.2)
    else:
        logger.warning("note: %s is not there, so the example shows no lidar points.", file)

    confident = [box for box in pred_boxes[sample_token] if box.detection_score >= conf_th]
    for label, boxes, color, width in (
        ("GT", gt_boxes[sample_token], "green", 2),
        ("EST", confident, "blue", 1),
    ):
        outlines = [_outline(box) for box in boxes_to_sensor(boxes, *poses)]
        ax.add_collection(LineCollection(outlines, colors=color, linewidths=width, label=label))
    ax.plot(0, 0, "kx")
    reach = (-eval_range - 3, eval_range + 3)  # A box at the limit sticks out beyond it.
    ax.set(xlim=reach, ylim=reach, aspect="equal", title=sample_token)
    if display_legend:
        ax.legend(loc="upper right")
    save(ax, savepath)
    if savepath is None:
        from matplotlib import pyplot

        pyplot.show()


def _outline(box: Any) -> Any:
    """One stroke from the middle to the front, and once around."""
    corners = box.bottom_corners()[:2].T
    front = corners[:2].mean(axis=0)
    return np.array([corners.mean(axis=0), front, *corners[[1, 2, 3, 0]], front])


def class_pr_curve(
    md_list: DetectionMetricDataList,
    metrics: DetectionMetrics,
    detection_name: str,
    min_precision: float,
    min_recall: float,
    savepath: PathLike | None = None,
    ax: Axis = None,
) -> None:
    """Precision over recall for one class, at each threshold."""
    if ax is None:
        ax = _precision_axes(new_axes(savepath)[0], detection_name, min_precision, min_recall)
    for data, limit in md_list.get_class_data(detection_name):
        ap = metrics.get_label_ap(detection_name, limit)
        ax.plot(data.recall, data.precision, label=f"{limit} m: AP {ap:.1%}")
    ax.legend()
    save(ax, savepath)


def class_tp_curve(
    md_list: DetectionMetricDataList,
    metrics: DetectionMetrics,
    detection_name: str,
    min_recall: float,
    dist_th_tp: float,
    savepath: PathLike | None = None,
    ax: Axis = None,
) -> None:
    """Each error over recall for one class, as far as the recall that it reaches."""
    if ax is None:
        ax = _error_axes(new_axes(savepath)[0], detection_name, min_recall)
    data = md_list[detection_name, dist_th_tp]
    first, end = round(100 * min_recall), data.max_recall_ind + 1
    highest = 0.0
    for error in TP_METRICS:
        mean = metrics.get_label_tp(detection_name, error)
        shown = slice(0 if math.isnan(mean) or end <= first else end)
        curve = np.asarray(getattr(data, error)[shown])
        value = f"{mean:.2f} ({TP_METRICS_UNITS[error]})" if curve.size else "n/a"
        ax.plot(data.recall[shown], curve, label=f"{PRETTY_TP_METRICS[error]}: {value}")
        highest = curve[first:].max(initial=highest, where=np.isfinite(curve[first:]))
    ax.set_ylim(0, 1.1 * highest or 1)
    ax.axvline(data.max_recall, **{**GUIDE, "linestyle": "-."})
    ax.legend()
    save(ax, savepath)


def dist_pr_curve(
    md_list: DetectionMetricDataList,
    metrics: DetectionMetrics,
    dist_th: float,
    min_precision: float,
    min_recall: float,
    savepath: PathLike | None = None,
) -> None:
    """Precision over recall at one threshold, for each class."""
    ax = _precision_axes(new_axes(savepath)[0], f"{dist_th} m", min_precision, min_recall)
    for data, name in md_list.get_dist_data(dist_th):
        label = f"{_pretty(name)}: {metrics.get_label_ap(name, dist_th):.1%}"
        ax.plot(data.recall, data.precision, label=label, color=DETECTION_COLORS.get(name))
    ax.set_position(ax.get_position().shrunk(0.7, 1))
    ax.legend(loc="upper left", bbox_to_anchor=(1.03, 1))
    save(ax, savepath)


def summary_plot(
    md_list: DetectionMetricDataList,
    metrics: DetectionMetrics,
    min_precision: float,
    min_recall: float,
    dist_th_tp: float,
    savepath: PathLike | None = None,
) -> None:
    """A row for each class: its precision curves, and its error curves."""
    names = [name for name, limit in md_list.md if limit == dist_th_tp]
    axes = new_axes(savepath, len(names), 2)
    for name, left, right in zip(names, axes[::2], axes[1::2]):
        _precision_axes(left, name, min_precision, min_recall)
        class_pr_curve(md_list, metrics, name, min_precision, min_recall, ax=left)
        _error_axes(right, name, min_recall)
        class_tp_curve(md_list, metrics, name, min_recall, dist_th_tp, ax=right)
    save(axes[0], savepath)


def _pretty(name: str) -> str:
    return PRETTY_DETECTION_NAMES.get(name, name)


def _precision_axes(ax: Axis, name: str, min_precision: float, min_recall: float) -> Axis:
    return setup_axis("Recall", "Precision", 1, 1, _pretty(name), min_precision, min_recall, ax)


def _error_axes(ax: Axis, name: str, min_recall: float) -> Axis:
    return setup_axis("Recall", "Error", 1, None, _pretty(name), None, min_recall, ax)
