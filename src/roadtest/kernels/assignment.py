"""Optimal assignment between two sets of which only some pairs are allowed."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.base.arrays import F64, I32, I64, U8, starts_of
from roadtest.kernels.jit import inlined, kernel

OUT, FREE, TAKEN = range(3)  # The states of a column.


class Pairs(NamedTuple):
    """G groups of rows and columns, and E allowed pairs, by row and then by column."""

    row_start: I64  # (G + 1,)
    column_start: I64  # (G + 1,)
    start: I64  # (R + 1,) each row's pairs
    column: I32  # (E,)
    cost: F64  # (E,)


class Workspace(NamedTuple):
    cost: F64
    pair: I64
    only: I64  # For each row of the group, the pair that it could have.
    place: I64  # For each column of the group, its place in the matrix.
    numbers: F64
    links: I64

    @staticmethod
    def of(pairs: Pairs) -> Workspace:
        rows, columns = np.diff(pairs.row_start), np.diff(pairs.column_start)
        cells, side = (rows * columns).max(initial=0), np.maximum(rows, columns).max(initial=0)
        only, place = np.empty((2, side), np.int64)
        numbers, links = np.empty((3, side)), np.empty((4, side), np.int64)
        cost, pair = np.empty(cells), np.empty(cells, np.int64)
        return Workspace(cost, pair, only, place, numbers, links)


def near_pairs(
    row_m: F64, row_start: I64, column_m: F64, column_start: I64, limit_m: float
) -> Pairs:
    """The (N, 2) points of the same group that are under a distance apart, which is the cost."""
    counts, capacity = np.zeros(len(row_m), np.int64), 2 * len(row_m) + len(column_m)
    while True:
        column, cost = np.empty(capacity, np.int32), np.empty(capacity)
        found = _near(
            row_m, row_start, column_m, column_start, float(limit_m), counts, column, cost
        )
        if found <= capacity:
            return Pairs(row_start, column_start, starts_of(counts), column[:found], cost[:found])
        capacity = found


@kernel
def _near(
    row_m: F64,
    row_start: I64,
    column_m: F64,
    column_start: I64,
    limit_m: float,
    counts: I64,
    column: I32,
    cost: F64,
) -> int:
    found = 0
    for group in range(len(row_start) - 1):
        for row in range(row_start[group], row_start[group + 1]):
            before = found
            for other in range(column_start[group], column_start[group + 1]):
                dx, dy = row_m[row, 0] - column_m[other, 0], row_m[row, 1] - column_m[other, 1]
                if abs(dx) < limit_m and math.sqrt(dx * dx + dy * dy) < limit_m:
                    if found < len(cost):
                        column[found], cost[found] = other, math.sqrt(dx * dx + dy * dy)
                    found += 1
            counts[row] = found - before
    return found


def cheapest(pairs: Pairs) -> I64:
    """(R,) each row's pair, or -1, for the least total of costs that are all below 0."""
    chosen = np.full(len(pairs.start) - 1, -1)
    state = np.full(pairs.column_start[-1], FREE, np.uint8)
    _cheapest(pairs, chosen, state, Workspace.of(pairs))
    return chosen


@kernel
def _cheapest(pairs: Pairs, chosen: I64, state: U8, work: Workspace) -> None:
    for group in range(len(pairs.row_start) - 1):
        assign(pairs, group, False, chosen, state, work)


@inlined
def assign(pairs: Pairs, group: int, most: bool, chosen: I64, state: U8, work: Workspace) -> None:
    """Give a group's rows that have no pair yet the free columns, at the least total cost.

    With `most`, as many pairs as possible come first. Where there is a choice at all, it is made on
    the whole matrix, so that ties go as they do in SciPy, on which the official tools run.
    """
    first_row, end_row = pairs.row_start[group], pairs.row_start[group + 1]
    first, end = pairs.column_start[group], pairs.column_start[group + 1]
    for at in range(end - first):
        work.place[at] = -1
    contested, dearest = False, 0.0
    for row in range(first_row, end_row):
        work.only[row - first_row] = -1
        for pair in range(pairs.start[row], pairs.start[row + 1] if chosen[row] < 0 else 0):
            at = pairs.column[pair] - first
            if state[first + at] == FREE:
                contested |= work.only[row - first_row] >= 0 or work.place[at] >= 0
                work.only[row - first_row] = work.place[at] = pair
                dearest = max(dearest, pairs.cost[pair])
    rows, columns = end_row - first_row, 0
    if not contested:
        for at in range(rows):
            if work.only[at] >= 0:
                chosen[first_row + at], state[pairs.column[work.only[at]]] = work.only[at], TAKEN
        return
    for at in range(end - first):
        work.place[at], columns = columns, columns + (state[first + at] != OUT)
    short, long = min(rows, columns), max(rows, columns)
    for cell in range(short * long):
        work.cost[cell], work.pair[cell] = 2 * short * (dearest + 1) + 1 if most else 0.0, -1
    for at in range(rows):
        row = first_row + at
        for pair in range(pairs.start[row], pairs.start[row + 1] if chosen[row] < 0 else 0):
            if state[pairs.column[pair]] == FREE:
                place = work.place[pairs.column[pair] - first]
                cell = at * long + place if rows <= columns else place * long + at
                work.cost[cell], work.pair[cell] = pairs.cost[pair], pair
    _solve(work, short, long)
    for at in range(short):
        place = work.links[0, at]
        pair = work.pair[at * long + place]
        if pair >= 0:
            chosen[first_row + (at if rows <= columns else place)] = pair
            state[pairs.column[pair]] = TAKEN


@inlined
def _solve(work: Workspace, rows: int, columns: int) -> None:
    """Shortest augmenting paths (Crouse, 2016) on `work.cost`. `links[0]` gets the columns."""
    row_price, price, distance = work.numbers[0], work.numbers[1], work.numbers[2]
    column_of, row_of, through, queue = work.links[0], work.links[1], work.links[2], work.links[3]
    for at in range(columns):
        row_price[at], price[at], column_of[at], row_of[at] = 0.0, 0.0, -1, -1
    for new in range(rows):
        for at in range(columns):
            queue[at], distance[at] = columns - 1 - at, math.inf
        waiting, row, reached, column = columns, new, 0.0, 0
        while row >= 0:
            best, least = 0, math.inf
            for at in range(waiting):
                column = queue[at]
                via = reached + work.cost[row * columns + column] - row_price[row] - price[column]
                if via < distance[column]:
                    distance[column], through[column] = via, row
                if distance[column] < least or (distance[column] == least and row_of[column] < 0):
                    best, least = at, distance[column]
            column, reached, waiting = queue[best], least, waiting - 1
            queue[best], queue[waiting] = queue[waiting], column
            row = row_of[column]
        row_price[new] += reached
        for at in range(waiting, columns):
            seen = queue[at]
            price[seen] -= reached - distance[seen]
            if row_of[seen] >= 0:
                row_price[row_of[seen]] += reached - distance[seen]
        while column >= 0:
            row = through[column]
            row_of[column] = row
            column_of[row], column = column, column_of[row]
