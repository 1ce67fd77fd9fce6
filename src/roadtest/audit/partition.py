"""Share scenes out so that no two parts come near each other, each part is like the whole, and few
scenes are left out. Candidates start from regions on the map, and annealing improves each."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from roadtest.audit.places import Places
from roadtest.base.arrays import F64, I32, I64
from roadtest.base.parallel import parallel_map
from roadtest.kernels.jit import inlined, kernel

_CELLS_PER_GAP = 8
_MOVES_PER_SCENE = 300
# A part that is a tenth too large, or has a tenth too many night samples, costs as much as leaving
# out a tenth of all samples.
_SIZE_COST, _TRAIT_COST, _EMPTY_COST = 1.0, 1.0, 100.0


class _Problem(NamedTuple):
    """S scenes, P parts and T traits. Part P is for the scenes that are left out."""

    start: I64  # (S + 1,) each scene's neighbours
    neighbour: I32
    amounts: F64  # (S, 1 + T) its share of all samples, and the same under each trait that it has
    shares: F64  # (P,)
    overall: F64  # (1 + T,)


def partition(
    places: Places, shares: F64, gap_m: float, candidates: int, seed: int, workers: int | None
) -> I64:
    """(S,) each scene's part, or -1 where it would bring two parts within `gap_m`."""
    samples = np.bincount(places.scene)
    amounts = np.column_stack([np.ones(len(samples)), *places.traits.values()])
    amounts *= (samples / samples.sum())[:, None]
    problem = _Problem(*_neighbours(places, gap_m), amounts, shares, amounts.sum(axis=0))
    sums_m = np.column_stack([np.bincount(places.scene, x) for x in places.position_m.T])
    center_m = sums_m / samples[:, None]
    center_m[:, 0] += 1e9 * places.location

    def candidate(number: int) -> tuple[float, I64]:
        random = np.random.default_rng([seed, number])
        part = np.full(len(samples), len(shares))
        totals = np.zeros((len(shares) + 1, amounts.shape[1]))
        totals[-1] = problem.overall
        cost, scratch = math.inf, (np.empty_like(totals), totals, part)
        for scene, target, allowed in _moves(center_m, shares, random):
            cost = _try_moves(problem, scene, target, allowed, *scratch)
        for target in np.argsort(-shares, kind="stable"):  # None stays out that harms no part.
            _admit(problem, target, part)
        return cost, part

    _, best = min(parallel_map(candidate, range(candidates), workers), key=lambda each: each[0])
    return np.where(best == len(shares), -1, best)


def _neighbours(places: Places, gap_m: float) -> tuple[I64, I32]:
    """Scenes whose cells of a grid come within the gap, so that standing still costs nothing."""
    from scipy.sparse import csr_matrix
    from scipy.spatial import KDTree

    cell_m = gap_m / _CELLS_PER_GAP
    apart = 4 * _CELLS_PER_GAP * places.location[places.scene]
    cells, cell = np.unique(
        np.column_stack([places.position_m // cell_m, apart]), axis=0, return_inverse=True
    )
    tree = KDTree(cells)
    pairs = tree.sparse_distance_matrix(tree, _CELLS_PER_GAP + 1.5, output_type="ndarray")
    one, other = pairs["i"], pairs["j"]
    close = np.linalg.norm(np.maximum(np.abs(cells[one] - cells[other]) - 1, 0), axis=1)
    near = csr_matrix((close <= _CELLS_PER_GAP, (one, other)))
    visits = csr_matrix((np.ones(len(places.scene), bool), (places.scene, cell.ravel())))
    graph = visits @ near @ visits.T
    graph.eliminate_zeros()
    graph.sort_indices()
    return graph.indptr.astype(np.int64), graph.indices.astype(np.int32)


def _moves(center_m: F64, shares: F64, random: np.random.Generator) -> list[tuple[I64, I64, F64]]:
    """Scenes, the parts to put them in, and how much each move may cost."""
    count = len(center_m)
    regions = random.choice(count, min(count, int(random.integers(4, 64))), replace=False)
    nearest = np.linalg.norm(center_m[:, None] - center_m[regions], axis=2).argmin(axis=1)
    first = random.permutation(count)
    start = random.choice(len(shares), len(regions), p=shares)[nearest[first]]
    moves = _MOVES_PER_SCENE * count
    temperature = np.geomspace(3, 0.05, moves) / count
    later = random.integers(count, size=moves), random.integers(len(shares), size=moves)
    return [
        (first, start, np.full(count, np.inf)),
        (*later, temperature * random.standard_exponential(moves)),
    ]


def _admit(problem: _Problem, target: int, part: I64) -> None:
    out = len(problem.shares)
    for scene in np.flatnonzero(part == out).tolist():
        around = part[problem.neighbour[problem.start[scene] : problem.start[scene + 1]]]
        if ((around == out) | (around == target)).all():
            part[scene] = target


@inlined
def _cost(problem: _Problem, totals: F64) -> float:
    out = len(problem.shares)
    cost: float = totals[out, 0]
    kept = 1 - cost
    for part in range(out):
        size = totals[part, 0]
        if size < 1e-9:
            cost += _EMPTY_COST
            continue
        cost += _SIZE_COST * abs(size / kept / problem.shares[part] - 1)
        for trait in range(1, totals.shape[1]):
            cost += _TRAIT_COST * abs(totals[part, trait] / size - problem.overall[trait])
    return cost


@kernel
def _try_moves(
    problem: _Problem, scenes: I64, targets: I64, allowed: F64, trial: F64, totals: F64, part: I64
) -> float:
    """A scene joins a part, and its neighbours in other parts are left out."""
    out, cost = len(problem.shares), _cost(problem, totals)
    for move in range(len(scenes)):
        scene, target = scenes[move], targets[move]
        if part[scene] == target:
            continue
        for row in range(out + 1):
            for column in range(totals.shape[1]):
                trial[row, column] = totals[row, column]
        around = problem.neighbour[problem.start[scene] : problem.start[scene + 1]]
        most = cost + allowed[move]
        for other in around:  # The scene is among its own neighbours.
            if other == scene or (part[other] != target and part[other] != out):
                for column in range(totals.shape[1]):
                    trial[part[other], column] -= problem.amounts[other, column]
                    trial[target if other == scene else out, column] += problem.amounts[
                        other, column
                    ]
                # What is left out is a floor under the cost, so most moves fail after a few scenes.
                if trial[out, 0] - problem.amounts[scene, 0] > most:
                    break
        after = _cost(problem, trial)
        if after <= most:
            cost = after
            for other in around:
                part[other] = target if other == scene or part[other] == target else out
            for row in range(out + 1):
                for column in range(totals.shape[1]):
                    totals[row, column] = trial[row, column]
    return cost
