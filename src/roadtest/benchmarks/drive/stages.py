"""Open loop and pseudo-simulation on episodes of any dataset."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from roadtest.benchmarks.drive.sources import Origin
from roadtest.benchmarks.driving.columns import (
    UNFILTERED,
    columns_of,
    columns_of_rows,
    comfort_between,
    scores_of,
)
from roadtest.benchmarks.driving.evaluation import Evaluation, one_stage, two_stages
from roadtest.benchmarks.driving.explanation import Explanation, explain
from roadtest.geometry.plane import placed
from roadtest.metrics.driving.comfort import motion_of
from roadtest.metrics.driving.rules import EC, TLC, Rules
from roadtest.metrics.driving.stages import start_weights
from roadtest.model.episode import Episode
from roadtest.model.scenario import Plans, Scenario
from roadtest.sim.planners.basic import plans_from
from roadtest.sim.planners.protocol import Planner
from roadtest.sim.preparation import scenario_of
from roadtest.sim.rollout import roll_out
from roadtest.sim.scorer import judge
from roadtest.sim.second_stage import Starts, later, sample_starts
from roadtest.sim.sound_traffic import SoundTraffic
from roadtest.sim.traffic import Replay, Traffic

_EARLIER_STEPS = 5  # For two-frame comfort, the planner is also asked half a second before.
_LEAST_WEIGHT = 1e-9  # All lighter starts together move a score by under 1e-7.


class Scene:
    """An episode to judge plans in. What is costly is prepared once for all planners."""

    def __init__(self, episode: Episode, rules: Rules, real: Scene | None = None) -> None:
        """For a made-up start, `real` is the scene in which the human was at that time."""
        self.episode, self.rules, self.real = episode, rules, real
        self._human_failed: dict[bool, dict[str, bool]] = {}
        self._followers: dict[int, Scene] = {}
        self._traffic: dict[bool, Traffic] = {}

    @cached_property
    def scenario(self) -> Scenario:
        scenario = scenario_of(self.episode, self.rules)
        return replace(scenario, human=None) if self.real else scenario

    @cached_property
    def starts(self) -> Starts:
        return sample_starts(self.episode, self.scenario, self._later.scenario)

    @cached_property
    def _later(self) -> Scene:
        return Scene(later(self.episode), self.rules)

    def human_failed(self, reactive: bool) -> dict[str, bool]:
        """It excuses made-up starts too, or each flaw of a derived map would fail them all."""
        if reactive not in self._human_failed:
            scenario, traffic = self.scenario, self.traffic(reactive)
            verdict = scenario.human and judge(scenario, scenario.human, self.rules, traffic)
            self._human_failed[reactive] = verdict.human_failed if verdict else {}
        return self._human_failed[reactive]

    def follower(self, start: int) -> Scene:
        if start not in self._followers:
            self._followers[start] = Scene(self.starts.episode(start), self.rules, self._later)
        return self._followers[start]

    def traffic(self, reactive: bool) -> Traffic:
        if reactive not in self._traffic:
            self._traffic[reactive] = (
                SoundTraffic(self.scenario, self.episode)
                if reactive
                else Replay(self.scenario, drop_touching=self.rules.drop_touching)
            )
        return self._traffic[reactive]


class Row(NamedTuple):
    token: str
    log: str
    first_stage: str  # Its token.
    origin: Origin
    start: int  # Which of the first stage's starts it is, or -1 for that stage itself.
    weight: float
    plan: Plans
    values: Mapping[str, object]


def judge_stages(
    scenes: Sequence[Scene],
    origins: Sequence[Origin],
    planner: Planner,
    batch: int,
    *,
    reactive: bool,
    both: bool,
) -> list[Row]:
    """Each first-stage row is followed by its second stage."""
    rows = []
    for scene, origin, (plan, values) in zip(scenes, origins, _judge(scenes, planner, reactive)):
        episode = scene.episode
        rows.append(Row(episode.token, episode.log, episode.token, origin, -1, 1.0, plan, values))
        if both:
            end = placed(episode.ego[episode.now, :3], plan.pose[0, -1])
            weights = start_weights(end[:2], scene.starts.position_m)
            starts = np.flatnonzero(weights > _LEAST_WEIGHT).tolist()
            followers = [scene.follower(start) for start in starts]
            batches = (followers[at : at + batch] for at in range(0, len(followers), batch))
            results = [each for some in batches for each in _judge(some, planner, reactive)]
            place = episode.log, episode.token
            rows += [
                Row(follower.episode.token, *place, origin, start, weights[start], *judged)
                for start, follower, judged in zip(starts, followers, results)
            ]
    return rows


def _judge(
    scenes: Sequence[Scene], planner: Planner, reactive: bool
) -> list[tuple[Plans, dict[str, object]]]:
    episodes = [scene.episode for scene in scenes]
    earlier = {
        at: replace(episode, now=episode.now - _EARLIER_STEPS, seen_now=None, key_frames=None)
        for at, episode in enumerate(episodes)
        if episode.now >= _EARLIER_STEPS and EC in scenes[at].rules.terms
    }
    plans_before = dict(zip(earlier, plans_from(planner, list(earlier.values()))))
    found = []
    for at, (scene, plan) in enumerate(zip(scenes, plans_from(planner, episodes))):
        scenario, rules = scene.scenario, scene.rules
        verdict = judge(scenario, plan, rules, scene.traffic(reactive))
        if scene.real:
            verdict = replace(verdict, human_failed=scene.real.human_failed(reactive))
        columns = columns_of(scenario, verdict, frozenset({"failures", "motion"}))
        values = {name: column[0] for name, column in columns.items()}
        values |= {EC: np.nan, "_lit": len(scene.episode.lit_lanes) > 0}
        if at in earlier:
            then = earlier[at].moment_at(earlier[at].now)
            before = replace(scenario, ego=then.ego, time_us=then.time_us)
            motion = motion_of(roll_out(before, [plans_before[at]], rules.steps).states)
            lag = np.array([_EARLIER_STEPS])
            values[EC] = comfort_between(columns["_motion"], motion.transpose(2, 0, 1), lag)[0]
        del values["_motion"]
        found.append((plan, values))
    return found


def sum_up(rows: Sequence[Row], rules: Rules, both: bool) -> Evaluation:
    columns = columns_of_rows([row.values for row in rows])
    if EC not in rules.terms:
        del columns[EC]
    scores = scores_of(rules, columns)
    for name in {TLC, UNFILTERED + TLC} & scores.keys():  # Absent, which is not a pass.
        scores[name] = np.where(columns["_lit"], scores[name], np.nan)
    tokens = [row.token for row in rows]
    if not both:
        return one_stage(tokens, columns["_ego"], scores)
    first_stage = np.maximum.accumulate([at * (row.start < 0) for at, row in enumerate(rows)])
    weight = np.array([row.weight for row in rows])
    return two_stages(tokens, columns["_ego"], scores, first_stage, weight)


@dataclass(frozen=True)
class Explainer:
    rows: Mapping[str, tuple[Origin, int, Plans]]
    rules: Rules
    reactive: bool

    def __call__(self, token: str) -> Explanation:
        origin, start, plan = self.rows[token]
        scene = Scene(origin(), self.rules)
        scene = scene if start < 0 else scene.follower(start)
        excuses = scene.real.human_failed(self.reactive) if scene.real else None
        return explain(scene.scenario, scene.traffic(self.reactive), self.rules, plan, excuses)
