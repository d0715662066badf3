"""The whole McCormick relaxation of a box, solved by HiGHS. Only its multipliers are used, and they are not trusted."""

from __future__ import annotations

from typing import NamedTuple

import highspy
import numpy as np
from scipy import sparse

from oom_milp.search._jit import entry_point
from oom_milp.search._relaxation.affine import (
    AffineForms,
)
from oom_milp.search._relaxation.cuts import best_cut
from oom_milp.search._relaxation.graph import POSITIVE_PART, PRODUCT, Graph
from oom_milp.search._relaxation.rows import CUT, ENVELOPE, TYPES, Rows, subtract_row

CUT_ROUNDS = 3
MOST_ITERATIONS = 20_000
SMALLEST_ENTRY = 2e-9  # HiGHS drops smaller ones
RAY_LENGTH = 1e7


class Solution(NamedTuple):
    rows: Rows
    values: np.ndarray | None  # [quantity]; None if HiGHS found no point


@entry_point
def write_rows(
    graph: Graph, box: np.ndarray, rows: Rows, weights: np.ndarray, limits: np.ndarray, entries: np.ndarray
) -> int:
    """Write rows as a . quantities <= limit, each a as (row, quantity, coefficient) entries. Returns their number."""
    used = 0
    weights[:] = 0.0
    for r in range(len(rows.code)):
        q, is_cut = rows.code[r] // TYPES, rows.code[r] % TYPES == CUT
        limits[r] = subtract_row(graph, box, rows.code[r], rows.vector[r], 1.0, weights)[0]
        if is_cut:
            others = graph.member[graph.set_start[q] : graph.set_start[q + 1]]
        else:
            others = graph.operand[graph.start[q] : graph.start[q + 1]]
        for i in range(len(others) if is_cut else len(others) + 1):  # an envelope row also holds q itself
            x = np.int64(others[i]) if i < len(others) else q
            entries[0, used], entries[1, used], entries[2, used] = r, x, -weights[x]
            weights[x] = 0.0
            used += 1
    return used


@entry_point
def find_cuts(graph: Graph, values: np.ndarray, cuts: Rows, scratch: np.ndarray) -> None:
    """Give each set that `values` violate its cut, and the others no code."""
    for index in range(len(graph.shape)):
        violated = best_cut(graph, index, values, cuts.vector[index], scratch)[0] > 1e-9
        cuts.code[index] = TYPES * index + CUT if violated else -1


def select(rows: Rows, wanted: np.ndarray) -> Rows:
    return Rows(*(part[wanted] for part in rows))


def blank_rows(codes: np.ndarray, width: int) -> Rows:
    return Rows(codes.astype(np.int64), np.zeros(len(codes), np.float32), np.zeros((len(codes), width), np.float32))


def join(*parts: Rows) -> Rows:
    return Rows(*map(np.concatenate, zip(*parts, strict=True)))


def envelope_codes(graph: Graph) -> np.ndarray:
    products, positive_parts = np.flatnonzero(graph.kind == PRODUCT), np.flatnonzero(graph.kind == POSITIVE_PART)
    return np.r_[(TYPES * products[:, None] + ENVELOPE + np.arange(4)).ravel(), TYPES * positive_parts + ENVELOPE]


def row_matrix(graph: Graph, box: np.ndarray, rows: Rows) -> tuple[sparse.csr_array, np.ndarray]:
    """Envelope rows and cuts as (matrix, limits), for matrix @ quantities <= limits."""
    count, cuts = len(graph.kind), rows.code[rows.code % TYPES == CUT] // TYPES
    limits, entries = (
        np.zeros(len(rows.code)),
        np.zeros((3, 3 * len(rows.code) + int(np.diff(graph.set_start)[cuts].sum()))),
    )
    used = write_rows(graph, box, rows, np.zeros(count), limits, entries)
    return sparse.csr_array((entries[2, :used], entries[:2, :used].astype(int)), (len(limits), count)), limits


def form_matrix(graph: Graph, forms: AffineForms) -> sparse.csr_array:
    """Each quantity minus its operands' share, which lies within radius of offset."""
    count = len(graph.kind)
    return sparse.eye_array(count, format="csr") - sparse.csr_array(
        (forms.slope, graph.operand, graph.start), (count, count)
    )


