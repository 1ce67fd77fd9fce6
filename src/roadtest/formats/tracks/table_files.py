"""CSV, Parquet and Feather files: their headers, and their columns as they are.

Polars is imported late.
"""

from __future__ import annotations

import contextlib
import csv
import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.base.errors import InputError, counted, shortened
from roadtest.base.files import read_head, reading, replacing, writing
from roadtest.formats.tracks.cautions import caution

if TYPE_CHECKING:
    import polars as pl

_BINARY = (".parquet", ".feather")
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 20


@dataclass(frozen=True)
class Header:
    path: Path
    names: Sequence[str]  # As the file spells them.
    line: int | None = None  # From 1. Only text files have lines.
    separator: str = ","

    def position(self, name: str) -> int | None:
        found = [at for at, own in enumerate(self.names) if key_of(own) == key_of(name)]
        if len(found) > 1:
            raise InputError(f"{self.path} has {len(found)} columns named {name}. Keep one.")
        return found[0] if found else None


@functools.lru_cache(1024)
def key_of(name: str) -> str:
    return "".join(name.lower().replace("_", " ").split())


def read_header(path: Path, expected: Iterable[str]) -> Header:
    """In a text file, the first of the first lines that has most of the expected names."""
    read_head(path, 64)
    if path.suffix.lower() in _BINARY:
        with decoding(path):
            return Header(path, _binary_names(path))
    with reading(path), path.open(encoding="utf-8-sig", newline="\n") as file:
        lines = [file.readline(1 << 16).rstrip("\r\n") for _ in range(_MOST_TITLE_LINES)]
    if "\r" in lines[0] or "\0" in lines[0]:
        raise InputError(f"{path}: its encoding or line ends are unusual. Save it as CSV UTF-8.")
    keys = set(map(key_of, expected))
    with decoding(path):
        headers = [
            Header(path, next(csv.reader([line], delimiter=separator)), number, separator)
            for number, line in enumerate(lines, 1)
            for separator in _SEPARATORS
        ]
    return max(headers, key=lambda header: len(keys.intersection(map(key_of, header.names))))


def read_columns(
    header: Header, found: Mapping[str, int], types: Mapping[str, Any]
) -> pl.DataFrame:
    """Those at these positions. Text is parsed as `types` only if every cell allows it."""
    import polars as pl

    if header.line is None:
        chosen = (pl.nth(at).alias(name) for name, at in found.items())
        return _scan_binary(header.path).select(chosen).collect()
    try:
        columns = _read_text(header, found, types)
    except pl.exceptions.ComputeError:  # As text, the cells can be mended or named.
        columns = _read_text(header, found, {})
    _check_widths(header, columns.height)
    return columns


def warn_if_unfinished(header: Header) -> None:
    """For tables whose rows nothing counts. A cut in the last cell leaves a valid number."""
    with reading(header.path), header.path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        if header.line and file.read() != b"\n":
            caution(f"{header.path} has no last line end. Check that it is not cut off.")


def estimated_rows(path: Path) -> int:
    """Without reading the table."""
    import polars as pl

    with decoding(path):
        if path.suffix.lower() in _BINARY:
            return int(_scan_binary(path).select(pl.len()).collect().item())
        with path.open("rb") as file:
            head = file.read(1 << 16)
        return head.count(b"\n") * path.stat().st_size // (len(head) or 1)


def write_table(path: Path, columns: Mapping[str, Any]) -> None:
    """CSV, with an empty cell for NaN. A single value stands for a whole column.

    A tuple holds codes and the texts that they stand for.
    """
    import polars as pl

    decoded = {
        name: pl.Series(values[1]).gather(values[0]) if isinstance(values, tuple) else values
        for name, values in columns.items()
    }
    table = pl.DataFrame(decoded, nan_to_null=True)
    with writing(path), replacing(path) as partial, partial.open("wb") as file:
        table.write_csv(file, float_precision=5)


@contextlib.contextmanager
def decoding(path: Path) -> Iterator[None]:
    import polars as pl

    try:
        with reading(path):
            yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, csv.Error) as error:
        cause = shortened(str(error).strip().partition("\n")[0], 200)
        raise InputError(
            f"{path}: not a readable table ({cause}). If it was cut off, copy it again."
        ) from None


def _binary_names(path: Path) -> list[str]:
    import polars as pl

    if path.suffix.lower() == ".parquet":
        return _scan_binary(path).collect_schema().names()
    with path.open("rb") as file:  # Scanning would unpack all of it.
        return list(pl.read_ipc_schema(file))


def _scan_binary(path: Path) -> pl.LazyFrame:
    import polars as pl

    if path.suffix.lower() == ".parquet":
        return pl.scan_parquet(path.absolute(), glob=False)
    return pl.read_ipc(path.read_bytes()).lazy()


def _read_text(header: Header, found: Mapping[str, int], types: Mapping[str, Any]) -> pl.DataFrame:
    import polars as pl

    scan = functools.partial(
        pl.scan_csv,
        header.path.absolute(),
        separator=header.separator,
        skip_lines=(header.line or 1) - 1,
        infer_schema=False,
        truncate_ragged_lines=True,
        glob=False,
    )
    own = scan().collect_schema().names()  # Polars has its own names for empty and repeated ones.
    typed = {own[at]: types[name] for name, at in found.items() if types.get(name)}
    chosen = (pl.nth(at).alias(name) for name, at in found.items())
    return scan(schema_overrides=typed).select(chosen).collect()


def _check_widths(header: Header, rows: int) -> None:
    """A row with a cell too many or too few would put its numbers in the wrong columns."""
    width, path = len(header.names), header.path
    with path.open("rb", buffering=0) as raw:
        block, separators = np.empty(1 << 18, np.uint8), 0
        while size := raw.readinto(block.data):
            separators += int(np.count_nonzero(block[:size] == ord(header.separator)))
    if separators == (rows + 1) * (width - 1):
        return
    with path.open(encoding="utf-8-sig", newline="") as file:
        body = itertools.islice(file, header.line, None)
        records = csv.reader(body, delimiter=header.separator)
        for record in records:
            if len(record) != width and "".join(record[width * (len(record) > width) :]).strip():
                line = records.line_num + (header.line or 0)
                cut = len(record) < width and next(records, None) is None
                raise InputError(
                    f"{path}, line {line}: {counted(len(record), 'cell')} under {width} columns. "
                    + (
                        "The file is cut off: copy or download it again."
                        if cut
                        else "Correct the line. Decimal commas need semicolons between cells."
                    )
                )
