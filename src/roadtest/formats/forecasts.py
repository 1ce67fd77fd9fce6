"""Submitted forecasts: nuScenes' JSON, Argoverse 2's Parquet, and arrays."""

from __future__ import annotations

import itertools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np

from roadtest.base.arrays import F64, I64, Array, as_array, coded, group_of_rows, ranges, starts_of
from roadtest.base.errors import InputError, shortened, some_of
from roadtest.base.files import read_head, replacing, writing
from roadtest.formats.arrays import read_npz
from roadtest.formats.json_columns import float_column
from roadtest.formats.json_pieces import Document, Layout, parse_pieces
from roadtest.formats.tracks.table_files import decoding, estimated_rows, read_columns, read_header

_MOST_ROWS = 5_000_000  # Of Parquet, each a kilobyte in memory.
_ARRAYS = ("scenario_id", "track_id", "forecast", "probability")
_FIELDS = ("sample", "instance", "prediction", "probabilities")  # nuScenes' names for the same.
_PATHS = ("predicted_trajectory_x", "predicted_trajectory_y")
_LAYOUT = Layout(
    seam=re.compile(rb"\}\s*(,)\s*\{"),
    opening=b"[",
    closing=b"]",
    shape='[{"instance": ..., "sample": ..., "prediction": ..., "probabilities": ...}, ...]',
)


@dataclass(frozen=True, eq=False)
class Submission:
    """N targets with M modes in all, as given, in the map frame."""

    file: str | None
    scenario: Sequence[str]  # (N,) for nuScenes, the sample's token
    track: Sequence[str]  # (N,) and the instance's
    mode_start: I64  # (N + 1,)
    position_m: F64  # (M, T, 2)
    probability: F64  # (M,)
    time_us: I64 | None = None  # (N,) now, where a scenario is a long recording

    def where(self, target: int) -> str:
        return _where(self.file, self.scenario[target], self.track[target])

    def padded(self, targets: I64) -> tuple[F64, F64]:
        """(n, K, T, 2) positions and (n, K) probabilities, with NaN for a mode that one lacks."""
        owner, modes = ranges(self.mode_start[targets], self.mode_start[targets + 1])
        shape = len(targets), int(np.bincount(owner).max())
        if len(modes) == shape[0] * shape[1]:
            whole = len(modes) == len(self.probability) and (np.diff(modes) == 1).all()
            position_m = self.position_m if whole else self.position_m[modes]
            return position_m.reshape(*shape, -1, 2), self.probability[modes].reshape(shape)
        place = owner, modes - self.mode_start[targets][owner]
        position_m = np.full((*shape, *self.position_m.shape[1:]), np.nan)
        probability = np.full(shape, np.nan)
        position_m[place], probability[place] = self.position_m[modes], self.probability[modes]
        return position_m, probability


def read_submission(path: Path, workers: int | None = None) -> Submission:
    head = read_head(path, 8)
    if path.suffix.lower() == ".npz":
        return from_arrays([read_npz(path)], str(path))
    if head.startswith(b"PAR1"):
        return _read_parquet(path)
    parts = parse_pieces(path, _LAYOUT, _parse, workers, unpack=True)
    return _joined([part for parts in parts for part in parts], str(path))


def from_arrays(batches: Iterable[Any], file: str | None = None) -> Submission:
    """Each batch is a mapping of arrays, or one of the devkit's records."""
    return _joined([_batch(batch, file) for batch in batches], file)


def write_nuscenes(path: Path, submission: Submission) -> None:
    start = submission.mode_start.tolist()
    modes_m, probability = submission.position_m.tolist(), submission.probability.tolist()
    records = [
        dict(zip(_FIELDS, (sample, instance, modes_m[first:end], probability[first:end])))
        for sample, instance, first, end in zip(
            submission.scenario, submission.track, start, start[1:]
        )
    ]
    with writing(path), replacing(path) as partial:
        partial.write_text(json.dumps(records))


def write_arrays(path: Path, submission: Submission) -> None:
    names = np.array(submission.scenario, str), np.array(submission.track, str)
    arrays: dict[str, Any] = dict(zip(_ARRAYS, names + submission.padded(np.arange(len(names[0])))))
    if submission.time_us is not None:
        arrays["time_us"] = submission.time_us
    with writing(path), replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def write_av2(path: Path, submission: Submission) -> None:
    import polars as pl

    target = group_of_rows(submission.mode_start)
    columns = {
        "scenario_id": pl.Series(list(submission.scenario))[target],
        "track_id": pl.Series(list(submission.track))[target],
        "probability": pl.Series(submission.probability),
    }
    for axis, name in enumerate(_PATHS):
        columns[name] = pl.Series(submission.position_m[..., axis]).cast(pl.List(pl.Float64))
    with writing(path), replacing(path) as partial:
        pl.DataFrame(columns).write_parquet(partial)


class _Record(msgspec.Struct):
    instance: str
    sample: str
    prediction: list[list[tuple[float, float]]]
    probabilities: list[float]


_DECODER = msgspec.json.Decoder(list[_Record])


def _parse(document: Document) -> list[Submission]:
    try:
        records = _DECODER.decode(document.text)
    except (msgspec.DecodeError, UnicodeDecodeError):
        records = []
    modes = [mode for record in records for mode in record.prediction]
    counts = [len(record.prediction) for record in records]
    steps = {len(mode) for mode in modes}
    if len(steps) == 1 and counts == [len(record.probabilities) for record in records]:
        points_m = float_column(list(itertools.chain.from_iterable(modes)), (2,))
        part = Submission(
            str(document.path),
            [record.sample for record in records],
            [record.instance for record in records],
            starts_of(counts),
            points_m.reshape(len(modes), steps.pop(), 2),
            float_column([value for record in records for value in record.probabilities]),
        )
        return [part]
    listed = document.load()
    if not isinstance(listed, list):
        raise InputError(
            f"{document.path}: this is not a list of forecasts. Write {_LAYOUT.shape}."
        )
    return [_batch(record, str(document.path)) for record in listed]


