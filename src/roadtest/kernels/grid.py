"""Shapes indexed on a grid: which polygons hold a point, and which edges are near it.

Each cell lists the runs of edges that come within reach of it, and knows which polygons hold its
centre. A point is then inside a polygon if the way from the centre to it crosses an even number of
the listed edges where the centre is inside, or an odd number where it is not. So the answers are
exact, whatever the size of the cells.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I32, I64, U8, Mask
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.polylines import foot
from roadtest.kernels.rectangles import Rectangle, meets_segment

Window = tuple[float, float, float, float]  # The least x and y, then the greatest.

_SHAPE, _FIRST, _END, _NEXT, _HOLDS_CENTER = range(5)
_MOST_CELLS = 1 << 18
_SLACK_M = 1e-6  # Covers rounding at the borders of cells.


class Grid(NamedTuple):
    x: float
    y: float
    cell_m: float
    per_m: float
    columns: int
    rows: int
    points_m: F64
    marks: U8  # For each shape, the bits by which queries choose it.
    covered: U8  # For each cell, the marks of the polygons that cover it,
    crossed: U8  # and of the shapes that have an edge in reach.
    head: I32  # For each cell, its first run or -1. Later shapes come first.
    runs: I32  # (R, 5)


def index_shapes(
    shapes: Shapes,
    marks: U8,
    window: Window,
    cell_m: float,
    *,
    reach_m: float = 0.0,
    polygons: bool = True,
) -> Grid:
    """Index the shapes that have a mark, for queries within `window`."""
    bounds_m, reach_m = shapes.bounds_m, reach_m + _SLACK_M
    left, bottom, right, top, points = _overlap(
        bounds_m, shapes.shape_start, marks, window, reach_m
    )
    width_m, height_m = max(right - left, 0), max(top - bottom, 0)
    cell_m = max(cell_m, math.sqrt(width_m * height_m / _MOST_CELLS), (width_m + height_m) / 4096)
    # An odd offset keeps the centres of cells off the edges of maps that are drawn on a lattice.
    x, y = left - cell_m / math.pi, bottom - cell_m / math.e
    columns, rows = int(width_m / cell_m) + 2, int(height_m / cell_m) + 2
    capacity = 2 * columns * rows + points
    while True:
        covered, crossed, flips = np.zeros((3, columns * rows), np.uint8)
        head, runs = np.full(columns * rows, -1, np.int32), np.empty((capacity, 5), np.int32)
        frame = x, y, cell_m, 1 / cell_m, columns, rows
        grid = Grid(*frame, shapes.points_m, marks, covered, crossed, head, runs)
        if _fill(grid, shapes.chain_start, shapes.point_start, bounds_m, reach_m, polygons, flips):
            return grid
        capacity *= 4


@kernel
def _overlap(
    bounds_m: F64, shape_start: I64, marks: U8, window: Window, reach_m: float
) -> tuple[float, float, float, float, int]:
    """The part of the window that marked shapes can reach, and how many points those have."""
    left, bottom, right, top, points = window[2], window[3], window[0], window[1], 0
    for shape in range(len(marks)):
        x0, y0 = bounds_m[shape, 0] - reach_m, bounds_m[shape, 1] - reach_m
        x1, y1 = bounds_m[shape, 2] + reach_m, bounds_m[shape, 3] + reach_m
        near = x0 <= window[2] and y0 <= window[3] and x1 >= window[0] and y1 >= window[1]
        if near and marks[shape]:
            left, bottom, right, top = min(left, x0), min(bottom, y0), max(right, x1), max(top, y1)
            points += shape_start[shape + 1] - shape_start[shape]
    left, bottom = max(left, window[0]), max(bottom, window[1])
    return left, bottom, min(right, window[2]), min(top, window[3]), points


@inlined
def _span(low: float, high: float, count: int) -> tuple[int, int]:
    """The cells, as a range, that coordinates from `low` to `high` fall in."""
    return int(min(max(low, 0.0), float(count))), int(min(max(high + 1, 0.0), float(count)))


@inlined
def _add_run(grid: Grid, used: int, cell: int, shape: int, first: int, end: int) -> int:
    run = grid.runs[used]
    run[_SHAPE], run[_FIRST], run[_END] = shape, first, end
    run[_NEXT], run[_HOLDS_CENTER] = grid.head[cell], 0
    grid.head[cell] = used
    return used + 1


@kernel
def _fill(
    grid: Grid,
    chain_start: I64,
    point_start: I64,
    bounds_m: F64,
    reach_m: float,
    polygons: bool,
    flips: U8,
) -> bool:
    """Returns False if the runs do not fit. Coordinates here are in cells."""
    points, runs, reach, used = grid.points_m, grid.runs, reach_m * grid.per_m, 0
    for shape in range(len(grid.marks)):
        mark = grid.marks[shape]
        if not mark or math.isnan(bounds_m[shape, 0]):
            continue
        x0, y0 = _in_cells(grid, bounds_m[shape, 0], bounds_m[shape, 1])
        x1, y1 = _in_cells(grid, bounds_m[shape, 2], bounds_m[shape, 3])
        left, right = _span(x0 - reach, x1 + reach, grid.columns)
        bottom, top = _span(y0 - reach, y1 + reach, grid.rows)
        if left >= right or bottom >= top:
            continue
        for chain in range(chain_start[shape], chain_start[shape + 1]):
            for edge in range(point_start[chain], point_start[chain + 1] - 1):
                x0, y0 = _in_cells(grid, points[edge, 0], points[edge, 1])
                x1, y1 = _in_cells(grid, points[edge + 1, 0], points[edge + 1, 1])
                if y0 > y1:
                    x0, y0, x1, y1 = x1, y1, x0, y0
                first_row, end_row = _span(y0 - reach, y1 + reach, grid.rows)
                for row in range(first_row, end_row):
                    if polygons and y0 <= row + 0.5 < y1:
                        x = x0 + (x1 - x0) * (row + 0.5 - y0) / (y1 - y0)
                        if x + 0.5 < right:
                            flips[row * grid.columns + int(max(x + 0.5, float(left)))] ^= 1
                    xa, xb = x0, x1
                    if y1 - y0 > 1:  # Only the part of a long edge that is near this row.
                        slope = (x1 - x0) / (y1 - y0)
                        xa = x0 + slope * (max(row - reach, y0) - y0)
                        xb = x0 + slope * (min(row + 1 + reach, y1) - y0)
                    first, end = _span(min(xa, xb) - reach, max(xa, xb) + reach, grid.columns)
                    if used + end - first > len(runs):
                        return False
                    for cell in range(row * grid.columns + first, row * grid.columns + end):
                        run = grid.head[cell]
                        if run >= 0 and runs[run, _END] == edge:
                            runs[run, _END] = edge + 1
                        else:
                            used = _add_run(grid, used, cell, shape, edge, edge + 1)
                            grid.crossed[cell] |= mark
        for row in range(bottom, top if polygons else bottom):
            if used + right - left > len(runs):
                return False
            inside = 0
            for cell in range(row * grid.columns + left, row * grid.columns + right):
                inside ^= flips[cell]
                flips[cell] = 0
                if inside:
                    if grid.head[cell] < 0 or runs[grid.head[cell], _SHAPE] != shape:
                        used = _add_run(grid, used, cell, shape, -1, -1)
                        grid.covered[cell] |= mark
                    runs[grid.head[cell], _HOLDS_CENTER] = 1
    return True


@inlined
def _in_cells(grid: Grid, x: float, y: float) -> tuple[float, float]:
    return (x - grid.x) * grid.per_m, (y - grid.y) * grid.per_m


@inlined
def _cell(grid: Grid, x: float, y: float) -> int:
    column, row = _in_cells(grid, x, y)
    if (column >= 0) & (column < grid.columns) & (row >= 0) & (row < grid.rows):
        return int(row) * grid.columns + int(column)
    return -1


@inlined
def _holds(grid: Grid, run: int, x: float, y: float) -> tuple[bool, int]:
    """Whether the polygon whose runs start here holds the point, and the run after its last."""
    points, runs, shape = grid.points_m, grid.runs, grid.runs[run, _SHAPE]
    column, row = _in_cells(grid, x, y)
    # From here on the point is the origin.
    center_x = (int(column) + 0.5) * grid.cell_m - (x - grid.x)
    center_y = (int(row) + 0.5) * grid.cell_m - (y - grid.y)
    inside, on_edge = runs[run, _HOLDS_CENTER] != 0, False
    while run >= 0 and runs[run, _SHAPE] == shape:
        for edge in range(runs[run, _FIRST], runs[run, _END]):
            x0, y0 = points[edge, 0] - x, points[edge, 1] - y
            x1, y1 = points[edge + 1, 0] - x, points[edge + 1, 1] - y
            side0, side1 = center_x * y0 - center_y * x0, center_x * y1 - center_y * x1
            of_point = x0 * y1 - x1 * y0
            of_center = of_point + side0 - side1
            inside ^= ((side0 > 0) != (side1 > 0)) & ((of_point > 0) != (of_center > 0))
            on_edge |= (of_point == 0) & (x0 * x1 + y0 * y1 <= 0)
        run = runs[run, _NEXT]
    return inside and not on_edge, run


@inlined
def holder(grid: Grid, x: float, y: float, mark: int, below: int) -> int:
    """The last polygon before `below` with that mark that holds the point, or -1.

    The boundary is outside.
    """
    cell = _cell(grid, x, y)
    run = grid.head[cell] if cell >= 0 else -1
    while run >= 0:
        shape: int = grid.runs[run, _SHAPE]
        if shape < below and grid.marks[shape] & mark:
            inside, run = _holds(grid, run, x, y)
            if inside:
                return shape
        else:
            run = grid.runs[run, _NEXT]
    return -1


@inlined
def is_inside(grid: Grid, x: float, y: float, mark: int) -> bool:
    """Whether any polygon with that mark holds the point."""
    cell = _cell(grid, x, y)
    if cell < 0:
        return False
    if grid.covered[cell] & mark:
        return True
    return bool(grid.crossed[cell] & mark) and holder(grid, x, y, mark, len(grid.marks)) >= 0


@inlined
def is_near(grid: Grid, x: float, y: float, distance_m: float) -> bool:
    """Whether an edge is within a distance, which may be at most the grid's reach."""
    cell = _cell(grid, x, y)
    run = grid.head[cell] if cell >= 0 else -1
    while run >= 0:
        for edge in range(grid.runs[run, _FIRST], grid.runs[run, _END]):
            if foot(grid.points_m, edge, edge + 1, x, y)[0] <= distance_m * distance_m:
                return True
        run = grid.runs[run, _NEXT]
    return False


