"""A run's figures on parts of its data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from roadtest.analysis import slices_boxes
from roadtest.analysis.examined import Examined
from roadtest.analysis.expressions import Table
from roadtest.analysis.resampling import by_scene_of, headline_of
from roadtest.analysis.slice_names import (
    FAR_RANGES_M,
    NEAR_RANGES_M,
    STANDARD,
    conditions_of,
)
from roadtest.analysis.slices_detection import detection_slices
from roadtest.analysis.stored import RunLike, as_run, blaming_folder
from roadtest.base.errors import InputError, shortened
from roadtest.benchmarks.by_scene import ByScene
from roadtest.benchmarks.run import FRAME_TASKS, kind_of

Figures = dict[str, float]
COUNT = "count"  # Of the true boxes or lines that count, of frames, or else of rows.

# A box that leaves frees its partner, so these match again.
_RANGES_M = {"detection": NEAR_RANGES_M, "tracking": NEAR_RANGES_M, "av2_detection": FAR_RANGES_M}
_FEW_FAMILIES = ("range", "night", "rain", "location")  # Where each slice costs a whole scoring.
# These keep their matches but not their shapes. Each has a column that names the frame.
_RANKED = {"vector_map": "sample", "boxes_2d": "image"}


def slices_of(run: RunLike, slices: str | Iterable[str] = STANDARD) -> dict[str, Figures]:
    """The figures of each slice of a run or run folder, under the keys of its `metrics`.

    Each also has `count`. Of the standard slices, those that are empty are left out.
    """
    run = as_run(run)
    with blaming_folder(run):
        return sliced(Examined(run), slices)


def sliced(examined: Examined, slices: str | Iterable[str]) -> dict[str, Figures]:
    run, wanted = examined.run, [slices] if isinstance(slices, str) else list(slices)
    if kind_of(run) == "detection":
        conditions, figures = detection_slices(run, examined.matched, wanted)
    else:
        items = examined.items
        table = Table(run, items.columns, items.select, lambda: items["scene"])
        conditions = conditions_of(wanted, table, _RANGES_M.get(kind_of(run), ()), _FEW_FAMILIES)
        figures = [_figures(examined, table, each.text) for each in conditions.values()]
    absent = {figure.key: math.nan for figure in headline_of(run)}
    return {
        name: own if own[COUNT] else {**absent, COUNT: 0}
        for (name, condition), own in zip(conditions.items(), figures)
        if own[COUNT] or condition.asked
    }


def _figures(examined: Examined, table: Table, text: str) -> Figures:
    run, items = examined.run, examined.items
    kind, value, scenes = kind_of(run), table.of_rows(text), table.of_scenes(text)
    if kind == "tracking":
        inside, matching = slices_boxes.tracked(items, table, text)
        counts = inside & slices_boxes.counting_truth(items)
    elif kind == "av2_detection":
        inside = value.fill_null(True)
        counts = inside & slices_boxes.counting_truth(items)
    elif kind in _RANKED:
        inside = _whole_matches(items, value.fill_null(True), _RANKED[kind], text)
        counts = inside & items["score"].fill_nan(None).is_null()
    else:
        inside = counts = _whole_stages(items, value.fill_null(False))
    frames = items["sample"].filter(counts).n_unique() if kind in FRAME_TASKS else None
    count: Figures = {COUNT: int(counts.sum()) if frames is None else frames}
    if not count[COUNT]:
        return count
    if scenes is not None and examined.by_scene.unit == "scene":
        return _of_scenes(examined.by_scene, scenes) | count
    if kind == "tracking":
        return slices_boxes.tracking_figures(items, inside, matching, run) | count
    if kind == "av2_detection":
        return slices_boxes.av2_figures(items, inside, run) | count
    return by_scene_of(run, items.filter(inside)).whole() | count


def _of_scenes(found: ByScene, scenes: Sequence[str]) -> Figures:
    weights = np.isin(found.scenes, scenes).astype(np.int64)
    return {key: float(values[0]) for key, values in found.figures(weights[None]).items()}


def _whole_matches(items: pl.DataFrame, inside: pl.Series, frame: str, text: str) -> pl.Series:
    """Matches stand if a class leaves a frame whole, or loses only its lowest scores there."""
    score = pl.col("score").fill_nan(None).fill_null(math.inf)  # Truth has none.
    least_kept, most_dropped = score.filter("?").min(), score.filter(~pl.col("?")).max()
    groups = items.with_columns(inside.alias("?")).group_by(frame, "class")
    if groups.agg(parted=most_dropped >= least_kept)["parted"].any():
        raise InputError(
            f"The slice {shortened(text)!r} would change what matches, which this task's items "
            f"cannot tell. Slice by scene, {frame} or class, or by a lowest score."
        )
    return inside


def _whole_stages(items: pl.DataFrame, inside: pl.Series) -> pl.Series:
    """A score of two stages is a product, so a first stage decides for its second."""
    if "first_stage_token" not in items.columns:
        return inside
    keys = [name for name in ("mode", "planner") if name in items.columns]
    group = pl.coalesce("first_stage_token", "token")
    chosen = (pl.col("?") & (pl.col("token") == group)).any().over(*keys, group)
    return items.with_columns(inside.alias("?")).select(chosen).to_series()
