"""From a Pyomo model to a Program. The model is walked once; its mutable parameters are filled in for each problem."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyomo.core as pyo
from gmpy2 import mpq
from pyomo.core.expr import DivisionExpression, NegationExpression, ProductExpression, SumExpression

from oom_milp.errors import InputError
from oom_milp.program.exact import rational
from oom_milp.program.program import ConvexSet, Detached, Kind, Program, Quantity, Row
from oom_milp.program.writer import Expr, Notes, is_constant
from oom_milp.rational import Rational

# A linear form: a rational for each (quantity, the parameters that multiply it). A number is a form in quantity 0.
Term = tuple[int, tuple[int, ...]]
Form = dict[Term, Rational]
ZERO, ONE = mpq(0), mpq(1)


@dataclass(slots=True)
class _Draft:
    kind: Kind
    operands: tuple[int, ...] = ()
    form: Form = field(default_factory=dict)
    lows: list[Form] = field(default_factory=list)
    highs: list[Form] = field(default_factory=list)
    name: str = ""


class Template:
    """A compiled model. It must maximise, and list its answer in an indexed Expression named `answer`.

    What a program cannot state exactly is refused.
    """

    def __init__(self, model: pyo.ConcreteModel) -> None:
        self._notes: Notes = model.notes
        parameters = enumerate(self._notes.parameters)
        self._forms: dict[int, tuple[Form, Expr]] = {id(each): ({(0, (i,)): ONE}, each) for i, each in parameters}
        self._sums: dict[frozenset[Term], list[int]] = {}
        one = self._form(1)
        self._drafts = [_Draft(Kind.FREE, lows=[one], highs=[one], name="1")]
        self._known: dict[Any, int] = {}
        self._implicit: list[int] = []
        self._cases: list[int] = []
        self._detached: list[Detached] = []
        self._tested: set[int] = set()
        self._priorities: list[tuple[int, float]] = []
        self._guesses: list[tuple[int, float]] = []
        self._required: list[tuple[int, list[Form], list[Form]]] = []
        constraints = list(model.component_data_objects(pyo.Constraint, active=True))
        objectives = list(model.component_data_objects(pyo.Objective, active=True))
        if self._notes.for_solvers:  # no other model is handed out, to be edited
            _require_as_written(model, constraints, objectives)
        for constraint in constraints:
            if id(constraint) not in self._notes.spelled_out:
                self._constrain(constraint)
        self._sets = [
            (shape, tuple(map(self._quantity, members)), self._form(level), [list(map(self._form, v)) for v in vectors])
            for shape, members, level, *vectors in self._notes.sets
        ]
        self._outputs = tuple(self._ratio(answer.expr) for answer in model.answer.values())
        self._set_objective(self._form(objectives[0].expr))
        del self._notes, self._known, self._sums, self._forms  # they hold the model, and ids that outlive it

    def _add(self, draft: _Draft) -> int:
        self._drafts.append(draft)
        return len(self._drafts) - 1

    def _bound(self, quantity: int, low: Expr, high: Expr) -> tuple[list[Form], list[Form]]:
        lows, highs = [] if low is None else [self._form(low)], [] if high is None else [self._form(high)]
        draft = self._drafts[quantity]
        draft.lows += lows
        draft.highs += highs
        return lows, highs

    def _constrain(self, constraint: Any) -> None:
        low, body, high = constraint.to_bounded_expression()
        quantity = self._quantity(body)
        ends = self._bound(quantity, low, high)
        if id(constraint) in self._notes.tested:
            self._tested.add(quantity)
        if id(constraint) not in self._notes.implied:
            self._required.append((quantity, *ends))

    def _set_objective(self, form: Form) -> None:
        self._offset = {key: c for key, c in form.items() if key[0] == 0}
        self._scale = max((abs(c) for key, c in form.items() if key[0]), default=ONE)
        varying = {key: c / self._scale for key, c in form.items() if key[0]}
        self._objective = self._name(varying)

    def _ratio(self, expression: Expr) -> tuple[int, int]:
        if isinstance(expression, DivisionExpression):
            return self._quantity(expression.arg(0)), self._quantity(expression.arg(1))
        return self._quantity(expression), 0

    def _variable(self, variable: Any) -> int:
        key, notes = id(variable), self._notes
        if key not in self._known:
            notes.check_in()
            if key in notes.detached:
                quantity = self._detach(self._quantity(notes.definitions[key]), notes.names[key])
            elif key in notes.definitions:
                quantity = self._quantity(notes.definitions[key])
            elif key in notes.positive_parts:
                quantity = self._add(_Draft(Kind.POSITIVE_PART, (self._quantity(notes.positive_parts[key]),)))
            elif None in variable.bounds:
                raise InputError(f"{variable.name} needs a lower and an upper bound")
            else:
                quantity = self._add(_Draft(Kind.BINARY if variable.is_binary() else Kind.FREE))
                if key in notes.implicit:
                    self._implicit.append(quantity)
                if key in notes.cases:
                    self._cases.append(quantity)
                self._priorities.append((quantity, notes.priorities.get(key, 1)))
                if variable.value is not None:
                    self._guesses.append((quantity, variable.value))
            if key not in notes.definitions or self._drafts[quantity].kind not in (Kind.FREE, Kind.BINARY):
                self._drafts[quantity].name = notes.names.get(key) or variable.local_name  # a free one keeps its own
            self._bound(quantity, *(variable.bounds if variable.is_binary() else (variable.lower, variable.upper)))
            self._known[key] = quantity
        return self._known[key]

    def _detach(self, definition: int, name: str) -> int:
        quantity = self._add(_Draft(Kind.FREE, name=name))
        equation = self._name({(quantity, ()): ONE, (definition, ()): -ONE})
        self._bound(equation, 0, 0)
        self._detached.append(Detached(quantity, definition, equation))
        return quantity

    def _quantity(self, expression: Expr) -> int:
        return self._name(self._form(expression))

    def _name(self, form: Form) -> int:
        """The quantity that equals a form. Equal forms share one, and so do equal products."""
        if len(form) == 1:
            [((quantity, parameters), coefficient)] = form.items()
            if quantity and coefficient == 1 and not parameters:
                return quantity
        alike = self._sums.setdefault(frozenset(form), [])  # by the terms alone, since rationals are slow to hash
        for quantity in alike:
            if self._drafts[quantity].form == form:
                return quantity
        alike.append(self._add(_Draft(Kind.SUM, form=form)))
        return alike[-1]

    def _form(self, node: Expr) -> Form:
        if (known := self._forms.get(id(node))) is None:
            known = self._forms[id(node)] = self._expanded(node), node  # keeping the node keeps its id its own
        return known[0]

    def _expanded(self, node: Expr) -> Form:
        if isinstance(node, ProductExpression):
            left, right = node.args
            return self._product(self._form(left), self._form(right))
        if isinstance(node, SumExpression):
            return _total([item for argument in node.args for item in self._form(argument).items()])
        if is_constant(node):
            return {(0, ()): rational(node)} if node else {}
        if node.is_variable_type():
            return {(self._variable(node), ()): ONE}
        if isinstance(node, NegationExpression):
            return {key: -c for key, c in self._form(node.arg(0)).items()}
        if node.is_constant():
            return {(0, ()): mpq(node.value)}  # Pyomo wraps a bare number only in an answer
        raise InputError(f"{node} is not made of sums and products")

    def _product(self, left: Form, right: Form) -> Form:
        if len(right) == 1 and _is_number(right):
            left, right = right, left
        if len(left) == 1 and _is_number(left):  # most products only scale a form, and then no terms merge
            [((_, p), c)] = left.items()
            return {(y, tuple(sorted(p + q)) if p and q else p or q): c * d for (y, q), d in right.items()}
        if _is_number(left) or _is_number(right):
            pairs = [(a, b) for a in left.items() for b in right.items()]
            return _total([((x + y, tuple(sorted(p + q))), c * d) for ((x, p), c), ((y, q), d) in pairs])
        (x, x_scale), (y, y_scale) = self._factor(left), self._factor(right)
        key = (min(x, y), max(x, y))
        if key not in self._known:
            self._known[key] = self._add(_Draft(Kind.PRODUCT, key))
        product = self._known[key]
        return {(product, parameters): c for (_, parameters), c in self._product(x_scale, y_scale).items()}

    def _factor(self, form: Form) -> tuple[int, Form]:
        """A form as a quantity times a number."""
        quantities = {quantity for quantity, _ in form}
        if len(quantities) > 1:
            return self._name(form), {(0, ()): ONE}
        return quantities.pop(), {(0, parameters): c for (_, parameters), c in form.items()}

    def program(self, values: Sequence[Rational]) -> Program:
        """The program at these values of the model's parameters, in the order of their declaration."""

        def fill(form: Form) -> dict[int, Rational]:
            terms: dict[int, Rational] = {}
            for (quantity, parameters), coefficient in form.items():
                for parameter in parameters:
                    coefficient = coefficient * values[parameter]
                terms[quantity] = terms[quantity] + coefficient if quantity in terms else coefficient
            return terms if all(terms.values()) else {q: coefficient for q, coefficient in terms.items() if coefficient}

        numbers: dict[int, Rational] = {}  # by the form's id; most bounds share a few forms

        def number(form: Form) -> Rational:
            if id(form) not in numbers:
                numbers[id(form)] = fill(form).get(0, ZERO)
            return numbers[id(form)]

        def ends(lows: list[Form], highs: list[Form]) -> tuple[Rational | None, Rational | None]:
            return max(map(number, lows)) if lows else None, min(map(number, highs)) if highs else None

        def quantity(draft: _Draft) -> Quantity:
            terms = fill(draft.form) if draft.form else {}
            return Quantity(
                draft.kind, draft.operands or tuple(terms), tuple(terms.values()), *ends(draft.lows, draft.highs)
            )

        return Program(
            quantities=tuple(map(quantity, self._drafts)),
            sets=tuple(
                ConvexSet(s, m, number(level), *(tuple(map(number, v)) for v in vs)) for s, m, level, vs in self._sets
            ),
            objective=self._objective,
            offset=number(self._offset),
            scale=self._scale,
            required=tuple(Row(q, *ends(lows, highs)) for q, lows, highs in self._required),
            implicit=tuple(self._implicit),
            detached=tuple(self._detached),
            priorities=tuple(self._priorities),
            guesses=tuple(self._guesses),
            cases=tuple(self._cases),
            tested=frozenset(self._tested),
            outputs=self._outputs,
            names=tuple(draft.name for draft in self._drafts),
        )


