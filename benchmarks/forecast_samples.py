"""Time the making of forecasting samples on one core, reading the files included.

trajdata runs beside it on generated files, and UniTraj on each folder of ScenarioNet files given as
`--data`. UniTraj's stored rate is from six real ones with 47 targets.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

UNITRAJ_PER_S, TRAJDATA_PER_S = 25, 81  # Measured on real files, on another occasion.
PEER_SAMPLES = 300


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="a Python with trajdata 1.4.0 and lanelet2")
    parser.add_argument("--unitraj", nargs=2, metavar=("PYTHON", "CHECKOUT"))
    parser.add_argument("--data", type=Path, action="append", default=[], help="more datasets")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--repeats", type=int, default=7, help="for a median on those datasets")
    job = parser.parse_args()
    os.environ["POLARS_MAX_THREADS"] = "1"
    from measure import timed

    import roadtest
    from roadtest import Choice, Content, SampleSet
    from roadtest.formats.tracks.levelx import write_levelx
    from roadtest.synth.mixed import make_mixed_traffic

    def rate(data: Path, choice: Choice, content: Content) -> tuple[SampleSet, float]:
        started_s = time.process_time()
        samples = SampleSet(data, choice, content, workers=1)
        for _ in samples.batches(64):
            pass
        return samples, len(samples) / (time.process_time() - started_s)

    with tempfile.TemporaryDirectory() as folder:
        drone, scenarios, cases = (Path(folder, name) for name in ("drone", "scenarios", "cases"))
        write_levelx(make_mixed_traffic(job.seed, 120), drone)
        roadtest.convert(drone, scenarios, to="scenarionet", workers=1)
        roadtest.convert(drone, cases, to="interaction", workers=1)
        print("Targets a CPU second. Imports and the start of numba are left out.")
        print("`again` is from the cache, if the format has one. `scenarios` name one target each.")
        sizes = {"default": Content(), "UniTraj's sizes": Content(polylines=384, points=30)}
        for data in [drone, scenarios, *job.data]:
            os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(dir=folder)
            rate(data, Choice("unitraj"), Content())  # Loads kernels and the reader's libraries.
            peers = {"UniTraj's stored rate": UNITRAJ_PER_S}
            if job.unitraj and data in job.data:
                output = timed(
                    [job.unitraj[0], __file__, "--unitraj-in", job.unitraj[1], data]
                ).output
                count, per_s = json.loads(output.splitlines()[-1])
                peers[f"UniTraj's {per_s:.1f} for {count} targets"] = per_s
            for rule in ("unitraj", "moving"):
                for size, content in sizes.items():
                    rates = []
                    for _ in range(job.repeats if data in job.data else 1):
                        os.environ["XDG_CACHE_HOME"] = tempfile.mkdtemp(dir=folder)
                        found, first = rate(data, Choice(rule), content)
                        rates.append([first, rate(data, Choice(rule), content)[1]])
                    first, again = np.median(rates, axis=0)
                    # More targets in a file would share the cost of reading it.
                    alike = data in job.data and rule == "unitraj"
                    times = "".join(f"; {first / peers[name]:.1f}x {name}" for name in peers)
                    print(
                        f"{data.name}, rule {rule}, {size}: {len(found):,} targets in "
                        f"{found.recordings} recordings; first {first:,.0f}, again {again:,.0f}"
                        + times
                        * alike
                    )
        rate(cases, Choice("moving"), Content(10, 30))
        samples, ours = rate(cases, Choice("moving"), Content(10, 30))
        print(
            f"INTERACTION's layout: {len(samples):,} targets, {ours:,.0f} "
            f"({ours / TRAJDATA_PER_S:.0f}x trajdata's stored rate)"
        )
        print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")
        if job.peer_python:
            output = timed([job.peer_python, __file__, "--peer", cases]).output
            peer, theirs = json.loads(output.splitlines()[-1])
            futures = {}
            for batch in samples.batches():
                seen = batch.observed
                keys = (f"{scene} {track}" for scene, track in zip(seen.scene, seen.track))
                futures.update(zip(keys, seen.to_map(batch.future.position_m)))
            shared = [key for key in theirs if key in futures]
            apart_m = max(np.abs(futures[key] - theirs[key]).max() for key in shared)
            print(
                f"trajdata, without a map, scaled from {len(theirs)} samples: {peer:,.0f} "
                f"({ours / peer:.0f}x). The {len(shared)} shared futures agree to {apart_m:.1g} m."
            )
            if apart_m > 1e-3:
                raise SystemExit("They differ.")


def time_trajdata(cases: str) -> None:
    from consumers import do_without_torch

    do_without_torch()
    from trajdata import UnifiedDataset

    with tempfile.TemporaryDirectory() as cache:
        started_s = time.process_time()
        samples = UnifiedDataset(
            ["interaction_multi"],
            data_dirs={"interaction_multi": cases},
            cache_location=cache,
            history_sec=(0.9, 0.9),
            future_sec=(3.0, 3.0),
            standardize_data=False,
            require_map_cache=False,
            max_neighbor_num=31,
        )
        built_s, futures = time.process_time(), {}
        for index in range(0, len(samples), 1 + len(samples) // PEER_SAMPLES):
            sample = samples[index]
            file, case = sample.scene_id.rsplit("_", 1)
            key = f"{file}_{int(case) + 1} {sample.agent_name.split('_')[-1]}"
            futures[key] = np.asarray(sample.agent_future_np)[:, :2].tolist()
        each_s = (time.process_time() - built_s) / len(futures)
    print(json.dumps([1 / (each_s + (built_s - started_s) / len(samples)), futures]))


def time_unitraj(checkout: str, data: str) -> None:
    """With Wayformer's settings and all three classes. Writing its own cache is left out."""
    import pickle
    import types
    from unittest import mock

    from omegaconf import OmegaConf

    # Only the dataset class is timed, so the training stack need not be installed.
    sys.path.insert(0, checkout)
    unused = ["scenarionet.common_utils", "unitraj.utils.visualization"]
    sys.modules.update({name: mock.Mock() for name in unused})
    sys.modules["unitraj.datasets"] = package = types.ModuleType("unitraj.datasets")
    package.__path__ = [f"{checkout}/unitraj/datasets"]
    from unitraj.datasets.base_dataset import BaseDataset

    shared, method = (
        OmegaConf.load(Path(checkout, "unitraj/configs", name))
        for name in ("config.yaml", "method/wayformer.yaml")
    )
    maker = BaseDataset.__new__(BaseDataset)
    ours = {"object_type": ["VEHICLE", "PEDESTRIAN", "CYCLIST"], "remove_outliers": False}
    maker.config = OmegaConf.merge(shared, method, {"method": method, "eval": True}, ours)
    maker.starting_frame = 0
    rates = []
    for _ in range(3):
        started_s, count = time.process_time(), 0
        for path in Path(data).rglob("sd_*.pkl"):
            scenario = pickle.loads(path.read_bytes())
            count += len(maker.postprocess(maker.process(maker.preprocess(scenario))))
        rates.append(count / (time.process_time() - started_s))
    print(json.dumps([count, np.median(rates)]))


if __name__ == "__main__":
    peers = {"--peer": time_trajdata, "--unitraj-in": time_unitraj}
    peers[sys.argv[1]](*sys.argv[2:]) if sys.argv[1:] and sys.argv[1] in peers else main()
