"""The optimistic step for Tiger under the likelihood set, after some hundred episodes.

Run: python models/likelihood.py
"""

from example import maximise, problem_after, show_planner

from oom_milp import build_model
from oom_milp.formulation import Formulation
from oom_milp.formulation.confidence import Constraints
from oom_milp.formulation.policy import BackwardInduction
from oom_milp.formulation.states import StateProbabilities
from oom_milp.formulation.tables import UnknownEntries

problem = problem_after("tiger", iterations=200, horizon=3)

chain = UnknownEntries(), StateProbabilities(), Constraints(cut=True), BackwardInduction(capped=True)
model = build_model(problem, Formulation(chain))
maximise(model, "scip_direct")

print(f"optimistic accuracy: {model.answer[0]():.4f}, where the truth has 0.85")
show_planner(problem)
