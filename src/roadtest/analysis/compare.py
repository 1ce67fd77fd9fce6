"""Runs side by side. All are scored on the same resamples, so that differences are paired."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from roadtest.analysis.comparable import check_coverage, check_protocols, ids_of
from roadtest.analysis.comparison import Comparison, SplitGap, Standing
from roadtest.analysis.entries import Runs, filtered, flags_of, named_runs
from roadtest.analysis.examined import Examined
from roadtest.analysis.intervals import Estimate, estimate_of
from roadtest.analysis.resampling import headline_of, resampled, without_each
from roadtest.analysis.slice_names import STANDARD
from roadtest.analysis.slices import sliced
from roadtest.analysis.stored import Named, blaming_folder
from roadtest.base.arrays import F64, I64
from roadtest.base.errors import InputError, counted, did_you_mean, nearest, some_of
from roadtest.benchmarks.by_scene import ByScene, Figure, Figures
from roadtest.benchmarks.run import Run
from roadtest.metrics.bootstrap import RESAMPLES, interval
from roadtest.model.finding import Finding

_FEW_SCENES, _SHOWN = 10, 10
_ROUNDING = 1e-9  # Sums in another order differ in their last bits, which is no difference.
Value = TypeVar("Value", float, Estimate)


@dataclass(frozen=True, eq=False)
class _Entry:
    run: Run
    found: ByScene  # Without its function, which holds the run's items.
    ids: frozenset[str]
    whole: dict[str, float]
    values: Figures  # (R,) each
    without: dict[str, float]  # The ranking figure, with each scene left out in turn.
    slices: dict[str, float]

    def estimate(self, figure: Figure) -> Estimate:
        value = self.whole[figure.key]
        return estimate_of(figure, value, self.values[figure.key], self.found)

    def less(self, other: _Entry, key: str, scenes: int | None = None) -> Estimate:
        own, others = (np.append(it.whole[key], it.values[key]) for it in (self, other))
        found = np.where(np.abs(own - others) < _ROUNDING, 0, own - others)
        value = float(found[0])
        return Estimate(value, *interval(value, found[1:], scenes or len(self.found.scenes)))


def compare(
    runs: Runs,
    *,
    metric: str | None = None,
    uses: Iterable[str] = (),
    without: Iterable[str] = (),
    other_split: Runs | None = None,
    resamples: int = RESAMPLES,
    seed: int = 0,
    workers: int | None = None,
) -> Comparison:
    """Rank runs of one protocol on the same data, and say which differences are real.

    Args:
        runs: Runs or run folders, in a list or by name. The others are set against the first.
        metric: The key of the figure that ranks. By default, the task's own.
        uses: Keep the runs that use all of these: camera, lidar, radar, map, external.
        without: Keep the runs that use none of these.
        other_split: The same models in the same order, on another split.
    """
    every = named_runs(runs, workers)
    kept, findings = filtered(every, _listed(uses), _listed(without))
    if not kept:
        reasons = some_of([finding.message.rstrip(".") for finding in findings])
        raise InputError(f"No run is left to compare{': ' * bool(reasons)}{reasons}. Give some.")
    chosen = {name: every[name] for name in kept}
    check_protocols(chosen)
    first = chosen[kept[0]]
    figures = _ranked_by(metric, first)
    entries = _entries(chosen, figures[0], resamples, seed, explained=len(kept) > 1)
    gap = None
    if other_split is not None:
        others = list(named_runs(other_split, workers).items())
        if len(others) != len(every):
            raise InputError(
                f"There are {counted(len(every), 'run')}, but {len(others)} on the other split. "
                "Give one for each, in the same order."
            )
        partner = {name: other for name, other in zip(every, others) if name in chosen}
        check_protocols({**{f"{name} ": run for name, run in chosen.items()}, **dict(others)})
        second = _entries(dict(partner.values()), figures[0], resamples, seed + 1, explained=False)
        gap = _gap(entries, dict(zip(partner, second.values())), figures)
    found = entries[kept[0]].found
    coverage = {
        "task": first.task,
        **{key: first.coverage.get(key) for key in ("version", "split")},
        "runs": kept,
        "runs_left_out": [name for name in every if name not in chosen],
        "first_kept": kept[0] == next(iter(every)),
        "unit": found.unit,
        "drawn": len(found.scenes),
    }
    settings = {"metric": figures[0].key, "resamples": resamples, "seed": seed}
    return Comparison(
        Named(first.protocol.name),
        figures,
        _standings(entries, figures),
        gap,
        coverage,
        [*findings, *_cautions(chosen, found)],
        settings,
        workers,
    )


def _listed(flags: Iterable[str]) -> list[str]:
    return [flag.strip() for flag in (flags.split(",") if isinstance(flags, str) else flags)]


def _ranked_by(metric: str | None, run: Run) -> list[Figure]:
    with blaming_folder(run):
        figures = headline_of(run)
    if metric is None:
        return figures
    keys = [figure.key for figure in figures]
    named = [f for f in figures if metric.lower() in (f.key.lower(), f.title.lower())]
    if not named:
        raise InputError(
            f"There is no headline figure {metric!r}. {did_you_mean(nearest(metric, keys))}"
            f"Give one of {some_of(keys, 20)}."
        )
    return list(dict.fromkeys([named[0], *figures]))


def _entries(
    runs: Mapping[str, Run], lead: Figure, resamples: int, seed: int, *, explained: bool
) -> dict[str, _Entry]:
    """One run's items are in memory at a time."""
    entries: dict[str, _Entry] = {}

    def entry_of(name: str, examined: Examined) -> _Entry:
        run, found = examined.run, examined.by_scene
        ids = ids_of(examined.items) | frozenset(found.scenes)
        known = {other: entry.ids for other, entry in entries.items()} | {name: ids}
        check_coverage({other: runs[other] for other in known}, known)
        values, whole = resampled(found, resamples, seed, run.workers), examined.whole
        rest, slices = {}, {}
        if explained:
            rest = dict(zip(found.scenes, without_each(found, run.workers)[lead.key].tolist()))
            slices = {k: it.get(lead.key, math.nan) for k, it in sliced(examined, STANDARD).items()}
        light = ByScene(found.scenes, lambda _: {}, found.unit)
        return _Entry(run, light, ids, whole | dict(run.metrics), values, rest, slices)

    for name, run in runs.items():
        if math.isnan(run.metrics.get(lead.key, math.nan)):
            raise InputError(f"{name} has no {lead.title}. Rank by another figure, with --metric.")
        with blaming_folder(run):
            entries[name] = entry_of(name, Examined(run))
    return entries


