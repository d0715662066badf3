"""The tree of beliefs, one step at a time, with equal beliefs merged.

It serves floats and rationals alike. For a batch of models the tree is that of their sum: a belief has a part for each
model, along a first axis, and a history occurs if it can in any of them.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp.model import POMDP

MOST_BELIEF_ENTRIES = 3 * 10**7
MERGE_ABOVE = 32  # fewer beliefs than this are quicker to expand than to compare
NOISY_BITS = 10  # floats that differ only in these last bits, by 2e-13 of their size, count as equal
MOST_GATHERED = 10**4


class Frontier(NamedTuple):
    """The beliefs before one step's observation."""

    beliefs: np.ndarray  # [..., n, s]
    previous: np.ndarray  # [n], the action just taken
    path: np.ndarray  # [n], the flat index of the history; kept up only for a trajectory reward

    @classmethod
    def first(cls, model: POMDP) -> Frontier:
        return cls(model.initial[..., None, :], np.zeros(1, int), np.zeros(1, int))


class Layer(NamedTuple):
    """What follows from each belief of a frontier."""

    chance: np.ndarray  # [n, o]
    earned: np.ndarray  # [..., n, o, a], weighted by chance
    successor: np.ndarray  # [n, o, a], a belief of the next frontier


def total(array: np.ndarray, keep: int) -> np.ndarray:
    """The sum over a batch's models, which leaves the last `keep` axes."""
    return array.sum(0) if array.ndim > keep else array


def observe(model: POMDP, h: int, states: np.ndarray, previous: np.ndarray) -> np.ndarray:
    """joint[..., n, o, s] from states[..., n, s] and the previous actions [n]."""
    return (states[..., None] * model.emission[..., h, previous, :, :]).swapaxes(-1, -2)


def times_each(rows: np.ndarray, matrices: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """rows[..., n, s], each times matrices[..., chosen[n], s, s']."""
    if rows.size * rows.shape[-1] <= MOST_GATHERED:
        return (rows[..., None, :] @ matrices[..., chosen, :, :])[..., 0, :]
    products = np.empty_like(rows)
    for index in range(matrices.shape[-3]):
        products[..., chosen == index, :] = rows[..., chosen == index, :] @ matrices[..., index, :, :]
    return products


def move(model: POMDP, h: int, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """The next states[..., n, s] under actions[n]."""
    return times_each(states, model.transition[..., h, :, :, :], actions)


def earnings(model: POMDP, h: int, joint: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """[..., n, o, a]: step h's reward, weighted by chance[..., n, o], which is the sum of joint[..., n, o, s]."""
    earned = chance[..., None] * model.reward.step[h]
    return earned if model.state_rewards is None else earned + joint @ model.state_rewards[..., h, None, :, :]


def expand(
    model: POMDP, h: int, frontier: Frontier, wanted: np.ndarray | None = None, merge: bool = True
) -> tuple[Layer, Frontier]:
    """Step h's layer, and the next frontier. An action outside wanted[n, o, a] is not followed, and earns -inf."""
    S, A, O, H = model.sizes
    trajectory = model.reward.trajectory
    joint = observe(model, h, frontier.beliefs, frontier.previous)
    each = joint.sum(-1)
    chance, earned = total(each, keep=2), earnings(model, h, joint, each)
    successor = np.zeros((*chance.shape, A), int)
    if wanted is not None:
        earned[~wanted & (chance != 0)[:, :, None]] = -np.inf
    if h == H - 1:
        if trajectory is not None:
            earned = earned + each[..., None] * trajectory.reshape(-1, O, A)[frontier.path]
        return Layer(chance, earned, successor), frontier

    rows, observations = np.nonzero(chance)
    posterior = joint[..., rows, observations, :] / chance[rows, observations, None]
    if wanted is None:
        parents, actions = np.divmod(np.arange(len(rows) * A), A)
        moved = posterior[..., None, :, :] @ model.transition[..., h, :, :, :]
        beliefs = moved.swapaxes(-2, -3).reshape(*posterior.shape[:-2], -1, S)
    else:
        parents, actions = np.nonzero(wanted[rows, observations])
        beliefs = move(model, h, posterior[parents], actions)
    rows, observations, index = rows[parents], observations[parents], np.arange(len(actions))
    following = Frontier(beliefs, actions, index)
    if trajectory is not None:
        following = Frontier(beliefs, actions, (frontier.path[rows] * O + observations) * A + actions)
    elif merge and len(actions) > MERGE_ABOVE:
        shown = model.emission[..., h + 1, :, :, :]
        tags = actions if (shown != shown[..., :1, :, :]).any() else np.zeros_like(actions)
        kept, index = distinct(np.moveaxis(beliefs, -2, 0).reshape(len(actions), -1), tags)
        following = Frontier(beliefs[..., kept, :], actions[kept], kept)
    successor[rows, observations, actions] = index
    return Layer(chance, earned, successor), following


def distinct(rows: np.ndarray, tags: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(kept, index): row i has the tag and, up to rounding, the entries of row kept[index[i]]."""
    if rows.dtype == object:
        places: dict[tuple[Any, ...], int] = {}
        index = np.array([places.setdefault(row, len(places)) for row in zip(tags, *rows.T, strict=True)])
        return np.unique(index, return_index=True)[1], index
    keys = rows.astype(float, copy=False).view(np.int64) + (1 << NOISY_BITS - 1)
    keys >>= NOISY_BITS
    # Sorting by a hash brings equal rows together; a collision can only keep two of them apart.
    order = np.argsort(keys @ np.cumprod(np.full(rows.shape[1], 0x5851F42D4C957F2D)) + tags, kind="stable")
    keys, tags = keys[order], tags[order]
    new = np.append(True, (keys[1:] != keys[:-1]).any(1) | (tags[1:] != tags[:-1]))
    index = np.empty(len(rows), int)
    index[order] = np.cumsum(new) - 1
    return order[new], index


def require_room(model: POMDP, h: int, frontier: Frontier, stored: int, followed: int) -> None:
    """Refuse to follow that many actions from each belief, if with `stored` numbers it would not fit in memory."""
    S, A, O, H = model.sizes
    if frontier.beliefs.size // S * O * max(followed * S, A) + stored > MOST_BELIEF_ENTRIES:
        count = len(frontier.previous)
        raise InputError(f"horizon {H} makes too large a history tree: {count:,} beliefs at step {h + 1}")


def all_layers(model: POMDP, merge: bool = True) -> list[Layer]:
    frontier, layers = Frontier.first(model), []
    stored = 0
    for h in range(model.sizes.horizon):
        require_room(model, h, frontier, stored, model.sizes.actions)
        layer, frontier = expand(model, h, frontier, merge=merge)
        layers.append(layer)
        stored += layer.earned.size
    return layers


def action_values(layers: list[Layer], last: np.ndarray) -> list[np.ndarray]:
    """values[h][..., n, o, a], weighted by chance, by backward induction from those of the step after `layers`."""
    values = [last]
    for chance, earned, successor in reversed(layers):
        values.append(earned + chance[:, :, None] * values[-1].max(-1).sum(-1)[..., successor])
    return values[::-1]
