"""numba, with a cache that is never stale and never stops a run."""

from __future__ import annotations

import functools
import hashlib
import os
import pickle
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache

from roadtest.base.cache import cache_folder, digest, warn_unsaved
from roadtest.base.progress import announce

# Without numba's runtime nothing can be allocated, but no array's references are counted either,
# which in a loop that calls other functions costs more than the work.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def inlined_type(function: Callable[..., Any]) -> Any:
    return numba.types.Dispatcher(_inlined(function))


@functools.cache
def _inlined(function: Callable[..., Any]) -> Any:
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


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
        dispatcher._cache = _ForgivingCache(function)  # type: ignore[attr-defined]
    except (OSError, RuntimeError) as error:
        warn_unsaved(folder.parent, getattr(error, "strerror", None) or "the disk is full")
        _announce_compiling()
    finally:
        numba.config.CACHE_DIR = users_folder
    return dispatcher


class _ForgivingCache(FunctionCache):  # type: ignore[misc]
    """numba's cache, which by itself raises on a full disk or a damaged file."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            # The public method first imports all that compiling needs, which doubles numba's start.
            loaded = self._load_overload(signature, context)
        except (OSError, EOFError, pickle.UnpicklingError):
            loaded = None
            self._forgiving(self.flush)
        if loaded is None:
            _announce_compiling()
        return loaded

    def save_overload(self, signature: Any, compiled: Any) -> None:
        self._forgiving(functools.partial(super().save_overload, signature, compiled))

    def _forgiving(self, write: Callable[[], None]) -> None:
        try:
            write()
        except OSError as error:
            warn_unsaved(Path(self.cache_path).parents[1], error.strerror)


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
