"""A log-likelihood and its gradient, by the forward-backward algorithm. One pass serves any number of unknowns."""

from __future__ import annotations

import numpy as np

from oom_milp.pomdp import POMDP, Reward
from oom_milp.pomdp.episodes import EpisodeTree
from oom_milp.sets.classes.layout import Tables, flat
from oom_milp.sets.statement.constraints import SMALLEST_PROBABILITY


class Score:
    """Of the sum of weight * ln(probability) over a tree's episodes."""

    def __init__(self, tree: EpisodeTree, weights: np.ndarray, reward: Reward, states: int) -> None:
        self.tree, self.weights = tree, np.bincount(tree.leaves, weights)
        self.allowed = [  # [h][kind, s, s']: the moves that pay what was seen
            np.array([reward.paying(h, a, o, states) == r for a, o, r in zip(actions, seen, paid, strict=True)])
            if paid is not None
            else np.ones((len(actions), states, states), bool)
            for h, (_, _, actions, seen, paid) in enumerate(tree.levels)
        ]

    def __call__(self, model: POMDP) -> tuple[float, np.ndarray]:
        """The sum, and its derivative in each entry of `flat(model)`."""
        first, shown, steps = self.tree.first, model.emission.swapaxes(-1, -2), []
        forward = model.initial * shown[0, 0, first]
        for h, (parents, kinds, actions, seen, _) in enumerate(self.tree.levels):
            moved, emitted = model.transition[h, actions] * self.allowed[h], shown[h + 1, actions, seen]
            before, moves = forward.take(parents, 0), (moved * emitted[:, None]).take(kinds, 0)
            steps.append((len(forward), before, moves, moved, emitted))
            forward = np.einsum("ns,nst->nt", before, moves)
        chances = np.maximum(forward.sum(1), SMALLEST_PROBABILITY)

        backward = np.outer(self.weights * (chances > SMALLEST_PROBABILITY) / chances, np.ones_like(model.initial))
        transition, emission = np.zeros(model.transition.shape), np.zeros(shown.shape)
        for h, (nodes, before, moves, moved, emitted) in reversed(list(enumerate(steps))):
            parents, kinds, actions, seen, _ = self.tree.levels[h]
            flow = _sums(np.einsum("ns,nt->nst", before, backward), kinds, len(actions))
            np.add.at(transition[h], actions, flow * self.allowed[h] * emitted[:, None])
            np.add.at(emission[h + 1], (actions, seen), (flow * moved).sum(1))
            backward = _sums(np.einsum("nst,nt->ns", moves, backward), parents, nodes)
        emission[0, 0, first] = backward * model.initial
        slopes = Tables((backward * shown[0, 0, first]).sum(0), transition, emission.swapaxes(-1, -2))
        return float(self.weights @ np.log(chances)), flat(slopes)


def _sums(rows: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """[group, ...]: the sum of the rows in each group."""
    width = rows[0].size
    places = groups[:, None] * width + np.arange(width)
    return np.bincount(places.ravel(), rows.ravel(), count * width).reshape(count, *rows.shape[1:])
