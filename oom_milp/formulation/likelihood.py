"""Block `confidence` for the likelihood set: a weighted sum of logarithms of history probabilities.

An episode's probability is a product over its stretches, which end at the observations that reveal the state.
Episodes that share a stretch share its logarithm.
"""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

import numpy as np
import pyomo.environ as pyo
from gmpy2 import mpq

from oom_milp.formulation.frames import frame_data
from oom_milp.formulation.histories import OperatorFlow
from oom_milp.formulation.policy import Belief
from oom_milp.formulation.states import StateFlow
from oom_milp.program.writer import Expr, Writer, is_constant
from oom_milp.rational import Rational, decimal
from oom_milp.sets import LikelihoodSet, ParametricClass


class Stretch(NamedTuple):
    origin: tuple[int, ...]  # the (step, state, observation) that was last revealed; empty from the start
    steps: tuple[tuple[int, int], ...]  # (observation, action) since then


Outcome = tuple[Stretch, int]


def tally(models: ParametricClass, confidence: LikelihoodSet) -> tuple[Counter[Outcome], Counter[Outcome]]:
    """How often each observation followed each stretch, and how often it was a factor of an episode's probability."""
    possible = np.vectorize(lambda entry: entry.possible, otypes=[bool])
    initial, transition, emission = map(possible, (models.initial, models.transition, models.emission))
    followed, factors = Counter[Outcome](), Counter[Outcome]()
    episodes = zip(
        confidence.observations.tolist(), confidence.actions.tolist(), confidence.counts.tolist(), strict=True
    )
    for seen, played, count in episodes:
        stretch, states, previous = Stretch((), ()), initial, 0
        for h, (o, a) in enumerate(zip(seen, played, strict=False)):
            followed[stretch, o] += count
            states = states & emission[h, previous, :, o]
            if states.sum() == 1:
                factors[stretch, o] += count
                stretch = Stretch((h, int(states.argmax()), o), ())
            stretch, states, previous = Stretch(stretch.origin, (*stretch.steps, (o, a))), states @ transition[h, a], a
        followed[stretch, seen[-1]] += count
        factors[stretch, seen[-1]] += count
    return followed, factors


def likelihood_data(models: ParametricClass, confidence: LikelihoodSet) -> dict[str, np.ndarray]:
    """The constraint is divided by the number of episodes, so that its size does not grow with them."""
    followed, factors = tally(models, confidence)
    share, threshold, visits = mpq(1, max(confidence.episodes, 1)), decimal(confidence.threshold), Counter[Stretch]()
    for (stretch, _), count in followed.items():
        visits[stretch] += count
    O, counts = models.sizes.observations, confidence.counts
    seen = [(counts @ np.eye(O, dtype=int)[step])[None] for step in confidence.observations.T]
    return {
        "frequency": np.array([count * share for count in factors.values()], object),
        "centre": np.array([_frequency(stretch, o, followed, visits) for stretch, o in factors], object),
        "floor": np.array(threshold * share),
    } | (frame_data(seen, stationary=True) if O == 2 else {})


def _frequency(stretch: Stretch, o: int, followed: Counter[Outcome], visits: Counter[Stretch]) -> Rational:
    """The probability of a stretch and then `o`, under the law that fits best."""
    seen = [*(o for o, _ in stretch.steps), o]
    prefixes = [(Stretch(stretch.origin, stretch.steps[:i]), seen[i]) for i in range(bool(stretch.origin), len(seen))]
    return math.prod(mpq(followed[prefix, o], visits[prefix]) for prefix, o in prefixes)


def write_likelihood(
    model: pyo.ConcreteModel,
    models: ParametricClass,
    confidence: LikelihoodSet,
    data: dict[str, Expr],
    flow: StateFlow | OperatorFlow,
) -> None:
    writer = Writer(model, "confidence", "The mean log-likelihood of the episodes is at least a threshold")
    chances = [_belief(flow, stretch).chances[o] for stretch, o in tally(models, confidence)[1]]
    if not chances:
        writer.require("no_episodes", (), data["floor"], 0, None)
    elif any(is_constant(chance) and not chance for chance in chances):
        writer.require("impossible_episode", (), 1, 0, None)
    else:
        writer.log_sum("likelihood", chances, data["frequency"], data["floor"], data["centre"])


def _belief(flow: StateFlow | OperatorFlow, stretch: Stretch) -> Belief:
    belief: Belief = flow.sure(*stretch.origin) if isinstance(flow, StateFlow) and stretch.origin else flow.first
    for o, a in stretch.steps:
        belief = belief.after(o, a)
    return belief
