"""`score_plans`: many plans in many scenes, for training loops."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

from roadtest.base.arrays import F64, Array
from roadtest.base.errors import InputError, check_choice
from roadtest.base.files import PathLike
from roadtest.benchmarks.driving.columns import (
    Columns,
    Extra,
    comfort_between,
    lag_steps,
    scores_of,
)
from roadtest.benchmarks.driving.job import Job, TrafficName, looks_global
from roadtest.formats.navsim.poses import as_poses, first_unusable, step_of
from roadtest.formats.navsim.scenes import Scenes
from roadtest.metrics.driving.comfort import motion_of
from roadtest.metrics.driving.rules import EC
from roadtest.model.scenario import Plans
from roadtest.sim.rollout import roll_out

Progress = Literal["plan", "batch"]

_SUSPECT_M = 400.0


def score_plans(
    scenes: Scenes | PathLike,
    tokens: Iterable[str],
    poses: Any,
    *,
    protocol: str | None = None,
    traffic: TrafficName = "replay",
    maps: PathLike | None = None,
    weights: Mapping[str, float] | None = None,
    progress: Progress = "plan",
    step_s: float | None = None,
    previous: tuple[Iterable[str], Any] | None = None,
    details: bool = False,
    workers: int | None = None,
) -> dict[str, Array]:
    """Score K plans in each of B scenes. Returns (B, K) arrays under NAVSIM's column names.

    Args:
        scenes: A metric cache. Open it once, with `roadtest.open`, if you call this often.
        tokens: B scenes. They may repeat.
        poses: (B, K, T, 3), or (1, K, T, 3) for the same plans everywhere; an array or a CPU
            tensor. x forward, y left and heading from the rear axle now, without the pose now.
        protocol: By default "navsim-v2.2", or "navsim-v1.1" for a cache of that version.
        traffic: "replay" the log, or "reactive": one rollout for each plan.
        maps: nuPlan's maps, for reactive traffic. By default, where the cache says they were.
        weights: Any of the protocol's weights to change, by term.
        progress: Normalise each "plan" against the reference alone, as the benchmark does, or the
            whole "batch" of a scene's plans against the best of them.
        step_s: Seconds between poses. Not needed for 8 poses (0.5 s) or 40 (0.1 s).
        previous: The tokens and poses of the frames before, with K plans each or 1. Adds two-frame
            comfort to the score.
        details: Add the simulated states, flags for each step, and what failed when.
        workers: The most threads to use. By default, one per core.
    """
    check_choice("progress", progress, Progress)
    job = Job.of(scenes, protocol, traffic, maps, weights)
    names, plans, step = checked_plans(job, tokens, poses, step_s, "poses")
    extras: set[Extra] = {"failures", "steps"} if details else set()
    if previous is not None:
        if EC not in job.rules.terms:
            raise InputError(f"{job.rules.name} has no two-frame comfort. Leave out `previous`.")
        extras.add("motion")
    columns = job.judge(names, plans, step, frozenset(extras), workers)
    if previous is not None:
        before = checked_plans(job, *previous, step_s, "The previous poses")
        columns[EC] = _two_frame(job, names, columns, *before)
    return scores_of(job.rules, columns, batch_wide=progress == "batch")


def checked_plans(
    job: Job, tokens: Iterable[str], poses: Any, step_s: float | None, what: str
) -> tuple[list[str], Array, float]:
    if isinstance(tokens, (str, bytes)):
        raise InputError(f"tokens is the one string {tokens!r}. Give a list of them.")
    names, plans = list(map(str, tokens)), as_poses(poses, "BKT", what)
    if not names or not plans.shape[1] or len(plans) not in (1, len(names)):
        raise InputError(
            f"{what} has shape {plans.shape}, for {len(names):,} tokens. Give at least one plan, "
            "and as many scenes as tokens, or 1 for the same plans in all."
        )
    job.check_tokens(names)
    if at := first_unusable(plans):
        raise InputError(
            f"{what}{list(at)}, in scene {names[at[0]]}, is {plans[at].tolist()}. "
            "Give finite metres and radians."
        )
    starts = plans[:, :, 0]
    for row in np.flatnonzero((np.abs(starts[..., :2]) > _SUSPECT_M).any(axis=(1, 2))):
        if looks_global(starts[row], job.scenes[names[row]].ego).any():
            raise InputError(
                f"{what} of scene {names[row]} are in the map's frame. Give them from the ego's "
                "rear axle now: x forward, y left."
            )
    return (
        names,
        np.broadcast_to(plans, (len(names), *plans.shape[1:])),
        step_of(plans, step_s, what),
    )


def _two_frame(
    job: Job, tokens: list[str], now: Columns, before: list[str], poses: Array, step_s: float
) -> F64:
    scenes, plans = now["_time_us"].shape
    if len(before) != scenes or poses.shape[1] not in (1, plans):
        raise InputError(
            f"The previous poses have shape {poses.shape}. "
            f"Give {scenes} scenes of 1 or {plans} plans."
        )
    comfort = np.empty((scenes, plans))
    for row, (token, earlier) in enumerate(zip(tokens, before)):
        scenario = job.scenes[earlier]
        lag = lag_steps(now["_time_us"][row] - scenario.time_us)
        if not lag.all() or scenario.log != job.scenes.log_of(token):
            raise InputError(
                f"Scene {earlier} is not the frame before {token}. "
                "Give one of the same log, under 0.55 s earlier."
            )
        states = roll_out(scenario, [Plans(poses[row], step_s)], job.rules.steps).states
        motion = np.broadcast_to(motion_of(states).transpose(2, 0, 1), now["_motion"].shape[1:])
        comfort[row] = comfort_between(now["_motion"][row], motion, lag)
    return comfort
