"""A detection run as plain text, and as a section of the report."""

from __future__ import annotations

import html
import importlib.resources
from typing import Any

import numpy as np

from roadtest.base.arrays import F64
from roadtest.base.errors import counted
from roadtest.benchmarks.detection.run import DetectionRun
from roadtest.metrics.detection import ERRORS, last_reached_point
from roadtest.report.text import aligned, number

ERROR_NAMES = {
    "trans_err": "ATE",
    "scale_err": "ASE",
    "orient_err": "AOE",
    "vel_err": "AVE",
    "attr_err": "AAE",
}
_ERROR_TITLES = {
    "trans_err": "Translation, m",
    "scale_err": "Scale, 1 - IoU",
    "orient_err": "Orientation, rad",
    "vel_err": "Velocity, m/s",
    "attr_err": "Attribute, share wrong",
}
_FILTER_TITLES = {
    "class_not_scored": "Class not scored",
    "over_limit": "Over the box limit",
    "out_of_range": "Out of range",
    "no_points": "No lidar or radar point",
    "in_bike_rack": "In a bike rack",
}


def table(run: DetectionRun) -> str:
    """Headline lines as the devkit prints them, so that scripts that search logs find them."""
    metrics = run.metrics
    lines = [f"mAP: {run.mean_ap:.4f}"]
    lines += [f"m{name}: {number(metrics[key], 4, 'absent')}" for key, name in ERROR_NAMES.items()]
    lines += [f"NDS: {run.nd_score:.4f}", *filter(None, [correction(run)])]
    rows = [
        [name, *(number(metrics[f"{name}/{key}"], 3) for key in ("ap", *ERROR_NAMES))]
        for name in run.protocol.classes
    ]
    table = aligned([["Class", "AP", *ERROR_NAMES.values()], *rows])
    return "\n".join([*lines, "", *table, "", *coverage_lines(run)])


def correction(run: DetectionRun) -> str | None:
    corrected = f"{run.metrics['nd_score_corrected']:.4f}"
    if corrected == f"{run.nd_score:.4f}":
        return None
    return f"Corrected score: {corrected} (NDS counts some unknown errors of the best boxes as 0)"


def coverage_lines(run: DetectionRun) -> list[str]:
    covered = run.coverage
    where = f"Split {covered['split']} of {covered['version']}" if covered["split"] else "Own truth"
    standing = "the official benchmark" if covered["official"] else "not the official benchmark"
    counts = [
        f"{covered[side]['kept']:,} of {covered[side]['boxes']:,} {side}"
        for side in ("truth", "predicted")
    ]
    lines = [
        f"{where}, protocol {run.protocol.name}: {standing}.",
        f"{counted(covered['scenes'], 'scene')}, {counted(covered['samples'], 'sample')}; "
        f"{' and '.join(counts)} boxes pass the filters.",
    ]
    gaps = {
        "scenes_absent": "Scenes of the split that the tables lack",
        "samples_missing": "Samples without results",
        "samples_extra": "Samples outside the split, ignored",
        "samples_without_truth": "Samples with predictions and no truth",
    }
    lines += [f"{label}: {covered[key]:,}." for key, label in gaps.items() if covered.get(key)]
    lists = {
        "classes_without_truth": "No truth, so AP 0 and errors 1",
        "absent_terms": "Absent from the truth, so they earn nothing in NDS",
    }
    return lines + [
        f"{label}: {', '.join(covered[key])}." for key, label in lists.items() if covered[key]
    ]


def section(run: DetectionRun) -> dict[str, Any]:
    plotly = importlib.resources.files("plotly") / "package_data" / "plotly.min.js"
    return {
        "title": f"Detection: NDS {run.nd_score:.4f}",
        "coverage_lines": coverage_lines(run),
        "correction": correction(run),
        "error_names": ERROR_NAMES,
        "error_titles": _ERROR_TITLES,
        "filter_titles": _FILTER_TITLES,
        "counts": [
            (len(result.matches.truth_rows), len(result.matches.ranked))
            for result in run.evaluation.classes
        ],
        "charts": _charts(run),
        "plotly": plotly.read_text(encoding="utf-8"),
    }


def _charts(run: DetectionRun) -> dict[str, Any]:
    found, protocol = run.evaluation, run.protocol
    at_tp = [result.curves[found.tp_threshold] for result in found.classes]
    precision = [
        {
            "title": f"Matched within {threshold} m",
            "curves": [_points(result.curves[at].precision) for result in found.classes],
        }
        for at, threshold in enumerate(protocol.dist_ths)
    ]
    errors = [
        {
            "title": _ERROR_TITLES[error],
            "curves": [
                _points(curve.errors[at, : last_reached_point(curve) + 1]) if scored else []
                for curve, scored in zip(at_tp, ~np.isnan(found.errors[:, at]))
            ],
        }
        for at, error in enumerate(ERRORS)
    ]
    return {
        "classes": [
            html.escape(name, quote=False) for name in protocol.classes
        ],  # Plotly reads tags.
        "minRecall": protocol.min_recall,
        "minPrecision": protocol.min_precision,
        "precision": precision,
        "errors": errors,
    }


def _points(values: F64) -> list[float | None]:
    return [round(value, 4) if np.isfinite(value) else None for value in values.tolist()]
