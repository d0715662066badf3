"""Reads a model in order to solve it: in the file's own meaning, with nothing recast for a learner."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

import numpy as np

from oom_milp.errors import InputError
from oom_milp.files import cassandra
from oom_milp.files.cassandra.model import checked_discount
from oom_milp.files.models import read_model
from oom_milp.pomdp import POMDP, Reward


def read_known_model(source: str | Path, horizon: int | None = None, discount: float | None = None) -> POMDP:
    """From a .pomdp file, or from anything that `read_model` takes. The first step's reward is not discounted."""
    if cassandra.is_cassandra(source):
        return cassandra.read(source).discounted(discount).pomdp(horizon)
    model = read_model(source, horizon).model
    if discount is None or checked_discount(discount) == 1:
        return model
    reward, weights = model.reward, discount ** np.arange(model.sizes.horizon)[:, None, None]
    if reward.trajectory is not None:
        raise InputError("a discount needs rewards that add up step by step, not trajectory_reward")
    return replace(
        model, reward=Reward(weights * reward.step, None if reward.state is None else weights * reward.state)
    )
