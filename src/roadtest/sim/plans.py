"""From sparse plans to a pose at every step.

Times pass through seconds and are cut to microseconds, as in nuPlan. That moves a pose by up to
1e-5 m, and is kept so that scores agree below that.
"""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.kernels.angles import cos_sin, wrapped
from roadtest.kernels.jit import kernel
from roadtest.model.scenario import Plans, Scenario, Trajectory


def target_poses(scenario: Scenario, sources: list[Plans | Trajectory], steps: int) -> F64:
    """(3, steps + 1, K) map poses from now on, for the sources side by side.

    Interpolation is linear, headings are continuous, and a short plan holds its last pose.
    """
    now_s = scenario.time_us * 1e-6
    sample_us = _microseconds(np.arange(steps + 1) * scenario.step_s + now_s)
    counts = [len(source.pose) if isinstance(source, Plans) else 1 for source in sources]
    targets, column = np.empty((3, steps + 1, sum(counts))), 0
    for source, count in zip(sources, counts):
        if isinstance(source, Plans):
            pose, origin = source.pose, scenario.ego[:3]
            before_s = np.arange(-1, pose.shape[1]) * source.step_s
            knot_us = _microseconds(before_s + source.step_s + now_s)
            knot_us[0] = scenario.time_us
        else:
            pose, origin, knot_us = source.pose[None], np.zeros(3), source.time_us
        pose = np.require(pose, np.float64, ["C", "W"])
        resample(pose, origin, knot_us, sample_us, np.zeros((len(knot_us), 3)), targets, column)
        column += count
    return targets


def _microseconds(time_s: F64) -> I64:
    return (time_s * 1e6).astype(np.int64)


@kernel
def resample(
    pose: F64, origin: F64, knot_us: I64, sample_us: I64, knots: F64, targets: F64, column: int
) -> None:
    """Poses are relative to `origin`, which is itself the first knot if there is one to spare."""
    cos, sin = cos_sin(origin[2])
    spare = len(knot_us) - pose.shape[1]
    for plan in range(pose.shape[0]):
        heading = 0.0
        for at in range(pose.shape[1]):
            heading += wrapped(pose[plan, at, 2] - (pose[plan, at - 1, 2] if at else 0.0))
            knot = knots[at + spare]
            knot[0], knot[1], knot[2] = pose[plan, at, 0], pose[plan, at, 1], heading
        at = 0
        for step in range(len(sample_us)):
            while at < len(knot_us) - 2 and knot_us[at + 1] <= sample_us[step]:
                at += 1
            share = (sample_us[step] - knot_us[at]) / (knot_us[at + 1] - knot_us[at])
            share = min(max(share, 0.0), 1.0)
            before, after = knots[at], knots[at + 1]
            x = before[0] + share * (after[0] - before[0])
            y = before[1] + share * (after[1] - before[1])
            targets[0, step, column + plan] = origin[0] + (x * cos - y * sin)
            targets[1, step, column + plan] = origin[1] + (x * sin + y * cos)
            targets[2, step, column + plan] = origin[2] + before[2] + share * (after[2] - before[2])
