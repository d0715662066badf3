"""Gymnasium, both ways: a model as an environment, and an environment as a source of episodes for the loop."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from oom_milp.errors import InputError
from oom_milp.learning.sources import Agent
from oom_milp.pomdp import POMDP

try:
    import gymnasium
    from gymnasium import spaces
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        "Gymnasium is not installed; run: pip install 'oom-milp[gym]'", name=missing.name
    ) from None

ENVIRONMENT_ID = "oom_milp/POMDP-v0"


class POMDPEnv(gymnasium.Env):
    """`reset` gives the first observation. The H-th step ends the episode, and shows the last observation again."""

    def __init__(self, model: POMDP) -> None:
        self.model = model
        self.observation_space = spaces.Discrete(model.sizes.observations)
        self.action_space = spaces.Discrete(model.sizes.actions)
        self._state: int | None = None  # None between episodes
        self._history: list[int] = []  # o_1, a_1, o_2, ...

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = self._draw(self.model.initial)
        self._history = [self._draw(self.model.emission[0, 0, self._state])]
        return self._history[0], {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if self._state is None:
            raise gymnasium.error.ResetNeeded("no episode is under way; call reset")
        if not self.action_space.contains(action):
            raise InputError(f"action is {action!r}; actions are 0 to {self.model.sizes.actions - 1}")
        model, reward = self.model, self.model.reward
        h, seen, action = len(self._history) // 2, self._history[-1], int(action)
        self._history.append(action)
        earned = reward.step[h, seen, action] + (0 if reward.state is None else reward.state[h, self._state, action])
        if h == model.sizes.horizon - 1:
            self._state = None
            earned += 0 if reward.trajectory is None else reward.trajectory[tuple(self._history)]
            return seen, float(earned), True, False, {}
        self._state = self._draw(model.transition[h, action, self._state])
        self._history.append(self._draw(model.emission[h + 1, action, self._state]))
        return self._history[-1], float(earned), False, False, {}

    def _draw(self, law: np.ndarray) -> int:
        return int(law.cumsum().searchsorted(self.np_random.random() * law.sum(), "right").clip(max=len(law) - 1))


gymnasium.register(ENVIRONMENT_ID, POMDPEnv)


def environment(model: POMDP) -> gymnasium.Env:
    """`model` as an environment, with no wrapper."""
    return gymnasium.make(ENVIRONMENT_ID, model=model).unwrapped


class EnvironmentPlayer:
    """Plays episodes of `horizon` observations in an environment. Its rewards are ignored: the learner has a table.

    Spaces may be Discrete, MultiDiscrete, MultiBinary, or a Tuple or Dict of those; their elements are numbered from 0,
    the last part fastest. If an episode terminates early, `after_end` says what is seen at the steps that remain:
    "repeat", the last observation; or "blank", one more observation than the environment has.
    """

    def __init__(self, env: gymnasium.Env, horizon: int, after_end: Literal["repeat", "blank"] | None = None) -> None:
        if after_end not in (None, "repeat", "blank"):
            raise InputError(f"after_end is {after_end!r}; it must be 'repeat' or 'blank'")
        self.env, self.horizon, self.after_end = env, horizon, after_end
        self.actions = _size("action_space", env.action_space)
        self.observations = _size("observation_space", env.observation_space) + (after_end == "blank")
        self._seeded_by: np.random.Generator | None = None

    def __call__(self, agent: Agent, rng: np.random.Generator) -> tuple[Sequence[int], Sequence[int]]:
        # Seeding costs more than a short episode, so it is done once for each generator.
        seed, self._seeded_by = None if rng is self._seeded_by else int(rng.integers(2**31)), rng
        seen, played, ended = [self._index(self.env.reset(seed=seed)[0])], [], False
        while len(seen) < self.horizon:
            played.append(agent(tuple(seen)))
            if ended:
                seen.append(seen[-1] if self.after_end == "repeat" else self.observations - 1)
                continue
            observation, _, ended, truncated, _ = self.env.step(_element(self.env.action_space, played[-1]))
            seen.append(self._index(observation))
            if len(seen) < self.horizon and (self.after_end is None if ended else truncated):
                remedy = "pass after_end='repeat' or 'blank'" if ended else "raise the environment's step limit"
                raise InputError(f"an episode ended after {len(seen)} of {self.horizon} observations; {remedy}")
        return seen, played

    def _index(self, observation: Any) -> int:
        try:
            return _index(self.env.observation_space, observation)
        except (ValueError, TypeError, LookupError):
            raise InputError(
                f"the environment showed {observation!r}, which is outside its observation_space"
            ) from None


def _parts(space: gymnasium.Space) -> dict[Any, gymnasium.Space] | None:
    if isinstance(space, spaces.Tuple):
        return dict(enumerate(space.spaces))
    return dict(space.spaces) if isinstance(space, spaces.Dict) else None


def _ranges(space: Any) -> tuple[np.ndarray, np.ndarray]:
    """The least value and the number of values of each entry of an element."""
    if isinstance(space, spaces.MultiBinary):
        return np.zeros(space.shape, int), np.full(space.shape, 2)
    return np.asarray(space.start), np.asarray(space.nvec if isinstance(space, spaces.MultiDiscrete) else space.n)


def _size(field: str, space: gymnasium.Space) -> int:
    if (parts := _parts(space)) is not None:
        return math.prod(_size(field, part) for part in parts.values())
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        raise InputError(f"{field} has {space}, which is not discrete")
    return math.prod(_ranges(space)[1].ravel().tolist())


def _index(space: gymnasium.Space, element: Any) -> int:
    if (parts := _parts(space)) is not None:
        digits = [_index(part, element[key]) for key, part in parts.items()]
        return int(np.ravel_multi_index(digits, [_size("", part) for part in parts.values()]))
    least, counts = _ranges(space)
    return int(np.ravel_multi_index(tuple(np.ravel(element - least)), counts.ravel()))


def _element(space: gymnasium.Space, index: int) -> Any:
    if isinstance(space, spaces.Discrete):
        return int(space.start) + int(index)
    if (parts := _parts(space)) is not None:
        digits = np.unravel_index(index, [_size("", part) for part in parts.values()])
        values = {key: _element(part, int(digit)) for (key, part), digit in zip(parts.items(), digits, strict=True)}
        return values if isinstance(space, spaces.Dict) else tuple(values.values())
    least, counts = _ranges(space)
    return (least + np.reshape(np.unravel_index(index, counts.ravel()), counts.shape)).astype(space.dtype)
