"""nuPlan's reactive traffic, with its quirks.

The vehicles that are on a lane at the start are put on its centre line and driven. All other
vehicles vanish, and so does every two-wheeler. Pedestrians and static objects are replayed.
"""

from __future__ import annotations

import functools
import math

import numpy as np
import shapely

from roadtest.base.arrays import F64, I64, Mask
from roadtest.kernels.angles import cos_sin, wrapped
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.rectangles import rectangle_at, slid
from roadtest.maps.lane_graph import graph_of
from roadtest.maps.patch import as_polygons
from roadtest.model.episode import Episode
from roadtest.model.lights import GREEN, RED
from roadtest.model.road_map import RoadMap
from roadtest.model.scenario import HEADING, TWO_WHEELER, VEHICLE, VX, VY, Tracks, Vehicle, X, Y
from roadtest.sim.fleet import Fleet, choose_fleet
from roadtest.sim.following import (
    COLUMNS,
    DRIVER,
    FLOOR,
    SPEED,
    STATION,
    move_vehicles,
    start_vehicles,
)
from roadtest.sim.outlines import OWN_POINTS, Outlines, redraw, set_box, set_ring
from roadtest.sim.paths import poses_along, trace_poses, with_sides

_LEAST_PATH_M, _KEPT_EDGES, _MOST_ADDED_EDGES = 20.0, 5, 100
_CURVE_M, _FLAT_M4 = 4.0, 1e-6


class NuplanRun:
    """The objects at each of that many steps from the episode's `now`, filled in by `advance`."""

    def __init__(self, episode: Episode, steps: int) -> None:
        self._episode, self._graph = episode, graph_of(episode.road_map)
        logged, kind = slice(episode.now, episode.now + steps), episode.kind
        self.pose, self.velocity_mps = (
            episode.pose[logged].copy(),
            episode.velocity_mps[logged].copy(),
        )
        self._red, self._green = (np.isin(episode.lights[logged], shown) for shown in (RED, GREEN))
        self._light = {lane: at for at, lane in enumerate(episode.lit_lanes.tolist())}
        replayed = (kind != VEHICLE) & (kind != TWO_WHEELER)
        self._replayed = np.flatnonzero(replayed & ~np.isnan(self.pose[..., 0]).all(axis=0))
        self._fleet = fleet = choose_fleet(
            Tracks(
                episode.ids, kind, episode.size_lw_m, np.hypot(*self.velocity_mps[0].T), self.pose
            ),
            episode.objects_at(episode.now).track,
            episode.road_map,
            episode.ego[episode.now],
            episode.vehicle,
            reach_m=math.inf,
            obstacles=self._replayed,
        )
        self.pose[:, ~replayed] = self.velocity_mps[:, ~replayed] = np.nan
        self._routes = [[lane] for lane in fleet.lane.tolist()]
        self._lines = [poses_along(self._graph.lines, lane) for lane in fleet.lane[:, None]]
        self._stations_m = [_stations_m(line) for line in self._lines]
        self._moving = np.zeros((len(fleet.track), COLUMNS))
        self._present = np.ones(len(fleet.track), np.bool_)
        self._outlines = self._prepare()
        self._step(0, episode.ego[episode.now], 0.0, changed=False)

    def advance(self, step: int, state: F64) -> None:
        """Fill in the next step, given the ego's state at this one."""
        fleet, now = self._fleet, self._episode.now + step
        to_go_m = self._end_m - self._moving[: len(fleet.track), STATION]
        short = self._present[: len(fleet.track)] & (to_go_m < _wanted_path_m(fleet.wanted_mps))
        grown = [self._grow(own, step + 1) for own in np.flatnonzero(short).tolist()]
        if any(grown):
            drawn, self._outlines = self._outlines.records[: len(short)], self._prepare()
            self._outlines.records[: len(short)] = drawn
        step_s = (self._episode.time_us[now + 1] - self._episode.time_us[now]) / 1e6
        self._step(step + 1, state, step_s, changed=any(grown))

    def _grow(self, own: int, step: int) -> bool:
        """Take the least curved way that its light allows, while the path is short."""
        graph, route, moving = self._graph, self._routes[own], self._moving[own]
        road_map, known = self._episode.road_map, len(route)

        def is_open(edge: int) -> bool:
            light = self._light.get(edge)
            if road_map.stop_areas and len(road_map.stop_areas[edge]):
                return light is not None and bool(self._green[step, light])
            return light is None or not self._red[step, light]

        for _ in range(_MOST_ADDED_EDGES):
            before_m, end_m = self._stations_m[own]
            onward = [at for at in graph.successors[route[-1]] if at in graph.edges and is_open(at)]
            if not onward or end_m - moving[STATION] >= _wanted_path_m(self._fleet.wanted_mps[own]):
                break
            route.append(min(onward, key=functools.partial(_curvature, road_map)))
            added = poses_along(graph.lines, np.array(route[-1:]))
            self._lines[own] = np.vstack([self._lines[own][:-1], added])
            self._stations_m[own] = _stations_m(self._lines[own])
            # The new path begins where the vehicle is, or if that is the end, a vertex before.
            moving[STATION] = moving[FLOOR] = (
                before_m if moving[STATION] >= end_m else moving[STATION]
            )
        self._fleet.wanted_mps[own] = graph.limit_mps[route[-1]] or self._fleet.wanted_mps[own]
        return len(route) > known

    def _prepare(self) -> Outlines:
        """Make the paths, and room for the stop areas of the lit edges that are on them."""
        road_map, count = self._episode.road_map, len(self._fleet.track)
        stops = [
            (own, self._light[edge], area)
            for own, route in enumerate(self._routes)
            for edge in route[-_KEPT_EDGES:]
            if edge in self._light
            for area in _stop_areas(road_map, edge)
        ]
        own, self._stop_light, area = np.array(stops, np.int64).reshape(-1, 3).T
        self._stops_for = own == np.arange(count)[:, None]
        chain = road_map.areas.chain_start[area]
        self._rings = road_map.areas.point_start[np.column_stack([chain, chain + 1])]
        rows = count + 1 + len(self._replayed) + len(stops)
        self._moving = np.vstack([self._moving[:count], np.zeros((rows - count, COLUMNS))])
        self._present = np.append(self._present[:count], np.ones(rows - count, np.bool_))
        self._end_m = np.array([end_m for _, end_m in self._stations_m])
        half_m = self._episode.size_lw_m[self._fleet.track, 1] / 2
        paths = with_sides(trace_poses(self._lines), half_m, (rows + 1) * OWN_POINTS)
        return Outlines.empty(paths, rows + 1)

    def _step(self, step: int, state: F64, step_s: float, *, changed: bool) -> None:
        episode = self._episode
        _step(
            self._fleet,
            self._outlines,
            (step, changed, step_s),
            (state, episode.vehicle),
            (self._replayed, episode.size_lw_m, self.pose[step], self.velocity_mps[step]),
            (episode.road_map.areas.points_m, self._rings),
            self._stops_for & self._red[step, self._stop_light],
            self._moving,
            self._present,
        )


