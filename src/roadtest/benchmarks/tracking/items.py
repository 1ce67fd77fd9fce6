"""Every scored box of a tracking run as one table."""

from __future__ import annotations

import math

import numpy as np
import polars as pl

from roadtest.base.arrays import I64, Array, positions_in
from roadtest.benchmarks.detection.items import in_view, views_of
from roadtest.benchmarks.item_columns import enum_of, unless_negative
from roadtest.benchmarks.tracking.evaluation import ClassResult, Evaluation
from roadtest.formats.nuscenes.conditions import visibility_levels
from roadtest.geometry.rotations import yaw_of
from roadtest.metrics.tracking.tracks import TrackBoxes

EVENTS = ("match", "switch", "miss", "false", "below_threshold", "class_not_scored")


def items_table(found: Evaluation) -> pl.DataFrame:
    """The columns are described in docs/tracking.md."""
    timeline, sources = found.timeline, {"truth": found.truth.boxes, "prediction": found.predicted}
    ids = {  # JSON can hold half a character, and polars cannot.
        side: pl.Series(
            [str(id).encode(errors="backslashreplace") for id in boxes.track_ids], dtype=pl.Binary
        ).cast(pl.String)
        for side, boxes in sources.items()
    }
    unscored = found.unscored_parts()
    labelled = [np.array(boxes.classes, object) for boxes in sources.values()]
    others = (name for part, of in zip(unscored, labelled) for name in of[np.unique(part.label)])
    classes = list(dict.fromkeys([*found.protocol.classes, *others]))
    vocabularies = {
        "source": list(sources),
        "scene": found.truth.scenes,
        "sample_token": found.predicted.samples,
        "class": classes,
        "event": EVENTS,
    }
    names = {column: enum_of(words) for column, words in vocabularies.items()}
    step = np.arange(len(timeline.scene)) - np.searchsorted(timeline.scene, timeline.scene)
    ego_m = found.truth.around.ego_m[timeline.sample]
    views, of_truth = views_of(found.truth), _of_truth(found)

    def table(code: int, boxes: TrackBoxes, events: Array, match: I64) -> pl.DataFrame:
        source, given = list(sources.items())[code]
        sample = timeline.sample[boxes.frame].astype(np.int32)
        center_m = np.column_stack([boxes.position_m, given.center_m[boxes.row, 2]])
        columns = {
            "source": names["source"].new_from_index(code, len(boxes)),
            "scene": names["scene"].gather(timeline.scene[boxes.frame]),
            "sample_token": names["sample_token"].gather(sample),
            "frame": boxes.frame.astype(np.int32),
            "step": step[boxes.frame],
            "time": timeline.time[boxes.frame],
            "class": names["class"].gather(positions_in(classes, given.classes)[boxes.label]),
            "track_id": ids[source].gather(given.track[boxes.row]),
            "score": boxes.score,
            "box_score": np.where(boxes.filled, np.nan, given.score[boxes.row]),
            **dict(zip(["x_m", "y_m"], boxes.position_m.T)),
            # A box that fills a gap has the shape of the one after the gap.
            "z_m": center_m[:, 2],
            **dict(zip(["length_m", "width_m", "height_m"], given.size_lwh_m[boxes.row].T)),
            "yaw_rad": yaw_of(given.rotation_wxyz[boxes.row]),
            **dict(zip(["vx_mps", "vy_mps"], given.velocity_mps[boxes.row].T)),
            "distance_m": np.sqrt(((boxes.position_m - ego_m[boxes.frame]) ** 2).sum(axis=1)),
            "interpolated": boxes.filled,
            "event": names["event"].gather(events),
            "match": unless_negative(match),
            **{name: in_view(center_m, sample, planes) for name, planes in views.items()},
        }
        only = of_truth[boxes.row] if source == "truth" else of_truth.clear(len(boxes))
        return pl.DataFrame({**columns, **only.to_dict()})

    parts: list[pl.DataFrame] = []
    for result in found.classes:
        sides = _events(result, sum(map(len, parts)))
        parts += [table(code, *side) for code, side in enumerate(sides)]
    for code, boxes in enumerate(unscored):  # Slices score tracks again, and need them whole.
        event = np.full(len(boxes), EVENTS.index("class_not_scored"))
        parts += [table(code, boxes, event, np.full(len(boxes), -1))] if len(boxes) else []
    return pl.concat(parts, rechunk=False)


def _events(result: ClassResult, before: int) -> list[tuple[TrackBoxes, Array, I64]]:
    """For each side: its boxes, their events, and their partners' rows, which start at `before`."""
    truth, predicted = result.matcher.truth, result.matcher.predicted
    threshold = np.nan_to_num(result.confidence[result.best], nan=-math.inf, neginf=-math.inf)
    best = result.matcher.run(float(threshold))
    hits = np.flatnonzero(best.match >= 0)
    event = np.where(best.match < 0, EVENTS.index("miss"), best.switched)
    own_event = EVENTS.index("false") + (predicted.score < threshold)
    partner, own_partner = np.full(len(truth), -1), np.full(len(predicted), -1)
    own_event[best.match[hits]], own_partner[best.match[hits]] = event[hits], before + hits
    partner[hits] = before + len(truth) + best.match[hits]
    return [(truth, event, partner), (predicted, own_event, own_partner)]


def _of_truth(found: Evaluation) -> pl.DataFrame:
    """What only truth has."""
    columns = {"num_points": unless_negative(found.truth.boxes.num_points)}
    if origin := found.truth.origin:
        codes, levels = visibility_levels(origin.store, origin.visibility)
        columns["visibility"] = enum_of(levels).gather(unless_negative(codes))
    return pl.DataFrame(columns)
