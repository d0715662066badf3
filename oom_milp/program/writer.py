"""Writing a bilinear program as an ordinary Pyomo model, with notes that let the compiler keep its structure."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyomo.core as pyo
from pyomo.core.kernel.parameter import parameter as bare_parameter
from pyomo.core.kernel.variable import variable as bare_variable

from oom_milp.errors import InputError
from oom_milp.program.exact import constant
from oom_milp.program.program import Shape

Expr = Any  # a Pyomo expression, variable or parameter, or a constant
Index = tuple[Any, ...]
MOST_VARIABLES = 20_000
LOG_FLOOR = 1e-12  # keeps an outside solver's logarithms defined; the search needs none


class SetNote(NamedTuple):
    shape: Shape
    members: Sequence[Expr]
    level: Expr
    weights: Sequence[Expr] = ()
    centre: Sequence[Expr] = ()


@dataclass
class Notes:
    """What the model's constraints mean. Variables and constraints are keyed by id."""

    check_in: Callable[[], None] = lambda: None  # called as the model grows; it may raise to abandon the work
    # The compiler reads the notes. So in a model for it alone nothing is spelled out, and variables and parameters are
    # those of Pyomo's kernel, which belong to no block and take a fraction of the time to make.
    for_solvers: bool = True
    parameters: list[Expr] = field(default_factory=list)  # in the order of their declaration
    variables: list[Expr] = field(default_factory=list)  # keeping a variable keeps its id its own
    definitions: dict[int, Expr] = field(default_factory=dict)
    detached: set[int] = field(default_factory=set)  # definitions that are compiled as equations
    positive_parts: dict[int, Expr] = field(default_factory=dict)
    implicit: set[int] = field(default_factory=set)
    priorities: dict[int, float] = field(default_factory=dict)
    cases: set[int] = field(default_factory=set)
    implied: set[int] = field(default_factory=set)  # constraints that follow from the others
    tested: set[int] = field(default_factory=set)  # rows that an answer must still meet once it is rounded
    # For an outside solver, definitions, positive parts and convex sets are spelled out as these relations.
    spelled_out: dict[int, Any] = field(default_factory=dict)
    names: dict[int, str] = field(default_factory=dict)
    sets: list[SetNote] = field(default_factory=list)


def require_room(variables: int) -> None:
    if variables > MOST_VARIABLES:
        raise InputError(
            f"the history tree is too large: the optimistic step needs more than {MOST_VARIABLES:,} variables; "
            "lower the horizon, or declare more of the model known"
        )


def variable_name(name: str, index: Index = ()) -> str:
    """What the compiled program calls a variable."""
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def is_constant(expression: Expr) -> bool:
    return isinstance(expression, (int, float))  # a union would be built in every call


def is_zero(expression: Expr) -> bool:
    return isinstance(expression, (int, float)) and not expression


def dot(left: Iterable[Expr], right: Iterable[Expr]) -> Expr:
    """The sum of products, less the terms that are known to vanish."""
    total = 0
    for x, y in zip(left, right, strict=True):
        if not (is_zero(x) or is_zero(y)):
            total = total + x * y
    return total


def table(shape: tuple[int, ...], entry: Callable[..., Expr]) -> np.ndarray:
    array = np.empty(shape, object)
    for index in np.ndindex(shape):
        array[index] = entry(*index)
    return array


