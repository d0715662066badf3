"""From the counts so far to the next moment set."""

from __future__ import annotations

import math

from oom_milp.errors import InputError
from oom_milp.pomdp.checks import LARGEST_NUMBER
from oom_milp.sets.confidence import OTHER_SET
from oom_milp.sets.moments.radii import proved_radii
from oom_milp.sets.moments.set import MomentSet, require_moment_assumptions
from oom_milp.sets.rule import Data, probes


@probes("moments")
def moment_set(data: Data) -> MomentSet:
    settings, k = data.settings, data.counts.iterations
    require_moment_assumptions(data.models, data.reward)
    if data.alpha is None:
        raise InputError(
            f"alpha is missing: the moment set needs every emission's smallest singular value to be at least some "
            f"alpha > 0; {OTHER_SET}"
        )
    radii = settings.radii(max(k, 1)) if settings.radii else proved_radii(data.sizes, data.alpha, k, data.delta)
    gamma, beta = (
        min(settings.radius_scale * (radius if own is None else own / math.sqrt(max(k, 1))), LARGEST_NUMBER)
        for radius, own in zip(radii, (settings.gamma, settings.beta), strict=True)
    )
    return MomentSet.of(data.sizes, data.alpha, k, *data.counts, gamma, beta)
