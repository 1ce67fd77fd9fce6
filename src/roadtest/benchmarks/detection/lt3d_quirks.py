"""Where LT3D's fork of the devkit stops or errs, and the scores with that put right."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from roadtest.base.arrays import I32
from roadtest.base.errors import counted
from roadtest.benchmarks.detection.evaluation import evaluate
from roadtest.benchmarks.detection.filters import removal_reasons
from roadtest.benchmarks.detection.levels import Levels, find_levels
from roadtest.benchmarks.detection.lt3d_configs import (
    MEANT_RANGE_M,
    MISTYPED_CLASS,
    MISTYPED_NAME,
    NAMED,
)
from roadtest.model.finding import Finding
from roadtest.model.taxonomy import LT3D

MISTYPED_RANGE, LEVELS_REPEATED = "mistyped-range", "levels-repeated"
_WHEELCHAIR = "human.pedestrian.wheelchair"


def find_quirks(levels: Levels, matching_sample: I32) -> Iterator[Finding]:
    found = levels.evaluation
    protocol, truth = found.protocol, found.truth
    if protocol.categories == LT3D.categories and _WHEELCHAIR in truth.boxes.classes:
        count = np.count_nonzero(truth.boxes.label == truth.boxes.classes.index(_WHEELCHAIR))
        if count:
            message = (
                f"The truth has {counted(int(count), 'wheelchair box')}, which LT3D has no class "
                "for. They are left out and excuse nothing; the official tool would stop."
            )
            fix = "To score them, give a taxonomy that lists them."
            yield Finding("wheelchairs", "note", message, fix, truth.file)

    if protocol.metric_type == "standard" and len(protocol.lca_levels) > 1:
        meant = replace(found, protocol=replace(protocol, metric_type="hierarchy"))
        metrics = replace(levels, evaluation=meant).metrics
        message = "With metric_type standard, every level repeats LCA 0, as in the official tool."
        fix = "Leave metric_type out."
        yield Finding(LEVELS_REPEATED, "warning", message, fix, metrics_if_fixed=metrics)

    mistyped = protocol.taxonomy.class_range == NAMED[MISTYPED_NAME]["class_range"]
    if mistyped and MISTYPED_CLASS in protocol.class_range:
        ranges = {**protocol.class_range, MISTYPED_CLASS: MEANT_RANGE_M}
        even = replace(protocol, class_range=ranges)
        truth = replace(truth, removed=removal_reasons(truth.boxes, truth.around, even))
        meant = evaluate(truth, found.predicted, matching_sample, even, found.workers)
        metrics = {**meant.metrics, **find_levels(meant, matching_sample).metrics}
        message = (
            f"The official {MISTYPED_NAME} scores {MISTYPED_CLASS} only up to "
            f"{protocol.class_range[MISTYPED_CLASS]} m."
        )
        fix = f"The corrected figures are for {MEANT_RANGE_M} m."
        yield Finding(MISTYPED_RANGE, "note", message, fix, metrics_if_fixed=metrics)
