"""A seeded town: one map and its traffic, from which every format is written.

Streets form a grid. Traffic keeps right and circles its own block, at one speed per path, so that
nothing ever collides.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, Array, starts_of
from roadtest.formats.tracks.classes import kinds_of
from roadtest.geometry.shapes import Shapes
from roadtest.model.recording import Recording
from roadtest.model.resampling import STEP_US
from roadtest.model.road_map import Layer, RoadMap

SIZES_LWH_M = {
    "car": (4.6, 1.9, 1.7),
    "truck": (6.9, 2.4, 2.8),
    "bus": (11.0, 2.8, 3.4),
    "trailer": (10.0, 2.4, 3.6),
    "construction_vehicle": (6.4, 2.4, 3.1),
    "pedestrian": (0.7, 0.65, 1.75),
    "motorcycle": (2.1, 0.8, 1.5),
    "bicycle": (1.7, 0.6, 1.3),
    "traffic_cone": (0.4, 0.4, 1.0),
    "barrier": (0.5, 2.3, 1.0),
}
_BLOCK_M, _BLOCKS = 80.0, 3
_CORNER_M, _CORNER_POINTS, _HALF_ROAD_M = 16.0, 13, 8.25
_ORIGIN_M, _TURN_RAD = (600.0, 1200.0), 0.4  # Off the axes, or a wrong frame would not show.
_START_US = 1_700_000_000_000_000


@dataclass(frozen=True)
class _PathKind:
    inset_m: float  # From the middle of the street.
    width_m: float
    speeds_mps: tuple[float, float]
    users: dict[str, int]


_PATH_KINDS = {
    "lane": _PathKind(1.75, 3.5, (5, 9), {"car": 5, "truck": 1, "bus": 1, "motorcycle": 1}),
    "bike_lane": _PathKind(4.5, 1.5, (3, 5), {"bicycle": 3}),
    "parking": _PathKind(
        7.0,
        2.5,
        (0, 0),
        {
            "car": 6,
            "truck": 1,
            "trailer": 1,
            "construction_vehicle": 1,
            "traffic_cone": 5,
            "barrier": 4,
        },
    ),
    "walkway": _PathKind(10.0, 2.5, (1, 1.6), {"pedestrian": 12}),
}


@dataclass(frozen=True, eq=False)
class Town:
    road_map: RoadMap
    recordings: tuple[Recording, ...]


def make_town(seed: int = 0, scenes: int = 4, seconds: int = 20) -> Town:
    random = np.random.default_rng(seed)
    return Town(_road_map(), tuple(_traffic(scene, seconds, random) for scene in range(scenes)))


def _block_centers() -> list[complex]:
    return [_BLOCK_M * complex(*place) for place in itertools.product(range(_BLOCKS), repeat=2)]


def _on_map(points: Array) -> F64:
    placed = points * np.exp(1j * _TURN_RAD) + complex(*_ORIGIN_M)
    return np.column_stack([placed.real, placed.imag])


def _road_map() -> RoadMap:
    """Each block's lane is a corner and a straight, four times over, in the order of driving."""
    lane, nothing = _PATH_KINDS["lane"], np.empty(0, complex)
    outer, middle, inner = (_loop(lane.inset_m + side * lane.width_m / 2) for side in (-1, 0, 1))
    areas = []
    for block, quarter in itertools.product(_block_centers(), range(4)):
        first, last = quarter * _CORNER_POINTS, (quarter + 1) * _CORNER_POINTS - 1
        for layer, part in [
            (Layer.CONNECTOR, slice(first, last + 1)),
            (Layer.LANE, slice(last, last + 2)),
        ]:
            areas.append(
                (layer, block + np.append(outer[part], inner[part][::-1]), block + middle[part])
            )
    square = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j])
    street = (
        square.real * (_BLOCK_M / 2 - _CORNER_M) + 1j * square.imag * _HALF_ROAD_M + _BLOCK_M / 2
    )
    for column, row in itertools.product(range(_BLOCKS + 1), repeat=2):
        crossing = _BLOCK_M * complex(column - 0.5, row - 0.5)
        areas.append((Layer.INTERSECTION, crossing + _CORNER_M * square, nothing))
        onward = [turn for turn, at in [(1, column), (1j, row)] if at < _BLOCKS]
        areas += [(Layer.ROAD, crossing + street * turn, nothing) for turn in onward]
    return RoadMap(
        name="town",
        ids=[str(number) for number in range(len(areas))],
        layer=np.array([layer for layer, _, _ in areas], np.uint8),
        areas=Shapes.of_chains([_on_map(np.append(ring, ring[0])) for _, ring, _ in areas]),
        center_lines=Shapes.of_chains([_on_map(line) for _, _, line in areas]),
        speed_limit_mps=np.array(
            [lane.speeds_mps[1] if len(line) else np.nan for _, _, line in areas]
        ),
    )


