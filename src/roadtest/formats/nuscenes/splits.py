"""Sets of samples: the official splits, a dataset's own, and any list of scenes or samples."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Union

import msgspec
import numpy as np

from roadtest.base.arrays import I64, positions_in
from roadtest.base.errors import InputError, counted, did_you_mean, nearest, shortened, some_of
from roadtest.base.files import PathLike, read_small_text, user_path
from roadtest.formats.nuscenes.official_splits import VERSION_OF, official_scenes
from roadtest.formats.nuscenes.store import Store

SplitLike = Union[PathLike, Iterable[str]]
_RELEASES = tuple(f"v1.0-{ending}" for ending in set(VERSION_OF.values()))
SPLIT_NEEDS = {"sample": ["token", "scene_token"], "scene": ["name"]}


@dataclass(frozen=True, eq=False)
class Split:
    store: Store
    name: str
    rows: I64  # Of sample.json, ascending.
    samples: tuple[str, ...]
    built_in: bool = False
    absent_scenes: tuple[str, ...] = ()  # Listed, but not in the tables.
    absent_samples: int = 0


def named_splits(store: Store) -> list[Split]:
    """Every split that has a name and a sample here, the official ones first."""
    official = [name for name, ending in VERSION_OF.items() if store.version.endswith(ending)]
    own = [
        name
        for name, listed in own_splits(store.path("splits")).items()
        if is_list_of_names(listed)
    ]
    own = [name for name in own if name not in VERSION_OF]
    splits = [_named(store, name) for name in dict.fromkeys([*official, *own, "all"])]
    return [split for split in splits if split.samples]


def find_splits(stores: Sequence[Store], wanted: SplitLike | None) -> list[Split]:
    """What `wanted` means in each version where it has a meaning; with None, every named split."""
    if wanted is not None and not isinstance(wanted, (str, os.PathLike)):
        wanted = [str(name) for name in wanted]
    if isinstance(wanted, str) and wanted in VERSION_OF:
        stores = _versions_of(stores, wanted)
    found: list[Split] = []
    errors = []
    for store in stores:
        try:
            found += named_splits(store) if wanted is None else [_resolve(store, wanted)]
        except InputError as error:
            errors.append(error)
    if not found:
        check_versions(stores)
        raise errors[0] if errors else InputError(f"{stores[0].path('sample')} has no samples.")
    return found


def check_versions(stores: Sequence[Store]) -> None:
    """`find_splits` passes over a damaged version. If nothing fits, that one may be the reason."""
    if len(stores) > 1:
        for store in stores:
            try:
                named_splits(store)
            except InputError as error:
                raise InputError(f"{error} Or name another version.") from None


def best_fit(splits: Sequence[Split], samples: Iterable[str]) -> Split:
    """The split that is most like these samples. Of equal ones, official before others."""
    given = set(samples)

    def likeness(split: Split) -> tuple[float, bool, int]:
        shared = len(given.intersection(split.samples))
        overlap = shared / (len(given) + len(split.samples) - shared)
        return overlap, split.built_in, -len(split.absent_scenes)

    return splits[0] if len(splits) == 1 else max(splits, key=likeness)


def _versions_of(stores: Sequence[Store], name: str) -> list[Store]:
    fitting = [store for store in stores if store.version.endswith(VERSION_OF[name])]
    if not fitting:
        names = [split.name for split in find_splits(stores, None)]
        twin = name.removeprefix("mini_") if name.startswith("mini_") else f"mini_{name}"
        raise InputError(
            f"{stores[0].root}: the split {name!r} belongs to a version that ends in "
            f"{VERSION_OF[name]!r}, not to {some_of([store.version for store in stores])}. "
            f"{did_you_mean(twin if twin in names else None)}The splits here: {some_of(names, 20)}."
        )
    return fitting


def _resolve(store: Store, wanted: PathLike | list[str]) -> Split:
    if isinstance(wanted, list):
        split = _listed(store, "custom", wanted, "The split")
    elif isinstance(wanted, str) and (
        wanted in VERSION_OF or wanted in ("all", *own_splits(store.path("splits")))
    ):
        split = _named(store, wanted)
    # Unlike `Path.is_file`, `isfile` takes text of any length.
    elif isinstance(wanted, os.PathLike) or os.path.isfile(user_path(wanted)):  # noqa: PTH113
        path = user_path(wanted)
        split = _listed(store, path.name, _names_in(path), str(path), published=True)
    else:
        split = _listed(store, "custom", _words(wanted), "The split", or_named=True)
    if not split.samples:
        raise InputError(
            f"{store.folder} has no sample of the split {split.name!r}. Choose one of "
            f"{some_of([other.name for other in named_splits(store)], 20)}."
        )
    return split


def _named(store: Store, name: str) -> Split:
    store.prepare(SPLIT_NEEDS)
    own = {} if name in VERSION_OF else own_splits(store.path("splits"))
    if name == "all" and name not in own:
        return _of_rows(store, name, np.arange(store.count("sample")))
    scenes = own[name] if name in own else official_scenes(name)
    if name in own and not is_list_of_names(scenes):
        raise InputError(
            f"{store.path('splits')}: {name!r} is {shortened(repr(scenes))}. "
            "Give a list of scene names."
        )
    present = set(store.texts("scene", "name"))
    absent = tuple(scene for scene in scenes if scene not in present)
    return _of_rows(store, name, _rows_of_scenes(store, scenes), name in VERSION_OF, absent)


def _listed(
    store: Store,
    name: str,
    listed: list[str],
    source: str,
    *,
    or_named: bool = False,
    published: bool = False,
) -> Split:
    store.prepare(SPLIT_NEEDS)
    scenes = dict.fromkeys(store.texts("scene", "name"))
    tokens = [entry for entry in listed if entry not in scenes]
    rows = positions_in(store.texts("sample", "token"), tokens)
    lacking = [token for token, row in zip(tokens, rows) if row < 0]
    if published and len(lacking) < len(listed) and store.version.endswith(_RELEASES):
        # Published lists run over all of nuScenes, and these tables are one of its three releases.
        official = {scene for name in VERSION_OF for scene in official_scenes(name)}
        absent = tuple(sorted(official.intersection(lacking)))
        samples = sum(bool(re.fullmatch("[0-9a-f]{32}", token)) for token in set(lacking))
        if len(absent) + samples == len(set(lacking)):
            found = np.union1d(rows[rows >= 0], _rows_of_scenes(store, listed))
            return replace(_of_rows(store, name, found, absent=absent), absent_samples=samples)
    unknown = [repr(shortened(token)) for token in lacking]
    if unknown and or_named and len(listed) == 1:
        names = [split.name for split in named_splits(store)]
        raise InputError(
            f"{store.folder}: there is no split, scene, sample or file called {unknown[0]}. "
            f"{did_you_mean(nearest(listed[0], [*names, *scenes]))}"
            f"The splits here: {some_of(names, 20)}."
        )
    if unknown:
        raise InputError(
            f"{source} lists {counted(len(unknown), 'name')} that no scene or sample of "
            f"{store.folder} has: {some_of(unknown)}. List only scene names and sample tokens."
        )
    return _of_rows(store, name, np.union1d(rows, _rows_of_scenes(store, listed)))


def _rows_of_scenes(store: Store, scenes: Sequence[str]) -> I64:
    chosen = np.flatnonzero(positions_in(scenes, store.texts("scene", "name")) >= 0)
    return np.flatnonzero(np.isin(store.column("sample", "scene_token"), chosen))


def _of_rows(
    store: Store, name: str, rows: I64, built_in: bool = False, absent: tuple[str, ...] = ()
) -> Split:
    samples = tuple(store.texts("sample", "token", rows))
    if len(set(samples)) < len(samples):
        twice = next(a for a, b in zip(sorted(samples), sorted(samples)[1:]) if a == b)
        raise InputError(f"{store.path('sample')}: two records have the token {twice!r}. Drop one.")
    return Split(store, name, rows, samples, built_in, absent)


def is_list_of_names(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(name, str) for name in value)


def own_splits(path: Path) -> dict[str, Any]:
    """As in the devkit, an entry has to be a split only if it is asked for."""
    try:
        text = read_small_text(path) if path.exists() else "{}"
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f'{path}: {error}. Write {{"split name": [scene name, ...]}}.') from None


def _names_in(path: Path) -> list[str]:
    text = read_small_text(path)
    if not text.strip():
        raise InputError(f"{path} is empty. List scene names or sample tokens, one per line.")
    if not text.lstrip().startswith(("[", "{")):
        return _words(text)
    try:
        return msgspec.json.decode(text, type=list[str])
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: {error}. Write a JSON list of names, or one per line.") from None


def _words(text: str) -> list[str]:
    return [
        word for line in text.splitlines() for part in line.split(",") if (word := part.strip())
    ]
