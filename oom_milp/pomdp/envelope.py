"""The upper envelope of linear functions of a belief.

A vector is dropped only if a mixture of kept ones is as large in every state, up to `TOLERANCE` of the values there.
That mixture comes from a small linear program, and is checked afresh, so rounding can only keep a vector too many.
The programs of a whole batch of vectors pivot together, which in NumPy is far quicker than a solver call for each.
"""

from __future__ import annotations

from collections.abc import Generator

import numpy as np

TOLERANCE = 1e-10
PIVOT_TOLERANCE = 1e-9
BATCH_ENTRIES = 2**19
MOST_STATES = 120  # with more, the programs cost more than they save, and only comparisons by state are made
Work = float  # roughly seconds, but counted from sizes, so that every run takes the same course


def envelope(vectors: np.ndarray) -> Generator[Work, None, np.ndarray]:
    """Returns the indices of rows of vectors[k, s] that reach the maximum at every belief. It yields as it works."""
    top, spread = vectors.max(0), np.ptp(vectors, axis=0)
    slack = TOLERANCE * (abs(top) + 1e-3 * np.median(abs(top)))
    matters = spread > slack
    if not matters.any():
        return np.zeros(1, int)
    scale = spread.max()
    vectors, slack = (vectors[:, matters] - top[matters]) / scale, slack[matters] / scale + 1e-15
    S = vectors.shape[1]
    open_ = np.ones(len(vectors), bool)
    kept = _winners(vectors, np.arange(len(vectors)), np.eye(min(S, MOST_STATES), S), slack)
    for vector in vectors[kept]:
        open_ &= (vectors > vector + slack).any(1)
    yield 1e-4 + vectors.size * len(kept) * 5e-9
    if S > MOST_STATES:
        return np.union1d(kept, np.flatnonzero(open_))
    while open_.any():
        rest = np.flatnonzero(open_)
        size = max(16, BATCH_ENTRIES // (S * S + len(kept)))
        programs = _Programs(vectors, rest[:: -(-len(rest) // size)], kept, slack)
        for _ in range(100 + 20 * S):
            witnesses = programs.pivot(kept)
            yield 2e-4 + len(programs.members) * (S * S * 6e-9 + len(kept) * (3e-9 + S * 1e-10) + 5e-7)
            open_[programs.take_dominated(kept)] = False
            if len(witnesses):
                rest = np.flatnonzero(open_)
                found = _winners(vectors, rest, witnesses, slack) if len(rest) else rest
                kept, open_[found] = np.append(kept, found), False
                programs.retain(open_[programs.members])
                yield 2e-4 + len(rest) * len(witnesses) * (2e-9 + S * 1e-10)
            if not len(programs.members):
                break
        undecided = np.append(programs.members, programs.unproved).astype(int)
        undecided = undecided[open_[undecided]]
        kept, open_[undecided] = np.append(kept, undecided), False
    return np.sort(kept)


def _winners(vectors: np.ndarray, among: np.ndarray, beliefs: np.ndarray, slack: np.ndarray) -> np.ndarray:
    """The best of `among` at each belief, less near copies. Ties go to the larger sum."""
    beliefs = np.unique(beliefs.round(13), axis=0)[: max(1, min(256, 8 * BATCH_ENTRIES // len(among)))]
    best = np.unique(among[((beliefs + 1e-13) @ vectors[among].T).argmax(1)])
    covers = (vectors[best, None] + slack >= vectors[best]).all(2)
    return best[~np.triu(covers, 1).any(0)]


class _Programs:
    """For each member w: minimise t such that a mixture of kept vectors, plus t, is at least w - slack.

    Columns are the surpluses of the S states, then the kept vectors. t stays basic in the last row, and that row of
    the inverse basis is the dual solution: a belief at which w gains t, and minus the envelope's value there.
    """

    def __init__(self, vectors: np.ndarray, members: np.ndarray, kept: np.ndarray, slack: np.ndarray) -> None:
        self.vectors, self.members, self.slack = vectors, members, slack
        self.unproved: list[int] = []
        n, S = len(members), vectors.shape[1]
        target = np.column_stack([vectors[members] - slack, np.ones(n)])
        excess = target[:, :S] - vectors[kept[0]]
        rows, tight = np.arange(n), excess.argmax(1)
        self.basis = np.tile(np.arange(S), (n, 1))
        self.basis[rows, tight] = S
        # S starting bases are possible, one for each state at which the first kept vector may fall furthest short.
        states, choice = np.unique(tight, return_inverse=True)
        bases = np.tile(-np.eye(S + 1), (len(states), 1, 1))
        bases[:, :, S] = np.append(np.ones(S), 0)
        bases[np.arange(len(states)), :, states] = np.append(vectors[kept[0]], 1)
        self.inverse = np.linalg.inv(bases)[choice]
        self.solution = (self.inverse @ target[:, :, None])[:, :, 0]

    def pivot(self, kept: np.ndarray) -> np.ndarray:
        """One step of the simplex method for each member. Returns the beliefs at which some beat all kept vectors."""
        S = self.vectors.shape[1]
        columns = np.block([[-np.eye(S), np.zeros((S, 1))], [self.vectors[kept], np.ones((len(kept), 1))]])
        rows, dual = np.arange(len(self.members)), self.inverse[:, S]
        gains = dual @ columns.T
        gains[rows[:, None], self.basis] = 0
        entering = gains.argmax(1)
        direction = (self.inverse @ columns[entering, :, None])[:, :, 0]
        blocks = direction[:, :S] > PIVOT_TOLERANCE
        optimal = (gains[rows, entering] <= 1e-14) | ~blocks.any(1)
        witnesses = dual[optimal & (self.solution[:, S] > 0), :S]
        ratios = (np.maximum(self.solution[:, :S], 0) + 1e-14) / np.where(blocks, direction[:, :S], 1)
        leaving = np.where(blocks, ratios, np.inf).argmin(1)
        direction[optimal] = np.eye(S + 1)[leaving[optimal]]  # a pivot that changes nothing
        pivot = direction[rows, leaving]
        direction[rows, leaving] -= 1
        direction /= pivot[:, None]
        self.inverse -= direction[:, :, None] * self.inverse[rows, leaving][:, None]
        self.solution -= direction * self.solution[rows, leaving][:, None]
        self.basis[rows[~optimal], leaving[~optimal]] = entering[~optimal]
        return witnesses

    def take_dominated(self, kept: np.ndarray) -> np.ndarray:
        """End the programs that have reached t <= 0, and return the members whose mixtures bear that out."""
        S = self.vectors.shape[1]
        done = ~(self.solution[:, S] > 0)
        members, basis = self.members[done], self.basis[done]
        if not len(members):
            return members
        weights = np.maximum(self.solution[done, :S], 0) * (basis >= S)
        mixtures = (weights[:, None] @ self.vectors[kept[np.maximum(basis - S, 0)]])[:, 0]
        totals = weights.sum(1, keepdims=True)
        proved = (mixtures >= (self.vectors[members] - 2 * self.slack) * totals).all(1) & (totals[:, 0] > 0.5)
        self.unproved += members[~proved].tolist()
        self.retain(~done)
        return members[proved]

    def retain(self, chosen: np.ndarray) -> None:
        parts = (self.members, self.basis, self.inverse, self.solution)
        self.members, self.basis, self.inverse, self.solution = (part[chosen] for part in parts)
