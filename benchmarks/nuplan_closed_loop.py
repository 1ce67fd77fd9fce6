"""For the table and the test cases: nuplan-devkit and tuplan_garage, configured as they ship.

Arguments: a case's folder, an empty folder, and runs such as `replay:idm:cruise`. It writes the
driven states, the scores with CPU times, the contacts and the reactive vehicles into the second.
"""

import json
import shutil
import sys
import time
from importlib import import_module
from pathlib import Path

import pandas as pd
from hydra.utils import instantiate
from nuplan.common.actor_state.agent import Agent
from nuplan.common.actor_state.ego_state import EgoState
from nuplan.common.actor_state.oriented_box import OrientedBox
from nuplan.common.actor_state.scene_object import SceneObjectMetadata
from nuplan.common.actor_state.state_representation import StateSE2, StateVector2D, TimePoint
from nuplan.common.actor_state.static_object import StaticObject
from nuplan.common.actor_state.tracked_objects import TrackedObjects
from nuplan.common.actor_state.tracked_objects_types import AGENT_TYPES, TrackedObjectType
from nuplan.common.actor_state.vehicle_parameters import get_pacifica_parameters
from nuplan.common.maps.maps_datatypes import TrafficLightStatusData, TrafficLightStatusType
from nuplan.common.maps.nuplan_map.map_factory import get_maps_api
from nuplan.database.maps_db.gpkg_mapsdb import MAP_LOCATIONS
from nuplan.planning.metrics.metric_engine import MetricsEngine
from nuplan.planning.script.builders.metric_builder import build_high_level_metric
from nuplan.planning.simulation.controller.motion_model.kinematic_bicycle import (
    KinematicBicycleModel,
)
from nuplan.planning.simulation.controller.two_stage_controller import TwoStageController
from nuplan.planning.simulation.observation.observation_type import DetectionsTracks
from nuplan.planning.simulation.observation.tracks_observation import TracksObservation
from nuplan.planning.simulation.simulation import Simulation
from nuplan.planning.simulation.simulation_setup import SimulationSetup
from nuplan.planning.simulation.simulation_time_controller import step_simulation_time_controller
from omegaconf import OmegaConf

VEHICLE, POSE = get_pacifica_parameters(), ("x", "y", "heading")


def config(name, package="nuplan"):
    root = Path(next(iter(import_module(package).__path__)))
    return OmegaConf.load(root / "planning/script/config" / f"{name}.yaml")


def only(listed):
    return next(iter(listed.values()))


class Scenario:
    """As much of nuPlan's scenario as a simulation reads, with everything in memory."""

    database_interval, scenario_type = 0.1, "generated"

    def __init__(self, listed, map_api, ego, tracks, lights):
        self.listed, self.map_api, steps = listed, map_api, range(listed["iterations"])
        self.ego = {
            row.step: EgoState.build_from_rear_axle(
                StateSE2(row.x, row.y, row.heading),
                StateVector2D(row.vx, row.vy),
                StateVector2D(row.ax, row.ay),
                0.0,
                TimePoint(row.time_us),
                VEHICLE,
            )
            for row in ego.itertuples()
        }
        self.objects = [
            DetectionsTracks(TrackedObjects([*map(tracked, tracks[tracks.step == k].itertuples())]))
            for k in steps
        ]
        self.lights = [[] for _ in steps]
        for row in lights.itertuples():
            status = TrafficLightStatusType["RED" if row.red else "GREEN"]
            self.lights[row.step].append(TrafficLightStatusData(status, row.connector, 0))
        self.initial_ego_state, self.initial_tracked_objects = self.ego[0], self.objects[0]
        self.get_ego_state_at_iteration = self.ego.__getitem__
        self.get_tracked_objects_at_iteration = self.objects.__getitem__
        self.get_traffic_light_status_at_iteration = self.lights.__getitem__

    def get_number_of_iterations(self):
        return len(self.objects)

    def get_time_point(self, iteration):
        return self.ego[iteration].time_point

    def get_mission_goal(self):
        return None

    def get_route_roadblock_ids(self):
        return list(self.listed["route_roadblock_ids"])

    def get_expert_ego_trajectory(self):
        return [self.ego[step] for step in range(len(self.objects))]

    def get_ego_future_trajectory(self, iteration, time_horizon, num_samples):
        stride = round(time_horizon / num_samples / self.database_interval)
        return [self.ego[iteration + stride * (1 + at)] for at in range(num_samples)]

    def get_ego_past_trajectory(self, iteration, time_horizon, num_samples):
        return [self.ego[step] for step in range(-num_samples, 0)]

    def get_past_tracked_objects(self, iteration, time_horizon, num_samples):
        return self.objects[:1] * num_samples


def tracked(row):
    kind, about = (
        TrackedObjectType[row.type.upper()],
        SceneObjectMetadata(0, row.track, 0, row.track),
    )
    box = OrientedBox(StateSE2(row.x, row.y, row.heading), row.length, row.width, 1.5)
    if kind in AGENT_TYPES:
        return Agent(kind, box, StateVector2D(row.vx, row.vy), about)
    return StaticObject(kind, box, about)


