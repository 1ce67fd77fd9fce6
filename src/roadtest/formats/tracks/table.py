"""Columns by name, whose cells are checked, also as spreadsheets save them."""

from __future__ import annotations

import enum
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.base.arrays import F64, I64, Array
from roadtest.base.errors import InputError, counted, shortened, some_of
from roadtest.formats.tracks.table_files import Header, decoding, read_columns, read_header

if TYPE_CHECKING:
    import polars as pl

_FEW_ROWS = 50_000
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

    def without_columns(self) -> Table:
        """To name rows by, once their memory is free."""
        return Table(self.header, self._columns.clear(), self._rows)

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
    with decoding(header.path):
        columns = read_columns(header, found, {name: types.get(cells[name]) for name in found})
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
    # On a scenario's few rows, each call of polars takes longer than its work.
    few = cell is Cell.NUMBER and column.dtype == pl.Float64 and len(column) < _FEW_ROWS
    if few and np.abs(column.to_numpy()).max(initial=0) <= _MOST_NUMBER:
        return column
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
            if column.dtype == pl.String:  # A float cannot hold a time in nanoseconds.
                exact = column.cast(pl.Int64, strict=False)
                values, bad = exact.fill_null(values), bad & exact.is_null()
    if bad.any():
        row = bad.arg_true()[0]
        held = "empty" if column[row] is None else repr(shortened(str(column[row])))
        raise InputError(
            f"{table.where(row)}: {name} is {held}, not {cell.value} "
            f"({counted(int(bad.sum()), 'row')} like this). Correct it, or remove the row."
        )
    return values
