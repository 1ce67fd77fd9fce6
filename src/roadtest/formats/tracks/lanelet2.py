"""Lanelet2 maps."""

from __future__ import annotations

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from roadtest.base.arrays import F64
from roadtest.base.cache import file_stamp
from roadtest.base.errors import InputError
from roadtest.base.files import PathLike, reading, user_path
from roadtest.formats.tracks.map_builder import Drawn, Strip, build_map
from roadtest.formats.tracks.osm import Osm, Relation, read_osm
from roadtest.model.road_map import LANE_LAYERS, Layer, RoadMap, Style

# By subtype. Any other lanelet is a lane, and any other area is left out.
LANELETS = {
    "crosswalk": Layer.CROSSWALK,
    "walkway": Layer.WALKWAY,
    "shared_walkway": Layer.WALKWAY,
    "stairs": Layer.WALKWAY,
    "bicycle_lane": Layer.BIKE_LANE,
}
AREAS = {
    "parking": Layer.CAR_PARK,
    "freespace": Layer.DRIVABLE,
    "intersection": Layer.INTERSECTION,
    "crosswalk": Layer.CROSSWALK,
    "walkway": Layer.WALKWAY,
}
# By subtype and colour.
MARKINGS = {
    ("dashed", "white"): Style.BROKEN_WHITE,
    ("solid", "white"): Style.SOLID_WHITE,
    ("solid_solid", "white"): Style.DOUBLE_WHITE,
    ("dashed", "yellow"): Style.BROKEN_YELLOW,
    ("dashed_dashed", "yellow"): Style.BROKEN_DOUBLE_YELLOW,
    ("solid", "yellow"): Style.SOLID_YELLOW,
    ("solid_solid", "yellow"): Style.DOUBLE_YELLOW,
    ("solid_dashed", "yellow"): Style.PASSING_DOUBLE_YELLOW,
    ("dashed_solid", "yellow"): Style.PASSING_DOUBLE_YELLOW,
}
_EDGES = ("curbstone", "road_border", "guard_rail", "wall", "fence")
_SPEED = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(mph|m/s|mps|km/?h|)\s*", re.ASCII)
_MPS = {"mph": 0.44704, "m/s": 1.0, "mps": 1.0}

Nodes = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Lanelet2:
    road_map: RoadMap
    stop_lines_m: dict[str, F64]  # By the name of the traffic light that holds traffic there.


def read_lanelet2(path: PathLike, utm_origin_m: tuple[float, float] | None = None) -> Lanelet2:
    """The same object comes back for the same file, so that recordings share their map."""
    path = user_path(path).absolute()
    with reading(path):
        return _read(path, utm_origin_m, file_stamp(path))


@functools.lru_cache(8)
def _read(path: Path, origin_m: tuple[float, float] | None, stamp: object) -> Lanelet2:
    osm = read_osm(path, origin_m)
    lanelets = list(_lanelets(osm))
    lanes = [lanelet for lanelet in lanelets if lanelet[0].layer in LANE_LAYERS]
    starting: dict[Nodes, list[str]] = defaultdict(list)
    left_of: dict[Nodes, list[str]] = defaultdict(list)
    right_of: dict[Nodes, list[str]] = defaultdict(list)
    for strip, left, right in lanes:
        starting[left[0], right[0]].append(strip.id)
        left_of[right].append(strip.id)
        right_of[left].append(strip.id)
    for strip, left, right in lanes:
        strip.successors = starting.get((left[-1], right[-1]), ())
        strip.left_neighbors = left_of.get(left, ())
        strip.right_neighbors = right_of.get(right, ())
    sides = [{ab for nodes in side for ab in zip(nodes, nodes[1:])} for side in (left_of, right_of)]
    opposed: set[Nodes] = {step for steps in sides for step in steps if step[::-1] in steps}
    strips = [strip for strip, _, _ in lanelets]
    road_map = build_map(path.stem, strips, list(_areas(osm)), list(_lines(osm, opposed)))
    return Lanelet2(replace(road_map, projection=osm.projection), _stop_lines(osm))


