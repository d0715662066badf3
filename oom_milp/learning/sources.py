"""Where episodes come from: a true model, or a function that plays one episode.

An episode player is `play(agent, rng) -> (observations, actions)`. At each of the H steps it shows the observations so
far to `agent`, a function such as a `Policy`, and takes the action that comes back. It returns H observations, and
H - 1 or H actions, as indices. It draws its randomness from `rng`, so that a seed fixes the run.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

Agent = Callable[[Sequence[int]], int]
Player = Callable[[Agent, np.random.Generator], tuple[Sequence[int], Sequence[int]]]
