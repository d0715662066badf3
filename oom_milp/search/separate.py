"""Finding rows that a point of the relaxation violates. No bound depends on this file."""

from __future__ import annotations

import numpy as np

from oom_milp.search.graph import Graph
from oom_milp.search.jit import kernel
from oom_milp.search.rows import BALL, ENVELOPE, LOG_SUM

JACOBI_SWEEPS = 6


@kernel
def least_eigenpair(graph: Graph, index: int, values: np.ndarray, scratch: np.ndarray) -> tuple[float, np.ndarray]:
    """Of a semidefinite set's matrix, by Jacobi rotations: LAPACK would allocate, and cost more than a pivot."""
    first = np.int64(graph.set_start[index])
    n = int(np.sqrt(graph.set_start[index + 1] - first) + 0.5)
    vectors = n * n  # scratch holds the matrix, then one eigenvector a row
    for i in range(n * n):
        scratch[i], scratch[vectors + i] = values[graph.member[first + i]], i % (n + 1) == 0
    for _ in range(JACOBI_SWEEPS):
        for p in range(n):
            for q in range(p):
                if abs(scratch[p * n + q]) < 1e-14:
                    continue
                ratio = (scratch[q * n + q] - scratch[p * n + p]) / (2 * scratch[p * n + q])
                tangent = np.copysign(1.0, ratio) / (abs(ratio) + np.sqrt(ratio * ratio + 1))
                cosine = 1 / np.sqrt(tangent * tangent + 1)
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
def set_excess(graph: Graph, box: np.ndarray, index: int, values: np.ndarray, vector: np.ndarray, scratch: np.ndarray) -> float:
    """How far `values` lie beyond the set's best cut, whose vector is written to `vector`."""
    first, level = np.int64(graph.set_start[index]), graph.level[index]
    count = np.int64(graph.set_start[index + 1]) - first
    if graph.shape[index] == BALL:
        norm = 0.0
        for i in range(count):
            norm += values[graph.member[first + i]] ** 2
        norm = np.sqrt(norm) + 1e-300
        for i in range(count):
            vector[i] = values[graph.member[first + i]] / norm
        return norm - level
    if graph.shape[index] == LOG_SUM:
        mass = logarithm = reached = 0.0
        for i in range(count):
            member, weight = graph.member[first + i], graph.weight[first + i]
            scratch[i] = max(values[member], 0.1 * weight * box[1, member], 1e-30)
            mass, logarithm = mass + weight, logarithm + weight * np.log(scratch[i])
        scale = np.exp(min(max((logarithm - level) / mass, -20.0), 20.0))  # moves the tangent point onto the boundary
        for i in range(count):
            vector[i] = min(scale * graph.weight[first + i] / scratch[i], 1e30)
            reached += scale * graph.weight[first + i] / scratch[i] * values[graph.member[first + i]]
        return level - logarithm + mass * (1 + np.log(scale)) - reached
    least, eigenvector = least_eigenpair(graph, index, values, scratch)
    for i in range(len(eigenvector)):
        vector[i] = eigenvector[i]
    return level - least


@kernel
def envelope_excess(graph: Graph, box: np.ndarray, q: int, values: np.ndarray) -> tuple[float, int]:
    """How far a product lies beyond its most violated McCormick plane, and that row's type."""
    x, y = graph.operand[graph.start[q]], graph.operand[graph.start[q] + 1]
    error, worst, kind = values[q] - values[x] * values[y], -np.inf, 0
    for corner in range(4):
        room = (values[x] - box[corner // 2, x]) * (values[y] - box[corner % 2, y]) + error
        excess = -room if corner // 2 == corner % 2 else room
        if excess > worst:
            worst, kind = excess, corner
    return worst, ENVELOPE + kind
