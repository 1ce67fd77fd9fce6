"""How far each opcode of a pickle reaches, for those who walk through one without loading it."""

from __future__ import annotations

import functools
import mmap
import pickle
import pickletools
import re

import numpy as np

from roadtest.base.arrays import I64, U8
from roadtest.kernels.jit import inlined

_COUNT_BYTES = {
    pickletools.TAKEN_FROM_ARGUMENT1: 1,
    pickletools.TAKEN_FROM_ARGUMENT4: 4,
    pickletools.TAKEN_FROM_ARGUMENT4U: 4,
    pickletools.TAKEN_FROM_ARGUMENT8U: 8,
}
_WIDTHS = {ord(one.code): one.arg.n if one.arg else 0 for one in pickletools.opcodes}
_FRAME, _STOP, _LONG_PUT, _PUT = pickle.FRAME + pickle.STOP + pickle.LONG_BINPUT + pickle.PUT
_TWO_LINES = pickle.GLOBAL + pickle.INST
_FREE_MEMOS = 1 << 20


def _extents() -> I64:
    table = np.tile([1 << 40, 0], (256, 1))
    for code, width in _WIDTHS.items():
        if width != pickletools.UP_TO_NEWLINE and code not in (_LONG_PUT, pickle.BINPUT[0]):
            table[code] = _COUNT_BYTES.get(width, width), width < 0
    return table


# The bytes that follow each opcode, and whether they count yet more. Those that protocols 4 and 5
# never write reach beyond any file.
EXTENTS = _extents()


@inlined
def operand(data: U8, at: int, extents: I64) -> tuple[int, int]:
    """Where the value of the opcode at `at` begins and ends. The end may be beyond the data."""
    start, end = at + 1, at + 1 + extents[data[at], 0]
    if extents[data[at], 1] and end <= len(data):
        return end, end + whole_number(data, start, end)
    return start, end


@inlined
def whole_number(data: U8, start: int, end: int) -> int:
    """Without a sign, and at most 2 ** 40."""
    number = 0
    while end > start:
        end -= 1
        number = min(number * 256 + int(data[end]), 1 << 40)
    return number


def check_sizes(data: bytes | mmap.mmap, at: int = 0) -> None:
    """Python's unpickler allocates whatever a length or a memo's number says, before it looks."""
    harmless, start, frame_end = _harmless().match, at, 0
    while True:
        limit = frame_end if at < frame_end else len(data)
        run = harmless(data, at, limit)
        if run and run.end() > at:
            at = run.end()
            if at == limit:
                continue
        code = data[at] if at < limit else -1
        if code == _STOP:
            return
        width, end = _WIDTHS.get(code, limit), at + 1
        if width == pickletools.UP_TO_NEWLINE:
            for _ in range(1 + (code in _TWO_LINES)):
                end = data.find(b"\n", end) + 1 or limit + 1
            number = int(data[at + 1 : min(end, at + 30)]) if code == _PUT else 0
        else:
            end += _COUNT_BYTES.get(width, width)
            number = int.from_bytes(data[at + 1 : min(end, at + 9)], "little")
            end += number if width < 0 else 0
        if code == _FRAME:  # The unpickler would pass over what is left of the one before.
            limit, frame_end = (0 if at < frame_end else limit - number), end + number
        if end > limit:
            raise pickle.UnpicklingError(f"it is cut short or damaged at byte {at:,}")
        if code in (_PUT, _LONG_PUT) and number > max(at - start, _FREE_MEMOS):
            raise pickle.UnpicklingError(f"it numbers an object {number:,} at byte {at:,}")
        at = end


@functools.cache
def _harmless() -> re.Pattern[bytes]:
    """A run of opcodes that allocate little. It walks at C's speed, without numba's start."""

    def any_of(width: int) -> bytes:
        codes = {code for code, own in _WIDTHS.items() if own == width}
        return b"[%b]" % re.escape(bytes(sorted(codes - {_FRAME, _STOP, _LONG_PUT})))

    counted = b"|".join(re.escape(bytes([count])) + b".{%d}" % count for count in range(64))
    with_value = [
        *(any_of(width) + b"." * width for width in (1, 4, 2, 8)),
        any_of(pickletools.TAKEN_FROM_ARGUMENT1) + b"(?:%b)" % counted,
        pickle.BINUNICODE + b"(?=.\0\0\0)(?:%b)..." % counted,
        pickle.LONG_BINPUT + b"..[\0-\x0f]\0",
    ]
    bare = any_of(0) + b"*"
    return re.compile(b"%b(?:(?:%b)%b){0,1000}" % (bare, b"|".join(with_value), bare), re.DOTALL)
