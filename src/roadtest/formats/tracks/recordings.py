"""A dataset of tracks, recognised by its files and read in place."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import cast

from roadtest.base.errors import InputError, some_of
from roadtest.base.files import PathLike, reading, user_path
from roadtest.formats.tracks.part import Part, Reader
from roadtest.model.recording import Recording

# Modules of this package. Each imports its heavy libraries only when it reads.
READERS: tuple[str, ...] = (
    # Tables.
    # Logs of vehicles.
    # Scenarios.
    "waymo",
    "scenarionet",
    "gpudrive",
)
_MOST_DEPTH = 6


@dataclass(frozen=True)
class Recordings:
    """Iterating reads one recording at a time."""

    path: Path
    parts: Sequence[Part]

    def __repr__(self) -> str:
        return f"<Recordings: {self.format}, {len(self.parts):,} in {self.path}>"

    def __iter__(self) -> Iterator[Recording]:
        for part in self.parts:
            yield from read_part(part)

    @property
    def format(self) -> str:
        return ", ".join(dict.fromkeys(part.format for part in self.parts))


def open_recordings(path: PathLike | Recordings) -> Recordings:
    """A file of tracks, or any folder above some."""
    if isinstance(path, Recordings):
        return path
    root = user_path(path)
    with reading(root):
        root.stat()
        files = list(_files_under(root, _MOST_DEPTH)) if root.is_dir() else [root]
    found = {name: parts for name in READERS if (parts := _reader(name).find(files))}
    if len(found) > 1:
        examples = [f"{parts[0].format} ({parts[0].files[0]})" for parts in found.values()]
        raise InputError(f"{root} holds several formats: {some_of(examples)}. Give one's folder.")
    if not found:
        raise InputError(f"{root} holds no tracks in a format that roadtest reads.")
    return Recordings(root, next(iter(found.values())))


def read_part(part: Part) -> Iterator[Recording]:
    return _reader(part.reader).read(part)


def _reader(name: str) -> Reader:
    return cast(Reader, import_module(f"{__package__}.{name}"))


def _files_under(folder: Path, depth: int) -> Iterator[Path]:
    with os.scandir(folder) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith((".", "__", "lost+found")):
            continue
        if not entry.is_dir():
            yield folder / entry.name
        elif depth:
            yield from _files_under(folder / entry.name, depth - 1)
