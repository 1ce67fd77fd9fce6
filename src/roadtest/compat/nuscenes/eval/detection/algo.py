"""Matching and curves for boxes that are Python objects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from roadtest.base.arrays import F64, I32, I64, positions_in
from roadtest.benchmarks.detection.protocol import DetectionProtocol
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.eval.common._bases import is_center_distance
from roadtest.compat.nuscenes.eval.common._objects import vectors
from roadtest.compat.nuscenes.eval.common.data_classes import EvalBoxes
from roadtest.compat.nuscenes.eval.detection._watch import Columns, boxes_of_class
from roadtest.compat.nuscenes.eval.detection.data_classes import DetectionMetricData
from roadtest.kernels.matching import match_nearest, rank_by_score
from roadtest.metrics.detection import (
    ERRORS,
    RECALL,
    Curves,
    average_precision,
    curves,
    first_scored_point,
    pair_errors,
)
from roadtest.model.boxes import Boxes

_HALF_TURN_CLASSES = DetectionProtocol().half_turn_classes


def accumulate(
    gt_boxes: EvalBoxes,
    pred_boxes: EvalBoxes,
    class_name: str,
    dist_fcn: Callable[[Any, Any], float],
    dist_th: float,
    verbose: bool = False,
) -> DetectionMetricData:
    """The curves of one class at one threshold, for the boxes as they are now."""
    true = boxes_of_class(gt_boxes, class_name)
    truth = true.boxes
    if verbose:
        _print_count(len(truth), "GT", class_name, gt_boxes)
    if not truth:
        return DetectionMetricData.no_predictions()
    predicted = boxes_of_class(pred_boxes, class_name)
    found, columns = predicted.boxes, predicted.kept or Columns.of(predicted.boxes)
    if verbose:
        _print_count(len(found), "PRED", class_name, pred_boxes)

    order = rank_by_score(columns.score)
    ranking = columns.take(order)
    sample = positions_in(list(gt_boxes.boxes), ranking.tokens).astype(np.int32)[ranking.sample]
    if is_center_distance(dist_fcn):
        target_m = vectors([box.translation for box in truth], 3)[:, :2]
        limits_m = np.array([dist_th], np.float64)
        match = match_nearest(ranking.position_m, sample, target_m, true.start, limits_m)[0]
    else:
        ranked = [found[row] for row in order.tolist()]
        match = _match_by(dist_fcn, ranked, sample, truth, true.start, dist_th)

    hit_ranks = np.flatnonzero(match >= 0)
    if not hit_ranks.size:
        return DetectionMetricData.no_predictions()
    attribute_codes = {"": 0}
    errors = pair_errors(
        *_columns(truth, match[hit_ranks], attribute_codes),
        *_columns(found, order[hit_ranks], attribute_codes),
        np.pi if class_name in _HALF_TURN_CLASSES else 2 * np.pi,
    )
    return metric_data(curves(ranking.score, hit_ranks, errors, len(truth)))


def metric_data(curve: Curves) -> DetectionMetricData:
    errors = dict(zip(ERRORS, curve.errors.copy()))
    return DetectionMetricData(
        RECALL.copy(), curve.precision.copy(), curve.confidence.copy(), **errors
    )


def calc_ap(md: DetectionMetricData, min_recall: float, min_precision: float) -> float:
    """The area of the precision curve beyond both floors, scaled to reach 1."""
    if not (0 <= min_recall <= 1 and 0 <= min_precision < 1):
        raise UsageError(
            f"min_recall is {min_recall} and min_precision {min_precision}. Give fractions below 1."
        )
    curve = Curves(np.asarray(md.precision), md.confidence, np.empty(0))
    return average_precision(curve, min_recall, min_precision)


def calc_tp(md: DetectionMetricData, min_recall: float, metric_name: str) -> float:
    """An error's mean from the recall floor to the recall reached; 1 below the floor."""
    error: F64 = getattr(md, metric_name)[first_scored_point(min_recall) : md.max_recall_ind + 1]
    return float(np.mean(error)) if len(error) else 1.0


def _print_count(count: int, side: str, name: str, boxes: EvalBoxes) -> None:
    print(
        f"Found {count} {side} of class {name} out of {len(boxes.all)} total "
        f"across {len(boxes)} samples."
    )


def _match_by(
    distance: Callable[[Any, Any], float],
    ranked: list[Any],
    sample: I32,
    truth: list[Any],
    start: I64,
    limit: float,
) -> I32:
    """`match_nearest` with the user's own distance, which only Python can call."""
    free = [list(range(*ends)) for ends in zip(start.tolist(), start[1:].tolist())] + [[]]
    match = np.full(len(ranked), -1, np.int32)
    for rank, (box, group) in enumerate(zip(ranked, sample.tolist())):
        best, nearest = limit, -1
        for row in free[group]:
            if (apart := distance(truth[row], box)) < best:
                best, nearest = apart, row
        if nearest >= 0:
            free[group].remove(nearest)
            match[rank] = nearest
    return match


def _columns(boxes: list[Any], rows: I32 | I64, codes: dict[str, int]) -> tuple[Boxes, I64]:
    """Columns of the matched boxes, and where each of `rows` is in them. `codes` gains names."""
    ascending = np.argsort(rows)  # Objects are read faster in the order that they were made in.
    chosen = [boxes[row] for row in rows[ascending].tolist()]
    numbers = vectors(((*box.translation, *box.size, *box.rotation) for box in chosen), 10)
    size_m = numbers[:, 3:6]
    if not (size_m > 0).all():
        flat = chosen[int((size_m > 0).all(axis=1).argmin())]
        raise UsageError(
            f"A matched box of the sample {flat.sample_token!r} has the size {flat.size}. "
            "Give sizes above 0."
        )
    attribute = [codes.setdefault(box.attribute_name, len(codes)) for box in chosen]
    columns = Boxes.from_arrays(
        "",
        center_m=numbers[:, :3],
        size_lwh_m=size_m[:, [1, 0, 2]],
        rotation_wxyz=numbers[:, 6:],
        velocity_mps=np.array([box.velocity for box in chosen], np.float64),
        label=np.zeros(len(chosen), np.int32),
        classes=[""],
        attribute=attribute,
        attributes=[str(name) for name in codes],
    )
    place = np.empty(len(rows), np.int64)
    place[ascending] = np.arange(len(rows))
    return columns, place
