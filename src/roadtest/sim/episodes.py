"""Episodes from any recording: who can drive from where, and the stretch of log for each."""

from __future__ import annotations

import re
import weakref
from typing import Literal, NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64, U8
from roadtest.base.errors import InputError, check_choice
from roadtest.kernels.rectangles import meeting, rectangle_at
from roadtest.maps.additions import with_bridges
from roadtest.maps.blocks import for_driving
from roadtest.maps.lane_graph import graph_of
from roadtest.maps.routing import lanes_along, on_lanes
from roadtest.model.episode import Episode
from roadtest.model.recording import Recording
from roadtest.model.resampling import STEP_US
from roadtest.model.road_map import RoadMap
from roadtest.model.scenario import (
    VEHICLE,
    VX,
)
from roadtest.sim.logged_ego import at_steps, ego_states, poses_of, sides_m, unbroken_us, vehicle_of
from roadtest.sim.onward import before_loop, straight_on

Drivers = Literal["auto", "ego", "cars"]

STEPS = 82  # So that 81 states are scored, from 0 to 8 s.
LEAST_STEPS = 41  # What one of NAVSIM's plans lasts.
_LATER_STEPS = 20
_PATH_US, _SPARE_S, _BRISK_MPS, _SIGHT_M = 20_000_000, 16.0, 15.0, 80.0
_CAR_LENGTHS_M, _LEAST_WAY_M = (3.0, 6.5), 5.0
_NO_CAR = re.compile("bus|truck|trailer|construction|railed", re.IGNORECASE)
_TRIES_US, _LEAST_PAST_US, _LANE_CHECKS = 1_000_000, 1_500_000, 9

NO_MAP, NO_LANES, NO_EGO, NO_CARS = "no map", "no lanes", "no ego", "no cars"
TOO_SHORT, STANDS, OFF_LANES = "logged too briefly", "hardly moves", "off all lanes"
IN_CONTACT = "starts in contact"
_REMEDY = "Take a start from choose_starts."


_bridged: weakref.WeakKeyDictionary[Recording, RoadMap] = weakref.WeakKeyDictionary()


class Start(NamedTuple):
    """The arguments of `episode_of`."""

    track: int
    frame: int
    steps: int


class Refusal(NamedTuple):
    recording: str
    track: str | None  # Its id, unless the whole recording is at fault.
    reason: str


class Starts(NamedTuple):
    chosen: list[Start]
    refused: list[Refusal]  # One for each driver that has no start at all.


def choose_starts(
    recording: Recording,
    *,
    drivers: Drivers = "auto",
    steps: int = STEPS,
    least_steps: int = LEAST_STEPS,
    every_s: float = 8.0,
) -> Starts:
    """A scenario starts at its current frame, and lasts from `least_steps` to `steps`.

    In a log without such a frame, starts have all `steps` and are at least `every_s` apart.
    `auto` takes a scenario's own ego, and elsewhere every car.
    """
    check_choice("drivers", drivers, Drivers)
    if min(steps, least_steps) < 2 or not every_s > 0:
        raise InputError("An episode needs at least 2 steps, and starts need some time between.")
    ego, focus = recording.ego_track, recording.focus
    only_ego = drivers == "ego" or (drivers == "auto" and ego is not None and focus is not None)
    tracks = [] if ego is None else [ego]
    if not only_ego:
        tracks = sorted({*tracks, *_cars(recording)})
    road_map = _map_of(recording)
    if road_map is None or road_map.block is None or not tracks:
        reason = NO_MAP if road_map is None else NO_LANES if road_map.block is None else None
        return Starts(
            [], [Refusal(recording.name, None, reason or (NO_EGO if only_ego else NO_CARS))]
        )
    starts = Starts([], [])
    for track in tracks:
        found = _starts_of(recording, road_map, track, steps, least_steps, round(every_s * 1e6))
        if isinstance(found, str):
            starts.refused.append(Refusal(recording.name, recording.ids[track], found))
        else:
            starts.chosen.extend(found)
    return starts


