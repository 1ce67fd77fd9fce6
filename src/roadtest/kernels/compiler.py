"""numba, with a cache that is never stale and never stops a run."""

from __future__ import annotations

import functools
import hashlib
import os
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

from roadtest.base.cache import cache_folder, digest, warn_unsaved
from roadtest.base.files import replacing
from roadtest.base.progress import announce
from roadtest.kernels.parts import compiled_part

# Without numba's runtime nothing can be allocated, but no array's references are counted either,
# which in a loop that calls other functions costs more than the work.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def inlined_type(function: Callable[..., Any]) -> Any:
    return numba.types.Dispatcher(_inlined(function))


@functools.cache
def _inlined(function: Callable[..., Any]) -> Any:
    return compiled_part(function, **_OPTIONS)


def compile_cached(function: Callable[..., Any]) -> Callable[..., Any]:
    dispatcher: Callable[..., Any] = numba.njit(**_OPTIONS)(function)
    if numba.config.DISABLE_JIT:
        return dispatcher
    users_folder = numba.config.CACHE_DIR
    folder = Path(users_folder or cache_folder()) / f"kernels-{_kernel_sources_digest()}"
    try:
        # Left to itself, numba would fall back on the package's folder, where it can go stale.
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "writable").touch()
        numba.config.CACHE_DIR = str(folder)
        dispatcher._cache = _Cache(function)  # type: ignore[attr-defined]
    except (OSError, RuntimeError) as error:
        warn_unsaved(folder.parent, getattr(error, "strerror", None) or "the disk is full")
        _announce_compiling()
    finally:
        numba.config.CACHE_DIR = users_folder
    return dispatcher


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stem = Path(self.cache_path, self._impl.filename_base)
        self._cache_file = _FileForEachKey(stem, self._impl.locator.get_source_stamp())

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The public method first imports all that compiling needs, which doubles numba's start.
        loaded = self._load_overload(signature, context)
        if loaded is None:
            _announce_compiling()
        return loaded

    def save_overload(self, signature: Any, compiled: Any) -> None:
        try:
            super().save_overload(signature, compiled)
        except OSError as error:
            warn_unsaved(Path(self.cache_path).parents[1], error.strerror)


@dataclass(frozen=True)
class _FileForEachKey:
    """numba numbers a kernel's files in one index. Two processes that compile at once, for other
    types or processors, take the same number, and one of them later runs the other's code."""

    stem: Path
    source_stamp: object

    def load(self, key: object) -> object:
        try:
            saved_key, compiled = pickle.loads(self._path(key).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return compiled if saved_key == key else None

    def save(self, key: object, compiled: object) -> None:
        with replacing(self._path(key)) as partial:
            partial.write_bytes(dumps((key, compiled)))

    def _path(self, key: object) -> Path:
        return Path(f"{self.stem}.{digest(key, self.source_stamp, numba.__version__)}.nbc")


@functools.cache
def _kernel_sources_digest() -> str:
    """numba watches only a kernel's own file, and not the files of what the kernel uses."""
    total = hashlib.sha256()
    for folder, _, names in sorted(os.walk(Path(__file__).parents[1])):
        is_shared = folder.endswith(("kernels", "model"))
        for name in sorted(name for name in names if name.endswith(".py")):
            with open(f"{folder}/{name}", "rb", buffering=0) as file:  # noqa: PTH123, twice as fast
                text = file.read()
            if is_shared or b"kernels.jit" in text:
                total.update(text)
    return digest(total.digest(), numba.config.BOUNDSCHECK)


@functools.cache
def _announce_compiling() -> None:
    announce("Compiling roadtest's kernels for this machine: up to a minute, on first use only.")
