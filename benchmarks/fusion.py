"""Time `roadtest fuse` on two result files, beside only reading both and writing the result.

Each baseline is a new process that reads every box of both files, and writes as many boxes as the
filter keeps. The fastest one is the measure.
"""

from __future__ import annotations

import argparse
import gc
import json
import sys
import tempfile
from pathlib import Path

import msgspec
import numpy as np
from measure import timed

from roadtest.formats.json_columns import without_nan
from roadtest.formats.nuscenes.result_box import ResultBox
from roadtest.formats.nuscenes.results import read_results, write_results

_CHECKED_SAMPLES = 100


class File(msgspec.Struct):
    meta: dict
    results: dict[str, list[ResultBox]]


def by_msgspec(lidar: Path, camera: Path, out: Path, share: float) -> None:
    """One typed decode of each file and one encode, on one core."""
    texts = (without_nan(path.read_bytes()) for path in (lidar, camera))
    file, other = (msgspec.json.decode(text, type=File) for text in texts)
    kept = {key: boxes[: round(share * len(boxes))] for key, boxes in file.results.items()}
    out.write_bytes(msgspec.json.encode(File({**other.meta, **file.meta}, kept)))


def by_roadtest(lidar: Path, camera: Path, out: Path, share: float) -> None:
    """roadtest's reader and writer on all cores, with no checks and no numba."""
    boxes, _ = (read_results(path).boxes for path in (lidar, camera))
    write_results(out, boxes.subset(np.arange(round(share * len(boxes)))), {}, None)


BASELINES = {"msgspec": by_msgspec, "roadtest": by_roadtest}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("lidar", type=Path)
    parser.add_argument("camera", type=Path)
    parser.add_argument("--repeats", type=int, default=3, help="the best time counts")
    parser.add_argument("--baseline", nargs=3, help=argparse.SUPPRESS)
    job = parser.parse_args()
    if job.baseline:
        gc.disable()
        name, out, share = job.baseline
        BASELINES[name](job.lidar, job.camera, Path(out), float(share))
        return
    with tempfile.TemporaryDirectory() as scratch:
        out, other = Path(scratch, "fused.json"), Path(scratch, "other.json")
        files = [job.lidar, job.camera]
        commands = {"fuse": [sys.executable, "-m", "roadtest", "fuse", *files, "--out", out]}
        summary = json.loads(timed([*commands["fuse"], "--json"]).output)
        before, after = np.sum(list(summary["boxes"].values()), axis=0)
        for name in BASELINES:
            line = [sys.executable, __file__, *files, "--baseline", name, other, after / before]
            commands[f"read and write, {name}"] = line
        rounds = [[timed(line) for line in commands.values()] for _ in range(job.repeats)]
        best = [min(runs, key=lambda run: run.wall_s) for runs in zip(*rounds)]
        print(f"{before:,} lidar, {after:,} kept; {summary['coverage']['camera_boxes']:,} camera")
        for name, run in zip(commands, best):
            print(f"{name:28}{run.wall_s:7.2f} s{run.cpu_s:8.2f} s of CPU")
        ratio = best[0].wall_s / min(run.wall_s for run in best[1:])
        print(f"Filtering takes {ratio:.2f} times the fastest baseline.")
        check(job.lidar, job.camera, out, summary["settings"]["radius_m"])


def check(lidar: Path, camera: Path, out: Path, radius_m: dict[str, float | None]) -> None:
    """Against the rule as plain loops."""
    sides = [read_results(path).boxes for path in (lidar, camera, out)]
    for sample in sides[0].samples[:: -(-len(sides[0].samples) // _CHECKED_SAMPLES)]:
        given, seen, fused = (
            [(own.classes[code], complex(x, y)) for code, (x, y, _) in zip(own.label, own.center_m)]
            for own in (side.select([sample]) for side in sides)
        )
        expected = [
            (name, place)
            for wanted, limit_m in radius_m.items()
            for name, place in given
            if name == wanted
            and (limit_m is None or any(n == name and abs(p - place) < limit_m for n, p in seen))
        ]
        if fused != expected:
            raise SystemExit(f"The boxes of {sample} differ.")
    print(f"Up to {_CHECKED_SAMPLES} samples were filtered again by plain loops, and agree.")


if __name__ == "__main__":
    main()
