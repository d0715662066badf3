"""Blocks `tables` and `operators` for S < O with nothing known: the square case, inside the emission's range."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from gmpy2 import mpq

from oom_milp.formulation.basis import BasisChoice, are_bases, bases_in, bases_of
from oom_milp.formulation.charts import Located, Range, charts
from oom_milp.formulation.operators import (
    Operators,
    by_observation,
    detached_first,
    detached_moments,
    distinct_moves,
    operator_numbers,
    square_moments,
    square_values,
    two_state_moments,
)
from oom_milp.formulation.reformulation import Draft, Point, Reformulation, Stage
from oom_milp.formulation.symmetry import is_symmetric, sorted_by
from oom_milp.formulation.tables import EMISSION_PRIORITY
from oom_milp.pomdp import POMDP
from oom_milp.program.exact import constant
from oom_milp.program.writer import Expr, Index, Writer, dot, table, variable_name
from oom_milp.rational import Rational, inverse, root_above
from oom_milp.sets import Ball, Problem
from oom_milp.sets.statement import Expression, Statement
from oom_milp.sets.statement.expressions import Constant

HALF = mpq(1, 2)


@dataclass(frozen=True)
class EmissionRange(Reformulation):
    """In a symmetric problem with 1 < S < O, every history's vector lies in the emission's range: S coordinates do.

    In those coordinates the emission is square, so the operators are those of `SquareOperators`, or with two states
    those of `TwoByTwo`. The states are sorted by their first main coordinate. No vector that spans the range is longer
    than `span_norms`. With two states, sigma_min >= alpha puts their laws at least sqrt(2) alpha apart, which bounds
    the slopes; in a stationary class they are differences of transition probabilities, and need no alpha.

    An operator acts on any other vector through that vector's orthogonal projection on the range. The projection's
    coordinates are the vector's own mass and main coordinates, plus those of the projection of what these leave out.
    If the set holds an image B n in a ball, each coordinate of the image is a linear function of its entries. So it is
    no farther from the centre's than the radius times that function's dual norm, which `radii` bounds.
    For `detached`, see `detached_moments`.
    """

    name, stage, writes_operators = "emission range", Stage.TABLES, True
    bases: tuple[BasisChoice, ...] = field(compare=False)
    detached: bool = False

    def applies(self, problem: Problem, earlier: Sequence[Reformulation]) -> bool:
        S, _, O, _ = problem.sizes
        has_operators = problem.statement.alpha is not None or (S == 2 and problem.models.stationary)
        if self.detached and problem.statement.alpha is None:
            return False
        return 1 < S < O and is_symmetric(problem) and has_operators and are_bases(self.bases, problem)

    def numbers(self, problem: Problem) -> dict[str, np.ndarray]:
        S, bases = problem.sizes.states, bases_of(self.bases, problem.sizes.horizon)
        limit = max(max(basis.limits[1:]) for basis in bases)
        on_axes = max(root_above((basis.norms[1:] ** 2).sum()) for basis in bases)
        span_norms = [max(basis.norms[0] for basis in bases) + S * limit * on_axes] + [on_axes] * (S - 1)
        numbers = {
            "limit": limit,
            "span_norms": span_norms,
            "metric": [basis.vectors.T @ basis.vectors for basis in bases],
            "half_norms": [np.outer(_by_kind(basis.dual_norms()), basis.norms) * HALF for basis in bases],
        }
        if alpha := problem.statement.alpha:
            least_apart = 2 * alpha / (root_above(2) * on_axes)
            numbers |= {"least_apart": least_apart, "steepest": 2 * limit / least_apart}
        for place, expression in enumerate(problem.statement.expressions):
            if expression.operation == "operators" and (held := held_near(problem.statement, expression)):
                h = expression.detail
                now, after = bases[h].inverse, bases[h + 1].inverse
                known, radius, by_norm = held
                reach = bases[h + 1].dual_norms() if by_norm else abs(after).sum(1)
                numbers[f"centres_{place}"] = now @ known.transpose(0, 1, 4, 2, 3) @ after.T
                numbers[f"radii_{place}"] = radius * np.outer(_by_kind(abs(now).sum(1)), _by_kind(reach))
        return operator_numbers(problem, self.bases) | numbers

    def write(self, draft: Draft) -> None:
        _Blocks(draft, len(self.bases), self.detached)

    def _located(self, problem: Problem, member: POMDP) -> list[Located]:
        bases = bases_of(self.bases, problem.sizes.horizon)
        return [Located.of(emission, basis) for emission, basis in zip(member.emission[:, 0], bases, strict=True)]

    def representative(self, problem: Problem, answer: np.ndarray) -> np.ndarray:
        located = self._located(problem, problem.models.model(answer, problem.reward))
        return sorted_by(problem, answer, np.array([each.u[:, 1] for each in located]))

    def point(self, problem: Problem, answer: np.ndarray, member: POMDP) -> Point:
        located, bases = self._located(problem, member), bases_of(self.bases, problem.sizes.horizon)
        point = Point()
        values: dict[Index, Expr] = {("first",): member.initial @ located[0].u[:, 1], ("initial",): member.initial}
        for h, each in enumerate(located[: len(self.bases)]):
            point |= each.point(h)
            spanning = each.span @ bases[h].vectors.T
            values["u", h] = each.u
            own = np.eye(len(spanning.T), dtype=int)[[0, *charts(*spanning.shape)[each.chart].main]]
            values["projection", h] = inverse(spanning @ spanning.T) @ spanning @ bases[h].vectors - own * HALF
        for h in distinct_moves(problem):
            u, moves = located[h].u, member.transition[h]
            f, values["transition", h] = moves @ located[h + 1].u, moves
            if len(u) > 2:
                x = u @ inverse(u.T @ u)
                values |= {(name, h): array for name, array in square_values(u, f, x).items()}
                continue
            stretch = 1 if problem.models.stationary else np.subtract(*located[h + 1].u[:, 1]) / np.subtract(*u[:, 1])
            values["slope", h] = slopes = stretch * (moves[:, 0, 0] - moves[:, 1, 0])
            values["level", h] = f[:, 0, 1] - slopes * u[0, 1]
        for (name, *step), array in values.items():
            point |= {variable_name(name, (*step, *index)): x for index, x in np.ndenumerate(np.array(array, object))}
        return point


def _by_kind(sizes: np.ndarray) -> list[Rational]:
    """The mass's, and the largest of any other coordinate, since any may be a main one."""
    return [sizes[0], max(sizes[1:])]


