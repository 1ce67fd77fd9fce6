"""Scoring open-loop plans on nuScenes."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import numpy as np

from roadtest.base.arrays import positions_in
from roadtest.base.errors import InputError, check_choice, some_of
from roadtest.base.files import PathLike, user_path
from roadtest.benchmarks.keyframes import choose_keyframes
from roadtest.benchmarks.open_loop.boundaries import open_roads
from roadtest.benchmarks.open_loop.evaluation import evaluate
from roadtest.benchmarks.open_loop.futures import baseline_m, read_futures
from roadtest.benchmarks.open_loop.obstacles import vad_categories
from roadtest.benchmarks.open_loop.protocol import protocol_of
from roadtest.benchmarks.open_loop.run import OpenLoopRun
from roadtest.benchmarks.open_loop.submission import Frame, lidar_plans, misreadings, with_samples
from roadtest.benchmarks.samples import Extra, candidates
from roadtest.formats.nuscenes.annotations import ANNOTATION_NEEDS, POSE_NEEDS
from roadtest.formats.nuscenes.plans import plans_of, read_plans
from roadtest.formats.nuscenes.splits import SplitLike
from roadtest.formats.nuscenes.store import Store
from roadtest.model.finding import Finding, log_findings


def score_open_loop(
    results: PathLike | Mapping[str, Any] | Iterable[tuple[str, Any]],
    data: PathLike | Store,
    *,
    split: SplitLike | None = None,
    version: str | None = None,
    protocol: str = "all",
    frame: Frame | None = None,
    offsets: bool = False,
    missing: Literal["error", "skip"] = "error",
    extra: Extra | None = None,
    workers: int | None = None,
) -> OpenLoopRun:
    """L2 and collision rates as UniAD, VAD, SparseDrive and BEV-Planner give them.

    `results` is a file, or sample tokens with (6, 2) positions: a mapping, or pairs one by one.
    `frame` is recognised unless it is given. With `offsets`, each point is a step from the last.
    """
    chosen = protocol_of(protocol)
    check_choice("frame", frame or "lidar", Frame)
    from_file = isinstance(results, (str, os.PathLike))
    plans = read_plans(user_path(results)) if from_file else plans_of(results)  # type: ignore[arg-type]
    if (plans.frame == "global" and (frame or offsets)) or (plans.layout == "VAD" and offsets):
        raise InputError(
            f"{plans.file} is in {plans.layout}'s layout, which is read as such. Drop "
            "--frame and --offsets."
        )
    split = split if split is None or isinstance(split, (str, os.PathLike)) else list(split)
    plans = with_samples(plans, candidates(data, version, split))
    assert plans.samples is not None
    frames = choose_keyframes(
        data, plans.samples, plans.file, split=split, version=version, missing=missing, extra=extra
    )
    store = frames.store
    store.prepare(ANNOTATION_NEEDS, POSE_NEEDS, workers=workers)
    if not store.count("sample_annotation"):
        raise InputError(f"{store.folder} has no annotations. Score on a split that has them.")
    futures = read_futures(store, frames.rows)
    if not futures.known.any():
        raise InputError(f"{store.folder}: no keyframe follows these samples. Score earlier ones.")
    rows = positions_in(plans.samples, frames.samples)
    own_m, frame, findings = lidar_plans(plans, rows, futures, frame, offsets=offsets)
    plans_m = np.array([own_m, futures.in_lidar_frame(baseline_m(store, futures))])
    findings = [*frames.findings, *findings, *misreadings(plans, plans_m, frame, futures)]
    if protocol in ("all", "vad"):
        findings += _vad_order(store)
    roads, absent = open_roads(frames) if protocol in ("all", "bev-planner") else (None, [])
    steps = evaluate(frames, futures, plans_m, chosen.rules, roads, workers)
    coverage = {
        **frames.coverage,
        "samples_with_3s": int(futures.known[:, -1].sum()),
        "layout": plans.layout,
        "frame": "global" if plans.frame == "global" else frame,
        "road_boundaries": roads is not None,
        "meta": plans.meta,
    }
    findings += absent
    log_findings(findings)
    return OpenLoopRun(chosen, coverage, findings, frames, futures, plans_m, steps, workers)


def _vad_order(store: Store) -> list[Finding]:
    names = np.array(store.texts("category", "name"))
    taken, meant = (vad_categories(store, by_name=by_name) for by_name in (False, True))
    faults = [
        f"{verb} {some_of(names[rows].tolist())}"
        for verb, rows in (("misses", meant & ~taken), ("adds", taken & ~meant))
        if rows.any()
    ]
    message = (
        "VAD picks obstacles by row numbers that fit the category.json of the lidarseg download. "
        f"With this one it {', and '.join(faults)}."
    )
    fix = "'VAD, corrected' is what it prints with lidarseg installed: say which one you quote."
    path = str(store.path("category"))
    return [Finding("vad-category-order", "note", message, fix, path)] if faults else []
