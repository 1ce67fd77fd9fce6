"""What the scene player (`templates/player.js`) draws: a map, boxes over time, lines and events."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64, Mask, rows_of_groups, starts_of
from roadtest.geometry.plane import placed, relative
from roadtest.geometry.rotations import angle_between
from roadtest.geometry.shapes import Shapes
from roadtest.model.road_map import Layer, RoadMap
from roadtest.model.scenario import KINDS, Signals, Tracks, Vehicle

_AROUND_M, _TURN_RAD, _STEP_S = 45.0, 0.01, 0.1
_DRAWN = (  # Each over the one before.
    *(Layer.DRIVABLE, Layer.STREET, Layer.ROAD, Layer.CAR_PARK, Layer.INTERSECTION),
    *(Layer.LANE, Layer.CONNECTOR),
)


class Scenery(NamedTuple):
    vehicle: Vehicle
    road_map: RoadMap
    on_route: Mask
    signals: Signals | None


@dataclass(frozen=True)
class Event:
    step: int
    text: str
    track: int | None
    muted: bool


def scene_data(
    scenery: Scenery,
    tracks: Tracks,
    axle_poses: F64,
    lines: Mapping[str, F64],
    events: Sequence[Event],
    plans_m: Sequence[F64] = (),
) -> dict[str, Any]:
    """In the frame of the ego now, and only what is near its (T, 3) poses. Lines are (N, 2)."""
    origin, vehicle, road_map = axle_poses[0], scenery.vehicle, scenery.road_map
    low, high = axle_poses[:, :2].min(axis=0) - _AROUND_M, axle_poses[:, :2].max(axis=0) + _AROUND_M

    def poses(local: F64) -> list[list[float] | None]:
        return [None if math.isnan(row[0]) else row for row in local.round(3).tolist()]

    bounds_m, pose = road_map.areas.bounds_m, tracks.pose[: len(axle_poses)]
    seen = (bounds_m[:, :2] <= high).all(axis=1) & (bounds_m[:, 2:] >= low).all(axis=1)
    areas = np.concatenate([np.flatnonzero(seen & (road_map.layer == layer)) for layer in _DRAWN])
    near = ((pose[..., :2] >= low) & (pose[..., :2] <= high)).all(axis=2).any(axis=0)
    near[[event.track for event in events if event.track is not None]] = True
    signals, pose = scenery.signals, relative(origin, pose)
    rings = _drawn(road_map.areas, areas, origin)
    guarded = _drawn(signals.areas, np.arange(len(signals.areas)), origin) if signals else []
    chains = Shapes.of_chains([*lines.values(), *plans_m])
    drawn = [line for (line,) in _drawn(chains, np.arange(len(chains)), origin)]
    return {
        "stepS": _STEP_S,
        "areas": [
            {
                "layer": Layer(road_map.layer[area]).name.lower(),
                "onRoute": bool(scenery.on_route[area]),
                "rings": outline,
            }
            for area, outline in zip(areas.tolist(), rings)
        ],
        "signals": [
            {"rings": outline, "red": red}
            for outline, red in zip(guarded, signals.red.T.astype(int).tolist() if signals else [])
        ],
        "lines": dict(zip(lines, drawn)),
        "plans": drawn[len(lines) :],
        "ego": {
            "size": [vehicle.length_m, vehicle.width_m],
            "poses": poses(
                relative(origin, placed(axle_poses, np.array([vehicle.center_m, 0, 0])))
            ),
        },
        "objects": [
            {
                "track": track,
                "name": tracks.ids[track],
                "kind": KINDS[tracks.kind[track]],
                "size": tracks.size_lw_m[track].round(2).tolist(),
                "poses": poses(pose[:, track]),
            }
            for track in np.flatnonzero(near).tolist()
        ],
        "events": [vars(event) for event in events],
    }


def _drawn(shapes: Shapes, chosen: I64, origin: F64) -> list[list[list[float]]]:
    """Each chosen shape's chains as x, y, x, y..., with no more points than the eye can tell."""
    chains, chain_start = rows_of_groups(shapes.chain_start, chosen)
    rows, point_start = rows_of_groups(shapes.point_start, chains)
    local = relative(origin, np.pad(shapes.points_m[rows], [(0, 0), (0, 1)]))[:, :2]
    step_m = np.diff(local, axis=0, prepend=local[:1])
    # A point is kept each time the chain has turned a little further, and so are both its ends.
    course = np.arctan2(step_m[:, 1], step_m[:, 0])
    turned = np.cumsum(angle_between(np.roll(course, -1), course)) // _TURN_RAD
    kept = np.diff(turned, prepend=-1) > 0
    filled = np.diff(point_start) > 0
    kept[point_start[:-1][filled]] = kept[point_start[1:][filled] - 1] = True
    numbers, start = local[kept].round(2).ravel().tolist(), 2 * starts_of(kept)[point_start]
    flat = [numbers[first:end] for first, end in zip(start, start[1:])]
    return [flat[first:end] for first, end in zip(chain_start, chain_start[1:])]
