"""Bound tightening against a cutoff, by the search's proved steps. A box's lower end on the objective is the cutoff."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import TypeVar

import numpy as np

from oom_milp.search._tree.branching import NO_BRANCH
from oom_milp.search._tree.search import Search
from oom_milp.search._tree.tactics import UNLIMITED
from oom_milp.search._tree.tightening import (
    CLOSED,
    MOST_PASSES,
    Workspace,
    new_workspace,
    tighten_box,
    tighten_operands,
)
from oom_milp.search._tree.work import prices_of
from oom_milp.search.piecewise.partition import Partition

Result = TypeVar("Result")


class Prober:
    """`work` is counted as the search counts it. At `work_limit` or the halt, boxes are left as wide as they are."""

    def __init__(self, search: Search) -> None:
        self.graph, self.halt, self.work, self.work_limit = search.graph, search.halt, 0.0, np.inf
        self._space = new_workspace(search.program, search.graph, search.halt.flag)
        self._prices = prices_of(search.graph, search.local)

    def tighten(self, box: np.ndarray, partition: Partition, enough: float) -> np.ndarray | None:
        """A box that holds every feasible point of `box`, or None if there is none.

        It stops early once the objective's upper end is down to `enough`.
        """
        return self._in_thread(lambda: self._tighten(box.copy(), partition, enough))

    def halves(self, box: np.ndarray) -> list[np.ndarray] | None:
        """The box cut in two where the search would cut it. No halves if it is empty, and None if it is too narrow."""
        return self._in_thread(lambda: self._halves(box.copy()))

    def _in_thread(self, task: Callable[[], Result]) -> Result:
        with ThreadPoolExecutor(1) as pool:
            job = pool.submit(task)
            self.halt.wait([job])
        return job.result()

    def _stopped(self) -> bool:
        return bool(self.halt) or self.work >= self.work_limit

    def _tighten(self, box: np.ndarray, partition: Partition, enough: float) -> np.ndarray | None:
        def done() -> bool:
            return self._stopped() or box[1, self.graph.objective] <= enough

        if self._narrow(box)[0] == CLOSED or not (done() or self._narrow_every_operand(box)):
            return None
        # Each piece of a quantity is tightened by itself. What is left of them all often spans far less than the box.
        for q in partition.breakpoints:
            if len(edges := partition.edges(q, box)) > 2 and not done():
                if not (left := self._pieces(box, q, edges)):
                    return None
                box[:] = np.min(left, 0)[0], np.max(left, 0)[1]
        return box

    def _halves(self, box: np.ndarray) -> list[np.ndarray] | None:
        q, at = self._narrow(box)
        if q == NO_BRANCH:
            return None
        return [] if q == CLOSED else self._pieces(box, q, np.array([box[0, q], at, box[1, q]]))

    def _pieces(self, box: np.ndarray, q: int, edges: np.ndarray) -> list[np.ndarray]:
        """The box between each two edges of a quantity, tightened. Those that are empty are left out."""
        pieces = np.repeat(box[None], len(edges) - 1, 0)
        pieces[:, :, q] = list(pairwise(edges))
        return [piece for piece in pieces if self._stopped() or self._narrow(piece)[0] != CLOSED]

    def _narrow(self, box: np.ndarray) -> tuple[int, float]:
        """In place, for the operands that hold the bound up. Returns where to cut it, or CLOSED or NO_BRANCH."""
        quantity, at, pivots, _ = tighten_box(self.graph, box, self._fresh_space(), self._pivots_left())
        self.work += self._prices.node + pivots * self._prices.pivot
        return quantity, at

    def _narrow_every_operand(self, box: np.ndarray) -> bool:
        """In place. False if the box is empty."""
        space = self._fresh_space()
        space = space._replace(tactics=space.tactics._replace(most_lps=2 * len(space.operands)))
        has_points, pivots = tighten_operands(self.graph, box, space, self._pivots_left(), MOST_PASSES)
        self.work += pivots * self._prices.pivot
        return has_points

    def _fresh_space(self) -> Workspace:
        self._space.log.used[:] = 0
        return self._space

    def _pivots_left(self) -> int:
        return int(np.clip((self.work_limit - self.work) / self._prices.pivot, 0, UNLIMITED))
