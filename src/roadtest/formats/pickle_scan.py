"""A pickle as a flat table of nodes, whose columns are gathered without an object for each value.

It takes what Python and NumPy usually write in protocols 4 and 5. Anything else, damage included,
raises `UnusualError`, and is left to `pickles.load`, which defines what a file means.
"""

from __future__ import annotations

import functools
import pickle
import pickletools
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from roadtest.base.arrays import F64, I32, I64, U8, Array, Mask, ranges
from roadtest.formats.pickle_columns import Tables, check_count
from roadtest.formats.pickle_opcodes import EXTENTS, operand, whole_number
from roadtest.formats.pickles import ALWAYS_ALLOWED
from roadtest.kernels.jit import inlined, kernel

F32 = NDArray[np.float32]

# A node is a kind, a start and a count: of bytes in the data, or from `_TUPLE` on of `items`.
_NONE, _FALSE, _TRUE, _INT, _FLOAT, _TEXT, _BYTES, _OTHER, _TUPLE, _LIST, _DICT, _CALL = range(12)
_NAME, _DTYPE, _NDARRAY, _RECONSTRUCT, _FROM_BUFFER = range(12, 17)
_MAKERS = {
    "dtype": _DTYPE,
    "ndarray": _NDARRAY,
    "_reconstruct": _RECONSTRUCT,
    "_frombuffer": _FROM_BUFFER,
}
_NAMES = {name: _MAKERS.get(name.rpartition(".")[2], _NAME) for name in ALWAYS_ALLOWED}
_REFUSE, _PASS, _VALUE, _GET, _MARK, _MAKE, _EXTEND, _STOP = range(8)
_MEMOIZE = pickle.MEMOIZE[0]
_TO_MARK = -1
_MOST_FIELDS = 200
_ALL = np.empty(0, np.bool_)
_LITTLE, _NO_ORDER, _F, _B, _C, _ZERO = b"<|fbC0"


def _actions() -> I64:
    """For each opcode what it does, the kind of node that it makes or extends, and what it pops."""
    rules = {
        "PROTO FRAME": (_PASS, 0, 0),
        "NONE": (_VALUE, _NONE, 0),
        "NEWFALSE": (_VALUE, _FALSE, 0),
        "NEWTRUE": (_VALUE, _TRUE, 0),
        "BININT BININT1 BININT2": (_VALUE, _INT, 0),
        "BINFLOAT": (_VALUE, _FLOAT, 0),
        "SHORT_BINUNICODE BINUNICODE BINUNICODE8": (_VALUE, _TEXT, 0),
        "SHORT_BINBYTES BINBYTES BINBYTES8 BYTEARRAY8": (_VALUE, _BYTES, 0),
        "LONG1 EMPTY_SET": (_VALUE, _OTHER, 0),
        "EMPTY_TUPLE": (_VALUE, _TUPLE, 0),
        "EMPTY_LIST": (_VALUE, _LIST, 0),
        "EMPTY_DICT": (_VALUE, _DICT, 0),
        "BINGET LONG_BINGET": (_GET, 0, 0),
        "MARK": (_MARK, 0, 0),
        **{f"TUPLE{count}": (_MAKE, _TUPLE, count) for count in (1, 2, 3)},
        "TUPLE": (_MAKE, _TUPLE, _TO_MARK),
        "STACK_GLOBAL": (_MAKE, _NAME, 2),
        "REDUCE": (_MAKE, _CALL, 2),
        "BUILD": (_EXTEND, _CALL, 1),
        "APPEND": (_EXTEND, _LIST, 1),
        "APPENDS": (_EXTEND, _LIST, _TO_MARK),
        "SETITEM": (_EXTEND, _DICT, 2),
        "SETITEMS": (_EXTEND, _DICT, _TO_MARK),
        "ADDITEMS": (_EXTEND, _OTHER, _TO_MARK),
        "STOP": (_STOP, 0, 0),
    }
    codes = {opcode.name: ord(opcode.code) for opcode in pickletools.opcodes}
    table = np.full((256, 3), _REFUSE)
    for names, rule in rules.items():
        table[[codes[name] for name in names.split()]] = rule
    return table


_ACTIONS = _actions()


class UnusualError(Exception):
    pass


class _Tree(NamedTuple):
    data: U8
    nodes: I32
    items: I32
    singles: F32  # The number that begins at each byte.
    doubles: F64


