"""The compiler reads the model that solvers get, and refuses one that was edited into what it would compile wrongly."""

from pathlib import Path

import pyomo.environ as pyo
import pytest
from heuristic_problems import some_problem

from oom_milp import InputError, Sizes, build_model, read_problem
from oom_milp.formulation import build_program
from oom_milp.program.compiler import Template
from oom_milp.program.exact import rational


def first(component):
    return next(iter(component.values()))


EDITS = {
    "minimise": (lambda model: model.objective.set_sense(pyo.minimize), "maximise"),
    "no objective": (lambda model: model.objective.deactivate(), "one active objective"),
    "ball off": (lambda model: first(model.confidence.error_ball).deactivate(), "deactivated or changed"),
    "ball edited": (
        lambda model: first(model.confidence.error_ball).set_value(first(model.confidence.error) <= 1),
        "deactivated or changed",
    ),
    "ball deleted": (lambda model: model.confidence.del_component("error_ball"), "deactivated or changed"),
    "block off": (lambda model: model.confidence.deactivate(), "confidence was deactivated"),
    "block of plain rows off": (lambda model: model.tables.deactivate(), "deactivated"),
    "free variable fixed": (lambda model: first(model.tables.emission).fix(0.5), "is fixed"),
    "defined variable fixed": (lambda model: first(model.confidence.error).fix(0), "is fixed"),
    "policy binary fixed": (lambda model: first(model.policy.switch).fix(0), "is fixed"),
    "Cholesky factor fixed": (lambda model: first(model.confidence.conditioning_root).fix(0), "is fixed"),
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edited_model_is_refused(name):
    (edit, message), model = EDITS[name], build_model(some_problem(0, sizes=Sizes(2, 2, 2, 2))[0])
    Template(model)
    edit(model)
    with pytest.raises(InputError, match=message):
        Template(model)


@pytest.mark.parametrize("sizes", [Sizes(2, 2, 2, 3), Sizes(2, 2, 3, 2), Sizes(3, 2, 3, 2), Sizes(1, 2, 2, 2), None])
def test_the_search_gets_the_program_of_the_model_that_solvers_get(sizes):
    likelihood = Path(__file__).parents[1] / "planners/inputs/rare-event.json"
    problem = some_problem(0, sizes=sizes)[0] if sizes else read_problem(likelihood)
    model = build_model(problem)
    numbers = [rational(each.value) for each in model.component_data_objects(pyo.Param)]
    assert vars(Template(model).program(numbers)) == vars(build_program(problem))
