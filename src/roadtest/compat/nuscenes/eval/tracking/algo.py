"""Matching and curves for tracks that are Python objects."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from roadtest.base.arrays import F64, coded
from roadtest.benchmarks.tracking.evaluation import ClassResult, score_class
from roadtest.benchmarks.tracking.protocol import TrackingProtocol
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.eval.common._bases import is_center_distance
from roadtest.compat.nuscenes.eval.common._objects import vectors
from roadtest.compat.nuscenes.eval.tracking.data_classes import TrackingMetricData
from roadtest.compat.nuscenes.eval.tracking.loaders import Tracks
from roadtest.metrics.tracking.clear import COUNTS, Matcher
from roadtest.metrics.tracking.tracks import Timeline, TrackBoxes

logger = logging.getLogger("roadtest")


@dataclass(eq=False)
class TrackingEvaluation:
    """One class of tracks as they are: nothing is filtered, averaged or interpolated here."""

    tracks_gt: Tracks
    tracks_pred: Tracks
    class_name: str
    dist_fcn: Callable[[Any, Any], float]
    dist_th_tp: float
    min_recall: float
    num_thresholds: int
    metric_worst: dict[str, float]
    verbose: bool = True
    output_dir: Any = None
    render_classes: Sequence[str] | None = None

    def accumulate(self) -> TrackingMetricData:
        note_undrawn(self.render_classes)
        return metric_data(self.result())

    def result(self) -> ClassResult:
        """The native form of `accumulate`."""
        if not is_center_distance(self.dist_fcn):
            raise UsageError(f"dist_fcn is {self.dist_fcn}. Tracks are matched by center_distance.")
        protocol = TrackingProtocol(
            dist_th_tp=self.dist_th_tp,
            min_recall=self.min_recall,
            metric_worst=self.metric_worst,
            num_thresholds=self.num_thresholds,
        )
        frames = [(scene, time) for scene, times in self.tracks_gt.items() for time in times]
        steps = np.arange(len(frames))
        timeline = Timeline(steps, coded([scene for scene, _ in frames])[0], steps.astype(float))
        sides = (self._columns(tracks, frames) for tracks in (self.tracks_gt, self.tracks_pred))
        return _scored(Matcher(next(sides), next(sides), timeline, self.dist_th_tp), protocol)

    def _columns(self, tracks: Tracks, frames: list[tuple[str, int]]) -> TrackBoxes:
        chosen = [
            (frame, scene, box)
            for frame, (scene, time) in enumerate(frames)
            for box in tracks.get(scene, {}).get(time, ())
            if box.tracking_name == self.class_name
        ]
        track, _ = coded([(scene, box.tracking_id) for _, scene, box in chosen])
        return TrackBoxes(
            frame=np.array([frame for frame, _, _ in chosen], np.int64),
            track=track.astype(np.int64),
            label=np.zeros(len(chosen), np.int32),
            position_m=vectors([box.translation[:2] for _, _, box in chosen], 2),
            score=np.array([box.tracking_score for _, _, box in chosen], np.float64),
            row=np.arange(len(chosen)),
            filled=np.zeros(len(chosen), np.bool_),
        )


def _scored(matcher: Matcher, protocol: TrackingProtocol) -> ClassResult:
    result = score_class(matcher, protocol, lambda at: _counts(matcher, at))
    if result is None:
        raise UsageError("Ids repeat so often in a frame that recall exceeds 1. Give each box one.")
    return result


def _counts(matcher: Matcher, threshold: float) -> F64:
    """Unlike native truth, this may have gaps. Their frames count for TID and LGD unless empty."""
    found, truth, predicted = matcher.run(threshold), matcher.truth, matcher.predicted
    busy = np.union1d(truth.frame, predicted.frame[predicted.score >= threshold])
    order = np.argsort(truth.track, kind="stable")
    track, hit = truth.track[order], found.match[order] >= 0
    clock = np.searchsorted(busy, truth.frame[order]) + track * (len(busy) + 1)  # Never falls.
    first = np.flatnonzero(np.diff(track, prepend=-1))
    unseen = clock[first][track] - 1
    last_hit = np.maximum.accumulate(np.append(-1, np.where(hit, clock, -1)))[:-1]
    gap = clock - np.maximum(last_hit, unseen) - hit
    longest = np.maximum.reduceat(gap, first)[np.logical_or.reduceat(hit, first)]
    for name, frames in (("tid", gap[hit & (last_hit <= unseen)]), ("lgd", longest)):
        found.counts[:, COUNTS.index(name)] = 0
        found.counts[0, COUNTS.index(name)] = frames.sum()  # Only the sum over scenes is read.
    return found.counts


def metric_data(result: ClassResult) -> TrackingMetricData:
    TrackingMetricData.set_nelem(len(result.recalls))
    own = {"confidence": result.confidence, "recall_hypo": result.recalls}
    return TrackingMetricData.deserialize({**own, **result.curves})


def note_undrawn(render_classes: Sequence[str] | None) -> None:
    if render_classes:
        logger.warning(
            "note: render_classes is not drawn. For a report, run roadtest score tracking --out."
        )
