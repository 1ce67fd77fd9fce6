"""A log of road users, grouped by track."""

from __future__ import annotations

from dataclasses import dataclass

from roadtest.base.arrays import F64, I64


@dataclass(frozen=True, eq=False)
class Recording:
    """N states of K tracks in the map frame, in order of time within each track."""

    name: str
    labels: tuple[str, ...]  # (K,)
    size_lwh_m: F64  # (K, 3)
    ego_track: int
    track_start: I64  # (K + 1,)
    time_us: I64  # (N,)
    position_m: F64  # (N, 2)
    yaw_rad: F64  # (N,)
    velocity_mps: F64  # (N, 2)
