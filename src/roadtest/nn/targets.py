"""What the group-free head should answer for some boxes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from roadtest.base.arrays import F64, I64, Array, positions_in, ranges
from roadtest.base.errors import InputError, some_of
from roadtest.geometry.rotations import yaw_of
from roadtest.model.boxes import Boxes
from roadtest.model.taxonomy import Taxonomy
from roadtest.nn.grid import Grid

# The centre from the cell's corner in cells, z, the sizes' logarithms, yaw, and velocity.
BOX_FIELDS = ("x", "y", "z", "length", "width", "height", "sin", "cos", "vx", "vy")
_FIELD_WEIGHTS = np.array([1.0] * 8 + [0.2] * 2)
_OVERLAP, _LEAST_RADIUS = 0.1, 2


@dataclass(frozen=True, eq=False)
class Targets:
    """float32 maps of B samples."""

    heat: Array  # (B, heatmaps, rows, columns) 1 at each box's centre cell
    box: Array  # (B, 10, rows, columns) as in `BOX_FIELDS`
    weight: Array  # The same shape. Each box's cells add up to 1, and 0.2 for a known velocity.


def gaussian_radius(length: F64, width: F64) -> I64:
    """CenterPoint's, in cells. Of its three roots this one is always the least."""
    edge = _OVERLAP * (length + width)
    root = np.sqrt(edge**2 + 4 * _OVERLAP * (1 - _OVERLAP) * length * width) - edge
    radius: I64 = np.maximum(root.astype(np.int64), _LEAST_RADIUS)
    return radius


def make_targets(
    boxes: Boxes, grid: Grid, taxonomy: Taxonomy, heatmaps: tuple[str, ...], spread: bool
) -> Targets:
    """A box heats its class's map, and those of its ancestors that are among `heatmaps`."""
    label = _labels(boxes, taxonomy)
    place = (boxes.center_m[:, :2] - grid.corner_m) / grid.cell_m
    size = np.array([grid.columns, grid.rows])
    inside = np.flatnonzero(((place >= 0) & (place < size)).all(axis=1))
    radius = gaussian_radius(*(boxes.size_lwh_m[inside, :2] / grid.cell_m).T).clip(max=size.max())

    # A row for each cell of each box's square.
    owner, index = ranges(np.zeros_like(radius), (2 * radius + 1) ** 2)
    side, row = 2 * radius[owner] + 1, inside[owner]
    step = np.column_stack(np.divmod(index, side)) - radius[owner, None]
    cell = place[row].astype(np.int64) + step
    kept = ((cell >= 0) & (cell < size)).all(axis=1)
    side, row, step, cell = side[kept], row[kept], step[kept], cell[kept]
    value = np.exp(-(step**2).sum(axis=1) / (2 * (side / 6) ** 2)).astype(np.float32)
    flat = (boxes.sample[row] * np.int64(grid.rows) + cell[:, 1]) * grid.columns + cell[:, 0]

    shape = (len(boxes.samples), grid.rows, grid.columns)
    heat = np.zeros((*shape, len(heatmaps)), np.float32)
    lines = [(name, *taxonomy.ancestors(name)) for name in taxonomy.classes]
    heats = np.array([[name in line for name in heatmaps] for line in lines])
    entry, heatmap = np.nonzero(heats[label[row]])
    np.maximum.at(heat.reshape(-1), flat[entry] * len(heatmaps) + heatmap, value[entry])

    # A cell regresses the box that is centred in it, or else the nearest.
    near = np.flatnonzero(np.abs(step).max(axis=1) <= spread)
    offset = place[row[near]] - cell[near]
    order = np.lexsort([np.hypot(*(offset - 0.5).T), step[near].any(axis=1), flat[near]])
    first = order[np.unique(flat[near][order], return_index=True)[1]]
    row, flat, value = row[near[first]], flat[near[first]], value[near[first]]
    yaw_rad = yaw_of(boxes.rotation_wxyz[row])
    fields = np.column_stack(
        [
            offset[first],
            boxes.center_m[row, 2],
            np.log(boxes.size_lwh_m[row]),
            np.sin(yaw_rad),
            np.cos(yaw_rad),
            boxes.velocity_mps[row],
        ]
    )
    known, share = np.isfinite(fields), value / np.bincount(row, value)[row]
    box, weight = np.zeros((2, *shape, len(BOX_FIELDS)), np.float32)
    box.reshape(-1, len(BOX_FIELDS))[flat] = np.where(known, fields, 0)
    weight.reshape(-1, len(BOX_FIELDS))[flat] = known * share[:, None] * _FIELD_WEIGHTS
    return Targets(*(each.transpose(0, 3, 1, 2) for each in (heat, box, weight)))


def check_boxes(boxes: Boxes) -> None:
    numbers = np.hstack([boxes.center_m, boxes.size_lwh_m, boxes.rotation_wxyz])
    bad = np.flatnonzero(~np.isfinite(numbers).all(axis=1) | (boxes.size_lwh_m <= 0).any(axis=1))
    if bad.size:
        row = bad[0]
        raise InputError(
            f"Sample {boxes.locate(row)[0]!r} has a {boxes.classes[boxes.label[row]]} at "
            f"{boxes.center_m[row].tolist()} of size {boxes.size_lwh_m[row].tolist()}. Give it a "
            "finite centre and rotation and sizes above 0, or remove it."
        )


def _labels(boxes: Boxes, taxonomy: Taxonomy) -> I64:
    check_boxes(boxes)
    label = positions_in(taxonomy.classes, boxes.classes)[boxes.label]
    if (label < 0).any():
        unknown = [boxes.classes[code] for code in np.unique(boxes.label[label < 0])]
        raise InputError(
            f"The head has no class {some_of(unknown)}. Drop those boxes, or label them as one of "
            f"{some_of(taxonomy.classes, 30)}."
        )
    return label
