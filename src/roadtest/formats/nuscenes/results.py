"""Detection or tracking results: `{"meta": {...}, "results": {sample token: [box, ...]}}`."""

from __future__ import annotations

import contextlib
import functools
import itertools
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np

from roadtest.base.arrays import I64, coded, starts_of
from roadtest.base.errors import InputError, shortened, some_of
from roadtest.base.files import replacing, writing
from roadtest.base.parallel import parallel_map
from roadtest.formats.json_columns import NAN_TEXT, encodable, float_column, with_nan, without_nan
from roadtest.formats.json_pieces import Document, FalseSeam, Layout, parse_pieces, too_deep
from roadtest.formats.nuscenes.result_box import (
    Flaw,
    ResultBox,
    Task,
    TrackBox,
    UsualBox,
    field_in,
    repaired,
)
from roadtest.model.boxes import Boxes, BoxesBuilder

# Two samples that no file has. They show whether a piece starts and ends inside "results".
_START, _END = "\0start", "\0end"
_LAYOUT = Layout(
    # Sample tokens have digits, which tells them from the names of a box's own fields.
    seam=re.compile(rb'\}\s*\]\s*(,)\s*"[^"\\\d]{0,99}\d[^"\\]{0,999}"\s*:\s*\[\s*[{\]]'),
    opening=rb'{"results":{"\u0000start":[],',
    closing=rb',"\u0000end":[]}}',
    shape='{"meta": {...}, "results": {sample token: [box, ...]}}',
)
_MOST_META_LEVELS = 100
_PART_BOXES, _PARALLEL_BOXES = 2500, 200_000  # In writing. A part fits a worker's pipe.


@dataclass(eq=False)
class Results:
    """A file as written: a repeated sample is there twice, and no value is checked yet."""

    boxes: Boxes
    meta: list[Any] = field(default_factory=list)  # One entry for each "meta" key.
    had_mark: bool = False
    flawed_rows: dict[Flaw, list[int]] = field(default_factory=dict)
    examples: dict[tuple[Flaw, int], str] = field(default_factory=dict)  # The first per sample.
    foreign_tokens: dict[int, str] = field(default_factory=dict)  # Where unlike the row's key.
    first_sample: int | None = None  # Where the last "results" key starts, if it is in here.


def read_results(path: Path, workers: int | None = None, task: Task = "detection") -> Results:
    whole, builder = Results(Boxes.concatenate([])), BoxesBuilder()
    for part in parse_pieces(path, _LAYOUT, functools.partial(_parse, task), workers, unpack=True):
        before = len(builder)
        if part.first_sample is not None:
            whole.first_sample = len(builder.samples)
        builder.append(part.boxes)
        whole.meta += part.meta
        whole.had_mark |= part.had_mark
        for flaw, rows in part.flawed_rows.items():
            whole.flawed_rows.setdefault(flaw, []).extend(before + row for row in rows)
        for (flaw, row), shown in part.examples.items():
            whole.examples[flaw, before + row] = shown
        for row, token in part.foreign_tokens.items():
            whole.foreign_tokens[before + row] = token
    whole.boxes = builder.build()
    return whole


def meta_of(*used: str) -> dict[str, bool]:
    """The `meta` of a model that uses these inputs alone."""
    return {f"use_{name}": name in used for name in ("camera", "lidar", "radar", "map", "external")}


def write_results(
    path: Path, boxes: Boxes, meta: Mapping[str, Any], workers: int | None = 1
) -> None:
    """Write boxes that are in the global frame: for tracking if they have ids."""
    start = boxes.sample_start
    cuts = np.unique(
        np.r_[0, np.searchsorted(start, range(0, len(boxes), _PART_BOXES)), len(start) - 1]
    )
    parts = (
        boxes.take(np.arange(*start[[a, b]]), boxes.samples[a:b], start[a : b + 1] - start[a])
        for a, b in zip(cuts, cuts[1:])
    )
    workers = workers if len(boxes) > _PARALLEL_BOXES else 1
    with writing(path), replacing(path) as partial, partial.open("wb") as file:
        file.write(b'{"meta":%b,"results":{' % json.dumps(dict(meta)).encode())
        for index, text in enumerate(parallel_map(_encoded, parts, workers, processes=True)):
            file.writelines([b"," * (index > 0), text])
        file.write(b"}}")


