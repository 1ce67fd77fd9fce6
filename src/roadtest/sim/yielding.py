"""How hard a vehicle of the sound traffic may accelerate, given the lights and the others.

`boxes` is (A + 1, LOOKS, 6): where each object, and last the ego, is now and is expected to be.
"""

from __future__ import annotations

import math

from roadtest.base.arrays import F64, I64
from roadtest.kernels.gaps import Polygons, point_gap_m
from roadtest.kernels.jit import inlined
from roadtest.kernels.rectangles import Rectangle, holds, meet, seen_from, stored
from roadtest.model.resampling import STEP_S
from roadtest.model.scenario import FIRST_STATIC_KIND, PEDESTRIAN, TWO_WHEELER, VEHICLE
from roadtest.sim.corridors import NO_POLYGON, Course, first_near
from roadtest.sim.idm import Driver, idm_acceleration
from roadtest.sim.itineraries import Itineraries
from roadtest.sim.paths import pose_at

LOOKS, LOOK_STEPS = 6, 5  # Now, and every half second up to 2.5 s.
STATION, SPEED, STATUS = range(3)  # Fields of an object's progress.
# Bolder than logged drivers are, so that it holds one back only when something has changed.
_DRIVER = Driver(
    least_gap_m=0.5, headway_s=0.5, acceleration_mps2=3.0, braking_mps2=6.0, exponent=4
)
_LOOK_S = LOOK_STEPS * STEP_S
_NOISE_M = 0.25  # By which the logged boxes of vehicles may seem to overlap.
_OVERSHOOT_M, _LIGHT_LOOK_S = 1.0, 3.0


@inlined
def course_of(plan: Itineraries, own: int, half_width_m: float) -> Course:
    start, vertices, station_m = plan.paths
    return Course(vertices, station_m, start[own], start[own + 1] - 1, half_width_m)


@inlined
def place_on(course: Course, at_m: float, pose: F64) -> None:
    pose_at(course.points, course.station_m, course.first, course.last, at_m, pose)


@inlined
def _in_the_way_m(
    course: Course, from_m: float, reach_m: float, other: Rectangle, polygons: Polygons, pose: F64
) -> float:
    """How far on the path comes within its half width of a box, or infinity."""
    to_m = min(from_m + reach_m, course.station_m[course.last])
    met, entry_m = first_near(course, from_m, to_m, other, polygons, NO_POLYGON)
    for _ in range(4 if met else 0):  # From the start of the segment, closer and closer.
        place_on(course, entry_m, pose)
        entry_m += max(point_gap_m(other, pose[0], pose[1]) - course.half_width_m, 0.0)
    return entry_m - from_m if met else math.inf


@inlined
def _conflict(
    mine: F64, theirs: F64, kinds: tuple[int, int], half_width_m: float, speed_mps: float
) -> tuple[float, bool]:
    """How far it can go before it meets one that it must yield to, and whether that one crosses.

    It yields to the more vulnerable, and among equals to the one that is there first.
    """
    now = stored(mine[0])
    long_m = now.half_length + speed_mps * _LOOK_S / 2  # No space is left between the looks.
    for look in range(1, LOOKS):
        row, other = mine[look], stored(theirs[look])
        box = Rectangle(row[0], row[1], row[2], row[3], long_m, half_width_m)
        if meet(box, other):
            ahead_m = seen_from(box, other.x, other.y)[0]
            later = ahead_m > seen_from(other, box.x, box.y)[0]
            if not (later if kinds[0] == kinds[1] else kinds[1] != VEHICLE):
                break
            across = abs(box.cos * other.sin - box.sin * other.cos)
            depth_m = other.half_width * across + other.half_length * (1 - across)
            way_m = math.sqrt((box.x - now.x) ** 2 + (box.y - now.y) ** 2)
            return way_m + ahead_m - now.half_length - depth_m, across > 0.5
    return math.inf, False


@inlined
def among_others_mps2(
    plan: Itineraries,
    step: int,
    track: int,
    progress: F64,
    shown: I64,
    room: tuple[F64, F64, Polygons],
) -> float:
    """It heeds those ahead of it, and yields to the ego as to a pedestrian."""
    (boxes, pose, polygons), ego, own = room, len(plan.kind), plan.rider[track]
    box, speed_mps, allowed = stored(boxes[track, 0]), progress[SPEED], _DRIVER.acceleration_mps2
    reach_m = 2 + speed_mps * (1 + speed_mps / _DRIVER.braking_mps2)
    for other in shown:
        now, soon = stored(boxes[other, 0]), boxes[other, 1]
        ahead_m, left_m = seen_from(box, now.x, now.y)
        # A centre within its own box is its rider or its load, labelled apart.
        if other == track or ahead_m <= 0 or (other != ego and holds(box, now.x, now.y)):
            continue
        kind = PEDESTRIAN if other == ego else int(plan.kind[other])
        if kind >= FIRST_STATIC_KIND and step <= plan.logged[own]:
            continue  # The log shows that it got past.
        spare_m = 0.0 if PEDESTRIAN <= kind <= TWO_WHEELER else _NOISE_M
        half_m, gap_m, crossing = max(box.half_width - spare_m, box.half_width / 2), math.inf, False
        if ahead_m**2 + left_m**2 < (reach_m + box.half_length + now.half_length) ** 2:
            nose_m = progress[STATION] + max(box.half_length - half_m, 0.0)
            gap_m = _in_the_way_m(
                course_of(plan, own, half_m), nose_m, reach_m, now, polygons, pose
            )
        if math.isinf(gap_m):
            kinds = int(plan.kind[track]), kind
            gap_m, crossing = _conflict(boxes[track], boxes[other], kinds, half_m, speed_mps)
        if not math.isinf(gap_m):
            lead_m = (soon[0] - now.x) * box.cos + (soon[1] - now.y) * box.sin
            lead_mps = lead_m / _LOOK_S if lead_m > 0 and not crossing else 0.0
            allowed = min(allowed, idm_acceleration(_DRIVER, speed_mps, math.inf, gap_m, lead_mps))
    return allowed


@inlined
def at_lights_mps2(plan: Itineraries, step: int, track: int, progress: F64) -> float:
    """It stops for a light that is red or will be when it gets there, unless it is too late."""
    own, speed_mps, allowed = plan.rider[track], progress[SPEED], _DRIVER.acceleration_mps2
    for light in range(plan.stop_m.shape[1]):
        gap_m = plan.stop_m[own, light] - progress[STATION] - plan.size_lw_m[track, 0] / 2
        if speed_mps**2 <= 2 * _DRIVER.braking_mps2 * (gap_m + _OVERSHOOT_M):
            after_s = min(max(gap_m, 0.0) / max(speed_mps, 1.0), _LIGHT_LOOK_S)
            if plan.red[step, light] or plan.red[step + int(after_s / STEP_S), light]:
                allowed = min(allowed, idm_acceleration(_DRIVER, speed_mps, math.inf, gap_m, 0.0))
    return allowed
