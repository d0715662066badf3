"""Separation: finding rows that a point of the relaxation violates. No bound depends on this file."""

from __future__ import annotations

import numpy as np

from oom_milp.search._jit import kernel
from oom_milp.search._relaxation.graph import Graph
from oom_milp.search._relaxation.rows import BALL, ENVELOPE, LOG_SUM

JACOBI_SWEEPS = 6
SEGMENT_STEPS = 16
HELD_SHARE = 0.15  # of its centre: the least value at which a logarithm's tangent is taken, where there is a choice


@kernel
def least_eigenpair(graph: Graph, index: int, values: np.ndarray, scratch: np.ndarray) -> tuple[float, np.ndarray]:
    """Of a semidefinite set's matrix, by Jacobi rotations: LAPACK would allocate, and cost more than a pivot."""
    first = np.int64(graph.set_start[index])
    n = int(np.sqrt(graph.set_start[index + 1] - first) + 0.5)
    vectors = n * n  # scratch holds the matrix, then one eigenvector a row
    for i in range(n * n):
        scratch[i] = values[graph.member[first + i]]
        scratch[vectors + i] = 1.0 if i // n == i % n else 0.0
    for _ in range(JACOBI_SWEEPS):
        for p in range(n):
            for q in range(p):
                if abs(scratch[p * n + q]) < 1e-14:
                    continue
                ratio = (scratch[q * n + q] - scratch[p * n + p]) / (2 * scratch[p * n + q])
                tangent = np.copysign(1.0, ratio) / (abs(ratio) + np.sqrt(ratio * ratio + 1))
                cosine = 1 / np.sqrt(tangent * tangent + 1)
                # Rotate the matrix's rows, its columns, and the eigenvectors.
                for one, other, step in ((p * n, q * n, 1), (p, q, n), (vectors + p * n, vectors + q * n, 1)):
                    for i in range(n):
                        a, b = scratch[one + i * step], scratch[other + i * step]
                        scratch[one + i * step] = cosine * (a - tangent * b)
                        scratch[other + i * step] = cosine * (b + tangent * a)
    least = 0
    for i in range(n):
        if scratch[i * n + i] < scratch[least * n + least]:
            least = i
    return scratch[least * n + least], scratch[vectors + least * n : vectors + least * n + n]


@kernel
def _fall(graph: Graph, index: int, change: np.ndarray, along: float) -> float:
    """How far a sum of logarithms falls as each member goes from its centre to centre * (1 + along * change)."""
    first, fall = np.int64(graph.set_start[index]), 0.0
    for i in range(len(change)):
        fall -= graph.weight[first + i] * np.log1p(along * change[i])
    return fall


@kernel
def _log_sum_excess(
    graph: Graph, index: int, values: np.ndarray, vector: np.ndarray, scratch: np.ndarray
) -> tuple[float, float]:
    """The tangent is taken about where the segment from the centre to `values` leaves the set."""
    first, depth = np.int64(graph.set_start[index]), -graph.level[index]
    change = scratch[: graph.set_start[index + 1] - first]
    for i in range(len(change)):
        depth += graph.weight[first + i] * np.log(graph.centre[first + i])
    # A member near 0 would take the whole cut to itself, so members are held off 0 if the point stays outside.
    for least in (HELD_SHARE - 1, -np.inf):
        pole = 1e6  # where the first member reaches 0
        for i in range(len(change)):
            change[i] = max(values[graph.member[first + i]] / graph.centre[first + i] - 1, least)
            pole = min(pole, -1 / change[i]) if change[i] < 0 else pole
        along = min(1.0, pole * (1 - 1e-12)) if depth > 0 else 0.0
        fall = _fall(graph, index, change, along)
        if fall > 1.1 * depth or pole > 1 / (1 - HELD_SHARE) + 1e-9:
            break
    # The tangent at any outside point of the segment cuts `values` off, so `along` stays outside as it closes in.
    inner, trial_fall, trial = 0.0, fall, along
    for _ in range(SEGMENT_STEPS):
        if depth <= 0 or fall < 1.05 * depth:
            break
        trial *= np.sqrt(1.02 * depth / max(trial_fall, 0.1 * depth))  # right where the fall is quadratic
        if not inner < trial < along:
            trial = pole - np.sqrt((pole - inner) * (pole - along))  # right where one logarithm dominates
        trial_fall = _fall(graph, index, change, trial)
        if trial_fall < depth:
            inner = trial
        else:
            along, fall = trial, trial_fall
    excess, inside = fall - depth, depth - fall
    for i in range(len(change)):
        centre = graph.centre[first + i]
        touching = max(centre * (1 + along * change[i]), 1e-30)  # a steeper slope would overflow single precision
        vector[i] = slope = graph.weight[first + i] / touching
        excess += slope * (touching - values[graph.member[first + i]])
        inside += slope * (centre - touching)
    return excess, max(inside, 1e-300)


@kernel
def best_cut(
    graph: Graph, index: int, values: np.ndarray, vector: np.ndarray, scratch: np.ndarray
) -> tuple[float, float]:
    """Write the set's best cut to `vector`. Returns how far `values` lie beyond it, and the centre inside it."""
    first, level = np.int64(graph.set_start[index]), graph.level[index]
    count = np.int64(graph.set_start[index + 1]) - first
    if graph.shape[index] == BALL:
        norm = 0.0
        for i in range(count):
            norm += values[graph.member[first + i]] ** 2
        norm = np.sqrt(norm) + 1e-300
        for i in range(count):
            vector[i] = values[graph.member[first + i]] / norm
        return norm - level, level + 1e-300
    if graph.shape[index] == LOG_SUM:
        return _log_sum_excess(graph, index, values, vector, scratch)
    least, eigenvector = least_eigenpair(graph, index, values, scratch)
    for i in range(len(eigenvector)):
        vector[i] = eigenvector[i]
    return level - least, level + 1e-300


@kernel
def worst_envelope_row(graph: Graph, box: np.ndarray, q: int, values: np.ndarray) -> tuple[float, int]:
    """How far a product lies beyond its most violated McCormick plane, and that row's type."""
    x, y = graph.operand[graph.start[q]], graph.operand[graph.start[q] + 1]
    error, worst, kind = values[q] - values[x] * values[y], -np.inf, 0
    for corner in range(4):
        room = (values[x] - box[corner // 2, x]) * (values[y] - box[corner % 2, y]) + error
        excess = -room if corner // 2 == corner % 2 else room
        if excess > worst:
            worst, kind = excess, corner
    return worst, ENVELOPE + kind
