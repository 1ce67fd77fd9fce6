"""Reading and filtering boxes as Python objects."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from roadtest.base.collector import uncollected
from roadtest.base.errors import InputError, counted, shortened, some_of
from roadtest.base.files import PathLike, reading, user_path
from roadtest.benchmarks.detection.filters import RACK_CATEGORY, Surroundings, removal_reasons
from roadtest.benchmarks.detection.protocol import DetectionProtocol
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.eval.common._dataset import (
    sample_rows,
    samples_of_scenes,
    samples_of_split,
    store_of,
    truth_store_of,
)
from roadtest.compat.nuscenes.eval.common._objects import as_objects, is_tracking, vectors
from roadtest.compat.nuscenes.eval.common.data_classes import EvalBoxes
from roadtest.compat.nuscenes.eval.detection.utils import category_to_detection_name
from roadtest.compat.nuscenes.eval.tracking.utils import category_to_tracking_name
from roadtest.compat.nuscenes.utils import splits
from roadtest.formats.json_columns import with_nan, without_nan
from roadtest.formats.json_pieces import Document, too_deep
from roadtest.formats.nuscenes.annotations import lidar_poses, read_annotations
from roadtest.model.boxes import Boxes

_CYCLES = ("bicycle", "motorcycle")


class _ResultFile(msgspec.Struct):
    meta: msgspec.Raw
    results: dict[str, msgspec.Raw]


def load_prediction(
    result_path: PathLike, max_boxes_per_sample: float, box_cls: Any, verbose: bool = False
) -> tuple[EvalBoxes, dict[str, Any]]:
    """A result file's boxes, each made by `box_cls.deserialize`, and its "meta"."""
    return load_prediction_of_sample_tokens(
        result_path, max_boxes_per_sample, box_cls, None, verbose
    )


def load_prediction_of_sample_tokens(
    result_path: PathLike,
    max_boxes_per_sample: float,
    box_cls: Any,
    sample_tokens: Sequence[str] | None,
    verbose: bool = False,
) -> tuple[EvalBoxes, dict[str, Any]]:
    """`load_prediction` for some samples, in their order."""
    boxes = EvalBoxes()
    with uncollected():
        results, meta = _read(result_path)
        for token in results if sample_tokens is None else dict.fromkeys(sample_tokens):
            where = f"{result_path}: results[{shortened(token)!r}]"
            listed = results.get(token)
            if isinstance(listed, msgspec.Raw):
                listed = _decoded(listed, result_path)
            if not isinstance(listed, list):
                raise UsageError(f"{where} is absent or no list. Give its boxes, or [] for none.")
            if len(listed) > max_boxes_per_sample:
                raise UsageError(
                    f"{where} has {len(listed):,} boxes. "
                    f"Keep the best-scored {max_boxes_per_sample:g}."
                )
            _deserialize_into(boxes[token], listed, box_cls, where)
    if verbose:
        print(f"Loaded results from {result_path}. Found detections for {len(boxes)} samples.")
    return boxes, meta


def _read(result_path: PathLike) -> tuple[dict[str, Any], Any]:
    """Samples stay text until their turn where they can, which halves the memory."""
    path = user_path(result_path)
    with reading(path):
        text = path.read_bytes()
    try:
        file = msgspec.json.decode(without_nan(text), type=_ResultFile)
        results = {with_nan(token.encode()).decode(): raw for token, raw in file.results.items()}
        return results, _decoded(file.meta, path)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        content = _decoded(text, path)
    if not (isinstance(content, dict) and isinstance(content.get("results"), dict)):
        raise UsageError(f'{path} has no "results". Write "results": {{sample token: [box, ...]}}.')
    if "meta" not in content:
        raise UsageError(
            f'{path} has no "meta". Add it, with use_camera, use_lidar and the others.'
        )
    return content["results"], content["meta"]


def _decoded(text: bytes | msgspec.Raw, path: PathLike) -> Any:
    text = with_nan(bytes(text))
    try:
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.json.decode(text)
        return Document(user_path(path), text, 0, len(text), True, True, False).load()
    except RecursionError:
        raise too_deep(user_path(path)) from None


def _deserialize_into(made: list[Any], listed: list[Any], box_cls: Any, where: str) -> None:
    try:
        made.extend(map(box_cls.deserialize, listed))
    except KeyError as error:
        raise UsageError(f"{where}[{len(made)}] has no {error}. Add it.") from error
    except (AssertionError, TypeError, ValueError, OverflowError) as error:
        advice = "" if isinstance(error, InputError) else ". Correct the box, or drop it."
        raise UsageError(f"{where}[{len(made)}]: {error}{advice}") from error


def load_gt(nusc: Any, eval_split: str, box_cls: Any, verbose: bool = False) -> EvalBoxes:
    """The split's annotations that belong to a class of the task, not yet filtered."""
    if verbose:
        print(f"Loading annotations for {eval_split} split from nuScenes version: {nusc.version}")
    return load_gt_of_sample_tokens(nusc, samples_of_split(nusc, eval_split), box_cls, verbose)


