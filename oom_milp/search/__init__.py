"""Branch and bound for bilinear programs. Every bound is recomputed from multipliers, with rounding accounted for.

docs/search.md is the guide. The folders whose names start with an underscore are private.
"""

from oom_milp.search._halt import Halt, Halted
from oom_milp.search._tree.search import Search
from oom_milp.search._warm_up import warm_up, warm_up_for

__all__ = ["Halt", "Halted", "Search", "warm_up", "warm_up_for"]
