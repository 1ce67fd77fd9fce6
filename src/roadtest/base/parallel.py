"""Parallel work. Pools live for one call, because a pool that outlives a fork hangs."""

from __future__ import annotations

import contextlib
import functools
import os
import queue
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

from roadtest.base.errors import InputError
from roadtest.base.worker_process import WorkerProcess

if TYPE_CHECKING:
    from roadtest.base.cluster import Cluster

Task = TypeVar("Task")
Result = TypeVar("Result")

# Each process costs 50 MB, and the caller cannot collect results from more.
MOST_PROCESSES = 8
_START_S = 1.0  # Of a process, with its imports and numba.


def worker_count(workers: int | None) -> int:
    """`workers`, or by default the cores that this process may use."""
    if workers is None:
        affinity = getattr(os, "sched_getaffinity", None)
        return len(affinity(0)) if affinity else os.cpu_count() or 1
    if workers < 1:
        raise InputError(f"workers is {workers}. Give 1 or more.")
    return workers


def process_count(work_s: float, workers: int | None) -> int:
    """How many processes pay for work that one core does in about `work_s`. 1 means this one."""
    return max(int(min(worker_count(workers), MOST_PROCESSES, work_s / _START_S)), 1)


def parallel_map(
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    workers: int | None = None,
    *,
    processes: bool = False,
    cluster: Cluster | None = None,
) -> Generator[Result, None, None]:
    """Yield `function(task)` in task order, with only a few tasks in hand at a time.

    Threads suit work that frees the GIL. With `processes` or on a `cluster`, the function must be
    importable and tasks and results must pickle. A cluster uses all its cores, and runs a task
    again if its worker dies.
    """
    if cluster is not None:
        yield from cluster.map(function, tasks)
        return
    count = worker_count(workers)
    if count == 1:
        yield from map(function, tasks)
        return
    with contextlib.ExitStack() as stack:
        count = min(count, MOST_PROCESSES) if processes else count
        pool = ThreadPoolExecutor(count)
        stack.callback(pool.shutdown, cancel_futures=True)
        if processes:  # They end first, or an error would wait for their tasks.
            idle: queue.SimpleQueue[WorkerProcess] = queue.SimpleQueue()
            for _ in range(count):
                idle.put(stack.enter_context(contextlib.closing(WorkerProcess())))
            function = functools.partial(_call_in_process, idle, function)
        pending: deque[Future[Result]] = deque()
        for task in tasks:
            pending.append(pool.submit(function, task))
            if len(pending) > 4 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _call_in_process(
    idle: queue.SimpleQueue[WorkerProcess], function: Callable[[Task], Result], task: Task
) -> Result:
    process = idle.get()
    try:
        return process.call(function, task)
    finally:
        idle.put(process)
