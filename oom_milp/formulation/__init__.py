"""The optimistic step as one Pyomo model in named blocks. Nothing here knows of a solver."""

from oom_milp.formulation.assemble import build_model, build_program

__all__ = ["build_model", "build_program"]
