"""JSON as Python's own parser takes it, NaN included, at msgspec's speed where there is none."""

from __future__ import annotations

import json
from typing import Any

import msgspec


def decoded(text: bytes | str | msgspec.Raw, kind: Any = Any) -> Any:
    """Raises a `ValueError` for text that is no JSON, or not of that kind."""
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError:
        content = json.loads(bytes(text) if isinstance(text, msgspec.Raw) else text)
    try:
        return msgspec.convert(content, kind)
    except (msgspec.ValidationError, SystemError) as error:  # 0.19, for an integer beyond floats.
        raise ValueError(error.__cause__ or error) from None
