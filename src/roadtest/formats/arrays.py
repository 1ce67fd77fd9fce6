"""NumPy's files, without their pickles."""

from __future__ import annotations

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from roadtest.base.arrays import Array
from roadtest.base.errors import InputError, shortened
from roadtest.base.files import reading

MOST_BYTES = 1 << 30
_REMEDY = "Unpack it or save it again, with numbers or strings and not dtype=object."


def read_npy(path: Path) -> Array:
    with _loading(path, ".npy", _REMEDY):
        _check_size(path, path.stat().st_size)
        return np.array(np.lib.format.open_memmap(path, mode="r"))


def read_npz(path: Path, remedy: str = _REMEDY) -> dict[str, Array]:
    with _loading(path, ".npz", remedy), zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        _check_size(path, sum(member.file_size for member in members))
        arrays = {}
        for member in members:
            with archive.open(member) as file:
                arrays[member.filename[:-4]] = np.lib.format.read_array(file, allow_pickle=False)
        return arrays


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(f"{path}: over the limit of {MOST_BYTES >> 20} MiB. Is it the right file?")


@contextlib.contextmanager
def _loading(path: Path, kind: str, remedy: str) -> Iterator[None]:
    try:
        with reading(path):
            yield
    except InputError:
        raise
    except (ValueError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: this is not a whole {kind} file of plain arrays ({shortened(str(error))}). "
            + remedy
        ) from None
