"""Block `frequencies`: what a bound on the likelihood implies for each history on its own."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from gmpy2 import mpq

from oom_milp.formulation.confidence import Constraints, likelihood_factors
from oom_milp.formulation.reformulation import Draft, Reformulation, Stage
from oom_milp.formulation.stretches import Stretch, exclusive_groups
from oom_milp.program.writer import dot
from oom_milp.rational import Rational, log_above, root_above
from oom_milp.sets import LogSum, Problem
from oom_milp.sets.statement.quantities import Probability

GRID = 2**40  # ends are rounded outward to multiples of its inverse; stored certificates depend on it


class Outcomes(NamedTuple):
    """Events that exclude each other, all after the same stretch and action."""

    before: Stretch | None  # None where they begin their stretch
    weights: dict[Stretch, Rational]
    allowance: Rational  # the most that the divergence from their frequencies can be


class Likelihood(NamedTuple):
    """One bound on a likelihood."""

    groups: list[tuple[Stretch | None, dict[Stretch, Rational]]]  # as `exclusive_groups` gives them
    slack: Rational


class Ends(NamedTuple):
    low: Rational  # of an event's chance, given what came before it
    high: Rational
    least: Rational  # of the probability of the whole stretch
    most: Rational


@dataclass(frozen=True)
class FrequencyIntervals(Reformulation):
    """Each event's chance, given what came before it, lies in an interval round its frequency.

    A log-likelihood is that of the frequencies, less n KL(frequencies | chances) for each set of outcomes that was
    offered n times. No such term is negative, so in a member each is at most the *slack*: the frequencies'
    log-likelihood minus the threshold. Merging outcomes cannot raise a divergence, and that of two outcomes is at least
    (f - p)^2 / (2 v), where v is the largest x (1 - x) between f and p. The products of these intervals bound the
    probabilities of whole stretches. All these rows are implied. They are written for the sets of outcomes in `kept`.
    """

    name, stage = "frequency intervals", Stage.FREQUENCIES
    cut: bool
    shared: bool
    kept: tuple[int, ...]

    def outcomes(self, problem: Problem) -> list[Outcomes]:
        return _outcomes(problem, Constraints(self.cut, self.shared))

    def applies(self, problem: Problem, earlier: Sequence[Reformulation]) -> bool:
        written = any(Constraints(self.cut, self.shared, merged) in earlier for merged in (False, True))
        if not written or list(self.kept) != sorted(set(self.kept)):
            return False
        return bool(self.kept) and self.kept[0] >= 0 and self.kept[-1] < len(self.outcomes(problem))

    def numbers(self, problem: Problem) -> dict[str, np.ndarray]:
        outcomes = self.outcomes(problem)
        return {"frequency_ends": np.array([ends for _, ends in _ends(outcomes[place] for place in self.kept)], object)}

    def write(self, draft: Draft) -> None:
        writer = draft.block("frequencies", "Each event's chance, given its history, is near its frequency")
        outcomes, ends = self.outcomes(draft.problem), enumerate(draft.data["frequency_ends"])
        for before, weights, _ in (outcomes[place] for place in self.kept):
            for event, (row, (low, high, least, most)) in zip(weights, ends, strict=False):
                chance = event.chance(draft.first_belief)
                writer.imply("between", (row,), least, chance, most)
                if before is not None:
                    given = before.chance(draft.first_belief)
                    writer.imply("at_least", (row,), 0, chance - dot([low], [given]), None)
                    writer.imply("at_most", (row,), None, chance - dot([high], [given]), 0)


def history_ends(problem: Problem) -> dict[Stretch, Ends]:
    """For each beginning of an episode in the data."""
    return dict(_ends(_outcomes(problem, Constraints())))


def _ends(outcomes: Iterable[Outcomes]) -> Iterator[tuple[Stretch, Ends]]:
    known: dict[Stretch | None, tuple[Rational, Rational]] = {None: (1, 1)}
    for before, weights, allowance in outcomes:
        total, (least, most) = sum(weights.values()), known.get(before, (0, 1))
        for event, weight in weights.items():
            low, high = 1 - _highest(1 - weight / total, allowance), _highest(weight / total, allowance)
            known[event] = low * least, high * most
            yield event, Ends(low, high, *known[event])


def _highest(frequency: Rational, allowance: Rational) -> Rational:
    """An upper bound on a chance whose divergence from the frequency is at most `allowance`."""
    f, e = frequency, allowance
    if f >= mpq(1, 2):
        high = f + root_above(2 * e * f * (1 - f))
    else:
        high = (f + e + root_above(e * e + 2 * e * f * (1 - f))) / (1 + 2 * e)  # where (p - f)^2 = 2 e p (1 - p)
        high = high if high <= mpq(1, 2) else max(f + root_above(e / 2), mpq(1, 2))
    return min(mpq(-(-high * GRID // 1), GRID), mpq(1))


@lru_cache(maxsize=4)
def _outcomes(problem: Problem, constraints: Constraints) -> list[Outcomes]:
    """Of every bound on a likelihood, each after those that lead to it."""
    return [
        Outcomes(before, weights, slack / sum(weights.values()))
        for groups, slack in likelihoods(problem, constraints)
        for before, weights in groups
    ]


@lru_cache(maxsize=4)
def likelihoods(problem: Problem, constraints: Constraints) -> list[Likelihood]:
    found = []
    for logs in problem.statement.constraints:
        if isinstance(logs, LogSum) and isinstance(logs.terms, Probability):
            groups = exclusive_groups(likelihood_factors(problem, logs, constraints))
            totals = [sum(weights.values()) for _, weights in groups]
            best = sum(
                w * log_above(w / n) for (_, weights), n in zip(groups, totals, strict=True) for w in weights.values()
            )
            found.append(Likelihood(groups, max(best - logs.floor.exact.item(), 0)))
    return found
