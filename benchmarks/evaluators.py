"""Time the drop-in's detection evaluator, and a subclass's calls, beside nuscenes-devkit."""

from __future__ import annotations

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="a Python with nuscenes-devkit 1.2.0")
    parser.add_argument("--data", required=True, help="a data root")
    parser.add_argument("--results", required=True, help="a plain JSON result file for --data")
    parser.add_argument("--version", default="v1.0-trainval")
    parser.add_argument("--split", default="val", help="an official one")
    job = parser.parse_args()
    script = Path(__file__).with_name("evaluator_calls.py")
    with tempfile.TemporaryDirectory() as out:
        common = [job.results, job.data, job.version, job.split, out]
        timed([sys.executable, script, "roadtest", *common])  # Fills the caches.
        ours, peer = (
            json.loads(timed([python, script, side, *common]).output.splitlines()[-1])
            for python, side in ((sys.executable, "roadtest"), (job.peer_python, "devkit"))
        )
    print(f"{peer['boxes']:,} predicted boxes after the filters.\n")
    print("| | devkit, s | roadtest, wall s | CPU s | devkit / roadtest |\n|---|---|---|---|---|")
    for name, (wall_s, cpu_s) in ours["seconds"].items():
        peer_s = min(peer["seconds"][name])
        print(f"| {name} | {peer_s:.3g} | {wall_s:.3g} | {cpu_s:.3g} | {peer_s / wall_s:.1f}x |")
    gap = difference(ours["numbers"], peer["numbers"])
    print(f"\nLargest difference from the devkit's curves: {gap:.1e}")
    if not gap <= 1e-9:
        raise SystemExit("The numbers disagree.")


def difference(ours: object, theirs: object) -> float:
    if isinstance(theirs, dict):
        keys = set(theirs) - {"eval_time", "cfg", "meta"}
        return max(difference(ours[key], theirs[key]) for key in keys)
    both_absent = np.isnan(ours) & np.isnan(theirs)
    gap = np.where(both_absent, 0, np.abs(np.subtract(ours, theirs)))
    return float(np.nan_to_num(gap, nan=np.inf).max())


if __name__ == "__main__":
    main()
