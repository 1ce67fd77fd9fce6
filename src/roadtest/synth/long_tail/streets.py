"""One scene: two streets that cross, with buildings, traffic and what stands about."""

from __future__ import annotations

import cmath
import math
from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.kernels.rectangles import Rectangle, meeting
from roadtest.model.taxonomy import LT3D
from roadtest.synth.lidar import Solids
from roadtest.synth.long_tail.kinds import BUILDING, KINDS, TAIL_POWER, Build, Zone

_LANE_M, _KERB_M, _WALK_M, _YARD_M = 3.5, 2.6, 3.5, 14.0
_REACH_M, _GAP_M = 58.0, 0.15
_GROUPS, _TRIES = 110, 12
_EGO_LWH_M = np.array([6.0, 2.2, 0.0])
_FILL = 0.95  # Labels are drawn a little wider than the thing.


@dataclass(frozen=True, eq=False)
class Scene:
    """N things at time 0, the first being the ego vehicle. Each keeps its velocity."""

    names: list[str]
    pose: F64  # (N, 3) x, y and yaw
    size_lwh_m: F64  # (N, 3)
    velocity_mps: F64  # (N, 2)
    solids: Solids
    owner: I64  # Of each solid.

    def poses_at(self, time_s: float) -> F64:
        return self.pose + time_s * np.pad(self.velocity_mps, ((0, 0), (0, 1)))

    def solids_at(self, time_s: float) -> Solids:
        moved_m = (self.poses_at(time_s) - self.pose)[self.owner]
        return Solids(**{**vars(self.solids), "center_m": self.solids.center_m + moved_m})


@dataclass(frozen=True)
class _Street:
    origin: complex
    along: complex  # Of length 1.
    lanes: int  # Each way.

    @property
    def half_m(self) -> float:
        return self.lanes * _LANE_M + _KERB_M

    def at(self, along_m: float, left_m: float) -> complex:
        return self.origin + self.along * complex(along_m, left_m)

    def aside_m(self, place: complex) -> float:
        return abs(((place - self.origin) / self.along).imag)


class _Plan:
    """Things are added where they meet no other during the scene."""

    def __init__(self, random: np.random.Generator, duration_s: float) -> None:
        self.random, self._duration_s = random, duration_s
        self._things: list[tuple[str, complex, float, F64, complex]] = []
        self._solids: list[list[float]] = []
        self._swept = np.empty((0, 5))

    def size_of(self, build: Build) -> F64:
        whole, each = self.random.normal(), self.random.normal(size=3)
        size_m: F64 = np.exp(build.spread * (0.8 * whole + 0.6 * each)) * build.size_lwh_m
        return size_m

    def add(
        self, name: str, build: Build, size_m: F64, place: complex, yaw_rad: float, speed_mps: float
    ) -> bool:
        ahead, way_m = cmath.rect(1, yaw_rad), speed_mps * self._duration_s
        middle = place + ahead * way_m / 2
        length_m, width_m = (0.6, 0.6) if name == "tree" else size_m[:2]  # Things fit under it.
        halves = (length_m + way_m) / 2 + _GAP_M, width_m / 2 + _GAP_M
        box = Rectangle(middle.real, middle.imag, ahead.real, ahead.imag, *halves)
        if meeting(box, self._swept[:, :3], self._swept[:, 3:].copy()).any():
            return False
        swept = [middle.real, middle.imag, yaw_rad, length_m + way_m, width_m]
        self._swept = np.vstack([self._swept, swept])
        intensity = self.random.lognormal(3, 0.7)
        for part in build.parts:
            center = place + ahead * _FILL * size_m[0] * ((part.rear + part.front) / 2 - 0.5)
            half_m = (
                _FILL * size_m / 2 * [part.front - part.rear, part.width, part.top - part.bottom]
            )
            up_m = _FILL * size_m[2] * (part.bottom + part.top) / 2
            place_m = [center.real, center.imag, up_m]
            self._solids.append(
                [*place_m, *half_m, yaw_rad, part.round, intensity, len(self._things)]
            )
        self._things.append((name, place, yaw_rad, size_m, ahead * speed_mps))
        return True

    def scene(self) -> Scene:
        names, place, yaw_rad, size_m, velocity = map(np.array, zip(*self._things))
        solids = np.array(self._solids)
        return Scene(
            names.tolist(),
            np.column_stack([place.real, place.imag, yaw_rad]),
            size_m,
            np.column_stack([velocity.real, velocity.imag]),
            Solids(solids[:, :3], solids[:, 3:6], solids[:, 6], solids[:, 7] > 0, solids[:, 8]),
            solids[:, 9].astype(np.int64),
        )


