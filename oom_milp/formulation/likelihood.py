"""Block `confidence` for the likelihood set: a weighted sum of logarithms of history probabilities."""

from __future__ import annotations

from collections import Counter

import numpy as np
import pyomo.environ as pyo
from gmpy2 import mpq

from oom_milp.formulation.states import StateBelief
from oom_milp.program.writer import Expr, Writer
from oom_milp.rational import decimal
from oom_milp.sets import LikelihoodSet


def likelihood_data(confidence: LikelihoodSet) -> dict[str, np.ndarray]:
    """The constraint divided by the number of episodes, so that its size does not grow with them."""
    share = mpq(1, max(confidence.episodes, 1))
    return {"frequency": confidence.counts.astype(object) * share, "floor": np.array(decimal(confidence.threshold) * share)}


def write_likelihood(model: pyo.ConcreteModel, confidence: LikelihoodSet, data: dict[str, Expr], first: StateBelief) -> None:
    writer = Writer(model, "confidence", "The mean log-likelihood of the episodes is at least a threshold")
    # An episode's probability is a product over the stretches between the observations that reveal the state.
    weights: dict[tuple[StateBelief, int], Counter[int]] = {}
    for n, (seen, played) in enumerate(zip(confidence.observations.tolist(), confidence.actions.tolist(), strict=True)):
        belief = first
        for o, a in zip(seen, played, strict=False):
            if revealed := belief.revealed(o):
                weights.setdefault((belief, o), Counter())[n] += 1
                belief = revealed[1]
            belief = belief.after(o, a)
        weights.setdefault((belief, seen[-1]), Counter())[n] += 1
    if not weights:
        writer.require("no_episodes", (), data["floor"], 0, None)
        return
    chances = [belief.chances[o] for belief, o in weights]
    totals = [sum(data["frequency"][n] for n in episodes) for episodes in weights.values()]
    writer.log_sum("likelihood", chances, totals, data["floor"])
