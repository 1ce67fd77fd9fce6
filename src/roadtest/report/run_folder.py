"""The folder that a run leaves: the official files, a summary, every box, and the report."""

from __future__ import annotations

import contextlib
import dataclasses
import json
from collections.abc import Callable
from pathlib import Path

from roadtest.base.files import PathLike, replacing, writing
from roadtest.base.parallel import parallel_map
from roadtest.base.version import __version__
from roadtest.benchmarks.detection.run import DetectionRun

FORMAT = 1  # Of summary.json and items.parquet together.


def summary_text(run: DetectionRun) -> str:
    """summary.json. It is strict JSON: NaN and infinity are null."""
    summary = {
        "format": FORMAT,
        "roadtest": __version__,
        "task": "detection",
        "protocol": run.protocol.name,
        "config": run.protocol.config(),
        "coverage": run.coverage,
        "metrics": run.metrics,
        "findings": [dataclasses.asdict(finding) for finding in run.findings],
    }
    return json.dumps(json.loads(json.dumps(summary), parse_constant=lambda _: None), indent=2)


def save(run: DetectionRun, folder: PathLike) -> Path:
    """Write the run's files and return the report's path.

    Earlier files of the same names are replaced only once all of the new ones are complete.
    """
    from roadtest.report.html import detection_page

    def text(make: Callable[[], str]) -> Callable[[Path], object]:
        return lambda path: path.write_text(make(), encoding="utf-8", errors="replace")

    writers = {
        "items.parquet": lambda path: _write_items(run, path),
        "metrics_summary.json": text(lambda: json.dumps(run.official_summary(), indent=2)),
        "metrics_details.json": text(lambda: json.dumps(run.official_details(), indent=2)),
        "summary.json": text(lambda: summary_text(run) + "\n"),
        "report.html": text(lambda: detection_page(run)),
    }
    folder = Path(folder).expanduser()
    with writing(folder), contextlib.ExitStack() as stack:
        staged = {name: stack.enter_context(replacing(folder / name)) for name in writers}
        list(
            parallel_map(lambda name: writers[name](staged[name]), writers, run.evaluation.workers)
        )
    return folder / "report.html"


def _write_items(run: DetectionRun, path: Path) -> None:
    import polars as pl

    try:
        run.items().write_parquet(path, compression="snappy", statistics=False)
    except pl.exceptions.ComputeError as error:  # How polars reports a full disk.
        raise OSError(str(error)) from None
