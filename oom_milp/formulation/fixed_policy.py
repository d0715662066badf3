"""What one policy earns at best and at worst over a set, and its worst regret, each as something to maximise.

Block `played` has only the histories that the policy reaches. It uses none of the lemmas about the optimal value.
"""

from __future__ import annotations

import hashlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

from gmpy2 import mpq

from oom_milp.formulation.belief_graph import BeliefGraph, Node
from oom_milp.formulation.ceiling import Lines
from oom_milp.formulation.histories import OperatorBelief
from oom_milp.formulation.objective import Objective
from oom_milp.formulation.policy import Belief
from oom_milp.formulation.reformulation import Draft
from oom_milp.formulation.state_rewards import StateRewards
from oom_milp.formulation.states import StateBelief
from oom_milp.pomdp import POMDP, Policy, Reward, optimal_policy, policy_value
from oom_milp.pomdp.policy import History
from oom_milp.program.exact import constant
from oom_milp.program.writer import Expr, dot, is_zero
from oom_milp.rational import Rational
from oom_milp.sets import Problem


@dataclass(frozen=True)
class OfPolicy(Objective):
    policy: Policy
    kind: ClassVar[str]
    sign: ClassVar[int] = 1  # what users are shown is this times the objective

    @property
    def name(self) -> str:
        actions = b"".join(step.astype("<i4").tobytes() for step in self.policy.actions)
        return f"{self.kind} of policy {hashlib.sha256(actions).hexdigest()}"

    def write(self, draft: Draft) -> Expr:
        played = _Played(draft, self.policy)
        return played.bounded(self.sign * played.total(), self)

    def witness(self, model: POMDP) -> Policy:
        return self.policy

    def value(self, model: POMDP, policy: Policy) -> Rational:
        return self.sign * policy_value(model, self.policy)

    def extremes(self, reward: Reward) -> tuple[Rational, Rational]:
        least, most = sorted(self.sign * end for end in reward.extremes())
        return least, most

    def ceiling(self, lines: Lines) -> Rational:
        return lines.ceiling(partial(lines.played, self.policy, self.sign))

    def earnings(self, problem: Problem, value: float) -> float:
        return self.sign * value


class Best(OfPolicy):
    """The policy's value."""

    kind = "best"


class Worst(OfPolicy):
    """Minus the policy's value."""

    kind, sign = "worst", -1


class Regret(OfPolicy):
    """The optimal value less the policy's. Both are written on the same beliefs, so their common terms cancel."""

    kind = "regret"

    def write(self, draft: Draft) -> Expr:
        if isinstance(draft.first_belief, OperatorBelief):
            draft.first_belief = _SpelledOut(draft.first_belief, self.policy, ())
        optimal, played = draft.optimal_value(), _Played(draft, self.policy)
        return played.bounded(optimal - played.total(), self)

    def witness(self, model: POMDP) -> Policy:
        return optimal_policy(model)

    def value(self, model: POMDP, policy: Policy) -> Rational:
        return policy_value(model, policy) - policy_value(model, self.policy)

    def extremes(self, reward: Reward) -> tuple[Rational, Rational]:
        least, most = reward.extremes()
        return mpq(0), most - least

    def ceiling(self, lines: Lines) -> Rational:
        return lines.ceiling(partial(lines.regret, self.policy))

    def earnings(self, problem: Problem, value: float) -> float:
        return problem.scale.ceiling - value


OF_POLICY: dict[str, type[OfPolicy]] = {each.kind: each for each in (Worst, Best, Regret)}


