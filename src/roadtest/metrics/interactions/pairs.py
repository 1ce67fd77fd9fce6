"""One row for each pair of road users that comes near in a recording, by TTC or by PET."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import F64, I64, Array
from roadtest.metrics.interactions.collision import measure_boxes
from roadtest.metrics.interactions.encroachment import Encroachments
from roadtest.metrics.interactions.states import even_us
from roadtest.metrics.interactions.sweep import Approaches
from roadtest.model.recording import Recording


def pair_columns(
    recording: Recording, approaches: Approaches, interactions: I64, encroachments: Encroachments
) -> dict[str, Array]:
    """`approaches` has a row for each pair, and `interactions` is the (2, I) tracks of each one.

    A measure that a pair lacks is NaN, and a code that it lacks is -1.
    """
    tracks, time_s = len(recording.ids), even_us(recording) / 1e6
    first, second = recording.track[[encroachments.first_state, encroachments.second_state]]
    ttc_keys = approaches.track_i * tracks + approaches.track_j
    pet_keys = np.minimum(first, second).astype(np.int64) * tracks + np.maximum(first, second)
    keys, place = np.unique(np.append(ttc_keys, pet_keys), return_inverse=True)
    by_ttc, by_pet = place[: len(ttc_keys)], place[len(ttc_keys) :]

    def spread(at: I64, values: Array, absent: float = np.nan) -> Array:
        column = np.full(len(keys), absent, values.dtype)
        column[at] = values
        return column

    i, j = (
        _boxes(recording, track, approaches.frame)
        for track in (approaches.track_i, approaches.track_j)
    )
    has_ttc = np.where(np.isfinite(approaches.ttc_s), 1.0, np.nan)
    windows = np.searchsorted(keys, interactions[0] * tracks + interactions[1])
    entered = encroachments.second_state
    return {
        "track_i": keys // max(tracks, 1),
        "track_j": keys % max(tracks, 1),
        "ttc_s": spread(by_ttc, approaches.ttc_s * has_ttc),
        "drac_mps2": spread(by_ttc, approaches.drac_mps2 * has_ttc),
        "gap_m": spread(by_ttc, measure_boxes(i, j)["gap_m"]),
        "time_s": spread(by_ttc, time_s[approaches.frame]),
        "x_m": spread(by_ttc, (i[0] + j[0]) / 2),
        "y_m": spread(by_ttc, (i[1] + j[1]) / 2),
        "frames_below_threshold": spread(by_ttc, approaches.close_frames, 0),
        "overlapping_frames": spread(by_ttc, approaches.overlapping_frames, 0),
        "interactions": np.bincount(windows, minlength=len(keys)),
        "pet_s": spread(by_pet, encroachments.pet_s),
        "pet_kind": spread(by_pet, encroachments.kind, -1),
        "pet_angle_deg": spread(by_pet, encroachments.angle_deg),
        "pet_first": spread(by_pet, np.where(encroachments.pet_s > 0, first, -1), -1),
        "pet_time_s": spread(by_pet, time_s[recording.frame[entered]]),
        "pet_x_m": spread(by_pet, recording.position_m[entered, 0]),
        "pet_y_m": spread(by_pet, recording.position_m[entered, 1]),
    }


def _boxes(recording: Recording, track: I64, frame: I64) -> F64:
    rows = recording.states_at(track, frame)
    motion = recording.position_m[rows].T, recording.velocity_mps[rows].T
    yaw_rad, size_m = recording.yaw_rad[rows], recording.state_box_lwh_m(rows)[:, :2]
    return np.vstack([*motion, np.cos(yaw_rad), np.sin(yaw_rad), size_m.T])
