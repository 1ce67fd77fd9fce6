"""Count the collisions of pdm and pdm-vru with two-wheelers and pedestrians in mixed traffic."""

from __future__ import annotations

import argparse
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace

import numpy as np

from roadtest.base.arrays import F64
from roadtest.metrics.closed_loop import protocols
from roadtest.metrics.closed_loop.score import score_drive
from roadtest.sim.closed_loop import drive_episodes
from roadtest.sim.episodes import choose_starts, episode_of
from roadtest.sim.planners.pdm import PDM_VRU, PdmPlanner
from roadtest.synth.mixed import make_mixed_traffic

PACE = ("least_gap_m", "headway_s", "acceleration_mps2", "braking_mps2")
PLANNERS = {
    "pdm": PdmPlanner(),
    "pdm-vru": PDM_VRU,
    "its pace only": PdmPlanner(**{name: getattr(PDM_VRU, name) for name in PACE}),
    "all but its pace": replace(PDM_VRU, **{name: getattr(PdmPlanner, name) for name in PACE}),
}
COUNTS = (protocols.VRU_LATERAL, protocols.VRU_FRONT, protocols.VRU_REAR, protocols.AT_FAULT)
MEANS = (protocols.PROGRESS, protocols.SCORE)
SECONDS = 40


def drive_seed(seed: int, names: list[str]) -> F64:
    """(episodes, planners, columns)"""
    recording, rows = make_mixed_traffic(seed, SECONDS), []
    for start in choose_starts(recording).chosen:
        episode = episode_of(recording, *start)
        drives = [drive_episodes([episode], PLANNERS[name])[0] for name in names]
        scores = [score_drive(drive, protocols.HETROD).values for drive in drives]
        rows.append([[values[column] for column in COUNTS + MEANS] for values in scores])
    return np.array(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=100, help="those below were for tuning")
    parser.add_argument("--seeds", type=int, default=50, help="each gives about 70 episodes")
    parser.add_argument("--parts", action="store_true", help="also each half of pdm-vru's settings")
    job = parser.parse_args()
    names = list(PLANNERS)[: None if job.parts else 2]
    seeds = range(job.first_seed, job.first_seed + job.seeds)
    with ProcessPoolExecutor() as pool:
        found = np.concatenate(list(pool.map(drive_seed, seeds, [names] * len(seeds))))
    print(f"{len(found):,} episodes of 8 s, seeds {seeds[0]} to {seeds[-1]}, replayed traffic")
    heads = "lateral", "front", "rear", "at fault", "progress", "score"
    print(" " * 18 + "".join(f"{head:>10}" for head in heads))
    for name, total in zip(names, found.sum(axis=0)):
        counts = "".join(f"{count:10.0f}" for count in total[: len(COUNTS)])
        means = "".join(f"{mean:10.3f}" for mean in total[len(COUNTS) :] / len(found))
        print(f"{name:18}{counts}{means}")


if __name__ == "__main__":
    main()
