"""Time preparing NAVSIM's scenes from raw logs beside its metric caching, on one core."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
from measure import timed

import roadtest
from roadtest.base.cache import cache_folder
from roadtest.formats import nuplan_map
from roadtest.formats.navsim import logs

TOLERANCE_M = 1e-4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="a Python that can import navsim 2")
    parser.add_argument("--data", type=Path, required=True, help="holds navsim_logs/test and maps")
    parser.add_argument("--repeats", type=int, default=5)
    job = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ["XDG_CACHE_HOME"] = str(Path(name) / "cache")
        if Path(name) not in cache_folder().parents:
            parser.error("this platform ignores XDG_CACHE_HOME, so the cache cannot be kept apart")
        split, root = Path(name) / "all.yaml", job.data.resolve()
        split.write_text("scene_filter: {num_future_frames: 8, frame_interval: 1}")

        def prepare() -> tuple[float, dict[str, np.ndarray]]:
            """From nothing but compiled kernels: logs and maps are read, and scenes saved."""
            for folder in ("scenes", "logs", "maps"):
                shutil.rmtree(cache_folder() / folder, ignore_errors=True)
            nuplan_map._open_map.cache_clear()
            logs._held_log.cache_clear()
            started_s = time.process_time()
            scenes = roadtest.open_logs(root, split=split, workers=1)
            plans = {token: scenes[token].reference.pose[:, :2] for token in scenes}
            return time.process_time() - started_s, plans

        _, plans = prepare()
        ours_s = statistics.median(prepare()[0] for _ in range(job.repeats)) / len(plans)
        script = Path(__file__).with_name("navsim_caching.py")
        places = root / "navsim_logs" / "test", root / "maps", Path(name) / "official"
        peer = json.loads(timed([job.peer_python, script, *places, *plans]).output.splitlines()[-1])
    peer_s, gap_m = (
        peer["cpu_s"] / len(plans),
        np.abs(np.subtract(peer["plans"], [*plans.values()])),
    )
    print(f"{len(plans)} scenes. CPU time a scene: NAVSIM {peer_s:.2f} s, ", end="")
    print(f"roadtest {1000 * ours_s:.1f} ms, {peer_s / ours_s:.0f}x")
    print(f"PDM-Closed's plans differ by at most {gap_m.max():.1e} m")
    if gap_m.max() > TOLERANCE_M:
        raise SystemExit("They do not agree.")


if __name__ == "__main__":
    main()
