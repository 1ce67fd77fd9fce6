"""Working through a dataset of any size in batches, in bounded memory."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, Union

from roadtest.base.errors import InputError, some_of
from roadtest.base.files import PathLike, reading
from roadtest.base.kept_tasks import kept_map
from roadtest.base.parallel import parallel_map, process_count, worker_count
from roadtest.base.progress import progress
from roadtest.formats.tracks.part import Part
from roadtest.formats.tracks.recordings import Recordings, open_recordings, read_part
from roadtest.formats.tracks.stamps import stamps_of
from roadtest.formats.tracks.table_files import estimated_rows
from roadtest.model.recording import Recording

Data = Union[PathLike, Recordings, Recording, Sequence[Recording]]
Dataset = Union[Recordings, Sequence[Recording]]
Result = TypeVar("Result")

_BATCH_BYTES, _BATCH_PARTS = 64 << 20, 256
_BYTES_PER_S, _PARTS_PER_S = 100e6, 128  # On one core.
_MOST_WORKERS = 5  # A process takes 270 MB.
_LARGE_TABLE_BYTES, _TABLE_BYTES_AT_ONCE = 16 << 20, 600 << 20
_ROW_BYTES = 160


def open_dataset(data: Data, **options: Any) -> Dataset:
    if isinstance(data, (str, os.PathLike, Recordings)):
        return open_recordings(data, **options)
    held: Sequence[Any] = data if isinstance(data, Sequence) else [data]
    if not held or not all(isinstance(each, Recording) for each in held):
        raise InputError(
            "A dataset is a path, a Recording or a list of Recordings. Give one. "
            "Save a data frame as Parquet first."
        )
    if malformed := [each.name for each in held if not each.is_consistent()]:
        raise InputError(
            f"The arrays of {some_of(malformed)} do not fit one another. Check their shapes, and "
            "that each track's frames ascend and index frame_us, which ascends too."
        )
    return held


def named_datasets(given: Sequence[Any], **options: Any) -> dict[str, Dataset]:
    """`given` holds datasets, or one list or dict of them. Paths give the names that dicts do."""
    if len(given) == 1 and isinstance(given[0], Mapping) and given[0]:
        return {str(name): open_dataset(data, **options) for name, data in given[0].items()}
    if len(given) == 1 and isinstance(given[0], (list, tuple)):
        given = given if all(isinstance(each, Recording) for each in given[0]) else given[0]
    if not given:
        raise InputError("There is no dataset. Give at least one.")
    datasets = [open_dataset(data, **options) for data in given]
    paths = [
        data.path.absolute().parts if isinstance(data, Recordings) else (data[0].name,)
        for data in datasets
    ]
    for depth in range(1, max(map(len, paths)) + 1):
        names = ["/".join(path[-depth:]) for path in paths]
        if len(set(names)) == len(names):
            return dict(zip(names, datasets))
    return {f"{path[-1]} ({at})": data for at, (path, data) in enumerate(zip(paths, datasets), 1)}


def map_batches(
    function: Callable[[Iterable[Recording]], Result],
    dataset: Dataset,
    title: str,
    workers: int | None,
    quiet: bool,
    settings: Mapping[str, object] | None = None,
    classes: Sequence[type] = (),
) -> Iterator[Result]:
    """Yield `function(recordings)` for batches in order. It must pickle, and so must its result.

    `settings` and `classes` are those of `kept_map`. Recordings in memory stay on this machine.
    """
    count = worker_count(workers)
    if not isinstance(dataset, Recordings):
        size = min(_BATCH_PARTS, -(-len(dataset) // count))
        held = (dataset[first : first + size] for first in range(0, len(dataset), size))
        yield from parallel_map(function, held, count)
        return
    parts = dataset.parts
    if len({part.files[0] for part in parts}) < len(parts):
        # Scenes of one set of tables: each worker would index all of it.
        sizes, count = [0] * len(parts), 1
    else:
        sizes = [_size_bytes(part) for part in parts]
    batches = list(_batches(parts, sizes))
    table_bytes = max(size * _is_table(part) for part, size in zip(parts, sizes))
    count = min(count, len(batches), _MOST_WORKERS, _TABLE_BYTES_AT_ONCE // (table_bytes + 1) or 1)
    paying = process_count(max(sum(sizes) / _BYTES_PER_S, len(parts) / _PARTS_PER_S), count)
    processes = paying > 1 and table_bytes < _LARGE_TABLE_BYTES  # polars frees the GIL.
    work = functools.partial(_on_parts, function)
    with progress(title, len(sizes), quiet=quiet) as advance:
        results = kept_map(
            work,
            batches,
            paying if processes else count,
            processes=processes,
            settings=lambda: {**(settings or {}), "data": stamps_of(parts)},
            name=lambda batch: batch[0].name,
            classes=classes,
        )
        for result, batch in zip(results, batches):
            yield result
            advance(len(batch))


def _on_parts(function: Callable[[Iterable[Recording]], Result], parts: list[Part]) -> Result:
    return function(recording for part in parts for recording in read_part(part))


def _batches(parts: Sequence[Part], sizes: Sequence[int]) -> Iterator[list[Part]]:
    batch: list[Part] = []
    held = 0
    for part, size in zip(parts, sizes):
        if batch and (held + size > _BATCH_BYTES or len(batch) == _BATCH_PARTS):
            yield batch
            batch, held = [], 0
        batch.append(part)
        held += size
    yield batch


def _size_bytes(part: Part) -> int:
    """A table that is packed or has short rows needs more memory than its size suggests."""
    with reading(part.files[0]):
        files = [file for file in part.files if file.exists()]
        size = sum(file.stat().st_size for file in files)
    if part.reader in ("own_table", "interaction", "sind"):
        with contextlib.suppress(InputError):  # Its reader says it better.
            return max(size, _ROW_BYTES * sum(map(estimated_rows, files)))
    return size


def _is_table(part: Part) -> bool:
    """A table is read whole, and by all cores. Other large files are read a record at a time."""
    return part.files[0].suffix.lower() in (".csv", ".tsv", ".parquet")
