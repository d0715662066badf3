"""Reads a `.pomdp` file. The last entry for a cell wins, unset cells are 0, and every error gives its line."""

from __future__ import annotations

import logging
from pathlib import Path

from oom_milp.errors import InputError
from oom_milp.fields import within
from oom_milp.files.cassandra.entries import Tables
from oom_milp.files.cassandra.model import CassandraModel, checked_discount
from oom_milp.files.cassandra.statements import STARTS, TABLES, Statement, Token, statements
from oom_milp.pomdp import Names

SUFFIX = ".pomdp"
LARGEST_FILE = 32 * 2**20
log = logging.getLogger(__name__)


def is_cassandra(path: str | Path) -> bool:
    return Path(path).suffix.lower() == SUFFIX


def read(path: str | Path) -> CassandraModel:
    with within(path), open(path, "rb") as file:
        if len(content := file.read(LARGEST_FILE + 1)) > LARGEST_FILE:
            raise InputError(f"the file is larger than {LARGEST_FILE >> 20} MB")
        return parse(content.decode("utf-8-sig", "replace"))  # comments may be in any encoding


def parse(text: str) -> CassandraModel:
    headers: dict[str, Statement] = {}
    entries = []
    for statement in statements(text):
        name = statement.keyword.text
        if name in TABLES:
            entries.append(statement)
        elif (first := headers.setdefault("start" if name in STARTS else name, statement)) is not statement:
            raise statement.keyword.error(f"{name} is given twice, here and on line {first.keyword.line}")
        elif not statement.data:
            raise statement.keyword.error(f"{name} has nothing after it")
    tables = Tables(headers)
    for entry in entries:
        tables.enter(entry)
    start, transition, emission = tables.distributions()
    if not any(entry.keyword.text == "R" for entry in entries):
        log.warning("The file has no R: entry, so every reward is 0.")
    names = Names(**{kind: tuple(axis.names) for kind, axis in tables.axes.items()})
    return CassandraModel(start, transition, emission, tables.cells["R"], _discount(headers), _costs(headers), names)


def _only_word(statement: Statement) -> Token:
    if len(statement.data) > 1:
        extra = statement.data[1]
        raise extra.error(f"{statement.keyword.text} takes one value, but {extra.quoted} follows it")
    return statement.data[0]


def _discount(headers: dict[str, Statement]) -> float:
    if "discount" not in headers:
        return 1.0
    word = _only_word(headers["discount"])
    discount = word.number()
    with within(f"line {word.line}"):
        return checked_discount(discount)


def _costs(headers: dict[str, Statement]) -> bool:
    if "values" not in headers:
        return False
    word = _only_word(headers["values"])
    if word.text not in ("reward", "rewards", "cost", "costs"):
        raise word.error(f"values is {word.quoted}; it must be reward or cost")
    return word.text.startswith("cost")
