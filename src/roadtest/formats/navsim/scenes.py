"""A folder of NAVSIM metric caches, opened in place. Each scene is converted when first used."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path

from roadtest.base.bundle import load_bundle, save_bundle
from roadtest.base.cache import cache_folder, digest, file_stamp
from roadtest.base.errors import InputError, counted, shortened, some_of
from roadtest.base.files import PathLike, reading, user_path
from roadtest.base.parallel import parallel_map
from roadtest.base.progress import progress
from roadtest.formats.navsim.metric_cache import CachedScene, read_metric_cache
from roadtest.formats.packing import pack_scenario, unpack_scenario
from roadtest.model.scenario import Scenario

FILE_NAME = "metric_cache.pkl"
_CACHE_FORMAT = 1

Places = dict[str, tuple[str, str]]  # Each token's two folders: its log and its scenario type.


class Scenes(Mapping[str, Scenario]):
    """Scenarios by token. It holds only their names, and pickles as its path."""

    raw = False
    few_scenes = 16  # Converted sooner than processes start.

    def __init__(self, folder: PathLike, chosen: Places | None = None) -> None:
        self._chosen = chosen
        self.folder = Path(os.path.abspath(user_path(folder)))  # noqa: PTH100
        self._home = cache_folder() / "scenes" / digest(_CACHE_FORMAT, str(self.folder.resolve()))

    def __repr__(self) -> str:
        return f"Scenes({str(self.folder)!r})"

    def __reduce__(self) -> tuple[type, tuple[Path, Places | None]]:
        return Scenes, (self.folder, self._chosen)

    def __len__(self) -> int:
        return len(self._places)

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __contains__(self, token: object) -> bool:
        return token in self._places

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Scenes) and other.__reduce__() == self.__reduce__()

    def __hash__(self) -> int:
        return hash(self.folder)

    def __getitem__(self, token: str) -> Scenario:
        return self.load(token).scenario

    @cached_property
    def version(self) -> int:
        """Of NAVSIM, by the first scene."""
        return self.load(next(iter(self))).version

    def select(self, tokens: Iterable[str]) -> Scenes:
        """Only these. Another process can then open them without walking the whole tree."""
        return Scenes(self.folder, {token: self._places[token] for token in tokens})

    def log_of(self, token: str) -> str:
        return self._places[token][0]

    def path(self, token: str) -> Path:
        if token not in self._places:
            raise KeyError(f"{self.folder} has no scene {shortened(str(token))!r}.")
        return self.folder.joinpath(*self._places[token], token, FILE_NAME)

    def load(self, token: str) -> CachedScene:
        if bundle := load_bundle(*self._entry(token)):
            facts, arrays = bundle
            return CachedScene(unpack_scenario(facts, arrays), *facts["source"])
        return self._convert(token)[0]

    def prepare(self, tokens: Iterable[str] | None = None, workers: int | None = None) -> None:
        """Convert these scenes now, or all of them, on several cores."""
        tokens = self if tokens is None else tokens
        lacking = [token for token in tokens if not load_bundle(*self._entry(token))]
        if len(lacking) <= self.few_scenes:
            return
        size = self.few_scenes // 16
        tasks = (self.select(lacking[at : at + size]) for at in range(0, len(lacking), size))
        with progress(
            f"Converting {counted(len(lacking), 'scene')}, once", len(lacking)
        ) as advance:
            for saved in parallel_map(Scenes._convert_all, tasks, workers, processes=True):
                if not saved:  # Then each is converted as it is used.
                    break
                advance(size)

    def check_files(self, tokens: Iterable[str]) -> None:
        """Before long work. Opening does not look, since that is slow on a network disk."""
        with reading(self.folder):
            if empty := [token for token in tokens if not self.path(token).exists()]:
                raise self._lacking(empty)

    def _lacking(self, tokens: list[str]) -> InputError:
        first = self.path(tokens[0]).parent.relative_to(self.folder)
        return InputError(
            f"{self.folder}: {FILE_NAME} is missing from {counted(len(tokens), 'scene folder')}, "
            f"first {first}. Run NAVSIM's metric caching again, or remove such folders."
        )

    def _convert_all(self) -> bool:
        return all(self._convert(token)[1] for token in self)

    def _convert(self, token: str) -> tuple[CachedScene, bool]:
        """Also whether it was saved."""
        entry = self._entry(token)
        scene = read_metric_cache(self.path(token), token, self.log_of(token))
        facts, arrays = pack_scenario(scene.scenario)
        return scene, save_bundle(
            *entry, {**facts, "source": [scene.version, scene.map_root]}, arrays
        )

    def _entry(self, token: str) -> tuple[Path, str]:
        source = self.path(token)
        with reading(source):
            try:
                stamp = repr(file_stamp(source))
            except FileNotFoundError:
                raise self._lacking([token]) from None
        return self._home.joinpath(self.log_of(token), token), stamp

    @cached_property
    def _places(self) -> Places:
        """The tree is the truth: the paths in `metadata/` go stale when a cache is moved."""
        if self._chosen is not None:
            return self._chosen
        places: Places = {}
        with reading(self.folder):
            for log, kind in _groups(self.folder):
                place = log, kind
                for token in _folders(self.folder / log / kind):
                    if places.setdefault(token, place) is not place:
                        raise InputError(
                            f"{self.folder}: scene {token} is in both {'/'.join(places[token])} "
                            f"and {log}/{kind}. Remove one."
                        )
        return places


def is_second_stage(token: str) -> bool:
    """NAVSIM's own test."""
    return len(token) == 17


def holds_scenes(folder: Path) -> bool:
    return next(glob.iglob(f"{glob.escape(str(folder))}/*/*/*/{FILE_NAME}"), None) is not None  # noqa: PTH207


def open_scenes(data: PathLike | Scenes) -> Scenes:
    if isinstance(data, Scenes):
        return data
    if not isinstance(data, (str, os.PathLike)):
        raise InputError(
            f"The data is a {type(data).__name__}. Give a NAVSIM metric cache or logs."
        )
    folder = user_path(data)
    if holds_scenes(folder):
        return Scenes(folder)
    if not folder.is_dir():
        state = "is a file" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {state}. Give the folder of a NAVSIM metric cache or logs.")
    with reading(folder):
        near = [folder.parent, *(folder / name for name in _folders(folder)[:100])]
    found = [str(other) for other in near if holds_scenes(other)]
    advice = f"Try {some_of(found)}." if found else "NAVSIM's run_metric_caching.py writes one."
    raise InputError(
        f"{folder} is not a metric cache: it has no <log>/<type>/<token>/{FILE_NAME}. {advice}"
    )


def _groups(folder: Path) -> Iterator[tuple[str, str]]:
    logs = (log for log in _folders(folder) if log not in ("metadata", "lost+found"))
    return ((log, kind) for log in logs for kind in _folders(folder / log))


def _folders(folder: Path) -> list[str]:
    with os.scandir(folder) as entries:
        return sorted(e.name for e in entries if not e.name.startswith((".", "__")) and e.is_dir())
