"""What a model's test loop saved: `torch.save` files, and plain pickles that hold tensors.

Neither torch nor anything else that the file names is imported, and a tensor is decoded only when
it is asked for, on whichever device it was.
"""

from __future__ import annotations

import contextlib
import io
import math
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from roadtest.base.arrays import Array
from roadtest.base.collector import uncollected
from roadtest.base.errors import InputError
from roadtest.base.files import read_head, reading
from roadtest.formats import pickles

MOST_BYTES = 16 << 30  # Packed or unpacked. UniAD saves its tracks and forecasts beside its plans.
_MOST_DEPTH, _MOST_LISTED = 8, 100_000  # A tiny pickle can hold one list many times, or in itself.
_ZIP = b"PK\x03\x04"
_OLD_LAYOUT = 0x1950A86A20F9469CFC6C  # The first pickle of a file from before torch 1.6.
_BRAIN_FLOAT = "<u2"  # The upper half of a float32.
_STORAGES = {
    "Double": "<f8",
    "Float": "<f4",
    "Half": "<f2",
    "BFloat16": _BRAIN_FLOAT,
    "Bool": "?",
    "Long": "<i8",
    "Int": "<i4",
    "Short": "<i2",
    "Char": "i1",
    "Byte": "u1",
}
# Whose objects lie beside the results: boxes, configurations, containers.
_PACKAGES = {
    *("torch", "numpy", "mmcv", "mmengine", "mmdet", "mmdet3d", "projects", "plugin"),
    *("nuscenes", "pyquaternion", "shapely"),
}
_PLAIN = {
    f"{module}.{name}"
    for module in ("builtins", "__builtin__")
    for name in (
        *("set", "frozenset", "slice", "range", "xrange", "bytearray"),
        *("list", "dict", "int", "long", "float"),  # A defaultdict names its factory.
    )
}
_Storages = Callable[[Any], bytes]  # From a storage's key to its content.


class _Tensor(pickles.Holder):
    pass


class _Parameter(pickles.Holder):
    pass


class _Embedded(pickles.Holder):
    """A storage in a plain pickle: the bytes of a whole file in the old layout."""


class _NoBytes(pickles.Holder):
    def __new__(cls) -> Any:
        return b""