def new_highs(**options: bool | float | str) -> highspy.Highs:
    highs = highspy.Highs()
    for name, value in {"output_flag": False, **options}.items():
        highs.setOptionValue(name, value)
    return highs


def add_rows(highs: highspy.Highs, matrix: sparse.csr_array, low: np.ndarray, high: np.ndarray) -> bool:
    matrix.data[abs(matrix.data) < SMALLEST_ENTRY] = 0
    matrix.eliminate_zeros()
    if not np.isfinite(matrix.data).all():  # HiGHS would accept a NaN
        return False
    status = highs.addRows(len(low), low, high, matrix.nnz, matrix.indptr[:-1], matrix.indices, matrix.data)
    return status != highspy.HighsStatus.kError


def solve_relaxation(graph: Graph, box: np.ndarray, forms: AffineForms, known: Rows, seconds: float) -> Solution:
    """Multipliers for the objective's bound, starting from the cuts among the `known` rows."""
    count, width = len(graph.kind), known.vector.shape[1]
    # Dual rays are cheap only without presolve.
    highs = new_highs(
        presolve="off", time_limit=seconds, simplex_iteration_limit=MOST_ITERATIONS, simplex_scale_strategy=0
    )
    low, high = box.copy()
    low[graph.objective], high[graph.objective] = -highspy.kHighsInf, highspy.kHighsInf
    highs.addVars(count, low, high)
    highs.changeColCost(graph.objective, -1.0)
    rows = blank_rows(np.zeros(0), width)
    cuts = select(known, (known.code >= 0) & (known.code % TYPES == CUT))
    fresh, solution = join(blank_rows(envelope_codes(graph), width), cuts), Solution(rows, None)
    if not add_rows(highs, form_matrix(graph, forms), forms.offset - forms.radius, forms.offset + forms.radius):
        return solution
    for _ in range(CUT_ROUNDS):
        matrix, limits = row_matrix(graph, box, fresh)
        if not add_rows(highs, matrix, np.full(len(limits), -np.inf), limits):
            break
        rows = join(rows, fresh)
        highs.run()
        duals, values = read_answer(highs)
        solution = Solution(_multipliers(graph, highs, rows, duals), values)
        if values is None:
            break
        fresh = blank_rows(np.zeros(len(graph.shape)), width)
        find_cuts(graph, values, fresh, np.zeros(2 * width))
        fresh = select(fresh, fresh.code >= 0)
        if not len(fresh.code):
            break
    return solution


def read_answer(highs: highspy.Highs) -> tuple[np.ndarray, np.ndarray | None]:
    """The rows' duals and the point; or a long step along a dual ray, and no point."""
    if highs.getModelStatus() == highspy.HighsModelStatus.kInfeasible:
        ray = np.array(highs.getDualRay()[2])  # type: ignore[attr-defined]
        return RAY_LENGTH * ray / max(abs(ray).max(initial=0), 1e-300), None
    found = highs.getSolution()
    return np.array(found.row_dual), np.array(found.col_value) if found.value_valid else None


def _multipliers(graph: Graph, highs: highspy.Highs, rows: Rows, duals: np.ndarray) -> Rows:
    """The forms' duals are left out, since substitution finds them. What remains on a column goes to its ends."""
    count = len(graph.kind)
    if len(duals) != count + len(rows.code):
        return select(rows, np.zeros(0, int))
    _, starts, indices, entries = highs.getRowsEntries(len(duals), np.arange(len(duals), dtype=np.int32))
    remainder = sparse.csr_array((entries, indices, np.r_[starts, len(entries)]), (len(duals), count)).T @ duals
    remainder[graph.objective] = 0
    ends = blank_rows(TYPES * np.arange(count) + (remainder > 0), rows.vector.shape[1])
    with np.errstate(over="ignore"):
        ends.multiplier[:], rows.multiplier[:] = abs(remainder), -duals[count:]
    return join(select(ends, ends.multiplier > 1e-12), select(rows, rows.multiplier > 1e-12))