def _encoded(boxes: Boxes) -> bytes:
    start = boxes.sample_start.tolist()
    return b",".join(
        msgspec.json.encode({sample: list(_result_boxes(boxes, sample, first, end))})[1:-1]
        for sample, first, end in zip(boxes.samples, start, start[1:])
    )


def _result_boxes(boxes: Boxes, sample: str, start: int, end: int) -> Iterator[Any]:
    rows = slice(start, end)
    names, codes = (
        (boxes.track_ids, boxes.track) if boxes.track_ids else (boxes.attributes, boxes.attribute)
    )
    kind: Any = TrackBox if boxes.track_ids else ResultBox
    return map(
        kind,
        itertools.repeat(sample),
        encodable(boxes.center_m[rows]),
        encodable(boxes.size_lwh_m[rows, [1, 0, 2]]),
        encodable(boxes.rotation_wxyz[rows]),
        encodable(boxes.velocity_mps[rows]),
        [boxes.classes[code] for code in boxes.label[rows].tolist()],
        encodable(boxes.score[rows]),
        [names[code] for code in codes[rows].tolist()],
        boxes.num_points[rows].tolist(),
    )


class _Key:
    """A sample token that equals no other, so that a dict keeps repeated keys."""

    def __init__(self, token: str) -> None:
        self.token = token


def _decoder(box: Any) -> msgspec.json.Decoder[Any]:
    fields = [("results", dict[_Key, list[box]]), ("meta", msgspec.Raw, msgspec.Raw())]
    file = msgspec.defstruct("File", cast(Any, fields))
    return msgspec.json.Decoder(file, dec_hook=lambda kind, token: _Key(token))


_DECODERS = {
    "detection": [_decoder(UsualBox), _decoder(ResultBox)],
    "tracking": [_decoder(TrackBox)],
}


def _parse(task: Task, document: Document) -> Results:
    return _parse_regular(task, document) or _parse_irregular(task, document)


def _parse_regular(task: Task, document: Document) -> Results | None:
    text = without_nan(document.text)
    for decoder in _DECODERS[task]:
        with contextlib.suppress(msgspec.DecodeError, UnicodeDecodeError):
            file = decoder.decode(text)
            break
    else:
        return None
    results = _columns(task, document, [(key.token, boxes) for key, boxes in file.results.items()])
    boxes = results.boxes
    names = {*boxes.samples, *boxes.classes, *boxes.attributes, *results.foreign_tokens.values()}
    if any(NAN_TEXT in name for name in (*names, *map(str, boxes.track_ids))):
        return None
    try:
        metas = [json.loads(with_nan(bytes(file.meta)))] if len(file.meta) else []
    except ValueError:
        return None
    results.meta = [_shallow(document.path, meta) for meta in metas]
    return results


