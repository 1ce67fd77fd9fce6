"""NumPy's files, without their pickles."""

from __future__ import annotations

import contextlib
import functools
import io
import math
import struct
import threading
import zipfile
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO, cast

import deflate
import numpy as np

from roadtest.base.arrays import Array, with_sound_text
from roadtest.base.errors import InputError, shortened
from roadtest.base.files import check_size, reading

MOST_BYTES = 1 << 30
_REMEDY = "Unpack it or save it again, with numbers or strings and not dtype=object."
_NAME_AND_EXTRA_SIZES = struct.Struct("<26xHH")  # What comes before a member of a zip file.
DAMAGE = (
    *(ValueError, EOFError, MemoryError, OverflowError, RuntimeError, struct.error),
    *(SyntaxError, TokenError, TypeError),  # NumPy parses a header as Python.
)


def read_npy(path: Path, most_bytes: int = MOST_BYTES) -> Array:
    with _loading(path, ".npy", _REMEDY), path.open("rb") as file:
        check_size(path, size := path.stat().st_size, most_bytes)
        content = bytearray(size)
        del content[file.readinto(content) :]
        return _array(content)


def read_npz(
    path: Path,
    remedy: str = _REMEDY,
    *,
    names: Collection[str] | None = None,
    most_bytes: int = MOST_BYTES,
    content: bytearray | None = None,
) -> dict[str, Array]:
    """The arrays, or those of `names` that are there, unless they unpack to over `most_bytes`.

    The arrays are writable. If the file's `content` is given, `path` only names it.
    """
    with (
        _loading(path, ".npz", remedy),
        path.open("rb") if content is None else io.BytesIO(content) as file,
        zipfile.ZipFile(file) as archive,
    ):
        members = {
            member.filename[:-4]: member
            for member in archive.infolist()
            if member.filename.endswith(".npy") and (names is None or member.filename[:-4] in names)
        }
        sizes = (max(member.file_size, member.compress_size) for member in members.values())
        check_size(path, sum(sizes), most_bytes)
        return {name: _array(_unpacked(archive, file, member)) for name, member in members.items()}


@contextlib.contextmanager
def npz_readers(path: Path, most_bytes: int) -> Iterator[dict[str, Callable[[], Array]]]:
    """For a file that need not fit in memory: a function for each array, for any thread."""
    lock = threading.Lock()

    def read(member: zipfile.ZipInfo) -> Array:
        check_size(path, max(member.file_size, member.compress_size), most_bytes)
        with _loading(path, ".npz", _REMEDY), lock:
            return _array(_unpacked(archive, file, member))

    with contextlib.ExitStack() as stack:
        with _loading(path, ".npz", _REMEDY):
            file = stack.enter_context(path.open("rb"))
            archive = stack.enter_context(zipfile.ZipFile(file))
        members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        yield {member.filename[:-4]: functools.partial(read, member) for member in members}


def zip_readers(path: Path, most_bytes: int) -> dict[str, Callable[[], bytearray]]:
    """A function for each file in a zip, for any thread. The zip is open while they live."""
    lock, remedy = threading.Lock(), "Pack it again, or give the unpacked folder."
    with _loading(path, ".zip", remedy):
        archive = zipfile.ZipFile(path)

    def read(member: zipfile.ZipInfo) -> bytearray:
        check_size(path, max(member.file_size, member.compress_size), most_bytes)
        with _loading(path, ".zip", remedy), lock:
            return _unpacked(archive, cast(BinaryIO, archive.fp), member)

    return {member.filename: functools.partial(read, member) for member in archive.infolist()}


def npz_bytes(**arrays: Array) -> bytes:
    """What `numpy.savez_compressed` writes, but packed in a fraction of the time and undated."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, array in arrays.items():
            plain = io.BytesIO()
            np.lib.format.write_array(plain, array, allow_pickle=False)
            member = zipfile.ZipInfo(f"{name}.npy")
            archive.writestr(member, plain.getbuffer(), zipfile.ZIP_DEFLATED, compresslevel=1)
    return packed.getvalue()


def _unpacked(archive: zipfile.ZipFile, file: BinaryIO, member: zipfile.ZipInfo) -> bytearray:
    """libdeflate unpacks a grid of labels ten times as fast as the zlib behind `zipfile`."""
    if member.compress_type != zipfile.ZIP_DEFLATED:
        return bytearray(archive.read(member))
    file.seek(member.header_offset)
    file.seek(sum(_NAME_AND_EXTRA_SIZES.unpack(file.read(_NAME_AND_EXTRA_SIZES.size))), io.SEEK_CUR)
    content: bytearray = deflate.deflate_decompress(
        file.read(member.compress_size), member.file_size
    )
    if deflate.crc32(content) != member.CRC:
        raise ValueError(f"the checksum of {member.filename} is wrong")
    return content


def _array(npy: bytearray) -> Array:
    start = 10 + int.from_bytes(npy[8:10], "little")
    if npy[:8] != np.lib.format.magic(1, 0):
        return with_sound_text(np.lib.format.read_array(io.BytesIO(npy), allow_pickle=False))
    shape, fortran, dtype = _header(bytes(npy[8:start]))
    values = with_sound_text(np.frombuffer(npy, dtype, math.prod(shape), start))
    return values.reshape(shape, order="F" if fortran else "C")


@functools.lru_cache(256)
def _header(text: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Parsing one takes as long as unpacking a frame, and frames share their headers."""
    return np.lib.format.read_array_header_1_0(io.BytesIO(text))


@contextlib.contextmanager
def _loading(path: Path, kind: str, remedy: str) -> Iterator[None]:
    try:
        with reading(path):
            yield
    except InputError:
        raise
    except (*DAMAGE, zipfile.BadZipFile, deflate.DeflateError) as error:
        what = f"{kind} file" + " of plain arrays" * (kind != ".zip")
        raise InputError(
            f"{path}: this is not a whole {what} ({shortened(str(error))}). {remedy}"
        ) from None
