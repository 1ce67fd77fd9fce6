"""The JSON file of the map expansion, checked and turned into columns."""

from __future__ import annotations

import codecs
import contextlib
import itertools
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Optional

import msgspec
import numpy as np

from roadtest.base.arrays import F64, I64, Array, group_of_rows, ranges, starts_of
from roadtest.base.collector import uncollected
from roadtest.base.errors import InputError, shortened
from roadtest.base.files import check_size, reading
from roadtest.formats.lenient_json import decoded
from roadtest.geometry.arcs import Arcs
from roadtest.geometry.shapes import Shapes
from roadtest.model.road_map import Layer

Record = dict[str, Any]
_Token = Optional[str]  # A polygon's may be null, and the devkit finds it by that.
_ABSENT = "(no such field)"

AREA_TABLES: dict[str, tuple[Layer, ...]] = {
    "drivable_area": (Layer.DRIVABLE,),
    "road_segment": (Layer.STREET, Layer.INTERSECTION),
    "road_block": (Layer.ROAD,),
    "lane": (Layer.LANE,),
    "ped_crossing": (Layer.CROSSWALK,),
    "walkway": (Layer.WALKWAY,),
    "stop_line": (Layer.STOP_LINE,),
    "carpark_area": (Layer.CAR_PARK,),
    "lane_connector": (Layer.CONNECTOR,),
}
LINE_TABLES: dict[str, tuple[Layer, ...]] = {
    "road_divider": (Layer.ROAD_DIVIDER,),
    "lane_divider": (Layer.LANE_DIVIDER,),
    "traffic_light": (Layer.TRAFFIC_LIGHT,),
}
LANE_TABLES = ("lane", "lane_connector")
SAMPLE_M = 0.5
TURNS = {"L": 1, "S": 0, "R": -1}

MOST_BYTES = 512 << 20
MOST_LANES_M = 5e6  # All centre lines together.
_FARTHEST_M = 1e8
_REMEDY = "Download the map expansion v1.3 again, or correct the file."


class _Named(msgspec.Struct, gc=False):
    token: _Token


class _Node(_Named):
    x: float
    y: float


class _Line(_Named):
    node_tokens: list[_Token]

    def chains(self) -> list[list[_Token]]:
        return [self.node_tokens]


class _Hole(msgspec.Struct, gc=False):
    node_tokens: list[_Token]


class _Polygon(_Named):
    exterior_node_tokens: list[_Token]
    holes: list[_Hole]

    def chains(self) -> list[list[_Token]]:
        holes = [hole.node_tokens for hole in self.holes if hole.node_tokens]
        return [self.exterior_node_tokens, *holes] if self.exterior_node_tokens else []


class _Use(_Named):
    """A record of any layer."""

    polygon_tokens: tuple[_Token, ...] = (_ABSENT,)
    polygon_token: _Token = _ABSENT
    line_token: _Token = _ABSENT
    to_edge_line_token: _Token = _ABSENT
    is_intersection: Any = False


class _Links(msgspec.Struct, gc=False):
    incoming: list[_Token]
    outgoing: list[_Token]


def arcs_of(paths: Sequence[Mapping[str, Any]]) -> Arcs:
    """From records of `arcline_path_3`."""

    def triples(rows: list[Any]) -> F64:
        return np.array(rows, np.float64).reshape(len(paths), 3)

    return Arcs(
        triples([path["start_pose"] for path in paths]),
        triples([[TURNS[letter] / path["radius"] for letter in path["shape"]] for path in paths]),
        triples([path["segment_length"] for path in paths]),
    )


