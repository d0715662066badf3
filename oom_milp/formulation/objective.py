"""What is maximised over the members of a set. The formulation, the incumbent and the checker are each given one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

from oom_milp.formulation.ceiling import Lines
from oom_milp.formulation.reformulation import Draft
from oom_milp.pomdp import POMDP, Policy, Reward, optimal_policy, policy_value
from oom_milp.program.writer import Expr
from oom_milp.rational import Rational
from oom_milp.sets import Problem


class Objective(ABC):
    """A function of a model. It must depend only on what policies earn there, or the symmetries would not hold."""

    @property
    @abstractmethod
    def name(self) -> str:
        """What a certificate calls it. Different objectives have different names."""

    @abstractmethod
    def write(self, draft: Draft) -> Expr:
        """Its value in the Pyomo model of a parametric class."""

    @abstractmethod
    def witness(self, model: POMDP) -> Policy:
        """The policy with which `value` is the objective's value in this model."""

    @abstractmethod
    def value(self, model: POMDP, policy: Policy) -> Rational:
        """What a policy proves of a rational model: the objective is at least this."""

    @abstractmethod
    def extremes(self, reward: Reward) -> tuple[Rational, Rational]:
        """Bounds that hold in every model, for a rational reward."""

    def ceiling(self, lines: Lines) -> Rational | None:
        """A bound that holds in every member, from a likelihood's counts alone; None if it has none."""
        return None

    def earnings(self, problem: Problem, value: float) -> float:
        """About what a policy earns where the objective has this value. The default gap depends on it."""
        return value


@dataclass(frozen=True)
class OptimalValue(Objective):
    """The most that any policy earns: the objective of the optimistic step."""

    @property
    def name(self) -> str:
        return "optimal value"

    def write(self, draft: Draft) -> Expr:
        return draft.optimal_value()

    def witness(self, model: POMDP) -> Policy:
        return optimal_policy(model)

    def value(self, model: POMDP, policy: Policy) -> Rational:
        return policy_value(model, policy)

    def extremes(self, reward: Reward) -> tuple[Rational, Rational]:
        return reward.extremes()

    def ceiling(self, lines: Lines) -> Rational:
        return lines.ceiling(lines.optimal)


OPTIMAL_VALUE = OptimalValue()
