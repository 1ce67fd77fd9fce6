"""The clips of NAVSIM's scenes, of scored plans and of closed-loop drives."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from roadtest.base.arrays import F64
from roadtest.benchmarks.driving.raw import LogScenes
from roadtest.formats.navsim.scenes import Scenes
from roadtest.geometry.plane import placed
from roadtest.model.recording import USUAL_SIZES_M
from roadtest.model.resampling import STEP_S
from roadtest.model.scenario import KINDS, Scenario, Tracks, Vehicle
from roadtest.report.player.clip import ROLE_OF_KIND, Clip, Event, Line, Sensed, box_table, joined
from roadtest.report.player.rigs import navsim_sensed

_NEAR_M = 45.0
_AXLE_HEIGHT_M = 0.35


def drive_clip(
    title: str,
    vehicle: Vehicle,
    tracks: Tracks,
    axle_poses: F64,
    events: Sequence[Event],
    **fields: Any,
) -> Clip:
    """What is near the ego's (T, 3) poses, which head to the right. `fields` are `Clip`'s."""
    pose, path_m = tracks.pose[: len(axle_poses)], axle_poses[:, :2]
    low, high = path_m.min(axis=0) - _NEAR_M, path_m.max(axis=0) + _NEAR_M
    blamed = np.isin(np.array(tracks.ids, str), [event.id for event in events if event.id])
    near = ((pose[..., :2] >= low) & (pose[..., :2] <= high)).all(axis=2).any(axis=0) | blamed
    columns = {
        "role": np.where(blamed, "blamed", ROLE_OF_KIND[tracks.kind]),
        "class": np.array(KINDS)[tracks.kind],
        "id": np.array(tracks.ids, str),
    }
    objects = box_table(np.where(near[:, None], pose, np.nan), tracks.size_lw_m, **columns)
    center = placed(axle_poses, np.array([vehicle.center_m, 0, 0]))
    ego = box_table(center[:, None], np.array([vehicle[:2]]), role=["ego"], id=["ego"])
    counting = [event for event in events if not event.muted]  # It opens at a contact, if any.
    return Clip(
        title,
        STEP_S * np.arange(len(axle_poses), dtype=np.float64),
        joined(objects, ego),
        start=min(counting, key=lambda event: event.id is None).step if counting else 0,
        events=events,
        heading_rad=axle_poses[0, 2],
        framed_m=center[:, :2],
        **fields,
    )


def scenario_clip(
    scenario: Scenario,
    tracks: Tracks,
    axle_poses: F64,
    lines: Mapping[str, F64],
    events: Sequence[Event] = (),
) -> Clip:
    lines = {"route": scenario.center_line.points_m, **lines}
    if scenario.human:
        lines["human"] = _logged_poses(scenario)[:, :2]
    return drive_clip(
        scenario.token,
        scenario.vehicle,
        tracks,
        axle_poses,
        events,
        about=scenario.log,
        lines=[Line(*each) for each in lines.items()],
        road_map=scenario.road_map,
        on_route=scenario.on_route,
        signals=scenario.signals,
    )


def logged_clip(scenes: Scenes, token: str) -> Clip:
    """The ego stays where it is if its start is made up."""
    scenario = scenes[token]
    logged, step_s = _logged_poses(scenario), scenario.human.step_s if scenario.human else 4
    logged[:, 2], known_s = np.unwrap(logged[:, 2]), step_s * np.arange(len(logged))
    time_s = STEP_S * np.arange(len(scenario.tracks.pose))
    time_s = time_s[time_s < max(known_s[-1], step_s) + 0.01]
    poses = np.column_stack([np.interp(time_s, known_s, values) for values in logged.T])
    return with_sensors(scenario_clip(scenario, scenario.tracks, poses, {}), scenes, token)


def with_sensors(clip: Clip, scenes: Scenes, token: str) -> Clip:
    """Those of raw logs, at the start. Scenarios have no heights, so boxes get the usual ones."""
    if not isinstance(scenes, LogScenes):
        return clip

    def sense(step: int) -> Sensed:
        if step or not (key_frames := scenes.logs.episode(token, 1).key_frames):
            return Sensed([], None)
        now = key_frames()[-1]
        return navsim_sensed(now.sensing, now.ego[:3], scenes.folder)

    usual_m = dict(zip(KINDS, USUAL_SIZES_M[:, 2].tolist()))
    height_m = pl.col("class").replace_strict(usual_m, default=None)
    boxes = clip.boxes.with_columns(z_m=height_m / 2 - _AXLE_HEIGHT_M, height_m=height_m)
    return replace(clip, boxes=boxes, sense=sense)


def _logged_poses(scenario: Scenario) -> F64:
    later = scenario.human.pose[0] if scenario.human else np.empty((0, 3))
    return placed(scenario.ego[:3], np.vstack([np.zeros(3), later]))
