"""Recasts a finite-horizon POMDP in the terms of a `.pomdp` file, so that every policy keeps its value.

The format has no steps, no observation before the first action, and no reward on the last observation with the next
action. Where a model needs them, the state carries the step and the observation, and one idle action comes first.
"""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np

from oom_milp.errors import InputError
from oom_milp.files.cassandra.model import CassandraModel
from oom_milp.pomdp import POMDP, Sizes

log = logging.getLogger(__name__)


def encode(model: POMDP) -> tuple[CassandraModel, int]:
    """The file's content, and the number of actions at which it has the model's value."""
    (S, A, O, H), model = model.sizes, model.with_mean_rewards()
    if model.reward.trajectory is not None:
        raise InputError("trajectory_reward cannot be written as .pomdp, whose rewards add up step by step")
    keeps_observation = bool(np.ptp(model.reward.step, axis=1).any())
    idles = keeps_observation or bool(np.ptp(model.emission[0, 0, model.initial > 0], axis=0).any())
    tables = (model.transition, model.emission[0 if idles else min(1, H - 1) :], model.reward.step, model.reward.state)
    keeps_step = any(table is not None and (table != table[:1]).any() for table in tables)
    steps, memory = H if keeps_step else 1, O if keeps_observation else 1
    size = steps * S * memory
    Sizes(size + idles, A, O, 1).checked()

    # A state is (step, s, observation). After the last step nothing matters, so there it stays put.
    shown = model.emission if keeps_step else model.emission[-1:]
    stored = shown if keeps_observation else np.ones((steps, A, S, 1))
    blocks = np.zeros((A, steps, S, memory, steps, S, memory))
    for h in range(steps):
        after = min(h + 1, steps - 1)
        move = model.transition[h] if h < H - 1 else np.broadcast_to(np.eye(S), (A, S, S))
        blocks[:, h, :, :, after] = move[:, :, None, :, None] * stored[after][:, None, None]
    transition = blocks.reshape(A, size, size)
    emission = np.tile(np.eye(O), (A, steps * S, 1)) if keeps_observation else shown.swapaxes(0, 1).reshape(A, size, O)
    reward = np.zeros((steps, S, memory, A)) + model.reward.step[:steps, None, :memory]
    if model.reward.state is not None:
        reward += model.reward.state[:steps, :, None]
    payoff = reward.reshape(size, A).T
    start = np.pad((model.initial[:, None] * stored[0, 0]).ravel(), (0, size - S * memory))

    labels, carried = [_name(model, "states", s) for s in range(S)], []
    if keeps_step:
        labels = [f"step{h}-{label}" for h in range(H) for label in labels]
        carried.append("the step")
    if keeps_observation:
        labels = [f"{label}-{_name(model, 'observations', o)}" for label in labels for o in range(O)]
        carried.append("the last observation")
    if carried:
        log.warning("Each state of the file also holds %s.", " and ".join(carried))
    if idles:
        log.warning("A first action that does nothing brings the first observation, so the horizon is %d.", H + 1)
        transition = np.pad(transition, ((0, 0), (0, 1), (0, 1)))
        transition[:, -1, :-1] = start
        emission = np.concatenate([emission, np.full((A, 1, O), 1 / O)], axis=1)
        payoff, start, labels = (
            np.pad(payoff, ((0, 0), (0, 1))),
            np.eye(1, size + 1, size)[0],
            [*labels, "before-start"],
        )
    names = replace(model.names, states=tuple(labels) if len(set(labels)) == len(labels) else ())
    return CassandraModel(start, transition, emission, payoff[:, :, None, None], names=names), H + idles


def _name(model: POMDP, kind: str, index: int) -> str:
    return model.names.label(kind, index) if getattr(model.names, kind) else f"{kind[0]}{index}"
