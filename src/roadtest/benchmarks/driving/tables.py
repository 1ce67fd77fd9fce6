"""A run's columns as tables."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from roadtest.benchmarks.driving.columns import Columns

if TYPE_CHECKING:
    import polars as pl


def item_table(tokens: Sequence[str], logs: Sequence[str], scores: Columns) -> pl.DataFrame:
    """Empty text, NaN and the step -1 become null."""
    import polars as pl

    columns = [pl.Series("token", tokens), pl.Series("log", logs)]
    for name, values in scores.items():
        if values.dtype == object:
            columns.append(pl.Series(name, [text or None for text in values], pl.String))
        else:
            never = np.flatnonzero(values < 0) if values.dtype.kind == "i" else np.empty(0, int)
            columns.append(pl.Series(name, values, nan_to_null=True).scatter(never, None))
    return pl.DataFrame(columns)
