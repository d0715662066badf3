import itertools
import json
import math
import re
from pathlib import Path

import numpy as np
import pytest
from policy_problems import some_policy, two_unknowns

from oom_milp import (
    POMDP,
    InputError,
    LikelihoodSet,
    Problem,
    Request,
    evaluate,
    fit,
    policy_value,
    read_model,
    read_problem,
    verify,
    write_problem,
)
from oom_milp.learning import Task
from oom_milp.learning.logs import likelihood_problem
from oom_milp.pomdp.episodes import ENDED, Episodes, EpisodeTree
from oom_milp.pomdp.simulate import simulate, transition_rewards
from oom_milp.sets.classes.layout import unflatten
from oom_milp.sets.likelihood.predictors import dirichlet_evidence
from oom_milp.sets.space.score import Score

CLINIC = Path(__file__).parents[2] / "instances/logs/clinic.json"
TIGER = """episode,step,observation,action,reward
a,0,,listen,-1
a,1,hear-right,open-left,10
b,0,,open-left,-100
b,1,hear-left,listen,-1
b,2,hear-right,listen,-1
b,3,hear-right,,
"""
ROWS = TIGER.splitlines()


@pytest.fixture
def fitted(tmp_path):
    def from_text(text, model="tiger", encoding="utf-8", **options):
        (tmp_path / "log.csv").write_bytes(text.encode(encoding))
        return fit(model, tmp_path / "log.csv", **options)

    return from_text


@pytest.mark.parametrize(
    "text, encoding",
    [
        (TIGER, "utf-8"),
        (TIGER.replace(",", ";").replace("-1\n", "-1,0\n").replace("\n", "\r\n"), "utf-8-sig"),
        (TIGER.replace(",", "\t").upper(), "utf-16"),
        ('Trial "7", été\n\n' + "\n,,,,\n".join([ROWS[0], *ROWS[:0:-1], ROWS[0]]), "cp1252"),
        ("\n".join(", ".join(['"x, y"', *row.split(",")[::-1]]) for row in ROWS), "utf-8"),
        (re.sub(r",(\d),", lambda step: f",{int(step[1]) + 1}.0,", TIGER).replace("listen", "0"), "utf-8"),
    ],
)
def test_a_log_is_read_as_people_save_it(fitted, text, encoding):
    seen, played, counts, paid = fitted(text, encoding=encoding).confidence.data
    assert seen.tolist() == [[0, 0, 1, 1], [0, 1, ENDED, ENDED]] and counts.tolist() == [1, 1]
    assert played.tolist() == [[1, 0, 0], [0, 1, ENDED]] and paid.tolist() == [[-100, -1, -1], [-1, 10, 0]]


