"""A finite-horizon POMDP.

An episode draws s_1 from `initial`. At each step h it shows o_h, takes a_h and moves to s_{h+1}.
Steps count from 0, and the last index of every table sums to 1.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp.checks import numbers, shaped, stochastic
from oom_milp.pomdp.reward import Reward
from oom_milp.pomdp.sizes import Sizes
from oom_milp.rational import decimals


@dataclass(frozen=True)
class Names:
    """Optional labels for a model's indices.

    Attributes:
        states, actions, observations: a distinct label for each. An empty tuple means that the indices serve.
    """

    states: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    observations: tuple[str, ...] = ()

    def label(self, kind: str, index: int) -> str:
        labels = getattr(self, kind)
        return str(labels[index] if labels else index)

    def checked(self, sizes: Sizes) -> Names:
        for kind, labels in vars(self).items():
            if labels and len(labels) != getattr(sizes, kind):
                raise InputError(f"{kind} has {len(labels)} names, but the tables have {getattr(sizes, kind)} {kind}")
            seen: dict[str, int] = {}
            for index, label in enumerate(labels):
                if seen.setdefault(label, index) != index:
                    raise InputError(f"{kind}[{index}] repeats the name {label!r}")
        return self


@dataclass(frozen=True, eq=False, repr=False)
class POMDP:
    """A model with its reward. Build one with `POMDP.of`, which checks its input.

    The arrays hold floats, or rationals after `exact`. A *batch* of models with one reward has a first axis more in
    each of the three tables.

    Attributes:
        initial: [s], the law of the first state.
        transition: [h, a, s, s'], for H - 1 steps.
        emission: [h, previous a, s, o]. The first step's is the same for every action.
        reward: what an episode earns.
        names: labels for the indices.

    Example:
        >>> coin = POMDP.of(horizon=2, initial=[1], transition=[[[1]]], emission=[[0.5, 0.5]], reward=[0, 1])
        >>> coin
        POMDP(1 states, 1 actions, 2 observations, horizon 2)
    """

    initial: np.ndarray
    transition: np.ndarray
    emission: np.ndarray
    reward: Reward
    names: Names = field(default_factory=Names)

    @classmethod
    def of(
        cls,
        *,
        horizon: int,
        initial: Any,
        transition: Any,
        emission: Any = None,
        action_emission: Any = None,
        reward: Any = None,
        state_reward: Any = None,
        trajectory_reward: Any = None,
        transition_reward: Any = None,
        actions: int | None = None,
        names: Names | None = None,
    ) -> POMDP:
        """From tables in the layouts of a model file.

        With `action_emission`, the observations after the first depend on the previous action, and `emission` gives
        the first alone; without `emission` the first tells nothing. `actions` is needed only if no table shows it.
        """
        if emission is None and action_emission is None:
            raise InputError("emission is missing")
        given = {"initial": initial, "transition": transition, "emission": emission, "action_emission": action_emission}
        for name in ("initial", "transition"):
            if given[name] is None:
                raise InputError(f"{name} is missing")
        tables = {name: numbers(name, table) for name, table in given.items() if table is not None}
        for name, least in {"initial": 1, "emission": 2, "action_emission": 3}.items():
            if name in tables and tables[name].ndim < least:
                raise InputError(f"{name} has {tables[name].ndim} levels of lists; it needs at least {least}")
        if actions is None:
            actions = _count_actions(tables["transition"], reward, state_reward, trajectory_reward)
        elif tables["transition"].ndim >= 3 and tables["transition"].shape[-3] != actions:
            raise InputError(f"actions is {actions}, but transition has {tables['transition'].shape[-3]} actions")
        observations = tables["action_emission" if emission is None else "emission"].shape[-1]
        sizes = Sizes(len(tables["initial"]), actions, observations, horizon).checked()
        known = Reward.of(sizes, reward, state_reward, trajectory_reward, transition_reward)
        return cls.with_sizes(sizes, tables, known, names or Names())

    @classmethod
    def with_sizes(cls, sizes: Sizes, tables: dict[str, Any], reward: Reward, names: Names) -> POMDP:
        """From probability tables as in `of`, where the sizes and the reward are already settled."""
        if tables.get("emission") is None and tables.get("action_emission") is None:
            raise InputError("emission is missing")
        arrays = {"emission": sizes.blank_emission()}
        for name, table in tables.items():
            if table is not None or name in ("initial", "transition"):
                arrays[name] = stochastic(name, shaped(name, numbers(name, table), sizes.layouts(name)))
        return cls(*sizes.spread(arrays), reward, names.checked(sizes))

    @property
    def sizes(self) -> Sizes:
        H, A, S, O = self.emission.shape[-4:]
        return Sizes(S, A, O, H)

    def pick(self, index: Any) -> POMDP:
        """Of a batch, one model or a smaller batch. With None, a batch of this model alone."""
        return POMDP(self.initial[index], self.transition[index], self.emission[index], self.reward, self.names)

    @cached_property
    def state_rewards(self) -> np.ndarray | None:
        """[..., h, s, a]: the mean reward of an action in a hidden state, with that of the move that it makes."""
        if self.reward.transition is None:
            return self.reward.state
        on_arrival = (self.emission[..., 1:, :, None, :, :] * self.reward.transition).sum(-1)
        moves = (self.transition * on_arrival).sum(-1).swapaxes(-1, -2)
        last = np.zeros((*moves.shape[:-3], 1, *moves.shape[-2:]), moves.dtype)  # the last action makes no move
        return np.concatenate([moves, last], -3) + (0 if self.reward.state is None else self.reward.state)

    def with_mean_rewards(self) -> POMDP:
        """The same values for every policy, with the reward of each move put on the state that it leaves."""
        return replace(self, reward=replace(self.reward, state=self.state_rewards, transition=None))

    def relabelled(self, orders: np.ndarray) -> POMDP:
        """The same law of observations, where state s of step h is the old orders[h, s]. The reward stays in place."""
        transition = np.take_along_axis(self.transition, orders[:-1, None, :, None], 2)
        transition = np.take_along_axis(transition, orders[1:, None, None, :], 3)
        emission = np.take_along_axis(self.emission, orders[:, None, :, None], 2)
        return replace(self, initial=self.initial[orders[0]], transition=transition, emission=emission)

    @property
    def emission_depends_on_action(self) -> bool:
        return bool((self.emission != self.emission[..., :1, :, :]).any())

    @property
    def starts_blank(self) -> bool:
        """Whether every state shows observation 0 at the first step."""
        return bool((self.emission[0, 0] == self.sizes.blank_emission()).all())

    @property
    def stationary(self) -> bool:
        emission = self.emission[1:] if self.emission_depends_on_action else self.emission
        return all(bool((table == table[:1]).all()) for table in (self.transition, emission))

    def tables(self) -> dict[str, np.ndarray]:
        """The probability tables in their shortest layouts, as arguments of `of`."""
        steps = 0 if self.stationary and self.sizes.horizon > 1 else slice(None)
        tables = {"initial": self.initial, "transition": self.transition[steps]}
        if self.emission_depends_on_action:
            return tables | {"emission": self.emission[0, 0], "action_emission": self.emission[1:][steps]}
        return tables | {"emission": self.emission[steps, 0]}

    def exact(self) -> POMDP:
        """The rational model that these decimals stand for. Each row's largest entry takes up its rounding."""
        if self.initial.dtype == object:
            return self
        tables = [decimals(table) for table in (self.initial, self.transition, self.emission)]
        for table in tables:
            for index in np.ndindex(table.shape[:-1]):
                row = table[index]
                row[row.argmax()] += 1 - row.sum()
        return POMDP(tables[0], tables[1], tables[2], self.reward.exact, self.names)

    def rounded(self, reward: Reward) -> POMDP:
        """The nearest floats to a rational model."""
        initial, transition, emission = (t.astype(float) for t in (self.initial, self.transition, self.emission))
        return replace(self, initial=initial, transition=transition, emission=emission, reward=reward)

    def __repr__(self) -> str:
        S, A, O, H = self.sizes
        return f"POMDP({S} states, {A} actions, {O} observations, horizon {H})"


def _count_actions(transition: np.ndarray, reward: Any, state_reward: Any, trajectory_reward: Any) -> int:
    if transition.ndim >= 3:
        return transition.shape[-3]
    for name, table in {"reward": reward, "state_reward": state_reward, "trajectory_reward": trajectory_reward}.items():
        if table is not None and not callable(table) and (array := numbers(name, table)).ndim >= 2:
            return array.shape[-1]
    return 1
