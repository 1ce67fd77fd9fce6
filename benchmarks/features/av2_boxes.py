"""Argoverse 2 detection, on one generated log that is there several times."""

from __future__ import annotations

import json
from pathlib import Path

import numpy as np
import polars as pl

import roadtest
from features.feature import Amount, Feature, Size
from roadtest.formats.av2_detection import ANNOTATIONS, POSES

_OBJECTS, _GUESSES = 75, 3  # In a sweep, and for each object.
_TOOL = Path(__file__).parents[1] / "av2_tool.py"


def write(folder: Path, size: Size, seed: int) -> Amount:
    """The tenfold size is that of val."""
    logs, sweeps = {"small": (1, 157), "usual": (15, 157), "tenfold": (150, 157)}[size]
    random, time_ns = np.random.default_rng(seed), 315 * 10**15 + 10**8 * np.arange(sweeps)
    poses = pl.DataFrame({"timestamp_ns": time_ns, "tx_m": 150 + 0.5 * np.arange(sweeps)})
    poses = poses.with_columns(ty_m=150.0, tz_m=0.0, qw=1.0, qx=0.0, qy=0.0, qz=0.0)
    truth, tables = _annotations(time_ns, random), []
    for log in (folder / "val" / f"log-{index:03d}" for index in range(logs)):
        (log / "map").mkdir(parents=True)
        (log / "map" / f"log_map_archive_{log.name}____PIT_city_1.json").write_text(_streets())
        _write_feather(poses, log / POSES)
        _write_feather(truth, log / ANNOTATIONS)
        # av2 reads the ground's height, although no score depends on it.
        np.save(log / "map" / f"{log.name}_ground_height_surface____PIT.npy", np.zeros((2, 2)))
        placement = json.dumps({"R": [1, 0, 0, 1], "t": [0, 0], "s": 1})
        (log / "map" / f"{log.name}___img_Sim2_city.json").write_text(placement)
        tables.append(_detections(truth, random).with_columns(log_id=pl.lit(log.name)))
    _write_feather(pl.concat(tables), folder / "detections.feather")
    return Amount(logs, f"{logs * sweeps:,} sweeps, {sum(map(len, tables)):,} detections")


def _write_feather(table: pl.DataFrame, path: Path) -> None:
    table.write_ipc(path, compression="lz4", compat_level=pl.CompatLevel.oldest())


def _streets() -> str:
    """A grid of 300 m."""
    along = [[(0, y), (300, y), (300, y + 14), (0, y + 14)] for y in (43, 143, 243)]
    rings = [*along, *([corner[::-1] for corner in ring] for ring in along)]
    areas = {
        str(at): {"id": at, "area_boundary": [{"x": x, "y": y, "z": 0} for x, y in ring]}
        for at, ring in enumerate(rings)
    }
    return json.dumps({"drivable_areas": areas, "lane_segments": {}, "pedestrian_crossings": {}})


def _annotations(time_ns: np.ndarray, random: np.random.Generator) -> pl.DataFrame:
    classes = random.permutation(roadtest.Av2Protocol().classes)
    count, half_rad = _OBJECTS, random.uniform(0, np.pi, _OBJECTS)
    objects = {
        "track_uuid": np.arange(count).astype(str),
        "category": classes[random.geometric(0.25, count) % len(classes)],
        **{f"{side}_m": random.uniform(0.5, 4, count) for side in ("length", "width", "height")},
        "qw": np.cos(half_rad),
        "qx": 0.0,
        "qy": 0.0,
        "qz": np.sin(half_rad),
        "tx_m": random.uniform(-80, 160, count),
        "ty_m": random.normal(0, 15, count),
        "tz_m": 1.0,
        "num_interior_pts": random.integers(0, 12, count),
    }
    sweeps = pl.DataFrame({"timestamp_ns": time_ns}).join(pl.DataFrame(objects), how="cross")
    return sweeps.with_columns(pl.col("tx_m") - pl.col("timestamp_ns").rank("dense") / 2)


def _detections(truth: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Most of them are poor or of another class."""
    count = _GUESSES * len(truth)
    boxes = truth[np.sort(random.integers(0, len(truth), count))]
    spread_m = random.choice([0.15, 0.6, 3, 15], count)
    source = np.where(random.random(count) < 0.3, random.permutation(count), np.arange(count))
    return boxes.drop("track_uuid", "num_interior_pts").with_columns(
        *(pl.col(name) + random.normal(0, spread_m) for name in ("tx_m", "ty_m")),
        pl.col("length_m", "width_m", "height_m") * random.lognormal(0, 0.1, count),
        category=boxes["category"].gather(source),
        score=random.random(count) ** (1 + spread_m),
    )


def _inputs(folder: Path) -> tuple[Path, Path]:
    return folder / "detections.feather", folder / "val"


FEATURES = [
    Feature(
        "Argoverse 2 detection",
        write,
        command=lambda folder: ["score", "detection", _inputs(folder)[0], "--data", folder],
        calls={"files": lambda folder: lambda: roadtest.score_av2_detection(*_inputs(folder)).cds},
        metric="cds",
        official=lambda folder, peers: [peers["av2"], _TOOL, *_inputs(folder), "--timed"],
    )
]
