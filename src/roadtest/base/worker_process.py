"""A second interpreter, for work that holds the GIL.

`multiprocessing` does not suit a library that training loops call: forking is unsafe beside their
threads, spawning runs the user's script again, neither is allowed inside a DataLoader worker, and
its pools outlive a killed parent. This process ends when its input pipe closes.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import IO, TypeVar, cast

from roadtest.base.stopping import children, end_children, stop_on

Task = TypeVar("Task")
Result = TypeVar("Result")

_START = f"import sys; sys.path[:] = sys.argv[1:]; import {__name__} as worker; worker.serve()"
# By default glibc hands each task's buffers back, and page faults are then a quarter of parsing.
_KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}


class WorkerProcess:
    def __init__(self) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**_KEEP_FREED_MEMORY, **os.environ, "OPENBLAS_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is the parent's to handle.
        )
        children.add(self._process)
        self._tasks = cast(IO[bytes], self._process.stdin)
        self._results = cast(IO[bytes], self._process.stdout)
        if sys.platform == "linux":
            import fcntl

            # Every refill of the default 64 kB pipe would wait for the parent's GIL.
            for pipe in (self._tasks, self._results):
                with contextlib.suppress(OSError):
                    fcntl.fcntl(pipe, getattr(fcntl, "F_SETPIPE_SZ", 1031), 1 << 20)

    def call(self, function: Callable[[Task], Result], task: Task) -> Result:
        try:
            _send((function, task), self._tasks)
            succeeded, value = pickle.load(self._results)
        except (EOFError, OSError, pickle.UnpicklingError):
            raise RuntimeError(
                f"A worker process ended with status {self._process.wait()}. "
                "If memory ran out, try fewer workers."
            ) from None
        if not succeeded:
            raise value
        return cast(Result, value)

    def close(self) -> None:
        end_children([self._process])
        with contextlib.suppress(OSError), self._process:
            pass


def serve() -> None:
    stop_on(signal.SIGTERM)
    tasks, results = sys.stdin.buffer, sys.stdout.buffer
    sys.stdout = sys.stderr
    with contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            function, task = pickle.load(tasks)
            try:
                answer = True, function(task)
            except Exception as error:
                answer = False, error
            _send(answer, results)
    os._exit(0)  # The parent is gone, and flushing to it would only print an error.


def _send(value: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    pipe.flush()
