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
from roadtest.kernels.gaps import Polygons
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.polylines import locate
from roadtest.kernels.rectangles import meet, rectangle_at, slid, store, stored
from roadtest.model.episode import Episode
from roadtest.model.resampling import STEP_S
from roadtest.model.scenario import HEADING, TWO_WHEELER, VEHICLE, VX, Scenario, Tracks, Vehicle
from roadtest.sim.corridors import NO_POLYGONS
from roadtest.sim.itineraries import Itineraries, itineraries_of
from roadtest.sim.paths import COS, SIN
from roadtest.sim.yielding import (
    LOOK_STEPS,
    LOOKS,
    SPEED,
    STATION,
    STATUS,
    among_others_mps2,
    at_lights_mps2,
    course_of,
    place_on,
)

_LATE_M, _HELD_UP_M = 0.05, 1.0
_CATCH_UP, _CATCH_UP_MPS, _CATCH_UP_MPS2 = 1.1, 3.0, 2.0
_WAITING, _THERE, _GONE = range(3)


class SoundRun:
    """The objects at each of that many steps from the episode's `now`, filled in by `advance`."""

    def __init__(self, episode: Episode, steps: int, made: Itineraries | None = None) -> None:
        self._itineraries = plan = made or itineraries_of(episode, steps)
        self._vehicle, count, log = episode.vehicle, len(plan.kind), plan.log[:steps]
        self.pose, self.velocity_mps = log[..., :3].copy(), log[..., 3:].copy()
        self._progress = progress = np.zeros((count, 3))
        progress[~np.isnan(log[0, :, 0]), STATUS] = _THERE
        progress[plan.rider >= 0, SPEED] = plan.speed_mps[np.arange(len(plan.first)), plan.first]
        self._shown = np.empty(count + 1, np.int64)
        self._room = np.empty((count + 1, LOOKS, 6)), np.empty(3), NO_POLYGONS

    def advance(self, step: int, state: F64) -> None:
        """Fill in the next step, given the ego's state at this one."""
        own = self._progress, self._shown, self._room
        _advance(self._itineraries, step, state, self._vehicle, *own, self.pose, self.velocity_mps)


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
def _foresee(
    plan: Itineraries, step: int, track: int, progress: F64, boxes: F64, pose: F64
) -> None:
    """Its box at each look: as logged, or along its path at its present speed."""
    own, length_m, width_m = plan.rider[track], plan.size_lw_m[track, 0], plan.size_lw_m[track, 1]
    for look in range(LOOKS):
        later = step + look * LOOK_STEPS
        if own >= 0:
            at_m = progress[STATION] + progress[SPEED] * (later - step) * STEP_S
            place_on(course_of(plan, own, 0.0), min(at_m, plan.schedule_m[own, later]), pose)
        place = pose if own >= 0 else plan.log[later, track]
        store(rectangle_at(place, length_m, width_m), boxes[look])


@inlined
def _drive_on(plan: Itineraries, step: int, own: int, allowed_mps2: float, progress: F64) -> None:
    """As logged if it may. One that is late goes a little faster than the log did at that place."""
    schedule_m, logged_mps, at_m = plan.schedule_m[own], plan.speed_mps[own], progress[STATION]
    late_m, speed_mps = schedule_m[step] - at_m, progress[SPEED] + allowed_mps2 * STEP_S
    if step >= plan.last[own] and at_m + _LATE_M >= schedule_m[plan.last[own]]:
        progress[STATUS] = _GONE
    elif late_m <= _LATE_M and (allowed_mps2 > 0 or speed_mps >= logged_mps[step + 1]):
        progress[STATION], progress[SPEED] = schedule_m[step + 1], logged_mps[step + 1]
    else:
        here_mps = max(
            _CATCH_UP * logged_mps[locate(schedule_m, 0, step + 1, at_m)[0]], _CATCH_UP_MPS
        )
        closing_mps = math.sqrt(2 * _CATCH_UP_MPS2 * max(late_m, 0.0))
        progress[SPEED] = max(min(speed_mps, here_mps, logged_mps[step + 1] + closing_mps), 0.0)
        progress[STATION] = min(at_m + progress[SPEED] * STEP_S, schedule_m[step + 1])


@inlined
def _appears(
    plan: Itineraries, step: int, track: int, progress: F64, boxes: F64, shown: I64
) -> bool:
    """When the log has it do so, or as soon as neither the ego nor one held up is in its place."""
    own = plan.rider[track]
    first = plan.log[min(plan.first[own], step + 1) if own >= 0 else step + 1, track]
    if math.isnan(first[0]):
        return False
    box, ego = rectangle_at(first, plan.size_lw_m[track, 0], plan.size_lw_m[track, 1]), shown[-1]
    for other in shown:
        rider = -1 if other == ego else plan.rider[other]
        late = rider >= 0 and plan.schedule_m[rider, step] - progress[other, STATION] > _HELD_UP_M
        for look in range(2 if late or other == ego else 0):
            if meet(box, stored(boxes[other, look])):
                return False
    return True


@inlined
def _show(
    plan: Itineraries, step: int, own: int, progress: F64, pose: F64, velocity_mps: F64
) -> None:
    """The logged pose and velocity stand unless it is late."""
    course, at_m = course_of(plan, own, 0.0), progress[STATION]
    if math.isnan(pose[0]) or plan.schedule_m[own, step] - at_m > _LATE_M:
        place_on(course, at_m, pose)
        along = course.points[locate(course.station_m, course.first, course.last, at_m)[0]]
        velocity_mps[0], velocity_mps[1] = (
            progress[SPEED] * along[COS],
            progress[SPEED] * along[SIN],
        )
    pose[HEADING] = wrapped(pose[HEADING])


@kernel
def _advance(
    plan: Itineraries,
    step: int,
    state: F64,
    vehicle: Vehicle,
    progress: F64,
    shown: I64,
    room: tuple[F64, F64, Polygons],
    poses: F64,
    velocities_mps: F64,
) -> None:
    """All react to where the others were at this step."""
    boxes, ego, count = room[0], len(plan.kind), 0
    for track in range(ego):
        if not math.isnan(poses[step, track, 0]):
            _foresee(plan, step, track, progress[track], boxes[track], room[1])
            shown[count], count = track, count + 1
    axle, shown[count] = rectangle_at(state, vehicle.length_m, vehicle.width_m), ego
    for look in range(LOOKS):
        ahead_m = vehicle.center_m + state[VX] * look * LOOK_STEPS * STEP_S
        store(slid(axle, ahead_m, axle.half_length), boxes[ego, look])

    there = shown[: count + 1]
    for track in range(ego):
        if plan.kind[track] != VEHICLE and plan.kind[track] != TWO_WHEELER:
            continue
        own, mine = plan.rider[track], progress[track]
        if own >= 0 and mine[STATUS] == _THERE:
            allowed = among_others_mps2(plan, step, track, mine, there, room)
            _drive_on(plan, step, own, min(allowed, at_lights_mps2(plan, step, track, mine)), mine)
        elif mine[STATUS] == _WAITING and _appears(plan, step, track, progress, boxes, there):
            mine[STATUS] = _THERE
        pose, velocity_mps = poses[step + 1, track], velocities_mps[step + 1, track]
        if mine[STATUS] != _THERE:
            pose[0] = pose[1] = pose[HEADING] = velocity_mps[0] = velocity_mps[1] = math.nan
        elif own >= 0:
            _show(plan, step + 1, own, mine, pose, velocity_mps)