@pytest.mark.parametrize(
    "old, new, message",
    [
        ("b,1,hear-left", "b,1,roar", "line 5: observation is 'roar'; the model's observations are hear-left, "),
        ("b,1,hear-left,listen", "b,1,hear-left,3", "line 5: action is '3'"),
        ("b,1,hear-left,listen,-1\n", "", "line 5: episode b has step 2, but no step 1"),
        ("b,2,", "b,1,", "line 6: episode b has step 1 again, after line 5"),
        ("b,2,", "b,1.5,", "line 6: step is '1.5'"),
        ("b,2,", ",2,", "line 6: the episode is missing"),
        ("b,2,hear-right", "b,2,", "line 6: the observation is missing"),
        ("right,listen", "right,", "line 6: the action is missing"),
        ("right,listen,-1", "right,listen,", "line 6: the reward is missing"),
        ("right,listen,-1", "right,listen,-1,5", "line 6 has 6 cells"),
        ("left,10", "left,9", "line 3: reward is '9'; it must be exactly one of those that the model can pay there"),
        ("b,3,hear-right,,", "b,3,0,0,-1\nb,4,0,0,-1", "line 8: the episode has more steps"),
        ("b,0,", "b,0,hear-right", "line 4: the model shows nothing before the first action"),
        ("b,2,", 'b,"2,', "line 7: unexpected end of data"),
        (",action", ",move", "line 1 lacks action"),
        (",reward", ",Step", "line 1: the column step is given twice"),
        (TIGER, ROWS[0], "no rows"),
        (TIGER, "", "no header"),
    ],
)
def test_a_fault_is_refused_with_its_line(fitted, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        fitted(TIGER.replace(old, new))


def clinic_with(tmp_path, **changes):
    model = json.loads(CLINIC.read_text())
    model["class"] |= changes.pop("tables", {})
    (tmp_path / "model.json").write_text(json.dumps(model | changes))
    return tmp_path / "model.json"


def test_an_episode_that_known_zeros_rule_out_is_refused(fitted, tmp_path):
    moves = [[[1, 0], [name, f"1 - {name}"]] for name in ("usual_cures", "new_cures")]
    model = clinic_with(tmp_path, tables={"emission": [[1, 0], [0, 1]], "transition": moves})
    with pytest.raises(InputError, match="line 4: the episode is impossible"):
        fitted("episode,step,observation,action\n1,1,flagged,new\n1,2,clear,new\n1,3,flagged,new\n", model)


def test_names_that_are_numbers_are_never_taken_for_indices(fitted, tmp_path):
    model, header = clinic_with(tmp_path, observations=["1", "2"]), "episode,step,observation,action\n"
    assert fitted(header + "1,1,1.0,0\n1,2,2,0", model).confidence.observations.tolist() == [[0, 1, ENDED]]
    with pytest.raises(InputError, match="line 2: observation is '0'"):
        fitted(header + "1,1,0,0\n1,2,1,0", model)


def test_rewards_as_data_leave_every_value_as_it_was(fitted, tmp_path):
    truth = read_model("tiger", discount=0.9).model
    write_problem(fitted(TIGER, discount=0.9), tmp_path / "problem.json")
    problem = read_problem(tmp_path / "problem.json")
    member = problem.models.model(problem.models.locate(truth), problem.reward)
    for policy in (some_policy(truth.sizes, seed) for seed in range(3)):
        assert policy_value(member, policy) == pytest.approx(policy_value(truth, policy))
    # Episode a hears right and finds the tiger there. Episode b meets it, and after a blind draw hears it twice.
    chances = 0.5 * 0.85, 0.5 * 0.5 * (0.85**2 + 0.15**2) / 2
    assert problem.confidence.log_likelihood(member) == pytest.approx(math.log(math.prod(chances)))


def test_a_rule_of_ones_own_is_given_the_episodes(fitted):
    def likely(data):
        seen, played, _, paid = data.episodes
        yield data.model.probability(seen, played, paid) >= 0.05

    assert fitted(TIGER, set=likely).statement.constraints[0].kind == "at least"
    with pytest.raises(InputError, match="planned in advance"):
        fitted(TIGER, set="moments")


def ending_on_rewards(seed):
    """A problem with rewards of 0 or 1 on moves, a member, and episodes that end once a move pays 0."""
    problem, grid = two_unknowns(seed, 3, "transition_reward")
    reward = problem.reward.mapped(np.round)
    truth = problem.models.model(problem.models.locate(grid.pick(0)), reward)
    rng = np.random.default_rng(seed)
    states, seen, played, _ = simulate(truth, some_policy(truth.sizes, 0), 300, rng, rng.integers(2, size=(300, 3)))
    paid, played = transition_rewards(truth, states, seen, played), played[:, :2].copy()
    for h in (1, 0):
        ends = paid[:, h] == 0
        seen[ends, h + 1 :], played[ends, h + 1 :], paid[ends, h + 1 :] = ENDED, ENDED, 0
    return problem.models, truth, Episodes.merged([Episodes.of(truth.sizes, seen, played, np.ones(300), paid)])


def test_a_sample_keeps_frequent_episodes_and_every_count_in_expectation():
    counts = np.array([1000, 7, 3, *[1] * 97])
    episodes, rng = Episodes(np.arange(100)[:, None], np.zeros((100, 0), int), counts), np.random.default_rng(0)
    samples = [episodes.thinned(20, rng) for _ in range(2000)]
    assert all(sample.counts[0] == 1000 for sample in samples)
    assert 17 <= np.mean([len(sample.counts) for sample in samples]) <= 20
    mean = np.mean([np.bincount(sample.observations[:, 0], sample.counts, 100) for sample in samples], 0)
    assert mean == pytest.approx(counts, abs=0.25)


@pytest.mark.parametrize("seed", range(2))
def test_exploring_on_a_sample_gives_the_same_threshold(seed, monkeypatch):
    instance, rng = read_model("two-state", 6), np.random.default_rng(seed)
    truth, probes = instance.model, rng.integers(2, size=(5000, 6))
    _, seen, played, _ = simulate(truth, some_policy(truth.sizes, 0), 5000, rng, probes)
    on_all = likelihood_problem(Task.of(instance), seen, played).confidence
    monkeypatch.setattr("oom_milp.sets.likelihood.rule.SAMPLED_EPISODES", 50)
    on_sample = likelihood_problem(Task.of(instance), seen, played).confidence
    assert len(on_all.counts) > 500
    assert on_sample.threshold == pytest.approx(on_all.threshold, abs=0.5)
    assert on_sample.threshold < on_sample.log_likelihood(truth)


def test_the_ways_to_end_have_probabilities_that_add_up_to_one():
    """In a model, and under the Dirichlet predictor. The threshold's proof needs no more."""
    _, truth, _ = ending_on_rewards(1)
    ways = [([o, ENDED, ENDED], [1, ENDED], [0, 0]) for o in range(2)]
    ways += [([o, p, ENDED], [1, 0], [1, 0]) for o, p in itertools.product(range(2), repeat=2)]
    ways += [(list(seen), [1, 0], [1, 1]) for seen in itertools.product(range(2), repeat=3)]
    each = [Episodes.of(truth.sizes, [seen], [played], [1], [paid]) for seen, played, paid in ways]
    assert EpisodeTree(Episodes.merged(each)).probabilities(truth).sum() == pytest.approx(1)
    assert sum(math.exp(dirichlet_evidence(one, truth.sizes, truth.reward)) for one in each) == pytest.approx(1)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_and_the_fit_agree_with_the_likelihood_of_short_episodes(seed, tmp_path, monkeypatch):
    if seed:  # as for a large log
        monkeypatch.setattr("oom_milp.pomdp.episodes.MOST_GATHERED", 0)
    models, truth, episodes = ending_on_rewards(seed)
    tree, points = EpisodeTree(episodes), np.array(list(itertools.product(np.linspace(0.01, 0.99, 99), repeat=2)))
    (offset, slope), at_truth = models.affine_map, models.locate(truth)
    grid = POMDP(*unflatten(offset + points @ slope.T, truth.sizes), truth.reward)
    value, slopes = Score(tree, episodes.counts, truth.reward, 2)(truth)
    nudged = [tree.log_likelihood(models.model(at_truth + step, truth.reward)) for step in 1e-7 * np.eye(2)]
    assert value == pytest.approx(tree.log_likelihood(truth))
    assert slopes @ slope == pytest.approx((np.array(nudged) - value) / 1e-7, abs=1e-3)

    problem, policy = Problem(models, truth.reward, LikelihoodSet(episodes, value - 3)), some_policy(truth.sizes, seed)
    found = evaluate(problem, policy, Request(1e-3, node_limit=30, certificate=tmp_path / "proof"))
    values = policy_value(grid, policy)[tree.log_likelihood(grid) >= value - 3]
    assert found.worst.bound <= values.min() <= found.worst.value + 0.02
    assert found.best.bound >= values.max() >= found.best.value - 0.02
    assert verify(problem, tmp_path / "proof")


@pytest.mark.parametrize("seen, played", [([ENDED] * 3, [ENDED] * 2), ([0, ENDED, 0], [0, 0]), ([0, 0, ENDED], [0, 0])])
def test_an_end_must_be_the_end(seen, played):
    with pytest.raises(InputError, match="before the episode's end"):
        LikelihoodSet.of(read_model("two-state").model.sizes, [seen], [played], [1], -1)


def test_merging_keeps_episodes_of_different_lengths_apart():
    sizes, rows = read_model("two-state").model.sizes, []
    for length in (1, 2, 3):
        for events in itertools.product(range(2), repeat=2 * length - 1):
            rest = [ENDED] * (3 - length)
            rows.append(([*events[::2], *rest], [*events[1::2], *rest]))
    episodes = Episodes.of(sizes, *zip(*rows, strict=True), np.ones(len(rows)))
    assert Episodes.merged([episodes, episodes]).counts.tolist() == [2] * len(rows)