def scanned(content: bytes, allowed: Collection[str]) -> Scanned:
    """The pickle's one value. `allowed` is as in `pickles.load`."""
    data, room = np.frombuffer(content, np.uint8), len(content) // 8 + 4096
    nodes, items = np.empty((room, 3), np.int32), np.empty(2 * room, np.int32)
    count, root = _scan(data, EXTENTS, _ACTIONS, nodes, items, np.empty((3, room), np.int32))
    _expect(root > 0 and len(data) >= 8 and np.little_endian)
    floats: list[Any] = [np.ndarray(len(data) + 1 - n, f"f{n}", data, strides=1) for n in (4, 8)]
    tree, names = _Tree(data, nodes, items, *floats), np.flatnonzero(nodes[:count, 0] == _NAME)
    parts = Scanned(tree, items[nodes[names, 1, None] + np.arange(2)].ravel()).texts()
    known = dict.fromkeys(allowed, _NAME) | _NAMES
    nodes[names, 0] = kinds = [known.get(f"{a}.{b}", -1) for a, b in zip(parts[::2], parts[1::2])]
    _expect(-1 not in kinds)
    return Scanned(tree, np.array([root], np.int32))


class Scanned:
    """A `pickle_columns.Column` of nodes. Node 0 is None."""

    def __init__(self, tree: _Tree, rows: I32, *, are_keys: bool = False) -> None:
        self._tree, self._rows, self._are_keys = tree, rows, are_keys

    def present(self) -> Mask:
        return self._rows.astype(np.bool_)

    def take(self, rows: I64) -> Scanned:
        return Scanned(self._tree, self._rows[rows])

    def otherwise(self, others: Scanned) -> Scanned:
        return Scanned(self._tree, np.where(self._rows, self._rows, others._rows))

    def get(self, key: str, *, or_itself: bool = False) -> Scanned:
        found = np.empty(len(self._rows), np.int32)
        _expect(_get(*self._tree[:3], self._rows, _encoded(key), or_itself, found))
        return Scanned(self._tree, found)

    def entries(self) -> tuple[Scanned, Scanned]:
        nodes, items = self._tree.nodes, self._tree.items
        kind, start, count = nodes[self._rows[0]].tolist()
        _expect(kind in (_NONE, _DICT) and count % 2 == 0)
        keys, values = items[start : start + count].reshape(-1, 2).T.copy()
        return Scanned(self._tree, keys, are_keys=True), Scanned(self._tree, values)

    def items(self) -> tuple[Scanned, I64]:
        nodes, items = self._tree.nodes, self._tree.items
        kind, start, count = nodes.take(self._rows, axis=0).T.astype(np.int64)
        _expect({*kind.tolist()} <= {_LIST, _TUPLE, _NONE})
        check_count(int(count.sum()))
        return Scanned(self._tree, items[ranges(start, start + count)[1]]), count

    def texts(self) -> list[str]:
        data, nodes = self._tree[:2]
        joined = np.empty(64 * len(self._rows) + 1024, np.uint8)
        size = _join(data, nodes, self._rows, joined)
        texts = str(joined[: max(size, 0)].data, "utf-8").split("\0")
        _expect(size >= 0 and len(texts) == len(self._rows) + 1)
        texts.pop()
        _expect(not self._are_keys or len(set(texts)) == len(texts))
        return texts

    def numbers(self) -> F64:
        data, nodes = self._tree[:2]
        numbers = np.empty(len(self._rows))
        _expect(_numbers(data, nodes, self._rows, numbers))
        return numbers

    def tables(self, *, points: bool = False) -> Tables:
        layouts = np.zeros((len(self._rows), 6), np.int64)
        _expect(_find_arrays(*self._tree[:3], self._rows, points, layouts))
        return _Tables(self._tree, layouts)


class _Tables:
    def __init__(self, tree: _Tree, layouts: I64) -> None:
        self._tree, self._layouts, self.counts = tree, layouts, layouts[:, 0]
        check_count(self.counts.dot(layouts[:, 1]))

    def fill(self, out: F64, first: int = 0, chosen: Mask | None = None) -> None:
        data, _, _, singles, doubles = self._tree
        chosen = _ALL if chosen is None else chosen
        _expect(_fill(data, singles, doubles, self._layouts, first, chosen, out))


@functools.cache
def _encoded(key: str) -> U8:
    return np.frombuffer(key.encode(), np.uint8)


def _expect(condition: Any) -> None:
    if not condition:
        raise UnusualError


