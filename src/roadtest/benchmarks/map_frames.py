"""What the two map tasks share: where each frame lies on its map, and which frames count."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np

from roadtest.base.arrays import I64
from roadtest.base.errors import InputError, check_choice, counted, some_of
from roadtest.base.files import PathLike
from roadtest.benchmarks.keyframes import choose_keyframes
from roadtest.benchmarks.samples import Extra, Given, Missing, candidates, choose_samples
from roadtest.formats.nuscenes.annotations import linked
from roadtest.formats.nuscenes.map_expansion import Expansion, find_map
from roadtest.formats.nuscenes.sound_poses import sound_lidar_poses
from roadtest.formats.nuscenes.splits import SplitLike
from roadtest.formats.nuscenes.store import Store
from roadtest.geometry.rotations import yaw_of
from roadtest.maps.index import MapIndex
from roadtest.maps.patch import Patch
from roadtest.model.finding import Finding, raise_errors

Axes = Literal["ego", "lidar"]
Place = tuple[MapIndex, Patch]

NO_SCENE = "unknown"


@dataclass(frozen=True, eq=False)
class Frames:
    samples: Sequence[str]
    scenes: Sequence[str]  # Of each sample.
    coverage: dict[str, Any]
    findings: list[Finding]


class Dataset:
    """Frames are scored as they come, so the split is known only at the end."""

    def __init__(
        self, data: PathLike | Store | None, version: str | None, split: SplitLike | None
    ) -> None:
        if data is None and (split is not None or version is not None):
            raise InputError("A split or a version belongs to a dataset. Give that as --data.")
        self._data, self._version = data, version
        self._split = list(split) if isinstance(split, Iterator) else split  # It is read twice.
        self._maps: dict[Path, MapIndex] = {}

    def places(
        self, tokens: Sequence[str], axes: Axes, size_m: tuple[float, float]
    ) -> list[Place | None]:
        """None for a token that the dataset lacks. `size_m` is along x, then along y."""
        places: list[Place | None] = [None] * len(tokens)
        for store, at, rows in self._found(tokens):
            ego, ego_from_lidar = sound_lidar_poses(store, rows)
            poses = ego if axes == "ego" else ego @ ego_from_lidar
            logs = linked(store, "scene", "log_token", linked(store, "sample", "scene_token", rows))
            # By way of degrees, as upstream: where a ring starts can turn on the last bit.
            yaw_rad = yaw_of(poses.rotation_wxyz) / math.pi * 180 * math.pi / 180
            centers_m = poses.translation_m[:, :2].tolist()
            locations = store.texts("log", "location", logs)
            for frame, location, (x, y), yaw in zip(at, locations, centers_m, yaw_rad.tolist()):
                places[frame] = self._map(store.root / location), Patch(x, y, yaw, *size_m)
        return places

    def choose(
        self, given: Given, truth: Given | None, missing: Missing, extra: Extra | None
    ) -> Frames:
        """The frames of the split or, without one, those of the user's own `truth`."""
        refuse_repeats(given)
        options: dict[str, Any] = {"split": self._split, "version": self._version}
        if truth is None:
            assert self._data is not None
            options |= {"missing": missing, "extra": extra, "may_be_empty": given.may_be_empty}
            chosen = choose_keyframes(self._data, given.samples, given.file, **options)
            scenes = [chosen.scenes[scene] for scene in chosen.scene]
            return Frames(chosen.samples, scenes, chosen.coverage, chosen.findings)
        check_choice(
            "missing", missing, Missing if given.may_be_empty else Literal["error", "skip"]
        )
        check_choice("extra", extra or "error", Extra)
        name, expected = truth.file or "the truth", truth.samples
        if self._data is not None and self._split is not None:
            expected = choose_keyframes(
                self._data, expected, truth.file, extra="ignore", **options
            ).samples
        if set(expected).isdisjoint(given.samples):
            raise InputError(
                f"{given.file or 'results'}: no frame is one of those in {name}, which has "
                f"{some_of(expected) or 'none'}. Frames are paired by token: give the same ones."
            )
        choice = choose_samples(
            given,
            expected,
            name,
            own_order=False,
            missing=missing,
            extra=extra or ("error" if self._split is None else "ignore"),
            explain=lambda extra: "",
        )
        raise_errors(choice.findings)
        scenes = [NO_SCENE] * len(choice.samples)
        for store, at, rows in self._found(choice.samples):
            names = store.texts("scene", "name", linked(store, "sample", "scene_token", rows))
            for frame, scene in zip(at, names):
                scenes[frame] = scene
        coverage = {**choice.coverage(None), "scenes": len({*scenes}), "samples": len(scenes)}
        return Frames(choice.samples, scenes, coverage, choice.findings)

    def _found(self, tokens: Sequence[str]) -> list[tuple[Store, list[int], I64]]:
        """Versions that share a sample agree on it, so the smallest that has it will do."""
        found, left = [], list(range(len(tokens)))
        for store, row_of in self._rows:
            if at := [frame for frame in left if tokens[frame] in row_of]:
                found.append((store, at, np.array([row_of[tokens[frame]] for frame in at])))
                left = [frame for frame in left if tokens[frame] not in row_of]
        return found

    @cached_property
    def _rows(self) -> list[tuple[Store, dict[str, int]]]:
        if self._data is None:
            return []
        splits = candidates(self._data, self._version, self._split).splits
        rows: dict[Path, tuple[Store, dict[str, int]]] = {}
        for split in splits:
            row_of = rows.setdefault(split.store.folder, (split.store, {}))[1]
            row_of.update(zip(split.samples, split.rows.tolist()))
        return sorted(rows.values(), key=lambda each: len(each[1]))

    def _map(self, place: Path) -> MapIndex:
        if place not in self._maps:
            self._maps[place] = MapIndex(Expansion(find_map(place.parent, place.name)).road_map)
        return self._maps[place]


def refuse_repeats(given: Given) -> None:
    if repeated := [token for token, count in Counter(given.samples).items() if count > 1]:
        message = f"It has {counted(len(repeated), 'frame')} more than once: {some_of(repeated)}."
        fix = "Give each once. A distributed sampler pads its last batch with repeats."
        raise_errors([given.finding("repeated-samples", "error", message, fix)])


def need_truth(data: object, truth: object) -> None:
    if data is None and truth is None:
        raise InputError("There is no truth. Give the dataset as --data, or a file as --truth.")
