"""Searching a graph of lanes or blocks in the order in which nuPlan and PDM-Closed do."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple


class Level(NamedTuple):
    rows: list[int]  # In the order in which each is first queued.
    last: int  # The last to be queued.
    parent: dict[int, int]  # Of each, the last to queue it.


def levels(start: int, onward: Callable[[int], Iterable[int]]) -> Iterator[Level]:
    """Breadth first, until nothing is left. A level is made only when it is asked for.

    The official queue holds a row once for each way to it, and so can grow without bound. Two
    orders of each level, by first and by last appearance, stand for it.
    """
    by_first, by_last, parent = [start], [start], {start: start}
    while by_first:
        yield Level(by_first, by_last[-1], parent)
        ahead = {at: list(onward(at)) for at in by_first}
        queued = [(row, at) for at in by_last for row in ahead[at]]
        parent = dict(queued)
        by_first = list(dict.fromkeys(row for rows in ahead.values() for row in rows))
        by_last = list(dict.fromkeys(row for row, _ in reversed(queued)))[::-1]


def way_to(end: int, parent: Mapping[int, int]) -> list[int]:
    """From the start, which is its own parent."""
    way = [end]
    while parent[way[-1]] != way[-1]:
        way.append(parent[way[-1]])
    return way[::-1]
