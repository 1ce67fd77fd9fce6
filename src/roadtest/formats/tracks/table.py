"""Columns by name from CSV, Parquet and Feather files, also as spreadsheets save them.

This is the only module of `formats` that uses polars, and it imports it late.
"""

from __future__ import annotations

import contextlib
import csv
import enum
import functools
import itertools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.base.arrays import F64, I64, Array
from roadtest.base.errors import InputError, counted, shortened, some_of
from roadtest.base.files import read_head, reading, replacing, writing
from roadtest.base.progress import announce

if TYPE_CHECKING:
    import polars as pl

_BINARY = (".parquet", ".feather")
_SEPARATORS = ",;\t|"
_MOST_TITLE_LINES = 20
_MOST_WHOLE = 2**53
_MOST_NUMBER = 1e20  # Larger ones stand for infinity, and would overflow.
_POINTED = r"^(\d+)[.,]0+$"


class Cell(enum.Enum):
    """What a column holds. The values are for messages."""

    WHOLE = "a whole number"
    NUMBER = "a finite number"
    NUMBER_OR_EMPTY = "a number or nothing"
    TEXT = "a name"
    TEXT_OR_EMPTY = "text"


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


@dataclass(frozen=True, eq=False)
class Table:
    header: Header
    _columns: pl.DataFrame
    _rows: I64 | None  # Each row's place in the file, if empty ones were left out.

    def __len__(self) -> int:
        return self._columns.height

    def __contains__(self, name: str) -> bool:
        return name in self._columns.columns

    def __getitem__(self, name: str) -> Array:
        """Numbers, with NaN for an empty cell."""
        return self._columns[name].to_numpy(writable=True)

    def take(self, rows: I64) -> Table:
        places = rows if self._rows is None else self._rows[rows]
        return Table(self.header, self._columns[rows], places)

    def stacked(self, *names: str) -> F64:
        values = np.empty((len(self), len(names)))
        for column, name in enumerate(names):
            end = 0
            for chunk in self._columns[name].get_chunks():  # Joining them would be another copy.
                values[end : (end := end + len(chunk)), column] = chunk.to_numpy()
        return values

    def texts(self, name: str, rows: I64 | None = None) -> list[str]:
        column = self._columns[name] if rows is None else self._columns[name].gather(rows)
        return [text or "" for text in column.to_list()]

    def coded(self, name: str) -> tuple[I64, list[str]]:
        """Codes into the column's distinct texts."""
        import polars as pl

        column = self._columns[name]
        distinct = column.unique(maintain_order=True)
        codes = column.cast(pl.Enum(distinct)).to_physical().to_numpy()
        return codes.astype(np.int64), distinct.to_list()

    def where(self, row: int) -> str:
        """For messages: the file, and the line or the row."""
        row = int(row if self._rows is None else self._rows[row]) + 1
        line = self.header.line
        return f"{self.header.path}, " + (f"row {row}" if line is None else f"line {line + row}")


def key_of(name: str) -> str:
    return "".join(name.lower().replace("_", " ").split())


def read_header(path: Path, expected: Iterable[str]) -> Header:
    """In a text file, the first of the first lines that has most of the expected names."""
    read_head(path, 64)
    if path.suffix.lower() in _BINARY:
        with _decoding(path):
            return Header(path, _scan_binary(path).collect_schema().names())
    with reading(path), path.open(encoding="utf-8-sig", newline="\n") as file:
        lines = [file.readline(1 << 16).rstrip("\r\n") for _ in range(_MOST_TITLE_LINES)]
    if "\r" in lines[0] or "\0" in lines[0]:
        raise InputError(f"{path}: its encoding or line ends are unusual. Save it as CSV UTF-8.")
    keys = set(map(key_of, expected))
    with _decoding(path):
        headers = [
            Header(path, next(csv.reader([line], delimiter=separator)), number, separator)
            for number, line in enumerate(lines, 1)
            for separator in _SEPARATORS
        ]
    return max(headers, key=lambda header: len(keys.intersection(map(key_of, header.names))))


def read_table(
    source: Path | Header, cells: Mapping[str, Cell], optional: Collection[str] = ()
) -> Table:
    """Those columns, without empty rows. Case, spaces and underscores in names do not matter."""
    import polars as pl

    header = source if isinstance(source, Header) else read_header(source, cells)
    found = {name: at for name in cells if (at := header.position(name)) is not None}
    if missing := [name for name in cells if name not in found and name not in optional]:
        raise InputError(
            f"{header.path} has no column {some_of(missing, 8)}. Its columns are "
            f"{some_of(header.names, 20)}. Restore the header, or the file if it was cut off."
        )
    types: dict[Cell, Any] = {Cell.WHOLE: pl.Int64, Cell.NUMBER: pl.Float64}
    types[Cell.NUMBER_OR_EMPTY] = pl.Float64
    with _decoding(header.path):
        if header.line is None:
            chosen = (pl.nth(at).alias(name) for name, at in found.items())
            columns = _scan_binary(header.path).select(chosen).collect()
        else:
            try:
                columns = _read_text(header, found, {n: types.get(cells[n]) for n in found})
            except pl.exceptions.ComputeError:  # As text, the cells can be mended or named.
                columns = _read_text(header, found, {})
            _check_widths(header, columns.height)
        table = _without_empty_rows(header, columns)
        _check_decimal_marks(table, [name for name in found if cells[name] in types])
        typed = [_typed(table, name, cells[name]) for name in found]
    return Table(header, pl.DataFrame(typed), table._rows)


