"""Splits of a nuScenes-format dataset that share no place."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from roadtest.audit.partition import partition
from roadtest.audit.places import Places, places_of
from roadtest.base.arrays import I64
from roadtest.base.errors import InputError, counted, shortened, some_of
from roadtest.base.files import PathLike, refuse_overwriting, replacing_all, user_path, writing
from roadtest.benchmarks.samples import candidates as split_candidates
from roadtest.formats.nuscenes.splits import SplitLike
from roadtest.formats.nuscenes.store import Store
from roadtest.formats.strict_json import strict

FORMAT = 1  # Of summary.json and the lists beside it.
MOST_SCENES = 20_000
_DEVKIT_PREFIX = "geo_"  # The devkit would take "val" for its own.


@dataclass(frozen=True)
class Part:
    scenes: list[str]  # Give it as `split=`.
    samples: int
    share: float  # Of the samples that are kept.
    balance: dict[str, float]  # The share of its samples at night, in rain and at each location.
    nearest_m: float  # To a sample of another part.


@dataclass(frozen=True)
class DisjointSplit:
    parts: dict[str, Part]
    left_out: list[str]  # Scenes that lie between parts.
    samples: int  # With those.
    balance: dict[str, float]
    settings: dict[str, Any]

    def __getitem__(self, name: str) -> list[str]:
        return self.parts[name].scenes

    def summary_text(self) -> str:
        return json.dumps(strict({"format": FORMAT, **asdict(self)}), indent=2)


def split(
    data: PathLike | Store,
    *,
    shares: Mapping[str, float] | None = None,
    gap_m: float = 50.0,
    within: SplitLike = "all",
    version: str | None = None,
    candidates: int = 64,
    seed: int = 0,
    out: PathLike | None = None,
    workers: int | None = None,
) -> DisjointSplit:
    """Share a dataset's scenes out by place, balanced by night, rain and location.

    Args:
        shares: Each part's name and size. By default train has 0.8 and val 0.2.
        gap_m: No sample is this close to one of another part.
        within: The scenes to share out.
        out: A folder for a list of each part's scenes.
    """
    shares = dict({"train": 0.8, "val": 0.2} if shares is None else shares)
    _check(shares, gap_m, candidates, seed)
    found = split_candidates(data, version, within).splits
    if len(found) > 1:
        names = some_of([each.store.version for each in found])
        raise InputError(f"{found[0].store.root} has several versions: {names}. Give --version.")
    store = found[0].store
    # A part lists scenes, so all of a scene's samples have to keep the gap.
    scene = store.column("sample", "scene_token")
    places = places_of(store, np.flatnonzero(np.isin(scene, scene[found[0].rows])))
    if len(places.scenes) > MOST_SCENES:
        raise InputError(f"{store.folder}: over {MOST_SCENES:,} scenes. Choose some with --within.")
    sizes = np.array(list(shares.values()), np.float64)
    part = partition(places, sizes / sizes.sum(), gap_m, candidates, seed, workers)
    if empty := [name for code, name in enumerate(shares) if code not in part]:
        raise InputError(
            f"{store.folder}: its {counted(len(part), 'scene')} leave no place for {empty[0]} that "
            f"is {gap_m:g} m from the rest. Give a smaller --gap, fewer parts, or more scenes."
        )
    settings = {"version": store.version, "shares": shares, "gap_m": gap_m, "seed": seed}
    result = DisjointSplit(
        {name: _part(places, part, code) for code, name in enumerate(shares)},
        sorted(places.scenes[scene] for scene in np.flatnonzero(part < 0)),
        len(places.scene),
        places.balance(places.scene >= 0),
        {**settings, "candidates": candidates},
    )
    if out is not None:
        _write(result, out, store)
    return result


def _check(shares: Mapping[str, float], gap_m: float, candidates: int, seed: int) -> None:
    for name, share in shares.items():
        if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", name) or not 0 < share < math.inf:
            raise InputError(
                f"The part {shortened(name)!r} has the share {share}. Give a name of small "
                "letters, digits, - and _, and a share above 0."
            )
    if not 2 <= len(shares) <= 20:
        raise InputError("Give 2 to 20 parts, such as train=0.8,val=0.2.")
    if not 0.1 <= gap_m <= 1e5:
        raise InputError(f"The gap is {gap_m}. Give 0.1 to 100,000 metres.")
    if not 1 <= candidates <= 10_000 or seed < 0:
        raise InputError("Give 1 to 10,000 candidates, and a seed of 0 or more.")


def _part(places: Places, part: I64, code: int) -> Part:
    own, kept = part[places.scene] == code, part[places.scene] >= 0
    return Part(
        sorted(places.scenes[scene] for scene in np.flatnonzero(part == code)),
        int(own.sum()),
        float(own.sum() / kept.sum()),
        places.balance(own),
        float(places.distances_m(own, kept & ~own).min()),
    )


def _write(result: DisjointSplit, out: PathLike, store: Store) -> None:
    folder, lists = user_path(out), {name: part.scenes for name, part in result.parts.items()}
    texts = {f"{name}.txt": _list_text(scenes) for name, scenes in lists.items()}
    for_devkit = {_DEVKIT_PREFIX + name: scenes for name, scenes in lists.items()}
    texts |= {
        "splits.json": json.dumps(for_devkit, indent=2),
        "summary.json": result.summary_text(),
    }
    refuse_overwriting(folder / "splits.json", store.root)
    # Models may have been trained on an earlier split, and its lists would overlap the new ones.
    for path in sorted({*folder.glob("*.txt"), *(folder / name for name in texts)}):
        with writing(path):
            if path.exists() and path.read_bytes().strip() != texts.get(path.name, "").encode():
                raise InputError(f"{path} is not of this split, and stays. Give a new folder.")
    with writing(folder), replacing_all([folder / name for name in texts]) as partials:
        for partial, text in zip(partials, texts.values()):
            partial.write_text(text + "\n", encoding="utf-8")


def _list_text(scenes: list[str]) -> str:
    """A name to a line, unless that would not read back."""
    plain = all(re.fullmatch(r"\w([\w. -]*\w)?", name) for name in scenes)
    return "\n".join(scenes) if plain else json.dumps(scenes, indent=2)
