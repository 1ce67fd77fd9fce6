"""Geometry in well-known binary."""

from __future__ import annotations

import struct
from collections.abc import Sequence

import numpy as np

from roadtest.base.arrays import F64, starts_of
from roadtest.geometry.shapes import Shapes

_BOX = np.dtype([("head", "S13"), ("corners", "<f8", (5, 2))])
_BOX_HEAD = b"\x01\x03\0\0\0\x01\0\0\0\x05"  # Little-endian, a polygon, one ring, five points.


def read_shapes(blobs: Sequence[bytes | None]) -> Shapes:
    """Polygons or lines, single or multiple, without heights. None is an empty shape."""
    import shapely

    try:
        parts, shape = shapely.get_parts(
            shapely.from_wkb(np.array(blobs, object)), return_index=True
        )
    except shapely.errors.ShapelyError as error:
        raise ValueError(str(error)) from None
    if (shapely.get_dimensions(parts) == 2).any():
        parts, part = shapely.get_rings(parts, return_index=True)
        shape = shape[part]
    return Shapes(
        starts_of(np.bincount(shape, minlength=len(blobs))),
        starts_of(shapely.get_num_coordinates(parts)),
        shapely.get_coordinates(parts),
    )


def polygon_bytes(ring_m: F64) -> bytes:
    """A polygon without holes, from its closed (N, 2) ring."""
    return struct.pack("<BIII", 1, 3, 1, len(ring_m)) + ring_m.astype("<f8").tobytes()


def read_corners(blobs: Sequence[bytes]) -> F64:
    """(N, 4, 2) from polygons of four corners, a hundred times sooner than through shapely."""
    boxes = np.frombuffer(b"".join(blobs), _BOX)
    if len(boxes) != len(blobs) or (boxes["head"] != _BOX_HEAD).any():
        raise ValueError("an object's outline is not a box")
    return boxes["corners"][:, :4]
