"""The language in which a confidence set is stated, once: named quantities of a model, and constraints on them.

Membership in floats and in rationals, the heuristics' margins, the Pyomo block and the stored file all follow from one
statement, so they cannot disagree.
"""

from oom_milp.sets.statement.constraints import AtLeast, Ball, Constraint, LeastEigenvalue, LogSum, Revealing
from oom_milp.sets.statement.expressions import Expression
from oom_milp.sets.statement.quantities import Quantities
from oom_milp.sets.statement.statement import Statement

__all__ = [
    "AtLeast",
    "Ball",
    "Constraint",
    "Expression",
    "LeastEigenvalue",
    "LogSum",
    "Quantities",
    "Revealing",
    "Statement",
]
