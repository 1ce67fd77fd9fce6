"""Work on a map that is done once, and forgotten with the map."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import TypeVar

from roadtest.model.road_map import RoadMap

T = TypeVar("T")


def once_per_map(work: Callable[[RoadMap], T]) -> Callable[[RoadMap], T]:
    """The result may be the map itself, but must not hold it."""
    known: weakref.WeakKeyDictionary[RoadMap, T] = weakref.WeakKeyDictionary()
    unchanged: weakref.WeakSet[RoadMap] = weakref.WeakSet()

    @functools.wraps(work)
    def remembered(road_map: RoadMap) -> T:
        if road_map in unchanged:
            return road_map  # type: ignore[return-value]
        if road_map in known:
            return known[road_map]
        result = work(road_map)
        if result is road_map:
            unchanged.add(road_map)
            return result
        return known.setdefault(road_map, result)

    return remembered
