"""Fills the start belief and the tables T, O and R of a `.pomdp` file from its statements."""

from __future__ import annotations

import logging
import math

import numpy as np

from oom_milp.errors import InputError
from oom_milp.files.cassandra.statements import FILLERS, INDEX, NUMBER, Statement, Token
from oom_milp.pomdp import Sizes
from oom_milp.pomdp.checks import ROW_TOLERANCE
from oom_milp.pomdp.sizes import MOST_TABLE_ENTRIES

SUM_TOLERANCE = 1e-5
AXES = {
    "T": ("actions", "states", "states"),
    "O": ("actions", "states", "observations"),
    "R": ("actions", "states", "states", "observations"),
}
log = logging.getLogger(__name__)


class _Axis:
    """The states, the actions or the observations: a count, or names."""

    def __init__(self, kind: str, headers: dict[str, Statement]) -> None:
        if kind not in headers:
            raise InputError(f"the header '{kind}:' is missing")
        self.kind, words = kind, headers[kind].data
        self.names: dict[str, int] = {}
        if len(words) == 1 and INDEX.fullmatch(words[0].text):
            self.size = int(words[0].text)
            if not self.size:
                raise words[0].error(f"{kind} is 0; it must be at least 1")
            return
        for index, word in enumerate(words):
            if word.text in ("*", ":") or (NUMBER.fullmatch(word.text) and word.text != str(index)):
                raise word.error(f"{kind} takes one count or a list of names, and {word.quoted} cannot be a name")
            if self.names.setdefault(word.text, index) != index:
                raise word.error(f"{kind} repeats the name {word.quoted}")
        self.size = len(words)

    def find(self, word: Token) -> int | slice:
        if word.text in self.names:
            return self.names[word.text]
        if word.text == "*":
            return slice(None)
        if INDEX.fullmatch(word.text) and int(word.text) < self.size:
            return int(word.text)
        known = ", ".join(map(repr, list(self.names)[:8])) + (", ..." if self.size > 8 else "")
        raise word.error(
            f"{word.quoted} is none of the {self.kind} ({known if self.names else f'0 to {self.size - 1}'})"
        )

    def starts_data(self, word: Token) -> bool:
        """Whether a word after a colon is no index, but the first of the numbers."""
        if word.text in FILLERS:
            return word.text not in self.names
        return not INDEX.fullmatch(word.text) and bool(NUMBER.fullmatch(word.text))

    def label(self, index: int) -> str:
        return list(self.names)[index] if self.names else str(index)


