"""Slices of tracking and of Argoverse 2: the boxes that remain are scored again."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import polars as pl

from roadtest.analysis.expressions import Table, of_boxes
from roadtest.analysis.resampling import by_scene_of
from roadtest.benchmarks.av2_detection import evaluation as av2
from roadtest.benchmarks.av2_detection.logs import Side, Sweeps
from roadtest.benchmarks.av2_detection.protocol import Av2Protocol
from roadtest.benchmarks.av2_detection.run import Av2DetectionRun
from roadtest.benchmarks.item_columns import boxes_of, codes_of
from roadtest.benchmarks.run import Run
from roadtest.formats.av2_detection import CENTER
from roadtest.metrics.tracking.clear import Matcher
from roadtest.metrics.tracking.tracks import Timeline, TrackBoxes, given_tracks, without_gaps


def counting_truth(items: pl.DataFrame) -> pl.Series:
    if "removed" in items.columns:
        counts = items["removed"].is_null()
    else:
        counts = ~items["interpolated"] & (items["event"].cast(pl.String) != "class_not_scored")
    return counts & (items["source"] == "truth")


def tracked(items: pl.DataFrame, table: Table, text: str) -> tuple[pl.Series, pl.Series]:
    """The boxes that count, and those that take part in matching."""
    is_truth = (items["source"] == "truth").to_numpy()
    order = np.argsort(~is_truth, kind="stable")
    predicted, *truth = of_boxes(text, table.frame(text)[order], int(is_truth.sum()))
    inside, matching = (pl.Series(np.append(own, predicted)[np.argsort(order)]) for own in truth)
    return inside, matching


def tracking_figures(
    items: pl.DataFrame, inside: pl.Series, matching: pl.Series, run: Run
) -> dict[str, float]:
    """Tracks get their scores and have their gaps filled after the slice is cut, as files would."""
    _, first, frame = np.unique(items["frame"].to_numpy(), True, True)
    scene, frames = codes_of(items["scene"])[0][first], np.arange(len(first))
    timeline = Timeline(frames, scene, items["time"].to_numpy()[first])
    given = items.with_columns(frame=frame, score="box_score", inside=inside)
    given = given.filter(matching, ~pl.col("interpolated"))

    def side(source: str) -> tuple[pl.DataFrame, TrackBoxes]:
        own = given.filter(pl.col("source") == source).sort("frame", maintain_order=True)
        track, ids = codes_of(own["track_id"])
        boxes = boxes_of(own, own["frame"].to_numpy(), [""] * len(frames))
        kept = given_tracks(replace(boxes, track=track, track_ids=ids), track >= 0, timeline)
        whole = without_gaps(kept, timeline, backwards=True)
        x_m, y_m = whole.position_m.T
        return own[whole.row].with_columns(
            frame=whole.frame, x_m=x_m, y_m=y_m, score=whole.score, interpolated=whole.filled
        ), whole

    (true_items, truth), (own_items, predicted) = side("truth"), side("prediction")
    excluded, ignored = ~true_items["inside"].to_numpy(), np.zeros(len(predicted), np.bool_)
    for label in np.unique(truth.label[excluded]):
        true_rows, rows = (np.flatnonzero(each.label == label) for each in (truth, predicted))
        pair = truth.take(true_rows), predicted.take(rows)
        match = Matcher(*pair, timeline, run.config()["dist_th_tp"]).run().match
        ignored[rows[match[(match >= 0) & excluded[true_rows]]]] = True
    left = pl.concat([true_items.filter(~excluded), own_items.filter(~ignored)])
    return by_scene_of(run, left).whole()


def av2_figures(items: pl.DataFrame, inside: pl.Series, run: Run) -> dict[str, float]:
    """A box that was over the limit may have a place now."""
    protocol = Av2Protocol.of_config(run.config())
    contends = items["removed"].is_null() | items["removed"].is_in(["over_limit", "outside_region"])
    names = dict(zip([*CENTER, "category"], ["x_m", "y_m", "z_m", "class"]))
    kept = items.filter(inside & contends).rename(names)
    kept = kept.with_columns(
        sweep=pl.struct(pl.col("log_id").to_physical(), "timestamp_ns").rank("dense") - 1
    )
    samples, sides = [""] * kept["sweep"].n_unique(), []
    for source in ("truth", "prediction"):
        own = kept.filter(pl.col("source") == source)
        boxes = boxes_of(own, own["sweep"].to_numpy(), samples)
        boxes = boxes.recoded(protocol.taxonomy.classes, [""])
        sides.append(Side(boxes, own["row"].to_numpy(), own["in_region"].to_numpy()))
    none = np.zeros(len(samples), np.int32)
    sweeps = Sweeps(("",), none, none.astype(np.int64), sides[0], sides[1], 0, 0)
    # Without the other classes of the tree, the levels would be wrong.
    metrics = Av2DetectionRun(av2.evaluate(sweeps, protocol, run.workers), {}, [], None, {}).metrics
    return {key: value for key, value in metrics.items() if "@" not in key}
