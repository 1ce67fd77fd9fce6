"""What `accumulate` keeps from one call to the next, and how it learns that this is stale.

A subclass calls it 40 times on a million objects, and visiting them is nearly all of the cost. So
what was read is kept, but only where every way of changing it can be seen:

- The lists are compared with copies on each call.
- While anything is kept, assigning to a field that was read forgets it all.
- Lists and arrays inside a box are read again on each call.
- Once a box's `__dict__` has been handed out, through which it can change unseen, nothing is kept.
"""

from __future__ import annotations

import contextlib
import inspect
import operator
import weakref
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from roadtest.base.arrays import F64, I32, I64, coded, positions_in, starts_of
from roadtest.compat.nuscenes.eval.common._objects import vectors
from roadtest.compat.nuscenes.eval.common.data_classes import ATOMS, FIELDS, EvalBoxes, _TaskBox

_WATCHED = ("detection_name", "detection_score", "sample_token", "translation")
_snapshots: dict[int, _Snapshot] = {}  # By the `id` of their `EvalBoxes`.


class Watched(_TaskBox):
    _exposed: ClassVar[bool] = False

    @property
    def __dict__(self) -> Any:
        Watched._exposed = True
        return FIELDS.__get__(self)

    @__dict__.setter
    def __dict__(self, fields: dict[str, Any]) -> None:
        Watched._exposed = True
        FIELDS.__set__(self, fields)


@dataclass(frozen=True)
class _Tripwire:
    """It has no `__get__`, so reading passes it by. The first write takes it off the class."""

    name: str

    def __set__(self, box: Watched, value: object) -> None:
        _forget()
        object.__setattr__(box, self.name, value)

    def __delete__(self, box: Watched) -> None:
        _forget()
        object.__delattr__(box, self.name)


def _forget() -> None:
    for name in _WATCHED:
        with contextlib.suppress(AttributeError):  # Another thread was first.
            delattr(Watched, name)
    _snapshots.clear()


@dataclass(frozen=True, eq=False)
class Columns:
    """What ranking and matching need of N boxes."""

    score: F64
    position_m: F64  # (N, 2)
    sample: I32  # Into `tokens`: the box's own, whichever list it is in.
    tokens: tuple[str, ...]

    @staticmethod
    def of(boxes: list[Any]) -> Columns:
        score = np.array([box.detection_score for box in boxes], np.float64)
        position_m = vectors([box.translation for box in boxes], 3)[:, :2]
        return Columns(score, position_m, *coded([box.sample_token for box in boxes]))

    def take(self, rows: I64) -> Columns:
        return Columns(self.score[rows], self.position_m[rows], self.sample[rows], self.tokens)


@dataclass(frozen=True, eq=False)
class ClassBoxes:
    """The boxes of one class, sample by sample."""

    boxes: list[Any]
    start: I64
    kept: Columns | None  # None where they have to be read again.


class _Snapshot:
    """It reads all classes at once: objects come from memory fastest in the order of the lists."""

    def __init__(self, owner: EvalBoxes) -> None:
        key = id(owner)
        self._release = weakref.ref(owner, lambda _: _snapshots.pop(key, None))
        self._boxes, self._counts = owner.all, list(map(len, owner.boxes.values()))
        self._classes: dict[str, ClassBoxes] = {}
        self.kinds = set(map(type, self._boxes))

    @cached_property
    def _labels(self) -> tuple[I32, tuple[str, ...]]:
        return coded([box.detection_name for box in self._boxes])

    @cached_property
    def _columns(self) -> Columns | None:
        centers = [box.translation for box in self._boxes]
        numbers = chain(chain.from_iterable(centers), (b.detection_score for b in self._boxes))
        fixed = {tuple}.issuperset(map(type, centers)) and ATOMS.issuperset(map(type, numbers))
        return Columns.of(self._boxes) if fixed else None

    def of_class(self, name: str) -> ClassBoxes:
        if name not in self._classes:
            label, names = self._labels
            rows = np.flatnonzero(label == positions_in(names, [name])[0])
            self._classes[name] = ClassBoxes(
                [self._boxes[row] for row in rows.tolist()],
                np.searchsorted(rows, starts_of(self._counts)),
                self._columns and self._columns.take(rows),
            )
        return self._classes[name]

    def fits(self, owner: EvalBoxes) -> bool:
        lists = owner.boxes.values()
        return self._counts == list(map(len, lists)) and all(
            map(operator.is_, self._boxes, chain.from_iterable(lists))
        )


def boxes_of_class(owner: EvalBoxes, name: str) -> ClassBoxes:
    if not Watched._exposed and isinstance(owner, EvalBoxes):
        snapshot = _snapshots.get(id(owner))
        if snapshot is None or not snapshot.fits(owner):
            snapshot = _snapshots[id(owner)] = _Snapshot(owner)
            for field in _WATCHED:
                setattr(Watched, field, _Tripwire(field))
        if all(map(_is_watched, snapshot.kinds)):
            return snapshot.of_class(name)
    lists = [[box for box in boxes if box.detection_name == name] for boxes in owner.boxes.values()]
    return ClassBoxes(list(chain.from_iterable(lists)), starts_of(list(map(len, lists))), None)


def _is_watched(kind: type) -> bool:
    """Not if it is another's class, or a subclass that computes a field."""
    return issubclass(kind, Watched) and all(
        inspect.getattr_static(kind, name, None) is inspect.getattr_static(Watched, name, None)
        for name in (*_WATCHED, "__dict__", "__getattribute__")
    )
