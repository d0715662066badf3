"""Block `policy`: backward induction over the history tree, with a binary on each difference of action values.

The value of a history is weighted by its probability. Its best action is found by a chain of comparisons,
best <- best + binary * (challenger - best), in which each binary must be 1 if the challenger is ahead.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np
import pyomo.environ as pyo

from oom_milp.pomdp import Reward
from oom_milp.program.exact import constant
from oom_milp.program.writer import Expr, Writer, dot, is_constant

History = tuple[int, ...]  # o_0, a_0, o_1, a_1, ...


class Belief(Protocol):
    """What is known before a step's observation, weighted by the probability of the history so far."""

    @property
    def chances(self) -> Sequence[Expr]:
        """Of the history and each observation."""

    def after(self, o: int, a: int) -> Belief: ...

    def expect_next(self, o: int, a: int, payoff: Sequence[Expr]) -> Expr:
        """The sum of payoff[o'] * after(o, a).chances[o'], with fewer products."""

    def expect_state(self, o: int, payoff: Sequence[Expr]) -> Expr: ...

    def revealed(self, o: int) -> tuple[Hashable, Belief] | None:
        """If observing `o` leaves one possible state: a key for that state, and the belief that is sure of both."""


class _Induction:
    def __init__(self, writer: Writer, reward: Reward, capped: bool) -> None:
        self.writer, self.capped, self.shared = writer, capped, dict[Hashable, Expr]()
        self.H, self.O, self.A = reward.step.shape
        # Rewards are shifted and scaled so that an episode earns between 0 and 1.
        self.least, most = reward.extremes()
        self.spread = (most - self.least) or 1
        self.step = [self._scaled(part) for part in reward.step]
        self.state = None if reward.state is None else [self._scaled(part) for part in reward.state]
        self.trajectory = None if reward.trajectory is None else self._scaled(reward.trajectory)
        most_at = [
            np.ptp(reward.step[h]) + (0 if reward.state is None else np.ptp(reward.state[h])) for h in range(self.H)
        ]
        at_end = 0 if reward.trajectory is None else np.ptp(reward.trajectory)
        self.reach = [constant((sum(most_at[h:]) + at_end) / self.spread) for h in range(self.H)]

    def _scaled(self, part: np.ndarray) -> np.ndarray:
        return (part - part.min()) / self.spread

    def value(self, h: int, history: History, belief: Belief) -> Expr:
        possible = [o for o, chance in enumerate(belief.chances) if not is_constant(chance) or chance]
        return sum(self._observed(h, history, belief, o) for o in possible) if self.reach[h] else 0

    def _observed(self, h: int, history: History, belief: Belief, o: int) -> Expr:
        # The value is linear in the weight of a belief, so histories that reveal the same state share one subtree.
        if self.trajectory is None and h < self.H - 1 and (revealed := belief.revealed(o)):
            key, sure = revealed
            if key not in self.shared:
                self.shared[key] = self._best(h, (*history, o), sure)
                self.writer.imply("shared", (*history, o), 0, self.shared[key], self.reach[h])
            return dot([belief.chances[o]], [self.shared[key]])
        return self._best(h, (*history, o), belief)

    def _payoffs(self, h: int, history: History) -> np.ndarray:
        """[o, a]: the reward at step h that does not depend on the state."""
        return self.step[h] + (self.trajectory[history] if self.trajectory is not None and h == self.H - 1 else 0)

    def _best(self, h: int, history: History, belief: Belief) -> Expr:
        o, last = history[-1], self.H - 1
        payoffs = self._payoffs(h, history[:-1])[o]
        if h == last and self.state is None:
            return dot([constant(payoffs.max())], [belief.chances[o]])
        best: Any = None
        for a in range(self.A):
            worth = dot([constant(payoffs[a])], [belief.chances[o]])
            if self.state is not None:
                worth += belief.expect_state(o, list(map(constant, self.state[h][:, a])))
            if h == last - 1 and self.state is None:
                worth += belief.expect_next(o, a, list(map(constant, self._payoffs(last, (*history, a)).max(1))))
            elif h < last:
                worth += self.value(h + 1, (*history, a), belief.after(o, a))
            worth = self.writer.define("action_value", (*history, a), worth)
            if a:
                gain = self.writer.gate("switch", (*history, a), worth - best, self.reach[h])
                worth = self.writer.define("best_value", (*history, a), best + gain)
            best = worth
        if self.capped:
            most = self.reach[h] - constant(self.step[h].max() - self.step[h][o].max())
            self.writer.imply("at_most", history, None, best - dot([most], [belief.chances[o]]), 0)
        return best


def write_policy(model: pyo.ConcreteModel, reward: Reward, belief: Belief, capped: bool = False) -> Expr:
    """The value of the best policy, from the belief before the first observation.

    `capped` adds the implied rows value <= probability * the most reward left. They help where values are near that.
    """
    writer = Writer(model, "policy", "A binary for each history and challenging action, and the values that follow")
    induction = _Induction(writer, reward.exact, capped)
    share = writer.as_variable("known", (), writer.define("value", (), induction.value(0, (), belief)))
    writer.imply("range", (), 0, share, 1)
    return constant(induction.least) + constant(induction.spread) * share
