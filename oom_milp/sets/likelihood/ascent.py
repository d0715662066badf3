"""The greatest likelihood in a product of simplices, for more unknowns than suit SLSQP.

L-BFGS moves the square roots of the shares, each scaled by the root of its row's expected visits. There the information
of the complete data is the identity, so the first step goes the way of EM's, and no constraint is left. The later steps
learn how much the hidden states withhold, which is what makes EM slow.

Work is counted, and not timed, so that a fit repeats exactly.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import chain, count, islice
from typing import Any, NamedTuple

import numpy as np

from oom_milp.pomdp import POMDP, Reward
from oom_milp.pomdp.episodes import Episodes, EpisodeTree
from oom_milp.sets.classes.layout import unflatten
from oom_milp.sets.likelihood.simplices import Simplices
from oom_milp.sets.space import Clock
from oom_milp.sets.space.parameters import NUDGE
from oom_milp.sets.space.score import Score

SMALL_SAMPLE, LARGE_SAMPLE = 4000, 16_000  # distinct episodes
EXPLORING, REFINING, POLISHING = 1.4e8, 0.8e8, 1.8e8  # the most work on each, and on all episodes; 1e8 takes a second
FEWEST_PASSES, MOST_PASSES = 20, 500  # over the episodes, in one ascent
FEWEST_STARTS, MOST_TRIES = 3, 12
PRIOR = 0.5  # what each share adds to a sample, in episodes, since one that reaches 0 is slow to leave it
SETTLED, PATIENCE = 0.1, 5  # an ascent ends when that many steps gain fewer nats than this
MEMORY = 30  # of L-BFGS, in steps


class End(NamedTuple):
    value: float
    shares: np.ndarray


class Ascent:
    """Its starts and its results are parameters, each scaled to [0, 1]."""

    def __init__(self, simplices: Simplices, reward: Reward, episodes: Episodes, clock: Clock) -> None:
        self.simplices, self.reward, self.episodes, self.clock = simplices, reward, episodes, clock
        self.work, self._whole = 0, _Objective(simplices, reward, episodes, 0)

    def improved(self, start: np.ndarray) -> np.ndarray:
        return self.simplices.parameters(self._maximized(self._whole, self._nudged(start), POLISHING).shares)

    def explored(self, start: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        """A small sample tells which start is best, and a larger one does most of what all the episodes would.

        A sample may favour the wrong one of two local maxima, so all that is repeated if it was cheap.
        """
        simplices, episodes = self.simplices, self.episodes
        drawn = (simplices.normalised(rng.gamma(2, size=len(simplices.centre))) for _ in count())
        starts = chain([] if start is None else [self._nudged(start)], [simplices.centre], drawn)

        def on_samples() -> End:
            small = _Objective(simplices, self.reward, episodes.thinned(SMALL_SAMPLE, rng), PRIOR)
            ends = (self._maximized(small, shares, EXPLORING / FEWEST_STARTS) for shares in starts)
            best = self._best(ends, small.unit, EXPLORING)
            if len(episodes.counts) > 2 * LARGE_SAMPLE:
                large = _Objective(simplices, self.reward, episodes.thinned(LARGE_SAMPLE, rng), PRIOR)
                return self._maximized(large, best.shares, REFINING)
            return best

        ends = (self._maximized(self._whole, on_samples().shares, POLISHING) for _ in count())
        return simplices.parameters(self._best(ends, 1, EXPLORING).shares)

    def _nudged(self, start: np.ndarray) -> np.ndarray:
        return (1 - NUDGE) * self.simplices.shares(start) + NUDGE * self.simplices.centre

    def _best(self, ends: Iterator[End], tie: float, work: float) -> End:
        """It takes no more once the best value has come up three times, or the work is spent."""
        found, limit = [], self.work + work
        for end in islice(ends, MOST_TRIES):
            found.append(end)
            best = max(found, key=lambda each: each.value)
            if sum(each.value > best.value - tie for each in found) == 3 or self.work > limit or self.clock.is_out():
                break
        return best

    def _maximized(self, objective: _Objective, start: np.ndarray, work: float) -> End:
        from scipy.optimize import minimize  # slow to import

        simplices, losses = self.simplices, []
        visits = simplices.visits(objective(start)[2]) + objective.prior / simplices.centre

        def loss(roots: np.ndarray) -> tuple[float, np.ndarray]:
            totals = simplices.totals(roots**2)
            value, gradient, _ = objective(shares := roots**2 / totals)
            return -value, 2 * roots / totals * (simplices.totals(shares * gradient) - gradient)

        def stop_if_done(intermediate_result: Any) -> None:  # SciPy goes by this name
            losses.append(intermediate_result.fun)
            gain = losses[-PATIENCE - 1] - losses[-1] if len(losses) > PATIENCE else np.inf
            if gain < SETTLED * max(objective.prior, 1) or self.clock.is_out():
                raise StopIteration

        passes = int(np.clip(work / objective.cost, FEWEST_PASSES, MOST_PASSES))
        roots, options = 2 * np.sqrt((1 + visits) * start), {"maxfun": passes, "maxcor": MEMORY, "ftol": 0}
        end = minimize(loss, roots, jac=True, method="L-BFGS-B", callback=stop_if_done, options=options)
        self.work += (end.nfev + 1) * objective.cost
        return End(-end.fun, simplices.normalised(end.x**2))


class _Objective:
    """The log-likelihood, plus the logarithm of each share with the weight of `prior` of the rarest episodes."""

    def __init__(self, simplices: Simplices, reward: Reward, episodes: Episodes, prior: float) -> None:
        tree, (S, _, O, _) = EpisodeTree(episodes), simplices.sizes
        self.simplices, self.reward, self.score = simplices, reward, Score(tree, episodes.counts, reward, S)
        self.unit = float(episodes.counts.min())
        self.prior = prior * self.unit
        moves = (len(level.parents) * (S + 4) + len(level.runs) * (1000 + S * S * O // 2) for level in tree.levels)
        self.cost = sum(moves) + 50 * len(simplices.centre)  # of a pass, and of a step of L-BFGS

    def __call__(self, shares: np.ndarray) -> tuple[float, np.ndarray, np.ndarray]:
        """The value, its gradient, and the expected count of each entry."""
        entries = self.simplices.entries(shares)
        value, slopes = self.score(POMDP(*unflatten(entries, self.simplices.sizes), self.reward))
        gradient = slopes @ self.simplices.slope
        if self.prior:
            value, gradient = value + self.prior * np.log(shares).sum(), gradient + self.prior / shares
        return value, gradient, entries * slopes
