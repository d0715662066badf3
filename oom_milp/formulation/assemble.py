"""Choosing the blocks for a problem, and compiling their model once for each shape."""

from __future__ import annotations

import os
from collections.abc import Callable, Hashable

import numpy as np
import pyomo.environ as pyo

from oom_milp.formulation.candidates import candidate_data, write_candidates
from oom_milp.formulation.likelihood import likelihood_data, write_likelihood
from oom_milp.formulation.moments import moment_data, write_moments
from oom_milp.formulation.operators import OperatorFlow, write_operators
from oom_milp.formulation.policy import write_policy
from oom_milp.formulation.states import StateFlow
from oom_milp.formulation.tables import write_tables
from oom_milp.formulation.two_by_two import write_two_by_two
from oom_milp.program.compiler import Template
from oom_milp.program.program import Program
from oom_milp.program.writer import Expr, Notes, new_model
from oom_milp.sets import FiniteClass, LikelihoodSet, ParametricClass, Problem

KEPT_TEMPLATES = 8
_templates: dict[Hashable, Template] = {}


def build_model(problem: Problem) -> pyo.ConcreteModel:
    """The joint maximisation over policies and members, for any solver of nonconvex mixed-integer programs.

    After a solve, `model.answer` holds the class's parameters (for a finite class, a binary for each candidate).
    """
    return _write(problem, _data(problem), Notes())


def build_program(problem: Problem, check_in: Callable[[], None] = lambda: None) -> Program:
    """The compiled form of `build_model(problem)`. `check_in` is called often, and may raise to abandon the work."""
    data, shape = _data(problem), _shape(problem)
    template = _templates.pop(shape, None) or Template(_write(problem, data, Notes(check_in)))
    _templates[shape] = template
    for oldest in list(_templates)[:-KEPT_TEMPLATES]:
        _templates.pop(oldest, None)
    return template.program([number for array in data.values() for number in array.flat])


def _data(problem: Problem) -> dict[str, np.ndarray]:
    if isinstance(problem.models, FiniteClass):
        return candidate_data(problem, problem.models)
    if isinstance(problem.confidence, LikelihoodSet):
        return likelihood_data(problem.confidence)
    return moment_data(problem.confidence, problem.models.stationary)


def _shape(problem: Problem) -> Hashable:
    """All that the model depends on, apart from the values of its mutable parameters."""
    models, confidence = problem.models, problem.confidence
    reward = tuple((name, table.tobytes()) for name, table in problem.reward.tables().items())
    if isinstance(models, FiniteClass):
        return models, reward
    known = models.sizes, models.stationary, repr(models.declared), reward
    if isinstance(confidence, LikelihoodSet):
        return known, confidence.observations.tobytes(), confidence.actions.tobytes()
    return known, _data_bind(problem)


def _data_bind(problem: Problem) -> bool:
    return problem.confidence.iterations > 0


def _write(problem: Problem, numbers: dict[str, np.ndarray], notes: Notes) -> pyo.ConcreteModel:
    model, data = new_model("optimistic_step", numbers, notes)
    if isinstance(problem.models, FiniteClass):
        value, answer = write_candidates(model, problem.models, problem.reward, data)
    elif isinstance(problem.confidence, LikelihoodSet):
        tables = write_tables(model, problem.models)
        first = StateFlow(model, tables).first
        write_likelihood(model, problem.confidence, data, first)
        value, answer = write_policy(model, problem.reward, first), tables.parameters
    else:
        value, answer = _write_with_moments(model, problem, problem.models, data)
    model.answer = pyo.Expression(range(len(answer)), initialize=dict(enumerate(answer)))
    model.objective = pyo.Objective(expr=value, sense=pyo.maximize)
    return model


def _write_with_moments(
    model: pyo.ConcreteModel, problem: Problem, models: ParametricClass, data: dict[str, Expr]
) -> tuple[Expr, list[Expr]]:
    S, _, O, _ = models.sizes
    distinct = slice(1 if models.stationary else None)
    form = os.environ.get("FORM", "two")
    if models.all_unknown and S == O == 2 and _data_bind(problem) and form == "two":
        operators, emission, answer = write_two_by_two(model, models, data["anchor"], data["alpha"], data["reach"])
        write_moments(model, data, emission[distinct], operators)
        return write_policy(model, problem.reward, OperatorFlow(model, operators).first), answer
    tables = write_tables(model, models)
    if not _data_bind(problem):
        write_moments(model, data, tables.emission[distinct, 0], None)
        return write_policy(model, problem.reward, StateFlow(model, tables).first), tables.parameters
    operators = write_operators(model, tables, models.stationary, data["anchor"], data["reach"])
    write_moments(model, data, tables.emission[distinct, 0], operators)
    flow = StateFlow(model, tables) if form == "state" else OperatorFlow(model, operators)
    return write_policy(model, problem.reward, flow.first), tables.parameters
