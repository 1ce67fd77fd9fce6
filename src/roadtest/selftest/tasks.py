"""Each task's figures on a small input. `answers` says what they must be."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

import roadtest
from roadtest.base.arrays import Array

Figures = Mapping[str, float]
INPUTS = Path(__file__).parent / "inputs"  # A function's `data` holds the archives, unpacked.


def detection(data: Path) -> Figures:
    return roadtest.score_detection(INPUTS / "detection.json", data / "detection").metrics


def lt3d(data: Path) -> Figures:
    return roadtest.score_detection(INPUTS / "lt3d.json.xz", data / "lt3d", protocol="lt3d").metrics


def av2_detection(data: Path) -> Figures:
    root = data / "cuts/av2"
    return roadtest.score_av2_detection(root / "detections.feather", root).metrics


def tracking(data: Path) -> Figures:
    results = INPUTS / "tracking.json"
    return roadtest.score_tracking(results, data / "tracking", split="second").metrics


def _labelled_frames(data: Path) -> list[tuple[str, Array, Array]]:
    scene, frame, truth, predicted = np.load(data / "cuts/points.npy")
    frames = [frame == number for number in np.unique(frame)]
    return [(str(scene[own][0]), truth[own], predicted[own]) for own in frames]


def lidarseg(data: Path) -> Figures:
    return roadtest.score_lidarseg(
        (scene, truth // 1000, np.maximum(predicted // 1000, 1))
        for scene, truth, predicted in _labelled_frames(data)
    ).metrics


def panoptic(data: Path) -> Figures:
    return roadtest.score_panoptic(_labelled_frames(data)).metrics


def occupancy(data: Path) -> Figures:
    """The prediction is the truth, with trucks, terrain and vegetation under other names."""
    with np.load(data / "cuts/voxels.npz") as arrays:
        truth, origins_m = arrays["semantics"], arrays["origins"]
    renamed = np.arange(18, dtype=np.uint8)
    renamed[[10, 14, 16]] = 4, 11, 15
    frame = roadtest.OccupancyFrame("frame", renamed[truth], truth=truth, origins_m=origins_m)
    return roadtest.score_occupancy([frame], protocol="occ3d", mask="none").metrics


def vector_map(data: Path) -> Figures:
    given = roadtest.score_vector_map(INPUTS / "lines.json", truth=INPUTS / "lines-truth.json")
    root = data / "cuts/maps"
    cut = roadtest.score_vector_map(
        json.loads((root / "lines.json").read_text()), root, protocol="maptr"
    )
    return {**given.metrics, "cut/mean_ap": cut.mean_ap}


def bev_map(data: Path) -> Figures:
    return roadtest.score_bev_map(data / "cuts/maps/masks.npz", data / "cuts/maps").metrics


def forecast(data: Path) -> Figures:
    """The truth runs straight to 6 m in 60 steps. Each mode is the truth, turned by 30° more."""
    angle_rad = 0.7 + np.radians(30) * np.arange(7)
    directions = np.column_stack([np.cos(angle_rad), np.sin(angle_rad)])
    paths_m = directions[:, None] * np.arange(1, 61)[:, None] / 10 + (1234.5, -678.9)
    probability = [[0.1, 0.4, 0.2, 0.1, 0.1, 0.1]]
    errors = roadtest.forecast_errors(paths_m[None, 1:], probability, paths_m[:1], protocol="av2")
    return {name: values[0] for name, values in errors.items()}


def open_loop(data: Path) -> Figures:
    root = data / "cuts/open-loop"
    return roadtest.score_open_loop(root / "plans.json", root).metrics


def driving(data: Path) -> Figures:
    """From raw logs, so the map, the reference planner and reactive traffic all take part."""
    split = INPUTS / "navsim.yaml"
    return roadtest.score_driving(INPUTS / "navsim.pkl", data / "navsim", split=split).metrics


def closed_loop(data: Path) -> Figures:
    # Late, so that a library that cannot be imported fails only the tasks that need it.
    from roadtest.metrics.closed_loop import score_drive
    from roadtest.selftest.episodes import read_episodes
    from roadtest.sim.closed_loop import drive_episodes

    root = data / "cuts/closed-loop"
    episodes = read_episodes(root, root / "town/1/map.gpkg")
    (drive,) = drive_episodes([*episodes.values()], roadtest.IdmPlanner(), "replay")
    return {**score_drive(drive).values, **dict(zip(("x", "y", "heading"), drive.states[-1]))}


def boxes_2d(data: Path) -> Figures:
    return roadtest.score_boxes_2d(INPUTS / "coco.json", INPUTS / "coco-truth.json").metrics


def interactions(data: Path) -> Figures:
    """Two cars of 4 by 2 m, each 20 m from a square crossing at 10 m/s, and all of it turned."""
    pair: dict[str, list[float]] = {}
    for side, yaw in (("i", 0.7), ("j", 0.7 + math.pi / 2)):
        cos, sin = math.cos(yaw), math.sin(yaw)
        car = {"x": -20 * cos, "y": -20 * sin, "vx": 10 * cos, "vy": 10 * sin, "yaw": yaw}
        pair |= {f"{key}_{side}": [x] for key, x in {**car, "length": 4, "width": 2}.items()}
    return {name: values[0] for name, values in roadtest.measure_pairs(pair).items()}
