"""Emptying long lists in a pickle before it is loaded.

Four fifths of the objects in a NAVSIM 2 cache repeat what the rest already says, and building and
freeing them would take longer than all else. This only cuts: what is left still goes through the
allow-listing unpickler, and so does every class that the emptied lists name.
"""

from __future__ import annotations

import pickle
import pickletools
from collections.abc import Iterable

import numpy as np

from roadtest.base.arrays import I64, U8, Mask
from roadtest.formats.pickle_opcodes import EXTENTS, operand, whole_number
from roadtest.kernels.jit import inlined, kernel

_MARK, _MEMOIZE, _GLOBAL, _FRAME, _NONE, _POP_MARK, _APPENDS = (
    pickle.MARK
    + pickle.MEMOIZE
    + pickle.STACK_GLOBAL
    + pickle.FRAME
    + pickle.NONE
    + pickle.POP_MARK
    + pickle.APPENDS
)
_OTHER, _TEXT, _GET, _TAKES_MARK = range(4)
_HEAD = 11  # The protocol, and one frame's opcode and length.


def _kinds() -> I64:
    table = np.full(256, _OTHER)
    for opcode in pickletools.opcodes:
        kind = _TEXT if "UNICODE" in opcode.name else _GET if "GET" in opcode.name else _OTHER
        takes_mark = pickletools.markobject in opcode.stack_before
        table[ord(opcode.code)] = _TAKES_MARK if takes_mark else kind
    return table


_KINDS = _kinds()


def without_lists(data: bytes, attributes: Iterable[str]) -> bytes:
    """Without the first 1,000 items of these lists; unchanged if anything else uses them."""
    opening = pickle.MEMOIZE + pickle.EMPTY_LIST + pickle.MEMOIZE + pickle.MARK
    keys = [pickle.SHORT_BINUNICODE + bytes([len(a)]) + a.encode() + opening for a in attributes]
    marks = sorted(at + len(key) - 1 for key in keys if (at := data.find(key)) >= 0)
    if not marks or not data.startswith(pickle.PROTO):
        return data
    thinned, kept = np.empty(len(data) + _HEAD, np.uint8), np.empty(len(data), np.bool_)
    end = _thin(
        np.frombuffer(data, np.uint8), np.array([*marks, len(data)]), EXTENTS, _KINDS, kept, thinned
    )
    if end < 0:
        return data
    return data[:2] + pickle.FRAME + (end - _HEAD).to_bytes(8, "little") + thinned[_HEAD:end].data


@inlined
def _append(data: U8, start: int, end: int, thinned: U8, used: int) -> int:
    for at in range(min(end - start, len(thinned) - used)):
        thinned[used + at] = data[start + at]
    return used + end - start


@kernel
def _thin(data: U8, marks: I64, extents: I64, kinds: I64, kept: Mask, thinned: U8) -> int:
    """In an emptied list only text and classes are made. Each object keeps its memo number."""
    at, used, memos, upcoming = 2, _HEAD, 0, 0
    depth = 0  # Of marks, within a list that is being emptied.
    shared, before, last = False, (0, 0), (0, 0)
    while at < len(data):
        code = data[at]
        kind, (value, end) = kinds[code], operand(data, at, extents)
        if end > len(data) or used + 2 > len(thinned):
            return -1
        if kind == _GET and not depth:
            number = whole_number(data, value, end)
            if number >= memos or not kept[number]:
                return -1
        if code == _MEMOIZE:
            kept[memos], thinned[used] = shared or not depth, code
            memos, used = memos + 1, used + 1
        elif code != _FRAME:
            shared = kind == _TEXT or code == _GLOBAL
            if depth and code == _GLOBAL:  # Its module and name may be references, which were cut.
                for start, stop in (before, last):
                    used = _append(data, start, stop, thinned, used)
            if shared or not depth:
                used = _append(data, at, end, thinned, used)
            before, last = last, (at, end)
            if depth:
                depth += (code == _MARK) - (kind == _TAKES_MARK)
                if not depth:
                    if code != _APPENDS:
                        return -1
                    thinned[used], used = _POP_MARK, used + 1
            elif code == _MARK:
                while marks[upcoming] < at:
                    upcoming += 1
                if marks[upcoming] == at:
                    thinned[used], used, depth = _NONE, used + 1, 1
        at = end
    return used if used <= len(thinned) else -1
