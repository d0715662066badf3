"""The optimistic step for Tiger under the likelihood set, after some hundred episodes.

Run: python models/likelihood.py
"""

from example import maximise, problem_after, show_planner
from oom_milp.formulation.likelihood import likelihood_data, write_likelihood

from oom_milp.formulation.policy import write_policy
from oom_milp.formulation.states import StateFlow
from oom_milp.formulation.tables import write_tables
from oom_milp.program.writer import Notes, new_model

problem = problem_after("tiger", iterations=200, horizon=3)

model, data = new_model("likelihood set", likelihood_data(problem.models, problem.confidence), Notes())
tables = write_tables(model, problem.models)
flow = StateFlow(model, tables)
write_likelihood(model, problem.models, problem.confidence, data, flow)
maximise(model, write_policy(model, problem.reward, flow.first), "scip_direct")

print(f"optimistic accuracy: {tables.parameters[0].value:.4f}, where the truth has 0.85")
show_planner(problem)
