"""The official tools for recordings, run by their own Python for `table.py`."""

import json
import sys
import time
from pathlib import Path

import numpy as np


def lxd_io(data: str) -> dict[str, float]:
    import loguru
    from lxd_io.recording import Recording

    loguru.logger.remove()
    tables = ("recordingMeta", "tracksMeta", "tracks", "tracks")
    files = [next(Path(data).rglob(f"00_{table}.csv")) for table in tables]
    started = time.perf_counter()
    recording = Recording(0, *files)
    tracks = [recording.get_track(id) for id in recording.track_ids]
    east_m = np.concatenate([track.get_data("xCenter") for track in tracks])
    return {"work_s": time.perf_counter() - started, "score": float(east_m.mean())}


def ttc(source: str, pairs: str) -> dict[str, float]:
    """It is given a ready table of pairs, in pieces, on which it is quickest."""
    import pandas as pd

    sys.path.insert(0, source)
    import TwoDimSSM

    table = pd.DataFrame(dict(np.load(pairs)))
    pieces = [table[first : first + 50_000].copy() for first in range(0, len(table), 50_000)]
    started = time.perf_counter()
    ttc_s = np.concatenate([TwoDimSSM.TTC(piece, "values") for piece in pieces])
    return {"work_s": time.perf_counter() - started, "score": int((ttc_s[ttc_s > 0] < 2).sum())}


def hetrod(source: str, data: str, out: str) -> dict[str, float]:
    """Its map does not grow with a recording, so that is read first. Its workers inherit it."""
    import pandas as pd

    sys.path.insert(0, f"{source}/scenarionet-converter")
    import hetrod_scene

    about = pd.read_csv(next(Path(data).rglob("00_recordingMeta.csv"))).iloc[0]
    place = int(about.locationId), next(Path(data).rglob("*.osm"))
    hetrod_scene.get_osm_map_for_location(*place, about.xUtmOrigin, about.yUtmOrigin)
    sys.argv[1:], started = ["--root_dir", data, "--output_dir", out], time.perf_counter()
    hetrod_scene.main()
    return {"work_s": time.perf_counter() - started, "score": len([*Path(out).rglob("sd_*.pkl")])}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
