"""From folders or streams of frames to counts for each frame and class, a scene at a time."""

from __future__ import annotations

import itertools
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Union

import numpy as np

from roadtest.base.arrays import I64, Array, starts_of
from roadtest.base.errors import InputError, counted, shortened
from roadtest.base.files import PathLike
from roadtest.base.parallel import parallel_map
from roadtest.benchmarks.class_counts import Totals, items_table, totals_of_frames
from roadtest.benchmarks.keyframes import Keyframes, choose_keyframes
from roadtest.benchmarks.lidarseg.classes import (
    CLASSES,
    WITH_IGNORE,
    class_of_index,
    foreign_categories,
)
from roadtest.benchmarks.lidarseg.frames import Frame
from roadtest.benchmarks.samples import Extra, Missing
from roadtest.formats.nuscenes.point_labels import (
    File,
    Kind,
    PointLabels,
    ResultFolder,
    open_labels,
    open_results,
    scan_tokens,
)
from roadtest.formats.nuscenes.splits import SplitLike, find_splits
from roadtest.formats.nuscenes.store import Store, versions
from roadtest.model.finding import Finding

if TYPE_CHECKING:
    import polars as pl

Results = Union[PathLike, Mapping[str, Any], Iterable[Sequence[Any]]]
_MOST_HELD = 256  # Frames of a scene of any length, unless it is tracked.


class Counting(NamedTuple):
    """How a task counts. Both functions take the class of each of the truth's indices."""

    kind: Kind
    # Something small for each frame.
    measure: Callable[[Sequence[Frame], I64], Sequence[Array]]
    # From those of one scene, in time order, to (F, 16, K) counts and a (17, 17) confusion matrix.
    reduce: Callable[[Sequence[Array], I64], tuple[Array, I64]]
    tracks: bool = False


@dataclass(frozen=True)
class Scope:
    data: PathLike | Store | None
    truth: PathLike | None
    split: SplitLike | None
    version: str | None
    missing: Missing
    extra: Extra | None
    workers: int | None

    def keyframes(self, given: Sequence[str], file: str | None, store: Store) -> Keyframes:
        return choose_keyframes(
            store, given, file, split=self.split, missing=self.missing, extra=self.extra
        )


@dataclass(frozen=True, eq=False)
class Tally:
    """F frames, scene by scene."""

    samples: tuple[str, ...]
    scenes: tuple[str, ...]  # Of each frame.
    counts: Array  # (F, 16, K)
    confusion: I64  # (17, 17) points by true and predicted class
    coverage: dict[str, Any]
    findings: list[Finding]
    # If the frames are files: their dataset, the class of each true index, and their paths.
    files: tuple[Store, I64, Sequence[Frame]] | None = None
    store: Store | None = None

    def totals(self) -> Totals:
        return totals_of_frames(self.scenes, self.counts)

    def items(self, columns: Sequence[str]) -> pl.DataFrame:
        return items_table(self.scenes, self.samples, CLASSES, columns, self.counts)


class _Part(NamedTuple):
    scene: str
    samples: Sequence[str]
    counts: Array
    confusion: I64


def open_given(results: Results, kind: Kind, split: SplitLike | None) -> ResultFolder | Results:
    return (
        open_results(results, kind, split) if isinstance(results, (str, os.PathLike)) else results
    )


