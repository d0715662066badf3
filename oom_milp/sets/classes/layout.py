"""A model's probabilities as one vector, and back."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from oom_milp.pomdp import POMDP, Sizes
from oom_milp.pomdp.checks import ROW_TOLERANCE

ENTRY_TOLERANCE = 10 * ROW_TOLERANCE  # a model this near to one of the class counts as that model


class Tables(NamedTuple):
    """Something for each entry of a model's tables."""

    initial: np.ndarray  # [..., s]
    transition: np.ndarray  # [..., h, a, s, s']
    emission: np.ndarray  # [..., h, previous a, s, o]


def flat(model: POMDP | Tables) -> np.ndarray:
    return np.concatenate([model.initial, model.transition.ravel(), model.emission.ravel()])


def unflatten(vectors: np.ndarray, sizes: Sizes) -> Tables:
    """The inverse of `flat`, along the last axis."""
    S, A, O, H = sizes
    outer, middle = vectors.shape[:-1], S + (H - 1) * A * S * S
    transition, emission = vectors[..., S:middle], vectors[..., middle:]
    return Tables(vectors[..., :S], transition.reshape(*outer, H - 1, A, S, S), emission.reshape(*outer, H, A, S, O))
