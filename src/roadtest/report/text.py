"""Numbers and tables as plain text."""

from __future__ import annotations

import math
from collections.abc import Sequence


def number(value: float, digits: int, absent: str = "-") -> str:
    return absent if math.isnan(value) else f"{value:.{digits}f}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """The first column to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows)]
    return [
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]).rstrip()
        for first, *rest in rows
    ]
