"""A float that remembers the rational it rounds, so that one Pyomo model serves solvers and proofs alike."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from gmpy2 import mpq
from pyomo.common.numeric_types import RegisterNumericType

from oom_milp.rational import Rational


def _arithmetic(operation: Callable[[Rational, Rational], Rational]) -> Callable[[Exact, Any], Any]:
    def method(self: Exact, other: Any) -> Any:
        if isinstance(other, Exact | int):
            return Exact(operation(self.rational, rational(other)))
        return operation(float(self), other) if isinstance(other, float) else NotImplemented

    return method


def _comparison(operation: Callable[[Any, Any], Any]) -> Any:
    def method(self: Exact, other: Any) -> Any:
        exact = isinstance(other, Exact | int)
        return operation(self.rational, rational(other)) if exact else operation(float(self), other)

    return method


class Exact(float):
    """Arithmetic with integers and other Exacts stays exact; with a plain float it gives a plain float."""

    __slots__ = ("rational",)
    rational: Rational

    def __new__(cls, number: Rational) -> Exact:
        self = super().__new__(cls, number)
        self.rational = mpq(number)
        return self

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__ = _arithmetic(operator.sub)
    __rsub__ = _arithmetic(lambda right, left: left - right)
    __truediv__ = _arithmetic(operator.truediv)
    __rtruediv__ = _arithmetic(lambda right, left: left / right)
    __hash__ = float.__hash__

    def __neg__(self) -> Exact:
        return Exact(-self.rational)

    # Pyomo drops factors that equal 1 and terms that equal 0, so comparisons must be exact too.
    __eq__, __ne__, __lt__ = _comparison(operator.eq), _comparison(operator.ne), _comparison(operator.lt)
    __le__, __gt__, __ge__ = _comparison(operator.le), _comparison(operator.gt), _comparison(operator.ge)

    def __bool__(self) -> bool:
        return bool(self.rational)

    def __reduce__(self) -> tuple[Any, ...]:
        return Exact, (self.rational,)


RegisterNumericType(Exact)


def constant(number: Rational) -> Any:
    """A rational as Pyomo should see it."""
    return int(number) if number.denominator == 1 and abs(number) < 2**53 else Exact(number)


def rational(number: Any) -> Rational:
    """The value of a constant in a model. A plain float may have been rounded, so it is refused."""
    if isinstance(number, Exact):
        return number.rational
    if isinstance(number, float) and not number.is_integer():
        raise TypeError(f"{number!r} is a plain float; write constants as Exact")
    return mpq(number)
