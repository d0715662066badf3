"""The fit behind a likelihood set's threshold, and its way to the grid."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from small_models import random_model, random_policy

from oom_milp.learning import Settings
from oom_milp.pomdp import Reward, Sizes
from oom_milp.pomdp.episodes import ENDED, Episodes, EpisodeTree
from oom_milp.pomdp.simulate import simulate
from oom_milp.sets import Data, ParametricClass
from oom_milp.sets.classes.polytope import Polytope
from oom_milp.sets.likelihood import rule
from oom_milp.sets.likelihood.ascent import Ascent
from oom_milp.sets.likelihood.predictors import GridPoint, grid_evidence
from oom_milp.sets.likelihood.rounding import best_grid_point
from oom_milp.sets.likelihood.simplices import simplices_of
from oom_milp.sets.space import Clock

RARE_LAST = [526, 119, 877, 245, 221, 1]  # on no grid do the first five, each rounded, leave a tick for the last


def die(counts, row=None, **named):
    """(episodes, class, reward) for some throws."""
    sizes = Sizes(1, 1, len(counts), 1)
    episodes = Episodes.merged([Episodes.of(sizes, np.c_[: len(counts)], [[]] * len(counts), counts)])
    return episodes, ParametricClass(sizes, emission=[row], parameters=named), Reward.of(sizes, [0] * len(counts))


def random_log(seed, episodes):
    """Of 29 unknowns, with episodes of every length."""
    rng, model = np.random.default_rng(seed), random_model(seed, S=3, A=3, O=4)
    tables = {name: getattr(model, name) for name in ("transition", "emission")}
    model = replace(model, **{name: np.broadcast_to(table[0], table.shape) for name, table in tables.items()})
    _, seen, played, _ = simulate(
        model, random_policy(0, model.sizes), episodes, rng, rng.integers(3, size=(episodes, 3))
    )
    ended = np.arange(3) > rng.choice(3, (episodes, 1), p=[0.1, 0.1, 0.8])
    seen, played = np.where(ended, ENDED, seen), np.where(ended[:, 1:], ENDED, played[:, :2])
    log = Episodes.merged([Episodes.of(model.sizes, seen, played, np.ones(episodes))])
    return model, Data(ParametricClass(model.sizes), model.reward, None, log, Settings())


@pytest.mark.parametrize("named", [False, True])
def test_rounding_keeps_a_rare_last_entry_possible(named):
    row = {"row": [*"abcde", "1 - a - b - c - d - e"]} | dict.fromkeys("abcde", (0, 1)) if named else {}
    throws, shares = die(RARE_LAST, **row), np.array(RARE_LAST) / sum(RARE_LAST)
    plain, mended = (best_grid_point(*throws, shares[:-1], apportion) for apportion in (False, True))
    plain_evidence, evidence = grid_evidence(*throws, [plain, mended])
    assert plain_evidence < evidence - 100
    assert evidence > RARE_LAST @ np.log(shares) - 5 * math.log(sum(RARE_LAST))


def test_a_threshold_uses_the_apportioned_point_and_the_audit_of_an_old_run_does_not():
    episodes, models, reward = die(RARE_LAST)
    data = Data(models, reward, None, episodes, Settings())
    new, old = grid_evidence(
        episodes, models, reward, [rule.likelihood_set(data).grid_point, rule.fitted_grid_point(data)]
    )
    assert old < new - 100


@pytest.mark.parametrize("counts", [[7, 7, 7, 1], [0, 11, 9, 2], [1, 1, 20, 0], [13, 6, 6, 6]])
def test_no_grid_point_has_much_more_evidence(counts):
    throws = die(counts)
    points = [GridPoint(j, ticks) for j in range(5) for ticks in itertools.product(range(2**j + 1), repeat=3)]
    inside = [point for point in points if sum(point.ticks) <= 2**point.level]
    found = best_grid_point(*throws, np.array(counts[:-1]) / sum(counts))
    assert grid_evidence(*throws, [found])[0] > grid_evidence(*throws, inside).max() - 0.5


def test_ranking_on_a_sample_finds_the_same_grid_point(monkeypatch):
    truth, data = random_log(0, 20_000)
    given = data.episodes, data.models, data.reward, data.models.locate(truth)
    on_all = best_grid_point(*given)
    monkeypatch.setattr("oom_milp.sets.likelihood.rounding.SAMPLED_EPISODES", 150)
    assert len(data.episodes.counts) > 450 and best_grid_point(*given) == on_all


@pytest.mark.parametrize(
    "row, named, best",
    [
        (None, {}, [0.5, 0.3, 0.2, 0]),
        ([None, None, 0.4, None], {}, [0.375, 0.225, 0.4, 0]),
        ([None, {"min": 0.44}, None, None], {}, [0.4, 0.44, 0.16, 0]),
        (["p / 2", "p / 2", "1 - p", 0], {"p": (0.1, 0.9)}, [0.4, 0.4, 0.2, 0]),
        (["p", "q", "1 - p - q", 0], {"p": (0, 1), "q": (0, 1)}, [0.5, 0.3, 0.2, 0]),
    ],
)
def test_the_ascent_finds_a_known_maximum(row, named, best):
    episodes, models, reward = die([500, 300, 200, 0], row, **named)
    ascent, polytope = Ascent(simplices_of(models), reward, episodes, Clock()), Polytope(models)
    for fit in (ascent.explored(None, np.random.default_rng(0)), ascent.improved(np.ones(polytope.dimension))):
        assert polytope.holds(fit[None])[0]
        assert polytope.models(fit, reward).emission.ravel() == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize(
    "row, named",
    [
        ([{"max": 0.3}, None, None, None], {}),
        ([None, None, None, {"max": 0.3}], {}),
        (["p - q", "q", "1 - p", 0], {"p": (0, 1), "q": (0, 1)}),
        (["p", "q", "0.5 - p - q / 2", "0.5 - q / 2"], {"p": (0, 1), "q": (0, 0.4)}),
    ],
)
def test_other_shapes_are_not_taken_for_simplices(row, named):
    assert simplices_of(die([1] * 4, row, **named)[1]) is None


@pytest.mark.parametrize("sample", [4000, 60])
def test_many_unknowns_are_fitted_as_well_as_by_slsqp(sample, monkeypatch):
    truth, data = random_log(1, 20_000)
    monkeypatch.setattr("oom_milp.sets.likelihood.ascent.SMALL_SAMPLE", sample)
    monkeypatch.setattr("oom_milp.sets.likelihood.ascent.LARGE_SAMPLE", 4 * sample)
    monkeypatch.setattr("oom_milp.sets.likelihood.ascent.MOST_TRIES", 2)
    found = rule.likelihood_set(data)
    assert rule.threshold(data, rule.fitted_grid_point(data)) - 5 < found.threshold
    assert rule.threshold(data, None) + 100 < found.threshold < EpisodeTree(data.episodes).log_likelihood(truth)
    next_round = rule.likelihood_set(replace(data, before=found, start=truth))
    assert next_round.threshold == pytest.approx(found.threshold, abs=10)


def test_out_of_time_the_threshold_is_only_lower():
    truth, data = random_log(2, 2000)
    hurried = rule.likelihood_set(replace(data, time_limit=0))
    assert -math.inf < hurried.threshold < rule.likelihood_set(replace(data, start=truth)).threshold
