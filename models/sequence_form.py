"""Solve a known model as a linear program, and compare with dynamic programming.

Run: python models/sequence_form.py [MODEL [HORIZON]]
"""

import sys

import pyomo.environ as pyo

from oom_milp.files.graph_drawing import policy_text
from oom_milp.files.known import read_known_model
from oom_milp.formulation.sequence_form import add_sequence_form, solved_policy
from oom_milp.pomdp.solver import solve

model = read_known_model(sys.argv[1] if sys.argv[1:] else "tiger", int(sys.argv[2]) if sys.argv[2:] else None)

program = pyo.ConcreteModel()
program.policy = pyo.Block()
add_sequence_form(program.policy, model)
program.objective = pyo.Objective(expr=program.policy.value, sense=pyo.maximize)
pyo.SolverFactory("highs").solve(program)

print(f"{len(program.policy.plays)} variables, {len(program.policy.one_action)} constraints")
print(f"linear program:      {pyo.value(program.objective):.9g}")
print(f"dynamic programming: {solve(model).value:.9g}")
print(policy_text(solved_policy(program.policy, model.sizes), model))
