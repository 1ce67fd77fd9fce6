"""Plans as users hold them: arrays or tensors of poses."""

from __future__ import annotations

from typing import Any

import numpy as np

from roadtest.base.arrays import Array, as_array
from roadtest.base.errors import InputError, shortened

FARTHEST = 1e8
MOST_POSES = 10_000
_USUAL_STEPS_S = {8: 0.5, 40: 0.1}
LEAST_STEP_S, MOST_STEP_S = 1e-3, 10.0


def as_poses(value: Any, axes: str, what: str = "poses") -> Array:
    """An array of shape (*axes, 3), from an array, nested lists or tensors."""
    try:
        poses = as_array(value)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(
            f"{what} cannot be read as an array ({shortened(str(error))}). "
            "Give a NumPy array or a tensor."
        ) from None
    expected = f"({', '.join(axes)}, 3)"
    if poses.dtype.kind not in "iuf":
        raise InputError(f"{what} holds {poses.dtype}. Give numbers, of shape {expected}.")
    if poses.ndim != len(axes) + 1 or poses.shape[-1] != 3 or not 0 < poses.shape[-2] <= MOST_POSES:
        meanings = {"B": "B scenes", "K": "K plans", "T": "T poses"}
        raise InputError(
            f"{what} has shape {poses.shape}. Give {expected}: "
            f"{', '.join(meanings[axis] for axis in axes)}, each x, y and heading."
        )
    return poses


def step_of(poses: Array, step_s: float | None, what: str = "poses") -> float:
    """The given step, or the one that NAVSIM uses with that many poses."""
    count = poses.shape[-2]
    if step_s is None and count not in _USUAL_STEPS_S:
        hint = "If the first is the pose now, leave it out. " * (count - 1 in _USUAL_STEPS_S)
        raise InputError(
            f"{what} has {count} poses to a plan, not 8 (at 0.5 s) or 40 (at 0.1 s). {hint}"
            "For any other number, give the seconds between them as step_s."
        )
    if step_s is not None and not LEAST_STEP_S <= step_s <= MOST_STEP_S:
        raise InputError(f"{what} has a step of {step_s} s. Give the seconds between poses.")
    return _USUAL_STEPS_S[count] if step_s is None else float(step_s)


def first_unusable(poses: Array) -> tuple[int, ...] | None:
    """The index of the first pose with NaN, infinity or an absurd number."""
    if not poses.size or (float(poses.min()) > -FARTHEST and float(poses.max()) < FARTHEST):
        return None
    return tuple(np.argwhere(~(np.abs(poses.astype(np.float64)) < FARTHEST))[0, :-1].tolist())
