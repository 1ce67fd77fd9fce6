"""`roadtest.fuse`."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import msgspec
import numpy as np

from roadtest.base.errors import InputError, counted
from roadtest.base.files import PathLike, refuse_overwriting, user_path
from roadtest.base.parallel import worker_count
from roadtest.benchmarks.detection.checks import check_unmatched
from roadtest.benchmarks.detection.protocol import DetectionProtocol
from roadtest.benchmarks.fusion import inputs, methods, tuning
from roadtest.benchmarks.fusion.settings import (
    FilterSettings,
    LateSettings,
    Settings,
    load_settings,
    save_settings,
)
from roadtest.formats.nuscenes.results import meta_of, write_results
from roadtest.formats.nuscenes.splits import SplitLike, best_fit, find_splits
from roadtest.formats.nuscenes.store import Store, versions
from roadtest.kernels.jit import numba_starting
from roadtest.model.boxes import Boxes
from roadtest.model.finding import Finding, log_findings
from roadtest.model.images import ImageBoxes


@dataclass(frozen=True, eq=False, repr=False)
class Fusion:
    """What `fuse` returns: the fused boxes, and the settings that gave them."""

    boxes: Boxes  # After tuning, only those of the scenes that were reported on.
    lidar: Boxes  # Of the same samples, with the same classes.
    meta: dict[str, Any]
    protocol: DetectionProtocol
    settings: Settings
    tuning: tuning.Tuning | None
    counts: dict[str, int]  # Of everything that was read.
    findings: list[Finding]

    def __repr__(self) -> str:
        return f"<Fusion: {len(self.boxes):,} of {len(self.lidar):,} boxes>"

    def class_counts(self) -> dict[str, tuple[int, int]]:
        """The boxes before and after."""
        classes = self.lidar.classes
        sides = (np.bincount(b.label, minlength=len(classes)) for b in (self.lidar, self.boxes))
        return {name: (int(a), int(b)) for name, a, b in zip(classes, *sides)}

    def summary(self) -> dict[str, Any]:
        tuned = msgspec.to_builtins(self.tuning)
        for part in ("fit", "report") if tuned else ():
            tuned[part]["samples"] = len(tuned[part]["samples"])
        return {
            "format": 1,
            "task": "fuse",
            "protocol": self.protocol.name,
            "settings": msgspec.to_builtins(self.settings),
            "coverage": self.counts,
            "boxes": self.class_counts(),
            "tuning": tuned,
            "findings": [dataclasses.asdict(finding) for finding in self.findings],
        }


def fuse(
    lidar: PathLike | Boxes,
    camera: PathLike | Boxes | ImageBoxes,
    *,
    out: PathLike | None = None,
    data: PathLike | Store | None = None,
    version: str | None = None,
    protocol: DetectionProtocol | PathLike | None = None,
    settings: Settings | PathLike | None = None,
    coco: PathLike | None = None,
    raw_scores: bool = False,
    tune: bool = False,
    fit_split: SplitLike | None = None,
    report_split: SplitLike | None = None,
    workers: int | None = None,
) -> Fusion:
    """Filter lidar boxes by a camera's 3D boxes, or rescore them by its 2D boxes.

    Args:
        lidar: A result file, or `Boxes` in the global frame.
        camera: The same; or 2D boxes, as COCO JSON, a folder of text files or `ImageBoxes`.
        out: The result file to write. Tuned settings go beside it, as `<stem>.settings.json`.
        data: The dataset. 2D boxes need its calibration, and tuning its annotations.
        version: Which of the root's versions, if the samples do not tell.
        protocol: It gives the classes, and the AP to tune for. By default, what fits the lidar.
        settings: Settings, or a file of them. By default, the published ones.
        coco: The annotation file that a list of COCO results refers to.
        raw_scores: Let late fusion's scores exceed 1, as the published code does.
        tune: Fit each class's radius or weight on one split, and fuse and score the other.
        fit_split: By default, the scenes outside `report_split`, or else every second scene.
        report_split: By default, the other scenes.
        workers: The most threads or processes to use. By default, one per core.
    """
    worker_count(workers)
    late = inputs.is_2d(camera)
    if data is None and (late or tune):
        where = "" if isinstance(camera, ImageBoxes) else f"{camera}: "
        need = f"{where}2D boxes need the cameras' calibration"
        need = "Tuning needs the annotations" if tune else need
        raise InputError(f"{need}. Give the dataset as --data (in Python, data=).")
    if not tune and (fit_split is not None or report_split is not None):
        raise InputError("The splits to fit on and to report on are for tuning. Add --tune.")
    if not late and (coco is not None or raw_scores):
        raise InputError("--coco and --raw-scores are for 2D boxes, and the camera's are not.")
    stores = [] if data is None else [data] if isinstance(data, Store) else versions(data, version)
    if out is not None:
        files = lidar, camera, coco, settings, protocol, fit_split, report_split
        _check_out(user_path(out), tune, *files, *(store.folder for store in stores))
    with numba_starting(workers if late or tune else 1):
        given = inputs.read_3d(lidar, workers)
        whole = inputs.protocol_for(given.boxes, protocol)
        classes = inputs.classes_of(whole)
        findings = [*inputs.check_3d(given, whole, classes), *check_unmatched(given)]
        chosen = load_settings(settings, LateSettings if late else FilterSettings, classes)
    boxes = given.boxes.recoded(classes, given.boxes.attributes)
    boxes = dataclasses.replace(boxes, classes=classes)  # The checks show that no other is used.
    if late or tune:
        store = best_fit(find_splits(stores, None), given.samples).store
    if tune:
        parts = tuning.divide(store, given.samples, fit_split, report_split)
    metas = [given.meta]
    if isinstance(chosen, LateSettings):
        inputs.check_probabilities(given)
        found = inputs.read_2d(cast(PathLike, camera), coco, whole)
        source = "The 2D boxes" if isinstance(camera, ImageBoxes) else str(camera)
        fuser = methods.late_fusion(boxes, found, source, store, chosen, raw_scores, workers)
    else:
        other = inputs.read_3d(cast(PathLike, camera), workers)
        inputs.check_3d(other, whole, other.boxes.classes)
        fuser = methods.filtering(boxes, other, chosen, tune)
        metas.append(other.meta)
    counts = {"samples": len(boxes.samples), "lidar_boxes": len(boxes), **fuser.counts}
    tuned = None
    if tune:
        findings += tuning.find_leak(chosen)
        chosen, tuned = tuning.tune(boxes, fuser, chosen, store, parts, whole, workers)
        boxes = boxes.select(tuned.report.samples)
    fused = fuser.apply(chosen).select(boxes.samples)
    findings += [*fuser.findings, *_crowding(fused, whole.max_boxes_per_sample)]
    fusion = Fusion(fused, boxes, _meta(metas), whole, chosen, tuned, counts, findings)
    log_findings(findings)
    if out is not None:
        write_results(user_path(out), fused, fusion.meta, workers)
        if tune:
            save_settings(chosen, settings_path(out))
    return fusion


def settings_path(out: PathLike) -> Path:
    return user_path(out).with_suffix(".settings.json")


def _check_out(out: Path, tune: bool, *sources: object) -> None:
    if out.suffix in (".gz", ".xz", ".zip"):
        raise InputError(f"{out}: the result is one plain JSON file. Give a name like fused.json.")
    refuse_overwriting(out, *sources)
    if tune:
        refuse_overwriting(settings_path(out), *sources)


def _meta(metas: list[Any]) -> dict[str, Any]:
    """The lidar's, declaring whatever either detector used."""
    known = [meta if isinstance(meta, dict) else {} for meta in metas]
    uses = {use: any(meta.get(use) for meta in known) for use in meta_of()}
    return {**known[0], **uses, "use_camera": True, "use_lidar": True}


def _crowding(fused: Boxes, limit: float) -> list[Finding]:
    crowded = int((np.diff(fused.sample_start) > limit).sum())
    message = f"The result has {counted(crowded, 'sample')} with over {limit:g} boxes."
    fix = "Score it with --keep-top."
    return [Finding("too-many-boxes", "warning", message, fix)] if crowded else []
