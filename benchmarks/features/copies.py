"""Large inputs from small ones: in each copy, tokens begin with its number."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_MARK = b"@@@@"  # Where a copy's number goes.
_SHARED = ("attribute", "calibrated_sensor", "category", "log", "map", "sensor", "visibility")


def token_of_copy(token: str, copy: int) -> str:
    return f"{copy:04x}{token[4:]}"


def scene_of_copy(name: str, copy: int) -> str:
    return f"{name}-{copy:04x}"


def copied(text: bytes, copies: int, kept: frozenset[bytes] = frozenset()) -> Iterator[bytes]:
    """The text once for each copy. The `kept` tokens stay as they are."""
    marked = re.sub(
        rb"[0-9a-f]{32}", lambda at: at[0] if at[0] in kept else _MARK + at[0][4:], text
    )
    parts = marked.split(_MARK)
    return ((b"%04x" % copy).join(parts) for copy in range(copies))


def write_joined(path: Path, head: bytes, parts: Iterator[bytes], tail: bytes) -> None:
    with path.open("wb") as file:
        for at, part in enumerate(parts):
            file.writelines([b"," if at else head, part])
        file.write(tail)


def write_copied_tables(root: Path, tables: dict[str, list[Any]], copies: int) -> None:
    from roadtest.synth.nuscenes import SPLIT, VERSION, write_tables

    shared = {name: records for name, records in tables.items() if name in _SHARED or not records}
    scenes = tables["scene"]
    names = [scene_of_copy(scene["name"], copy) for copy in range(copies) for scene in scenes]
    write_tables(root, shared, {SPLIT: names})
    kept = frozenset(record["token"].encode() for each in shared.values() for record in each)
    marked = [{**scene, "name": f"{scene['name']}-{_MARK.decode()}"} for scene in scenes]
    for name in tables.keys() - shared.keys():
        records = json.dumps(marked if name == "scene" else tables[name], indent=0).encode()[1:-1]
        write_joined(root / VERSION / f"{name}.json", b"[", copied(records, copies, kept), b"]")