def _standings(entries: dict[str, _Entry], figures: list[Figure]) -> list[Standing]:
    lead, base = figures[0], next(iter(entries.values()))
    table = np.array([[e.run.metrics[lead.key], *e.values[lead.key]] for e in entries.values()])
    ranks = _ranks(table if lead.higher_is_better else -table)
    standings = []
    for (name, entry), (rank, *others) in zip(entries.items(), ranks.tolist()):
        differences = {figure.key: entry.less(base, figure.key) for figure in figures}
        parts = {key: entry.less(base, key) for key in _part_keys(entry, base, figures)}
        whole = differences[lead.key].value
        scenes = {
            scene: float(whole - (rest - base.without[scene]))
            for scene, rest in entry.without.items()
        }
        slices = {
            key: own - base.slices[key] for key, own in entry.slices.items() if key in base.slices
        }
        # A slice that holds everything explains nothing.
        slices = {key: own for key, own in slices.items() if abs(own - whole) > _ROUNDING}
        low, high = np.quantile(others, [0.025, 0.975], method="nearest").tolist()
        standings.append(
            Standing(
                name,
                flags_of(entry.run),
                rank,
                others.count(rank) / len(others),
                (int(low), int(high)),
                {figure.key: entry.estimate(figure) for figure in figures},
                differences,
                {other: entry.less(it, lead.key) for other, it in entries.items() if other != name},
                *(_largest(parts), _largest(slices), _largest(scenes)),
            )
        )
    return standings


def _part_keys(one: _Entry, other: _Entry, figures: list[Figure]) -> list[str]:
    leading = {figure.key for figure in figures}
    return [key for key in one.values if key in other.values and key not in leading]


def _ranks(scores: F64) -> I64:
    """(runs, R) 1 and the number of runs that are better."""
    return np.array([1 + (scores > own + _ROUNDING).sum(axis=0) for own in scores])


def _largest(differences: dict[str, Value]) -> dict[str, Value]:
    size = {key: abs(np.ravel(each)[0]) for key, each in differences.items()}
    keys = sorted((key for key in size if size[key] > _ROUNDING), key=lambda key: -size[key])
    return {key: differences[key] for key in keys[:_SHOWN]}


def _gap(first: dict[str, _Entry], second: dict[str, _Entry], figures: list[Figure]) -> SplitGap:
    """The splits are drawn apart. Under three runs, correlations are over the first's classes."""
    lead, (one, other) = figures[0], (next(iter(side.values())) for side in (first, second))
    scenes = min(len(one.found.scenes), len(other.found.scenes))
    pairs = [[first[name].whole[lead.key], second[name].whole[lead.key]] for name in first]
    if len(first) < 3:
        pairs = [[one.whole[key], other.whole[key]] for key in _part_keys(one, other, figures)]
    known = np.reshape([pair for pair in pairs if np.isfinite(pair).all()], (-1, 2))
    mean_ranks = _ranks(known) - _ranks(-known) if len(known) else known
    return SplitGap(
        str(other.run.coverage.get("split") or "other"),
        {name: entry.estimate(lead) for name, entry in second.items()},
        {name: entry.less(first[name], lead.key, scenes) for name, entry in second.items()},
        "runs" if len(first) >= 3 else "classes",
        _correlation(known),
        _correlation(mean_ranks.astype(np.float64)),
    )


def _correlation(pairs: F64) -> float:
    if len(pairs) < 3 or not np.ptp(pairs, axis=0).all():
        return math.nan
    return float(np.ravel(np.corrcoef(pairs.T))[1])


def _cautions(runs: Mapping[str, Run], found: ByScene) -> list[Finding]:
    findings = []
    if len(found.scenes) < _FEW_SCENES:
        effect = "there are no intervals" if len(found.scenes) < 2 else "intervals are rough"
        message = f"With {counted(len(found.scenes), found.unit)}, {effect}."
        findings.append(Finding("few-scenes", "warning", message, "Score a larger split."))
    for name, run in runs.items():
        if isinstance(missing := run.coverage.get("samples_missing"), int) and missing:
            message = f"{name} has no results for {counted(missing, 'sample')}."
            findings.append(Finding("missing-samples", "warning", message, "Add them."))
    return findings
