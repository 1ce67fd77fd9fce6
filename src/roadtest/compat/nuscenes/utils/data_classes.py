"""Boxes and point clouds as mutable objects."""

from __future__ import annotations

import copy
import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from pyquaternion import Quaternion

from roadtest.base.arrays import F64, Array, keep_freed_memory
from roadtest.base.files import PathLike
from roadtest.compat.errors import UsageError
from roadtest.compat.nuscenes.utils.geometry_utils import view_points
from roadtest.formats.nuscenes import sensor_files
from roadtest.formats.nuscenes.records import Record
from roadtest.geometry.cuboids import BOTTOM, corners_of, wireframe
from roadtest.geometry.rigid import product, transformed, turning, unit
from roadtest.sensors.frames import clear_of_sensor, global_from_sensor, sweeps_back

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Cloud = TypeVar("Cloud", bound="PointCloud")
Limits = tuple[float, float]
_FROM_ABOVE = np.eye(4)
_UNKNOWN = np.full(3, np.nan)


def quaternion_of(elements: F64) -> Quaternion:
    """Around these four floats. The constructor takes ten times as long, to find what they are."""
    quaternion = Quaternion.__new__(Quaternion)
    quaternion.q = elements
    return quaternion


class Box:
    """A box with its size as width, length and height, and its orientation as a `Quaternion`."""

    def __init__(
        self,
        center: Any,
        size: Any,
        orientation: Quaternion,
        label: Any = np.nan,
        score: Any = np.nan,
        velocity: Any = (np.nan, np.nan, np.nan),
        name: str | None = None,
        token: str | None = None,
    ) -> None:
        self.center, self.wlh = np.array(center), np.array(size)
        if len(center) != 3 or len(size) != 3 or any(map(math.isnan, (*center, *size))):
            raise UsageError(f"Give a box 3 numbers each, without NaN, not {center} and {size}.")
        if not isinstance(orientation, Quaternion):
            raise UsageError(f"Give a box's orientation as a Quaternion, not as {orientation!r}.")
        self.orientation = orientation
        self.label = label if math.isnan(label) else int(label)
        self.score = score if math.isnan(score) else float(score)
        self.velocity = np.array(velocity)
        self.name, self.token = name, token

    def __eq__(self, other: object) -> bool:
        """Close in place, size, orientation and velocity, and the same in label and score."""
        if not hasattr(other, "wlh"):
            return NotImplemented
        box: Any = other
        unknown = np.isnan(self.velocity).all() and np.isnan(box.velocity).all()
        return bool(
            np.allclose(
                [*self.center, *self.wlh, *self.orientation.q],
                [*box.center, *box.wlh, *box.orientation.q],
            )
            and np.array_equal([self.label, self.score], [box.label, box.score], equal_nan=True)
            and (unknown or np.allclose(self.velocity, box.velocity))
        )

    def __repr__(self) -> str:
        def listed(values: Iterable[float]) -> str:
            return ", ".join(f"{value:.2f}" for value in values)

        turn = self.orientation
        return (
            f"label: {self.label}, score: {self.score:.2f}, xyz: [{listed(self.center)}], "
            f"wlh: [{listed(self.wlh)}], rot axis: [{listed(turn.axis)}], "
            f"ang(degrees): {turn.degrees:.2f}, ang(rad): {turn.radians:.2f}, "
            f"vel: {listed(self.velocity)}, name: {self.name}, token: {self.token}"
        )

    @property
    def rotation_matrix(self) -> F64:
        return turning(unit(self.orientation.q))

    def translate(self, x: Array) -> None:
        self.center += x

    def rotate(self, quaternion: Quaternion) -> None:
        """About the origin, with the velocity."""
        turn = unit(quaternion.q)
        matrix = turning(turn)
        self.center, self.velocity = matrix.dot(self.center), matrix.dot(self.velocity)
        self.orientation = quaternion_of(product(turn, self.orientation.q))

    def corners(self, wlh_factor: float = 1.0) -> F64:
        """(3, 8), the front face first."""
        size_lwh_m = np.multiply(self.wlh, wlh_factor).take((1, 0, 2))
        return corners_of(np.asarray(self.center), size_lwh_m, unit(self.orientation.q)).T.copy()

    def bottom_corners(self) -> F64:
        return self.corners()[:, BOTTOM]

    def render(
        self,
        axis: Axes,
        view: Array = _FROM_ABOVE,
        normalize: bool = False,
        colors: Sequence[Any] = ("b", "r", "k"),
        linewidth: float = 2,
    ) -> None:
        """`colors` are those of the front, the rear and the sides."""
        for line, color in self._lines(view, normalize, colors):
            axis.plot(*line.T, color=color, linewidth=linewidth)

    def render_cv2(
        self,
        im: Array,
        view: Array = _FROM_ABOVE,
        normalize: bool = False,
        colors: Sequence[Any] = ((0, 0, 255), (255, 0, 0), (155, 155, 155)),
        linewidth: int = 2,
    ) -> None:
        """Draw RGB `colors` into a BGR image."""
        import cv2

        for line, color in self._lines(view, normalize, colors):
            cv2.polylines(im, [line.astype(np.int32)], False, color[::-1], linewidth)

    def copy(self) -> Box:
        return copy.deepcopy(self)

    def _lines(
        self, view: Array, normalize: bool, colors: Sequence[Any]
    ) -> Iterator[tuple[Array, Any]]:
        parts = wireframe(view_points(self.corners(), view, normalize)[:2].T)
        for part in (2, 1, 0):  # The front lies on top.
            for line in parts[part]:
                yield line, colors[part]


