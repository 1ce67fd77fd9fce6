"""What intervals, slices and losses need of a run, each made once."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from roadtest.analysis.resampling import by_scene_of, headline_of
from roadtest.analysis.stored import folder_of
from roadtest.base.errors import InputError
from roadtest.benchmarks.by_scene import ByScene
from roadtest.benchmarks.run import Run

if TYPE_CHECKING:
    import polars as pl

    from roadtest.analysis.stored_detection import Matched

_KEYS = {"source", "scene", "log_id", "frame", "label"}


@dataclass(eq=False)
class Examined:
    run: Run

    @cached_property
    def items(self) -> pl.DataFrame:
        items = self.run.items()
        for name in _KEYS.intersection(items.columns):
            if items[name].null_count():  # As a code, it would be an index.
                raise ValueError(f"the column {name} has gaps")
        return items

    @cached_property
    def by_scene(self) -> ByScene:
        if folder_of(self.run):
            self._check(self.whole)
        return self._by_scene

    @cached_property
    def whole(self) -> dict[str, float]:
        return self._by_scene.whole()

    @cached_property
    def _by_scene(self) -> ByScene:
        return by_scene_of(self.run, self.items)

    @cached_property
    def matched(self) -> Matched:
        """Of a detection run."""
        from roadtest.analysis.stored_detection import matched_again, own_matches

        if hasattr(self.run, "evaluation"):
            return own_matches(self.run)  # type: ignore[arg-type]
        found = matched_again(self.run, self.items)
        self._check(found.evaluation.metrics)
        return found

    def _check(self, whole: Mapping[str, float]) -> None:
        key, title = headline_of(self.run)[0][:2]
        own, stored = whole[key], self.run.metrics[key]
        if not (math.isnan(stored) or math.isclose(own, stored, rel_tol=1e-6, abs_tol=1e-6)):
            raise InputError(
                f"{folder_of(self.run)}: its items give {title} {own:.6f}, but its summary has "
                f"{stored:.6f}. The files are not of one run: score it again."
            )
