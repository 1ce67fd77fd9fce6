"""Intervals, slices and losses as tables, for the terminal and for the report."""

from __future__ import annotations

import math
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from roadtest.analysis.explanation import RunExplanation, cheap_losses_of
from roadtest.base.errors import counted, shortened
from roadtest.benchmarks.run import FRAME_TASKS, Run, kind_of
from roadtest.report.text import aligned, number

_LISTED_IN_TEXT, _LISTED_IN_PAGE = 10, 50
_MOST_CLASSES_IN_TEXT = 12
_ERRORS = {"trans_err": "ATE", "scale_err": "ASE", "orient_err": "AOE"}
_NDS_TERMS = {"ap": "AP", **_ERRORS, "vel_err": "AVE", "attr_err": "AAE"}
_BOX_TASKS = ("detection", "av2_detection", "tracking", "vector_map", "boxes_2d")

Nested = Mapping[str, Mapping[str, float]]


class Block(NamedTuple):
    title: str
    rows: list[list[str]]  # The first is the head.
    note: str
    # For each row below the head, from 0 to 1: how far each of its values is shaded.
    shades: list[list[float]] | None = None
    total: bool = False  # Whether the last row sums up.


def explanation_text(run: Run, explained: RunExplanation) -> str:
    lines = []
    for block in _blocks(run, explained, _LISTED_IN_TEXT):
        if block.title == "Confusion" and len(block.rows) > _MOST_CLASSES_IN_TEXT:
            lines += ["", f"{block.title}: see the report, or --json."]
        else:
            lines += ["", block.title, *aligned(block.rows), *textwrap.wrap(block.note, 100)]
    return "\n".join(lines)


def explanation_tables(run: Run, explained: RunExplanation | None) -> list[dict[str, Any]]:
    """For task.html. What costs little is there without being asked for."""
    explained = explained or RunExplanation()
    if not explained.losses:
        explained = replace(explained, losses=cheap_losses_of(run))
    return [block._asdict() for block in _blocks(run, explained, _LISTED_IN_PAGE)]


def _blocks(run: Run, explained: RunExplanation, listed: int) -> list[Block]:
    found, losses = [], explained.losses
    if explained.intervals or explained.slices:
        from roadtest.analysis.resampling import headline_of  # It imports polars.

        titles = {figure.key: figure.title for figure in headline_of(run)}
        found += [_intervals(explained, titles)] if explained.intervals else []
        found += [_slices(run, explained.slices, titles)] if explained.slices else []
    if "counts" in losses:
        found += _detection(losses)
    if "switches" in losses:
        found += _tracking(losses, listed)
    if "lost" in losses or "lost_by_planner" in losses:
        found.append(_driving(losses.get("lost_by_planner") or {"Lost": losses["lost"]}))
    return found


def _intervals(explained: RunExplanation, titles: Mapping[str, str]) -> Block:
    rows = [[titles[key], *(number(n, 4) for n in own)] for key, own in explained.intervals.items()]
    note = "How far each figure would move on other scenes of the same kind."
    if any(math.isnan(own.low) for own in explained.intervals.values()):
        note += " A dash: too few scenes to tell."
    return Block("95% intervals", [["Figure", "Value", "From", "To"], *rows], note)


def _slices(run: Run, slices: Nested, titles: Mapping[str, str]) -> Block:
    boxes, titles = kind_of(run) in _BOX_TASKS, dict(titles)
    note = "The figures with only that part of the data."
    if any(
        own.get("mean_ap_present", own.get("mean_ap")) != own.get("mean_ap")
        for own in slices.values()
        if own["count"]
    ):
        titles["mean_ap_present"] = "mAP, present"
        note += " A class without truth there has AP 0 and errors 1, but not in the last column."
    elif any("class" in name or "category" in name for name in slices):
        note += " A mean over classes may count those that a slice lacks as 0."
    counts = {"count": "Truth" if boxes else "Frames" if kind_of(run) in FRAME_TASKS else "Items"}
    counts |= {"classes": "Classes"} if "mean_ap_present" in titles else {}
    rows = [["Slice", *counts.values(), *titles.values()]]
    for name, own in slices.items():
        values = (number(own.get(key, math.nan), 4) for key in titles)
        sizes = (f"{own.get(key, 0):,}" for key in counts)
        rows.append([shortened(" ".join(name.split()), 60), *sizes, *values])
    lead = [own.get(next(iter(titles)), math.nan) for own in slices.values()]
    return Block("Slices", rows, note, [[0.0] * len(counts) + [share] for share in _shares(lead)])


