"""The planner, and what it keeps from one step of an episode to the next."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from roadtest.base.arrays import F64, I32, I64
from roadtest.base.errors import InputError
from roadtest.geometry.plane import placed, relative
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.rectangles import Rectangle
from roadtest.maps.patch import as_polygons
from roadtest.metrics.driving.contacts import judge_contacts
from roadtest.metrics.driving.footprints import box_around
from roadtest.metrics.driving.road import progress_m
from roadtest.metrics.driving.rules import (
    COMFORT,
    EP,
    HC,
    NC,
    TLC,
    TTC,
    gate,
    relative_progress,
    total,
)
from roadtest.model.episode import Moment, Observation
from roadtest.model.resampling import STEP_S, STEP_US
from roadtest.model.scenario import (
    AX,
    VX,
    VY,
    YAW_ACCELERATION,
    YAW_RATE,
    Signals,
    Tracks,
    Trajectory,
)
from roadtest.sim.network import network_of
from roadtest.sim.planners.pdm.forecast import Forecast, RouteLights, foresee, see_lights
from roadtest.sim.planners.pdm.proposals import Proposals, Situation, propose
from roadtest.sim.planners.pdm.settings import NAVSIM_2, NUPLAN, Settings, Variant
from roadtest.sim.planners.pdm.surroundings import Surroundings
from roadtest.sim.planners.pdm.wariness import closeness
from roadtest.sim.rollout import RolloutRoom
from roadtest.sim.routes import RouteLanes, current_lane, way_from
from roadtest.sim.scorer import judge_road, passed

_LOOK_AHEAD_STEPS = 9  # Of time to collision.
_EMERGENCY_STEP, _EMERGENCY_MPS, _HALTED_MPS = 20, 5.0, 0.2
_HARDEST_BRAKING_MPS2, _HARDEST_PULL_MPS2 = 4.05, 2.40


@dataclass(frozen=True)
class PdmPlanner(Settings):
    """PDM-Closed: it simulates IDM proposals along its route, and drives the best."""

    def plan(self, observations: Sequence[Observation]) -> list[Trajectory]:
        return [self.driver_for(seen).choose(seen.now).plan for seen in observations]

    def driver_for(self, seen: Observation) -> PdmDriver:
        if "pdm" not in seen.memory:
            variant = self.variant or (NUPLAN if seen.closed_loop else NAVSIM_2)
            seen.memory["pdm"] = PdmDriver(self, variant, seen)
        driver: PdmDriver = seen.memory["pdm"]
        return driver


PDM_VRU = PdmPlanner(
    # It holds its line, on which riders count, and gives way by small steps.
    offsets_m=(0.0, -0.2, 0.2, -0.45, 0.45),
    keeps_place_m=0.6,
    offset_weight=0.3,
    # It keeps up with the traffic, since a car that lags is overtaken within its lane.
    speed_shares=(0.3, 0.7, 1.0),
    least_gap_m=2.0,
    headway_s=0.9,
    acceleration_mps2=2.0,
    braking_mps2=2.5,
    most_two_wheelers=40,
    vru_true_velocity=True,
    vru_weight=3.0,
    vru_margin_m=1.4,
)


class Choice(NamedTuple):
    plan: Trajectory
    scores: F64  # Of the proposals, path by path. The first of the best wins.
    emergency: bool


class PdmDriver:
    """One episode. The route and the paths are those of its first observation."""

    def __init__(self, settings: Settings, variant: Variant, seen: Observation) -> None:
        network, ego, steps = network_of(seen.road_map), seen.now.ego, variant.rules.steps
        self._settings, self._variant, self._network = settings, variant, network
        box = box_around(ego, seen.vehicle)
        self.route, center = way_from(network, seen.route, ego, box)
        self.lanes = RouteLanes.of(network, self.route)
        if not len(center):
            raise InputError(
                f"Scene {seen.token}: there is no lane on its route or near the ego in the map "
                f"{seen.road_map.name}, so PDM has nothing to follow. Leave the scene out."
            )
        self.center_line = Shapes.of_chains([center[:, :2]])

        listed = np.flatnonzero(np.isin(seen.lit_lanes, self.lanes.rows))
        area = seen.lit_lanes[listed].astype(np.int64)
        self._lit_areas = seen.road_map.areas.take(area)
        center_m = shapely.bounds(shapely.centroid(as_polygons(self._lit_areas)))[:, :2].copy()
        red, entered = np.zeros((2, len(area)), np.bool_)
        lights = RouteLights(listed, area, center_m, red, entered, np.empty_like(area))
        forecast = Forecast.empty(steps + 1 + _LOOK_AHEAD_STEPS, settings)
        self._situation = Situation(forecast, lights, network.areas, seen.vehicle, settings.driver)
        if settings.keeps_place_m:
            center = _moved_over(center, box, settings.keeps_place_m)
        offset_m = np.repeat(settings.offsets_m, len(settings.speed_shares))
        self._preference = np.exp(-settings.offset_weight * offset_m**2)
        self._proposals = Proposals.along(
            center, settings, variant.plan_steps, len(forecast.kind), len(area)
        )
        self._room = RolloutRoom(seen.vehicle, STEP_S, steps, len(self._proposals.state))
        self._surroundings = Surroundings(network, self.lanes.rows, variant)
        self._ignored: I64 = np.empty(0, np.int64)  # Tracks that have touched the ego.
        self._after_us = STEP_US * np.arange(variant.plan_steps + 1)

    def choose(self, now: Moment) -> Choice:
        situation, proposals, variant = self._situation, self._proposals, self._variant
        ego = now.ego
        box, steps = box_around(ego, situation.vehicle), variant.rules.steps
        self._look(now, box)
        limit_mps = float(self._network.graph.limit_mps[current_lane(self.lanes, ego, box)])
        limit_mps = limit_mps or float(self._settings.fallback_limit_mps)
        given = situation, proposals, ego, limit_mps
        propose(*given, (0, len(proposals.state)), (0, steps))
        scores, collision_step = self._score(ego, box)
        best = int(scores.argmax())
        emergency = bool(
            variant.emergency_brake
            and 0 <= collision_step[best] <= _EMERGENCY_STEP
            and math.hypot(ego[VX], ego[VY]) <= _EMERGENCY_MPS
        )
        if emergency:
            ahead_m = _emergency_mps(ego, situation.vehicle.center_m) * self._after_us / 1e6
            pose = placed(ego[:3], np.outer(ahead_m, [1, 0, 0]))
        else:
            propose(*given, (best, best + 1), (steps, variant.plan_steps))
            pose = proposals.pose[..., best].T.copy()
        return Choice(Trajectory(now.time_us + self._after_us, pose), scores, emergency)

    def _look(self, now: Moment, box: Rectangle) -> None:
        forecast, lights = self._situation.forecast, self._situation.lights
        away_m, radius_m = np.empty(len(now.objects.track)), self._variant.radius_m
        foresee(now.objects, self._ignored, box, radius_m, away_m, forecast)
        if touched := forecast.counts[1]:
            self._ignored = np.append(self._ignored, forecast.track[-touched:])
        if len(lights.area):
            see_lights(now.lights, box, self._network.areas, lights)

    def _score(self, ego: F64, box: Rectangle) -> tuple[F64, I32]:
        """Also the step of each proposal's first collision at fault, or -1."""
        rules, forecast = self._variant.rules, self._situation.forecast
        boxes, comfort_step, _, _ = self._room.drive(ego, self._proposals.pose)
        window, signals = boxes.window(), None
        road = self._surroundings.road(box.x, box.y, window)
        if TLC in rules.terms:
            red = np.tile(self._situation.lights.red, (rules.steps + 1, 1))
            signals = Signals([""] * red.shape[1], self._lit_areas, red)
        terms = judge_road(road, self.center_line, signals, boxes, window, rules, STEP_S)[0]
        kind, size_lw_m, speed_mps = (
            forecast.kind[: forecast.counts[0]],
            forecast.size_lw_m,
            forecast.speed_mps,
        )
        tracks = Tracks((), kind, size_lw_m, speed_mps, forecast.pose)
        met = judge_contacts(road, tracks, boxes, STEP_S, past_horizon=rules.tracks_past_horizon)
        terms[NC], terms[TTC] = met.no_collision, passed(met.ttc_step)
        # NAVSIM 2 has no history to judge comfort with here, and passes every proposal.
        terms[COMFORT], terms[HC] = passed(comfort_step), np.ones(len(comfort_step))
        gained_m, gates = progress_m(self.center_line, boxes), gate(rules, terms)
        terms[EP] = relative_progress(rules, gained_m, gates, np.zeros(1), batch_wide=True)
        scores, settings = total(rules, terms) * self._preference, self._settings
        if settings.vru_weight:
            near = closeness(boxes, forecast, settings.vru_margin_m, settings.vru_foresight_s)
            scores *= np.exp(-settings.vru_weight * near)
        return scores, met.collision_step


def _moved_over(center: F64, box: Rectangle, most_m: float) -> F64:
    """The line, moved sideways towards the box's centre."""
    nearest = center[np.hypot(center[:, 0] - box.x, center[:, 1] - box.y).argmin()]
    left_m = relative(nearest, np.array([box.x, box.y, 0]))[1]
    return placed(center, np.array([0, min(max(left_m, -most_m), most_m), 0]))


def _emergency_mps(ego: F64, center_m: float) -> float:
    """The speed of a straight plan that makes the tracker brake hard. It is often negative."""
    speed_mps = float(ego[VX])
    if speed_mps > _HALTED_MPS:
        return 1.1 * (speed_mps + max(-10 * speed_mps, -_HARDEST_BRAKING_MPS2))
    acceleration = float(ego[AX] + center_m * (ego[YAW_RATE] ** 2 + ego[YAW_ACCELERATION]))
    return min(max(-4 * speed_mps - acceleration, -_HARDEST_BRAKING_MPS2), _HARDEST_PULL_MPS2)
