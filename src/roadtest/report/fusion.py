"""A fusion as plain text."""

from __future__ import annotations

import statistics

from roadtest.base.errors import counted
from roadtest.benchmarks.fusion.run import Fusion
from roadtest.benchmarks.fusion.settings import METHODS, tuned_field
from roadtest.benchmarks.fusion.tuning import FEWEST_BOXES, Tuning
from roadtest.report.text import aligned

_TITLES = {"radius_m": "Radius, m", "weight": "Weight"}
_COUNTS = {
    "camera_samples_unused": "Camera samples that the lidar lacks, ignored",
    "camera_boxes_of_other_images": "2D boxes in images of other samples, ignored",
    "images_without_boxes": "Images without a 2D box",
}


def table(fusion: Fusion) -> str:
    field, counts = tuned_field(fusion.settings), fusion.counts
    values = getattr(fusion.settings, field)
    rows = [["Class", _TITLES[field], "Lidar", "Fused"]]
    for name, sides in fusion.class_counts().items():
        rows.append([name, _setting(values[name]), *map("{:,}".format, sides)])
    rows.append(["All", "", f"{len(fusion.lidar):,}", f"{len(fusion.boxes):,}"])
    lines = [
        f"By {METHODS[type(fusion.settings)]}: "
        f"{counted(counts['samples'], 'sample')}, {counts['lidar_boxes']:,} lidar and "
        f"{counts['camera_boxes']:,} camera boxes."
    ]
    if "pairs" in counts:
        lines.append(
            f"{counted(counts['pairs'], 'pair')} in {counted(counts['images'], 'image')}, "
            f"{counts['pairs_of_one_class']:,} of one class."
        )
    lines += [f"{label}: {counts[key]:,}." for key, label in _COUNTS.items() if counts.get(key)]
    if fusion.tuning is None and fusion.settings.fitted_on:
        lines.append(f"Fitted on {fusion.settings.fitted_on}, where scores are too high.")
    tuned = [] if fusion.tuning is None else ["", *_tuning(fusion, fusion.tuning)]
    return "\n".join([*aligned(rows), "", *lines, *tuned])


def _tuning(fusion: Fusion, tuning: Tuning) -> list[str]:
    field, classes = tuned_field(fusion.settings), fusion.lidar.classes
    rows = [["Class", "Truth", "Untuned", "Tuned", "AP, lidar", "AP, untuned", "AP, tuned"]]
    for name in classes:
        values = (getattr(each, field)[name] for each in (tuning.before, fusion.settings))
        aps = (f"{ap[name]:.4f}" for ap in tuning.ap.values())
        rows.append([name, f"{tuning.report_boxes[name]:,}", *map(_setting, values), *aps])
    for group, names in {**fusion.protocol.groups, "all": classes}.items():
        aps = (f"{statistics.fmean(ap[name] for name in names):.4f}" for ap in tuning.ap.values())
        boxes = sum(tuning.report_boxes[name] for name in names)
        rows.append([group.capitalize(), f"{boxes:,}", "", "", *aps])
    lines = [
        *aligned(rows),
        "",
        f"Fitted on {tuning.fit}.",
        f"The tables and the result cover only {tuning.report}.",
    ]
    if rare := [name for name in classes if tuning.fit_boxes[name] < FEWEST_BOXES]:
        lines.append(f"Not tuned, with under {FEWEST_BOXES} boxes to fit on: {', '.join(rare)}.")
    return lines


def _setting(value: float | None) -> str:
    return "off" if value is None else f"{value:g}"
