"""Chamfer distances between map lines, the matches that they give, and average precision."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import shapely

from roadtest.base.arrays import F64, I64, Array, Mask, group_of_rows, ranges, starts_of
from roadtest.geometry.shapes import Shapes
from roadtest.kernels.jit import inlined, kernel
from roadtest.model.map_elements import CLASSES, MapElements

BUFFER_M = 2.0
_MOST_AT_ONCE = 1 << 22  # Pairs and samples, unless one frame has more.


@dataclass(frozen=True, eq=False)
class Samples:
    """Points along each of N lines. x and y are apart, so that the compiler takes many at once."""

    start: I64  # (N + 1,)
    x: F64
    y: F64
    bounds_m: F64  # (N, 4) the least x and y, then the greatest

    def buffers(self, rows: I64) -> Array:
        line, point = ranges(self.start[rows], self.start[rows + 1])
        lines = shapely.linestrings(self.x[point], self.y[point], indices=line)
        with np.errstate(all="ignore"):  # GEOS divides by zero where a line doubles back.
            return np.asarray(shapely.buffer(lines, BUFFER_M, cap_style="flat", join_style="mitre"))


@dataclass(frozen=True, eq=False)
class Pairs:
    """Predictions and truth lines of one frame and class that lie near each other."""

    predicted: I64
    truth: I64
    distance_m: F64
    overlap: Mask  # Whether their buffers meet. Where nobody asked, they do.


def lengths_m(lines: Shapes) -> F64:
    """Added up in GEOS's order, since the last bit can decide how many samples there are."""
    line = group_of_rows(lines.point_start)
    x, y = np.diff(lines.points_m, axis=0).T
    steps_m = np.sqrt(x * x + y * y) * (line[1:] == line[:-1])
    return np.bincount(line[1:], steps_m, len(lines)).astype(np.float64)


def resample(lines: Shapes, count: int | None, step_m: float | None = None) -> Samples:
    """`count` even points, or one every `step_m` and the end. Lines have two points or more."""
    length_m = lengths_m(lines)
    if step_m is None:
        assert count is not None
        counts, steps_m = np.full(len(lines), count), length_m / (count - 1)
    else:
        counts = 2 + np.maximum(np.ceil((length_m - step_m) / step_m), 0).astype(np.int64)
        steps_m = np.full(len(lines), step_m)
    start = starts_of(counts)
    x, y, bounds_m = np.empty(start[-1]), np.empty(start[-1]), np.empty((len(lines), 4))
    _resample(np.array(lines.points_m, order="C"), lines.point_start, steps_m, start, x, y)
    if len(lines):
        for column, extreme in enumerate([np.minimum, np.minimum, np.maximum, np.maximum]):
            bounds_m[:, column] = extreme.reduceat((x, y)[column % 2], start[:-1])
    return Samples(start, x, y, bounds_m)


