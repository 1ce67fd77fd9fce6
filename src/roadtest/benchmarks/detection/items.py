"""Every box of a run as one table."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import polars as pl

from roadtest.base.arrays import F64, I32, Array, Mask
from roadtest.base.parallel import parallel_map
from roadtest.benchmarks.detection.evaluation import Evaluation
from roadtest.benchmarks.detection.filters import REASONS
from roadtest.benchmarks.detection.levels import Levels
from roadtest.benchmarks.detection.truth import GroundTruth
from roadtest.benchmarks.item_columns import enum_of, unless_negative
from roadtest.formats.nuscenes.conditions import camera_views, visibility_levels
from roadtest.geometry.rotations import yaw_of
from roadtest.kernels.jit import kernel
from roadtest.metrics.hierarchy import NEVER
from roadtest.metrics.outcomes import OUTCOMES, Outcomes, Places, find_outcomes
from roadtest.model.boxes import Boxes

IN_VIEW = "in_"  # And a camera's channel.
_CHUNK_ROWS = 1 << 16  # Small enough for the processor's cache.

_Makers = dict[str, Callable[[], object]]


@dataclass(frozen=True, eq=False)
class Items:
    """The columns are described in docs/detection.md. Each is made only when it is asked for."""

    evaluation: Evaluation
    levels: Levels | None

    @property
    def columns(self) -> list[str]:
        return [*self._of_chunk(0, slice(0, 0)), *self._of_all()]

    def select(self, names: Collection[str]) -> pl.DataFrame:
        def made(makers: _Makers) -> pl.DataFrame:
            return pl.DataFrame({name: make() for name, make in makers.items() if name in names})

        if "outcome" in names:
            _ = self._outcomes  # Not by each thread.
        chunks = [
            self._of_chunk(side, slice(start, start + _CHUNK_ROWS))
            for side, boxes in enumerate(self._sides)
            for start in range(0, max(len(boxes), 1), _CHUNK_ROWS)
        ]
        table = pl.concat(parallel_map(made, chunks, self.evaluation.workers), rechunk=False)
        return pl.DataFrame([*table.get_columns(), *made(self._of_all()).get_columns()])

    @cached_property
    def _sides(self) -> tuple[Boxes, Boxes]:
        # Both sides list the protocol's names first, so the second's cover the codes of both.
        truth = self.evaluation.truth.boxes
        return truth, self.evaluation.predicted.recoded(truth.classes, truth.attributes)

    @cached_property
    def _names(self) -> dict[str, pl.Series]:
        predicted = self._sides[1]
        vocabularies = {
            "source": ["truth", "prediction"],
            "scene": self.evaluation.truth.scenes,
            "sample_token": predicted.samples,
            "class": predicted.classes,
            "attribute": predicted.attributes,
            "removed": REASONS,
            "outcome": (*OUTCOMES, *REASONS),
        }
        return {column: enum_of(words) for column, words in vocabularies.items()}

    @cached_property
    def _outcomes(self) -> Outcomes:
        return outcomes_of(self.evaluation, [self.evaluation.tp_threshold])[0]

    @cached_property
    def _views(self) -> dict[str, F64]:
        return views_of(self.evaluation.truth)

    def _of_chunk(self, side: int, rows: slice) -> _Makers:
        found, truth, names = self.evaluation, self.evaluation.truth, self._names
        boxes, removed = self._sides[side], (truth.removed, found.removed)[side][rows]
        sample, center_m = boxes.sample[rows], boxes.center_m[rows]

        def tokens() -> pl.Series:
            if side == 0 and truth.tokens is not None:
                return pl.Series(truth.tokens[rows].tolist(), dtype=pl.Binary).cast(pl.String)
            return pl.repeat(None, len(sample), dtype=pl.String, eager=True)

        def index() -> Array:
            place = np.arange(rows.start, rows.start + len(sample))
            return (place - boxes.sample_start.take(sample)).astype(np.int32)

        def distance_m() -> Array:
            with np.errstate(all="ignore"):
                dx, dy = (center_m[:, n] - truth.around.ego_m[:, n].take(sample) for n in (0, 1))
                return np.asarray(np.sqrt(dx**2 + dy**2))

        def outcome() -> pl.Series:
            own = (self._outcomes.truth, self._outcomes.predicted)[side][rows]
            return names["outcome"].gather(np.where(removed, removed + len(OUTCOMES) - 1, own))

        def match(at: int) -> pl.Series:
            if side == 0:
                return unless_negative(found.truth_match[at, rows], len(boxes))
            return unless_negative(found.predicted_match[at, rows])

        def axes(values: F64, *titles: str) -> _Makers:
            return {title: values[rows, at].copy for at, title in enumerate(titles)}

        return {
            "source": lambda: names["source"].new_from_index(side, len(sample)),
            "scene": lambda: names["scene"].gather(truth.scene.take(sample)),
            "sample_token": lambda: names["sample_token"].gather(sample),
            "index": index,
            "annotation_token": tokens,
            "class": lambda: names["class"].gather(boxes.label[rows]),
            "attribute": lambda: names["attribute"].gather(boxes.attribute[rows]),
            "score": lambda: boxes.score[rows],
            **axes(boxes.center_m, "x_m", "y_m", "z_m"),
            **axes(boxes.size_lwh_m, "length_m", "width_m", "height_m"),
            "yaw_rad": lambda: yaw_of(boxes.rotation_wxyz[rows]),
            **axes(boxes.velocity_mps, "vx_mps", "vy_mps"),
            "distance_m": distance_m,
            "removed": lambda: names["removed"].gather(unless_negative(removed.astype(int) - 1)),
            "outcome": outcome,
            **{f"match@{m}": partial(match, at) for at, m in enumerate(found.protocol.dist_ths)},
            **{name: partial(in_view, center_m, sample, at) for name, at in self._views.items()},
        }

    def _of_all(self) -> _Makers:
        found, truth, levels = self.evaluation, self.evaluation.truth, self.levels

        def of_truth(values: pl.Series) -> pl.Series:
            return values.extend_constant(None, len(found.predicted))

        def named(codes: Array, words: Sequence[str]) -> pl.Series:
            return of_truth(enum_of(words).gather(unless_negative(codes)))

        def excused(levels: Levels, at: int) -> pl.Series:
            level = np.pad(levels.excused[at], (len(truth.boxes), 0), constant_values=NEVER)
            return pl.Series(level).replace(NEVER, None)

        def matched_in() -> pl.Series:
            sample = np.append(truth.boxes.sample, found.matching_sample)
            return self._names["sample_token"].gather(unless_negative(sample))

        makers: _Makers = {"num_points": lambda: of_truth(unless_negative(truth.boxes.num_points))}
        if origin := truth.origin:
            makers["visibility"] = lambda: named(
                *visibility_levels(origin.store, origin.visibility)
            )
        if not np.array_equal(found.matching_sample, found.predicted.sample):
            makers["matched_in"] = matched_in
        if levels:
            makers["taken_for"] = lambda: named(levels.taken_for, found.protocol.taxonomy.classes)
            for at, threshold in enumerate(found.protocol.dist_ths):
                makers[f"excused@{threshold}"] = partial(excused, levels, at)
            if found.protocol.unscored_range:
                makers["excusing"] = lambda: of_truth(pl.Series(levels.excusing))
        return makers


def outcomes_of(
    found: Evaluation, thresholds: Sequence[int], among: Mask | None = None
) -> list[Outcomes]:
    """With `among`, as if there were only those predictions: the best-scored of each class."""
    truth, predicted, protocol = found.truth.boxes, found.predicted, found.protocol
    counts, match = found.removed == 0, found.truth_match[list(thresholds)]
    if among is not None:
        counts, match = counts & among, np.where(np.append(among, False)[match], match, -1)
    return find_outcomes(
        Places.of(truth, truth.sample, found.truth.removed == 0),
        Places.of(predicted, found.matching_sample, counts),
        predicted.score,
        match,
        [protocol.dist_ths[at] for at in thresholds],
        same_m=protocol.dist_th_tp,
        widest_m=max(protocol.dist_ths),
        workers=found.workers,
    )


def views_of(truth: GroundTruth) -> dict[str, F64]:
    """The planes of each camera, for `in_view`, under the name of its column."""
    if truth.origin is None:
        return {}
    channels, planes = camera_views(truth.origin.store, truth.origin.samples)
    return {IN_VIEW + name.lower(): planes[:, at].copy() for at, name in enumerate(channels)}


def in_view(center_m: F64, sample: I32, planes: F64) -> Mask:
    seen = np.empty(len(sample), np.bool_)
    _between_planes(np.ascontiguousarray(center_m), sample, planes, seen)
    return seen


@kernel
def _between_planes(center_m: F64, sample: I32, planes: F64, seen: Mask) -> None:
    for row in range(len(seen)):
        at, inside = np.uint64(sample[row]), True
        x_m, y_m, z_m = center_m[row, 0], center_m[row, 1], center_m[row, 2]
        for edge in range(2):
            along = planes[at, edge, 0] * x_m + planes[at, edge, 1] * y_m
            inside &= along + planes[at, edge, 2] * z_m + planes[at, edge, 3] > 0
        seen[row] = inside
