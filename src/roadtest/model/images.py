"""Camera images without their pixels: where each was taken from, and the 2D boxes found in it."""

from __future__ import annotations

import posixpath
from dataclasses import dataclass, field

import numpy as np

from roadtest.base.arrays import F64, I32, I64
from roadtest.base.errors import InputError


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

    def __post_init__(self) -> None:
        count = len(self.score)
        object.__setattr__(self, "score", np.asarray(self.score, float))
        object.__setattr__(self, "corners_px", np.asarray(self.corners_px, float))
        rules = {
            "corners_px": self.corners_px.shape == (count, 4)
            and np.isfinite(self.corners_px).all(),
            "score": self.score.ndim == 1 and ((self.score >= 0) & (self.score <= 1)).all(),
        }
        for name, names in (("image", self.images), ("label", self.classes)):
            codes = np.asarray(getattr(self, name))
            rules[name] = codes.shape == (count,) and np.isin(codes, np.arange(len(names))).all()
            object.__setattr__(self, name, codes.astype(np.int32) if rules[name] else codes)
        if faulty := [name for name, holds in rules.items() if not holds]:
            raise InputError(
                f"ImageBoxes: {faulty[0]} does not fit. Give each box four finite corners_px, a "
                "score from 0 to 1, and an image and a label that are places in the lists of names."
            )


def image_name(path: str) -> str:
    """The last folder and the stem. Some datasets number the images of each camera alike."""
    return "/".join(posixpath.splitext(path.replace("\\", "/"))[0].split("/")[-2:])
