"""Time roadtest beside NAVSIM 2 on your own metric cache, and check that their numbers agree."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np
from measure import timed

import roadtest
from roadtest.base.cache import cache_folder
from roadtest.formats.navsim.scenes import is_second_stage
from roadtest.formats.navsim.split import read_split

TOLERANCE = 1e-6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="a Python that can import navsim 2")
    parser.add_argument("--data", type=Path, required=True, help="a small NAVSIM 2 metric cache")
    parser.add_argument("--maps", type=Path, required=True)
    parser.add_argument("--split", type=Path, required=True, help="a two-stage split's YAML")
    parser.add_argument("--plans", type=Path, required=True, help="tokens and (S, K, 8, 3) poses")
    parser.add_argument("--vocabulary", type=Path, required=True, help="an .npy of (K, 40, 3)")
    parser.add_argument("--vocabulary-scenes", type=int, default=2)
    parser.add_argument("--repeats", type=int, default=7)
    job = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ["XDG_CACHE_HOME"] = str(Path(name) / "cache")
        if Path(name) not in cache_folder().parents:
            parser.error("this platform ignores XDG_CACHE_HOME, so the cache cannot be kept apart")
        Comparison(job, Path(name)).run()


class Comparison:
    def __init__(self, job: argparse.Namespace, scratch: Path) -> None:
        self.job, self.scratch, self.scenes = job, scratch, roadtest.open(job.data)
        self.gap = 0.0

    def run(self) -> None:
        job, scenes, vocabulary = self.job, self.scenes, np.load(self.job.vocabulary)
        with np.load(job.plans) as arrays:
            plans = dict(zip(arrays["tokens"].tolist(), arrays["poses"]))
        first = [token for token in plans if not is_second_stage(token)]
        both = [token for group in read_split(job.split).groups for token in group.tokens]
        few = first[:: max(len(first) // job.vocabulary_scenes, 1)][: job.vocabulary_scenes]

        def together(tokens: list[str], poses: np.ndarray, workers: int = 1) -> np.ndarray:
            calls = (
                roadtest.score_plans(scenes, [token], some[None], progress="batch", workers=workers)
                for token, some in zip(tokens, poses)
            )
            return np.concatenate([scores["pdm_score"] for scores in calls])

        def submitted(tokens: list[str], split: Path | None = None) -> np.ndarray:
            chosen = {token: plans[token][0] for token in tokens}
            run = roadtest.score_driving(chosen, scenes, split=split, maps=job.maps, workers=1)
            return run.scores["pdm_score"][[run.tokens.index(token) for token in tokens], None]

        def forget() -> None:
            shutil.rmtree(cache_folder() / "scenes")

        print("| CPU time a scene, one core | NAVSIM, s | roadtest, ms | NAVSIM / roadtest |")
        print("|---|---|---|---|")
        everywhere = np.array([vocabulary] * len(few))
        self.row(f"{len(vocabulary):,} plans", few, everywhere, lambda: together(few, everywhere))
        poses = np.array(list(plans.values()))
        title = f"{poses.shape[1]} plans, with loading"
        self.row(title, list(plans), poses, lambda: together(list(plans), poses))
        own = np.array([plans[token][:1] for token in both])
        self.row("two stages, reactive", both, own, lambda: submitted(both, job.split), job.maps)
        single = np.array([plans[token][:1] for token in first])
        self.row("first pass, one plan", first, single, lambda: submitted(first), before=forget)

        batches = {
            f"{len(vocabulary):,} plans in one scene": (few[:1], vocabulary[None]),
            f"{len(vocabulary):,} plans in {len(plans)} scenes": (list(plans), vocabulary[None]),
            f"256 plans in {len(plans)} scenes": (list(plans), vocabulary[None, :256]),
            f"{poses.shape[1]} plans in {len(plans)} scenes": (list(plans), poses),
        }
        print()
        for title, batch in batches.items():
            calls = [partial(roadtest.score_plans, scenes, *batch, workers=n) for n in (1, 2)]
            in_turn = [[timeit(call, number=1) for call in calls] for _ in range(3 * job.repeats)]
            one, two = np.median(in_turn, axis=0)
            print(f"{title}: {1e3 * one:.1f} ms wall, and {one / two:.2f}x with two threads")
        np.savez(self.scratch / "plans.npz", tokens=both, poses=own)
        command = [sys.executable, "-m", "roadtest", "score", "driving", self.scratch / "plans.npz"]
        command += ["--data", job.data, "--split", job.split, "--maps", job.maps]
        plain, whole = (
            self.median_s(lambda: timed(command + more))  # noqa: B023
            for more in ([], ["--out", self.scratch / "run"])
        )
        print(f"The command on {len(both)} scenes: {plain:.2f} s wall, {whole:.2f} s with --out")
        ours = sum(path.stat().st_size for path in (cache_folder() / "scenes").glob("*/*/*"))
        theirs = sum(scenes.path(token).stat().st_size for token in scenes)
        print(
            f"Our cache is {ours / len(scenes) / 1e3:.0f} kB a scene, {ours / theirs:.0%} of theirs"
        )
        print(f"Largest difference from NAVSIM's scores: {self.gap:.1e}")
        if not self.gap <= TOLERANCE:
            raise SystemExit("The numbers disagree.")

    def row(
        self,
        title: str,
        tokens: list[str],
        poses: np.ndarray,
        call: Callable[[], np.ndarray],
        maps: Path | None = None,
        before: Callable[[], None] = lambda: None,
    ) -> None:
        np.save(self.scratch / "poses.npy", poses)
        asked = {
            "scenes": [str(self.scenes.path(token)) for token in tokens],
            "poses": str(self.scratch / "poses.npy"),
            "maps": maps and str(maps.resolve()),
        }
        (self.scratch / "job.json").write_text(json.dumps(asked))
        script = Path(__file__).with_name("navsim_driving.py")
        output = timed([self.job.peer_python, script, self.scratch / "job.json"]).output
        peer = json.loads(output.splitlines()[-1])
        self.gap = float(np.maximum(self.gap, np.abs(call() - peer["pdm_score"]).max()))
        peer_s = peer["work_s"] / len(tokens)
        ours_s = self.median_s(call, time.process_time, before) / len(tokens)
        print(
            f"| {title} | {peer_s:.3g} | {1e3 * ours_s:.3g} | {peer_s / ours_s:,.1f}x |", flush=True
        )

    def median_s(
        self,
        call: Callable[[], object],
        clock: Callable[[], float] = time.perf_counter,
        before: Callable[[], None] = lambda: None,
    ) -> float:
        times_s = []
        for _ in range(self.job.repeats):
            before()
            started_s = clock()
            call()
            times_s.append(clock() - started_s)
        return statistics.median(times_s)


if __name__ == "__main__":
    main()
