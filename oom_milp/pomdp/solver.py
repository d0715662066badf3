"""The optimal policy of a known model, at long horizons. It needs neither of OOM-UCB's assumptions.

Two exact methods work toward each other, and whichever has the cheaper next step takes it. The tree of beliefs grows
from the first step, merging equal beliefs and dropping actions whose upper bound is below another's lower bound.
Alpha-vectors grow from the last step. The value is exact but for rounding and `envelope.TOLERANCE` at each pruning,
which is relative to the values of a model whose rewards are centred.
"""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp.backups import Outlook, Plans, upper_bounds
from oom_milp.pomdp.beliefs import MOST_BELIEF_ENTRIES, Frontier, Layer, action_values, expand, move, observe
from oom_milp.pomdp.centring import search_centred
from oom_milp.pomdp.deadline import TIME_LIMIT, Deadline, OutOfReach
from oom_milp.pomdp.envelope import BATCH_ENTRIES, Work
from oom_milp.pomdp.graph import PolicyGraph
from oom_milp.pomdp.model import POMDP
from oom_milp.pomdp.value import optimal_policy, optimal_value
from oom_milp.threads import one_blas_thread

BOUND_ABOVE = 500  # beliefs; a smaller frontier is quicker to expand than to bound
QUICKEST_BACKUP = 2e-3
FINISHING = 2e-4  # seconds for each step, to merge and score the policy
SAMPLES = 100  # beliefs at which each step's lower bound is made tight
RUINOUS = 100  # the paths to those beliefs avoid actions that lose this many times the value
LONGEST_TRIALS = 5.0  # seconds spent, after a refusal, on finding a horizon to advise
GRACE = 0.3  # seconds past the time limit that those trials may take


@dataclass(frozen=True)
class Solution:
    """The optimum of a known model.

    Attributes:
        value: the most that any policy earns.
        policy: one that earns it. Call it with the observations so far.
    """

    value: float
    policy: PolicyGraph


@one_blas_thread
def solve(model: POMDP, time_limit: float = TIME_LIMIT) -> Solution:
    """The optimal value and policy of a known model.

    Args:
        model: of any shape, and at long horizons too.
        time_limit: in seconds. If that or the memory will not do, an InputError names a horizon that was solved.

    Returns:
        The value, and the policy as a graph.

    Example:
        >>> round(solve(read_known_model("tiger", horizon=3)).value, 6)
        2.72
    """
    if not isinstance(model, POMDP):
        raise InputError(f"solve takes a POMDP, not {type(model).__name__}; read_known_model(name) gives one")
    model = model.with_mean_rewards()
    deadline = Deadline(time_limit, f"an exact answer at horizon {model.sizes.horizon}")
    if model.reward.trajectory is not None:  # no two histories are alike, so there is only the plain tree
        return Solution(float(optimal_value(model)), PolicyGraph.of(optimal_policy(model), model))
    try:
        return _solve(model, deadline)
    except OutOfReach as refusal:  # keep only the words, so that the search's memory is freed
        reason = str(refusal)
    if horizon := _horizon_in_reach(model, min(time_limit, LONGEST_TRIALS, max(deadline.left(), 0) + GRACE)):
        reason += f"; try `horizon={horizon}`, which solves within the limit"
    raise OutOfReach(reason)


def _solve(model: POMDP, deadline: Deadline) -> Solution:
    policy = search_centred(model, lambda centred: _Search(centred, deadline).run())
    return Solution(policy.value(model), policy)


