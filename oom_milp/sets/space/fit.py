"""The best fit in a parametric class: the best end of a few local solves. It need not be in the confidence set."""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from oom_milp.local_solver import Smooth
from oom_milp.pomdp import POMDP
from oom_milp.sets.space.measured import TIE, OutOfTime
from oom_milp.sets.space.parameters import MOST_ITERATIONS, ParameterSpace, differentiated
from oom_milp.sets.space.score import Score
from oom_milp.sets.statement import LogSum
from oom_milp.sets.statement.quantities import Probability

RANDOM_STARTS, DRAWS_PER_START = 3, 16
FLAT = 10 * TIE  # the most that a parameter's slope may add to the misfit on its way to the centre, if it is idle
BROKEN = 1e9  # more than any misfit


def fitted_point(
    space: ParameterSpace,
    seed: int | np.random.Generator,
    start: POMDP | None,
    explore: bool = True,
    most_iterations: int = MOST_ITERATIONS,
) -> np.ndarray:
    """Out of time, it is the best so far. Parameters that the data say nothing about are at their centre.

    Unless told to `explore`, it only improves on `start`. `most_iterations` is for each local solve.
    """
    polytope, latest = space.polytope, [space.polytope.centre]
    functions = _misfit_and_priors(space)

    def noted(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        latest[0] = point
        return functions(point)

    ends, known = [polytope.centre], [] if start is None else [space.nudged(polytope.locate(start))]
    try:
        for point in _starts(space, seed, known) if explore else known:
            ends.append(space.minimize(noted, point, TIE / 10, most_iterations))
    except OutOfTime:
        ends += [*latest, *known]
    badness = np.concatenate([_badness(space, end[None]) for end in ends])
    best = ends[np.flatnonzero(badness <= badness.min() + TIE)[0]]
    with suppress(OutOfTime):
        return _centred(space, functions, best, badness.min() + 2 * TIE)
    return best


def _starts(space: ParameterSpace, seed: int | np.random.Generator, known: list[np.ndarray]) -> list[np.ndarray]:
    """The centre, the known points, and the best of some random ones."""
    centre, drawn = (
        space.polytope.centre,
        space.polytope.draw(np.random.default_rng(seed), RANDOM_STARTS * DRAWS_PER_START),
    )
    starts = [*known, *drawn[np.argsort(_badness(space, drawn), kind="stable")[: 1 if known else RANDOM_STARTS]]]
    return [centre, *starts] if _badness(space, centre[None])[0] < BROKEN else starts


def _misfit_and_priors(space: ParameterSpace) -> Smooth:
    def of_any_set(points: np.ndarray) -> np.ndarray:
        measures = space.measure(points)
        return np.column_stack([measures.misfit, space.room(measures)[:, space.is_prior(measures)]])

    match space.statement.constraints:
        case [LogSum(terms=Probability() as terms) as logs] if len(terms):  # a run fits this in every round
            score = Score(
                terms.tree, -logs.weights.floats / logs.total, space.problem.reward, space.models.sizes.states
            )
        case _:
            return differentiated(of_any_set)

    def of_likelihood(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        misfit, slopes = score(space.model(point))
        return np.array([misfit]), slopes[None] @ space.polytope.slope

    return of_likelihood


def _badness(space: ParameterSpace, points: np.ndarray) -> np.ndarray:
    """The misfit, except that a point which breaks what was known before the data is worse than all others."""
    measures = space.measure(points)
    broken = space.statement.excess(measures)[:, space.is_prior(measures)].max(1, initial=0)
    return np.where(space.polytope.holds(points), np.where(broken > 0, BROKEN * (1 + broken), measures.misfit), np.inf)


def _centred(space: ParameterSpace, functions: Smooth, point: np.ndarray, worst: float) -> np.ndarray:
    """`point`, with each parameter at its centre if that leaves the misfit under `worst`."""
    centre, alone = space.polytope.centre, np.eye(len(point), dtype=bool)
    if not len(point):
        return point
    space.clock.check()
    idle = abs(functions(point)[1][0] * (centre - point)) <= FLAT  # one gradient spares measuring most parameters
    if idle.any():
        idle[idle] = space.measure(np.where(alone[idle], centre, point)).misfit <= worst
    # All at once, since the entries of one row may not be free to move alone; failing that, one by one.
    for moved in [idle, *alone[idle]]:
        trial = np.where(moved, centre, point)
        if (trial != point).any() and _badness(space, trial[None])[0] <= worst:
            point = trial
        space.clock.check()
    return point
