"""Collecting detections from a validation loop."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roadtest.base.arrays import positions_in
from roadtest.base.errors import InputError, check_choice, counted, some_of
from roadtest.base.files import PathLike, user_path
from roadtest.benchmarks.detection.checks import check_boxes, check_unmatched
from roadtest.benchmarks.detection.frames import Frame, read_frames, to_global
from roadtest.benchmarks.detection.protocol import DetectionProtocol
from roadtest.benchmarks.detection.submission import Submission
from roadtest.benchmarks.tracking.protocol import TrackingProtocol
from roadtest.formats.nuscenes.results import write_results
from roadtest.formats.nuscenes.splits import best_fit, find_splits
from roadtest.formats.nuscenes.store import Store, versions
from roadtest.model.boxes import Boxes, BoxesBuilder, name_list
from roadtest.model.finding import Finding, raise_errors


class Detections:
    """Predicted boxes, added batch by batch. It pickles, so it can be gathered across ranks.

    `frame` is that of positions, rotations and velocities alike. `classes` and `attributes` are
    the names that numeric labels and attributes stand for.
    """

    def __init__(
        self,
        frame: Frame,
        *,
        classes: Sequence[str] | None = None,
        attributes: Sequence[str] | None = None,
    ) -> None:
        check_choice("frame", frame, Frame)
        self.frame: Frame = frame
        self._classes = None if classes is None else name_list("classes", classes)
        self._attributes = None if attributes is None else name_list("attributes", attributes)
        self._builder = BoxesBuilder()
        self._seen: set[str] = set()
        self._merged = False
        self._conflicting: list[str] = []

    def __len__(self) -> int:
        return len(self._builder)

    def __repr__(self) -> str:
        return f"<Detections: {len(self):,} in {len(self._seen):,} samples, {self.frame} frame>"

    @property
    def boxes(self) -> Boxes:
        """What was added, in its own frame."""
        return self._builder.build()

    def add(
        self,
        sample: str | int | ArrayLike,
        *,
        center_m: ArrayLike,
        size_lwh_m: ArrayLike,
        label: ArrayLike,
        score: ArrayLike,
        yaw_rad: ArrayLike | None = None,
        rotation_wxyz: ArrayLike | None = None,
        velocity_mps: ArrayLike | None = None,
        attribute: ArrayLike | None = None,
        track_id: ArrayLike | None = None,
    ) -> None:
        """Copy all the boxes of one sample, or of several if `sample` has a token for each box.

        Add a sample without boxes by its token, with empty arrays. One that comes again with the
        same boxes, as from a sampler that pads, is kept once. `track_id` is for tracking.
        """
        batch = Boxes.from_arrays(
            sample,
            center_m=center_m,
            size_lwh_m=size_lwh_m,
            label=label,
            score=score,
            yaw_rad=yaw_rad,
            rotation_wxyz=rotation_wxyz,
            velocity_mps=velocity_mps,
            attribute=attribute,
            track_id=track_id,
            classes=self._classes,
            attributes=self._attributes,
        )
        if differing := self._differing(batch):
            raise InputError(
                f"The sample {differing[0]!r} was already added, with other boxes. Add all of a "
                "sample's boxes in one call, and start a new Detections for each epoch."
            )
        self._append_new(batch)

    def merge(self, *others: Detections) -> Detections:
        """A new collection with the samples of all. Of a sample that several have, the first stays.

        It is scored and written in the dataset's order, so the ranks do not decide ties.
        """
        merged = Detections(self.frame, classes=self._classes, attributes=self._attributes)
        merged._merged = True
        for part in (self, *others):
            if part.frame != self.frame:
                raise InputError(
                    f"Cannot merge the {part.frame} frame with the {self.frame} frame."
                )
            merged._conflicting += [*part._conflicting, *merged._differing(part.boxes)]
            merged._append_new(part.boxes)
        return merged

    def write(
        self,
        path: PathLike,
        data: Store | PathLike | None = None,
        *,
        meta: Mapping[str, Any],
        protocol: Any = None,
    ) -> None:
        """Write the official result file, for tracking if the boxes have ids.

        `data` gives the poses, and the order after a merge. `protocol` is as for scoring.
        `meta` says what the model used: use_camera, use_lidar, use_radar, use_map, use_external.
        """
        boxes, given = self.boxes, self.submission()
        if boxes.track_ids:
            if (boxes.track < 0).any():
                raise InputError("Only some boxes have a track_id. Give one for each, or for none.")
            given, rules = (
                replace(given, task="tracking"),
                TrackingProtocol.load(protocol or TrackingProtocol()).boxes,
            )
        else:
            rules = DetectionProtocol.load(protocol or DetectionProtocol())
        findings = [*given.findings, *check_boxes(given, rules, rules.classes, None)]
        raise_errors(findings)
        for finding in (*findings, *(() if boxes.track_ids else check_unmatched(given))):
            logging.getLogger("roadtest").warning("%s: %s", finding.severity, finding)
        if data is None and self.frame != "global":
            raise InputError(f"Give the dataset, whose poses place the {self.frame} frame.")
        if data is not None:
            stores = [data] if isinstance(data, Store) else versions(data)
            store = (
                best_fit(find_splits(stores, None), boxes.samples).store
                if stores[1:]
                else stores[0]
            )
            rows = positions_in(store.texts("sample", "token"), boxes.samples)
            unknown = [sample for sample, row in zip(boxes.samples, rows) if row < 0]
            if unknown:
                raise InputError(f"{store.folder} lacks {some_of(unknown)}. Give their version.")
            rows = np.sort(rows) if self._merged else rows
            boxes = boxes.select(store.texts("sample", "token", rows))
            boxes = to_global(boxes, self.frame, read_frames(store, rows))
        write_results(user_path(path), boxes, meta)

    def submission(self) -> Submission:
        findings = []
        if self._conflicting:
            message = (
                f"{counted(len(self._conflicting), 'sample')} came from several ranks with other "
                f"boxes, such as {self._conflicting[0]!r}; the first rank's count."
            )
            fix = "That is harmless if the sampler pads; if not, give each sample to one rank."
            findings.append(Finding("repeated-sample", "warning", message, fix))
        boxes = self.boxes
        return Submission(
            boxes, boxes.samples, self.frame, ordered=not self._merged, findings=findings
        )

    def _differing(self, batch: Boxes) -> list[str]:
        again = [sample for sample in batch.samples if sample in self._seen]
        if not again:
            return []
        old, new = self.boxes.select(again), batch.select(again)
        return [
            sample for sample in again if not _alike(old.select([sample]), new.select([sample]))
        ]

    def _append_new(self, batch: Boxes) -> None:
        self._builder.append(batch.select([s for s in batch.samples if s not in self._seen]))
        self._seen.update(batch.samples)


def _alike(old: Boxes, new: Boxes) -> bool:
    """Up to the noise between two runs of a model on a GPU."""
    if len(old) != len(new):
        return False
    new = new.recoded(old.classes, old.attributes)
    columns = (
        "center_m",
        "size_lwh_m",
        "rotation_wxyz",
        "velocity_mps",
        "score",
        "label",
        "attribute",
    )
    return all(
        np.allclose(getattr(old, name), getattr(new, name), rtol=0, atol=1e-3, equal_nan=True)
        for name in columns
    )
