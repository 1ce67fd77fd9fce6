"""Reading chosen columns of one table.

A column is named after its field. Links come as hashes of their tokens, with 0 for none. Beside
the fields there are `HASH`, the hash of a record's own token; `KEY`, its CRC-32, quicker to
find for a single token; `SPAN`, its first and end byte; and for a list of links, `<field>.count`.
"""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Callable, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, get_args, get_origin
from zlib import crc32

import msgspec
import numpy as np

from roadtest.base.arrays import U64, Array, row_hashes
from roadtest.base.errors import InputError, shortened
from roadtest.base.files import reading
from roadtest.formats.json_columns import float_column
from roadtest.formats.json_pieces import Document, FalseSeam, Layout, parse_pieces
from roadtest.formats.nuscenes.schema import COUNT, FLAG, REMARK, TEXT, field_of, fields_of

HASH, KEY, SPAN = "token.hash", "token.key", ".span"
# What `msgspec.convert` raises. The last is 0.19's answer to an integer beyond any float.
UNFIT = (msgspec.ValidationError, UnicodeEncodeError, SystemError)
_MOST_TEXT = 1024  # Every entry of a column takes the room of the longest.
_SHAPE = "a list of records, [{...}, ...],"


def read_columns(
    path: Path, columns: Sequence[str], workers: int | None, advance: Callable[[int], None]
) -> dict[str, Array]:
    parse = functools.partial(_parse, path.stem, tuple(columns))
    parts: dict[str, list[Array]] = {name: [] for name in columns}
    # Numbers grow in one place, as the memory of thousands of small parts is never given back.
    numbers = {name: bytearray() for name in columns}
    for piece in parse_pieces(path, _layout(path), parse, workers, advance=advance):
        for name, values in piece.items():
            if values.dtype.kind == "S":
                parts[name].append(values)
            else:
                parts[name] = [values]
                numbers[name] += values.tobytes()

    def whole(name: str) -> Array:
        like = parts[name][0]
        if not numbers[name]:
            return np.concatenate(parts.pop(name))
        return np.frombuffer(numbers[name], like.dtype).reshape(-1, *like.shape[1:])

    return {name: whole(name) for name in columns}


def token_hashes(tokens: Sequence[str]) -> U64:
    return _hashes(_fixed_width(tokens))


def checked(path: Path, record: dict[str, Any]) -> dict[str, Any]:
    """With the defaults of the fields that it lacks, and numbers in place of their texts."""
    typed = _converted(path, record, _record_type(path.stem, tuple(fields_of(path.stem))))
    for name, value in msgspec.structs.asdict(typed).items():
        if name not in record or isinstance(record[name], str):
            record[name] = value
    return record


def _layout(path: Path) -> Layout:
    with reading(path), path.open("rb") as file:
        first_key = re.search(rb'"\w+"', file.read(4096))
    # Objects inside a record seldom start with the key that the first record starts with.
    key = first_key[0] if first_key else b""
    return Layout(re.compile(rb"\}\s*(,)\s*\{\s*" + key), b"[", b"]", _SHAPE)


