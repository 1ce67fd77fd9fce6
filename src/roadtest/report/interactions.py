"""Interaction statistics as plain text, and as a section of the report."""

from __future__ import annotations

import math
from typing import Any

from roadtest.base.errors import counted, shortened
from roadtest.benchmarks.interactions.protocol import BANDS
from roadtest.benchmarks.interactions.run import InteractionsRun
from roadtest.benchmarks.interactions.statistics import FIVE
from roadtest.report import interactions_drawings as drawings
from roadtest.report.text import aligned

_ROWS = {
    "interaction_density": ("Interaction density (pairs a window)", ",.3f"),
    "interaction_density_per_pair": ("  per pair present", ".5f"),
    "interaction_scale": ("Interaction scale (pairs)", ",.0f"),
    "interaction_scale_per_hour": ("  per hour", ",.0f"),
    "heterogeneous_scale": ("Heterogeneous scale (pairs)", ",.0f"),
    "heterogeneous_scale_per_hour": ("  per hour", ",.0f"),
    "geographical_density": ("Geographical density (per square metre)", ".5f"),
    "geographical_density_pooled": ("  pooled", ".5f"),
    "type_diversity": ("Type diversity", ".3f"),
    "type_diversity_pooled": ("  pooled", ".3f"),
    "crossings": ("Crossing pairs with a PET below the threshold", ",.0f"),
    "overlapping_pairs": ("Overlapping pairs, counted apart", ",.0f"),
    "overlapping_pair_frames": ("  their pair-frames", ",.0f"),
    "pair_frames": ("All pair-frames", ",.0f"),
}
_DATASETS_DRAWN = 8


def table(run: InteractionsRun) -> str:
    blocks = [aligned(_raw(run))]
    if len(run.tallies) > 1:
        blocks.append(aligned(_normalised(run)))
    return "\n\n".join(map("\n".join, [*blocks, _choices(run), _coverage_lines(run)]))


def section(run: InteractionsRun) -> dict[str, Any]:
    drawn = list(run.tallies)[:_DATASETS_DRAWN]
    band_s = run.protocol.band_s
    return {
        "title": "Interactions",
        "choices": _choices(run),
        "coverage_lines": _coverage_lines(run),
        "tables": [_raw(run), *([_normalised(run)] if len(run.tallies) > 1 else [])],
        "bands": [
            f"{band * band_s:g}\N{EN DASH}{(band + 1) * band_s:g} s" for band in range(BANDS)
        ],
        "shades": drawings.SHADES,
        "chords": [(name, run.chords[name], drawings.chord(run.chords[name])) for name in drawn],
        "sites": [
            drawings.conflict_map(run, name, site)
            for name in drawn
            for site in run.tallies[name].sites
        ],
        "conflicts": {
            name: [drawings.conflict(each) for each in run.tallies[name].conflicts]
            for name in drawn
            if run.tallies[name].conflicts
        },
        "not_drawn": len(run.tallies) - len(drawn),
        "short": lambda text: shortened(text, 60),
    }


def _raw(run: InteractionsRun) -> list[list[str]]:
    return [
        ["Raw", *run.tallies],
        *([title, *_cells(run, key, style)] for key, (title, style) in _ROWS.items()),
    ]


def _normalised(run: InteractionsRun) -> list[list[str]]:
    return [
        ["Normalised by the largest", *run.tallies],
        *([_ROWS[key][0].split(" (")[0], *_cells(run, f"{key}_normalised", ".3f")] for key in FIVE),
    ]


def _cells(run: InteractionsRun, key: str, style: str) -> list[str]:
    values = [each[key] for each in run.statistics.values()]
    return ["absent" if math.isnan(value) else format(value, style) for value in values]


def _choices(run: InteractionsRun) -> list[str]:
    chosen, areas_m2 = run.protocol, list(run.config()["site_area_m2"].values())
    types = "each dataset's classes" if chosen.raw_classes else "vehicle, two-wheeler, pedestrian"
    area = "the bounds of the road users' centres in each window"
    if None not in areas_m2:
        area = ", ".join(f"{area_m2:,g}" for area_m2 in areas_m2) + " square metres, as given"
    means = "all windows"
    if chosen.windows:
        means = f"{counted(chosen.windows, 'window')} sampled with seed {chosen.seed}"
    return [
        f"A pair interacts, once a window, if its least box TTC is above 0 and below "
        f"{chosen.threshold_s:g} s. Frames of overlap do not count.",
        f"Windows are {chosen.window_s:g} s ({chosen.window_frames} frames at {chosen.rate_hz:g} "
        f"Hz), back to back. Scales sum over all of them; means are over {means}.",
        f"Types: {types}. Area: {area}.",
    ]


def _coverage_lines(run: InteractionsRun) -> list[str]:
    lines = []
    for name, covered in run.coverage["datasets"].items():
        hours, sized = covered["hours"], covered["road_users_given_a_size"]
        length = f"{hours:,.2f} h" if hours >= 0.1 else f"{hours * 3600:.1f} s"
        share = 1 - covered["frames_after_the_last_window"] / covered["frames"]
        lines.append(
            f"{name}: {counted(covered['recordings'], 'recording')}, {length}, of which "
            f"{share:.1%} is in {counted(covered['windows'], 'whole window')}; "
            f"{counted(covered['road_users'], 'road user')}"
            + (f", {sized:,} of them given the usual size of their kind." if sized else ".")
        )
    return lines
