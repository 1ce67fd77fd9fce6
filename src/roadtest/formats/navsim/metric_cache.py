"""One `metric_cache.pkl` as a `Scenario`: NAVSIM 1's, NAVSIM 2's, or a training cache."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from roadtest.base.arrays import F64, I64, positions_in
from roadtest.base.errors import InputError, shortened
from roadtest.formats import pickles
from roadtest.formats.navsim import names
from roadtest.formats.navsim.poses import LEAST_STEP_S, MOST_STEP_S
from roadtest.formats.pickles import array_of, items_of, number_of
from roadtest.formats.wkb import read_corners, read_shapes
from roadtest.geometry.shapes import Shapes
from roadtest.model.resampling import STEP_S, STEP_US
from roadtest.model.road_map import Layer, RoadMap
from roadtest.model.scenario import (
    FIRST_STATIC_KIND,
    HEADING,
    KINDS,
    STATE_FIELDS,
    STEERING,
    Plans,
    Scenario,
    Signals,
    Tracks,
    Trajectory,
    Vehicle,
)

STEPS = 40
_MOST_TRACK_STEPS = 1 << 22
FARTHEST_M = 1e9
LATEST_US = 2**53  # Times pass through floats.
_UNUSED = ("_detections_tracks", "past_detections_tracks", "future_tracked_objects")
# Enums come by value or by name.
KIND_CODES = {key: code for code, name in enumerate(KINDS) for key in (code, name.upper())}
KIND_CODES |= {7: 0, "EGO": 0}
LAYER_CODES = {
    Layer.LANE: (0, "LANE"),
    Layer.INTERSECTION: (1, "INTERSECTION"),
    Layer.DRIVABLE: (5, "DRIVABLE_AREA"),
    Layer.CONNECTOR: (11, "LANE_CONNECTOR"),
    Layer.CAR_PARK: (15, "CARPARK_AREA"),
    Layer.ROAD: (17, "ROADBLOCK"),
}
_LAYERS = {key: layer for layer, keys in LAYER_CODES.items() for key in keys}


@dataclass(frozen=True, eq=False)
class CachedScene:
    scenario: Scenario
    version: int  # Of NAVSIM: 1 or 2. Training caches are of the first kind.
    map_root: str | None  # Where the maps were when the cache was written.


def read_metric_cache(path: Path, token: str, log: str) -> CachedScene:
    try:
        return pickles.load(
            path, names.METRIC_CACHE, lambda cache: _scene(cache, token, log), _UNUSED
        )
    except InputError:
        raise
    except pickles.MISMATCHES as error:
        lacks = isinstance(error, AttributeError)
        cause = f"it lacks {str(error).split()[-1]}" if lacks else shortened(str(error))
        raise InputError(
            f"{path}: this is not a NAVSIM metric cache that can be scored ({cause}). "
            "Run NAVSIM's metric caching again for this scene."
        ) from None


def _scene(cache: Any, token: str, log: str) -> CachedScene:
    width, front, rear, _, wheel_base = (
        cache.ego_state._car_footprint._vehicle_parameters.arguments[:5]
    )
    width, front, rear, wheel_base = (float(number_of(n)) for n in (width, front, rear, wheel_base))
    vehicle = Vehicle(front + rear, width, wheel_base, (front + rear) / 2 - rear)
    version = 2 if hasattr(cache, "past_human_trajectory") else 1
    place = getattr(cache, "map_parameters", None)
    road_map = _road_map(cache.drivable_area_map, number_of(place.map_name) if place else "")
    route = set(map(number_of, cache.route_lane_ids))
    tracks, seen_now = _tracks(cache)
    reference = human = progress_m = None
    if hasattr(cache, "pdm_progress"):
        earned = cache.pdm_progress
        progress_m = float(
            array_of(earned).item() if isinstance(earned, pickles.Holder) else number_of(earned)
        )
    else:
        states = cache.trajectory.arguments[0]
        reference = Trajectory(_times(states), np.array([_axle(s, vehicle) for s in states]))
    if version == 2 and cache.scene_type.arguments[-1] in (0, "ORIGINAL"):
        poses, sampling = cache.human_trajectory.poses, cache.human_trajectory.trajectory_sampling
        poses = array_of(poses).astype(np.float64).reshape(1, -1, 3)
        human = Plans(poses, float(number_of(sampling.interval_length)))
    scenario = Scenario(
        token=token,
        log=log,
        time_us=int(number_of(cache.ego_state._time_point.time_us)),
        step_s=STEP_S,
        vehicle=vehicle,
        ego=_state(cache.ego_state, vehicle),
        history=_history(cache.past_human_trajectory, vehicle) if version == 2 else None,
        tracks=tracks,
        seen_now=seen_now,
        signals=_signals(cache.observation._occupancy_maps_tl) if version == 2 else None,
        road_map=road_map,
        on_route=np.array([name in route for name in road_map.ids], np.bool_),
        center_line=_center_line(cache.centerline),
        human=human,
        reference=reference,
        reference_progress_m=progress_m,
    )
    _check(scenario)
    map_root, lit = place and path_text(place.map_root), scenario.signals
    check_names([token, log, road_map.name, map_root or ""], tracks.ids, road_map.ids)
    check_names(lit.ids if lit else ())
    return CachedScene(scenario, version, map_root or None)


def check_names(*lists: Iterable[str]) -> None:
    """Raises if one is not text, or has half a character, which no table or page can hold."""
    "".join(itertools.chain(*lists)).encode()


def _check(scenario: Scenario) -> None:
    tracks, human, reference = scenario.tracks, scenario.human, scenario.reference
    seen = scenario.seen_now
    numbers: dict[str, Any] = {
        "the ego's state": scenario.ego,
        "the ego's history": scenario.history,
        "the vehicle's size": np.array(scenario.vehicle),
        "an object's size": tracks.size_lw_m,
        "an object's pose now": None if seen is None else tracks.pose[0, seen],
        "the map": scenario.road_map.areas.points_m,
        "a red light": scenario.signals and scenario.signals.areas.points_m,
        "the centre line": scenario.center_line.points_m,
        "the human's plan": human and human.pose,
        "the reference plan": reference.pose if reference else scenario.reference_progress_m,
    }
    for name, values in numbers.items():
        if values is not None and not (np.abs(values) < FARTHEST_M).all():
            raise ValueError(f"{name} is not finite")
    if len(scenario.center_line.points_m) < 2:
        raise ValueError("its centre line is empty")
    if human and not (human.pose.size and LEAST_STEP_S <= human.step_s <= MOST_STEP_S):
        raise ValueError("the human's plan has no poses, or an absurd step")
    if min(scenario.vehicle[:3]) <= 0 or (tracks.size_lw_m < 0).any():
        raise ValueError("the vehicle has no size, or an object a negative one")
    if abs(scenario.time_us) > LATEST_US:
        raise ValueError("its time is not in microseconds")


def path_text(value: Any) -> str:
    return value if isinstance(value, str) else str(PurePosixPath(*value.arguments))


def pose_of(pose: Any) -> list[float]:
    return [float(number_of(value)) for value in (pose.x, pose.y, pose.heading)]


def _axle(state: Any, vehicle: Vehicle) -> list[float]:
    x, y, heading = pose_of(state._car_footprint._center)
    return [
        x - vehicle.center_m * math.cos(heading),
        y - vehicle.center_m * math.sin(heading),
        heading,
    ]


def _state(state: Any, vehicle: Vehicle) -> F64:
    motion = state._dynamic_car_state
    velocity, acceleration = motion._rear_axle_velocity_2d, motion._rear_axle_acceleration_2d
    values = [
        velocity._x,
        velocity._y,
        acceleration._x,
        acceleration._y,
        state._tire_steering_angle,
    ]
    values += [motion._tire_steering_rate, motion._angular_velocity, motion._angular_acceleration]
    return np.array([*_axle(state, vehicle), *map(number_of, values)], np.float64)


def _times(states: list[Any]) -> I64:
    time_us = np.array([number_of(state._time_point.time_us) for state in states], np.int64)
    if len(time_us) < 2 or np.diff(time_us).min() <= 0 or np.ptp(time_us) > 1000 * STEP_US:
        raise ValueError("the times of a trajectory do not rise steadily")
    return time_us


def history_times(logged_us: I64) -> I64:
    """A sample every step from the first logged state, less the last: NAVSIM leaves it out."""
    return np.arange(logged_us[0], logged_us[-1], STEP_US)[:-1]


def _history(trajectory: Any, vehicle: Vehicle) -> F64 | None:
    if trajectory is None:
        return None
    states = trajectory.arguments[0]
    time_us, logged = _times(states), np.array([_state(state, vehicle) for state in states])
    time_us -= time_us[0]
    logged[:, HEADING] = np.unwrap(logged[:, HEADING])
    sample_us = history_times(time_us)
    history = np.zeros((len(sample_us), STATE_FIELDS))
    for field in range(STEERING + 1):
        history[:, field] = np.interp(sample_us, time_us, logged[:, field])
    return history


def _tracks(cache: Any) -> tuple[Tracks, I64 | None]:
    """Poses come from the outlines, which are all that every kind of cache has for each step."""
    observation = cache.observation
    if not math.isclose(number_of(observation._sample_interval), STEP_S):
        raise ValueError(f"its step is not {STEP_S} s")
    first_seen = observation._unique_objects
    ids, objects = [number_of(name) for name in first_seen], list(first_seen.values())
    frames = [
        observation._occupancy_maps[at].arguments
        for at in map(number_of, observation._global_to_local_idcs)
        if at < len(observation._occupancy_maps)
    ]
    if len(frames) <= STEPS or len(frames) * len(ids) > _MOST_TRACK_STEPS:
        raise ValueError(f"it has {len(ids):,} objects at {len(frames):,} steps")
    track = positions_in(ids, [name for frame in frames for name in items_of(frame[0])])
    step = np.repeat(np.arange(len(frames)), [len(items_of(frame[0])) for frame in frames])
    outlines = itertools.chain.from_iterable(items_of(frame[1]) for frame in frames)
    boxes = track >= 0  # The rest are red lights.
    corners = read_corners(
        [box.arguments[0] for box in itertools.compress(outlines, boxes.tolist())]
    )
    if not (np.abs(corners) < FARTHEST_M).all():
        raise ValueError("an object's position is not finite")
    pose = np.full((len(frames), len(ids), 3), np.nan)
    forward = (corners[:, 0] - corners[:, 1]) + (corners[:, 3] - corners[:, 2])
    pose[step[boxes], track[boxes], :2] = (corners[:, 0] + corners[:, 2]) / 2
    pose[step[boxes], track[boxes], 2] = np.arctan2(forward[:, 1], forward[:, 0])

    seen_now = None
    if current := getattr(cache, "current_tracked_objects", None):
        seen = {
            number_of(one._metadata.track_token): one
            for one in current[0].tracked_objects.tracked_objects
        }
        row = dict(zip(ids, range(len(ids))))
        seen_now = np.array([row[name] for name in seen], np.int64)
        for name, one in seen.items():  # Reactive traffic minds how many turns a heading has.
            pose[0, row[name]], objects[row[name]] = pose_of(one._box._center), one
    kind = np.array(
        [KIND_CODES[one._tracked_object_type.arguments[-1]] for one in objects], np.uint8
    )
    size = [(number_of(one._box._length), number_of(one._box._width)) for one in objects]
    speed_mps = [
        math.hypot(number_of(one._velocity._x), number_of(one._velocity._y)) if moves else 0.0
        for one, moves in zip(objects, (kind < FIRST_STATIC_KIND).tolist())
    ]
    size_m = np.array(size, np.float64).reshape(-1, 2)
    return Tracks(ids, kind, size_m, np.array(speed_mps, np.float64), pose), seen_now


def _signals(frames: list[Any]) -> Signals:
    outlines: dict[str, bytes] = {}
    for tokens, polygons in frames:
        outlines.update(zip(tokens, (polygon.arguments[0] for polygon in items_of(polygons))))
    red = np.array([[name in tokens for name in outlines] for tokens, _ in frames], np.bool_)
    ids = [name.removeprefix("red_light_") for name in outlines]
    return Signals(ids, read_shapes(list(outlines.values())), red.reshape(len(frames), len(ids)))


def _road_map(drivable: Any, name: str) -> RoadMap:
    ids, layers, polygons = map(items_of, drivable.arguments[:3])
    if not len(ids) == len(layers) == len(polygons):
        raise ValueError("its map's lists differ in length")
    known = [at for at, layer in enumerate(layers) if layer.arguments[-1] in _LAYERS]
    if all(type(polygon) is pickles.Holder for polygon in polygons):
        areas = read_shapes([polygons[at].arguments[0] for at in known])
    else:  # Training caches hold the outer rings as arrays.
        areas = Shapes.of_chains([array_of(polygons[at])[:, :2] for at in known])
    layer = np.array([_LAYERS[layers[at].arguments[-1]] for at in known], np.uint8)
    return RoadMap(name, [str(number_of(ids[at])) for at in known], layer, areas)


def _center_line(line: Any) -> Shapes:
    content = line.arguments[0]
    if isinstance(content, bytes):  # A training cache.
        return Shapes.of_chains([read_shapes([content]).points_m])
    points = [(number_of(pose.x), number_of(pose.y)) for pose in items_of(content)]
    return Shapes.of_chains([np.array(points, np.float64).reshape(-1, 2)])
