"""The best policy and model for Tiger, with no data, if listening is right between 60% and 90% of the time.

Run: python models/states.py
"""

from dataclasses import replace

from example import maximise, problem_after, show_planner

from oom_milp import ParametricClass, build_model
from oom_milp.formulation import Formulation
from oom_milp.formulation.confidence import Constraints
from oom_milp.formulation.policy import BackwardInduction
from oom_milp.formulation.states import StateProbabilities
from oom_milp.formulation.tables import UnknownEntries

problem = problem_after("tiger", iterations=1, horizon=3)  # the first round has no data
declared = problem.models.declared | {"parameters": {"accuracy": (0.6, 0.9)}}
problem = replace(problem, models=ParametricClass(problem.sizes, **declared))

chain = UnknownEntries(), StateProbabilities(), Constraints(), BackwardInduction(capped=True)
model = build_model(problem, Formulation(chain))
maximise(model, "scip_direct")

print(f"accuracy: {model.answer[0]():.4f}")
show_planner(problem)
