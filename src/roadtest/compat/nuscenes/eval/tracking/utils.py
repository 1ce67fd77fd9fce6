"""The tracking class of a category, and the printed table."""

from __future__ import annotations

import math

from roadtest.benchmarks.detection.protocol import NUSCENES_CATEGORIES
from roadtest.benchmarks.tracking.protocol import NUSCENES_RANGES_TRACKED
from roadtest.compat.nuscenes.eval.tracking.data_classes import TrackingMetrics

_DECIMALS = {
    **dict.fromkeys(["amota", "amotp", "recall", "motar", "mota", "motp"], 3),
    "tid": 2,
    "lgd": 2,
    "faf": 1,
}


def category_to_tracking_name(category_name: str) -> str | None:
    """None for a category that is not scored."""
    name = NUSCENES_CATEGORIES.get(category_name)
    return name if name in NUSCENES_RANGES_TRACKED else None


def metric_name_to_print_format(metric_name: str) -> str:
    return f"%.{_DECIMALS[metric_name]}f" if metric_name in _DECIMALS else "%d"


def print_final_metrics(metrics: TrackingMetrics) -> None:
    def shown(metric: str, class_name: str) -> str:
        value = metrics.compute_metric(metric, class_name)
        return "nan" if math.isnan(value) else metric_name_to_print_format(metric) % value

    names = list(metrics.label_metrics)
    print("\n### Final results ###\n\nPer-class results:")
    print("\t", *map(str.upper, names), sep="\t")
    for class_name in metrics.class_names:
        print(f"{class_name:<8.7}", *(shown(name, class_name) for name in names), sep="\t")
    print("\nAggregated results:")
    for name in names:
        print(name.upper(), shown(name, "all"), sep="\t")
    print(f"Eval time: {metrics.eval_time:.1f}s\n")
