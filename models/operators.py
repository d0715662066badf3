"""OOM-UCB's optimistic step with every table unknown: as B = K W, and in the 2 x 2 closed form.

Run: python models/operators.py
"""

from example import maximise, problem_after, show_planner
from oom_milp.formulation.frames import frames_of
from oom_milp.formulation.moments import moment_data, write_moments

from oom_milp.formulation.histories import OperatorFlow
from oom_milp.formulation.operators import write_operators
from oom_milp.formulation.policy import write_policy
from oom_milp.formulation.tables import write_tables
from oom_milp.formulation.two_by_two import write_two_by_two
from oom_milp.program.writer import Notes, new_model

problem = problem_after("two-state", iterations=10**6, horizon=2)
numbers = moment_data(problem.confidence, stationary=True)

model, data = new_model("operators", numbers, Notes())
tables = write_tables(model, problem.models)
operators = write_operators(model, tables, True, frames_of(data), data["reach"])
write_moments(model, data, tables.emission[:1, 0], operators)
maximise(model, write_policy(model, problem.reward, OperatorFlow(model, operators).first), "scip_direct")

model, data = new_model("closed form", numbers, Notes())
operators, emission, _ = write_two_by_two(model, problem.models, frames_of(data), data["alpha"], data["reach"])
write_moments(model, data, emission[:1], operators)
maximise(model, write_policy(model, problem.reward, OperatorFlow(model, operators).first), "scip_direct")

show_planner(problem)
