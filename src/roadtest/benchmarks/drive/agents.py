"""A NAVSIM agent as a planner. Its inputs only look like NAVSIM's, which is not imported."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import shapely

from roadtest.base.arrays import F64, I64
from roadtest.base.errors import InputError, some_of
from roadtest.formats.nuscenes.sensor_files import read_image
from roadtest.formats.pcd import read_pcd
from roadtest.geometry.plane import relative
from roadtest.metrics.driving.footprints import box_around
from roadtest.model.episode import Camera, KeyFrame, Observation, Sensing
from roadtest.model.scenario import AX, AY, VX, VY
from roadtest.sim.network import network_of
from roadtest.sim.routes import way_from

CAMERAS = ("cam_f0", "cam_l0", "cam_l1", "cam_l2", "cam_r0", "cam_r1", "cam_r2", "cam_b0")
LIDAR = "lidar_pc"
_LIDAR_FIELDS = ("x", "y", "z", "intensity", "ring", "lidar_info")
_FRAMES, _FRAME_US = 4, 500_000
_COMMAND_AHEAD_M, _COMMAND_ASIDE_M = 20.0, 2.0


class AgentPlanner:
    def __init__(self, agent: Any) -> None:
        if getattr(agent, "requires_scene", False):
            raise InputError(
                f"{type(agent).__name__} has requires_scene set, and a scene holds the future, "
                "which no planner is shown. For NAVSIM's human agent, use the planner human."
            )
        agent.initialize()
        self._agent, config = agent, agent.get_sensor_config()
        self._wanted = [
            {name for name in (*CAMERAS, LIDAR) if _takes(getattr(config, name, False), frame)}
            for frame in range(_FRAMES)
        ]

    def plan(self, observations: Sequence[Observation]) -> list[Any]:
        plans = [self._agent.compute_trajectory(self._input(seen)) for seen in observations]
        self.step_s = float(plans[0].trajectory_sampling.interval_length)
        return [plan.poses for plan in plans]

    def _input(self, observation: Observation) -> SimpleNamespace:
        frames = observation.key_frames() if observation.key_frames else _unsensed(observation)
        statuses, cameras, lidars = [], [], []
        for (ego, sensing), wanted in zip(frames, self._wanted):
            present = {*sensing.cameras, *([LIDAR] if sensing.lidar else [])}
            if lacking := sorted(wanted - present):
                raise InputError(
                    f"Scene {observation.token}: the agent wants {some_of(lacking)}, which is not "
                    "recorded there. Only NAVSIM's own scenes have sensors, and none has any in "
                    "closed loop. Use an agent without sensors, or a two-stage split."
                )
            statuses.append(
                SimpleNamespace(
                    ego_pose=relative(frames[-1].ego[:3], ego[:3]).astype(np.float32),
                    ego_velocity=ego[[VX, VY]].astype(np.float32),
                    ego_acceleration=ego[[AX, AY]].astype(np.float32),
                    driving_command=sensing.command.copy(),
                    in_global_frame=False,
                )
            )
            cameras.append(_cameras(sensing, wanted))
            lidars.append(_lidar(sensing.lidar if LIDAR in wanted else None))
        return SimpleNamespace(ego_statuses=statuses, cameras=cameras, lidars=lidars)


def _takes(setting: Any, frame: int) -> bool:
    return setting if isinstance(setting, bool) else frame in setting


def _unsensed(observation: Observation) -> list[KeyFrame]:
    """The moments nearest to NAVSIM's four frames, with a command read off the route."""
    moments = [*observation.past, observation.now]
    ago_us = observation.now.time_us - np.array([moment.time_us for moment in moments])
    chosen = [np.abs(ago_us - back * _FRAME_US).argmin() for back in reversed(range(_FRAMES))]
    egos = [moments[at].ego for at in chosen]
    return [KeyFrame(ego, Sensing(_command(observation, ego), {}, None)) for ego in egos]


def _command(observation: Observation, ego: F64) -> I64:
    """Left or right if the route is that far aside some way ahead, as in OpenScene."""
    if "route" not in observation.memory:
        now, network = observation.now.ego, network_of(observation.road_map)
        _, center = way_from(network, observation.route, now, box_around(now, observation.vehicle))
        points_m = center[np.diff(center[:, :2], axis=0, prepend=np.inf).any(axis=1), :2]
        observation.memory["route"] = len(points_m) > 1 and shapely.linestrings(points_m)
    chosen = 3  # Unknown.
    if line := observation.memory["route"]:
        ahead = line.interpolate(line.project(shapely.points(ego[:2])) + _COMMAND_AHEAD_M)
        left_m = relative(ego[:3], np.array([ahead.x, ahead.y, 0]))[1]
        chosen = 1 - int(left_m >= _COMMAND_ASIDE_M) + int(left_m <= -_COMMAND_ASIDE_M)
    return np.bincount([chosen], minlength=4)


def _cameras(sensing: Sensing, wanted: Collection[str]) -> SimpleNamespace:
    def camera(found: Camera | None) -> SimpleNamespace:
        return SimpleNamespace(
            image=found and read_image(found.path),
            sensor2lidar_rotation=found and found.lidar_from_camera_rotation.copy(),
            sensor2lidar_translation=found and found.lidar_from_camera_m.copy(),
            intrinsics=found and found.intrinsics.copy(),
            distortion=found and found.distortion.copy(),
            camera_path=found and found.path,
        )

    return SimpleNamespace(
        **{name: camera(sensing.cameras[name] if name in wanted else None) for name in CAMERAS}
    )


def _lidar(path: Path | None) -> SimpleNamespace:
    fields = path and read_pcd(path, "OpenScene point cloud", _LIDAR_FIELDS, by_name=True)
    return SimpleNamespace(lidar_pc=fields and np.array(fields, np.float32), lidar_path=path)
