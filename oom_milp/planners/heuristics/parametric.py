"""Search over a parametric class. The set is not convex, so every answer is a local one."""

from __future__ import annotations

import contextlib
from weakref import WeakKeyDictionary

import numpy as np

from oom_milp.planners.heuristics.descent import descend
from oom_milp.planners.heuristics.polytope import Polytope
from oom_milp.planners.heuristics.search import TIE, OutOfTime, Search
from oom_milp.planners.heuristics.stack import TINY, Prefixes, Stack
from oom_milp.planners.heuristics.tree import optimal_values, policy_values
from oom_milp.planners.protocol import Request
from oom_milp.pomdp import POMDP, Policy, optimal_policy
from oom_milp.sets import MomentSet, ParametricClass, Problem

ROUNDING = 1e-10  # a member's margins may be this far below 0, since some sets have no interior
CLEARANCE = 1e-9  # local search aims this far inside the data's constraints
NUDGE = 1e-4  # toward the centre, where no history is impossible without need
FIRST_STEP = 0.1  # SLSQP's first step is the objective's gradient, so a smaller objective keeps the search local
DRAWS_PER_START = 16
CORNERS = 0.1  # the shape of a beta law that puts most of its weight near 0 and 1
FIT_STARTS = 3
WALKERS = 50
STEPS_BETWEEN_SAMPLES = 4
GRID_LEVELS = 12
MOST_TICKS = 33  # of one parameter in one level

_POLYTOPES: WeakKeyDictionary[ParametricClass, Polytope] = WeakKeyDictionary()