class _Other(pickles.Holder):
    """An object of no interest, which takes whatever a pickle puts into it."""

    def _drop(self, *values: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        pass

    __setitem__ = append = extend = _drop


_STAND_INS: dict[str, Any] = {
    "torch._utils._rebuild_tensor": _Tensor,
    "torch._utils._rebuild_tensor_v2": _Tensor,
    "torch._utils._rebuild_parameter": _Parameter,
    "torch.storage._load_from_bytes": _Embedded,
    "__builtin__.bytes": _NoBytes,  # An empty array's, in protocol 2.
    **{
        f"{module}.{name}Storage": dtype
        for module in ("torch", "torch.cuda")
        for name, dtype in _STORAGES.items()
    },
}


def _stand_in(name: str) -> Any:
    allowed = name in _PLAIN or name.partition(".")[0] in _PACKAGES
    return _STAND_INS.get(name, _Other if allowed else None)


@dataclass(frozen=True)
class Saved:
    path: Path
    content: Any  # Dicts, lists, text and numbers as they were; the rest as inert holders.
    _storages: _Storages

    def array(self, value: Any, depth: int = 0) -> Array:
        """The numbers of a tensor, an array, a scalar, or nested lists of those. Maybe read-only.

        Anything else raises one of `pickles.MISMATCHES`.
        """
        if depth > _MOST_DEPTH:
            raise ValueError(f"lists nested over {_MOST_DEPTH} levels deep")
        if isinstance(value, _Parameter):
            return self.array(value.arguments[0], depth + 1)
        if isinstance(value, _Tensor):
            return self._tensor(*value.arguments[:4])
        if isinstance(value, (list, tuple)):
            return self._stacked(value, depth + 1)
        if isinstance(value, pickles.Holder):
            return pickles.array_of(value)
        return np.array(pickles.number_of(value))

    def _stacked(self, items: Sequence[Any], depth: int) -> Array:
        arrays, size = [], 0
        for item in items:
            arrays.append(self.array(item, depth))
            size += math.prod(side or 1 for side in arrays[-1].shape)
            if size > _MOST_LISTED:
                raise ValueError(f"lists of over {_MOST_LISTED:,} numbers")
        return np.array(arrays, np.float64)

    def _tensor(self, storage: Any, offset: int, shape: Any, strides: Any) -> Array:
        storages = self._storages
        if isinstance(storage, _Embedded):
            file = io.BytesIO(pickles.bytes_of(storage.arguments[0]))
            with pickles.expecting_whole(self.path):
                storage, storages = _plain_or_old(file, self.path)
        _, dtype, key, *_ = storage.arguments
        if dtype not in _STORAGES.values():
            raise TypeError("a tensor of neither whole nor real numbers")
        width, raw = np.dtype(dtype).itemsize, storages(key)
        if math.prod(shape) * width > max(len(raw), 1 << 20):
            raise ValueError("a tensor far larger than its storage")
        if not math.prod(shape):
            return np.empty(shape, np.float32 if dtype == _BRAIN_FLOAT else dtype)
        # NumPy's own check passes any tensor on an empty storage, and strides that overflow.
        last = offset + sum((side - 1) * stride for side, stride in zip(shape, strides))
        if min([offset, *strides]) < 0 or (last + 1) * width > len(raw):
            raise ValueError("a tensor that reaches outside its storage")
        values: Array = np.ndarray(shape, dtype, raw, offset * width, [s * width for s in strides])
        if dtype == _BRAIN_FLOAT:
            return np.asarray(values.astype(np.uint32) << np.uint32(16)).view(np.float32)
        return values


def is_pickle(path: Path) -> bool:
    """Plain or in torch's zip, as opposed to JSON or NumPy's zip."""
    head = read_head(path, 1024)
    return head.startswith(b"\x80") or (head.startswith(_ZIP) and b"/data.pkl" in head)


@contextlib.contextmanager
def saved(path: Path) -> Iterator[Saved]:
    """The file's content. Its tensors can be decoded until the block ends."""
    zipped = read_head(path).startswith(_ZIP)
    with uncollected(), reading(path), path.open("rb") as file:
        _check_size(path, path.stat().st_size)
        with _expecting_whole(path):
            content, storages = _zipped(file, path) if zipped else _plain_or_old(file, path)
        yield Saved(path, content, storages)


def _expecting_whole(path: Path) -> contextlib.AbstractContextManager[None]:
    return pickles.expecting_whole(path, zipfile.BadZipFile, zlib.error, RuntimeError)


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{path}: over the limit of {MOST_BYTES >> 30} GiB. Save only what is to be scored."
        )


def _zipped(file: IO[bytes], path: Path) -> tuple[Any, _Storages]:
    archive = zipfile.ZipFile(file)
    _check_size(path, sum(member.file_size for member in archive.infolist()))
    folder = archive.namelist()[0].partition("/")[0]

    def storage(key: str) -> bytes:
        with _expecting_whole(path):
            return archive.read(f"{folder}/data/{key}")

    index = io.BytesIO(archive.read(f"{folder}/data.pkl"))
    return pickles.unpickle(index, path, _stand_in), storage


def _plain_or_old(file: IO[bytes], path: Path) -> tuple[Any, _Storages]:
    """The old layout is five pickles, then each storage behind its number of elements."""
    ids: list[pickles.Holder] = []
    content = pickles.unpickle(file, path, _stand_in)
    storages: dict[Any, bytes] = {}
    if type(content) is int and content == _OLD_LAYOUT:
        _, _, content, keys = (pickles.unpickle(file, path, _stand_in, ids) for _ in range(4))
        dtypes = {each.arguments[2]: each.arguments[1] for each in ids}
        for key in keys:
            (count,) = struct.unpack("<Q", file.read(8))
            storages[key] = file.read(min(count * np.dtype(dtypes[key]).itemsize, MOST_BYTES))
    return content, storages.__getitem__
