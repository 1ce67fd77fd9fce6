"""Warnings of readers, which are printed at once and also travel with the recording."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextvars import ContextVar
from dataclasses import replace

from roadtest.base.errors import counted
from roadtest.base.progress import announce
from roadtest.model.finding import Finding
from roadtest.model.recording import Recording

_given: ContextVar[list[str]] = ContextVar("cautions")


def caution(text: str) -> None:
    announce(f"Warning: {text}")
    _given.get([]).append(text)


def with_cautions(recordings: Iterator[Recording]) -> Iterator[Recording]:
    """Each gets those that were given while it was read."""
    while True:
        token = _given.set(given := list[str]())
        try:
            recording = next(recordings, None)
        finally:
            _given.reset(token)
        if recording is None:
            return
        yield replace(recording, cautions=tuple(given)) if given else recording


def caution_findings(cautions: Collection[str], dataset: str) -> list[Finding]:
    if not cautions:
        return []
    message = f"Reading gave {counted(len(cautions), 'warning')}. One is: {min(cautions)}"
    return [Finding("read-with-warnings", "warning", message, "Check the files.", dataset)]
