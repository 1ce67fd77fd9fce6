"""Checks of a map."""

from __future__ import annotations

from typing import Any

from roadtest.compat.nuscenes.map_expansion._explorer import ego_positions
from roadtest.compat.nuscenes.map_expansion.map_api import NuScenesMap
from roadtest.formats.nuscenes.map_tables import LANE_TABLES


def get_egoposes_on_drivable_ratio(nusc: Any, nusc_map: NuScenesMap, scene_token: str) -> float:
    places = ego_positions(nusc, scene_token)
    return sum(bool(nusc_map.record_on_point(x, y, "drivable_area")) for x, y in places) / len(
        places
    )


def get_disconnected_subtrees(connectivity: dict[str, dict[str, list[str]]]) -> set[str]:
    """The lanes that no chain of links, followed either way, joins to the first."""
    unseen, frontier = set(connectivity), list(connectivity)[:1]
    while frontier:
        unseen.difference_update(frontier)
        frontier = list(
            unseen & {other for lane in frontier for other in _links(connectivity[lane])}
        )
    return unseen


def get_disconnected_lanes(nusc_map: NuScenesMap) -> list[str]:
    """Those, the lanes without links, and the targets of links that are no lanes."""
    links = {lane: _links(entry) for lane, entry in nusc_map.connectivity.items()}
    lanes = {lane["token"] for table in LANE_TABLES for lane in getattr(nusc_map, table)}
    alone = {lane for lane, others in links.items() if not others}
    unknown = {other for others in links.values() for other in others} - lanes
    return sorted(alone | unknown | get_disconnected_subtrees(nusc_map.connectivity))


def _links(entry: dict[str, list[str]]) -> list[str]:
    return entry["incoming"] + entry["outgoing"]
