"""The fields that model and problem files share: sizes and names, rewards, tables and the class."""

from __future__ import annotations

from typing import Annotated, Any

from pydantic import AfterValidator, Field

from oom_milp.errors import InputError
from oom_milp.fields import Fields, Number, Whole, within
from oom_milp.files.documents import Document
from oom_milp.pomdp import POMDP, Names, Reward, Sizes
from oom_milp.sets import FiniteClass, ModelClass, ParametricClass

KINDS = ("states", "actions", "observations")
REWARDS = ("reward", "state_reward", "trajectory_reward", "transition_reward")
STEPWISE_DEPTH = {"reward": 3, "state_reward": 3, "transition_reward": 5}
STEPWISE_DEPTH |= {"transition": 4, "emission": 3, "action_emission": 4}


def _count_or_names(value: Any) -> int | tuple[str, ...]:
    if isinstance(value, list) and value and all(type(name) in (str, int) for name in value):
        return tuple(map(str, value))
    if type(value) not in (int, float) or not 1 <= value < 2**53 or value != int(value):
        raise ValueError("expected a count of at least 1, or a list of names")
    return int(value)


CountOrNames = Annotated[Any, AfterValidator(_count_or_names)]


class Tables(Fields):
    """The probabilities of one model."""

    initial: Any
    transition: Any
    emission: Any = None
    action_emission: Any = None

    def model(self, sizes: Sizes, reward: Reward, names: Names) -> POMDP:
        return POMDP.with_sizes(sizes, {name: getattr(self, name) for name in Tables.model_fields}, reward, names)


class ClassFields(Fields):
    stationary: bool | None = None
    parameters: dict[str, Any] | None = None
    initial: Any = None
    transition: Any = None
    emission: Any = None
    action_emission: Any = None
    candidates: list[Tables] | None = None

    def models(self, sizes: Sizes, reward: Reward, names: Names, stationary: bool) -> ModelClass:
        """`stationary` serves if the class does not say."""
        declared = {name: value for name, value in self if value is not None}
        with within("class", "."):
            if self.candidates is None:
                declared.setdefault("stationary", stationary)
                return ParametricClass(sizes, **declared)
            if strays := declared.keys() - {"candidates"}:
                raise InputError(f"{min(strays)} cannot be given beside candidates")
            candidates = []
            for index, tables in enumerate(self.candidates):
                with within(f"candidates[{index}]", "."):
                    candidates.append(tables.model(sizes, reward, names))
            return FiniteClass(candidates)


class Setting(Document):
    """What is known before any data."""

    horizon: Whole
    states: CountOrNames = None
    actions: CountOrNames = None
    observations: CountOrNames = None
    reward: Any = None
    state_reward: Any = None
    trajectory_reward: Any = None
    transition_reward: Any = None
    alpha: Number | None = None
    models: ClassFields | None = Field(None, alias="class")

    def count(self, kind: str) -> int | None:
        given = getattr(self, kind)
        return len(given) if isinstance(given, tuple) else given

    def names(self) -> Names:
        return Names(*(given if isinstance(given := getattr(self, kind), tuple) else () for kind in KINDS))

    def rewards(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in REWARDS}


def tables_json(source: POMDP | Reward) -> dict[str, Any]:
    """The probability tables of a model, or the tables of a reward."""
    return {name: table.astype(float).tolist() for name, table in source.tables().items()}


def reward_json(reward: Reward) -> dict[str, Any]:
    """The tables of a reward, each written once if it is the same at all steps, so that it suits any horizon."""
    return without_equal_steps(tables_json(reward))


def without_equal_steps(data: dict[str, Any]) -> dict[str, Any]:
    """`data`, with each table that repeats one step throughout written once."""
    tables = {name: data[name] for name, depth in STEPWISE_DEPTH.items() if _depth(data.get(name)) == depth}
    return data | {name: steps[0] for name, steps in tables.items() if steps.count(steps[0]) == len(steps)}


def _depth(table: Any) -> int:
    return 1 + _depth(table[0]) if isinstance(table, list) and table else 0


def setting_json(sizes: Sizes, names: Names, reward: Reward) -> dict[str, Any]:
    kinds = {kind: list(getattr(names, kind)) or getattr(sizes, kind) for kind in KINDS}
    return kinds | {"horizon": sizes.horizon} | tables_json(reward)


def class_json(models: ModelClass) -> dict[str, Any]:
    """The value of the field `class`, less `stationary`. It is empty if every table is unknown."""
    if isinstance(models, FiniteClass):
        return {"candidates": [tables_json(candidate) for candidate in models.candidates]}
    return dict(models.declared)
