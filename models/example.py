"""What the scripts share: a small problem to start from, and a solve whose result is set beside the planner's."""

import pyomo.environ as pyo

from oom_milp import Problem, Request, learn, plan, read_model

GAP = 1e-3
OPTIONS = {"highs": {"mip_rel_gap": 0}, "scip_direct": {"limits/absgap": GAP, "display/verblevel": 0}}


def problem_after(instance: str, iterations: int, horizon: int | None = None) -> Problem:
    """What a learner knows in the last round of a run."""
    return learn(read_model(instance, horizon), iterations=iterations).rounds[-1].problem


def maximise(model: pyo.ConcreteModel, solver: str) -> None:
    for block in model.component_objects(pyo.Block):
        variables, constraints = (len(list(block.component_data_objects(kind))) for kind in (pyo.Var, pyo.Constraint))
        print(f"{block.name:<12}{variables:>4} variables {constraints:>4} constraints  {block.doc}")
    pyo.SolverFactory(solver).solve(model, options=OPTIONS[solver])
    print(f"Pyomo model: {pyo.value(model.objective):.6f}\n")


def show_planner(problem: Problem) -> None:
    found = plan(problem, Request(GAP))
    print(f"exact planner: {found.value:.6f} to {found.upper_bound:.6f}")
