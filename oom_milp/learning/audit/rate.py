"""The links that turn the moment set's radii into a rate. docs/check-a-guarantee.md derives every constant."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from oom_milp.learning.audit.evidence import Evidence
from oom_milp.learning.audit.optimism import ROUNDING, Claim, ill_conditioned, place
from oom_milp.learning.audit.records import Cause, Link
from oom_milp.pomdp import POMDP
from oom_milp.sets import MomentSet
from oom_milp.sets.radii import proved_radii

TOLERANCE = 1e-9


class Rate:
    """The constants of one run, and the sums over the rounds that `claims` has seen."""

    def __init__(self, truth: POMDP, first: MomentSet, delta: float) -> None:
        S, A, _, H = self.sizes = truth.sizes
        least, most = truth.reward.extremes()
        self.alpha, self.delta, self.tolerance = first.alpha, delta, truth.reward.resolution
        self.stretch = math.sqrt(S) / first.alpha  # no pseudoinverse lengthens a vector more, from 2-norm to 1-norm
        self.factor = float(most - least) * self.stretch / 2
        self.cells = A + (H - 2) * A * A * S if H > 1 else 0
        self.errors = self.first_errors_bound = self.widest = self.closed_form = 0.0

    @property
    def constants(self) -> dict[str, float]:
        return {"kappa": self.stretch, "C": self.factor, "m": self.cells}

    def claims(self, now: Evidence, data: MomentSet) -> Iterator[Claim]:
        O, k, length = self.sizes.observations, now.iterations, now.round.iterations
        nu = proved_radii(self.sizes, self.alpha, k, self.delta).beta
        rho = 2 * (O**1.5 * data.gamma + self.stretch * nu) / self.alpha
        if now.model is not None:
            models = {Link.TRUTH: now.truth, Link.MEMBER: now.model}
            conditioning = tuple(link for link, model in models.items() if ill_conditioned(model, data))
            yield Claim(Link.OPERATORS, now.difference, self.factor * now.total_error, self.tolerance, "", conditioning)
            self.errors += length * now.total_error
        if k and self.cells:
            strays = np.linalg.norm(data.moments.pairs - now.mean_pairs[:, :, None], axis=(3, 4))
            yield Claim(Link.PAIRS, strays.max(), nu, TOLERANCE, place(strays, "h", "a~", "a"), (), Cause.DELTA_EVENT)
            if now.model is not None:
                seen = now.errors.sum(3) * now.visits[:, None, None] / k
                where = place(seen, "h", "a", "a~", "s")
                yield Claim(Link.VISITS, seen.max(), rho, TOLERANCE, where, (Link.TRUTH, Link.MEMBER, Link.PAIRS))
        if not length:
            return
        if self.cells:
            growth = length * now.occupancy / np.maximum(now.visits, 1)
            yield Claim(Link.DOUBLING, growth.max(), 1, TOLERANCE, place(growth, "h", "s"))
        self.first_errors_bound += length * (min(2, 2 * math.sqrt(O) * data.beta) if k else 2)
        self.widest = max(self.widest, k * rho)
        each_cell = 2 * (1 + self.stretch) + self.widest * math.log2(k + length)
        self.closed_form = self.first_errors_bound + self.cells * each_cell
        premises = Link.TRUTH, Link.MEMBER, Link.VISITS, Link.DOUBLING
        yield Claim(Link.PIGEONHOLE, self.errors, self.closed_form, ROUNDING * (k + length), "", premises)
