"""Model classes: what is known of the tables before any data."""

from oom_milp.sets.classes.finite import FiniteClass
from oom_milp.sets.classes.layout import flat
from oom_milp.sets.classes.parametric import ParametricClass

ModelClass = ParametricClass | FiniteClass

__all__ = ["FiniteClass", "ModelClass", "ParametricClass", "flat"]