class _Played:
    """The sum, over the histories that a policy reaches, of each one's chance times its reward.

    Histories with the same node of `BeliefGraph`, after which the policy is the same, share one subtree. That needs
    rewards that add up step by step. `SharedSubtrees` has the lemma.
    """

    def __init__(self, draft: Draft, policy: Policy) -> None:
        self.draft, self.policy, self.last = draft, policy, len(policy.actions) - 1
        self.writer = draft.block("played", "The value of one policy, over the histories that it reaches")
        exact = draft.problem.reward.exact
        (least, most), (centred, self.shift) = exact.extremes(), exact.centred
        self.unit = (most - least) or mpq(1)
        self.reward = centred.mapped(lambda table: table / self.unit)
        self.shared: dict[Hashable, Expr] = {}
        self.state_rewards = StateRewards(draft, self.writer, self.reward)

    def total(self) -> Expr:
        draft = self.draft
        shares = isinstance(draft.first_belief, StateBelief) and self.reward.trajectory is None
        nodes = BeliefGraph.of(draft.models, draft.problem.reward).first if shares else {}
        return constant(self.shift) + constant(self.unit) * self._value((), nodes, draft.first_belief)

    def bounded(self, value: Expr, objective: OfPolicy) -> Expr:
        """An objective's value as one variable, which has its extremes for bounds."""
        writer, level = self.writer, 0 if isinstance(objective, Regret) else objective.sign * self.shift
        low, high = (constant((end - level) / self.unit) for end in objective.extremes(self.draft.problem.reward.exact))
        share = writer.define("value", (), (value - constant(level)) * constant(1 / self.unit))
        writer.imply("range", (), low, share := writer.as_variable("known", (), share), high)
        return constant(level) + constant(self.unit) * share

    def _value(self, history: History, nodes: dict[int, Node], belief: Belief) -> Expr:
        possible = [o for o, chance in enumerate(belief.chances) if not is_zero(chance)]
        return sum(self._observed((*history, o), nodes.get(o), belief) for o in possible)

    def _observed(self, history: History, node: Node | None, belief: Any) -> Expr:
        if node is None or node.step == self.last:
            return self._worth(history, None, belief)
        o, [s, *others] = history[-1], node.states
        if not others and not node.is_corner:
            return dot(
                [belief.joint[o][s]], [self._observed(history, node.corners[s], belief.flow.corner(node.step, s, o))]
            )
        key = node, b"".join(step[history[::2]].tobytes() for step in self.policy.actions[node.step :])
        if key not in self.shared:
            self.shared[key] = self.writer.define("shared", history, self._worth(history, node, belief))
        return self.shared[key]

    def _worth(self, history: History, node: Node | None, belief: Any) -> Expr:
        h, o, a = len(history) // 2, history[-1], self.policy(history[::2])
        O = self.draft.problem.sizes.observations
        worth = dot([self._payoff(history)], [belief.chances[o]])
        if not self.reward.is_observable:
            worth += self.state_rewards.earned(belief, h, o, a)
        if h == self.last:
            return worth
        if h == self.last - 1 and self.reward.state is None:
            return worth + belief.expect_next(o, a, [self._payoff((*history, a, p)) for p in range(O)])
        restart, nodes = node.successors[a] if node else (None, {})
        if restart is None:
            return worth + self._value((*history, a), nodes, belief.after(o, a))
        afresh = belief.flow.corner(h, restart, 0).after(0, a)
        return worth + dot([belief.chances[o]], [self._value((*history, a), nodes, afresh)])

    def _payoff(self, history: History) -> Expr:
        """The part of the policy's next reward that does not depend on the state."""
        h, a, trajectory = len(history) // 2, self.policy(history[::2]), self.reward.trajectory
        at_end = 0 if trajectory is None or h < self.last else trajectory[*history, a]
        return constant(self.reward.step[h, history[-1], a] + at_end)


class _SpelledOut:
    """A belief that takes no short cut for the last reward along a policy, since two rewards could not share one."""

    def __init__(self, belief: Any, policy: Policy, seen: tuple[int, ...]) -> None:
        self.belief, self.policy, self.seen = belief, policy, seen
        self.chances, self.expect_state, self.revealed = belief.chances, belief.expect_state, belief.revealed

    def after(self, o: int, a: int) -> Belief:
        later, seen = self.belief.after(o, a), (*self.seen, o)
        return _SpelledOut(later, self.policy, seen) if a == self.policy(seen) else later

    def expect_next(self, o: int, a: int, payoff: Sequence[Expr]) -> Expr:
        if a == self.policy((*self.seen, o)):
            return dot(payoff, self.belief.after(o, a).chances)
        return self.belief.expect_next(o, a, payoff)
