"""A dataset's samples in any order. Only tracks and maps are kept, and each sample is cut anew."""

from __future__ import annotations

import contextlib
import functools
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Union

import numpy as np

from roadtest.base.arrays import I64, Array
from roadtest.base.bundle import load_bundle, save_bundle
from roadtest.base.cache import cache_folder, digest, digest_arrays, file_stamp
from roadtest.base.errors import counted
from roadtest.base.files import PathLike, reading
from roadtest.base.parallel import parallel_map
from roadtest.base.progress import announce, progress
from roadtest.formats.tracks.navsim import open_recordings_or_logs
from roadtest.formats.tracks.own_columns import Columns
from roadtest.formats.tracks.part import Part
from roadtest.formats.tracks.recordings import Recordings, read_part
from roadtest.model.forecasting import Samples
from roadtest.model.recording import Recording
from roadtest.sim.forecasting.gathering import Tracks
from roadtest.sim.forecasting.polylines import Polylines
from roadtest.sim.forecasting.samples import BATCH, Content, Source, fingerprint, gather, rows_of
from roadtest.sim.forecasting.targets import Choice, choose_targets

Data = Union[PathLike, Recordings, Recording, Iterable[Recording]]

_FORMAT = 1
# Formats of short scenarios with a map each. They are slow to read and may not fit in memory.
_CACHED = ("scenarionet", "waymo", "gpudrive", "av2")
_GROUP_BYTES = 1 << 30  # Of files for one entry, which holds a file open.
_PROCESS_BYTES = 200 << 20  # Fewer are read before a process has started.


class _Piece(NamedTuple):
    source: Source | None  # Unless it has no targets.
    rows: I64
    left_out: dict[str, int]
    cautions: Sequence[str]


class SampleSet:
    """The samples of a dataset, or of recordings. Index it with a slice or with numbers.

    Once made it uses only NumPy and kernels, so forked workers can share it. Its samples have no
    `road_maps`.
    """

    def __init__(
        self,
        data: Data,
        choice: Choice | None = None,
        content: Content | None = None,
        *,
        columns: Columns = None,
        version: str | None = None,
        workers: int | None = None,
    ) -> None:
        self.choice, self.content = choice or Choice(), content or Content()
        self.recordings, self.left_out = 0, Counter[str]()
        self._sources: list[Source] = []
        if isinstance(data, (str, os.PathLike)):
            data = open_recordings_or_logs(data, columns=columns, version=version)
        recordings = [data] if isinstance(data, Recording) else data
        rows = [np.empty((0, 4), np.int64)]
        for piece in _read(recordings, self.choice, self.content, workers):
            self.recordings += 1
            self.left_out.update(piece.left_out)
            if piece.source is not None:
                rows.append(piece.rows + np.array([len(self._sources), 0, 0, 0]))
                self._sources.append(piece.source)
        self._rows = np.concatenate(rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: slice | int | Sequence[int] | Array) -> Samples:
        """One number gives a batch of one."""
        return gather(self._sources, self._rows[index].reshape(-1, 4), self.content)

    def __repr__(self) -> str:
        return f"<SampleSet: {self.coverage}>"

    @property
    def coverage(self) -> str:
        text = f"{counted(len(self), 'target')} in {counted(self.recordings, 'recording')}"
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.left_out.items())
        return f"{text}; left out: {reasons}" if reasons else text

    def batches(self, size: int = BATCH) -> Iterator[Samples]:
        """All, in the dataset's order."""
        return (self[first : first + size] for first in range(0, len(self), size))

    def fingerprints(self) -> list[str]:
        """Of the recordings that have targets."""
        return [fingerprint(source.tracks.position_m) for source in self._sources]

    def digest(self) -> str:
        """It changes with anything that a sample holds."""
        shared = {id(source.polylines): source.polylines for source in self._sources}
        of_map = {key: digest_arrays(lines) for key, lines in shared.items()}
        each = [(digest_arrays(one.tracks), of_map[id(one.polylines)]) for one in self._sources]
        return digest(each, digest_arrays([self._rows]))