class Writer:
    """Adds a named block to a model, and indexed components to that block."""

    def __init__(self, model: pyo.ConcreteModel, name: str, doc: str) -> None:
        self.block, self.notes = pyo.Block(concrete=True, doc=doc), model.notes
        model.add_component(name, self.block)
        self._components: dict[str, Any] = {}

    def _component(self, name: str, kind: Any, **options: Any) -> Any:
        if name not in self._components:
            self._components[name] = kind(pyo.Any, **options)
            self.block.add_component(name, self._components[name])
        return self._components[name]

    def variable(
        self,
        name: str,
        index: Index,
        low: Expr,
        high: Expr,
        implicit: bool = False,
        priority: float = 1,
        guess: float | None = None,
    ) -> Expr:
        """A variable. An implicit one is fixed by equations, in which it is linear once the others are known.

        `priority` weighs the search's choice of where to branch; with 0 it never branches there.
        Local solves first try the value `guess`.
        """
        notes = self.notes
        require_room(len(notes.variables) + 1)
        notes.check_in()
        if notes.for_solvers:
            variable = self._component(name, pyo.Var, dense=False)[index or 0]
            variable.bounds, variable.value = (low, high), guess
        else:
            variable = bare_variable(lb=low, ub=high, value=guess)
        notes.variables.append(variable)
        notes.priorities[id(variable)], notes.names[id(variable)] = priority, variable_name(name, index)
        if implicit:
            notes.implicit.add(id(variable))
        return variable

    def binary(self, name: str, index: Index) -> Expr:
        variable = self.variable(name, index, 0, 1)
        variable.domain = pyo.Binary
        return variable

    def rare_case(self, name: str, index: Index) -> Expr:
        """A binary that is probably 0, and that the search decides before anything else."""
        variable = self.binary(name, index)
        variable.value = 0
        self.notes.cases.add(id(variable))
        return variable

    def define(self, name: str, index: Index, expression: Expr, low: Expr = None, high: Expr = None) -> Expr:
        """A name for `expression`. The bounds must follow from the rest of the model."""
        if is_constant(expression) or expression.is_variable_type() or not expression.is_potentially_variable():
            return expression
        return self._equal_to(name, index, expression, low, high)

    def detach(self, name: str, index: Index, expression: Expr, low: Expr, high: Expr) -> Expr:
        """As `define`, but the search may drop the definition, and with it all that only the definition needs."""
        if is_constant(expression) or not expression.is_potentially_variable():
            return expression
        variable = self._equal_to(name, index, expression, low, high)
        self.notes.detached.add(id(variable))
        return variable

    def _equal_to(self, name: str, index: Index, expression: Expr, low: Expr, high: Expr) -> Expr:
        variable = self.variable(name, index, low, high)
        self.notes.definitions[id(variable)] = expression
        if self.notes.for_solvers:
            self._spell_out(f"{name}_is", index, variable == expression)
        return variable

    def _constraint(self, name: str, index: Index, relation: Any) -> int:
        return id(self._component(name, pyo.Constraint).add(index or 0, relation))

    def _spell_out(self, name: str, index: Index, relation: Any) -> None:
        self.notes.spelled_out[self._constraint(name, index, relation)] = relation

    def as_variable(self, name: str, index: Index, expression: Expr) -> Expr:
        """Pyomo refuses a constraint with no variable, but a false one must still make the program infeasible."""
        if not is_constant(expression) and expression.is_potentially_variable():
            return expression
        return self.variable(f"{name}_value", index, expression, expression, priority=0)

    def require(self, name: str, index: Index, low: Expr, expression: Expr, high: Expr) -> int:
        expression = self.as_variable(name, index, expression)
        return self._constraint(name, index, expression == low if low is high else (low, expression, high))

    def require_with_room(self, name: str, index: Index, low: Expr, expression: Expr, high: Expr) -> None:
        """A row of the confidence set. A local solve keeps a little inside it, so that rounding cannot break it."""
        self.notes.tested.add(self.require(name, index, low, expression, high))

    def imply(self, name: str, index: Index, low: Expr, expression: Expr, high: Expr) -> None:
        """A constraint that follows from the others, and is there to tighten the relaxation."""
        if not is_constant(expression):
            self.notes.implied.add(self.require(name, index, low, expression, high))

    def positive_part(self, name: str, index: Index, lead: Expr, low: Expr, high: Expr) -> Expr:
        """max(lead, 0) for a lead in [low, high], as a binary times `lead`."""
        if is_constant(lead):
            return lead if lead > 0 else 0
        lead = self.define(f"{name}_lead", index, lead, low, high)
        taken, gain = self.binary(name, index), self.variable(f"{name}_gain", index, 0, high)
        self.notes.positive_parts[id(gain)] = lead
        if self.notes.for_solvers:
            self._spell_out(f"{name}_gain_is", index, gain == taken * lead)
            self._spell_out(f"{name}_if_ahead", index, gain >= lead)
        return gain

    def ball(self, name: str, index: Index, vector: Sequence[Expr], radius: Expr, unit: Expr) -> None:
        """|vector|_2 <= radius. An outside solver sees it divided by `unit`, to suit its absolute tolerances."""
        low = -radius
        members = [self._equal_to(name, (*index, i), entry, low, radius) for i, entry in enumerate(vector)]
        self.notes.sets.append(SetNote(Shape.BALL, members, radius))
        if self.notes.for_solvers:
            self._spell_out(f"{name}_ball", index, sum(x**2 for x in members) / unit**2 <= (radius / unit) ** 2)

    def semidefinite(self, name: str, index: Index, matrix: np.ndarray, floor: Expr, largest: Expr) -> None:
        """No eigenvalue of a symmetric matrix is below `floor`. Its diagonal is at most largest^2, if given."""
        self.notes.sets.append(SetNote(Shape.SEMIDEFINITE, list(matrix.flat), floor))
        if not self.notes.for_solvers:
            return
        root: list[list[Expr]] = []
        for s in range(len(matrix)):
            lows = [None if largest is None else -largest] * s + [0]
            root.append([self.variable(f"{name}_root", (*index, s, t), low, largest) for t, low in enumerate(lows)])
            for t in range(s + 1):
                square = dot(root[s][: t + 1], root[t]) + (floor if s == t else 0)
                self._spell_out(f"{name}_cholesky", (*index, s, t), matrix[s, t] == square)

    def log_sum(
        self,
        name: str,
        index: Index,
        members: Sequence[Expr],
        weights: Sequence[Expr],
        floor: Expr,
        centre: Sequence[Expr],
    ) -> None:
        """The sum of weight * ln(member) is at least `floor`; the weights are positive."""
        members = [self.as_variable(name, (*index, i), member) for i, member in enumerate(members)]
        self.notes.sets.append(SetNote(Shape.LOG_SUM, members, floor, weights, centre))
        if self.notes.for_solvers:
            self._spell_out(name, index, dot(weights, [pyo.log(member + LOG_FLOOR) for member in members]) >= floor)


def new_model(name: str, data: dict[str, np.ndarray], notes: Notes) -> tuple[pyo.ConcreteModel, dict[str, Any]]:
    """An empty model whose block `data` has a mutable parameter for each rational, and those parameters as arrays."""
    model = pyo.ConcreteModel(name)
    model.notes = notes
    model.data = pyo.Block(doc="The numbers that change from round to round")
    arrays = {}
    for key, array in data.items():
        values = list(map(constant, array.flat))
        if notes.for_solvers:
            indexed = {index or 0: value for index, value in zip(np.ndindex(array.shape), values, strict=True)}
            component = pyo.Param(pyo.Any, initialize=indexed, mutable=True, within=pyo.Any)
            model.data.add_component(key, component)
            parameters = [component[index] for index in indexed]
        else:
            parameters = list(map(bare_parameter, values))
        notes.parameters += parameters
        arrays[key] = np.fromiter(parameters, object, array.size).reshape(array.shape)[()]
    return model, arrays
