"""`score_vector_map`: from results to a run."""

from __future__ import annotations

import itertools
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from roadtest.base.arrays import positions_in
from roadtest.base.errors import InputError, check_choice
from roadtest.base.files import PathLike, user_path
from roadtest.base.parallel import parallel_map
from roadtest.benchmarks.map_frames import NO_SCENE, Axes, Dataset, Frames, need_truth
from roadtest.benchmarks.run import inputs_of
from roadtest.benchmarks.samples import Extra, Given, Missing
from roadtest.benchmarks.vector_map.checks import Tally, checked, findings_of, habits
from roadtest.benchmarks.vector_map.evaluation import Example, Lines, evaluate, worst_of
from roadtest.benchmarks.vector_map.protocol import PROTOCOLS, VectorMapProtocol, protocol_named
from roadtest.benchmarks.vector_map.run import VectorMapRun
from roadtest.benchmarks.vector_map.truth import CutTruth, OwnTruth
from roadtest.formats.nuscenes.splits import SplitLike
from roadtest.formats.nuscenes.store import Store
from roadtest.formats.vector_maps import Part, listed_tokens, parts_of, read_parts
from roadtest.model.finding import Finding, log_findings
from roadtest.model.map_elements import CLASSES, MapElements

_NO_LINES = dict.fromkeys(["vectors", "scores", "labels"], ())


def score_vector_map(
    results: PathLike | Iterable[Any],
    data: PathLike | Store | None = None,
    *,
    truth: PathLike | Iterable[Any] | None = None,
    protocol: str | None = None,
    frame: Axes | None = None,
    split: SplitLike | None = None,
    version: str | None = None,
    missing: Missing | None = None,
    extra: Extra | None = None,
    workers: int | None = None,
) -> VectorMapRun:
    """Chamfer AP of dividers, crossings and road boundaries.

    `results` is a file, a dict by sample token, or any iterable of (token, frame). A frame has
    "vectors" (N lines of (points, 2) metres), "scores" and "labels": class names, or the
    protocol's numbers. `truth` is the same without scores; by default it is cut from the map
    expansion in `data`. A file's layout gives the default protocol. `frame` names the axes of the
    results, if they are not the protocol's.
    """
    need_truth(data, truth)
    named = protocol_named(protocol) if protocol else None
    if isinstance(results, (str, os.PathLike)):
        file, parts = str(results), read_parts(user_path(results), truth=False, workers=workers)
    elif named is None:
        raise InputError(
            f"Arrays do not tell their labels and axes. Give protocol= {', '.join(PROTOCOLS)}."
        )
    else:
        file, parts = None, parts_of(results, named.family, truth=False)
    first = next(parts, None)
    if first is None or not first.tokens:
        raise InputError(f"{file or 'results'}: there are no frames. Give at least one.")
    own = None if truth is None else OwnTruth(truth, (named or first).family, workers)
    rules = named or PROTOCOLS["challenge" if own and own.segments else first.family]
    if frame is not None:
        check_choice("frame", frame, Axes)
        rules = replace(rules, axes=frame)

    dataset = Dataset(data, version, split)
    # StreamMapNet and the challenge score a missing frame as empty, and pass over an extra one.
    missing = missing or ("error" if rules.is_maptr else "empty")
    extra = extra or (None if rules.is_maptr else "ignore")
    if file and not own and (tokens := listed_tokens(user_path(file))):  # Cutting takes a while.
        dataset.choose(Given(tokens, file), None, missing, extra)
    scorer = _Scorer(rules, own or CutTruth(dataset, rules), file, workers)
    scorer.add(itertools.chain([first], parts))
    given = Given(tuple(scorer.tokens), file)
    frames = dataset.choose(given, own.given if own else None, missing, extra)
    if own and own.segments:
        scenes = [own.segments.get(token, NO_SCENE) for token in frames.samples]
        frames = replace(frames, scenes=scenes)
    seen = set(given.samples)
    absent = ((token, _NO_LINES) for token in frames.samples if token not in seen)
    scorer.add(parts_of(absent, rules.family, truth=False))

    lines = scorer.lines_of(frames.samples)
    coverage = _coverage(frames, lines) | {"meta": scorer.meta}
    coverage["official"] &= rules.name != "challenge"  # Its data is Argoverse 2.
    findings = [
        *frames.findings,
        *findings_of(scorer.tally, file, rules, first.family),
        *_scope_findings(coverage, given),
    ]
    scored = set(frames.samples)
    worst = worst_of([example for example in scorer.worst if example.token in scored])
    log_findings(findings)
    return VectorMapRun(
        rules, frames, lines, worst, coverage, findings, workers, inputs_of(data=data)
    )


class _Scorer:
    def __init__(
        self,
        protocol: VectorMapProtocol,
        truth: OwnTruth | CutTruth,
        file: str | None,
        workers: int | None,
    ) -> None:
        self._protocol, self._truth, self._file, self._workers = protocol, truth, file, workers
        self._reach_m = np.maximum(truth.reach_m, np.array(protocol.size_m) / 2)
        self._lines: list[Lines] = []
        self.tokens: list[str] = []
        self.worst: list[Example] = []
        self.tally: Tally = Counter()
        self.meta: Any = None

    def add(self, parts: Iterable[Part]) -> None:
        tasks = ((part, self._truth.of(part.tokens)) for part in parts)
        for part, lines, worst, tally in parallel_map(self._evaluate, tasks, self._workers):
            self._lines.append(lines._replace(frame=lines.frame + len(self.tokens)))
            self.tokens += part.tokens
            self.worst = worst_of(self.worst + worst)
            self.tally += tally
            self.meta = self.meta or part.meta

    def lines_of(self, samples: Sequence[str]) -> Lines:
        """In the order of these samples, so that the order of the results breaks no tie."""
        lines = Lines(*map(np.concatenate, zip(*self._lines)))
        lines = lines._replace(frame=positions_in(samples, self.tokens)[lines.frame])
        rows = np.argsort(lines.frame, kind="stable")[np.count_nonzero(lines.frame < 0) :]
        return Lines._make(column[rows] for column in lines)

    def _evaluate(
        self, task: tuple[Part, Callable[[], MapElements]]
    ) -> tuple[Part, Lines, list[Example], Tally]:
        part, truth = task
        source = self._file or "results"
        predicted, tally = checked(part, source, drop_short=self._protocol.is_maptr)
        lines, worst = evaluate(part.tokens, predicted, truth(), self._protocol)
        return part, lines, worst, tally + habits(predicted, self._reach_m)


def _coverage(frames: Frames, lines: Lines) -> dict[str, Any]:
    is_truth = np.isnan(lines.score)
    truth, predicted = (
        dict(zip(CLASSES, np.bincount(lines.label[side], minlength=len(CLASSES)).tolist()))
        for side in (is_truth, ~is_truth)
    )
    return {
        **frames.coverage,
        "scenes": len(set(frames.scenes)),
        "truth_lines": truth,
        "predicted_lines": predicted,
        "classes_without_truth": [name for name, count in truth.items() if not count],
    }


def _scope_findings(coverage: dict[str, Any], given: Given) -> list[Finding]:
    found = []
    if names := coverage["classes_without_truth"]:
        message = f"There is no truth of {', '.join(names)}. Such a class counts as 0 in mAP."
        found.append(Finding("class-without-truth", "warning", message, "Score more frames."))
    if count := coverage["samples_extra"]:
        message = f"Frames outside the split or the truth were ignored: {count:,}."
        found.append(given.finding("extra-samples", "warning", message, "Check the split."))
    return found
