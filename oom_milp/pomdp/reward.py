"""Known rewards: on each step's observation, hidden state or transition, or on the whole trajectory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp.checks import numbers, shaped
from oom_milp.pomdp.sizes import LONGEST_TREE, Sizes
from oom_milp.rational import decimals

TrajectoryFunction = Callable[[tuple[int, ...], tuple[int, ...]], float]
MOST_TRAJECTORIES = 10**7
PARTS = ("step", "state", "trajectory", "transition")


@dataclass(frozen=True, eq=False)
class Reward:
    """What an episode earns: the sum of all the parts that are present. Build one with `Reward.of`.

    Attributes:
        step: [h, o, a], paid for an observation and the action after it.
        state: [h, s, a], paid in a hidden state. Nobody sees it.
        trajectory: [o_1, a_1, ..., o_H, a_H], paid at the end.
        transition: [h, a, s, s', next o], paid for each of the H - 1 moves. A learner sees it as data, and a policy
            does not. An axis that makes no difference may have length 1.
    """

    step: np.ndarray
    state: np.ndarray | None = None
    trajectory: np.ndarray | None = None
    transition: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        sizes: Sizes,
        reward: Any = None,
        state_reward: Any = None,
        trajectory_reward: TrajectoryFunction | Any = None,
        transition_reward: Any = None,
    ) -> Reward:
        """From tables as in a model file. `trajectory_reward` may be a function of (observations, actions)."""
        _, _, O, _ = sizes
        if all(part is None for part in (reward, state_reward, trajectory_reward, transition_reward)):
            raise InputError("reward is missing; give reward, state_reward, transition_reward or trajectory_reward")
        if reward is not None and trajectory_reward is not None:
            raise InputError("trajectory_reward stands in place of reward; give one of them")
        return cls(
            _per_step("reward", np.zeros(O) if reward is None else reward, "o", O, sizes),
            None if state_reward is None else _per_step("state_reward", state_reward, "s", sizes.states, sizes),
            None if trajectory_reward is None else _per_trajectory(trajectory_reward, sizes),
            None if transition_reward is None else _per_transition(transition_reward, sizes),
        )

    @cached_property
    def exact(self) -> Reward:
        """The same reward in rationals."""
        return replace(self, **{name: decimals(part) for name, part in self._parts().items()})

    def mapped(self, function: Callable[[np.ndarray], np.ndarray]) -> Reward:
        """With a function applied to each step's table of each part, and to the trajectory's table."""
        parts = {
            name: function(part) if name == "trajectory" else np.reshape(list(map(function, part)), part.shape)
            for name, part in self._parts().items()
        }
        return replace(self, **parts)

    def _parts(self) -> dict[str, np.ndarray]:
        return {name: getattr(self, name) for name in PARTS if getattr(self, name) is not None}

    @property
    def is_observable(self) -> bool:
        """Whether observations and actions determine the reward."""
        return self.state is None and self.transition is None

    def tables(self) -> dict[str, np.ndarray]:
        """The arguments of `of` that give this reward."""
        tables = {f"{name}_reward": part for name, part in self._parts().items() if name != "step"}
        return tables if self.trajectory is not None else {"reward": self.step} | tables

    def discounted(self, discount: float) -> Reward:
        """With step h's reward multiplied by discount^h."""
        if self.trajectory is not None:
            raise InputError("a discount needs rewards that add up step by step, not trajectory_reward")
        parts = self._parts().items()
        return replace(self, **{name: (part.T * discount ** np.arange(len(part))).T for name, part in parts})

    def paying(self, h: int, a: int, o: int, states: int) -> np.ndarray:
        """[s, s']: what step h's move pays, if its action is `a` and it shows `o`."""
        if self.transition is None:
            raise InputError("the episodes have rewards, but there is no transition_reward that could pay them")
        _, O, A = self.step.shape
        return np.broadcast_to(self.transition[h], (A, states, states, O))[a, :, :, o]

    def _summands(self) -> list[np.ndarray]:
        """Tables, of each of which an episode earns one entry."""
        parts = self._parts().items()
        return [table for name, part in parts for table in ([part] if name == "trajectory" else part)]

    def extremes(self) -> tuple[Any, Any]:
        """The least and the most that an episode can earn."""
        tables = self._summands()
        return sum(table.min() for table in tables), sum(table.max() for table in tables)

    @cached_property
    def centred(self) -> tuple[Reward, Any]:
        """A reward whose ordinary entries are near 0, and the constant that it leaves out of every episode.

        Each table loses its largest entry or its best action's least, whichever is smaller in size. So neither a
        penalty nor a rare prize is spread over the other entries, where it would swamp them in floats.
        """
        parts, total = {}, 0
        for name, part in self._parts().items():
            tables = part[None] if name == "trajectory" else part
            by_action = tables if name == "transition" else np.moveaxis(tables, -1, 1)
            levels = [min(table.max(), max(map(np.min, table)), key=abs) for table in by_action]
            parts[name] = (tables.T - np.array(levels, part.dtype)).T.reshape(part.shape)
            total += sum(levels)
        return replace(self, **parts), total

    @cached_property
    def _ends(self) -> np.ndarray:
        return np.array([(table.min(), table.max()) for table in self._summands()], float).T

    @cached_property
    def _ordinary(self) -> tuple[float, float, float]:
        """The constant of `centred`, the least size of an entry that it leaves, and the least sizes as given."""
        centred, level = self.centred
        least = min((abs(table[table != 0]).min() for table in centred._summands() if table.any()), default=0)
        return float(level), float(least), float(sum(abs(table).min() for table in self._summands()))

    def resolution(self, *values: float) -> float:
        """How far rounding can move values like these. Two that are closer count as equal.

        A value is the most that can be earned, less some losses; or the least, plus some gains. The smaller account
        counts, so a penalty that is never paid blurs nothing. Beside a rare prize both accounts are huge, so the result
        is also kept far below the ordinary rewards.
        """
        distances = (max(abs(value - ends.sum()) for value in values) for ends in self._ends)
        accounts = (1e-9 * d + 1e-14 * abs(ends).sum() for d, ends in zip(distances, self._ends, strict=True))
        level, least, size = self._ordinary
        return float(min(*accounts, 1e-6 * (least + max(abs(value - level) for value in values)) + 1e-14 * size))

    def difference(self, first: float, second: float) -> float:
        """One value minus another; 0 if rounding could explain it."""
        return 0.0 if abs(first - second) <= self.resolution(first, second) else first - second


def _per_step(field: str, table: Any, letter: str, size: int, sizes: Sizes) -> np.ndarray:
    _, A, _, H = sizes
    layouts = {f"[{letter}]": (size,), f"[{letter}][a]": (size, A), f"[h][{letter}][a]": (H, size, A)}
    array = shaped(field, numbers(field, table), layouts)
    return np.broadcast_to(array[:, None] if array.ndim == 1 else array, (H, size, A))


def _per_transition(table: Any, sizes: Sizes) -> np.ndarray:
    S, A, O, H = sizes
    array = numbers("transition_reward", table)
    lengths = (1, 1, 1, 1, *array.shape)[-4:]
    shape = tuple(1 if length == 1 else size for length, size in zip(lengths, (A, S, S, O), strict=True))
    layouts = {"[a][s][s'][o]": shape, "[h][a][s][s'][o]": (H - 1, *shape)}
    return np.broadcast_to(shaped("transition_reward", array, layouts), (H - 1, *shape))


def _per_trajectory(table: Any, sizes: Sizes) -> np.ndarray:
    _, A, O, H = sizes
    if H > LONGEST_TREE or (O * A) ** H > MOST_TRAJECTORIES:
        raise InputError(f"trajectory_reward would have more than {MOST_TRAJECTORIES:,} entries; use reward")
    shape = (O, A) * H
    if callable(table):
        table = np.reshape([table(path[::2], path[1::2]) for path in np.ndindex(shape)], shape)
    return shaped("trajectory_reward", numbers("trajectory_reward", table), {"[o_1][a_1]...[o_H][a_H]": shape})
