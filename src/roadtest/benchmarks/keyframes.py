"""The keyframes of a nuScenes-format dataset that a frame-by-frame task scores."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from roadtest.base.arrays import I32, I64, coded, positions_in
from roadtest.base.errors import check_choice
from roadtest.base.files import PathLike
from roadtest.benchmarks.samples import Extra, Given, Missing, candidates, choose_in_split
from roadtest.formats.nuscenes.annotations import linked
from roadtest.formats.nuscenes.splits import SplitLike
from roadtest.formats.nuscenes.store import Store
from roadtest.model.finding import Finding, raise_errors


@dataclass(frozen=True, eq=False)
class Keyframes:
    """F frames, scene by scene, each scene in time order."""

    store: Store
    rows: I64  # (F,) of sample.json
    samples: tuple[str, ...]
    scene: I32  # (F,) into `scenes`
    scenes: tuple[str, ...]
    coverage: dict[str, Any]  # Its "official" leaves the protocol aside.
    findings: list[Finding]


def choose_keyframes(
    data: PathLike | Store,
    given: Sequence[str],
    file: str | None,
    *,
    split: SplitLike | None = None,
    version: str | None = None,
    missing: Missing = "error",
    extra: Extra | None = None,
    may_be_empty: bool = False,
) -> Keyframes:
    """`given` has the sample token of each frame of the results, which were read from `file`.

    Without `split`, the split that fits them best is taken. Only a task whose frames
    `may_be_empty` can score missing ones.
    """
    check_choice("missing", missing, Missing if may_be_empty else Literal["error", "skip"])
    check_choice("extra", extra or "error", Extra)
    chosen, choice = choose_in_split(
        Given(tuple(given), file, may_be_empty),
        candidates(data, version, split),
        missing=missing,
        extra=extra,
    )
    raise_errors(choice.findings)
    store = chosen.store
    rows = chosen.rows[positions_in(chosen.samples, choice.samples)]
    scene_rows = linked(store, "sample", "scene_token", rows)
    order = np.lexsort([store.column("sample", "timestamp")[rows], scene_rows])
    rows = rows[order]
    scene, scenes = coded(store.texts("scene", "name", scene_rows[order]))
    coverage = {
        **choice.coverage(chosen),
        "scenes": len(scenes),
        "samples": len(rows),
    }
    samples = tuple(store.texts("sample", "token", rows))
    return Keyframes(store, rows, samples, scene, scenes, coverage, choice.findings)
