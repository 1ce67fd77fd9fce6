"""Saying what takes time, on standard error."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Callable, Iterator

from roadtest.base.stopping import ending_with

_SHOW_CURSOR = b"\x1b[?25h\n"


def announce(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextlib.contextmanager
def progress(title: str, total: int, *, quiet: bool = False) -> Iterator[Callable[[int], None]]:
    """Yield a function that advances a bar. A log file gets the title alone."""
    if quiet or not sys.stderr.isatty():
        if not quiet:
            announce(title)
        yield lambda amount: None
        return

    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    bar = Progress(console=Console(stderr=True), redirect_stdout=False)
    with ending_with(lambda: os.write(2, _SHOW_CURSOR * bar.live.is_started)), bar:
        task = bar.add_task(escape(title), total=total)
        yield lambda amount: bar.advance(task, amount)
        bar.update(task, completed=total)
