"""The checker alone, on programs and proofs that no search wrote."""

import io
import math
import pickle
import struct

import numpy as np
import pytest
from certificates import Record, Step, vector_length
from gmpy2 import mpq
from hypothesis import given, settings, strategies as st

from oom_milp.program.program import ConvexSet, Kind, Program, Quantity, Shape
from oom_milp.proof import step, tree
from oom_milp.proof.box import ONE, Box, outward
from oom_milp.proof.records import InvalidProof
from oom_milp.proof.table import Layout
from oom_milp.proof.tree import check_upper_bound
from oom_milp.rational import log_below

HAIR = mpq(1, 2**300)


@pytest.fixture(params=["python", "compiled"])
def each_sweep(request, monkeypatch):
    monkeypatch.setattr(tree, "TINY_PROOF", {"python": math.inf, "compiled": 0}[request.param])


def free(low, high, kind=Kind.FREE):
    return Quantity(kind, (), (), mpq(low), mpq(high))


def computed(kind, operands, coefficients=(), high=None):
    return Quantity(kind, tuple(operands), tuple(map(mpq, coefficients)), None, high)


def program_of(quantities, sets=()):
    """Maximises the last quantity."""
    return Program((free(1, 1), *quantities), tuple(sets), len(quantities), mpq(0), mpq(1), (), (), (), ())


def fault(program, bound, *records):
    try:
        check_upper_bound(program, io.BytesIO(b"".join(map(bytes, records))), bound)
    except InvalidProof as error:
        return str(error)
    return None


# Maximise x y, with x + y <= 1 and x, y in [0, 1]. Quantity 3 is the sum, and 4 the product. The optimum is 1/4.
AREA = program_of(
    [free(0, 1), free(0, 1), computed(Kind.SUM, (1, 2), (1, 1), mpq(1)), computed(Kind.PRODUCT, (1, 2))],
    [ConvexSet(Shape.BALL, (1, 2), mpq(1), ()), ConvexSet(Shape.LOG_SUM, (1, 2), mpq(-9), (mpq(1), mpq(1)))],
)
SUM_AT_MOST_ONE = [8 * 3 + 1, 0.5]


def test_a_proof_by_hand(each_sweep):
    proof = Record(steps=[Step(9, 0.5 + 1e-15, [SUM_AT_MOST_ONE])])  # x y <= (x + y) / 2
    assert fault(AREA, mpq(0.5 + 1e-15), proof) is None
    assert "box 0: it is left open" in fault(AREA, mpq(1, 2), proof)
    proof.steps[0].end = math.nextafter(0.5, 0)
    assert "box 0: step 0: the multipliers do not prove" in fault(AREA, mpq(1), proof)


def test_both_sides_of_a_split_must_be_settled():
    split = Record(split=1, at=0.5)  # box 1 has x <= 1/2, and so x y <= 1/2
    other = Record(2, steps=[Step(5, 0.5 + 1e-15, [[8 * 3 + 1, 1.0]])])  # box 2 has x >= 1/2, and so y <= 1/2
    assert fault(AREA, mpq(0.501), split, other) is None
    assert fault(AREA, mpq(0.501), split).startswith("box 2:")
    assert fault(AREA, mpq(0.499), split, other).startswith("box 1:")


def test_there_is_no_tolerance():
    third = program_of([free(0, 1), computed(Kind.SUM, (1,), (mpq(1, 3),)), computed(Kind.PRODUCT, (2, 2))])
    assert fault(third, mpq(1, 9) + mpq(1, 2**150)) is None
    assert fault(third, mpq(1, 9) - HAIR)
    assert fault(program_of([free(0, 1)]), mpq(1)) is None
    assert fault(program_of([free(0, 1)]), 1 - HAIR)


def test_a_cutoff_counts_as_a_bound():
    assert fault(AREA, mpq(2), Record(cutoff=2.0)) is None
    assert "cutoff" in fault(AREA, 2 - HAIR, Record(cutoff=2.0))
    assert "cutoff" in fault(AREA, -math.inf, Record(cutoff=2.0))


