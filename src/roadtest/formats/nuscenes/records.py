"""Whole records, parsed on demand from a table's own JSON file."""

from __future__ import annotations

import os
import weakref
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from zlib import crc32

import numpy as np

from roadtest.base.arrays import Array
from roadtest.base.cache import digest
from roadtest.base.errors import InputError
from roadtest.base.files import reading
from roadtest.formats.lenient_json import decoded
from roadtest.formats.nuscenes.store import Store
from roadtest.formats.nuscenes.tables import HASH, KEY, SPAN

Record = dict[str, Any]
Completion = Callable[[Record, int], None]  # Adds fields to the record of a row.
RECORD_NEEDS = (HASH, KEY, SPAN)
BLOCK = 256  # Records that are parsed in one call.
_MOST_BUCKET_BITS = 16


class Records:
    """One table. Every read gives a new dict, and nothing read is kept.

    `pread` has no position that forked workers would share, and unlike a memory map it leaves
    no pages in the process. Indexes are memoryviews, which Python reads faster than arrays.
    """

    def __init__(
        self,
        store: Store,
        table: str,
        complete: Completion | None = None,
        sources: Sequence[str] = (),
    ) -> None:
        """`sources` are the other tables that `complete` draws on."""
        self.store, self.table = store, table
        self._complete, self._sources = complete, [table, *sources]
        self._start = store.derived(f"{table}.start", [table], self._starts).data
        index = store.derived(f"{table}.by_token", [table], self._token_index)
        self._keys, self._rows = index[0].data, index[1].data
        self._bucket = store.derived(f"{table}.buckets", [table], lambda: _buckets(index[0])).data
        self._shift = 33 - (len(self._bucket) - 1).bit_length()
        self._field_keys: dict[str, Array] = {}
        with reading(store.path(table)):
            self._file = os.open(store.path(table), os.O_RDONLY)
        weakref.finalize(self, os.close, self._file).atexit = False

    def __len__(self) -> int:
        return len(self._rows)

    def read(self, row: int) -> Record:
        record: Record = self._parse(self._text(row, row + 1))
        if self._complete:
            self._complete(record, row)
        return record

    def read_block(self, first: int) -> list[Record]:
        """Up to `BLOCK` records from this row on."""
        text = self._text(first, min(first + BLOCK, len(self)))
        records: list[Record] = self._parse(b"[%b]" % text)
        if self._complete:
            for row, record in enumerate(records, first):
                self._complete(record, row)
        return records

    def __iter__(self) -> Iterator[Record]:
        for first in range(0, len(self), BLOCK):
            yield from self.read_block(first)

    def find(self, token: str) -> tuple[int, Record]:
        """The row and the record. Of records that share a token, the last, as in the devkit."""
        key = _key(token)
        bucket = key >> self._shift
        end = self._bucket[bucket + 1]
        place = bisect_left(self._keys, key, self._bucket[bucket], end)
        while place < end and self._keys[place] == key:
            row = self._rows[place]
            record = self.read(row)
            if record["token"] == token:
                return row, record
            place += 1
        raise KeyError(f"{self.table} has no token {token!r}.")

    def candidates(self, field: str, value: str | float) -> list[int]:
        """Every row whose field equals `value`, and seldom another. KeyError if one lacks it."""
        if field not in self._field_keys:
            self._field_keys[field] = self.store.derived(
                f"{self.table}.keys.{digest(field)}",
                self._sources,
                lambda: np.fromiter((_key(record[field]) for record in self), np.uint32),
            )
        rows: list[int] = np.flatnonzero(self._field_keys[field] == _key(value)).tolist()
        return rows

    def _text(self, first: int, end: int) -> bytes:
        start = self._start[first]
        return os.pread(self._file, self._start[end] - start, start).rstrip(b", \t\r\n")

    def _parse(self, text: bytes) -> Any:
        try:
            return decoded(text)
        except ValueError:
            path = self.store.path(self.table)
            raise InputError(f"{path} changed after it was opened. Open it again.") from None

    def _starts(self) -> Array:
        spans = self.store.column(self.table, SPAN)
        start = np.append(spans[:, 0], spans[-1, 1] if len(spans) else 0)
        return start.astype(np.uint32 if start[-1] < 1 << 32 else np.int64)

    def _token_index(self) -> Array:
        """(2, N) ascending keys and their rows, later rows first."""
        keys = self.store.column(self.table, KEY).astype(np.uint64)
        pairs = np.sort(keys << np.uint64(32) | ~np.arange(len(keys), dtype=np.uint32))
        return np.stack([(pairs >> np.uint64(32)).astype(np.uint32), ~pairs.astype(np.uint32)])


def _buckets(keys: Array) -> Array:
    """Where the ascending keys with each value of the highest bits begin."""
    bits = min(len(keys).bit_length(), _MOST_BUCKET_BITS)
    edges = (np.arange(1 << bits) << (32 - bits)).astype(np.uint32)
    return np.append(np.searchsorted(keys, edges), len(keys)).astype(np.uint32)


def _key(value: object) -> int:
    """32 bits that equal values share, in every process."""
    if isinstance(value, str):
        return crc32(value.encode("utf-8", "replace"))
    return hash(value) & 0xFFFFFFFF if isinstance(value, (int, float)) else 0
