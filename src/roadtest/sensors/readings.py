"""One image or scan, and what can be seen from where it was taken."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Union

import numpy as np

from roadtest.base.arrays import F64, I64, U8, Array, Mask, keep_freed_memory
from roadtest.base.errors import InputError, check_choice
from roadtest.formats.nuscenes import sensor_files
from roadtest.formats.nuscenes.annotations import read_annotations
from roadtest.formats.nuscenes.cameras import sizeless, usable_intrinsics
from roadtest.formats.nuscenes.records import Record
from roadtest.formats.nuscenes.store import Store
from roadtest.geometry import camera, cuboids
from roadtest.geometry.rigid import Pose, product, transformed
from roadtest.geometry.rotations import normalised
from roadtest.model.boxes import Boxes
from roadtest.sensors import frames

FrameName = Literal["sensor", "ego", "level", "global"]
Frame = Union[FrameName, "Reading"]


def box_corners(boxes: Boxes) -> F64:
    """(N, 8, 3), the front face first."""
    return cuboids.corners_of(boxes.center_m, boxes.size_lwh_m, normalised(boxes.rotation_wxyz))


@dataclass(frozen=True, eq=False, repr=False)
class Points:
    """N lidar or radar returns in one frame, the newest sweep first."""

    xyz_m: F64  # (N, 3)
    age_s: F64  # (N,) how long before the reading that gives the frame
    fields: dict[str, Array]  # (N,) each: the file's other values, as it has them
    velocity_mps: F64 | None  # (N, 3) radar only: without the car's own, along the frame's axes
    global_from_frame: Pose

    def __len__(self) -> int:
        return len(self.xyz_m)

    def __repr__(self) -> str:
        return f"<Points: {len(self):,} with {', '.join(self.fields)}>"

    def moved(self, global_from_frame: Pose) -> Points:
        """The same points in another frame."""
        move = global_from_frame.inverse() @ self.global_from_frame
        return replace(
            self,
            xyz_m=transformed(move.matrix, self.xyz_m.T).T,
            velocity_mps=None if self.velocity_mps is None else move.turn(self.velocity_mps),
            global_from_frame=global_from_frame,
        )

    def inside(self, boxes: Boxes) -> Mask:
        """(B, N) for boxes in the same frame."""
        masks = [cuboids.contains(corners, self.xyz_m.T) for corners in box_corners(boxes)]
        return np.array(masks, bool).reshape(len(boxes), len(self))


@dataclass(frozen=True, eq=False)
class Projection:
    """The M points that fall in an image."""

    rows: I64  # (M,) of the points
    pixels: F64  # (M, 2) right and down
    depth_m: F64  # (M,) along the optical axis


class Reading:
    """A record of sample_data.json.

    A frame is `"sensor"`, `"ego"`, `"level"` (the ego frame without pitch and roll) or `"global"`,
    each at the time of this reading; or another reading, for its sensor's frame at its time.
    """

    def __init__(self, store: Store, get: frames.Get, token: str) -> None:
        self._store, self._get = store, get
        self.record: Record = get("sample_data", token)
        self.token = token
        self.channel: str = self.record["channel"]
        self.modality: str = self.record["sensor_modality"]
        self.time_us: int = self.record["timestamp"]
        self.path: Path = store.root / self.record["filename"]

    def __repr__(self) -> str:
        return f"<Reading: {self.channel} at {self.time_us}>"

    def global_from(self, frame: Frame = "sensor") -> Pose:
        if isinstance(frame, Reading):
            return frame.global_from("sensor")
        check_choice("frame", frame, FrameName)
        if frame == "sensor":
            return frames.global_from_sensor(self._get, self.record)
        ego = frames.global_from_ego(self._get, self.record)
        return ego if frame == "ego" else ego.level() if frame == "level" else Pose.of()

    def boxes(self, frame: Frame = "sensor") -> Boxes:
        """The sample's annotations, in its order. Between key frames they are interpolated."""
        sample = self._store.row("sample", self.record["sample_token"])
        boxes = read_annotations(self._store, np.array([sample])).boxes
        places, center_m, rotation_wxyz = frames.between_samples(self._get, self.record)
        boxes.center_m[places], boxes.rotation_wxyz[places] = center_m, rotation_wxyz
        move = self.global_from(frame).inverse()
        return replace(
            boxes,
            center_m=move.apply(boxes.center_m),
            rotation_wxyz=product(move.rotation_wxyz, boxes.rotation_wxyz),
            velocity_mps=move.turn(np.pad(boxes.velocity_mps, ((0, 0), (0, 1))))[:, :2].copy(),
        )

    def points(
        self,
        frame: Frame = "sensor",
        *,
        sweeps: int = 1,
        clearance_m: float = 0.0,
        all_states: bool = False,
    ) -> Points:
        """This scan and the `sweeps - 1` before it, each moved by the car's pose at its own time.

        Points within `clearance_m` of their sensor in both x and y are dropped. So are radar
        points in states that the devkit distrusts, unless `all_states` is set.
        """
        self._require("points", "lidar", "radar")
        if sweeps < 1:
            raise InputError(f"sweeps is {sweeps}. Give 1 for this scan alone, or more.")
        is_radar = self.modality == "radar"
        names = sensor_files.RADAR_FIELDS if is_radar else sensor_files.LIDAR_FIELDS
        global_from_frame = self.global_from(frame)
        frame_from_global = global_from_frame.inverse()
        now_us = (frame if isinstance(frame, Reading) else self).time_us
        keep_freed_memory()
        scans, xyz_m, age_s, velocity_mps = [], [], [], []
        for sweep in frames.sweeps_back(self._get, self.record, sweeps):
            path = self._store.root / sweep["filename"]
            scan = sensor_files.read_radar(path) if is_radar else sensor_files.read_lidar(path)
            scan = np.ascontiguousarray(scan)
            kept = frames.clear_of_sensor(scan, clearance_m)
            if is_radar and not all_states:
                kept &= sensor_files.in_states(scan, **sensor_files.TRUSTED_RADAR)
            scan = scan.compress(kept, axis=1)
            move = frame_from_global @ frames.global_from_sensor(self._get, sweep)
            scans.append(scan[3:])
            xyz_m.append(transformed(move.matrix, scan[:3]))
            age_s.append((now_us - sweep["timestamp"]) / 1e6)
            if is_radar:
                vx, vy = (scan[names.index(name)] for name in ("vx_comp", "vy_comp"))
                velocity_mps.append(move.turn(np.column_stack([vx, vy, np.zeros_like(vx)])))
        return Points(
            xyz_m=np.concatenate(xyz_m, axis=1).T,
            age_s=np.repeat(age_s, [scan.shape[1] for scan in scans]),
            fields=dict(zip(names[3:], np.concatenate(scans, axis=1))),
            velocity_mps=np.concatenate(velocity_mps) if is_radar else None,
            global_from_frame=global_from_frame,
        )

    def image(self) -> U8:
        """(height, width, 3) RGB."""
        self._require("an image", "camera")
        return sensor_files.read_image(self.path)

    @property
    def intrinsic(self) -> F64:
        """(3, 3)"""
        self._require("an intrinsic matrix", "camera")
        token = self._get("calibrated_sensor", self.record["calibrated_sensor_token"])["token"]
        rows = np.array([self._store.row("calibrated_sensor", token)])
        matrix: F64 = usable_intrinsics(self._store, rows)[0]
        return matrix

    @property
    def size_px(self) -> tuple[int, int]:
        """Width and height."""
        width, height = self.record["width"], self.record["height"]
        if width is None or height is None:
            raise sizeless(self._store, self.token)
        return width, height

    def project(self, points: Points, *, nearest_m: float = 1.0) -> Projection:
        """Points of any frame into this image, allowing for the car's motion between the two."""
        xyz_m = points.moved(self.global_from("sensor")).xyz_m
        pixels, seen = camera.project(xyz_m, self.intrinsic, self.size_px, nearest_m=nearest_m)
        return Projection(np.flatnonzero(seen), pixels[seen], xyz_m[seen, 2])

    def sees(self, boxes: Boxes, *, whole: bool = False) -> Mask:
        """Which boxes, given in this camera's frame, have a corner in the image, or all eight."""
        return camera.boxes_in_view(box_corners(boxes), self.intrinsic, self.size_px, whole=whole)

    def _require(self, wanted: str, *modalities: str) -> None:
        if self.modality not in modalities:
            raise InputError(
                f"{self.channel} is a {self.modality}. For {wanted}, choose a "
                f"{' or '.join(modalities)} channel."
            )
