"""3D boxes as columns: truth and predictions alike."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from roadtest.base.arrays import (
    F64,
    I32,
    I64,
    Array,
    as_array,
    coded,
    group_of_rows,
    positions_in,
    rows_of_groups,
    starts_of,
)
from roadtest.base.errors import InputError, shortened
from roadtest.geometry.rotations import quaternion_from_yaw

# Each per-box column, with its type and the shape of one entry.
_COLUMNS: dict[str, tuple[type, tuple[int, ...]]] = {
    "center_m": (np.float64, (3,)),
    "size_lwh_m": (np.float64, (3,)),
    "rotation_wxyz": (np.float64, (4,)),
    "velocity_mps": (np.float64, (2,)),
    "score": (np.float64, ()),
    "label": (np.int32, ()),
    "attribute": (np.int32, ()),
    "num_points": (np.int32, ()),
    "track": (np.int32, ()),
}


@dataclass(frozen=True, eq=False, repr=False)
class Boxes:
    """N boxes in S samples (right-handed, z up), in file order within each sample."""

    samples: tuple[str, ...]
    sample_start: I64  # (S + 1,) sample s owns rows sample_start[s]:sample_start[s + 1]
    center_m: F64  # (N, 3) geometric centre
    size_lwh_m: F64  # (N, 3) length first, although nuScenes files put width first
    rotation_wxyz: F64  # (N, 4) as given: not always of length 1
    velocity_mps: F64  # (N, 2) NaN where unknown
    score: F64  # (N,) NaN for truth
    label: I32  # (N,) into `classes`
    attribute: I32  # (N,) into `attributes`
    num_points: I32  # (N,) lidar and radar points inside, -1 where unknown
    classes: tuple[str, ...]
    attributes: tuple[str, ...]  # "" stands for none
    track: I32 = field(
        default_factory=lambda: np.empty(0, np.int32)
    )  # (N,) into `track_ids`, or -1
    track_ids: tuple[Hashable, ...] = ()  # They are compared within a scene only.

    def __post_init__(self) -> None:
        if not self.track_ids and len(self.track) != len(self):
            object.__setattr__(self, "track", np.full(len(self), -1, np.int32))

    def __len__(self) -> int:
        return len(self.label)

    def __repr__(self) -> str:
        return f"<Boxes: {len(self):,} in {len(self.samples):,} samples>"

    @cached_property
    def sample(self) -> I32:
        """(N,) into `samples`."""
        return group_of_rows(self.sample_start)

    def locate(self, row: int) -> tuple[str, int]:
        """A row's sample, and its place among that sample's boxes."""
        sample = int(np.searchsorted(self.sample_start, row, side="right")) - 1
        return self.samples[sample], int(row - self.sample_start[sample])

    def take(self, rows: I64, samples: Sequence[str], sample_start: I64) -> Boxes:
        columns = {name: getattr(self, name).take(rows, axis=0) for name in _COLUMNS}
        return replace(self, samples=tuple(samples), sample_start=sample_start, **columns)

    def subset(self, rows: I64) -> Boxes:
        """These rows, which ascend, in the same samples."""
        return self.take(rows, self.samples, np.searchsorted(rows, self.sample_start))

    def rows_of(self, samples: Sequence[str]) -> tuple[I64, I64]:
        """Rows and offsets of `samples`. An absent one is empty; of a repeated one, the last."""
        return rows_of_groups(self.sample_start, positions_in(self.samples, samples))

    def select(self, samples: Sequence[str]) -> Boxes:
        """The boxes of `samples`, in that order."""
        if tuple(samples) == self.samples:
            return self
        rows, start = self.rows_of(samples)
        return self.take(rows, samples, start)

    def recoded(self, classes: Sequence[str], attributes: Sequence[str]) -> Boxes:
        """The same boxes, with these names first in each list of names."""
        class_codes = {name: code for code, name in enumerate(dict.fromkeys(classes))}
        attribute_codes = {name: code for code, name in enumerate(dict.fromkeys(attributes))}
        label = _recode(self.label, self.classes, class_codes)
        attribute = _recode(self.attribute, self.attributes, attribute_codes)
        return replace(
            self,
            label=label,
            attribute=attribute,
            classes=tuple(class_codes),
            attributes=tuple(attribute_codes),
        )

    @staticmethod
    def concatenate(parts: Iterable[Boxes]) -> Boxes:
        """The boxes of all parts. A sample that several have gets the boxes of each, in turn."""
        builder = BoxesBuilder()
        for part in parts:
            builder.append(part)
        boxes = builder.build()
        return _joined(boxes, boxes.samples, boxes.sample_start)

    @staticmethod
    def from_arrays(
        sample: str | int | ArrayLike,
        *,
        center_m: ArrayLike,
        size_lwh_m: ArrayLike,
        label: ArrayLike,
        yaw_rad: ArrayLike | None = None,
        rotation_wxyz: ArrayLike | None = None,
        score: ArrayLike | None = None,
        velocity_mps: ArrayLike | None = None,
        attribute: ArrayLike | None = None,
        num_points: ArrayLike | None = None,
        track_id: ArrayLike | None = None,
        classes: Sequence[str] | None = None,
        attributes: Sequence[str] | None = None,
    ) -> Boxes:
        """Copy N boxes from lists, arrays or tensors.

        `sample` is one id for them all, or one per box. `label` and `attribute` are names, or
        numbers into `classes` and `attributes`. Give either `yaw_rad` or `rotation_wxyz`.
        A `track_id` is text or a number.
        """
        label_codes, classes = _names("label", label, classes)
        count = len(label_codes)
        if (yaw_rad is None) == (rotation_wxyz is None):
            raise InputError("Give either yaw_rad or rotation_wxyz.")
        if attribute is None:
            attribute_codes, attributes = np.zeros(count, np.int32), ("",)
        else:
            attribute_codes, attributes = _names("attribute", attribute, attributes)
            _check_shape("attribute", attribute_codes, (count,))
        boxes = Boxes(
            samples=(str(sample),) if isinstance(sample, (str, int, np.integer)) else (),
            sample_start=np.array([0, count], np.int64),
            center_m=_numbers("center_m", center_m, (count, 3)),
            size_lwh_m=_numbers("size_lwh_m", size_lwh_m, (count, 3)),
            rotation_wxyz=_numbers("rotation_wxyz", rotation_wxyz, (count, 4))
            if yaw_rad is None
            else quaternion_from_yaw(_numbers("yaw_rad", yaw_rad, (count,))),
            velocity_mps=_numbers("velocity_mps", velocity_mps, (count, 2)),
            score=_numbers("score", score, (count,)),
            label=label_codes,
            attribute=attribute_codes,
            num_points=np.full(count, -1, np.int32)
            if num_points is None
            else _numbers("num_points", num_points, (count,)).astype(np.int32),
            classes=classes,
            attributes=attributes,
        )
        if track_id is not None:
            is_list = isinstance(track_id, (list, tuple))  # NumPy would make 1 and "1" alike.
            ids = (
                np.fromiter(cast(Any, track_id), object)
                if is_list
                else _array("track_id", track_id)
            )
            _check_shape("track_id", ids, (count,))
            listed = [one.tolist() if hasattr(one, "tolist") else one for one in ids.tolist()]
            if not all(
                isinstance(one, (str, bytes, int))
                or (isinstance(one, float) and math.isfinite(one))
                for one in listed
            ):
                raise InputError("track_id holds NaN, None or the like. Give text or numbers.")
            track, track_ids = coded(
                [one.decode(errors="replace") if isinstance(one, bytes) else one for one in listed]
            )
            boxes = replace(boxes, track=track, track_ids=track_ids)
        return boxes if boxes.samples else _grouped(boxes, _array("sample", sample))


class BoxesBuilder:
    """Samples one after another, in buffers that grow in place so that memory does not double."""

    def __init__(self) -> None:
        self.samples: list[str] = []
        self._ends = [0]
        self._classes: dict[str, int] = {}
        self._attributes: dict[str, int] = {}
        self._track_ids: dict[Hashable, int] = {}
        self._buffers = {name: bytearray() for name in _COLUMNS}

    def __len__(self) -> int:
        return self._ends[-1]

    def append(self, part: Boxes) -> None:
        columns = {
            **vars(part),
            "label": _recode(part.label, part.classes, self._classes),
            "attribute": _recode(part.attribute, part.attributes, self._attributes),
        }
        if part.track_ids:
            codes = [
                self._track_ids.setdefault(one, len(self._track_ids)) for one in part.track_ids
            ]
            columns["track"] = np.array([*codes, -1], np.int32)[part.track]
        for name, buffer in self._buffers.items():
            added = np.ascontiguousarray(columns[name], _COLUMNS[name][0]).data
            try:
                buffer += added
            except BufferError:  # Boxes that were built earlier still use this memory.
                self._buffers[name] = buffer + added
        before = len(self)
        self._ends += [before + end for end in part.sample_start[1:].tolist()]
        self.samples += part.samples

    def build(self) -> Boxes:
        columns: dict[str, Any] = {
            name: np.frombuffer(self._buffers[name], dtype).reshape(-1, *shape)
            for name, (dtype, shape) in _COLUMNS.items()
        }
        return Boxes(
            samples=tuple(self.samples),
            sample_start=np.array(self._ends, np.int64),
            classes=tuple(self._classes),
            attributes=tuple(self._attributes),
            track_ids=tuple(self._track_ids),
            **columns,
        )


def _grouped(boxes: Boxes, sample: Array) -> Boxes:
    """Group boxes by their sample ids, in order of first appearance."""
    if sample.dtype.kind == "f" and (sample % 1 == 0).all():  # A column cut from a float table.
        sample = sample.astype(np.int64)
    elif sample.dtype.kind == "S":  # As the store and HDF5 hold text.
        sample = np.char.decode(sample, "utf-8", "replace")
    if not sample.ndim:
        return replace(boxes, samples=(str(sample.item()),))
    if sample.shape != (len(boxes),):
        raise InputError(
            f"sample has shape {sample.shape}. Give one id by itself, or one for each of the "
            f"{len(boxes):,} boxes."
        )
    run_start = np.flatnonzero(np.append(True, sample[1:] != sample[:-1])[: len(sample)])
    names = [str(name) for name in sample[run_start].tolist()]
    return _joined(boxes, names, np.append(run_start, len(sample)))


def _joined(boxes: Boxes, names: Sequence[str], run_start: I64) -> Boxes:
    """One sample for each distinct name among these runs of rows."""
    run_code, samples = coded(names)
    if len(samples) == len(run_code):
        return replace(boxes, samples=samples, sample_start=run_start)
    code = np.repeat(run_code, np.diff(run_start))
    start = starts_of(np.bincount(code, minlength=len(samples)))
    return boxes.take(np.argsort(code, kind="stable"), samples, start)


def _recode(codes: I32, names: Sequence[str], code_of: dict[str, int]) -> I32:
    """`codes` into `names` as codes of `code_of`, which gains the names that it lacks."""
    new = [code_of.setdefault(name, len(code_of)) for name in names]
    return codes if new == list(range(len(new))) else np.array(new, np.int32).take(codes)


def _array(name: str, values: Any, dtype: type | None = None) -> Array:
    try:
        return np.array(as_array(values), dtype, order="C") if dtype else as_array(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} is not a regular array of numbers or names: {error}") from None


def _check_shape(name: str, array: Array, shape: tuple[int, ...]) -> None:
    if array.shape != shape:
        raise InputError(f"{name} has shape {array.shape}. Give {shape}: one entry per label.")


def _numbers(name: str, values: ArrayLike | None, shape: tuple[int, ...]) -> F64:
    if values is None:
        return np.full(shape, np.nan)
    array = _array(name, values, np.float64)
    if array.size == shape[0] == 0:
        return array.reshape(shape)
    _check_shape(name, array, shape)
    return array


def name_list(argument: str, names: Iterable[str]) -> tuple[str, ...]:
    """The names that 0, 1, 2, ... stand for, as plain `str`."""
    listed = tuple(names)
    if isinstance(names, (str, Mapping, set, frozenset)) or not all(
        isinstance(name, str) for name in listed
    ):
        raise InputError(
            f"{argument} is {shortened(repr(names))}. Give a list of names: first the one that 0 "
            "stands for, then 1, and so on."
        )
    return tuple(map(str, listed))


def _names(
    name: str, values: ArrayLike, names: Sequence[str] | None
) -> tuple[I32, tuple[str, ...]]:
    array = _array(name, values)
    if array.ndim != 1:
        raise InputError(f"{name} has shape {array.shape}. Give one name or number per box.")
    if array.dtype.kind in "UO" or not array.size:
        codes, found = coded(array.tolist())
        if all(isinstance(text, str) for text in found):
            return codes, tuple(map(str, found))
    elif array.dtype.kind in "iuf":
        plural = "classes" if name == "label" else "attributes"
        if names is None:
            raise InputError(f"{name} holds numbers. Pass `{plural}`, the names they stand for.")
        names = name_list(plural, names)
        whole = array.dtype.kind != "f" or (np.floor(array) == array).all()
        if not (whole and array.min() >= 0 and array.max() < len(names)):
            raise InputError(
                f"{name} runs from {array.min()} to {array.max()}. "
                f"Give whole numbers from 0 to {len(names) - 1}, one for each of the names."
            )
        return array.astype(np.int32), names
    raise InputError(f"{name} holds something other than text. Give all names, or all numbers.")
