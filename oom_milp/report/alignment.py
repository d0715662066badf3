"""Hidden states have no names that data could show, so two models are compared only after their states are matched."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from oom_milp.pomdp import POMDP
from oom_milp.sets import ModelClass
from oom_milp.sets.classes import flat


def relabelled(model: POMDP, orders: np.ndarray) -> POMDP:
    """The same law of observations, where state s of step h is the old orders[h, s]."""
    transition = np.take_along_axis(model.transition, orders[:-1, None, :, None], 2)
    transition = np.take_along_axis(transition, orders[1:, None, None, :], 3)
    emission = np.take_along_axis(model.emission, orders[:, None, :, None], 2)
    return replace(model, initial=model.initial[orders[0]], transition=transition, emission=emission)


def aligned(model: POMDP, reference: POMDP, models: ModelClass) -> POMDP:
    """`model`, with its states matched to those of `reference` by what they emit.

    It stays as it is if the class or the reward tells the states apart, or if matching brings it no nearer.
    """
    apart = ((reference.emission[:, :, :, None] - model.emission[:, :, None]) ** 2).sum((1, 4))  # [h, s, old s]
    costs = np.broadcast_to(apart.sum(0), apart.shape) if models.stationary else apart
    orders = np.array([linear_sum_assignment(cost)[1] for cost in costs])
    twin, pay = relabelled(model, orders), model.reward.state
    same_pay = pay is None or (np.take_along_axis(pay, orders[:, :, None], 1) == pay).all()
    nearer = np.linalg.norm(flat(twin) - flat(reference)) < np.linalg.norm(flat(model) - flat(reference))
    return twin if nearer and same_pay and models.fault(twin) is None else model