@kernel
def _scan(
    data: U8, extents: I64, actions: I64, nodes: I32, items: I32, work: I32
) -> tuple[int, int]:
    """How many nodes there are, and the last value's, or else 0."""
    stack, marks, memo, room = work[0], work[1], work[2], len(nodes)
    nodes[0, 0], nodes[0, 1], nodes[0, 2] = _NONE, 0, 0
    at, count, used, top, floor, depth, memos = 0, 1, 0, 0, 0, 0, 0
    while at < len(data) and max(count, top, depth, memos) < room:
        code = data[at]
        if code == _MEMOIZE and top > floor:  # A quarter of all.
            memo[memos], memos, at = stack[top - 1], memos + 1, at + 1
            continue
        action, kind = actions[code, 0], actions[code, 1]
        start, at = operand(data, at, extents)
        if at > len(data):
            break
        if action == _GET:
            number = whole_number(data, start, at)
            if number >= memos:
                break
            stack[top], top = memo[number], top + 1
        elif action == _VALUE:
            nodes[count, 0], nodes[count, 1], nodes[count, 2] = kind, start, at - start
            stack[top], top, count = count * (kind != _NONE), top + 1, count + 1
        elif action == _MARK:
            marks[depth], depth, floor = floor, depth + 1, top
        elif action in (_MAKE, _EXTEND):
            first = top - actions[code, 2]
            if actions[code, 2] == _TO_MARK:
                if not depth:
                    break
                first, floor, depth = floor, marks[depth - 1], depth - 1
            if first - (action == _EXTEND) < floor:
                break
            node, held, before = count, 0, 0
            if action == _EXTEND:
                node = stack[first - 1]
                own, before, held = nodes[node, 0], nodes[node, 1], nodes[node, 2]
                if not _OTHER <= own <= _CALL:
                    break
                if own != kind or own == _OTHER:  # Such as a set or a defaultdict.
                    nodes[node, 0], top = _OTHER, first
                    continue
            if used + held + top - first > len(items):
                break
            for item in range(held):  # A node's items stay side by side.
                items[used + item] = items[before + item]
            for item in range(top - first):
                items[used + held + item] = stack[first + item]
            nodes[node, 0], nodes[node, 1], nodes[node, 2] = kind, used, held + top - first
            used, top = used + held + top - first, first
            if action == _MAKE:
                stack[top], top, count = node, top + 1, count + 1
        elif action == _STOP and top > floor:
            return count, int(stack[top - 1])
        elif action != _PASS:
            break
    return count, 0


@kernel
def _get(data: U8, nodes: I32, items: I32, rows: I32, key: U8, or_itself: bool, found: I32) -> bool:
    match = -1  # Most keys are one node, from the memo.
    for row in range(len(rows)):
        node = rows[row]
        kind, first, count = nodes[node, 0], nodes[node, 1], nodes[node, 2]
        found[row] = 0 if kind == _DICT else node
        if kind != _DICT and (kind == _NONE or or_itself):
            continue
        if kind != _DICT or count % 2 or count > 2 * _MOST_FIELDS:
            return False
        for at in range(first + count - 2, first - 1, -2):  # Of equal keys, the last counts.
            name = items[at]
            if name != match and nodes[name, 0] != _TEXT:
                return False
            if name != match and nodes[name, 2] == len(key):
                same = 0
                while same < len(key) and data[nodes[name, 1] + same] == key[same]:
                    same += 1
                match = name if same == len(key) else match
            if name == match:
                found[row] = items[at + 1]
                break
    return True


@inlined
def _integer(data: U8, nodes: I32, node: int) -> int:
    number = whole_number(data, int(nodes[node, 1]), int(nodes[node, 1]) + nodes[node, 2])
    return number - (number >> 31 << 32)


@kernel
def _join(data: U8, nodes: I32, rows: I32, joined: U8) -> int:
    """Each with a zero byte after it. Returns their size, or -1."""
    used = 0
    for node in rows:
        kind, start, count = nodes[node, 0], nodes[node, 1], int(nodes[node, 2])
        if used + count + 12 > len(joined):
            return -1
        number = _integer(data, nodes, node) if kind == _INT else -1
        if number >= 0:
            count, power = 1, 10
            while power <= number:
                count, power = count + 1, power * 10
            for at in range(count):
                joined[used + count - 1 - at], number = _ZERO + number % 10, number // 10
        elif kind in (_TEXT, _NONE):
            for at in range(count):
                joined[used + at] = data[start + at]
        else:
            return -1
        joined[used + count], used = 0, used + count + 1
    return used


@kernel
def _numbers(data: U8, nodes: I32, rows: I32, numbers: F64) -> bool:
    for row in range(len(rows)):
        kind = nodes[rows[row], 0]
        if kind == _FLOAT:
            bits = 0
            for at in range(8):
                bits = bits << 8 | int(data[nodes[rows[row], 1] + at])
            numbers[row] = np.int64(bits).view(np.float64)
        elif kind == _INT:
            numbers[row] = _integer(data, nodes, rows[row])
        elif kind <= _TRUE:
            numbers[row] = np.nan if kind == _NONE else kind - _FALSE
        else:
            return False
    return True