def read_rows(
    source: Path | Header, cells: Mapping[str, Cell], optional: Collection[str] = ()
) -> Table:
    """The same, of a table that must not be empty."""
    table = read_table(source, cells, optional)
    if not len(table):
        raise InputError(f"{table.header.path} has no rows. If it was cut off, copy it again.")
    return table


def warn_if_unfinished(header: Header) -> None:
    """For tables whose rows nothing counts. A cut in the last cell leaves a valid number."""
    with reading(header.path), header.path.open("rb") as file:
        file.seek(-1, os.SEEK_END)
        if header.line and file.read() != b"\n":
            announce(f"Warning: {header.path} has no last line end. Check that it is not cut off.")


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
def _decoding(path: Path) -> Iterator[None]:
    import polars as pl

    try:
        with reading(path):
            yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, csv.Error) as error:
        cause = shortened(str(error).strip().partition("\n")[0], 200)
        raise InputError(
            f"{path}: not a readable table ({cause}). If it was cut off, copy it again."
        ) from None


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


def _without_empty_rows(header: Header, columns: pl.DataFrame) -> Table:
    import polars as pl

    columns = columns.with_columns(pl.col(pl.String).str.strip_chars().replace("", None))
    if not all(columns.null_count().row(0)):
        return Table(header, columns, None)
    filled = columns.select(pl.any_horizontal(pl.all().is_not_null())).to_series()
    return Table(header, columns.filter(filled), np.flatnonzero(filled.to_numpy()))


def _check_decimal_marks(table: Table, names: Sequence[str]) -> None:
    """A comma is a decimal mark only where it can be neither a separator nor a thousands mark."""
    import polars as pl

    texts = [table._columns[name] for name in names if table._columns[name].dtype == pl.String]

    def example(mark: str) -> tuple[int, pl.Series] | None:
        pattern = rf"^[-+]?[\d.,]*[{mark}]\d"
        hits = ((column.str.contains(pattern).arg_true(), column) for column in texts)
        return next(((rows[0], column) for rows, column in hits if len(rows)), None)

    comma = example(",")
    if comma and (table.header.separator == "," or example(".")):
        row, column = comma
        raise InputError(
            f"{table.where(row)}: {column.name} is {shortened(column[row])!r}, and in this file "
            "the comma could mark decimals or thousands. Use one decimal mark and no other."
        )


def _typed(table: Table, name: str, cell: Cell) -> pl.Series:
    import polars as pl

    column = values = table._columns[name]
    if cell in (Cell.TEXT, Cell.TEXT_OR_EMPTY):
        values = (column.fill_nan(None) if column.dtype.is_float() else column).cast(pl.String)
        # Ids that were saved as 7.0. Among others, 1.000 may be a thousand.
        if all(part.str.contains(_POINTED).all() for part in (values.head(1), values)):
            values = values.str.replace(_POINTED, "${1}")
        if cell is Cell.TEXT_OR_EMPTY or not values.null_count():
            return values
        bad = values.is_null()
    elif cell is Cell.WHOLE and column.dtype.is_integer():
        values = column.cast(pl.Int64)
        bad = values.is_null()
    else:
        if column.dtype == pl.String:
            values = column.str.replace(",", ".", literal=True)
        elif not column.dtype.is_numeric():  # A date would pass as a count of its own unit.
            values = column.cast(pl.String)
        values = values.cast(pl.Float64, strict=False)
        bad = values.is_between(-_MOST_NUMBER, _MOST_NUMBER).not_().fill_null(True)
        if cell is Cell.NUMBER_OR_EMPTY:
            bad &= (column.is_not_null() & values.is_nan().not_().fill_null(True)).fill_null(False)
        elif cell is Cell.WHOLE:
            bad |= (values != values.round()) | (values.abs() > _MOST_WHOLE)
            values = values.cast(pl.Int64, strict=False)
    if bad.any():
        row = bad.arg_true()[0]
        held = "empty" if column[row] is None else repr(shortened(str(column[row])))
        raise InputError(
            f"{table.where(row)}: {name} is {held}, not {cell.value} "
            f"({counted(int(bad.sum()), 'row')} like this). Correct it, or remove the row."
        )
    return values
