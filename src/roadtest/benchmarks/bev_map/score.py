"""`score_bev_map`: from results to a run."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from roadtest.base.arrays import I64, Array, Mask
from roadtest.base.errors import InputError, check_choice, counted, shortened, some_of
from roadtest.base.files import PathLike
from roadtest.base.parallel import parallel_map
from roadtest.benchmarks.bev_map.by_scene import THRESHOLDS
from roadtest.benchmarks.bev_map.evaluation import TURNS, Frame, check_grid, evaluate
from roadtest.benchmarks.bev_map.grids import Grid, file_of, grids_of
from roadtest.benchmarks.bev_map.protocol import BevMapProtocol, check_layers
from roadtest.benchmarks.bev_map.run import BevMapRun
from roadtest.benchmarks.map_frames import Axes, Dataset, need_truth, refuse_repeats
from roadtest.benchmarks.run import inputs_of
from roadtest.benchmarks.samples import Extra, Given
from roadtest.formats.nuscenes.splits import SplitLike
from roadtest.formats.nuscenes.store import Store
from roadtest.model.finding import Finding, log_findings

_WORST_FRAMES = 6
_BATCH = 16  # Of frames whose poses are looked up together.
_FIRST_TURNED, _TURN_EVERY = 8, 32  # The frames on which other orientations are tried.
_Truth = Callable[[], Mask]


def score_bev_map(
    results: PathLike | Iterable[Any],
    data: PathLike | Store | None = None,
    *,
    truth: PathLike | Iterable[Any] | None = None,
    protocol: Literal["bevfusion"] = "bevfusion",
    layers: Sequence[str] | None = None,
    frame: Axes = "lidar",
    split: SplitLike | None = None,
    version: str | None = None,
    missing: Literal["error", "skip"] = "error",
    extra: Extra | None = None,
    workers: int | None = None,
) -> BevMapRun:
    """IoU for each map layer, as BEVFusion has it.

    `results` is an .npz file or a dict by sample token, a folder of `<token>.npy` or `.npz`, or
    any iterable of (token, grid). A grid holds probabilities as [layer, x, y]. `truth` is the same
    with masks; by default it is drawn from the map expansion in `data`.
    """
    need_truth(data, truth)
    check_choice("protocol", protocol, Literal["bevfusion"])
    check_choice("frame", frame, Axes)
    rules = BevMapProtocol(axes=frame)
    if layers is not None:
        check_layers(layers, own_truth=truth is not None)
        rules = replace(rules, classes=tuple(layers))
    dataset, file = Dataset(data, version, split), file_of(results)
    tokens: list[str] = []
    counts: dict[str, I64] = {}
    areas: dict[str, I64] = {}
    worst: list[Frame] = []
    improbable, turned = [], np.zeros((len(TURNS), 2), np.int64)

    def tasks(grids: Iterable[Grid]) -> Iterator[Callable[[], Frame]]:
        rest = iter(grids)
        while batch := list(itertools.islice(rest, _BATCH)):
            for (token, read), wanted in zip(batch, truth_of([token for token, _ in batch])):
                tokens.append(token)
                try_turns = len(tokens) <= _FIRST_TURNED or not len(tokens) % _TURN_EVERY
                if wanted:
                    yield functools.partial(_evaluate, token, read, wanted, file, try_turns)

    with _truth(truth, dataset, rules) as (own, truth_of), grids_of(results) as grids:
        if isinstance(grids, Collection) and grids:  # A missing frame is named before the work.
            listed = tuple(token for token, _ in grids)
            dataset.choose(Given(listed, file, may_be_empty=False), own, missing, extra)
        for found in parallel_map(lambda task: task(), tasks(grids), workers):
            counts[found.token], areas[found.token] = found.counts, found.areas
            turned += found.turned
            improbable += [found.token] * (not found.is_probability)
            worst = sorted([*worst, found], key=lambda each: -each.wrong_cells)[:_WORST_FRAMES]
    if not tokens:
        raise InputError(f"{file or 'results'}: there are no frames. Give an array for each token.")
    given = Given(tuple(tokens), file, may_be_empty=False)
    frames = dataset.choose(given, own, missing, extra)
    table = np.array([counts[token] for token in frames.samples])
    unions = table[:, :, len(THRESHOLDS)].sum(axis=0)
    cells = np.sum([areas[token] for token in frames.samples], axis=0).tolist()
    coverage = {
        **frames.coverage,
        "official": frames.coverage["official"] and rules == BevMapProtocol(),
        "truth_cells": dict(zip(rules.classes, cells)),
        "empty_layers": [name for name, union in zip(rules.classes, unions) if not union],
    }
    findings = [*frames.findings, *_findings(given, improbable, turned)]
    log_findings(findings)
    worst = [each for each in worst if each.wrong_cells and each.token in frames.samples]
    return BevMapRun(rules, frames, table, worst, coverage, findings, workers, inputs_of(data=data))


@contextlib.contextmanager
def _truth(
    truth: PathLike | Iterable[Any] | None, dataset: Dataset, protocol: BevMapProtocol
) -> Iterator[tuple[Given | None, Callable[[list[str]], list[_Truth | None]]]]:
    """The frames of the user's own truth, and what gives the masks of frames that have any."""

    def drawn(tokens: list[str]) -> list[_Truth | None]:
        places = dataset.places(tokens, protocol.axes, protocol.size_m)
        return [functools.partial(protocol.truth, place) if place else None for place in places]

    def looked_up(tokens: list[str]) -> list[_Truth | None]:
        return [functools.partial(read, token) if token in readers else None for token in tokens]

    def read(token: str) -> Mask:
        masks, place = readers[token](), _place(own.file or "truth", token)
        check_grid(masks, (len(protocol.classes), *(masks.shape[1:] or protocol.cells)[-2:]), place)
        if masks.ndim != 3 or (masks.dtype != bool and not np.array_equal(masks, masks != 0)):
            raise InputError(f"{place} is no mask. Give 0 or 1 as [layer, x, y].")
        return np.ascontiguousarray(masks, np.bool_)

    if truth is None:
        yield None, drawn
        return
    with grids_of(truth) as grids:
        listed = list(grids)
        own, readers = Given(tuple(token for token, _ in listed), file_of(truth)), dict(listed)
        refuse_repeats(own)
        yield own, looked_up


def _evaluate(
    token: str, read: Callable[[], Array], truth: _Truth, file: str | None, try_turns: bool
) -> Frame:
    return evaluate(token, read(), truth(), _place(file or "results", token), try_turns=try_turns)


def _place(source: str, token: str) -> str:
    return f"{source}: frame {shortened(token)!r}"


def _findings(given: Given, improbable: list[str], turned: I64) -> list[Finding]:
    found = []
    if improbable:
        message = f"Values lie outside 0 to 1 in {counted(len(improbable), 'frame')}: "
        message += f"{some_of(improbable)}."
        fix = "Give probabilities: apply the sigmoid to logits."
        found.append(given.finding("not-probabilities", "warning", message, fix))
    iou = turned[:, 0] / np.maximum(turned[:, 1], 1)
    if iou.max() > 1.2 * iou[0] + 0.05:
        message = (
            f"On some frames, the IoU of all layers together is {iou[0]:.2f}, and {iou.max():.2f} "
            f"with the grids {list(TURNS)[iou.argmax()]}."
        )
        fix = "Give [layer, x, y], each ascending; for grids in the ego frame, use --frame ego."
        found.append(given.finding("grid-transposed", "warning", message, fix))
    return found
