"""Small problems for the tests of heuristics, users' planners and comparisons."""

import itertools

import numpy as np

from oom_milp.pomdp import POMDP, Policy, Sizes
from oom_milp.pomdp.operators import first_law
from oom_milp.pomdp.simulate import simulate, triple_laws
from oom_milp.sets import FiniteClass, LikelihoodSet, MomentSet, ParametricClass, Problem

SMALL = Sizes(2, 2, 2, 3)


def some_model(rng, sizes=SMALL, stationary=True, kind="reward"):
    S, A, O, H = sizes
    steps = (lambda count: ()) if stationary else (lambda count: (count,))
    tables = {"emission": 0.6 * np.eye(S, O) + 0.4 * rng.dirichlet(np.ones(O), (*steps(H), S))} if S <= O else {}
    if kind == "state_reward" or S > O:
        tables = {"emission": rng.dirichlet(np.ones(O), S), "action_emission": rng.dirichlet(np.ones(O), (A, S))}
    shape = {"reward": (H, O, A), "state_reward": (H, S, A), "trajectory_reward": (O, A) * H}[kind]
    transition = rng.dirichlet(np.ones(S), (*steps(H - 1), A, S))
    initial = rng.dirichlet(np.full(S, 3.0))
    return POMDP.of(horizon=H, actions=A, initial=initial, transition=transition, **tables, **{kind: rng.random(shape)})


def moments_of(truth, rng, iterations=2000, gamma=0.07, alpha=0.2):
    sizes = truth.sizes
    laws = triple_laws(truth, Policy.of(sizes, lambda seen: seen[-1] % sizes.actions))
    triples = rng.multinomial(iterations, laws.reshape(*laws.shape[:3], sizes.observations**3)).reshape(laws.shape)
    return MomentSet.of(sizes, alpha, iterations, rng.multinomial(iterations, first_law(truth)), triples, gamma, gamma)


def likelihood_of(truth, rng, each=200, slack=4.0, plays=None):
    """Episodes of each action sequence in `plays`, or of all, with a threshold `slack` under the truth's likelihood."""
    _, A, _, H = truth.sizes
    plays = list(itertools.product(range(A), repeat=H)) if plays is None else plays
    runs = [simulate(truth, Policy.of(truth.sizes, lambda seen, p=p: p[len(seen) - 1]), each, rng) for p in plays]
    observations, actions = (np.vstack([run[part] for run in runs]) for part in (1, 2))
    data = (truth.sizes, observations, actions, np.ones(len(actions)))
    return LikelihoodSet.of(*data, LikelihoodSet.of(*data, 0).log_likelihood(truth) - slack)


def some_problem(seed, kind="moments", finite=False, sizes=SMALL, stationary=True):
    """A problem and its true model."""
    rng = np.random.default_rng(seed)
    truth = some_model(rng, sizes, stationary)
    models = ParametricClass(sizes, stationary=stationary)
    if finite:
        shares = rng.random(40) ** 2
        others = [_between(truth, some_model(rng, sizes, stationary), share) for share in shares]
        models = FiniteClass([*others[:20], truth, *others[20:]])
    confidence = moments_of(truth, rng) if kind == "moments" else likelihood_of(truth, rng, each=40)
    return Problem(models, truth.reward, confidence), truth


def _between(first, second, share):
    names = ("initial", "transition", "emission")
    return POMDP(*((1 - share) * getattr(first, n) + share * getattr(second, n) for n in names), first.reward)


def lock(secret, actions=2):
    """States and observations: good, bad, gone. Action `actions` at the first step leaves, and is paid 1/2."""
    H, leave = len(secret) + 1, actions
    transition = np.zeros((H - 1, actions + 1, 3, 3))
    transition[:, :, 1, 1] = transition[:, :, 2, 2] = transition[:, :, 0, 1] = 1
    transition[range(H - 1), secret, 0] = [1, 0, 0]
    transition[0, leave, 0] = [0, 0, 1]
    reward = np.zeros((H, 3, actions + 1))
    reward[-1] = [[1], [0], [0.5]]
    return POMDP.of(horizon=H, initial=[1, 0, 0], transition=transition, emission=np.eye(3), reward=reward)


def locks(steps, actions=2):
    return FiniteClass([lock(secret, actions) for secret in itertools.product(range(actions), repeat=steps)])


def lock_with_unknown_moves(steps):
    model = lock((0,) * steps)
    transition = model.transition.tolist()
    for h, a in itertools.product(range(steps), range(2)):
        transition[h][a][0] = [None, None, 0]
    return ParametricClass(model.sizes, stationary=False, initial=[1, 0, 0], transition=transition, emission=np.eye(3))
