"""Between native columns and the devkit's boxes."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.base.arrays import F64, I32, positions_in
from roadtest.base.collector import uncollected
from roadtest.compat.nuscenes.eval.common.data_classes import EvalBoxes
from roadtest.model.boxes import Boxes

if TYPE_CHECKING:
    from roadtest.benchmarks.detection.run import DetectionRun
    from roadtest.benchmarks.tracking.run import TrackingRun


def vectors(values: Iterable[Sequence[float]], length: int) -> F64:
    """(N, length), three times faster than `np.array` reads them."""
    return np.fromiter(itertools.chain.from_iterable(values), np.float64).reshape(-1, length)


def is_tracking(box_cls: type) -> bool:
    """By name, so that the classes of a real devkit in the same process will do."""
    bases = {base.__name__ for base in box_cls.__mro__}
    if bases.isdisjoint(["DetectionBox", "TrackingBox"]):
        raise NotImplementedError(f"box_cls is {box_cls}. Give DetectionBox or TrackingBox.")
    return "TrackingBox" in bases


def as_objects(boxes: Boxes, box_cls: Any, *, true: bool, ego_m: F64 | None = None) -> EvalBoxes:
    """Vectors have the devkit's types: lists and an array for the truth, otherwise tuples."""

    def tuples(column: F64) -> Iterable[Sequence[float]]:
        return zip(*column.T.tolist())

    def named(codes: I32, names: Sequence[Any]) -> Iterable[Any]:
        return map(names.__getitem__, codes.tolist())

    rows: Any = np.ndarray.tolist if true else tuples
    task, made = "tracking" if is_tracking(box_cls) else "detection", EvalBoxes()
    with uncollected():
        fields = {
            "sample_token": named(boxes.sample, boxes.samples),
            "translation": rows(boxes.center_m),
            "size": rows(boxes.size_lwh_m[:, [1, 0, 2]]),
            "rotation": rows(boxes.rotation_wxyz),
            "velocity": boxes.velocity_mps.copy() if true else tuples(boxes.velocity_mps),
            "num_pts": boxes.num_points.tolist(),
            f"{task}_name": named(boxes.label, boxes.classes),
            f"{task}_score": itertools.repeat(-1.0) if true else boxes.score.tolist(),
        }
        if task == "tracking":
            fields["tracking_id"] = named(boxes.track, boxes.track_ids)
        else:
            fields["attribute_name"] = named(boxes.attribute, boxes.attributes)
        if ego_m is not None:
            fields["ego_translation"] = tuples(boxes.center_m - ego_m[boxes.sample])
        each = (box_cls(**dict(zip(fields, values))) for values in zip(*fields.values()))
        for token, count in zip(boxes.samples, np.diff(boxes.sample_start).tolist()):
            made.add_boxes(token, itertools.islice(each, count))
    return made


def kept_objects(
    run: DetectionRun | TrackingRun | None, box_cls: Any, samples: Sequence[str], *, true: bool
) -> EvalBoxes:
    """The boxes of one side that the filters keep."""
    if run is None:
        raise AttributeError("The evaluator has no boxes. Set them in your own __init__.")
    found = run.evaluation
    every, removed = (
        (found.truth.boxes, found.truth.removed) if true else (found.predicted, found.removed)
    )
    boxes = every.subset(np.flatnonzero(removed == 0)).select(samples)
    ego_m = found.truth.frames["ego"].translation_m[positions_in(every.samples, samples)]
    return as_objects(boxes, box_cls, true=true, ego_m=ego_m)
