"""Fitting one value per class on some scenes, and judging it on others."""

from __future__ import annotations

from dataclasses import dataclass

import msgspec
import numpy as np

from roadtest.base.arrays import F64
from roadtest.base.errors import InputError, counted, some_of
from roadtest.base.progress import progress
from roadtest.benchmarks.detection.evaluation import evaluate
from roadtest.benchmarks.detection.protocol import DetectionProtocol
from roadtest.benchmarks.detection.truth import GroundTruth, truth_from_store
from roadtest.benchmarks.fusion.methods import Fuser
from roadtest.benchmarks.fusion.settings import Settings, tuned_field
from roadtest.formats.nuscenes.splits import SplitLike, find_splits
from roadtest.formats.nuscenes.store import Store
from roadtest.model.boxes import Boxes
from roadtest.model.finding import Finding

_CANDIDATES: dict[str, tuple[float | None, ...]] = {
    "radius_m": (None, 32.0, 24.0, 16.0, 12.0, 10.0, 8.0, 6.0, 5.0, 4.0, 3.0, 2.0, 1.5, 1.0, 0.5),
    "weight": (*(tenths / 10 for tenths in range(1, 21)), 2.3, 2.6, 3.0, 3.5, 4.0, 5.0),
}
# With fewer truth boxes, the best value is mostly chance.
FEWEST_BOXES = 10


@dataclass(frozen=True)
class Part:
    name: str
    samples: tuple[str, ...]  # In the order of the lidar's results.
    scenes: int

    def __str__(self) -> str:
        return (
            f"{self.name} ({counted(self.scenes, 'scene')}, {counted(len(self.samples), 'sample')})"
        )


@dataclass(frozen=True)
class Tuning:
    """Values per class. AP is the mean over the distances, at LCA 0, on `report` alone."""

    fit: Part
    report: Part
    fit_boxes: dict[str, int]  # Of the truth.
    report_boxes: dict[str, int]
    before: Settings
    ap: dict[str, dict[str, float]]  # For "lidar", "untuned" and "tuned".


def divide(
    store: Store, samples: tuple[str, ...], fit: SplitLike | None, report: SplitLike | None
) -> tuple[Part, Part]:
    """A split that is not named has the other scenes. With neither, scenes go to each in turn."""
    names = store.texts("scene", "name")
    scenes = store.column("sample", "scene_token").tolist()
    scene_of = dict(zip(store.texts("sample", "token"), scenes))
    if unknown := [sample for sample in samples if scene_of.get(sample, -1) < 0]:
        raise InputError(
            f"{store.folder} lacks {counted(len(unknown), 'sample')} of the lidar's results, or "
            f"their scenes: {some_of(unknown)}. Give the dataset that they were made for."
        )

    def part(name: str, own: set[str]) -> Part:
        ordered = tuple(sample for sample in samples if sample in own)
        return Part(name, ordered, len({scene_of[sample] for sample in ordered}))

    def named(wanted: SplitLike) -> Part:
        split = find_splits([store], wanted)[0]
        if lacking := set(split.samples).difference(samples):
            raise InputError(
                f"The lidar's results lack {len(lacking):,} of the "
                f"{counted(len(split.samples), 'sample')} of the split {split.name}. Add them, or "
                "name scenes that they cover."
            )
        return part(split.name, set(split.samples))

    def others(given: Part) -> Part:
        taken = {scene_of[sample] for sample in given.samples}
        return part("the other scenes", {s for s in samples if scene_of[s] not in taken})

    if report is None:
        odd = set(sorted({scene_of[sample] for sample in samples}, key=names.__getitem__)[::2])
        halved = part("every second scene", {s for s in samples if scene_of[s] in odd})
        first = halved if fit is None else named(fit)
        parts = first, others(first)
    else:
        second = named(report)
        parts = others(second) if fit is None else named(fit), second
    if not all(each.samples for each in parts):
        raise InputError(
            f"Tuning would fit on {parts[0]} and report on {parts[1]}. Give results for more "
            "scenes, or other splits."
        )
    if shared := set.intersection(*({names[scene_of[s]] for s in p.samples} for p in parts)):
        raise InputError(
            f"The splits to fit on and to report on share {some_of(sorted(shared))}, which would "
            "flatter the result. Give splits with different scenes."
        )
    return parts


def find_leak(start: Settings) -> list[Finding]:
    """What `start` was fitted on lives on in the untuned AP, and in each value that is kept."""
    message = (
        f"Tuning starts from settings fitted on {start.fitted_on}. If that has scenes that are "
        "reported on here, the untuned and the tuned AP are both too high."
    )
    fix = "Report on scenes that no tuning has seen, or leave out --settings."
    return [Finding("tuned-before", "warning", message, fix)] if start.fitted_on else []


def tune(
    lidar: Boxes,
    fuser: Fuser,
    settings: Settings,
    store: Store,
    parts: tuple[Part, Part],
    protocol: DetectionProtocol,
    workers: int | None,
) -> tuple[Settings, Tuning]:
    """Each class gets the candidate with its best AP, if that beats the value that it has.

    A class's AP all but depends on its own value alone, so one scoring tries a candidate for all.
    """
    row_of = {token: row for row, token in enumerate(store.texts("sample", "token"))}
    fit, report = (
        truth_from_store(store, np.array([row_of[sample] for sample in part.samples]), protocol)
        for part in parts
    )

    def aps(boxes: Boxes, truth: GroundTruth) -> F64:
        boxes = boxes.select(truth.boxes.samples)
        boxes = boxes.recoded(protocol.classes, ["", *protocol.attributes])
        means: F64 = evaluate(truth, boxes, boxes.sample, protocol, workers).aps.mean(axis=1)
        return means

    def counts(truth: GroundTruth) -> dict[str, int]:
        kept = np.bincount(truth.boxes.label[truth.removed == 0], minlength=len(protocol.classes))
        return dict(zip(protocol.classes, kept.tolist()))

    field, fit_boxes = tuned_field(settings), counts(fit)
    values, best = dict(getattr(settings, field)), aps(fuser.apply(settings), fit)
    with progress("Tuning", len(_CANDIDATES[field]), quiet=len(lidar) < 200_000) as advance:
        for value in _CANDIDATES[field]:
            trial = msgspec.structs.replace(settings, **{field: dict.fromkeys(values, value)})
            found = aps(fuser.apply(trial), fit)
            for name, better in zip(protocol.classes, found > best + 1e-12):
                if better and fit_boxes[name] >= FEWEST_BOXES:
                    values[name] = value
            best = np.maximum(best, found)
            advance(1)
    fitted_on = " and ".join(filter(None, [settings.fitted_on, f"{parts[0]} of {store.version}"]))
    tuned = msgspec.structs.replace(settings, fitted_on=fitted_on, **{field: values})
    variants = {"lidar": lidar, "untuned": fuser.apply(settings), "tuned": fuser.apply(tuned)}
    ap = {
        name: dict(zip(protocol.classes, aps(boxes, report).tolist()))
        for name, boxes in variants.items()
    }
    return tuned, Tuning(*parts, fit_boxes, counts(report), settings, ap)
