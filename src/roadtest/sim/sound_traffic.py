"""Reactive traffic without nuPlan's quirks.

Vehicles and two-wheelers drive their logged paths and never get ahead of the log. The intelligent
driver model holds them back for red lights and for whatever is, or soon will be, in their way.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from roadtest.base.arrays import F64, I64, positions_in
from roadtest.kernels.angles import wrapped
from roadtest.kernels.gaps import Polygons, point_gap_m
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.polylines import locate
from roadtest.kernels.rectangles import Rectangle, holds, meet, rectangle_at, seen_from, slid
from roadtest.model.episode import Episode
from roadtest.model.scenario import (
    FIRST_STATIC_KIND,
    HEADING,
    PEDESTRIAN,
    TWO_WHEELER,
    VEHICLE,
    VX,
    Scenario,
    Tracks,
    Vehicle,
)
from roadtest.sim.continuation import STEP_S
from roadtest.sim.corridors import NO_POLYGON, NO_POLYGONS, Course, first_near
from roadtest.sim.idm import Driver, idm_acceleration
from roadtest.sim.itineraries import Itineraries, itineraries_of
from roadtest.sim.paths import COS, SIN, pose_at

# Bolder than any logged driver, so that it holds one back only when something has changed.
_DRIVER = Driver(
    least_gap_m=0.5, headway_s=0.5, acceleration_mps2=3.0, braking_mps2=6.0, exponent=4
)
_LOOK_STEPS, _LOOKS = 5, 6  # Now, and every half second up to 2.5 s.
_NOISE_M = 0.25  # By which logged boxes of things may seem to overlap.
_LATE_M = 0.05
_CATCH_UP, _CATCH_UP_MPS, _CATCH_UP_MPS2 = 1.1, 3.0, 2.0
_OVERSHOOT_M, _LONGEST_LOOK_S = 1.0, 3.0
_STATION, _SPEED, _STATUS = range(3)  # Columns of an object's progress.
_WAITING, _THERE, _GONE = range(3)


class SoundRun:
    """The objects at each of that many steps from the episode's `now`, filled in by `advance`."""

    def __init__(self, episode: Episode, steps: int, made: Itineraries | None = None) -> None:
        self._itineraries = plan = made or itineraries_of(episode, steps)
        self._vehicle, count = episode.vehicle, len(plan.kind)
        self.pose, self.velocity_mps = (
            plan.log[:steps, :, :3].copy(),
            plan.log[:steps, :, 3:].copy(),
        )
        self._progress = np.zeros((count, 3))
        self._progress[~np.isnan(self.pose[0, :, 0]), _STATUS] = _THERE
        self._progress[plan.rider >= 0, _SPEED] = plan.speed_mps[
            np.arange(len(plan.first)), plan.first
        ]
        self._room = np.empty((count + 1, _LOOKS, 6)), np.empty(count + 1, np.int64), np.empty(3)

    def advance(self, step: int, state: F64) -> None:
        """Fill in the next step, given the ego's state at this one."""
        out = self.pose, self.velocity_mps
        plan, room = self._itineraries, self._room
        _advance(plan, NO_POLYGONS, step, state, self._vehicle, self._progress, room, out)


class SoundTraffic:
    """For judging plans in the scenario that was made of an episode."""

    reacts = True

    def __init__(self, scenario: Scenario, episode: Episode) -> None:
        self._tracks, self._episode = scenario.tracks, episode
        self._track = positions_in(episode.ids, scenario.tracks.ids)
        self._itineraries = itineraries_of(episode, len(scenario.tracks.pose))

    def around(self, states: F64) -> Tracks:
        run = SoundRun(self._episode, states.shape[1], self._itineraries)
        for step, state in enumerate(states.T[:-1].copy()):
            run.advance(step, state)
        return replace(self._tracks, pose=run.pose.take(self._track, axis=1))


@inlined
def _course(plan: Itineraries, own: int, half_width_m: float) -> Course:
    start, vertices, station_m = plan.paths
    return Course(vertices, station_m, start[own], start[own + 1] - 1, half_width_m)


@inlined
def _place(course: Course, at_m: float, pose: F64) -> None:
    pose_at(course.points, course.station_m, course.first, course.last, at_m, pose)


@inlined
def _box(boxes: F64, track: int, look: int) -> Rectangle:
    row = boxes[track, look]
    return Rectangle(row[0], row[1], row[2], row[3], row[4], row[5])


@inlined
def _keep(boxes: F64, track: int, look: int, box: Rectangle) -> None:
    for field in range(6):
        boxes[track, look, field] = box[field]


