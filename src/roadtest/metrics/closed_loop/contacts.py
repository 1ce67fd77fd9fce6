"""The terms that other road users decide: first contacts, and the time to collision."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64, U8, Mask
from roadtest.kernels.jit import kernel
from roadtest.kernels.rectangles import meet, rectangle_at, slid
from roadtest.metrics.driving.contacts import (
    AHEAD,
    CREEPING_MPS,
    FRONT,
    LATERAL,
    OTHER_STOPPED,
    REAR,
    bearing_cosine,
    contact_kind,
)
from roadtest.model.drive import Drive
from roadtest.model.scenario import FIRST_STATIC_KIND, Vehicle

_KINDS = (  # nuPlan's names, in the order of `contact_kind`.
    "stopped_ego_collision",
    "stopped_track_collision",
    "active_rear_collision",
    "active_front_collision",
    "active_lateral_collision",
)
_SIDES = {FRONT: "front", LATERAL: "lateral", REAR: "rear"}
_SLIDE_S, _SLIDES = 0.1, 29


class Contact(NamedTuple):
    """The first one with an object, which is the only one that is judged."""

    step: int
    track: int  # Of the episode's objects.
    kind: str
    at_fault: bool
    side: str  # front, lateral or rear, whoever moved


class Encounters(NamedTuple):
    contacts: list[Contact]  # In order of time.
    ttc_s: F64  # (n,) infinite beyond 2.9 s
    ttc_track: I64  # (n,) or -1


def judge_encounters(
    drive: Drive, center: F64, speed_mps: F64, one_lane: Mask, in_intersection: Mask
) -> Encounters:
    """`center` is the (n, 3) pose of the ego's box."""
    episode, steps = drive.episode, len(center)
    first = np.full((len(episode.kind), 4), -1, np.int64)
    ttc_s, ttc_track = np.full(steps, np.inf), np.full(steps, -1, np.int64)
    objects = drive.pose, drive.velocity_mps, episode.size_lw_m, episode.kind
    ego = center, speed_mps, one_lane, in_intersection
    _judge(ego, episode.vehicle, objects, first, ttc_s, ttc_track)
    met = np.flatnonzero(first[:, 0] >= 0).tolist()
    contacts = [
        Contact(step, track, _KINDS[kind], bool(at_fault), _SIDES[side])
        for track, (step, kind, at_fault, side) in zip(met, first[met].tolist())
    ]
    return Encounters(sorted(contacts), ttc_s, ttc_track)


@kernel
def _judge(
    ego: tuple[F64, F64, Mask, Mask],
    vehicle: Vehicle,
    objects: tuple[F64, F64, F64, U8],
    first: I64,
    ttc_s: F64,
    ttc_track: I64,
) -> None:
    center, speeds_mps, one_lane, in_intersection = ego
    pose, velocity_mps, size_lw_m, kinds = objects
    for step in range(len(center)):
        box = rectangle_at(center[step], vehicle.length_m, vehicle.width_m)
        speed_mps, wary = speeds_mps[step], in_intersection[step] or not one_lane[step]
        for track in range(len(kinds)):
            if first[track, 0] >= 0 or math.isnan(pose[step, track, 0]):
                continue
            other = rectangle_at(pose[step, track], size_lw_m[track, 0], size_lw_m[track, 1])
            other_mps = math.sqrt(
                velocity_mps[step, track, 0] ** 2 + velocity_mps[step, track, 1] ** 2
            )
            if kinds[track] >= FIRST_STATIC_KIND or math.isnan(other_mps):
                other_mps = 0.0
            if meet(box, other):
                kind = contact_kind(box, speed_mps, vehicle.center_m, other, other_mps)
                at_fault = (kind == OTHER_STOPPED) | (kind == FRONT)
                at_fault |= (kind == LATERAL) & (not one_lane[step])
                first[track, 0], first[track, 1], first[track, 2] = step, kind, at_fault
                first[track, 3] = contact_kind(box, math.inf, vehicle.center_m, other, math.inf)
                if at_fault:
                    ttc_s[step], ttc_track[step] = 0.0, track
                continue
            bearing = bearing_cosine(box, vehicle.center_m, other)
            if speed_mps <= CREEPING_MPS or not (bearing > AHEAD or (wary and bearing >= -AHEAD)):
                continue
            for slide in range(1, _SLIDES + 1):
                after_s = slide * _SLIDE_S
                # Each goes along its own heading, and forwards even when it is reversing.
                if after_s < ttc_s[step] and meet(
                    slid(box, speed_mps * after_s, box.half_length),
                    slid(other, other_mps * after_s, other.half_length),
                ):
                    ttc_s[step], ttc_track[step] = after_s, track
