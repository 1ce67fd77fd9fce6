"""Time scored 8 s episodes beside nuplan-devkit and tuplan_garage, and check that they agree."""

from __future__ import annotations

import argparse
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from measure import timed

from roadtest.base.arrays import starts_of
from roadtest.geometry.shapes import Shapes
from roadtest.metrics.closed_loop import HETROD, score_drive
from roadtest.metrics.closed_loop.protocols import SCORE, TERMS
from roadtest.model.road_map import Links, RoadMap
from roadtest.sim.closed_loop import drive_episodes
from roadtest.sim.planners.idm import IdmPlanner
from roadtest.sim.planners.pdm import PdmPlanner

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from closed_loop_support import read_episodes

PLANNERS = {"idm": IdmPlanner(), "pdm_closed": PdmPlanner()}
RUNS = [("replay", "idm"), ("replay", "pdm_closed"), ("reactive", "idm")]
STORED_S = {("replay", "idm"): 5.23, ("replay", "pdm_closed"): 12.62}  # On another machine.
TOLERANCE_M, TOLERANCE = 1e-4, 1e-5


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="a Python that can import nuplan and tuplan_garage")
    parser.add_argument("--case", type=Path, required=True, help="as tests/cases/closed-loop")
    parser.add_argument("--scenes", type=int, default=5)
    parser.add_argument("--city", type=int, default=100, help="copies of the map in the large one")
    parser.add_argument("--repeats", type=int, default=7)
    job = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        episodes = [e for e in read_episodes(job.case, scratch).values() if e.steps == HETROD.steps]
        episodes = episodes[-job.scenes :]
        if job.peer_python:
            asked = [
                f"{traffic}:{planner}:{e.token}" for traffic, planner in RUNS for e in episodes
            ]
            script = Path(__file__).with_name("nuplan_closed_loop.py")
            timed([job.peer_python, script, job.case, scratch, *asked])
        compare(episodes, scratch if job.peer_python else None, job.city, job.repeats)


def compare(episodes: list, peer: Path | None, copies: int, repeats: int) -> None:
    city = tiled(episodes[0].road_map, copies)
    in_city = [replace(episode, road_map=city) for episode in episodes]
    print(f"CPU time for one scored episode: the mean of {len(episodes)}, on one core.")
    print(f"The city has {len(city.ids):,} areas. The peer runs on the small map only.")
    print(
        f"{'':22}{'peer' if peer else 'stored':>8}{'roadtest':>11}{'ratio':>8}{'in the city':>14}"
    )
    gap_m = gap = 0.0
    for traffic, planner in RUNS:

        def run(episode, traffic=traffic, planner=planner):
            mode = "nuplan" if traffic == "reactive" else traffic
            [drive] = drive_episodes([episode], PLANNERS[planner], mode)
            return drive, score_drive(drive)

        small_s, city_s = (cpu_s(run, chosen, repeats) for chosen in (episodes, in_city))
        peer_s = STORED_S.get((traffic, planner), np.nan)
        if peer:
            key = {"traffic": traffic, "planner": planner}
            scores = pl.read_csv(peer / "expected_scores.csv").filter(**key)
            steps = pl.read_parquet(peer / "expected_steps.parquet").filter(**key)
            peer_s = scores["cpu_s"].mean()
            for drive, score in map(run, episodes + in_city):
                token = drive.episode.token
                driven_m = steps.filter(scenario=token)["x", "y"].to_numpy()
                official = scores.filter(scenario=token).row(0, named=True)
                gap_m = max(gap_m, np.abs(drive.states[:, :2] - driven_m).max())
                gap = max(gap, *(abs(score.values[n] - official[n]) for n in (SCORE, *TERMS)))
        print(
            f"{f'{planner}, {traffic}':22}{peer_s:6.2f} s{1e3 * small_s:8.1f} ms"
            f"{peer_s / small_s:7.0f}x{1e3 * city_s:11.1f} ms"
        )
    if peer:
        print(f"Drives differ by at most {gap_m:.1e} m, and scores by {gap:.1e}.")
        if gap_m > TOLERANCE_M or gap > TOLERANCE:
            raise SystemExit("That is too much.")


def cpu_s(run, episodes: list, repeats: int) -> float:
    """The median, after one pass that compiles the kernels and indexes the map."""
    times_s = []
    for _ in range(repeats + 1):
        started = time.process_time()
        for episode in episodes:
            run(episode)
        times_s.append((time.process_time() - started) / len(episodes))
    return statistics.median(times_s[1:])


def tiled(road_map: RoadMap, copies: int) -> RoadMap:
    """The map and copies of it, side by side. Its own areas keep their rows."""
    count, side = len(road_map.ids), int(np.ceil(np.sqrt(copies)))
    shifts_m = np.ptp(road_map.areas.points_m, axis=0) * np.transpose(
        divmod(np.arange(copies), side)
    )
    rows = count * np.arange(copies)[:, None]

    def shapes(one: Shapes) -> Shapes:
        return Shapes.joined(
            *(replace(one, points_m=one.points_m + by_m) for by_m in 1.1 * shifts_m)
        )

    def links(one: Links) -> Links:
        return Links(starts_of(np.tile(np.diff(one.start), copies)), (one.rows + rows).ravel())

    return RoadMap(
        name="city",
        ids=[f"{copy}-{name}" for copy in range(copies) for name in road_map.ids],
        layer=np.tile(road_map.layer, copies),
        areas=shapes(road_map.areas),
        center_lines=shapes(road_map.center_lines),
        speed_limit_mps=np.tile(road_map.speed_limit_mps, copies),
        successors=links(road_map.successors),
        predecessors=links(road_map.predecessors),
        block=np.where(road_map.block < 0, -1, road_map.block + rows).ravel(),
        stop_areas=links(road_map.stop_areas),
    )


if __name__ == "__main__":
    main()
