"""What every reader of tracks has in common."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from roadtest.model.recording import Recording


@dataclass(frozen=True)
class Part:
    """Files that are read together: one recording, or a shard of many. It is cheap to pickle."""

    reader: str  # A module of this package.
    format: str  # As users know it.
    name: str  # Unique in its dataset.
    files: tuple[Path, ...]
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)  # The reader's own.
    alone: bool = True  # Whether it is its dataset's only part.
    # For forecasting samples: a reader may use kernels, and leave out what no sample holds.
    for_samples: bool = False


def parts_by_file(reader: str, format: str, files: Sequence[Path]) -> list[Part]:
    """A part for each file, named by its path below the folder that they share."""
    shared = len(Path(os.path.commonpath([path.parent for path in files])).parts) if files else 0
    return [Part(reader, format, "/".join(path.parts[shared:]), (path,)) for path in files]


class Reader(Protocol):
    """A module."""

    def find(self, files: Sequence[Path]) -> list[Part]:
        """The parts of its format, by name. `files` is the one given, or all in a given folder."""

    def read(self, part: Part) -> Iterator[Recording]:
        """Each with its map, which is read once for all the recordings that share it."""


def distinct_names(paths: Sequence[Path]) -> list[str]:
    """Their last steps, with as many steps before them as it takes to tell them apart."""
    for depth in range(1, max((len(path.parts) for path in paths), default=0) + 1):
        names = ["_".join(path.parts[-depth:]) for path in paths]
        if len(set(names)) == len(names):
            return names
    return [f"{path.name}_{number}" for number, path in enumerate(paths)]


def mentions(path: Path, word: str) -> bool:
    """Whether a file that may be absent begins with that word of a header, in any spelling."""
    try:
        with path.open("rb") as file:
            return word.replace("_", "").encode() in file.read(4096).lower().translate(None, b"_ ")
    except OSError:
        return False