def _parse(table: str, columns: tuple[str, ...], document: Document) -> dict[str, Array]:
    fields = tuple(sorted({name.partition(".")[0] for name in columns} - {""}))
    record_type = _record_type(table, fields)
    try:
        records = msgspec.json.decode(document.text, type=list[record_type])  # type: ignore[valid-type]
    except (msgspec.DecodeError, UnicodeDecodeError):
        listed = document.load()
        if not isinstance(listed, list):
            refusal = InputError(f"{document.path}: this is no table. Write {_SHAPE} in it.")
            raise refusal if document.last else FalseSeam() from None
        records = [_converted(document.path, raw, record_type) for raw in listed]

    @functools.cache
    def values(field: str) -> list[Any]:
        return list(map(attrgetter(field), records))

    @functools.cache
    def texts(field: str) -> Array:
        listed = values(field)
        if get_origin(field_of(table, field).type) is list:
            listed = list(itertools.chain.from_iterable(listed))
        if field == "token" and "\0" in "".join(listed):  # A column could not tell it from padding.
            raise InputError(f"{document.path}: a token has the character U+0000. Remove it.")
        try:
            return _fixed_width(listed)
        except OverflowError as error:
            raise InputError(f"{document.path}: the {field} {error}. Shorten it.") from None

    def column(name: str) -> Array:
        if name == SPAN:
            return _spans(document, len(records))
        if name.endswith(".count"):
            return np.fromiter(map(len, values(name.partition(".")[0])), np.int32, len(records))
        if name == KEY:
            return np.fromiter(map(crc32, texts("token").tolist()), np.uint32, len(records))
        if name == HASH:
            return _hashes(texts("token"))
        field = field_of(table, name)
        if field.target:
            return _hashes(texts(name))
        if field is TEXT:
            return texts(name)
        if field is REMARK:
            return _fixed_width([str(text or "")[:_MOST_TEXT] for text in values(name)])
        if field is FLAG or field is COUNT:
            return np.array(values(name), bool if field is FLAG else np.float32)  # None is NaN.
        width = len(get_args(field.type))
        return float_column(values(name), (width,) if width else ())

    return {name: column(name) for name in columns}


@functools.cache
def _record_type(table: str, names: tuple[str, ...]) -> Any:
    fields = [(name, field_of(table, name)) for name in names]
    specs = [(name, field.type, field.default) for name, field in fields]
    return msgspec.defstruct("Record", specs, gc=False, kw_only=True)


def _converted(path: Path, raw: Any, record_type: Any) -> Any:
    """A record that Python's `json` read. It may have NaN, or 1 for true."""
    try:
        return msgspec.convert(raw, record_type, strict=False)
    except UNFIT as error:
        token = raw.get("token", raw) if isinstance(raw, dict) else raw
        named = re.search(r"(?:field `|`\$\.)(\w+)", str(error))
        wanted = (
            f"{named[1]} as {field_of(path.stem, named[1]).described}" if named else "an object"
        )
        raise InputError(
            f"{path}: record {shortened(repr(token))}: {error.__cause__ or error}. Give {wanted}."
        ) from None


def _fixed_width(texts: Sequence[Any]) -> Array:
    """UTF-8 bytes, padded with zeros. None is empty."""
    if not texts:
        return np.empty(0, "S1")
    try:
        joined = "\0".join(texts) + "\0"
    except TypeError:
        return _fixed_width([text or "" for text in texts])
    width = len(texts[0]) + 1
    if 1 < width <= _MOST_TEXT and joined.isascii() and len(joined) == width * len(texts):
        # Tokens are equally long, and then this is seven times faster than `np.array`.
        table = np.frombuffer(joined.encode(), np.uint8).reshape(-1, width)
        if not table[:, -1].any():
            return np.ascontiguousarray(table[:, :-1]).view(f"S{width - 1}")[:, 0]
    longest = max(texts, key=len)
    if len(longest) > _MOST_TEXT:
        raise OverflowError(f"{shortened(longest, 40)!r} is over {_MOST_TEXT:,} characters long")
    if not joined.isascii():
        texts = [text.encode(errors="replace") for text in texts]
    return np.array(texts, "S")


def _hashes(texts: Array) -> U64:
    words = -(-texts.itemsize // 8)
    return row_hashes(texts.astype(f"S{8 * words}").view("<u8").reshape(-1, words))


def _spans(document: Document, count: int) -> Array:
    characters = np.frombuffer(document.text, np.uint8)
    braces = [np.flatnonzero(characters == brace) for brace in b"{}"]
    if len(braces[0]) == len(braces[1]) == count:  # Then none is inside a record.
        return np.column_stack([braces[0], braces[1] + 1]) + document.offset
    # Stand-ins of the same length for what msgspec refuses.
    text = document.text.replace(b"NaN", b"0.0").replace(b"Infinity", b"0.000000")
    text = re.sub(rb"\\u[dD]", rb"\\u0", text)
    spans, end = [], 0
    for record in msgspec.json.decode(text, type=list[msgspec.Raw]):
        start = text.index(b"{", end)
        end = start + len(record)
        spans.append((start, end))
    return np.array(spans, np.int64).reshape(-1, 2) + document.offset
