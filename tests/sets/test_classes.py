import re
from dataclasses import replace

import numpy as np
import pytest
from gmpy2 import mpq
from hypothesis import given
from small_models import random_model, random_policy, seeded, seeds

from oom_milp.errors import InputError
from oom_milp.files import read_model
from oom_milp.pomdp import Sizes
from oom_milp.pomdp.simulate import simulate
from oom_milp.sets import FiniteClass, LikelihoodSet, ParametricClass
from oom_milp.sets.space.candidates import log_likelihoods

SIZES = Sizes(2, 2, 2, 3)


def test_only_unknown_entries_bring_parameters():
    assert len(ParametricClass(SIZES).parameters) == 1 + 4 + 2
    assert len(ParametricClass(SIZES, stationary=False).parameters) == 1 + 8 + 6
    assert len(ParametricClass(SIZES, emission=[[0.9, 0.1], None], initial=[1, 0]).parameters) == 4 + 1
    assert len(read_model("tiger").models.parameters) == 1


@seeded
@given(seeds)
def test_a_stepwise_model_is_in_the_stepwise_class_alone(seed):
    model, models = random_model(seed), ParametricClass(SIZES, stationary=False)
    assert models.fault(model) is None
    assert models.model(models.locate(model), model.reward).transition == pytest.approx(model.transition)
    assert "at step" in ParametricClass(SIZES).fault(model)


def test_intervals_bind_the_entry_that_takes_the_rest():
    models = ParametricClass(Sizes(2, 1, 1, 1), stationary=False, initial=[None, {"max": 0.25}])
    assert models.admits_exactly(np.array([mpq(3, 4)])) and not models.admits_exactly(np.array([mpq(7, 10)]))


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ({"initial": ["p", None]}, "initial[0] uses 'p'"),
        ({"initial": ["p * p", None], "parameters": {"p": [0, 1]}}, "linear formula"),
        ({"initial": ["p", "p"], "parameters": {"p": [0, 1]}}, "initial does not sum to 1"),
        ({"initial": [{"min": 0.7}, {"min": 0.7}]}, "initial[1] cannot lie in"),
        ({"initial": [{"min": 0.7, "max": 0.2}, None]}, "min 0.7 above max 0.2"),
        ({"emission": [[1, 0]]}, "emission must be null or a list of 2"),
        ({"parameters": {"p": 1}}, "parameters.p must be [min, max]"),
        ({"parameters": {"p": [0, 1]}}, "parameters.p is used in no table"),
    ],
)
def test_a_bad_class_is_named(declared, message):
    with pytest.raises(InputError, match=re.escape(message)):
        ParametricClass(SIZES, **declared)


def test_a_class_that_only_spells_out_its_ignorance_is_all_unknown():
    assert ParametricClass(SIZES, emission="unknown", initial=[None, None]).all_unknown
    assert not ParametricClass(SIZES, initial=[{"min": 0.5}, None]).all_unknown


def test_a_finite_class_holds_its_candidates_alone():
    candidates = [random_model(seed) for seed in range(3)]
    models = FiniteClass(candidates)
    assert models.locate(candidates[2]) == 2 and models.fault(candidates[2]) is None
    assert "candidates[1]" in models.fault(replace(candidates[1], initial=candidates[1].initial + 1e-3))


def test_candidates_likelihoods_agree_with_one_at_a_time():
    models = FiniteClass([random_model(seed, S=3, by_action=True) for seed in range(4)])
    truth = models.candidates[0]
    played = simulate(truth, random_policy(0, models.sizes), 50)
    for count in (0, 5, 50, 50, 20):  # some of the episodes are known from the time before
        data = LikelihoodSet.of(models.sizes, played.observations[:count], played.actions[:count], np.ones(count), 0)
        found = log_likelihoods(models, truth.reward, data.data)
        assert found == pytest.approx([data.log_likelihood(each) for each in models.candidates])
