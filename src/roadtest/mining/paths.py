"""Manoeuvres that one road user's path shows. Each is given as its first and last state."""

from __future__ import annotations

import numpy as np
import shapely

from roadtest.base.arrays import F64, I64, Array
from roadtest.maps.batches import nearest_lines
from roadtest.mining.travel import Travel
from roadtest.model.road_map import LANE_LAYERS, Layer, RoadMap
from roadtest.model.scenario import PEDESTRIAN, TWO_WHEELER

_LANE_REACH_M = 2.5


def u_turns(travel: Travel) -> tuple[I64, I64]:
    """150 degrees within 35 m, of which 135 remain from 15 m before to 15 m after."""
    marks = travel.marks(1.0, travel.recording.kind != PEDESTRIAN)
    turned_deg = np.degrees(travel.turned_rad)
    turning = np.abs(turned_deg[travel.further(marks, 35.0)] - turned_deg[marks]) >= 150
    first, latest = travel.runs(marks, turning)
    last = travel.further(latest, 35.0)
    for turn, (begin, end) in enumerate(zip(first.tolist(), last.tolist())):
        angle_deg = np.abs(turned_deg[begin : end + 1] - turned_deg[begin])
        first[turn] = begin + np.argmax(angle_deg >= 10)
        last[turn] = begin + np.argmax(angle_deg >= angle_deg.max() - 10)
    kept_deg = turned_deg[travel.further(last, 15.0)] - turned_deg[travel.further(first, -15.0)]
    return first[np.abs(kept_deg) >= 135], last[np.abs(kept_deg) >= 135]


def hook_turns(travel: Travel) -> tuple[I64, I64]:
    """A two-wheeler swings out, waits in line with the road that it will take, and leaves by it."""
    recording = travel.recording
    rows = np.flatnonzero((recording.kind == TWO_WHEELER)[recording.track])
    stop, go = travel.runs(rows, travel.speed_mps[rows] < 0.5)
    waited = recording.frame[go] - recording.frame[stop] >= 20
    stop, go = stop[waited], go[waited]

    def place(rows: I64, distance_m: float) -> Array:
        x, y = recording.position_m[travel.further(rows, distance_m)].T
        return np.asarray(x + 1j * y)

    left_by, hooked = place(go, 5.0), np.zeros(len(stop), np.bool_)
    departure, swing = place(go, 15.0) - left_by, [place(stop, -back_m) for back_m in (0, 2, 4)]
    for back_m in (12, 20, 28):  # The swing may be short or long.
        came_by = place(stop, -back_m)
        approach = came_by - place(stop, -back_m - 8)
        turn_deg = np.angle(departure * approach.conj(), deg=True)
        outward_m = -np.sign(turn_deg) * _left_of(came_by, approach, np.array(swing))
        swung = (outward_m.max(axis=0) >= 1) & (outward_m[0] >= -1)
        hooked |= swung & (np.abs(approach) >= 4) & (np.abs(np.abs(turn_deg) - 90) <= 30)
    hooked &= (np.abs(departure) >= 4) & (np.abs(_left_of(left_by, departure, place(go, 0))) <= 3)
    # Turning back from the swing makes the corner sharper than an ordinary one.
    before = [travel.further(stop, -back_m) for back_m in range(0, 14, 2)]
    sharpest_rad = np.abs(
        travel.turned_rad[np.array(before)] - travel.turned_rad[travel.further(go, 15.0)]
    )
    hooked &= np.degrees(sharpest_rad.max(axis=0)) >= 105
    first, last = travel.further(stop[hooked], -5.0), travel.further(go[hooked], 5.0)
    # A rider who edges forward stops twice in one turn.
    again = np.flatnonzero(first[1:] <= last[:-1])
    return np.delete(first, again + 1), np.delete(last, again)


def _left_of(origin: Array, direction: Array, point: Array) -> F64:
    """Points and directions are complex numbers."""
    return np.asarray(((point - origin) * np.exp(-1j * np.angle(direction))).imag)


def directed_lanes(road_map: RoadMap | None) -> I64:
    """The rows of the lanes that have a centre line."""
    if road_map is None or road_map.center_lines is None:
        return np.empty(0, np.int64)
    lanes = np.isin(road_map.layer, LANE_LAYERS)
    return np.flatnonzero(lanes & (np.diff(road_map.center_lines.shape_start) > 1))


def reverse_flows(travel: Travel) -> tuple[I64, I64]:
    """10 m or more against a lane, with no lane near that runs its way."""
    recording = travel.recording
    marks = travel.marks(2.0, recording.kind != PEDESTRIAN)
    road_map = recording.road_map
    if road_map is None or road_map.center_lines is None or not len(marks):
        return marks[:0], marks[:0]
    lines, lanes = road_map.center_lines, directed_lanes(road_map)
    points_m = recording.position_m[marks]
    bounds_m = lines.bounds_m[lanes] + _LANE_REACH_M * np.array([-1, -1, 1, 1])
    mark, lane = shapely.STRtree(shapely.box(*bounds_m.T)).query(shapely.points(points_m))
    pairs = np.array([np.arange(len(mark)), lanes[lane]])
    lane, station_m, _ = nearest_lines(lines, points_m[mark], pairs, _LANE_REACH_M)
    mark, station_m, lane = mark[lane >= 0], station_m[lane >= 0], lane[lane >= 0]
    begin, end = lines.shape_start[lane], lines.shape_start[lane + 1]
    ahead = np.searchsorted(lines.station_m, lines.station_m[begin] + station_m)
    ahead = np.clip(ahead, begin + 1, end - 1)
    dx, dy = (lines.points_m[ahead] - lines.points_m[ahead - 1]).T
    vx, vy = (points_m - recording.position_m[marks - 1])[mark].T
    angle_deg = np.degrees(np.arctan2(np.abs(dx * vy - dy * vx), dx * vx + dy * vy))
    against = np.zeros(len(marks), np.bool_)
    # Maps draw a cycle path for both directions as one line.
    against[mark[(angle_deg > 150) & (road_map.layer[lane] != Layer.BIKE_LANE)]] = True
    against[mark[angle_deg < 60]] = False
    first, last = travel.runs(marks, against)
    far = travel.station_m[last] - travel.station_m[first] >= 10
    return first[far], last[far]
