"""The whole McCormick relaxation of a box, solved by HiGHS. Only its multipliers are used, and they are not trusted."""

from __future__ import annotations

from typing import NamedTuple

import highspy
import numpy as np
from scipy import sparse

from oom_milp.search._halt import Halt
from oom_milp.search._jit import entry_point
from oom_milp.search._relaxation.affine import (
    AffineForms,
)
from oom_milp.search._relaxation.cuts import best_cut
from oom_milp.search._relaxation.graph import POSITIVE_PART, PRODUCT, Graph
from oom_milp.search._relaxation.rows import CUT, ENVELOPE, TYPES, Rows, subtract_row
from oom_milp.search._relaxation.units import needs_rescaling, unit_of

CUT_ROUNDS = 3
MOST_ITERATIONS = 20_000
SMALLEST_ENTRY = 2e-9  # HiGHS drops smaller ones
RAY_LENGTH = 1e7
LEAST_DUAL = 1e-12  # in HiGHS's scaled model
LEAST_CUT = 1e-9  # a smaller violation is within HiGHS's tolerance


class Solution(NamedTuple):
    rows: Rows
    values: np.ndarray | None  # [quantity]; None if HiGHS found no point
    iterations: int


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
        violated = best_cut(graph, index, values, cuts.vector[index], scratch)[0] > LEAST_CUT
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


class LinearProgram:
    """A HiGHS model with a column for each quantity. Its methods speak of quantities, in their own units.

    HiGHS's tolerances are absolute. So with `rescale`, a very narrow or wide quantity is origin + unit * its column,
    and a row of very small or large entries is divided by their size.
    """

    def __init__(self, box: np.ndarray, rescale: bool, **options: bool | float | str) -> None:
        width, self.rescale = box[1] - box[0], rescale
        self.unit = unit_of(width, abs(box).max(0)) if rescale else np.ones(len(width))
        self.origin = np.where(self.unit == 1, 0.0, box[0])
        self._varies = width > 0
        self._row_unit = np.zeros(0)
        self.highs = highspy.Highs()
        for name, value in {"output_flag": False, **options}.items():
            self.highs.setOptionValue(name, value)
        self.highs.addVars(len(width), *((box - self.origin) / self.unit))

    def add_rows(self, matrix: sparse.csr_array, low: np.ndarray, high: np.ndarray) -> bool:
        """low <= matrix @ quantities <= high. False if HiGHS refuses them."""
        if not np.isfinite(matrix.data).all():  # HiGHS would accept a NaN
            return False
        row_unit, shift = np.ones(len(low)), matrix @ self.origin
        if self.rescale:
            size = abs(matrix) @ abs(self.origin)
            row_unit = unit_of(abs(matrix) @ (self.unit * self._varies), size)
        scaled = matrix.copy()
        scaled.data *= self.unit[scaled.indices] / np.repeat(row_unit, np.diff(scaled.indptr))
        scaled.data[abs(scaled.data) < SMALLEST_ENTRY] = 0
        scaled.eliminate_zeros()
        low, high = (low - shift) / row_unit, (high - shift) / row_unit
        status = self.highs.addRows(len(low), low, high, scaled.nnz, scaled.indptr[:-1], scaled.indices, scaled.data)
        if status == highspy.HighsStatus.kError:
            return False
        self._row_unit = np.r_[self._row_unit, row_unit]
        return True

    def run(self, halt: Halt) -> None:
        # Python sees a Ctrl-C only while it runs, so these calls are also what lets it raise the halt.
        self.highs.cbSimplexInterrupt.subscribe(lambda event: event.interrupt(bool(halt)))
        self.highs.run()
        self.highs.cbSimplexInterrupt.clear()

    def values(self, columns: np.ndarray) -> np.ndarray:
        return self.origin + self.unit * columns

    def multipliers(self, duals: np.ndarray, target: int) -> tuple[np.ndarray, np.ndarray] | None:
        """From the duals of an LP that minimises minus the column of `target`: those of the rows as they were given,
        and the weight that they leave on each quantity. None if there is not one for each row.
        """
        if len(duals) != len(self._row_unit):
            return None
        _, starts, indices, entries = self.highs.getRowsEntries(len(duals), np.arange(len(duals), dtype=np.int32))
        matrix = sparse.csr_array((entries, indices, np.r_[starts, len(entries)]), (len(duals), len(self.unit)))
        return duals * self.unit[target] / self._row_unit, (matrix.T @ duals) * self.unit[target] / self.unit


def solve_relaxation(
    graph: Graph, box: np.ndarray, forms: AffineForms, known: Rows, halt: Halt, most_iterations: int
) -> Solution:
    """Multipliers for the objective's bound, starting from the cuts among the `known` rows."""
    q, width = graph.objective, known.vector.shape[1]
    lp = LinearProgram(box, needs_rescaling(graph), presolve="off", simplex_scale_strategy=0)  # presolve hides rays
    lp.highs.changeColBounds(q, -highspy.kHighsInf, highspy.kHighsInf)
    lp.highs.changeColCost(q, -1.0)
    rows = blank_rows(np.zeros(0), width)
    cuts = select(known, (known.code >= 0) & (known.code % TYPES == CUT))
    fresh, solution = join(blank_rows(envelope_codes(graph), width), cuts), Solution(rows, None, 0)
    if not lp.add_rows(form_matrix(graph, forms), forms.offset - forms.radius, forms.offset + forms.radius):
        return solution
    for _ in range(CUT_ROUNDS):
        matrix, limits = row_matrix(graph, box, fresh)
        if not lp.add_rows(matrix, np.full(len(limits), -np.inf), limits):
            break
        rows = join(rows, fresh)
        lp.highs.setOptionValue("simplex_iteration_limit", min(most_iterations - solution.iterations, MOST_ITERATIONS))
        lp.run(halt)
        duals, columns = read_answer(lp.highs)
        values = None if columns is None else lp.values(columns)
        iterations = solution.iterations + max(lp.highs.getInfo().simplex_iteration_count, 0)
        solution = Solution(_multipliers(graph, lp, rows, duals), values, iterations)
        if values is None or halt or iterations >= most_iterations:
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


def _multipliers(graph: Graph, lp: LinearProgram, rows: Rows, duals: np.ndarray) -> Rows:
    """The forms' duals are left out, since substitution finds them. What remains on a quantity goes to its ends."""
    count, found = len(graph.kind), lp.multipliers(duals, graph.objective)
    if found is None:
        return select(rows, np.zeros(0, int))
    row_duals, remainder = found
    remainder[graph.objective] = 0
    ends = blank_rows(TYPES * np.arange(count) + (remainder > 0), rows.vector.shape[1])
    with np.errstate(over="ignore"):
        ends.multiplier[:], rows.multiplier[:] = abs(remainder), -row_duals[count:]
    useful_ends = ends.multiplier * lp.unit > LEAST_DUAL * lp.unit[graph.objective]
    return join(select(ends, useful_ends), select(rows, -duals[count:] > LEAST_DUAL))
