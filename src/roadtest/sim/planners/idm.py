"""nuPlan's IDMPlanner: along the route's lanes, behind whatever is nearest in the way."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64, U8
from roadtest.base.errors import InputError
from roadtest.geometry.plane import placed
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.angles import wrapped
from roadtest.kernels.gaps import Polygons, bounding_box, box_gap_m
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.polylines import project
from roadtest.kernels.rectangles import Rectangle, rectangle_at, slid, store, stored
from roadtest.maps.lane_graph import graph_of
from roadtest.model.episode import Objects, Observation
from roadtest.model.lights import RED, Light
from roadtest.model.scenario import FIRST_STATIC_KIND, VX, VY, Trajectory, Vehicle
from roadtest.sim.corridors import NO_POLYGON, Course, first_near, gap_within_m, square_cap
from roadtest.sim.idm import Driver, idm_acceleration
from roadtest.sim.onward import nuplan_lanes, route_lanes
from roadtest.sim.paths import pose_at, poses_along, trace_poses

_STEP_S, _STEPS = 0.5, 16
_AFTER_US = np.arange(_STEPS + 1) * round(_STEP_S * 1e6)
_BEYOND_S = 30.0  # How long a path lasts past the end of a route that is not nuPlan's.
_IS_RED = np.isin(np.arange(len(Light)), RED)
_SPEED, _POLYGON, _CLEAR_M = 6, 7, 8  # Columns of an obstacle, after its box.


class _Road(NamedTuple):
    """What is settled at the first step."""

    course: Course
    line_m: F64  # The path with its last vertex, on which the ego is projected.
    line_station_m: F64
    wanted_mps: float
    driver: Driver
    radius_m: float
    vehicle: Vehicle
    areas: Polygons
    lights: I64  # Those on the route,
    lit_lanes: I64  # and their lanes.


@dataclass(frozen=True)
class IdmPlanner:
    """Follows its route by the intelligent driver model.

    The defaults are nuPlan's. It never changes lane, and does not slow for bends.
    """

    speed_share: float = 1.0  # Of the first lane's limit, or of the first speed if that is higher.
    usual_limit_mps: float = 10.0  # Where that lane has none.
    least_gap_m: float = 1.0
    headway_s: float = 1.5
    acceleration_mps2: float = 1.0
    braking_mps2: float = 3.0
    radius_m: float = 40.0  # Within which it sees objects.

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            may_be_zero = name in ("headway_s", "radius_m")
            if not (0 < value < math.inf or (may_be_zero and value == 0)):
                raise InputError(f"The IDM planner's {name} is {value}. Give a positive number.")

    def plan(self, observations: Sequence[Observation]) -> list[Trajectory]:
        plans = []
        for observation in observations:
            if "road" not in observation.memory:
                observation.memory["road"] = self._road(observation)
            road, now = observation.memory["road"], observation.now
            pose = np.empty((_STEPS + 1, 3))
            obstacles = np.empty((len(now.objects.kind) + len(road.lights), _CLEAR_M + 1))
            _plan(road, now.ego, now.objects, now.lights, obstacles, pose)
            plans.append(Trajectory(now.time_us + _AFTER_US, pose))
        return plans

    def _road(self, observation: Observation) -> _Road:
        graph, route = graph_of(observation.road_map), observation.route
        ego, vehicle = observation.now.ego, observation.vehicle
        center = placed(ego[:3], np.array([vehicle.center_m, 0, 0]))
        speed_mps = math.hypot(ego[VX], ego[VY])
        beyond_m = _BEYOND_S * max(speed_mps, self.usual_limit_mps)
        lanes = []
        if graph.like_nuplan and observation.closed_loop:
            box = rectangle_at(center, vehicle.length_m, vehicle.width_m)
            lanes = nuplan_lanes(graph, route, Rectangle(*map(float, box)))
        lanes = lanes or route_lanes(graph, route, center, beyond_m)
        if lanes:
            pose = poses_along(graph.lines, np.array(lanes))
        else:  # Without a route, straight ahead.
            pose = placed(center, np.outer([0, beyond_m, beyond_m + 1], [1, 0, 0]))
        limit_mps = (graph.limit_mps[lanes[0]] if lanes else 0) or self.usual_limit_mps
        (start, vertices, station_m), line = trace_poses([pose]), Shapes.of_chains([pose[:, :2]])
        lights = np.flatnonzero(np.isin(graph.block[observation.lit_lanes], graph.block[route]))
        habits = self.least_gap_m, self.headway_s, self.acceleration_mps2, self.braking_mps2
        return _Road(
            Course(vertices, station_m, 0, int(start[1]) - 1, vehicle.width_m / 2),
            line.points_m,
            line.station_m,
            float(self.speed_share * max(limit_mps, speed_mps)),
            Driver._make([*map(float, habits), 4]),
            float(self.radius_m),
            vehicle,
            Polygons.of(graph.areas),
            lights,
            observation.lit_lanes[lights],
        )


@inlined
def _add(obstacle: F64, box: Rectangle, speed_mps: float, polygon: int) -> None:
    store(box, obstacle)
    obstacle[_SPEED], obstacle[_POLYGON], obstacle[_CLEAR_M] = speed_mps, polygon, 0.0


@inlined
def _gather(road: _Road, ego: Rectangle, objects: Objects, lights: U8, obstacles: F64) -> int:
    count = 0
    for at in range(len(objects.kind)):
        pose, size_m, velocity = objects.pose[at], objects.size_lw_m[at], objects.velocity_mps[at]
        if math.sqrt((pose[0] - ego.x) ** 2 + (pose[1] - ego.y) ** 2) < road.radius_m:
            speed_mps = math.sqrt(velocity[0] ** 2 + velocity[1] ** 2)
            if objects.kind[at] >= FIRST_STATIC_KIND or math.isnan(speed_mps):
                speed_mps = 0.0
            _add(obstacles[count], rectangle_at(pose, size_m[0], size_m[1]), speed_mps, NO_POLYGON)
            count += 1
    for at in range(len(road.lights)):
        if _IS_RED[lights[road.lights[at]]]:
            lane = road.lit_lanes[at]
            _add(obstacles[count], bounding_box(road.areas, lane), 0.0, lane)
            count += 1
    return count


@inlined
def _leader(road: _Road, ego: Rectangle, at_m: float, obstacles: F64) -> tuple[float, float]:
    """The gap to the nearest obstacle that meets the ego or its corridor, and its speed ahead."""
    course, areas = road.course, road.areas
    end_m = course.station_m[course.last]
    from_m = max(at_m, 0.0) if at_m < end_m else course.station_m[course.last - 1]
    to_m = min(at_m + road.wanted_mps * (_STEPS * _STEP_S), end_m)
    parts = ego, square_cap(course, from_m, -1.0), square_cap(course, to_m, 1.0)
    nearest_m, lead_mps, lead_y = math.inf, 0.0, math.inf
    for row in range(len(obstacles)):
        obstacle = obstacles[row]
        other = stored(obstacle)
        if box_gap_m(ego, other) > nearest_m:
            continue
        polygon, met, clear_m = int(obstacle[_POLYGON]), False, max(obstacle[_CLEAR_M], from_m)
        if clear_m < to_m:
            met, obstacle[_CLEAR_M] = first_near(course, clear_m, to_m, other, areas, polygon)
        for part in parts:
            met = met or gap_within_m(part, other, areas, polygon, 0.0) == 0
        if met:
            gap_m = gap_within_m(ego, other, areas, polygon, nearest_m)
            # On a tie, GEOS's search tree mostly finds the southernmost first.
            if gap_m < nearest_m or (gap_m == nearest_m and other.y < lead_y):
                nearest_m, lead_y = gap_m, other.y
                lead_mps = obstacle[_SPEED] * (other.cos * ego.cos + other.sin * ego.sin)
    return (end_m - at_m - ego.half_length if math.isinf(nearest_m) else nearest_m), lead_mps


@kernel
def _plan(road: _Road, state: F64, objects: Objects, lights: U8, obstacles: F64, pose: F64) -> None:
    """Obstacles stand still for the whole plan, whatever their speed."""
    course, vehicle = road.course, road.vehicle
    axle = rectangle_at(state, vehicle.length_m, vehicle.width_m)
    ego, speed_mps = slid(axle, vehicle.center_m, axle.half_length), state[VX]
    count = _gather(road, ego, objects, lights, obstacles)
    at_m = project(road.line_m, road.line_station_m, 0, len(road.line_m) - 1, ego.x, ego.y)[0]
    for step in range(len(pose)):
        if step:
            gap_m, lead_mps = _leader(road, ego, at_m, obstacles[:count])
            change = idm_acceleration(road.driver, speed_mps, road.wanted_mps, gap_m, lead_mps)
            for row in range(count if speed_mps < 0 else 0):
                obstacles[row, _CLEAR_M] = 0.0  # The path behind has not been searched.
            at_m += speed_mps * _STEP_S
            speed_mps = max(speed_mps + change * _STEP_S, 0.0)
        pose_at(course.points, course.station_m, 0, course.last, at_m, pose[step])
        on_path = rectangle_at(pose[step], vehicle.length_m, vehicle.width_m)
        ego, axle = on_path if step else ego, slid(on_path, -vehicle.center_m, 0.0)
        pose[step, 0], pose[step, 1], pose[step, 2] = axle.x, axle.y, wrapped(pose[step, 2])
