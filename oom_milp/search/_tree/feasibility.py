"""Bound tightening on the constraints alone, without the quantities that only the objective needs.

On a long horizon those are nearly all. They make every pivot dear, and their rows crowd out the ones that matter.
"""

from __future__ import annotations

import numpy as np

from oom_milp.program.program import Kind, Program
from oom_milp.search._relaxation.graph import Graph, new_graph
from oom_milp.search._tree.parts import constrained, part_of
from oom_milp.search._tree.tactics import UNLIMITED
from oom_milp.search._tree.tightening import MOST_PASSES, Workspace, new_workspace, tighten_operands
from oom_milp.search._tree.work import pivot_price

LEAST_SHRINKING = 0.05  # the share of the unknowns' widths that a round must remove to earn another


class Feasibility:
    """A part of a program that has every operand of its quantities. So a step proved on it holds for the whole.

    It holds a workspace, so each thread needs its own.
    """

    def __init__(self, program: Program, graph: Graph, whole: Workspace) -> None:
        self.kept = kept = np.flatnonzero(constrained(program))
        part = part_of(program, kept.tolist())
        self.graph = new_graph(part)._replace(unit=graph.unit[kept], rounding=graph.rounding)
        self._free = np.flatnonzero(self.graph.kind == Kind.FREE)
        space = new_workspace(part, self.graph, whole.halt)
        # Early quantities are short products, whose ends say most. The later ones would only absorb pivots.
        scratch = space.scratch._replace(in_order=True)
        tactics = whole.tactics._replace(most_pivots=UNLIMITED)
        self.space = space._replace(scratch=scratch, log=whole.log._replace(numbers=kept), tactics=tactics)

    def tighten(self, box: np.ndarray, budget: float, most_rounds: int) -> tuple[bool, float]:
        """Narrow `box` in place, and log the steps in `whole`. Returns whether any point is left, and the work."""
        part, price, work = np.ascontiguousarray(box[:, self.kept]), pivot_price(self.graph), 0.0
        for _ in range(most_rounds):
            before = np.ptp(part[:, self._free], axis=0)
            most_pivots = int(min((budget - work) / price, UNLIMITED))
            has_points, pivots = tighten_operands(self.graph, part, self.space, most_pivots, MOST_PASSES)
            work, shrinking = work + pivots * price, before - np.ptp(part[:, self._free], axis=0)
            if not has_points or work >= budget or shrinking.sum() <= LEAST_SHRINKING * before.sum():
                break
        box[:, self.kept] = part
        return has_points, work
