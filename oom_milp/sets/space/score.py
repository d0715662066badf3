"""A log-likelihood and its gradient, by the forward-backward algorithm. One pass serves any number of unknowns."""

from __future__ import annotations

import numpy as np

from oom_milp.pomdp import POMDP, Reward
from oom_milp.pomdp.episodes import ENDED, EpisodeTree, Moves
from oom_milp.sets.classes.layout import Tables, flat
from oom_milp.sets.statement.constraints import SMALLEST_PROBABILITY


class Score:
    """Of the sum of weight * ln(probability) over a tree's episodes."""

    def __init__(self, tree: EpisodeTree, weights: np.ndarray, reward: Reward, states: int) -> None:
        self.tree, self.weights = tree, np.bincount(tree.leaves, weights)
        self.allowed = [level.matching(h, reward, states).astype(float) for h, level in enumerate(tree.levels)]

    def __call__(self, model: POMDP) -> tuple[float, np.ndarray]:
        """The sum, and its derivative in each entry of `flat(model)`."""
        first, shown, steps = self.tree.first, model.emission.swapaxes(-1, -2), []
        forward = model.initial * shown[0, 0, first]
        for h, level in enumerate(self.tree.levels):
            actions = level.actions
            moved = model.transition[h, actions]
            emitted = np.einsum("ksto,kto->kst", self.allowed[h], model.emission[h + 1, actions])
            stays = (actions == ENDED)[:, None, None] * np.eye(len(model.initial))
            before, moves = forward.take(level.parents, 0), moved * emitted + stays
            steps.append((len(forward), before, moves, moved, emitted))
            forward = level.times(before, moves)
        chances = np.maximum(forward @ np.ones(forward.shape[1]), SMALLEST_PROBABILITY)

        backward = np.outer(self.weights * (chances > SMALLEST_PROBABILITY) / chances, np.ones_like(model.initial))
        transition, emission = np.zeros(model.transition.shape), np.zeros(shown.shape)
        for h, (nodes, before, moves, moved, emitted) in reversed(list(enumerate(steps))):
            level = self.tree.levels[h]
            flow = _outer_sums(level, before, backward)
            np.add.at(transition[h], level.actions, flow * emitted)
            np.add.at(emission[h + 1], level.actions, np.einsum("kst,ksto->kot", flow * moved, self.allowed[h]))
            backward = _sums(level.times(backward, moves.swapaxes(1, 2)), level.parents, nodes)
        emission[0, 0, first] = backward * model.initial
        slopes = Tables((backward * shown[0, 0, first]).sum(0), transition, emission.swapaxes(-1, -2))
        return float(self.weights @ np.log(chances)), flat(slopes)


def _outer_sums(level: Moves, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """[kind, s, s']: the sum of the outer products of its nodes' rows."""
    if level.is_small(left):
        return _sums(np.einsum("ns,nt->nst", left, right), level.kinds, len(level.runs))
    return np.array([left[run].T @ right[run] for run in level.runs])


def _sums(rows: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """[group, ...]: the sum of the rows in each group."""
    width = rows[0].size
    places = groups[:, None] * width + np.arange(width)
    return np.bincount(places.ravel(), rows.ravel(), count * width).reshape(count, *rows.shape[1:])