class Tables:
    """T, O and R, filled entry by entry. An axis of R has length 1 until an entry tells its cells apart."""

    def __init__(self, headers: dict[str, Statement]) -> None:
        self.axes = {kind: _Axis(kind, headers) for kind in ("states", "actions", "observations")}
        S, A, O = (axis.size for axis in self.axes.values())
        Sizes(S, A, O, 1).checked()
        self.cells = {"T": np.zeros((A, S, S)), "O": np.zeros((A, S, O)), "R": np.zeros((1, 1, 1, 1))}
        self.lines = {table: np.zeros((A, S), int) for table in "TO"}  # where each row was last set
        self.start = self._start(headers["start"]) if "start" in headers else np.full(S, 1 / S)

    def _start(self, statement: Statement) -> np.ndarray:
        states, words = self.axes["states"], statement.data
        texts = [word.text for word in words]
        if statement.keyword.text == "start":
            if texts == ["uniform"] and "uniform" not in states.names:
                return np.full(states.size, 1 / states.size)
            one_index = len(words) == 1 and INDEX.fullmatch(texts[0]) and int(texts[0]) < states.size
            if any(map(NUMBER.fullmatch, texts)) and not one_index:
                start = _numbers(statement, words, (states.size,), probabilities=True)
                if abs(start.sum() - 1) > SUM_TOLERANCE + ROW_TOLERANCE:
                    raise statement.keyword.error(f"start sums to {start.sum():.10g}, not 1")
                return start
        listed = np.zeros(states.size, bool)
        for word in words:
            listed[states.find(word)] = True
        chosen = ~listed if statement.keyword.text == "start exclude" else listed
        if not chosen.any():
            raise statement.keyword.error("start exclude leaves no state")
        return chosen / chosen.sum()

    def enter(self, entry: Statement) -> None:
        table, indices, data = entry.keyword.text, entry.indices, entry.data
        axes = [self.axes[kind] for kind in AXES[table]]
        if len(indices) > len(axes) or (len(indices) > 1 and axes[len(indices) - 1].starts_data(indices[-1])):
            indices, data = indices[:-1], [indices[-1], *data]  # a colon stood before the numbers
        if not len(axes) - 2 <= len(indices) <= len(axes):
            raise entry.keyword.error(
                f"{table} takes {len(axes) - 2} to {len(axes)} indices, found {len(entry.indices)}"
            )
        place = tuple(axis.find(word) for axis, word in zip(axes, indices, strict=False))
        shape = tuple(axis.size for axis in axes[len(indices) :])
        entry = entry._replace(indices=indices)
        if table == "R":
            self._widen_reward(entry, axes)
            self.cells["R"][place] = _numbers(entry, data, shape, probabilities=False)
            return
        filled = len(data) == 1 and data[0].text in FILLERS
        values = self._filler(entry, data[0], shape) if filled else _numbers(entry, data, shape, probabilities=True)
        self.cells[table][place] = values
        self.lines[table][place[:2]] = [w.line for w in data[:: shape[1]]] if len(shape) == 2 else data[0].line

    def _widen_reward(self, entry: Statement, axes: list[_Axis]) -> None:
        alike = {i for i, word in enumerate(entry.indices) if word.text == "*"}
        wider = tuple(self.cells["R"].shape[i] if i in alike else axis.size for i, axis in enumerate(axes))
        if wider != self.cells["R"].shape:
            if math.prod(wider) > MOST_TABLE_ENTRIES:
                raise entry.keyword.error(
                    f"{entry.title} makes a reward table of more than {MOST_TABLE_ENTRIES:,} cells"
                )
            self.cells["R"] = np.broadcast_to(self.cells["R"], wider).copy()

    def _filler(self, entry: Statement, word: Token, shape: tuple[int, ...]) -> np.ndarray:
        if word.text == "uniform" and shape:
            return np.array(1 / shape[-1])
        if word.text == "identity" and len(shape) == 2 and shape[0] == shape[1]:
            return np.eye(shape[0])
        if word.text == "reset" and shape and entry.keyword.text == "T":
            return self.start
        fills = {"uniform": "a row or a matrix", "identity": "a square matrix", "reset": "a row of T"}[word.text]
        raise word.error(f"{word.text} fills {fills}, which '{entry.title}' is not")

    def distributions(self) -> list[np.ndarray]:
        """start, T and O, with each row checked and scaled to sum to 1."""
        for table, lines in self.lines.items():
            sums = self.cells[table].sum(2)
            for a, s in np.argwhere(abs(sums - 1) > SUM_TOLERANCE + ROW_TOLERANCE)[:1]:
                row = repr(f"{table}: {self.axes['actions'].label(a)} : {self.axes['states'].label(s)}")
                if not lines[a, s]:
                    raise InputError(f"no line sets the row {row}")
                raise InputError(f"line {lines[a, s]}: the row {row} sums to {sums[a, s]:.10g}, not 1")
        tables = [self.start, self.cells["T"], self.cells["O"]]
        errors = np.concatenate([abs(table.sum(-1) - 1).ravel() for table in tables])
        if rounded := int((errors > 1e-12).sum()):
            log.warning("Rows renormalised to sum to 1: %d, each off by at most %.1g.", rounded, errors.max())
        sums = [table.sum(-1, keepdims=True) for table in tables]
        return [table / np.where(abs(total - 1) > 1e-14, total, 1) for table, total in zip(tables, sums, strict=True)]


def _numbers(statement: Statement, words: list[Token], shape: tuple[int, ...], *, probabilities: bool) -> np.ndarray:
    numbers = [word.number() for word in words]
    if len(numbers) != math.prod(shape):
        wanted = " x ".join(map(str, shape)) + " numbers" if shape else "one number"
        advice = "; to list states, write 'start include:'" if statement.keyword.text == "start" else ""
        raise statement.keyword.error(f"{statement.title!r} takes {wanted}, found {len(numbers)}{advice}")
    if probabilities and min(numbers) < 0:
        word = words[numbers.index(min(numbers))]
        raise word.error(f"{statement.title!r} has the negative probability {word.text}")
    return np.array(numbers).reshape(shape)
