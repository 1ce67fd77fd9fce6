"""The lidar clouds of a split and their boxes, each in its sample's ego frame."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import Array
from roadtest.base.errors import InputError
from roadtest.benchmarks.detection.frames import moved
from roadtest.benchmarks.detection.protocol import DetectionProtocol
from roadtest.benchmarks.detection.truth import truth_from_store
from roadtest.formats.nuscenes.annotations import LIDAR_CHANNELS, lidar_poses
from roadtest.formats.nuscenes.splits import Split
from roadtest.model.boxes import Boxes
from roadtest.model.finding import Finding
from roadtest.nn.targets import check_boxes
from roadtest.sensors.dataset import Sensors

_CLEARANCE_M = 1.0  # Nearer points are the car's own roof.


class Clouds:
    """Clouds are kept in memory until they fill `cache_bytes`. The rest are read each time."""

    def __init__(self, split: Split, sweeps: int, cache_bytes: int = 0) -> None:
        self.split, self._sweeps, self._room = split, sweeps, cache_bytes
        self.global_from_ego = lidar_poses(split.store, split.rows)[0]
        self._sensors = Sensors(split.store)
        self._held: dict[int, Array] = {}

    def __getitem__(self, index: int) -> Array:
        """(N, 5) float32 x, y, z, intensity and age in seconds. Do not change it."""
        if index in self._held:
            return self._held[index]
        sample = self._sensors[int(self.split.rows[index])]
        lidar = next(sample[channel] for channel in LIDAR_CHANNELS if channel in list(sample))
        with np.errstate(invalid="ignore", over="ignore"):
            read = lidar.points("ego", sweeps=self._sweeps, clearance_m=_CLEARANCE_M)
            points = np.empty((len(read), 5), np.float32)
            points[:, :3], points[:, 3] = read.xyz_m, read.fields["intensity"]
            points[:, 4] = read.age_s
        if not np.isfinite(points).all():  # Some drivers write NaN for a ray without a return.
            points = points[np.isfinite(points).all(axis=1)]
        if points.nbytes <= self._room:
            self._held[index], self._room = points, self._room - points.nbytes
        return points

    def boxes(self, protocol: DetectionProtocol) -> tuple[Boxes, list[Finding]]:
        """Those of the protocol's classes, without the ones that are known to hold no point."""
        store, name = self.split.store, self.split.name
        truth = truth_from_store(store, self.split.rows, protocol)
        wanted = (truth.boxes.label < len(protocol.classes)) & (truth.boxes.num_points != 0)
        if not wanted.any():
            raise InputError(
                f"{store.folder}: the split {name} has no box of the protocol's classes with a "
                "point in it. Choose another split or protocol."
            )
        boxes = truth.boxes.subset(np.flatnonzero(wanted))
        check_boxes(boxes)
        return moved(boxes, self.global_from_ego.inverse()), truth.findings
