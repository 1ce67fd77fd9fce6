"""nuPlan's closed loop: plan, follow the plan for one step, move the traffic, and plan again."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Literal

import numpy as np

from roadtest.base.errors import InputError, check_choice, counted
from roadtest.model.drive import Drive
from roadtest.model.episode import PAST_STEPS, Episode, Moment, Objects, Observation
from roadtest.model.scenario import STATE_FIELDS, Plans, Trajectory
from roadtest.sim.controller import Controller
from roadtest.sim.nuplan_traffic import NuplanRun
from roadtest.sim.planners.basic import new_memory
from roadtest.sim.planners.protocol import Planner, ask
from roadtest.sim.sound_traffic import SoundRun

TrafficName = Literal["replay", "nuplan", "sound"]
_REACTIVE: dict[str, type[NuplanRun | SoundRun]] = {"nuplan": NuplanRun, "sound": SoundRun}


def drive_episodes(
    episodes: Sequence[Episode], planner: Planner, traffic: TrafficName = "replay"
) -> list[Drive]:
    """Step them together, so that the planner gets all that are still running as one batch.

    An episode never ends early, a collision moves nothing, and no drive depends on the others.
    """
    check_choice("traffic", traffic, TrafficName)
    loops = [_Loop(episode, planner, traffic) for episode in episodes]
    for step in range(max((len(loop.states) for loop in loops), default=0)):
        running = [loop for loop in loops if step < len(loop.states)]
        plans = ask(planner, [loop.observe(step) for loop in running])
        for loop, plan in zip(running, plans):
            loop.advance(step, plan)
    return [
        Drive(loop.episode, loop.states, loop.pose, loop.velocity_mps, loop.plans) for loop in loops
    ]


class _Loop:
    def __init__(self, episode: Episode, planner: Planner, traffic: TrafficName) -> None:
        now, logged = episode.now, len(episode.time_us) - episode.now
        if not 2 <= episode.steps <= logged:
            raise InputError(
                f"Scene {episode.token} is to be driven for {counted(episode.steps, 'step')}, and "
                f"has {logged:,} from its start on. Drive at least 2, and no more than it has."
            )
        self.episode, self.states = episode, np.empty((episode.steps - 1, STATE_FIELDS))
        self.states[0] = episode.ego[now]
        self.plans: list[Plans | Trajectory] = []
        log = Drive.replayed(episode, self.states)
        self._traffic = None if traffic == "replay" else _REACTIVE[traffic](episode, len(log.pose))
        moving = self._traffic or log
        self.pose, self.velocity_mps = moving.pose, moving.velocity_mps
        self._time_us: list[int] = log.time_us.tolist()
        self._controller, self._memory = Controller(episode.vehicle), new_memory(planner, episode)
        self._route, self._lit_lanes = episode.route.copy(), episode.lit_lanes.copy()
        self._past = deque(episode.past(), PAST_STEPS)

    def observe(self, step: int) -> Observation:
        episode = self.episode
        objects = Objects.present(
            episode.kind, episode.size_lw_m, self.pose[step], self.velocity_mps[step]
        )
        lights = episode.lights[episode.now + step].copy()
        now = Moment(self._time_us[step], self.states[step].copy(), objects, lights)
        past = tuple(self._past)
        self._past.append(now)
        place = episode.token, episode.vehicle, episode.road_map, self._route, self._lit_lanes
        return Observation(*place, now, past, closed_loop=True, memory=self._memory)

    def advance(self, step: int, plan: Plans | Trajectory) -> None:
        self.plans.append(plan)
        if step + 1 < len(self.states):
            now_us, next_us = self._time_us[step : step + 2]
            state = self.states[step]
            self.states[step + 1] = self._controller.follow(plan, state, now_us, next_us)
            if self._traffic:
                self._traffic.advance(step, state)
