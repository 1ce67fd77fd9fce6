"""Time HetroD to ScenarioNet beside the authors' converter, and check that the scenarios agree."""

from __future__ import annotations

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import Measure, timed

from roadtest.formats.tracks.recordings import open_recordings

_TOLERANCE = 1e-3
_RUNS = {
    "scenarionet, the authors' windows": ["--to", "scenarionet", "--windows", "authors"],
    "scenarionet": ["--to", "scenarionet"],
    "scenarionet, --mine 100": ["--to", "scenarionet", "--mine", "100"],
    "waymo": ["--to", "waymo"],
    "gpudrive": ["--to", "gpudrive"],
    "interaction": ["--to", "interaction"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="has metadrive-simulator and utm")
    parser.add_argument("--peer", type=Path, required=True, help="HCIS-Lab/DroneTrafficTools")
    parser.add_argument("--data", type=Path, required=True, help="a dataset in HetroD's layout")
    job = parser.parse_args()
    script = job.peer / "scenarionet-converter/hetrod_scene.py"
    with tempfile.TemporaryDirectory() as scratch:
        theirs, out = Path(scratch, "theirs"), Path(scratch, "ours")
        peer = timed([job.peer_python, script, "--root_dir", job.data, "--output_dir", theirs])
        print(f"{'whole command':36}{'wall s':>8}{'CPU s':>8}{'ratio':>8}{'of CPU':>8}")
        print(line("the authors' converter", peer, peer))
        for name, options in _RUNS.items():
            runs = []
            for _ in range(3 if "scenarionet" in options else 1):  # The first may compile kernels.
                shutil.rmtree(out, ignore_errors=True)
                command = [sys.executable, "-m", "roadtest", "convert", job.data, "--out", out]
                runs.append(timed([*command, *options]))
            middle = sorted(runs, key=lambda run: run.wall_s)[len(runs) // 2]
            print(line(name, middle, peer if "scenarionet" in options else None), flush=True)
            if "authors" in options:
                count, worst = compare(out, theirs)
    print(f"{count} scenarios have the same tracks and ego, and states within {worst:.1e}.")
    if not worst <= _TOLERANCE:
        raise SystemExit("They differ.")


def compare(ours: Path, theirs: Path) -> tuple[int, float]:
    found, worst = {scenario.name: scenario for scenario in open_recordings(ours)}, 0.0
    count = len(found)
    for expected in open_recordings(theirs):
        own = found.pop(expected.name)
        rows = [own.ids.index(name) for name in expected.ids]
        if len(rows) != len(own.ids) or rows[expected.ego_track] != own.ego_track:
            raise SystemExit(f"{own.name} has other tracks, or another ego.")
        for name in ("position_m", "velocity_mps", "yaw_rad"):
            values = (one.dense(getattr(one, name), 1e6) for one in (own, expected))
            gap = np.abs(next(values)[:, rows] - next(values))
            worst = max(worst, np.minimum(gap, np.abs(gap - 2 * np.pi * (name == "yaw_rad"))).max())
    if found:
        raise SystemExit(f"The authors' converter did not write {sorted(found)}.")
    return count, worst


def line(name: str, own: Measure, peer: Measure | None) -> str:
    ratios = f"{peer.wall_s / own.wall_s:7.1f}x{peer.cpu_s / own.cpu_s:7.1f}x" if peer else ""
    return f"{name:36}{own.wall_s:8.2f}{own.cpu_s:8.2f}{ratios}"


if __name__ == "__main__":
    main()