def _detection(losses: Mapping[str, Any]) -> Iterator[Block]:
    limit = f"{losses['threshold_m']} m"
    if "map_gain" in losses:
        gains = {"mAP": losses["map_gain"], **losses["ap_gain"]}
        titles = {key: key.replace("_", " ").capitalize() for key in losses["map_gain"]}
        note = "What putting one type of error right would gain. The gains do not add up."
        yield _matrix("AP gained by each fix", "Class", gains, titles, note)

    yield _nds(losses) if "nds_lost" in losses else _cds(losses["cds_lost"])

    head = ["Class", "TP", "FP", "FN", "Best F1", "From score", "TP", "FP", "FN"]
    counts = [
        [
            name,
            *(f"{own[key]:,}" for key in ("tp", "fp", "fn")),
            *(number(own["best_f1"], 3), number(own["best_score"], 4)),
            *(f"{own[key]:,}" for key in ("best_tp", "best_fp", "best_fn")),
        ]
        for name, own in losses["counts"].items()
    ]
    note = "On the left with every box, on the right with those that reach the best-F1 score."
    yield Block(f"Counts, matched within {limit}", [head, *counts], note)

    if confusion := losses.get("confusion"):
        rows_of_counts = [list(own.values()) for own in confusion.values()]
        cells = [[name, *map("{:,}".format, own)] for name, own in zip(confusion, rows_of_counts)]
        note = f"A row is a true class and a column a predicted one, within {limit} and from the "
        note += "best-F1 scores."
        shades = [[n / max(sum(own), 1) for n in own] for own in rows_of_counts]
        yield Block("Confusion", [["Truth", *confusion], *cells], note, shades)


def _nds(losses: Mapping[str, Any]) -> Block:
    earned, lost, absent = (losses[f"nds_{part}"] for part in ("earned", "lost", "absent"))
    rows = {name: {**own, "lost": sum(own.values())} for name, own in lost.items()}
    for name, own in rows.items():
        own["earned"] = sum(earned[name].values())
    sums = {"Lost": _column_sums(lost), "Earned": _column_sums(earned)}
    sums["Lost"] |= absent
    for name, own in sums.items():
        own[name.lower()] = sum(own.values())
    note = "What each class loses in each term, and in all; beside it, its share of NDS."
    note += " A term that is absent is lost whole." * bool(absent)
    titles = {**_NDS_TERMS, "lost": "Lost", "earned": "Earned"}
    block = _matrix("Where NDS went", "Class", rows, titles, note, shaded=len(_NDS_TERMS))
    for name, own in sums.items():
        block.rows.append([name, *(number(own.get(key, math.nan), 4) for key in titles)])
    return block._replace(total=True)


def _cds(lost: Nested) -> Block:
    rows = {name: {**own, "lost": sum(own.values())} for name, own in lost.items()}
    titles, note = {"ap": "AP", **_ERRORS, "lost": "Lost"}, "They add up to 1 less CDS."
    block = _matrix("Where CDS went", "Class", rows, titles, note, shaded=len(titles) - 1)
    block.rows.append(["All", *(number(n, 4) for n in _column_sums(rows).values())])
    return block._replace(total=True)


def _tracking(losses: Mapping[str, Any], listed: int) -> Iterator[Block]:
    def track(event: Mapping[str, Any]) -> tuple[str, ...]:
        return event["scene"], event["class"], event["track_id"]

    for key, title, noun in (("switches", "Switches", "switch"), ("gaps", "Gaps", "gap")):
        events, of_track = losses[key], Counter(map(track, losses[key]))
        worst = sorted(events, key=lambda e: (-e.get("frames", 0), -of_track[track(e)]))[:listed]
        columns = {"scene": "Scene", "class": "Class", "track_id": "True track", "step": "Frame"}
        columns |= {"frames": "Frames missed"} if key == "gaps" else {}
        columns |= {"id_before": "Id before", "id_after": "Id after"}
        rows = [[shortened(str(event[name]), 40) for name in columns] for event in worst]
        note = f"{len(events):,} in {counted(len(of_track), 'track')}, at each class's best MOTA."
        if len(events) > listed:
            first = "longest" if key == "gaps" else "tracks with the most"
            note += f" These are the {first}; summary.json has every {noun}."
        yield Block(title, [list(columns.values()), *rows], note)


def _driving(by_run: Nested) -> Block:
    from roadtest.report.driving_terms import TITLES  # It imports the scorers.

    by_run = {run: {TITLES.get(t, t): own[t] for t in own} for run, own in by_run.items()}
    totals = _column_sums(by_run)
    terms = sorted(totals, key=lambda term: -totals[term])
    rows = {t: {run: own.get(t, math.nan) for run, own in by_run.items()} for t in terms}
    note = "They add up to 1 less the score. A gate that fails takes all that the scene had."
    block = _matrix("Score lost to each term", "Term", rows, {run: run for run in by_run}, note)
    block.rows.append(["All", *(number(sum(own.values()), 4) for own in by_run.values())])
    return block._replace(total=True)


def _matrix(
    title: str, corner: str, values: Nested, titles: Mapping[str, str], note: str, shaded: int = 0
) -> Block:
    table = [[own.get(key, math.nan) for key in titles] for own in values.values()]
    # Adding zero turns the -0.0 of a rounding error into 0.0.
    rows = [
        [name, *(number(round(n, 4) + 0.0, 4) for n in own)] for name, own in zip(values, table)
    ]
    width = shaded or len(titles)
    shares = _shares([n for own in table for n in own[:width]])
    shades = [shares[at : at + width] for at in range(0, len(shares), width)]
    return Block(title, [[corner, *titles.values()], *rows], note, shades)


def _column_sums(values: Nested) -> dict[str, float]:
    keys = dict.fromkeys(key for own in values.values() for key in own)
    return {key: sum(own.get(key, 0) for own in values.values()) for key in keys}


def _shares(values: list[float]) -> list[float]:
    most = max((value for value in values if 1e-9 < value < math.inf), default=1)
    return [min(value / most, 1) if value > 0 else 0 for value in values]
