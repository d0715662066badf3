"""How each confidence set gathers its data, and how it narrows."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from oom_milp.errors import InputError
from oom_milp.learning.probes import ProbeCounts, exploring_probes, moment_probes
from oom_milp.learning.settings import Settings
from oom_milp.learning.sources import Source
from oom_milp.learning.task import RUN_ANYWAY, Task
from oom_milp.pomdp import POMDP, Policy
from oom_milp.pomdp.operators import smallest_singular_values
from oom_milp.sets import FiniteClass, LikelihoodSet, MomentSet
from oom_milp.sets.moments import OTHER_SET, require_moment_assumptions
from oom_milp.sets.radii import proved_radii


class Collector(Protocol):
    probes: np.ndarray  # the episodes of one iteration
    steps: int  # a round's length depends on this many of its policy's first steps

    def first(self) -> Any:
        """The set before any data."""

    def after(
        self, before: Any, source: Source, policy: Policy, times: int, rng: np.random.Generator, near: POMDP | None
    ) -> Any:
        """The set after `times` more iterations of `policy`. `near` is a model from which to start a fit."""

    def width(self, confidence: Any) -> float:
        """The gap that the set's own uncertainty excuses, as a share of one step's range of rewards."""


class MomentCollector:
    def __init__(self, task: Task, settings: Settings) -> None:
        require_moment_assumptions(task.models, task.reward)
        self.sizes, self.settings, self.alpha = task.sizes, settings, _checked_alpha(task, settings)
        self.probes, self.steps = moment_probes(task.sizes), max(task.sizes.horizon - 3, 0)

    def first(self) -> MomentSet:
        return self.around(ProbeCounts.zeros(self.sizes))

    def after(
        self, before: MomentSet, source: Source, policy: Policy, times: int, rng: np.random.Generator, near: Any
    ) -> MomentSet:
        first, triples = source.probe_counts(policy, times, rng)
        return self.around(ProbeCounts(before.first_counts + first, before.triple_counts + triples))

    def around(self, counts: ProbeCounts) -> MomentSet:
        settings, k = self.settings, int(counts.first.sum())
        radii: Any = proved_radii(self.sizes, self.alpha, k, settings.delta)
        if settings.radii:
            radii = settings.radii(max(k, 1))
        gamma, beta = (
            settings.radius_scale * (radius if constant is None else constant / math.sqrt(max(k, 1)))
            for radius, constant in zip(radii, (settings.gamma, settings.beta), strict=True)
        )
        return MomentSet.of(self.sizes, self.alpha, k, counts.first, counts.triples, gamma, beta)

    def width(self, confidence: MomentSet) -> float:
        return confidence.gamma


def _checked_alpha(task: Task, settings: Settings) -> float:
    if task.truth is None and task.alpha is None:
        raise InputError(f"alpha is missing: the moment set needs a bound on the emission's conditioning; {OTHER_SET}")
    if task.truth is not None:
        least = smallest_singular_values(task.truth)
        found = f"emission at step {least.argmin()} has smallest singular value {least.min().round(12):.6g}"
        if task.alpha is None:
            raise InputError(f"{found}, and the moment set needs it to be at least some alpha > 0; {OTHER_SET}")
        if settings.check_truth and least.min() < task.alpha - MomentSet.tolerance:
            raise InputError(f"{found}, below alpha = {task.alpha:g}; {OTHER_SET}; {RUN_ANYWAY}")
    return float(task.alpha or 0)


class LikelihoodCollector:
    def __init__(self, task: Task, settings: Settings) -> None:
        self.task, self.settings = task, settings
        self.probes, self.steps = exploring_probes(task.sizes, settings.exploration), task.sizes.horizon
        self.allowance = -math.log(settings.delta) * settings.radius_scale**2

    def first(self) -> LikelihoodSet:
        return LikelihoodSet.of(self.task.sizes, [], [], [], -self.allowance)

    def after(
        self,
        before: LikelihoodSet,
        source: Source,
        policy: Policy,
        times: int,
        rng: np.random.Generator,
        near: POMDP | None,
    ) -> LikelihoodSet:
        data = before.plus(source.episodes(policy, self.probes, times, rng), before.threshold)
        return self.around(data, int(rng.integers(2**31)), near)

    def around(self, data: LikelihoodSet, seed: int = 0, near: POMDP | None = None) -> LikelihoodSet:
        """`data`, with the threshold that its episodes call for."""
        from oom_milp.sets import predictors

        models = self.task.models
        evidence = [predictors.dirichlet_evidence(data, models.sizes.observations)]
        if self.settings.predictor == "mixture" and isinstance(models, FiniteClass):
            evidence.append(predictors.candidate_evidence(data, models))
        elif self.settings.predictor == "mixture" and not isinstance(models, FiniteClass):
            from oom_milp.planners.fit import best_fit

            evidence.append(predictors.grid_evidence(data, models, best_fit(self.task.problem(data), seed, near)))
        return replace(data, threshold=predictors.threshold(data, evidence, self.allowance))

    def width(self, confidence: LikelihoodSet) -> float:
        return math.sqrt(-math.log(self.settings.delta) / max(confidence.episodes, 1))


def collector_for(task: Task, settings: Settings) -> Collector:
    return MomentCollector(task, settings) if settings.set == "moments" else LikelihoodCollector(task, settings)
