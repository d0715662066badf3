"""Hidden states have no names that data could show, so two models are compared only after their states are matched."""

from __future__ import annotations

import numpy as np
from scipy.optimize import linear_sum_assignment

from oom_milp.pomdp import POMDP
from oom_milp.sets import ModelClass
from oom_milp.sets.classes import flat


def aligned(model: POMDP, reference: POMDP, models: ModelClass) -> POMDP:
    """`model`, with its states matched to those of `reference` by what they emit.

    It stays as it is if the class or the reward tells the states apart, or if matching brings it no nearer.
    """
    apart = ((reference.emission[:, :, :, None] - model.emission[:, :, None]) ** 2).sum((1, 4))  # [h, s, old s]
    costs = np.broadcast_to(apart.sum(0), apart.shape) if models.stationary else apart
    orders = np.array([linear_sum_assignment(cost)[1] for cost in costs])
    twin, pay = model.relabelled(orders), model.reward.state
    same_pay = pay is None or (np.take_along_axis(pay, orders[:, :, None], 1) == pay).all()
    same_pay = same_pay and model.reward.transition is None
    nearer = np.linalg.norm(flat(twin) - flat(reference)) < np.linalg.norm(flat(model) - flat(reference))
    return twin if nearer and same_pay and models.fault(twin) is None else model
