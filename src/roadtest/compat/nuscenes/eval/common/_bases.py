"""What the two tasks' configurations and curves share."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar

import numpy as np

from roadtest.base.arrays import F64
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.eval.common.data_classes import MetricData
from roadtest.compat.nuscenes.eval.common.utils import center_distance

_Self = TypeVar("_Self", bound="Settings")


class Settings:
    _keys: ClassVar[tuple[str, ...]]  # In the order of the constructor's arguments.
    dist_fcn: str

    def __eq__(self, other: object) -> bool:
        return _same_content(self, other)

    def serialize(self) -> dict[str, Any]:
        return {key: getattr(self, key) for key in self._keys}

    @classmethod
    def deserialize(cls: type[_Self], content: Mapping[str, Any]) -> _Self:
        return cls(*(content[key] for key in cls._keys))

    @property
    def dist_fcn_callable(self) -> Callable[[Any, Any], float]:
        if self.dist_fcn != "center_distance":
            raise UsageError(f"dist_fcn is {self.dist_fcn!r}. Give 'center_distance'.")
        return center_distance


class RecallCurves(MetricData):
    recall: F64
    confidence: F64

    def __eq__(self, other: object) -> bool:
        return _same_content(self, other)

    @property
    def max_recall_ind(self) -> int:
        """The last point that the predictions reach."""
        return int(np.flatnonzero(self.confidence).max(initial=0))

    @property
    def max_recall(self) -> float:
        reached: float = self.recall[self.max_recall_ind]
        return reached


def _same_content(ours: Any, theirs: object) -> bool:
    """Whether each attribute that `ours` serializes has an equal in `theirs`."""
    return all(
        hasattr(theirs, key) and np.array_equal(getattr(ours, key), getattr(theirs, key))
        for key in ours.serialize()
    )


def is_center_distance(function: object) -> bool:
    """Ours, or that of a real devkit in the same process. A wrapper around either is not."""
    code = getattr(function, "__code__", None)
    return function is center_distance or (
        getattr(code, "co_name", None) == "center_distance"
        and getattr(function, "__module__", None) == "nuscenes.eval.common.utils"
    )
