"""An exact optimistic planner for small POMDPs, and the OOM-UCB loop round it."""
