"""A reformulation: one way to write one part of the optimistic step, which provably loses no member of the set."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from oom_milp.pomdp import POMDP
from oom_milp.program.writer import Expr, Writer
from oom_milp.rational import Rational
from oom_milp.sets import ParametricClass, Problem

if TYPE_CHECKING:
    from oom_milp.formulation.objective import Objective
    from oom_milp.formulation.operators import Operators
    from oom_milp.formulation.policy import Belief
    from oom_milp.sets.classes.layout import Tables

Point = dict[str, Rational]  # a value for each free variable, by its name in the program


class Stage(IntEnum):
    """A chain has at most one reformulation of each stage, in this order."""

    LAST_STEP = 0
    TABLES = 1
    LABELS = 2
    OPERATORS = 3
    HISTORIES = 4
    CONFIDENCE = 5
    FREQUENCIES = 6
    POLICY = 7


@dataclass
class Draft:
    """The Pyomo model as it is written, and what each reformulation leaves for the later ones."""

    problem: Problem
    objective: Objective
    model: Any
    data: dict[str, Expr]  # the mutable parameters, as arrays
    fixed: dict[int, Rational] = field(default_factory=dict)  # parameters of the class that need no variable
    answer: list[Expr] = field(default_factory=list)  # the class's parameters, or a binary for each candidate
    value: Expr = None  # the objective, if a reformulation has written it
    emissions: np.ndarray = field(init=False)  # [h, s, o], after action 0
    tables: Tables = field(init=False)
    operators: Operators = field(init=False)
    first_belief: Belief = field(init=False)
    optimal_value: Callable[[], Expr] = field(init=False)  # writes the best policy's value

    @property
    def models(self) -> ParametricClass:
        assert isinstance(self.problem.models, ParametricClass)
        return self.problem.models

    def block(self, name: str, meaning: str) -> Writer:
        return Writer(self.model, name, meaning)


@dataclass(frozen=True)
class Reformulation(ABC):
    """The fields of a subclass are its choices, and its docstring is its lemma: why no member is lost.

    The lemma must hold for every choice that `applies` accepts, since a certificate may name any. A choice that enters
    the model only through `numbers` is left out of comparisons, so that one compiled model serves all its values.
    """

    name: ClassVar[str]
    stage: ClassVar[Stage]
    writes_tables: ClassVar[bool] = False
    writes_operators: ClassVar[bool] = False

    @abstractmethod
    def applies(self, problem: Problem, earlier: Sequence[Reformulation]) -> bool:
        """Whether the lemma holds for this problem, after the `earlier` reformulations."""

    def numbers(self, problem: Problem) -> dict[str, np.ndarray]:
        """The rationals that change from round to round. `write` finds them in `draft.data`."""
        return {}

    @abstractmethod
    def write(self, draft: Draft) -> None: ...

    def representative(self, problem: Problem, answer: np.ndarray) -> np.ndarray:
        """Of the members that a symmetry makes equivalent to this one, the one that is kept."""
        return answer

    def point(self, problem: Problem, answer: np.ndarray, member: POMDP) -> Point:
        """The values that its free variables take for a representative, which comes as its answer and its model."""
        return {}


def has_tables(earlier: Sequence[Reformulation]) -> bool:
    return any(each.writes_tables for each in earlier)


def has_operators(earlier: Sequence[Reformulation]) -> bool:
    return any(each.writes_operators for each in earlier)


def has_stage(earlier: Sequence[Reformulation], stage: Stage) -> bool:
    return any(each.stage == stage for each in earlier)