@inlined
def polygon_met(grid: Grid, box: Rectangle, chosen: Mask) -> int:
    """A chosen polygon that meets the box, or -1. The grid must reach the box's corners."""
    cell = _cell(grid, box.x, box.y)
    run = grid.head[cell] if cell >= 0 else -1
    previous = -1
    while run >= 0:
        shape: int = grid.runs[run, _SHAPE]
        if chosen[shape]:
            met = False
            for edge in range(grid.runs[run, _FIRST], grid.runs[run, _END]):
                met |= meets_segment(box, grid.points_m, edge)
            if met or (shape != previous and _holds(grid, run, box.x, box.y)[0]):
                return shape
        previous, run = shape, grid.runs[run, _NEXT]
    return -1


def crossings(
    grid: Grid, points_m: F64, direction: F64, reach_m: float
) -> tuple[I64, I64, I64, F64]:
    """Where lines through (K, 2) points along unit vectors meet edges, within the grid's reach.

    For each meeting: the point, the shape, the edge's first point, and the signed distance.
    """
    count = 8 * len(points_m)
    while True:
        found, along_m = np.empty((3, count), np.int64), np.empty(count)
        count = _crossings(grid, points_m, direction, float(reach_m), found, along_m)
        if count <= len(along_m):
            return found[0, :count], found[1, :count], found[2, :count], along_m[:count]


@kernel
def _crossings(
    grid: Grid, points_m: F64, direction: F64, reach_m: float, found: I64, along_m: F64
) -> int:
    points, runs, count = grid.points_m, grid.runs, 0
    for point in range(len(points_m)):
        x, y = points_m[point, 0], points_m[point, 1]
        cos, sin, cell = direction[point, 0], direction[point, 1], _cell(grid, x, y)
        run = grid.head[cell] if cell >= 0 else -1
        while run >= 0:
            for edge in range(runs[run, _FIRST], runs[run, _END]):
                x0, y0 = points[edge, 0] - x, points[edge, 1] - y
                x1, y1 = points[edge + 1, 0] - x, points[edge + 1, 1] - y
                side0, side1 = y0 * cos - x0 * sin, y1 * cos - x1 * sin
                if (side0 > 0) != (side1 > 0):
                    away_m = (x0 * y1 - x1 * y0) / (side1 - side0)
                    if abs(away_m) <= reach_m and count < len(along_m):
                        found[0, count], found[1, count] = point, runs[run, _SHAPE]
                        found[2, count], along_m[count] = edge, away_m
                    count += abs(away_m) <= reach_m
            run = runs[run, _NEXT]
    return count
