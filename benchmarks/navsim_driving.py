"""The peer's side of driving.py and the table: NAVSIM 2, configured as it ships. It prints JSON.

Arguments: a JSON file that says what to score.
"""

import json
import lzma
import pickle
import sys
import time

import numpy as np
from hydra import compose, initialize_config_module
from hydra.utils import instantiate
from navsim.common.dataclasses import Trajectory
from navsim.evaluate import pdm_score as official
from nuplan.common.maps.nuplan_map.map_factory import get_maps_api
from nuplan.planning.simulation.trajectory.trajectory_sampling import TrajectorySampling

with initialize_config_module("navsim.planning.script.config.pdm_scoring", version_base=None):
    config = compose("default_run_pdm_score")
simulator, scorer = instantiate(config.simulator), instantiate(config.scorer)
sampling = simulator.proposal_sampling


def trajectory(poses):
    return Trajectory(poses, TrajectorySampling(num_poses=len(poses), time_horizon=4))


def together(cache, plans, traffic):
    """One call of the scorer for the reference and all plans, as vocabularies are labelled."""
    placed = [official.transform_trajectory(trajectory(plan), cache.ego_state) for plan in plans]
    now = cache.ego_state.time_point
    poses = [
        official.get_trajectory_as_array(p, sampling, now) for p in [cache.trajectory, *placed]
    ]
    states = simulator.simulate_proposals(np.array(poses), cache.ego_state)
    rows = scorer.score_proposals(
        states,
        cache.observation,
        cache.centerline,
        cache.route_lane_ids,
        cache.drivable_area_map,
        cache.map_parameters,
        traffic.simulate_environment(states[0], cache),
        cache.past_human_trajectory,
    )
    return [row.pdm_score[0] for row in rows[1:]]


def alone(cache, plans, traffic):
    row, _ = official.pdm_score(cache, trajectory(plans[0]), sampling, simulator, scorer, traffic)
    return [row.pdm_score[0]]


def main():
    with open(sys.argv[1]) as file:  # noqa: PTH123
        job = json.load(file)
    policies = config.traffic_agents_policy
    if job["maps"]:
        traffic = instantiate(policies.reactive, sampling, map_root_override=job["maps"])
        get_maps_api(job["maps"], "nuplan-maps-v1.0", "us-nv-las-vegas-strip")  # It is kept.
    else:
        traffic = instantiate(policies.non_reactive, sampling)
    poses, scores = np.load(job["poses"]), []
    started_s = time.process_time()
    for path, plans in zip(job["scenes"], poses):
        with lzma.open(path) as file:
            cache = pickle.load(file)
        scores.append((alone if len(plans) == 1 else together)(cache, plans, traffic))
    work_s = time.process_time() - started_s
    score = np.mean(scores[: job.get("first_stage")])
    print(json.dumps({"work_s": work_s, "score": score, "pdm_score": scores}))


if __name__ == "__main__":
    main()
