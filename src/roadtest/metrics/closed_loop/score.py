"""From a drive to its terms and its score."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, Array, Mask
from roadtest.base.errors import InputError, counted
from roadtest.geometry.plane import box_corners, placed
from roadtest.maps.lane_graph import LaneGraph, Rows, graph_of
from roadtest.metrics.closed_loop import road
from roadtest.metrics.closed_loop.contacts import Contact, judge_encounters
from roadtest.metrics.closed_loop.edges import corner_edges, driven_edges, in_one_lane
from roadtest.metrics.closed_loop.protocols import (
    AT_FAULT,
    COLLISIONS,
    COMFORTABLE,
    MAKING_PROGRESS,
    MULTIPLE_LANES,
    NUPLAN,
    PROGRESS,
    SCORE,
    SPEED_LIMIT,
    TERMS,
    VRU_SIDES,
    DriveProtocol,
)
from roadtest.metrics.driving.comfort import BOUNDS, Comfort, judge_comfort
from roadtest.metrics.driving.rules import DAC, DDC, TTC
from roadtest.model.drive import Drive
from roadtest.model.resampling import STEP_S
from roadtest.model.scenario import FIRST_STATIC_KIND, PEDESTRIAN, TWO_WHEELER, VX, VY

_FEWEST_STATES, _MOST_STATES = 5, 1201  # For the filters, whose size is the square of it.
_LEAST_TTC_S, _OVERSPEED_MPS = 0.95, 2.23
_DIRECTION_US, _DIRECTION_HALF_M, _DIRECTION_ZERO_M = 1e6, 2.0, 6.0
_PROGRESS_FLOOR_M, _LEAST_PROGRESS = 2.0, 0.2
_STRADDLE_HALF, _STRADDLE_ZERO = 34, 57  # Steps.
_DERIVATIVES = np.array([0, 0, 0, 0, 1, 1, 1, 2])[:, None, None]  # Of `Comfort.filters`.


@dataclass(frozen=True, eq=False)
class DriveScore:
    """Steps count from the drive's first."""

    protocol: DriveProtocol
    # The score, the eight terms, HetroD's columns, and the counts and metres behind them. A term
    # that the map cannot support is NaN.
    values: dict[str, float]
    steps: dict[str, int]  # The first at which each term fails, or -1.
    causes: dict[str, str]  # For some that fail: the object's id, or the bound of comfort.
    contacts: Sequence[Contact]
    edges: Sequence[Rows]  # (n,) the lanes or connectors that the ego's centre drives on
    series: dict[str, Array]  # (n,) each: ttc_s, in_one_lane, off_road, direction_m, overspeed_mps

    @property
    def score(self) -> float:
        return self.values[SCORE]


