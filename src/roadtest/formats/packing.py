"""Scenarios and maps as the facts and arrays of a bundle, without loss and without repeats.

Unpacking copies, so that a scenario does not hold its file open.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from roadtest.base.arrays import Array
from roadtest.geometry.shapes import Shapes
from roadtest.model.road_map import Links, RoadMap
from roadtest.model.scenario import Plans, Scenario, Signals, Tracks, Trajectory, Vehicle

Arrays = dict[str, Array]

_LINKS = ("successors", "predecessors", "stop_areas")


def pack_scenario(scenario: Scenario) -> tuple[dict[str, Any], Arrays]:
    tracks, signals, human = scenario.tracks, scenario.signals, scenario.human
    facts, arrays = pack_map(scenario.road_map)
    facts |= {
        "scenario": [scenario.token, scenario.log, scenario.time_us, scenario.step_s],
        "vehicle": scenario.vehicle,
        "tracks": tracks.ids,
        "signals": signals and signals.ids,
        "human_step_s": human and human.step_s,
        "reference_progress_m": scenario.reference_progress_m,
    }
    optional = {
        "history": scenario.history,
        "seen_now": scenario.seen_now,
        "human": human.pose if human else None,
        "reference": scenario.reference.pose if scenario.reference else None,
        "reference_us": scenario.reference.time_us if scenario.reference else None,
        "red": signals.red if signals else None,
    }
    arrays |= {name: array for name, array in optional.items() if array is not None}
    arrays |= _pack_shapes("signals", signals.areas) if signals else {}
    return facts, {
        **arrays,
        **_pack_shapes("center_line", scenario.center_line),
        **_pack_rows("pose", tracks.pose),
        "ego": scenario.ego,
        "kind": tracks.kind,
        "size": tracks.size_lw_m,
        "speed": tracks.first_speed_mps,
        "on_route": scenario.on_route,
    }


def unpack_scenario(facts: dict[str, Any], arrays: Arrays) -> Scenario:
    def own(name: str) -> Any:
        return arrays[name].copy() if name in arrays else None

    token, log, time_us, step_s = facts["scenario"]
    signals = None
    if "red" in arrays:
        signals = Signals(facts["signals"], _unpack_shapes("signals", arrays), own("red"))
    pose = _unpack_rows("pose", arrays)
    return Scenario(
        token=token,
        log=log,
        time_us=time_us,
        step_s=step_s,
        vehicle=Vehicle(*facts["vehicle"]),
        ego=own("ego"),
        history=own("history"),
        tracks=Tracks(facts["tracks"], own("kind"), own("size"), own("speed"), pose),
        seen_now=own("seen_now"),
        signals=signals,
        road_map=unpack_map(facts, arrays),
        on_route=own("on_route"),
        center_line=_unpack_shapes("center_line", arrays),
        human=Plans(own("human"), facts["human_step_s"]) if "human" in arrays else None,
        reference=Trajectory(own("reference_us"), own("reference"))
        if "reference" in arrays
        else None,
        reference_progress_m=facts["reference_progress_m"],
    )


def pack_map(road_map: RoadMap) -> tuple[dict[str, Any], Arrays]:
    """All that a nuPlan map has."""
    arrays = {"layer": road_map.layer, **_pack_shapes("areas", road_map.areas)}
    if road_map.center_lines is not None and road_map.speed_limit_mps is not None:
        arrays |= {
            "limit": road_map.speed_limit_mps,
            **_pack_shapes("lines", road_map.center_lines),
        }
    for name in _LINKS:
        if (links := getattr(road_map, name)) is not None:
            arrays |= {name: links.rows, f"{name}.start": links.start}
    if road_map.block is not None:
        arrays["block"] = road_map.block
    return {"map": road_map.name, "areas": road_map.ids}, arrays


def unpack_map(facts: dict[str, Any], arrays: Arrays) -> RoadMap:
    lanes = (
        (_unpack_shapes("lines", arrays), arrays["limit"].copy())
        if "limit" in arrays
        else (None, None)
    )
    areas = _unpack_shapes("areas", arrays)
    graph: dict[str, Any] = {
        name: Links(arrays[f"{name}.start"].copy(), arrays[name].copy())
        for name in _LINKS
        if name in arrays
    }
    if "block" in arrays:
        graph["block"] = arrays["block"].copy()
    return RoadMap(facts["map"], facts["areas"], arrays["layer"].copy(), areas, *lanes, **graph)


def _pack_shapes(name: str, shapes: Shapes) -> Arrays:
    starts = {f"{name}.chains": shapes.chain_start, f"{name}.points": shapes.point_start}
    return {**starts, **_pack_rows(name, shapes.points_m)}


def _unpack_shapes(name: str, arrays: Arrays) -> Shapes:
    starts = arrays[f"{name}.chains"].copy(), arrays[f"{name}.points"].copy()
    return Shapes(*starts, _unpack_rows(name, arrays))


def _pack_rows(name: str, values: Array) -> Arrays:
    """Each distinct row once: neighbouring areas share vertices, and most objects stand still.

    The leading bits of x and y, which nearby places share, are stored once too. A row is either
    all NaN or free of it.
    """
    rows = np.ascontiguousarray(values).reshape(-1, values.shape[-1]).view(np.uint64)
    order = np.argsort(rows[:, 0] + rows[:, 1])  # Equal rows are apart only if sums collide.
    ranked, new = rows[order], np.ones(len(rows), np.bool_)
    new[1:] = (ranked[1:] != ranked[:-1]).any(axis=1)
    index = np.empty(len(rows), np.min_scalar_type(np.count_nonzero(new)))
    index[order] = np.cumsum(new) - 1
    distinct = ranked[new]
    absent = np.isnan(distinct.view(np.float64)[:, 0])
    least = distinct[~absent, :2].min(axis=0, initial=np.iinfo(np.uint64).max)
    above = np.where(absent[:, None], np.uint64(0), distinct[:, :2] - least)
    high = above >> np.uint64(32)
    return {
        f"{name}.least": least,
        f"{name}.high": high.astype(np.min_scalar_type(high.max(initial=0))),
        f"{name}.low": above.astype(np.uint32),
        f"{name}.rest": distinct.view(np.float64)[:, 2:],
        f"{name}.index": index.reshape(values.shape[:-1]),
    }


def _unpack_rows(name: str, arrays: Arrays) -> Array:
    bits = arrays[f"{name}.high"].astype(np.uint64)
    bits <<= np.uint64(32)
    bits |= arrays[f"{name}.low"]
    for axis, least in enumerate(arrays[f"{name}.least"]):
        bits[:, axis] += least
    rows, rest = bits.view(np.float64), arrays[f"{name}.rest"]
    if rest.shape[1]:
        rows = np.hstack([rows, rest])
        rows[np.isnan(rest[:, 0])] = np.nan
    return rows.take(arrays[f"{name}.index"], axis=0)
