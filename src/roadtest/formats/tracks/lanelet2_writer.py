"""Writing a `RoadMap` as Lanelet2."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from roadtest.base.arrays import F64
from roadtest.base.files import PathLike, user_path
from roadtest.formats.tracks.lanelet2 import AREAS, MARKINGS
from roadtest.formats.tracks.osm import NOWHERE, Osm, Relation, Way, write_osm
from roadtest.geometry.shapes import Shapes
from roadtest.model.road_map import LANE_LAYERS, Layer, RoadMap, Style

_SUBTYPES = {layer: subtype for subtype, layer in AREAS.items()}
_PAINT = {style: {"subtype": kind, "color": color} for (kind, color), style in MARKINGS.items()}
_LINE_TYPES = {
    Layer.ROAD_EDGE: "road_border",
    Layer.STOP_BAR: "stop_line",
    Layer.LANE_DIVIDER: "line_thin",
    Layer.ROAD_DIVIDER: "line_thin",
}
_BLOCKS = (Layer.ROAD, Layer.ROAD_CONNECTOR, Layer.STREET)  # They only group lanes.
_FARTHEST_JOIN_M = 3.0
_NUMBER = re.compile(r"-?[1-9][0-9]{0,17}")


def write_lanelet2(
    road_map: RoadMap,
    path: PathLike,
    *,
    projection: str = NOWHERE,
    origin_m: tuple[float, float] = (0.0, 0.0),
) -> Counter[str]:
    """Returns counts of what was left out. Lanes need their bounds: see `maps.outlines`.

    `origin_m` is the point of the map that becomes the origin of `projection`.
    """
    drawing, lost = _Drawing(road_map), Counter[str]()
    bounds = {}
    for row in np.flatnonzero(np.isin(road_map.layer, LANE_LAYERS)).tolist():
        left, right = (_line(side, row) for side in (road_map.left_bounds, road_map.right_bounds))
        if left is None or right is None:
            lost["lanes without bounds"] += 1
        else:
            bounds[row] = drawing.nodes(left), drawing.nodes(right)
    for row, ends in bounds.items():
        for after in road_map.successors[row].tolist() if road_map.successors else ():
            if after not in bounds or not drawing.join(ends, bounds[after]):
                lost["links between lanes that do not meet"] += 1
    for row, layer in enumerate(road_map.layer.tolist()):
        if row in bounds:
            left_way, right_way = (drawing.way(nodes) for nodes in bounds[row])
            members = {"left": [left_way], "right": [right_way]}
            if (center_m := _line(road_map.center_lines, row)) is not None:
                members["centerline"] = [drawing.way(drawing.nodes(center_m))]
            drawing.relate(road_map.ids[row], members, _lane_tags(road_map, row))
        elif layer in _SUBTYPES and (rings := road_map.areas.chains(row)):
            outer, *inner = (drawing.way(drawing.nodes(ring_m)) for ring_m in rings)
            tags = {"type": "multipolygon", "subtype": _SUBTYPES[layer]}
            drawing.relate(road_map.ids[row], {"outer": [outer], "inner": inner}, tags)
        elif layer not in (*LANE_LAYERS, *_BLOCKS):
            lost[f"areas of the layer {Layer(layer).name.lower()}"] += 1
    if lines := road_map.lines:
        for row, layer in enumerate(lines.layer.tolist()):
            if layer not in _LINE_TYPES:
                lost[f"lines of the layer {Layer(layer).name.lower()}"] += 1
            elif (line_m := _line(lines.shapes, row)) is not None:
                paint = _PAINT.get(lines.style[row], {}) if lines.style is not None else {}
                drawing.way(drawing.nodes(line_m), {"type": _LINE_TYPES[layer], **paint})
    lost["stop signs"] = len(road_map.stop_signs.ids) if road_map.stop_signs else 0
    write_osm(drawing.osm(path, projection, origin_m))
    return +lost


class _Drawing:
    """Lanelet2 links lanes by shared nodes, and sets them side by side by shared ways."""

    def __init__(self, road_map: RoadMap) -> None:
        self._node_at: dict[tuple[float, float], int] = {}
        self._points: list[tuple[float, float]] = []
        self._joined: dict[int, int] = {}
        self._way_of: dict[tuple[int, ...], str] = {}
        self._ways: dict[str, Way] = {}
        self._relations: dict[str, Relation] = {}
        taken = set(road_map.ids)
        self._ids: Iterator[str] = (id for id in map(str, itertools.count(1)) if id not in taken)

    def nodes(self, line_m: F64) -> list[int]:
        points = list(map(tuple, line_m.round(6).tolist()))
        for point in points:
            if self._node_at.setdefault(point, len(self._points)) == len(self._points):
                self._points.append(point)
        return [self._node_at[point] for point in points]

    def join(self, before: tuple[list[int], ...], after: tuple[list[int], ...]) -> bool:
        """Make one lane's last nodes the other's first, unless a bound would fold up."""
        pairs = [(self._root(a[-1]), self._root(b[0])) for a, b in zip(before, after)]
        far_ends = {self._root(n) for a, b in zip(before, after) for n in (a[0], b[-1])}
        moved = [pair for pair in pairs if pair[0] != pair[1]]
        gaps_m = (math.dist(self._points[end], self._points[start]) for end, start in moved)
        if max(gaps_m, default=0) > _FARTHEST_JOIN_M or far_ends & {n for p in moved for n in p}:
            return False
        for end, start in moved:
            if self._root(start) != self._root(end):
                self._joined[self._root(start)] = self._root(end)
        return True

    def way(self, nodes: list[int], tags: dict[str, str] | None = None) -> str:
        """Lines come last, and give their tags to the bounds that they coincide with."""
        key = tuple(map(self._root, nodes))
        id = self._way_of.get(key) or self._way_of.get(key[::-1])
        if id is None or (tags and self._ways[id].tags["type"] != "virtual"):
            id = self._way_of[key] = next(self._ids)
        elif not tags:
            return id
        self._ways[id] = Way(list(key), tags or {"type": "virtual"})
        return id

    def relate(self, id: str, members: dict[str, list[str]], tags: dict[str, str]) -> None:
        own = _NUMBER.fullmatch(id) and id not in self._relations
        self._relations[id if own else next(self._ids)] = Relation(members, tags)

    def osm(self, path: PathLike, projection: str, origin_m: tuple[float, float]) -> Osm:
        points_m = np.reshape(self._points, (-1, 2)) - origin_m
        ids = list(itertools.islice(self._ids, len(points_m)))
        return Osm(user_path(path), ids, points_m, self._ways, self._relations, projection)

    def _root(self, node: int) -> int:
        while node in self._joined:
            node = self._joined[node]
        return node


def _line(shapes: Shapes | None, row: int) -> F64 | None:
    chains = shapes.chains(row) if shapes is not None else []
    return chains[0] if chains and len(chains[0]) > 1 else None


def _lane_tags(road_map: RoadMap, row: int) -> dict[str, str]:
    fast = road_map.style is not None and road_map.style[row] == Style.FREEWAY
    subtype = "highway" if fast else "road"
    tags = {
        "type": "lanelet",
        "subtype": "bicycle_lane" if road_map.layer[row] == Layer.BIKE_LANE else subtype,
        "location": "nonurban" if fast else "urban",
        "one_way": "yes",
    }
    if road_map.speed_limit_mps is not None and road_map.speed_limit_mps[row] > 0:
        tags["speed_limit"] = f"{road_map.speed_limit_mps[row] * 3.6:.6f}"
    left_m = _line(road_map.left_bounds, row)
    if road_map.layer[row] == Layer.CONNECTOR and left_m is not None:
        first, last = (complex(*step) for step in np.diff(left_m, axis=0)[[0, -1]])
        turn_deg = np.angle(last * first.conjugate(), deg=True)
        side = "left" if turn_deg > 0 else "right"
        tags["turn_direction"] = side if abs(turn_deg) > 30 else "straight"
    return tags
