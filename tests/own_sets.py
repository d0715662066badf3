"""Two confidence sets as a user would write them. The first is the one in docs/own-set.md."""

import itertools
import math

import numpy as np

from oom_milp import Ball, ConfidenceSet, Revealing, probes


class TotalVariation(ConfidenceSet):
    def __init__(self, episodes, delta):
        self.episodes, self.delta = episodes, delta

    def constraints(self, model):
        _, A, O, H = model.sizes
        outcomes = list(itertools.product(range(O), repeat=H))
        counts = np.zeros((A,) * (H - 1) + (O,) * H)
        np.add.at(counts, (*self.episodes.actions.T, *self.episodes.observations.T), self.episodes.counts)
        for actions in itertools.product(range(A), repeat=H - 1):
            if k := counts[actions].sum():
                share = self.delta / (A ** (H - 1) * k * (k + 1))
                radius = math.sqrt(2 * (O**H * math.log(2) - math.log(share)) / k)
                law = model.probability(outcomes, [actions] * len(outcomes))
                yield Ball(law - counts[actions].ravel() / k, radius, norm=1, name=f"actions {actions}")


@probes("action sequences")
def total_variation(data):
    return TotalVariation(data.episodes, data.delta)


@probes("moments")
def intervals(data):
    """Each entry of B N - M is the mean of k martingale differences, of size at most 1 + sqrt(S) / alpha."""
    model, (S, _, O, _), k = data.model, data.sizes, data.counts.iterations
    yield Revealing(data.alpha)
    if not k:
        return
    first, pairs, triples = data.counts.moments()
    spread = math.sqrt(2 * math.log(2 * (O + triples.size) * k * (k + 1) / data.delta) / k)  # Azuma, for every k
    yield model.first_law >= first - spread
    yield model.first_law <= first + spread
    for h, (N, M) in enumerate(zip(pairs, triples, strict=True)):
        errors = model.operators(h) @ N[:, :, None] - M
        yield Ball(errors, (1 + math.sqrt(S) / data.alpha) * spread, norm=math.inf, name=f"h={h}")
