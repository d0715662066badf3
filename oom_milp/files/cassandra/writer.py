"""Writes a `.pomdp` file, in the strict dialect that other tools read. Numbers read back to the same floats."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator

import numpy as np

from oom_milp.files.cassandra.model import CassandraModel
from oom_milp.files.cassandra.statements import FILLERS, HEADERS, TABLES
from oom_milp.pomdp import Names

NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]*")
RESERVED = {*HEADERS, *TABLES, *FILLERS, "start", "include", "exclude", "reward", "cost"}
log = logging.getLogger(__name__)


def text(model: CassandraModel, comment: str = "") -> str:
    A, S, O = model.emission.shape
    names = Names(**{kind: _writable(kind, labels) for kind, labels in vars(model.names).items()})
    lines = [f"# {line}" for line in comment.splitlines()]
    lines += [f"discount: {_number(model.discount)}", f"values: {'cost' if model.costs else 'reward'}"]
    for kind, size in {"states": S, "actions": A, "observations": O}.items():
        lines.append(f"{kind}: {' '.join(getattr(names, kind)) or size}")
    lines += [f"start: {_row(model.start)}", ""]
    lines += [*_distributions("T", model.transition, "states", names), ""]
    lines += [*_distributions("O", model.emission, "observations", names), ""]
    kinds = ("actions", "states", "states", "observations")
    for place in np.argwhere(model.payoff):
        axes = zip(kinds, place, model.payoff.shape, strict=True)
        indices = (names.label(kind, index) if size > 1 else "*" for kind, index, size in axes)
        lines.append(f"R: {' : '.join(indices)} {_number(model.payoff[tuple(place)])}")
    return "\n".join(lines) + "\n"


def _writable(kind: str, labels: tuple[str, ...]) -> tuple[str, ...]:
    for label in labels:
        if not NAME.fullmatch(label) or label in RESERVED:
            log.warning("The %s are written as numbers, since the format does not allow the name %r.", kind, label)
            return ()
    return labels


def _distributions(keyword: str, table: np.ndarray, kind: str, names: Names) -> Iterator[str]:
    for a, s in np.ndindex(table.shape[:2]):
        title, row = f"{keyword}: {names.label('actions', a)} : {names.label('states', s)}", table[a, s]
        if 4 * np.count_nonzero(row) > len(row):
            yield f"{title}  {_row(row)}"
        else:
            yield from (f"{title} : {names.label(kind, i)} {_number(row[i])}" for i in np.flatnonzero(row).tolist())


def _row(row: np.ndarray) -> str:
    return " ".join(map(_number, row))


def _number(number: float) -> str:
    return np.format_float_positional(float(number), trim="0")
