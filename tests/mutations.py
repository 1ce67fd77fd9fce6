"""Damage to a file: to its bytes, or to what they hold, so that it gets past the first check."""

import contextlib
import gzip
import io
import json
import lzma
import math
import pickle
import re
import sqlite3
import tempfile
import zipfile
import zlib
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from roadtest.formats.tracks import tfrecord

NUMBERS = [0, -1, 1, 0.5, 255, 65536, 2**31, -(2**63), 2**64, 10**400, 1e-320, 1e30, -1e308]
NUMBERS += [math.nan, math.inf, -math.inf]
OTHERS = [None, True, "", "x", "7", "../../x", "\0", "\ud800", [], {}, [[]], [None], {"x": 1}]
DTYPES = ["?", "i1", "u1", ">i4", "i8", "u8", "f2", ">f8", "c8", "U3", "S2", "O", "m8[s]", "i1,f4"]
COLUMNS = [pl.String, pl.Int8, pl.Float32, pl.Boolean, pl.Binary, pl.Date, pl.List(pl.String)]
_SQL = """( ) , ' " * - % || :: < = AND OR NOT IS NULL IN LIKE ~ '(' '%' TRUE -- /* ; class scene
    score @::int @::date @[1] @.x abs(@) sum(@) count(*) first(@) unnest([1,2]) lag(@) round(@,-1)
    substr(@,0,-1) left(@,9e9) [@] (@,@) columns('.*') "^.*$" OVER() INTERVAL"""
_DEEP = "<deep>"


def mutated(name, data, random):
    change = _BY_SUFFIX.get(Path(name).suffix)
    return change(data, random) if change and random.random() < 0.8 else _bytes(data, random)


def _bytes(data, random):
    data = bytearray(data or b"\0")
    for _ in range(random.choice([1, 1, 1, 4])):
        edge = random.randrange(min(len(data), 256) or 1)  # Headers are at either end.
        at = random.choice([edge, max(len(data) - 1 - edge, 0), random.randrange(len(data) or 1)])
        kind = random.randrange(8)
        if kind == 0:
            del data[at:]
        elif kind == 1:
            data[at:at] = data[at : at + random.randrange(1, 40)]
        elif kind == 2:
            data[at : at + 4] = random.choice([b"\xff" * 4, b"\0" * 4, b"\xff\xff\xff\x7f"])
        else:
            data[at : at + 1] = [random.randrange(256)]
    return bytes(data)


def _value(value, random):
    """One change, at any depth."""
    if isinstance(value, np.ndarray) and random.random() < 0.9:
        return _array(value, random)
    if isinstance(value, (dict, list, tuple)) and value and random.random() < 0.9:
        copy = dict(value) if isinstance(value, dict) else list(value)
        key = random.choice(list(copy) if isinstance(copy, dict) else range(len(copy)))
        kind = random.random()
        if kind < 0.07:
            del copy[key]
        elif kind < 0.12 and isinstance(copy, list):
            copy.append(copy[key])
        elif kind < 0.12:
            copy[random.choice(["", "x", "\ud800", 7, None])] = copy.pop(key)
        else:
            copy[key] = _value(copy[key], random)
        return copy
    if isinstance(value, (int, float)) and random.random() < 0.7:
        return random.choice(NUMBERS)
    if isinstance(value, str) and value and random.random() < 0.3:
        at = random.randrange(len(value))
        return value[:at] + random.choice(["", "o", "/", "oooooo0", "é"]) + value[at + 1 :]
    return random.choice([*NUMBERS[::3], *OTHERS, [value], [value, []], _DEEP])


def _array(array, random):
    kind = random.randrange(3)
    with np.errstate(all="ignore"), contextlib.suppress(ValueError, TypeError, OverflowError):
        if kind == 0:
            dtype = random.choice(DTYPES)
            return (array if array.size < 1e4 or dtype[0] not in "USO" else array[:1]).astype(dtype)
        if kind == 1 and array.size:
            number = np.array(random.choice(NUMBERS))
            array = array.astype(random.choice([array.dtype, number.dtype]))
            array.flat[random.choice([random.randrange(array.size), slice(None)])] = number
            return array
    array = np.atleast_1d(array)
    shapes = [array[:0], array[1:], array[..., :0], array[..., 1:], array[None], array.T]
    return random.choice([*shapes, array.ravel(), array[:, None], np.zeros((), array.dtype)])


def _json(data, random):
    text = json.dumps(_value(json.loads(data), random))
    depth = random.choice([40, 100, 5000])
    return text.replace(f'"{_DEEP}"', "[" * depth + "]" * depth).encode()


def _pickle(data, random):
    """Of what needs torch or nuPlan to load, only the bytes change."""
    if data.startswith(b"\xfd7zXZ"):
        return lzma.compress(_bytes(lzma.decompress(data), random), preset=0)
    if b"torch" in data or random.random() < 0.3:
        return _bytes(data, random)
    return pickle.dumps(_value(pickle.loads(data), random), random.choice([2, 3, 4, 5]))


def _npy(data, random):
    if random.random() < 0.3:
        at = random.randrange(10, data.index(b"}"))
        return data[:at] + bytes([random.choice(b"(){}[],:'-9\n b")]) + data[at + 1 :]
    out = io.BytesIO()
    np.save(out, _array(np.load(io.BytesIO(data)), random))
    return out.getvalue()


