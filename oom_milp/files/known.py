"""Reads a model in order to solve it: in the file's own meaning, with nothing recast for a learner."""

from __future__ import annotations

from pathlib import Path

from oom_milp.files import cassandra
from oom_milp.files.models import read_model
from oom_milp.pomdp import POMDP


def read_known_model(source: str | Path, horizon: int | None = None, discount: float | None = None) -> POMDP:
    """A model to solve, in the file's own meaning.

    Args:
        source, horizon, discount: as for `read_model`.

    Returns:
        The POMDP, with the discount in its rewards.

    Example:
        >>> read_known_model("tiger", horizon=10)
        POMDP(2 states, 3 actions, 2 observations, horizon 10)
    """
    if cassandra.is_cassandra(source):
        return cassandra.read(source).discounted(discount).pomdp(horizon)
    return read_model(source, horizon, discount).model