@inlined
def _foresee(
    plan: Itineraries, step: int, track: int, progress: F64, boxes: F64, pose: F64
) -> None:
    """Its box at each look: as logged, or along its path at its present speed."""
    own, length_m, width_m = plan.rider[track], plan.size_lw_m[track, 0], plan.size_lw_m[track, 1]
    for look in range(_LOOKS):
        later = step + look * _LOOK_STEPS
        if own >= 0:
            at_m = progress[track, _STATION] + progress[track, _SPEED] * (later - step) * STEP_S
            _place(_course(plan, own, 0.0), min(at_m, plan.schedule_m[own, later]), pose)
        place = pose if own >= 0 else plan.log[later, track]
        _keep(boxes, track, look, rectangle_at(place, length_m, width_m))


@inlined
def _right_of_way(kind: int, box: Rectangle, other_kind: int, other: Rectangle) -> bool:
    """Whether the other has it: as the more vulnerable, or else as the one that is there first."""
    if kind != other_kind:
        return other_kind != VEHICLE
    return seen_from(box, other.x, other.y)[0] > seen_from(other, box.x, box.y)[0]


@inlined
def _allowed_mps2(
    plan: Itineraries,
    polygons: Polygons,
    step: int,
    track: int,
    progress: F64,
    room: tuple[F64, I64, F64],
    count: int,
) -> float:
    """The most acceleration that the others leave it. The last of them is the ego."""
    (boxes, shown, pose), ego = room, len(plan.kind)
    box, at_m, speed_mps = _box(boxes, track, 0), progress[track, _STATION], progress[track, _SPEED]
    reach_m = 2 + speed_mps * (1 + speed_mps / _DRIVER.braking_mps2)
    allowed = _DRIVER.acceleration_mps2
    for other in shown[:count]:
        now, soon = _box(boxes, other, 0), _box(boxes, other, 1)
        ahead_m, left_m = seen_from(box, now.x, now.y)
        if other == track or ahead_m <= 0 or (other != ego and holds(box, now.x, now.y)):
            continue
        kind = PEDESTRIAN if other == ego else plan.kind[other]
        if kind >= FIRST_STATIC_KIND and step <= plan.logged[plan.rider[track]]:
            continue  # The log shows that it got past.
        spare_m = 0.0 if kind == PEDESTRIAN or kind == TWO_WHEELER else _NOISE_M  # noqa: SIM109
        half_m = max(box.half_width - spare_m, box.half_width / 2)
        lead_m = (soon.x - now.x) * box.cos + (soon.y - now.y) * box.sin
        lead_mps = lead_m / (_LOOK_STEPS * STEP_S) if lead_m > 0 else 0.0
        gap_m, course = math.inf, _course(plan, plan.rider[track], half_m)
        nose_m = at_m + max(box.half_length - half_m, 0.0)
        if math.sqrt(ahead_m**2 + left_m**2) < reach_m + box.half_length + now.half_length:
            end_m = min(nose_m + reach_m, course.station_m[course.last])
            met, entry_m = first_near(course, nose_m, end_m, now, polygons, NO_POLYGON)
            for _ in range(4 if met else 0):  # From the start of the segment, closer and closer.
                _place(course, entry_m, pose)
                entry_m += max(point_gap_m(now, pose[0], pose[1]) - half_m, 0.0)
                gap_m = entry_m - nose_m
        for look in range(1, _LOOKS if math.isinf(gap_m) else 0):
            mine, theirs = _box(boxes, track, look), _box(boxes, other, look)
            mine = Rectangle(mine.x, mine.y, mine.cos, mine.sin, mine.half_length, half_m)
            # Long enough to leave no space between one look and the next.
            if meet(
                slid(mine, 0.0, mine.half_length + speed_mps * _LOOK_STEPS * STEP_S / 2), theirs
            ):
                if _right_of_way(plan.kind[track], mine, kind, theirs):
                    way_m = math.sqrt((mine.x - box.x) ** 2 + (mine.y - box.y) ** 2)
                    across = abs(mine.cos * theirs.sin - mine.sin * theirs.cos)
                    depth_m = theirs.half_width * across + theirs.half_length * (1 - across)
                    gap_m = way_m + seen_from(mine, theirs.x, theirs.y)[0] - mine.half_length
                    gap_m, lead_mps = gap_m - depth_m, lead_mps if across < 0.5 else 0.0
                break
        allowed = min(allowed, idm_acceleration(_DRIVER, speed_mps, math.inf, gap_m, lead_mps))
    return allowed


@inlined
def _at_lights_mps2(plan: Itineraries, step: int, track: int, progress: F64) -> float:
    """It stops for a light that is red or will be when it gets there, unless it is too late."""
    own, speed_mps, allowed = plan.rider[track], progress[track, _SPEED], _DRIVER.acceleration_mps2
    for light in range(plan.stop_m.shape[1]):
        gap_m = plan.stop_m[own, light] - progress[track, _STATION] - plan.size_lw_m[track, 0] / 2
        if speed_mps**2 <= 2 * _DRIVER.braking_mps2 * (gap_m + _OVERSHOOT_M):
            after_s = min(max(gap_m, 0.0) / max(speed_mps, 1.0), _LONGEST_LOOK_S)
            if plan.red[step, light] or plan.red[step + int(after_s / STEP_S), light]:
                allowed = min(allowed, idm_acceleration(_DRIVER, speed_mps, math.inf, gap_m, 0.0))
    return allowed