def _map_of(recording: Recording) -> RoadMap | None:
    """A scenario's map is its own, and is mended where its ego shows that a lane is missing."""
    road_map, ego = recording.road_map, recording.ego_track
    if road_map is not None and road_map.block is None and recording.focus and ego is not None:
        if recording not in _bridged:
            rows = np.arange(*recording.track_start[ego : ego + 2])
            _bridged[recording] = with_bridges(road_map, poses_of(recording, rows))
        road_map = _bridged[recording]
    return road_map and for_driving(road_map)


def _cars(recording: Recording) -> list[int]:
    length_m = sides_m(recording)[:, 0]
    sized = (_CAR_LENGTHS_M[0] <= length_m) & (length_m <= _CAR_LENGTHS_M[1])
    tracks = np.flatnonzero(sized & (recording.kind == VEHICLE)).tolist()
    return [track for track in tracks if not _NO_CAR.search(recording.labels[track])]


def _starts_of(
    recording: Recording, road_map: RoadMap, track: int, steps: int, least_steps: int, every_us: int
) -> list[Start] | str:
    """Or why there are none."""
    rows = np.arange(*recording.track_start[track : track + 2])
    frame, focus = recording.frame[rows], recording.focus
    time_us = recording.frame_us[frame]
    since_us, until_us = unbroken_us(recording, time_us)
    lasts = np.minimum((until_us - time_us + _slack_us(recording)) // STEP_US + 1, steps)
    if focus is None:
        aged = np.maximum((time_us - since_us - _LEAST_PAST_US) // _TRIES_US, -1)
        tried = np.flatnonzero((np.diff(aged, prepend=-1) > 0) & (lasts == steps))
    else:
        tried = np.flatnonzero((frame == focus.current_frame) & (lasts >= min(least_steps, steps)))
    if not len(tried):
        return TOO_SHORT
    ends = np.searchsorted(time_us, time_us[tried] + (lasts[tried] - 1) * STEP_US, "right") - 1
    first, last = poses_of(recording, rows[tried]), poses_of(recording, rows[ends])
    given = focus is not None and track == recording.ego_track
    good = given | (np.hypot(*(last - first)[:, :2].T) >= _LEAST_WAY_M)
    if not good.any():
        return STANDS
    checked = np.linspace(tried, ends, 1 if given else _LANE_CHECKS).astype(np.int64)[:, good]
    on = on_lanes(road_map, poses_of(recording, rows[checked.ravel()]))
    good[good] = on.reshape(checked.shape).all(axis=0)
    if not good.any():
        return OFF_LANES
    starts, free_us = [], time_us[0]
    for at in tried[good].tolist():
        if time_us[at] >= free_us and (given or not _in_contact(recording, track, frame[at])):
            starts.append(Start(track, int(frame[at]), int(lasts[at])))
            free_us = time_us[at] + every_us - STEP_US // 2
    return starts or IN_CONTACT


def _slack_us(recording: Recording) -> int:
    """Frames that are meant to be a step apart count as steps, whatever their clock says."""
    return STEP_US // 2 * (recording.nominal_step_us == STEP_US)


def _in_contact(recording: Recording, track: int, frame: int) -> bool:
    start = recording.track_start
    there = (recording.frame[start[:-1]] <= frame) & (frame <= recording.frame[start[1:] - 1])
    rows = recording.states_at(np.flatnonzero(there), np.array(frame))
    rows = rows[rows >= 0]
    pose, tracks = poses_of(recording, rows), recording.track[rows]
    box = rectangle_at(pose[tracks == track][0], *vehicle_of(recording, track)[:2])
    return bool(meeting(box, pose, sides_m(recording)[tracks])[tracks != track].any())


def episode_of(
    recording: Recording, ego_track: int, start_frame: int, steps: int = STEPS
) -> Episode:
    """At 10 Hz, for as many of `steps` as the track lasts, with up to 2 s before and after."""
    name, frames = recording.name, len(recording.frame_us)
    known = 0 <= ego_track < len(recording.ids) and 0 <= start_frame < frames
    row = int(recording.states_at(np.array(ego_track), np.array(start_frame))) if known else -1
    if row < 0:
        raise InputError(f"{name} has no track {ego_track} at frame {start_frame}. {_REMEDY}")
    token = f"{name}-{recording.ids[ego_track]}-{start_frame}"
    if ego_track == recording.ego_track and recording.focus is not None:
        token = name if start_frame == recording.focus.current_frame else token
    if (road_map := _map_of(recording)) is None:
        raise InputError(f"Scene {token} has no map to drive on. {_REMEDY}")
    part, now = at_steps(recording, ego_track, start_frame, steps + _LATER_STEPS)
    if min(steps, len(part.frame_us) - now) < 2:
        raise InputError(f"Scene {token} lasts for less than 2 steps. {_REMEDY}")

    own = part.ids.index(recording.ids[ego_track])
    pose = part.dense(np.column_stack([part.position_m, part.yaw_rad]))
    velocity_mps, vehicle = part.dense(part.velocity_mps), vehicle_of(recording, ego_track)
    ego = ego_states(part.frame_us, pose[:, own], velocity_mps[:, own], vehicle)
    fastest_mps = max(_BRISK_MPS, float(ego[:, VX].max()))
    path = np.vstack([ego[now, :3], _path_from(recording, row, steps)])
    route = _route(road_map, path, _SPARE_S * fastest_mps)
    if not len(route):
        raise InputError(f"Scene {token}: the ego is {OFF_LANES} of its map. {_REMEDY}")

    # Those that come into sight of some place that a planner can have reached by then.
    reach_m = _SIGHT_M + fastest_mps * np.maximum(part.frame_us - part.frame_us[now], 0) / 1e6
    x, y = pose[..., 0] - ego[now, 0], pose[..., 1] - ego[now, 1]
    matters = (x * x + y * y < reach_m[:, None] ** 2).any(axis=0)
    matters[own] = False
    others = np.flatnonzero(matters)
    lit_lanes, lights = _lights(recording, road_map, part.frame_us)
    return Episode(
        token=token,
        log=name,
        vehicle=vehicle,
        time_us=part.frame_us,
        now=now,
        steps=min(steps, len(ego) - now),
        ego=ego,
        ids=[part.ids[track] for track in others.tolist()],
        kind=part.kind[others],
        size_lw_m=sides_m(part)[others],
        pose=pose.take(others, axis=1),
        velocity_mps=velocity_mps.take(others, axis=1),
        lit_lanes=lit_lanes,
        lights=lights,
        road_map=road_map,
        route=route,
    )


def _path_from(recording: Recording, row: int, steps: int) -> F64:
    """The driver's poses from a state on. Those after the episode show which way it was bound."""
    rows = np.arange(row, recording.track_start[recording.track[row] + 1])
    time_us = recording.frame_us[recording.frame[rows]]
    return poses_of(recording, rows[time_us < time_us[0] + max(_PATH_US, steps * STEP_US)])


def _route(road_map: RoadMap, path: F64, spare_m: float) -> I64:
    """The blocks of a path, and those that lie straight on from its end."""
    lanes = lanes_along(road_map, path).tolist()
    if not lanes:
        return np.empty(0, np.int64)
    graph = graph_of(road_map)
    lanes += before_loop(graph, lanes + straight_on(graph, lanes[-1], spare_m))[len(lanes) :]
    return np.array(list(dict.fromkeys(graph.block[lanes].tolist())), np.int64)


def _lights(recording: Recording, road_map: RoadMap, time_us: I64) -> tuple[I64, U8]:
    if recording.lights is None or road_map.block is None:
        return np.empty(0, np.int64), np.empty((len(time_us), 0), np.uint8)
    light, lane = recording.lights.lanes.pairs()
    for_cars = road_map.block[lane] >= 0
    return lane[for_cars], recording.lights.at(time_us).take(light[for_cars], axis=1)