def tally(results: ResultFolder | Results, counting: Counting, scope: Scope) -> Tally:
    if scope.data is None:
        chosen = (scope.truth, scope.split, scope.version, scope.extra)
        if isinstance(results, ResultFolder) or any(each is not None for each in chosen):
            raise InputError("Files, truth, split, version and extra need a dataset. Give `data`.")
        return _of_plain(_entries(results, "(scene, true labels, predicted labels)"), counting)
    stores = [scope.data] if isinstance(scope.data, Store) else versions(scope.data, scope.version)
    if scope.split is not None and not isinstance(scope.split, (str, os.PathLike)):
        scope = replace(scope, split=list(scope.split))  # It is read more than once.
    if len(stores) > 1:
        stores = list(dict.fromkeys(split.store for split in find_splits(stores, scope.split)))
    if isinstance(results, ResultFolder):
        return _of_folder(results, _best_index(stores, list(results.files)), counting, scope)
    entries = _entries(results, "(token, labels)")
    first = next(entries)
    indexes = list(map(_Index, stores))
    fitting = [index for index in indexes if str(first[0]) in index.row] or indexes[:1]
    if len(fitting) > 1:
        names = " and ".join(index.store.version for index in fitting)
        raise InputError(f"The first frame is in both {names}. Name the version or the split.")
    return _of_stream(itertools.chain([first], entries), fitting[0], counting, scope)


class _Index:
    """A version's samples, by their own tokens and by those of their lidar key frames."""

    def __init__(self, store: Store) -> None:
        self.store, self.samples = store, store.texts("sample", "token")
        self.scans = scan_tokens(store, np.arange(len(self.samples)))
        rows = range(len(self.samples))
        self.row = dict(zip(self.samples, rows))
        self.row.update(zip(self.scans, rows))
        self.row.pop("", None)

    def sample(self, token: str) -> str:
        return self.samples[self.row[token]] if token in self.row else token

    def frame(self, row: int, labels: PointLabels, predicted: Any) -> Frame:
        return Frame(self.samples[row], File(labels.file(self.scans[row])), predicted)


def _best_index(stores: Sequence[Store], tokens: Sequence[str]) -> _Index:
    """The smallest version that has the most of these tokens: mini is a part of trainval."""
    best: tuple[int, _Index] | None = None
    for store in sorted(stores, key=lambda store: store.count("sample")):
        index = _Index(store)
        known = sum(map(index.row.__contains__, tokens))
        if best is None or known > best[0]:
            best = known, index
        if known == len(tokens):
            break
    assert best is not None
    return best[1]


def _of_folder(results: ResultFolder, index: _Index, counting: Counting, scope: Scope) -> Tally:
    files = dict(zip(map(index.sample, results.files), results.files.values()))
    if len(files) < len(results.files):
        raise InputError(
            f"{results.folder} has {counted(len(results.files) - len(files), 'frame')} twice, "
            "under the tokens of its sample and of its sample_data. Keep the latter."
        )
    keyframes = scope.keyframes(list(files), str(results.folder), index.store)
    labels = open_labels(index.store, counting.kind, scope.truth)
    classes, start = class_of_index(labels), starts_of(np.bincount(keyframes.scene)).tolist()
    frames = [
        index.frame(row, labels, files[index.samples[row]]) for row in keyframes.rows.tolist()
    ]

    def count(scene: int) -> _Part:
        span = slice(start[scene], start[scene + 1])
        counts = counting.reduce(counting.measure(frames[span], classes), classes)
        return _Part(keyframes.scenes[scene], keyframes.samples[span], *counts)

    parts = list(parallel_map(count, range(len(keyframes.scenes)), scope.workers))
    whole = _joined(parts, keyframes.coverage, [*keyframes.findings, *foreign_categories(labels)])
    whole.coverage["meta"] = results.meta
    return replace(whole, files=(index.store, classes, frames), store=index.store)


