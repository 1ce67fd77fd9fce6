"""Tables that behave as the devkit's lists of dicts, without holding the dicts.

Callers write to records, and to lists inside them, and expect to find the change later. So each
record that is handed out stays in its table. Now and then the table drops those that are unchanged
and that nobody else refers to: no caller can tell these from a copy that is read anew.
"""

from __future__ import annotations

import itertools
import marshal
import operator
import os
import threading
from collections.abc import Iterable, Iterator, MutableSequence
from sys import getrefcount
from typing import Any

from roadtest.formats.nuscenes.database import Database
from roadtest.formats.nuscenes.records import Record

KEPT = 2048  # Records that a table gathers before it looks for some to drop.
_EXACT = 2  # The last format of `marshal` whose bytes depend on nothing but types and values.

_lock = threading.RLock()
if hasattr(os, "register_at_fork"):  # A worker must not inherit another thread's hold on it.
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )


class ListTable(list[Record]):
    """A table that is all in memory. Its tokens are found however the list was changed."""

    def __init__(self, name: str, records: Iterable[Record]) -> None:
        super().__init__(records)
        self._name = name
        self._rows: dict[str, int] = {}

    def row_of(self, token: str) -> int:
        row = self._rows.get(token, len(self))
        if row >= len(self) or self[row].get("token") != token:
            self._rows = {record["token"]: row for row, record in enumerate(self)}
            if token not in self._rows:
                raise KeyError(f"{self._name} has no token {token!r}.")
        return self._rows[token]

    def record_of(self, token: str) -> Record:
        return self[self.row_of(token)]

    def tokens_where(self, field: str, value: object) -> list[str]:
        return _matching(self, field, value)


class LazyTable(MutableSequence[Record]):
    """Adding, removing or reordering records reads them all into a `ListTable`."""

    def __init__(self, database: Database, name: str) -> None:
        self._database, self._name = database, name
        self._records = database.tables[name]
        self._out: dict[int, tuple[Record, bytes]] = {}  # By row, each with its content as read.
        self._by_token: dict[str, Record] = {}
        self._limit = KEPT
        self._list: ListTable | None = None

    def record_of(self, token: str) -> Record:
        record = self._by_token.get(token)
        if record is None:
            if self._list is not None:
                return self._list.record_of(token)
            row, record = self._records.find(token)
            with _lock:
                record = self._by_token[token] = self._hand_out(row, record)
        return record

    def row_of(self, token: str) -> int:
        return self._records.find(token)[0] if self._list is None else self._list.row_of(token)

    def tokens_where(self, field: str, value: object) -> list[str]:
        if self._list is not None or not isinstance(value, (str, int, float)):
            return _matching(self, field, value)
        try:
            rows = set(self._records.candidates(field, value))
        except KeyError:  # The file lacks the field, but the caller may have added it.
            return _matching(self, field, value)
        with _lock:
            rows.update(row for row, out in self._out.items() if out[0].get(field) == value)
        return _matching(map(self.__getitem__, sorted(rows)), field, value)

    def edited(self) -> list[Record]:
        """Every record that may differ from its file."""
        with _lock:
            if self._list is not None:
                return list(self._list)
            return [out[0] for out in self._out.values() if _differs(*out)]

    def filed_annotations(self, sample: str) -> dict[str, str]:
        return self._database.annotations_by_instance(sample)

    def as_filed(self, token: str) -> Record:
        return self._records.find(token)[1]

    def __len__(self) -> int:
        return len(self._records if self._list is None else self._list)

    def __getitem__(self, index: Any) -> Any:
        if self._list is not None:
            return self._list[index]
        if isinstance(index, slice):
            return [self[row] for row in range(len(self))[index]]
        if not -len(self) <= operator.index(index) < len(self):
            raise IndexError(f"{self._name} has {len(self):,} records, and none at {index}.")
        row = operator.index(index) % len(self)
        with _lock:
            out = self._out.get(row)
            return out[0] if out else self._hand_out(row, self._records.read(row))

    def __iter__(self) -> Iterator[Record]:
        done = 0
        while self._list is None and done < len(self):
            block = self._records.read_block(done)
            with _lock:
                block = list(map(self._hand_out, itertools.count(done), block))
            yield from block
            done += len(block)
        yield from itertools.islice(self._list or (), done, None)

    def __setitem__(self, index: Any, value: Any) -> None:
        self._as_list()[index] = value

    def __delitem__(self, index: Any) -> None:
        del self._as_list()[index]

    def insert(self, index: int, value: Record) -> None:
        self._as_list().insert(index, value)

    def sort(self, **options: Any) -> None:
        self._as_list().sort(**options)

    def copy(self) -> list[Record]:
        return list(self)

    __copy__ = copy

    def __add__(self, other: Iterable[Record]) -> list[Record]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Record]) -> list[Record]:
        return [*other, *self]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, (list, LazyTable)):
            return NotImplemented
        return len(self) == len(other) and all(a is b or a == b for a, b in zip(self, other))

    def __repr__(self) -> str:
        return f"<{self._name}: {len(self):,} records>"

    def __reduce__(self) -> tuple[Any, ...]:
        with _lock:
            self._drop_unused()
            state = {"_out": dict(self._out), "_list": self._list, "_limit": self._limit}
        return LazyTable, (self._database, self._name), state

    def _hand_out(self, row: int, fresh: Record) -> Record:
        out = self._out.get(row)
        if out:
            return out[0]
        if len(self._out) >= self._limit:
            self._drop_unused()
        self._out[row] = fresh, marshal.dumps(fresh, _EXACT)
        return fresh

    def _drop_unused(self) -> None:
        self._by_token.clear()
        # In this order: once nobody holds a record, no other thread can change it.
        self._out = {
            row: out for row, out in self._out.items() if _held(out, _ALONE) or _differs(*out)
        }
        self._limit = KEPT + 2 * len(self._out)

    def _as_list(self) -> ListTable:
        with _lock:
            if self._list is None:
                self._list = ListTable(self._name, iter(self))
                self._out, self._by_token = {}, {}
        return self._list


def _matching(records: Iterable[Record], field: str, value: object) -> list[str]:
    return [record["token"] for record in records if record[field] == value]


def _differs(record: Record, content: bytes) -> bool:
    try:
        return marshal.dumps(record, _EXACT) != content
    except ValueError:  # It holds an object that no file could.
        return True


def _held(values: Iterable[Any], alone: int) -> bool:
    """Whether any list or dict among or inside `values` has more than `alone` references."""
    for value in values:
        kind = type(value)
        if (kind is list or kind is dict) and (
            getrefcount(value) > alone or _held(value.values() if kind is dict else value, alone)
        ):
            return True
    return False


# How many references `_held` sees to an object that only its container holds varies with Python.
_ALONE = next(count for count in itertools.count() if not _held([{}], count))