def _zip(data, random):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(out, "w") as new:
        chosen, packing = random.choice(old.namelist()), random.choice([0, zipfile.ZIP_DEFLATED])
        for name in old.namelist():
            content = old.read(name)
            if name == chosen and random.random() < 0.1:
                name = random.choice(["x", f"../{name}", f"/{name}", f"{name}/"])
            elif name == chosen:
                content = mutated(name, content, random)
            new.writestr(name, content, packing, compresslevel=1)
    return out.getvalue()


def _gzip(data, random):
    return gzip.compress(_pickle(gzip.decompress(data), random), 1)


def _columns(read, write, data, random):
    table, out = read(data), io.BytesIO()
    name = random.choice(table.columns)
    with contextlib.suppress(pl.exceptions.PolarsError, TypeError, ValueError, OverflowError):
        if random.random() < 0.3:
            column = table[name].cast(random.choice(COLUMNS), strict=False)
        else:
            column = pl.Series(name, _value(table[name].to_list(), random), table[name].dtype)
        write(table.with_columns(column), out)
        return out.getvalue()
    write(random.choice([table.drop(name), table.clear(), pl.concat([table, table])]), out)
    return out.getvalue()


def _cells(data, random):
    """A cell, a whole column, or some rows."""
    rows = [line.split(",") for line in data.decode().splitlines()]
    row, column = random.randrange(len(rows)), random.randrange(len(rows[0]))
    odd = [*NUMBERS, 1e7, -9e7, 1e19, "", "x", "../../x", '"', "1,5", "\0", "é" * 300]
    cell, kind = str(random.choice([*odd, *[random.choice(rows)[column]] * 5])), random.random()
    if kind < 0.8:
        for changed in rows[1:] if kind < 0.3 else [rows[row]]:
            changed[column] = cell
    else:
        rows = random.choice([rows[: row + 1], rows[:1] + rows[row:], [*rows, rows[row]], rows[:2]])
    return "".join(",".join(cells) + "\n" for cells in rows).encode()


def _condition(data, random):
    """Words of SQL, anywhere; or more often a function or a number in place of a value."""
    words = data.decode().split()
    for _ in range(random.choice([1, 1, 1, 3])):
        at = random.randrange(len(words) + 1)
        word = random.choice([*_SQL.split() * 2, *map(str, NUMBERS), *words])
        if random.random() < 0.3:
            words[at : at + random.randrange(2)] = [word.replace("@", random.choice(words))]
        elif values := [n for n, it in enumerate(words) if re.fullmatch(r"[a-z_]+|[\d.]+", it)]:
            at = random.choice(values)
            word = random.choice([*(it for it in _SQL.split() if "@" in it), *map(str, NUMBERS)])
            words[at] = word.replace("@", words[at])
    return " ".join(words).encode()


def _kept(data, random):
    """A shard's results, with a checksum that fits. Their bytes change, but not their number."""
    head, _, body = data.partition(b"\n")
    body = msgspec.msgpack.encode([_bytes(it, random) for it in msgspec.msgpack.decode(body)])
    return b"%b %d\n%b" % (head.rpartition(b" ")[0], zlib.crc32(body), body)


def _words(data, random):
    """Of text, or of a header before binary data."""
    words = list(re.finditer(rb"[\w.-]+", data.split(b" binary\n")[0]))
    word, other = random.choice(words), str(random.choice([*NUMBERS, "", "x", "é"])).encode()
    if numbers := [each for each in words if each[0][-1:].isdigit() and random.random() < 0.5]:
        word = random.choice([word, random.choice(numbers)])
        other = random.choice([other, random.choice(numbers)[0]])  # Such as another's id.
    return data[: word.start()] + other + data[word.end() :]


def _records(data, random):
    """With checksums that fit."""
    return tfrecord.framed(_bytes(data[12 : 12 + int.from_bytes(data[:8], "little")], random))


def _database(data, random):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "changed")
        path.write_bytes(data)
        with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as base:
            base.execute("pragma synchronous = off")
            tables = base.execute("select name from sqlite_master where type = 'table'").fetchall()
            (table,) = random.choice(tables)
            with contextlib.suppress(sqlite3.Error, IndexError, OverflowError, UnicodeError):
                rows = base.execute(f'select rowid, * from "{table}"')
                row, at = random.choice(rows.fetchall()), random.randrange(1, len(rows.description))
                value = (_bytes if isinstance(row[at], bytes) else _value)(row[at], random)
                change = f'update "{table}" set "{rows.description[at][0]}" = ? where rowid = ?'
                base.execute(change, (value, row[0]))
        return path.read_bytes()


_BY_SUFFIX = {
    **dict.fromkeys([".zip", ".npz", ".pt"], _zip),
    **dict.fromkeys([".osm", ".pcd", ".txt"], _words),
    ".json": _json,
    ".sql": _condition,
    ".result": _kept,
    ".pkl": _pickle,
    ".npy": _npy,
    ".gz": _gzip,
    ".csv": _cells,
    ".parquet": partial(_columns, pl.read_parquet, pl.DataFrame.write_parquet),
    ".feather": partial(_columns, pl.read_ipc, pl.DataFrame.write_ipc),
    ".tfrecord": _records,
    ".gpkg": _database,
}
