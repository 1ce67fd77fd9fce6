"""Conditions on a run's items, in SQL."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from functools import cached_property

import polars as pl

from roadtest.analysis.scenes import scene_table
from roadtest.base.arrays import Mask
from roadtest.base.errors import InputError, did_you_mean, first_line, nearest, shortened
from roadtest.benchmarks.run import Run
from roadtest.formats.nuscenes.conditions import CONDITIONS

_MOST_CHARACTERS = 4000
_LENGTHS = {"speed_mps": ("vx_mps", "vy_mps"), "distance_m": ("tx_m", "ty_m", "tz_m")}
_SCORES = {"score", "box_score"}  # A condition on one leaves the truth alone.
_POLARS_ERRORS = (pl.exceptions.PolarsError, pl.exceptions.PanicException)


def parsed(text: str) -> pl.Expr:
    shown = f"The slice {shortened(text)!r}"
    if len(text) > _MOST_CHARACTERS:
        raise InputError(f"{shown} has over {_MOST_CHARACTERS:,} characters. Shorten it.")
    # A subquery could read a file while it is parsed. So not even quotes excuse these words.
    if re.search(r"(?i)(select|from)\b", text):
        raise InputError(f"{shown} has the word SELECT or FROM. Give a condition without either.")
    # These would parse, and mean something else than in Python.
    if re.search(r"[<>=]\s*[\w.-]+\s*([<>&]|\|(?!\|))", re.sub(r"'[^']*'", "x", text)):
        raise InputError(f"{shown} chains comparisons. Join them with AND or OR.")
    try:
        return pl.sql_expr(f"({text}\n)")
    except (*_POLARS_ERRORS, UnicodeError) as error:
        raise InputError(
            f"{shown} is no condition in SQL: {first_line(error)}. "
            "Write it like distance_m < 30 AND class = 'car', and a name like \"match@2.0\" in "
            "double quotes."
        ) from None


class Table:
    """A run's items, with what is known of their scenes. Columns are made as conditions ask."""

    def __init__(
        self,
        run: Run,
        names: Iterable[str],
        select: Callable[[Collection[str]], pl.DataFrame],
        scenes: Callable[[], pl.Series],
    ) -> None:
        self._own, self._select = list(names), select
        self._made: dict[str, pl.Series] = {}
        self._lengths = {k: parts for k, parts in _LENGTHS.items() if {*parts} <= {*self._own}}
        self.scenes = pl.DataFrame(scene_table(run, scenes))
        if "description" in self.scenes.columns:
            self.scenes = self.scenes.with_columns(
                pl.col("description").str.contains(word.pattern).alias(name)
                for name, word in CONDITIONS.items()
            )
        self.names = list(dict.fromkeys([*self._own, *self._lengths, *self.scenes.columns]))

    def fetch(self, names: Iterable[str]) -> None:
        """Make these columns in one pass."""
        parts = {part for name in names for part in self._lengths.get(name, [name])}
        if lacking := parts.intersection(self._own) - self._made.keys():
            for column in self._select(lacking).get_columns():
                self._made[column.name] = _for_sql(column)

    def column(self, name: str) -> pl.Series:
        self.fetch([name])
        if name in self._made:
            return self._made[name]
        if name in self._lengths:
            first, *rest = (self._made[part] ** 2 for part in self._lengths[name])
            made = sum(rest, first).sqrt()
        else:
            made = self.scenes[name].gather(self._scene_rows)
        return self._made.setdefault(name, made.alias(name))

    def used_by(self, text: str) -> list[str]:
        used = list(dict.fromkeys(parsed(text).meta.root_names()))
        for name in used:
            if name not in self.names:
                raise InputError(
                    f"The slice {shortened(text)!r} needs a column {shortened(name)!r}. "
                    f"{did_you_mean(nearest(name, self.names))}Text goes in single quotes. "
                    f"This run has: {', '.join(self.names)}."
                )
        if not used:
            raise InputError(f"The slice {shortened(text)!r} names no column. Compare one.")
        return used

    def of_scenes(self, text: str) -> list[str] | None:
        """The scenes in which it holds, if it is a condition on scenes alone."""
        if not {*self.used_by(text)} <= {*self.scenes.columns}:
            return None
        return self.scenes["scene"].filter(holds(text, self.scenes)).to_list()

    def of_rows(self, text: str) -> pl.Series:
        """True, false, or null where a value is unknown."""
        return holds(text, self.frame(text))

    def frame(self, text: str) -> pl.DataFrame:
        return pl.DataFrame([self.column(name) for name in self.used_by(text)])

    @cached_property
    def _scene_rows(self) -> pl.Series:
        places = range(len(self.scenes))
        return self.column("scene").replace_strict(self.scenes["scene"], places, default=None)


def holds(text: str, frame: pl.DataFrame) -> pl.Series:
    try:
        found = frame.with_columns(parsed(text).alias("?"))["?"]
    except _POLARS_ERRORS as error:
        raise InputError(f"The slice {shortened(text)!r} fails: {first_line(error)}.") from None
    if found.dtype != pl.Boolean:
        raise InputError(f"The slice {shortened(text)!r} is not true or false. Compare something.")
    return found


def of_boxes(text: str, frame: pl.DataFrame, count: int) -> tuple[Mask, Mask, Mask]:
    """For `count` truth boxes and then predictions: the predictions that stay, the truth that
    counts, and the truth that takes part in matching."""
    value = holds(text, frame)
    lacking = [n for n in frame.columns if frame[n][count:].null_count() == len(frame) - count]
    # A truth box is judged as a prediction in its place would be, and then by what only it has.
    blind = frame[:count].with_columns(pl.lit(None, frame[n].dtype).alias(n) for n in lacking)
    matching = (holds(text, blind) if lacking else value[:count]).fill_null(True).to_numpy()
    inside = value[:count].fill_null(not _SCORES.isdisjoint(frame.columns)).to_numpy()
    return value[count:].fill_null(True).to_numpy(), inside, matching | inside


def _for_sql(column: pl.Series) -> pl.Series:
    """In polars, NaN is above every number, and an enumeration refuses LIKE."""
    if column.dtype.is_float():
        return column.fill_nan(None)
    return column.cast(pl.String) if column.dtype in (pl.Enum, pl.Categorical) else column
