"""SCIP and MAiNGO as planners, each handed the project's own Pyomo model through Pyomo's interface to it.

They need the `peers` extra. Their bounds are their own word. Their points meet the constraints only to a tolerance, so
each is moved into the set by the project's local search and recomputed exactly; `seconds` leaves that repair out.

    oom-milp compare instances/problems/local-trap.json --planner benchmarks/peers.py:scip
"""

from __future__ import annotations

import logging
import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyomo.environ as pyo
from gmpy2 import mpq
from pyomo.common.errors import InfeasibleConstraintException
from pyomo.contrib.appsi.solvers import MAiNGO
from pyomo.contrib.fbbt.fbbt import fbbt
from pyomo.contrib.solver.common.factory import SolverFactory
from pyomo.contrib.solver.common.results import TerminationCondition

from oom_milp.formulation import OPTIMAL_VALUE, build_model
from oom_milp.planners import Plan, Request, Status
from oom_milp.planners.attempt import Attempt
from oom_milp.planners.members import Incumbent
from oom_milp.search import Halt
from oom_milp.sets import Problem

GAP_SHARE = 0.99  # of the gap asked for; the repair may cost the rest
IPOPT = 5  # in MAiNGO's list of local solvers


class Verdict(NamedTuple):
    bound: float  # minus infinity if infeasible
    loaded: bool  # whether the model's variables hold a feasible point
    nodes: int = 0


def scip(problem: Problem, request: Request | None = None) -> Plan:
    return _plan(_solve_with_scip, problem, request or Request())


def maingo(problem: Problem, request: Request | None = None) -> Plan:
    """MAiNGO counts processor time, and looks at it only between local searches, so it may overrun."""
    return _plan(_solve_with_maingo, problem, request or Request())


def _solve_with_scip(model: pyo.ConcreteModel, gap: float, seconds: float | None) -> Verdict:
    results = SolverFactory("scip_direct").solve(
        model,
        time_limit=seconds,
        abs_gap=gap,
        load_solutions=False,
        raise_exception_on_nonoptimal_result=False,
        solver_options={"display/verblevel": 0},
    )
    if results.termination_condition is TerminationCondition.interrupted:
        raise KeyboardInterrupt
    if loaded := results.incumbent_objective is not None:
        results.solution_loader.load_solution()
    return Verdict(results.objective_bound, loaded, results.extra_info["NNodes"])


def _solve_with_maingo(model: pyo.ConcreteModel, gap: float, seconds: float | None) -> Verdict:
    logging.getLogger(MAiNGO.__module__).setLevel(logging.ERROR)
    try:
        fbbt(model)  # MAiNGO needs ends for every variable, and the model leaves out those that follow
    except InfeasibleConstraintException:
        return Verdict(-math.inf, False)
    solver = MAiNGO()
    solver.config.time_limit, solver.config.load_solution = seconds, False
    solver.config.tolerances.epsilonA, solver.config.tolerances.epsilonR = gap, 1e-9
    solver.maingo_options = {"loggingDestination": 0, "writeResultFile": False}
    equations = sum(row.equality for row in model.component_data_objects(pyo.Constraint))
    if equations > len(list(model.component_data_objects(pyo.Var))):
        solver.maingo_options["UBP_solverBab"] = IPOPT  # its default local solver refuses such models
    results = solver.solve(model)
    if results.termination_condition.name == "infeasible":
        return Verdict(-math.inf, False)
    if loaded := results.best_feasible_objective is not None:
        results.solution_loader.load_vars()
    return Verdict(results.best_objective_bound, loaded)


def _plan(solve: Callable[..., Verdict], problem: Problem, request: Request) -> Plan:
    halt, model = Halt(request.time_limit), build_model(problem)
    gap = GAP_SHARE * request.gap_for(problem, None)
    verdict = solve(model, gap, halt.remaining if halt.remaining < math.inf else None)
    seconds, attempt = halt.seconds, Attempt(problem, request, OPTIMAL_VALUE, halt)
    if verdict.loaded:
        answer = np.array([pyo.value(entry, exception=False) or 0 for entry in model.answer.values()], float)
        if attempt.incumbent.offer(answer) is None:
            attempt.incumbent = _repaired(problem, request, answer)
    claim = min(verdict.bound, problem.reward.extremes()[1])
    bound = None if claim == -math.inf else mpq(float(claim))
    return replace(attempt.report(bound, Status.GAP_OPEN, certified=False, nodes=verdict.nodes), seconds=seconds)


def _repaired(problem: Problem, request: Request, answer: np.ndarray) -> Incumbent:
    """A local solve from the peer's answer, with no time limit."""
    start = problem.models.model(answer, problem.reward)
    repair = Attempt(problem, replace(request, start=start), OPTIMAL_VALUE, Halt())
    search = repair.new_search(repair.halt.check)
    if (values := repair.start(search)) is not None:
        search.improve(values)
    return repair.incumbent
