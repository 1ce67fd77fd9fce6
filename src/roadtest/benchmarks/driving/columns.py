"""Verdicts as named arrays, and the scores that follow from them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from roadtest.base.arrays import F64, I64, Array
from roadtest.kernels.rectangles import corners_from
from roadtest.metrics.driving.comfort import BOUNDS, motion_of, two_frame_comfort
from roadtest.metrics.driving.rules import (
    COMFORT,
    DAC,
    DDC,
    EC,
    EP,
    HC,
    LK,
    NC,
    TLC,
    TTC,
    WAIVABLE,
    Rules,
    gate,
    relative_progress,
    total,
)
from roadtest.model.resampling import STEP_S, STEP_US
from roadtest.model.scenario import VX, Scenario
from roadtest.sim.scorer import Verdict

Columns = dict[str, Array]
Extra = Literal["failures", "steps", "motion"]

# What a term's failure is called in the names of columns.
FAILURES = {
    NC: "collision",
    DAC: "off_road",
    DDC: "direction",
    TLC: "red_light",
    TTC: "ttc",
    LK: "lane_keeping",
    HC: "comfort",
    COMFORT: "comfort",
}
UNFILTERED = "unfiltered_"
_MOST_GAP_US = 550_000
_PAIRS_AT_ONCE = 4000


def columns_of(scenario: Scenario, verdict: Verdict, extras: frozenset[Extra]) -> Columns:
    """The first axis is K, or 1 where all plans agree. Names that start with _ stay inside."""
    columns: Columns = {
        **verdict.terms,
        "progress_m": verdict.progress_m,
        "_reference_m": verdict.reference_m,
        "_human_failed": np.array([[verdict.human_failed.get(name, False) for name in WAIVABLE]]),
    }
    if "motion" in extras:
        columns["_motion"] = motion_of(verdict.states).transpose(2, 0, 1)
        columns["_ego"] = scenario.ego[None, : VX + 1]
        columns["_time_us"] = np.array([scenario.time_us])
    if "failures" in extras:
        columns |= {f"{FAILURES[name]}_step": step for name, step in verdict.steps.items()}
        for name, cause in verdict.causes.items():
            ids = scenario.signals.ids if name == TLC and scenario.signals else scenario.tracks.ids
            kind, names = ("bound", list(BOUNDS)) if name in (HC, COMFORT) else ("object", ids)
            columns[f"{FAILURES[name]}_{kind}"] = np.array([*names, ""], object)[cause]
    if verdict.flags is not None:
        columns["states"] = verdict.states.transpose(2, 1, 0)
        columns |= dict(
            zip(("multi_lane", "off_road", "off_route"), verdict.flags.transpose(0, 2, 1))
        )
        sizes_m = np.vstack([scenario.tracks.size_lw_m, [0, 0]])
        for name, pose in verdict.met_pose.items():
            corners_m = corners_from(scenario.ego, pose, sizes_m[verdict.causes[name]])
            columns[f"{FAILURES[name]}_corners_m"] = corners_m
    return columns


def columns_of_rows(rows: Sequence[Mapping[str, object]]) -> Columns:
    """Text stays Python's own, as in `columns_of`."""
    return {
        name: np.array([row[name] for row in rows], object if isinstance(first, str) else None)
        for name, first in rows[0].items()
    }


def scores_of(rules: Rules, columns: Columns, *, batch_wide: bool = False) -> Columns:
    """Terms under the official names are as the official table has them: after the human filter."""
    terms = {name: columns[name] for name in rules.terms if name in columns}
    terms[EP] = relative_progress(
        rules,
        columns["progress_m"],
        gate(rules, terms),
        columns["_reference_m"],
        batch_wide=batch_wide,
    )
    scores = {name: terms[name] for name in rules.terms if name in terms}
    unfiltered = {"score": total(rules, terms)}
    if rules.human_filter != "none":
        for at, name in enumerate(WAIVABLE):
            unfiltered[name] = terms[name]
            scores[name] = np.maximum(terms[name], columns["_human_failed"][..., at])
    scores["score"] = total(rules, scores) if rules.human_filter == "score" else unfiltered["score"]
    if rules.human_filter == "terms":
        scores["corrected_score"] = total(rules, scores)
    if rules.human_filter != "none":
        scores |= {UNFILTERED + name: values for name, values in unfiltered.items()}
    single = {name: values for name, values in terms.items() if name != EC}
    scores["pdm_score"] = total(rules, single) if EC in terms else unfiltered["score"].copy()
    return scores | {n: v for n, v in columns.items() if n not in scores and not n.startswith("_")}


def lag_steps(gap_us: I64) -> I64:
    """The steps between two frames that are close enough for two-frame comfort, else 0."""
    return np.where((gap_us > 0) & (gap_us < _MOST_GAP_US), np.rint(gap_us / STEP_US), 0).astype(
        np.int64
    )


def comfort_between(motion: F64, previous: F64, lag: I64) -> F64:
    """Two-frame comfort for N pairs of (2, T) motions; NaN where the lag is 0."""
    comfort = np.full(len(lag), np.nan)
    for steps in np.unique(lag[lag > 0]).tolist():
        rows = np.flatnonzero(lag == steps)
        for part in np.split(rows, range(_PAIRS_AT_ONCE, len(rows), _PAIRS_AT_ONCE)):
            now, before = (side[part].transpose(1, 2, 0) for side in (motion, previous))
            comfort[part] = two_frame_comfort(now, before, steps, STEP_S)
    return comfort
