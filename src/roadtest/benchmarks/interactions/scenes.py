"""The little of a recording that the report draws, so that nothing has to be read twice."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import shapely

from roadtest.base.arrays import F64, I64
from roadtest.geometry.plane import box_corners
from roadtest.geometry.shapes import Shapes
from roadtest.metrics.interactions.states import even_us
from roadtest.model.recording import Recording
from roadtest.model.road_map import RoadMap

_PATHS, _PATH_POINTS = 250, 30
_TRAIL_S = 3.0
_MOST_BOXES = 100


@dataclass(frozen=True, eq=False)
class Site:
    """A place as its busiest recording shows it."""

    merit: int  # That recording's interacting pairs.
    recording: str
    place: str | None
    bounds_m: F64  # The least x and y, then the greatest.
    map_lines: list[F64]
    paths: list[F64]


@dataclass(frozen=True, eq=False)
class Conflict:
    """Two road users at their least TTC."""

    merit: float  # Their greatest DRAC.
    recording: str
    time_s: float
    ttc_s: float
    pet_s: float
    ids: list[str]
    labels: list[str]
    bounds_m: F64
    map_lines: list[F64]
    boxes_m: F64  # (2, 4, 2)
    boxes_at_contact_m: F64  # The same, had they kept their velocity.
    trails: list[F64]  # Where they came from and where they did go.
    others_m: F64  # (B, 4, 2)


def site_of(recording: Recording, merit: int) -> Site:
    start, position_m = recording.track_start, recording.position_m
    # Without the strays, one of which could shrink the site to a dot.
    low, high = np.percentile(position_m[:: 1 + len(position_m) // 20_000], [0.1, 99.9], axis=0)
    margin_m = np.maximum(5.0, ((high - low).max() / 3 - (high - low)) / 2)
    bounds_m = np.append(low - margin_m, high + margin_m)
    paths = [
        position_m[np.unique(np.linspace(first, end - 1, _PATH_POINTS).astype(np.int64))]
        for first, end in list(zip(start, start[1:]))[:: 1 + len(start) // _PATHS]
    ]
    lines = _map_lines(recording.road_map, bounds_m, 12_000)
    return Site(merit, recording.name, recording.place, bounds_m, lines, paths)


def conflict_of(recording: Recording, pair: dict[str, Any]) -> Conflict:
    """`pair` is a row of the pair table."""
    time_s = even_us(recording) / 1e6
    frame, tracks = np.searchsorted(time_s, pair["time_s"]), [pair["track_i"], pair["track_j"]]
    present = recording.states_at(np.arange(len(recording.ids)), np.array(frame))
    rows, others = present[tracks], np.setdiff1d(present, [-1, *present[tracks]])
    boxes_m = _corners(recording, rows)
    later_m = boxes_m + pair["ttc_s"] * recording.velocity_mps[rows, None]
    low, high = (extreme([boxes_m, later_m], axis=(0, 1, 2)) for extreme in (np.min, np.max))
    middle_m, reach_m = (low + high) / 2, max(10.0, 0.7 * (high - low).max())
    away_m = np.abs(recording.position_m[others] - middle_m).max(axis=1)
    others = others[away_m < reach_m + 5][:_MOST_BOXES]
    trails = []
    for track in tracks:
        own = slice(*recording.track_start[track : track + 2])
        recent = np.abs(time_s[recording.frame[own]] - pair["time_s"]) <= _TRAIL_S
        trails.append(recording.position_m[own][recent])
    bounds_m = np.append(middle_m - reach_m, middle_m + reach_m)
    return Conflict(
        pair["drac_mps2"],
        recording.name,
        pair["time_s"],
        pair["ttc_s"],
        pair["pet_s"],
        [recording.ids[track] for track in tracks],
        [recording.labels[track] for track in tracks],
        bounds_m,
        _map_lines(recording.road_map, bounds_m, 1_000),
        boxes_m,
        later_m,
        trails,
        _corners(recording, others),
    )


def _corners(recording: Recording, rows: I64) -> F64:
    pose = np.column_stack([recording.position_m[rows], recording.yaw_rad[rows]])
    return box_corners(pose, recording.state_box_lwh_m(rows)[:, :2])


def _map_lines(road_map: RoadMap | None, bounds_m: F64, most_points: int) -> list[F64]:
    """Markings and edges, or where there are none the outlines of its areas."""
    if road_map is None:
        return []
    lines = _chains_near(road_map.lines.shapes, bounds_m) if road_map.lines else []
    whole = shapely.MultiLineString(lines or _chains_near(road_map.areas, bounds_m))
    tolerance_m = (bounds_m[2] - bounds_m[0]) / 1_000
    parts = shapely.get_parts(shapely.clip_by_rect(whole, *bounds_m))
    parts = shapely.simplify(parts, tolerance_m, preserve_topology=False)
    parts = parts[np.cumsum(shapely.get_num_coordinates(parts)) <= most_points]
    return [shapely.get_coordinates(part) for part in parts]


def _chains_near(shapes: Shapes, bounds_m: F64) -> list[F64]:
    near = (shapes.bounds_m[:, :2] <= bounds_m[2:]) & (shapes.bounds_m[:, 2:] >= bounds_m[:2])
    rows = np.flatnonzero(near.all(axis=1)).tolist()
    return [chain for row in rows for chain in shapes.chains(row) if len(chain) > 1]