def annotated_box(record: Record, center: Array, wlh: Array, rotation: F64) -> Box:
    """Around these very arrays, without the checks and copies that are most of a box's cost."""
    box = Box.__new__(Box)
    box.center, box.wlh, box.orientation = center, wlh, quaternion_of(rotation)
    box.label, box.score, box.velocity = np.nan, np.nan, _UNKNOWN.copy()
    box.name, box.token = record["category_name"], record["token"]
    return box


class PointCloud(ABC):
    """`points` has a column for each point, which starts with x, y and z."""

    def __init__(self, points: Array) -> None:
        if len(points) != self.nbr_dims():
            raise UsageError(f"Give points as ({self.nbr_dims()}, N), not as {points.shape}.")
        self.points = points

    @staticmethod
    @abstractmethod
    def nbr_dims() -> int: ...

    @classmethod
    @abstractmethod
    def from_file(cls: type[Cloud], file_name: PathLike) -> Cloud: ...

    @classmethod
    def from_file_multisweep(
        cls: type[Cloud],
        nusc: Any,
        sample_rec: Record,
        chan: str,
        ref_chan: str,
        nsweeps: int = 5,
        min_distance: float = 1.0,
    ) -> tuple[Cloud, F64]:
        """The last sweeps of `chan` in the frame of `ref_chan`, and (1, N) ages in seconds."""
        newest, reference = (
            nusc.get("sample_data", sample_rec["data"][c]) for c in (chan, ref_chan)
        )
        reference_from_global = global_from_sensor(nusc.get, reference).inverse()
        parts = [np.empty((cls.nbr_dims(), 0), np.float32 if cls is LidarPointCloud else float)]
        ages_s = [0.0]
        keep_freed_memory()
        for sweep in sweeps_back(nusc.get, newest, nsweeps):
            cloud = cls.from_file(str(Path(nusc.dataroot, sweep["filename"])))
            cloud.remove_close(min_distance)
            cloud.transform((reference_from_global @ global_from_sensor(nusc.get, sweep)).matrix)
            parts.append(cloud.points)
            ages_s.append(1e-6 * reference["timestamp"] - 1e-6 * sweep["timestamp"])
        counts = [part.shape[1] for part in parts]
        return cls(np.concatenate(parts, axis=1)), np.repeat(ages_s, counts)[None]

    def nbr_points(self) -> int:
        return int(self.points.shape[1])

    def subsample(self, ratio: float) -> None:
        """With replacement, from NumPy's global generator, which callers seed."""
        count = self.nbr_points()
        self.points = self.points[:, np.random.choice(count, int(count * ratio))]  # noqa: NPY002

    def remove_close(self, radius: float) -> None:
        self.points = self.points.compress(clear_of_sensor(self.points, radius), axis=1)

    def translate(self, x: Any) -> None:
        # The devkit runs on NumPy 1, which rounds the offset to the points' type before adding.
        offset = np.ravel(x)[:3, None].astype(np.result_type(self.points, np.float32))
        self.points[:3] = self.points[:3] + offset

    def rotate(self, rot_matrix: Array) -> None:
        self.transform(np.column_stack([rot_matrix, np.zeros(3)]))

    def transform(self, transf_matrix: Array) -> None:
        self.points[:3] = transformed(np.asarray(transf_matrix), self.points[:3])

    def render_height(
        self,
        ax: Axes,
        view: Array = _FROM_ABOVE,
        x_lim: Limits = (-20, 20),
        y_lim: Limits = (-20, 20),
        marker_size: float = 1,
    ) -> None:
        self._render_helper(2, ax, view, x_lim, y_lim, marker_size)

    def render_intensity(
        self,
        ax: Axes,
        view: Array = _FROM_ABOVE,
        x_lim: Limits = (-20, 20),
        y_lim: Limits = (-20, 20),
        marker_size: float = 1,
    ) -> None:
        self._render_helper(3, ax, view, x_lim, y_lim, marker_size)

    def _render_helper(
        self, row: int, ax: Axes, view: Array, x_lim: Limits, y_lim: Limits, marker_size: float
    ) -> None:
        x, y, _ = view_points(self.points[:3], view, normalize=False)
        ax.scatter(x, y, s=marker_size, c=self.points[row])
        ax.set(xlim=x_lim, ylim=y_lim)


