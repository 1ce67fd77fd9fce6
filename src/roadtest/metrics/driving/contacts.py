"""The terms that other road users decide: at-fault collisions and time to collision."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I32, U8, Mask
from roadtest.kernels.grid import Grid, is_inside
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.rectangles import Rectangle, meet, rectangle_at, seen_from, slid
from roadtest.metrics.driving.footprints import Footprints, ego_box
from roadtest.metrics.driving.road import INTERSECTION, is_in_several_lanes, is_off_road
from roadtest.model.scenario import FIRST_STATIC_KIND, Tracks

EGO_STOPPED, OTHER_STOPPED, REAR, FRONT, LATERAL = range(5)
_STOPPED_MPS, CREEPING_MPS = 0.05, 0.005
AHEAD = math.cos(math.radians(30))
_LOOK_AHEAD_S = (0.0, 0.3, 0.6, 0.9)
_LOOKS = len(_LOOK_AHEAD_S)
_NO_COLLISION, _NO_NEAR_MISS = 1, 2  # Bits: what an object is excused from.


class Contacts(NamedTuple):
    """(K,) arrays. Steps and objects are those of the first failure, or -1."""

    no_collision: F64  # 0 for hitting a road user, 0.5 for a static object, else 1
    collision_step: I32
    collision_object: I32
    ttc_step: I32
    ttc_object: I32
    collision_pose: F64  # (K, 3) of that object when it is met, or NaN
    ttc_pose: F64


class _Objects(NamedTuple):
    pose: F64
    size_lw_m: F64
    kind: U8
    first_speed_mps: F64


def judge_contacts(
    road: Grid, tracks: Tracks, ego: Footprints, step_s: float, *, past_horizon: bool
) -> Contacts:
    """Time to collision is judged at each step from which the tracks reach 0.9 s further.

    Unless `past_horizon`, tracks end with the plans.
    """
    steps, plans = ego.x.shape
    firsts, poses = np.full((4, plans), -1, np.int32), np.full((2, plans, 3), np.nan)
    found = Contacts(np.ones(plans), firsts[0], firsts[1], firsts[2], firsts[3], poses[0], poses[1])
    pose = tracks.pose if past_horizon else tracks.pose[:steps]
    _judge(
        road,
        _Objects(pose, tracks.size_lw_m, tracks.kind, tracks.first_speed_mps),
        ego,
        np.array([round(ahead_s / step_s) for ahead_s in _LOOK_AHEAD_S], np.int32),
        step_s,
        np.zeros((len(tracks.kind), plans), np.uint8),
        np.empty((3, plans)),
        np.empty(plans, np.bool_),
        np.empty((_LOOKS, 4)),
        found,
    )
    return found


@inlined
def bearing_cosine(box: Rectangle, center_m: float, other: Rectangle) -> float:
    """Of the angle between the ego's heading and the way from its rear axle to the other."""
    ahead_m, left_m = seen_from(box, other.x, other.y)
    ahead_m += center_m
    return ahead_m / math.sqrt(ahead_m * ahead_m + left_m * left_m)


@inlined
def contact_kind(
    box: Rectangle, speed_mps: float, center_m: float, other: Rectangle, other_speed_mps: float
) -> int:
    """nuPlan's five kinds of contact."""
    if speed_mps <= _STOPPED_MPS:
        return EGO_STOPPED
    if other_speed_mps <= _STOPPED_MPS:
        return OTHER_STOPPED
    if bearing_cosine(box, center_m, other) < -AHEAD:
        return REAR
    return FRONT if meet(slid(box, box.half_length, 0.0), other) else LATERAL


