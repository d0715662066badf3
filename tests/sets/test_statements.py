"""Everything that follows from a statement agrees with plain NumPy, for random statements of every shape."""

import itertools
import json

import numpy as np
import pyomo.environ as pyo
import pytest
from gmpy2 import mpq
from random_statements import SHAPES, SOURCES, models_near, random_problem

from oom_milp import Request, Status, build_model, optimal_value, plan, verify
from oom_milp.files import problem_from_json, problem_json
from oom_milp.formulation import build_program, choose_formulation
from oom_milp.planners.members import rational_answer
from oom_milp.program.program import Kind, Shape
from oom_milp.rational import is_semidefinite, log_below
from oom_milp.sets.space import ParameterSpace

GAP = 0.01
every_case = pytest.mark.parametrize(("shape", "source", "seed"), list(itertools.product(SHAPES, SOURCES, [0])))


def value_in_program(problem, answer):
    """The objective at the point that stands for a model, exactly; None if the program excludes that point."""
    formulation = choose_formulation(problem)
    program = build_program(problem, formulation=formulation)
    free, values = formulation.free_values(problem, program, answer), []
    for q, (kind, operands, coefficients, low, high) in enumerate(program.quantities):
        parts = [values[operand] for operand in operands]
        if kind == Kind.SUM:
            values.append(sum((c * part for c, part in zip(coefficients, parts, strict=True)), mpq(0)))
        elif kind == Kind.PRODUCT:
            values.append(parts[0] * parts[1])
        else:
            values.append(max(parts[0], mpq(0)) if kind == Kind.POSITIVE_PART else free[q])
        if (low is not None and values[q] < low) or (high is not None and values[q] > high):
            return None
    for shape, members, level, weights, _ in program.sets:
        x = np.array([values[member] for member in members], object)
        if shape == Shape.SEMIDEFINITE:
            identity = np.eye(round(len(x) ** 0.5), dtype=object)
            holds = is_semidefinite(x.reshape(identity.shape) - level * identity)
        elif shape == Shape.LOG_SUM:
            holds = (x > 0).all() and np.dot(weights, list(map(log_below, x))) >= level
        else:
            holds = x @ x <= level**2
        if not holds:
            return None
    return program.offset + program.scale * values[program.objective]


@every_case
def test_floats_rationals_the_file_and_the_program_hold_the_same_models(shape, source, seed):
    problem, truth, least_margin = random_problem(shape, source, seed)
    stored = problem_from_json(json.loads(json.dumps(problem_json(problem))))
    assert problem_json(stored) == problem_json(problem) and problem.contains(truth)
    for model in models_near(problem, truth, np.random.default_rng(seed), 12):
        measures, expected = problem.statement.measure(model.pick(None)), least_margin(model)
        found = measures.margins[0, measures.owners == 0].min()
        assert found == pytest.approx(expected, abs=1e-9) if np.isfinite(expected) else found < 0
        inside, answer = measures.margins.min() > 0, rational_answer(problem, model)
        exact = problem.models.model(answer, problem.reward)
        for each in (problem, stored):
            assert each.contains(model) == each.confidence.contains_exactly(exact) == inside
            assert each.confidence.excludes_exactly(exact) != inside
        assert value_in_program(problem, answer) == (optimal_value(exact) if inside else None)


@every_case
def test_a_complex_step_gives_the_derivatives_of_the_margins_and_the_misfit(shape, source, seed):
    problem, truth, _ = random_problem(shape, source, seed)
    space = ParameterSpace(problem, problem.models)
    point, steps = space.nudged(space.polytope.locate(truth)), np.eye(space.polytope.dimension)

    def measured(points):
        return np.column_stack(space.measure(points)[:2])

    differences = (measured(point + 1e-7 * steps) - measured(point - 1e-7 * steps)) / 2e-7
    slopes = measured(point + 1e-170j * steps).imag / 1e-170
    assert slopes == pytest.approx(differences, abs=1e-5 * (1 + abs(differences).max()))


@every_case
def test_no_random_member_beats_the_verified_bound(shape, source, seed, tmp_path):
    problem, truth, least_margin = random_problem(shape, source, seed)
    found = plan(problem, Request(GAP, node_limit=30, certificate=tmp_path / "proof"))
    members = filter(problem.contains, [truth, *models_near(problem, truth, np.random.default_rng(seed), 30)])
    assert max(map(optimal_value, members)) <= found.upper_bound
    assert least_margin(found.model) >= -1e-12 and found.value >= optimal_value(truth) - GAP
    assert verify(problem, tmp_path / "proof").valid


@pytest.mark.parametrize("shape", SHAPES)
def test_scip_finds_the_same_optimum_in_the_pyomo_model(shape):
    pytest.importorskip("pyscipopt")
    problem, _, _ = random_problem(shape, "histories", 1)
    found, model = plan(problem, Request(GAP, node_limit=3000)), build_model(problem)
    results = pyo.SolverFactory("scip_direct").solve(model, options={"limits/absgap": GAP, "display/verblevel": 0})
    assert found.status is Status.OPTIMAL
    assert found.value <= results.problem.upper_bound + 1e-4 and pyo.value(model.objective) <= found.upper_bound + 1e-4


def test_a_member_is_found_where_the_optimum_lies_on_rows():
    problem, _, _ = random_problem("max-norm", "tables", 2)
    assert plan(problem, Request(1e-3)).status is Status.OPTIMAL
