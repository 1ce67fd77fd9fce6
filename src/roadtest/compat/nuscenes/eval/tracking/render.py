"""Figures of the tracking task. Each goes to `savepath`, or else stays open in pyplot."""

from __future__ import annotations

import math

import numpy as np

from roadtest.base.files import PathLike
from roadtest.compat.nuscenes.eval.common.render import Axis, new_axes, save, setup_axis
from roadtest.compat.nuscenes.eval.tracking.constants import LEGACY_METRICS
from roadtest.compat.nuscenes.eval.tracking.data_classes import (
    SUMMED_METRICS,
    TrackingConfig,
    TrackingMetricDataList,
)


def summary_plot(
    cfg: TrackingConfig,
    md_list: TrackingMetricDataList,
    ncols: int = 2,
    savepath: PathLike | None = None,
) -> None:
    """A panel for each metric."""
    names = ["motar", "recall", *LEGACY_METRICS]
    axes = new_axes(savepath, math.ceil(len(names) / ncols), ncols)
    for name, ax in zip(names, axes):
        recall_metric_curve(cfg, md_list, name, ax=ax)
    save(axes[0], savepath)


def recall_metric_curve(
    cfg: TrackingConfig,
    md_list: TrackingMetricDataList,
    metric_name: str,
    savepath: PathLike | None = None,
    ax: Axis = None,
) -> None:
    """One metric over the recalls that each class reaches."""
    ax = new_axes(savepath)[0] if ax is None else ax
    setup_axis("Recall", metric_name.upper(), 1, None, None, None, cfg.min_recall, ax, "bottomleft")
    for name, data in md_list.md.items():
        reached = ~np.isnan(data.confidence)
        if reached.any():
            ax.plot(
                data.recall_hypo[reached],
                data.get_metric(metric_name)[reached],
                label=cfg.pretty_tracking_names.get(name, name),
                color=cfg.tracking_colors.get(name),
            )
    if metric_name in (*SUMMED_METRICS, "faf"):
        ax.set_yscale("symlog")
    ax.set_ylim(0, 1 if metric_name in ("motar", "mota", "recall") else None)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="upper right")
    save(ax, savepath)
