"""From boxes with ids to the tracks that are scored."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I32, I64, Mask, rows_of_groups, starts_of
from roadtest.model.boxes import Boxes


@dataclass(frozen=True, eq=False)
class Timeline:
    """F frames, scene by scene and in order of time."""

    sample: I64  # (F,) into the boxes' samples
    scene: I32  # (F,)
    time: F64  # (F,) in any unit


@dataclass(frozen=True, eq=False)
class TrackBoxes:
    """N boxes by frame; within one, those that were given and then those that fill gaps."""

    frame: I64
    track: I64  # One number for each id in each scene.
    label: I32
    position_m: F64  # (N, 2)
    score: F64
    row: I64  # The given box; for one that fills a gap, the box after the gap.
    filled: Mask

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: I64) -> TrackBoxes:
        return TrackBoxes(*(column.take(rows, axis=0) for column in vars(self).values()))

    def frame_start(self, frames: int) -> I64:
        return starts_of(np.bincount(self.frame, minlength=frames))

    def earlier_twin(self) -> I64:
        """(N,) the box before with the same frame and track, or -1."""
        order = np.argsort(self.track, kind="stable")
        same = (np.diff(self.track[order]) == 0) & (np.diff(self.frame[order]) == 0)
        twin = np.full(len(self), -1)
        twin[order[1:][same]] = order[:-1][same]
        return twin


def given_tracks(boxes: Boxes, kept: Mask, timeline: Timeline) -> TrackBoxes:
    """Each box gets the mean score of its id in its scene, whatever their classes."""
    rows, start = rows_of_groups(boxes.sample_start, timeline.sample)
    frame = np.repeat(np.arange(len(timeline.sample)), np.diff(start))[kept[rows]]
    rows = rows[kept[rows]]
    key = timeline.scene[frame].astype(np.int64) * len(boxes.track_ids) + boxes.track[rows]
    _, first, code, counts = np.unique(key, True, True, True)
    by_track, track_start = np.argsort(code, kind="stable"), starts_of(counts)
    mean = np.empty(len(counts))
    # Thresholds are often exactly a track's score, so the sum must round as NumPy's own does.
    with np.errstate(all="ignore"):
        for count in np.unique(counts).tolist():
            same = np.flatnonzero(counts == count)
            members = by_track[track_start[same, None] + np.arange(count)]
            mean[same] = boxes.score[rows[members]].mean(axis=1)
    track = np.argsort(np.argsort(first))[code]  # Numbered by first appearance.
    position_m, filled = boxes.center_m[rows, :2], np.zeros(len(rows), np.bool_)
    return TrackBoxes(frame, track, boxes.label[rows], position_m, mean[code], rows, filled)


def without_gaps(given: TrackBoxes, timeline: Timeline, *, backwards: bool) -> TrackBoxes:
    """With a box in each frame that a track skips, of the class that it has after the gap.

    nuScenes weighs the two ends `backwards`, so the first new box lands beside the far end.
    """
    order = np.argsort(given.track, kind="stable")
    skipped = np.maximum(np.diff(given.frame[order]) - 1, 0) * (np.diff(given.track[order]) == 0)
    before, after = np.repeat(order[:-1], skipped), np.repeat(order[1:], skipped)
    frame = (
        given.frame[before]
        + 1
        + np.arange(len(before))
        - np.repeat(starts_of(skipped)[:-1], skipped)
    )
    start, now, end = (timeline.time[at] for at in (given.frame[before], frame, given.frame[after]))
    weight = (end - now if backwards else now - start) / (end - start)
    with np.errstate(invalid="ignore"):
        score = (1 - weight) * given.score[before] + weight * given.score[after]
    position_m = (1 - weight[:, None]) * given.position_m[before] + weight[
        :, None
    ] * given.position_m[after]
    made = TrackBoxes(
        frame,
        given.track[after],
        given.label[after],
        position_m,
        score,
        given.row[after],
        np.ones(len(frame), np.bool_),
    )
    joined = TrackBoxes(*map(np.concatenate, zip(vars(given).values(), vars(made).values())))
    return joined.take(np.argsort(joined.frame, kind="stable"))
