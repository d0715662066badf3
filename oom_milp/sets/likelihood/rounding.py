"""From a fit to a grid point with much evidence. Any point gives a valid threshold, and a poor one only widens the set.

A fit has its parameters scaled to [0, 1].
"""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from oom_milp.pomdp import Reward
from oom_milp.pomdp.episodes import Episodes
from oom_milp.sets.classes import ParametricClass
from oom_milp.sets.likelihood.predictors import GridPoint, grid_evidence

AT_AN_END = 1e-12  # of a parameter's interval
RARE = 30  # events in the data; an entry that cannot expect so many may be better at 0
LEAST_WANTED = 1e-3  # ticks; it keeps a chi-squared distance finite
FORBIDDEN = 1e9  # more than any such distance
SAMPLED_EPISODES = 2000  # distinct ones, which rank the points if there are over three times as many
TRIED_AT_ONCE = 4


def best_grid_point(
    data: Episodes, models: ParametricClass, reward: Reward, fit: np.ndarray, apportion: bool = True
) -> GridPoint:
    """Of the points next to `fit`. Unless told to `apportion`, it rounds each parameter on its own."""
    levels = np.arange(data.total.bit_length() + 1)
    # Landing on an end of an interval may make an episode impossible, and staying off it may waste a tick.
    roundings = [_rounded(fit, levels, cut, []) for cut in (1, AT_AN_END)]
    if apportion and (rests := _rests(models)):
        cuts = 1, RARE / (max(data.total, 1) * models.sizes.horizon), AT_AN_END
        roundings += [_rounded(fit, levels, cut, rests) for cut in cuts]
    points = [GridPoint(level, tuple(map(int, ticks[level]))) for level in levels.tolist() for ticks in roundings]
    points = list(dict.fromkeys(points))
    if len(data.counts) <= 3 * SAMPLED_EPISODES:
        return points[int(grid_evidence(data, models, reward, points).argmax())]
    guesses = grid_evidence(data.thinned(SAMPLED_EPISODES, np.random.default_rng(0)), models, reward, points)
    points, found = [points[i] for i in np.argsort(-guesses, kind="stable")], np.zeros(0)
    while len(found) < len(points):
        more = grid_evidence(data, models, reward, points[len(found) :][:TRIED_AT_ONCE])
        if more.max() < found.max(initial=-np.inf):
            break
        found = np.append(found, more)
    return points[int(found.argmax())]


Rest = tuple[float, np.ndarray, np.ndarray]  # an entry is constant + slopes @ fit[parameters]


@lru_cache(maxsize=4)
def _rests(models: ParametricClass) -> list[Rest]:
    """The entries that rounding may take to 0 with no parameter at an end, such as the last of a row."""
    parameters, rests = models.parameters, []
    for entry in {entry.formula: entry for entry in models.entries}.values():
        if entry.slopes and entry.span(parameters)[0] < 0:
            slopes = [slope * (parameters[i].high - parameters[i].low) for i, slope in entry.slopes.items()]
            constant = entry.at([parameter.low for parameter in parameters])
            rests.append((float(constant), np.array(list(entry.slopes)), np.array(slopes, float)))
    return rests


def _rounded(fit: np.ndarray, levels: np.ndarray, cut: float, rests: list[Rest]) -> np.ndarray:
    """[level, parameter]: ticks that leave no parameter at an end, and no rest at 0, unless it is within `cut` of it.

    A rest would get the errors of all its parameters. So they take ticks from it, or give it some, for as long as that
    lowers the chi-squared distance from the fit, which is about the likelihood lost.
    """
    parts = 2.0 ** levels[:, None]
    exact, inside = fit * parts, (fit > cut) & (fit < 1 - cut)
    least, most = np.minimum(fit > cut, parts - inside), parts - inside
    ticks, steps = np.clip(np.round(exact), least, most), np.array([0, 1, -1])[:, None, None]

    def distance(rounded: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        return (rounded - wanted) ** 2 / (wanted + LEAST_WANTED)

    for constant, own, slopes in rests:
        rest = max(constant + slopes @ fit[own], 0)
        for _ in range(2 * len(own)):
            moved = np.clip(ticks[:, own] + steps, least[:, own], most[:, own])  # [step, level, parameter]
            left = constant * parts + (moved[0] @ slopes)[:, None] + (moved - moved[0]) * slopes
            lacking = np.maximum(0.5 - left / abs(slopes).max(), 0) * (rest > cut)
            costs = distance(moved, exact[:, own]) + distance(left, rest * parts) + FORBIDDEN * lacking
            gains = np.hstack(costs[0] - costs)
            if not len(gaining := np.flatnonzero(gains.max(1) > 0)):
                break
            step, which = np.divmod(gains[gaining].argmax(1), len(own))
            ticks[gaining, own[which]] = moved[step, gaining, which]
    return ticks
