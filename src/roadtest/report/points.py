"""What the reports of lidar segmentation and of the panoptic tasks share."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from roadtest.base.arrays import I64, U8, Array, Mask
from roadtest.base.errors import InputError
from roadtest.benchmarks.lidarseg.classes import WITH_IGNORE
from roadtest.benchmarks.lidarseg.tally import Tally
from roadtest.benchmarks.run import Run
from roadtest.formats.nuscenes.annotations import lidar_frames
from roadtest.formats.nuscenes.point_labels import PER_CLASS, Kind, read_lidarseg, read_panoptic
from roadtest.formats.nuscenes.sensor_files import read_lidar
from roadtest.report.boxes import coverage_lines
from roadtest.report.colors import PALE, PALETTE_RGB, WHITE
from roadtest.report.confusions import confusion_table
from roadtest.report.pictures import png_uri
from roadtest.report.wrong_places import Wrong, errors_table

if TYPE_CHECKING:
    import polars as pl

_REACH_M, _PIXELS = 40, 480
_RGB = np.array([WHITE, PALE, PALETTE_RGB["red"]], np.uint8)
_WORST_FRAMES, _KEPT_FRAMES, _POINT_M = 3, 12, 0.2


def covered_lines(run: Run) -> list[str]:
    covered = run.coverage
    lists = {"classes_without_truth": "Classes without true points"}
    lines = coverage_lines(covered, run.protocol.name, lists)
    points = f"{covered['points']:,} points count, and {covered['points_ignored']:,} are ignored."
    return [*lines[:2], points, *lines[2:]]


def point_confusions(confusion: I64) -> dict[str, Any]:
    scored = confusion * (np.arange(len(confusion)) > 0)[:, None]
    return confusion_table(scored, WITH_IGNORE, "Points")


def worst_frames(tally: Tally, kind: Kind) -> list[dict[str, Any]]:
    images = [
        {"src": png_uri(_from_above(points_m[:, :2].T, wrong)), "caption": caption}
        for _, caption, points_m, wrong in islice(_worst(tally, kind), _WORST_FRAMES)
    ]
    note = f"Points with the wrong class are red. Each picture reaches {_REACH_M} m from the lidar."
    return [{"title": "Worst frames", "note": note, "images": images}] if images else []


def wrong_points(tally: Tally, kind: Kind) -> pl.DataFrame:
    return errors_table(
        Wrong(sample, "mislabelled", "lidar", _POINT_M, points_m[wrong])
        for sample, _, points_m, wrong in _worst(tally, kind)
    )


def _worst(tally: Tally, kind: Kind) -> Iterator[tuple[str, str, Array, Mask]]:
    """Each frame's sample, caption, (N, 3) points that count, and which have the wrong class.

    Only results in files can be drawn, and only where the scans are there.
    """
    if tally.files is None:
        return
    store, classes, frames = tally.files
    right, wrong = (tally.counts[..., column].sum(axis=1) for column in (0, 2))
    share = wrong / np.maximum(right + wrong, 1)
    read, per_class = (read_lidarseg, 1) if kind == "lidarseg" else (read_panoptic, PER_CLASS)
    for at in np.argsort(-share, kind="stable")[: min(_KEPT_FRAMES, np.count_nonzero(share))]:
        frame = frames[at]
        try:
            scan = lidar_frames(store)[[store.row("sample", frame.sample)]]
            points = read_lidar(store.root / store.texts("sample_data", "filename", scan)[0])
            truth, predicted = (read(path).ravel().astype(int) // per_class for path in frame[1:])
        except InputError:
            continue
        if points.shape[1] == len(truth) == len(predicted):
            scene, scored = tally.scenes[at], classes[truth] > 0
            caption = f"{scene}, sample {frame.sample}: {share[at]:.0%} wrong"
            yield frame.sample, caption, points[:3, scored].T, (classes[truth] != predicted)[scored]


def _from_above(xy_m: Array, wrong: Mask) -> U8:
    near = (np.abs(xy_m) < _REACH_M).all(axis=0)
    x, y = ((xy_m[:, near] + _REACH_M) * ((_PIXELS - 2) / (2 * _REACH_M))).astype(int)
    shade = np.zeros((_PIXELS, _PIXELS), np.uint8)
    for value, shown in ((1, ~wrong[near]), (2, wrong[near])):
        for right, up in np.ndindex(2, 2):
            shade[y[shown] + up, x[shown] + right] = value
    return _RGB[shade[::-1]]
