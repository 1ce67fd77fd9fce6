"""The town's recordings as scenarios, and a made-up planner."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import F64
from roadtest.geometry.plane import placed, relative
from roadtest.geometry.shapes import Shapes
from roadtest.model.recording import Recording
from roadtest.model.road_map import Layer, RoadMap
from roadtest.model.scenario import (
    PACIFICA,
    STATE_FIELDS,
    VX,
    Plans,
    Scenario,
    Tracks,
    Trajectory,
)

_STEPS, _STRIDE, _HISTORY = 40, 5, 15
_SIGHT_M = 50.0
_LANES_IN_A_LOOP = 8


def scenario_at(road_map: RoadMap, recording: Recording, frame: int, token: str) -> Scenario:
    """The human drives on at one speed, and is the reference too. No light is ever red."""
    count, own = len(recording.labels), recording.ego_track
    pose = np.column_stack([recording.position_m, recording.yaw_rad]).reshape(count, -1, 3)
    speed_mps = np.hypot(*recording.velocity_mps.T).reshape(count, -1)
    axle, future = pose[own], slice(frame, frame + _STEPS + 1)
    states = np.zeros((len(axle), STATE_FIELDS))
    states[:, :VX], states[:, VX] = axle, speed_mps[own]
    near = np.hypot(*(pose[:, frame, :2] - axle[frame, :2]).T) < _SIGHT_M
    seen = np.flatnonzero(near & (np.arange(count) != own))
    route, line_m = _route(road_map, axle[frame, :2])
    return Scenario(
        token=token,
        log=recording.name,
        time_us=int(recording.time_us[frame]),
        step_s=0.1,
        vehicle=PACIFICA,
        ego=states[frame],
        history=states[frame - _HISTORY : frame],
        tracks=Tracks(
            [f"{recording.labels[track]}-{track}" for track in seen.tolist()],
            recording.kind[seen],
            recording.size_lwh_m[seen, :2],
            speed_mps[seen, frame],
            pose[seen, future].transpose(1, 0, 2).copy(),
        ),
        seen_now=np.arange(len(seen)),
        signals=None,
        road_map=road_map,
        on_route=np.isin(np.arange(len(road_map.ids)), route),
        center_line=Shapes.of_chains([line_m]),
        human=Plans(relative(axle[frame], axle[future][_STRIDE::_STRIDE])[None], 0.5),
        reference=Trajectory(recording.time_us[future], axle[future]),
    )


def _route(road_map: RoadMap, place_m: F64) -> tuple[list[int], F64]:
    """Most of the way round the block, from the lane before the ego's, and the line along it."""
    lines = road_map.center_lines or Shapes.of_chains([])
    lanes = np.flatnonzero(np.isin(road_map.layer, [Layer.LANE, Layer.CONNECTOR])).tolist()

    def detour_m(lane: int) -> float:
        line_m = lines.chains(lane)[0]
        to_points_m = np.hypot(*(line_m - place_m).T)
        return float(
            (to_points_m[:-1] + to_points_m[1:] - np.hypot(*np.diff(line_m, axis=0).T)).min()
        )

    loop, own = divmod(min(lanes, key=detour_m), _LANES_IN_A_LOOP)
    route = [loop * _LANES_IN_A_LOOP + (own + on) % _LANES_IN_A_LOOP for on in range(-1, 5)]
    return route, np.concatenate([lines.chains(lane)[0] for lane in route])


def plan(scenario: Scenario, random: np.random.Generator) -> F64:
    """(8, 3) poses: mostly the human's, a little slow; now and then it drifts or misses a turn."""
    human = (scenario.human or Plans(np.zeros((1, 8, 3)), 0.5)).pose[0]
    share, fault = np.arange(1, 9) / 8, random.random()
    if fault < 0.15:
        return np.outer(4 * share * scenario.ego[VX], [1, 0, 0])
    slowed = share * random.uniform(0.85, 1)
    pose = np.column_stack([np.interp(slowed, [0, *share], [0, *axis]) for axis in human.T])
    drift_m = random.choice([-5.0, 3.0]) if fault < 0.35 else random.normal(0, 0.1)
    turn_rad = np.arctan2(drift_m, 4 * scenario.ego[VX])
    return placed(pose, np.column_stack([0 * share, drift_m * share, turn_rad + 0 * share]))