class _Repeating(dict[str, Any]):
    """An object that has some key twice."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    plain = dict(pairs)
    return plain if len(plain) == len(pairs) else _Repeating(pairs)


def _parse_irregular(task: Task, document: Document) -> Results:
    """Take whatever Python's `json` takes, and note each box's flaws for the checks to judge."""
    file = document.load(object_pairs_hook=_object)
    by_sample = file.get("results") if isinstance(file, dict) else None
    if not isinstance(by_sample, dict):
        raise _no_results(document.path, file) if document.last else FalseSeam()
    flawed_rows: dict[Flaw, list[int]] = {}
    examples = {}
    samples, row = [], 0
    for token, listed in getattr(by_sample, "pairs", by_sample.items()):
        if not isinstance(listed, list) or not all(isinstance(box, dict) for box in listed):
            raise _no_boxes(document.path, token, listed)
        first_row, boxes = row, []
        for raw in listed:
            box, flaws = repaired(raw, token, task)
            boxes.append(box)
            for flaw in flaws:
                rows = flawed_rows.setdefault(flaw, [])
                if not rows or rows[-1] < first_row:
                    key = field_in(task, flaw.field)
                    examples[flaw, row] = _shown(raw[key]) if key in raw else "absent"
                rows.append(row)
            row += 1
        samples.append((token, boxes))
    results = _columns(task, document, samples)
    results.flawed_rows, results.examples = flawed_rows, examples
    results.meta = [_shallow(document.path, file["meta"])] if "meta" in file else []
    return results


def _columns(task: Task, document: Document, samples: list[tuple[str, list[Any]]]) -> Results:
    if not document.last and (not samples or samples.pop()[0] != _END):
        raise FalseSeam
    continues = bool(samples) and samples[0][0] == _START
    samples = samples[continues:]
    start = starts_of([len(boxes) for _, boxes in samples])
    every = list(itertools.chain.from_iterable(boxes for _, boxes in samples))
    # Comprehensions read slots faster than `attrgetter` does.
    label, classes = coded([box.detection_name for box in every])
    if task == "tracking":
        attribute, attributes = np.zeros(len(every), np.int32), ("",)
        track, track_ids = coded([box.tracking_id for box in every])
    else:
        attribute, attributes = coded([box.attribute_name for box in every])
        track, track_ids = attribute[:0], ()
    points = [box.num_pts for box in every]
    boxes = Boxes(
        samples=tuple(token for token, _ in samples),
        sample_start=start,
        center_m=float_column([box.translation for box in every], (3,)),
        size_lwh_m=float_column([box.size for box in every], (3,)).take([1, 0, 2], axis=1),
        rotation_wxyz=float_column([box.rotation for box in every], (4,)),
        velocity_mps=float_column([box.velocity for box in every], (2,)),
        score=float_column([box.detection_score for box in every]),
        label=label,
        attribute=attribute,
        num_points=np.full(len(every), -1, np.int32)
        if points.count(-1) == len(points)
        else np.array(points, np.int32),
        classes=classes,
        attributes=attributes,
        track=track,
        track_ids=track_ids,
    )
    return Results(
        boxes,
        had_mark=document.had_mark,
        foreign_tokens=_foreign_tokens(samples, start),
        first_sample=None if continues else 0,
    )


def _foreign_tokens(samples: list[tuple[str, list[Any]]], start: I64) -> dict[int, str]:
    foreign: dict[int, str] = {}
    for (key, boxes), first in zip(samples, start.tolist()):
        tokens = [box.sample_token for box in boxes]
        if tokens.count(key) != len(tokens):
            shared = {token: token for token in tokens}  # One string each, to save memory.
            foreign.update(
                (row, shared[own]) for row, own in enumerate(tokens, first) if own != key
            )
    return foreign


def _shallow(path: Path, meta: Any) -> Any:
    level = [meta]
    for _ in range(_MOST_META_LEVELS + 1):
        nested = (value for value in level if isinstance(value, (dict, list)))
        level = [
            x for value in nested for x in (value if isinstance(value, list) else value.values())
        ]
        if not level:
            return json.loads(json.dumps(meta))  # Plain dicts, which pickle.
    raise too_deep(path)


def _shown(value: Any) -> str:
    return shortened(json.dumps(value), 60)


def _no_results(path: Path, file: Any) -> InputError:
    first = file[0] if isinstance(file, list) and file else None
    if isinstance(first, dict) and "prediction" in first:
        return InputError(f"{path}: these are results for the forecast task, not boxes.")
    if isinstance(file, dict) and "results" not in file:
        found = f'there is no "results" key, only {some_of(list(file)) or "an empty object"}'
    else:
        found = f"found {_shown(file)}"
    return InputError(f"{path}: {found}. Write {_LAYOUT.shape}.")


def _no_boxes(path: Path, token: str, listed: Any) -> InputError:
    return InputError(
        f"{path}: results[{shortened(token)!r}] is {_shown(listed)}. "
        "Give a list with one object per box, or [] for none."
    )
