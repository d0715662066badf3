import numpy as np
import pytest
from hypothesis import given
from small_models import paths, random_model, random_policy, seeded, seeds

from oom_milp.pomdp.episodes import Episodes, EpisodeTree
from oom_milp.pomdp.operators import first_law, operators, smallest_singular_values
from oom_milp.pomdp.simulate import triple_laws

SHAPES = [(2, 2), (2, 3), (3, 3), (1, 2)]


@pytest.mark.parametrize(("S", "O"), SHAPES)
def test_operator_products_are_forward_probabilities(S, O):
    model = random_model(S + O, S=S, O=O)
    B, forward = operators(model), {}
    for chance, _, seen, played in paths(model, random_policy(0, model.sizes)):
        forward[seen, played] = forward.get((seen, played), 0) + chance
    for (seen, played), chance in forward.items():
        product = B[1, played[1], seen[1]] @ B[0, played[0], seen[0]] @ first_law(model)
        assert product[seen[2]] == pytest.approx(chance, abs=1e-12)
        assert EpisodeTree(Episodes.of(model.sizes, [seen], [played], [1])).probabilities(model) == pytest.approx(
            [chance]
        )


@pytest.mark.parametrize(("S", "O"), SHAPES)
@seeded
@given(seeds)
def test_b_times_n_is_m_under_any_policy(S, O, seed):
    model = random_model(seed, S=S, O=O, H=5)
    laws = triple_laws(model, random_policy(seed, model.sizes))

    def residual(model):
        return abs(np.einsum("haoij,hpalj->hpaloi", operators(model), laws.sum(5)) - laws).max()

    assert residual(model) < 1e-12 and residual(random_model(seed + 1, S=S, O=O, H=5)) > 1e-3


def test_rational_operators_agree_with_floats():
    model = random_model(1, O=3)
    assert operators(model.exact()).astype(float) == pytest.approx(operators(model))


def test_an_overcomplete_model_has_no_positive_singular_value():
    assert not smallest_singular_values(random_model(0, S=3, O=2)).any()
