"""The price at which a likelihood's ceiling is lowest. Every price gives a bound, so this file need not be trusted."""

from __future__ import annotations

import math
from collections.abc import Iterator

from oom_milp.formulation import Objective
from oom_milp.formulation.ceiling import Lines, counts_of
from oom_milp.rational import Rational, decimal
from oom_milp.sets import LogSum, Problem

MOST_HISTORIES = 10_000
MOST_SLACK = 0.25  # for each episode; with more, the counts alone say next to nothing
USUAL_PRICE = 0.2  # times the rewards' range, over sqrt(slack * episodes)
LEAST_SLACK = 1e-18  # for each episode
FACTOR, MOST_STEPS = 1.5, 8


def falling_ceilings(problem: Problem, objective: Objective) -> Iterator[tuple[Rational, Rational]]:
    """Ever lower ceilings, each with its price. There are none where they would not be worth their time."""
    terms = sum(len(each.terms) for each in problem.statement.constraints if isinstance(each, LogSum))
    counts = counts_of(problem) if 0 < terms * problem.sizes.horizon <= MOST_HISTORIES else None
    if counts is None or counts.slack > MOST_SLACK * counts.episodes:
        return
    least, most = problem.reward.exact.extremes()
    share = USUAL_PRICE / math.sqrt(max(counts.slack / counts.episodes, LEAST_SLACK))
    price = decimal(share) * (most - least) / counts.episodes
    lowest = objective.ceiling(Lines(problem, counts, price))
    if lowest is None:
        return
    yield lowest, price
    for factor in (decimal(FACTOR), 1 / decimal(FACTOR)):
        start = price
        for _ in range(MOST_STEPS):
            ceiling = objective.ceiling(Lines(problem, counts, price * factor))
            if ceiling is None or ceiling >= lowest:
                break
            lowest, price = ceiling, price * factor
            yield lowest, price
        if price != start:
            return