def map_of(case, out):
    """The devkit opens all four cities."""
    for city in MAP_LOCATIONS:
        shutil.unpack_archive(case / "map.tar.xz", out / "maps" / city / "1")
    listed = {city: {"version": "1", "layers": {}} for city in MAP_LOCATIONS}
    (out / "maps/all.json").write_text(json.dumps(listed))
    map_api = get_maps_api(str(out / "maps"), "all", "us-ma-boston")
    map_api.initialize_all_layers()
    return map_api


def planner_of(name, scenario):
    package = "tuplan_garage" if name == "pdm_closed" else "nuplan"
    given = {"scenario": scenario} if name == "log_future" else {}
    return instantiate(only(config(f"simulation/planner/{name}_planner", package)), **given)


def simulation_of(traffic, scenario):
    tracker = instantiate(config("simulation/ego_controller/tracker/lqr_tracker"))
    controller = TwoStageController(scenario, tracker, KinematicBicycleModel(VEHICLE))
    objects = TracksObservation(scenario)
    if traffic == "reactive":
        objects = instantiate(
            config("simulation/observation/idm_agents_observation"), scenario=scenario
        )
    clock = step_simulation_time_controller.StepSimulationTimeController(scenario)
    return Simulation(SimulationSetup(clock, objects, controller, scenario))


def metrics_of():
    folder, metrics = "common/simulation_metric", {}
    for level in config(f"{folder}/simulation_closed_loop_nonreactive_agents").defaults:
        for name in only(level):
            settings = only(config(f"{folder}/{next(iter(level))}/{name}"))
            metrics[name] = build_high_level_metric(settings, metrics)
    return metrics


def total_of(terms):
    name = "simulation/metric_aggregator/closed_loop_nonreactive_agents_weighted_average"
    settings = only(config(name))
    settings.file_name = "unused"
    aggregator = instantiate(settings, aggregator_save_path=Path(sys.argv[2]))
    columns = {"": {**terms, "score": None}}
    aggregator._compute_scenario_score(columns)
    return columns[""]["score"]


def run(traffic, planner_name, scenario, out):
    planner, simulation = planner_of(planner_name, scenario), simulation_of(traffic, scenario)
    metrics = metrics_of()
    started = time.process_time()
    planner.initialize(simulation.initialize())
    while simulation.is_simulation_running():
        simulation.propagate(planner.compute_trajectory(simulation.get_planner_input()))
    engine = MetricsEngine(out, list(metrics.values()))
    results = engine.compute_metric_results(simulation.history, scenario)
    cpu_s = time.process_time() - started

    terms = {name: found[0].metric_score for name, found in results.items()}
    terms = {name: float(value) for name, value in terms.items() if value is not None}
    samples, contacts = simulation.history.data, metrics["no_ego_at_fault_collisions_statistics"]
    step_at = {sample.ego_state.time_us: step for step, sample in enumerate(samples)}
    return {
        "scores": [{**terms, "score": total_of(terms), "cpu_s": cpu_s}],
        "steps": [{"step": k, **state_of(sample.ego_state)} for k, sample in enumerate(samples)],
        "contacts": [
            {
                "step": step_at[met.timestamp],
                "track": track,
                "kind": data.collision_type.name.lower(),
            }
            for met in contacts.all_collisions
            for track, data in met.collisions_id_data.items()
        ],
        "reactive_vehicles": [
            {"step": step, "track": one.track_token, **dict(zip(POSE, one.center))}
            | {"vx": one.velocity.x, "vy": one.velocity.y}
            for step, sample in enumerate(samples * (traffic == "reactive"))
            for one in sample.observation.tracked_objects
            if one.tracked_object_type == TrackedObjectType.VEHICLE
        ],
    }


def state_of(ego):
    motion = ego.dynamic_car_state
    velocity, acceleration = motion.rear_axle_velocity_2d, motion.rear_axle_acceleration_2d
    return {
        **dict(zip(POSE, ego.rear_axle)),
        **dict(zip(("vx", "vy", "ax", "ay"), (*velocity.array, *acceleration.array))),
        "steering": ego.tire_steering_angle,
        "steering_rate": motion.tire_steering_rate,
        "yaw_rate": motion.angular_velocity,
        "yaw_acceleration": motion.angular_acceleration,
    }


def main():
    case, out = map(Path, sys.argv[1:3])
    map_api, found = map_of(case, out), {}
    scenarios = {one["name"]: one for one in json.loads((case / "scenarios.json").read_text())}
    tables = [pd.read_parquet(case / f"{name}.parquet") for name in ("ego", "tracks", "lights")]
    for traffic, planner, name in (asked.split(":") for asked in sys.argv[3:]):
        parts = (table[table.scenario == name] for table in tables)
        scenario = Scenario(scenarios[name], map_api, *parts)
        key = {"traffic": traffic, "scenario": name, "planner": planner}
        for table, rows in run(traffic, planner, scenario, out).items():
            found.setdefault(table, []).extend(key | row for row in rows)
    for table in "scores", "contacts":
        pd.DataFrame(found[table]).to_csv(out / f"expected_{table}.csv", index=False)
    for table in "steps", "reactive_vehicles":
        rows = pd.DataFrame(found[table])
        rows.to_parquet(out / f"expected_{table}.parquet", index=False, compression="zstd")
    scores = pd.DataFrame(found["scores"])
    print(json.dumps({"work_s": scores.cpu_s.sum(), "score": scores.score.mean()}))


if __name__ == "__main__":
    main()
