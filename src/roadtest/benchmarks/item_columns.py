"""Columns of a run's items, from arrays and as arrays."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from roadtest.base.arrays import F64, I32, Array
from roadtest.geometry.rotations import quaternion_from_yaw
from roadtest.model.boxes import Boxes


def enum_of(words: Sequence[str]) -> pl.Series:
    """Gather from it by codes."""
    return pl.Series(words, dtype=pl.Enum(words))


def unless_negative(codes: Array, plus: int = 0) -> pl.Series:
    """Null where a code is negative."""
    values = pl.Series(codes + plus)
    return values.zip_with(pl.Series(codes >= 0), values.clear(1))


def codes_of(column: pl.Series) -> tuple[I32, tuple[str, ...]]:
    """An enumeration keeps its names, even those without a row. Other text is sorted."""
    kind = column.dtype
    if not isinstance(kind, pl.Enum):
        column = column.cast(pl.String)
        kind = pl.Enum(column.unique().drop_nulls().sort())
    codes = column.cast(kind).to_physical().cast(pl.Int32).fill_null(-1).to_numpy(writable=True)
    return codes, tuple(kind.categories)


def numbers_of(items: pl.DataFrame, *names: str) -> F64:
    """(N, names), with NaN for null."""
    return np.ascontiguousarray(items.select(names).cast(pl.Float64).to_numpy())


def boxes_of(
    items: pl.DataFrame, sample: Array | None = None, samples: Sequence[str] = ("",)
) -> Boxes:
    """From a detection run's columns, or some of them. `sample` ascends, into `samples`."""

    def numbers(*names: str) -> F64:
        lacking = (pl.lit(np.nan).alias(name) for name in names if name not in items.columns)
        return np.require(numbers_of(items.with_columns(lacking), *names), requirements="W")

    none = np.zeros(len(items), np.int32)
    label, classes = codes_of(items["class"])
    attribute, attributes = codes_of(items["attribute"]) if "attribute" in items else (none, ("",))
    return Boxes(
        samples=tuple(samples),
        sample_start=np.searchsorted(none if sample is None else sample, range(len(samples) + 1)),
        center_m=numbers("x_m", "y_m", "z_m"),
        size_lwh_m=numbers("length_m", "width_m", "height_m"),
        rotation_wxyz=quaternion_from_yaw(numbers("yaw_rad")[:, 0]),
        velocity_mps=numbers("vx_mps", "vy_mps"),
        score=numbers("score")[:, 0],
        label=label,
        attribute=attribute,
        num_points=none - 1,
        classes=classes,
        attributes=attributes,
    )