@inlined
def _item(nodes: I32, items: I32, node: int, place: int) -> int:
    """Of a tuple or a call, which is a name, arguments and maybe a state. Otherwise None."""
    holds = nodes[node, 0] == _TUPLE or nodes[node, 0] == _CALL
    return int(items[nodes[node, 1] + place]) if holds and place < nodes[node, 2] else 0


@inlined
def _letter(data: U8, nodes: I32, node: int, place: int, length: int) -> int:
    is_text = nodes[node, 0] == _TEXT and nodes[node, 2] == length
    return int(data[nodes[node, 1] + place]) if is_text else 0


@inlined
def _item_size(data: U8, nodes: I32, items: I32, dtype: int) -> int:
    """Of float32, float64 or bool. Otherwise 0."""
    order, name, length = _letter(data, nodes, dtype, 0, 3), dtype, 3
    if nodes[_item(nodes, items, dtype, 0), 0] == _DTYPE:
        order = _letter(data, nodes, _item(nodes, items, _item(nodes, items, dtype, 2), 1), 0, 1)
        name, length = _item(nodes, items, _item(nodes, items, dtype, 1), 0), 2
    sort = _letter(data, nodes, name, length - 2, length)
    size = _letter(data, nodes, name, length - 1, length) - _ZERO
    is_float = order == _LITTLE and sort == _F and size in (4, 8)
    return size if is_float or (order == _NO_ORDER and sort == _B and size == 1) else 0


@kernel
def _find_arrays(data: U8, nodes: I32, items: I32, rows: I32, points: bool, layouts: I64) -> bool:
    """A layout is rows, columns, the first byte, and the bytes of a number, a row and a column."""
    for row in range(len(rows)):
        node = int(rows[row])
        if not node:
            continue
        maker = nodes[_item(nodes, items, node, 0), 0] if nodes[node, 0] == _CALL else _NONE
        parts = _item(nodes, items, node, 2 if maker == _RECONSTRUCT else 1)
        if maker == _RECONSTRUCT and nodes[parts, 2] == 5:
            places, by_column = (1, 2, 4), nodes[_item(nodes, items, parts, 3), 0] != _FALSE
        elif maker == _FROM_BUFFER and nodes[parts, 2] == 4:
            places = (2, 1, 0)
            by_column = _letter(data, nodes, _item(nodes, items, parts, 3), 0, 1) != _C
        elif maker == _NDARRAY and nodes[parts, 2] == 3:
            places, by_column = (0, 1, 2), False
        else:
            return False
        shape, raw = _item(nodes, items, parts, places[0]), _item(nodes, items, parts, places[2])
        size = _item_size(data, nodes, items, _item(nodes, items, parts, places[1]))
        if nodes[shape, 0] != _TUPLE or not 1 <= nodes[shape, 2] <= 2 or nodes[raw, 0] != _BYTES:
            return False
        height, width = 1, 1
        for axis in range(nodes[shape, 2]):
            side = _item(nodes, items, shape, axis)
            length = _integer(data, nodes, side) if nodes[side, 0] == _INT else -1
            if not 0 <= length < 1 << 28:
                return False
            is_width = axis == 1 or (points and nodes[shape, 2] == 1)
            height, width = (height, length) if is_width else (length, width)
        if not size or height * width * size != nodes[raw, 2]:
            return False
        layout = layouts[row]
        layout[0], layout[1], layout[2], layout[3] = (
            height * (width > 0),
            width,
            nodes[raw, 1],
            size,
        )
        layout[4], layout[5] = (size, size * height) if by_column else (size * width, size)
    return True


@inlined
def _copy(source: Array, start: int, step: int, out: F64) -> None:
    for row in range(len(out)):  # An unsigned index is not tested for its sign.
        out[row] = source[np.uint64(start + row * step)]


@kernel
def _fill(
    data: U8, singles: F32, doubles: F64, layouts: I64, first: int, chosen: Mask, out: F64
) -> bool:
    top, passed = 0, 0
    for layout in layouts:
        height, size, step = layout[0], layout[3], layout[4]
        if 0 < len(chosen) < passed + height:
            return False
        row = 0
        while row < height:  # A run of chosen rows at a time.
            end = row if len(chosen) else height
            while end < height and chosen[passed + end]:
                end += 1
            if top + end - row > len(out):
                return False
            for column in range(min(layout[1] - first, out.shape[1]) if end > row else 0):
                start = layout[2] + (first + column) * layout[5] + row * step
                own = out[top : top + end - row, column]
                if size == 8:
                    _copy(doubles, start, step, own)
                elif size == 4:
                    _copy(singles, start, step, own)
                else:
                    _copy(data, start, step, own)
            top, row = top + end - row, end + 1
            while row < height and not chosen[passed + row]:
                row += 1
        passed += height
    return True
