"""The open boxes: best bound first, and depth first while memory is short."""

from __future__ import annotations

import heapq
import math
from typing import NamedTuple

import numpy as np

MOST_BYTES = 800 * 2**20
NODE_BYTES = 400  # Python's overhead for one node


class Node(NamedTuple):
    """One child of a branching. Two siblings share their parent's box."""

    priority: float  # minus the objective's bound
    number: int  # as the certificate counts boxes
    parent: np.ndarray
    quantity: int
    side: int  # the end that moves
    at: float

    def box(self) -> np.ndarray:
        box = self.parent.copy()
        box[self.side, self.quantity] = self.at
        return box


def root_node(root: np.ndarray, objective: int) -> Node:
    """Its branching changes nothing: it says that the constant 1 is at least 1."""
    return Node(-root[1, objective], 0, root, quantity=0, side=0, at=1.0)


class Frontier:
    def __init__(self, root: np.ndarray, objective: int) -> None:
        self._heap = [root_node(root, objective)]
        self._stack: list[Node] = []
        self._objective, self._count = objective, 1
        self._capacity = MOST_BYTES // (root.nbytes + NODE_BYTES)
        self._stuck = -math.inf

    def branch(self, box: np.ndarray, quantity: int, at: float) -> None:
        for side in (1, 0):
            node = Node(-box[1, self._objective], self._count, box, quantity, side, at)
            self._count += 1
            if len(self._heap) < self._capacity and not self._stack:
                heapq.heappush(self._heap, node)
            else:
                self._stack.append(node)

    def abandon(self, box: np.ndarray) -> None:
        """Give up on a box that cannot be branched on. Its bound still counts."""
        self._stuck = max(self._stuck, box[1, self._objective])

    def take(self, most: int, cutoff: float) -> list[Node]:
        """Some nodes to work on. Those that cannot beat `cutoff` are dropped."""
        taken: list[Node] = []
        while len(taken) < most and (self._stack or self._heap):
            node = self._stack.pop() if self._stack else heapq.heappop(self._heap)
            if -node.priority > cutoff:
                taken.append(node)
        return taken

    def bound(self) -> float:
        return max([self._stuck, *(-node.priority for node in self._heap[:1] + self._stack)])
