"""OOM-UCB: plan optimistically, play the plan's policy with probes, narrow the confidence set, and repeat.

A round lasts as many iterations as were already played with the same probes, and at least one. The visits to any state
then at most double within a round, so planning once a round costs only a constant factor in the regret.
Each round depends only on the seed and on the rounds before it, so a run that resumes gives the same result.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from oom_milp.errors import InputError
from oom_milp.learning.collectors import collector_for
from oom_milp.learning.instance import Instance
from oom_milp.learning.records import Round, Run, Stream
from oom_milp.learning.settings import Settings
from oom_milp.learning.sources import ExactLaw, OneByOne, Source
from oom_milp.learning.task import Task
from oom_milp.planners.protocol import Progress, Status
from oom_milp.planners.registry import planner_named
from oom_milp.pomdp import POMDP, Policy, optimal_value, policy_value
from oom_milp.sets import ConfidenceSet

SMALLEST_GAP = 1e-3  # as a share of one step's range of rewards
MOST_EPISODES = 2**53 - 1  # counts are exact as floats up to here


class Store(Protocol):
    """Where rounds are kept. `oom_milp.files.RunDirectory` is one."""

    def open(self, run: Run, first: ConfidenceSet) -> Sequence[Round]:
        """The rounds that this run, which has none yet and starts from the set `first`, finished earlier."""

    def add(self, finished: Round) -> None: ...

    def certificate(self, index: int) -> Path | None: ...


class Learner:
    """A run in progress. Building one checks the input; iterating over it plays the rounds that remain."""

    def __init__(self, subject: Task | Instance | POMDP, store: Store | None = None, **settings: Any) -> None:
        """`settings` are the fields of `Settings`. They override an instance's own defaults."""
        self.settings = Settings(**{**(subject.defaults if isinstance(subject, Instance) else {}), **settings})
        self.task = task = Task.of(subject)
        self._collector = collector_for(task, self.settings)
        self._first = task.problem(self._collector.first()).confidence
        self._source, self._planner = _source_for(task, self.settings), planner_named(self.settings.planner)
        if self.settings.iterations * len(self._collector.probes) > MOST_EPISODES:
            raise InputError(f"iterations is {self.settings.iterations:g}, which makes more than 2^53 episodes")
        if self.settings.planner in ("exact", "milp"):
            from oom_milp.formulation import build_program  # the other planners need no Pyomo

            build_program(task.problem(self._first))  # refuses too large a step before any work; round 0 reuses it
        if self.settings.check_truth:
            task.require_learnable_truth()
        truth = task.truth
        self._truth_in_class = truth is not None and (self.settings.check_truth or not task.models.fault(truth))
        self._optimum = None if truth is None else float(optimal_value(truth))
        self._true_value = cache(lambda policy: None if truth is None else float(policy_value(truth, policy)))
        self._store, self._played = store, Counter[bytes]()
        self.rounds: list[Round] = []
        self.on_progress: Callable[[Progress], None] | None = None
        for finished in store.open(self.run, self._first) if store else ():
            self._record(finished)

    @property
    def run(self) -> Run:
        """The rounds so far."""
        return Run(self.task, self.settings, tuple(self.rounds), self._optimum)

    def __iter__(self) -> Iterator[Round]:
        while self._iterations() < self.settings.iterations and (not self.rounds or self.rounds[-1].iterations):
            finished = self._play_round()
            if self._store:
                self._store.add(finished)
            self._record(finished)
            yield finished

    def _iterations(self) -> int:
        return self.rounds[-1].first_iteration + self.rounds[-1].iterations - 1 if self.rounds else 0

    def _record(self, finished: Round) -> None:
        self.rounds.append(finished)
        self._played[finished.policy.key(self._collector.steps)] += finished.iterations

    def _play_round(self) -> Round:
        task, settings, collector = self.task, self.settings, self._collector
        index, done = len(self.rounds), self._iterations()
        before = self.rounds[-1].after if self.rounds else self._first
        problem, gap = task.problem(before), settings.gap
        if gap is None:
            gap = max(SMALLEST_GAP, collector.width(before)) * task.reward.step_range()
        request = settings.request(
            gap=gap,
            seed=int(Stream.PLANNER.rng(settings.seed, index).integers(2**31)),
            start=_warm_start(self.rounds[-1].plan.model) if self.rounds else None,
            certificate=self._store.certificate(index) if self._store else None,
            on_progress=self.on_progress,
        )
        plan = self._planner(problem, request)
        if plan.status == Status.INTERRUPTED:
            raise KeyboardInterrupt
        policy = plan.policy or (self.rounds[-1].policy if self.rounds else Policy.of(task.sizes, lambda seen: 0))
        length, after = 0, before
        if plan.status != Status.EMPTY_SET:
            length = 1 if settings.replan else max(self._played[policy.key(collector.steps)], 1)
            length, rng = min(length, settings.iterations - done), Stream.DATA.rng(settings.seed, index)
            after = collector.after(before, self._source, policy, length, rng, _warm_start(plan.model))
        scores = self._optimum, self._true_value(policy), self._holds_truth(before)
        return Round(index, done + 1, length, done * len(collector.probes), gap, problem, plan, policy, after, *scores)

    def _holds_truth(self, confidence: ConfidenceSet) -> bool | None:
        if self.task.truth is None:
            return None
        return self._truth_in_class and bool(confidence.margins(self.task.truth).min() >= -confidence.tolerance)


def _source_for(task: Task, settings: Settings) -> Source:
    if task.player is not None:
        return OneByOne(task.sizes, task.player)
    if task.truth is None:
        raise InputError("the task has no true model and no player, so no episode can be played")
    return OneByOne(task.sizes, task.truth) if settings.by_episode else ExactLaw(task.truth)


def _warm_start(model: POMDP | None) -> POMDP | None:
    """`model` as a stored run gives it back. Its layout in memory could otherwise change how sums round."""
    if model is None:
        return None
    tables = {name: np.array(getattr(model, name), float, order="C") for name in ("initial", "transition", "emission")}
    return replace(model, **{name: np.maximum(table, 0) for name, table in tables.items()})  # type: ignore[arg-type]


def learn(
    subject: Task | Instance | POMDP,
    *,
    store: Store | None = None,
    on_round: Callable[[Round], None] | None = None,
    **settings: Any,
) -> Run:
    """Run the loop to its end. `settings` are the fields of `Settings`, such as `iterations` and `planner`."""
    learner = Learner(subject, store, **settings)
    for finished in learner:
        if on_round:
            on_round(finished)
    return learner.run
