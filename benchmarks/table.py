"""One speed table: every feature, through every interface, on inputs of three sizes.

The official tool runs on the small input. Its time for the usual one is scaled from that, unless
`--whole` names the feature.
Memory is the peak of the largest process, and at least the 0.07 GB of this one, which Linux hands
down.
"""

from __future__ import annotations

import argparse
import importlib
import json
import math
import multiprocessing
import os
import pkgutil
import resource
import shutil
import statistics
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

import features
from features.feature import Amount, Feature, Size
from measure import timed

SIZES: tuple[Size, ...] = get_args(Size)
COMMAND, FIRST_RUN = "command", ", first run"


@dataclass(frozen=True)
class Cell:
    wall_s: float
    peak_bytes: int
    score: float | None


@dataclass
class Rows:
    """All that was measured of one feature."""

    amounts: dict[Size, Amount] = field(default_factory=dict)
    cells: dict[str, dict[Size, Cell]] = field(default_factory=dict)
    official: dict[Size, dict[str, float]] = field(default_factory=dict)


def all_features() -> dict[str, Feature]:
    names = [module.name for module in pkgutil.iter_modules(features.__path__)]
    modules = [importlib.import_module(f"features.{name}") for name in names]
    return {each.name: each for module in modules for each in getattr(module, "FEATURES", ())}


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """So that nothing is remembered from another cell, and the peak of memory is this one's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def write(name: str, folder: Path, size: Size, seed: int) -> Amount:
    folder.mkdir()
    return all_features()[name].write(folder, size, seed)


def run_once(feature: Feature, interface: str, folder: Path) -> tuple[float, float | None]:
    shutil.rmtree(folder / "out", ignore_errors=True)
    if interface != COMMAND:
        call = feature.calls[interface](folder)
        started = time.perf_counter()
        score = call()
        return time.perf_counter() - started, score
    assert feature.command
    roadtest = [sys.executable, "-m", "roadtest", *feature.command(folder)]
    if not feature.metric:
        return timed(roadtest).wall_s, None
    done = timed([*roadtest, "--json"])
    return done.wall_s, json.loads(done.output)["metrics"][feature.metric]


def measure(name: str, row: str, folder: Path, warm_up: Path | None, repeats: int) -> Cell:
    feature, interface = all_features()[name], row.removesuffix(FIRST_RUN)
    if warm_up:
        os.environ["XDG_CACHE_HOME"] = f"{warm_up}-cache"
        run_once(feature, interface, warm_up)
    os.environ["XDG_CACHE_HOME"] = cache = f"{folder}-cache"
    runs = []
    for _ in range(repeats):
        if row != interface:
            shutil.rmtree(cache, ignore_errors=True)
        runs.append(run_once(feature, interface, folder))
    users = [resource.RUSAGE_CHILDREN] + [resource.RUSAGE_SELF] * (interface != COMMAND)
    peak_kb = max(resource.getrusage(user).ru_maxrss for user in users)
    return Cell(statistics.median(wall_s for wall_s, _ in runs), peak_kb * 1024, runs[0][1])


def run_official(feature: Feature, folder: Path, peers: Mapping[str, str]) -> dict[str, float]:
    shutil.rmtree(folder / "out", ignore_errors=True)
    try:
        command = feature.official(folder, peers) if feature.official else None
    except KeyError as peer:
        print(f"{feature.name}: no --peer {peer}", file=sys.stderr)
        command = None
    if command is None:
        return {}
    done = timed(command)
    return {"wall_s": done.wall_s, **json.loads(done.output.splitlines()[-1])}


def measure_feature(
    feature: Feature, rows: Rows, size: Size, scratch: Path, options: argparse.Namespace
) -> None:
    interfaces = [COMMAND] * bool(feature.command) + list(feature.calls)
    scores = {}
    for row in [interfaces[0] + FIRST_RUN] * feature.cached + interfaces:
        # Another input compiles the kernels, and in Python pays for the imports.
        compiled = row.startswith(COMMAND) and rows.cells
        warm_up = None if compiled else scratch / "warm-up"
        repeats = 3 if size == "small" else 1
        cell = in_new_process(measure, feature.name, row, scratch / size, warm_up, repeats)
        print(f"{feature.name}, {size}, {row}: {cell}", file=sys.stderr)
        rows.cells.setdefault(row, {})[size] = cell
        scores[row] = cell.score
    if size == "small" or (size == "usual" and feature.name in options.whole):
        peers = dict(peer.split("=", 1) for peer in options.peer)
        if official := run_official(feature, scratch / size, peers):
            print(f"{feature.name}, {size}, official: {official}", file=sys.stderr)
            rows.official[size], scores["official"] = official, official.get("score")
    known = [score for score in scores.values() if score is not None]
    if not all(math.isclose(score, known[0], abs_tol=feature.tolerance) for score in known):
        raise ValueError(f"{feature.name}, {size}: the figures differ: {scores}")


def official_s(feature: Feature, rows: Rows, row: str, size: Size) -> float | None:
    """A command is set against the whole tool, and a call against the tool's work alone."""
    ran: Size = size if size in rows.official else "small"
    units, official = rows.amounts[size].units, rows.official.get(ran)
    if not official:
        # A stored time has no start-up, which is most of a small command.
        unfair = row.startswith(COMMAND) and size == "small"
        return None if unfair or not feature.stored_s else feature.stored_s * units
    work_s = official["work_s"]
    start_s = official["wall_s"] - work_s if row.startswith(COMMAND) else 0
    if row == "arrays":
        work_s = official.get("arrays_s", work_s)
    return start_s + work_s * units / rows.amounts[ran].units


