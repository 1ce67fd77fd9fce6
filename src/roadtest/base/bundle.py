"""A cache entry of several arrays and some JSON in one memory-mapped file."""

from __future__ import annotations

import math
import mmap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from roadtest.base.arrays import Array
from roadtest.base.cache import cache_folder, warn_unsaved
from roadtest.base.files import replacing
from roadtest.base.version import __version__

_ALIGNMENT = 8


def save_bundle(path: Path, stamp: str, facts: Any, arrays: Mapping[str, Array]) -> bool:
    """Returns whether the disk took it."""
    layout = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
    head = msgspec.json.encode([__version__, stamp, facts, layout])
    pieces: list[bytes | memoryview] = [
        len(head).to_bytes(_ALIGNMENT, "little"),
        head,
        *(np.ravel(array).view(np.uint8).data for array in arrays.values()),
    ]
    try:
        with replacing(path) as partial, partial.open("wb") as file:
            for piece in pieces:
                file.writelines([piece, bytes(-len(piece) % _ALIGNMENT)])
    except OSError as error:
        warn_unsaved(cache_folder(), error.strerror or "the disk is full")
        return False
    return True


def load_bundle(path: Path, stamp: str) -> tuple[Any, dict[str, Array]] | None:
    """None if it is absent, stale or cut short. The arrays hold the file open while they live."""
    try:
        with path.open("rb", buffering=0) as file:
            # Copy-on-write, because read-only arrays would make numba compile everything twice.
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        end = _ALIGNMENT + int.from_bytes(data[:_ALIGNMENT], "little")
        *saved_stamp, facts, layout = msgspec.json.decode(data[_ALIGNMENT:end])
        if saved_stamp != [__version__, stamp]:
            return None
        arrays = {}
        for name, dtype, shape in layout:
            end += -end % _ALIGNMENT
            arrays[name] = np.frombuffer(data, dtype, math.prod(shape), end).reshape(shape)
            end += arrays[name].nbytes
    except (OSError, OverflowError, ValueError, msgspec.DecodeError):
        return None
    return facts, arrays
