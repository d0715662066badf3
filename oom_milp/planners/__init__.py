"""Planners for the optimistic step. Importing this package loads no solver."""

from oom_milp.planners.protocol import Plan, Planner, Progress, Request, Status

__all__ = ["Plan", "Planner", "Progress", "Request", "Status"]