def score_drive(drive: Drive, protocol: DriveProtocol = NUPLAN) -> DriveScore:
    """The route that the planner was given plays no part, and red lights are not scored."""
    _check(drive)
    episode, states, count = drive.episode, drive.states, len(drive.states)
    graph, vehicle = graph_of(episode.road_map), episode.vehicle
    to_center = np.array([vehicle.center_m, 0, 0])
    center = placed(states[:, :3], to_center)
    expert = placed(episode.ego[episode.now : episode.now + count + 1, :3], to_center)
    corners_m = box_corners(center, np.array([vehicle.length_m, vehicle.width_m]))
    points_m = center[:, :2], states[:, :2], corners_m.reshape(-1, 2), expert[:, :2]
    holders = graph.holders(np.concatenate(points_m))
    at_center, at_axle = holders[:count], holders[count : 2 * count]
    at_corners, at_expert = holders[2 * count : 6 * count], holders[6 * count :]

    driven, corners = driven_edges(graph, center, at_center), corner_edges(graph, at_corners)
    one_lane = in_one_lane(graph, corners)
    straddled = np.cumsum(~one_lane & [all(edges) for edges in corners])
    crossing = np.array([not graph.intersections.isdisjoint(areas) for areas in at_axle])
    speed_mps = np.hypot(states[:, VX], states[:, VY])
    step_us = float(drive.time_us[-1] - drive.time_us[0]) / (count - 1)
    met = judge_encounters(drive, center, speed_mps, one_lane, crossing)
    faults = [contact for contact in met.contacts if contact.at_fault]
    off_road = road.off_road(graph, corners_m, at_corners, driven)
    direction_m = road.moved_along_m(graph, center[:, :2], driven, int(_DIRECTION_US / step_us))
    overspeed_mps = np.maximum(speed_mps - road.speed_limits_mps(graph, driven), 0)
    ego_m, expert_m = _progress_m(graph, center, at_center, expert, at_expert)
    ratio = min(max(ego_m, _PROGRESS_FLOOR_M) / max(expert_m, _PROGRESS_FLOOR_M), 1.0)
    ratio = ratio if ego_m >= -_PROGRESS_FLOOR_M else 0.0
    comfort = _comfort(states, vehicle.center_m, step_us / 1e6)

    steps = {
        COLLISIONS: faults[0].step if faults else -1,
        DAC: _first(off_road),
        DDC: _first(direction_m <= -_DIRECTION_HALF_M),
        MAKING_PROGRESS: count - 1 if ratio < _LEAST_PROGRESS else -1,
        TTC: _first(met.ttc_s <= _LEAST_TTC_S),
        SPEED_LIMIT: _first(overspeed_mps > 0),
        COMFORTABLE: int(comfort.step[0]),
        MULTIPLE_LANES: _first(straddled > _STRADDLE_HALF),
    }
    values = {name: float(step < 0) for name, step in steps.items()} | {PROGRESS: ratio}
    hit_agent = any(episode.kind[contact.track] < FIRST_STATIC_KIND for contact in faults)
    values[COLLISIONS] = 0.0 if hit_agent else max(1 - len(faults) / 2, 0.0)
    values[DDC] = (values[DDC] + float(direction_m.min() > -_DIRECTION_ZERO_M)) / 2
    values[SPEED_LIMIT] = max(1 - float(overspeed_mps.sum()) / (_OVERSPEED_MPS * (count - 1)), 0.0)
    values[MULTIPLE_LANES] = (values[MULTIPLE_LANES] + float(straddled[-1] <= _STRADDLE_ZERO)) / 2
    for name in _unsupported(graph):
        values[name], steps[name] = math.nan, -1

    vulnerable = [c for c in met.contacts if episode.kind[c.track] in (PEDESTRIAN, TWO_WHEELER)]
    sides = {f"vru_{contact.side}" for contact in vulnerable}
    causes = {COLLISIONS: episode.ids[faults[0].track]} if faults else {}
    if steps[TTC] >= 0:
        causes[TTC] = episode.ids[met.ttc_track[steps[TTC]]]
    if steps[COMFORTABLE] >= 0:
        causes[COMFORTABLE] = list(BOUNDS)[comfort.bound[0]]
    values = {
        SCORE: protocol.total(values),
        **{name: values[name] for name in (*TERMS, MULTIPLE_LANES)},
        AT_FAULT: float(bool(faults)),
        **{name: float(name in sides) for name in VRU_SIDES},
        "at_fault_count": float(len(faults)),
        "straddle_steps": float(straddled[-1]),
        "ego_progress_m": ego_m,
        "expert_progress_m": expert_m,
    }
    series = {
        "ttc_s": met.ttc_s,
        "in_one_lane": one_lane,
        "off_road": off_road & bool(graph.surfaces),
        "direction_m": direction_m,
        "overspeed_mps": overspeed_mps,
    }
    return DriveScore(protocol, values, steps, causes, met.contacts, driven, series)


def _check(drive: Drive) -> None:
    episode, count = drive.episode, len(drive.states)
    if not _FEWEST_STATES <= count <= _MOST_STATES:
        raise InputError(
            f"Scene {episode.token} was driven for {counted(count, 'step')}. Drive for "
            f"{_FEWEST_STATES} to {_MOST_STATES:,}."
        )
    if min(len(episode.ego) - episode.now, len(drive.pose)) < count:
        raise InputError(
            f"Scene {episode.token} has no logged drive of {count} steps to measure progress "
            "against. Score a start from which a human drove that long."
        )
    if not np.isfinite(drive.states).all():
        raise InputError(f"Scene {episode.token}: a state has NaN or infinity. Give finite ones.")


def _unsupported(graph: LaneGraph) -> list[str]:
    absent = [] if graph.edges else [DDC, MULTIPLE_LANES]
    return absent + [DAC] * (not graph.surfaces) + [SPEED_LIMIT] * (not graph.has_limits)


def _progress_m(
    graph: LaneGraph, center: F64, at_center: Sequence[Rows], expert: F64, at_expert: Sequence[Rows]
) -> tuple[float, float]:
    """The ego's and the driver's."""
    if not graph.like_nuplan:
        return road.progress_beside_m(expert, center[:, :2])
    route = road.route_of(graph, driven_edges(graph, expert, at_expert))
    if not len(route):
        return 0.0, 0.0  # Which scores 1.
    return (
        road.progress_m(graph, route, center[:, :2], at_center),
        road.progress_m(graph, route, expert[:, :2], at_expert),
    )


def _comfort(states: F64, center_m: float, step_s: float) -> Comfort:
    comfort = Comfort.empty(len(states) - 1, 1, None, center_m, STEP_S, whole=False)
    # Each log has a mean step of its own, and scaling the filters is quicker than making them.
    comfort = comfort._replace(filters=comfort.filters * (STEP_S / step_s) ** _DERIVATIVES)
    judge_comfort(states.T[..., None].copy(), comfort)
    return comfort


def _first(failed: Mask) -> int:
    return int(failed.argmax()) if failed.any() else -1
