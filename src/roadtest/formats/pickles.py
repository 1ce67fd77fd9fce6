"""Pickles, read and written without any of the classes that they name.

Reading imports nothing and calls nothing that a file names: each allowed name stands for an inert
holder of its arguments and state. That goes for NumPy's names too, which `array_of` and `number_of`
interpret afterwards, the same under every version of NumPy.
"""

from __future__ import annotations

import contextlib
import functools
import io
import lzma
import mmap
import pickle
import struct
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np

from roadtest.base.arrays import Array, with_sound_text
from roadtest.base.collector import uncollected
from roadtest.base.errors import InputError, shortened
from roadtest.base.files import reading, refuse_lfs_pointer
from roadtest.formats.pickle_opcodes import check_sizes

T = TypeVar("T")
Names = Callable[[str], Any]  # The stand-in for a name, or None if it is not allowed.

MOST_BYTES = 1 << 30  # Packed or unpacked.
_XZ = b"\xfd7zXZ\0"
# What goes wrong when a pickle holds something other than what its reader expects.
MISMATCHES = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, struct.error)


class _Sealed(type):
    def __setattr__(cls, name: str, value: object) -> None:
        raise pickle.UnpicklingError("it tries to change a class")


class Holder(metaclass=_Sealed):
    """An object's attributes, or the `arguments` of a call."""

    __slots__ = ("__dict__", "arguments")

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        # Taking the dict over is quicker than pickle's copying it. Slots come second in a pair.
        self.__dict__ = state[1] if type(state) is tuple else state


class _Stateful(Holder):
    def __setstate__(self, state: Any) -> None:
        self.state = state


class _Array(_Stateful):
    pass


class _Buffer(Holder):
    pass


class _Encoded(Holder):
    pass


class _DefaultDict(dict[Any, Any], metaclass=_Sealed):
    def __init__(self, *factory: Any) -> None:
        pass


class _HasTextError(Exception):
    """The pickle has NumPy strings, which may be keys, and so must be read as strings at once."""


class _NumberType(_Stateful):
    def __init__(self, code: str, *arguments: Any) -> None:
        if code[:1] == "U":
            raise _HasTextError
        super().__init__(code, *arguments)


class _Scalar(Holder):
    def __new__(cls, dtype: Any, raw: Any) -> Any:
        if dtype.arguments[0][:1] in "iu":
            return _flat(bytes_of(raw), dtype).item()
        if dtype.arguments[0][:1] != "U":
            return slice(dtype, raw)
        return bytes_of(raw).decode("utf-32-be" if dtype.state[1] == ">" else "utf-32-le")


# A metric cache has 15,000 scalars, and `slice` is the quickest built-in holder of two arguments.
_STAND_INS: dict[str, Any] = {
    "numpy.dtype": _NumberType,
    "numpy.ndarray": _Array,
    "_codecs.encode": _Encoded,  # Bytes, in protocol 2.
    "collections.OrderedDict": dict,
    "collections.defaultdict": _DefaultDict,
    **{
        f"numpy.{core}.{name}": stand_in
        for core in ("core", "_core")
        for name, stand_in in {
            "multiarray._reconstruct": _Array,
            "multiarray.scalar": slice,
            "numeric._frombuffer": _Buffer,
        }.items()
    },
}
ALWAYS_ALLOWED = tuple(_STAND_INS)
_STAND_INS_WITH_TEXT = {
    name: {slice: _Scalar, _NumberType: _Stateful}.get(stand_in, stand_in)
    for name, stand_in in _STAND_INS.items()
}


class _Unpickler(pickle.Unpickler):
    def __init__(
        self, file: IO[bytes], path: Path, names: Names, ids: list[Holder], *, text: bool
    ) -> None:
        super().__init__(file)
        self._path, self._names, self._ids = path, names, ids
        self._stand_ins = _STAND_INS_WITH_TEXT if text else _STAND_INS

    def find_class(self, module: str, name: str) -> Any:
        named = f"{module}.{name}"
        stand_in = self._stand_ins.get(named) or self._names(named)
        if stand_in is None:
            raise InputError(
                f"{self._path}: refused, because it names {shortened(named)!r}, which no file of "
                "this kind needs. Nothing in it was run. Save it again with only the official "
                "classes, NumPy arrays and plain Python values."
            )
        return stand_in

    def persistent_load(self, pid: Any) -> Holder:
        self._ids.append(Holder(*pid))
        return self._ids[-1]