def make_scene(random: np.random.Generator, duration_s: float) -> Scene:
    plan = _Plan(random, duration_s)
    own = _Street(
        complex(*random.uniform(300, 1700, 2)),
        cmath.rect(1, random.uniform(-math.pi, math.pi)),
        int(random.integers(1, 3)),
    )
    turn = cmath.rect(1, random.uniform(1.0, math.pi - 1.0))
    cross = _Street(
        own.at(random.uniform(-45, 45), 0), own.along * turn, int(random.integers(1, 3))
    )
    start, speed_mps = own.at(0, -_LANE_M / 2), max(0.0, random.uniform(-3, 11))
    plan.add(
        "ego", BUILDING._replace(parts=()), _EGO_LWH_M, start, cmath.phase(own.along), speed_mps
    )
    for street, other in ((own, cross), (cross, own)):
        _add_buildings(plan, street, other)
    names = list(KINDS)
    # A row holds (1 + together) / 2 things on average.
    share = np.array([kind.boxes**TAIL_POWER / (1 + kind.together) for kind in KINDS.values()])
    for kind in random.choice(len(names), _GROUPS, p=share / share.sum()):
        for _ in range(_TRIES):
            streets = (own, cross) if random.random() < 0.65 else (cross, own)
            if _add_row(plan, names[kind], *streets):
                break
    return plan.scene()


def _add_buildings(plan: _Plan, street: _Street, other: _Street) -> None:
    for side in (-1, 1):
        for along_m in np.arange(-_REACH_M, _REACH_M, 18.0):
            size_m = plan.size_of(BUILDING)
            back_m = plan.random.choice([0.5, 4.0, _YARD_M, _YARD_M])
            place = street.at(along_m, side * (street.half_m + _WALK_M + back_m + size_m[1] / 2))
            if other.aside_m(place) > other.half_m + _WALK_M + math.hypot(*size_m[:2]) / 2:
                plan.add("building", BUILDING, size_m, place, cmath.phase(street.along), 0.0)


def _add_row(plan: _Plan, name: str, street: _Street, other: _Street) -> bool:
    """Whether its first member found room."""
    random, kind = plan.random, KINDS[name]
    zone, side = kind.zones[random.integers(len(kind.zones))], random.choice([-1, 1])
    place = street.at(random.uniform(-_REACH_M, _REACH_M), side * _aside_m(zone, street, random))
    if zone != "lane" and other.aside_m(place) < other.half_m:
        return False
    row_rad = cmath.phase(-side * street.along) + random.normal(0, 0.04)  # Traffic keeps right.
    row_rad = random.uniform(-math.pi, math.pi) if zone == "yard" else row_rad
    walks = LT3D.parents.get(name) == "pedestrian"
    speed_mps = max(0.0, random.uniform(-3, 5 if name == "bicycle" else 11)) * (zone == "lane")
    yaw_rad = row_rad + math.pi / 2 * (name == "barrier")  # Its long side is its width.
    if walks:
        speed_mps = random.uniform(0.8, 1.6) * (random.random() < 0.7)
        yaw_rad += math.pi * random.integers(2) + random.normal(0, 0.3 if speed_mps else 2)
    for member in range(random.integers(kind.together) + 1):
        build = kind.builds[random.integers(len(kind.builds))]
        size_m = plan.size_of(build)
        if not plan.add(name, build, size_m, place, yaw_rad, speed_mps) and not member:
            return False
        if walks:
            place += cmath.rect(random.uniform(1.0, 1.8), yaw_rad + math.pi / 2)
        else:
            place += cmath.rect(size_m[1] + random.uniform(0.5, 1 if size_m[1] > 1 else 3), row_rad)
    return True


def _aside_m(zone: Zone, street: _Street, random: np.random.Generator) -> float:
    if zone == "lane":
        return float((random.integers(street.lanes) + 0.5) * _LANE_M + random.normal(0, 0.25))
    if zone == "kerb":
        return street.half_m - _KERB_M / 2 + random.normal(0, 0.25)
    if zone == "walk":
        return street.half_m + random.uniform(0.3, _WALK_M)
    return street.half_m + _WALK_M + random.uniform(1, _YARD_M)