def _batch(given: Any, file: str | None) -> Submission:
    source = file or "The forecasts"
    if not isinstance(given, Mapping):
        raise InputError(f"{source}: found {shortened(repr(given))}. Give {some_of(_FIELDS, 4)}.")
    names = max(_ARRAYS, _FIELDS, key=lambda names: sum(name in given for name in names))
    scenario, track = (_texts(given.get(name, ())) for name in names[:2])
    if len(scenario) == len(track) == 1:
        source = _where(file, scenario[0], track[0])
    if absent := [name for name in names if name not in given]:
        raise InputError(f"{source}: there is no {some_of(absent, 4)}. Give {some_of(names, 4)}.")
    position_m, probability = (_numbers(given, name, source) for name in names[2:])
    if np.ndim(given[names[0]]) == 0:
        position_m, probability = position_m[None], probability[None]
    count = len(scenario)
    time_us = _numbers(given, "time_us", source, np.int64).ravel() if "time_us" in given else None
    if (
        position_m.ndim != 4
        or position_m.shape[3] != 2
        or position_m.shape[:2] != probability.shape
        or {len(track), len(position_m), count if time_us is None else len(time_us)} != {count}
    ):
        raise InputError(
            f"{source}: {names[2]} has the shape {np.shape(given[names[2]])} and {names[3]} "
            f"{np.shape(given[names[3]])}. Give each target (modes, steps, 2) positions, one "
            f"probability for each mode, a {names[0]} and a {names[1]}."
        )
    start = np.arange(count + 1) * probability.shape[1]
    modes_m = position_m.reshape(probability.size, *position_m.shape[2:])
    return Submission(file, scenario, track, start, modes_m, probability.ravel(), time_us)


def _texts(values: Any) -> list[str]:
    listed = np.ravel(np.array(values, object)).tolist()
    return [
        each.decode(errors="replace") if isinstance(each, bytes) else str(each) for each in listed
    ]


def _numbers(given: Mapping[str, Any], name: str, source: str, dtype: Any = np.float64) -> Array:
    values = given[name]
    try:
        return np.array(as_array(values), dtype)
    except (TypeError, ValueError, OverflowError):
        raise InputError(
            f"{source}: {name} is not an array of numbers. Give every mode the same steps."
        ) from None


def _joined(parts: list[Submission], file: str | None) -> Submission:
    parts = [part for part in parts if len(part.track)]
    if not parts:
        raise InputError(f"{file or 'The forecasts'}: there is no forecast. Give at least one.")
    steps, timed = parts[0].position_m.shape[1], parts[0].time_us is not None
    for part in parts:
        if part.position_m.shape[1] != steps:
            raise InputError(
                f"{part.where(0)}: it has {part.position_m.shape[1]} steps, and the first forecast "
                f"has {steps}. Give every mode the same steps."
            )
        if timed != (part.time_us is not None):
            raise InputError(f"{part.where(0)}: give time_us with every forecast, or with none.")
    if len(parts) == 1:
        return parts[0]
    return Submission(
        file,
        [name for part in parts for name in part.scenario],
        [name for part in parts for name in part.track],
        starts_of(np.concatenate([np.diff(part.mode_start) for part in parts])),
        np.concatenate([part.position_m for part in parts]),
        np.concatenate([part.probability for part in parts]),
        np.concatenate([cast(I64, part.time_us) for part in parts]) if timed else None,
    )


def _read_parquet(path: Path) -> Submission:
    import polars as pl

    if path.suffix.lower() != ".parquet":
        raise InputError(f"{path} is a Parquet file. End its name with .parquet.")
    names = ("scenario_id", "track_id", "probability", *_PATHS)
    header = read_header(path, names)
    found = {name: at for name in names if (at := header.position(name)) is not None}
    if absent := [name for name in names if name not in found]:
        raise InputError(f"{path} has no column {some_of(absent, 5)}. Give {some_of(names, 5)}.")
    if estimated_rows(path) > _MOST_ROWS:
        raise InputError(f"{path}: over the limit of {_MOST_ROWS:,} modes. Is it the right file?")
    with decoding(path):
        table = read_columns(header, found, {})
        if table.is_empty():
            return _joined([], str(path))
        texts = (table[name].cast(pl.String).fill_null("").to_list() for name in names[:2])
        target, keys = coded(list(zip(*texts)))
        paths = [table[name].cast(pl.List(pl.Float64)) for name in _PATHS]
        steps = np.array([each.list.len().fill_null(0).to_numpy() for each in paths])
        for row in np.flatnonzero((steps != steps[0, 0]).any(axis=0) | (steps[0] == 0))[:1]:
            raise InputError(
                f"{_where(str(path), *keys[target[row]])}: a mode has {steps[0, row]} values of x "
                f"and {steps[1, row]} of y. Give every mode the same steps."
            )
        order = np.argsort(target, kind="stable")
        position_m = np.empty((len(order), steps[0, 0], 2))
        for axis, each in enumerate(paths):
            position_m[..., axis] = each.list.to_array(int(steps[0, 0])).to_numpy()[order]
        probability = table["probability"].cast(pl.Float64).to_numpy()[order]
    scenario, track = zip(*keys)
    start = starts_of(np.bincount(target))
    return Submission(str(path), scenario, track, start, position_m, probability)


def _where(file: str | None, scenario: str, track: str) -> str:
    return f"{file + ': ' if file else ''}track {shortened(track)!r} in {shortened(scenario)!r}"