@inlined
def _sweep(ego: Footprints, step: int, ahead_s: float, swept: F64) -> Rectangle:
    """Fill in the box that each plan covers while looking ahead, and return bounds of them all."""
    plans = swept.shape[1]
    for plan in range(plans):
        swept[2, plan] = ego.speed_mps[step, plan] * (ahead_s / 2)
    for plan in range(plans):
        swept[0, plan] = ego.x[step, plan] + swept[2, plan] * ego.cos[step, plan]
    for plan in range(plans):
        swept[1, plan] = ego.y[step, plan] + swept[2, plan] * ego.sin[step, plan]
    start = ego_box(ego, 0, 0)  # Plans fan out along the heading that they start with.
    back = right = math.inf
    front = left = -math.inf
    for plan in range(plans):
        ahead_m, left_m = seen_from(start, swept[0, plan], swept[1, plan])
        along, across = ego.cos[step, plan], ego.sin[step, plan]
        along, across = (
            along * start.cos + across * start.sin,
            across * start.cos - along * start.sin,
        )
        half_length = ego.half_length + swept[2, plan]
        long_m = abs(along) * half_length + abs(across) * ego.half_width
        wide_m = abs(across) * half_length + abs(along) * ego.half_width
        back, front = min(back, ahead_m - long_m), max(front, ahead_m + long_m)
        right, left = min(right, left_m - wide_m), max(left, left_m + wide_m)
    return _spanning(start, back, front, right, left)


@inlined
def _spanning(frame: Rectangle, back: float, front: float, right: float, left: float) -> Rectangle:
    ahead_m, left_m = (back + front) / 2, (right + left) / 2
    x = frame.x + ahead_m * frame.cos - left_m * frame.sin
    y = frame.y + ahead_m * frame.sin + left_m * frame.cos
    slack_m = 1e-6
    half_length, half_width = (front - back) / 2 + slack_m, (left - right) / 2 + slack_m
    return Rectangle(x, y, frame.cos, frame.sin, half_length, half_width)


@inlined
def _seen(objects: _Objects, other: int, seen: F64, look: int) -> Rectangle:
    half_length, half_width = objects.size_lw_m[other, 0] / 2, objects.size_lw_m[other, 1] / 2
    row = seen[look]
    return Rectangle(row[0], row[1], row[2], row[3], half_length, half_width)


@inlined
def _hull(objects: _Objects, other: int, step: int, offsets: I32, seen: F64) -> Rectangle:
    """Fill in the object's box at each look ahead, and return a rectangle around them all."""
    length_m, width_m = objects.size_lw_m[other, 0], objects.size_lw_m[other, 1]
    frame = Rectangle(math.nan, math.nan, 1.0, 0.0, 0.0, 0.0)
    back = right = math.inf
    front = left = -math.inf
    for look in range(len(offsets)):
        box = rectangle_at(objects.pose[step + offsets[look], other], length_m, width_m)
        seen[look, 0], seen[look, 1], seen[look, 2], seen[look, 3] = box.x, box.y, box.cos, box.sin
        if math.isnan(box.x):
            continue
        if math.isnan(frame.x):
            frame = box
        ahead_m, left_m = seen_from(frame, box.x, box.y)
        across = abs(frame.cos * box.sin - frame.sin * box.cos)
        long_m = box.half_length + across * box.half_width
        wide_m = box.half_width + across * box.half_length
        back, front = min(back, ahead_m - long_m), max(front, ahead_m + long_m)
        right, left = min(right, left_m - wide_m), max(left, left_m + wide_m)
    return _spanning(frame, back, front, right, left)


@inlined
def _may_enter(bounds: Rectangle, objects: _Objects, other: int, step: int, offsets: I32) -> bool:
    radius_m = (objects.size_lw_m[other, 0] + objects.size_lw_m[other, 1]) / 2
    near = False
    for look in range(len(offsets)):
        pose = objects.pose[step + offsets[look], other]
        ahead_m, left_m = seen_from(bounds, pose[0], pose[1])
        along = abs(ahead_m) <= bounds.half_length + radius_m
        near |= along & (abs(left_m) <= bounds.half_width + radius_m)
    return near