def unpickle(file: IO[bytes], path: Path, names: Names, ids: list[Holder] | None = None) -> Any:
    """The next pickle in a file. What it keeps outside itself is a `Holder`, also put in `ids`."""
    if isinstance(file, io.BytesIO):
        check_sizes(file.getvalue(), file.tell())
    else:
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            check_sizes(data, file.tell())
    return _unpickled(file, path, names, [] if ids is None else ids)


def _unpickled(file: IO[bytes], path: Path, names: Names, ids: list[Holder]) -> Any:
    start = file.tell()
    # Before Python 3.12 a slice is no key, so NumPy's integers as keys raise a `TypeError`.
    with contextlib.suppress(_HasTextError, TypeError):
        return _Unpickler(file, path, names, ids, text=False).load()
    file.seek(start)
    return _Unpickler(file, path, names, ids, text=True).load()


@contextlib.contextmanager
def expecting_whole(path: Path, *also: type[Exception]) -> Iterator[None]:
    damage: tuple[type[Exception], ...]
    damage = (pickle.UnpicklingError, lzma.LZMAError, EOFError, MemoryError, *MISMATCHES, *also)
    try:
        yield
    except InputError:
        raise
    except damage as error:
        raise InputError(
            f"{path}: this is not a whole pickle ({shortened(str(error) or repr(error))}). "
            "Copy or write it again."
        ) from None


def load(
    path: Path, allowed: Collection[str], convert: Callable[[Any], T], unused: Collection[str] = ()
) -> T:
    """Convert a plain or xz-compressed pickle, in which each allowed name gives a `Holder`.

    The lists under `unused` attributes may come back with fewer items.
    """
    with uncollected():
        return convert(_content(path, allowed, unused))


def _content(path: Path, allowed: Collection[str], unused: Collection[str]) -> Any:
    with expecting_whole(path):
        data, names = unpacked(path), dict.fromkeys(allowed, Holder).get
        if unused:  # Its kernel starts numba.
            from roadtest.formats.pickle_thinning import without_lists

            if (thinned := without_lists(data, unused)) is not data:  # Its sizes are sound.
                return _unpickled(io.BytesIO(thinned), path, names, [])
        return unpickle(io.BytesIO(data), path, names)


def unpacked(path: Path) -> bytes:
    with reading(path):
        too_large = path.stat().st_size > MOST_BYTES
        data = b"" if too_large else path.read_bytes()
    refuse_lfs_pointer(path, data)
    if data.startswith(_XZ):
        unpacker = lzma.LZMADecompressor()
        data = unpacker.decompress(data, MOST_BYTES + 1)
        if not unpacker.eof and len(data) <= MOST_BYTES:
            raise EOFError("it is cut short")
    if too_large or len(data) > MOST_BYTES:
        raise InputError(f"{path}: over the limit of {MOST_BYTES >> 20} MiB. Is it the right file?")
    return data


def bytes_of(value: Any) -> bytes:
    if type(value) is bytes:
        return value
    raw = value.arguments[0].encode("latin1") if isinstance(value, _Encoded) else value
    if not isinstance(raw, (bytes, bytearray)):
        raw = memoryview(raw).tobytes()
    return bytes(raw)


def _flat(raw: Any, dtype: Any) -> Array:
    name = dtype if isinstance(dtype, str) else dtype.state[1] + dtype.arguments[0]
    return with_sound_text(np.frombuffer(raw, _dtype_named(name)))


@functools.lru_cache(64)
def _dtype_named(name: str) -> np.dtype[Any]:
    dtype = np.dtype(name)
    if dtype.kind not in "biufU":
        raise TypeError(f"an array of {dtype} where numbers should be")
    return dtype


def number_of(value: Any) -> Any:
    """A Python number or string, from one of Python's or NumPy's."""
    if type(value) is slice:
        if type(value.stop) is bytes and value.start.arguments[0] == "f8":  # Nearly all are.
            return struct.unpack(value.start.state[1] + "d", value.stop)[0]
        return _flat(bytes_of(value.stop), value.start).item()
    if not isinstance(value, (int, float, str)):
        raise TypeError(f"{type(value).__name__} where a number or a name should be")
    return value