def _require_as_written(model: pyo.ConcreteModel, constraints: list[Any], objectives: list[Any]) -> None:
    """Definitions and convex sets are compiled from the notes, so an edit to their constraints would go unseen."""
    if len(objectives) != 1 or objectives[0].sense != pyo.maximize:
        raise InputError("the model must have one active objective, and maximise it; to minimise, negate it")
    for block in model.component_objects(pyo.Block):
        if not block.active:
            raise InputError(f"the block {block.name} was deactivated")
    for variable in model.component_data_objects(pyo.Var):
        if variable.fixed or not (variable.is_continuous() or variable.is_binary()):
            raise InputError(f"{variable.name} is fixed or is an integer; give it bounds, or make it binary")
    active = {id(constraint): constraint.expr for constraint in constraints}
    for key, relation in model.notes.spelled_out.items():
        if active.get(key) is not relation:
            raise InputError(f"a definition or a convex set was deactivated or changed: {relation!s:.80}")


def _is_number(form: Form) -> bool:
    return not form or not max(form)[0]


def _total(items: list[tuple[Any, Rational]]) -> Form:
    form: Form = dict(items)
    if len(form) == len(items):  # most sums have no like terms
        return form
    form = {}
    for key, coefficient in items:
        form[key] = form[key] + coefficient if key in form else coefficient
    return {key: coefficient for key, coefficient in form.items() if coefficient}