def _loop(inset_m: float) -> Array:
    """A closed square with round corners, clockwise, as x + iy."""
    center = (_BLOCK_M / 2 - _CORNER_M) * (1 + 1j)
    corner = center + (_CORNER_M - inset_m) * np.exp(1j * np.linspace(np.pi / 2, 0, _CORNER_POINTS))
    return np.concatenate([*(corner * (-1j) ** quarter for quarter in range(4)), corner[:1]])


def _traffic(scene: int, seconds: int, random: np.random.Generator) -> Recording:
    elapsed_us = np.arange(0, seconds * 1_000_000, STEP_US)
    labels: list[str] = []
    states, egos = [], []
    for block, kind in itertools.product(_block_centers(), _PATH_KINDS):
        users = [label for label, count in _PATH_KINDS[kind].users.items() for _ in range(count)]
        users = [users[index] for index in random.permutation(len(users))]
        if kind == "lane":
            egos.append(len(labels) + users.index("car"))
        labels += users
        speed_mps = random.uniform(*_PATH_KINDS[kind].speeds_mps)
        share = (
            np.arange(len(users)) + random.uniform(0, 0.25, len(users)) + random.random()
        ) / len(users)
        loop_m = _on_map(_loop(_PATH_KINDS[kind].inset_m) + block)
        states.append(_along(loop_m, share, speed_mps, elapsed_us / 1e6))
    position_m, yaw_rad, velocity_mps = (np.concatenate(column) for column in zip(*states))
    sizes_m = np.array([SIZES_LWH_M[label] for label in labels])
    return Recording(
        name=f"town-{scene:04d}",
        ids=[str(track) for track in range(len(labels))],
        labels=tuple(labels),
        kind=kinds_of(labels),
        size_lwh_m=sizes_m * random.uniform(0.92, 1.08, sizes_m.shape),
        ego_track=egos[(len(egos) // 2 + scene) % len(egos)],
        track_start=starts_of([len(elapsed_us)] * len(labels)),
        frame_us=_START_US + scene * 3_600_000_000 + elapsed_us,
        frame=np.tile(np.arange(len(elapsed_us)), len(labels)),
        position_m=position_m,
        yaw_rad=yaw_rad,
        velocity_mps=velocity_mps,
    )


def _along(loop_m: F64, share: F64, speed_mps: float, time_s: F64) -> tuple[F64, F64, F64]:
    """The states of users that start at these shares of a loop, one user after another."""
    station_m = np.append(0, np.cumsum(np.hypot(*np.diff(loop_m, axis=0).T)))

    def at(distance_m: F64) -> F64:
        return np.column_stack(
            [np.interp(distance_m % station_m[-1], station_m, axis) for axis in loop_m.T]
        )

    travelled_m = (share[:, None] * station_m[-1] + speed_mps * time_s).ravel()
    ahead_m = (
        at(travelled_m + 2) - at(travelled_m - 2)
    ) / 4  # Wide, so that headings turn smoothly.
    return at(travelled_m), np.arctan2(ahead_m[:, 1], ahead_m[:, 0]), speed_mps * ahead_m
