"""The map of one place."""

from __future__ import annotations

from dataclasses import dataclass

from roadtest.base.arrays import F64, I64


@dataclass(frozen=True, eq=False)
class RoadMap:
    """L paths in the map frame: lanes, bike lanes, parking strips and walkways."""

    name: str
    kinds: tuple[str, ...]  # (L,)
    width_m: F64  # (L,)
    point_start: I64  # (L + 1,)
    points_m: F64  # (P, 2) centre lines, in the direction of travel

    def center_line(self, path: int) -> F64:
        return self.points_m[self.point_start[path] : self.point_start[path + 1]]
