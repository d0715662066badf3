"""The observable operators of a model whose emissions have full rank and do not depend on the action.

P(o_0..o_h | a_0..a_{h-1}) is entry o_h of B[h-1, a_{h-1}, o_{h-1}] ... B[0, a_0, o_0] b_0.
Each function serves a batch of models too. For complex tables its formula is analytic, so a complex step gives its
derivative.
"""

from __future__ import annotations

import numpy as np

from oom_milp.pomdp.model import POMDP
from oom_milp.rational import inverse

TINY = 1e-40  # keeps a square root differentiable at 0
RIDGE = 1e-14  # keeps the operators of a singular emission finite; they mean nothing


def least_singular_values(emission: np.ndarray) -> np.ndarray:
    """sigma_min[...] of emission[..., s, o]; 0 with more states than observations."""
    *outer, S, O = emission.shape
    if S > O:
        return np.zeros(outer)
    if not np.iscomplexobj(emission):
        return np.linalg.svd(emission, compute_uv=False)[..., -1]
    # The singular vector has no effect on the first derivative, so it may come from the real part.
    vector = np.linalg.eigh(emission.real @ emission.real.swapaxes(-1, -2))[1][..., :1]
    return np.sqrt(((vector * emission).sum(-2) ** 2).sum(-1) + TINY)


def _distinct_emissions(model: POMDP) -> np.ndarray:
    """[..., h, s, o], with one step if all are equal."""
    tables = model.emission[..., 0, :, :]
    return tables[..., :1, :, :] if (tables == tables[..., :1, :, :]).all() else tables


def smallest_singular_values(model: POMDP) -> np.ndarray:
    """[..., h]: sigma_min of each step's emission, over previous actions too."""
    if model.emission_depends_on_action:
        return least_singular_values(model.emission).min(-1)
    return np.broadcast_to(least_singular_values(_distinct_emissions(model)), model.emission.shape[:-3])


def first_law(model: POMDP) -> np.ndarray:
    """b_0[..., o], the law of the first observation."""
    return (model.initial[..., None] * model.emission[..., 0, 0, :, :]).sum(-2)


def pseudoinverses(emission: np.ndarray) -> np.ndarray:
    """[..., s, o] from emission[..., s, o]: row s gives state s's weight in a vector over the observations."""
    if emission.dtype == object:
        tables = emission.reshape(-1, *emission.shape[-2:])
        return np.array([inverse(table @ table.T) @ table for table in tables]).reshape(emission.shape)
    if not np.iscomplexobj(emission):
        return np.linalg.pinv(emission.swapaxes(-1, -2))
    return np.linalg.solve(emission @ emission.swapaxes(-1, -2) + RIDGE * np.eye(emission.shape[-2]), emission)


def operators(model: POMDP) -> np.ndarray:
    """B[..., h, a, o], each an O x O matrix that acts on columns."""
    tables = _distinct_emissions(model)[..., : model.sizes.horizon - 1, :, :]
    split = tables.swapaxes(-1, -2)[..., None] * pseudoinverses(tables)[..., None, :, :]  # [h, o, s, j]
    ahead = (model.transition @ model.emission[..., 1:, :, :, :]).swapaxes(-1, -2)  # [h, a, next o, s]
    return ahead[..., None, :, :] @ split[..., None, :, :, :]
