"""The folder that a run leaves: the official files, a summary, every item, and the report."""

from __future__ import annotations

import dataclasses
import functools
import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from roadtest.analysis.explanation import RunExplanation
from roadtest.analysis.scenes import SCENES, scene_table
from roadtest.analysis.stored import FORMAT
from roadtest.base.files import PathLike, replacing_all, user_path, writing
from roadtest.base.parallel import parallel_map
from roadtest.base.version import __version__
from roadtest.benchmarks.run import Run, kind_of
from roadtest.formats.strict_json import strict
from roadtest.report.tasks import presenter

if TYPE_CHECKING:
    import polars as pl

    from roadtest.report.html import Section


def summary_text(run: Run, explained: RunExplanation | None = None) -> str:
    """summary.json. It is strict JSON: NaN and infinity are null."""
    summary = {
        "format": FORMAT,
        "roadtest": __version__,
        "task": run.task,
        "kind": kind_of(run),
        "protocol": run.protocol.name,
        "config": run.config(),
        "inputs": getattr(run, "inputs", {}),
        "coverage": run.coverage,
        "metrics": run.metrics,
        "findings": [dataclasses.asdict(finding) for finding in run.findings],
        **(explained.summary() if explained else {}),
    }
    for part in ("inputs", "coverage", "findings"):  # Names elsewhere must match the tables'.
        summary[part] = json.loads(_without_home(json.dumps(strict(summary[part]))))
    return json.dumps(strict(summary), indent=2)


def save(
    run: Run,
    folder: PathLike,
    *,
    beside: Sequence[Run | Section] = (),
    explained: RunExplanation | None = None,
) -> Path:
    """Write the run's files and return the report's path.

    Earlier files of the same names are replaced only once all of the new ones are complete. The
    report also shows the runs of other tasks that are given as `beside`. What `explain` gave for
    the run is added to its summary and its report.
    """
    from roadtest.report.html import page, section_of

    def text(make: Callable[[], str]) -> Callable[[Path], object]:
        return lambda path: path.write_text(make(), encoding="utf-8", errors="replace")

    items = getattr(run, "scan_items", run.items)()  # They need not fit in memory.
    tables = {"items.parquet": items, **getattr(run, "tables", dict)()}
    if errors := getattr(presenter(run), "errors", None):  # Those of the worst frames, for `view`.
        tables["errors.parquet"] = errors(run, items)
    if (scenes := scene_table(run, lambda: items["scene"])) is not None:
        tables[SCENES] = scenes
    writers = {
        # polars locks a table while it is written, and the report reads the items meanwhile.
        **{name: functools.partial(_write_table, table.clone()) for name, table in tables.items()},
        **{name: text(content.__str__) for name, content in run.official_files().items()},
        "summary.json": text(lambda: summary_text(run, explained) + "\n"),
        "report.html": text(lambda: page([section_of(run, items, explained), *beside])),
    }
    folder = user_path(folder)
    with writing(folder), replacing_all([folder / name for name in writers]) as partials:
        staged = dict(zip(writers, partials))
        list(parallel_map(lambda name: writers[name](staged[name]), writers, run.workers))
    if SCENES not in tables:
        with writing(folder):
            (folder / SCENES).unlink(missing_ok=True)  # An earlier run's would pass for its own.
    return folder / "report.html"


def _without_home(text: str) -> str:
    """Run folders are shared, and a home folder's path names its user. `user_path` undoes this."""
    home = user_path("~")
    if not home.name:
        return text
    return re.sub(rf"""(?<=[\s'"(]){re.escape(json.dumps(str(home))[1:-1])}(?=[/\\"])""", "~", text)


def _write_table(table: pl.DataFrame | pl.LazyFrame, path: Path) -> None:
    import polars as pl

    try:
        if isinstance(table, pl.LazyFrame):
            table.sink_parquet(path, compression="snappy", statistics=False)
        else:
            table.write_parquet(path, compression="snappy", statistics=False)
    except pl.exceptions.ComputeError as error:  # How polars reports a full disk.
        raise OSError(str(error)) from None
