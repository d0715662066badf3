"""Model classes: what is known of the tables before any data."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp import POMDP, Names, Reward, Sizes
from oom_milp.pomdp.checks import ROW_TOLERANCE, cell
from oom_milp.sets.entries import Entry, RowReader

MOST_PARAMETERS = 2000
MOST_CACHED_CHANCES = 2 * 10**7


def flat(model: POMDP) -> np.ndarray:
    """Every probability of a model, in one vector."""
    return np.concatenate([model.initial, model.transition.ravel(), model.emission.ravel()])


def _unflatten(vectors: np.ndarray, sizes: Sizes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The inverse of `flat`, along the last axis."""
    S, A, O, H = sizes
    outer, middle = vectors.shape[:-1], S + (H - 1) * A * S * S
    transition, emission = vectors[..., S:middle], vectors[..., middle:]
    return vectors[..., :S], transition.reshape(*outer, H - 1, A, S, S), emission.reshape(*outer, H, A, S, O)


class ParametricClass:
    """The models whose entries are affine in some parameters. With no table given, every entry is unknown.

    A table has the layout of a model file. In it any table, row or entry may be None (unknown), and an entry may be a
    number, {"min": a, "max": b}, or a linear formula in the named `parameters`, each given as (min, max).
    A stationary class has one table for all steps; a stepwise class has one for each step.
    Pass `action_emission` (a table, or "unknown") if the observations after the first depend on the previous action.
    """

    def __init__(
        self,
        sizes: Sizes,
        *,
        stationary: bool = True,
        parameters: Mapping[str, Sequence[float]] | None = None,
        initial: Any = None,
        transition: Any = None,
        emission: Any = None,
        action_emission: Any = None,
    ) -> None:
        self.sizes, self.stationary = Sizes(*sizes).checked(), stationary
        given = {"initial": initial, "transition": transition, "emission": emission, "action_emission": action_emission}
        given = {name: t.tolist() if isinstance(t, np.ndarray) else t for name, t in given.items() if t is not None}
        self.declared: dict[str, Any] = deepcopy(({"parameters": dict(parameters)} if parameters else {}) | given)
        self.emission_depends_on_action = action_emission is not None
        self._reader = RowReader(parameters or {})
        if self.emission_depends_on_action:
            given = {"emission": self.sizes.blank_emission().tolist()} | given
        names = ["initial", "transition", "emission"] + ["action_emission"] * self.emission_depends_on_action
        tables = {name: self._table(name, given.get(name)) for name in names}
        self.parameters = tuple(self._reader.parameters)
        for name in sorted(self._reader.unused):
            raise InputError(f"parameters.{name} is used in no table")
        self.initial, self.transition, self.emission = self.sizes.spread(tables)
        self._entries = np.concatenate([self.initial, self.transition.ravel(), self.emission.ravel()])

    def _table(self, name: str, cells: Any) -> np.ndarray:
        shapes = list(self.sizes.layouts(name).values())
        once = self.stationary or (name == "emission" and self.emission_depends_on_action)
        shape = shapes[0] if once else shapes[-1]
        cells = None if cells == "unknown" else cells
        if _depth(cells) == len(shapes[0]) < len(shape) and any(leaf is not None for leaf in _leaves(cells)):
            cells = [cells] * shape[0]  # one table, which says the same of every step
        table = np.empty(shape, object)
        for index in np.ndindex(shape[:-1]):
            row = cells
            for depth, size in enumerate(shape):
                row = [None] * size if row is None else row
                if not isinstance(row, list | tuple) or len(row) != size:
                    raise InputError(f"{cell(name, index[:depth])} must be null or a list of {size}, in shape {shape}")
                row = row[index[depth]] if depth < len(index) else row
            table[index] = self._reader.row(cell(name, index), row)
            if len(self._reader.parameters) > MOST_PARAMETERS:
                raise InputError(f"{name} takes the class past {MOST_PARAMETERS:,} unknown entries")
        return table

    @cached_property
    def declares_nothing(self) -> bool:
        """True if no entry is known, so that relabelling the states of a member gives another member."""
        return all(cell in (None, "unknown") for cell in _leaves(list(self.declared.values())))

    @property
    def all_unknown(self) -> bool:
        """True for OOM-UCB's own class: no entry is known, and emissions ignore the action."""
        return self.declares_nothing and not self.emission_depends_on_action

    @cached_property
    def entries(self) -> list[Entry]:
        """The distinct entries."""
        return list(dict.fromkeys(self._entries))

    @cached_property
    def affine_map(self) -> tuple[np.ndarray, np.ndarray]:
        """(offset, slope) in floats: `flat(model)` is offset + slope @ parameters."""
        slope = np.zeros((len(self._entries), len(self.parameters)))
        for row, entry in zip(slope, self._entries, strict=True):
            row[list(entry.slopes)] = list(entry.slopes.values())
        return np.array([float(entry.constant) for entry in self._entries]), slope

    @cached_property
    def entry_bounds(self) -> np.ndarray:
        """[2, entry]: the interval of each entry of `flat(model)`."""
        return np.array([(entry.low, entry.high) for entry in self._entries], float).T

    @cached_property
    def parameter_bounds(self) -> np.ndarray:
        """[2, parameter]."""
        return np.array([parameter[1:] for parameter in self.parameters], float).reshape(-1, 2).T

    def model(self, values: np.ndarray, reward: Reward, names: Names | None = None) -> POMDP:
        """The tables at these parameter values, which are not checked. Rational values give a rational model."""
        if values.dtype == object:
            numbers = {entry: entry.at(values) for entry in self.entries}
            vector, reward = np.array([numbers[entry] for entry in self._entries]), reward.exact
        else:
            vector = self.affine_map[0] + self.affine_map[1] @ values
        return POMDP(*_unflatten(vector, self.sizes), reward, names or Names())

    def locate(self, model: POMDP) -> np.ndarray:
        """The parameter values whose tables are nearest to those of `model`."""
        offset, slope = self.affine_map
        return np.clip(np.linalg.lstsq(slope, flat(model) - offset)[0], *self.parameter_bounds)

    def fault(self, model: POMDP) -> str | None:
        """Why `model` is not in the class, up to rounding; None if it is."""
        if model.sizes != self.sizes:
            return f"the model has {model.sizes}, and the class has {self.sizes}"
        offset, slope = self.affine_map
        found = flat(model)
        nearest = np.clip(offset + slope @ self.locate(model), *self.entry_bounds)
        worst = int(abs(found - nearest).argmax())
        if abs(found - nearest)[worst] <= 10 * ROW_TOLERANCE:
            return None
        places = [cell("initial", index) for index in np.ndindex(self.initial.shape)]
        places += [f"{cell('transition', index)} at step {h}" for h, *index in np.ndindex(self.transition.shape)]
        places += [f"{cell('emission', index)} at step {h}" for h, _, *index in np.ndindex(self.emission.shape)]
        return f"{places[worst]} is {found[worst]:.6g}, where the nearest model of the class has {nearest[worst]:.6g}"

    def admits_exactly(self, values: np.ndarray) -> bool:
        """Whether rational parameter values give a model of the class."""
        inside = all(low <= value <= high for value, (_, low, high) in zip(values, self.parameters, strict=True))
        return inside and all(entry.low <= entry.at(values) <= entry.high for entry in self.entries)

    def __repr__(self) -> str:
        return f"ParametricClass({'stationary' if self.stationary else 'stepwise'}, {len(self.parameters)} unknowns)"