def _wanted_path_m(wanted_mps: F64) -> F64:
    return _LEAST_PATH_M + wanted_mps * DRIVER.headway_s


def _stations_m(line: F64) -> tuple[float, float]:
    """Of the last two vertices of its path."""
    start, _, station_m = trace_poses([line])
    return station_m[start[1] - 2], station_m[start[1] - 1]


def _center_line(road_map: RoadMap, edge: int) -> shapely.LineString:
    return shapely.LineString(graph_of(road_map).lines.chains(edge)[0])


@functools.lru_cache(maxsize=4096)
def _curvature(road_map: RoadMap, edge: int) -> float:
    """Of the circle through three points of its first four metres."""
    line = _center_line(road_map, edge)
    along_m = np.linspace(0, min(line.length, _CURVE_M), 3)
    points_m = shapely.get_coordinates(shapely.line_interpolate_point(line, along_m))
    (ax, ay), (bx, by), (cx, cy) = (points_m - np.roll(points_m, 1, axis=0)).tolist()
    fourfold_m2 = 2 * abs(ax * by - ay * bx)
    sides_m3 = math.hypot(ax, ay) * math.hypot(bx, by) * math.hypot(cx, cy)
    return 0.0 if fourfold_m2**2 < _FLAT_M4 else fourfold_m2 / sides_m3


@functools.lru_cache(maxsize=4096)
def _stop_areas(road_map: RoadMap, edge: int) -> list[int]:
    """Of those listed for it, the ones that its line meets, or else the nearest to its start."""
    if road_map.stop_areas is None or not len(listed := road_map.stop_areas[edge]):
        return []
    line, polygons = _center_line(road_map, edge), as_polygons(road_map.areas.take(listed))
    nearest = listed[shapely.distance(polygons, shapely.get_point(line, 0)).argmin()]
    return listed[shapely.intersects(polygons, line)].tolist() or [int(nearest)]


@inlined
def _place_ego(state: F64, vehicle: Vehicle, row: F64) -> None:
    center = slid(rectangle_at(state, 0.0, 0.0), vehicle.center_m, 0.0)
    row[X], row[Y], row[HEADING] = center.x, center.y, state[HEADING]
    row[SPEED] = math.sqrt(state[VX] ** 2 + state[VY] ** 2)


@kernel
def _step(
    fleet: Fleet,
    outlines: Outlines,
    when: tuple[int, bool, float],
    ego: tuple[F64, Vehicle],
    objects: tuple[I64, F64, F64, F64],
    stops: tuple[F64, I64],
    heeded: Mask,
    moving: F64,
    present: Mask,
) -> None:
    (step, changed, step_s), (state, vehicle), (points_m, rings) = when, ego, stops
    replayed, size_lw_m, pose, velocity_mps = objects
    count = len(fleet.track)
    if step == 0:
        start_vehicles(fleet, outlines, size_lw_m, moving)
    else:
        for own in range(count if changed else 0):
            redraw(outlines, own)
        for at in range(len(replayed)):
            track, row = replayed[at], count + 1 + at
            present[row] = not math.isnan(pose[track, X])
            set_box(
                outlines, row, rectangle_at(pose[track], size_lw_m[track, 0], size_lw_m[track, 1])
            )
        for at in range(len(rings)):
            set_ring(
                outlines, len(present) - len(rings) + at, points_m[rings[at, 0] : rings[at, 1]]
            )
        _place_ego(state, vehicle, moving[count])
        move_vehicles(fleet, outlines, vehicle, step_s, size_lw_m, heeded, moving, present)
    for own in range(count):
        if present[own]:
            track, (cos, sin) = fleet.track[own], cos_sin(moving[own, HEADING])
            pose[track, X], pose[track, Y] = moving[own, X], moving[own, Y]
            pose[track, HEADING] = wrapped(moving[own, HEADING])
            velocity_mps[track, X] = moving[own, SPEED] * cos
            velocity_mps[track, Y] = moving[own, SPEED] * sin
