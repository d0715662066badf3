"""Radii for the moment set that keep the true model in it at all times with probability 1 - delta.

Counts are pooled over changing policies, so each residual is a martingale, and no sum of independent terms.
If its increments have norm at most c, then with probability 1 - d its norm stays below
c sqrt((k + 1) ln((k + 1) / d^2)) for all k. docs/learning.md has the proof.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from oom_milp.pomdp import Sizes

DELTA = 0.05


class Radii(NamedTuple):
    gamma: float
    beta: float


def proved_radii(sizes: Sizes, alpha: float, iterations: int, delta: float = DELTA) -> Radii:
    """Radii on frequencies. With no data they constrain nothing, and are those of one iteration."""
    S, A, _, H = sizes
    k, martingales = max(iterations, 1), (H - 1) * A * A + 1
    spread = math.sqrt((k + 1) * (math.log(k + 1) + 2 * (math.log(martingales) - math.log(delta)))) / k
    return Radii((1 + math.sqrt(S) / alpha) * spread, math.sqrt(2) * spread)
