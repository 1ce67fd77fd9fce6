"""The two baselines that look at nothing around them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from roadtest.base.arrays import Array
from roadtest.base.errors import InputError
from roadtest.geometry.plane import relative
from roadtest.model.episode import Episode, Observation
from roadtest.model.scenario import VX, VY, Plans, Trajectory
from roadtest.sim.planners.protocol import Planner, ask, sampled

_STRIDE, _POSES = 5, 8  # Steps between poses, and poses in 4 s.
_CLOSED_LOOP_POSES, _STEP_S = 16, 0.5
_MOST_MPS = 70.0  # In closed loop, a share over 1 would speed up without end.


@dataclass(frozen=True)
class ConstantVelocity:
    """Straight on at the present speed, as NAVSIM's baseline."""

    speed_share: float = 1.0

    def plan(self, observations: Sequence[Observation]) -> Array:
        ego = np.array([observation.now.ego for observation in observations])
        now_mps = np.hypot(ego[:, VX], ego[:, VY])
        speed_mps = np.minimum(self.speed_share * now_mps, np.maximum(now_mps, _MOST_MPS))
        pose = np.zeros((len(ego), _POSES, 3), np.float32)
        pose[..., 0] = np.outer(speed_mps, np.arange(1, _POSES + 1) * _STEP_S)
        return pose


@dataclass(frozen=True)
class Human:
    """What the driver did. It is the one planner that is handed the log."""

    def plan(self, observations: Sequence[Observation]) -> list[Array | Trajectory]:
        return [self._logged(seen.memory["log"], seen) for seen in observations]

    def _logged(self, log: Episode, observation: Observation) -> Array | Trajectory:
        step = int(np.searchsorted(log.time_us, observation.now.time_us))
        if len(log.ego) <= log.now + 1:
            raise InputError(
                f"Scene {log.token} is a made-up start, from which no human drove. Choose another "
                "planner, or the mode open-loop."
            )
        poses = _CLOSED_LOOP_POSES if observation.closed_loop else _POSES
        steps = step + _STRIDE * np.arange(poses + 1)
        logged = np.minimum(steps, len(log.ego) - 1)
        # Where the log ends, the driver is taken to go straight on at the last speed.
        beyond_s = (steps - logged) * (_STEP_S / _STRIDE)
        pose = log.ego[logged, :3]
        ahead = np.column_stack([np.cos(pose[:, 2]), np.sin(pose[:, 2])])
        pose[:, :2] += ahead * (beyond_s * log.ego[-1, VX])[:, None]
        if observation.closed_loop:
            return Trajectory(log.time_us[logged] + np.rint(beyond_s * 1e6).astype(np.int64), pose)
        return relative(observation.now.ego[:3], pose[1:])


def new_memory(planner: Planner, episode: Episode) -> dict[str, Any]:
    return {"log": episode} if isinstance(planner, Human) else {}


def plans_from(planner: Planner, episodes: Sequence[Episode]) -> list[Plans]:
    """One plan from the start of each episode, as NAVSIM takes it."""
    observations = [
        Observation(
            episode.token,
            episode.vehicle,
            episode.road_map,
            episode.route.copy(),
            episode.lit_lanes.copy(),
            episode.moment_at(episode.now),
            episode.past(),
            closed_loop=False,
            memory=new_memory(planner, episode),
            key_frames=episode.key_frames,
        )
        for episode in episodes
    ]
    return list(map(sampled, ask(planner, observations), observations))
