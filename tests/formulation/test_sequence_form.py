import pyomo.environ as pyo
import pytest
from hypothesis import given, strategies as st
from known_models import models, random_model, seeded

from oom_milp.errors import InputError
from oom_milp.formulation.sequence_form import sequence_form, solved_policy
from oom_milp.pomdp import policy_value
from oom_milp.pomdp.solver import solve


@seeded
@given(models(), st.booleans())
def test_the_program_gives_the_optimal_value_and_policy(model, integer):
    program, optimum = sequence_form(model, integer), solve(model).value
    pyo.SolverFactory("highs").solve(program, options={"mip_rel_gap": 0})
    assert pyo.value(program.objective) == pytest.approx(optimum, abs=1e-6)
    assert policy_value(model, solved_policy(program.policy, model.sizes)) == pytest.approx(optimum, abs=1e-6)


def test_too_many_sequences_are_refused():
    with pytest.raises(InputError, match="sequences"):
        sequence_form(random_model(0, 4, 10, 10, 9))
