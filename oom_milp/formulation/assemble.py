"""Choosing the blocks for a problem, and compiling their model once for each shape."""

from __future__ import annotations

from collections.abc import Callable, Hashable

import numpy as np
import pyomo.environ as pyo

from oom_milp.formulation.candidates import candidate_data, write_candidates
from oom_milp.formulation.frames import frames_of
from oom_milp.formulation.histories import OperatorFlow
from oom_milp.formulation.likelihood import likelihood_data, write_likelihood
from oom_milp.formulation.moments import moment_data, write_moments
from oom_milp.formulation.operators import write_operators
from oom_milp.formulation.policy import write_policy
from oom_milp.formulation.states import StateFlow
from oom_milp.formulation.tables import write_tables
from oom_milp.formulation.two_by_two import write_two_by_two
from oom_milp.program.compiler import Template
from oom_milp.program.program import Program
from oom_milp.program.writer import Expr, Notes, new_model, require_room
from oom_milp.sets import FiniteClass, LikelihoodSet, MomentSet, ParametricClass, Problem

KEPT_TEMPLATES = 8
WIDE_IF_STATIONARY, WIDE_IF_STEPWISE = 0.15, 0.4  # values of gamma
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
    models, confidence = problem.models, problem.confidence
    if isinstance(models, FiniteClass):
        return candidate_data(problem, models)
    _refuse_if_plainly_too_large(problem, models)
    if isinstance(confidence, LikelihoodSet):
        return likelihood_data(models, confidence)
    return moment_data(confidence, models.stationary)


def _refuse_if_plainly_too_large(problem: Problem, models: ParametricClass) -> None:
    """If no observation can reveal the state, every history has variables of its own. This spares counting them."""
    S, A, O, H = problem.sizes
    if S > 1 and all(entry.possible for entry in models.emission[:-1].flat):
        require_room((5 if A > 1 else 2) * (A * O) ** (H - 1))
    if isinstance(problem.confidence, MomentSet) and problem.confidence.iterations:
        require_room((H - 2) * A**2 * O**3)


def _shape(problem: Problem) -> Hashable:
    """All that the model depends on, apart from the values of its mutable parameters."""
    models, confidence = problem.models, problem.confidence
    reward = tuple((name, table.tobytes()) for name, table in problem.reward.tables().items())
    if isinstance(models, FiniteClass):
        return models, reward
    known = models.sizes, models.stationary, repr(models.declared), reward
    if isinstance(confidence, LikelihoodSet):
        return known, confidence.observations.tobytes(), confidence.actions.tobytes()
    return known, confidence.iterations > 0, confidence.alpha == 1, _is_loose(problem)


def _write(problem: Problem, numbers: dict[str, np.ndarray], notes: Notes) -> pyo.ConcreteModel:
    model, data = new_model("optimistic_step", numbers, notes)
    models, confidence = problem.models, problem.confidence
    if isinstance(models, FiniteClass):
        value, answer = write_candidates(model, models, problem.reward, data)
    else:
        if isinstance(confidence, LikelihoodSet):
            flow, answer = _with_likelihood(model, models, confidence, data)
        else:
            flow, answer = _with_moments(model, models, confidence, data)
        value = write_policy(
            model, problem.reward, flow.first, capped=isinstance(flow, StateFlow) or _is_loose(problem)
        )
    model.answer = pyo.Expression(range(len(answer)), initialize=dict(enumerate(answer)))
    model.objective = pyo.Objective(expr=value, sense=pyo.maximize)
    return model


def _is_loose(problem: Problem) -> bool:
    """Whether the data pin the operators so little that values need caps. Elsewhere caps only slow the search."""
    (S, _, O, _), confidence = problem.sizes, problem.confidence
    wide = WIDE_IF_STATIONARY if problem.models.stationary else WIDE_IF_STEPWISE
    return S < O or (isinstance(confidence, MomentSet) and confidence.gamma >= wide)


def _is_two_by_two(models: ParametricClass) -> bool:
    S, _, O, _ = models.sizes
    return models.all_unknown and S == O == 2


def _with_likelihood(
    model: pyo.ConcreteModel, models: ParametricClass, confidence: LikelihoodSet, data: dict[str, Expr]
) -> tuple[StateFlow | OperatorFlow, list[Expr]]:
    flow: StateFlow | OperatorFlow
    if _is_two_by_two(models) and models.stationary and confidence.episodes:
        operators, _, answer = write_two_by_two(model, models, frames_of(data), 0, None)
        flow = OperatorFlow(model, operators)
    else:
        tables = write_tables(model, models)
        flow, answer = StateFlow(model, tables), tables.parameters
    write_likelihood(model, models, confidence, data, flow)
    return flow, answer


def _with_moments(
    model: pyo.ConcreteModel, models: ParametricClass, confidence: MomentSet, data: dict[str, Expr]
) -> tuple[StateFlow | OperatorFlow, list[Expr]]:
    distinct = slice(1 if models.stationary else None)
    if _is_two_by_two(models) and confidence.iterations and confidence.alpha < 1:
        operators, emission, answer = write_two_by_two(model, models, frames_of(data), data["alpha"], data["reach"])
        write_moments(model, data, emission[distinct], operators)
        return OperatorFlow(model, operators), answer
    tables = write_tables(model, models, observed=confidence.alpha == 1)
    if not confidence.iterations:
        write_moments(model, data, tables.emission[distinct, 0], None)
        return StateFlow(model, tables), tables.parameters
    operators = write_operators(model, tables, models.stationary, frames_of(data), data["reach"])
    write_moments(model, data, tables.emission[distinct, 0], operators)
    # The data pin the operators. They pin the states' probabilities too only if the emissions are known.
    if any(entry.slopes for entry in models.emission.flat):
        return OperatorFlow(model, operators), tables.parameters
    return StateFlow(model, tables), tables.parameters
