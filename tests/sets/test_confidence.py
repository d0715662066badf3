import itertools
import math
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from small_models import random_model, random_policy, seeded, seeds

from oom_milp.errors import InputError
from oom_milp.learning import Settings
from oom_milp.learning.sources import ExactLaw
from oom_milp.pomdp import POMDP, Reward, Sizes
from oom_milp.pomdp.operators import operators, smallest_singular_values
from oom_milp.sets import Data, FiniteClass, LikelihoodSet, MomentSet, ParametricClass
from oom_milp.sets.likelihood import predictors
from oom_milp.sets.likelihood.rounding import best_grid_point
from oom_milp.sets.likelihood.rule import threshold
from oom_milp.sets.moments.radii import proved_radii

COIN = Sizes(1, 1, 2, 1)
HEADS = Reward.of(COIN, [1, 0])


def moment_set(model, k=1000, **changes):
    first, triples = ExactLaw(model).probe_counts(random_policy(0, model.sizes), k, np.random.default_rng(0))
    fields = {"alpha": 0.1, "iterations": k, "first_counts": first, "triple_counts": triples, "gamma": 1, "beta": 1}
    return MomentSet.of(model.sizes, **fields | changes)


def coin(heads):
    return POMDP.of(horizon=1, initial=[1], transition=[], emission=[[heads, 1 - heads]], reward=[1, 0])


def grid_evidence(data, heads):
    models = ParametricClass(COIN)
    point = best_grid_point(data.data, models, HEADS, np.array([heads]))
    return predictors.grid_evidence(data.data, models, HEADS, [point])[0]


def tosses(heads, tails):
    return LikelihoodSet.of(COIN, [[0], [1]], [[], []], [heads, tails], 0)


@pytest.mark.parametrize(("radius", "place"), [("alpha", slice(3)), ("beta", slice(3, 4)), ("gamma", slice(4, None))])
def test_exact_membership_changes_where_the_margin_is_zero(radius, place):
    model = random_model(1, O=3)
    wide = moment_set(model)
    outward = -1 if radius == "alpha" else 1
    edge = getattr(wide, radius) - outward * wide.margins(model)[place].min()
    assert replace(wide, **{radius: edge + outward * 1e-12}).contains_exactly(model.exact())
    assert replace(wide, **{radius: edge - outward * 1e-12}).excludes_exactly(model.exact())


def test_exact_likelihood_membership_changes_at_the_threshold():
    edge = 3 * math.log(0.3) + 7 * math.log(0.7)
    assert replace(tosses(3, 7), threshold=edge - 1e-12).contains_exactly(coin(0.3).exact())
    assert replace(tosses(3, 7), threshold=edge + 1e-12).excludes_exactly(coin(0.3).exact())
    assert tosses(3, 7).log_likelihood(coin(1)) == -math.inf


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"alpha": 0}, "alpha is 0"),
        ({"gamma": -1}, "gamma is -1"),
        ({"first_counts": [1, 2]}, "first_counts sums to 3"),
        ({"first_counts": [999.5, 0.5]}, "first_counts[0] is 999.5"),
        ({"triple_counts": np.zeros((2,) * 6)}, "triple_counts[0][0][0] sums to 0"),
        ({"triple_counts": np.full((2,) * 6, 125)}, "triple_counts[0][0][0][1][0][0] is not 0"),
    ],
)
def test_bad_counts_are_named(change, message):
    with pytest.raises(InputError, match=re.escape(message)):
        moment_set(random_model(0), **change)


@seeded
@given(seeds)
def test_an_increment_is_no_longer_than_the_radii_assume(seed):
    model = random_model(seed, S=3, O=4)
    B, alpha = operators(model), smallest_singular_values(model).min()
    gamma, beta = proved_radii(model.sizes, alpha, 10)
    for h, a, seen, following in np.ndindex(2, 2, 4, 4):
        increment = B[h, a, :, :, seen].copy()
        increment[seen, following] -= 1
        assert np.linalg.norm(increment) <= math.sqrt(2) * gamma / beta


def test_the_radius_is_where_the_mixed_supermartingale_reaches_its_limit():
    k, c, d = 50, math.sqrt(2), 0.05 / 9
    rates = np.linspace(-8, 8, 100_001)
    prior = np.exp(-((rates * c) ** 2) / 2)
    total = k * proved_radii(Sizes(2, 2, 2, 3), 0.5, k).beta
    assert np.cosh(rates * total) * np.exp(-((rates * c) ** 2) * k / 2) @ prior / prior.sum() == pytest.approx(1 / d)


def test_dirichlet_evidence_is_a_law_over_sequences_of_episodes():
    sizes, total = Sizes(1, 2, 2, 2), 0
    for shown in itertools.product(np.ndindex(2, 2), repeat=3):
        played = [[shown[0][0]], [shown[0][1]], [1 - shown[2][0]]]  # each depends on the past in its own way
        data = LikelihoodSet.of(sizes, shown, played, [1] * 3, 0).data
        total += math.exp(predictors.dirichlet_evidence(data, sizes, Reward.of(sizes, [1, 0])))
    assert total == pytest.approx(1)


@pytest.mark.parametrize("n", [1, 5, 40])
def test_no_evidence_adds_up_to_more_than_one(n):
    finite = FiniteClass([coin(0.2), coin(0.9), coin(1)])

    def total(evidence):
        return sum(math.comb(n, heads) * math.exp(evidence(tosses(heads, n - heads), heads)) for heads in range(n + 1))

    assert total(lambda data, _: predictors.candidate_evidence(data.data, finite, HEADS)) == pytest.approx(1)
    assert 0.01 < total(lambda data, heads: grid_evidence(data, heads / n)) <= 1


def test_grid_evidence_costs_about_half_a_logarithm_for_each_parameter():
    data = tosses(314_159_265, 10**9 - 314_159_265)
    fit = coin(0.314159265)
    slack = data.log_likelihood(fit) - grid_evidence(data, 0.314159265)
    assert 0 < slack - math.log(10**9) / 2 < 8


def test_the_threshold_pays_for_each_predictor_and_for_delta():
    data = Data(FiniteClass([coin(1)]), HEADS, None, tosses(1, 1).data, Settings(delta=math.exp(-3)))
    dirichlet = 1 / 2 * 1 / 4  # the other predictor, the one candidate, cannot show tails
    assert threshold(data, None) == pytest.approx(math.log(dirichlet / 2) - 3, abs=2e-6)
