"""Random statements of every shape. Each is written once, and read both as expressions and as plain NumPy."""

import math
from dataclasses import replace

import numpy as np
from heuristic_problems import some_model

from oom_milp import Ball, LeastEigenvalue, LogSum, ParametricClass, Problem, Quantities, Revealing, Sizes
from oom_milp.pomdp.operators import first_law, operators
from oom_milp.sets import StatedSet

SHAPES = ["rows", "1-norm", "2-norm", "max-norm", "eigenvalue", "logarithms", "likelihood"]
SOURCES = ["histories", "operators", "tables"]
SIZES = [Sizes(2, 2, 2, 2), Sizes(2, 2, 2, 2), Sizes(2, 1, 3, 2), Sizes(2, 1, 2, 3)]
ALPHA = 0.2


def forward(model, observations, actions):
    """The probability of each history, one at a time."""
    chances = []
    for seen, played in zip(observations, actions, strict=True):
        joint = model.initial * model.emission[0, 0, :, seen[0]]
        for h, a in enumerate(played):
            joint = joint @ model.transition[h, a] * model.emission[h + 1, a, :, seen[h + 1]]
        chances.append(joint.sum())
    return np.array(chances)


class Numbers:
    """The quantities of a known model, under the names that `Quantities` gives them."""

    def __init__(self, model):
        self.sizes, self.first_law, self.operators = model.sizes, first_law(model), operators(model).__getitem__
        self.initial, self.transition, self.emission = model.initial, model.transition, model.emission

    def probability(self, observations, actions):
        return forward(self, observations, actions)


def _histories(model, rng, count):
    _, A, O, H = model.sizes
    steps = rng.integers(1, H + 1)
    return model.probability(rng.integers(O, size=(count, steps)), rng.integers(A, size=(count, steps - 1)))


def _four(model, source, rng):
    if source == "histories" and rng.random() < 0.8:
        return _histories(model, rng, 4)
    if source == "operators":
        array = model.operators(rng.integers(model.sizes.horizon - 1))
    else:
        array = [model.first_law, model.initial, model.transition, model.emission][
            rng.integers(4) if source == "tables" else 0
        ]
    return array.reshape(-1)[rng.integers(array.size, size=4)]


def polynomial(model, source, seed):
    """A 2 x 2 array."""
    rng = np.random.default_rng(seed)
    x, y = (_four(model, source, rng).reshape(2, 2) for _ in range(2))
    known = rng.normal(size=(2, 2)).round(2)
    lists = np.array if isinstance(model, Numbers) else lambda rows: 0 * x + rows
    forms = [
        lambda: x,
        lambda: known - x.T / 3,
        lambda: x * y[0] + known,
        lambda: x @ y,
        lambda: known @ x - y.sum(0),
        lambda: -(x**2) + (y @ known[0])[:, None] + known[1] @ y,
        lambda: lists([[x[0, 1], 0.5], [y.sum(), x[1] @ y[1]]]),
        lambda: (x[None] @ np.stack([known, known.T])).swapaxes(0, 2).sum(-1),
    ]
    return forms[rng.integers(len(forms))]()


def random_constraint(shape, source, seed, truth):
    """A constraint that the truth meets with a little room, and a function from a model to its margins."""
    rng, unknown = np.random.default_rng(seed), Quantities(truth.sizes)
    room, scale = rng.uniform(0.02, 0.1, 2).round(3), rng.choice([1, 1, 50, 0.01])
    centre = polynomial(Numbers(truth), source, seed).round(3)
    shift, weights = rng.choice([-1, 0, 1]) * np.eye(2), rng.integers(1, 9, 4)

    def errors(model):
        return (polynomial(model, source, seed) - centre) * scale

    def terms(model):
        if shape == "likelihood":
            return _histories(model, np.random.default_rng(seed), 4)
        return (errors(model) + 0.2 * scale).reshape(-1)

    def log_sum(model):
        return weights @ np.log(terms(model)) if (terms(model) > 0).all() else -math.inf

    room *= scale
    if shape == "rows":
        return errors(unknown) <= room, lambda model: room - errors(model)
    if shape == "eigenvalue":
        floor = shift[0, 0] - room[0]
        return LeastEigenvalue(
            errors(unknown) + shift, floor
        ), lambda model: np.linalg.eigvalsh((errors(model) + errors(model).T) / 2 + shift)[0] - floor
    if shape in ("logarithms", "likelihood"):
        floor = round(log_sum(Numbers(truth)) - 1, 3)
        return LogSum(terms(unknown), weights, floor), lambda model: log_sum(model) - floor
    norm, radius = {"1-norm": 1, "2-norm": 2, "max-norm": math.inf}[shape], room if seed % 2 else room[0]
    return Ball(errors(unknown), radius, norm), lambda model: radius - np.linalg.norm(errors(model), norm, axis=-1)


def random_problem(shape, source, seed):
    """A problem, a model that is inside its set, and a function from a model to the least margin of the constraint."""
    rng = np.random.default_rng([seed, SHAPES.index(shape), SOURCES.index(source)])
    sizes, stationary = SIZES[rng.integers(len(SIZES))], bool(rng.random() < 0.7)
    truth = some_model(rng, sizes, stationary)
    constraint, margins = random_constraint(shape, source, int(rng.integers(10**6)), truth)
    # Without a second constraint, the most optimistic model would often be a corner that the first one allows.
    near = Ball(Quantities(sizes).first_law - first_law(truth).round(3), 0.1)
    stated = (constraint, near, Revealing(ALPHA)) if source == "operators" else (constraint, near)
    problem = Problem(ParametricClass(sizes, stationary=stationary), truth.reward, StatedSet(sizes, stated))
    return problem, truth, lambda model: np.min(margins(Numbers(model)))


def models_near(problem, truth, rng, count):
    """Models of the class at all distances from the truth, some of them with their states relabelled."""
    for share in rng.random(count) ** 3:
        other = some_model(rng, problem.sizes, problem.models.stationary)
        tables = {
            n: (1 - share) * getattr(truth, n) + share * getattr(other, n)
            for n in ("initial", "transition", "emission")
        }
        model = replace(truth, **tables)
        yield model.relabelled(np.tile([1, 0], (problem.sizes.horizon, 1))) if rng.random() < 0.2 else model