@uncollected()
def read_columns(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """The facts and arrays of a bundle. Each part of the file is among them, as JSON."""
    file = _File(path)
    facts: dict[str, Any] = {"parts": list(file.parts), "ids": {}}
    arrays: dict[str, Array] = {
        f"json.{name}": np.frombuffer(part, np.uint8) for name, part in file.parts.items()
    }
    row_of: dict[str, dict[Any, int]] = {}
    for kind in ("polygon", "line"):
        tokens, shapes, arrays[f"{kind}.nodes"] = file.geometry(kind)
        row_of[kind] = dict(zip(tokens, itertools.count()))
        arrays[f"{kind}.tokens"] = np.frombuffer(msgspec.json.encode(tokens), np.uint8)
        arrays |= _named(kind, shapes)
    for kind, tables in [("polygon", AREA_TABLES), ("line", LINE_TABLES)]:
        uses = [use for table in tables for use in file.uses(table, kind, row_of[kind])]
        facts["ids"][kind] = [record.token for _, record, _ in uses]
        arrays[f"{kind}.used"] = np.array([row for _, _, row in uses], np.int64)
        arrays[f"{kind}.layer"] = np.array(
            [tables[table][-1 if used.is_intersection else 0] for table, used, _ in uses], np.uint8
        )
        if kind == "polygon":
            ends = [row_of["line"].get(record.to_edge_line_token, -1) for _, record, _ in uses]
            arrays["to_edge"] = np.array(ends, np.int64)
            arrays |= file.lanes([r.token if t in LANE_TABLES else None for t, r, _ in uses])
    return facts, arrays


def _named(name: str, shapes: Shapes) -> dict[str, Array]:
    return {
        f"{name}.chains": shapes.chain_start,
        f"{name}.points": shapes.point_start,
        f"{name}.xy": shapes.points_m,
    }


def _parts_of(text: bytes) -> Mapping[str, Any]:
    """The text of each top-level entry."""
    try:
        return msgspec.json.decode(text, type=dict[str, msgspec.Raw])
    except msgspec.DecodeError:
        parts = decoded(text, dict[str, Any])
        return {name: json.dumps(part).encode() for name, part in parts.items()}


@contextlib.contextmanager
def checking(path: Path, table: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, ArithmeticError, RecursionError) as error:
        what = f"lacks {error}" if isinstance(error, KeyError) else f"is malformed ({error})"
        raise InputError(f"{path}: an entry of {table} {shortened(what)}. {_REMEDY}") from None


class _File:
    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path):
            check_size(path, path.stat().st_size, MOST_BYTES)
            text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
            if not text.isascii():
                text.decode()  # Parts that are only kept are not checked later.
        try:
            self.parts = _parts_of(text)
        except (ValueError, RecursionError) as error:
            raise self.fault(f"this is not a whole JSON object ({shortened(str(error))})") from None
        version = self.part("version", Any) if "version" in self.parts else "1.0"
        if str(version) < "1.3":
            raise self.fault(f"its version is {shortened(str(version))}, and lanes need 1.3")
        if not all(
            0 < side < _FARTHEST_M for side in self.part("canvas_edge", tuple[float, float])
        ):
            raise self.fault("its canvas_edge is not a width and a height above zero")
        nodes = self.part("node", list[_Node])
        self.node_row = dict(zip([node.token for node in nodes], itertools.count()))
        self.node_m = np.array([[node.x for node in nodes], [node.y for node in nodes]]).T
        for row in np.flatnonzero(~(abs(self.node_m) < _FARTHEST_M).all(axis=1))[:1]:
            raise self.fault(f"node {nodes[row].token!r} is not at a finite x and y on Earth")

    def fault(self, what: str) -> InputError:
        return InputError(f"{self.path}: {what}. {_REMEDY}")

    def part(self, name: str, kind: Any) -> Any:
        if name not in self.parts:
            raise self.fault(f"it has no {name!r}")
        with checking(self.path, name):
            return decoded(self.parts[name], kind)

    def records(self, name: str, kind: Any) -> list[Any]:
        records: list[Any] = self.part(name, list[kind])
        with checking(self.path, name):  # Half a character parses, but cannot be saved.
            "".join(record.token or "" for record in records).encode()
        return records

    def geometry(self, kind: str) -> tuple[list[_Token], Shapes, I64]:
        """The polygons or lines whose nodes all exist, and the node at each of their points."""
        records = self.records(kind, _Line if kind == "line" else _Polygon)
        named = [record.chains() for record in records]
        chains = list(itertools.chain.from_iterable(named))
        rows = map(self.node_row.get, itertools.chain.from_iterable(chains), itertools.repeat(-1))
        nodes = np.fromiter(rows, np.int64)
        sizes, counts = (np.fromiter(map(len, each), np.int64) for each in (chains, named))
        start, owner = starts_of(sizes), group_of_rows(starts_of(counts))
        whole = np.ones(len(records), np.bool_)
        whole[owner[group_of_rows(start)[nodes < 0]]] = False
        first, sizes = start[:-1][whole[owner]], sizes[whole[owner]]
        if kind == "line":
            padded = sizes + (sizes == 1)
        else:
            ends_m = self.node_m[nodes[first]], self.node_m[nodes[first + sizes - 1]]
            padded = np.maximum(sizes + np.not_equal(*ends_m).any(axis=1), 4)
        # What a chain gains are copies of its first node.
        chain, place = ranges(np.zeros_like(padded), padded)
        nodes = nodes[first[chain] + place * (place < sizes[chain])]
        tokens = [record.token for record in itertools.compress(records, whole)]
        return (
            tokens,
            Shapes(starts_of(counts[whole]), starts_of(padded), self.node_m[nodes]),
            nodes,
        )

    def uses(self, table: str, kind: str, row_of: dict[_Token, int]) -> list[tuple[str, _Use, int]]:
        """Each record of a layer with each of its polygons, or with its line."""
        found, several = [], table == "drivable_area"
        for record in self.records(table, _Use):
            tokens = record.polygon_tokens if several else [getattr(record, f"{kind}_token")]
            for token in tokens:
                if token not in row_of:
                    raise self.fault(
                        f"{table} {record.token!r} has the {kind} {token!r}, which is missing or "
                        "has a node that is missing"
                    )
                found.append((table, record, row_of[token]))
        return found

    def lanes(self, tokens: list[str | None]) -> dict[str, Array]:
        """Centre lines and links for each area. Only lanes and connectors have a token here."""
        paths_of = self.part("arcline_path_3", dict[str, Any])
        with checking(self.path, "arcline_path_3"):
            paths = [paths_of.get(token) or () for token in tokens]
            arcs = arcs_of([path for lane in paths for path in lane])
        path_start = starts_of([len(lane) for lane in paths])
        sound = (abs(np.hstack([arcs.start, arcs.curvature])) < _FARTHEST_M).all(axis=1)
        sound &= (abs(arcs.length_m) < 1e5).all(axis=1)
        for bad in np.flatnonzero(~sound)[:1]:
            token = tokens[np.searchsorted(path_start, bad, "right") - 1]
            raise self.fault(f"arcline_path_3[{token!r}] has a number that no lane can have")
        if abs(arcs.length_m).sum() > MOST_LANES_M:
            raise self.fault(f"its lanes are longer than the limit of {MOST_LANES_M / 1e3:,.0f} km")
        poses, start = arcs.sample(SAMPLE_M)
        areas = np.arange(len(tokens) + 1)
        # A path begins where the one before it ends. A centre line has that point once.
        once = np.ones(len(poses), np.bool_)
        once[np.delete(start, path_start)] = False
        center_lines = Shapes(areas, starts_of(once)[start[path_start]], poses[once, :2])
        arrays = _named("center", center_lines)
        arrays |= _named("samples", Shapes(areas, start[path_start], poses[:, :2]))
        row_of = {token: row for row, token in enumerate(tokens) if token is not None}
        links_of = self.part("connectivity", dict[str, _Links])
        for way in ("incoming", "outgoing"):
            named = [getattr(links_of.get(token), way, ()) for token in tokens]
            links = [[row_of[lane] for lane in lanes if lane in row_of] for lanes in named]
            arrays[f"{way}.start"] = starts_of([len(rows) for rows in links])
            arrays[way] = np.array([row for rows in links for row in rows], np.int64)
        return arrays
