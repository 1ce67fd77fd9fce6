"""nuScenes-format tables, opened in place and cached as memory-mapped columns."""

from __future__ import annotations

import contextlib
import json
import mmap
import os
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from roadtest.base.arrays import I32, U64, Array
from roadtest.base.cache import ArrayCache, cache_folder, digest, file_stamp
from roadtest.base.errors import InputError, did_you_mean, nearest, shortened, some_of
from roadtest.base.files import PathLike, reading, user_path
from roadtest.base.progress import progress
from roadtest.formats.nuscenes.schema import TABLES, field_of
from roadtest.formats.nuscenes.tables import HASH, KEY, SPAN, UNFIT, read_columns, token_hashes

NO_LINK, BROKEN_LINK = -1, -2
_CACHE_FORMAT = 1
_CACHED_TOKENS = 100_000
_QUIET_BYTES = 8 << 20  # Read in a blink, so not worth a progress bar.

Needs = Mapping[str, Iterable[str]]


class Store:
    """One version of a dataset. Columns are read from its JSON files when first asked for."""

    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(os.path.abspath(folder))  # noqa: PTH100 - a link keeps its own name.
        home = cache_folder() / "tables" / digest(_CACHE_FORMAT, str(self.folder.resolve()))
        self._cache = ArrayCache(home)

    def __repr__(self) -> str:
        return f"Store({str(self.folder)!r})"

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return Store, (self.folder,)

    @property
    def root(self) -> Path:
        return self.folder.parent

    @property
    def version(self) -> str:
        return self.folder.name

    @property
    def tables(self) -> list[str]:
        """The tables on disk, with any that the format's variants add."""
        names = (path.stem for path in self.folder.glob("[!.]*.json"))
        return sorted(name for name in names if name != "splits")

    def path(self, table: str) -> Path:
        return self.folder / f"{table}.json"

    def count(self, table: str) -> int:
        return len(self._raw(table, HASH))

    def column(self, table: str, field: str) -> Array:
        """One field of every record, read-only. Text comes as UTF-8 bytes.

        A link comes as rows of the table it points to: `NO_LINK` where it is empty, `BROKEN_LINK`
        where no record has that token. Lists of links run together; `<field>.count` divides them.
        """
        own = field in (SPAN, HASH, KEY)
        target = None if own else field_of(table, field.removesuffix(".count")).target
        if target is None or field.endswith(".count"):
            return self._raw(table, field)
        return self.derived(
            f"{table}.{field}.rows",
            [table, target],
            lambda: self._rows(target, self._raw(table, field)),
        )

    def texts(self, table: str, field: str, rows: Array | slice = slice(None)) -> list[str]:
        return [text.decode() for text in self.column(table, field)[rows].tolist()]

    def row(self, table: str, token: str) -> int:
        """Where a token is in its table. Negative if it is not."""
        return int(self._rows(table, token_hashes([token[:1000]]))[0])

    def get(self, table: str, token: str) -> dict[str, Any]:
        """A record as its file has it, with every field."""
        if table not in TABLES and table not in self.tables:
            raise KeyError(f"There is no table {table!r}. There are {some_of(self.tables, 20)}.")
        self.prepare({table: [HASH, SPAN]})
        row = self.row(table, token)
        if row < 0:
            holders = (name for name in TABLES if self.path(name).exists())
            holder = next((name for name in holders if self.row(name, token) >= 0), None)
            where = f"It is a token of {holder}" if holder else "No other table has it either"
            raise KeyError(f"{table} has no token {token!r}. {where}.")
        start, end = self._raw(table, SPAN)[row]
        with reading(self.path(table)), self.path(table).open("rb") as file:
            file.seek(start)
            record: dict[str, Any] = json.loads(file.read(end - start))
        return record

    def records(self, table: str, rows: Array, kind: Any) -> list[Any]:
        """These rows, as a type that msgspec can decode."""
        spans = self._raw(table, SPAN)[rows].tolist()
        with (
            reading(self.path(table)),
            self.path(table).open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content,
        ):
            texts = [content[start:end].decode() for start, end in spans]
        with contextlib.suppress(msgspec.DecodeError):
            return list(map(msgspec.json.Decoder(kind).decode, texts))
        found = []
        for record in map(json.loads, texts):  # It takes NaN, and lets the record be named.
            try:
                found.append(msgspec.convert(record, kind))
            except UNFIT as error:
                token = shortened(repr(record.get("token")))
                raise InputError(
                    f"{self.path(table)}: record {token}: {error.__cause__ or error}. Correct it."
                ) from None
        return found

    def prepare(self, *needs: Needs, workers: int | None = None) -> None:
        """Cache these fields of these tables, reading each file once at most."""
        columns: dict[str, set[str]] = {}
        for table, fields in (item for each in needs for item in each.items()):
            columns.setdefault(table, set()).update(fields)
            for field in fields:
                if "." not in field and (target := field_of(table, field).target):
                    columns.setdefault(target, set()).add(HASH)
        stamps = self._stamps(columns)
        lacking = {
            table: [
                n for n in sorted(names) if self._cache.get(f"{table}.{n}", stamps[table]) is None
            ]
            for table, names in columns.items()
        }
        lacking = {table: names for table, names in lacking.items() if names}
        size = sum(self.path(table).stat().st_size for table in lacking)
        title = f"Indexing {size / 1e6:,.0f} MB of {self.version}, once"
        with progress(title, size, quiet=size < _QUIET_BYTES) as advance:
            for table, names in lacking.items():
                read = read_columns(self.path(table), names, workers, advance)
                self._check_unchanged({table: stamps[table]})
                for name, values in read.items():
                    self._cache.put(f"{table}.{name}", stamps[table], values)

    def derived(self, name: str, tables: Iterable[str], build: Callable[[], Array]) -> Array:
        """`build()`, cached until one of the tables that it reads changes."""
        stamps = self._stamps(tables)
        stamp = digest(sorted(stamps.items()))
        cached = self._cache.get(name, stamp)
        if cached is not None:
            return cached
        built = build()
        self._check_unchanged(stamps)
        return self._cache.put(name, stamp, built)

    def _raw(self, table: str, name: str) -> Array:
        while (found := self._cache.get(f"{table}.{name}", self._stamps([table])[table])) is None:
            self.prepare({table: [name]})
        return found

    def _rows(self, table: str, hashes: U64) -> I32:
        """The row that has each token. Of records that share one, the last, as in the devkit."""
        own = self._raw(table, HASH)
        order = self.derived(f"{table}.order", [table], lambda: _order(own))
        ascending = self.derived(f"{table}.ascending", [table], lambda: own[order])
        rows = np.full(len(hashes), BROKEN_LINK, np.int32)
        if len(own):
            asked = np.flatnonzero(hashes)
            if len(own) > _CACHED_TOKENS:
                if len(own) == len(hashes) and np.diff(ascending).all():
                    # Most links between such tables go to the same row or to its neighbour.
                    for step in (-1, 0, 1):
                        hit = np.flatnonzero(np.roll(own, -step) == hashes)
                        rows[hit] = (hit + step) % len(own)
                    asked = asked[rows[asked] < 0]
                # In order, the searches stay in the processor's cache.
                asked = asked[np.argsort(hashes[asked])]
            wanted = hashes[asked]
            places = np.searchsorted(ascending, wanted, side="right") - 1
            rows[asked] = np.where(ascending[places] == wanted, order[places], BROKEN_LINK)
        rows[hashes == 0] = NO_LINK
        return rows

    def _stamps(self, tables: Iterable[str]) -> dict[str, str]:
        stamps, absent = {}, []
        for table in tables:
            with reading(self.path(table)):
                try:
                    stamps[table] = digest(file_stamp(self.path(table)))
                except FileNotFoundError:
                    absent.append(f"{table}.json")
        if absent:
            raise InputError(
                f"{self.folder} lacks {some_of(sorted(absent), 13)}. "
                "Unpack the dataset's metadata archive there."
            )
        return stamps

    def _check_unchanged(self, stamps: dict[str, str]) -> None:
        for table, stamp in self._stamps(stamps).items():
            if stamp != stamps[table]:
                raise InputError(f"{self.path(table)} changed while it was being read. Run again.")


