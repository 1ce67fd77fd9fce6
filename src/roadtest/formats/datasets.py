"""Recognising a dataset by its files."""

from __future__ import annotations

import glob
from pathlib import Path

from roadtest.base.errors import InputError, some_of
from roadtest.base.files import PathLike, user_path
from roadtest.formats.navsim.scenes import Scenes, holds_scenes
from roadtest.formats.nuscenes import store


def open(path: PathLike, version: str | None = None) -> store.Store | Scenes:
    """Open nuScenes, Lyft or T4 tables by their root or folder, or a NAVSIM metric cache."""
    scenes = metric_cache_at(path, version)
    return store.open(path, version) if scenes is None else scenes


def metric_cache_at(path: PathLike, version: str | None) -> Scenes | None:
    try:
        store.versions(path)  # First, because it is the quicker to tell on a large folder.
        return None
    except InputError:
        if not holds_scenes(user_path(path)):
            inside = glob.glob(f"{glob.escape(str(user_path(path)))}/*metric_cache*")  # noqa: PTH207
            if caches := [name for name in sorted(inside) if holds_scenes(Path(name))]:
                raise InputError(f"{path} is no dataset itself. Try {some_of(caches)}.") from None
            return None
    if version is not None:
        raise InputError(f"{path} is a NAVSIM metric cache, which has no versions to choose from.")
    return Scenes(path)