def load_gt_of_sample_tokens(
    nusc: Any, sample_tokens: Sequence[str], box_cls: Any, verbose: bool = False
) -> EvalBoxes:
    """`load_gt` for any samples. `box_cls` is `DetectionBox`, `TrackingBox` or a subclass."""
    tracking, store = is_tracking(box_cls), truth_store_of(nusc)
    file = store.path("sample_annotation")
    found = read_annotations(store, sample_rows(store, list(sample_tokens)), tracks=tracking)
    if not store.count("sample_annotation"):
        raise UsageError(f"{file} is empty, as in nuScenes' test set. Score a split with labels.")
    class_of: Callable[[str], str | None] = (
        category_to_tracking_name if tracking else category_to_detection_name
    )
    classes = tuple(class_of(category) or "" for category in found.boxes.classes)
    rows = np.flatnonzero(np.array([bool(name) for name in classes], bool)[found.boxes.label])
    several = found.tokens[rows[found.attribute_count[rows] > 1]]
    if several.size and not tracking:
        raise UsageError(
            f"{file}: record {several[0].decode()!r} has several attribute_tokens "
            f"({counted(len(several), 'record')} like this). Keep one at most."
        )
    truth = as_objects(replace(found.boxes.subset(rows), classes=classes), box_cls, true=True)
    if verbose:
        print(f"Loaded ground truth annotations for {len(truth)} samples.")
    return truth


def add_center_dist(nusc: Any, eval_boxes: EvalBoxes) -> EvalBoxes:
    """Set each box's `ego_translation`, from the ego pose at its sample's lidar key frame."""
    store, tokens = store_of(nusc), eval_boxes.sample_tokens
    ego_m = lidar_poses(store, sample_rows(store, tokens))[0].translation_m
    with uncollected():
        for token, (ego_x, ego_y, ego_z) in zip(tokens, ego_m.tolist()):
            for box in eval_boxes[token]:
                x, y, z = box.translation
                box.ego_translation = (x - ego_x, y - ego_y, z - ego_z)
    return eval_boxes


def filter_eval_boxes(
    nusc: Any, eval_boxes: EvalBoxes, max_dist: Mapping[str, float], verbose: bool = False
) -> EvalBoxes:
    """Drop, in place, boxes out of range, boxes without points, and cycles in a bicycle rack.

    Ranges go by `ego_translation`, so call `add_center_dist` first.
    """
    by_sample = eval_boxes.boxes
    counts = [sum(map(len, by_sample.values()))]
    field = _get_box_class_field(eval_boxes) if counts[0] else ""

    def keep(choose: Callable[[list[Any]], list[Any]]) -> None:
        by_sample.update({token: choose(boxes) for token, boxes in by_sample.items()})
        counts.append(sum(map(len, by_sample.values())))

    try:
        keep(lambda boxes: [b for b in boxes if b.ego_dist < max_dist[getattr(b, field)]])
    except KeyError as error:
        raise KeyError(
            f"No range is given for {error}, only for {some_of([*max_dist], 30)}."
        ) from None
    keep(lambda boxes: [box for box in boxes if box.num_pts != 0])
    racked = _in_racks(nusc, by_sample, field)
    by_sample.update(
        {token: [b for b in by_sample[token] if id(b) not in ids] for token, ids in racked.items()}
    )
    counts.append(sum(map(len, by_sample.values())))
    if verbose:
        print_filter_counts(counts)
    return eval_boxes


def print_filter_counts(counts: Sequence[int]) -> None:
    """The boxes at first, and after each of the three filters."""
    steps = ("distance based", "LIDAR and RADAR points based", "bike rack")
    print(f"=> Original number of boxes: {counts[0]}")
    for step, count in zip(steps, counts[1:]):
        print(f"=> After {step} filtering: {count}")


def _in_racks(nusc: Any, by_sample: Mapping[str, list[Any]], field: str) -> dict[str, set[int]]:
    """For each sample that has any, the `id` of the cycles whose centre lies in a rack."""
    store = store_of(nusc)
    every = read_annotations(store, sample_rows(store, list(by_sample))).boxes
    is_rack = np.array([name == RACK_CATEGORY for name in every.classes], bool)
    racks = every.subset(np.flatnonzero(is_rack[every.label]))
    cycles = [
        (token, box)
        for token, count in zip(racks.samples, np.diff(racks.sample_start))
        if count
        for box in by_sample[token]
        if getattr(box, field) in _CYCLES
    ]
    if not cycles:
        return {}
    center_m = vectors((box.translation for _, box in cycles), 3)
    columns = Boxes.from_arrays(
        [token for token, _ in cycles],
        center_m=center_m,
        size_lwh_m=np.ones_like(center_m),
        yaw_rad=np.zeros(len(cycles)),
        label=[_CYCLES[0]] * len(cycles),
    )
    around = Surroundings(np.zeros((len(columns.samples), 2)), racks.select(columns.samples))
    racked: dict[str, set[int]] = {}
    removed = removal_reasons(columns, around, DetectionProtocol({_CYCLES[0]: math.inf}))
    for row in np.flatnonzero(removed):
        token, box = cycles[row]
        racked.setdefault(token, set()).add(id(box))
    return racked


def _get_box_class_field(eval_boxes: EvalBoxes) -> str:
    first = next((boxes[0] for boxes in eval_boxes.boxes.values() if boxes), None)
    for field in ("detection_name", "tracking_name"):
        if hasattr(first, field):
            return field
    raise UsageError(
        f"The first box is {first}. Give boxes with a detection_name or tracking_name."
    )


def get_samples_of_custom_split(split_name: str, nusc: Any) -> list[str]:
    """The sample tokens of a split in the version's splits.json."""
    return get_samples_of_scenes(splits.get_scenes_of_custom_split(split_name, nusc), nusc)


def get_samples_of_scenes(scene_names: Sequence[str], nusc: Any) -> list[str]:
    return samples_of_scenes(store_of(nusc), scene_names)
