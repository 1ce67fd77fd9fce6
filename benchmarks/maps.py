"""Time the Map API beside nuscenes-devkit's on one map, and check that the answers agree."""

from __future__ import annotations

import argparse
import json
import os
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from measure import timed

from roadtest.formats.nuscenes.map_expansion import open_map
from roadtest.model.road_map import Layer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="a Python with nuscenes-devkit 1.2.0")
    parser.add_argument("--data", type=Path, required=True, help="a data root with maps/expansion")
    parser.add_argument("--location", default="boston-seaport")
    parser.add_argument("--places", type=int, default=30, help="each is asked about once")
    job = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = str(Path(scratch, "places"))
        places = json.dumps(places_on_lanes(job))
        os.environ["XDG_CACHE_HOME"] = str(Path(scratch, "timed"))

        def run(python: str, package: str) -> Any:
            script = Path(__file__).with_name("map_calls.py")
            return json.loads(
                timed([python, script, package, job.data, job.location, places]).output
            )

        peer = run(job.peer_python, "nuscenes")
        cold, ours = (run(sys.executable, "roadtest.compat.nuscenes") for _ in range(2))
    print(f"{'ms':24}{'devkit':>10}{'roadtest':>10}{'ratio':>10}{'first call':>12}{'agree':>8}")
    print(line("open, empty cache", peer["open_s"], cold["open_s"]))
    print(line("open", peer["open_s"], ours["open_s"]))
    differences = 0
    for name, theirs in peer["calls"].items():
        mine = ours["calls"][name]
        pairs = [pair for pair in zip(theirs["answers"], mine["answers"]) if pair[0] is not None]
        same = sum(expected == found for expected, found in pairs)
        differences += len(pairs) - same
        medians_s = (statistics.median(side["seconds"]) for side in (theirs, mine))
        print(
            f"{line(name, *medians_s)}{mine['seconds'][0] * 1e3:12.1f}{f'{same}/{len(pairs)}':>8}"
        )
    if differences:
        raise SystemExit(f"{differences} answers differ.")


def places_on_lanes(job: argparse.Namespace) -> list[list[float]]:
    """x, y and an angle in degrees."""
    road_map, random = open_map(job.data, job.location), np.random.default_rng(0)
    lines = road_map.center_lines.take(np.flatnonzero(road_map.layer == Layer.LANE))
    points_m = random.choice(lines.points_m, job.places) + random.normal(0, 0.3, (job.places, 2))
    return np.column_stack([points_m, random.uniform(-180, 180, job.places)]).tolist()


def line(name: str, peer_s: float, own_s: float) -> str:
    return f"{name:24}{peer_s * 1e3:10.1f}{own_s * 1e3:10.3f}{peer_s / own_s:9,.1f}x"


if __name__ == "__main__":
    main()
