"""The result of scoring occupancy, gathered frame by frame."""

from __future__ import annotations

import functools
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64, U8
from roadtest.base.errors import counted, some_of
from roadtest.benchmarks.class_counts import items_table, totals_of_frames
from roadtest.benchmarks.occupancy.by_scene import of_counts
from roadtest.benchmarks.occupancy.frames import Scored
from roadtest.benchmarks.occupancy.orientation import Misfit
from roadtest.benchmarks.occupancy.protocol import Measures, OccupancyProtocol
from roadtest.model.finding import Finding

if TYPE_CHECKING:
    import polars as pl

_WORST_KEPT = 12


class WorstFrame(NamedTuple):
    share: float  # Of its solid voxels or its rays, those that match.
    sample: str
    truth: U8
    result: U8


@dataclass(eq=False, repr=False)
class OccupancyRun:
    """What `score_occupancy` returns: flat `metrics`, `coverage`, `findings` and `items()`."""

    measures: Measures
    workers: int | None
    coverage: dict[str, Any] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    samples: list[str] = field(default_factory=list)
    scenes: list[str] = field(default_factory=list)  # Of each frame.
    counts: list[F64] = field(default_factory=list)  # Of each frame, (classes, columns).
    confusion: I64 | None = None  # Of voxels, truth by row.
    worst: list[WorstFrame] = field(default_factory=list)
    inputs: dict[str, str] = field(default_factory=dict)
    task = "occupancy"

    def __post_init__(self) -> None:
        self._misfits: dict[str, list[tuple[str, str | None, Misfit]]] = {}
        self._has_free = False

    def __repr__(self) -> str:
        return f"<OccupancyRun: {counted(len(self.samples), 'frame')} under {self.protocol.name}>"

    @property
    def protocol(self) -> OccupancyProtocol:
        return self.measures.protocol

    @functools.cached_property
    def metrics(self) -> dict[str, float]:
        return of_counts(
            *totals_of_frames(self.scenes, np.array(self.counts)), self.measures
        ).whole()

    def config(self) -> dict[str, Any]:
        return {**vars(self.measures), "protocol": self.protocol.name}

    def items(self) -> pl.DataFrame:
        """A row of counts for each frame and class."""
        import polars as pl

        classes, columns = self.protocol.classes, self.measures.columns
        items = items_table(self.scenes, self.samples, classes, columns, np.array(self.counts))
        return items.insert_column(2, pl.Series("label", np.arange(len(items)) % len(classes)))

    def official_files(self) -> dict[str, str]:
        """The official tools only print."""
        return {}

    def add(self, frame: Scored) -> None:
        job = frame.job
        self.samples.append(job.sample)
        self.scenes.append(job.scene)
        self.counts.append(frame.counts)
        if frame.confusion is not None:
            self.confusion = frame.confusion + (0 if self.confusion is None else self.confusion)
        if frame.misfit:
            file = str(job.result) if isinstance(job.result, Path) else None
            self._misfits.setdefault(frame.misfit.fix, []).append((job.sample, file, frame.misfit))
        self._has_free = (
            self._has_free or not frame.grids or bool(frame.grids[1].max() == self.protocol.free)
        )
        if frame.grids:
            truth, _, matched = frame.counts[:-1, :3].sum(axis=0).tolist()
            self.worst.append(WorstFrame(matched / truth if truth else 1, job.sample, *frame.grids))
            self.worst = sorted(self.worst, key=lambda each: each.share)[:_WORST_KEPT]

    def diagnose(self, file: str | None) -> None:
        """Add the findings that need every frame."""
        for fix, frames in self._misfits.items():
            sample, path, first = frames[0]
            message = (
                f"The grid looks transposed or flipped in {counted(len(frames), 'frame')}: "
                f"{some_of([frame[0] for frame in frames])}. In the first, {first.share:.0%} of "
                f"the truth's solid voxels have the right label, and {first.share_if_fixed:.0%} "
                "would."
            )
            remedy = f"Save {fix}: the axes are x forward, y left and z up."
            record = None if path else sample
            self.findings.append(Finding("grid-axes", "warning", message, remedy, path, record))
        if not self._has_free:
            message = f"No voxel has the label {self.protocol.free}, which is free."
            remedy = f"Number the classes as {self.protocol.name} does, or check --protocol."
            self.findings.append(Finding("no-free-voxels", "warning", message, remedy, file))
        if self.protocol.moving and not self.measures.flow:
            message = "The results have no flow, so mAVE and OccScore are absent."
            remedy = "Add an array named flow, of shape (200, 200, 16, 2)."
            self.findings.append(Finding("no-flow", "note", message, remedy, file))
