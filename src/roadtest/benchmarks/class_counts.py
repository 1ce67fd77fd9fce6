"""Counts for each frame and class, which are the items of the tasks that score labels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from roadtest.base.arrays import F64, Array, coded, positions_in

if TYPE_CHECKING:
    import polars as pl

Totals = tuple[Sequence[str], F64]  # S scenes, and their (S, C, K) sums.


def items_table(
    scenes: Sequence[str],
    samples: Sequence[str],
    classes: Sequence[str],
    columns: Sequence[str],
    counts: Array,
) -> pl.DataFrame:
    """From F frames' scenes and (F, C, K) counts. Sums of IoUs and of speeds have fractions."""
    import polars as pl  # It is slow to import.

    frame, label = np.divmod(np.arange(len(samples) * len(classes)), len(classes))
    return pl.DataFrame(
        {
            "scene": pl.Series(scenes).gather(frame),
            "sample": pl.Series(samples).gather(frame),
            "class": pl.Series(classes).gather(label),
            **{
                name: values.astype(np.float64 if "_sum" in name or "_mps" in name else np.int64)
                for name, values in zip(columns, counts.reshape(len(frame), -1).T)
            },
        }
    )


def totals_of_frames(scenes: Sequence[str], counts: Array) -> Totals:
    """From F frames' scenes and (F, C, K) counts."""
    scene, names = coded(scenes)
    classes = counts.shape[1]
    place = scene[:, None] * classes + np.arange(classes)
    return _totals(names, classes, place.ravel(), counts.reshape(place.size, -1))


def totals_of_items(items: pl.DataFrame, classes: Sequence[str], columns: Sequence[str]) -> Totals:
    """A slice may have left any of the rows."""
    scene, names = coded(items["scene"].to_list())
    label = positions_in(classes, items["class"].to_list())
    if (label < 0).any():
        raise ValueError("an item is of no class of this task")
    return _totals(
        names, len(classes), scene * len(classes) + label, items.select(columns).to_numpy()
    )


def _totals(scenes: Sequence[str], classes: int, place: Array, rows: Array) -> Totals:
    sums = [np.bincount(place, values, len(scenes) * classes) for values in rows.T]
    return scenes, np.stack(sums, axis=-1).astype(float).reshape(len(scenes), classes, -1)
