"""One step of nuPlan's reactive vehicles, which NAVSIM's are made from.

Rows of `moving` and outlines are alike: V vehicles, each on the path of its own number, then the
ego, then any obstacles. One more outline is the corridor ahead of the vehicle that moves.
"""

from __future__ import annotations

import math

from roadtest.base.arrays import F64, Mask
from roadtest.kernels.angles import cos_sin
from roadtest.kernels.jit import inlined
from roadtest.kernels.rectangles import rectangle_at
from roadtest.model.scenario import HEADING, Vehicle, X, Y
from roadtest.sim.fleet import Fleet
from roadtest.sim.idm import Driver, idm_acceleration
from roadtest.sim.outlines import (
    Outlines,
    add_box,
    gap_m,
    least_gap_m,
    middle_y,
    set_box,
    set_strip,
    surely_apart,
)
from roadtest.sim.paths import Paths, pose_at

DRIVER = Driver(least_gap_m=1.0, headway_s=1.5, acceleration_mps2=1.0, braking_mps2=2.0, exponent=4)
# Columns of `moving`, after the pose. Nothing is claimed before the station `FLOOR`.
SPEED, STATION, FLOOR, COLUMNS = range(3, 7)
_RANGE_M = 100.0
_THINNEST = 1e-6  # Of its half width: GEOS finds a shorter strip empty.


@inlined
def _move_to(paths: Paths, path: int, station_m: float, moving: F64) -> None:
    first, last = paths.start[path], paths.start[path + 1] - 1
    pose_at(paths.vertices, paths.station_m, first, last, station_m, moving[path])
    moving[path, STATION] = station_m


@inlined
def start_vehicles(fleet: Fleet, outlines: Outlines, size_lw_m: F64, moving: F64) -> None:
    for own in range(len(fleet.track)):
        size_m = size_lw_m[fleet.track[own]]
        set_box(outlines, own, rectangle_at(fleet.pose[own], size_m[0], size_m[1]))
        _move_to(outlines.paths, own, fleet.station_m[own], moving)
        moving[own, SPEED], moving[own, FLOOR] = fleet.speed_mps[own], -math.inf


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


@inlined
def move_vehicles(
    fleet: Fleet,
    outlines: Outlines,
    vehicle: Vehicle,
    step_s: float,
    size_lw_m: F64,
    heeded: Mask,
    moving: F64,
    present: Mask,
) -> None:
    """One after another. Each claims its box and the road of its next 1.5 s.

    The last R obstacles are there only for some: `heeded` is (V, R).
    """
    paths, ego, first_heeded = outlines.paths, len(fleet.track), len(present) - heeded.shape[1]
    set_box(outlines, ego, rectangle_at(moving[ego], vehicle.length_m, vehicle.width_m))
    for own in range(ego):
        dx, dy = moving[own, X] - moving[ego, X], moving[own, Y] - moving[ego, Y]
        present[own] &= dx * dx + dy * dy <= _RANGE_M * _RANGE_M
    for own in range(ego):
        if not present[own]:
            continue
        for obstacle in range(heeded.shape[1]):
            present[first_heeded + obstacle] = heeded[own, obstacle]
        track, at_m, speed_mps = fleet.track[own], moving[own, STATION], moving[own, SPEED]
        length_m, width_m = size_lw_m[track, 0], size_lw_m[track, 1]
        to_go_m = paths.station_m[paths.start[own + 1] - 1] - at_m
        set_strip(outlines, len(present), own, at_m, math.inf)
        leader, ahead_m = _leader(outlines, own, present)
        if leader < 0 or 0 < to_go_m < _THINNEST * width_m / 2:
            ahead_m, lead_mps = to_go_m - length_m / 2, 0.0
        else:
            along = cos_sin(moving[leader, HEADING] - moving[own, HEADING])[0]
            lead_mps = moving[leader, SPEED] * along
        at_m += speed_mps * step_s
        change = idm_acceleration(DRIVER, speed_mps, fleet.wanted_mps[own], ahead_m, lead_mps)
        moving[own, SPEED] = speed_mps = max(speed_mps + change * step_s, 0.0)
        _move_to(paths, own, at_m, moving)
        claimed_m = at_m + length_m / 2 + speed_mps * DRIVER.headway_s
        set_strip(outlines, own, own, max(at_m - length_m / 2, moving[own, FLOOR]), claimed_m)
        add_box(outlines, own, rectangle_at(moving[own], length_m, width_m))
