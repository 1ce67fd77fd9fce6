"""What a planner is, and asking one so that a fault is reported with its scene."""

from __future__ import annotations

import traceback
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from roadtest.base.arrays import F64
from roadtest.base.errors import InputError, shortened
from roadtest.geometry.plane import placed
from roadtest.model.episode import Observation
from roadtest.model.scenario import Plans, Trajectory

DEFAULT_STEP_S = 0.5
_FASTEST_MPS, _SHORTEST_S, _LONGEST_S = 150.0, 1.0, 60.0


class Planner(Protocol):
    """An optional attribute `step_s` gives the seconds between poses: 0.5 without it."""

    def plan(self, observations: Sequence[Observation]) -> Any:
        """For each, (T, 3) poses of the rear axle in its frame now, or a `Trajectory`."""


class PlannerError(InputError):
    pass


def ask(planner: Planner, observations: Sequence[Observation]) -> list[Plans | Trajectory]:
    """A checked plan for each observation."""
    try:
        answer = planner.plan(observations)
    except InputError:
        raise
    except Exception as error:
        if len(observations) > 1:  # To learn which scene it is.
            for observation in observations:
                ask(planner, [observation])
        frame = traceback.extract_tb(error.__traceback__)[-1]
        raise PlannerError(
            f"{_place(observations)}: the planner raised {shortened(repr(error), 300)} at "
            f"{frame.filename}:{frame.lineno}. Correct it there."
        ) from error
    listed = isinstance(answer, (list, tuple)) or getattr(answer, "ndim", None) == 3
    if not listed or len(answer) != len(observations):
        shape = getattr(answer, "shape", None)
        given = f"an array of shape {tuple(shape)}" if shape else shortened(repr(answer), 60)
        raise PlannerError(
            f"{_place(observations)}: the planner returned {given}. Return a (T, 3) plan for each "
            f"of the {len(observations)} observations, as a list or one array."
        )
    step_s = getattr(planner, "step_s", DEFAULT_STEP_S)
    return [_checked(plan, step_s, seen) for plan, seen in zip(answer, observations)]


def on_map(plan: Plans | Trajectory, observation: Observation) -> Trajectory:
    """With a first pose for now."""
    if isinstance(plan, Trajectory):
        return plan
    pose = placed(observation.now.ego[:3], np.vstack([np.zeros(3), plan.pose[0]]))
    after_us = np.rint(np.arange(len(pose)) * plan.step_s * 1e6).astype(np.int64)
    return Trajectory(observation.now.time_us + after_us, pose)


def _place(observations: Sequence[Observation]) -> str:
    first = observations[0]
    when = f" at {first.now.time_us} us" if first.closed_loop else ""
    return f"Scene {first.token}{when}" + " and others of its batch" * (len(observations) > 1)


def _checked(plan: Any, step_s: float, observation: Observation) -> Plans | Trajectory:
    def refuse(fault: str, remedy: str) -> PlannerError:
        return PlannerError(f"{_place([observation])}: the plan {fault}. {remedy}")

    timed, now = isinstance(plan, Trajectory), observation.now
    values = plan.pose if timed else plan
    try:
        pose: F64 = np.array(values.tolist() if hasattr(values, "detach") else values, np.float64)
    except (TypeError, ValueError):
        raise refuse(f"is {shortened(repr(values), 60)}", "Return (T, 3) numbers.") from None
    if pose.ndim != 2 or pose.shape[1] != 3 or not len(pose):
        raise refuse(f"has shape {pose.shape}", "Return (T, 3) poses: x, y and heading.")
    if not np.isfinite(pose).all():
        raise refuse("has NaN or infinity", "Return finite poses.")
    if timed:
        time_us = np.array(plan.time_us, np.int64)
        if time_us.shape != (len(pose),) or (time_us[1:] <= time_us[:-1]).any():
            raise refuse("lacks a rising time for each pose", "Give times in microseconds.")
        if time_us[0] > now.time_us:
            raise refuse("starts later than now", "Give a first pose at the observation's time.")
        horizon_s, origin = (time_us[-1] - now.time_us) / 1e6, now.ego[:2]
    else:
        horizon_s, origin = len(pose) * step_s, np.zeros(2)
    if not _SHORTEST_S <= horizon_s <= _LONGEST_S:
        raise refuse(
            f"lasts {horizon_s:g} s",
            f"Plan for {_SHORTEST_S:g} to {_LONGEST_S:g} s, or set the planner's step_s.",
        )
    if (away_m := np.abs(pose[:, :2] - origin).max()) > _FASTEST_MPS * horizon_s:
        frame = "the map frame" if timed else "the ego's frame now, x forward"
        raise refuse(f"goes {away_m:,.0f} m in {horizon_s:g} s", f"Give metres in {frame}.")
    return Trajectory(time_us, pose) if timed else Plans(pose[None], step_s)
