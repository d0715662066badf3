"""Bound tightening on the constraints alone, without the quantities that only the objective needs.

On a long horizon those are nearly all. They make every pivot dear, and their rows crowd out the ones that matter.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from oom_milp.program.program import Kind, Program
from oom_milp.search._relaxation.graph import Graph, new_graph
from oom_milp.search._tree.tightening import UNLIMITED, Workspace, new_workspace, tighten_operands
from oom_milp.search._tree.work import pivot_price


class Feasibility:
    """A part of a program that has every operand of its quantities. So a step proved on it holds for the whole."""

    def __init__(self, program: Program, graph: Graph) -> None:
        kept = np.flatnonzero(_constrained(program))
        place = {q: i for i, q in enumerate(kept.tolist())}
        quantities = (program.quantities[q] for q in place)
        self.program = replace(
            program,
            quantities=tuple(x._replace(operands=tuple(place[q] for q in x.operands)) for x in quantities),
            sets=tuple(x._replace(members=tuple(place[q] for q in x.members)) for x in program.sets),
            objective=0,
            implicit=tuple(place[q] for q in program.implicit),
            priorities=tuple((place[q], priority) for q, priority in program.priorities if q in place),
        )
        self.kept, self.graph = kept, new_graph(self.program)._replace(unit=graph.unit[kept], rounding=graph.rounding)

    def tighten(self, box: np.ndarray, whole: Workspace, budget: float) -> tuple[bool, float]:
        """Narrow `box` in place, and log the steps in `whole`. Returns whether any point is left, and the work."""
        space = new_workspace(self.program, self.graph, whole.halt)
        # Early quantities are short products, whose ends say most. The later ones would only absorb pivots.
        scratch = space.scratch._replace(in_order=True)
        space = space._replace(scratch=scratch, log=whole.log._replace(numbers=self.kept))
        part, price = np.ascontiguousarray(box[:, self.kept]), pivot_price(self.graph)
        has_points, pivots = tighten_operands(self.graph, part, space, int(min(budget / price, UNLIMITED)))
        box[:, self.kept] = part
        return has_points, pivots * price


def _constrained(program: Program) -> np.ndarray:
    """Marks what the sets and the required rows depend on, and the sums of those that have ends of their own."""
    quantities, kept = program.quantities, np.zeros(len(program.quantities), bool)
    kept[[0, *program.implicit, *(row.quantity for row in program.required)]] = True
    kept[[q for convex in program.sets for q in convex.members]] = True
    for q in reversed(range(len(kept))):
        if kept[q]:
            kept[list(quantities[q].operands)] = True
    for q, quantity in enumerate(quantities):
        if quantity.kind == Kind.SUM and not kept[q] and (quantity.low, quantity.high) != (None, None):
            kept[q] = all(kept[x] for x in quantity.operands)
    return kept
