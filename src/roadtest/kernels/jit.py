"""`kernel` and `inlined`: the only ways that a function reaches numba."""

from __future__ import annotations

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar, cast

from roadtest.base.parallel import worker_count

F = TypeVar("F", bound=Callable[..., Any])

_lock = threading.Lock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


def kernel(function: F) -> F:
    """Compile plain loops on their first call: cached, without the GIL, with NumPy's arithmetic.

    A kernel cannot allocate and has no bounds checks, and each new dtype, layout or read-only flag
    compiles another copy. So a wrapper prepares the arrays. numba is imported by the first call.
    Another kernel may call it too.
    """
    return cast(F, _Kernel(function))


def inlined(function: F) -> F:
    """A part of kernels, compiled into each one that calls it. From Python it runs as Python."""
    return cast(F, _Inlined(function))


class _Inlined:
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        functools.update_wrapper(self, function)

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)

    @property
    def _numba_type_(self) -> Any:
        """What numba asks of a global that it does not know."""
        from roadtest.kernels.compiler import inlined_type

        return inlined_type(self._function)


class _Kernel(_Inlined):
    _compiled: Callable[..., Any] | None = None

    def __call__(self, *arguments: Any) -> Any:
        if self._compiled is None:
            with _lock:
                if self._compiled is None:
                    from roadtest.kernels.compiler import compile_cached

                    self._compiled = compile_cached(self._function)
        return self._compiled(*arguments)


def start_numba() -> None:
    """Pay now for the import and the start-up that the first call of any kernel would wait for."""
    _nothing()


@contextlib.contextmanager
def numba_starting(workers: int | None) -> Iterator[None]:
    """numba takes 0.3 s to start, which this process would spend waiting for others."""
    with ThreadPoolExecutor(1) as pool:
        if worker_count(workers) > 1:
            pool.submit(start_numba)
        yield


@kernel
def _nothing() -> None:
    pass
