"""report.html: one file that works offline."""

from __future__ import annotations

import html
import importlib.resources
from typing import Any

import jinja2
import numpy as np

from roadtest.base.arrays import F64
from roadtest.base.version import __version__
from roadtest.benchmarks.detection.run import DetectionRun
from roadtest.metrics.detection import ERRORS, last_reached_point
from roadtest.report.terminal import ERROR_NAMES, correction, coverage_lines
from roadtest.report.text import number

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


def detection_page(run: DetectionRun) -> str:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("roadtest.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(number=number, count="{:,}".format)
    plotly = importlib.resources.files("plotly") / "package_data" / "plotly.min.js"
    return pages.get_template("detection.html").render(
        run=run,
        version=__version__,
        coverage_lines=coverage_lines(run),
        correction=correction(run),
        error_names=ERROR_NAMES,
        error_titles=_ERROR_TITLES,
        filter_titles=_FILTER_TITLES,
        counts=[
            (len(result.matches.truth_rows), len(result.matches.ranked))
            for result in run.evaluation.classes
        ],
        charts=_charts(run),
        plotly=plotly.read_text(encoding="utf-8"),
    )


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
