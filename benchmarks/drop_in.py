"""Time the drop-in beside nuscenes-devkit: opening, a converter's walk, and forked workers."""

from __future__ import annotations

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from measure import largest_child_bytes, peak_bytes, timed

TOLERANCE = 1e-9
OPEN = """
import sys, time
started = time.perf_counter()
from roadtest.compat.nuscenes import NuScenes
imported = time.perf_counter()
NuScenes(sys.argv[1], sys.argv[2], verbose=False)
print(imported - started, time.perf_counter() - imported)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="a Python with nuscenes-devkit 1.2.0")
    parser.add_argument("--data", required=True, help="a data root with lidar and cameras")
    parser.add_argument("--version", default="v1.0-trainval")
    parser.add_argument("--scenes", type=int, default=10, help="to walk; trainval has 850")
    parser.add_argument("--results", help="a detection result file to evaluate after the walk")
    parser.add_argument("--workers", type=int, default=8, help="that each read every record")
    job = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        compare(job, Path(scratch))
        if job.workers:
            fork_workers(job)


def compare(job: argparse.Namespace, scratch: Path) -> None:
    def walk(python: str, name: str, *more: str) -> dict[str, Any]:
        line = [python, Path(__file__).with_name("converter_walk.py"), job.data, scratch / name]
        line += ["--version", job.version, "--scenes", job.scenes, *more]
        run = timed(line + (["--results", job.results] if job.results else []))
        times = json.loads(run.output.splitlines()[-1])
        unwalked = times["samples"] / times["walked"] - 1
        return {**times, "all_s": run.wall_s + unwalked * sum(times["walk_s"].values())}

    peer = walk(job.peer_python, "peer.npz")
    peer_bytes = largest_child_bytes()
    opening = [sys.executable, "-c", OPEN, job.version, job.data]
    first_s = timed(opening).wall_s
    warm = [list(map(float, timed(opening).output.split())) for _ in range(7)]
    import_s, open_s = map(statistics.median, zip(*warm))
    ours = walk(sys.executable, "ours.npz", "--drop-in")

    with np.load(scratch / "peer.npz") as expected, np.load(scratch / "ours.npz") as found:
        if list(found) != list(expected):
            raise SystemExit(f"The walks gave {list(found)} and {list(expected)}.")
        for name in expected:
            np.testing.assert_allclose(found[name], expected[name], 0, TOLERANCE, err_msg=name)
        count = sum(expected[name].size for name in expected)
    print(f"{count:,} values of {ours['walked']:,} samples agree within {TOLERANCE}.")

    rows = {
        "NuScenes(), warm": (peer["open_s"], open_s),
        "the same with imports": (peer["import_s"] + peer["open_s"], import_s + open_s),
        "the same, first time": (peer["import_s"] + peer["open_s"], first_s),
        **{name: (peer["walk_s"][name], seconds) for name, seconds in ours["walk_s"].items()},
        f"whole run, scaled to {ours['samples']:,} samples": (peer["all_s"], ours["all_s"]),
    }
    print(f"{'':40}{'devkit':>12}{'roadtest':>12}")
    for name, (peer_s, own_s) in rows.items():
        print(f"{name:40}{peer_s:10.3f} s{own_s:10.3f} s{peer_s / own_s:10,.1f}x")
    print(f"{'peak memory':40}{peer_bytes / 1e6:9,.0f} MB{peak_bytes(opening) / 1e6:9,.0f} MB")


def fork_workers(job: argparse.Namespace) -> None:
    from roadtest.compat.nuscenes import NuScenes

    nusc = NuScenes(job.version, job.data, verbose=False)
    nusc.sample_data[0]["written"] = True
    context = multiprocessing.get_context("fork")
    reports, together = context.Queue(), context.Barrier(job.workers)

    def work() -> None:
        count = 0
        for name in nusc.table_names:
            for count, record in enumerate(getattr(nusc, name), count + 1):  # noqa: B020
                if count % 64 == 0:  # Often enough to touch every page of the indexes.
                    nusc.get(name, record["token"])
        together.wait()  # Pages of a shared file count as private once the others have left.
        private = psutil.Process().memory_full_info().uss
        together.wait()
        reports.put((count, private, nusc.sample_data[0].get("written")))

    started = time.perf_counter()
    for _ in range(job.workers):
        context.Process(target=work, daemon=True).start()
    counts, private, written = zip(*(reports.get(timeout=1800) for _ in range(job.workers)))
    total = sum(len(getattr(nusc, name)) for name in nusc.table_names)
    if set(counts) != {total} or not all(written):
        raise SystemExit(f"Of {total:,} records the workers read {counts}; a write: {written}.")
    print(
        f"{job.workers} forked workers each read {total:,} records in "
        f"{time.perf_counter() - started:.0f} s, with at most {max(private) / 1e6:.0f} MB private."
    )


if __name__ == "__main__":
    main()
