"""Array aliases, and ragged data as values plus offsets."""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

F64 = NDArray[np.float64]
I64 = NDArray[np.int64]
I32 = NDArray[np.int32]
U64 = NDArray[np.uint64]
U8 = NDArray[np.uint8]
Mask = NDArray[np.bool_]
Array = NDArray[Any]


def as_array(values: Any) -> Array:
    """Like `np.asarray`, but also of torch tensors: on any device, with gradients, or in lists."""
    first = values
    for _ in range(4):  # Not further, as a list may hold itself.
        if isinstance(first, (list, tuple)) and first:
            first = first[0]
    if first is not values and hasattr(first, "detach"):
        values = [as_array(each) for each in values]
    elif hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.float() if "bfloat16" in str(values.dtype) else values  # NumPy lacks it.
    return np.asarray(values)


def keep_freed_memory() -> None:
    """glibc hands memory back to the system once twice the largest freed block lies idle.

    A loop over frames of megabytes then spends a fifth of its time getting those pages again.
    """
    np.empty(30 << 20, np.uint8)  # Never touched. Above 32 MiB it would not count.


def with_sound_text(array: Array) -> Array:
    """Of a file. Python fails internally on a string with a code beyond Unicode's last."""
    if array.dtype.kind == "U" and array.nbytes:
        codes = np.frombuffer(array.tobytes(), f"{array.dtype.byteorder}u4")
        if codes.max() > sys.maxunicode:
            raise ValueError("a string is not text")
    return array


def starts_of(counts: ArrayLike) -> I64:
    """(G,) group sizes to (G + 1,) offsets: group g owns rows start[g]:start[g + 1]."""
    sizes = np.asarray(counts, np.int64).ravel()
    start = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=start[1:])
    return start


def group_of_rows(start: I64) -> I32:
    return np.arange(len(start) - 1, dtype=np.int32).repeat(start[1:] - start[:-1])


def rows_of_groups(start: I64, groups: I64) -> tuple[I64, I64]:
    """The rows of `groups` in that order, and their new offsets. Group -1 is empty."""
    counts = np.append(np.diff(start), 0)[groups]
    new_start = starts_of(counts)
    return np.repeat(start[groups] - new_start[:-1], counts) + np.arange(new_start[-1]), new_start


def ranges(begin: I64, end: I64) -> tuple[I64, I64]:
    """Which range each member belongs to, and the members of `range(begin[n], end[n])` in turn."""
    counts = np.maximum(end - begin, 0)
    owner = np.arange(len(counts)).repeat(counts)
    return owner, (begin - starts_of(counts)[:-1])[owner] + np.arange(len(owner))


def evenly_spaced(count: int, share: float) -> I64:
    """About that share of range(count), ascending, and at least one of it."""
    chosen = min(count, math.ceil(count * share))
    return np.arange(chosen) * count // max(chosen, 1)


def known_mean(values: Array) -> F64:
    """Along the first axis, without NaN. Unlike `np.nanmean`, silent where there is no other."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0))


def positions_in(names: Sequence[str], wanted: Sequence[str]) -> I64:
    """Where each wanted name stands in `names` (the last place, if it repeats), or -1."""
    position = dict(zip(names, range(len(names))))
    return np.array([position.get(name, -1) for name in wanted], np.int64)


def coded(values: Sequence[Any]) -> tuple[I32, tuple[Any, ...]]:
    """Codes into the distinct values, which are listed in order of first appearance."""
    code = {value: index for index, value in enumerate(dict.fromkeys(values))}
    return np.fromiter(map(code.__getitem__, values), np.int32, len(values)), tuple(code)


def row_hashes(words: U64) -> U64:
    """A 64-bit hash of each row of (N, W) words. Trailing zero words do not change it."""
    # SplitMix64's finaliser, after an odd factor that differs from column to column.
    factors = np.cumprod(np.full(words.shape[1], 0x9E3779B97F4A7C15, np.uint64))
    mixed = np.ascontiguousarray(words.T) * factors[:, None]
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed ^= mixed >> np.uint64(shift)
        mixed *= np.uint64(factor)
    mixed ^= mixed >> np.uint64(31)
    hashes: U64 = mixed.sum(axis=0)
    return hashes