def near_pairs(
    predicted: MapElements,
    truth: MapElements,
    *,
    count: int | None,
    step_m: float | None = None,
    limit_m: float,
    buffers: bool = False,
) -> Pairs:
    """Every pair whose Chamfer distance is within the limit, in the order of both."""
    groups = [group_of_rows(e.frame_start) * len(CLASSES) + e.label for e in (predicted, truth)]
    order = np.argsort(groups[1], kind="stable")
    first, end = (np.searchsorted(groups[1][order], groups[0], side) for side in ("left", "right"))
    lines, frames = Shapes.joined(predicted.lines, truth.lines), len(truth.frame_start) - 1
    size = lengths_m(lines).sum() / step_m if step_m else len(lines) * (count or 0)
    if size + (end - first).sum() > _MOST_AT_ONCE and frames > 1:
        rules = functools.partial(
            near_pairs, count=count, step_m=step_m, limit_m=limit_m, buffers=buffers
        )
        halves = np.split(np.arange(frames), [frames // 2])
        one, two = (rules(predicted.of_frames(half), truth.of_frames(half)) for half in halves)
        return Pairs(
            np.append(one.predicted, two.predicted + predicted.frame_start[frames // 2]),
            np.append(one.truth, two.truth + truth.frame_start[frames // 2]),
            np.append(one.distance_m, two.distance_m),
            np.append(one.overlap, two.overlap),
        )
    ours, at = ranges(first, end)
    theirs = order[at] + len(predicted.label)
    samples = resample(lines, count, step_m)
    distance_m, overlap = np.empty(len(ours)), np.zeros(len(ours), np.bool_)
    scratch = np.empty(np.diff(samples.start).max(initial=0))
    columns = samples.start, samples.x, samples.y, samples.bounds_m
    _distances(*columns, ours, theirs, float(limit_m), scratch, distance_m, overlap)
    near = np.flatnonzero(distance_m <= limit_m)
    ours, theirs, overlap = ours[near], theirs[near], overlap[near] | (not buffers)
    if len(unsure := np.flatnonzero(~overlap)):
        overlap[unsure] = shapely.intersects(
            samples.buffers(ours[unsure]), samples.buffers(theirs[unsure])
        )
    return Pairs(ours, theirs - len(predicted.label), distance_m[near], overlap)


def match(
    pairs: Pairs, usable: Mask, score: F64, truth_count: int, thresholds_m: Sequence[float]
) -> tuple[F64, Mask]:
    """For P predictions and then the truth: (P,) distances, and (P + G, T) whether it is matched.

    A prediction only ever takes its nearest line, the first on a tie, and the highest score wins
    it. The distance is infinite where no line is near.
    """
    rows = np.flatnonzero(usable)
    rows = rows[np.lexsort((pairs.distance_m[rows], pairs.predicted[rows]))]
    rows = rows[np.diff(pairs.predicted[rows], prepend=-1) > 0]
    distance_m = np.full(len(score), np.inf)
    distance_m[pairs.predicted[rows]] = pairs.distance_m[rows]
    rows = rows[np.argsort(-score[pairs.predicted[rows]], kind="stable")]
    matched = np.zeros((len(score) + truth_count, len(thresholds_m)), np.bool_)
    for column, threshold_m in enumerate(thresholds_m):
        close = rows[pairs.distance_m[rows] <= threshold_m]
        taken, first = np.unique(pairs.truth[close], return_index=True)
        matched[pairs.predicted[close[first]], column] = True
        matched[len(score) + taken, column] = True
    return distance_m, matched


def precision_areas(scene: I64, matched: Mask, counts: I64) -> F64:
    """(T, R) AP times the number of truth lines, if each scene counted as in (R, S) `counts`.

    The (P,) predictions are in descending score. AP is the area under the precision's envelope.
    """
    weights = np.array(counts.T, np.float64, order="C")

    def total(rows: Mask | slice) -> F64:
        sums: F64 = np.einsum("s,sr->r", np.bincount(scene[rows], minlength=len(weights)), weights)
        return sums

    hits = np.array([total(column) for column in matched.T])
    area = np.zeros_like(hits)
    columns = np.array(scene, np.int64), np.array(matched, order="C")
    _areas(*columns, weights, total(slice(None)), hits, np.zeros_like(hits), area)
    return area


@kernel
def _areas(
    scene: I64, matched: Mask, weights: F64, seen: F64, hits: F64, best: F64, area: F64
) -> None:
    """From the lowest score up, so that the envelope is a running maximum."""
    for row in range(len(scene) - 1, -1, -1):
        weight = weights[scene[row]]
        for threshold in range(matched.shape[1]):
            if matched[row, threshold]:
                own_hits, own_best, own_area = hits[threshold], best[threshold], area[threshold]
                for draw in range(len(weight)):
                    precision = own_hits[draw] / (seen[draw] if seen[draw] > 1.0 else 1.0)
                    envelope = precision if precision > own_best[draw] else own_best[draw]
                    own_best[draw] = envelope
                    own_area[draw] += weight[draw] * envelope
                    own_hits[draw] -= weight[draw]
        for draw in range(len(weight)):
            seen[draw] -= weight[draw]


@kernel
def _resample(points: F64, point_start: I64, steps_m: F64, start: I64, x: F64, y: F64) -> None:
    for line in range(len(steps_m)):
        at, last, passed_m = start[line], start[line + 1] - 1, 0.0
        for point in range(point_start[line], point_start[line + 1] - 1):
            dx, dy = (
                points[point + 1, 0] - points[point, 0],
                points[point + 1, 1] - points[point, 1],
            )
            length_m = math.sqrt(dx * dx + dy * dy)
            while at < last and (at - start[line]) * steps_m[line] < passed_m + length_m:
                share = ((at - start[line]) * steps_m[line] - passed_m) / length_m
                x[at], y[at] = dx * share + points[point, 0], dy * share + points[point, 1]
                at += 1
            passed_m += length_m
        end = point_start[line + 1] - 1
        for rest in range(at, last + 1):
            x[rest], y[rest] = points[end, 0], points[end, 1]


@kernel
def _distances(
    start: I64,
    x: F64,
    y: F64,
    bounds_m: F64,
    ours: I64,
    theirs: I64,
    limit_m: float,
    scratch: F64,
    distance_m: F64,
    overlap: Mask,
) -> None:
    """Infinity where a cheap bound is over the limit. `overlap` is set only where it is certain."""
    most_m = 2 * limit_m + 1e-6  # For both directions together.
    for pair in range(len(ours)):
        a, b = ours[pair], theirs[pair]
        distance_m[pair] = math.inf
        gap_x = max(bounds_m[a, 0] - bounds_m[b, 2], bounds_m[b, 0] - bounds_m[a, 2])
        gap_y = max(bounds_m[a, 1] - bounds_m[b, 3], bounds_m[b, 1] - bounds_m[a, 3])
        if 2 * max(gap_x, gap_y) > most_m:
            continue
        ax, ay = x[start[a] : start[a + 1]], y[start[a] : start[a + 1]]
        bx, by = x[start[b] : start[b + 1]], y[start[b] : start[b + 1]]
        least_m = _mean_to_box(bx, by, bounds_m[a])
        if least_m > most_m or least_m + _mean_to_box(ax, ay, bounds_m[b]) > most_m:
            continue
        there_m = _mean_to_points(ax, ay, bx, by, scratch)
        if there_m + least_m > most_m:
            continue
        beside = _is_beside(ax, ay, bx, by, scratch)
        distance_m[pair] = (there_m + _mean_to_points(bx, by, ax, ay, scratch)) / 2
        overlap[pair] = beside or _is_beside(bx, by, ax, ay, scratch)


@inlined
def _mean_to_box(x: F64, y: F64, box: F64) -> float:
    """A lower bound, without square roots."""
    left, low, right, high = box[0], box[1], box[2], box[3]
    total = 0.0
    for at in range(len(x)):
        total += max(max(left - x[at], x[at] - right), max(low - y[at], y[at] - high), 0.0)
    return total / len(x)


@kernel
def _mean_to_points(x: F64, y: F64, other_x: F64, other_y: F64, squares: F64) -> float:
    """Leaves each point's squared distance in `squares`."""
    for at in range(len(x)):
        squares[at] = math.inf
    last = len(other_x) - 1
    for other in range(0, last + 1, 4):  # Four at a time, or the time goes into `squares`.
        second, third, fourth = min(other + 1, last), min(other + 2, last), min(other + 3, last)
        x0, x1, x2, x3 = other_x[other], other_x[second], other_x[third], other_x[fourth]
        y0, y1, y2, y3 = other_y[other], other_y[second], other_y[third], other_y[fourth]
        for at in range(len(x)):
            square = _nearer(squares[at], x[at] - x0, y[at] - y0)
            square = _nearer(square, x[at] - x1, y[at] - y1)
            square = _nearer(square, x[at] - x2, y[at] - y2)
            squares[at] = _nearer(square, x[at] - x3, y[at] - y3)
    total = 0.0
    for at in range(len(x)):
        total += math.sqrt(squares[at])
    return total / len(x)


@inlined
def _nearer(square: float, dx: float, dy: float) -> float:
    other = dx * dx + dy * dy
    return other if other < square else square


@kernel
def _is_beside(x: F64, y: F64, other_x: F64, other_y: F64, squares: F64) -> bool:
    """Whether a point of one line is well inside the other's buffer, clear of its flat ends."""
    last = len(other_x) - 1
    for at in range(1, len(x) - 1):
        to_end = _nearer(math.inf, x[at] - other_x[0], y[at] - other_y[0])
        to_end = _nearer(to_end, x[at] - other_x[last], y[at] - other_y[last])
        moves = abs(x[at] - x[0]) + abs(y[at] - y[0]) > 0.01  # A point has no buffer.
        if moves and squares[at] < (0.75 * BUFFER_M) ** 2 and to_end > squares[at] + 0.25:
            return True
    return False
