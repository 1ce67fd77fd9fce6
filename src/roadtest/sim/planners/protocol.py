"""What a planner is, and asking one so that a fault is reported with its scene."""

from __future__ import annotations

import math
import numbers
import re
import traceback
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from roadtest.base.arrays import F64, as_array
from roadtest.base.errors import InputError, shortened
from roadtest.geometry.plane import relative
from roadtest.model.episode import Observation
from roadtest.model.scenario import VX, Plans, Trajectory

_STEP_S_OF_COUNT = {8: 0.5, 16: 0.5, 40: 0.1, 80: 0.1}
_FASTEST_MPS, _SHORTEST_S, _JUDGED_S, _LONGEST_S = 150.0, 1.0, 4.0, 60.0
_LIBRARY = re.compile("-packages|^<__array_function__")
_LEEWAY_M, _LEEWAY_MPS, _MOST_RAD = 2.0, 5.0, 4 * math.pi


class Planner(Protocol):
    """What `drive` asks of a planner.

    An attribute `step_s` gives the seconds between poses, unless there are 8, 16, 40 or 80.
    """

    def plan(self, observations: Sequence[Observation]) -> Any:
        """For each, (T, 3) poses of the rear axle in its frame now, or a `Trajectory`."""


class PlannerError(InputError):
    pass


def ask(planner: Planner, observations: Sequence[Observation]) -> list[Plans | Trajectory]:
    """A checked plan for each observation."""
    if not observations:
        return []
    try:
        answer = planner.plan(observations)
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise PlannerError(
            f"{_place(_to_blame(planner, observations, error))}: the planner raised "
            f"{shortened(repr(error), 300)} at {_line_of(error)}. Correct it there."
        ) from error
    listed = isinstance(answer, (list, tuple)) or getattr(answer, "ndim", None) == 3
    if not listed or len(answer) != len(observations):
        shape = getattr(answer, "shape", None)
        given = f"an array of shape {tuple(shape)}" if shape else shortened(repr(answer), 60)
        raise PlannerError(
            f"{_place(observations)}: the planner returned {given}. Return a (T, 3) plan for each "
            f"of the {len(observations)} observations, as a list or one array."
        )
    step_s = getattr(planner, "step_s", None)
    return [_checked(plan, step_s, seen) for plan, seen in zip(answer, observations)]


def sampled(plan: Plans | Trajectory, observation: Observation) -> Plans:
    """As NAVSIM takes a plan: in the ego's frame, and up to 4 s, where stage two is weighed."""
    if isinstance(plan, Plans):
        if math.isclose(count := _JUDGED_S / plan.step_s, round(count)):
            return Plans(plan.pose[:, : round(count)], plan.step_s)
        given = np.vstack([np.zeros(3), plan.pose[0]])
        time_us = np.arange(len(given)) * plan.step_s * 1e6
    else:
        given = relative(observation.now.ego[:3], plan.pose)
        time_us = plan.time_us - float(observation.now.time_us)
    axes, wanted_us = (*given[:, :2].T, np.unwrap(given[:, 2])), np.arange(1, 41) * 100_000
    return Plans(np.column_stack([np.interp(wanted_us, time_us, it) for it in axes])[None], 0.1)


def _to_blame(
    planner: Planner, observations: Sequence[Observation], error: BaseException
) -> Sequence[Observation]:
    """The first that alone fails in the same way. Being asked twice may fail in another."""
    for observation in observations if len(observations) > 1 else ():
        try:
            planner.plan([observation])
        except (Exception, SystemExit) as again:
            if type(again) is type(error) and _line_of(again) == _line_of(error):
                return [observation]
    return observations


def _line_of(error: BaseException) -> str:
    """The planner's own last line: what it calls in NumPy or torch is seldom at fault."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames[1:] if not _LIBRARY.search(frame.filename)] or frames
    return f"{own[-1].filename}:{own[-1].lineno}"


def _place(observations: Sequence[Observation]) -> str:
    first = observations[0]
    when = f" at {first.now.time_us} us" if first.closed_loop else ""
    return f"Scene {first.token}{when}" + " and others of its batch" * (len(observations) > 1)


def _checked(plan: Any, step_s: Any, observation: Observation) -> Plans | Trajectory:
    def refuse(fault: str, remedy: str) -> PlannerError:
        return PlannerError(f"{_place([observation])}: the plan {fault}. {remedy}")

    timed, now = isinstance(plan, Trajectory), observation.now
    values = plan.pose if timed else plan
    try:
        pose: F64 = np.array(as_array(values), np.float64)
    except (TypeError, ValueError, OverflowError, RuntimeError):
        raise refuse(f"is {shortened(repr(values), 60)}", "Return (T, 3) numbers.") from None
    if pose.ndim != 2 or pose.shape[1] != 3 or not len(pose):
        raise refuse(f"has shape {pose.shape}", "Return (T, 3) poses: x, y and heading.")
    if not np.isfinite(pose).all():
        raise refuse("has NaN or infinity", "Return finite poses.")
    if timed:
        time_us = np.array(plan.time_us)
        time_us = time_us.astype(np.int64) if time_us.dtype.kind in "iuf" else np.empty(0)
        if time_us.shape != (len(pose),) or (time_us[1:] <= time_us[:-1]).any():
            raise refuse("lacks a rising time for each pose", "Give times in microseconds.")
        if time_us[0] > now.time_us:
            raise refuse("starts later than now", "Give a first pose at the observation's time.")
        horizon_s, origin = (time_us[-1] - now.time_us) / 1e6, now.ego[:2]
    else:
        step_s = _STEP_S_OF_COUNT.get(len(pose)) if step_s is None else step_s
        if not isinstance(step_s, numbers.Real):
            raise refuse(f"has {len(pose)} poses", "Set the planner's step_s to their spacing.")
        if (turned := np.abs(pose[:, 2]).max()) > _MOST_RAD:
            raise refuse(f"has a heading of {turned:.3g}", "Give radians, left of straight on.")
        step_s = float(step_s)
        horizon_s, origin = len(pose) * step_s, np.zeros(2)
    least_s = _SHORTEST_S if observation.closed_loop else _JUDGED_S
    if not least_s - 1e-3 <= horizon_s <= _LONGEST_S:
        raise refuse(
            f"lasts {horizon_s:g} s",
            f"Plan for {least_s:g} to {_LONGEST_S:g} s, or set the planner's step_s.",
        )
    away_m = np.abs(pose[:, :2] - origin).max()
    if away_m > _FASTEST_MPS * horizon_s or (not timed and _on_map(pose[0], now.ego, step_s)):
        frame = "the map frame" if timed else "the ego's frame now, x forward"
        raise refuse(f"goes {away_m:,.0f} m in {horizon_s:g} s", f"Give metres in {frame}.")
    return Trajectory(time_us, pose) if timed else Plans(pose[None], step_s)


def _on_map(first: F64, ego: F64, step_s: float) -> bool:
    """Whether the first pose is out of reach, and within it if it is read in the map frame."""
    reach_m = _LEEWAY_M + (abs(ego[VX]) + _LEEWAY_MPS) * step_s
    return bool(math.dist(first[:2], ego[:2]) < reach_m < math.hypot(*first[:2]) / 2)
