"""The JSON file of the map expansion, checked and turned into columns."""

from __future__ import annotations

import codecs
import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from roadtest.base.arrays import F64, I64, Array, starts_of
from roadtest.base.errors import InputError, shortened
from roadtest.base.files import reading
from roadtest.geometry.arcs import Arcs
from roadtest.geometry.shapes import Shapes
from roadtest.model.road_map import Layer

Record = dict[str, Any]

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

_PARTS = {
    **dict.fromkeys(["canvas_edge", "node", "line", "polygon", *AREA_TABLES, *LINE_TABLES], list),
    **dict.fromkeys(["connectivity", "arcline_path_3"], dict),
}
_REMEDY = "Download the map expansion v1.3 again, or correct the file."


def arcs_of(paths: Sequence[Mapping[str, Any]]) -> Arcs:
    """From records of `arcline_path_3`."""

    def triples(rows: list[Any]) -> F64:
        return np.array(rows, np.float64).reshape(len(paths), 3)

    return Arcs(
        triples([path["start_pose"] for path in paths]),
        triples([[TURNS[letter] / path["radius"] for letter in path["shape"]] for path in paths]),
        triples([path["segment_length"] for path in paths]),
    )


def read_columns(path: Path) -> tuple[dict[str, Any], dict[str, Array]]:
    """The facts and arrays of a bundle. Each part of the file is among them, as JSON."""
    file = _File(path)
    facts: dict[str, Any] = {"parts": list(file.parts), "ids": {}}
    arrays = {f"json.{name}": _json(part) for name, part in file.parts.items()}
    row_of: dict[str, dict[Any, int]] = {}
    for kind in ("polygon", "line"):
        tokens, shapes, arrays[f"{kind}.nodes"] = file.geometry(kind)
        row_of[kind] = {token: row for row, token in enumerate(tokens)}
        arrays |= {f"{kind}.tokens": _json(tokens), **_named(kind, shapes)}
    for kind, tables in [("polygon", AREA_TABLES), ("line", LINE_TABLES)]:
        uses = [use for table in tables for use in file.uses(table, kind, row_of[kind])]
        facts["ids"][kind] = [record["token"] for _, record, _ in uses]
        arrays[f"{kind}.used"] = np.array([row for _, _, row in uses], np.int64)
        arrays[f"{kind}.layer"] = np.array(
            [tables[table][-1 if used.get("is_intersection") else 0] for table, used, _ in uses],
            np.uint8,
        )
        if kind == "polygon":
            with file.checking("lane or road_block"):
                ends = [row_of["line"].get(use[1].get("to_edge_line_token"), -1) for use in uses]
            arrays["to_edge"] = np.array(ends, np.int64)
            arrays |= file.lanes([r["token"] if t in LANE_TABLES else None for t, r, _ in uses])
    return facts, arrays


def _json(content: Any) -> Array:
    return np.frombuffer(json.dumps(content, separators=(",", ":")).encode(), np.uint8)


def _named(name: str, shapes: Shapes) -> dict[str, Array]:
    return {
        f"{name}.chains": shapes.chain_start,
        f"{name}.points": shapes.point_start,
        f"{name}.xy": shapes.points_m,
    }


def parse(text: bytes) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:  # Python's parser, which the devkit uses, also takes NaN.
        return json.loads(text)


