"""A class that is a product of simplices, as it is if its unknowns are plain entries of the tables."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from oom_milp.sets.classes import ParametricClass


class Simplices:
    """A point is a vector of *shares*: one for each parameter, and then the rest of each simplex.

    Args:
        owners: [parameter], its simplex.
        reaches: [parameter], how far through its interval it is with the whole simplex for its share.
    """

    def __init__(self, models: ParametricClass, owners: Sequence[int], reaches: Sequence[float]) -> None:
        from scipy.sparse import csr_array

        self.sizes = models.sizes
        labels, owned = np.unique(owners, return_inverse=True)
        self.owners, self.reaches = np.append(owned, np.arange(len(labels))), np.array(reaches)
        self.centre = self.normalised(np.ones(len(self.owners)))
        (offset, slope), (low, high) = models.affine_map, models.parameter_bounds
        self.offset, self.slope = offset + slope @ low, csr_array(csr_array(slope) * ((high - low) * self.reaches))
        self.slope.resize(len(offset), len(self.owners))  # a rest is in no formula
        entries, shares = self.slope.nonzero()
        places = self.owners[shares], entries
        self._moved = csr_array((np.ones(len(entries), bool), places), (len(labels), len(offset)))

    def totals(self, shares: np.ndarray) -> np.ndarray:
        """[share]: the sum over its simplex."""
        return np.bincount(self.owners, shares)[self.owners]

    def normalised(self, shares: np.ndarray) -> np.ndarray:
        return shares / self.totals(shares)

    def entries(self, shares: np.ndarray) -> np.ndarray:
        """`flat(model)`."""
        return np.maximum(self.offset + self.slope @ shares, 0)

    def visits(self, counts: np.ndarray) -> np.ndarray:
        """[share]: the sum of the counts of the entries that its simplex moves."""
        return (self._moved @ counts)[self.owners]

    def parameters(self, shares: np.ndarray) -> np.ndarray:
        """Each scaled to [0, 1]."""
        return shares[: len(self.reaches)] * self.reaches

    def shares(self, parameters: np.ndarray) -> np.ndarray:
        """The inverse of `parameters`. A point outside the class is scaled back into it."""
        own = parameters / self.reaches
        rests = 1 - np.bincount(self.owners[: len(own)], own)
        return self.normalised(np.append(own, np.maximum(rests, 0)))


@lru_cache(maxsize=4)
def simplices_of(models: ParametricClass) -> Simplices | None:
    """None if the entries' intervals cut the parameters' box in any other way."""
    parameters = models.parameters
    owners, reaches, cut = list(range(len(parameters))), [1.0] * len(parameters), set[int]()
    for entry in {(entry.formula, entry.low, entry.high): entry for entry in models.entries}.values():
        least, most = entry.span(parameters)
        if entry.low <= least and most <= entry.high:
            continue
        # The entry must be the rest of a row, which any one of its parameters can use up.
        room = most - entry.low
        takes = {i: -slope * (parameters[i].high - parameters[i].low) for i, slope in entry.slopes.items()}
        if most > entry.high or not 0 < room <= min(takes.values()) or not cut.isdisjoint(takes):
            return None
        cut.update(takes)
        for index, taken in takes.items():
            owners[index], reaches[index] = min(takes), float(room / taken)
    return Simplices(models, owners, reaches)
