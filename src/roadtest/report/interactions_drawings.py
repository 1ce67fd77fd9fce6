"""The interaction report's drawings, as paths for SVG. Each is 1,000 units wide."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from roadtest.base.arrays import F64
from roadtest.benchmarks.interactions.run import InteractionsRun
from roadtest.benchmarks.interactions.scenes import Conflict, Site

# Viridis, the most severe first: lightness alone tells them apart.
SHADES = ("#440154", "#3b528b", "#21918c", "#5ec962", "#e5d625")
_WIDTH, _CELLS = 1000, 70
_RADIUS, _NAME_RAD = 400, 0.5
_TYPES_DRAWN = 12


def chord(counts: Mapping[tuple[str, str], Sequence[int]]) -> dict[str, Any]:
    """An arc for each type, and a ribbon for each two types and band. The middle is at 0, 0."""
    ends: Counter[str] = Counter()
    for types, by_band in counts.items():
        ends.update(dict.fromkeys(types, sum(by_band)))
    names = sorted(name for name, _ in ends.most_common(_TYPES_DRAWN))
    # A rare type still gets room for its name.
    least_rad = min(_NAME_RAD, math.pi / max(len(names), 1))
    per_pair_rad = (2 * math.pi - least_rad * len(names)) / max(sum(ends[n] for n in names), 1)
    angle, arcs = 0.0, []
    spans: dict[tuple[str, str, int], list[tuple[float, float]]] = {}
    for at, name in enumerate(names):
        begin = angle
        # In this order neither two ribbons of one type cross, nor the bands of one ribbon.
        for other in [*names[:at][::-1], name, *names[at + 1 :][::-1]]:
            a, b = sorted([name, other])
            bands = list(enumerate(counts.get((a, b), ())))
            for band, pairs in bands if other <= name else bands[::-1]:
                spans.setdefault((a, b, band), []).append((angle, angle + pairs * per_pair_rad))
                angle += pairs * per_pair_rad
        middle = (begin + angle) / 2
        lower = math.pi / 2 < middle < 3 * math.pi / 2
        arcs.append(
            {
                "name": name,
                "path": f"M{_on_circle(begin, 18)}{_arc(begin, angle, 18)}",
                "turn": round(math.degrees(middle) - 180 * lower),
                "y": _RADIUS + 68 if lower else -_RADIUS - 46,
            }
        )
        angle += least_rad
    ribbons = [
        {"types": f"{a} and {b}", "band": band, "pairs": counts[a, b][band], "path": _ribbon(both)}
        for (a, b, band), both in spans.items()
        if counts[a, b][band]
    ]
    return {"arcs": arcs, "ribbons": ribbons[::-1]}


def _ribbon(ends: Sequence[tuple[float, float]]) -> str:
    """With one end, as between road users of one type, it is a mound."""
    sides = (_arc(*end) + _across(end[1], ends[at - 1][0]) for at, end in enumerate(ends))
    return f"M{_on_circle(ends[0][0])}{''.join(sides)}Z"


def _on_circle(angle_rad: float, out: float = 0) -> str:
    radius = _RADIUS + out
    return f"{radius * math.sin(angle_rad):.1f} {-radius * math.cos(angle_rad):.1f}"


def _arc(begin_rad: float, end_rad: float, out: float = 0) -> str:
    radius, long = _RADIUS + out, int(end_rad - begin_rad > math.pi)
    return f"A{radius} {radius} 0 {long} 1 {_on_circle(end_rad, out)}"


def _across(begin_rad: float, end_rad: float) -> str:
    """A curve that dips toward the middle, the deeper the further apart its ends are."""
    depth = -0.9 * _RADIUS * abs(math.sin((end_rad - begin_rad) / 2)) ** 0.5
    return f"C{_on_circle(begin_rad, depth)} {_on_circle(end_rad, depth)} {_on_circle(end_rad)}"


def conflict_map(run: InteractionsRun, dataset: str, site: Site) -> dict[str, Any]:
    """The interacting pairs of all recordings of a place, counted in square cells."""
    x0, y0, x1, y1 = site.bounds_m.tolist()
    cell_m = max(x1 - x0, y1 - y0) / _CELLS
    here = pl.col("place") == site.place if site.place else pl.col("recording") == site.recording
    x, y = pl.col("x_m"), pl.col("y_m")
    cells = (
        run.scan_items()
        .filter(here, x.is_between(x0, x1), y.is_between(y0, y1), dataset=dataset)
        .filter(pl.col("frames_below_threshold") > 0)
        .group_by(((x - x0) / cell_m).floor(), ((y - y0) / cell_m).floor())
        .len()
        .sort("x_m", "y_m")
        .collect()
        .to_numpy()
    )
    pairs = cells[:, 2]
    most = int(pairs.max(initial=1))
    least = np.unique(np.ceil(np.geomspace(1, most + 1, len(SHADES) + 1)[:-1]).clip(max=most))
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
    squares_m = (cells[:, None, :2] + square) * cell_m + [x0, y0]
    levels = [
        {
            "colour": SHADES[::-1][level * (len(SHADES) - 1) // max(len(least) - 1, 1)],
            "title": f"{low:,.0f}" if low == end - 1 else f"{low:,.0f} to {end - 1:,.0f}",
            "path": _path(squares_m[(pairs >= low) & (pairs < end)], site.bounds_m, "Z"),
        }
        for level, (low, end) in enumerate(zip(least, [*least[1:], most + 1]))
    ]
    return {
        **_ground(site.bounds_m, site.map_lines),
        "dataset": dataset,
        "name": f"place {site.place}" if site.place else site.recording,
        "pairs": int(pairs.sum()),
        "cell_m": cell_m,
        "paths": _path(site.paths, site.bounds_m),
        "levels": levels,
    }


def conflict(found: Conflict) -> dict[str, Any]:
    bounds_m = found.bounds_m
    return {
        **_ground(bounds_m, found.map_lines),
        "found": found,
        "others": _path(found.others_m, bounds_m, "Z"),
        "users": [
            {
                "box": _path([box_m], bounds_m, "Z"),
                "later": _path([later_m], bounds_m, "Z"),
                "course": _path([np.mean([box_m, later_m], axis=1)], bounds_m),
                "trail": _path([trail_m], bounds_m),
            }
            for box_m, later_m, trail_m in zip(
                found.boxes_m, found.boxes_at_contact_m, found.trails
            )
        ],
    }


def _ground(bounds_m: F64, map_lines: Iterable[F64]) -> dict[str, Any]:
    width_m, height_m = bounds_m[2:] - bounds_m[:2]
    decade_m = 10.0 ** math.floor(math.log10(width_m / 4))
    bar_m = max(step * decade_m for step in (1, 2, 5) if step * decade_m <= width_m / 3.99)
    return {
        "height": round(_WIDTH * height_m / width_m),
        "map": _path(map_lines, bounds_m),
        "bar_m": bar_m,
        "bar": round(_WIDTH * bar_m / width_m),
    }


def _path(chains: Iterable[F64], bounds_m: F64, end: str = "") -> str:
    scale = np.array([1, -1]) * _WIDTH / (bounds_m[2] - bounds_m[0])
    drawn = (np.rint((chain - bounds_m[[0, 3]]) * scale).clip(-1e5, 1e5) for chain in chains)
    return "".join("M" + " ".join(map(str, xy.astype(int).ravel().tolist())) + end for xy in drawn)
