"""From a `NuScenes`, ours or the devkit's, to the store and its rows."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from roadtest.base.arrays import I64, positions_in
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.utils import splits
from roadtest.compat.tables import LazyTable
from roadtest.formats.nuscenes.official_splits import VERSION_OF
from roadtest.formats.nuscenes.splits import SPLIT_NEEDS
from roadtest.formats.nuscenes.store import Store

_TRUTH_FIELDS = {
    "sample": ("anns", "scene_token", "timestamp"),
    "sample_annotation": (
        *("translation", "size", "rotation", "category_name", "instance_token", "attribute_tokens"),
        *("num_lidar_pts", "num_radar_pts", "prev", "next"),
    ),
    "ego_pose": ("translation",),
}


def store_of(nusc: Any) -> Store:
    store = getattr(nusc, "store", None)
    return store if isinstance(store, Store) else Store(Path(nusc.dataroot, nusc.version))


def truth_store_of(nusc: Any) -> Store:
    """The store, unless `nusc` can be seen to hold another truth than its files."""
    store = store_of(nusc)
    for name, fields in _TRUTH_FIELDS.items():
        table = getattr(nusc, name, None)
        if table is not None and (len(table) != store.count(name) or _edited(table, fields)):
            raise UsageError(
                f"nusc.{name} was changed in memory, but the drop-in reads the truth from "
                f"{store.path(name)}. Give a fresh NuScenes, and change the evaluator's gt_boxes."
            )
    return store


def _edited(table: Any, fields: Sequence[str]) -> bool:
    """Converters add fields and turn lists into arrays, which changes no truth."""
    for record in table.edited() if isinstance(table, LazyTable) else ():
        try:
            filed = table.as_filed(record["token"])
        except KeyError:
            return True
        if not all(np.array_equal(record.get(key, ()), filed.get(key, ())) for key in fields):
            return True
    return False


def sample_rows(store: Store, tokens: Sequence[str]) -> I64:
    rows = positions_in(store.texts("sample", "token"), tokens)
    if (rows < 0).any():
        raise KeyError(f"{store.path('sample')} has no token {tokens[int(rows.argmin())]!r}.")
    return rows


def samples_of_scenes(store: Store, scenes: Sequence[str]) -> list[str]:
    """In the order of the table."""
    store.prepare(SPLIT_NEEDS)
    chosen = np.flatnonzero(positions_in(list(scenes), store.texts("scene", "name")) >= 0)
    rows = np.flatnonzero(np.isin(store.column("sample", "scene_token"), chosen))
    return store.texts("sample", "token", rows)


def samples_of_split(nusc: Any, name: str) -> list[str]:
    """Scenes come from the `splits` module, whose lists some users edit."""
    if name in VERSION_OF and not nusc.version.endswith(VERSION_OF[name]):
        raise UsageError(
            f"The split {name!r} belongs to a version that ends in {VERSION_OF[name]!r}, not to "
            f"{nusc.version}. Choose another split or version."
        )
    return samples_of_scenes(store_of(nusc), splits.get_scenes_of_split(name, nusc))
