"""From a dataset's windows to its five statistics and its chord diagram."""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from roadtest.base.arrays import I64, Array, Mask
from roadtest.benchmarks.interactions.protocol import BANDS, Choices
from roadtest.benchmarks.interactions.scenes import Conflict, Site
from roadtest.benchmarks.interactions.survey import CONFLICTS_SHOWN, Survey, joined, shown_sites
from roadtest.metrics.interactions.windows import diversity

FIVE = (
    "interaction_density",
    "interaction_scale",
    "heterogeneous_scale",
    "geographical_density",
    "type_diversity",
)


@dataclass(eq=False)
class Tally:
    """A dataset's surveys, without their pairs."""

    choices: Choices
    site_area_m2: float | None
    counts: Counter[str] = field(default_factory=Counter)
    left_out: Counter[str] = field(default_factory=Counter)
    cautions: set[str] = field(default_factory=set)
    tracks_of_type: Counter[str] = field(default_factory=Counter)
    conflicts: list[Conflict] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    _windows: list[dict[str, Array]] = field(default_factory=list)
    _chords: list[tuple[int, list[str], Array]] = field(default_factory=list)

    def add(self, survey: Survey) -> None:
        self._windows.append(survey.windows)
        self._chords.append((self.counts["windows"], list(survey.tracks_of_type), survey.chord))
        self.counts.update(survey.counts)
        self.left_out.update(survey.left_out)
        self.cautions |= survey.cautions
        self.tracks_of_type.update(survey.tracks_of_type)
        conflicts = sorted(self.conflicts + survey.conflicts, key=lambda each: -each.merit)
        sites = sorted(self.sites + survey.sites, key=lambda each: -each.merit)
        self.conflicts = conflicts[:CONFLICTS_SHOWN]
        self.sites = [sites[at] for at in shown_sites(sites)]

    def sample(self, count: int | None) -> Mask:
        """That many windows at random, or all. A smaller sample is part of a larger one."""
        order = np.random.default_rng(self.choices.seed).permutation(self.counts["windows"])
        return np.isin(np.arange(len(order)), order[:count])

    def windows(self) -> dict[str, Array]:
        columns = joined(self._windows)
        if self.site_area_m2 is not None:
            columns["area_m2"] = np.full(len(columns["agents"]), float(self.site_area_m2))
        return {**columns, "sampled": self.sample(self.choices.windows)}

    def metrics(self) -> dict[str, float]:
        """Densities and diversity are means over the sample. Scales are sums over all windows."""
        every, choices = self.windows(), self.choices
        sampled = {name: values[every["sampled"]] for name, values in every.items()}
        hours = len(every["agents"]) * choices.window_frames * choices.step_us / 3.6e9
        scale, mixed = (
            int(every[name].sum()) if hours else math.nan
            for name in ("interactions", "heterogeneous_interactions")
        )
        spread = sampled["area_m2"] > 0
        agents, area_m2 = sampled["agents"][spread], sampled["area_m2"][spread]
        interactions, occupied = sampled["interactions"], sampled["agents"] > 0
        return {
            "interaction_density": _mean(interactions),
            "interaction_scale": scale,
            "heterogeneous_scale": mixed,
            "geographical_density": _mean(agents / area_m2),
            "type_diversity": _mean(sampled["type_diversity"][occupied]),
            "interaction_density_per_pair": _ratio(interactions.sum(), sampled["pairs"].sum()),
            "interaction_scale_per_hour": _ratio(scale, hours),
            "heterogeneous_scale_per_hour": _ratio(mixed, hours),
            "geographical_density_pooled": _ratio(agents.sum(), area_m2.sum()),
            "type_diversity_pooled": float(diversity(np.array([*self.tracks_of_type.values()]))),
            "crossings": self.counts["crossings"],
            **{
                name: int(every[name].sum())
                for name in (
                    "pair_frames",
                    "pair_frames_below_threshold",
                    "overlapping_pairs",
                    "overlapping_pair_frames",
                )
            },
        }

    def chord(self, windows: int | None) -> dict[tuple[str, str], list[int]]:
        """For each two types, the pairs in each band of least TTC, in a sample of windows."""
        sampled, total = self.sample(windows), dict[tuple[str, str], I64]()
        for first, names, (window, a, b, band, pairs) in self._chords:
            counts = np.zeros((len(names), len(names), BANDS), np.int64)
            np.add.at(counts, (a, b, band), pairs * sampled[first + window])
            for i, j in zip(*np.nonzero(counts.sum(axis=2))):
                key = min(names[i], names[j]), max(names[i], names[j])
                total[key] = total.get(key, 0) + counts[i, j]
        return {key: total[key].tolist() for key in sorted(total)}


def _mean(values: Array) -> float:
    return _ratio(values.sum(), len(values))


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole else math.nan
