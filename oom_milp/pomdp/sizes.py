"""The sizes of a POMDP, and the layouts of its tables."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp.checks import shaped

MOST_OBSERVATION_SEQUENCES = 10**6
LONGEST_TREE = 30
MOST_TABLE_ENTRIES = 10**8


class Sizes(NamedTuple):
    """The sizes S, A, O and H.

    Attributes:
        states, actions, observations: how many there are of each.
        horizon: the number of observations, and of actions, in an episode.
    """

    states: int
    actions: int
    observations: int
    horizon: int

    def checked(self) -> Sizes:
        for field, size in zip(self._fields, self, strict=True):
            if not isinstance(size, int | np.integer) or size < 1:
                raise InputError(f"{field} is {size!r}; it must be a whole number, at least 1")
        S, A, O, H = map(int, self)
        if H * A * (S * (S + O) + O) > MOST_TABLE_ENTRIES:
            raise InputError(f"{self} makes tables of more than {MOST_TABLE_ENTRIES:,} entries")
        return Sizes(S, A, O, H)

    def require_policy_tree(self) -> None:
        """Refuse sizes at which a policy cannot be listed history by history."""
        if self.horizon > LONGEST_TREE or self.observations**self.horizon > MOST_OBSERVATION_SEQUENCES:
            raise InputError(
                f"horizon {self.horizon} with {self.observations} observations makes too large a history tree: "
                f"the limits are {MOST_OBSERVATION_SEQUENCES:,} observation sequences and {LONGEST_TREE} steps"
            )

    def layouts(self, table: str) -> dict[str, tuple[int, ...]]:
        """The shapes in which users may give a table: for all steps, then step by step."""
        S, A, O, H = self
        return {
            "initial": {"[s]": (S,)},
            "transition": {"[a][s][s']": (A, S, S), "[h][a][s][s']": (H - 1, A, S, S)},
            "emission": {"[s][o]": (S, O), "[h][s][o]": (H, S, O)},
            "action_emission": {"[a][s][o]": (A, S, O), "[s][o]": (S, O), "[h][a][s][o]": (H - 1, A, S, O)},
        }[table]  # type: ignore[return-value]

    def spread(self, tables: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Tables in users' layouts, as initial[s], transition[h, a, s, s'] and emission[h, previous a, s, o]."""
        S, A, O, H = self
        tables = {name: shaped(name, table, self.layouts(name)) for name, table in tables.items()}
        transition = np.broadcast_to(tables["transition"], (H - 1, A, S, S))
        if "action_emission" not in tables:
            return tables["initial"], transition, np.broadcast_to(tables["emission"][..., None, :, :], (H, A, S, O))
        first = np.broadcast_to(shaped("emission", tables["emission"], {"[s][o]": (S, O)}), (1, A, S, O))
        later = np.broadcast_to(tables["action_emission"], (H - 1, A, S, O))
        return tables["initial"], transition, np.concatenate([first, later])

    def blank_emission(self) -> np.ndarray:
        """The emission that tells nothing: every state shows observation 0."""
        return np.eye(1, self.observations).repeat(self.states, 0)
