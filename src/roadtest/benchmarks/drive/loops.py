"""Closed-loop drives, scored and summed up."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from roadtest.base.arrays import F64, group_of_rows, starts_of
from roadtest.benchmarks.drive.sources import Origin
from roadtest.benchmarks.driving.columns import Columns, columns_of_rows
from roadtest.benchmarks.driving.evaluation import mean
from roadtest.benchmarks.driving.tables import item_table
from roadtest.formats.csv_text import csv_text
from roadtest.geometry.plane import placed
from roadtest.maps.lane_graph import graph_of, stations_m
from roadtest.metrics.closed_loop import Contact, DriveProtocol, DriveScore, score_drive
from roadtest.metrics.closed_loop.protocols import COLLISIONS, COMFORTABLE, SCORE
from roadtest.metrics.driving.rules import DAC, TTC
from roadtest.model.drive import Drive
from roadtest.model.episode import Episode
from roadtest.model.finding import Finding
from roadtest.model.scenario import STATE_FIELDS, Trajectory
from roadtest.sim.closed_loop import TrafficName, drive_episodes
from roadtest.sim.planners.protocol import Planner

if TYPE_CHECKING:
    import polars as pl

PAST_MAP = "past_end_of_map"
PLAN_STRIDE = 5  # A replay shows the plan of every fifth step.
_CAUSES = {COLLISIONS: "collision_object", TTC: "ttc_object", COMFORTABLE: "comfort_bound"}
_STATE_COLUMNS = (
    *("x_m", "y_m", "heading_rad", "vx_mps", "vy_mps", "ax_mps2", "ay_mps2"),
    *("steering_rad", "steering_radps", "yaw_radps", "yaw_radps2"),
)


class Outcome(NamedTuple):
    token: str
    log: str
    values: dict[str, Any]
    states: F64 | None


class Replay(NamedTuple):
    """With the episode that `origin` reads again, all that is needed to draw a drive."""

    outcome: Outcome
    origin: Origin
    states: F64
    pose: F64
    plans_m: list[F64]
    contacts: Sequence[Contact]


def drive_and_score(
    episodes: Sequence[Episode],
    origins: Sequence[Origin],
    planner: Planner,
    protocol: DriveProtocol,
    traffic: TrafficName,
    replays: int,
    keep_states: bool,
) -> tuple[list[Outcome], list[Replay]]:
    outcomes, found = [], []
    for drive, origin in zip(drive_episodes(episodes, planner, traffic), origins):
        score, episode = score_drive(drive, protocol), drive.episode
        values = {
            **score.values,
            "steps": len(drive.states),
            PAST_MAP: _past_the_map(drive, score),
            **{f"{term}_step": step for term, step in score.steps.items()},
            **{name: score.causes.get(term, "") for term, name in _CAUSES.items()},
        }
        outcome = Outcome(episode.token, episode.log, values, drive.states if keep_states else None)
        outcomes.append(outcome)
        found.append((outcome, origin, drive, score.contacts))
    found.sort(key=lambda each: (each[0].values[SCORE], each[0].token))  # As `lowest` does.
    return outcomes, [
        Replay(outcome, origin, drive.states, drive.pose.copy(), _plan_lines(drive), contacts)
        for outcome, origin, drive, contacts in found[:replays]
    ]


def _past_the_map(drive: Drive, score: DriveScore) -> bool:
    """Whether it first leaves the road at the end of a lane that leads nowhere."""
    step, episode = score.steps[DAC], drive.episode
    graph, lanes = graph_of(episode.road_map), score.edges[step - 1] if step > 0 else ()
    ends = np.array([lane for lane in lanes if not graph.successors[lane]], np.int64)
    if not len(ends):
        return False
    at_m = stations_m(graph.lines, ends, np.tile(drive.states[step, :2], (len(ends), 1)))
    return bool((at_m + episode.vehicle.length_m >= graph.length_m[ends]).any())


def _plan_lines(drive: Drive) -> list[F64]:
    made = list(zip(drive.plans, drive.states))[::PLAN_STRIDE]
    poses = (
        plan.pose if isinstance(plan, Trajectory) else placed(state[:3], plan.pose[0])
        for plan, state in made
    )
    return [pose[:, :2] for pose in poses]


def lowest(replays: Iterable[Replay], count: int) -> list[Replay]:
    return sorted(replays, key=lambda it: (it.outcome.values[SCORE], it.outcome.token))[:count]


@dataclass(frozen=True, eq=False, repr=False)
class ClosedLoopRun:
    """What `drive` returns in closed loop: one planner's scores and states in each scene."""

    task: ClassVar[str] = "closed_loop"

    protocol: DriveProtocol
    outcomes: list[Outcome]
    replays: list[Replay]  # Of the lowest scores.
    coverage: dict[str, Any]
    findings: list[Finding]
    workers: int | None

    def __repr__(self) -> str:
        return f"<ClosedLoopRun: {self.protocol.name} {self.score:.4f}>"

    @property
    def score(self) -> float:
        return self.metrics[SCORE]

    @property
    def tokens(self) -> list[str]:
        return [outcome.token for outcome in self.outcomes]

    @property
    def states(self) -> dict[str, F64]:
        """The (n, 11) driven states of each scene. A comparison of planners keeps none."""
        return {it.token: it.states for it in self.outcomes if it.states is not None}

    @cached_property
    def scores(self) -> Columns:
        """An array for each column, in the order of `tokens`."""
        return columns_of_rows([outcome.values for outcome in self.outcomes])

    @cached_property
    def metrics(self) -> dict[str, float]:
        """Means over the scenes in which each is not absent."""
        numbers = self.scores.items()
        return {name: mean(values) for name, values in numbers if values.dtype == np.float64}

    def config(self) -> dict[str, Any]:
        return dataclasses.asdict(self.protocol)

    def items(self) -> pl.DataFrame:
        return item_table(self.tokens, [outcome.log for outcome in self.outcomes], self.scores)

    def state_table(self) -> pl.DataFrame:
        """A row for each driven state."""
        import polars as pl

        none = np.empty((0, STATE_FIELDS))
        driven = [none if it.states is None else it.states for it in self.outcomes]
        start = starts_of([len(states) for states in driven])
        scene = group_of_rows(start)
        place = {
            "token": pl.Series(self.tokens)[scene],
            "step": np.arange(start[-1]) - start[scene],
        }
        return pl.DataFrame(place | dict(zip(_STATE_COLUMNS, np.concatenate(driven).T)))

    def tables(self) -> dict[str, pl.DataFrame]:
        return {"states.parquet": self.state_table()}

    def official_files(self) -> dict[str, str]:
        """The rows of nuPlan's aggregator for scenarios, and its last."""
        rows = [[it.token, it.log, *map(it.values.get, self.metrics)] for it in self.outcomes]
        rows.append(["final_score", "", *self.metrics.values()])
        return {"scores.csv": csv_text(["scenario", "log_name", *self.metrics], rows)}
