"""Simple policies for a known model, to be scored against the optimum."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp.backups import upper_bounds
from oom_milp.pomdp.beliefs import MOST_BELIEF_ENTRIES, Frontier, distinct, earnings, expand, observe, require_room
from oom_milp.pomdp.centring import ROUNDING, centred_on, search_centred
from oom_milp.pomdp.deadline import TIME_LIMIT, Deadline, OutOfReach
from oom_milp.pomdp.graph import PolicyGraph
from oom_milp.pomdp.model import POMDP
from oom_milp.pomdp.policy import Policy
from oom_milp.pomdp.value import policy_value
from oom_milp.threads import one_blas_thread

TIE = 1e-12  # relative to the size of the centred rewards that make up a value
BEAM = 100
SECONDS_PER_ENTRY = 1e-7  # roughly, for one step of QMDP over a frontier


def score(model: POMDP, policy: Policy | PolicyGraph | Callable[[tuple[int, ...]], int]) -> float:
    """The expected total reward of a table, a graph, or a function of the observations so far."""
    if isinstance(policy, PolicyGraph):
        return policy.value(model)
    table = policy.checked(model.sizes) if isinstance(policy, Policy) else Policy.of(model.sizes, policy)
    return float(policy_value(model, table))


def shortfall(model: POMDP, optimal: PolicyGraph, policy: Policy | PolicyGraph) -> float:
    """How much less `policy` earns than `optimal`; 0 where rounding explains the difference."""
    centred = centred_on(model.with_mean_rewards(), optimal)
    difference = score(centred, optimal) - score(centred, policy)
    size = max(score(_absolute(centred), optimal), score(_absolute(centred), policy))
    return 0.0 if abs(difference) <= TIE * size else difference


def _absolute(model: POMDP) -> POMDP:
    """The model with the size of each reward. Its values say how much rounding those of `model` can hold."""
    parts = {name: getattr(model.reward, name) for name in ("step", "state", "trajectory")}
    sizes = {name: abs(part) for name, part in parts.items() if part is not None}
    return replace(model, reward=replace(model.reward, **sizes))


@one_blas_thread
def qmdp_policy(model: POMDP, time_limit: float = TIME_LIMIT) -> PolicyGraph:
    """Track the belief, and act as if the state were visible from the next step on. Ties go to the lowest action."""
    _require_step_rewards(model, "QMDP")
    model = model.with_mean_rewards()
    deadline, given = Deadline(time_limit, "QMDP"), _absolute(model)
    return search_centred(model, lambda centred: _qmdp(centred, given, deadline))


def _qmdp(model: POMDP, given: POMDP, deadline: Deadline) -> PolicyGraph:
    """`given` holds the sizes of the rewards before centring, whose own rounding must not break a tie."""
    S, A, O, H = model.sizes
    visible = np.zeros((H, S, A)) if model.reward.state is None else model.reward.state.copy()
    for h in reversed(range(H - 1)):
        deadline.require()
        best = (visible[h + 1][:, None] + model.reward.step[h + 1]).max(2)  # [s, o]
        visible[h] += np.einsum("ast,at->sa", model.transition[h], (model.emission[h + 1] * best).sum(2))

    frontier, steps, stored = Frontier.first(model), [], 0
    for h in range(H):
        require_room(model, h, frontier, stored, 1)
        deadline.require(frontier.beliefs.size * O * SECONDS_PER_ENTRY)
        joint = observe(model, h, frontier.beliefs, frontier.previous)
        chance = joint.sum(2)
        seen = chance[:, :, None] * model.reward.step[h]
        values = joint @ visible[h] + seen
        error = TIE * (joint @ abs(visible[h]) + abs(seen)) + ROUNDING * earnings(given, h, joint, chance)
        actions = (values + error >= (values - error).max(2, keepdims=True)).argmax(2)[:, :, None]
        layer, frontier = expand(model, h, frontier, actions == np.arange(A))
        steps.append((actions.ravel(), np.take_along_axis(layer.successor, actions, 2).ravel()))
        stored += 8 * actions.size  # overcounted, to refuse a frontier that stays wide within seconds

    def rule(h: int, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        actions, successors = steps[h]
        return actions[nodes], successors[nodes, None] * O + np.arange(O)

    return PolicyGraph.unfold(rule, O, H, model)


@one_blas_thread
def best_memoryless_policy(model: POMDP, time_limit: float = TIME_LIMIT) -> PolicyGraph:
    """The best deterministic policy that sees only the step and its observation.

    The problem is NP-hard. A beam search finds a good policy; branch and bound then proves it best, or beats it.
    """
    _require_step_rewards(model, "the memoryless search")
    deadline = Deadline(time_limit, "the memoryless search")
    return search_centred(model.with_mean_rewards(), lambda centred: _best_memoryless(centred, deadline))


def _best_memoryless(model: POMDP, deadline: Deadline) -> PolicyGraph:
    _, _, O, H = model.sizes
    values, tables = _search_memoryless(model, -np.inf, BEAM, deadline)
    better = _search_memoryless(model, values.max() + TIE * abs(values.max()), None, deadline)
    values, tables = better if len(better[0]) else (values, tables)
    table = tables[values.argmax()].astype(int)
    return PolicyGraph.unfold(lambda h, seen: (table[h, seen], np.tile(np.arange(O), (len(seen), 1))), O, H, model)


def _search_memoryless(
    model: POMDP, floor: float, beam: int | None, deadline: Deadline
) -> tuple[np.ndarray, np.ndarray]:
    """values[n] and actions[n, h, o] of policies that beat `floor`. Without a beam, the best such is among them."""
    S, A, O, H = model.sizes
    bounds, small = upper_bounds(model, 0, H, None, deadline), np.min_scalar_type(A)
    joint = observe(model, 0, model.initial[None], np.zeros(1, int))  # [n, o, s], for each policy so far
    earned, table = np.zeros(1), np.zeros((1, 0, O), small)
    for h in range(H):
        worth = bounds[h].worth(model, h, joint)
        settled = (joint.sum(2) == 0) | (h == H - 1)  # here the choice changes nothing later, so only the best is tried
        worth[settled[:, :, None] & (worth.argmax(2)[:, :, None] != np.arange(A))] = -np.inf
        best_by_observation = worth.max(2)
        parents, chosen, so_far = np.arange(len(joint)), np.zeros((len(joint), 0), small), earned
        for o in range(O):
            deadline.require()
            # Bounds are built by adding alone: taking a huge term out of a sum would leave only its rounding.
            partial = so_far[:, None] + worth[parents, o]
            options = partial + best_by_observation[:, o + 1 :].sum(1)[parents, None]
            rows, actions = np.nonzero(options > floor)
            if beam is not None:
                best = np.argsort(-options[rows, actions], kind="stable")[:beam]
                rows, actions = rows[best], actions[best]
            if len(rows) * O * (S + A + h // 8) > MOST_BELIEF_ENTRIES:
                raise OutOfReach(
                    f"horizon {H} is too long for the memoryless search: {len(rows):,} policies at step {h + 1}"
                )
            parents, so_far = parents[rows], partial[rows, actions]
            chosen = np.column_stack([chosen[rows], actions.astype(small)])
        gains = earnings(model, h, joint, joint.sum(2))[parents[:, None], np.arange(O), chosen]
        earned, table = earned[parents] + gains.sum(1), np.concatenate([table[parents], chosen[:, None]], axis=1)
        if h == H - 1 or not len(parents):
            break
        joint, before = np.zeros((len(parents), O, S)), joint[parents]
        for a in range(A):
            states = ((chosen == a)[:, None] @ before)[:, 0] @ model.transition[h, a]
            joint += states[:, None] * model.emission[h + 1, a].T
        order = np.argsort(-earned, kind="stable")  # of policies that leave the same law, the richest is kept
        kept = order[distinct(joint[order].reshape(len(order), -1), np.zeros(len(order), int))[0]]
        joint, earned, table = joint[kept], earned[kept], table[kept]
    return earned, table


def _require_step_rewards(model: POMDP, method: str) -> None:
    if model.reward.trajectory is not None:
        raise InputError(f"{method} needs rewards that add up step by step, not trajectory_reward")
