"""The cache folder. Everything in it can be rebuilt, so failing to save is never an error."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import platformdirs

from roadtest.base.arrays import Array
from roadtest.base.files import replacing
from roadtest.base.progress import announce

_HELD_BYTES = 256 << 10  # Mapping a smaller array again would cost time and free little.


def cache_folder() -> Path:
    return platformdirs.user_cache_path("roadtest", appauthor=False)


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def digest_arrays(arrays: Iterable[Array]) -> str:
    total = hashlib.sha256()
    for array in arrays:
        total.update(repr(array.shape).encode())
        total.update(array.tobytes())
    return total.hexdigest()[:16]


def file_stamp(path: Path) -> tuple[int, ...]:
    """What changes with a file's content. The change time catches `cp -p` and `tar`."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@functools.cache
def warn_unsaved(folder: Path, reason: str | None) -> None:
    announce(
        f"Cannot write the cache in {folder} ({reason}). Results are the same, but every run "
        "will be as slow as the first. Free some space, or point XDG_CACHE_HOME elsewhere."
    )


class ArrayCache:
    """Named arrays in one folder, each valid for one stamp of its sources."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._held: dict[str, tuple[str, Array]] = {}

    def get(self, name: str, stamp: str) -> Array | None:
        if name in self._held and self._held[name][0] == stamp:
            return self._held[name][1]
        try:
            array = np.asarray(np.lib.format.open_memmap(self._path(name, stamp), mode="r"))
        except (OSError, ValueError):  # Absent, or cut short by a power failure.
            return None
        self._held[name] = stamp, array
        return array

    def put(self, name: str, stamp: str, array: Array) -> Array:
        """Save `array`, or keep it in memory if the disk will not take it."""
        path = self._path(name, stamp)
        try:
            with replacing(path) as partial, partial.open("wb") as file:
                np.save(file, array, allow_pickle=False)
        except OSError as error:
            if not path.exists():  # Otherwise another run finished first and swept ours away.
                warn_unsaved(cache_folder(), error.strerror or "the disk is full")
        else:
            self._sweep(name, keep=path)
        saved = self.get(name, stamp) if array.nbytes > _HELD_BYTES else None
        if saved is not None:
            return saved
        array = array if array.flags.forc else array.copy()  # As a later run will find it.
        array.flags.writeable = False
        self._held[name] = stamp, array
        return array

    def _sweep(self, name: str, keep: Path) -> None:
        """Remove what older sources and killed runs left under this name."""
        with contextlib.suppress(OSError):
            for other in os.listdir(self._folder):  # noqa: PTH208 - ten times faster than a glob.
                if other.startswith(f"{name}@") and other != keep.name:
                    (self._folder / other).unlink(missing_ok=True)

    def _path(self, name: str, stamp: str) -> Path:
        return self._folder / f"{name}@{stamp}.npy"
