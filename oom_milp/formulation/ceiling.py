"""A ceiling on an objective that needs no model and no search: all histories share a likelihood's slack.

In a member, the sum over histories of n KL(frequencies | chances) is at most the slack; see `FrequencyIntervals`. So
for any *price* that is not negative,

    objective <= price * slack + (objective - price * that sum).

Backward induction bounds the last term. Each history gets a line in its probability w: what the history adds to the
objective, less the price of the divergences after it, is at most height + slope * w. Given the next step's lines, the
most that this can be is convex in w. So it lies under its secant between the least and the most w of any member.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from oom_milp.formulation.confidence import Constraints
from oom_milp.formulation.frequencies import history_ends, likelihoods
from oom_milp.formulation.stretches import Stretch
from oom_milp.pomdp import Policy
from oom_milp.pomdp.policy import History
from oom_milp.rational import Rational, log_above, short_above
from oom_milp.sets import ParametricClass, Problem


class Line(NamedTuple):
    height: Rational
    slope: Rational


class Counts(NamedTuple):
    """Of all bounds on a likelihood together. Divergence is convex, so their pooled counts meet their total slack."""

    seen: Counter[History]
    chances: dict[
        History, tuple[Rational, Rational]
    ]  # the least and the most probability of each history that was seen
    slack: Rational

    @property
    def episodes(self) -> Rational:
        return sum(count for history, count in self.seen.items() if len(history) == 1)


@lru_cache(maxsize=1)
def counts_of(problem: Problem) -> Counts | None:
    """None where there is no ceiling: it needs episodes, and rewards on each step's observation and action."""
    reward = problem.reward
    if not (isinstance(problem.models, ParametricClass) and reward.is_observable and reward.trajectory is None):
        return None
    stated, seen = likelihoods(problem, Constraints()), Counter[History]()
    for groups, _ in stated:
        for _, weights in groups:
            seen.update({_history(event): weight for event, weight in weights.items()})
    chances = {_history(event): (ends.least, ends.most) for event, ends in history_ends(problem).items()}
    return Counts(seen, chances, sum(slack for _, slack in stated)) if seen else None


def _history(event: Stretch) -> History:
    return event.first, *(x for move in event.moves for x in (move.action, move.observation))


class Lines:
    """The lines of each objective, at one price. Their histories end in an observation."""

    def __init__(self, problem: Problem, counts: Counts, price: Rational) -> None:
        self.rewards, self.counts, self.price = problem.reward.exact.step, counts, price
        self.actions, self.observations = range(problem.sizes.actions), range(problem.sizes.observations)
        self.last = problem.sizes.horizon - 1
        # [sign][h]: the most that the later steps' rewards, times the sign, can add up to
        by_step = {sign: (sign * self.rewards).max((1, 2)) for sign in (1, -1)}
        self.left = {sign: [most[h + 1 :].sum() for h in range(len(most))] for sign, most in by_step.items()}

    def ceiling(self, line_of: Callable[[History], Line]) -> Rational:
        [most] = self._ahead((), line_of, [1])
        return most + self.price * self.counts.slack

    def optimal(self, history: History) -> Line:
        """Of the best policy's value."""
        h, o = len(history) // 2, history[-1]
        if self._ends_here(history):
            return Line(0, max(self.rewards[h, o]) + self.left[1][h])
        return self._secant(history, [self._worth(history, a, 1, self.optimal) for a in self.actions])

    def played(self, policy: Policy, sign: int, history: History) -> Line:
        """Of a policy's value, times `sign`."""
        h, o, a = len(history) // 2, history[-1], policy(history[::2])
        if self._ends_here(history):
            return Line(0, sign * self.rewards[h, o, a] + self.left[sign][h])
        return self._secant(history, [self._worth(history, a, sign, partial(self.played, policy, sign))])

    def regret(self, policy: Policy, history: History) -> Line:
        """Of their difference. Once the two policies part, they meet different histories, so no price is paid twice."""
        if self._ends_here(history):
            return Line(0, self.optimal(history).slope + self.played(policy, -1, history).slope)
        own = policy(history[::2])
        loss = self._worth(history, own, -1, partial(self.played, policy, -1))
        parted = [self._worth(history, a, 1, self.optimal) + loss for a in self.actions if a != own]
        return self._secant(history, [self._worth(history, own, 0, partial(self.regret, policy)), *parted])

    def _ends_here(self, history: History) -> bool:
        return len(history) // 2 == self.last or history not in self.counts.seen

    def _worth(self, history: History, a: int, sign: int, line_of: Callable[[History], Line]) -> np.ndarray:
        """Of an action, whose reward counts `sign` times, at the history's least and most probability."""
        ends, reward = self.counts.chances[history], sign * self.rewards[len(history) // 2, history[-1], a]
        return reward * np.array(ends, object) + self._ahead((*history, a), line_of, ends)

    def _ahead(self, start: History, line_of: Callable[[History], Line], chances: Sequence[Rational]) -> list[Rational]:
        """Of the next observation and all that follows it, for each of these probabilities of `start`."""
        following = [(*start, o) for o in self.observations]
        heights, slopes = zip(*map(line_of, following), strict=True)
        prices = [self.price * self.counts.seen[history] for history in following]
        return [sum(heights) + _priced_mean([w * slope for slope in slopes], prices) for w in chances]

    def _secant(self, history: History, worths: list[np.ndarray]) -> Line:
        (least, most), (left, right) = self.counts.chances[history], np.max(worths, 0)
        slope = short_above((right - left) / (most - least)) if least < most else 0
        return Line(short_above(left - slope * least), slope)


def _priced_mean(values: Sequence[Rational], prices: Sequence[Rational]) -> Rational:
    """An upper bound on p . values - m KL(f | p) over all laws p, where prices = m f.

    The tangent of the logarithm gives m f ln(p / f) <= p (level - value) - m f + m f ln(m / (level - value)). These
    add up to the bound, for any level above the values. The best level makes the prices / (level - value) sum to 1.
    """
    total, seen = sum(prices), [(value, price) for value, price in zip(values, prices, strict=True) if price]
    if not total:
        return max(values)
    level = max(total + sum(x * m for x, m in seen) / total, *(x + m for x, m in zip(values, prices, strict=True)))
    if (mass := sum(m / (level - x) for x, m in seen)) > 1:  # one step of Newton's method on 1 / mass
        level += mass * (mass - 1) / sum(m / (level - x) ** 2 for x, m in seen)
    level = short_above(level)
    return level - total + sum(m * log_above(total / (level - x)) for x, m in seen)
