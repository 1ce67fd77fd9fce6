"""Many values of a pickle at once: the same field of every track, say, as one array."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from roadtest.base.arrays import F64, I64, Array, Mask
from roadtest.formats import pickles

C = TypeVar("C", bound="Column")

MOST_VALUES = 20_000_000  # In one column. A small pickle can hold one list any number of times.
_MOST_DEPTH = 3


class Tables(Protocol):
    """Arrays of numbers, one below the other."""

    counts: I64  # Of each one's rows.

    def fill(self, out: F64, first: int = 0, chosen: Mask | None = None) -> None:
        """Copy columns from `first` on, of the chosen rows. What an array lacks stays as it is."""


class Column(Protocol):
    """What is absent counts as None. A value of another type raises one of `pickles.MISMATCHES`."""

    def present(self) -> Mask: ...

    def take(self: C, rows: I64) -> C: ...

    def otherwise(self: C, others: C) -> C:
        """With the value of `others` in place of each None."""

    def get(self: C, key: str, *, or_itself: bool = False) -> C:
        """Of dicts. With `or_itself`, what is no dict stays as it is."""

    def entries(self: C) -> tuple[C, C]:
        """The keys and the values of the first, which is a dict."""

    def items(self: C) -> tuple[C, I64]:
        """Those of lists, and how many each has."""

    def texts(self) -> list[str]:
        """Numbers are written out, and None is empty."""

    def numbers(self) -> F64:
        """None is NaN."""

    def tables(self, *, points: bool = False) -> Tables:
        """An array of one dimension is a column, or with `points` a row. None has no rows."""


def required(column: C, key: str) -> C:
    found = column.get(key)
    if np.count_nonzero(present := found.present()) < len(present):
        raise KeyError(key)
    return found


def check_count(count: int) -> None:
    if count > MOST_VALUES:
        raise ValueError(f"over the limit of {MOST_VALUES:,} values of one kind")


class Loaded:
    """A `Column` of what `pickles.load` gave."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._values = values

    def present(self) -> Mask:
        return np.array([value is not None for value in self._values], np.bool_)

    def take(self, rows: I64) -> Loaded:
        return Loaded([self._values[row] for row in rows.tolist()])

    def otherwise(self, others: Loaded) -> Loaded:
        return Loaded([b if a is None else a for a, b in zip(self._values, others._values)])

    def get(self, key: str, *, or_itself: bool = False) -> Loaded:
        if or_itself:
            return Loaded([one.get(key) if isinstance(one, dict) else one for one in self._values])
        return Loaded([None if one is None else one.get(key) for one in self._values])

    def entries(self) -> tuple[Loaded, Loaded]:
        first = self._values[0] or {}
        return Loaded(list(first.keys())), Loaded(list(first.values()))

    def items(self) -> tuple[Loaded, I64]:
        found, counts = list[Any](), []
        for value in self._values:
            items = value if isinstance(value, (list, tuple)) else _items(value)
            found += items
            counts.append(len(items))
            check_count(len(found))
        return Loaded(found), np.array(counts, np.int64)

    def texts(self) -> list[str]:
        texts = [
            one if type(one) is str else "" if one is None else str(pickles.number_of(one))
            for one in self._values
        ]
        for text in set(texts):
            text.encode()  # Half a character could be neither printed nor saved.
        return texts

    def numbers(self) -> F64:
        numbers = [np.nan if one is None else pickles.number_of(one) for one in self._values]
        return np.array(numbers, np.float64)

    def tables(self, *, points: bool = False) -> Tables:
        return _Tables(self._values, points)


class _Tables:
    def __init__(self, values: Sequence[Any], points: bool) -> None:
        alike = None if points else pickles.stacked(values, MOST_VALUES)
        if alike is not None and alike.ndim > 1 and alike.size:
            self._blocks: list[Array] = [alike.reshape(len(alike) * alike.shape[1], -1)]
            self.counts = np.full(len(alike), alike.shape[1])
            return
        self._blocks, size = [], 0
        for value in values:
            block = np.empty(0) if value is None else _array(value)
            if not block.size:
                block = np.empty((0, 0))
            elif points and block.ndim > 2:
                raise ValueError(f"points of shape {block.shape}")
            elif block.ndim != 2:
                block = block.reshape(1 if points else len(block), -1)
            check_count(size := size + block.size)
            self._blocks.append(block)
        self.counts = np.array([len(block) for block in self._blocks], np.int64)

    def fill(self, out: F64, first: int = 0, chosen: Mask | None = None) -> None:
        row, last, passed = 0, first + out.shape[1], 0
        for block in self._blocks:
            own = block[:, first:last]
            if chosen is not None:
                own = own.compress(chosen[passed : (passed := passed + len(own))], axis=0)
            out[row : row + len(own), : own.shape[1]] = own
            row += len(own)


def _items(value: Any) -> list[Any]:
    if value is None:
        return []
    if isinstance(getattr(value, "state", [None])[-1], list):
        return pickles.items_of(value)
    return list(pickles.array_of(value).tolist())


def _array(value: Any) -> Array:
    """Of an array, or of nested lists of numbers or arrays."""
    if not isinstance(value, (list, tuple)):
        return pickles.array_of(value)
    level, shape = [value], list[int]()
    while level and isinstance(level[0], (list, tuple)) and len(shape) < _MOST_DEPTH:
        shape.append(len(level[0]))
        check_count(math.prod(shape))
        level = [one if isinstance(one, (list, tuple)) else _items(one) for one in level]
        if any(len(one) != shape[-1] for one in level):
            raise ValueError("rows of several lengths")
        level = [item for one in level for item in one]
    if not level or not isinstance(level[0], pickles.Holder):
        return np.array([pickles.number_of(one) for one in level], np.float64).reshape(shape)
    rows = [pickles.array_of(level[0])]
    check_count(len(level) * rows[0].size)
    rows += [np.array(one) if type(one) is list else pickles.array_of(one) for one in level[1:]]
    return np.stack(rows).reshape(*shape, *rows[0].shape)
