"""Episodes with the number of times that each was seen, and their probabilities in a model."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise, starmap
from typing import Any, NamedTuple

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp import checks
from oom_milp.pomdp.model import POMDP
from oom_milp.pomdp.reward import Reward
from oom_milp.pomdp.sizes import Sizes

MOST_ENTRIES = 10**7  # of a batch's beliefs at once
MOST_GATHERED = 500  # entries of matrices, for each kind of move; more are quicker one kind at a time
ENDED = -1  # stands for each observation and action after an episode's end


class Episodes(NamedTuple):
    """Episodes as indices, one in each row.

    One that ends early is filled up with ENDED. If its last action's reward was seen, it keeps that move, with ENDED
    for the observation after it: the reward may be why it ended.

    Attributes:
        observations: [n, h].
        actions: [n, h], one step fewer: the last action changes nothing that is seen.
        counts: [n], how often each row occurred.
        rewards: [n, h], what each move paid of a `transition_reward`; None if rewards are not part of the data.
    """

    observations: np.ndarray
    actions: np.ndarray
    counts: np.ndarray
    rewards: np.ndarray | None = None

    @classmethod
    def of(cls, sizes: Sizes, observations: Any, actions: Any, counts: Any, rewards: Any = None) -> Episodes:
        """From users' tables, which are checked. The last action may be given, and is dropped."""
        _, A, O, H = sizes
        times = checks.counts("counts", counts).ravel()
        seen = checks.shaped("observations", _indices("observations", observations), {"[n][h]": (len(times), H)})
        layouts = {"[n][h]": (len(times), H - 1), "with the last action": (len(times), H)}
        played = checks.shaped("actions", _indices("actions", actions), layouts)
        for field, table, size in (("observations", seen, O), ("actions", played, A)):
            if index := checks.first_where(table >= size):
                raise InputError(f"{checks.cell(field, index)} is {table[index]}; {field} are 0 to {size - 1}")
        if rewards is not None:
            rewards = checks.shaped("rewards", checks.numbers("rewards", rewards), {"[n][h]": (len(times), H - 1)})
        shown, moved = seen != ENDED, played[:, : H - 1] != ENDED
        stray = moved & ~shown[:, :-1] | shown[:, 1:] & ~moved | moved & ~shown[:, 1:] & (rewards is None)
        if index := checks.first_where(~shown[:, 0] | stray.any(1)):
            raise InputError(f"observations[{index[0]}] and actions[{index[0]}] have {ENDED} before the episode's end")
        return cls(seen, played[:, : H - 1], times, rewards)

    @classmethod
    def merged(cls, parts: Iterable[Episodes]) -> Episodes:
        """One sorted row for each distinct episode whose counts do not add up to 0."""
        given = list(parts)
        given = [part for part in given if len(part.counts)] or given[:1]
        fields = [np.concatenate(field) for field in zip(*given, strict=True) if field[0] is not None]
        observations, actions, counts, *rewards = fields
        ranks = [np.unique(paid, return_inverse=True)[1].reshape(paid.shape) for paid in rewards]
        words = np.vstack([_packed(table) for table in (observations, actions, *ranks)])
        order = np.lexsort(words[::-1])
        starts = np.flatnonzero(np.diff(words[:, order], prepend=-1).any(0))
        totals = np.add.reduceat(counts[order], starts)
        kept = order[starts[totals != 0]]
        return cls(observations[kept], actions[kept], totals[totals != 0], rewards[0][kept] if rewards else None)

    def require_payable(self, reward: Reward, states: int) -> None:
        """Rewards are matched exactly, so one that is rounded would rule out every model."""
        if self.rewards is None:
            return
        for h, paid in enumerate(self.rewards.T):
            moves = zip(self.actions[:, h].tolist(), self.observations[:, h + 1].tolist(), paid.tolist(), strict=True)
            for a, o, amount in dict.fromkeys(moves):
                if a == ENDED:
                    continue
                shown = range(reward.step.shape[1]) if o == ENDED else [o]
                table = np.array([reward.paying(h, a, each, states) for each in shown])
                if (nearest := float(table.flat[abs(table - amount).argmin()])) != amount:
                    raise InputError(
                        f"an episode has the reward {amount!r} at move {h}, with action {a} and next observation {o}; "
                        f"the nearest that transition_reward pays there is {nearest!r}"
                    )

    def plus(self, more: Episodes) -> Episodes:
        return Episodes.merged([self, more])

    def minus(self, earlier: Episodes) -> Episodes:
        return self.plus(earlier._replace(counts=-earlier.counts))

    def thinned(self, rows: int, rng: np.random.Generator) -> Episodes:
        """At most about `rows` rows, with the same counts in expectation. The frequent episodes stay as they are."""
        unit = 1  # the count of each rare episode that is kept
        while np.minimum(self.counts / unit, 1).sum() > rows:
            unit += 1 + unit // 8
        kept = rng.random(len(self.counts)) * unit < self.counts
        rewards = None if self.rewards is None else self.rewards[kept]
        return Episodes(self.observations[kept], self.actions[kept], np.maximum(self.counts[kept], unit), rewards)

    @property
    def total(self) -> int:
        """How many episodes were played."""
        return int(self.counts.sum())


