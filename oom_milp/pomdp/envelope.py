"""The upper envelope of linear functions of a belief.

A vector is dropped only if a mixture of kept ones is as large in every state, up to `TOLERANCE` of its own entry
there. So no other vector's size, and no other state's, can loosen the test. The mixture comes from a small linear
program, and is checked afresh, so rounding can only keep a vector too many.
The programs of a whole batch of vectors pivot together, which in NumPy is far quicker than a solver call for each.
"""

from __future__ import annotations

from collections.abc import Generator

import numpy as np

TOLERANCE = 1e-10
PIVOT_TOLERANCE = 1e-9  # in a program's own units, as are 1e-13 and 1e-14 below
DEEPEST = 1e6  # a vector this many units below the top could have next to no weight in a mixture
BATCH_ENTRIES = 2**19
MOST_STATES = 120  # with more, the programs cost more than they save, and only comparisons by state are made
Work = float  # roughly seconds, but counted from sizes, so that every run takes the same course


def envelope(vectors: np.ndarray) -> Generator[Work, None, np.ndarray]:
    """Returns the indices of rows of vectors[k, s] that reach the maximum at every belief. It yields as it works."""
    slack = TOLERANCE * abs(vectors) + np.finfo(float).tiny
    matters = np.ptp(vectors, axis=0) > slack.min(0)
    if not matters.any():
        return np.zeros(1, int)
    vectors, slack = vectors[:, matters], slack[:, matters]
    S, heights = vectors.shape[1], vectors - vectors.max(0)
    open_ = np.ones(len(vectors), bool)
    corners = np.eye(min(S, MOST_STATES), S) + 1e-13  # ties go to the larger sum
    kept = _less_copies(vectors, slack, (corners @ heights.T).argmax(1))
    for vector in vectors[kept]:
        open_ &= (vectors - slack > vector).any(1)
    yield 1e-4 + vectors.size * len(kept) * 5e-9
    if S > MOST_STATES:
        return np.union1d(kept, np.flatnonzero(open_))
    while open_.any():
        rest = np.flatnonzero(open_)
        size = max(16, BATCH_ENTRIES // (S * S + len(kept)))
        programs = _Programs(vectors, heights, slack, rest[:: -(-len(rest) // size)])
        for _ in range(100 + 20 * S):
            beaten = programs.pivot(kept)
            witnesses, units = programs.inverse[beaten, S, :S], programs.units[beaten]
            yield 2e-4 + len(programs.members) * (S * S * 6e-9 + len(kept) * (3e-9 + S * 1e-10) + 5e-7)
            open_[programs.take_dominated(kept)] = False
            if len(witnesses) and len(rest := np.flatnonzero(open_)):
                found = _less_copies(vectors, slack, rest[_winners(heights[rest], witnesses, units)])
                kept, open_[found] = np.append(kept, found), False
                programs.retain(open_[programs.members])
                yield 2e-4 + len(rest) * len(witnesses) * (2e-9 + S * 1e-10)
            if not len(programs.members):
                break
        undecided = np.append(programs.members, programs.unproved).astype(int)
        undecided = undecided[open_[undecided]]
        kept, open_[undecided] = np.append(kept, undecided), False
    return np.sort(kept)


def _less_copies(vectors: np.ndarray, slack: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """`chosen`, less each vector that an earlier one covers."""
    chosen = np.unique(chosen)
    covers = (vectors[chosen, None] >= vectors[chosen] - slack[chosen]).all(2)
    return chosen[~np.triu(covers, 1).any(0)]


def _winners(heights: np.ndarray, beliefs: np.ndarray, units: np.ndarray) -> np.ndarray:
    """The best row of heights[k, s] at some of the beliefs[n, s], each in its units[n, s]."""
    most = max(1, min(256, 8 * BATCH_ENTRIES // len(heights)))
    some = np.unique(beliefs.round(13), axis=0, return_index=True)[1][:most]
    values = _values((beliefs[some] + 1e-13) * _reciprocal(units[some]), heights)  # ties go to the larger sum
    values[_too_deep(heights, units[some])] = -np.inf
    return values.argmax(1)


def _values(weights: np.ndarray, heights: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore", invalid="ignore"):  # only vectors that are too deep can overflow
        return weights @ heights.T


def _reciprocal(units: np.ndarray) -> np.ndarray:
    """0 for a unit of 0: every vector that is not too deep is at the top in that state."""
    return np.divide(1, units, out=np.zeros_like(units), where=units > 0)


def _too_deep(heights: np.ndarray, units: np.ndarray) -> np.ndarray:
    """[n, k]: whether heights[k, s] lies more than DEEPEST units[n, s] below the top in some state."""
    deep = np.zeros((len(units), len(heights)), bool)
    for s in np.flatnonzero(heights.min(0) < -DEEPEST * units.min(0)):
        deep |= heights[:, s] < -DEEPEST * units[:, s, None]
    return deep


class _Programs:
    """For each member w: minimise t such that a mixture of kept vectors, plus t, is at least w - slack.

    A penalty can make one entry 1e20 times another, so each program measures each state in a unit of its own, in which
    w is at most 1 below the top, and leaves out the vectors that are too deep.

    Columns are the surpluses of the S states, an artificial vector below w that starts the search, then the kept
    vectors. t stays basic in the last row, and that row of the inverse basis is the dual solution: a belief at which w
    gains t, and minus the envelope's value there.
    """

    def __init__(self, vectors: np.ndarray, heights: np.ndarray, slack: np.ndarray, members: np.ndarray) -> None:
        self.vectors, self.heights, self.slack, self.members = vectors, heights, slack, members
        self.unproved: list[int] = []
        n, S = len(members), vectors.shape[1]
        self.units = np.minimum(-heights.min(0), abs(vectors[members]) + abs(vectors.max(0)))
        self.units[self.units < np.finfo(float).tiny] = 0
        self.scales = np.column_stack([_reciprocal(self.units), np.ones(n)])
        self.columns = -np.eye(S + 1)
        self.columns[S] = 0  # the artificial vector gains nothing, so it never enters again
        self.deep = np.zeros((n, S + 1), bool)  # [member, column]
        target = np.where(self.units > 0, (heights[members] - slack[members]) * self.scales[:, :S], -1)
        rows, tight = np.arange(n), target.argmax(1)
        self.basis = np.tile(np.arange(S), (n, 1))
        self.basis[rows, tight] = S
        # S starting bases are possible, one for each state at which the artificial vector may fall furthest short.
        states, choice = np.unique(tight, return_inverse=True)
        bases = np.tile(-np.eye(S + 1), (len(states), 1, 1))
        bases[:, :, S] = np.append(np.ones(S), 0)
        bases[np.arange(len(states)), :, states] = np.append(np.full(S, -2), 1)
        self.inverse = np.linalg.inv(bases)[choice]
        self.solution = (self.inverse @ np.column_stack([target, np.ones(n)])[:, :, None])[:, :, 0]

    def pivot(self, kept: np.ndarray) -> np.ndarray:
        """One step of the simplex method for each member. Returns which of them beat all kept vectors somewhere."""
        S = self.vectors.shape[1]
        if len(new := kept[len(self.columns) - S - 1 :]):
            self.columns = np.vstack([self.columns, np.column_stack([self.heights[new], np.ones(len(new))])])
            self.deep = np.hstack([self.deep, _too_deep(self.heights[new], self.units)])
        rows, dual = np.arange(len(self.members)), self.inverse[:, S]
        gains = _values(dual * self.scales, self.columns)
        gains[:, :S] = -dual[:, :S]
        gains[self.deep] = 0
        gains[rows[:, None], self.basis] = 0
        entering = gains.argmax(1)
        improves = gains[rows, entering] > 1e-14
        column = self.columns[np.where(improves, entering, S)]
        column *= np.where(entering[:, None] > S, self.scales, 1)
        direction = (self.inverse @ column[:, :, None])[:, :, 0]
        blocks = direction[:, :S] > PIVOT_TOLERANCE
        optimal = ~improves | ~blocks.any(1)
        ratios = (np.maximum(self.solution[:, :S], 0) + 1e-14) / np.where(blocks, direction[:, :S], 1)
        leaving = np.where(blocks, ratios, np.inf).argmin(1)
        direction[optimal] = np.eye(S + 1)[leaving[optimal]]  # a pivot that changes nothing
        pivot = direction[rows, leaving]
        direction[rows, leaving] -= 1
        direction /= pivot[:, None]
        self.inverse -= direction[:, :, None] * self.inverse[rows, leaving][:, None]
        self.solution -= direction * self.solution[rows, leaving][:, None]
        self.basis[rows[~optimal], leaving[~optimal]] = entering[~optimal]
        return optimal & (self.solution[:, S] > 0)

    def take_dominated(self, kept: np.ndarray) -> np.ndarray:
        """End the programs that have reached t <= 0, and return the members whose mixtures bear that out."""
        S = self.vectors.shape[1]
        done = ~(self.solution[:, S] > 0)
        members, basis = self.members[done], self.basis[done]
        if not len(members):
            return members
        weights = np.maximum(self.solution[done, :S], 0) * (basis > S)
        mixtures = (weights[:, None] @ self.vectors[kept[np.maximum(basis - S - 1, 0)]])[:, 0]
        totals = weights.sum(1, keepdims=True)
        proved = (mixtures >= (self.vectors[members] - 2 * self.slack[members]) * totals).all(1) & (totals[:, 0] > 0.1)
        self.unproved += members[~proved].tolist()
        self.retain(~done)
        return members[proved]

    def retain(self, chosen: np.ndarray) -> None:
        if chosen.all():
            return
        self.members, self.basis, self.deep = self.members[chosen], self.basis[chosen], self.deep[chosen]
        self.inverse, self.solution = self.inverse[chosen], self.solution[chosen]
        self.units, self.scales = self.units[chosen], self.scales[chosen]
