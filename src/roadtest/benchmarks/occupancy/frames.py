"""One frame: from its files or arrays to its counts."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from roadtest.base.arrays import F64, I64, U8, Array, as_array
from roadtest.base.errors import InputError, shortened
from roadtest.benchmarks.occupancy.orientation import Misfit, misfit
from roadtest.benchmarks.occupancy.protocol import Measures
from roadtest.formats.occupancy import checked, read_result, read_truth
from roadtest.formats.ray_submission import RayFile
from roadtest.metrics.occupancy.counts import ray_counts, voxel_confusion, voxel_counts
from roadtest.metrics.occupancy.fans import RAYS
from roadtest.metrics.occupancy.lidar import Target
from roadtest.model.voxels import RayHits, Voxels


class OccupancyFrame(NamedTuple):
    """One frame of a validation loop. Grids are (200, 200, 16), indexed by x, y, z.

    What follows `flow_mps` is needed only where there is no dataset to take it from.
    """

    sample: str
    labels: ArrayLike
    flow_mps: ArrayLike | None = None  # (200, 200, 16, 2)
    truth: ArrayLike | None = None
    truth_flow_mps: ArrayLike | None = None
    mask: ArrayLike | None = None
    origins_m: ArrayLike | None = None  # (N, 3) in the ego frame
    scene: str | None = None


def copied(frame: OccupancyFrame) -> OccupancyFrame:
    """A loop may reuse its arrays while they wait to be scored."""
    arrays: dict[str, Any] = {}
    for name, values in zip(frame._fields[1:-1], frame[1:-1]):
        try:
            arrays[name] = None if values is None and name != "labels" else as_array(values).copy()
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"frame {frame.sample!r}: {name} is no array ({shortened(str(error))}). Give a "
                "NumPy array or a tensor."
            ) from None
    return frame._replace(**arrays)


class Arrays(NamedTuple):
    """Not yet checked."""

    labels: ArrayLike
    flow_mps: ArrayLike | None = None
    mask: ArrayLike | None = None


@dataclass(frozen=True, eq=False)
class Job:
    sample: str
    scene: str
    result: Path | RayFile | Arrays
    truth: Path | RayFile | Arrays
    origins_m: F64  # (N, 3)

    @property
    def where(self) -> str:
        if isinstance(self.result, RayFile):
            return f"{self.result.path}: results[{self.sample!r}]"
        return str(self.result) if isinstance(self.result, Path) else f"frame {self.sample!r}"


@dataclass(frozen=True, eq=False)
class Scored:
    job: Job
    counts: F64  # (classes, columns)
    confusion: I64 | None
    grids: tuple[U8, U8] | None  # The truth and the result.
    misfit: Misfit | None


def score_frame(measures: Measures, job: Job) -> Scored:
    free = measures.protocol.free
    result, truth = _result(measures, job), _truth(measures, job)
    parts: list[Array] = []
    confusion = grids = None
    if isinstance(truth, Voxels) and isinstance(result, Voxels):
        grids = truth.labels, result.labels
        if measures.mask:
            confusion = voxel_confusion(truth, result, free + 1)
            parts.append(voxel_counts(confusion))
    if measures.rays:
        true, found = (
            Target(side, free) if isinstance(side, Voxels) else side for side in (truth, result)
        )
        stored = [True] if grids is None else [False, True] if measures.flow else [False]
        rays = ray_counts(true, found, job.origins_m, free, stored)
        parts.append(rays[0, :, : -2 if measures.flow else -3])
        if measures.flow:
            parts.append(rays[-1])
            if not np.isfinite(rays).all():
                raise InputError(
                    f"{job.where}: where a ray stops, its flow or the truth's is NaN or over "
                    "65,504. Give metres per second, and 0 where nothing moves."
                )
    counts = np.concatenate(parts, axis=1, dtype=np.float64)
    return Scored(job, counts, confusion, grids, misfit(*grids, free) if grids else None)


def _result(measures: Measures, job: Job) -> Voxels | RayHits:
    source, protocol = job.result, measures.protocol
    if isinstance(source, RayFile):
        return source.rays(job.sample, len(job.origins_m) * RAYS, protocol.free)
    wants_flow = protocol.moving > 0
    labels, flow = read_result(source, flow=wants_flow) if isinstance(source, Path) else source[:2]
    if wants_flow and (flow is not None) != measures.flow:
        raise InputError(
            f"{job.where}: it has {'no' if measures.flow else 'a'} flow, unlike the first frame. "
            "Give flow in every frame, or in none."
        )
    return checked(job.where, labels, protocol.free, flow if wants_flow else None)


def _truth(measures: Measures, job: Job) -> Voxels | RayHits:
    source, free = job.truth, measures.protocol.free
    mask = None if measures.mask in (None, "none") else f"mask_{measures.mask}"
    if isinstance(source, RayFile):
        return source.rays(job.sample, len(job.origins_m) * RAYS, free, truth=True)
    if isinstance(source, Path):
        where, truth = str(source), read_truth(source, free, mask=mask, flow=measures.flow)
    else:
        where = f"the truth of frame {job.sample!r}"
        if mask and source.mask is None:
            raise InputError(f"{where} has no mask. Give it, or pass mask='none'.")
        if measures.flow and source.flow_mps is None:
            raise InputError(f"{where} has no flow. Give truth_flow_mps, or leave out flow_mps.")
        flow, seen = source.flow_mps if measures.flow else None, source.mask if mask else None
        truth = checked(where, source.labels, free, flow, seen, truth=True)
    if truth.labels[0, 0, -1] != free and not (truth.labels == free).any():
        raise InputError(
            f"{where}: no voxel has the label {free}, which is free under "
            f"{measures.protocol.name}. Give the truth of this protocol, or choose the other."
        )
    return truth
