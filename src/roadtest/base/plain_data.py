"""Results as bytes and back. Unlike a pickle, they can name only the classes that are listed."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Collection
from typing import Any

import msgspec
import numpy as np

_PLAIN = {type(None), bool, int, float, str}
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set)}
_MAPPINGS = {"dict": dict, "defaultdict": dict, "Counter": Counter}


def to_bytes(value: object, classes: Collection[type], known: object) -> bytes:
    """`classes` are dataclasses and named tuples. `known` is left out, as the reader has it too."""

    def plain(value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return value
        if value is known:
            return ["known"]
        if isinstance(value, (np.ndarray, np.generic)):
            if value.dtype.names:
                raise TypeError("cannot keep the fields of an array")
            if value.dtype == object:
                return ["objects", value.shape, *map(plain, value.flat)]
            shape = value.shape if isinstance(value, np.ndarray) else None
            return ["numpy", shape, np.asarray(value).dtype.str, np.asarray(value).tobytes()]
        if kind.__name__ in _MAPPINGS:
            return [kind.__name__, plain([*value]), plain([*value.values()])]
        if dataclasses.is_dataclass(kind):
            value = [getattr(value, field.name) for field in dataclasses.fields(kind)]
        if kind not in classes and kind not in _COLLECTIONS.values():
            raise TypeError(f"cannot keep a {kind.__name__}")
        return [kind.__name__, *map(plain, value)]

    return msgspec.msgpack.encode(plain(value))


def from_bytes(data: bytes, classes: Collection[type], known: object) -> Any:
    named = {kind.__name__: kind for kind in classes}

    def built(value: Any) -> Any:
        if type(value) is not list:
            return value
        kind, *items = value
        if kind == "known":
            return known
        if kind == "numpy":
            array = np.frombuffer(items[2], items[1])
            return array[0] if items[0] is None else array.reshape(items[0]).copy()
        if kind == "objects":
            return np.fromiter(map(built, items[1:]), object).reshape(items[0])
        if kind in _MAPPINGS:
            return _MAPPINGS[kind](dict(zip(*map(built, items))))
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](map(built, items))
        return named[kind](*map(built, items))

    return built(msgspec.msgpack.decode(data))
