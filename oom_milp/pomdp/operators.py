"""The observable operators of a model whose emissions have full rank and do not depend on the action.

P(o_0..o_h | a_0..a_{h-1}) is entry o_h of B[h-1, a_{h-1}, o_{h-1}] ... B[0, a_0, o_0] b_0.
"""

from __future__ import annotations

import numpy as np

from oom_milp.pomdp.model import POMDP
from oom_milp.rational import inverse


def least_singular_values(emission: np.ndarray) -> np.ndarray:
    """sigma_min[...] of emission[..., s, o]; 0 with more states than observations."""
    *outer, S, O = emission.shape
    return np.zeros(outer) if S > O else np.linalg.svd(emission, compute_uv=False)[..., -1]


def smallest_singular_values(model: POMDP) -> np.ndarray:
    """sigma_min of each step's emission, over previous actions too."""
    return least_singular_values(model.emission).min(1)


def first_law(model: POMDP) -> np.ndarray:
    """b_0[o], the law of the first observation."""
    return model.initial @ model.emission[0, 0]


def operators(model: POMDP) -> np.ndarray:
    """B[h, a, o], each an O x O matrix that acts on columns."""
    emission = model.emission[:, 0]
    now, after = emission[:-1], emission[1:]
    if emission.dtype == object:
        pseudoinverse = np.array([inverse(table @ table.T) @ table for table in now]).reshape(now.shape)
    else:
        pseudoinverse = np.linalg.pinv(now.swapaxes(1, 2))
    ahead = (model.transition @ after[:, None]).swapaxes(2, 3)  # [h, a, next o, s]
    split = now.swapaxes(1, 2)[..., None] * pseudoinverse[:, None]  # [h, o, s, j]
    return ahead[:, :, None] @ split[:, None]
