"""Known rewards: on each step's observation, on each step's hidden state, or on the whole trajectory."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp.checks import numbers, shaped
from oom_milp.pomdp.sizes import LONGEST_TREE, Sizes
from oom_milp.rational import decimals

TrajectoryFunction = Callable[[tuple[int, ...], tuple[int, ...]], float]
MOST_TRAJECTORIES = 10**7


@dataclass(frozen=True, eq=False)
class Reward:
    """An episode earns the sum of all the parts that are present."""

    step: np.ndarray  # [h, o, a]
    state: np.ndarray | None = None  # [h, s, a]; never observed
    trajectory: np.ndarray | None = None  # [o_1, a_1, ..., o_H, a_H]

    @classmethod
    def of(
        cls,
        sizes: Sizes,
        reward: Any = None,
        state_reward: Any = None,
        trajectory_reward: TrajectoryFunction | Any = None,
    ) -> Reward:
        """From users' tables. `trajectory_reward` may be a function of (observations, actions)."""
        _, _, O, _ = sizes
        if reward is None and state_reward is None and trajectory_reward is None:
            raise InputError("reward is missing; give reward, state_reward or trajectory_reward")
        if reward is not None and trajectory_reward is not None:
            raise InputError("trajectory_reward stands in place of reward; give one of them")
        return cls(
            _per_step("reward", np.zeros(O) if reward is None else reward, "o", O, sizes),
            None if state_reward is None else _per_step("state_reward", state_reward, "s", sizes.states, sizes),
            None if trajectory_reward is None else _per_trajectory(trajectory_reward, sizes),
        )

    @cached_property
    def exact(self) -> Reward:
        parts = (None if part is None else decimals(part) for part in (self.state, self.trajectory))
        return Reward(decimals(self.step), *parts)

    def tables(self) -> dict[str, np.ndarray]:
        """The arguments of `of` that give this reward."""
        tables = {"reward": self.step} if self.trajectory is None else {"trajectory_reward": self.trajectory}
        return tables if self.state is None else tables | {"state_reward": self.state}

    def step_range(self) -> float:
        """The largest range of one step's rewards; a trajectory reward counts as one step."""
        widest = np.ptp(self.step, axis=(1, 2)) + (0 if self.state is None else np.ptp(self.state, axis=(1, 2)))
        return float(max(widest.max(), 0 if self.trajectory is None else np.ptp(self.trajectory)))

    @cached_property
    def resolution(self) -> float:
        """Two values that are closer than this count as equal: rounding could explain the difference."""
        return float(1e-9 * self.step_range() + 1e-13 * max(map(abs, self.extremes())))

    def extremes(self) -> tuple[Any, Any]:
        """The least and the most that an episode can earn."""
        parts = [*self.step, *([] if self.state is None else self.state)]
        parts += [] if self.trajectory is None else [self.trajectory]
        return sum(part.min() for part in parts), sum(part.max() for part in parts)


def _per_step(field: str, table: Any, letter: str, size: int, sizes: Sizes) -> np.ndarray:
    _, A, _, H = sizes
    layouts = {f"[{letter}]": (size,), f"[{letter}][a]": (size, A), f"[h][{letter}][a]": (H, size, A)}
    array = shaped(field, numbers(field, table), layouts)
    return np.broadcast_to(array[:, None] if array.ndim == 1 else array, (H, size, A))


def _per_trajectory(table: Any, sizes: Sizes) -> np.ndarray:
    _, A, O, H = sizes
    if H > LONGEST_TREE or (O * A) ** H > MOST_TRAJECTORIES:
        raise InputError(f"trajectory_reward would have more than {MOST_TRAJECTORIES:,} entries; use reward")
    shape = (O, A) * H
    if callable(table):
        table = np.reshape([table(path[::2], path[1::2]) for path in np.ndindex(shape)], shape)
    return shaped("trajectory_reward", numbers("trajectory_reward", table), {"[o_1][a_1]...[o_H][a_H]": shape})