def held_near(statement: Statement, images: Expression) -> tuple[np.ndarray, Rational, bool] | None:
    """If balls hold all of B n near known numbers: those, the radius, and whether each vector B n is in one 2-ball."""
    for ball in statement.constraints:
        if not isinstance(ball, Ball):
            continue
        inner, places = ball.vectors, np.arange(ball.vectors.size)
        owners = places // inner.shape[-1]
        while inner.operation == "take":
            places, inner = inner.detail.ravel()[places], inner.operands[0]
            places = np.arange(inner.size)[places]  # an index may count from the end
        if inner.operation != "subtract" or inner.operands[0] is not images or inner.shape != images.shape:
            continue
        if isinstance(known := inner.operands[1], Constant) and len(set(places.tolist())) == inner.size:
            owner = np.empty(inner.shape, int)
            owner.flat[places] = owners
            together = ball.norm <= 2 and (owner == owner[:, :, :, :1]).all()
            return np.broadcast_to(known.exact, inner.shape), ball.radius.exact.max(initial=0), bool(together)
    return None


class _Blocks:
    def __init__(self, draft: Draft, distinct: int, detached: bool) -> None:
        self.draft, self.limit, (S, _, _, H) = draft, draft.data["limit"], draft.problem.sizes
        self.tables = draft.block("tables", "Each emission's range, the states' laws in it, and how they are mixed")
        self.writer = draft.block("operators", "B(a, o) on the emission's range")
        self.answers: dict[int, Expr] = {}
        bases = bases_in(draft.data)
        self.ranges = [Range(self.tables, h, bases[h], S, self.limit) for h in range(distinct)] * (H // distinct)
        self.u = [self._states(h) for h in range(distinct)] * (H // distinct)
        draft.emissions = np.array([self._emission(h) for h in range(distinct)] * (H // distinct), object)
        first = self._first()
        moments = [self._two_states(h) if S == 2 else self._more_states(h) for h in distinct_moves(draft.problem)]
        if detached:
            limits, largest_x = self.ranges[0].limits, draft.data["span_norms"] * draft.data["inverse_alpha"]
            first = detached_first(self.writer, first, limits)
            moments = [detached_moments(self.writer, h, x, limits, limits, largest_x) for h, x in enumerate(moments)]
        repeats = H - 1 if draft.models.stationary else 1
        steps = [self._operators(h, moment) for h, moment in enumerate(moments)]
        projections = (
            [self._projection(h) for h in range(len(moments))]
            if "operators" in draft.problem.statement.operations
            else []
        )
        draft.operators = RangeOperators(
            first, steps * repeats, self.ranges, moments * repeats, projections * repeats, draft.data
        )
        # With one step, a stationary class's transitions are in no table, and any value serves.
        draft.answer = [self.answers.get(j, 0) for j in range(len(draft.models.parameters))]

    def _answer(self, entries: np.ndarray, values: Sequence[Expr]) -> None:
        """The class's parameters are all but the last entry of each distribution."""
        for entry, value in zip(entries[:-1], values, strict=False):
            self.answers.update(dict.fromkeys(entry.slopes, value))

    def _states(self, h: int) -> np.ndarray:
        S, limit, tables = self.draft.problem.sizes.states, self.limit, self.tables
        u = table(
            (S, S), lambda s, i: tables.variable("u", (h, s, i), -limit, limit, priority=EMISSION_PRIORITY) if i else 1
        )
        for s in range(1, S):
            apart = self.draft.data.get("least_apart", 0) if S == 2 else 0
            tables.require("order", (h, s), apart, u[s - 1, 1] - u[s, 1], None)
        return u

    def _emission(self, h: int) -> list[list[Expr]]:
        rows = []
        for s, state in enumerate(self.u[h]):
            rows.append(
                [self.tables.define("emission", (h, s, o), x, 0, 1) for o, x in enumerate(self.ranges[h].vector(state))]
            )
            self._answer(self.draft.models.emission[h, 0, s], rows[-1])
            for o, chance in enumerate(rows[-1]):
                self.tables.require("shown", (h, s, o), 0, chance, None)
        return rows

    def _between(self, name: str, index: Index, mean: Expr, h: int, entries: np.ndarray) -> None:
        """With two states, `mean` mixes their main coordinates at step h, with the weights that `entries` are."""
        first, second = self.u[h][:, 1]
        self.tables.require(f"{name}_above", index, 0, mean - second, None)
        self.tables.require(f"{name}_below", index, None, mean - first, 0)
        self._answer(entries, [(mean - second) / (first - second)])

    def _mixture(self, name: str, index: Index, h: int, entries: np.ndarray) -> list[Expr]:
        """With more states, the weights are variables."""
        weights = [self.tables.variable(name, (*index, t), 0, 1) for t in range(len(entries) - 1)]
        self.tables.require(f"{name}_rest", index, None, sum(weights), 1)
        self._answer(entries, weights)
        means = (last + dot(weights, [other - last for other in others]) for *others, last in self.u[h].T[1:])
        return [
            1,
            *(self.writer.define(f"{name}_mean", (*index, i), x, -self.limit, self.limit) for i, x in enumerate(means)),
        ]

    def _first(self) -> list[Expr]:
        if self.draft.problem.sizes.states > 2:
            return self._mixture("initial", (), 0, self.draft.models.initial)
        first = self.tables.variable("first", (), -self.limit, self.limit)
        self._between("first", (), first, 0, self.draft.models.initial)
        return [1, first]

    def _two_states(self, h: int) -> np.ndarray:
        models, u = self.draft.models, list(self.u[h][:, 1])
        steepest, lines = 1 if models.stationary else self.draft.data["steepest"], []
        for a, rows in enumerate(models.transition[h]):
            slope = self.tables.variable("slope", (h, a), -steepest, steepest)
            level = self.tables.variable("level", (h, a), -self.limit * (1 + steepest), self.limit * (1 + steepest))
            for s in range(2):
                self._between("ahead", (h, a, s), level + slope * u[s], h + 1, rows[s])
            lines.append((level, slope))
        return two_state_moments(self.writer, h, u, lines)

    def _more_states(self, h: int) -> np.ndarray:
        draft, moves = self.draft, self.draft.models.transition[h]
        f = [
            [self._mixture("transition", (h, a, s), h + 1, row) for s, row in enumerate(rows)]
            for a, rows in enumerate(moves)
        ]
        limits, weights = self.ranges[h].limits, draft.data["span_norms"] * draft.data["inverse_alpha"]
        return square_moments(self.writer, h, self.u[h], np.array(f, object), limits, limits, weights)

    def _operators(self, h: int, moment: np.ndarray) -> np.ndarray:
        (S, A, O, _), span = self.draft.problem.sizes, self.ranges[h].span
        lifted = table((A, O, S, S), lambda a, l, i, j: dot(span[:, l], moment[a, :, i, j]))
        return by_observation(self.writer, h, lifted, self.ranges[h].basis)

    def _projection(self, h: int) -> np.ndarray:
        """[i, j]: the coordinates of the projection of axis j, less half of the axis's own.

        Taking away that half changes nothing for a vector with no main part. It leaves half the axis's reflection in
        the range, which is half as long as the axis.
        """
        (S, _, O, _), writer, each = self.draft.problem.sizes, self.writer, self.ranges[h]
        metric = self.draft.data["metric"][h]
        inner = table((S, O), lambda i, j: writer.define("inner", (h, i, j), dot(each.span[i], metric[j])))
        gram = table((S, S), lambda i, k: dot(inner[min(i, k)], each.span[max(i, k)]))

        def coordinate(i: int, j: int) -> Expr:
            end = self.draft.data["half_norms"][h, min(i, 1), j]
            return writer.variable("projection", (h, i, j), -end, end, implicit=True, priority=0.1) if j else 0

        projection, halves = table((S, O), coordinate), table((O, O), lambda j, k: constant(HALF) if j == k else 0)
        for j in range(1, O):
            whole = [x + half for x, half in zip(projection[:, j], each.main_part(halves[j]), strict=True)]
            for i in range(S):
                writer.require("normal", (h, i, j), 0, dot(gram[i], whole) - inner[i, j], 0)
        return projection


@dataclass
class RangeOperators(Operators):
    moments: list[np.ndarray]  # [h][a, l, i, j], in the ranges' coordinates
    projections: list[np.ndarray]
    data: dict[str, Expr]

    def times(self, writer: Writer, index: Index, h: int, vectors: np.ndarray) -> np.ndarray:
        (K, A, O, P), now, after = vectors.shape, self.bases[h], self.bases[h + 1]
        centres, radii = (self.data.get(f"{name}_{index[0]}") for name in ("centres", "radii"))
        images = np.empty((K, A, O, O, P), object)
        for k, a, p in np.ndindex(K, A, P):
            names = _Names(writer, (*index, k, a, p), radii)
            centre = np.zeros((O, O), int) if centres is None else centres[k, a, p]
            both = self._image(names, h, a, vectors[k, a, :, p], centre)
            shown = [names.vector("shown", after.basis.vector(row), l) for l, row in enumerate(both)]
            for i, column in enumerate(zip(*shown, strict=True)):
                images[k, a, :, i, p] = now.basis.vector(column)
        return images

    def _image(self, names: _Names, h: int, a: int, given: np.ndarray, centre: np.ndarray) -> list[list[Expr]]:
        """[l, i]: the joint law of this observation and the next, in the two steps' bases. `centre` is near it."""
        now, after = self.bases[h], self.bases[h + 1]
        S, O = now.span.shape
        half = np.array([after.main_part(row) for row in centre], object)
        core = np.array([now.main_part(column) for column in half.T], object).T
        own = names.vector("own", now.main_part(given))
        left_out = names.vector("left_out", [0, *(x - y for x, y in zip(given[1:], now.lifted(own)[1:], strict=True))])
        projected = [own[l] + dot(self.projections[h][l], left_out) for l in range(S)]
        y = [names.pinned("image", projected[l], core, l, 0) for l in range(S)]
        moments = self.moments[h][a]
        image = table((S, S), lambda l, i: names.pinned("image", dot(moments[l, i], y), core, l, i) if i else y[l])
        lifted = [now.lifted(column) for column in image.T]
        by_next = table((O, S), lambda l, i: names.pinned("by_next", lifted[i][l], half, l, i) if l else image[0, i])
        return [names.vector("both", after.lifted(row), l) for l, row in enumerate(by_next)]


@dataclass
class _Names:
    """Defines the quantities on the way from one vector to its image."""

    writer: Writer
    index: Index
    radii: np.ndarray | None  # for the mass or another coordinate, of this observation and of the next

    def vector(self, name: str, values: Sequence[Expr], *place: int) -> list[Expr]:
        return [self.writer.define(name, (*self.index, *place, i), value) for i, value in enumerate(values)]

    def pinned(self, name: str, value: Expr, centres: np.ndarray, l: int, i: int) -> Expr:
        index = (*self.index, l, i)
        if self.radii is not None:
            radius = self.radii[min(l, 1), min(i, 1)]
            value = centres[l, i] + self.writer.define(f"{name}_away", index, value - centres[l, i], -radius, radius)
        return self.writer.define(name, index, value)
