"""Recordings: loading, interactions, mining and converting.

Peers: `tracks`, a Python with lxd-io, pandas, metadrive-simulator and utm; `ttc`, the folder of
Two-Dimensional-Time-To-Collision's TwoDimSSM.py; `hetrod`, a checkout of DroneTrafficTools.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

import numpy as np

import roadtest
from features.feature import Amount, Call, Feature, Size

_TOOLS = Path(__file__).parents[1] / "track_tools.py"
_SECONDS, _WINDOW_FRAMES = 185, 81


def write_drone(folder: Path, size: Size, seed: int) -> Amount:
    amount = _write_tables(folder, size, seed)
    if size == "small":
        _save_all_pairs(folder)
    return amount


def _write_tables(folder: Path, size: Size, seed: int) -> Amount:
    from roadtest.formats.tracks.levelx import write_levelx
    from roadtest.synth.mixed import make_mixed_traffic

    recording = make_mixed_traffic(seed, 37 if size == "small" else _SECONDS)
    write_levelx(recording, folder / "data")
    copies = 10 if size == "tenfold" else 1
    for path in list(folder.rglob("00_*.csv")):
        for number in range(1, copies):
            os.link(path, path.with_name(f"{number:02}{path.name[2:]}"))
    rows = copies * len(recording.frame)
    return Amount(rows, f"{rows:,} rows in HetroD's layout")


def write_records(folder: Path, size: Size, seed: int) -> Amount:
    _write_tables(folder, "small", seed)
    count = roadtest.convert(folder / "data", folder / "shard", to="waymo").scenarios
    (shard,), copies = folder.glob("shard/*.tfrecord"), {"small": 1, "usual": 10}.get(size, 100)
    (folder / "records").mkdir()
    for number in range(copies):
        os.link(shard, folder / "records" / f"{number}.tfrecord")
    return Amount(count * copies, f"{count * copies} tf.Examples")


def write_pairs(folder: Path, size: Size, seed: int) -> Amount:
    rows = {"small": 100_000, "usual": 1_000_000, "tenfold": 10_000_000}[size]
    random = np.random.default_rng(seed)
    x, y, vx, vy, length, width = random.uniform(1, 6, (6, 2, rows))
    x[1] += 14  # So that no boxes overlap.
    _save_pairs(folder, *np.stack([x, y, vx - 3, vy - 3, vx + vy, length, width], axis=1))
    return Amount(rows, f"{rows:,} pairs of boxes")


def _save_pairs(folder: Path, first: np.ndarray, second: np.ndarray) -> None:
    """Each is x, y, vx, vy, yaw, length and width."""
    columns = {}
    for side, (*motion, yaw, length, width) in (("i", first), ("j", second)):
        values = *motion, np.cos(yaw), np.sin(yaw), length, width
        names = ("x", "y", "vx", "vy", "hx", "hy", "length", "width")
        columns |= {f"{name}_{side}": column for name, column in zip(names, values)}
    np.savez(folder / "pairs.npz", **columns)


def ttc_tool(folder: Path, peers: Mapping[str, str]) -> list[object]:
    return [peers["tracks"], _TOOLS, "ttc", peers["ttc"], folder / "pairs.npz"]


def _save_all_pairs(folder: Path) -> None:
    """But for those that overlap, which the tool misses if neither holds a corner of the other."""
    import shapely

    from roadtest.geometry.plane import box_corners
    from roadtest.model.resampling import resample

    (found,) = map(resample, roadtest.open(folder / "data"))
    frames = range(len(found.frame_us) // _WINDOW_FRAMES * _WINDOW_FRAMES)
    present = [np.flatnonzero(found.frame == frame) for frame in frames]
    pairs = np.hstack([rows[np.array(np.triu_indices(len(rows), 1))] for rows in present])
    pose, size_m = np.column_stack([found.position_m, found.yaw_rad]), found.state_box_lwh_m()
    boxes = shapely.polygons(box_corners(pose, size_m))
    states = np.column_stack([found.position_m, found.velocity_mps, found.yaw_rad, size_m[:, :2]])
    _save_pairs(folder, *(states[side].T for side in pairs[:, ~shapely.intersects(*boxes[pairs])]))


def loading(name: str, folder: Path) -> Call:
    return lambda: max(float(one.position_m[:, 0].mean()) for one in roadtest.open(folder / name))


def measuring_pairs(folder: Path) -> Call:
    table = dict(np.load(folder / "pairs.npz"))
    return lambda: float((roadtest.measure_pairs(table)["ttc_s"] < 2).sum())


def on_both(work: Callable[[object], float]) -> dict[str, Callable[[Path], Call]]:
    return {
        "files": lambda folder: partial(work, folder / "data"),
        "arrays": lambda folder: partial(work, list(roadtest.open(folder / "data"))),
    }


def converting(name: str, to: str) -> Callable[[Path], list[object]]:
    return lambda folder: ["convert", folder / name, "--to", to, "--out", folder / "out"]


def to_scenarionet(folder: Path) -> Call:
    return lambda: roadtest.convert(folder / "data", folder / "out", to="scenarionet").scenarios


_BELOW = "pair_frames_below_threshold"
FEATURES = [
    Feature(
        "loading drone recordings",
        write_drone,
        calls={"files": partial(loading, "data")},
        official=lambda folder, peers: [peers["tracks"], _TOOLS, "lxd_io", folder / "data"],
    ),
    Feature(
        "interactions",
        write_drone,
        lambda folder: ["interactions", folder / "data", "--out", folder / "out"],
        on_both(lambda data: roadtest.interactions(data).metrics[_BELOW]),
        _BELOW,
        official=ttc_tool,
    ),
    Feature("mining", write_drone, calls=on_both(lambda data: roadtest.mine(data)["score"][0])),
    Feature(
        "convert to ScenarioNet",
        write_drone,
        converting("data", "scenarionet"),
        {"files": to_scenarionet},
        official=lambda folder, peers: [
            *(peers["tracks"], _TOOLS, "hetrod", peers["hetrod"]),
            *(folder / "data", folder / "out"),
        ],
    ),
    *(
        Feature(f"convert to {name}", write_drone, converting("data", name.lower()))
        for name in ("Waymo", "GPUDrive", "INTERACTION")
    ),
    Feature("loading Waymo records", write_records, calls={"files": partial(loading, "records")}),
    Feature("convert Waymo records", write_records, converting("records", "scenarionet")),
    Feature("TTC of pairs", write_pairs, calls={"arrays": measuring_pairs}, official=ttc_tool),
]
