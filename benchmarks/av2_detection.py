"""Time Argoverse 2 detection beside av2 0.3.6, and check that the numbers agree.

The detections are generated from the annotations of the given logs, which are repeated as needed.
"""

from __future__ import annotations

import argparse
import itertools
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measure import largest_child_bytes, timed

from roadtest.benchmarks.av2_detection.run import COLUMNS

VAL_LOGS = 150


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="a Python with av2 0.3.6")
    parser.add_argument("--data", type=Path, required=True, help="a folder of sensor logs")
    parser.add_argument("--logs", type=int, default=12, help="scored by both; av2 is slow")
    parser.add_argument("--seed", type=int, default=1)
    job = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print(f"{'s':26}{'av2':>8}{'roadtest':>10}{'ratio':>8}{'CPU, av2':>10}{'CPU':>7}{'gap':>9}")
        small = write_case(job.data, Path(scratch, "small"), job.logs, job.seed)
        timed(ours(*small, "av2"))  # Compiles the kernels, if need be.
        whole = write_case(job.data, Path(scratch, "whole"), VAL_LOGS, job.seed)
        for protocol in ("av2", "av2-no-roi"):
            config = json.dumps({"eval_only_roi_instances": protocol == "av2"})
            tool = Path(__file__).with_name("av2_tool.py")
            peer = timed([job.peer_python, tool, *small, "--config", config])
            own, large = (timed(ours(*case, protocol)) for case in (small, whole))
            gap = largest_gap(json.loads(own.output), json.loads(peer.output))
            print(
                f"{f'{protocol}, {job.logs} logs':26}{peer.wall_s:8.1f}{own.wall_s:10.2f}"
                f"{peer.wall_s / own.wall_s:7.0f}x{peer.cpu_s:10.1f}{own.cpu_s:7.1f}{gap:9.0e}"
            )
            print(
                f"{f'{protocol}, {VAL_LOGS} logs':26}{'':8}{large.wall_s:10.2f}{large.cpu_s:25.1f}"
            )
            if not gap < 1e-9:
                raise SystemExit("The numbers differ.")
    boxes = json.loads(large.output)["coverage"]["predicted"]["boxes"]
    print(f"{VAL_LOGS} logs have {boxes:,} detections. Peak: {largest_child_bytes() / 1e9:.1f} GB.")
    print("roadtest's times include the hierarchy, which av2's do not.")


def ours(results: Path, split: Path, protocol: str) -> list[object]:
    command = [sys.executable, "-m", "roadtest", "score", "detection", results, "--json"]
    return [*command, "--data", split, "--protocol", protocol]


def largest_gap(summary: dict, expected: dict) -> float:
    counts = [summary["coverage"][side]["kept"] - n for side, n in expected["kept"].items()]
    gaps = [
        summary["metrics"][f"{name}/{key}"] - row[title]
        for name, row in expected["classes"].items()
        for key, title in COLUMNS.items()
    ]
    return float(np.abs([*counts, *gaps]).max())


def write_case(data: Path, folder: Path, count: int, seed: int) -> tuple[Path, Path]:
    sources = sorted(path.parent for path in data.absolute().glob("*/annotations.feather"))
    (folder / "val").mkdir(parents=True)
    random, tables = np.random.default_rng(seed), []
    for index, source in zip(range(count), itertools.cycle(sources)):
        log = folder / "val" / f"{index:08d}{source.name[8:]}"
        log.symlink_to(source)
        truth = pl.read_ipc((log / "annotations.feather").read_bytes())
        tables.append(detections(truth, random).with_columns(log_id=pl.lit(log.name)))
    pl.concat(tables).write_ipc(
        folder / "detections.feather", compression="lz4", compat_level=pl.CompatLevel.oldest()
    )
    return folder / "detections.feather", folder / "val"


def detections(truth: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """Three for each annotation, most of them poor or of another class."""
    count = 3 * len(truth)
    boxes = truth[np.sort(random.integers(0, len(truth), count))]
    spread_m = random.choice([0.15, 0.6, 3, 15], count)
    yaw_rad = 2 * np.arctan2(boxes["qz"], boxes["qw"]).to_numpy() + random.normal(0, 0.3, count)
    source = np.where(random.random(count) < 0.3, random.permutation(count), np.arange(count))
    return boxes.drop("track_uuid", "num_interior_pts").with_columns(
        *(pl.col(name) + random.normal(0, spread_m) for name in ("tx_m", "ty_m")),
        *(
            pl.col(f"{n}_m") * random.lognormal(0, 0.1, count)
            for n in ("length", "width", "height")
        ),
        tz_m=pl.col("tz_m") + random.normal(0, 0.2, count),
        qw=np.cos(yaw_rad / 2),
        qz=np.sin(yaw_rad / 2),
        category=boxes["category"].gather(source),
        score=random.random(count) ** (1 + spread_m),
    )


if __name__ == "__main__":
    main()
