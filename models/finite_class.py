"""The optimistic step over a list of candidate locks, as a MILP.

Run: python models/finite_class.py
"""

from example import maximise, problem_after, show_planner

from oom_milp.formulation.candidates import candidate_data, write_candidates
from oom_milp.program.writer import Notes, new_model

problem = problem_after("exit-lock:horizon=4", iterations=20)

model, data = new_model("finite class", candidate_data(problem, problem.models), Notes())
value, chosen = write_candidates(model, problem.models, problem.reward, data)
maximise(model, value, "highs")

print("in the set:", [c for c, allowed in enumerate(data["allowed"]) if allowed.value])
print("chosen:", [c for c, binary in enumerate(chosen) if binary.value > 0.5])
show_planner(problem)
