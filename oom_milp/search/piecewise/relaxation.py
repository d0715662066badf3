"""The envelopes and cuts of a program on a box, as a model that HiGHS solves. What it answers is only its word."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cache
from pathlib import Path

import highspy
import numpy as np
from gmpy2 import mpq

from oom_milp.errors import InputError
from oom_milp.program.program import Kind, Program, Quantity
from oom_milp.search._halt import Halt
from oom_milp.search._relaxation.affine import (
    enclose,
    new_forms,
)
from oom_milp.search._relaxation.graph import BINARY, POSITIVE_PART, SUM, new_graph
from oom_milp.search._relaxation.highs import (
    add_rows,
    blank_rows,
    envelope_codes,
    find_cuts,
    form_matrix,
    join,
    new_highs,
    row_matrix,
    select,
)
from oom_milp.search._relaxation.intervals import root_box
from oom_milp.search._relaxation.rows import CUT, TYPES, Rows, new_rows
from oom_milp.search.piecewise.solving import Answer, solve_integral, solve_linear

LONGEST_NAME = 60


class Relaxation:
    """One column for each quantity. Binaries are continuous until `make_integral` is called."""

    def __init__(self, program: Program, box: np.ndarray | None = None) -> None:
        self.program, self.graph = program, new_graph(program)
        self.box = root_box(program) if box is None else box.copy()
        graph, forms = self.graph, new_forms(self.graph)
        enclose(graph, self.box, forms)
        # Presolve saves no time here, and has called narrow boxes infeasible that are not.
        self.highs, self.integral = new_highs(presolve="off"), False
        self.highs.addVars(len(graph.kind), *self.box)
        self.highs.changeObjectiveSense(highspy.ObjSense.kMaximize)
        self._set_objective(1.0, 0.0)
        needed = np.flatnonzero(np.isin(graph.kind, (SUM, POSITIVE_PART)))  # a product's form follows from its envelope
        offset, noise = forms.offset[needed], forms.radius[needed]
        add_rows(self.highs, form_matrix(graph, forms)[needed], offset - noise, offset + noise)
        self.cuts = new_rows(graph, 0)
        self._add(blank_rows(envelope_codes(graph), self.cuts.vector.shape[1]))

    def _set_objective(self, scale: float, offset: float) -> None:
        self.highs.changeColCost(self.graph.objective, scale)
        self.highs.changeObjectiveOffset(offset)

    def _add(self, rows: Rows) -> None:
        """Rows that HiGHS refuses are left out, which can only loosen the bound."""
        matrix, limits = row_matrix(self.graph, self.box, rows)
        add_rows(self.highs, matrix, np.full(len(limits), -np.inf), limits)

    def add_cuts(self, cuts: Rows) -> None:
        self._add(cuts)
        self.cuts = join(self.cuts, cuts)

    def cut_at(self, values: np.ndarray, touching: bool = False) -> int:
        """Add a cut for each set that `values` violate, or with `touching` for every set. Returns their number."""
        cuts = new_rows(self.graph, len(self.graph.shape))
        find_cuts(self.graph, values, cuts, np.zeros(2 * cuts.vector.shape[1]))
        if touching:
            cuts.code[:] = TYPES * np.arange(len(cuts.code)) + CUT
        self.add_cuts(cuts := select(cuts, cuts.code >= 0))
        return len(cuts.code)

    def make_integral(self) -> None:
        binaries = np.flatnonzero(self.graph.kind == BINARY)
        self.highs.changeColsIntegrality(len(binaries), binaries, np.full(len(binaries), highspy.HighsVarType.kInteger))
        self.integral = bool(len(binaries))

    def write(self, path: Path) -> None:
        """In the format that the suffix names, with the objective in the program's own units."""
        for q, name in enumerate(self.program.names):
            self.highs.passColName(q, "_".join([f"x{q}", *re.findall("[A-Za-z0-9]+", name)])[:LONGEST_NAME])
        self._set_objective(float(self.program.scale), float(self.program.offset))
        status = self.highs.writeModel(str(path))
        self._set_objective(1.0, 0.0)
        if status == highspy.HighsStatus.kError:
            raise InputError(f"{path} cannot be written")

    def solve(
        self,
        halt: Halt,
        gap: float = 0.0,
        node_limit: int | None = None,
        watch: Callable[[Answer], None] = lambda _: None,
    ) -> Answer:
        """The bound is on the objective quantity. The gap, the node limit and `watch` serve only with binaries."""
        return (
            solve_integral(self.highs, halt, gap, node_limit, watch)
            if self.integral
            else solve_linear(self.highs, halt)
        )


@cache
def load_kernels() -> None:
    """So that compiling, in the first run after installing, is not charged to a time limit."""
    one = mpq(1)
    Relaxation(Program((Quantity(Kind.FREE, (), (), one, one),), (), 0, one, one, (), (), (), ("",)))