def test_a_binary_is_rounded_inward_and_nothing_else_is():
    assert fault(program_of([free(0.25, 0.75, Kind.BINARY)]), -math.inf) is None
    assert fault(program_of([free(0.25, 0.75)]), -math.inf)


def test_the_other_end_of_a_sweep_is_no_stronger_than_a_sweep_of_its_own(each_sweep):
    # With x in [1, 2], the forms put x x - 3 x, quantity 3, in [-9/4, -2]. Intervals alone give [-5, 1].
    program = program_of([free(1, 2), computed(Kind.PRODUCT, (1, 1)), computed(Kind.SUM, (2, 1), (1, -3))])
    low, high = Step(6, -2.25 - 1e-15, []), Step(7, -2 + 1e-15, [])
    for first, second, inward in ((low, high, -2e-15), (high, low, 2e-15)):
        assert fault(program, mpq(high.end), Record(steps=[first, second])) is None
        too_far = Step(second.target, second.end + inward, [])
        assert "step 1: the multipliers do not prove" in fault(program, mpq(1), Record(steps=[first, too_far]))


def test_what_one_child_works_out_does_not_serve_the_other(each_sweep):
    # Box 1 has x <= 1/2, where x y <= 1/2. Its sweep for the lower end finds that too.
    records = Record(split=1, at=0.5), Record(1, steps=[Step(8, -1.0, [])]), Record(2, steps=[Step(9, 0.6, [])])
    assert fault(AREA, mpq(1), *records).startswith("box 2: step 0: the multipliers do not prove")


def test_an_end_never_moves_outward():
    assert fault(AREA, mpq(1), Record(split=1, at=5.0, steps=[Step(3, 9.0, [])]), Record(1)) is None


def test_a_huge_denominator_costs_no_precision(each_sweep):
    nearly_one = 1 - mpq(1, 3**400)
    program = program_of(
        [free(0, 1), computed(Kind.SUM, (1,), (nearly_one,)), computed(Kind.SUM, (2, 1), (1, -mpq(1, 2)))]
    )
    assert fault(program, mpq(1), Record(steps=[Step(7, 0.5 + 1e-15, [])])) is None
    assert "do not prove" in fault(program, mpq(1), Record(steps=[Step(7, 0.5 - 1e-15, [])]))


@pytest.mark.parametrize("size", [2.0**40, 2.0**90, 2.0**100])
def test_numbers_too_large_for_a_table_are_checked_all_the_same(each_sweep, size):
    # Quantity 3 is size * (size * x), and quantity 4 is 0, though its interval does not say so.
    scaled = [computed(Kind.SUM, (q,), (size,)) for q in (1, 2)]
    program = program_of([free(0, 1 / size), *scaled, computed(Kind.SUM, (3, 3), (1, -1))])
    assert fault(program, mpq(1), one_step(end=1.0)) is None
    assert "do not prove" in fault(program, math.inf, one_step(target=7, end=size / 2))


def test_a_step_need_not_hold_in_a_box_that_is_empty_elsewhere():
    # The cutoff empties the box at x y, which a step on x does not look at.
    wrong = Step(3, 0.25, [])
    assert fault(AREA, mpq(1), Record(steps=[wrong])).startswith("box 0: step 0")
    records = Record(split=2, at=0.5), Record(1, cutoff=0.75, steps=[wrong])
    assert fault(AREA, mpq(1), *records) is None


def test_subtrees_take_their_tables_to_other_processes(monkeypatch):
    monkeypatch.setattr(tree, "TINY_PROOF", 0)
    monkeypatch.setattr(tree, "results_of", lambda jobs, _: [pickle.loads(pickle.dumps(job))() for job in jobs])
    monkeypatch.setattr(tree, "SMALL_PROOF", 0)
    monkeypatch.setattr(tree, "count_cores", lambda: 2)
    monkeypatch.setattr(step, "_range", None)
    records = [Record(n, split=1, at=0.5, steps=[Step(9, 2.0, [])]) for n in range(63)]
    assert fault(AREA, mpq(1), *records) is None