def array_of(value: Any, fetch: Callable[[Any], Any] = lambda raw: raw) -> Array:
    """An array of numbers, from an array or from a list of rows.

    `fetch` gives the bytes of an array that were set aside before unpickling.
    """
    if isinstance(value, (list, tuple)):
        return np.array([[number_of(item) for item in row] for row in value], np.float64)
    if isinstance(value, _Buffer):
        raw, dtype, shape, order, *axes = value.arguments
        if axes:  # NumPy 2.3 and later keep any order of axes.
            return _flat(fetch(raw), dtype).reshape(shape).transpose(axes[0])
    elif hasattr(value, "state"):
        _, shape, dtype, by_column, raw = value.state
        order = "F" if by_column else "C"
    elif isinstance(value, _Array):
        (shape, dtype, raw), order = value.arguments, "C"
    else:
        raise TypeError(f"{type(value).__name__} where an array should be")
    return _flat(bytes_of(fetch(raw)), dtype).reshape(shape, order=order)


def stacked(values: Sequence[Any], most_bytes: int = MOST_BYTES) -> Array | None:
    """Arrays as one, without making each, if all were pickled alike."""
    try:
        _, shapes, dtypes, by_column, raws = zip(*[value.state for value in values])
        if any(by_column) or len({*zip(shapes, dtypes, map(len, raws))}) > 1:
            return None
        if len(raws) * len(raws[0]) > most_bytes:
            return None
        return _flat(b"".join(raws), dtypes[0]).reshape(len(raws), *shapes[0])
    except MISMATCHES:
        return None


def items_of(value: Any) -> list[Any]:
    """The items of a list, or of an array of objects."""
    return list(value.state[-1] if isinstance(value, _Array) else value)


@dataclass(frozen=True)
class Instance:
    """To write: an object of the named class, with these attributes."""

    name: str
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Call:
    """To write: the result of calling the named class or function."""

    name: str
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Pickled:
    """To write: what `pickled` made, which can stand anywhere in any number of pickles."""

    opcodes: bytes


def pickled(value: Any) -> Pickled:
    """Plain values and arrays, at the speed of Python's own pickler."""
    buffer = io.BytesIO()
    pickler = pickle.Pickler(buffer, 5)
    pickler.fast = True  # Without a memo, whose numbers would depend on what comes before.
    pickler.dispatch_table = {np.ndarray: _reduced}
    pickler.dump(value)
    # The last frame counts the STOP, so something harmless takes its place.
    return Pickled(buffer.getvalue()[2:-1] + pickle.MEMOIZE)


def _reduced(array: Array) -> tuple[Any, tuple[Any, ...]]:
    """NumPy's own way to pickle one names a module that NumPy 1 lacks."""
    return np.ndarray, (array.shape, array.dtype.str, bytearray(array.tobytes()))


def dump(value: Any, file: IO[bytes]) -> None:
    """Write a pickle that any NumPy can load. An iterator of pairs is streamed, as a dict."""
    file.write(pickle.PROTO + b"\x05")
    file.writelines(_opcodes(value))
    file.write(pickle.STOP)


def _opcodes(value: Any) -> Iterator[bytes]:
    if isinstance(value, np.ndarray):
        value = Call("numpy.ndarray", _reduced(value)[1])
    if isinstance(value, (Call, Instance)):
        module, _, name = value.name.rpartition(".")
        yield pickle.GLOBAL + f"{module}\n{name}\n".encode()
    if isinstance(value, Pickled):
        yield value.opcodes
    elif isinstance(value, Call):
        yield from _sequence(value.arguments, pickle.TUPLE + pickle.REDUCE)
    elif isinstance(value, Instance):
        yield pickle.EMPTY_TUPLE + pickle.NEWOBJ
        yield from _opcodes(value.attributes)
        yield pickle.BUILD
    elif isinstance(value, (dict, Iterator)):
        yield pickle.EMPTY_DICT
        for key, item in value.items() if isinstance(value, dict) else value:
            yield from _opcodes(key)
            yield from _opcodes(item)
            yield pickle.SETITEM
    elif isinstance(value, (list, tuple)):
        yield from _sequence(value, pickle.LIST if isinstance(value, list) else pickle.TUPLE)
    elif isinstance(value, (str, bytes, bytearray)):
        raw = value.encode() if isinstance(value, str) else bytes(value)
        code = pickle.BINUNICODE8 if isinstance(value, str) else pickle.BINBYTES8
        yield (pickle.BYTEARRAY8 if type(value) is bytearray else code) + struct.pack(
            "<Q", len(raw)
        )
        yield raw
    elif value is None or type(value) in (bool, int, float):
        yield pickle.dumps(value, 2)[2:-1]
    else:
        raise TypeError(f"cannot pickle {type(value).__name__}")


def _sequence(items: Iterable[Any], end: bytes) -> Iterator[bytes]:
    yield pickle.MARK
    for item in items:
        yield from _opcodes(item)
    yield end
