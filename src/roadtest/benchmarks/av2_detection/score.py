"""Scoring a table of detections against Argoverse 2's sensor logs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence

from roadtest.base.errors import InputError, check_choice, counted, some_of
from roadtest.base.files import PathLike, user_path
from roadtest.benchmarks.av2_detection.evaluation import evaluate
from roadtest.benchmarks.av2_detection.findings import find_all
from roadtest.benchmarks.av2_detection.logs import choose_logs, load_sweeps
from roadtest.benchmarks.av2_detection.protocol import TABLES, Av2Protocol, is_av2
from roadtest.benchmarks.av2_detection.run import Av2DetectionRun
from roadtest.benchmarks.run import inputs_of
from roadtest.benchmarks.samples import Extra, Missing
from roadtest.formats.av2_detection import read_detections
from roadtest.kernels.jit import numba_starting
from roadtest.model.finding import log_findings, raise_errors

_OFFICIAL_LOGS = {"train": 700, "val": 150, "test": 150}


def score_av2_detection(
    results: PathLike,
    data: PathLike,
    *,
    split: str | Sequence[str] | None = None,
    protocol: Av2Protocol | PathLike | None = None,
    classes: Iterable[str] | None = None,
    missing: Missing | None = None,
    extra: Extra | None = None,
    workers: int | None = None,
) -> Av2DetectionRun:
    """AP, ATE, ASE, AOE and CDS as av2 gives them, and AP at each level of LT3D's hierarchy.

    Args:
        results: A Feather, Parquet or CSV file with the columns of a submission.
        data: The sensor dataset's root, a split's folder or one log.
        split: A split's name, or ids of logs. By default, the split that fits.
        protocol: "av2", "av2-no-roi", a JSON file or an `Av2Protocol`.
        classes: Score only these of the protocol's classes.
        missing: For logs without results: "error", or score them as "empty". "skip" leaves out
            every sweep without results.
        extra: For logs outside the split: "error" or "ignore".
        workers: The most threads to use. By default, one per core.
    """
    check_choice("missing", missing or "error", Missing)
    check_choice("extra", extra or "error", Extra)
    if not is_av2(results, None) or not isinstance(data, (str, os.PathLike)):
        raise InputError(
            f"Argoverse 2 takes the paths of a table ({', '.join(TABLES)}) and of the dataset. "
            "For nuScenes' JSON, give one of its protocols."
        )
    chosen = Av2Protocol.load(protocol or "av2")
    chosen = chosen if classes is None else chosen.only(classes)
    path = user_path(results)
    with numba_starting(workers):
        detections = read_detections(path)
    name, logs = choose_logs(user_path(data), split, list(detections))
    lacking = [log for log in logs if log not in detections]
    if lacking and ((missing or "error") == "error" or len(lacking) == len(logs)):
        raise InputError(
            f"{path}: no results for {len(lacking):,} of the {counted(len(logs), 'log')} of the "
            f"split {name}: {some_of(lacking)}. Add them; or use --missing empty to score them as "
            "av2 does, or --missing skip to leave them out."
        )
    surplus = [log for log in detections if log not in logs]
    if surplus and (extra or ("ignore" if name == "custom" else "error")) == "error":
        raise InputError(
            f"{path}: results for {counted(len(surplus), 'log')} outside the split {name}: "
            f"{some_of(surplus)}. Remove them, or use --extra ignore."
        )
    skip, whole = missing == "skip", len(logs) == _OFFICIAL_LOGS.get(name)
    logs = {log: folder for log, folder in logs.items() if log in detections or not skip}
    sweeps = load_sweeps(logs, detections, chosen, skip, workers)
    del detections
    evaluation = evaluate(sweeps, chosen, workers)
    findings = find_all(evaluation, str(path))
    raise_errors(findings)
    log_findings(findings)
    skipped = skip and bool(lacking or sweeps.undetected)
    place = os.path.commonpath([folder.absolute() for folder in logs.values()])
    scope = {
        "version": "Argoverse 2",
        "split": name,
        "official": whole and chosen.name == "av2" and not skipped,
        "logs_missing": lacking,
        "logs_extra": surplus,
    }
    return Av2DetectionRun(evaluation, scope, findings, workers, inputs_of(data=place))
