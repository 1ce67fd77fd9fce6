"""A run as plain text."""

from __future__ import annotations

from roadtest.base.errors import counted
from roadtest.benchmarks.detection.run import DetectionRun
from roadtest.report.text import aligned, number

ERROR_NAMES = {
    "trans_err": "ATE",
    "scale_err": "ASE",
    "orient_err": "AOE",
    "vel_err": "AVE",
    "attr_err": "AAE",
}


def detection_table(run: DetectionRun) -> str:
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
