"""Time nuScenes' prediction score at val size beside nuscenes-devkit's, and check that they agree.

python benchmarks/forecast.py --peer-python PATH --data DATA

DATA holds v1.0-trainval, real or generated. Its tables are linked into a scratch folder, where the
targets, four maps of the real sizes and the forecasts are generated. Opening the tables takes the
devkit about a minute and 8 GB. Both sides run on one core.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from features.forecasts import TOOLS
from measure import peak_bytes, timed

import roadtest
from roadtest.formats.forecasts import from_arrays, write_nuscenes
from roadtest.formats.nuscenes import prediction
from roadtest.formats.nuscenes.map_expansion import PLACES
from roadtest.formats.nuscenes.map_tables import AREA_TABLES, LINE_TABLES
from roadtest.formats.nuscenes.prediction import TABLE
from roadtest.synth.forecasts import made_up_modes

VERSION = "v1.0-trainval"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer-python", help="a Python with nuscenes-devkit 1.2.0")
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--targets", type=int, default=9041)
    parser.add_argument("--modes", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    job = parser.parse_args()
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        root, results = Path(scratch, "data"), Path(scratch, "results.json")
        arrays = generate(job, root)
        write_nuscenes(results, from_arrays([arrays]))
        os.environ.setdefault("NUMBA_CACHE_DIR", str(Path(scratch, "kernels")))
        ours = [Path(sys.executable).with_name("roadtest"), "score", "forecast", results]
        ours += ["--data", root, "--workers", 1]
        timed(ours)  # Compiles.
        os.environ["XDG_CACHE_HOME"] = str(Path(scratch, "cache"))
        spent = {
            "first run, indexing tables and maps": timed(ours).cpu_s,
            "the command": min(timed(ours).cpu_s for _ in range(2)),
            "the command, with a report": timed([*ours, "--out", Path(scratch, "run")]).cpu_s,
        }
        os.environ["XDG_CACHE_HOME"] = str(Path(scratch, "another cache"))
        first_mb, later_mb = (peak_bytes(ours) / 1e6 for _ in range(2))
        for _ in range(2):
            started = time.process_time()
            run = roadtest.score_forecast(arrays, root, workers=1)
            spent["arrays, in a running process"] = time.process_time() - started
        found = json.loads(Path(scratch, "run", "results_metrics.json").read_text())
        peer = job.peer_python and timed([job.peer_python, TOOLS, "devkit", results, root])
    print(f"{run.coverage['targets']:,} generated targets of {job.modes} modes, seed {job.seed}")
    for name, cpu_s in spent.items():
        print(f"{name:38}{cpu_s:7.2f} CPU s" + (f"{peer.cpu_s / cpu_s:7.1f}x" if peer else ""))
    print(f"peak memory of the command: {later_mb:,.0f} MB, and {first_mb:,.0f} on the first run")
    if peer:
        theirs = json.loads(peer.output.splitlines()[-1])
        expected, (tables_s, maps_s, scoring_s) = theirs["metrics"], theirs["parts_s"]
        print(f"devkit: {peer.cpu_s:.1f} CPU s, of which tables {tables_s:.1f}, maps", end=" ")
        print(f"{maps_s:.1f} and scoring {scoring_s:.1f}")
        both = found, json.loads(*run.official_files().values())
        apart = max(
            np.abs(np.subtract(own[key]["RowMean"], values["RowMean"])).max()
            for own in both
            for key, values in expected.items()
        )
        print(
            f"off-road rate {found['OffRoadRate']['RowMean'][0]:.6f}; figures differ by {apart:.1g}"
        )
        if not apart < 1e-9:
            raise SystemExit("The results differ.")


def generate(job: argparse.Namespace, root: Path) -> dict[str, Any]:
    """Moving vehicles of val are the targets, and the roads are where they drive."""
    (root / "maps" / "expansion").mkdir(parents=True)
    for path in [job.data / VERSION, *job.data.glob("maps/*.png")]:
        (root / path.relative_to(job.data)).symlink_to(path.resolve())
    store, random = roadtest.open(root), np.random.default_rng(job.seed)
    store.prepare(prediction.NEEDS)
    names, place_m = (
        np.array(store.texts("scene", "name")),
        store.column(TABLE, "translation")[:, :2],
    )
    scene = store.column("sample", "scene_token")[store.column(TABLE, "sample_token")]
    location = np.array(store.texts("log", "location", store.column("scene", "log_token")))
    rows = np.flatnonzero(np.isin(names, prediction.challenge_scenes("val"))[scene])
    future = prediction.follow(store, rows, "next", 12, 6.0)
    size_m = np.array([PLACES[name][2:] for name in location])[scene[rows]]
    kept = (future >= 0).all(axis=1) & (place_m[rows] < size_m - 100).all(axis=1)
    kept &= np.linalg.norm(place_m[future[:, -1]] - place_m[rows], axis=1) > 15
    chosen = np.sort(random.choice(np.flatnonzero(kept), job.targets, replace=False))
    rows, future_m = rows[chosen], place_m[future[chosen]]
    for name, (*_, width_m, height_m) in PLACES.items():
        paths = shapely.linestrings(future_m[location[scene[rows]] == name][::3])
        roads = shapely.simplify(shapely.union_all(shapely.buffer(paths, 6, quad_segs=2)), 0.05)
        content = expansion(shapely.get_parts(roads)) | {"canvas_edge": [width_m, height_m]}
        (root / "maps" / "expansion" / f"{name}.json").write_text(json.dumps(content))
    samples, instances = (
        store.texts(table, "token", store.column(TABLE, f"{table}_token")[rows])
        for table in ("sample", "instance")
    )
    listed: dict[str, list[str]] = {}
    for name, sample, instance in zip(names[scene[rows]].tolist(), samples, instances):
        listed.setdefault(name, []).append(f"{instance}_{sample}")
    prediction.targets_path(root).parent.mkdir()
    prediction.targets_path(root).write_text(json.dumps(listed))
    modes_m, probability = made_up_modes(place_m[rows], future_m, job.modes, random)
    return {
        "sample": samples,
        "instance": instances,
        "prediction": modes_m,
        "probabilities": probability,
    }


def expansion(polygons: Any) -> dict[str, Any]:
    """With no layer but the drivable area, which spares the devkit some parsing."""
    nodes: list[dict[str, Any]] = []

    def ring(line: Any) -> list[str]:
        first = len(nodes)
        nodes.extend(
            {"token": f"n{first + at}", "x": x, "y": y}
            for at, (x, y) in enumerate(line.coords[:-1])
        )
        return [node["token"] for node in nodes[first:]]

    records = [
        {
            "token": f"p{at}",
            "exterior_node_tokens": ring(polygon.exterior),
            "holes": [{"node_tokens": ring(hole)} for hole in polygon.interiors],
        }
        for at, polygon in enumerate(polygons)
    ]
    return {
        **{table: [] for table in ("line", *AREA_TABLES, *LINE_TABLES)},
        "version": "1.3",
        "node": nodes,
        "polygon": records,
        "drivable_area": [{"token": "d", "polygon_tokens": [each["token"] for each in records]}],
        "connectivity": {},
        "arcline_path_3": {},
    }


if __name__ == "__main__":
    main()
