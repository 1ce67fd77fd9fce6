"""TensorFlow's framing of records: a length, its checksum, the content, its checksum."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from pathlib import Path

import google_crc32c

from roadtest.base.errors import InputError
from roadtest.base.files import check_size, reading, refuse_lfs_pointer

MOST_BYTES = 1 << 28  # Of one record.
_HEAD = struct.Struct("<Q4s")


def framed(content: bytes) -> bytes:
    length = struct.pack("<Q", len(content))
    return b"".join([length, _checksum(length), content, _checksum(content)])


def records(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each record, after the words that name it in a message."""
    with reading(path), path.open("rb") as file:
        number = 0
        while head := file.read(_HEAD.size):
            number += 1
            where = f"{path}: record {number}"
            if len(head) < _HEAD.size:
                raise InputError(f"{where} is cut off. Download or copy the file again.")
            length, check = _HEAD.unpack(head)
            if check != _checksum(head[:8]):
                refuse_lfs_pointer(path, head)
                if head.startswith(b"\x1f\x8b"):
                    raise InputError(f"{path}: this is compressed. Unpack it with gunzip.")
                raise InputError(f"{where} is damaged, or this is no TFRecord. Download it again.")
            check_size(where, length, MOST_BYTES)
            content, check = file.read(length), file.read(4)
            if len(check) < 4:
                raise InputError(f"{where} is cut off. Download or copy the file again.")
            if check != _checksum(content):
                raise InputError(f"{where} fails its checksum. Download or copy the file again.")
            yield where, content
    if not number:
        raise InputError(f"{path}: this file is empty. Download or copy it again.")


def _checksum(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
