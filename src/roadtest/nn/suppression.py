"""Rotated bird's-eye non-maximum suppression, within each class."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import F64, I64
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.rectangles import Rectangle, corner, meet, rectangle_at, seen_from


def unsuppressed(pose: F64, size_lw_m: F64, label: I64, max_overlap: float, most: int) -> I64:
    """Of boxes that come best first, the first `most` whose IoU with no kept one is too high."""
    kept = np.empty(min(most, len(label)), np.int64)
    pose, size_lw_m = np.ascontiguousarray(pose), np.ascontiguousarray(size_lw_m)
    # A cut adds at most a corner per edge, also where rounding bends the outline.
    outlines = np.empty((2, 64, 2))
    return kept[
        : _keep(pose, size_lw_m, label.astype(np.int64), float(max_overlap), outlines, kept)
    ]


@kernel
def _keep(pose: F64, size_m: F64, label: I64, max_overlap: float, outlines: F64, kept: I64) -> int:
    count = 0
    for row in range(len(label)):
        if count == len(kept):
            break
        box, free = rectangle_at(pose[row], size_m[row, 0], size_m[row, 1]), True
        for other in kept[:count]:
            if free and label[other] == label[row]:
                better = rectangle_at(pose[other], size_m[other, 0], size_m[other, 1])
                if meet(box, better):
                    shared = _shared_area(box, better, outlines)
                    both = size_m[row, 0] * size_m[row, 1] + size_m[other, 0] * size_m[other, 1]
                    free = shared <= max_overlap * (both - shared)
        kept[count] = row
        count += free
    return count


@inlined
def _shared_area(a: Rectangle, b: Rectangle, outlines: F64) -> float:
    """Cut `b` at each side of `a` in turn."""
    old, new, count = outlines[0], outlines[1], 4
    for which in range(4):
        x, y = corner(b, which)
        old[which, 0], old[which, 1] = seen_from(a, x, y)
    for side in range(4):
        limit, added = a.half_width if side % 2 else a.half_length, 0
        for end in range(count):
            start = (end + count - 1) % count
            x0, y0, x1, y1 = old[start, 0], old[start, 1], old[end, 0], old[end, 1]
            # Each result is turned by a quarter, so that the next side also lies at +x.
            if (x0 <= limit) != (x1 <= limit):
                new[added, 0], new[added, 1] = y0 + (y1 - y0) * (limit - x0) / (x1 - x0), -limit
                added += 1
            if x1 <= limit:
                new[added, 0], new[added, 1] = y1, -x1
                added += 1
        old, new, count = new, old, added
    twice = 0.0
    for start in range(count):
        end = (start + 1) % count
        twice += old[start, 0] * old[end, 1] - old[end, 0] * old[start, 1]
    return abs(twice) / 2
