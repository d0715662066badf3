"""An objective from outside the package goes through the formulation, the incumbent and the checker."""

import numpy as np
import pytest
from exact_problems import ODD_CASES, assert_sound, odd_problem, random_members

from oom_milp import Policy, Request, Status, plan, policy_value, verify
from oom_milp.formulation import Objective
from oom_milp.program.exact import constant
from oom_milp.program.writer import dot


class NeverActing(Objective):
    """What action 0 earns, if it is taken at every step."""

    name = "never acting"

    def write(self, draft):
        rewards = draft.problem.reward.exact.step[:, :, 0]

        def earned(h, belief):
            now = dot(map(constant, rewards[h]), belief.chances)
            later = (earned(h + 1, belief.after(o, 0)) for o in range(len(belief.chances)))
            return now + sum(later) if h + 1 < len(rewards) else now

        return earned(0, draft.first_belief)

    def witness(self, model):
        return Policy.of(model.sizes, lambda seen: 0)

    def value(self, model, policy):
        return policy_value(model, self.witness(model))

    def extremes(self, reward):
        return reward.extremes()


@pytest.mark.parametrize("name", ["plain", "finite"])
def test_it_is_planned_and_verified(name, tmp_path):
    (problem, truth), objective, proof = odd_problem(ODD_CASES[name], 0), NeverActing(), tmp_path / "proof"
    usual = plan(problem)  # first, so that its compiled program could be mistaken for the other's
    found = plan(problem, Request(1e-4, node_limit=1000, certificate=proof), objective)
    members = random_members(problem, truth, np.random.default_rng(0), 4)
    assert_sound(problem, found, max(objective.value(member, None) for member in members))
    assert found.status is Status.OPTIMAL and found.upper_bound < usual.value

    verdict = verify(problem, proof, objective)
    assert verdict and (float(verdict.value), float(verdict.upper_bound)) == pytest.approx(
        (found.value, found.upper_bound)
    )
    assert verify(problem, proof).fault == "claims: they are about 'never acting'"
    proof.write_bytes(proof.read_bytes().replace(b"never acting", b"optimal value"))
    assert verify(problem, proof).fault.startswith(("box ", "record "))
