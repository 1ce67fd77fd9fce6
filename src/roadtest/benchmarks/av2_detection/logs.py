"""Which logs and sweeps are scored, and the boxes of both sides in them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from roadtest.base.arrays import I32, I64, Mask
from roadtest.base.errors import InputError, counted, shortened, some_of
from roadtest.base.parallel import parallel_map
from roadtest.benchmarks.av2_detection.protocol import Av2Protocol
from roadtest.benchmarks.av2_detection.region import Region
from roadtest.formats import av2_detection as files
from roadtest.model.boxes import Boxes, BoxesBuilder


@dataclass(frozen=True, eq=False)
class Side:
    """N boxes in the vehicle's frame. Their labels start with the taxonomy's classes."""

    boxes: Boxes
    file_row: I64  # (N,) from 0
    in_region: Mask  # (N,) all, if the protocol has no region


@dataclass(frozen=True, eq=False)
class Sweeps:
    """S sweeps, by log and time."""

    logs: tuple[str, ...]
    log: I32  # (S,)
    time_ns: I64  # (S,)
    truth: Side
    predicted: Side
    undetected: int  # Annotated sweeps without a detection, whether or not they are among these.
    unannotated: int


def choose_logs(
    root: Path, split: str | Sequence[str] | None, detected: Sequence[str]
) -> tuple[str, dict[str, Path]]:
    """A split's name and logs. `split` may also list logs; by default it is the closest fit."""
    splits = files.find_logs(root)
    every = {name: folder for logs in splits.values() for name, folder in logs.items()}
    if every.keys().isdisjoint(detected):
        raise InputError(
            f"{root} has none of the {counted(len(detected), 'log')} of the results, such as "
            f"{shortened(detected[0])!r}. Give their dataset; log_id is the name of a log's folder."
        )
    if split is None:
        split = max(splits, key=lambda name: len(splits[name].keys() & set(detected)))
    if isinstance(split, str) and split in splits:
        return split, splits[split]
    listed = os.fspath(split).split(",") if isinstance(split, (str, os.PathLike)) else split
    names = sorted({name.strip() for name in listed})
    if unknown := [repr(name) for name in names or [""] if name not in every]:
        raise InputError(
            f"{root} has no split or log {some_of(unknown)}. Give {some_of(list(splits))}, or ids "
            "of logs joined by commas."
        )
    return "custom", {name: every[name] for name in names}


def load_sweeps(
    logs: Mapping[str, Path],
    detections: Mapping[str, files.Cuboids],
    protocol: Av2Protocol,
    skip_undetected: bool,
    workers: int | None,
) -> Sweeps:
    def of_log(name: str) -> tuple[I64, I64, I64, list[Side]]:
        truth = files.read_annotations(logs[name])
        found = detections.get(name) or truth.emptied()
        annotated, detected = np.unique(truth.time_ns), np.unique(found.time_ns)
        time_ns = detected if skip_undetected else np.union1d(annotated, detected)
        if protocol.eval_only_roi_instances:
            poses = files.read_poses(logs[name], time_ns)
            region = Region.around(*files.read_drivable(logs[name]))
        sides = []
        for cuboids in (truth, found):
            classes = list(dict.fromkeys([*protocol.taxonomy.classes, *cuboids.classes]))
            boxes, rows = files.as_boxes(cuboids, name, time_ns, classes)
            inside = np.ones(len(boxes), bool)
            if protocol.eval_only_roi_instances:
                inside = region.touches(boxes, poses)
            sides.append(Side(boxes, rows, inside))
        return time_ns, np.setdiff1d(annotated, detected), np.setdiff1d(detected, annotated), sides

    names, builders = sorted(logs), (BoxesBuilder(), BoxesBuilder())
    times, columns, undetected, unannotated = [], [], 0, 0
    for time_ns, lacking, surplus, sides in parallel_map(of_log, names, workers):
        times.append(time_ns)
        columns.append([(side.file_row, side.in_region) for side in sides])
        undetected, unannotated = undetected + len(lacking), unannotated + len(surplus)
        for builder, side in zip(builders, sides):
            builder.append(side.boxes)
    truth, predicted = (
        Side(builder.build(), *(np.concatenate(parts) for parts in zip(*own)))
        for builder, own in zip(builders, zip(*columns))
    )
    log = np.repeat(np.arange(len(names), dtype=np.int32), [len(each) for each in times])
    time_ns = np.concatenate(times)
    return Sweeps(tuple(names), log, time_ns, truth, predicted, undetected, unannotated)
