"""NAVSIM's raw logs, standing in for a metric cache. Each scene is prepared when first used."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from roadtest.base.bundle import load_bundle, save_bundle
from roadtest.base.cache import cache_folder, digest, file_stamp
from roadtest.base.errors import shortened
from roadtest.base.files import PathLike, reading, user_path
from roadtest.formats.navsim import logs as raw_logs
from roadtest.formats.navsim.logs import Logs
from roadtest.formats.navsim.metric_cache import CachedScene
from roadtest.formats.navsim.scenes import Places, Scenes
from roadtest.formats.navsim.split import Split, read_split
from roadtest.formats.packing import pack_scenario, unpack_scenario
from roadtest.metrics.driving.rules import V1, V2

_CACHE_FORMAT = 1
_FRAMES_AHEAD = {1: 10, 2: raw_logs.FRAMES_AHEAD}  # By NAVSIM's version.


class LogScenes(Scenes):
    raw, few_scenes = True, 300

    def __init__(self, logs: Logs, version: int = 2) -> None:
        self.logs, self.folder, self.version = logs, logs.root, version

    def __repr__(self) -> str:
        return f"LogScenes({str(self.folder)!r})"

    def __reduce__(self) -> tuple[type, Any]:
        return LogScenes, (self.logs, self.version)

    def select(self, tokens: Iterable[str]) -> LogScenes:
        return LogScenes(self.logs.select(tokens), self.version)

    def path(self, token: str) -> Path:
        if token not in self.logs.places:
            raise KeyError(f"{self.folder} has no scene {shortened(str(token))!r}.")
        return self.logs.places[token].file

    def load(self, token: str) -> CachedScene:
        bundle = load_bundle(*self._entry(token))
        scenario = unpack_scenario(*bundle) if bundle else self._convert(token)[0].scenario
        return CachedScene(scenario, self.version, str(self.logs.maps))

    def _convert(self, token: str) -> tuple[CachedScene, bool]:
        from roadtest.sim.preparation import scenario_of  # Late, since it imports shapely.

        episode = self.logs.episode(token, _FRAMES_AHEAD[self.version])
        scenario = scenario_of(episode, V1 if self.version == 1 else V2)
        saved = save_bundle(*self._entry(token), *pack_scenario(scenario))
        return CachedScene(scenario, self.version, None), saved

    def _entry(self, token: str) -> tuple[Path, str]:
        source = self.path(token)
        with reading(source):
            stamp = repr([file_stamp(source), file_stamp(self.logs.map_path(token))])
        home = digest(_CACHE_FORMAT, self.version, str(source))
        return cache_folder() / "scenes" / home / digest(token), stamp

    @cached_property
    def _places(self) -> Places:
        return {token: (place.log, "") for token, place in self.logs.places.items()}


def open_logs(
    data: PathLike,
    *,
    maps: PathLike | None = None,
    split: PathLike | Split | None = None,
    workers: int | None = None,
) -> LogScenes:
    """NAVSIM's raw data, to use wherever a metric cache is taken.

    Args:
        data: The folder that holds `navsim_logs`, or one part of that, such as `navsim_logs/test`.
        maps: nuPlan's maps. By default, `maps` beside `navsim_logs`.
        split: NAVSIM's split YAML. Without it, every scene that can be scored.
        workers: The most processes to read logs with, the first time.
    """
    chosen = split if split is None or isinstance(split, Split) else read_split(user_path(split))
    maps = None if maps is None else user_path(maps).absolute()
    return LogScenes(raw_logs.open_logs(user_path(data), maps, chosen, workers))