def _packed(table: np.ndarray) -> np.ndarray:
    """[word, row]: rows of indices as the digits of a few whole numbers, which sort alike and far sooner."""
    table = table - ENDED  # a digit is not negative
    base = int(table.max(initial=1)) + 1
    digits = 62 // base.bit_length()
    parts = [table[:, first : first + digits] for first in range(0, max(table.shape[1], 1), digits)]
    return np.array([part @ base ** np.arange(part.shape[1])[::-1] for part in parts])


def _indices(field: str, table: Any) -> np.ndarray:
    ended = (array := checks.numbers(field, table)) == ENDED
    return np.where(ended, ENDED, checks.counts(field, np.where(ended, 0, array)))


class Moves(NamedTuple):
    """One level of the tree. A kind of move is an action, the observation after it, and what it paid."""

    parents: np.ndarray  # [node]
    kinds: np.ndarray  # [node], in order
    runs: list[slice]  # [kind]: its nodes
    actions: np.ndarray  # [kind]
    observations: np.ndarray  # [kind]
    rewards: np.ndarray | None  # [kind]

    def is_small(self, rows: np.ndarray) -> bool:
        return rows.size * rows.shape[-1] <= MOST_GATHERED * len(self.runs) and rows.dtype != object

    def times(self, rows: np.ndarray, matrices: np.ndarray) -> np.ndarray:
        """rows[..., node, s], each times its kind's matrix in matrices[..., kind, s, s']."""
        if self.is_small(rows):
            return np.einsum("...ns,...nst->...nt", rows, matrices.take(self.kinds, -3))
        products = np.empty_like(rows)
        for kind, run in enumerate(self.runs):
            np.matmul(rows[..., run, :], matrices[..., kind, :, :], out=products[..., run, :])
        return products

    def matching(self, h: int, reward: Reward, states: int) -> np.ndarray:
        """[kind, s, s', o]: the moves of step h that show and pay what was seen. There are none after the end."""
        (_, O, A), seen = reward.step.shape, self.observations[:, None]
        shows = ((seen == np.arange(O)) | (seen == ENDED)) & (self.actions != ENDED)[:, None]
        matches = np.broadcast_to(shows[:, None, None], (len(seen), states, states, O))
        if self.rewards is None or reward.transition is None:
            return matches
        pay = np.broadcast_to(reward.transition[h], (A, states, states, O))[self.actions]
        return matches & (pay.astype(float) == self.rewards[:, None, None, None])


class EpisodeTree:
    """Episodes as a tree, so that the work on a shared beginning is done once."""

    def __init__(self, episodes: Episodes) -> None:
        observations, actions, self.counts, rewards = episodes
        self.first, nodes = np.unique(observations[:, 0], return_inverse=True)
        self.levels = []
        for h, (played, seen) in enumerate(zip(actions.T, observations.T[1:], strict=True)):
            keys = played * (seen.max(initial=0) + 2) + seen
            if rewards is not None:
                keys = keys * len(keys) + np.unique(rewards[:, h], return_inverse=True)[1]
            _, rows, kinds = np.unique(keys, return_index=True, return_inverse=True)
            children, nodes = np.unique(kinds * len(nodes) + nodes, return_inverse=True)
            kinds, parents = np.divmod(children, max(len(nodes), 1))
            runs = list(starmap(slice, pairwise(kinds.searchsorted(np.arange(len(rows) + 1)).tolist())))
            paid = None if rewards is None else rewards[rows, h]
            self.levels.append(Moves(parents, kinds, runs, played[rows], seen[rows], paid))
        self.leaves = nodes  # [episode]

    def probabilities(self, model: POMDP) -> np.ndarray:
        """[..., episode]: the probability of each episode's observations and rewards, given its actions."""
        shown, S = model.emission.swapaxes(-1, -2), model.sizes.states
        joint = model.initial[..., None, :] * shown[..., 0, 0, self.first, :]
        for h, level in enumerate(self.levels):
            actions, observations, rewards = level.actions, level.observations, level.rewards
            moves = model.transition[..., h, actions, :, :] * shown[..., h + 1, actions, observations, None, :]
            if rewards is not None:  # only the moves that pay what was seen
                pay = [model.reward.paying(h, a, o, S) for a, o in zip(actions, observations, strict=True)]
                moves = np.where(np.array(pay, float).reshape(-1, S, S) == rewards[:, None, None], moves, 0)
            if (ends := observations == ENDED).any():
                last, matching = actions[ends], level.matching(h, model.reward, S)[ends]
                paying = (model.emission[..., h + 1, last, None, :, :] * matching).sum(-1)
                stays = (last == ENDED)[:, None, None] * np.eye(S, dtype=int)
                moves[..., ends, :, :] = model.transition[..., h, last, :, :] * paying + stays
            joint = level.times(joint.take(level.parents, -2), moves)
        return joint.sum(-1)[..., self.leaves]

    def log_likelihood(self, model: POMDP) -> Any:
        """In floats, for a model or for each of a batch; -inf where an episode is impossible."""
        if model.initial.ndim > 1 and len(model.initial) > 1 and model.initial.size * len(self.leaves) > MOST_ENTRIES:
            halves = np.array_split(np.arange(len(model.initial)), 2)
            return np.concatenate([self.log_likelihood(model.pick(half)) for half in halves])
        with np.errstate(divide="ignore"):
            return (np.log(np.maximum(self.probabilities(model), 0)) * self.counts).sum(-1)