def test_processes_give_the_same_counts_and_the_same_first_fault(monkeypatch):
    records = [Record(n, split=1 + n % 2, at=0.5, steps=[Step(9, 2.0, [])]) for n in range(63)]

    def counts():
        return check_upper_bound(AREA, io.BytesIO(b"".join(map(bytes, records))), mpq(1))

    alone = counts()
    monkeypatch.setattr(tree, "SMALL_PROOF", 0)
    monkeypatch.setattr(tree, "count_cores", lambda: 2)
    assert counts() == alone == (63, 63)
    for number in (2, 31):  # one at the top of the tree, and one in an earlier subtree
        records[number].steps[0].end = -1.0
    assert fault(AREA, mpq(1), *records).startswith("box 31: step 0: the multipliers do not prove")
    records[31].steps.clear()
    assert fault(AREA, mpq(1), *records).startswith("box 2: step 0: the multipliers do not prove")


def one_step(*rows, target=9, end=2.0):
    return Record(steps=[Step(target, end, list(rows))])


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([one_step([25, -0.5])], "negative"),
        ([one_step([25, math.nan])], "not finite"),
        ([one_step([25, math.inf])], "not finite"),
        ([one_step(end=-math.inf)], "not finite"),
        ([one_step(end=-1e308)], "do not prove"),
        ([one_step([25])], "missing"),
        ([one_step([25, 0.5, 1])], "no step uses"),
        ([one_step([25.5, 1])], "whole number"),
        ([one_step([-7, 1])], "whole number"),
        ([one_step([8 * 5, 1])], "quantity that the program lacks"),
        ([one_step([3e38, 1])], "quantity that the program lacks"),
        ([one_step([8 * 3 + 2, 1])], "does not fit"),
        ([one_step([8 * 4 + 7, 1])], "does not fit"),
        ([one_step([8 * 2 + 6, 1, 1, 1])], "set that the program lacks"),
        ([one_step([6, 1, 1])], "cut short"),
        ([one_step([14, 1, 1, 0])], "not positive"),
        ([one_step([14, 1, -1, 1])], "not positive"),
        ([one_step(target=-1)], "quantity that the program lacks"),
        ([one_step(target=10)], "quantity that the program lacks"),
        ([Record(1)], "record 0: box 1 is not open"),
        ([Record(-1)], "record 0: box -1 is not open"),
        ([Record(), Record()], "record 1: box 0 is not open"),
        ([Record(split=5)], "splits a quantity"),
        ([Record(split=-2)], "splits a quantity"),
        ([Record(split=1, at=math.nan)], "not a number"),
        ([Record(cutoff=math.nan)], "not a number"),
        ([Record(cutoff=math.inf)], "not a number"),
        ([struct.pack("<qdiiid", 0, 0, 2**31 - 1, 0, -1, 0)], "length"),
        ([struct.pack("<qdiiid", 0, 0, 1, -3, -1, 0)], "length"),
        ([struct.pack("<qdiiididf", 0, 0, 1, 1, -1, 0, 9, 2, 3e38)], "missing"),
        ([bytes(one_step())[:-1]], "cut short"),
        ([Record(), b"\n"], "cut short"),
    ],
)
def test_malformed_records_are_named(records, message):
    assert fault(AREA, mpq(2), one_step(SUM_AT_MOST_ONE)) is None
    assert message in fault(AREA, mpq(2), *records)


