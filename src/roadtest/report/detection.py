"""A detection run as plain text, and as a section of the report."""

from __future__ import annotations

from typing import Any

import numpy as np

from roadtest.benchmarks.detection.run import DetectionRun
from roadtest.metrics.detection import ERRORS, RECALL, last_reached_point
from roadtest.report.boxes import chart, coverage_lines, filter_table
from roadtest.report.detection_levels import (
    group_rows,
    level_aps,
    level_notes,
    level_section,
    level_titles,
)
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
    "attr_err": "Wrong attributes",
}


def table(run: DetectionRun) -> str:
    """Headline lines as the devkit prints them, so that scripts that search logs find them."""
    metrics = run.metrics
    lines = [f"mAP: {run.mean_ap:.4f}"]
    lines += [f"m{name}: {number(metrics[key], 4, 'absent')}" for key, name in ERROR_NAMES.items()]
    lines += [f"NDS: {run.nd_score:.4f}", *filter(None, [correction(run)])]
    if run.levels:
        lines += [*level_notes(run), "", *aligned(group_rows(run, run.levels))]
    rows = [["Class", *(level_titles(run) if run.levels else ["AP"]), *ERROR_NAMES.values()]]
    for name in run.protocol.classes:
        aps = level_aps(run, name) if run.levels else [metrics[f"{name}/ap"]]
        errors = [metrics[f"{name}/{key}"] for key in ERROR_NAMES]
        rows.append([name, *(number(value, 3) for value in (*aps, *errors))])
    return "\n".join([*lines, "", *aligned(rows), "", *_coverage(run)])


def correction(run: DetectionRun) -> str | None:
    corrected = f"{run.metrics['nd_score_corrected']:.4f}"
    if corrected == f"{run.nd_score:.4f}":
        return None
    fault = "NDS counts some unknown errors of the best boxes as 0"
    if run.levels:
        fault = "NDS counts unknown errors as 0 for the best boxes, and as 1 for a whole class"
    return f"Corrected score: {corrected} ({fault})"


def _coverage(run: DetectionRun) -> list[str]:
    lists = {
        "classes_without_truth": "No truth, so AP 0 and errors 1",
        "absent_terms": "Absent from the truth, so they earn nothing in NDS",
    }
    return coverage_lines(run.coverage, run.protocol.name, lists)


def section(run: DetectionRun) -> dict[str, Any]:
    leading = {"NDS": run.nd_score, "mAP": run.mean_ap}
    if run.levels:
        leading = {"mAP, LCA 0": run.mean_ap, "NDS, LCA 0": run.nd_score}
    removed = "A removed truth box excuses nothing: a prediction on it is a false positive."
    if run.protocol.unscored_range:
        removed += " Classes of the taxonomy that you left out still excuse."
    headline = f"mAP {run.mean_ap:.4f}" if run.levels else f"NDS {run.nd_score:.4f}"
    notes = [f"{correction(run)}."] if correction(run) else []
    return {
        "title": f"Detection: {headline}",
        "heading": "3D detection",
        "coverage_lines": _coverage(run),
        "headline": leading | {f"m{name}": run.metrics[key] for key, name in ERROR_NAMES.items()},
        "captions": {f"m{name}": _ERROR_TITLES[key] for key, name in ERROR_NAMES.items()},
        "notes": notes + (level_notes(run) if run.levels else []),
        "levels": level_section(run, run.levels) if run.levels else None,
        "tables": [_class_table(run), filter_table(run.coverage, removed)],
        "charts": _charts(run),
    }


def _class_table(run: DetectionRun) -> dict[str, Any]:
    at_each = {f"ap@{threshold}": f"at {threshold} m" for threshold in run.protocol.dist_ths}
    columns = {"ap": "AP", **at_each, **ERROR_NAMES}
    rows = [["Class", *columns.values(), "Truth", "Predicted", "Range, m"]]
    for (name, range_m), result in zip(run.protocol.class_range.items(), run.evaluation.classes):
        counts = (f"{len(boxes):,}" for boxes in (result.matches.truth_rows, result.matches.ranked))
        values = (number(run.metrics[f"{name}/{key}"], 3) for key in columns)
        rows.append([name, *values, *counts, f"{range_m:g}"])
    return {
        "title": "Classes" + ", at LCA 0" * bool(run.levels),
        "rows": rows,
        "note": "Counts are after filtering. A dash is an error that is not scored for the class.",
        "bar": "AP",
    }


def _charts(run: DetectionRun) -> list[dict[str, Any]]:
    found, protocol = run.evaluation, run.protocol
    at_tp = [result.curves[found.tp_threshold] for result in found.classes]
    precision = [
        chart(
            f"Matched within {threshold} m",
            RECALL,
            [result.curves[at].precision for result in found.classes],
            y_title="Precision",
            shaded=(protocol.min_recall, protocol.min_precision),
        )
        for at, threshold in enumerate(protocol.dist_ths)
    ]
    errors = [
        chart(
            _ERROR_TITLES[error],
            RECALL,
            [
                curve.errors[at, : (last_reached_point(curve.confidence) + 1) * int(scored)]
                for curve, scored in zip(at_tp, ~np.isnan(found.errors[:, at]))
            ],
            shaded=(protocol.min_recall, 0),
        )
        for at, error in enumerate(ERRORS)
    ]
    return [
        {
            "title": "Precision against recall" + (", at LCA 0" if run.levels else ""),
            "note": "AP is the area outside the shading. Choose a class to see it alone.",
            "charts": precision,
        },
        {
            "title": "Errors against recall",
            "note": f"The mean error of the boxes matched within {protocol.dist_th_tp} m, up to "
            "each recall. A class's error is the mean of its curve outside the shading.",
            "charts": errors,
        },
    ]
