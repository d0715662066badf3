"""The tree of boxes. Every feasible point that beats the claimed bound stays in some box, and no leaf holds one.

One pass over the file finds each box's record. The tree is then walked depth first, so few boxes are held at once.
A subtree's proof needs only its first box and its own records, so those of a large tree are checked on all cores.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from os import SEEK_CUR, SEEK_END
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from gmpy2 import mpq

from oom_milp.program.program import Program
from oom_milp.proof.box import HIGH, LOW, ONE, Box, outward
from oom_milp.proof.processes import count_cores, results_of
from oom_milp.proof.records import NO_SPLIT, Head, InvalidProof, read_body, read_head, require
from oom_milp.proof.rows import read_rows, whole
from oom_milp.proof.step import take_step
from oom_milp.rational import Rational

if TYPE_CHECKING:
    from oom_milp.proof.table import Layout

TINY_PROOF = 2**18  # bytes; it is checked sooner than the sweep would compile
SMALL_PROOF = 2**21  # and this sooner than processes would start
SUBTREES_PER_CORE, LARGEST_SUBTREE = 8, 2**24  # the second in bytes


def check_upper_bound(program: Program, file: BinaryIO, bound: Rational | float) -> tuple[int, int]:
    """Raises InvalidProof unless the rest of `file` proves that no feasible point has a value above `bound`.

    A bound of minus infinity says that no point is feasible. Returns how many boxes and steps were checked.
    """
    tree = Tree(program, bound, file, _index(program, file))
    size = sum(place.size for place in tree.places.values())
    if size > TINY_PROOF:
        from oom_milp.proof.table import Layout

        tree.layout = Layout(program)
    if size > SMALL_PROOF and (cores := count_cores()) > 1:
        return _check_in_processes(tree, cores)
    return tree.check(0, Box(program))


class Place(NamedTuple):
    """Of a box's record in a file."""

    start: int
    size: int
    children: tuple[int, ...]  # the boxes that it opens: none, or the lower part and then the upper


@dataclass
class Tree:
    program: Program
    bound: Rational | float
    file: BinaryIO
    places: dict[int, Place]  # for each box that has a record
    layout: Layout | None = None  # if sweeps are compiled
    boxes: int = 0  # checked so far, like the steps
    steps: int = 0

    def check(self, number: int, box: Box) -> tuple[int, int]:
        """Rule out a box. Returns the boxes and the steps."""
        waiting = [(number, box)]
        while waiting:
            waiting += self.visit(*waiting.pop())
        return self.boxes, self.steps

    def visit(self, number: int, box: Box) -> list[tuple[int, Box]]:
        """Follow a box's record. Returns the parts of it that are still to be ruled out."""
        program, place = self.program, self.places.get(number)
        self.boxes += 1
        with naming(f"box {number}"):
            if place:
                self.file.seek(place.start)
                head = read_head(self.file)
                self.steps += self._apply(box, head)
            if not (place and place.children and all(child in self.places for child in place.children)):
                box.propagate()  # or else the children do it, after the split
            settled = box.empty or _value(program, mpq(box.high[program.objective], ONE)) <= self.bound
            if box.empty or not place or not place.children:
                require(settled, "it is left open, and may hold a point that beats the claimed bound")
                return []
        (lower, upper), parts = place.children, []
        for child, side in ((upper, LOW), (lower, HIGH)):
            if child in self.places or not settled:
                part = box.copy()
                part.move(head.split, side, outward(side, head.at))
                parts.append((child, part))
        return parts

    def _apply(self, box: Box, head: Head) -> int:
        """Shrink a box as its record says. Returns the number of steps that this took."""
        program = self.program
        if head.cutoff > -math.inf:
            allowed = _value(program, mpq(head.cutoff)) <= self.bound
            require(allowed, "its cutoff discards points that beat the claimed bound")
            box.move(program.objective, LOW, outward(LOW, head.cutoff))
        steps, words = read_body(self.file, head)
        for number, (target, end) in enumerate(steps):
            try:
                quantity, side = divmod(target, 2)
                require(0 <= quantity < len(program.quantities), "it bounds a quantity that the program lacks")
                box.propagate(quantity)
                count = whole(next(words, -1.0))
                rows = list(read_rows(program, box, count, words)) if count else []
                if box.empty:
                    return number
                take_step(box, quantity, side, end, rows, self.layout)
            except InvalidProof as fault:  # `naming` would cost a tenth of a step
                box.propagate()  # the box may have been empty all along, in a part that no step needed
                if box.empty:
                    return number
                raise InvalidProof(f"step {number}: {fault}") from None
        require(next(words, None) is None, "its record has words that no step uses")
        return len(steps)

    def under(self, number: int) -> Tree:
        """With the records of one box's subtree alone, in memory."""
        file, places, waiting = BytesIO(), {}, [number]
        while waiting:
            if place := self.places.get(number := waiting.pop()):
                places[number] = place._replace(start=file.tell())
                self.file.seek(place.start)
                file.write(self.file.read(place.size))
                waiting += place.children
        return Tree(self.program, self.bound, file, places, self.layout)


def _check_in_processes(tree: Tree, cores: int) -> tuple[int, int]:
    """This process walks the top of the tree, and hands out each subtree that is small enough."""
    sizes = dict[int, int]()
    for number, place in reversed(tree.places.items()):  # a child's record comes after its parent's
        sizes[number] = place.size + sum(sizes.get(child, 0) for child in place.children)
    largest = min(sizes[0] // (SUBTREES_PER_CORE * cores), LARGEST_SUBTREE)

    def subtrees() -> Iterator[Callable[[], tuple[int, int]]]:
        waiting = [(0, Box(tree.program))]
        while waiting:
            number, box = waiting.pop()
            if number in sizes and tree.places[number].children and sizes[number] <= largest:
                yield partial(tree.under(number).check, number, box)
            else:
                waiting += tree.visit(number, box)

    counts = results_of(subtrees(), cores)
    return tree.boxes + sum(boxes for boxes, _ in counts), tree.steps + sum(steps for _, steps in counts)


def _index(program: Program, file: BinaryIO) -> dict[int, Place]:
    places: dict[int, Place] = {}
    start, size, opened = file.tell(), file.seek(0, SEEK_END), 1
    file.seek(start)
    while (position := file.tell()) < size:
        with naming(f"record {len(places)}"):
            head = read_head(file)
            require(0 <= head.box < opened and head.box not in places, f"box {head.box} is not open")
            require(NO_SPLIT <= head.split < len(program.quantities), "it splits a quantity that the program lacks")
            require(file.seek(head.body_bytes(), SEEK_CUR) <= size, "the file is cut short")
        children = () if head.split == NO_SPLIT else (opened, opened + 1)
        places[head.box] = Place(position, file.tell() - position, children)
        opened += len(children)
    return places


def _value(program: Program, objective: Rational) -> Rational:
    return program.offset + program.scale * objective


@contextmanager
def naming(place: str) -> Iterator[None]:
    try:
        yield
    except InvalidProof as fault:
        raise InvalidProof(f"{place}: {fault}") from None
