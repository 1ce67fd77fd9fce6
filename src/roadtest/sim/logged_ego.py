"""A track as the ego: its vehicle, the steps that it lasts for, and its states."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.geometry.plane import placed
from roadtest.model.episode import PAST_STEPS
from roadtest.model.recording import Recording
from roadtest.model.resampling import GAP, SLOWEST_US, STEP_US, at_times
from roadtest.model.scenario import (
    AX,
    AY,
    PACIFICA,
    STATE_FIELDS,
    STEERING,
    VX,
    YAW_RATE,
    Vehicle,
)

_FIT_STEPS = 6


def poses_of(recording: Recording, rows: I64) -> F64:
    return np.column_stack([recording.position_m[rows], recording.yaw_rad[rows]])


def sides_m(recording: Recording) -> F64:
    """(K, 2) lengths and widths. ScenarioNet's nuScenes files swap the recording car's."""
    found = recording.box_lwh_m[:, :2].copy()
    if (ego := recording.ego_track) is not None:
        found[ego] = np.sort(found[ego])[::-1]
    return found


def vehicle_of(recording: Recording, track: int) -> Vehicle:
    """nuPlan's car, scaled."""
    length_m, width_m = sides_m(recording)[track].tolist()
    scale = length_m / PACIFICA.length_m
    return Vehicle(length_m, width_m, scale * PACIFICA.wheel_base_m, scale * PACIFICA.center_m)


def unbroken_us(recording: Recording, time_us: I64) -> tuple[I64, I64]:
    """For each of a track's states, when the run without a gap that it is in begins and ends."""
    step_us = np.diff(time_us)
    frames_us = recording.frame_us
    mean_us = int(frames_us[-1] - frames_us[0]) / max(len(frames_us) - 1, 1)
    usual_us = max(step_us.min(initial=SLOWEST_US), min(mean_us, STEP_US))
    first = np.append(True, step_us > GAP * usual_us)
    run = np.cumsum(first) - 1
    return time_us[first][run], time_us[np.roll(first, -1)][run]


def at_steps(recording: Recording, track: int, frame: int, steps: int) -> tuple[Recording, int]:
    """The steps around a frame through which a track is logged, and which of them that frame is."""
    frame_us, now_us = recording.frame_us, recording.frame_us[frame]
    own_us = frame_us[recording.frame[slice(*recording.track_start[track : track + 2])]]
    since_us, until_us = (
        ends[own_us.searchsorted(now_us)] for ends in unbroken_us(recording, own_us)
    )
    if recording.nominal_step_us == STEP_US and len(own_us) > 1 and np.diff(own_us).min() < 1.5e5:
        first, last = frame_us.searchsorted([since_us, until_us]).tolist()
        first = max(first, frame - PAST_STEPS)
        return recording.window(first, min(last + 1, frame + steps) - first), frame - first
    past = int(min((now_us - since_us) // STEP_US, PAST_STEPS))
    time_us = now_us + STEP_US * np.arange(-past, min((until_us - now_us) // STEP_US + 1, steps))
    # With a margin, since some tracks may be logged more slowly than the ego.
    first, end = frame_us.searchsorted([time_us[0] - 600_000, time_us[-1] + 600_000]).tolist()
    return at_times(recording.window(first, end - first), time_us), past


def ego_states(time_us: I64, center: F64, velocity_mps: F64, vehicle: Vehicle) -> F64:
    """Rates are fitted to the half second up to each step, so that they give nothing away."""
    ego, heading = np.zeros((len(center), STATE_FIELDS)), center[:, 2]
    ego[:, :3] = placed(center, np.array([-vehicle.center_m, 0, 0]))
    ego[:, VX] = velocity_mps[:, 0] * np.cos(heading) + velocity_mps[:, 1] * np.sin(heading)
    count = min(_FIT_STEPS, len(ego))
    fitted = np.maximum(np.arange(len(ego)) - count + 1, 0)[:, None] + np.arange(count)
    time_s = (time_us - time_us[0])[fitted] / 1e6
    time_s -= time_s.mean(axis=1, keepdims=True)
    for rate, values in (AX, ego[:, VX]), (YAW_RATE, np.unwrap(heading)):
        ego[:, rate] = (time_s * values[fitted]).sum(axis=1) / (time_s * time_s).sum(axis=1)
    ego[:, AY] = ego[:, VX] * ego[:, YAW_RATE]
    # At a crawl the heading's noise would pass for a sharp turn.
    curvature = ego[:, AY] / np.maximum(ego[:, VX] ** 2, 1.0)
    ego[:, STEERING] = np.arctan(vehicle.wheel_base_m * curvature)
    return ego