def _depth(cells: Any) -> int:
    return 1 + max(map(_depth, cells), default=0) if isinstance(cells, list | tuple) else 0


def _leaves(cells: Any) -> list[Any]:
    return [leaf for part in cells for leaf in _leaves(part)] if isinstance(cells, list | tuple) else [cells]


class FiniteClass:
    """A list of candidate models. Their own rewards are ignored: the problem has the reward."""

    def __init__(self, candidates: Sequence[POMDP]) -> None:
        if not candidates:
            raise InputError("candidates is empty")
        self.candidates, self.sizes = tuple(candidates), candidates[0].sizes
        for index, candidate in enumerate(candidates):
            if candidate.sizes != self.sizes:
                raise InputError(f"candidates[{index}] has {candidate.sizes}, but candidates[0] has {self.sizes}")
        self.stationary = all(candidate.stationary for candidate in candidates)
        self.emission_depends_on_action = any(candidate.emission_depends_on_action for candidate in candidates)
        self._log_chances: dict[bytes, np.ndarray] = {}

    @cached_property
    def exact_candidates(self) -> tuple[POMDP, ...]:
        return tuple(candidate.exact() for candidate in self.candidates)

    @cached_property
    def _tables(self) -> np.ndarray:
        return np.array([flat(candidate) for candidate in self.candidates])

    def log_likelihoods(self, observations: np.ndarray, actions: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """[candidate], in floats. A run meets the same episodes in round after round, so each is worked out once."""
        if len(self._log_chances) * len(self.candidates) > MOST_CACHED_CHANCES:
            self._log_chances.clear()
        rows = np.hstack([observations, actions]).astype(np.int32, order="C")
        keys = rows.view(f"V{4 * rows.shape[1]}").ravel().tolist()
        for index, key in enumerate(keys):
            if key not in self._log_chances:
                self._log_chances[key] = self._log_chance(observations[index], actions[index])
        each = np.array([self._log_chances[key] for key in keys]).reshape(len(keys), len(self.candidates))
        return np.einsum("n,nc->c", counts.astype(float), each)

    def _log_chance(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        initial, transition, emission = _unflatten(self._tables, self.sizes)
        joint = initial * emission[:, 0, 0, :, observations[0]]
        for h, (action, shown) in enumerate(zip(actions, observations[1:], strict=True)):
            joint = np.einsum("cs,cst->ct", joint, transition[:, h, action]) * emission[:, h + 1, action, :, shown]
        with np.errstate(divide="ignore"):
            return np.log(joint.sum(1))

    def locate(self, model: POMDP) -> int:
        """The index of the candidate that is nearest to `model`."""
        return int(abs(self._tables - flat(model)).max(1).argmin())

    def fault(self, model: POMDP) -> str | None:
        """Why `model` is not in the class, up to rounding; None if it is."""
        if model.sizes != self.sizes:
            return f"the model has {model.sizes}, and the class has {self.sizes}"
        nearest = self.locate(model)
        distance = abs(self._tables[nearest] - flat(model)).max()
        if distance <= 10 * ROW_TOLERANCE:
            return None
        return f"it is no candidate: the nearest, candidates[{nearest}], differs by {distance:.3g} in an entry"

    def __repr__(self) -> str:
        return f"FiniteClass({len(self.candidates)} candidates)"


ModelClass = ParametricClass | FiniteClass
