"""Ending the process at once on Ctrl-C, without a half-written file.

A KeyboardInterrupt would wait for the running kernel and for every thread, and numba's compiler can
swallow it. So a thread of its own hears the signal, tidies up and ends the process. Only commands
and their workers ask for that: in a user's program, Ctrl-C stays an exception.
"""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator

_PATIENCE_S = 0.5  # With a child process, which tidies up too.
_SETTLING_S = 0.05  # For a thread that is just about to make its file.
_STUCK_S = 10

children: set[subprocess.Popen[bytes]] = set()
tidying: dict[object, Callable[[], object]] = {}  # The last is done first. Any may be done twice.
_stopping = threading.Event()


@contextlib.contextmanager
def ending_with(tidy: Callable[[], object]) -> Iterator[None]:
    """A `finally` that also holds when the process is stopped."""
    if _stopping.is_set():
        time.sleep(_STUCK_S)
    key = object()
    tidying[key] = tidy
    try:
        yield
    finally:
        try:
            tidy()
        finally:
            del tidying[key]


def end_children(some: Collection[subprocess.Popen[bytes]]) -> None:
    for child in some:
        child.terminate()
    deadline = time.monotonic() + _PATIENCE_S
    for child in some:
        try:
            child.wait(deadline - time.monotonic())
        except subprocess.TimeoutExpired:
            child.kill()
        children.discard(child)


def stop_on(number: int) -> None:
    """From now on, this signal ends the process."""
    ear, mouth = socket.socketpair()
    mouth.setblocking(False)

    def hold_main_thread(*_: object) -> None:
        mouth.send(bytes([number]))  # In case a library has taken the wake-up for itself.
        time.sleep(_STUCK_S)
        os._exit(128 + number)

    threading.Thread(target=_stop_when_heard, args=(ear, number), daemon=True).start()
    signal.set_wakeup_fd(mouth.fileno(), warn_on_full_buffer=False)
    usual = signal.signal(number, hold_main_thread)

    def leave_to_forked_child() -> None:
        """It shares the socket, so a pool that ends its processes would end us too."""
        signal.set_wakeup_fd(-1)
        if signal.getsignal(number) is hold_main_thread:
            signal.signal(number, usual)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])

    if sys.platform != "win32":
        os.register_at_fork(
            before=lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [number]),
            after_in_parent=lambda: signal.pthread_sigmask(signal.SIG_UNBLOCK, [number]),
            after_in_child=leave_to_forked_child,
        )


def _stop_when_heard(ear: socket.socket, number: int) -> None:
    while (heard := ear.recv(1)) != bytes([number]):
        if not heard:  # Python is shutting down.
            return
    _stopping.set()
    end_children(list(children))
    time.sleep(_SETTLING_S * bool(tidying))
    for tidy in reversed(list(tidying.values())):
        with contextlib.suppress(OSError):
            tidy()
    # A shell leaves its loop only if the signal itself ends us. `signal.signal` refuses threads.
    ctypes.pythonapi.PyOS_setsig(number, None)
    signal.raise_signal(number)
    os._exit(128 + number)  # The first process of a container outlives that.
