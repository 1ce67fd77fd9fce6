"""The routes that the ego could take, as V-Max reads them beside a `tf.Example`."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, Array

PATHS, POINTS = 10, 300  # A point every metre.
_START_WITHIN_M = (2.5, 5.0)
_LEAST_ALIGNMENT = 0.5
_DEPTH = 11  # Lanes, and more where they are too short to hold the logged drive.
_MOST_DEPTH, _MOST_OPEN = 100, 64


@dataclass(frozen=True, eq=False)
class Lanes:
    points_m: F64  # (P, 3) at most about a metre apart
    direction: F64  # (P, 3)
    rows: Mapping[str, slice]
    exits: Mapping[str, Sequence[str]]


@dataclass(frozen=True, eq=False)
class _Route:
    lanes: tuple[str, ...]
    first_point: int
    length_m: float
    gap_m: F64  # To each place of the drive.
    cost_m: float


def route_paths(lanes: Lanes, drive: F64) -> dict[str, Array]:
    """The routes nearest to (n, 3) logged poses, best first."""
    arrays: dict[str, Array] = {
        "xyz": np.full((PATHS, POINTS, 3), -1.0),
        "arc_length": np.full((PATHS, POINTS), -1.0),
        "id": np.full((PATHS, POINTS), -1),
        "valid": np.zeros((PATHS, POINTS), np.bool_),
        "on_route": np.zeros(PATHS, np.bool_),
    }
    paths: list[F64] = []
    for route in sorted(_routes(lanes, drive), key=lambda route: route.cost_m):
        path_m = _path(lanes, route)
        if len(paths) < PATHS and not any(np.array_equal(path_m, other) for other in paths):
            paths.append(path_m)
        if len(paths) == PATHS:
            break
    driven = np.linalg.norm(paths[0][:, :2] - drive[-1, :2], axis=1).argmin() + 1 if paths else 0
    for row, path_m in enumerate(paths):
        count = len(path_m)
        arrays["xyz"][row, :count], arrays["arc_length"][row, :count] = path_m, np.arange(count)
        arrays["id"][row, :count], arrays["valid"][row, :count] = row, True
        same = count >= driven and np.abs(path_m[:driven] - paths[0][:driven]).max() < 1e-3
        arrays["on_route"][row] = same
    return arrays


def _routes(lanes: Lanes, drive: F64) -> list[_Route]:
    driven_m = _stations(drive)[-1]

    @functools.cache
    def measured(first: int, end: int) -> tuple[float, F64]:
        points_m = lanes.points_m[first:end]
        x, y = drive[:, :1] - points_m[:, 0], drive[:, 1:2] - points_m[:, 1]
        return _stations(points_m)[-1], np.sqrt((x * x + y * y).min(axis=1))

    def extended(route: _Route, lane: str, first: int) -> _Route:
        length_m, gap_m = measured(first, lanes.rows[lane].stop)
        gap_m = np.minimum(route.gap_m, gap_m)
        lengthened_m = route.length_m + length_m
        return _Route((*route.lanes, lane), route.first_point, lengthened_m, gap_m, gap_m.sum())

    far_m = np.full(len(drive), np.inf)
    growing = [
        extended(_Route((), point, 0.0, far_m, np.inf), lane, point)
        for lane, point in _starts(lanes, drive[0])
    ]
    done = []
    for depth in range(1, _MOST_DEPTH + 1):
        longer = []
        for route in sorted(growing, key=lambda route: route.cost_m)[:_MOST_OPEN]:
            exits = [lane for lane in lanes.exits[route.lanes[-1]] if lane not in route.lanes]
            enough = depth == _MOST_DEPTH or (depth >= _DEPTH and route.length_m > driven_m)
            if enough or not exits or route.length_m >= POINTS:
                done.append(route)
            else:
                longer += [extended(route, lane, lanes.rows[lane].start) for lane in exits]
        growing = longer
    return done


def _starts(lanes: Lanes, pose: F64) -> list[tuple[str, int]]:
    """The lanes that run the ego's way beside it, and the nearest point of each."""
    gap_m = np.hypot(lanes.points_m[:, 0] - pose[0], lanes.points_m[:, 1] - pose[1])
    along = lanes.direction[:, 0] * np.cos(pose[2]) + lanes.direction[:, 1] * np.sin(pose[2])
    nearest = [(lane, rows.start + int(gap_m[rows].argmin())) for lane, rows in lanes.rows.items()]
    aligned = [(lane, point) for lane, point in nearest if along[point] > _LEAST_ALIGNMENT]
    for within_m in _START_WITHIN_M:
        if found := [(lane, point) for lane, point in aligned if gap_m[point] < within_m]:
            return found
    return []


def _path(lanes: Lanes, route: _Route) -> F64:
    rows = [lanes.rows[lane] for lane in route.lanes]
    rows[0] = slice(route.first_point, rows[0].stop)
    points_m = np.concatenate([lanes.points_m[some] for some in rows])
    station_m = _stations(points_m)
    wanted_m = np.arange(min(int(station_m[-1] + 1e-6) + 1, POINTS))
    return np.column_stack([np.interp(wanted_m, station_m, axis) for axis in points_m.T])


def _stations(points_m: F64) -> F64:
    step_m = points_m[1:] - points_m[:-1]
    return np.append(0.0, np.hypot(step_m[:, 0], step_m[:, 1]).cumsum())
