"""One plan for each scene: NAVSIM's `submission.pkl`, or an `.npz` of `tokens` and `poses`."""

from __future__ import annotations

import collections
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from roadtest.base.errors import InputError, counted, shortened, some_of
from roadtest.base.files import PathLike, replacing, user_path, writing
from roadtest.formats import pickles
from roadtest.formats.arrays import read_npz
from roadtest.formats.navsim import names
from roadtest.formats.navsim.poses import as_poses, first_unusable, step_of
from roadtest.formats.navsim.scenes import is_second_stage
from roadtest.model.scenario import Plans

Submission = dict[str, Plans]

_V1, _FIRST, _SECOND = "predictions", "first_stage_predictions", "second_stage_predictions"


def read_submission(path: Path) -> Submission:
    is_npz = path.suffix.lower() == ".npz" or zipfile.is_zipfile(path)
    if is_npz:
        return _checked(_from_npz(path), f"{path}: ")
    allowed = names.TRAJECTORY, names.SAMPLING
    return _checked(
        pickles.load(path, allowed, lambda found: _from_pickle(path, found)), f"{path}: "
    )


def submission_of(plans: Mapping[str, Any], step_s: float | None) -> Submission:
    """From each token's (T, 3) poses."""
    submission = {}
    for token, value in plans.items():
        what = f"The plan of {shortened(str(token))}"
        poses = as_poses(value, "T", what)
        submission[str(token)] = Plans(poses[None], step_of(poses, step_s, what))
    return _checked(submission, "")


def write_submission(
    path: PathLike,
    plans: Mapping[str, Any],
    *,
    team_name: str,
    authors: str,
    email: str,
    institution: str,
    country: str,
    step_s: float | None = None,
    version: int = 2,
) -> None:
    """Write a pickle for the leaderboard of NAVSIM 1 or 2, from each token's (T, 3) poses."""
    if version not in (1, 2):
        raise InputError(f"version is {version!r}. Give NAVSIM's: 1 or 2.")
    stages: dict[str, dict[str, Any]] = {_V1: {}} if version == 1 else {_FIRST: {}, _SECOND: {}}
    for token, plan in submission_of(plans, step_s).items():
        count = plan.pose.shape[1]
        sampling = {
            "num_poses": count,
            "time_horizon": count * plan.step_s,
            "interval_length": plan.step_s,
        }
        poses = plan.pose[0].astype(np.promote_types(plan.pose.dtype, np.float32))
        fields = {"poses": poses, "trajectory_sampling": pickles.Instance(names.SAMPLING, sampling)}
        stage = _V1 if version == 1 else _SECOND if is_second_stage(token) else _FIRST
        stages[stage][token] = pickles.Instance(names.TRAJECTORY, fields)
    content = {
        "team_name": team_name,
        "authors": authors,
        "email": email,
        "institution": institution,
        "country / region": country,
        **{stage: [trajectories] for stage, trajectories in stages.items()},
    }
    path = user_path(path)
    with writing(path), replacing(path) as partial, partial.open("wb") as file:
        pickles.dump(content, file)


def _checked(submission: Submission, place: str) -> Submission:
    if not submission:
        raise InputError(f"{place}there are no plans. Give one for each scene.")
    if odd := [ascii(token) for token in submission if not token.isprintable()]:
        raise InputError(f"{place}{some_of(odd)} cannot be a token. Give the scenes' own.")
    bad = {token: at for token, plan in submission.items() if (at := first_unusable(plan.pose))}
    if bad:
        token, at = next(iter(bad.items()))
        raise InputError(
            f"{place}{counted(len(bad), 'plan')} cannot be driven ({some_of(list(bad))}). "
            f"Pose {at[1]} of {shortened(token)} is {submission[token].pose[at].tolist()}. "
            "Give finite metres and radians."
        )
    return submission


def _from_pickle(path: Path, content: Any) -> Submission:
    stages = [key for key in (_V1, _FIRST, _SECOND) if isinstance(content, dict) and key in content]
    if not stages:
        raise InputError(
            f"{path}: this is not a NAVSIM submission. Give a dict with {_FIRST!r} and "
            f"{_SECOND!r}, or with {_V1!r}; or an .npz of tokens and poses."
        )
    submission: Submission = {}
    for stage in stages:
        seeds = content[stage] if isinstance(content[stage], (list, tuple)) else [content[stage]]
        if len(seeds) > 1 or not all(isinstance(seed, dict) for seed in seeds):
            raise InputError(
                f"{path}: {stage} must be a list of one dict from token to Trajectory, but its "
                f"length is {len(seeds)}. Score each seed from a file of its own."
            )
        for key, trajectory in seeds[0].items() if seeds else ():
            what = f"{path}: {stage}[{shortened(repr(key))}]"
            try:
                token, poses = str(pickles.number_of(key)), pickles.array_of(trajectory.poses)
                step_s = float(pickles.number_of(trajectory.trajectory_sampling.interval_length))
            except pickles.MISMATCHES:
                raise InputError(f"{what} is not a Trajectory with an array of poses.") from None
            if token in submission:
                raise InputError(f"{what} is the second plan for that scene. Keep one.")
            submission[token] = Plans(
                as_poses(poses, "T", what)[None], step_of(poses, step_s, what)
            )
    return submission


def _from_npz(path: Path) -> Submission:
    arrays = read_npz(path)
    if "tokens" not in arrays or "poses" not in arrays:
        raise InputError(
            f"{path}: it holds {some_of(list(arrays)) or 'no arrays'}. "
            "Give `tokens` (B) and `poses` (B, T, 3), as np.savez writes them."
        )
    poses, what = arrays["poses"], f"{path}: poses"
    if poses.ndim == 4 and poses.shape[1] != 1:
        raise InputError(
            f"{what} has {poses.shape[1]} plans for each scene. Keep one, or use "
            "roadtest.score_plans or `roadtest label`, which take many."
        )
    poses = as_poses(poses[:, 0] if poses.ndim == 4 else poses, "BT", what)
    if arrays["tokens"].dtype.kind not in "SU" or arrays["tokens"].shape != poses.shape[:1]:
        raise InputError(f"{path}: tokens must be {len(poses):,} strings, one for each plan.")
    tokens: Sequence[str] = [
        token if isinstance(token, str) else token.decode(errors="replace")
        for token in arrays["tokens"].tolist()
    ]
    if repeated := [token for token, count in collections.Counter(tokens).items() if count > 1]:
        raise InputError(f"{path}: there are several plans for {some_of(repeated)}. Keep one each.")
    given = arrays.get("step_s")
    if given is not None and (given.size != 1 or given.dtype.kind not in "iuf"):
        raise InputError(f"{path}: step_s must be one number: the seconds between poses.")
    # A float32 0.1 is not 0.1, and would move the plan's last pose.
    step_s = step_of(poses, None if given is None else float(str(given.flat[0])), what)
    return {token: Plans(plan[None], step_s) for token, plan in zip(tokens, poses)}
