"""What must hold for any recording: a wrong unit, axis or frame breaks one of these."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from roadtest.base.arrays import F64
from roadtest.geometry.rotations import angle_between
from roadtest.maps.index import MapIndex
from roadtest.model.recording import Recording
from roadtest.model.road_map import Layer, RoadMap
from roadtest.model.scenario import PEDESTRIAN, VEHICLE

# Each check's severity, what it says of the recordings that fail it, and the fix.
RULES = {
    "malformed": (
        "error",
        "with repeated ids, times out of order, or numbers that are not finite",
        "Correct the files.",
    ),
    "vehicle-size": (
        "warning",
        "whose usual vehicle is not 1.5 to 2.5 m wide and 2.5 to 6 m long",
        "Check the unit and the order of the sizes, unless most vehicles are trucks.",
    ),
    "speed-disagrees": (
        "warning",
        "whose velocities differ from the change of position by over 5% or 10 degrees",
        "Check the units of time and speed, and the velocities' frame.",
    ),
    "heading-disagrees": (
        "warning",
        "whose headings are usually over 5 degrees from the direction of travel",
        "Give radians, anticlockwise from +x.",
    ),
    "off-the-map": (
        "warning",
        "whose moving road users mostly miss the roads of the map",
        "Check that the map is this place's, and has the tracks' origin.",
    ),
}
_ROADS = (Layer.LANE, Layer.CONNECTOR, Layer.DRIVABLE, Layer.CAR_PARK)
_MOST_PLACES = 20_000


def conformance(recording: Recording) -> Iterator[tuple[str, bool, float]]:
    """For each check that applies: its name, whether it holds, and the figure that it rests on."""
    yield "malformed", (sound := _is_well_formed(recording)), math.nan
    if not sound:
        return
    if VEHICLE in recording.kind:
        length_m, width_m, _ = np.median(recording.box_lwh_m[recording.kind == VEHICLE], axis=0)
        yield "vehicle-size", 1.5 < width_m < 2.5 < length_m < 6, length_m
    rows = np.flatnonzero((np.diff(recording.track) == 0) & (np.diff(recording.frame) == 1))
    step_s = np.diff(recording.time_us)[rows] / 1e6
    moved_mps = np.diff(_complex(recording.position_m))[rows] / step_s
    speed_mps, kind = np.abs(moved_mps), recording.kind[recording.track[rows]]
    fast = np.where(kind == VEHICLE, speed_mps > 2, (kind == PEDESTRIAN) & (speed_mps > 0.8))
    rows, moved_mps, kind = rows[fast], moved_mps[fast], kind[fast]
    if not len(rows):
        return
    # Datasets smooth their velocities, so single steps scatter. A wrong unit or axis is a bias.
    ratio = (
        _complex(recording.velocity_mps[rows] + recording.velocity_mps[rows + 1]) / 2 / moved_mps
    )
    scale, astray_deg = np.median(ratio.real), np.median(np.abs(np.angle(ratio, deg=True)))
    yield "speed-disagrees", bool(abs(scale - 1) < 0.05 and astray_deg < 10), scale
    if driving := VEHICLE in kind:
        rows, moved_mps = rows[kind == VEHICLE], moved_mps[kind == VEHICLE]
    turn_deg = math.degrees(np.median(angle_between(recording.yaw_rad[rows], np.angle(moved_mps))))
    yield "heading-disagrees", turn_deg < 5, turn_deg
    road_map = recording.road_map
    if road_map is not None and len(road_map.areas.points_m) + len(_centres_m(road_map)):
        rows = rows[:: 1 + len(rows) // _MOST_PLACES]
        mapped, on_road = _shares_on(road_map, recording.position_m[rows])
        # Scenarios' maps are cropped, and pedestrians only cross the road.
        yield "off-the-map", mapped > 0.5 and on_road > (0.8 if driving else 0.2), on_road


def _complex(xy: F64) -> np.typing.NDArray[np.complex128]:
    return np.asarray(xy[:, 0] + 1j * xy[:, 1])


def _is_well_formed(recording: Recording) -> bool:
    numbers = (recording.position_m, recording.velocity_mps, recording.yaw_rad)
    return bool(
        recording.is_consistent()
        and len(set(recording.ids)) == len(recording.ids)
        and all(np.isfinite(each).all() for each in numbers)
    )


def _centres_m(road_map: RoadMap) -> F64:
    return np.empty((0, 2)) if road_map.center_lines is None else road_map.center_lines.points_m


def _shares_on(road_map: RoadMap, places_m: F64) -> tuple[float, float]:
    """The share of the places within the map's bounds, and the share of those on a road."""
    from scipy.spatial import KDTree

    drawn_m = np.concatenate([road_map.areas.points_m, _centres_m(road_map)])
    mapped = ((places_m > drawn_m.min(axis=0)) & (places_m < drawn_m.max(axis=0))).all(axis=1)
    near = MapIndex(road_map).covers(places_m, _ROADS)
    # Some lanes are only centre lines, and a full Waymo example has lost some but for their paint.
    lines_m = [_centres_m(road_map)]
    if (lines := road_map.lines) is not None:
        lines_m.append(
            lines.shapes.take(np.flatnonzero(lines.layer == Layer.LANE_DIVIDER)).points_m
        )
    if not near.all():
        near[~near] = KDTree(np.concatenate(lines_m)).query(places_m[~near])[0] <= 2.5
    return float(mapped.mean()), float(near[mapped].mean()) if mapped.any() else 0.0