@inlined
def _drive_on(plan: Itineraries, step: int, own: int, allowed_mps2: float, progress: F64) -> None:
    """As logged if it may. One that is late goes a little faster than the log did at that place."""
    schedule_m, logged_mps, at_m = plan.schedule_m[own], plan.speed_mps[own], progress[_STATION]
    late_m, speed_mps = schedule_m[step] - at_m, progress[_SPEED] + allowed_mps2 * STEP_S
    if step >= plan.last[own] and at_m + _LATE_M >= schedule_m[plan.last[own]]:
        progress[_STATUS] = _GONE
    elif late_m <= _LATE_M and (allowed_mps2 > 0 or speed_mps >= logged_mps[step + 1]):
        progress[_STATION], progress[_SPEED] = schedule_m[step + 1], logged_mps[step + 1]
    else:
        here_mps = max(
            _CATCH_UP * logged_mps[locate(schedule_m, 0, step + 1, at_m)[0]], _CATCH_UP_MPS
        )
        closing_mps = math.sqrt(2 * _CATCH_UP_MPS2 * max(late_m, 0.0))
        progress[_SPEED] = max(min(speed_mps, here_mps, logged_mps[step + 1] + closing_mps), 0.0)
        progress[_STATION] = min(at_m + progress[_SPEED] * STEP_S, schedule_m[step + 1])


@inlined
def _is_blocked(
    plan: Itineraries, step: int, box: Rectangle, progress: F64, boxes: F64, shown: I64
) -> bool:
    """Whether the ego, or one that has been held up, is where another is about to appear."""
    for other in shown:
        own = plan.rider[other] if other < len(plan.kind) else -1
        late = own >= 0 and plan.schedule_m[own, step] - progress[other, _STATION] > _OVERSHOOT_M
        if late or other == len(plan.kind):
            for look in range(2):
                if meet(box, _box(boxes, other, look)):
                    return True
    return False


@kernel
def _advance(
    plan: Itineraries,
    polygons: Polygons,
    step: int,
    state: F64,
    vehicle: Vehicle,
    progress: F64,
    room: tuple[F64, I64, F64],
    out: tuple[F64, F64],
) -> None:
    """All move at once, so their order plays no part."""
    (boxes, shown, scratch), ego, count = room, len(plan.kind), 0
    for track in range(ego):
        if not math.isnan(out[0][step, track, 0]):
            _foresee(plan, step, track, progress, boxes, scratch)
            shown[count], count = track, count + 1
    axle, shown[count] = rectangle_at(state, vehicle.length_m, vehicle.width_m), ego
    for look in range(_LOOKS):
        ahead_m = vehicle.center_m + state[VX] * look * _LOOK_STEPS * STEP_S
        _keep(boxes, ego, look, slid(axle, ahead_m, axle.half_length))

    for track in range(ego):
        own, pose, velocity_mps = (
            plan.rider[track],
            out[0][step + 1, track],
            out[1][step + 1, track],
        )
        rides = plan.kind[track] == VEHICLE or plan.kind[track] == TWO_WHEELER
        if own >= 0 and progress[track, _STATUS] == _THERE:
            allowed = _allowed_mps2(plan, polygons, step, track, progress, room, count + 1)
            allowed = min(allowed, _at_lights_mps2(plan, step, track, progress))
            _drive_on(plan, step, own, allowed, progress[track])
        elif rides and progress[track, _STATUS] == _WAITING:
            first = plan.log[plan.first[own] if own >= 0 else step + 1, track]
            if not math.isnan(first[0]) and (own < 0 or step + 1 >= plan.first[own]):
                box = rectangle_at(first, plan.size_lw_m[track, 0], plan.size_lw_m[track, 1])
                if not _is_blocked(plan, step, box, progress, boxes, shown[: count + 1]):
                    progress[track, _STATUS] = _THERE
        if rides and progress[track, _STATUS] != _THERE:
            pose[0] = pose[1] = pose[HEADING] = velocity_mps[0] = velocity_mps[1] = math.nan
        elif own >= 0:
            course, at_m = _course(plan, own, 0.0), progress[track, _STATION]
            if math.isnan(pose[0]) or plan.schedule_m[own, step + 1] - at_m > _LATE_M:
                _place(course, at_m, pose)
                along = course.points[locate(course.station_m, course.first, course.last, at_m)[0]]
                velocity_mps[0] = progress[track, _SPEED] * along[COS]
                velocity_mps[1] = progress[track, _SPEED] * along[SIN]
            pose[HEADING] = wrapped(pose[HEADING])