class LidarPointCloud(PointCloud):
    """x, y, z and intensity."""

    @staticmethod
    def nbr_dims() -> int:
        return 4

    @classmethod
    def from_file(cls: type[Cloud], file_name: PathLike) -> Cloud:
        _check_ending(file_name, ".bin")
        return cls(sensor_files.read_lidar(file_name)[: cls.nbr_dims()])


class RadarPointCloud(PointCloud):
    """The 18 fields of a radar file. The class holds the states that `from_file` keeps."""

    invalid_states: Sequence[int]
    dynprop_states: Sequence[int]
    ambig_states: Sequence[int]

    @classmethod
    def disable_filters(cls) -> None:
        everything = (list(range(count)) for count in (18, 8, 5))
        cls.invalid_states, cls.dynprop_states, cls.ambig_states = everything

    @classmethod
    def default_filters(cls) -> None:
        trusted = map(list, sensor_files.TRUSTED_RADAR.values())
        cls.invalid_states, cls.dynprop_states, cls.ambig_states = trusted

    @staticmethod
    def nbr_dims() -> int:
        return len(sensor_files.RADAR_FIELDS)

    @classmethod
    def from_file(
        cls,
        file_name: PathLike,
        invalid_states: Sequence[int] | None = None,
        dynprop_states: Sequence[int] | None = None,
        ambig_states: Sequence[int] | None = None,
    ) -> RadarPointCloud:
        _check_ending(file_name, ".pcd")
        scan = sensor_files.read_radar(file_name)
        kept = sensor_files.in_states(
            scan,
            invalid_state=cls.invalid_states if invalid_states is None else invalid_states,
            dyn_prop=cls.dynprop_states if dynprop_states is None else dynprop_states,
            ambig_state=cls.ambig_states if ambig_states is None else ambig_states,
        )
        return cls(scan[:, kept])


RadarPointCloud.default_filters()


def _check_ending(path: PathLike, ending: str) -> None:
    if not os.fspath(path).endswith(ending):
        raise UsageError(f"{path}: give a {ending} file. Lidar scans are .bin, and radar .pcd.")
