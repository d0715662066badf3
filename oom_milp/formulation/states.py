"""Block `states`: the probability of each history together with each hidden state. It needs no assumption."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyomo.environ as pyo

from oom_milp.formulation.tables import Tables
from oom_milp.program.writer import Expr, Index, Writer, dot, is_constant


def _support(vector: Sequence[Expr] | np.ndarray) -> list[int]:
    return [i for i, entry in enumerate(vector) if not is_constant(entry) or entry]


class StateFlow:
    def __init__(self, model: pyo.ConcreteModel, tables: Tables) -> None:
        self.writer = Writer(model, "states", "The probability of each history together with each hidden state")
        self.tables, self.beliefs = tables, dict[Any, StateBelief]()
        self.first = StateBelief(self, 0, (), 0, list(tables.initial))

    def share_out(self, name: str, index: Index, weight: Expr, row: np.ndarray) -> list[Expr]:
        """weight * row. The last unknown share is what the others leave, which saves a product and keeps the sum."""
        if is_constant(weight):
            return [dot([weight], [entry]) for entry in row]
        rest = [i for i, entry in enumerate(row) if not is_constant(entry)][-1:]
        shares = [0 if i in rest else dot([weight], [entry]) for i, entry in enumerate(row)]
        shares = [self.writer.define(name, (*index, i), share, 0, 1) for i, share in enumerate(shares)]
        for i in rest:
            shares[i] = self.writer.define(name, (*index, i), weight - sum(shares), 0, 1)
        return shares

    def sure(self, h: int, s: int, o: int) -> StateBelief:
        """The belief, of weight 1, that the state at step h is s and the observation o."""
        if (h, s, o) not in self.beliefs:
            S, O = self.tables.emission.shape[2:]
            belief = self.beliefs[h, s, o] = StateBelief(self, h, (f"state {s} at step {h}",), 0, [])
            belief.joint = [[int((t, p) == (s, o)) for t in range(S)] for p in range(O)]
        return self.beliefs[h, s, o]


class StateBelief:
    def __init__(self, flow: StateFlow, h: int, history: Index, previous: int, states: list[Expr]) -> None:
        self.flow, self.h, self.history, self.previous, self.states = flow, h, history, previous, states
        self._next: dict[tuple[int, int], StateBelief] = {}

    @cached_property
    def joint(self) -> list[list[Expr]]:
        """[o][s]."""
        emission = self.flow.tables.emission[self.h, self.previous]
        rows = [self.flow.share_out("seen", (*self.history, s), x, emission[s]) for s, x in enumerate(self.states)]
        return [list(column) for column in zip(*rows, strict=True)]

    @cached_property
    def chances(self) -> list[Expr]:
        return [self.flow.writer.define("chance", (*self.history, o), sum(x), 0, 1) for o, x in enumerate(self.joint)]

    def after(self, o: int, a: int) -> StateBelief:
        if (o, a) not in self._next:
            flow, history = self.flow, (*self.history, o, a)
            transition = flow.tables.transition[self.h, a]
            rows = [flow.share_out("moved", (*history, s), x, transition[s]) for s, x in enumerate(self.joint[o])]
            columns = enumerate(zip(*rows, strict=True))
            states = [flow.writer.define("state", (*history, t), sum(column), 0, 1) for t, column in columns]
            self._next[o, a] = StateBelief(flow, self.h + 1, history, a, states)
        return self._next[o, a]

    def expect_next(self, o: int, a: int, payoff: Sequence[Expr]) -> Expr:
        return dot(payoff, self.after(o, a).chances)

    def expect_state(self, o: int, payoff: Sequence[Expr]) -> Expr:
        return dot(payoff, self.joint[o])

    def revealed(self, o: int) -> tuple[Hashable, StateBelief] | None:
        possible = _support(self.joint[o])
        return ((self.h, possible[0], o), self.flow.sure(self.h, possible[0], o)) if len(possible) == 1 else None
