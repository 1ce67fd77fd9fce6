"""Tasks on a running Ray cluster. Nothing else imports Ray."""

from __future__ import annotations

import contextlib
import logging
import os
import pickle
import socket
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from roadtest.base.errors import InputError, counted
from roadtest.base.progress import announce
from roadtest.base.version import __version__

Task = TypeVar("Task")
Result = TypeVar("Result")

_RETRIES = 3  # Of a task whose worker or node dies.
_ANSWER_S = 5


class Cluster:
    def __init__(self, ray: Any) -> None:
        self._ray = ray
        self._remote = ray.remote(max_retries=_RETRIES)(_on_a_node(__version__, str(Path.cwd())))

    def map(
        self, function: Callable[[Task], Result], tasks: Iterable[Task]
    ) -> Generator[Result, None, None]:
        # Results come in order, so this many keep the cores busy behind a slow task.
        in_hand = 8 * max(int(self._ray.cluster_resources().get("CPU", 0)), 8)
        pending: deque[Any] = deque()
        try:
            for task in tasks:
                # Ray's own pickling gives read-only arrays, for which numba would compile again.
                pending.append(self._remote.remote(pickle.dumps((function, task))))
                if len(pending) > in_hand:
                    yield self._first(pending)
            while pending:
                yield self._first(pending)
        finally:
            for each in pending if self._ray.is_initialized() else ():
                self._ray.cancel(each)

    def _first(self, pending: deque[Any]) -> Any:
        try:
            refusal, result = self._ray.get(pending[0])
        except self._ray.exceptions.RayTaskError:
            raise
        except self._ray.exceptions.RayError as error:
            raise InputError(
                f"The cluster could not finish a task ({type(error).__name__}). If memory ran out, "
                "start its nodes with a lower --num-cpus. Then run the same again."
            ) from error
        if refusal:
            raise InputError(refusal)
        pending.popleft()
        return pickle.loads(result)


@contextlib.contextmanager
def connected(address: str) -> Iterator[Cluster]:
    """Never starts a cluster. A connection that the program already has is used, and left open."""
    try:
        import ray
    except ImportError:
        raise InputError('A cluster needs Ray. Install it: pip install ".[ray]"') from None
    with contextlib.ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(contextlib.redirect_stdout(_Stdout()))
            try:
                _check_address(address)
                ray.init(address, logging_level=logging.ERROR)
            except (OSError, RuntimeError, UnicodeError) as error:
                raise InputError(
                    f"Cannot join a Ray cluster at {address} ({error}). "
                    "Give the address that `ray start --head` printed."
                ) from None
            stack.callback(_leave, ray)
        nodes, cores = sum(node["Alive"] for node in ray.nodes()), ray.cluster_resources()
        announce(f"Cluster: {counted(nodes, 'node')}, {counted(int(cores.get('CPU', 0)), 'core')}")
        yield Cluster(ray)


class _Stdout:
    """Ray's threads print workers' output and news of their deaths, which would spoil --json."""

    def __init__(self) -> None:
        self._own = sys.stdout

    def __getattr__(self, name: str) -> Any:
        of_ray = threading.current_thread().name.startswith("ray_")
        return getattr(sys.stderr if of_ray else self._own, name)


def _leave(ray: Any) -> None:
    with contextlib.redirect_stdout(sys.stderr):  # It prints what it held back as repeats.
        ray.shutdown()


def _check_address(address: str) -> None:
    """Ray itself would wait for many minutes."""
    if address != "auto":
        host, _, port = address.rpartition(":")
        if not (host and "/" not in host and port.isdecimal() and int(port) < 1 << 16):
            raise InputError(f"The cluster is {address!r}. Give HOST:PORT of Ray's head, or auto.")
        socket.create_connection((host.strip("[]"), int(port)), _ANSWER_S).close()


def _on_a_node(version: str, folder: str) -> Callable[[bytes], tuple[str, bytes]]:
    """Ray sends a nested function whole, so it also runs where roadtest is absent or differs."""

    def roadtest_task(call: bytes) -> tuple[str, bytes]:
        node = f"Node {socket.gethostname()}"
        try:
            from roadtest.base.errors import InputError
            from roadtest.base.version import __version__ as found
        except ImportError:
            found = "missing"
        if found != version:
            return f"{node}: its roadtest is {found}. Install {version} there, as here.", b""
        try:
            os.chdir(folder)
        except OSError:
            return f"{node} lacks {folder}. Start from a folder that all nodes share.", b""
        os.environ.setdefault("POLARS_MAX_THREADS", "1")
        try:
            function, task = pickle.loads(call)
            return "", pickle.dumps(function(task))
        except InputError as error:
            return f"{node}: {error}", b""

    return roadtest_task
