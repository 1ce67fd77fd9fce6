"""What is done with a detection run: explaining, comparing and viewing it."""

from __future__ import annotations

from pathlib import Path

import numpy as np

import roadtest
from features.box_inputs import collected, write_scenes
from features.feature import Amount, Call, Feature, Size


def write(folder: Path, size: Size, seed: int) -> Amount:
    """Two run folders. The tenfold size is that of nuScenes val."""
    count, copies = {"small": (2, 1), "usual": (5, 3), "tenfold": (5, 30)}[size]
    amount = write_scenes(folder, count, copies, seed)
    boxes = collected(folder, "detection").boxes
    fewer = boxes.subset(np.flatnonzero(np.random.default_rng(seed).random(len(boxes)) < 0.9))
    for name, found in (("base", boxes), ("other", fewer)):
        roadtest.save(roadtest.score_detection(found, folder), folder / name)
    return amount


def _low_end(run: object) -> Call:
    return lambda: roadtest.intervals(run)["nd_score"].low


def _explaining(run: object) -> Call:
    return lambda: roadtest.explain(run).intervals["nd_score"].value


def _in_memory(folder: Path) -> roadtest.DetectionRun:
    return roadtest.score_detection(collected(folder, "detection"), folder)


def _comparing(folder: Path) -> Call:
    return lambda: len(roadtest.compare([folder / "base", folder / "other"]).worse)


def _viewing(title: str, name: str) -> Feature:
    page = "view.html"  # Beside the dataset, since nothing is written inside one.

    def call(folder: Path) -> Call:
        return lambda: len(roadtest.view(folder / name, folder.with_name(page)))

    return Feature(
        title,
        write,
        command=lambda folder: ["view", folder / name, "--out", folder.with_name(page)],
        calls={"files": call},
    )


FEATURES = [
    Feature(
        "detection with --explain",
        write,
        command=lambda folder: [
            *("score", "detection", folder / "detection.json", "--data", folder, "--explain")
        ],
        calls={
            "files": lambda folder: _explaining(folder / "base"),
            "arrays": lambda folder: _explaining(_in_memory(folder)),
        },
        metric="nd_score",
    ),
    Feature("intervals", write, calls={"files": lambda folder: _low_end(folder / "base")}),
    Feature(
        "compare, two runs",
        write,
        command=lambda folder: ["compare", folder / "base", folder / "other"],
        calls={"files": _comparing},
    ),
    _viewing("view a run", "base"),
    _viewing("view a dataset", "."),
]