def _order(hashes: U64) -> I32:
    order = np.argsort(hashes)
    if not np.diff(hashes[order]).all():
        order = np.argsort(hashes, kind="stable")  # Slower, and only repeated tokens need it.
    return order.astype(np.int32)


def versions(path: PathLike, version: str | None = None) -> list[Store]:
    """The sets of tables in a data root, or the one that `path` itself is."""
    root = user_path(path)
    with reading(root):
        if not root.is_dir():
            state = "is a file" if root.exists() else "does not exist"
            raise InputError(
                f"{root} {state}. Give the folder that holds v1.0-trainval or the like."
            )
        folders = [root] if _holds_tables(root) else sorted(root.iterdir())
    found = [Store(folder) for folder in folders if _holds_tables(folder)]
    if not found:
        for folder in folders:
            if folder.name.startswith(("v1.", "annotation")):
                with reading(folder):  # Raises if the folder is closed to this user.
                    (folder / "sample.json").exists()
        deeper = sorted(path.parents[1] for path in root.glob("*/*/scene.json"))
        advice = f"Try {some_of(deeper)}." if deeper else "Unpack the metadata archive there."
        raise InputError(f"{root} has no folder of nuScenes tables (sample.json, ...). {advice}")
    names = [store.version for store in found]
    if version is not None and version not in names:
        raise InputError(
            f"{root} has no version {version!r}. {did_you_mean(nearest(version, names))}"
            f"It has {some_of(names, 10)}."
        )
    return [store for store in found if version in (None, store.version)]


def holds_versions(path: PathLike) -> bool:
    try:
        return bool(versions(path))
    except InputError:
        return False


def _holds_tables(folder: Path) -> bool:
    # Unlike `Path.is_file`, this passes over folders that may not be read, such as lost+found.
    return any(os.path.isfile(folder / f"{name}.json") for name in ("sample", "scene"))  # noqa: PTH113


def open(path: PathLike, version: str | None = None) -> Store:
    """Open a nuScenes, Lyft or T4 dataset by its root or its folder of tables."""
    found = versions(path, version)
    if len(found) > 1:
        names = some_of([store.version for store in found], 10)
        raise InputError(f"{path} has several versions: {names}. Name one as the version.")
    return found[0]
