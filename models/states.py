"""The best policy and model for Tiger, with no data, if listening is right between 60% and 90% of the time.

Run: python models/states.py
"""

from dataclasses import replace

from example import maximise, problem_after, show_planner

from oom_milp.formulation.policy import write_policy
from oom_milp.formulation.states import StateFlow
from oom_milp.formulation.tables import write_tables
from oom_milp.program.writer import Notes, new_model
from oom_milp.sets import ParametricClass

problem = problem_after("tiger", iterations=1, horizon=3)  # the first round has no data
declared = problem.models.declared | {"parameters": {"accuracy": (0.6, 0.9)}}
problem = replace(problem, models=ParametricClass(problem.sizes, **declared))

model, _ = new_model("state probabilities", {}, Notes())
tables = write_tables(model, problem.models)
first_belief = StateFlow(model, tables).first
maximise(model, write_policy(model, problem.reward, first_belief), "scip_direct")

print(f"accuracy: {tables.parameters[0].value:.4f}")
show_planner(problem)
