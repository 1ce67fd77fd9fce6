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
from itertools import chain
from typing import Any, ClassVar

import numpy as np

from roadtest.base.arrays import F64, I32, I64, coded, starts_of
from roadtest.compat.nuscenes.eval.common._objects import vectors
from roadtest.compat.nuscenes.eval.common.data_classes import ATOMS, FIELDS, EvalBoxes, _TaskBox
from roadtest.kernels.matching import rank_by_score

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
class Ranking:
    """N boxes, best first."""

    order: I64
    score: F64
    position_m: F64  # (N, 2)
    sample: I32  # Into `tokens`: the box's own, whichever list it is in.
    tokens: tuple[str, ...]


class ClassBoxes:
    """The boxes of one class, sample by sample."""

    def __init__(self, owner: EvalBoxes, name: str) -> None:
        lists = [[b for b in boxes if b.detection_name == name] for boxes in owner.boxes.values()]
        self.boxes = list(chain.from_iterable(lists))
        self.start = starts_of(list(map(len, lists)))
        self._ranking: Ranking | None = None

    def ranking(self) -> Ranking:
        if self._ranking:
            return self._ranking
        scores = [box.detection_score for box in self.boxes]
        centers = [box.translation for box in self.boxes]
        sample, tokens = coded([box.sample_token for box in self.boxes])
        score = np.array(scores, np.float64)
        order = rank_by_score(score)
        ranking = Ranking(
            order, score[order], vectors(centers, 3)[order, :2], sample[order], tokens
        )
        if {tuple}.issuperset(map(type, centers)) and ATOMS.issuperset(
            map(type, chain(scores, chain.from_iterable(centers)))
        ):
            self._ranking = ranking
        return ranking


class _Snapshot:
    def __init__(self, owner: EvalBoxes) -> None:
        key = id(owner)
        self._release = weakref.ref(owner, lambda _: _snapshots.pop(key, None))
        self._boxes, self._counts = owner.all, list(map(len, owner.boxes.values()))
        self.kinds = set(map(type, self._boxes))
        self.classes: dict[str, ClassBoxes] = {}

    def fits(self, owner: EvalBoxes) -> bool:
        lists = owner.boxes.values()
        return self._counts == list(map(len, lists)) and all(
            map(operator.is_, self._boxes, chain.from_iterable(lists))
        )


def boxes_of_class(owner: EvalBoxes, name: str) -> ClassBoxes:
    if Watched._exposed or not isinstance(owner, EvalBoxes):
        return ClassBoxes(owner, name)
    snapshot = _snapshots.get(id(owner))
    if snapshot is None or not snapshot.fits(owner):
        snapshot = _snapshots[id(owner)] = _Snapshot(owner)
        for field in _WATCHED:
            setattr(Watched, field, _Tripwire(field))
    if not all(map(_is_watched, snapshot.kinds)):
        return ClassBoxes(owner, name)
    if name not in snapshot.classes:
        snapshot.classes[name] = ClassBoxes(owner, name)
    return snapshot.classes[name]


def _is_watched(kind: type) -> bool:
    """Not if it is another's class, or a subclass that computes a field."""
    return issubclass(kind, Watched) and all(
        inspect.getattr_static(kind, name, None) is inspect.getattr_static(Watched, name, None)
        for name in (*_WATCHED, "__dict__", "__getattribute__")
    )
