"""The nodes, ways and relations of an OSM file, in metres."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np

from roadtest.base.arrays import F64
from roadtest.base.errors import InputError
from roadtest.base.files import check_size, read_head, reading, replacing, writing

# Maps that are nowhere on Earth lie around latitude and longitude 0, in UTM zone 31.
NOWHERE = "+proj=tmerc +lon_0=3 +k=0.9996 +x_0=333978.55691946 +ellps=WGS84"
_MOST_BYTES = 256 << 20


class Way(NamedTuple):
    nodes: list[int]  # Rows of `Osm.points_m`.
    tags: dict[str, str]


class Relation(NamedTuple):
    members: dict[str, list[str]]  # Ids by role.
    tags: dict[str, str]


@dataclass(frozen=True, eq=False)
class Osm:
    path: Path
    node_ids: list[str]
    points_m: F64  # (P, 2)
    ways: dict[str, Way]
    relations: dict[str, Relation]
    projection: str | None

    def way(self, relation: str, id: str) -> Way:
        if id not in self.ways or not self.ways[id].nodes:
            raise InputError(
                f"{self.path}: relation {relation} needs way {id}, which is absent or has no "
                "nodes. Restore the way, or delete the relation."
            )
        return self.ways[id]


def utm_projection(zone: int, south: bool, origin_m: tuple[float, float]) -> str:
    east_m, north_m = 5e5 - origin_m[0], 1e7 * south - origin_m[1]
    return (
        f"+proj=tmerc +lon_0={6 * zone - 183} +k=0.9996 +x_0={east_m} +y_0={north_m} +ellps=WGS84"
    )


def read_osm(path: Path, utm_origin_m: tuple[float, float] | None = None) -> Osm:
    """With an origin, the map is in its true UTM zone. Autoware's own metres are used as given."""
    read_head(path, 64)
    with reading(path):
        check_size(path, path.stat().st_size, _MOST_BYTES)
        try:
            root = ElementTree.parse(path).getroot()
        except (ElementTree.ParseError, LookupError, ValueError) as error:
            raise InputError(
                f"{path}: not valid XML ({error}). If it was cut off, copy it again."
            ) from None

    def kept(tag: str) -> dict[str, ElementTree.Element]:
        return {e.get("id", ""): e for e in root.findall(tag) if e.get("action") != "delete"}

    nodes, ways, relations = kept("node"), {}, {}
    if not nodes:
        raise InputError(f"{path} has no nodes. Give a Lanelet2 map.")
    row_of = {id: row for row, id in enumerate(nodes)}
    for id, way in kept("way").items():
        try:
            ways[id] = Way([row_of[nd.get("ref", "")] for nd in way.findall("nd")], _tags(way))
        except KeyError as error:
            raise InputError(
                f"{path}: way {id} needs node {error}, which is absent. Restore the node."
            ) from None
    for id, relation in kept("relation").items():
        relations[id] = Relation({}, _tags(relation))
        for member in relation.findall("member"):
            role = relations[id].members.setdefault(member.get("role", ""), [])
            role.append(member.get("ref", ""))
    points_m, projection = _points(path, nodes, utm_origin_m)
    return Osm(path, list(nodes), points_m, ways, relations, projection)


def _tags(element: ElementTree.Element) -> dict[str, str]:
    return {tag.get("k", ""): tag.get("v", "") for tag in element.findall("tag")}


def _points(
    path: Path, nodes: dict[str, ElementTree.Element], origin_m: tuple[float, float] | None
) -> tuple[F64, str | None]:
    local = origin_m is None and all("local_x" in _tags(node) for node in nodes.values())
    fields, most = (("local_x", "local_y"), (1e8, 1e8)) if local else (("lon", "lat"), (180, 90))
    values = []
    for id, node in nodes.items():
        held = _tags(node) if local else node.attrib
        try:
            x, y = float(held[fields[0]]), float(held[fields[1]])
        except (KeyError, ValueError):
            x = y = np.nan
        if not (abs(x) <= most[0] and abs(y) <= most[1]):
            raise InputError(f"{path}: node {id} has no valid {' and '.join(fields)}. Correct it.")
        values.append((x, y))
    if local:
        return np.array(values), None
    import pyproj

    longitude, latitude = values[len(values) // 2]
    nowhere = origin_m is None and max(abs(longitude), abs(latitude)) < 2
    zone = int((longitude + 180) // 6) % 60 + 1
    projection = NOWHERE if nowhere else utm_projection(zone, latitude < 0, origin_m or (0, 0))
    points_m = np.column_stack(pyproj.Proj(projection)(*zip(*values)))
    if not np.isfinite(points_m).all():
        raise InputError(f"{path}: its nodes do not lie in one place. Correct their lat and lon.")
    return points_m, None if nowhere else projection


def degrees_of(points_m: F64, projection: str) -> F64:
    """(N, 2) latitude and longitude."""
    import pyproj

    return np.column_stack(pyproj.Proj(projection)(*points_m.T.tolist(), inverse=True)[::-1])


def write_osm(osm: Osm) -> None:
    """Ids, roles and tags are ours, and need no escaping. Members are ways."""

    def tags(held: dict[str, str]) -> str:
        return "".join(f'<tag k="{key}" v="{value}"/>' for key, value in held.items())

    degrees = degrees_of(osm.points_m, osm.projection or NOWHERE).tolist()
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', '<osm version="0.6" generator="roadtest">']
    for id, (latitude, longitude) in zip(osm.node_ids, degrees):
        lines.append(f'<node id="{id}" version="1" lat="{latitude:.11f}" lon="{longitude:.11f}"/>')
    for id, way in osm.ways.items():
        nodes = "".join(f'<nd ref="{osm.node_ids[node]}"/>' for node in way.nodes)
        lines.append(f'<way id="{id}" version="1">{nodes}{tags(way.tags)}</way>')
    for id, relation in osm.relations.items():
        members = "".join(
            f'<member type="way" ref="{ref}" role="{role}"/>'
            for role, refs in relation.members.items()
            for ref in refs
        )
        lines.append(f'<relation id="{id}" version="1">{members}{tags(relation.tags)}</relation>')
    with writing(osm.path), replacing(osm.path) as partial:
        partial.write_text("\n".join([*lines, "</osm>\n"]))