def figure(value: float | None) -> str:
    if value is None:
        return ""
    return f"{float(f'{value:.2g}'):,.0f}" if value >= 10 else f"{value:.2g}"


def lines_of(feature: Feature, rows: Rows) -> list[list[str]]:
    lines = []
    mark = "*" if feature.stored_s and not rows.official else ""
    for row, cells in rows.cells.items():
        line = ["" if lines else feature.name, row]
        line += [figure(cells[size].wall_s) if size in cells else "" for size in SIZES]
        line += [
            figure(cells[size].peak_bytes / 1e9) if size in cells else "" for size in SIZES[1:]
        ]
        for size in SIZES[:2]:
            theirs = official_s(feature, rows, row, size) if size in cells else None
            line.append(figure(theirs / cells[size].wall_s) + mark if theirs else "")
        lines.append(line)
    return lines


def print_table(head: Sequence[str], lines: Sequence[Sequence[str]]) -> None:
    for line in [head, ["---"] * len(head), *lines]:
        print("|", " | ".join(line), "|")
    print()


def print_tables(chosen: Mapping[str, Feature], measured: Mapping[str, Rows]) -> None:
    head = ["Feature", "Interface", *[f"{size}, s" for size in SIZES]]
    head += [f"{size}, GB" for size in SIZES[1:]] + [f"times faster, {size}" for size in SIZES[:2]]
    print_table(head, [line for name in chosen for line in lines_of(chosen[name], measured[name])])
    inputs = [
        [name, *[rows.amounts[size].text if size in rows.amounts else "" for size in SIZES[:2]]]
        for name, rows in measured.items()
    ]
    print_table(["Feature", *SIZES[:2]], inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of features' names; all by default")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=VALUE")
    parser.add_argument("--whole", nargs="+", default=[], metavar="FEATURE")
    parser.add_argument("--kernels", type=Path, help="a folder that keeps compiled kernels")
    options = parser.parse_args()
    chosen = {
        name: feature
        for name, feature in all_features().items()
        if not options.names or any(part in name for part in options.names)
    }
    measured, failed = {name: Rows() for name in chosen}, False
    with tempfile.TemporaryDirectory() as temporary:
        os.environ["NUMBA_CACHE_DIR"] = str(options.kernels or Path(temporary, "kernels"))
        scratch = Path(temporary, "inputs")
        for writer in dict.fromkeys(feature.write for feature in chosen.values()):
            names = [name for name, feature in chosen.items() if feature.write is writer]
            scratch.mkdir()
            os.environ["XDG_CACHE_HOME"] = str(scratch / "writer-cache")
            try:
                in_new_process(write, names[0], scratch / "warm-up", "small", options.seed + 1)
                for size in [size for size in SIZES if size in options.sizes]:
                    amount = in_new_process(write, names[0], scratch / size, size, options.seed)
                    for name in names:
                        measured[name].amounts[size] = amount
                        measure_feature(chosen[name], measured[name], size, scratch, options)
                    shutil.rmtree(scratch / size)
            except (Exception, SystemExit):  # The other features' rows are still worth having.
                traceback.print_exc()
                failed = True
            shutil.rmtree(scratch)
    print_tables(chosen, measured)
    sys.exit(failed)


if __name__ == "__main__":
    main()