def _of_stream(entries: Iterable[Any], index: _Index, counting: Counting, scope: Scope) -> Tally:
    """Frames come in any order. Each is measured at once, and kept until its scene is complete."""
    store = index.store
    labels = open_labels(store, counting.kind, scope.truth)
    classes = class_of_index(labels)
    scene_of, time_us = (
        store.column("sample", name).tolist() for name in ("scene_token", "timestamp")
    )
    named = scope.split is not None
    wanted = set(
        find_splits([store], scope.split)[0].rows.tolist() if named else index.row.values()
    )
    sizes, names = Counter(scene_of[row] for row in wanted), store.texts("scene", "name")
    held: dict[int, dict[int, Array]] = defaultdict(dict)
    given: dict[str, None] = {}
    parts: dict[int, _Part] = {}

    def close(scene: int) -> None:
        measured = held.pop(scene)
        rows = sorted(measured, key=lambda row: (time_us[row], row))
        counts = counting.reduce([measured[row] for row in rows], classes)
        parts[scene] = _Part(names[scene], [index.samples[row] for row in rows], *counts)

    for token, predicted in entries:
        sample, row = index.sample(str(token)), index.row.get(str(token))
        if sample in given:
            raise InputError(
                f"The sample {shortened(sample)!r} comes twice. Give each frame once; a "
                "distributed sampler repeats some to fill its last batch."
            )
        given[sample] = None
        if row is not None and row in wanted and scene_of[row] >= 0:
            scene = scene_of[row]
            held[scene][row] = counting.measure([index.frame(row, labels, predicted)], classes)[0]
            if len(held[scene]) == sizes[scene]:
                close(scene)
    for scene in list(held):
        close(scene)
    keyframes = scope.keyframes(list(given), None, store)
    scored = set(keyframes.samples)  # A split that is guessed has whole scenes.
    kept = [part for _, part in sorted(parts.items()) if part.samples[0] in scored]
    whole = _joined(kept, keyframes.coverage, [*keyframes.findings, *foreign_categories(labels)])
    return replace(whole, store=store)


def _of_plain(entries: Iterable[Any], counting: Counting) -> Tally:
    classes, parts = np.arange(len(WITH_IGNORE)), []
    seen: Counter[str] = Counter()
    for scene, group in itertools.groupby(entries, lambda entry: str(entry[0])):
        if counting.tracks and scene in seen:
            raise InputError(
                f"The scene {shortened(scene)!r} comes again after another. Give the frames of "
                "each scene together and in time order."
            )
        numbered = zip(itertools.count(seen[scene]), group)
        frames = (Frame(f"{scene}/{number}", *entry[1:]) for number, entry in numbered)
        measured = ((frame.sample, counting.measure([frame], classes)[0]) for frame in frames)
        while batch := dict(itertools.islice(measured, None if counting.tracks else _MOST_HELD)):
            parts.append(_Part(scene, list(batch), *counting.reduce(list(batch.values()), classes)))
            seen[scene] += len(batch)
    coverage = {"version": None, "split": None, "official": False}
    return _joined(parts, coverage | {"scenes": len(seen), "samples": sum(seen.values())}, [])


def _entries(results: Any, form: str) -> Iterator[Any]:
    remedy = f"Give a folder, or {form} for each frame."
    if not isinstance(results, Iterable):
        raise InputError(f"The results are {shortened(repr(results))}. {remedy}")
    empty = True
    for entry in results.items() if isinstance(results, Mapping) else results:
        if not isinstance(entry, (tuple, list)) or len(entry) != form.count(",") + 1:
            raise InputError(f"A frame of the results is {shortened(repr(entry))}. {remedy}")
        empty = False
        yield entry
    if empty:
        raise InputError(f"The results have no frame. {remedy}")


def _joined(parts: Sequence[_Part], coverage: dict[str, Any], findings: list[Finding]) -> Tally:
    confusion = np.sum([part.confusion for part in parts], axis=0)
    true_points = confusion.sum(axis=1).tolist()
    counted_points = {
        "points": sum(true_points[1:]),
        "points_ignored": true_points[0],
        "classes_without_truth": [
            n for n, count in zip(WITH_IGNORE[1:], true_points[1:]) if not count
        ],
    }
    if not counted_points["points"]:
        raise InputError(
            "Every true label is of an ignored class, so there is nothing to score. Check the "
            "truth's classes, and their names in category.json."
        )
    return Tally(
        tuple(sample for part in parts for sample in part.samples),
        tuple(part.scene for part in parts for _ in part.samples),
        np.concatenate([part.counts for part in parts]),
        confusion,
        coverage | counted_points,
        findings,
    )
