"""A dataset of tracks, recognised by its files and read in place."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import cast

from roadtest.base.errors import InputError, some_of
from roadtest.base.files import PathLike, reading, user_path
from roadtest.base.progress import announce
from roadtest.formats.nuscenes import store
from roadtest.formats.tracks import av2, nuscenes, own_table
from roadtest.formats.tracks.cautions import with_cautions
from roadtest.formats.tracks.own_columns import Columns
from roadtest.formats.tracks.part import Part, Reader
from roadtest.model.recording import Recording

# Modules of this package. Each imports its heavy libraries only when it reads.
READERS: tuple[str, ...] = (
    "levelx",
    "sind",
    "interaction",
    "av2",
    "waymo",
    "scenarionet",
    "gpudrive",
)
_MOST_DEPTH = 6
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class Recordings:
    """A dataset of tracks. Iterating reads one recording at a time."""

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


def open_recordings(
    path: PathLike | Recordings, *, columns: Columns = None, version: str | None = None
) -> Recordings:
    """A file of tracks, or any folder above some.

    `columns` names those of your own table. `version` chooses among nuScenes' sets of tables.
    """
    if isinstance(path, Recordings):
        return path
    if not isinstance(path, (str, os.PathLike)):
        raise InputError(f"The dataset is a {type(path).__name__}. Give its path.")
    root = user_path(path)
    if ".." in root.parts:  # Readers go by the names of the folders above a file.
        root = Path(os.path.normpath(root.absolute()))
    if store.holds_versions(root):
        return Recordings(root, nuscenes.scenes_of(store.open(root, version)))
    with reading(root):
        if not root.exists():
            raise InputError(f"{root} does not exist. Check the path.")
        files = list(_files_under(root, _MOST_DEPTH)) if root.is_dir() else [root]
    # `columns` may be meant for another dataset of the same command, so a folder's format wins.
    own = columns and root.is_file() and own_table.find(files)
    found = [parts for name in READERS if not own and (parts := _reader(name).find(files))]
    if len(found) > 1:
        examples = [f"{parts[0].format} in {parts[0].files[0].parent}" for parts in found]
        raise InputError(f"{root} holds several formats: {some_of(examples)}. Give one's folder.")
    if found and columns:
        announce(f"{root} is {found[0][0].format}, so --columns does not apply to it.")
    parts = found[0] if found else own_table.find(files, columns)
    if not parts:
        tables = sorted({file.parents[1] for file in files if file.name == "scene.json"})
        remedy = "Unpack the dataset's archives, or save your own table as .csv or .parquet."
        remedy = f"Try {some_of(tables)}." if tables else remedy
        raise InputError(f"{root} holds no data in a format that roadtest reads. {remedy}")
    # Neither polars nor any format of ours takes such a name.
    names = map(str, [root.resolve(), *(part.files[0] for part in parts)])
    if odd := next(filter(_UNDECODED.search, names), None):
        raise InputError(f"{odd!r}: a name in this path is not UTF-8. Rename it.")
    if version is not None:
        raise InputError(f"{root} is {parts[0].format}, which has no versions to choose from.")
    return Recordings(root, [replace(part, alone=len(parts) == 1) for part in parts])


def read_part(part: Part, *, advise: bool = True) -> Iterator[Recording]:
    """With `advise`, an error says how to go on with the dataset's other parts."""
    try:
        yield from with_cautions(_reader(part.reader).read(part))
    except InputError as error:
        if part.alone or not advise:
            raise
        raise InputError(
            f"{error} To go on without {part.name}, move it away, or give the file or the folder "
            "of another recording. `roadtest info` says which can be read."
        ) from None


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
        elif depth and not (entry.name == "sensors" and (folder / av2.POSES).exists()):
            yield from _files_under(folder / entry.name, depth - 1)
