"""What a learner of a `.pomdp` file is told."""

from __future__ import annotations

import logging
from collections.abc import Collection
from typing import Any

import numpy as np

from oom_milp.errors import InputError
from oom_milp.files.cassandra.model import CassandraModel
from oom_milp.learning.instance import Instance
from oom_milp.sets import ParametricClass

KNOWABLE = {"zeros": "zeros", "initial": "start belief", "transition": "transitions", "emission": "observations"}
log = logging.getLogger(__name__)


def instance_of(file: CassandraModel, horizon: int | None, known: str | Collection[str] | None = None) -> Instance:
    """OOM-UCB as published, if its assumptions hold and nothing is known; else likelihoods, with rewards as data.

    `known` lists any of zeros, initial, transition and emission, or is "nothing". By default the zeros are known
    wherever the likelihood set is needed.
    """
    listed = None if known is None else _listed(known)
    if file.suits_moment_set() and not listed:
        return Instance.of(file.for_learning(horizon))
    model, listed = file.with_rewards_as_data(horizon), ["zeros"] if listed is None else listed
    ignores_action = (file.emission == file.emission[0]).all()
    tables = {"initial": file.start, "transition": file.transition}
    tables["emission"] = file.emission[0] if ignores_action else file.emission
    initial, transition, emission = (_cells(table, name in listed, "zeros" in listed) for name, table in tables.items())
    models = ParametricClass(model.sizes, initial=initial, transition=transition, action_emission=emission)
    log.warning(
        "Known from the file: %s. Unknowns left: %d. The learner sees what each move pays; its policy does not.",
        ", ".join(["reward function", *(KNOWABLE[name] for name in listed)]),
        len(models.parameters),
    )
    return Instance.of(model, models, defaults={"set": "likelihood"})


def _listed(known: str | Collection[str]) -> list[str]:
    words = known.lower().replace(",", " ").split() if isinstance(known, str) else list(known)
    if words == ["nothing"]:
        return []
    if not set(words) <= KNOWABLE.keys():
        raise InputError(f"`known` is {known!r}; it must list any of {', '.join(KNOWABLE)}, or be nothing")
    return [name for name in KNOWABLE if name in words]


def _cells(table: np.ndarray, known: bool, zeros_known: bool) -> Any:
    if known:
        return table.tolist()
    cells = np.full(table.shape, {}, object)  # an interval with no ends
    if zeros_known:
        cells[table == 0] = 0
    return cells.tolist()