@kernel
def _judge(
    road: Grid,
    objects: _Objects,
    ego: Footprints,
    all_offsets: I32,
    step_s: float,
    excused: U8,
    swept: F64,
    close: Mask,
    seen: F64,
    found: Contacts,
) -> None:
    steps, plans = ego.x.shape
    for step in range(steps):
        looks_ahead = step + all_offsets[_LOOKS - 1] < len(objects.pose)
        offsets = all_offsets[: _LOOKS if looks_ahead else 1]
        bounds = _sweep(ego, step, offsets[len(offsets) - 1] * step_s, swept)
        for other in range(len(objects.kind)):
            if not _may_enter(bounds, objects, other, step, offsets):
                continue
            hull = _hull(objects, other, step, offsets, seen)
            if not meet(bounds, hull):
                continue
            count = 0
            for plan in range(plans):
                cos, sin, half_length = ego.cos[step, plan], ego.sin[step, plan], ego.half_length
                x, y, half_length = swept[0, plan], swept[1, plan], half_length + swept[2, plan]
                close[plan] = meet(Rectangle(x, y, cos, sin, half_length, ego.half_width), hull)
                count += close[plan]
            plan = -1
            for _ in range(count):
                plan += 1
                while not close[plan]:
                    plan += 1
                at = step, plan, other
                _judge_pair(road, objects, ego, at, offsets, step_s, seen, excused, found)


@inlined
def _judge_pair(
    road: Grid,
    objects: _Objects,
    ego: Footprints,
    at: tuple[int, int, int],
    offsets: I32,
    step_s: float,
    seen: F64,
    excused: U8,
    found: Contacts,
) -> None:
    """Once an object is met without fault, it stays excused from that term."""
    step, plan, other = at
    box, speed_mps = ego_box(ego, step, plan), ego.speed_mps[step, plan]
    static = objects.kind[other] >= FIRST_STATIC_KIND
    penalty = 0.5 if static else 0.0
    kind, look = -1, _LOOKS
    if found.no_collision[plan] > penalty and not excused[other, plan] & _NO_COLLISION:
        now = _seen(objects, other, seen, 0)
        if meet(box, now):
            # The speed when first seen, so one that starts from rest counts as stopped throughout.
            other_speed_mps = 0.0 if static else objects.first_speed_mps[other]
            kind = contact_kind(box, speed_mps, ego.center_m, now, other_speed_mps)
    judging_ttc = len(offsets) == _LOOKS and found.ttc_step[plan] < 0 and speed_mps >= CREEPING_MPS
    if judging_ttc and not excused[other, plan] & _NO_NEAR_MISS:
        look = 0
        while look < _LOOKS and not meet(
            slid(box, speed_mps * (offsets[look] * step_s), box.half_length),
            _seen(objects, other, seen, look),
        ):
            look += 1
    if kind < 0 and look == _LOOKS:
        return
    # NaN, where no box is met, is neither ahead nor beside.
    bearing = math.nan
    if look < _LOOKS:
        bearing = bearing_cosine(box, ego.center_m, _seen(objects, other, seen, look))
    beside = abs(bearing) <= AHEAD
    astray = (kind == LATERAL or beside) and (
        is_off_road(road, box) or is_in_several_lanes(road, box)
    )
    if kind == OTHER_STOPPED or kind == FRONT or (kind == LATERAL and astray):  # noqa: SIM109
        found.no_collision[plan] = penalty
        if found.collision_step[plan] < 0:
            found.collision_step[plan], found.collision_object[plan] = step, other
            for field in range(3):
                found.collision_pose[plan, field] = objects.pose[step, other, field]
    elif kind >= 0:
        excused[other, plan] |= _NO_COLLISION
    axle = slid(box, -ego.center_m, 0.0)
    if bearing > AHEAD or (beside and (astray or is_inside(road, axle.x, axle.y, INTERSECTION))):
        found.ttc_step[plan], found.ttc_object[plan] = step, other
        for field in range(3):
            found.ttc_pose[plan, field] = objects.pose[step + offsets[look], other, field]
    elif look < _LOOKS:
        excused[other, plan] |= _NO_NEAR_MISS
