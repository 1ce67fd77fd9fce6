"""What `table.py` needs to know of a feature."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Optional

Size = Literal["small", "usual", "tenfold"]
Call = Callable[[], Optional[float]]


@dataclass(frozen=True)
class Amount:
    units: float  # what the work grows with, such as boxes or frames
    text: str  # "6,019 samples, 1.2 million boxes"


@dataclass(frozen=True)
class Feature:
    """Every function is given the input's folder, in which `out` is removed before each run."""

    name: str
    # Generates an input from a seed. Features that name the same function share its files.
    write: Callable[[Path, Size, int], Amount]
    # What follows `roadtest`.
    command: Callable[[Path], Sequence[object]] | None = None
    # By interface: "files", "arrays" or "drop-in". The function prepares, untimed, and returns the
    # call to time. That returns the headline figure, or None where there is none.
    calls: Mapping[str, Callable[[Path], Call]] = field(default_factory=dict)
    # The headline figure's name in the command's `--json`. All interfaces must agree on it.
    metric: str | None = None
    # Whether a first run on a dataset builds a cache, and so gets a row of its own.
    cached: bool = False
    # The official tool's whole command, given the `--peer` values too. A KeyError means that
    # the peer was not given. The last line that it prints is JSON, with `work_s` (the seconds that
    # grow with the input: no imports) and, where they exist, `score` and `arrays_s` (the part of
    # `work_s` that is not reading files).
    official: Callable[[Path, Mapping[str, str]], Sequence[object]] | None = None
    # The official tool's seconds a unit, measured elsewhere, for when it cannot be run.
    stored_s: float | None = None
    tolerance: float = 1e-9