def program_with_a_point(rng):
    """A random program, and a feasible point that lies at ends of the box and on the edge of every set."""

    def ratio():
        return mpq(int(rng.integers(-9, 10)), int(rng.integers(1, 8)))

    values, quantities = [mpq(1)], []
    for _ in range(3):
        values.append(ratio())
        quantities.append(free(values[-1] - int(rng.integers(2)), values[-1] + int(rng.integers(2))))
    for kind in rng.choice([Kind.SUM, Kind.PRODUCT, Kind.POSITIVE_PART], 4):
        x, y = map(int, rng.integers(len(values), size=2))
        if kind == Kind.SUM:
            quantities.append(computed(Kind.SUM, (x, y), (ratio(), ratio())))
            values.append(np.dot(quantities[-1].coefficients, (values[x], values[y])))
        else:
            quantities.append(computed(Kind(kind), (x, y) if kind == Kind.PRODUCT else (x,)))
            values.append(values[x] * values[y] if kind == Kind.PRODUCT else max(values[x], mpq(0)))
    x, y = map(int, rng.integers(1, len(values), size=2))
    sets = [
        ConvexSet(Shape.BALL, (x,), abs(values[x]), ()),
        ConvexSet(Shape.SEMIDEFINITE, (x, y, y, x), values[x] - abs(values[y]), ()),
    ]
    if values[y] > 0:
        sets.append(ConvexSet(Shape.LOG_SUM, (y,), 2 * log_below(values[y]), (mpq(2),)))
    return program_of(quantities, sets), values


def random_row(program, rng):
    q = int(rng.integers(len(program.quantities)))
    types = {Kind.PRODUCT: 6, Kind.POSITIVE_PART: 3}.get(program.quantities[q].kind, 2)
    code = 8 * q + rng.integers(types) if rng.random() < 0.6 else 8 * rng.integers(len(program.sets)) + 6
    entries = [0.5, 1, 2] if code == 8 * 2 + 6 else [-1, 1]
    return [code, rng.choice([0.25, 0.5, 1]), *rng.choice(entries, vector_length(program, code))]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.integers(0, 2**32))
def test_no_multipliers_cut_off_a_feasible_point(seed):
    rng = np.random.default_rng(seed)
    program, values = program_with_a_point(rng)
    assert fault(program, values[-1] - HAIR)
    for target in range(2, 2 * len(values)):
        inward = math.inf if target % 2 == 0 else -math.inf
        end = (
            math.nextafter(float(values[target // 2]), inward) if values[target // 2] else math.copysign(1e-40, inward)
        )
        rows = [random_row(program, rng) for _ in range(rng.integers(3))]
        assert "do not prove" in fault(program, math.inf, one_step(*rows, target=target, end=end))


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.integers(0, 2**32))
def test_a_table_gives_the_range_that_python_does_and_a_hair_more(seed):
    rng = np.random.default_rng(seed)
    program, values = program_with_a_point(rng)
    box, layout = Box(program), Layout(program)
    for moved in range(1, len(values)):  # each move outdates some forms
        weights = {q: int(rng.normal() * ONE) * (ONE - 1) for q in map(int, rng.integers(len(values), size=3))}
        (least, most), (low, high) = layout.range_of(box, weights), step._range(box, weights, [None] * 8, 0.5)
        assert low - 2**40 < least <= low and high <= most < high + 2**40
        assert least <= sum(weight * values[q] for q, weight in weights.items()) / ONE <= most
        side = int(rng.integers(2))
        box.move(moved, side, outward(side, values[moved]))
        box.propagate()


@pytest.mark.parametrize("weight", [2**30 * ONE * ONE, -(2**30) * ONE * ONE, ONE - 1, 1 - ONE])
def test_a_table_gives_back_what_rounding_takes_from_slopes_and_weights(weight):
    program = program_of([free(2**40, 2**40), computed(Kind.SUM, (1,), (mpq(1, 3),))])
    least, most = Layout(program).range_of(Box(program), {2: weight})
    assert least <= mpq(weight * 2**40, 3 * ONE) <= most


def test_a_table_gives_no_range_if_a_number_does_not_fit():
    program = program_of([free(0, 2**60)])
    box, layout = Box(program), Layout(program)
    for sign in (1, -1):
        assert layout.range_of(box, {1: sign * 2**96 * ONE * ONE}) is None  # the weight
        assert layout.range_of(box, {1: sign * 2**36 * ONE * ONE}) is None  # the total
        assert max(map(abs, layout.range_of(box, {1: sign * 2**34 * ONE * ONE}))) // ONE == 2**94
