"""What the certified search and the MILP share: the program, the incumbent, the gap, and the final report."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from oom_milp.formulation import Formulation, Objective, build_program, choose_formulation, focused
from oom_milp.planners.members import Incumbent, rational_answer
from oom_milp.planners.protocol import Plan, Progress, Request, Status
from oom_milp.pomdp import POMDP
from oom_milp.rational import Rational, decimal, round_up
from oom_milp.search import Halt, Search, warm_up_for
from oom_milp.sets import ParametricClass, Problem
from oom_milp.sets.space import Clock, ParameterSpace
from oom_milp.sets.space.fit import fitted_point


class _UntilHalted(Clock):
    def __init__(self, halt: Halt) -> None:
        super().__init__()
        self._halt = halt

    def is_out(self) -> bool:
        return bool(self._halt)


class Attempt:
    def __init__(self, problem: Problem, request: Request, objective: Objective, halt: Halt) -> None:
        self.problem, self.request, self.objective, self.halt = problem, request, objective, halt
        self.incumbent, self.ceiling = Incumbent(problem, objective), objective.extremes(problem.reward.exact)[1]
        self.formulation: Formulation | None = None
        self.finer: Formulation | None = None  # that of the next search; see `focus_on`
        self.least_gap = 0.0  # raised when the attempt settles for less

    def gap(self, value: Rational) -> Rational:
        """How far above an incumbent's value the bound may stay."""
        earnings = self.objective.earnings(self.problem, float(value))
        return decimal(max(self.request.gap_for(self.problem, earnings), self.least_gap))

    def closes(self, bound: Rational) -> bool:
        best = self.incumbent.best
        return best is not None and bound - best.value <= self.gap(best.value)

    def new_search(self, check_in: Callable[[], None], write: Callable[[bytes], object] | None = None) -> Search:
        formulation = self.finer or choose_formulation(self.problem)
        program = build_program(self.problem, check_in, formulation, self.objective)
        search = Search(program, self.gap, self._accept, self.halt, self.request.seed, write, self.request.threads)
        warm_up_for(search)
        self.formulation = formulation  # not before, since a halted build leaves the last search as the proof
        return search

    def _accept(self, answer: np.ndarray) -> Rational | None:
        value = self.incumbent.offer(answer)
        self.focus_on(answer)
        return value

    def focus_on(self, answer: np.ndarray) -> None:
        """A partial formulation overstates some models' values. The next one is within half the gap in this model."""
        if self.finer and self.finer.is_partial:
            problem, best = self.problem, self.incumbent.best
            tolerance = float(self.gap(best.value if best else self.ceiling)) / 2
            self.finer = focused(self.finer, problem, problem.models.model(answer, problem.reward), tolerance)

    def start(self, search: Search) -> np.ndarray | None:
        """Offer the incumbent, or else the request's start. Returns its quantities, if the program has them."""
        best = self.incumbent.best
        return self._start_at(search, best.model.rounded(self.problem.reward) if best else self.request.start)

    def start_at_best_fit(self, search: Search) -> np.ndarray | None:
        """The same for the best fit. Under a narrow bound on a likelihood, other starts may lead to no member."""
        if not self.problem.statement.has_logarithms or not isinstance(self.problem.models, ParametricClass):
            return None
        space = ParameterSpace(self.problem, self.problem.models, _UntilHalted(self.halt))
        return self._start_at(search, space.model(fitted_point(space, self.request.seed, None)))

    def _start_at(self, search: Search, model: POMDP | None) -> np.ndarray | None:
        problem = self.problem
        if model is None or model.sizes != problem.sizes or self.formulation is None:
            return None
        answer, values = rational_answer(problem, model), np.zeros(len(search.program.quantities))
        search.raise_cutoff(self._accept(answer.astype(float)))
        with suppress(ZeroDivisionError):  # an emission of low rank has no operators
            free = self.formulation.free_values(problem, search.program, answer)
            values[list(free)] = list(free.values())
            return values
        return None

    def progress(self, nodes: int, bound: Rational) -> Progress:
        best = self.incumbent.best
        return Progress(self.halt.seconds, nodes, best and float(best.value), round_up(bound))

    def report(
        self, bound: Rational | None, stop: Status, certified: bool, nodes: int, trace: Sequence[Progress] = ()
    ) -> Plan:
        """A plan in floats. `stop` is the status if the gap is open and the halt was not raised."""
        best, halt = self.incumbent.best, self.halt
        if halt.interrupted:
            stop = Status.INTERRUPTED
        elif bound is None:
            stop = Status.EMPTY_SET
        elif self.closes(bound):
            stop = Status.OPTIMAL
        elif not halt.remaining:
            stop = Status.TIME_LIMIT
        if bound is not None:
            trace = [*trace, self.progress(nodes, bound)]
        value, upper_bound = best and float(best.value), None if bound is None else round_up(bound)
        model, policy = best and best.model.rounded(self.problem.reward), best and best.policy
        return Plan(stop, value, upper_bound, model, policy, halt.seconds, certified, nodes, tuple(trace))
