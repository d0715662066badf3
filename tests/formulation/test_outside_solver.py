"""The Pyomo model stands on its own: SCIP solves it to the planner's optimum, and Pyomo's writers take it."""

import pyomo.environ as pyo
import pytest
from exact_problems import Case, odd_problem

from oom_milp.formulation import build_model
from oom_milp.planners import Request
from oom_milp.planners.exact import plan

pyscipopt = pytest.importorskip("pyscipopt")

GAP = 1e-3
CASES = {
    "two by two": Case((2, 2, 2, 2), data=10**4),
    "operators": Case(known="tied", data=10**4),
    "states": Case((2, 2, 2, 2), known="some", data=0),
    "likelihood": Case((2, 2, 2, 2), known="tied", set="likelihood", reward="state_reward"),
    "finite": Case(known="finite"),
}


def assert_overlap(problem, value, bound):
    found = plan(problem, Request(GAP))
    assert bound - value <= 1.01 * GAP and value <= found.upper_bound + 1e-4 and found.value <= bound + 1e-5


@pytest.mark.parametrize("name", CASES)
def test_scip_agrees_with_the_planner(name):
    problem, _ = odd_problem(CASES[name], 0)
    model, solver = build_model(problem), pyo.SolverFactory("scip_direct")
    results = solver.solve(model, options={"limits/absgap": GAP, "display/verblevel": 0})
    assert_overlap(problem, pyo.value(model.objective), results.problem.upper_bound)


@pytest.mark.parametrize(
    ("name", "suffix"), [("two by two", "lp"), ("finite", "lp"), ("operators", "nl"), ("likelihood", "nl")]
)
def test_a_written_file_has_the_same_optimum(name, suffix, tmp_path):
    problem, _ = odd_problem(CASES[name], 0)
    build_model(problem).write(str(path := tmp_path / f"step.{suffix}"))
    path.write_text(path.read_text().replace(" ^ 2", "^2"))  # SCIP does not read squares as Pyomo spaces them
    scip = pyscipopt.Model()
    scip.hideOutput()
    scip.readProblem(str(path))
    scip.setParam("limits/absgap", GAP)
    scip.optimize()
    assert_overlap(problem, scip.getPrimalbound(), scip.getDualbound())
