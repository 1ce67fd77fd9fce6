"""Argoverse 2's tables of cuboids, detected or annotated, in the vehicle's frame at each sweep."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from roadtest.base.arrays import F64, I64, Array, positions_in, starts_of
from roadtest.base.errors import InputError, counted
from roadtest.base.files import reading
from roadtest.formats.tracks.av2 import POSES
from roadtest.formats.tracks.av2_map import read_drivable_rings
from roadtest.formats.tracks.table import Cell, Table, read_rows, read_table
from roadtest.geometry.poses import Poses
from roadtest.model.boxes import Boxes

ANNOTATIONS = "annotations.feather"
CENTER, SIZE = ("tx_m", "ty_m", "tz_m"), ("length_m", "width_m", "height_m")
ROTATION = ("qw", "qx", "qy", "qz")
_POSE = {"timestamp_ns": Cell.WHOLE, **dict.fromkeys(CENTER + ROTATION, Cell.NUMBER)}
_CUBOID = {**_POSE, **dict.fromkeys(SIZE, Cell.NUMBER), "category": Cell.TEXT}
_DEEPEST = 3  # As in av2/sensor/val/<log>.


@dataclass(frozen=True, eq=False)
class Cuboids:
    """A log's N boxes, by sweep and then in file order."""

    columns: Mapping[str, Array]  # Of the whole file. Its texts would take as much memory again.
    classes: Sequence[str]  # What `category` counts.
    rows: I64  # (N,)
    time_ns: I64  # (N,)

    def emptied(self) -> Cuboids:
        return replace(self, rows=self.rows[:0], time_ns=self.time_ns[:0])


def find_logs(root: Path) -> dict[str, dict[str, Path]]:
    """The annotated logs in or below a folder, by the name of their split and then their own."""
    splits: dict[str, dict[str, Path]] = {}
    for depth in range(_DEEPEST + 1):
        with reading(root):
            folders = sorted(path.parent for path in root.absolute().glob("*/" * depth + POSES))
        for folder in folders:
            splits.setdefault(folder.parent.name, {})[folder.name] = folder
        if splits:
            return splits
    state = f"has no log with {POSES}" if root.is_dir() else "is no folder"
    raise InputError(
        f"{root} {state}. A table of detections is scored against Argoverse 2's sensor dataset: "
        "give its root, or a split's folder."
    )


def read_detections(path: Path) -> dict[str, Cuboids]:
    """By log."""
    table = read_rows(path, {**_CUBOID, "score": Cell.NUMBER, "log_id": Cell.TEXT})
    (log, logs), (columns, classes) = table.coded("log_id"), _columns(table, "score")
    order = np.argsort(log.astype(np.min_scalar_type(len(logs))), kind="stable")
    start = starts_of(np.bincount(log))
    return {
        name: _by_sweep(columns, classes, order[first:end])
        for name, first, end in zip(logs, start, start[1:])
    }


def read_annotations(log: Path) -> Cuboids:
    if not (log / ANNOTATIONS).exists():
        raise InputError(f"{log} has no {ANNOTATIONS}, as in the test set. Score train or val.")
    table = read_table(log / ANNOTATIONS, {**_CUBOID, "num_interior_pts": Cell.WHOLE})
    return _by_sweep(*_columns(table, "num_interior_pts"), np.arange(len(table)))


def _columns(table: Table, last: str) -> tuple[dict[str, Array], list[str]]:
    columns = {name: table[name] for name in (*_POSE, *SIZE, last)}
    blank = np.flatnonzero(sum(columns[name] ** 2 for name in ROTATION) == 0)
    if blank.size:
        raise InputError(
            f"{table.where(blank[0])}: qw, qx, qy and qz are all 0. Give a quaternion: "
            "qw = cos(yaw/2) and qz = sin(yaw/2)."
        )
    columns["category"], classes = table.coded("category")
    return columns, classes


def _by_sweep(columns: Mapping[str, Array], classes: list[str], rows: I64) -> Cuboids:
    rows = rows[np.argsort(columns["timestamp_ns"][rows], kind="stable")]
    return Cuboids(columns, classes, rows, columns["timestamp_ns"][rows])


def as_boxes(
    cuboids: Cuboids, log: str, sweeps_ns: I64, classes: Sequence[str]
) -> tuple[Boxes, I64]:
    """The boxes of these ascending sweeps, and their rows in the table.

    A sample is named `<log>/<time>`. `classes` must have all of the cuboids' own.
    """
    kept = np.isin(cuboids.time_ns, sweeps_ns)
    rows = cuboids.rows[kept]
    own, count = {name: column.take(rows) for name, column in cuboids.columns.items()}, len(rows)
    center_m, size_m, rotation_wxyz = (
        np.column_stack([own[name] for name in names]) for names in (CENTER, SIZE, ROTATION)
    )
    detected = "score" in own
    points = np.full(count, -1) if detected else own["num_interior_pts"].clip(0, 2**31 - 1)
    boxes = Boxes(
        samples=tuple(f"{log}/{time_ns}" for time_ns in sweeps_ns.tolist()),
        sample_start=np.append(np.searchsorted(cuboids.time_ns[kept], sweeps_ns), count),
        center_m=center_m,
        size_lwh_m=size_m,
        rotation_wxyz=rotation_wxyz,
        velocity_mps=np.broadcast_to(np.nan, (count, 2)),
        score=own["score"] if detected else np.full(count, np.nan),
        label=positions_in(classes, cuboids.classes).astype(np.int32)[own["category"]],
        attribute=np.zeros(count, np.int32),
        num_points=points.astype(np.int32),
        classes=tuple(classes),
        attributes=("",),
    )
    return boxes, rows


def read_poses(log: Path, sweeps_ns: I64) -> Poses:
    """`city_from_ego` at these ascending times."""
    table = read_rows(log / POSES, _POSE)
    _, known, rows = np.intersect1d(sweeps_ns, table["timestamp_ns"], return_indices=True)
    if len(known) < len(sweeps_ns):
        raise InputError(
            f"{log / POSES} has no pose at {counted(len(sweeps_ns) - len(known), 'time')} with "
            f"boxes, such as {np.delete(sweeps_ns, known)[0]} ns. Give each box the timestamp_ns "
            "of its lidar sweep, as a 64-bit integer."
        )
    return Poses(table.stacked(*CENTER), table.stacked(*ROTATION)).take(rows)


def read_drivable(log: Path) -> tuple[Path, list[F64]]:
    paths = list(log.glob("map/log_map_archive_*.json"))
    rings_m = read_drivable_rings(paths[0]) if len(paths) == 1 else []
    if not rings_m:
        raise InputError(
            f"{log} needs one map/log_map_archive_*.json, with drivable areas. Download the log "
            "again, or score without the map's region: --protocol av2-no-roi."
        )
    return paths[0], rings_m
