"""Who comes to the crossing, when, and in what mood."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from roadtest.base.arrays import Array
from roadtest.synth.mixed import ways
from roadtest.synth.mixed.ways import WAYS_PER_ARM

User = Any  # One record of `arrivals`.

RATE_HZ = 30


class _Sort(NamedTuple):
    per_s: float  # On each arm. Those that find no room stay away.
    size_lwh_m: tuple[float, float, float]
    speeds_mps: tuple[float, float]
    acceleration_mps2: float
    least_gap_m: float
    headway_s: float
    ways: dict[int, float]  # The share that takes each.


_AHEAD = {ways.MIDDLE_LANE: 0.5, ways.OUTER_LANE: 0.27}
_IN_LANES = {ways.TURN_LEFT: 0.15, **_AHEAD, ways.TURN_RIGHT: 0.08}
_HOOKS = {ways.FIRST_HOOK: 0.08}
_RIDING = {ways.OUTER_LANE: 0.86, ways.TURN_RIGHT: 0.06, **_HOOKS}
_WALKING = {ways.FIRST_WALK: 0.5, ways.FIRST_WALK + 1: 0.5}
_SORTS = {
    "car": _Sort(0.16, (4.55, 1.82, 1.55), (9.5, 13.0), 1.8, 2.0, 0.9, _IN_LANES),
    "truck": _Sort(0.01, (6.8, 2.25, 2.8), (9.0, 11.5), 1.2, 2.3, 1.3, {ways.MIDDLE_LANE: 1}),
    "bus": _Sort(0.005, (11.0, 2.45, 3.2), (9.0, 11.0), 1.1, 2.5, 1.3, {ways.MIDDLE_LANE: 1}),
    "motorcycle": _Sort(0.29, (1.85, 0.7, 1.5), (10.5, 15.5), 2.5, 0.7, 0.6, _RIDING),
    "bicycle": _Sort(0.01, (1.7, 0.55, 1.6), (4.0, 5.5), 1.1, 0.7, 0.6, {ways.OUTER_LANE: 1}),
    "pedestrian": _Sort(0.045, (0.55, 0.55, 1.7), (1.3, 1.7), 1.2, 0.45, 0.4, _WALKING),
}
LABELS = tuple(_SORTS)
CAR, TRUCK, BUS, MOTORCYCLE, BICYCLE, PEDESTRIAN = range(6)

_WHOLE = "label way arrival roams held stuck touched"
_TRAITS = "length_m width_m height_m wanted_mps acceleration_mps2 least_gap_m headway_s"
_HABITS = "home_m wander_m wander_rad clearance_m"
_STATE = "station_m left_m aim_m slant_rad speed_mps push_mps2 wish_mps2 x y yaw_rad vx vy cos sin"
_USER = np.dtype(
    [(name, np.int64) for name in _WHOLE.split()]
    + [(name, np.float64) for name in f"{_TRAITS} {_HABITS} {_STATE}".split()]
)


def arrivals(seed: int, frames: int, density: float, disciplined: bool) -> Array:
    """A record for each road user, in order of arrival. More frames only add to the end."""
    sorts = list(_SORTS.values())
    if disciplined:  # Motorcycles take a car's place in a lane, so there is room for fewer.
        sorts[CAR] = sorts[CAR]._replace(per_s=0.1)
        sorts[MOTORCYCLE] = sorts[MOTORCYCLE]._replace(per_s=0.12, ways=_IN_LANES, least_gap_m=1.5)
    sort, way, per_s = np.array(
        [
            (index, arm * WAYS_PER_ARM + way, density * one.per_s * share)
            for index, one in enumerate(sorts)
            for way, share in one.ways.items()
            for arm in range(4)
        ]
    ).T
    # Only plain uniform numbers are sure to be the same in every version of NumPy.
    draws = np.random.default_rng(seed).random((frames, 9))
    choice = np.searchsorted(np.cumsum(per_s) / RATE_HZ, draws[:, 0])
    arrival = np.flatnonzero(choice < len(per_s))
    length, width, haste, vigour, home, wander, phase, nerve = draws[arrival, 1:].T
    users = np.zeros(len(arrival), _USER).view(np.recarray)
    users.arrival = arrival
    sort, users.way = sort[choice[arrival]].astype(np.int64), way[choice[arrival]]
    users.label = sort
    size_m, speeds_mps, acceleration_mps2, least_gap_m, headway_s = (
        np.array(column)[sort] for column in list(zip(*sorts))[1:-1]
    )
    users.length_m = np.round(size_m[:, 0] * (0.92 + 0.16 * length), 2)
    users.width_m = np.round(size_m[:, 1] * (0.95 + 0.1 * width), 2)
    users.height_m = size_m[:, 2]
    users.wanted_mps = speeds_mps[:, 0] + haste * (speeds_mps[:, 1] - speeds_mps[:, 0])
    users.acceleration_mps2 = acceleration_mps2 * (0.85 + 0.3 * vigour)
    users.least_gap_m, users.headway_s = least_gap_m, headway_s * (1.15 - 0.3 * vigour)
    users.clearance_m, users.wander_rad = 0.2 + 0.25 * nerve, 6.3 * phase

    spread = 0.3 if disciplined else 1.0
    users.home_m, users.wander_m = spread * 0.6 * (home - 0.5), spread * (0.05 + 0.1 * wander)
    users.home_m[sort == BICYCLE] = -1.6
    walks, rides = sort == PEDESTRIAN, (sort == MOTORCYCLE) & (not disciplined)
    users.home_m[walks] = -1.5 + home[walks]
    users.clearance_m[walks] = 0.15
    for arm in range(4):  # The box fills from its far side.
        hooks = np.flatnonzero(users.way == arm * WAYS_PER_ARM + ways.FIRST_HOOK)
        users.way[hooks] += ~np.arange(len(hooks)) % (ways.FIRST_WALK - ways.FIRST_HOOK)
    place = users.way % WAYS_PER_ARM
    for chosen, right_m, span_m in [
        (place == ways.OUTER_LANE, -1.4, 6.0),
        (place == ways.TURN_RIGHT, -1.4, 1.8),
        (place >= ways.FIRST_HOOK, 0.0, 1.5),
    ]:
        users.home_m[rides & chosen] = right_m + span_m * home[rides & chosen]
    users.wander_m[rides] *= 2
    users.roams = rides | walks
    return users