class ParametricSearch(Search):
    def __init__(self, problem: Problem, request: Request, models: ParametricClass) -> None:
        super().__init__(problem, request)
        if models not in _POLYTOPES:
            _POLYTOPES[models] = Polytope(models)
        self.polytope, data, (S, A, O, H) = _POLYTOPES[models], problem.confidence, problem.sizes
        # In `measure`, the margins before `self.prior` are those of sigma_min, which hold before any data.
        if isinstance(data, MomentSet):
            self.prior, self.cost, self.unit = 1 + H, H * A * A * O**3, 1.0
        else:
            self.prior, self.cost = 1, S * A * (len(data.counts) + H * (S + O))
            self.prefixes = Prefixes.of(data.observations, data.actions, problem.sizes)
            self.unit = np.sqrt(1 + data.episodes)  # about the log-likelihood's slope at the set's edge

    def _measure(self, stack: Stack) -> np.ndarray:
        data = self.problem.confidence
        if isinstance(data, MomentSet):
            return np.column_stack(stack.against_moments(data))
        chances = stack.chances(self.prefixes)
        logs = np.log(np.where(chances.real > TINY, chances, TINY)) @ data.counts
        return np.column_stack([-logs / max(data.episodes, 1), logs - data.threshold])

    def measure(self, points: np.ndarray) -> np.ndarray:
        """For each point, its misfit and then its margins."""
        return self.in_batches(lambda batch: self._measure(self.polytope.stack(batch)), points, self.cost)

    def excess(self, points: np.ndarray) -> np.ndarray:
        """How far each point is outside the set: 0 for a member, and inf outside the class."""
        excess, held = np.full(len(points), np.inf), self.polytope.holds(points)
        if held.any():
            excess[held] = np.maximum(-self.measure(points[held])[:, 1:].min(1) - ROUNDING, 0)
        return excess

    def model(self, point: np.ndarray) -> POMDP:
        return self.polytope.stack(point[None]).model(0, self.problem.reward, self.problem.names)

    def locate(self, model: POMDP) -> np.ndarray:
        return self.polytope.locate(model)

    def confirms(self, point: np.ndarray) -> bool:
        return self.problem.contains(self.model(point))

    def optimal_values(self, points: np.ndarray) -> np.ndarray:
        reward = self.problem.reward
        return self.in_batches(lambda batch: optimal_values(self.polytope.stack(batch), reward), points, self.tree_cost)

    def policy(self, point: np.ndarray) -> Policy:
        return optimal_policy(self.model(point))

    def _nudged(self, point: np.ndarray) -> np.ndarray:
        return point + NUDGE * (self.polytope.centre - point)

    def _badness(self, points: np.ndarray) -> np.ndarray:
        """The misfit, except that any point that breaks what was known before the data is worse than all others."""
        found = self.measure(points)
        broken = np.maximum(-found[:, 1 : self.prior].min(1, initial=0) - ROUNDING, 0)
        return np.where(self.polytope.holds(points), np.where(broken > 0, 1e9 * (1 + broken), found[:, 0]), np.inf)

    def fit(self) -> np.ndarray:
        found = [self.polytope.centre]

        def measure(points: np.ndarray) -> np.ndarray:
            found.append(points[0].real)
            self.check_time()
            return self.measure(points)[:, : self.prior] + ROUNDING / 100

        ends = [self.polytope.centre]
        with contextlib.suppress(OutOfTime):
            drawn = self.polytope.draw(self.rng, FIT_STARTS * DRAWS_PER_START)
            starts = list(drawn[np.argsort(self._badness(drawn), kind="stable")[:FIT_STARTS]])
            if self.request.start is not None:
                starts = [self._nudged(self.locate(self.request.start)), starts[0]]
            if self._badness(self.polytope.centre[None])[0] < 1e9:
                starts.insert(0, self.polytope.centre)
            for start in starts:
                ends.append(descend(self.polytope, measure, start, TIE / 10, self.cost))
        ends.append(found[-1])
        badness = np.concatenate([self._badness(end[None]) for end in ends])
        best = ends[np.flatnonzero(badness <= badness.min() + TIE)[0]]
        with contextlib.suppress(OutOfTime):
            return self._centred(best, badness.min() + 2 * TIE)
        return best

    def _centred(self, point: np.ndarray, worst: float) -> np.ndarray:
        """`point`, with each parameter that the data say nothing about at its centre."""
        centre, alone = self.polytope.centre, np.eye(len(point), dtype=bool)
        if not len(point):
            return point
        idle = self.measure(np.where(alone, centre, point))[:, 0] <= worst
        # All at once, since the entries of one row may not be free to move alone; failing that, one by one.
        for moved in [idle, *alone[idle]]:
            trial = np.where(moved, centre, point)
            if (trial != point).any() and self._badness(trial[None])[0] <= worst:
                point = trial
            self.check_time()
        return point

    def greedy(self) -> tuple[np.ndarray, Policy]:
        point = self.fit()
        return point, self.policy(point)

    def starts(self, count: int) -> np.ndarray:
        """Every other one is near a corner: an average model seldom favours a policy that needs luck at every step."""
        kinds = [self.polytope.draw(self.rng, count * DRAWS_PER_START, shape) for shape in (CORNERS, 1.0)]
        drawn = self._nudged(np.stack(kinds, 1).reshape(2 * count * DRAWS_PER_START, self.polytope.dimension))
        if self.prior > 1:
            conditioning = self.measure(drawn)[:, 1 : self.prior].min(1, initial=0)
            drawn = drawn[np.argsort(-conditioning, kind="stable")]
        return drawn[:count]

    def model_step(self, point: np.ndarray) -> np.ndarray | None:
        return self._enter(point, self.policy(self._nudged(point)))

    def _enter(self, point: np.ndarray, policy: Policy | None) -> np.ndarray | None:
        """A member near `point`, at a local maximum of the policy's value if there is a policy."""
        reward, scale = self.problem.reward, (self.problem.reward.step_range() or 1.0) / FIRST_STEP

        def measure(batch: np.ndarray) -> np.ndarray:
            stack = self.polytope.stack(batch)
            found = self._measure(stack)
            found[:, 0] = 0 if policy is None else -policy_values(stack, reward, policy) / scale
            found[:, 1 : self.prior] += ROUNDING / 100
            found[:, self.prior :] = found[:, self.prior :] / self.unit - CLEARANCE
            return found

        def timed(points: np.ndarray) -> np.ndarray:
            self.check_time()
            return self.in_batches(measure, points, self.cost + self.policy_cost)

        end = descend(self.polytope, timed, point, ROUNDING / 2, self.cost + self.policy_cost)
        # An end just outside the set is drawn back toward a known member.
        anchor = point if self.best is None else self.best
        trials = end + np.append(0, np.logspace(-9, 0, 19))[:, None] * (anchor - end)
        return next(iter(trials[self.excess(trials) == 0]), None)

    def _some_member(self) -> np.ndarray | None:
        point = self.fit()
        return point if self.excess(point[None])[0] == 0 else self._enter(point, None)

    def sample(self, count: int) -> None:
        """Uniform draws seldom hit a narrow set, so a crowd walks about inside it, by differential evolution."""
        drawn = self.polytope.draw(self.rng, count)
        members = drawn[self.excess(drawn) == 0]
        self.offer(members)
        walkers, spread = members[:WALKERS], 0.1
        if len(walkers) < WALKERS and (inside := self._some_member()) is not None:
            walkers = np.vstack([walkers, np.tile(inside, (WALKERS - len(walkers), 1))])
            self.offer(inside[None])
        for _ in range(-(-(count - len(members)) // WALKERS) if len(walkers) else 0):
            for _ in range(STEPS_BETWEEN_SAMPLES):
                self.check_time()
                apart = self.rng.permutation(walkers) - self.rng.permutation(walkers)
                noise = self.rng.normal(size=walkers.shape) * 10 ** self.rng.uniform(-2, 0, (WALKERS, 1))
                trials = walkers + apart * self.rng.random((WALKERS, 1)) + spread * noise
                trials = 1 - abs(1 - abs(trials))  # reflected in the cube's faces
                accepted = self.excess(trials) == 0
                walkers = np.where(accepted[:, None], trials, walkers)
                spread = min(spread * np.exp(4 * (accepted.mean() - 0.25)), 1)
            self.offer(walkers)

    def grid(self, count: int) -> None:
        """A fixed grid would miss a narrow set, so it is laid again, half as wide, round the best point so far."""
        dimension = self.polytope.dimension
        ticks = int(np.clip((count // GRID_LEVELS) ** (1 / max(dimension, 1)) + 1e-9, 3, MOST_TICKS))
        focus, width = np.full(dimension, 0.5), 1.0
        for _ in range(GRID_LEVELS):
            self.check_time()
            if ticks**dimension <= count // GRID_LEVELS:
                nodes = np.indices((ticks,) * dimension).reshape(dimension, ticks**dimension).T
            else:
                nodes = self.rng.integers(ticks, size=(max(count // GRID_LEVELS, 1), dimension))
            points = (focus - width / 2).clip(0, 1 - width) + width * nodes / (ticks - 1)
            self.offer(points[self.excess(points) == 0])
            if self.best is None and width == 1 and (inside := self._some_member()) is not None:
                self.offer(inside[None])
            focus, width = focus if self.best is None else self.best, width / 2
