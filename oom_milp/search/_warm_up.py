"""Loading the compiled loops before the clock starts. The first run after installing compiles them."""

from __future__ import annotations

from functools import cache

from gmpy2 import mpq

from oom_milp.program.program import ConvexSet, Kind, Program, Quantity, Shape
from oom_milp.search._halt import Halt
from oom_milp.search._tree.search import Search


@cache
def warm_up() -> None:
    """Take one step on: maximise x * y in the unit disc."""
    one = mpq(1)
    free = Quantity(Kind.FREE, (), (), -one, one)
    quantities = (free._replace(low=one), free, free, Quantity(Kind.PRODUCT, (1, 2), (), -one, one))
    program = Program(quantities, (ConvexSet(Shape.BALL, (1, 2), one, ()),), 3, 0 * one, one, (), (), (), ("",) * 4)
    list(Search(program, one, lambda _: None, Halt()).sweeps(1))
