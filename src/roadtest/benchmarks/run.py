"""What the result of every task offers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from roadtest.base.files import PathLike, user_path
from roadtest.formats.nuscenes.store import Store
from roadtest.model.finding import Finding

if TYPE_CHECKING:
    import polars as pl

FRAME_TASKS = ("lidarseg", "panoptic", "occupancy", "bev_map", "open_loop")


class Run(Protocol):
    """A run may also have `inputs`, and `tables()` to store beside its items, for `view`."""

    @property
    def task(self) -> str: ...
    @property
    def protocol(self) -> Any: ...  # It has a `name`.
    @property
    def metrics(self) -> Mapping[str, float]: ...
    @property
    def coverage(self) -> Mapping[str, Any]: ...
    @property
    def findings(self) -> Sequence[Finding]: ...
    @property
    def workers(self) -> int | None: ...
    def config(self) -> dict[str, Any]: ...
    def items(self) -> pl.DataFrame: ...
    def official_files(self) -> dict[str, str]: ...


def inputs_of(**paths: PathLike | Store | None) -> dict[str, str]:
    """Where a run's `data` and `maps` are, so that its scenes can be read again."""
    found = {name: it.folder if isinstance(it, Store) else it for name, it in paths.items()}
    return {name: str(user_path(path).absolute()) for name, path in found.items() if path}


def inputs_of_several(paths: Mapping[str, PathLike | None]) -> dict[str, str]:
    """From each dataset's name."""
    keys = ["data"] if len(paths) == 1 else [f"data/{name}" for name in paths]
    return inputs_of(**dict(zip(keys, paths.values())))


def kind_of(run: Run) -> str:
    """The name of the run's modules. A task's second benchmark has its own, as `page`."""
    return getattr(run, "page", run.task).replace("-", "_")
