"""Problems from episodes that were played elsewhere."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from oom_milp.errors import InputError
from oom_milp.learning.settings import Settings
from oom_milp.learning.task import Task
from oom_milp.pomdp import Sizes
from oom_milp.sets import LikelihoodSet, Problem
from oom_milp.sets.likelihood.rule import likelihood_set
from oom_milp.sets.moments.counts import ProbeCounts
from oom_milp.sets.moments.rule import moment_set
from oom_milp.threads import one_blas_thread

LoggedProbe = tuple[int | None, Sequence[int], Sequence[int]]  # step, observations, actions


def counts_from_log(sizes: Sizes, log: Iterable[LoggedProbe]) -> ProbeCounts:
    """The moment set's counts, from entries (h, observations, actions).

    The actions at steps h - 1 and h must have been chosen before the episode began. It may stop after observation
    h + 1. An entry whose step is None counts for its first observation alone. Every probe needs equally many episodes,
    so only the first k of each count, where k is what the rarest has. At step 0 there is no previous action, and
    the episodes of each action are dealt out in turn to its A probes.
    """
    _, A, O, H = sizes
    by_probe: dict[int, list[list[int]]] = defaultdict(list)
    dealt = [0] * A
    for index, (h, observations, actions) in enumerate(log):
        if h is not None and h not in range(H - 1):
            raise InputError(f"log[{index}] has step {h!r}; it must be None, or from 0 to {H - 2}")
        last = 0 if h is None else h + 1
        for field, given, length, size in (("observations", observations, last + 1, O), ("actions", actions, last, A)):
            if not length <= len(given) <= H or not all(item in range(size) for item in given):
                raise InputError(f"log[{index}] has {field} {given}; expected {length} to {H} indices below {size}")
        probe = 0
        if h is not None:
            a = int(actions[h])
            probe = 1 + (h * A + (int(actions[h - 1]) if h else dealt[a] % A)) * A + a
            dealt[a] += h == 0
        by_probe[probe].append([*observations, *[0] * (H - len(observations))])
    counts, probes = ProbeCounts.zeros(sizes), range(1 + (H - 1) * A * A)
    if unplayed := [probe for probe in probes if not by_probe[probe]]:
        if unplayed[0] == 0:
            raise InputError("log has no entry with step None, for the first observation")
        h, previous, a = map(int, np.unravel_index(unplayed[0] - 1, (H - 1, A, A)))
        wanted = (
            f"an episode with actions {previous}, {a} at steps {h - 1}, {h}" if h else f"{A} episodes with action {a}"
        )
        raise InputError(f"log needs at least {wanted} for step {h}")
    k = min(map(len, by_probe.values()))
    counts.tally(np.repeat(probes, k), np.concatenate([by_probe[probe][:k] for probe in probes]).astype(int))
    return counts


def moment_problem(task: Task, log: Iterable[LoggedProbe], **settings: Any) -> Problem:
    """The optimistic step after logged probes, as `counts_from_log` reads them. `settings` may choose the radii."""
    return task.problem(moment_set(task.data(counts_from_log(task.sizes, log), Settings(**settings))))


@one_blas_thread
def likelihood_problem(task: Task, observations: Any, actions: Any, rewards: Any = None, **settings: Any) -> Problem:
    """The optimistic step after whole episodes [n][h] of any policies that saw only observations and actions."""
    episodes = LikelihoodSet.of(task.sizes, observations, actions, np.ones(len(observations)), 0, rewards).data
    episodes.require_payable(task.reward, task.sizes.states)
    return task.problem(likelihood_set(task.data(episodes, Settings(set="likelihood", **settings))))
