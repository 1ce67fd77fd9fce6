"""What PDM-Closed expects of the others: the nearest keep their speed, and red lights stay red."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I64, U8, Mask
from roadtest.kernels.gaps import Polygons, boundary_gap_m, encloses
from roadtest.kernels.jit import inlined, kernel
from roadtest.kernels.rectangles import Rectangle, meet, rectangle_at
from roadtest.kernels.tree_order import Tree, rank_shapes
from roadtest.model.episode import Objects
from roadtest.model.lights import RED
from roadtest.model.resampling import STEP_S
from roadtest.model.scenario import FIRST_STATIC_KIND, VEHICLE
from roadtest.sim.planners.pdm.settings import Settings

HELD_STEPS = 2  # A forecast moves on, and a leader is chosen, only this often.
_MOST_VEHICLES, _MOST_PEDESTRIANS, _MOST_STATIC = 50, 25, 50
_RED = tuple(map(int, RED))
_COS, _SIN, _DX, _DY = range(4)


class Forecast(NamedTuple):
    """Room for N objects, filled from both ends."""

    kind: U8
    size_lw_m: F64
    speed_mps: F64
    motion: F64  # (N, 4) the heading's cosine and sine, and the velocity that is expected
    pose: F64  # (T, N, 3)
    track: I64
    counts: I64  # (2,) of the first, and of the last: those meet the ego now, and are ignored.
    most: tuple[int, int, int, int]  # Vehicles, pedestrians, two-wheelers, and all that is static.
    true_velocity: bool

    @staticmethod
    def empty(steps: int, settings: Settings) -> Forecast:
        most = _MOST_VEHICLES, _MOST_PEDESTRIANS, int(settings.most_two_wheelers), _MOST_STATIC
        count, rules = sum(most), (most, bool(settings.vru_true_velocity))
        numbers = (np.empty(shape) for shape in [(count, 2), count, (count, 4), (steps, count, 3)])
        size_lw_m, speed_mps, motion, pose = numbers
        kind, track = np.empty(count, np.uint8), np.empty(count, np.int64)
        return Forecast(
            kind, size_lw_m, speed_mps, motion, pose, track, np.zeros(2, np.int64), *rules
        )


class RouteLights(NamedTuple):
    """The S lit lanes of the route."""

    listed: I64  # Where each is among all lit lanes.
    area: I64
    center_m: F64  # (S, 2) the centroid
    red: Mask
    entered: Mask  # Whether it has held the whole ego while red. From then on it is no obstacle.
    leaf: I64  # Its row in the tree that settles ties.


@inlined
def box_at(forecast: Forecast, other: int, step: int) -> Rectangle:
    start, motion, size_m = (
        forecast.pose[0, other],
        forecast.motion[other],
        forecast.size_lw_m[other],
    )
    after_s = (step - step % HELD_STEPS) * STEP_S
    x, y = start[0] + after_s * motion[_DX], start[1] + after_s * motion[_DY]
    return Rectangle(x, y, motion[_COS], motion[_SIN], size_m[0] / 2, size_m[1] / 2)


@inlined
def _is_among_nearest(objects: Objects, away_m: F64, at: int, found: Forecast) -> bool:
    kind, nearer = min(objects.kind[at], FIRST_STATIC_KIND), 0
    for other in range(len(away_m)):
        before = (away_m[other] < away_m[at]) | ((away_m[other] == away_m[at]) & (other < at))
        nearer += before & (min(objects.kind[other], FIRST_STATIC_KIND) == kind)
    return bool(nearer < found.most[kind])


@kernel
def foresee(
    objects: Objects, ignored: I64, ego: Rectangle, radius_m: float, away_m: F64, found: Forecast
) -> None:
    for at in range(len(away_m)):
        dx, dy = objects.pose[at, 0] - ego.x, objects.pose[at, 1] - ego.y
        away_m[at] = math.sqrt(dx * dx + dy * dy)
        for track in ignored:
            if track == objects.track[at]:
                away_m[at] = math.inf
    count = touched = 0
    for at in range(len(away_m)):
        if not (away_m[at] <= radius_m and _is_among_nearest(objects, away_m, at, found)):
            continue
        length_m, width_m = objects.size_lw_m[at, 0], objects.size_lw_m[at, 1]
        box = rectangle_at(objects.pose[at], length_m, width_m)
        if meet(ego, box):
            row, touched = len(found.kind) - 1 - touched, touched + 1
        else:
            row, count = count, count + 1
        found.track[row] = objects.track[at]
        dx, dy = objects.velocity_mps[at, 0], objects.velocity_mps[at, 1]
        if objects.kind[at] >= FIRST_STATIC_KIND or math.isnan(dx + dy):
            dx = dy = 0.0
        speed_mps = math.sqrt(dx * dx + dy * dy)
        if objects.kind[at] == VEHICLE or not found.true_velocity:
            ahead_mps = speed_mps if dx * box.cos + dy * box.sin > 0 else -speed_mps
            dx, dy = ahead_mps * box.cos, ahead_mps * box.sin
        found.kind[row], found.speed_mps[row] = objects.kind[at], speed_mps
        found.size_lw_m[row, 0], found.size_lw_m[row, 1] = length_m, width_m
        motion = found.motion[row]
        motion[_COS], motion[_SIN], motion[_DX], motion[_DY] = box.cos, box.sin, dx, dy
        found.pose[0, row, 0], found.pose[0, row, 1] = box.x, box.y
        for step in range(len(found.pose)):
            moved, pose = box_at(found, row, step), found.pose[step, row]
            pose[0], pose[1], pose[2] = moved.x, moved.y, objects.pose[at, 2]
    found.counts[0], found.counts[1] = count, touched


@kernel
def see_lights(states: U8, ego: Rectangle, areas: Polygons, lights: RouteLights) -> None:
    for at in range(len(lights.area)):
        lights.red[at] = states[lights.listed[at]] in _RED
        if lights.red[at] and encloses(areas, lights.area[at], ego.x, ego.y):
            lights.entered[at] |= boundary_gap_m(ego, areas, lights.area[at], 0.0) > 0


@inlined
def rank_obstacles(
    forecast: Forecast, lights: RouteLights, areas: Polygons, step: int, tree: Tree
) -> None:
    """Objects keep their rows in the tree. After them come those touched, and the red lights."""
    count, touched = forecast.counts[0], forecast.counts[1]
    for at in range(count + touched):
        box = box_at(forecast, at if at < count else len(forecast.kind) - 1 - (at - count), step)
        wide_m = abs(box.cos) * box.half_length + abs(box.sin) * box.half_width
        high_m = abs(box.sin) * box.half_length + abs(box.cos) * box.half_width
        for side, bound_m in enumerate(
            (box.x - wide_m, box.y - high_m, box.x + wide_m, box.y + high_m)
        ):
            tree.bounds_m[at, side] = bound_m
    count += touched
    for light in range(len(lights.area)):
        lights.leaf[light] = count
        for side in range(4):
            tree.bounds_m[count, side] = areas.bounds_m[lights.area[light], side]
        count += lights.red[light]
    rank_shapes(tree, count)
