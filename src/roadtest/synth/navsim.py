"""The town as a NAVSIM 2 metric cache and a submission.

The cache has only the fields that roadtest reads, so NAVSIM itself could not score from it.
"""

from __future__ import annotations

import hashlib
import lzma
from pathlib import Path
from typing import Any

import numpy as np

from roadtest.base.arrays import F64
from roadtest.base.files import replacing, writing
from roadtest.formats import pickles
from roadtest.formats.navsim.metric_cache import LAYER_CODES
from roadtest.formats.navsim.names import BY_CLASS
from roadtest.formats.navsim.scenes import FILE_NAME
from roadtest.formats.navsim.submission import write_submission
from roadtest.formats.wkb import polygon_bytes
from roadtest.geometry.plane import box_corners, placed
from roadtest.model.resampling import STEP_US
from roadtest.model.scenario import AX, AY, STATE_FIELDS, VX, VY, Scenario, Vehicle
from roadtest.synth.planning import plan, scenario_at
from roadtest.synth.town import Town

_FRAMES = (20, 25, 50, 55)  # In pairs half a second apart, for two-frame comfort.


def write_driving_example(town: Town, folder: Path, seed: int = 0) -> tuple[Path, Path]:
    """Write a metric cache and a planner's submission into `folder`, and return their paths."""
    cache, results = folder / "town-metric-cache", folder / "town-plans.pkl"
    random, plans = np.random.default_rng(seed), {}
    for recording in town.recordings:
        for frame in _FRAMES:
            token = hashlib.sha256(f"{recording.name}/{frame}".encode()).hexdigest()[:16]
            scenario = scenario_at(town.road_map, recording, frame, token)
            write_scene(cache, scenario)
            plans[token] = plan(scenario, random).astype(np.float32)
    team = dict.fromkeys(("team_name", "authors", "email", "institution", "country"), "")
    write_submission(results, plans, step_s=0.5, version=2, **team)
    return cache, results


def write_scene(cache: Path, scenario: Scenario) -> None:
    path = cache / scenario.log / "unknown" / scenario.token / FILE_NAME
    with writing(path), replacing(path) as partial, lzma.open(partial, "wb", preset=0) as file:
        pickles.dump(_metric_cache(scenario), file)


def _new(name: str, /, **attributes: Any) -> pickles.Instance:
    return pickles.Instance(BY_CLASS[name], attributes)


def _call(name: str, *arguments: Any) -> pickles.Call:
    return pickles.Call(BY_CLASS[name], arguments)


def _pose(pose: F64) -> pickles.Instance:
    return _new("StateSE2", **dict(zip(("x", "y", "heading"), pose.tolist())))


def _vector(x: float, y: float) -> pickles.Instance:
    return _new("StateVector2D", _x=float(x), _y=float(y))


def _ego_state(state: F64, time_us: int, vehicle: Vehicle) -> pickles.Instance:
    state = np.pad(state, (0, STATE_FIELDS - len(state)))
    half_m, center_m = vehicle.length_m / 2, vehicle.center_m
    sizes_m = vehicle.width_m, half_m + center_m, half_m - center_m, center_m, vehicle.wheel_base_m
    footprint = _new(
        "CarFootprint",
        _center=_pose(placed(state[:3], np.array([center_m, 0, 0]))),
        _vehicle_parameters=_call("VehicleParameters", *sizes_m),
    )
    motion = _new(
        "DynamicCarState",
        _rear_axle_velocity_2d=_vector(state[VX], state[VY]),
        _rear_axle_acceleration_2d=_vector(state[AX], state[AY]),
        **dict.fromkeys(("_tire_steering_rate", "_angular_velocity", "_angular_acceleration"), 0.0),
    )
    return _new(
        "EgoState",
        _car_footprint=footprint,
        _dynamic_car_state=motion,
        _tire_steering_angle=0.0,
        _time_point=_new("TimePoint", time_us=int(time_us)),
    )


def _observation(scenario: Scenario) -> pickles.Instance:
    tracks = scenario.tracks
    rings_m = box_corners(tracks.pose, tracks.size_lw_m)[:, :, [0, 1, 2, 3, 0]]
    frames = [
        _call(
            "PDMOccupancyMap", list(tracks.ids), [_call("from_wkb", polygon_bytes(r)) for r in step]
        )
        for step in rings_m
    ]
    objects = {
        name: _new(
            "Agent",
            _tracked_object_type=_call("TrackedObjectType", kind),
            _box=_new("OrientedBox", _length=size_m[0], _width=size_m[1]),
            _velocity=_vector(speed_mps * np.cos(heading), speed_mps * np.sin(heading)),
        )
        for name, kind, size_m, speed_mps, heading in zip(
            tracks.ids,
            tracks.kind.tolist(),
            tracks.size_lw_m.tolist(),
            tracks.first_speed_mps,
            tracks.pose[0, :, 2],
        )
    }
    return _new(
        "PDMObservation",
        _sample_interval=scenario.step_s,
        _global_to_local_idcs=list(range(len(frames))),
        _occupancy_maps=frames,
        _occupancy_maps_tl=[([], [])] * len(frames),
        _unique_objects=objects,
    )


def _metric_cache(scenario: Scenario) -> pickles.Instance:
    road_map, vehicle, now_us = scenario.road_map, scenario.vehicle, scenario.time_us
    human, reference, history = scenario.human, scenario.reference, scenario.history
    if human is None or reference is None or history is None:
        raise ValueError("A first-stage scene has a human plan, a reference and a history.")
    logged = [*history, scenario.ego]
    past_us = now_us + STEP_US * np.arange(1 - len(logged), 1)

    def trajectory(states: Any, time_us: Any) -> pickles.Call:
        timed = [_ego_state(state, at_us, vehicle) for state, at_us in zip(states, time_us)]
        return _call("InterpolatedTrajectory", timed)

    rings_m = [road_map.areas.chains(area)[0] for area in range(len(road_map.ids))]
    return _new(
        "MetricCache",
        scene_type=_call("SceneFrameType", 0),
        ego_state=_ego_state(scenario.ego, now_us, vehicle),
        trajectory=trajectory(reference.pose, reference.time_us),
        past_human_trajectory=trajectory(logged, past_us),
        human_trajectory=_new(
            "Trajectory",
            poses=human.pose[0],
            trajectory_sampling=_new("TrajectorySampling", interval_length=human.step_s),
        ),
        observation=_observation(scenario),
        centerline=_call("PDMPath", [_pose(point) for point in scenario.center_line.points_m]),
        route_lane_ids=[road_map.ids[area] for area in np.flatnonzero(scenario.on_route).tolist()],
        drivable_area_map=_call(
            "PDMDrivableMap",
            list(road_map.ids),
            [_call("SemanticMapLayer", LAYER_CODES[layer][0]) for layer in road_map.layer.tolist()],
            [_call("from_wkb", polygon_bytes(ring_m)) for ring_m in rings_m],
        ),
    )
