"""Signs that a user's columns are in other units than they were given as."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from roadtest.model.recording import Recording

_MOST_STEPS = 100_000
_UNDER_WAY_MPS, _FASTEST_MPS = 2.0, 80.0
_LONGEST_M = 40.0
_DEGREES_APART = 0.1  # About 10 km.


def doubts_about(recording: Recording) -> Iterator[str]:
    """Each rests on many states, so that a tracker's noise raises none."""
    position_m = recording.position_m
    rows = np.flatnonzero(np.diff(recording.track) == 0)
    rows = rows[:: 1 + len(rows) // _MOST_STEPS]
    step_s = np.diff(recording.frame_us[recording.frame[[rows, rows + 1]]], axis=0)[0] / 1e6
    moved_mps = (position_m[rows + 1] - position_m[rows]) @ np.array([1, 1j]) / step_s
    velocity_mps = recording.velocity_mps[rows] @ np.array([1, 1j])
    moving = np.abs(velocity_mps) > _UNDER_WAY_MPS
    span = np.ptp(position_m[rows], axis=0).max() if len(rows) else 0
    if 0 < span < _DEGREES_APART:
        yield f"all positions lie within {span:.2g} m. Are they degrees? Project them to metres."
    elif moving.any():
        velocity_mps = velocity_mps[moving]
        ratio = np.median((moved_mps[moving] / velocity_mps).real)
        astray = np.angle(velocity_mps * np.exp(-1j * recording.yaw_rad[rows[moving]]))
        if abs(ratio - 1) > 0.13:  # 25 Hz for 30 Hz is 0.17.
            yield (
                f"the positions move {ratio:.3g} times as fast as vx and vy say. Check the unit "
                "of time, the frame rate, and that velocities are in m/s along x and y."
            )
        elif (speed_mps := np.median(np.abs(velocity_mps))) > _FASTEST_MPS:
            yield f"the usual speed is {speed_mps:,.0f} m/s. Check the units of time and of x, y."
        if (share := np.mean(np.abs(astray) > np.pi / 4)) > 0.25:
            yield (
                f"{share:.0%} of the headings are over 45 degrees from the direction of travel. "
                "Check their unit, and that they run anticlockwise from +x."
            )
    if (length_m := np.median(recording.box_lwh_m[:, 0])) > _LONGEST_M:
        yield f"the usual length is {length_m:,.0f} m. Give sizes in metres."