def _read(
    data: Recordings | Iterable[Recording], choice: Choice, content: Content, workers: int | None
) -> Iterator[_Piece]:
    if not isinstance(data, Recordings):
        yield from (_piece(recording, choice, content) for recording in data)
        return
    of_part = functools.partial(_pieces_of, choice=choice, content=content)
    shaping = choice, replace(content, agents=1, polylines=min(content.polylines, 1))
    with progress(f"Reading {data.path}", len(data.parts)) as advance:
        for parts, stamps in _groups(data.parts):
            size, files = sum(stamp[0] for stamp in stamps), [part.files[0] for part in parts]
            entry = cache_folder() / "forecasting" / digest(*map(Path.absolute, files))
            stamp = digest(_FORMAT, [part.name for part in parts], stamps, shaping)
            if stamps and (pieces := _loaded(entry, stamp)) is not None:
                for caution in (each for piece in pieces for each in piece.cautions):
                    announce(f"Warning: {caution}")
                advance(len(parts))
                yield from pieces
                continue
            pieces, count = [], workers if size > _PROCESS_BYTES else 1
            with contextlib.closing(parallel_map(of_part, parts, count, processes=True)) as found:
                for some in found:
                    pieces += some
                    advance(1)
            if stamps and _saved(entry, stamp, pieces, size) and size > _PROCESS_BYTES:
                pieces = _loaded(entry, stamp) or pieces  # Mapped, so that memory is free again.
            yield from pieces


def _groups(parts: Sequence[Part]) -> Iterator[tuple[list[Part], list[tuple[int, ...]]]]:
    """Parts that share an entry of the cache, and the stamps of their files, if they get one."""
    if parts[0].reader not in _CACHED:
        yield list(parts), []
        return
    group, stamps, size = [], [], 0
    for part in parts:
        files, folder = [*part.files], part.files[0].parent
        with reading(files[0]):
            if part.reader == "av2":
                names = f"log_map_archive_{files[0].stem.removeprefix('scenario_')}.json"
                files += [*folder.glob(names), *folder.glob("map/*.json"), *folder.glob("city_*")]
            own = [file_stamp(file) for file in files]
        group.append(part)
        stamps += own
        size += sum(stamp[0] for stamp in own)
        if size >= _GROUP_BYTES or part is parts[-1]:
            yield group, stamps
            group, stamps, size = [], [], 0


def _pieces_of(part: Part, choice: Choice, content: Content) -> list[_Piece]:
    recordings = read_part(replace(part, for_samples=True))
    return [_piece(recording, choice, content) for recording in recordings]


def _piece(recording: Recording, choice: Choice, content: Content) -> _Piece:
    targets = choose_targets(recording, choice, content.history_steps, content.future_steps)
    source = None
    if len(targets):
        source = Source.of(targets.recording, content)
        ids = {track: source.ids[track] for track in set(targets.track.tolist())}
        source = replace(source, ids=ids, road_map=None)
    return _Piece(
        source, rows_of(targets, content), {**(targets.left_out or {})}, recording.cautions
    )


def _saved(entry: Path, stamp: str, pieces: Sequence[_Piece], most_bytes: int) -> bool:
    facts, arrays = [], list[Array]()
    for source, rows, left_out, cautions in pieces:
        named = source and (source.name, [source.ids[track] for track in rows[:, 1].tolist()])
        facts.append([named, left_out, cautions])
        if source is not None:
            arrays += [rows, source.frame_us, *source.tracks, *source.polylines]
    size = sum(array.nbytes + 64 for array in arrays) + len(repr(facts))
    return size <= most_bytes and save_bundle(
        entry, stamp, facts, {str(number): array for number, array in enumerate(arrays)}
    )


def _loaded(entry: Path, stamp: str) -> list[_Piece] | None:
    if (bundle := load_bundle(entry, stamp)) is None:
        return None
    pieces, arrays = [], iter(bundle[1].values())
    for named, left_out, cautions in bundle[0]:
        source, rows = None, np.empty((0, 4), np.int64)
        if named:
            rows, frame_us = next(arrays), next(arrays)
            tracks = Tracks(*(next(arrays) for _ in Tracks._fields))
            lines = Polylines(*(next(arrays) for _ in Polylines._fields))
            ids = dict(zip(rows[:, 1].tolist(), named[1]))
            source = Source(named[0], ids, frame_us, tracks, lines, None)
        pieces.append(_Piece(source, rows, left_out, cautions))
    return pieces
