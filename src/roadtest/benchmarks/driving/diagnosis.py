"""Findings on a submission's plans. They never change its score."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from roadtest.base.arrays import F64, Mask
from roadtest.base.errors import counted
from roadtest.benchmarks.driving.evaluation import Evaluation
from roadtest.benchmarks.driving.job import looks_global
from roadtest.formats.navsim.submission import Submission
from roadtest.geometry.plane import relative
from roadtest.geometry.rotations import angle_between
from roadtest.metrics.driving.rules import EC, Rules
from roadtest.model.finding import Finding
from roadtest.model.resampling import STEP_S
from roadtest.model.scenario import VX

_MOVING_MPS, _MOST = 2.0, 0.8
_OFF_RAD, _TURNING_RAD = 0.2, 0.1
_ENOUGH_SCENES, _NEARLY_ALL = 3, 0.9


@dataclass(frozen=True)
class _Mistake:
    check: str
    message: str
    fix: str
    shown_by: Mask
    undo: Callable[[F64, F64], F64]  # From a plan's (T, 3) poses and the ego's pose.


def diagnose(
    rules: Rules,
    plans: Submission,
    found: Evaluation,
    file: str | None,
    rescore: Callable[[Submission], dict[str, float]],
) -> list[Finding]:
    findings, tokens = [], found.tokens
    if mistake := _mistake(
        [plans[token].pose[0].astype(np.float64) for token in tokens], plans, found
    ):
        everywhere = mistake.check != "global-frame"
        fixed = dict(plans)
        for row in np.flatnonzero(mistake.shown_by | everywhere):
            pose = mistake.undo(plans[tokens[row]].pose[0].astype(np.float64), found.ego[row, :3])
            fixed[tokens[row]] = replace(plans[tokens[row]], pose=pose[None])
        score = rescore(fixed)["score"]
        fix = f"{mistake.fix} The score would be {score:.4f}."
        first = tokens[int(np.argmax(mistake.shown_by))]
        findings.append(
            Finding(
                mistake.check,
                "warning",
                mistake.message,
                fix,
                file,
                first,
                "poses",
                {"score": score},
            )
        )

    horizon_s = rules.steps * STEP_S
    short = [t for t in tokens if plans[t].pose.shape[1] * plans[t].step_s < horizon_s - 1e-6]
    if short:
        amount = counted(len(short), "scene")
        message = f"In {amount} the plan ends before {horizon_s:g} s, and then stands still."
        findings.append(
            Finding("plan-short", "warning", message, f"Plan for {horizon_s:g} s.", file, short[0])
        )
    for name in rules.gates if len(tokens) >= 10 and not mistake else ():
        if (share := float(np.mean(found.scores[name] == 0))) >= _NEARLY_ALL:
            message = f"{name} is 0 in {share:.0%} of the scenes."
            fix = "Check the plans' frame, units and order of tokens against a scene of the report."
            findings.append(Finding("gate-fails-everywhere", "warning", message, fix, file))
    if EC in found.scores and np.isnan(found.scores[EC]).all():
        message = "No scored scene follows another within 0.55 s, so two-frame comfort is absent."
        findings.append(
            Finding("no-neighbours", "note", message, "Score consecutive frames for it.", file)
        )
    return findings


def _mistake(poses: list[F64], plans: Submission, found: Evaluation) -> _Mistake | None:
    """The first that the plans show. Each would hide or feign those after it."""
    first = np.array([pose[0] for pose in poses])
    far = looks_global(first, found.ego)
    if far.any():
        message = f"{counted(int(far.sum()), 'plan')} of {len(far):,} lie in the map's frame."
        fix = "Give poses from the ego's rear axle now: x forward, y left."
        return _Mistake("global-frame", message, fix, far, lambda pose, ego: relative(ego, pose))

    reach_m = found.ego[:, VX] * np.array([plans[token].step_s for token in found.tokens])
    moving = found.ego[:, VX] > _MOVING_MPS
    goes_on = np.array([np.abs(pose[-1, :2]).max() > 1 for pose in poses])
    # The second half of each plan: a turn is under way there, and one step would show jitter.
    halves = [np.vstack([np.zeros(3), pose])[len(pose) // 2 :] for pose in poses]
    chord_m = np.array([half[-1, :2] - half[0, :2] for half in halves])
    heading = np.array([half[:, 2].mean() for half in halves])
    course = np.arctan2(chord_m[:, 1], chord_m[:, 0])
    turning = (chord_m[:, 0] > 1) & (np.abs(course) > _TURNING_RAD) & (np.abs(chord_m[:, 1]) > 1)
    off = angle_between(heading, course)
    candidates = [
        (
            moving,
            _Mistake(
                "y-forward",
                "The plans set off along y, as in nuScenes' lidar frame.",
                "Give x forward and y left.",
                (first[:, 1] > reach_m / 2) & (np.abs(first[:, 0]) < first[:, 1] / 2),
                lambda pose, _: _along_course(pose[:, [1, 0, 2]] * [1, -1, 1]),
            ),
        ),
        (
            moving & goes_on,
            _Mistake(
                "starts-now",
                "The plans begin with the pose now, so every pose is one step late.",
                "Begin with the pose one step from now.",
                np.abs(first[:, :2]).max(axis=1) < 0.01,
                lambda pose, _: np.vstack([pose[1:], 2 * pose[-1] - pose[-2]]),
            ),
        ),
        (
            turning,
            _Mistake(
                "heading-in-degrees",
                "Headings look like degrees.",
                "Give radians.",
                (np.abs(heading) > np.pi) & (angle_between(np.radians(heading), course) < _OFF_RAD),
                lambda pose, _: pose * [1, 1, np.pi / 180],
            ),
        ),
        (
            turning,
            _Mistake(
                "heading-off-course",
                "Headings do not follow the turns of the plans, and the tracker steers by them.",
                "Give each pose's heading, counter-clockwise, with y to the left.",
                off > 0.75 * np.abs(course),
                lambda pose, _: _along_course(pose),
            ),
        ),
    ]
    for telling, mistake in candidates:
        if telling.sum() >= _ENOUGH_SCENES and mistake.shown_by[telling].mean() >= _MOST:
            return replace(mistake, shown_by=mistake.shown_by & telling)
    return None


def _along_course(pose: F64) -> F64:
    """With headings along the motion, held while there is next to none."""
    step_m = np.gradient(np.vstack([[0, 0], pose[:, :2]]), axis=0)[1:]
    heading = np.append(0, np.arctan2(step_m[:, 1], step_m[:, 0]))
    moved = np.append(True, np.hypot(step_m[:, 0], step_m[:, 1]) > 0.05)
    held = heading[np.maximum.accumulate(np.arange(len(moved)) * moved)]
    return np.column_stack([pose[:, :2], held[1:]])
