"""Decoded JSON values as arrays, and arrays as values to encode."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from roadtest.base.arrays import F64

# msgspec refuses a bare NaN, so this number, which nobody writes, stands in for it.
NAN_TEXT = "-7.35192648013579e-307"
_NAN_BYTES = NAN_TEXT.encode()


def without_nan(text: bytes) -> bytes:
    """`NAN_TEXT` in place of each NaN, inside strings too."""
    # Looking for one rare byte is 25 times faster than `bytes.replace`.
    view, parts, done = memoryview(text), [], 0
    found = text.find(b"N")
    while found >= 0:
        if text[found : found + 3] == b"NaN":
            parts.append(view[done:found])
            done = found + 3
        found = text.find(b"N", max(done, found + 1))
    return _NAN_BYTES.join([*parts, view[done:]]) if parts else text


def with_nan(text: bytes) -> bytes:
    return text.replace(_NAN_BYTES, b"NaN")


def float_column(values: Sequence[Any], shape: tuple[int, ...] = ()) -> F64:
    """Floats, or tuples of up to 15 floats, as an array in which `NAN_TEXT` is NaN again.

    MessagePack gives every float nine bytes and every short tuple one more, so one pass in C lays
    them out at a fixed stride: three times faster than NumPy reads Python floats.
    """
    if not values:
        return np.empty((0, *shape))
    packed = msgspec.msgpack.encode(values)
    stride = 9 * math.prod(shape) + len(shape)
    first = len(packed) - stride * len(values) + len(shape) + 1
    strides = (stride, 9)[: 1 + len(shape)]
    column: F64 = np.ndarray((len(values), *shape), ">f8", packed, first, strides).astype(float)
    column[column == float(NAN_TEXT)] = np.nan
    return column


def encodable(column: F64) -> list[Any]:
    """Rows for msgspec, which by itself would write null for NaN and infinity."""
    rows: list[Any] = column.tolist()
    finite = np.isfinite(column).all(axis=tuple(range(1, column.ndim)))
    for row in np.flatnonzero(~finite).tolist():
        rows[row] = msgspec.Raw(json.dumps(rows[row]))
    return rows
