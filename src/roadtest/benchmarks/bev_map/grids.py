"""Grids by sample token: from one .npz file, from a folder, or from arrays."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from roadtest.base.arrays import Array, as_array
from roadtest.base.errors import InputError, shortened, some_of
from roadtest.base.files import PathLike, read_head, reading, user_path
from roadtest.formats.arrays import npz_readers, read_npy, read_npz

Grid = tuple[str, Callable[[], Array]]  # A token, and what reads its grid.

MOST_BYTES = 256 << 20  # Of one frame.


def file_of(source: object) -> str | None:
    return str(source) if isinstance(source, (str, os.PathLike)) else None


@contextlib.contextmanager
def grids_of(source: PathLike | Iterable[Any]) -> Iterator[Iterable[Grid]]:
    if not isinstance(source, (str, os.PathLike)):
        yield map(_copied, source.items() if isinstance(source, Mapping) else source)
        return
    path = user_path(source)
    with reading(path):
        files = sorted(path.glob("[!.]*.np[yz]")) if path.is_dir() else None
    if files is not None:
        yield [(file.stem, functools.partial(_read, file)) for file in files]
        return
    read_head(path)
    with npz_readers(path, MOST_BYTES) as readers:
        yield readers.items()


def _read(path: Path) -> Array:
    if path.suffix == ".npy":
        return read_npy(path, MOST_BYTES)
    arrays = read_npz(path, most_bytes=MOST_BYTES)
    if len(arrays) != 1:
        raise InputError(f"{path}: it holds {some_of([*arrays]) or 'nothing'}. Save one array.")
    return arrays.popitem()[1]


def _copied(pair: Any) -> Grid:
    """At once, since a loop may fill the same array again."""
    try:
        token, values = pair
        grid = as_array(values).copy()
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"A frame is malformed ({shortened(str(error))}). Give pairs of a sample token and an "
            "array, or a tensor."
        ) from None
    return str(token), lambda: grid
