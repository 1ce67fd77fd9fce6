"""The traffic in which a plan is judged: the log replayed, or NAVSIM's reactive vehicles.

A reactive vehicle follows its own lane and stops at the end of it. It sees other driven vehicles
and the ego, but no lights, and nothing that is parked or replayed.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Protocol

import numpy as np

from roadtest.base.arrays import F64, Mask
from roadtest.base.errors import InputError
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.angles import cos_sin
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.polylines import between, locate
from roadtest.kernels.rectangles import Rectangle, meet, meeting, rectangle_at
from roadtest.metrics.driving.footprints import box_around
from roadtest.model.road_map import RoadMap
from roadtest.model.scenario import HEADING, VEHICLE, VX, VY, Scenario, Tracks, Vehicle, X, Y
from roadtest.sim.fleet import Fleet, choose_fleet
from roadtest.sim.idm import Driver, idm_acceleration
from roadtest.sim.outlines import (
    OWN_POINTS,
    Outlines,
    add_box,
    gap_m,
    least_gap_m,
    middle_y,
    set_box,
    set_strip,
    surely_apart,
)
from roadtest.sim.paths import Paths, trace, with_sides

_DRIVER = Driver(
    least_gap_m=1.0, headway_s=1.5, acceleration_mps2=1.0, braking_mps2=2.0, exponent=4
)
_RANGE_M = 100.0
_THINNEST = 1e-6  # Of its half width: GEOS finds a shorter strip empty.
_SPEED, _STATION = 3, 4  # Columns of a moving vehicle, after its pose.


class Traffic(Protocol):
    @property
    def reacts(self) -> bool:
        """Whether `around` depends on the states."""

    def around(self, states: F64) -> Tracks:
        """The objects while the ego goes through (11, T) states."""


class Replay:
    reacts = False

    def __init__(self, scenario: Scenario, *, drop_touching: bool) -> None:
        self._tracks = tracks = scenario.tracks
        touching = meeting(
            box_around(scenario.ego, scenario.vehicle), tracks.pose[0], tracks.size_lw_m
        )
        if drop_touching and touching.any():
            self._tracks = replace(tracks, pose=np.where(touching[:, None], np.nan, tracks.pose))

    def around(self, states: F64) -> Tracks:
        return self._tracks


class Reactive:
    """For one thread at a time."""

    reacts = True

    def __init__(self, scenario: Scenario, road_map: RoadMap) -> None:
        if scenario.seen_now is None:
            raise InputError(
                f"Scene {scenario.token} does not list the objects that are seen now, which "
                "reactive traffic needs. Replay the traffic, or use a full NAVSIM 2 metric cache."
            )
        self._scenario, tracks = scenario, scenario.tracks
        self._fleet = fleet = choose_fleet(
            scenario, scenario.seen_now, road_map, box_around(scenario.ego, scenario.vehicle)
        )
        count = len(fleet.track) + 2  # With the ego, and the corridor ahead of the one that moves.
        lines = road_map.center_lines or Shapes.of_chains([])
        traces = trace(
            lines.points_m, lines.shape_start[fleet.lane], lines.shape_start[fleet.lane + 1]
        )
        paths = with_sides(traces, tracks.size_lw_m[fleet.track, 1] / 2, count * OWN_POINTS)
        self._outlines = Outlines.empty(paths, count)
        self._background = np.full_like(tracks.pose, np.nan)
        self._background[0, scenario.seen_now] = tracks.pose[0, scenario.seen_now]
        self._background[1:, tracks.kind != VEHICLE] = tracks.pose[1:, tracks.kind != VEHICLE]

    def around(self, states: F64) -> Tracks:
        scenario, fleet = self._scenario, self._fleet
        tracks = replace(scenario.tracks, pose=self._background[: states.shape[1]].copy())
        shown = len(fleet.track) + len(fleet.parked)
        _roll_out(
            fleet,
            self._outlines,
            np.ascontiguousarray(states),
            scenario.vehicle,
            scenario.step_s,
            tracks.size_lw_m,
            np.empty((len(fleet.track) + 1, 5)),
            np.ones(len(fleet.track) + 1, np.bool_),
            tracks.pose,
        )
        _park(fleet, tracks.size_lw_m, np.empty((shown, 6)), tracks.pose)
        return tracks


@inlined
def _move_to(paths: Paths, path: int, station_m: float, moving: F64) -> None:
    segment, share = locate(
        paths.station_m, paths.start[path], paths.start[path + 1] - 1, station_m
    )
    for column in range(3):
        moving[path, column] = between(paths.vertices, segment, share, column)
    moving[path, _STATION] = station_m


@inlined
def _leader(outlines: Outlines, own: int, present: Mask) -> tuple[int, float]:
    """Of the outlines that meet the corridor, which is the last one, the nearest to its own."""
    corridor, leader, nearest_m = len(present), -1, math.inf
    for other in range(len(present)):
        if other == own or not present[other] or surely_apart(outlines, corridor, other):
            continue
        if (
            least_gap_m(outlines, corridor, other) > 0
            or least_gap_m(outlines, own, other) > nearest_m
        ):
            continue
        apart_m = 0.0
        for turn in range(2):  # A loop, so that it is compiled once.
            if apart_m == 0:
                apart_m = gap_m(
                    outlines, own if turn else corridor, other, nearest_m if turn else 0.0
                )
        # Ties are common, at 0. GEOS's search tree then finds the southernmost first.
        tied = leader >= 0 and apart_m == nearest_m
        if apart_m < nearest_m or (tied and middle_y(outlines, other) < middle_y(outlines, leader)):
            leader, nearest_m = other, apart_m
    return leader, nearest_m


@kernel
def _roll_out(
    fleet: Fleet,
    outlines: Outlines,
    states: F64,
    vehicle: Vehicle,
    step_s: float,
    size_lw_m: F64,
    moving: F64,
    present: Mask,
    pose: F64,
) -> None:
    """Vehicles move one after another. Each claims its box and the road of its next 1.5 s."""
    paths, ego = outlines.paths, len(fleet.track)
    for own in range(ego):
        size_m = size_lw_m[fleet.track[own]]
        set_box(outlines, own, rectangle_at(fleet.pose[own], size_m[0], size_m[1]))
        _move_to(paths, own, fleet.station_m[own], moving)
        moving[own, _SPEED] = fleet.speed_mps[own]
    for step in range(1, len(pose)):
        for field in (X, Y, HEADING):
            moving[ego, field] = states[field, step - 1]
        moving[ego, _SPEED] = math.sqrt(states[VX, step - 1] ** 2 + states[VY, step - 1] ** 2)
        # NAVSIM centres this box on the rear axle.
        set_box(outlines, ego, rectangle_at(moving[ego], vehicle.length_m, vehicle.width_m))
        for own in range(ego):
            dx, dy = moving[own, X] - moving[ego, X], moving[own, Y] - moving[ego, Y]
            present[own] &= dx * dx + dy * dy <= _RANGE_M * _RANGE_M
        for own in range(ego):
            if not present[own]:
                continue
            track, at_m, speed_mps = fleet.track[own], moving[own, _STATION], moving[own, _SPEED]
            length_m, width_m = size_lw_m[track, 0], size_lw_m[track, 1]
            to_go_m = paths.station_m[paths.start[own + 1] - 1] - at_m
            set_strip(outlines, ego + 1, own, at_m, math.inf)
            leader, ahead_m = _leader(outlines, own, present)
            if leader < 0 or 0 < to_go_m < _THINNEST * width_m / 2:
                ahead_m, lead_mps = to_go_m - length_m / 2, 0.0
            else:
                along = cos_sin(moving[leader, HEADING] - moving[own, HEADING])[0]
                lead_mps = moving[leader, _SPEED] * along
            at_m += speed_mps * step_s
            change = idm_acceleration(_DRIVER, speed_mps, fleet.wanted_mps[own], ahead_m, lead_mps)
            moving[own, _SPEED] = speed_mps = max(speed_mps + change * step_s, 0.0)
            _move_to(paths, own, at_m, moving)
            claimed_m = at_m + length_m / 2 + speed_mps * _DRIVER.headway_s
            set_strip(outlines, own, own, at_m - length_m / 2, claimed_m)
            add_box(outlines, own, rectangle_at(moving[own], length_m, width_m))
            for field in (X, Y, HEADING):
                pose[step, track, field] = moving[own, field]


@kernel
def _park(fleet: Fleet, size_lw_m: F64, boxes: F64, pose: F64) -> None:
    """A parked vehicle is there at each step unless it meets one that is there already."""
    driven = len(fleet.track)
    for step in range(1, len(pose)):
        shown = 0
        for at in range(driven + len(fleet.parked)):
            track = fleet.track[at] if at < driven else fleet.parked[at - driven]
            place = pose[step if at < driven else 0, track]
            box, free = rectangle_at(place, size_lw_m[track, 0], size_lw_m[track, 1]), True
            for other in range(shown if at >= driven else 0):
                taken = boxes[other]
                reach_m = box.half_length + box.half_width + taken[4] + taken[5]
                if abs(taken[0] - box.x) <= reach_m and abs(taken[1] - box.y) <= reach_m:
                    free &= not meet(
                        box, Rectangle(taken[0], taken[1], taken[2], taken[3], taken[4], taken[5])
                    )
            if free:
                for field in range(6):
                    boxes[shown, field] = box[field]
                for field in (X, Y, HEADING):
                    pose[step, track, field] = place[field]
                shown += 1