def _lanelets(osm: Osm) -> Iterator[tuple[Strip, Nodes, Nodes]]:
    """A lane that is not one-way comes twice."""
    points = [complex(x, y) for x, y in osm.points_m.tolist()]
    for id, relation in osm.relations.items():
        members, tags = relation
        if tags.get("type") != "lanelet":
            continue
        left, right = _oriented(points, _bound(osm, id, "left"), _bound(osm, id, "right"))
        subtype = tags.get("subtype", "")
        strip = Strip(
            id,
            LANELETS.get(subtype, Layer.CONNECTOR if "turn_direction" in tags else Layer.LANE),
            osm.points_m.take(left, axis=0),
            osm.points_m.take(right, axis=0),
            style=Style.FREEWAY if subtype == "highway" else Style.STREET,
            speed_limit_mps=_speed_limit_mps(osm, relation),
        )
        if "centerline" in members:
            center = osm.way(id, members["centerline"][0]).nodes
            entry = (points[left[0]] + points[right[0]]) / 2
            backwards = abs(points[center[-1]] - entry) < abs(points[center[0]] - entry)
            strip.center_m = osm.points_m.take(center[:: -1 if backwards else 1], axis=0)
        yield strip, left, right
        if tags.get("one_way") in ("no", "false") and strip.layer in LANE_LAYERS:
            back = replace(strip, left_m=strip.right_m[::-1], right_m=strip.left_m[::-1])
            back.id, back.center_m = f"{id}-back", None
            yield back, right[::-1], left[::-1]


def _bound(osm: Osm, id: str, side: str) -> Nodes:
    """Maps of inD and rounD make some bounds of several ways."""
    chains = list(_joined(osm, id, osm.relations[id].members.get(side, ())))
    if len(chains) != 1:
        raise InputError(
            f"{osm.path}: lanelet {id} needs one {side} way, or several that join end to end."
        )
    return tuple(chains[0])


def _joined(osm: Osm, relation: str, ids: Sequence[str]) -> Iterator[list[int]]:
    """Ways that come in any order and direction, joined end to end."""
    ways = [osm.way(relation, id).nodes for id in ids]
    while ways:
        chain = ways.pop(0)
        for _ in ("end", "beginning"):
            while chain[0] != chain[-1] and (
                way := next((way for way in ways if chain[-1] in (way[0], way[-1])), None)
            ):
                ways.remove(way)
                chain = chain + (way if way[0] == chain[-1] else way[::-1])[1:]
            chain = chain[::-1]
        yield chain


def _oriented(points: list[complex], left: Nodes, right: Nodes) -> tuple[Nodes, Nodes]:
    """Lanelets share ways, so either may be drawn against the direction of travel."""
    a, b, c, d = points[left[0]], points[left[-1]], points[right[0]], points[right[-1]]
    if abs(a - c) + abs(b - d) > abs(a - d) + abs(b - c):
        right = right[::-1]
    ring = [points[node] - a for node in left + right[::-1]]
    clockwise = sum((p.conjugate() * q).imag for p, q in zip(ring, ring[1:])) <= 0
    return (left, right) if clockwise else (left[::-1], right[::-1])


def _speed_limit_mps(osm: Osm, lanelet: Relation) -> float:
    ids = lanelet.members.get("regulatory_element", ())
    rules = [osm.relations[id].tags for id in ids if id in osm.relations]
    signs = [rule.get("sign_type", "") for rule in rules if rule.get("subtype") == "speed_limit"]
    for text in [*signs, lanelet.tags.get("speed_limit", "")]:
        if match := _SPEED.fullmatch(text.lower()):
            return float(match[1]) * _MPS.get(match[2], 1 / 3.6)
    return np.nan


def _areas(osm: Osm) -> Iterator[Drawn]:
    for id, (members, tags) in osm.relations.items():
        if tags.get("type") == "multipolygon" and tags.get("subtype") in AREAS:
            ways = [*members.get("outer", ()), *members.get("inner", ())]
            rings_m = [
                osm.points_m.take(ring if ring[0] == ring[-1] else [*ring, ring[0]], axis=0)
                for ring in _joined(osm, id, ways)
                if len(set(ring)) > 2
            ]
            if rings_m:
                yield Drawn(id, AREAS[tags["subtype"]], rings_m[0], holes_m=rings_m[1:])


def _lines(osm: Osm, opposed: set[Nodes]) -> Iterator[Drawn]:
    for id, (nodes, tags) in osm.ways.items():
        kind, style = tags.get("type"), Style.UNKNOWN
        if kind in _EDGES:
            layer, style = Layer.ROAD_EDGE, Style.BOUNDARY
        elif kind in ("line_thin", "line_thick"):
            layer = Layer.ROAD_DIVIDER if tuple(nodes[:2]) in opposed else Layer.LANE_DIVIDER
            style = MARKINGS.get((tags.get("subtype", ""), tags.get("color", "white")), style)
        elif kind == "stop_line":
            layer = Layer.STOP_BAR
        else:
            continue
        if len(nodes) > 1:
            yield Drawn(id, layer, osm.points_m.take(nodes, axis=0), style)


def _stop_lines(osm: Osm) -> dict[str, F64]:
    return {
        name: osm.points_m.take(osm.way(id, members["ref_line"][0]).nodes, axis=0)
        for id, (members, tags) in osm.relations.items()
        if tags.get("subtype") == "traffic_light" and "ref_line" in members
        for light in members.get("refers", ())
        if light in osm.ways and (name := osm.ways[light].tags.get("name"))
    }
