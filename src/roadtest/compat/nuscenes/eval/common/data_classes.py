"""Boxes as Python objects, grouped by sample."""

from __future__ import annotations

import abc
import copy
import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from roadtest.base.collector import uncollected
from roadtest.compat.errors import UsageError

EvalBoxType = Any
_Self = TypeVar("_Self", bound="EvalBoxes")
_LENGTHS = {"translation": 3, "size": 3, "rotation": 4, "velocity": 2, "ego_translation": 3}
ATOMS = frozenset([str, int, float, bool, type(None), np.float64, np.float32])  # Cannot change.


class EvalBox(abc.ABC):
    """A true or predicted box in the global frame. `size` is width, length, height."""

    def __init__(
        self,
        sample_token: str = "",
        translation: Sequence[float] = (0, 0, 0),
        size: Sequence[float] = (0, 0, 0),
        rotation: Sequence[float] = (0, 0, 0, 0),
        velocity: Sequence[float] = (0, 0),
        ego_translation: Sequence[float] = (0, 0, 0),
        num_pts: int = -1,
    ) -> None:
        self.sample_token = sample_token
        self.translation = translation
        self.size = size
        self.rotation = rotation
        self.velocity = velocity
        self.ego_translation = ego_translation
        self.num_pts = num_pts
        if not isinstance(sample_token, str):
            raise UsageError(f"sample_token is {sample_token!r}. Give the sample's token as text.")
        if not (
            len(translation) == len(size) == len(ego_translation) == 3
            and len(rotation) == 4
            and len(velocity) == 2
        ) or any(map(math.isnan, (*translation, *size, *rotation, *ego_translation))):
            raise _bad_vector(self)

    @property
    def ego_dist(self) -> float:
        """Metres from the ego vehicle, on the ground."""
        x, y = self.ego_translation[0], self.ego_translation[1]
        return math.sqrt(x * x + y * y)

    def __repr__(self) -> str:
        return str(self.serialize())

    @abc.abstractmethod
    def serialize(self) -> dict[str, Any]: ...

    @classmethod
    @abc.abstractmethod
    def deserialize(cls, content: Mapping[str, Any]) -> Any: ...


FIELDS = vars(EvalBox)["__dict__"]  # Reaches a box's own dict without `Watched` taking note.


def _bad_vector(box: EvalBox) -> UsageError:
    name = next(
        name
        for name, length in _LENGTHS.items()
        if len(getattr(box, name)) != length
        or (name != "velocity" and any(map(math.isnan, getattr(box, name))))
    )
    return UsageError(
        f"{name} is {getattr(box, name)}. Give {_LENGTHS[name]} numbers; only velocity may be NaN."
    )


class _TaskBox(EvalBox):
    """A box with three more fields, which a task names."""

    _task_fields: ClassVar[tuple[str, str, str]]

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _TaskBox) or other._task_fields != self._task_fields:
            return NotImplemented
        ours, theirs = _TaskBox.serialize(self), _TaskBox.serialize(other)
        return all(
            np.array_equal(value, theirs[name], equal_nan=name == "velocity")
            for name, value in ours.items()
        )

    def serialize(self) -> dict[str, Any]:
        names = ("sample_token", *_LENGTHS, "num_pts", *self._task_fields)
        return {name: getattr(self, name) for name in names}

    @classmethod
    def _from_content(cls, content: Mapping[str, Any], **task_fields: Any) -> Any:
        return cls(
            sample_token=shared(content["sample_token"]),
            translation=tuple(content["translation"]),
            size=tuple(content["size"]),
            rotation=tuple(content["rotation"]),
            velocity=tuple(content["velocity"]),
            ego_translation=tuple(content.get("ego_translation", (0.0, 0.0, 0.0))),
            num_pts=int(content.get("num_pts", -1)),
            **task_fields,
        )


class EvalBoxes:
    """A list of boxes for each sample token."""

    def __init__(self) -> None:
        self.boxes: dict[str, list[EvalBoxType]] = defaultdict(list)

    def __repr__(self) -> str:
        return f"EvalBoxes with {len(self.all)} boxes across {len(self)} samples"

    def __getitem__(self, item: str) -> list[EvalBoxType]:
        return self.boxes[item]

    def __eq__(self, other: object) -> bool:
        return bool(self.boxes == getattr(other, "boxes", None))

    def __len__(self) -> int:
        return len(self.boxes)

    def __deepcopy__(self: _Self, memo: dict[int, Any]) -> _Self:
        twin = memo[id(self)] = copy.copy(self)
        with uncollected():
            every = self.all
            plain = set(filter(_copies_plainly, set(map(type, every))))
            for box in every:
                if type(box) in plain and id(box) not in memo:
                    _copy_box(box, memo)
            twin.__dict__ = copy.deepcopy(vars(self), memo)
        return twin

    @property
    def all(self) -> list[EvalBoxType]:
        return list(itertools.chain.from_iterable(self.boxes.values()))

    @property
    def sample_tokens(self) -> list[str]:
        return list(self.boxes)

    def add_boxes(self, sample_token: str, boxes: Iterable[EvalBoxType]) -> None:
        self.boxes[sample_token] += boxes

    def serialize(self) -> dict[str, list[dict[str, Any]]]:
        return {token: [box.serialize() for box in self[token]] for token in self.boxes}

    @classmethod
    def deserialize(
        cls: type[_Self], content: Mapping[str, Iterable[Mapping[str, Any]]], box_cls: Any
    ) -> _Self:
        made = cls()
        with uncollected():
            for token in content:
                made.add_boxes(token, list(map(box_cls.deserialize, content[token])))
        return made


class MetricData(abc.ABC):
    """The curves of one class."""

    @abc.abstractmethod
    def serialize(self) -> dict[str, Any]: ...

    @classmethod
    @abc.abstractmethod
    def deserialize(cls, content: Mapping[str, Any]) -> Any: ...


def shared(name: Any) -> Any:
    """One string for all boxes with this name, so that a pass over them stays in the cache."""
    return sys.intern(name) if type(name) is str else name


def _copies_plainly(kind: type) -> bool:
    """Whether all of such a box is in its `__dict__`, and it has no way of copying of its own."""
    hooks = ("__deepcopy__", "__getstate__", "__setstate__", "__reduce__", "__reduce_ex__")
    own = [vars(base) for base in kind.__mro__[:-1]]
    return issubclass(kind, EvalBox) and not any(
        names.get(hook) for names in own for hook in (*hooks, "__slots__")
    )


def _copy_box(box: EvalBox, memo: dict[int, Any]) -> None:
    """`copy.deepcopy`, which would visit each number and take ten times as long."""
    twin = memo[id(box)] = object.__new__(type(box))
    fields = {
        name: value
        if (kind := type(value)) in ATOMS or (kind is tuple and ATOMS.issuperset(map(type, value)))
        else copy.deepcopy(value, memo)
        for name, value in FIELDS.__get__(box).items()
    }
    FIELDS.__set__(twin, fields)
