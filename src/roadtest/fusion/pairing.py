"""Which 2D detection shows which 3D box."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I32, I64, Mask, starts_of
from roadtest.base.parallel import parallel_map
from roadtest.geometry.rotations import rotation_matrix
from roadtest.kernels.assignment import Pairs, cheapest
from roadtest.kernels.jit import inlined, kernel
from roadtest.model.boxes import Boxes
from roadtest.model.images import Cameras

_NEAREST_CORNER_M = 0.5
_CHUNK_SAMPLES = 64


@dataclass(frozen=True, eq=False)
class Pairing:
    """P pairs of N lidar boxes and 2D boxes, image by image."""

    seen: Mask  # (N,) the box covers some of an image
    lidar_row: I64  # (P,)
    image_row: I64  # (P,)


def pair_with_images(
    lidar: Boxes,
    cameras: Cameras,
    image: I64,
    corners_px: F64,
    min_iou: float,
    workers: int | None = None,
) -> Pairing:
    """In each image, pair the boxes one to one for the largest sum of IoU above `min_iou`.

    `cameras` has the samples of `lidar`. The 2D boxes have (M,) places among its images, or -1 to
    be left out, and (M, 4) corners.
    """
    order = np.argsort(image, kind="stable")
    start = np.searchsorted(image[order], np.arange(len(cameras.size_px) + 1))
    corners_px = corners_px.take(order, axis=0).astype(float, copy=False)
    projection = np.einsum("vij,vjk->vik", cameras.intrinsic, cameras.camera_from_world)
    projection[:, 2] = cameras.camera_from_world[:, 2]
    projection, size_px = (np.ascontiguousarray(a, float) for a in (projection, cameras.size_px))
    seen = np.zeros(len(lidar), bool)

    def of_chunk(first: int) -> tuple[I64, I64]:
        box_start = lidar.sample_start[first : first + _CHUNK_SAMPLES + 1]
        image_start = cameras.sample_start[first : first + _CHUNK_SAMPLES + 1]
        rows, images = slice(*box_start[[0, -1]]), slice(*image_start[[0, -1]])
        with np.errstate(all="ignore"):
            halves_m = rotation_matrix(lidar.rotation_wxyz[rows]) * lidar.size_lwh_m[rows, None] / 2
        most = int((np.diff(box_start) * np.diff(image_start)).sum())
        shown, rectangles_px = np.empty(most, np.int64), np.empty((most, 4))
        shown_start = np.zeros(images.stop - images.start + 1, np.int64)
        _project(
            box_start - rows.start,
            np.array(lidar.center_m[rows], order="C"),
            np.ascontiguousarray(halves_m),
            image_start - images.start,
            projection[images],
            size_px[images],
            shown_start,
            shown,
            rectangles_px,
        )
        seen[rows][shown[: shown_start[-1]]] = True
        own = start[images.start : images.stop + 1]
        contenders, pairs = _overlapping(
            rectangles_px, shown_start, corners_px[own[0] : own[-1]], own - own[0], min_iou
        )
        chosen = cheapest(pairs)
        found = chosen >= 0
        return rows.start + shown[contenders[found]], order[own[0] + pairs.column[chosen[found]]]

    chunks = parallel_map(of_chunk, range(0, len(lidar.samples), _CHUNK_SAMPLES), workers)
    lidar_row, image_row = np.concatenate([np.empty((2, 0), np.int64), *chunks], axis=1)
    return Pairing(seen, lidar_row, image_row)


def _overlapping(
    rectangles_px: F64, start: I64, others_px: F64, other_start: I64, min_iou: float
) -> tuple[I64, Pairs]:
    """The rectangles that overlap another enough, and their pairs."""
    counts, capacity = np.zeros(start[-1], np.int64), 2 * int(start[-1])
    while True:
        column, cost = np.empty(capacity, np.int32), np.empty(capacity)
        found = _overlaps(
            rectangles_px, start, others_px, other_start, float(min_iou), counts, column, cost
        )
        if found <= capacity:
            rows = np.flatnonzero(counts)
            row_start = np.searchsorted(rows, start)
            return rows, Pairs(row_start, other_start, starts_of(counts[rows]), column, cost)
        capacity = found


@inlined
def _whole_pixel(pixel: float, size: float) -> float:
    return float(math.floor(min(max(pixel, 0.0), size)))


@inlined
def _at_corner(plane: tuple[float, float, float, float], corner: int) -> float:
    """A linear function of space, from its value at the centre and its steps along the halves."""
    value = plane[0] + (plane[1] if corner & 1 else -plane[1])
    return value + (plane[2] if corner & 2 else -plane[2]) + (plane[3] if corner & 4 else -plane[3])


@inlined
def _plane(weights: F64, center_m: F64, halves_m: F64) -> tuple[float, float, float, float]:
    x, y, z = weights[0], weights[1], weights[2]
    return (
        x * center_m[0] + y * center_m[1] + z * center_m[2] + weights[3],
        x * halves_m[0, 0] + y * halves_m[1, 0] + z * halves_m[2, 0],
        x * halves_m[0, 1] + y * halves_m[1, 1] + z * halves_m[2, 1],
        x * halves_m[0, 2] + y * halves_m[1, 2] + z * halves_m[2, 2],
    )


@kernel
def _project(
    box_start: I64,
    center_m: F64,
    halves_m: F64,
    image_start: I64,
    projection: F64,
    size_px: F64,
    shown_start: I64,
    shown: I64,
    rectangles_px: F64,
) -> None:
    count = 0
    for sample in range(len(box_start) - 1):
        for image in range(image_start[sample], image_start[sample + 1]):
            for row in range(box_start[sample], box_start[sample + 1]):
                depth = _plane(projection[image, 2], center_m[row], halves_m[row])
                if depth[0] + abs(depth[1]) + abs(depth[2]) + abs(depth[3]) < 0:
                    continue
                across = _plane(projection[image, 0], center_m[row], halves_m[row])
                down = _plane(projection[image, 1], center_m[row], halves_m[row])
                left, top, right, bottom = math.inf, math.inf, -math.inf, -math.inf
                for corner in range(8):
                    depth_m = _at_corner(depth, corner)
                    x, y = _at_corner(across, corner) / depth_m, _at_corner(down, corner) / depth_m
                    if depth_m > _NEAREST_CORNER_M and x == x and y == y:
                        left, right = min(left, x), max(right, x)
                        top, bottom = min(top, y), max(bottom, y)
                width, height = size_px[image, 0], size_px[image, 1]
                left, right = _whole_pixel(left, width), _whole_pixel(right, width)
                top, bottom = _whole_pixel(top, height), _whole_pixel(bottom, height)
                if left < right and top < bottom:
                    rectangles_px[count, 0], rectangles_px[count, 1] = left, top
                    rectangles_px[count, 2], rectangles_px[count, 3] = right, bottom
                    shown[count] = row
                    count += 1
            shown_start[image + 1] = count


@kernel
def _overlaps(
    own: F64,
    start: I64,
    others: F64,
    other_start: I64,
    min_iou: float,
    counts: I64,
    column: I32,
    cost: F64,
) -> int:
    found = 0
    for image in range(len(start) - 1):
        for row in range(start[image], start[image + 1]):
            before = found
            area = (own[row, 2] - own[row, 0]) * (own[row, 3] - own[row, 1])
            for at in range(other_start[image], other_start[image + 1]):
                width = min(own[row, 2], others[at, 2]) - max(own[row, 0], others[at, 0])
                height = min(own[row, 3], others[at, 3]) - max(own[row, 1], others[at, 1])
                if width > 0 and height > 0:
                    both = area + (others[at, 2] - others[at, 0]) * (others[at, 3] - others[at, 1])
                    iou = width * height / (both - width * height)
                    if iou > min_iou:
                        if found < len(cost):
                            column[found], cost[found] = at, min_iou - iou
                        found += 1
            counts[row] = found - before
    return found
