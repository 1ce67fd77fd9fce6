"""Scoring occupancy grids or rays, from files or from a validation loop."""

from __future__ import annotations

import contextlib
import functools
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, cast

import numpy as np

from roadtest.base.arrays import Array, keep_freed_memory
from roadtest.base.errors import InputError, check_choice
from roadtest.base.files import PathLike, user_path
from roadtest.base.parallel import parallel_map
from roadtest.base.progress import progress
from roadtest.benchmarks.keyframes import Keyframes, choose_keyframes
from roadtest.benchmarks.occupancy.frames import Job, OccupancyFrame, copied, score_frame
from roadtest.benchmarks.occupancy.protocol import (
    OPENOCC,
    PROTOCOLS,
    MaskName,
    Measures,
    ProtocolName,
)
from roadtest.benchmarks.occupancy.run import OccupancyRun
from roadtest.benchmarks.occupancy.sources import Dataset, recognise, truth_folder
from roadtest.benchmarks.run import inputs_of
from roadtest.benchmarks.samples import Extra, candidates
from roadtest.formats.nuscenes.splits import SplitLike
from roadtest.formats.nuscenes.store import Store
from roadtest.formats.occupancy import TRUTH_FILE, list_results, read_result
from roadtest.formats.ray_submission import RayFile, open_rays
from roadtest.model.finding import log_findings


def score_occupancy(
    results: PathLike | Mapping[str, Any] | Iterable[Sequence[Any]],
    data: PathLike | Store | None = None,
    *,
    truth: PathLike | None = None,
    protocol: ProtocolName | None = None,
    mask: MaskName | None = None,
    rays: bool = True,
    split: SplitLike | None = None,
    version: str | None = None,
    missing: Literal["error", "skip"] = "error",
    extra: Extra | None = None,
    workers: int | None = None,
) -> OccupancyRun:
    """Score a folder of .npz files, a ray submission, or frames of arrays.

    A frame is an `OccupancyFrame`, or just `(sample_token, labels)`; labels may also come as a
    mapping by token. `data` is a nuScenes root, which holds the truth unless `truth` names its
    folder. Under `occ3d`, voxel mIoU by default uses the camera mask, or the lidar mask if the
    truth has no other.
    """
    check_choice("protocol", protocol or "occ3d", ProtocolName)
    check_choice("mask", mask or "none", MaskName)
    check_choice("missing", missing, Literal["error", "skip"])
    with contextlib.ExitStack() as stack:
        request = _Request(
            stack, data, None if truth is None else user_path(truth), protocol, mask, rays, workers
        )
        choice = {"split": split, "version": version, "missing": missing, "extra": extra}
        if isinstance(results, (str, os.PathLike)):
            run = _score_files(user_path(results), request, choice)
        else:
            frames = results.items() if isinstance(results, Mapping) else results
            run = _score_arrays(_as_frames(frames), request, choice)
    run.inputs = inputs_of(data=data)
    log_findings(run.findings)
    return run


@dataclass(frozen=True)
class _Request:
    stack: contextlib.ExitStack
    data: PathLike | Store | None
    truth: Path | None
    protocol: str | None
    mask: str | None
    rays: bool
    workers: int | None

    def measures(self, store: Store | None, labels: Array | None, has_flow: bool) -> Measures:
        """Without `labels`, the results are rays."""
        only_rays = labels is None or (self.truth is not None and self.truth.is_file())
        if self.protocol or only_rays or labels is None:
            protocol = PROTOCOLS[self.protocol or OPENOCC.name]
        else:
            protocol = recognise(labels, has_flow, self.truth or (store.root if store else None))
        if protocol is not OPENOCC:
            if only_rays:
                raise InputError("A file of rays belongs to the protocol openocc. Choose that.")
            return Measures(protocol, self.mask or "camera", self.rays, flow=False)
        if not self.rays or self.mask not in (None, "none"):
            raise InputError("openocc scores rays alone, with no mask. Drop --no-rays and --mask.")
        return Measures(protocol, None, rays=True, flow=has_flow)

    def dataset(
        self, store: Store | None, measures: Measures, *, needs_truth: bool
    ) -> tuple[Dataset, Measures]:
        truth: Path | RayFile | None = None
        if self.truth is not None and self.truth.is_file():
            truth = self.stack.enter_context(open_rays(self.truth))
        elif store is not None:
            parent, protocol = self.truth or store.root, measures.protocol
            truth = truth_folder(parent, protocol)
            if truth is None and needs_truth:
                raise InputError(
                    f"{parent} has no {protocol.folders[0]}/<scene>/<sample token>/{TRUTH_FILE}, "
                    f"the truth of {protocol.name}. Unpack it there, name its folder with --truth, "
                    "or choose another --protocol."
                )
        dataset = Dataset(store, truth, rays=measures.rays)
        if needs_truth and measures.mask and not self.mask and dataset.has_only_lidar_mask():
            measures = replace(measures, mask="lidar")
        return dataset, measures


