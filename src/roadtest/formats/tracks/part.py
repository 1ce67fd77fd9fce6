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
    options: Mapping[str, Any] = field(default_factory=dict)  # The reader's own.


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
