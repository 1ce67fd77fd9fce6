"""The pair table. It waits in temporary files, since it need not fit in memory."""

from __future__ import annotations

import os
import shutil
import tempfile
import weakref
from pathlib import Path

import numpy as np
import polars as pl

from roadtest.base.arrays import I64
from roadtest.base.files import writing
from roadtest.base.stopping import tidying
from roadtest.benchmarks.interactions.survey import Survey
from roadtest.metrics.interactions.encroachment import PET_KINDS


class PairTable:
    def __init__(self) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="roadtest-pairs-"))
        self._files: list[Path] = []
        tidying[self._folder] = weakref.finalize(self, _remove, self._folder, os.getpid())

    def add(self, dataset: str, survey: Survey) -> None:
        tracks = {
            name: pl.Series(values, dtype=pl.String) for name, values in survey.tracks.items()
        }
        pairs = dict(survey.pairs)
        i, j = pairs.pop("track_i"), pairs.pop("track_j")
        columns = {
            "dataset": _named(pl.Series([dataset]), np.zeros_like(i)),
            **{name: _named(tracks[name], i) for name in ("recording", "place")},
            **{
                f"{name}_{side}": _named(tracks[name], track)
                for name in ("id", "class", "group")
                for side, track in (("i", i), ("j", j))
            },
            **{name: pl.Series(values, nan_to_null=True) for name, values in pairs.items()},
            "pet_kind": _named(pl.Series(PET_KINDS), pairs["pet_kind"]),
            "pet_first": _named(tracks["id"], pairs["pet_first"]),
        }
        self._files.append(self._folder / f"{len(self._files)}.parquet")
        with writing(self._folder):
            try:
                pl.DataFrame(columns).write_parquet(self._files[-1], compression="lz4")
            except pl.exceptions.ComputeError as error:  # How polars reports a full disk.
                raise OSError(str(error)) from None

    def scan(self) -> pl.LazyFrame:
        return pl.scan_parquet(self._files, glob=False)


def _named(names: pl.Series, codes: I64) -> pl.Series:
    """Code -1 is null."""
    return names.extend_constant(None, 1).gather(np.where(codes < 0, len(names), codes))


def _remove(folder: Path, owner: int) -> None:
    tidying.pop(folder, None)
    if os.getpid() == owner:  # A forked child leaves its parent's files alone.
        shutil.rmtree(folder, ignore_errors=True)
