"""Every box of a run as one table."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import polars as pl

from roadtest.base.arrays import I32, U8, Array
from roadtest.base.parallel import parallel_map
from roadtest.benchmarks.detection.evaluation import Evaluation
from roadtest.benchmarks.detection.filters import REASONS
from roadtest.benchmarks.detection.levels import Levels
from roadtest.geometry.rotations import yaw_of
from roadtest.metrics.hierarchy import NEVER
from roadtest.model.boxes import Boxes

_CHUNK_ROWS = 1 << 16  # Small enough for the processor's cache.


def items_table(evaluation: Evaluation, levels: Levels | None) -> pl.DataFrame:
    """The columns are described in docs/detection.md."""
    truth, predicted = evaluation.truth, evaluation.predicted
    # Both sides list the protocol's names first, so these cover the codes of both.
    predicted = predicted.recoded(truth.boxes.classes, truth.boxes.attributes)
    vocabularies = {
        "source": ["truth", "prediction"],
        "scene": truth.scenes,
        "sample_token": predicted.samples,
        "class": predicted.classes,
        "attribute": predicted.attributes,
        "removed": REASONS,
    }
    names = {column: _enum(words) for column, words in vocabularies.items()}
    sides = [
        (truth.boxes, truth.removed, evaluation.truth_match, len(truth.boxes)),
        (predicted, evaluation.removed, evaluation.predicted_match, 0),
    ]

    def chunk(task: tuple[int, int]) -> pl.DataFrame:
        side, start = task
        rows = slice(start, start + _CHUNK_ROWS)
        return _chunk(evaluation, names, side, rows, *sides[side])

    tasks = [
        (side, start)
        for side, (boxes, *_) in enumerate(sides)
        for start in range(0, max(len(boxes), 1), _CHUNK_ROWS)
    ]
    table = pl.concat(parallel_map(chunk, tasks, evaluation.workers), rechunk=False)
    return table if levels is None else table.hstack(_level_columns(levels))


def _level_columns(levels: Levels) -> list[pl.Series]:
    protocol, truth_count = levels.evaluation.protocol, len(levels.taken_for)
    codes = pl.Series(levels.taken_for).replace(-1, None)
    taken_for = _enum(protocol.taxonomy.classes).gather(codes).alias("taken_for")
    excused = np.pad(levels.excused, ((0, 0), (truth_count, 0)), constant_values=NEVER)
    return [
        taken_for.extend_constant(None, excused.shape[1] - truth_count),
        *(
            pl.Series(f"excused@{threshold}", level).replace(NEVER, None)
            for threshold, level in zip(protocol.dist_ths, excused)
        ),
    ]


def _enum(words: Sequence[str]) -> pl.Series:
    return pl.Series(words, dtype=pl.Enum(words))


def _chunk(
    evaluation: Evaluation,
    names: dict[str, pl.Series],
    side: int,
    rows: slice,
    boxes: Boxes,
    removed: U8,
    match: I32,
    other_side_start: int,
) -> pl.DataFrame:
    def unless_negative(codes: Array, plus: int = 0) -> pl.Series:
        return pl.Series(codes + plus).scatter(np.flatnonzero(codes < 0), None)

    truth, sample, center_m = evaluation.truth, boxes.sample[rows], boxes.center_m[rows]
    tokens = pl.repeat(None, len(sample), dtype=pl.String, eager=True)
    if side == 0 and truth.tokens is not None:
        tokens = pl.Series(truth.tokens[rows].tolist(), dtype=pl.Binary).cast(pl.String)
    with np.errstate(all="ignore"):
        offset_m = center_m[:, :2] - truth.around.ego_m.take(sample, axis=0)
        distance_m = np.sqrt(offset_m[:, 0] ** 2 + offset_m[:, 1] ** 2)
    index = np.arange(rows.start, rows.start + len(sample)) - boxes.sample_start.take(sample)
    columns = {
        "source": names["source"].new_from_index(side, len(sample)),
        "scene": names["scene"].gather(truth.scene.take(sample)),
        "sample_token": names["sample_token"].gather(sample),
        "index": index.astype(np.int32),
        "annotation_token": tokens,
        "class": names["class"].gather(boxes.label[rows]),
        "attribute": names["attribute"].gather(boxes.attribute[rows]),
        "score": boxes.score[rows],
        **dict(zip(["x_m", "y_m", "z_m"], center_m.T)),
        **dict(zip(["length_m", "width_m", "height_m"], boxes.size_lwh_m[rows].T)),
        "yaw_rad": yaw_of(boxes.rotation_wxyz[rows]),
        **dict(zip(["vx_mps", "vy_mps"], boxes.velocity_mps[rows].T)),
        "distance_m": distance_m,
        "removed": names["removed"].gather(unless_negative(removed[rows].astype(np.int32) - 1)),
    }
    for threshold, partner in zip(evaluation.protocol.dist_ths, match):
        columns[f"match@{threshold}"] = unless_negative(partner[rows], other_side_start)
    return pl.DataFrame(columns)