def _score_files(path: Path, request: _Request, choice: dict[str, Any]) -> OccupancyRun:
    if request.data is None:
        raise InputError(f"To score {path}, give data: the root of the nuScenes tables.")
    files: Mapping[str, Path | RayFile]
    if path.is_file():
        submission = request.stack.enter_context(open_rays(path))
        files = dict.fromkeys(submission.samples, submission)
    else:
        files = list_results(path)
    chosen = choose_keyframes(request.data, list(files), str(path), **choice)
    first = files[chosen.samples[0]]
    labels, flow = read_result(first, flow=True) if isinstance(first, Path) else (None, True)
    measures = request.measures(chosen.store, labels, flow is not None)
    dataset, measures = request.dataset(chosen.store, measures, needs_truth=True)
    jobs = (
        dataset.job(sample, chosen.scenes[scene], row, files[sample])
        for sample, scene, row in zip(chosen.samples, chosen.scene.tolist(), chosen.rows.tolist())
    )
    run = _run(jobs, measures, request.workers, len(chosen.samples))
    return _finished(run, dataset, chosen, str(path))


def _score_arrays(
    frames: Iterator[OccupancyFrame], request: _Request, choice: dict[str, Any]
) -> OccupancyRun:
    first = next(frames, None)
    if first is None:
        raise InputError("There are no frames. Give at least one.")
    frames, store = itertools.chain([first], frames), None
    if request.data is not None:
        stores, splits, guessed = candidates(request.data, choice["version"], choice["split"])
        holders = [each.store for each in splits if first.sample in each.samples]
        store = (holders or [each.store for each in splits] or stores)[0]
    labels = np.asarray(first.labels if first.truth is None else first.truth)
    measures = request.measures(store, labels, first.flow_mps is not None)
    dataset, measures = request.dataset(store, measures, needs_truth=first.truth is None)
    if store is None:
        run = _run(map(dataset.job_of_arrays, frames), measures, request.workers)
        return _finished(run, dataset)
    # Frames outside a named split are only listed, to be refused or ignored at the end.
    wanted = None if guessed else {sample for each in splits for sample in each.samples}
    given: list[str] = []

    def jobs() -> Iterator[Job]:
        for frame in frames:
            given.append(frame.sample)
            if wanted is None or frame.sample in wanted:
                yield dataset.job_of_arrays(frame)

    run = _run(jobs(), measures, request.workers)
    chosen = choose_keyframes(store, given, None, **choice)
    if len(chosen.samples) != len(run.samples):
        raise InputError("The frames are of more than one split. Name the split to score.")
    return _finished(run, dataset, chosen)


def _as_frames(items: Iterable[Any]) -> Iterator[OccupancyFrame]:
    seen: set[str] = set()
    for item in items:
        fits = isinstance(item, (tuple, list)) and 2 <= len(item) <= len(OccupancyFrame._fields)
        if not fits or not isinstance(item[0], str):
            raise InputError(
                f"Frame {len(seen):,} is no (sample_token, labels) and no OccupancyFrame. "
                "Give one frame at a time, not a batch."
            )
        if item[0] in seen:
            raise InputError(
                f"Frame {item[0]!r} comes twice. Drop a distributed sampler's repeats."
            )
        seen.add(item[0])
        yield copied(OccupancyFrame(*cast(Any, item)))


def _run(
    jobs: Iterable[Job], measures: Measures, workers: int | None, total: int = 0
) -> OccupancyRun:
    keep_freed_memory()
    run = OccupancyRun(measures, workers)
    with progress(f"Scoring {total:,} frames", total, quiet=total < 200) as advance:
        for frame in parallel_map(functools.partial(score_frame, measures), jobs, workers):
            run.add(frame)
            advance(1)
    return run


def _finished(
    run: OccupancyRun, dataset: Dataset, chosen: Keyframes | None = None, file: str | None = None
) -> OccupancyRun:
    own = {"version": None, "split": None, "official": False, "scenes": len(set(run.scenes))}
    run.coverage = dict(chosen.coverage) if chosen else {**own, "samples": len(run.samples)}
    run.coverage["official"] &= run.measures.mask in (None, "camera") and not dataset.is_derived
    # Solid voxels, or else rays, by class. `compare` tells other truth by it.
    solid = sum(counts[:-1, 0] for counts in run.counts)
    run.coverage["truth_cells"] = dict(zip(run.protocol.classes, map(int, np.ravel(solid))))
    run.findings += chosen.findings if chosen else []
    run.diagnose(file)
    return run
