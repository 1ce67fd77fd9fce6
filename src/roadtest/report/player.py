"""What the scene player (`templates/player.js`) draws: a map, boxes over time, lines and events."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from roadtest.base.arrays import F64
from roadtest.geometry.plane import placed, relative
from roadtest.geometry.shapes import Shapes
from roadtest.model.road_map import Layer
from roadtest.model.scenario import KINDS, Scenario, Tracks

_AROUND_M, _COARSENESS_M = 45.0, 0.02


@dataclass(frozen=True)
class Event:
    step: int
    text: str
    track: int | None
    muted: bool


def scene_data(
    scenario: Scenario,
    tracks: Tracks,
    axle_poses: F64,
    lines: Mapping[str, F64],
    events: Sequence[Event],
) -> dict[str, Any]:
    """In the frame of the ego now, and only what is near its (T, 3) poses. Lines are (N, 2)."""
    origin, vehicle, road_map = scenario.ego[:3], scenario.vehicle, scenario.road_map
    low, high = axle_poses[:, :2].min(axis=0) - _AROUND_M, axle_poses[:, :2].max(axis=0) + _AROUND_M

    def poses(pose: F64) -> list[list[float] | None]:
        return [
            row if row[0] == row[0] else None for row in relative(origin, pose).round(3).tolist()
        ]

    def flat(points_m: F64) -> list[float]:
        local = relative(origin, np.pad(points_m, [(0, 0), (0, 1)]))[:, :2]
        numbers: list[float] = local.round(2).ravel().tolist()
        return numbers

    def rings(shapes: Shapes, shape: int) -> list[list[float]]:
        return [flat(_coarse(ring)) for ring in shapes.chains(shape)]

    bounds_m, pose = road_map.areas.bounds_m, tracks.pose[: len(axle_poses)]
    areas = np.flatnonzero(
        (bounds_m[:, :2] <= high).all(axis=1) & (bounds_m[:, 2:] >= low).all(axis=1)
    )
    near = ((pose[..., :2] >= low) & (pose[..., :2] <= high)).all(axis=2).any(axis=0)
    near[[event.track for event in events if event.track is not None]] = True
    signals = scenario.signals
    return {
        "stepS": scenario.step_s,
        "areas": [
            {
                "layer": Layer(road_map.layer[area]).name.lower(),
                "onRoute": bool(scenario.on_route[area]),
                "rings": rings(road_map.areas, area),
            }
            for area in areas.tolist()
        ],
        "signals": [
            {"rings": rings(signals.areas, at), "red": signals.red[:, at].astype(int).tolist()}
            for at in range(len(signals.ids))
        ]
        if signals
        else [],
        "lines": {name: flat(_coarse(points_m)) for name, points_m in lines.items()},
        "ego": {
            "size": [vehicle.length_m, vehicle.width_m],
            "poses": poses(placed(axle_poses, np.array([vehicle.center_m, 0, 0]))),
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


def _coarse(points_m: F64) -> F64:
    import shapely

    if len(points_m) < 8:
        return points_m
    line = shapely.simplify(shapely.linestrings(points_m), _COARSENESS_M, preserve_topology=False)
    kept: F64 = shapely.get_coordinates(line)
    return kept
