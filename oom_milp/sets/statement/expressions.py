"""Arrays of polynomials in a model's quantities. They are only written down here, and evaluated elsewhere."""

from __future__ import annotations

import math
from functools import cached_property
from numbers import Rational as ExactNumber
from typing import Any, NoReturn

import numpy as np

from oom_milp.errors import InputError
from oom_milp.pomdp import checks
from oom_milp.rational import decimals

MOST_ENTRIES = 10**7
MOST_FACTORS = 100  # in one term; exact numbers grow with them
LARGEST_MAGNITUDE = 1e100  # its square is still a float


class Expression:
    """An array whose entries depend on the model. It is indexed, added and multiplied like a NumPy array.

    Attributes:
        operation: "constant", a named quantity, "take", "stack", "add", "subtract", "multiply" or "sum".
        shape: as in NumPy.
        operands: the expressions that it is made of.
        detail: whatever else the operation needs, such as the flat indices to take.
        magnitude: about how large its terms can be, which is what its rounding error is relative to.
        factors: the most quantities and constants that one of its terms multiplies.
    """

    __array_ufunc__ = None  # so that `array - expression` comes here too
    sizes: Any = None  # for a named quantity, those of its model

    def __init__(
        self,
        operation: str,
        shape: tuple[int, ...],
        operands: tuple[Expression, ...] = (),
        detail: Any = None,
        magnitude: float = 1.0,
    ) -> None:
        if math.prod(shape) > MOST_ENTRIES:
            raise InputError(f"an expression of shape {shape} has more than {MOST_ENTRIES:,} entries")
        self.operation, self.shape, self.operands = operation, shape, operands
        self.detail, self.magnitude = detail, magnitude
        factors = [operand.factors for operand in operands]
        self.factors: int = sum(factors) if operation == "multiply" else max(factors, default=1)
        if self.factors > MOST_FACTORS:
            raise InputError(f"an expression has a term of more than {MOST_FACTORS} factors")
        if magnitude > LARGEST_MAGNITUDE:
            raise InputError(f"an expression has terms larger than {LARGEST_MAGNITUDE:g}; rescale it")

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single number has no length")
        return self.shape[0]

    @property
    def _places(self) -> np.ndarray:
        return np.arange(self.size).reshape(self.shape)

    def take(self, places: Any) -> Expression:
        """The entries at these flat indices, in their shape."""
        if self.operation == "take":
            return self.operands[0].take(self.detail.ravel()[places])
        return Expression("take", np.shape(places), (self,), np.asarray(places), self.magnitude)

    def __getitem__(self, index: Any) -> Expression:
        return self.take(self._places[index])

    def reshape(self, *shape: Any) -> Expression:
        return self.take(self._places.reshape(*shape))

    def swapaxes(self, first: int, second: int) -> Expression:
        return self.take(self._places.swapaxes(first, second))

    @property
    def T(self) -> Expression:
        return self.take(self._places.T)

    def sum(self, axis: int | None = None) -> Expression:
        """Over one axis, or over all."""
        rows = self.reshape(-1) if axis is None else self.take(np.moveaxis(self._places, axis, -1))
        return sum_of_rows(rows)

    def __add__(self, other: Any) -> Expression:
        return combined("add", self, other)

    def __sub__(self, other: Any) -> Expression:
        return combined("subtract", self, other)

    def __rsub__(self, other: Any) -> Expression:
        return combined("subtract", other, self)

    def __mul__(self, other: Any) -> Expression:
        return combined("multiply", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Expression:
        return 0 - self

    def __truediv__(self, divisor: Any) -> Expression:
        known = constant("a divisor", divisor)
        if not known.floats.all():
            raise InputError("a divisor is 0")
        return self * (1 / known.exact)

    def __rtruediv__(self, other: Any) -> NoReturn:
        raise InputError("a divisor must be known numbers, and not depend on the model")

    def __pow__(self, exponent: int) -> Expression:
        if not isinstance(exponent, int | np.integer) or not 1 <= exponent <= MOST_FACTORS:
            raise InputError(f"an exponent is {exponent!r}; a polynomial needs a whole number in [1, {MOST_FACTORS}]")
        return math.prod([self] * (exponent - 1), start=self)

    def __matmul__(self, other: Any) -> Expression:
        return _matrix_product(self, expression_of(other))

    def __rmatmul__(self, other: Any) -> Expression:
        return _matrix_product(expression_of(other), self)

    def __le__(self, other: Any) -> Any:
        return _at_least_zero(other - self)

    def __ge__(self, other: Any) -> Any:
        return _at_least_zero(self - other)

    def __lt__(self, other: Any) -> NoReturn:
        raise InputError("a confidence set is closed; use <= or >=, not < or >")

    __gt__ = __lt__

    def __float__(self) -> NoReturn:
        raise InputError("an expression depends on the model, so it is no number; for logarithms use LogSum")

    def __abs__(self) -> NoReturn:
        raise InputError("an absolute value is no polynomial; use a Ball with norm=1 or norm=math.inf")

    def __bool__(self) -> NoReturn:
        raise InputError("an expression depends on the model, so it is neither true nor false")

    def __repr__(self) -> str:
        return f"Expression({self.operation}, shape {self.shape})"


class Constant(Expression):
    """Known numbers. A float stands for the shortest decimal that prints as it, and a fraction for itself."""

    def __init__(self, field: str, numbers: Any) -> None:
        self.floats = checks.numbers(field, numbers)
        given = np.array(numbers)  # a copy, which the caller cannot change
        has_fractions = given.dtype == object and any(isinstance(number, ExactNumber) for number in given.flat)
        magnitude = float(abs(self.floats).max(initial=0))
        super().__init__("constant", self.floats.shape, (), given if has_fractions else self.floats, magnitude)

    @cached_property
    def exact(self) -> np.ndarray:
        return np.asarray(decimals(self.detail), object)


def constant(field: str, numbers: Any) -> Constant:
    """`numbers`, which must not depend on the model. `field` names them in an error."""
    if isinstance(numbers, Constant):
        return numbers
    if _holds_expression(numbers):
        raise InputError(f"{field} must be known numbers, and not depend on the model")
    return Constant(field, numbers)


def expression_of(term: Any) -> Expression:
    """An expression, numbers, or nested lists that hold expressions of one shape."""
    if isinstance(term, Expression):
        return term
    return stacked([expression_of(part) for part in term]) if _holds_expression(term) else Constant("a term", term)


def _holds_expression(term: Any) -> bool:
    return isinstance(term, Expression) or (isinstance(term, list | tuple) and any(map(_holds_expression, term)))


def stacked(parts: list[Expression]) -> Expression:
    if len({part.shape for part in parts}) != 1:
        raise InputError("the expressions in a list must have one shape")
    magnitude = max(part.magnitude for part in parts)
    return Expression("stack", (len(parts), *parts[0].shape), tuple(parts), None, magnitude)


def combined(operation: str, first: Any, second: Any) -> Expression:
    x, y = expression_of(first), expression_of(second)
    try:
        shape = np.broadcast_shapes(x.shape, y.shape)
    except ValueError:
        raise InputError(f"cannot {operation} arrays of shapes {x.shape} and {y.shape}") from None
    magnitude = x.magnitude * y.magnitude if operation == "multiply" else x.magnitude + y.magnitude
    return Expression(operation, shape, (x, y), None, magnitude)


def sum_of_rows(rows: Expression) -> Expression:
    return Expression("sum", rows.shape[:-1], (rows,), None, rows.magnitude * math.sqrt(rows.shape[-1]))


def _matrix_product(left: Expression, right: Expression) -> Expression:
    if not (left.ndim and right.ndim) or left.shape[-1] != right.shape[max(right.ndim - 2, 0)]:
        raise InputError(f"cannot multiply matrices of shapes {left.shape} and {right.shape}")
    if right.ndim == 1:
        return sum_of_rows(left * right)
    columns = right.swapaxes(-1, -2)
    return sum_of_rows(left * columns if left.ndim == 1 else left[..., None, :] * columns[..., None, :, :])


def _at_least_zero(difference: Expression) -> Any:
    from oom_milp.sets.statement.constraints import AtLeast  # which is made of expressions

    return AtLeast(difference, 0)