def _horizon_in_reach(model: POMDP, seconds: float) -> int:
    """The longest horizon that trials solve in `seconds`, or 0. Each has half the time left, which leaves a margin."""
    end, solved, failed = time.monotonic() + seconds, 0, model.sizes.horizon
    while failed > 1.2 * solved + 1 and (left := end - time.monotonic()) > seconds / 20:
        horizon = min(max(1, 4 * solved), (solved + failed) // 2)
        try:
            _solve(_first_steps(model, horizon), Deadline(left / 2, "a trial"))
            solved = horizon
        except OutOfReach:
            failed = horizon
    return solved


def _first_steps(model: POMDP, horizon: int) -> POMDP:
    state = None if model.reward.state is None else model.reward.state[:horizon]
    reward = replace(model.reward, step=model.reward.step[:horizon], state=state)
    return replace(model, transition=model.transition[: horizon - 1], emission=model.emission[:horizon], reward=reward)


class _Search:
    def __init__(self, model: POMDP, deadline: Deadline) -> None:
        self.model, self.deadline = model, deadline
        self.layers: list[Layer] = []
        self.frontier = Frontier.first(model)  # at step len(layers)
        self.plans: dict[int, Plans] = {}  # from step `back` on
        self.back = model.sizes.horizon
        self.bounds: dict[int, tuple[Plans, Plans]] = {}
        self.bounded_at = BOUND_ABOVE / 2  # the size of the frontier when the bounds were last made
        self.stored = 0

    def run(self) -> PolicyGraph:
        backups, pace = self._backups(), QUICKEST_BACKUP
        while (gap := self.back - len(self.layers) - 1) > 0:
            cost = self._expansion_cost()
            if cost == pace == math.inf:
                raise self._out_of_memory()
            self.deadline.require(min(cost, pace) * (gap - 1) / 2)  # steps seldom get cheaper
            if cost <= pace:
                self.deadline.require(cost)
                self._expand()
            else:
                pace = max(next(backups), QUICKEST_BACKUP)
        return self._meet()

    def _out_of_memory(self) -> OutOfReach:
        vectors = len(self.plans[self.back].actions) if self.plans else 0
        return OutOfReach(
            f"{self.deadline.task} needs too much memory: the search reached {len(self.frontier.beliefs):,} beliefs "
            f"at step {len(self.layers) + 1} and {vectors:,} alpha-vectors for the last {len(self.plans)} steps"
        )

    def _backups(self) -> Iterator[Work]:
        """Extends `plans` backward. After each piece of work, yields the least that a backup now takes."""
        possible = [self.model.initial > 0]
        for table in self.model.transition:
            self.deadline.require()
            possible.append(table[:, possible[-1]].any((0, 1)))
        last = 0.0
        while True:
            backup = Outlook(self.model, self.back - 1, self.plans.get(self.back)).exact(possible[self.back - 1])
            spent = 0.0
            try:
                while True:
                    spent += next(backup)
                    yield max(last, spent)
            except StopIteration as finished:
                self.back, last = self.back - 1, spent
                self.plans[self.back] = finished.value
                yield last

    def _expansion_cost(self) -> Work:
        """Of one more layer, and of meeting the plans from there; infinite if it would not fit in memory."""
        S, A, O, _ = self.model.sizes
        branches = len(self.frontier.beliefs) * O * A
        if max(branches * S, self.stored + branches) > MOST_BELIEF_ENTRIES:
            return math.inf
        return 3e-4 + branches * (2e-7 + S * 3e-8 + O * A * 1e-8)

    def _expand(self) -> None:
        h, count, wanted = len(self.layers), len(self.frontier.beliefs), None
        if count > 2 * self.bounded_at:
            self._bound()
        if self.bounds:
            joint = observe(self.model, h, *self.frontier[:2])
            parts = np.array_split(joint, 1 + joint[..., 0].size * SAMPLES // BATCH_ENTRIES)
            wanted = np.concatenate([self._promising(h, part) for part in parts])
        layer, self.frontier = expand(self.model, h, self.frontier, wanted)
        self.layers.append(layer)
        self.stored += layer.earned.size

    def _promising(self, h: int, joint: np.ndarray) -> np.ndarray:
        """[n, o, a]: the actions that the bounds do not rule out at joint[n, o, s]."""
        self.deadline.require()
        lower, upper = (bound.worth(self.model, h, joint) for bound in self.bounds[h])
        lower = lower.max(2, keepdims=True)
        return upper >= np.minimum(lower - 1e-12 * abs(lower), upper.max(2, keepdims=True))

    def _bound(self) -> None:
        """Bounds for the steps between the two sides. The lower ones are tight along random paths."""
        model, first, random = self.model, len(self.layers), np.random.default_rng(0)
        self.bounded_at = len(self.frontier.beliefs)
        chosen = random.integers(len(self.frontier.beliefs), size=SAMPLES)
        states, actions = self.frontier.beliefs[chosen], self.frontier.previous[chosen]
        lower, paths = self.plans.get(self.back), {}
        uppers = upper_bounds(model, first, self.back, lower, self.deadline)
        for h in range(first, self.back):
            self.deadline.require()
            joint = observe(model, h, states, actions)
            seen = (joint.sum(2) / random.exponential(size=joint.shape[:2])).argmax(1)  # a draw from each row
            states = joint[np.arange(SAMPLES), seen]
            paths[h] = (states := states / states.sum(1, keepdims=True), seen)
            if h + 1 < self.back:
                worth = uppers[h].worth(model, h, joint)[np.arange(SAMPLES), seen]
                best = worth.max(1, keepdims=True)
                actions = np.where(best - worth <= RUINOUS * abs(best), random.random(worth.shape), -1).argmax(1)
                states = move(model, h, states, actions)
        for h, upper in uppers.items():
            self.deadline.require()
            lower = Outlook(model, h, lower).lower(*paths[h])
            self.bounds[h] = lower, upper

    def _meet(self) -> PolicyGraph:
        """Join the two sides by looking one step ahead from each belief of the frontier."""
        model, (S, A, O, H), middle = self.model, self.model.sizes, len(self.layers)
        outlook, (beliefs, previous, _) = Outlook(model, middle, self.plans.get(self.back)), self.frontier
        if len(beliefs) * O * A > 2 * MOST_BELIEF_ENTRIES:
            raise self._out_of_memory()
        last, began = np.zeros((len(beliefs), O, A)), time.monotonic()
        size = max(1, 4 * BATCH_ENTRIES // (O * (outlook.ahead.size // S + S)))
        for start in range(0, len(beliefs), size):
            self.deadline.require()
            if start >= 20 * size:
                self.deadline.require((time.monotonic() - began) * (len(beliefs) / start - 1) / 2)
            joint = observe(model, middle, beliefs[start : start + size], previous[start : start + size])
            rows, seen = np.nonzero(joint.any(2))
            last[start + rows, seen] = outlook.action_values(joint[rows, seen], seen)
        values = action_values(self.layers, last)

        def rule(h: int, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            self.deadline.require(H * FINISHING)
            if h > middle:
                return self.plans[h].actions[nodes], self.plans[h].after[nodes]
            rows, seen = np.divmod(nodes, O)
            actions = values[h][rows, seen].argmax(1)
            if h < middle:
                return actions, self.layers[h].successor[rows, seen, actions][:, None] * O + np.arange(O)
            return actions, outlook.best_after(beliefs[rows] * model.emission[h, previous[rows], :, seen], actions)

        return PolicyGraph.unfold(rule, O, H, model)
