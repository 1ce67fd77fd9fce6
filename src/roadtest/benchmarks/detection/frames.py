"""The frames that boxes can be given in."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal

from roadtest.base.arrays import I64
from roadtest.formats.nuscenes.annotations import lidar_poses
from roadtest.formats.nuscenes.store import Store
from roadtest.geometry.poses import Poses
from roadtest.kernels.transforms import transform_boxes
from roadtest.model.boxes import Boxes

Frame = Literal["global", "ego", "lidar"]
Frames = dict[Frame, Poses]  # `global_from_frame`, for each sample.


def read_frames(store: Store, samples: I64) -> Frames:
    ego, ego_from_lidar = lidar_poses(store, samples)
    return {"global": Poses.identity(len(samples)), "ego": ego, "lidar": ego @ ego_from_lidar}


def to_global(boxes: Boxes, frame: Frame, frames: Frames) -> Boxes:
    return boxes if frame == "global" else moved(boxes, frames[frame])


def moved(boxes: Boxes, poses: Poses) -> Boxes:
    center_m, rotation_wxyz, velocity_mps = transform_boxes(
        poses, boxes.sample_start, boxes.center_m, boxes.rotation_wxyz, boxes.velocity_mps
    )
    return replace(boxes, center_m=center_m, rotation_wxyz=rotation_wxyz, velocity_mps=velocity_mps)
