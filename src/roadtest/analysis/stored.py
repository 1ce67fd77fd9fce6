"""A run folder, opened again."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Optional, Union

import msgspec

from roadtest.base.errors import InputError, first_line
from roadtest.base.files import PathLike, read_small_text, reading, user_path
from roadtest.benchmarks.run import Run
from roadtest.model.finding import Finding

if TYPE_CHECKING:
    import polars as pl

FORMAT = 1  # Of summary.json and the tables beside it, together.


class _Version(msgspec.Struct):
    format: int


class _Summary(msgspec.Struct):
    task: str
    kind: str
    protocol: str
    config: dict[str, Any]
    coverage: dict[str, Any]
    metrics: dict[str, Optional[float]]  # noqa: UP045 - msgspec evaluates it.
    findings: list[dict[str, Any]]
    inputs: dict[str, str] = {}


class Named(NamedTuple):
    name: str


@dataclass(frozen=True, eq=False, repr=False)
class StoredRun:
    """It offers what the run did when it was saved, as far as the folder holds it."""

    folder: Path
    task: str
    page: str
    protocol: Named
    stored_config: dict[str, Any]
    coverage: dict[str, Any]
    metrics: dict[str, float]
    findings: list[Finding]
    inputs: dict[str, str]
    workers: int | None = None

    def __repr__(self) -> str:
        return f"<StoredRun: {self.task}, {self.protocol.name}, in {self.folder}>"

    def config(self) -> dict[str, Any]:
        return self.stored_config

    def items(self) -> pl.DataFrame:
        return self.table("items.parquet")

    def official_files(self) -> dict[str, str]:
        return {}

    def table(self, name: str) -> pl.DataFrame:
        import polars as pl

        path = self.folder / name
        try:
            with reading(path), path.open("rb") as file:
                return pl.read_parquet(file)
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise InputError(f"{path} is damaged ({first_line(error)}). Score it again.") from None


RunLike = Union[Run, PathLike]


def as_run(run: RunLike, workers: int | None = None) -> Run:
    return open_run(run, workers=workers) if isinstance(run, (str, os.PathLike)) else run


def folder_of(run: Run) -> Path | None:
    """Where a stored run lies, or a part of one."""
    whole = getattr(run, "whole", run)
    return whole.folder if isinstance(whole, StoredRun) else None


def blaming_folder(run: Run) -> AbstractContextManager[None]:
    return blaming(folder_of(run))


@contextmanager
def blaming(folder: Path | None) -> Iterator[None]:
    """Each task's code trusts its own items and settings, but a folder may have been edited."""
    import polars as pl

    try:
        yield
    except InputError as error:
        if folder is None or str(folder) in str(error):
            raise
        raise InputError(f"{folder}: {error}") from None
    except (Exception, pl.exceptions.PanicException) as error:
        if isinstance(error, (MemoryError, OSError)) or folder is None:
            raise
        raise InputError(
            f"{folder} is not as this version of roadtest writes a run "
            f"({type(error).__name__}: {first_line(error)}). Score it again."
        ) from error


def open_run(folder: PathLike, *, workers: int | None = None) -> StoredRun:
    """Open a folder that `--out` or `roadtest.save` wrote."""
    folder = user_path(folder)
    path = folder if folder.name == "summary.json" else folder / "summary.json"
    if not path.is_file():
        raise InputError(
            f"{folder} is not a run: it has no summary.json. Give a folder that --out wrote."
        )
    text = read_small_text(path)
    try:
        version = msgspec.json.decode(text, type=_Version).format
        if version != FORMAT:
            raise InputError(f"{path} has format {version}, not {FORMAT}. Upgrade roadtest.")
        summary = msgspec.json.decode(text, type=_Summary)
        findings = [Finding(**fields) for fields in summary.findings]
    except (msgspec.DecodeError, RecursionError, TypeError) as error:
        raise InputError(f"{path}: {error}. Score the run again.") from None
    nan = float("nan")
    return StoredRun(
        folder=path.parent,
        task=summary.task,
        page=summary.kind,
        protocol=Named(summary.protocol),
        stored_config=summary.config,
        coverage=summary.coverage,
        metrics={key: nan if value is None else value for key, value in summary.metrics.items()},
        findings=findings,
        inputs=summary.inputs,
        workers=workers,
    )