class _File:
    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path):
            text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        try:
            self.parts = parse(text)
        except (ValueError, RecursionError) as error:
            raise self.fault(f"this is not whole JSON ({shortened(str(error))})") from None
        if not isinstance(self.parts, dict):
            raise self.fault("this is not a JSON object")
        version = self.parts.get("version", "1.0")
        if str(version) < "1.3":
            raise self.fault(f"its version is {version}, and lanes need 1.3")
        for name, kind in _PARTS.items():
            if not isinstance(self.parts.get(name), kind):
                raise self.fault(f"it has no {'list' if kind is list else 'object'} {name!r}")
        with self.checking("canvas_edge"):
            if not (np.array(self.parts["canvas_edge"]).reshape(2) > 0).all():
                raise ValueError("a width and a height above zero are needed")
        with self.checking("node"):
            nodes = self.parts["node"]
            self.node_row = {node["token"]: row for row, node in enumerate(nodes)}
            self.node_m = np.array([[node[axis] for node in nodes] for axis in "xy"], np.float64).T
        for row in np.flatnonzero(~np.isfinite(self.node_m).all(axis=1))[:1]:
            raise self.fault(f"node {nodes[row]['token']!r} is not at a finite x and y")

    def fault(self, what: str) -> InputError:
        return InputError(f"{self.path}: {what}. {_REMEDY}")

    @contextlib.contextmanager
    def checking(self, table: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            what = f"lacks {error}" if isinstance(error, KeyError) else f"is malformed ({error})"
            raise self.fault(f"an entry of {table} {shortened(what)}") from None

    def geometry(self, kind: str) -> tuple[list[str], Shapes, I64]:
        """The polygons or lines whose nodes all exist, and the node at each of their points."""
        tokens, counts, chains = [], [], []
        with self.checking(kind):
            for record in self.parts[kind]:
                if kind == "line":
                    named = [record["node_tokens"]]
                else:
                    rings = [record["exterior_node_tokens"]]
                    rings += [hole["node_tokens"] for hole in record["holes"] if rings[0]]
                    named = [ring for ring in rings if ring]
                with contextlib.suppress(KeyError):
                    rows = [[self.node_row[node] for node in chain] for chain in named]
                    tokens.append(record.get("token"))
                    counts.append(len(rows))
                    chains += rows
            hash(tuple(tokens))
        for chain in chains:
            if kind == "line":
                chain += chain * (len(chain) == 1)
            else:
                is_open = self.node_m[chain[0]].tolist() != self.node_m[chain[-1]].tolist()
                chain += chain[:1] * max(is_open, 4 - len(chain))
        nodes = np.array([node for chain in chains for node in chain], np.int64)
        point_start = starts_of([len(chain) for chain in chains])
        return tokens, Shapes(starts_of(counts), point_start, self.node_m[nodes]), nodes

    def uses(self, table: str, kind: str, row_of: dict[str, int]) -> list[tuple[str, Record, int]]:
        """Each record of a layer with each of its polygons, or with its line."""
        found = []
        with self.checking(table):
            for record in self.parts[table]:
                several, name = table == "drivable_area", record["token"]
                hash(name)
                for token in record["polygon_tokens"] if several else [record[f"{kind}_token"]]:
                    if token not in row_of:
                        raise self.fault(
                            f"{table} {name!r} has the {kind} {token!r}, which is missing or has "
                            "a node that is missing"
                        )
                    found.append((table, record, row_of[token]))
        return found

    def lanes(self, tokens: list[str | None]) -> dict[str, Array]:
        """Centre lines and links for each area. Only lanes and connectors have a token here."""
        with self.checking("arcline_path_3"):
            paths = [self.parts["arcline_path_3"].get(token) or [] for token in tokens]
            arcs = arcs_of([path for lane in paths for path in lane])
        path_start = starts_of([len(lane) for lane in paths])
        sound = np.isfinite(arcs.start + arcs.curvature) & (abs(arcs.length_m) < 1e5)
        for bad in np.flatnonzero(~sound.all(axis=1))[:1]:
            token = tokens[np.searchsorted(path_start, bad, "right") - 1]
            raise self.fault(f"arcline_path_3[{token!r}] has a number that no lane can have")
        poses, start = arcs.sample(SAMPLE_M)
        areas = np.arange(len(tokens) + 1)
        # A path begins where the one before it ends. A centre line has that point once.
        once = np.ones(len(poses), np.bool_)
        once[np.delete(start, path_start)] = False
        center_lines = Shapes(areas, starts_of(once)[start[path_start]], poses[once, :2])
        arrays = _named("center", center_lines)
        arrays |= _named("samples", Shapes(areas, start[path_start], poses[:, :2]))
        row_of = {token: row for row, token in enumerate(tokens) if token is not None}
        with self.checking("connectivity"):
            for way in ("incoming", "outgoing"):
                named = [self.parts["connectivity"].get(token, {way: []})[way] for token in tokens]
                links = [[row_of[lane] for lane in lanes if lane in row_of] for lanes in named]
                arrays[f"{way}.start"] = starts_of([len(rows) for rows in links])
                arrays[way] = np.array([row for rows in links for row in rows], np.int64)
        return arrays
