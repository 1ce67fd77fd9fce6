"""Time roadtest beside the official tool on one result file, and check that the numbers agree."""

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
from pathlib import Path
from typing import Any

import numpy as np
from measure import Measure, largest_child_bytes, peak_bytes, timed

import roadtest
from roadtest.base.arrays import evenly_spaced
from roadtest.base.cache import cache_folder
from roadtest.formats.nuscenes.results import read_results, write_results
from roadtest.formats.nuscenes.splits import find_splits
from roadtest.synth import nuscenes as town_files
from roadtest.synth.town import make_town

TOLERANCES = {"detection": 1e-9, "tracking": 1e-6}
PEERS = {"detection": "devkit_detection", "tracking": "devkit_tracking", "lt3d": "fork_lt3d"}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=PEERS)
    parser.add_argument(
        "--peer-python",
        required=True,
        help="a Python with nuscenes-devkit 1.2.0; for lt3d, with LT3D's fork of it",
    )
    parser.add_argument(
        "--peer-scenes",
        type=int,
        help="for lt3d: give the peer only this many scenes, and scale its time up",
    )
    parser.add_argument("--data", type=Path, help="a data root; by default, a generated town")
    parser.add_argument("--results", type=Path, help="a plain JSON result file for --data")
    parser.add_argument("--version", default="v1.0-trainval")
    parser.add_argument("--split", default="val")
    parser.add_argument("--scenes", type=int, default=20, help="of the generated town")
    parser.add_argument("--repeats", type=int, default=7)
    job = parser.parse_args()
    if (job.data is None) != (job.results is None):
        parser.error("--data and --results go together")
    if job.peer_scenes is not None and (job.task != "lt3d" or job.peer_scenes < 1):
        parser.error("--peer-scenes is for lt3d, and 1 or more")
    job.peer, job.protocol = PEERS[job.task], None
    if job.task == "lt3d":
        if job.data is None:
            parser.error("lt3d needs --data and --results: the fork has only the built-in splits")
        job.task, job.protocol = "detection", "lt3d"
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        os.environ["XDG_CACHE_HOME"] = str(scratch / "cache")
        if scratch not in cache_folder().parents:
            parser.error("this platform ignores XDG_CACHE_HOME, so the cache cannot be kept apart")
        if job.data is None:
            town = make_town(scenes=job.scenes)
            job.data, job.results = town_files.write_detection_example(town, scratch)
            if job.task == "tracking":
                job.results = town_files.write_tracking_example(town, scratch)
            job.version, job.split = town_files.VERSION, town_files.SPLIT
        compare(job, scratch)


def compare(job: argparse.Namespace, scratch: Path) -> None:
    results, scenes, share = part_for_peer(job, scratch)
    script = Path(__file__).with_name(f"{job.peer}.py")
    place = [job.data, job.version, job.split, scratch / "peer"]
    peer = timed([job.peer_python, script, results, *place, *scenes])
    peer_gb = "" if scenes else f"{largest_child_bytes() / 1e9:.2f}"
    spent = json.loads(peer.output.splitlines()[-1])
    peer_core_s = spent["filters_and_matching_s"] / share
    rest_s = spent["after_tables_s"] * (1 / share - 1) if scenes else 0
    peer = Measure(peer.wall_s + rest_s, peer.cpu_s + rest_s, "")

    score = [sys.executable, "-m", "roadtest", "score", job.task]
    score += ["--data", job.data, "--version", job.version]
    score += ["--protocol", job.protocol] if job.protocol else []
    plain = [*score, job.results, "--split", job.split]
    whole = [*plain, "--out", scratch / "ours"]

    def first_run() -> Measure:
        shutil.rmtree(cache_folder() / "tables")
        return timed(whole)

    commands = {
        "after installing: compiling and indexing": [timed(whole)],
        "first run on this dataset": [first_run() for _ in range(3)],
        "warm": [timed(whole) for _ in range(job.repeats)],
        "warm, without `--out`": [timed(plain) for _ in range(job.repeats)],
        "warm, `--workers 1`": [timed([*whole, "--workers", 1]) for _ in range(3)],
    }
    memory = {"warm": peak_bytes(whole), "warm, without `--out`": peak_bytes(plain)}
    shutil.rmtree(cache_folder() / "tables")
    memory["first run on this dataset"] = peak_bytes(whole)
    expected = json.loads((scratch / "ours" / "metrics_summary.json").read_text())
    if scenes:
        timed([*score, results, "--split", ",".join(scenes), "--out", scratch / "ours"])
    else:
        expected = json.loads((scratch / "peer" / "metrics_summary.json").read_text())
    gap = max(
        difference(*(json.loads((scratch / side / name).read_text()) for side in ("ours", "peer")))
        for name in ("metrics_summary.json", "metrics_details.json")
    )

    print("| | wall s, median (range) | CPU s | peak GB | devkit / roadtest |")
    print("|---|---|---|---|---|")
    print(f"| devkit, whole | {peer.wall_s:.1f} | {peer.cpu_s:.1f} | {peer_gb} | |")
    for name, runs in commands.items():
        row(f"command, {name}", runs, min(peer.wall_s, peer.cpu_s), memory.get(name))
    print(f"| devkit, filters and matching | {peer_core_s:.2f} | | | |")
    gap = max(gap, time_arrays(job, peer_core_s, expected))
    print(f"\nLargest difference from the devkit's files: {gap:.1e}")
    if scenes:
        print(f"Its times are scaled up from {len(scenes)} scenes, {share:.1%} of the samples.")
    if not gap <= TOLERANCES[job.task]:
        raise SystemExit("The numbers disagree.")


