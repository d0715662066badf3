import numpy as np
import pytest
from small_models import deviations, random_model, random_policy

from oom_milp.errors import InputError
from oom_milp.learning import Task, counts_from_log, learn, likelihood_problem, moment_problem
from oom_milp.learning.experiments import exploring_probes
from oom_milp.learning.sources import ExactLaw, OneByOne
from oom_milp.pomdp import Policy, Sizes
from oom_milp.pomdp.episodes import Episodes
from oom_milp.pomdp.simulate import FOLLOW, simulate, triple_laws
from oom_milp.sets.moments.counts import moment_probes


def player_of(model):
    def play(agent, rng):
        seen, played, chances = [], [], model.initial
        for h in range(model.sizes.horizon):
            state = int(rng.random() > chances[0])
            seen.append(int(rng.random() > model.emission[h, 0, state, 0]))
            played.append(agent(seen))
            chances = model.transition[min(h, model.sizes.horizon - 2), played[-1], state]
        return seen, played

    return play


def test_batch_counts_match_episode_by_episode_counts_at_five_steps():
    model, times = random_model(7, H=5), 20_000
    policies = [Policy.of(model.sizes, lambda seen, flip=flip: seen[-1] ^ flip) for flip in (0, 1)]
    counts = [
        [source.probe_counts(policy, times, np.random.default_rng(1)) for policy in policies]
        for source in (ExactLaw(model), OneByOne(model.sizes, model))
    ]
    for own, other in [(0, 1), (1, 0)]:
        batch, single = counts[0][own], counts[1][own]
        law = triple_laws(model, policies[own])
        assert deviations(batch.triples - single.triples + times * law, times, law).max() < 4.5 * np.sqrt(2)
        assert deviations(single.triples, times, law).max() < 4.5
        assert abs(batch.first - single.first).max() < 4.5 * np.sqrt(times / 2)
        assert deviations(counts[1][other].triples, times, law).max() > 10  # the policy matters


def test_both_sources_play_the_same_exploring_episodes():
    model, times = random_model(8, H=4, by_action=True), 20_000
    policy, probes, rng = random_policy(8, model.sizes), exploring_probes(model.sizes, 2), np.random.default_rng(0)
    batch, single = (s.episodes(policy, probes, times, rng) for s in (ExactLaw(model), OneByOne(model.sizes, model)))
    batch = Episodes.merged([batch])
    assert (batch.observations == single.observations).all() and (batch.actions == single.actions).all()
    assert (abs(batch.counts - single.counts) < 4.5 * np.sqrt(batch.counts + single.counts)).all()


def test_a_player_gives_counts_of_the_same_law():
    model = random_model(9, H=4)
    policy = random_policy(9, model.sizes)
    counts = OneByOne(model.sizes, player_of(model)).probe_counts(policy, 500, np.random.default_rng(0))
    assert deviations(counts.triples, 500, triple_laws(model, policy)).max() < 4.5


def test_probes_force_what_they_should():
    F, sizes = FOLLOW, Sizes(2, 2, 2, 3)
    assert moment_probes(sizes)[[0, 3, 7]].tolist() == [[F, F, F], [0, F, F], [1, 0, F]]
    assert exploring_probes(sizes, 1).tolist() == [[F, F, F]]
    assert exploring_probes(sizes, 2).tolist() == [[0, F, F], [1, F, F], [F, 0, F], [F, 1, F]]
    assert exploring_probes(sizes, 9).tolist() == [[0, 0, F], [0, 1, F], [1, 0, F], [1, 1, F]]


@pytest.mark.parametrize("kind", ["moments", "likelihood"])
def test_a_run_needs_no_true_model(kind):
    model = random_model(1)
    known = Task.of(model)
    task = Task(known.models, known.reward, known.alpha, player=player_of(model))
    run = learn(task, iterations=2, set=kind, planner="sample", predictor="dirichlet", node_limit=5)
    assert run.iterations == 2 and run.optimal_value is None and run.regret is None
    assert all(each.true_value is None and each.truth_in_set is None for each in run.rounds)
    assert run.rounds[-1].after.margins(model).min() >= 0


@pytest.mark.parametrize(
    ("play", "message"),
    [
        (lambda agent, rng: ([0, 0], [0, 0]), "expected 3 indices"),
        (lambda agent, rng: ([0, 0, 2], [0, 0]), "from 0 to 1"),
        (lambda agent, rng: ([0, 0, 0], [0, 0]), "the agent chose"),
    ],
)
def test_a_faulty_player_is_named(play, message):
    sizes = Sizes(2, 2, 2, 3)
    with pytest.raises(InputError, match=message):
        OneByOne(sizes, play).probe_counts(random_policy(0, sizes), 1, np.random.default_rng(0))


def test_logged_probes_give_the_counts_of_their_law():
    model, log = random_model(2, H=4), []
    policy, rng = random_policy(2, model.sizes), np.random.default_rng(0)
    for index, probe in enumerate(moment_probes(model.sizes)):
        h = (index - 1) // 4 if index else None
        _, shown, played, _ = simulate(model, policy, 1000 + 10 * index, rng, probe)
        log += [
            (h, seen[: (h or 0) + 2], actions) for seen, actions in zip(shown.tolist(), played.tolist(), strict=True)
        ]
    problem = moment_problem(Task.of(model), log)
    assert problem.confidence.iterations == 1000 and problem.contains(model)
    assert deviations(problem.confidence.triple_counts, 1000, triple_laws(model, policy)).max() < 4.5
    with pytest.raises(InputError, match="actions 1, 1 at steps 1, 2"):
        counts_from_log(model.sizes, log[:-1120])
    with pytest.raises(InputError, match=r"log\[0\] has observations"):
        counts_from_log(model.sizes, [(1, [0, 5, 0], [0, 0])])


def test_logged_episodes_give_a_likelihood_set():
    model = random_model(3)
    played = simulate(model, random_policy(3, model.sizes), 3000)
    problem = likelihood_problem(Task.of(model), played.observations, played.actions)
    assert problem.contains(model) and not problem.contains(random_model(4))
