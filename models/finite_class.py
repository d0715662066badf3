"""The optimistic step over a list of candidate locks, as a MILP.

Run: python models/finite_class.py
"""

from example import maximise, problem_after, show_planner

from oom_milp import build_model
from oom_milp.formulation import Formulation
from oom_milp.formulation.candidates import Candidates

problem = problem_after("exit-lock:horizon=4", iterations=20)

model = build_model(problem, Formulation((Candidates(),)))
maximise(model, "highs")

print("in the set:", [c for (c,), allowed in model.data.allowed.items() if allowed.value])
print("chosen:", [c for c, binary in model.answer.items() if binary() > 0.5])
show_planner(problem)