def part_for_peer(job: argparse.Namespace, scratch: Path) -> tuple[Path, list[str], float]:
    """A result file, its scenes unless it has all, and their share of the samples."""
    if job.peer_scenes is None:
        return job.results, [], 1.0
    store = roadtest.open(job.data, job.version)
    split = find_splits([store], job.split)[0]
    scene = store.column("sample", "scene_token")[split.rows]
    every = np.unique(scene)
    chosen = every[evenly_spaced(len(every), job.peer_scenes / len(every))]
    samples = store.texts("sample", "token", split.rows[np.isin(scene, chosen)])
    path = scratch / "part.json"
    write_results(path, read_results(job.results).boxes.select(samples), {})
    return path, store.texts("scene", "name", chosen), len(samples) / len(scene)


def time_arrays(job: argparse.Namespace, peer_s: float, expected: dict[str, Any]) -> float:
    boxes, store = (
        read_results(job.results, task=job.task).boxes,
        roadtest.open(job.data, job.version),
    )
    columns = (
        "center_m",
        "size_lwh_m",
        "rotation_wxyz",
        "velocity_mps",
        "score",
        "label",
        "attribute",
    )

    def collect() -> roadtest.Detections:
        found = roadtest.Detections("global", classes=boxes.classes, attributes=boxes.attributes)
        for sample, start, end in zip(boxes.samples, boxes.sample_start, boxes.sample_start[1:]):
            batch = {name: getattr(boxes, name)[start:end] for name in columns}
            found.add(sample, track_id=boxes.track[start:end] if boxes.track_ids else None, **batch)
        return found

    def score(found: roadtest.Detections) -> Any:
        if not job.protocol:
            return getattr(roadtest, f"score_{job.task}")(found, store, split=job.split)
        run = roadtest.score_detection(found, store, split=job.split, protocol=job.protocol)
        _ = run.metrics  # The levels are worked out on first use.
        return run

    def repeated(call: Callable[[], object]) -> list[Measure]:
        runs = []
        for _ in range(job.repeats):
            started, cpu_s = time.perf_counter(), time.process_time()
            call()
            runs.append(Measure(time.perf_counter() - started, time.process_time() - cpu_s, ""))
        return runs

    found = collect()
    summary = score(found).official_summary()
    row(f"arrays: `score_{job.task}`", repeated(lambda: score(found)), peer_s)
    row("arrays: `add` for every sample as well", repeated(lambda: score(collect())), peer_s)
    return difference(summary, expected)


def row(name: str, runs: list[Measure], peer_s: float, peak: int | None = None) -> None:
    walls = sorted(run.wall_s for run in runs)
    wall_s, cpu_s = statistics.median(walls), statistics.median(run.cpu_s for run in runs)
    spread = f" ({walls[0]:.3g} to {walls[-1]:.3g})" if len(runs) > 1 else ""
    memory = f"{peak / 1e9:.2f}" if peak else ""
    print(f"| {name} | {wall_s:.3g}{spread} | {cpu_s:.3g} | {memory} | {peer_s / wall_s:.1f}x |")


def difference(ours: Any, theirs: Any) -> float:
    if isinstance(theirs, dict):
        keys = set(theirs) - {"eval_time", "cfg", "meta"}
        return max(difference(ours[key], theirs[key]) for key in keys)
    both_absent = np.isnan(ours) & np.isnan(theirs)
    gap = np.where(both_absent, 0, np.abs(np.subtract(ours, theirs)))
    return float(np.nan_to_num(gap, nan=np.inf).max())


if __name__ == "__main__":
    main()
