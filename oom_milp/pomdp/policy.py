"""Deterministic history-dependent policies."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from oom_milp.errors import InputError
from oom_milp.markup import html_cell, html_table
from oom_milp.pomdp.checks import first_where
from oom_milp.pomdp.model import Names
from oom_milp.pomdp.sizes import Sizes

MOST_ROWS_SHOWN = 32

History = tuple[int, ...]  # o_0, a_0, o_1, a_1, ...


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """An action for every sequence of observations; the earlier actions follow from that sequence.

    Attributes:
        actions: for each step h, an array [o_0, ..., o_h].

    Example:
        >>> repeat = Policy.of(Sizes(2, 2, 2, 3), lambda observations: observations[-1])
        >>> repeat([0, 1])
        1
    """

    actions: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, sizes: Sizes, rule: Callable[[tuple[int, ...]], int]) -> Policy:
        """Tabulate a function of the observations so far."""
        sizes.require_policy_tree()
        shapes = [(sizes.observations,) * (h + 1) for h in range(sizes.horizon)]
        steps = (np.reshape([rule(seen) for seen in np.ndindex(shape)], shape) for shape in shapes)
        return cls(tuple(steps)).checked(sizes)

    def checked(self, sizes: Sizes) -> Policy:
        if [step.shape for step in self.actions] != [(sizes.observations,) * (h + 1) for h in range(sizes.horizon)]:
            raise InputError(f"policy is not one for {sizes.observations} observations and horizon {sizes.horizon}")
        for step in self.actions:
            if step.dtype.kind not in "iu":
                raise InputError("policy has an action that is not a whole number")
            if seen := first_where((step < 0) | (step >= sizes.actions)):
                raise InputError(f"policy plays {step[seen]} after {list(seen)}; actions are 0 to {sizes.actions - 1}")
        return self

    def __call__(self, observations: Sequence[int]) -> int:
        return int(self.actions[len(observations) - 1][tuple(observations)])

    def items(self) -> Iterator[tuple[tuple[int, ...], int]]:
        for step in self.actions:
            yield from zip(np.ndindex(step.shape), step.ravel().tolist(), strict=True)

    def key(self) -> bytes:
        """Equal for two policies exactly when they agree."""
        return b"".join(step.astype(np.int32).tobytes() for step in self.actions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Policy) and self.key() == other.key()

    def __hash__(self) -> int:
        return hash(self.key())

    def html(self, names: Names | None = None) -> str:
        """The tree as a table, with a column for each of the first few steps."""
        label, O, H = (names or Names()).label, len(self.actions[0]), len(self.actions)
        steps = max((h for h in range(1, H + 1) if O**h <= MOST_ROWS_SHOWN), default=1)

        def cell(seen: tuple[int, ...]) -> str:
            text = f"see {label('observations', seen[-1])} → play {label('actions', self(seen))}"
            return html_cell(text, rows=O ** (steps - len(seen)))

        rows = (
            [cell(seen[: h + 1]) for h in range(steps) if not any(seen[h + 1 :])] for seen in np.ndindex((O,) * steps)
        )
        caption = "Policy" if steps == H else f"Policy: {steps} of {H} steps"
        return html_table(caption, [f"step {h + 1}" for h in range(steps)], rows)

    def _repr_html_(self) -> str:
        return self.html()

    def __repr__(self) -> str:
        return f"Policy(horizon {len(self.actions)}, first actions {self.actions[0].tolist()})"
