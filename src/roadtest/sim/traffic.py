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
from roadtest.kernels.jit import kernel
from roadtest.kernels.rectangles import meet, meeting, rectangle_at, store, stored
from roadtest.metrics.driving.footprints import box_around
from roadtest.model.road_map import RoadMap
from roadtest.model.scenario import HEADING, VEHICLE, VX, VY, Scenario, Tracks, Vehicle, X, Y
from roadtest.sim.fleet import Fleet, choose_fleet
from roadtest.sim.following import COLUMNS, SPEED, move_vehicles, start_vehicles
from roadtest.sim.outlines import OWN_POINTS, Outlines
from roadtest.sim.paths import trace, with_sides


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
            tracks, scenario.seen_now, road_map, scenario.ego, scenario.vehicle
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
            np.zeros((len(fleet.track), 0), np.bool_),
            np.empty((len(fleet.track) + 1, COLUMNS)),
            np.ones(len(fleet.track) + 1, np.bool_),
            tracks.pose,
        )
        _park(fleet, tracks.size_lw_m, np.empty((shown, 6)), tracks.pose)
        return tracks


@kernel
def _roll_out(
    fleet: Fleet,
    outlines: Outlines,
    states: F64,
    vehicle: Vehicle,
    step_s: float,
    size_lw_m: F64,
    heeded: Mask,
    moving: F64,
    present: Mask,
    pose: F64,
) -> None:
    ego = len(fleet.track)
    start_vehicles(fleet, outlines, size_lw_m, moving)
    for step in range(1, len(pose)):
        for field in (X, Y, HEADING):  # NAVSIM centres the ego's box on the rear axle.
            moving[ego, field] = states[field, step - 1]
        moving[ego, SPEED] = math.sqrt(states[VX, step - 1] ** 2 + states[VY, step - 1] ** 2)
        move_vehicles(fleet, outlines, vehicle, step_s, size_lw_m, heeded, moving, present)
        for own in range(ego):
            for field in range(3 if present[own] else 0):
                pose[step, fleet.track[own], field] = moving[own, field]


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
                    free &= not meet(box, stored(taken))
            if free:
                store(box, boxes[shown])
                for field in (X, Y, HEADING):
                    pose[step, track, field] = place[field]
                shown += 1
