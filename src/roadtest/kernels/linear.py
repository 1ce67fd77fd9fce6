"""Small linear algebra without BLAS, whose results depend on its build and on the processor."""

from __future__ import annotations

import numpy as np

from roadtest.base.arrays import F64
from roadtest.kernels.jit import kernel


def solve(normal: F64, right: F64) -> F64:
    """X such that normal @ X = right, for a positive definite (N, N) matrix and (N, M) columns."""
    rows = np.hstack([normal, right])
    for pivot in range(len(rows)):
        scaled = rows[pivot] / rows[pivot, pivot]
        rows -= rows[:, pivot, None] * scaled
        rows[pivot] = scaled
    return np.ascontiguousarray(rows[:, len(rows) :])


def product(matrix: F64, columns: F64, *, decimals: int | None = None) -> F64:
    """(R, N) @ (N, K), quickest for a banded matrix. No column's result depends on the others."""
    result = np.empty((len(matrix), columns.shape[1]))
    scale = 0.0 if decimals is None else 10.0**decimals
    multiply(np.ascontiguousarray(matrix), np.ascontiguousarray(columns), scale, result)
    return result


@kernel
def multiply(matrix: F64, columns: F64, scale: float, result: F64) -> None:
    for row in range(matrix.shape[0]):
        weight, total = matrix[row], result[row]
        for k in range(len(total)):
            total[k] = 0.0
        at, end = 0, len(weight)
        while at < end and weight[at] == 0:
            at += 1
        while end > at and weight[end - 1] == 0:
            end -= 1
        while at + 4 <= end:  # Four at a time, or storing the total would be most of the work.
            a, b, c, d = columns[at], columns[at + 1], columns[at + 2], columns[at + 3]
            wa, wb, wc, wd = weight[at], weight[at + 1], weight[at + 2], weight[at + 3]
            for k in range(len(total)):
                total[k] += (wa * a[k] + wb * b[k]) + (wc * c[k] + wd * d[k])
            at += 4
        for rest in range(at, end):
            a, wa = columns[rest], weight[rest]
            for k in range(len(total)):
                total[k] += wa * a[k]
        for k in range(len(total) if scale else 0):
            total[k] = np.rint(total[k] * scale) / scale
