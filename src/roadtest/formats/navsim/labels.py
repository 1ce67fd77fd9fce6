"""A vocabulary's scores in every scene: a folder of shards, or one pickle for Hydra-MDP and kin."""

from __future__ import annotations

import contextlib
import glob
import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np

from roadtest.base.arrays import Array
from roadtest.base.errors import InputError
from roadtest.base.files import (
    PathLike,
    locked,
    read_small_text,
    replacing,
    sweep_partials,
    user_path,
    write_once,
    writing,
)
from roadtest.formats import pickles
from roadtest.formats.arrays import read_npz

FORMAT = 1
MANIFEST, VOCABULARY = "labels.json", "labelled-vocabulary.npy"


class _Needed(msgspec.Struct):
    """Of a manifest, to find a scene's labels."""

    tokens: list[str]
    plans: int
    shard_scenes: Annotated[int, msgspec.Meta(gt=0)]


class Labels(Mapping[str, dict[str, Array]]):
    """Each token's (K,) scores, from a folder that `roadtest label` wrote."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = user_path(folder)
        self.settings = read_manifest(self.folder)
        self._tokens = self.settings.pop("tokens")
        self._row = {token: row for row, token in enumerate(self._tokens)}
        self._held: tuple[int, dict[str, Array]] = -1, {}

    def __len__(self) -> int:
        return len(self._row)

    def __iter__(self) -> Iterator[str]:
        return iter(self._row)

    def __contains__(self, token: object) -> bool:
        return token in self._row

    def __getitem__(self, token: str) -> dict[str, Array]:
        shard, row = divmod(self._row[token], self.settings["shard_scenes"])
        held = self._held
        if held[0] != shard:
            path = shard_path(self.folder, shard)
            if not path.exists():
                raise InputError(
                    f"{self.folder}: scene {token} is not labelled yet. "
                    "Run the same `roadtest label` again to finish."
                )
            held = self._held = shard, self._read_shard(path, shard)
        return {name: values[row].copy() for name, values in held[1].items()}

    def _read_shard(self, path: Path, shard: int) -> dict[str, Array]:
        remedy, size = "Remove it and label again, which resumes.", self.settings["shard_scenes"]
        arrays, wanted = read_npz(path, remedy), self._tokens[shard * size : (shard + 1) * size]
        shape = len(wanted), self.settings["plans"]
        if arrays.pop("tokens", np.empty(0)).tolist() != wanted or any(
            values.shape != shape or values.dtype.kind != "f" for values in arrays.values()
        ):
            raise InputError(f"{path}: it does not hold the labels that {MANIFEST} lists. {remedy}")
        return arrays


@contextlib.contextmanager
def claimed(folder: Path, out: Path, *, shared: bool = False) -> Iterator[None]:
    """Keep other runs out of the folder, and remove the half-written files of killed ones."""
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
    busy = f"{folder}: another run is labelling there. Wait for it, or choose another place."
    with locked(folder, busy, shared=shared) as alone:
        if alone:
            for name in ("shard-*.npz", MANIFEST, VOCABULARY):
                sweep_partials(folder, name)
            sweep_partials(out.parent, glob.escape(out.name))
        yield
        if alone:  # A cluster goes on when a worker is killed.
            sweep_partials(folder, "shard-*.npz")


def shard_path(folder: Path, shard: int) -> Path:
    return folder / f"shard-{shard:06d}.npz"


def write_shard(folder: Path, shard: int, arrays: Mapping[str, Any]) -> None:
    path = shard_path(folder, shard)
    with writing(path), replacing(path) as partial, partial.open("wb") as file:
        np.savez(file, **arrays)


def write_manifest(folder: Path, settings: Mapping[str, Any]) -> None:
    """Unless there is one."""
    write_once(folder / MANIFEST, json.dumps({"format": FORMAT, **settings}, indent=1))


def read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    text = read_small_text(path)
    try:
        settings = dict(json.loads(text))
        if (version := settings.pop("format")) == FORMAT:
            msgspec.convert(settings, _Needed)
    except (ValueError, TypeError, KeyError, RecursionError, msgspec.ValidationError):
        raise InputError(f"{path}: `roadtest label` did not write this. Label again.") from None
    if version != FORMAT:
        raise InputError(f"{path}: its format is {version!r}, not {FORMAT}. Upgrade roadtest.")
    return settings


def write_label_pickle(path: Path, labels: Labels, names: Iterable[str]) -> None:
    """`{token: {name: float16 array}}`, with one shard in memory at a time."""
    names = list(names)
    content = (
        (token, {name: scores[name].astype(np.float16) for name in names})
        for token, scores in labels.items()
    )
    with writing(path), replacing(path) as partial, partial.open("wb") as file:
        pickles.dump(content, file)
