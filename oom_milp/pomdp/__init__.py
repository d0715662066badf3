"""POMDPs, policies, their values and the observable operators."""

from oom_milp.pomdp.model import POMDP, Names, Sizes
from oom_milp.pomdp.policy import Policy
from oom_milp.pomdp.reward import Reward
from oom_milp.pomdp.value import optimal_policy, optimal_value, policy_value

__all__ = ["POMDP", "Names", "Policy", "Reward", "Sizes", "optimal_policy", "optimal_value", "policy_value"]
