"""Camera images without their pixels: where each was taken from, and the 2D boxes found in it."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass, field

from roadtest.base.arrays import F64, I32, I64


@dataclass(frozen=True, eq=False)
class Cameras:
    """V images in S samples. A camera's x is right, its y down and its z forward."""

    sample_start: I64  # (S + 1,) sample s owns images sample_start[s]:sample_start[s + 1]
    camera_from_world: F64  # (V, 3, 4) rotation and translation, from the frame of the 3D boxes
    intrinsic: F64  # (V, 3, 3)
    size_px: F64  # (V, 2) width and height


@dataclass(frozen=True, eq=False)
class ImageBoxes:
    """N boxes in I images.

    An image is named `<sample token>@<CAMERA>`, or by its sample_data token, or by the
    `image_name` of its file.
    """

    images: tuple[str, ...]
    image: I32  # (N,) into `images`
    corners_px: F64  # (N, 4) left, top, right, bottom
    score: F64  # (N,)
    label: I32  # (N,) into `classes`
    classes: tuple[str, ...]
    size_px: dict[str, tuple[float, float]] = field(default_factory=dict)  # Where it is stated.


def image_name(path: str) -> str:
    """The last folder and the stem. Some datasets number the images of each camera alike."""
    return "/".join(posixpath.splitext(path.replace("\\", "/"))[0].split("/")[-2:])
