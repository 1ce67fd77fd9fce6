"""`parallel_map` for a step of a distributed job, whose results are kept until the job ends."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import zlib
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from roadtest.base.cache import digest
from roadtest.base.distribution import RESULT, distribution, end_shard, own_tasks
from roadtest.base.errors import InputError, counted
from roadtest.base.files import read_small_text, reading, replacing, write_once, writing
from roadtest.base.parallel import parallel_map
from roadtest.base.plain_data import from_bytes, to_bytes
from roadtest.base.progress import announce
from roadtest.base.version import __version__

Task = TypeVar("Task")
Result = TypeVar("Result")

FORMAT = 1
_JOB = "job.json"
_MOST_FILES = 4000


def kept_map(
    function: Callable[[Task], Result],
    tasks: Sequence[Task],
    workers: int | None,
    *,
    processes: bool,
    settings: Callable[[], Mapping[str, object]],
    name: Callable[[Task], str],
    classes: Collection[type] = (),
) -> Iterator[Result]:
    """Outside `distributed`, this is `parallel_map`. In a shard it yields nothing, and ends it.

    `settings` gives all that the results depend on, as values whose `repr` is the same in any
    process. `classes` are those that a result may hold, besides its own task.
    """
    folder, cluster = distribution().next_folder(), distribution().cluster
    if folder is None:
        yield from parallel_map(function, tasks, workers, processes=processes, cluster=cluster)
        return
    stamp = _begin(folder, {**settings(), "tasks": list(map(name, tasks))})
    size = len(tasks) // _MOST_FILES + 1
    files = [
        _File(folder / f"{number:04d}{RESULT}", stamp, tasks[at : at + size], tuple(classes))
        for number, at in enumerate(range(0, len(tasks), size))
    ]
    to_do = own_tasks(files, lambda it: it.path.exists(), lambda it: name(it.tasks[0]), folder)
    if cluster and not distribution().shard and len(to_do) < len(files):
        announce(f"Kept {len(files) - len(to_do):,} of {counted(len(files), 'task')} from before.")
    work, awaited = functools.partial(_fill, function), set(to_do)
    running = parallel_map(
        work, to_do, workers if to_do else 1, processes=processes, cluster=cluster
    )
    with contextlib.closing(running):
        for file in files:
            if file in awaited:
                next(running)
            if not distribution().shard:
                yield from file.load()
    end_shard()


def _begin(folder: Path, settings: Mapping[str, object]) -> str:
    """Start the folder, or check that it was started for this job. Returns the job's stamp."""
    job = {"format": FORMAT, "roadtest": __version__}
    job |= {key: digest(value) for key, value in settings.items()}
    if not distribution().merge:
        write_once(folder / _JOB, json.dumps(job, indent=1))
    elif not (folder / _JOB).exists():
        raise InputError(f"{folder.parents[1]} holds no shards of this job. Run them first.")
    text = read_small_text(folder / _JOB)
    try:
        earlier = msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError):
        earlier = {}
    if changed := [key for key in job if earlier.get(key) != job[key]]:
        raise InputError(
            f"{folder} holds results of a job that differs in: {', '.join(changed)}. "
            f"Give the same options, choose another place, or remove {folder.parent}."
        )
    return digest(job)


@dataclass(frozen=True, eq=False)
class _File:
    """The results of some tasks in a row, behind the format, the job's stamp and a checksum."""

    path: Path
    stamp: str
    tasks: Sequence[Any]
    classes: tuple[type, ...]

    def head(self, body: bytes) -> bytes:
        return f"roadtest {FORMAT} {self.stamp} {self.path.name} {zlib.crc32(body)}".encode()

    def load(self) -> list[Any]:
        with reading(self.path):
            # Opening the folder makes NFS forget that the file was absent.
            os.scandir(self.path.parent).close()
            head, _, body = self.path.read_bytes().partition(b"\n")
        with contextlib.suppress(Exception):  # Whatever a class or NumPy says of odd values.
            if head == self.head(body):
                results = msgspec.msgpack.decode(body, type=list[bytes])
                if len(results) == len(self.tasks):
                    return [from_bytes(it, self.classes, to) for it, to in zip(results, self.tasks)]
        raise InputError(
            f"{self.path} is damaged, or of another job. Remove it, and run its shard or the "
            "cluster again."
        )


def _fill(function: Callable[[Any], Any], file: _File) -> None:
    if not file.path.with_name(_JOB).exists():
        raise InputError(f"{file.path.parent} is not there. Give an --out that all nodes share.")
    results = [to_bytes(function(task), file.classes, task) for task in file.tasks]
    body = msgspec.msgpack.encode(results)
    with writing(file.path), replacing(file.path) as partial:
        partial.write_bytes(file.head(body) + b"\n" + body)
